"""Why a row got its answer, and which features matter overall."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge.errors import require
from tsk_edge.formulas.slopes import gradient_of
from tsk_edge.rulebase import Classes, RuleBase, Target
from tsk_edge.rulebase.arrays import Array, row_chunks

HELD_FIXED = (
    "The rules' shares are held at their values for this row. So the contributions cover the THEN parts; "
    "what the features do by choosing the rules is part of the base."
)
_TYPICAL_ROWS = 256


def _add_up(values: Array, targets: Array, size: int) -> Array:
    """Sums the last axis of `values` into `size` bins."""
    flat = values.reshape(-1, values.shape[-1])
    bins = (np.arange(len(flat))[:, None] * size + targets).ravel()
    return np.bincount(bins, flat.ravel(), len(flat) * size).reshape(*values.shape[:-1], size)


def _by_feature(rule_base: RuleBase, slopes: Array, rule_features: Array) -> Array:
    """From rows x rules x outputs x a rule's features to rows x outputs x all features."""
    flat = slopes.transpose(0, 2, 1, 3).reshape(len(slopes), rule_base.outputs.size, rule_features.size)
    return _add_up(flat, rule_features.ravel(), rule_base.inputs.n_features)


def _then_slopes(rule_base: RuleBase, firing: Array) -> Array:
    """d score / dz with the firing held fixed: rows x outputs x features."""
    consequents = rule_base.consequents
    return _by_feature(rule_base, firing[:, :, None, None] * consequents.weights, consequents.rule_features)


def _chunks(rule_base: RuleBase, n_rows: int) -> list[slice]:
    return list(row_chunks(n_rows, rule_base.cells_per_row * rule_base.outputs.size))


def typical_point(rule_base: RuleBase) -> Array:
    """In scaled units."""
    return (
        np.full(rule_base.inputs.n_features, 0.5)
        if rule_base.profile is None
        else rule_base.profile.feature_means.astype(float)
    )


@dataclass(frozen=True)
class Explanation:
    """base + contributions.sum(axis=2) == scores. A regressor has one output, in the target's units."""

    rule_base: RuleBase
    X: Array
    activation: Array  # rows x rules
    scores: Array  # rows x outputs
    base: Array  # rows x outputs: this row's mix of rules, at the reference point
    contributions: Array  # rows x outputs x columns
    reference: Array  # for each column, in raw units; NaN for a category or a column that is not used
    reference_name: str

    def row(self, index: int = 0) -> dict[str, Any]:
        """One row's answer as plain data, with rules and features in order of weight."""
        inputs, outputs, scores = self.rule_base.inputs, self.rule_base.outputs, self.scores[index]
        best = int(scores.argmax())
        answer: dict[str, Any] = {"prediction": float(scores[0])}
        if isinstance(outputs, Classes):
            answer = {
                "prediction": outputs.labels.tolist()[best],
                "probability": float(outputs.link.values(scores)[best]),
            }

        score, base, contributions = scores[best], self.base[index, best], self.contributions[index, best]
        if self.rule_base.has_one_equation and best == 0:  # what counts for this class is what counts against the other
            score, base, contributions = -scores[1], -self.base[index, 1], -self.contributions[index, 1]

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
            "held_fixed": HELD_FIXED,
            "rules": [{"rule": int(r) + 1, "share": float(shares[r])} for r in np.argsort(-shares, kind="stable")],
            "features": [feature(column) for column in by_size if column not in inputs.unread],
        }


def explain(rule_base: RuleBase, X: Array, reference: Array | None = None) -> Explanation:
    inputs, outputs = rule_base.inputs, rule_base.outputs
    require(len(X), "there is no row to explain")
    require(reference is None or len(reference) == 1, "the reference must be one row")
    if reference is not None:
        origin, name = inputs.transform(reference)[0], "the given row"
    else:
        origin, name = typical_point(rule_base), "the training mean" if rule_base.profile else "0.5 in every feature"
    activation = rule_base.firing(X)
    base = activation @ rule_base.consequents.rule_scores(origin[None])[0]
    contributions = np.empty((len(X), outputs.size, inputs.n_columns))
    for rows in _chunks(rule_base, len(X)):
        slopes = _then_slopes(rule_base, activation[rows])
        moves = inputs.transform(X[rows]) - origin
        contributions[rows] = _add_up(slopes * moves[:, None], inputs.sources, inputs.n_columns)
    if isinstance(outputs, Target):
        base, contributions = outputs.link.values(base), contributions * outputs.link.gain
    raw = np.full(inputs.n_columns, np.nan)
    raw[inputs.sources] = np.where(inputs.is_numeric, inputs.low + origin * (inputs.high - inputs.low), np.nan)
    return Explanation(rule_base, X, activation, base + contributions.sum(axis=2), base, contributions, raw, name)


def score_gradients(rule_base: RuleBase, z: Array) -> Array:
    """d score / dz: rows x outputs x features."""
    antecedents = rule_base.antecedents
    firing, rule_scores = antecedents.firing(z), rule_base.consequents.rule_scores(z)
    # Through its IF part, a rule pulls the scores towards its own.
    pull = firing[..., None] * (rule_scores - np.einsum("nr,nro->no", firing, rule_scores)[:, None])
    log_strength_slopes = gradient_of(antecedents.log_strength, antecedents.distances(z)) / antecedents.spreads
    if_slopes = _by_feature(rule_base, pull[..., None] * log_strength_slopes[:, :, None], antecedents.rule_features)
    return if_slopes + _then_slopes(rule_base, firing)


def feature_importances(rule_base: RuleBase) -> Array:
    """The mean size of the scores' gradient on typical rows, times each feature's deviation. They add up to 1."""
    inputs = rule_base.inputs
    deviations = (
        np.full(inputs.n_features, 0.29)
        if rule_base.profile is None
        else rule_base.profile.feature_deviations.astype(float)
    )
    n_rows = int(np.clip(20_000_000 // (rule_base.cells_per_row * rule_base.outputs.size), 8, _TYPICAL_ROWS))
    noise = np.random.RandomState(0).standard_normal((n_rows, inputs.n_features))
    z = (typical_point(rule_base) + deviations * noise).clip(0, 1)
    sizes = sum(np.abs(score_gradients(rule_base, z[rows])).sum(axis=(0, 1)) for rows in _chunks(rule_base, n_rows))
    importances = _add_up(sizes * deviations, inputs.sources, inputs.n_columns)
    return importances / (importances.sum() or 1)
