"""Why a row got its answer: the difference between its scores and a reference row's, shared out among the columns.

A column's Shapley value is the mean of what it adds, over all orders in which the columns can change from the
reference's values to the row's. Every way of working it out here adds up to the whole difference.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from tsk_edge.errors import require
from tsk_edge.explain.gradients import add_up, is_wide_and_smooth, score_gradients
from tsk_edge.explain.importance import typical_point
from tsk_edge.formulas.links import Softmax
from tsk_edge.guards import guarded
from tsk_edge.rule_text.raw_units import parts_by_rule
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import BY_TARGET

MOST_EXACT_COLUMNS = 10
_SAMPLED_ROWS, _FEWEST_ORDERS = 1024, 8
_PATH_POINTS, _SMALL_GAP = (4, 16, 64), 0.01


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
        if names := self.rule_base.outputs.each_target:
            answers = [self._of_target(place, part).row(index) for place, part in enumerate(self.rule_base.by_target())]
            shared = {key: answers[0][key] for key in ("reference", "unfamiliar")}
            own = [{key: value for key, value in answer.items() if key not in shared} for answer in answers]
            rules = [{key: rule[key] for key in ("rule", "share", "strength")} for rule in answers[0]["rules"]]
            return shared | {"rules": rules, BY_TARGET: dict(zip(names, own, strict=True))}
        inputs = self.rule_base.inputs
        answer, weights = self.rule_base.outputs.verdict(self.scores[index])
        score, base, contributions = (weights @ part[index] for part in (self.scores, self.base, self.contributions))
        contributions[np.abs(contributions) < 1e-12 * np.abs(contributions).max()] = 0  # rounding is no effect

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
        by_rule = parts_by_rule(self.rule_base, inputs.transform(self.X[index][None]))
        strengths, added = by_rule[0].tolist(), (by_rule[1] @ weights).tolist()
        by_size = np.argsort(-sizes, kind="stable").tolist()
        return answer | {
            "score": float(score),
            "base": float(base),
            "reference": self.reference_name,
            "unfamiliar": bool(self.rule_base.raw_novelty(self.raw_X[index][None])[0] > 1),
            "rules": [
                {"rule": rule + 1, "share": float(shares[rule]), "strength": strengths[rule], "adds": added[rule]}
                for rule in np.argsort(-shares, kind="stable").tolist()
            ],
            "features": [feature(column) for column in by_size if column not in inputs.unread],
        }


def explain(rule_base: RuleBase, X: Array, reference: Array | None = None) -> Explanation:
    inputs, units = rule_base.inputs, rule_base.outputs.score_units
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
    base, contributions = units.values(base), contributions * np.reshape(units.gain, (-1, 1))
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


@cache
def _all_subsets(n_columns: int) -> tuple[Array, Array]:
    """Subsets x columns: whether each column is in it, and the weight of its scores in that column's value."""
    has_column = (np.arange(2**n_columns)[:, None] >> np.arange(n_columns) & 1).astype(bool)
    n_others = has_column.sum(axis=1, keepdims=True) - has_column
    chances = np.array([1 / (n_columns * math.comb(n_columns - 1, n)) for n in range(n_columns)])
    return has_column, np.where(has_column, 1, -1) * chances[n_others]


@cache
def _sampled_orders(n_columns: int) -> Array:
    """Orders x columns: each column's turn. With each order comes its reverse, which makes pairs of columns exact."""
    rng = np.random.RandomState(0)
    turns = np.array([rng.permutation(n_columns) for _ in range(max(_FEWEST_ORDERS, _SAMPLED_ROWS // n_columns) // 2)])
    return np.concatenate([turns, n_columns - 1 - turns])


def _by_changing_columns(rule_base: RuleBase, z: Array, origin: Array) -> Array:
    inputs = rule_base.inputs
    columns = rule_base.columns_that_count
    place_of_feature = np.searchsorted(columns, inputs.sources).clip(max=len(columns) - 1)  # any, for unread ones

    def scores_with(has_column: Array) -> Array:
        return rule_base.scores_of_scaled(np.where(has_column[:, place_of_feature], z, origin))

    if len(columns) <= MOST_EXACT_COLUMNS:
        has_column, weights = _all_subsets(len(columns))
        values = weights.T @ scores_with(has_column)
    else:
        turns = _sampled_orders(len(columns))
        has_column = turns[:, None] < np.arange(len(columns) + 1)[:, None]
        steps = np.diff(scores_with(has_column.reshape(-1, len(columns))).reshape(*has_column.shape[:2], -1), axis=1)
        values = np.take_along_axis(steps, turns[..., None], axis=1).mean(axis=0)
    changed = add_up((z != origin).astype(float), inputs.sources, inputs.n_columns)[columns] > 0
    return add_up(values.T * changed, columns, inputs.n_columns)  # an unchanged column gets 0, and not rounding


def _along_the_path(rule_base: RuleBase, z: Array, origin: Array) -> Array:
    """Integrated gradients, which Shapley values approach as the columns become many."""
    start, end = rule_base.scores_of_scaled(np.stack([origin, z]))
    for n_points in _PATH_POINTS:
        points, weights = np.polynomial.legendre.leggauss(n_points)
        gradients = score_gradients(rule_base, origin + (points[:, None] + 1) / 2 * (z - origin))
        by_feature = np.tensordot(weights / 2, gradients, 1) * (z - origin)
        values = add_up(by_feature, rule_base.inputs.sources, rule_base.inputs.n_columns)
        gap, sizes = end - start - values.sum(axis=1), np.abs(values).sum(axis=1)
        if (np.abs(gap) <= _SMALL_GAP * sizes).all():
            break
    shares = np.abs(values) + 1e-300 * add_up(np.abs(z - origin), rule_base.inputs.sources, rule_base.inputs.n_columns)
    return values + gap[:, None] * shares / shares.sum(axis=1, keepdims=True).clip(min=1e-308)


def shapley_values(rule_base: RuleBase, z: Array, origin: Array) -> Array:
    """Outputs x columns, for one scaled row."""
    if not len(rule_base.features_that_count):
        return np.zeros((rule_base.outputs.size, rule_base.inputs.n_columns))
    method = _along_the_path if is_wide_and_smooth(rule_base) else _by_changing_columns
    return method(rule_base, z, origin)
