"""Why a row got its answer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tsk_edge.errors import require
from tsk_edge.formulas.links import Softmax
from tsk_edge.guards import guarded
from tsk_edge.insight.importance import typical_point
from tsk_edge.insight.shapley import shapley_values
from tsk_edge.rulebase import Classes, RuleBase, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import BY_TARGET


@dataclass(frozen=True)
class Explanation:
    """base + contributions.sum(axis=2) == scores. A regressor has one output for each target, in its units."""

    rule_base: RuleBase
    X: Array  # rows x columns, which are the front end's features where there is one
    raw_X: Array
    activation: Array  # rows x rules
    scores: Array  # rows x outputs
    base: Array  # rows x outputs: the scores of the reference point, the same in every row
    contributions: Array  # rows x outputs x columns
    reference: Array  # for each column, in raw units; NaN for a category or a column that is not used
    reference_name: str

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns of `contributions`."""
        return self.rule_base.inputs.column_names

    def _of_target(self, place: int, rule_base: RuleBase) -> "Explanation":
        scores, base, contributions = (part[:, [place]] for part in (self.scores, self.base, self.contributions))
        return replace(self, rule_base=rule_base, scores=scores, base=base, contributions=contributions)

    @guarded
    def row(self, index: int = 0) -> dict[str, Any]:
        """One row's answer as plain data, with rules and features in order of weight.

        For a classifier, the score is the log-odds of the prediction rather than the likeliest other class.
        With several targets, each one's answer stands under "targets", by its name.
        """
        if isinstance(self.rule_base.outputs, Targets):
            answers = [self._of_target(place, part).row(index) for place, part in enumerate(self.rule_base.by_target())]
            shared = {key: answers[0][key] for key in ("reference", "unfamiliar", "rules")}
            own = [{key: value for key, value in answer.items() if key not in shared} for answer in answers]
            return shared | {BY_TARGET: dict(zip(self.rule_base.outputs.names, own, strict=True))}
        inputs, outputs, scores = self.rule_base.inputs, self.rule_base.outputs, self.scores[index]
        score, base, contributions = scores[0], self.base[index, 0], self.contributions[index, 0]
        answer: dict[str, Any] = {"prediction": float(score)}
        if isinstance(outputs, Classes):  # one class's score says nothing on its own
            probabilities, labels = outputs.link.values(scores), outputs.labels.tolist()
            best = int(outputs.choose(probabilities[None])[0])
            rival = next(other for other in np.argsort(-scores, kind="stable") if other != best)
            answer = {
                "prediction": labels[best],
                "probability": float(probabilities[best]),
                "rather_than": labels[rival],
            }
            score, base, contributions = (
                outputs.link.gain * (part[best] - part[rival])
                for part in (scores, self.base[index], self.contributions[index])
            )

        def feature(column: int) -> dict[str, Any]:
            value, reference = self.X[index, column], self.reference[column]
            shown: float | str | None = float(value)
            if np.isnan(value) or (column not in inputs.categories and value in inputs.marker_values):
                shown = None
            elif column in inputs.categories:
                shown = inputs.categories[column][int(value)]
            return {
                "name": inputs.column_names[column],
                "value": shown,
                "reference": None if np.isnan(reference) else float(reference),
                "contribution": float(contributions[column]),
            }

        shares, sizes = self.activation[index], np.abs(contributions)
        by_size = np.argsort(-sizes, kind="stable").tolist()
        return answer | {
            "score": float(score),
            "base": float(base),
            "reference": self.reference_name,
            "unfamiliar": bool(self.rule_base.novelty(self.raw_X[index][None])[0] > 1),
            "rules": [{"rule": int(r) + 1, "share": float(shares[r])} for r in np.argsort(-shares, kind="stable")],
            "features": [feature(column) for column in by_size if column not in inputs.unread],
        }


def explain(rule_base: RuleBase, X: Array, reference: Array | None = None) -> Explanation:
    inputs, outputs = rule_base.inputs, rule_base.outputs
    require(len(X), "there is no row to explain")
    require(reference is None or len(reference) == 1, "the reference must be one row")
    if reference is not None:
        origin, name = inputs.transform(rule_base.columns_of(reference))[0], "the given row"
    else:
        origin, name = typical_point(rule_base), "the training mean" if rule_base.profile else "0.5 in every feature"
    base = np.repeat(rule_base.scores_of_scaled(origin[None]), len(X), axis=0)
    contributions = np.stack(
        [shapley_values(rule_base, z, origin) for part in rule_base.scaled_chunks(X) for z in part]
    )
    if not isinstance(outputs, Classes):
        base, contributions = outputs.link.values(base), contributions * np.reshape(outputs.link.gain, (-1, 1))
    raw = np.full(inputs.n_columns, np.nan)
    raw[inputs.sources] = np.where(inputs.is_numeric, inputs.low + origin * (inputs.high - inputs.low), np.nan)
    return Explanation(
        rule_base,
        rule_base.columns_of(X),
        X,
        rule_base.firing(X),
        base + contributions.sum(axis=2),
        base,
        contributions,
        raw,
        name,
    )


def explained_score(rule_base: RuleBase, answer: dict[str, Any]) -> str:
    """What the contributions in `Explanation.row` add up to."""
    if "rather_than" not in answer:
        return "the prediction"
    scale = "log-odds" if isinstance(rule_base.outputs.link, Softmax) else "lead"
    return f"the {scale} of {answer['prediction']} rather than {answer['rather_than']}"
