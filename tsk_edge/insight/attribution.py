"""Why a row got its answer, and which features matter overall."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase import Classes, Heads, RuleBase, Target
from tsk_edge.rulebase.antecedents import strength_floor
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


def _by_feature(model: RuleBase, terms: Array) -> Array:
    """From rows x rules x outputs x rule size to rows x outputs x features."""
    flat = terms.transpose(0, 2, 1, 3).reshape(len(terms), model.output.size, model.n_rules * model.rule_size)
    return _add_up(flat, model.antecedents.rule_features.ravel(), model.inputs.n_features)


def _rule_outputs(model: RuleBase, z: Array) -> Array:
    return np.einsum("rcs,nrs->nrc", model.weights, z[:, model.antecedents.rule_features]) + model.biases


def _chunks(model: RuleBase, n_rows: int) -> list[slice]:
    return list(row_chunks(n_rows, model.cells_per_row * model.output.size))


def scores_of(model: RuleBase, X: Array) -> Array:
    scaled = (model.inputs.transform(X[rows]) for rows in _chunks(model, len(X)))
    return np.concatenate(
        [np.einsum("nr,nrc->nc", model.antecedents.firing(z), _rule_outputs(model, z)) for z in scaled]
    )


def typical_point(model: RuleBase) -> Array:
    """In scaled units."""
    return np.full(model.inputs.n_features, 0.5) if model.profile is None else model.profile.feature_means.astype(float)


@dataclass(frozen=True)
class Explanation:
    """base + contributions.sum(axis=2) == scores. A regressor has one output, in the target's units."""

    model: RuleBase
    X: Array
    activation: Array  # rows x rules
    scores: Array  # rows x outputs
    base: Array  # rows x outputs: this row's mix of rules, at the reference point
    contributions: Array  # rows x outputs x columns
    reference: Array  # for each column, in raw units; NaN for a category or a column that is not used
    reference_name: str

    def row(self, index: int = 0) -> dict[str, Any]:
        """One row's answer as plain data, with rules and features in order of weight."""
        inputs, output, scores = self.model.inputs, self.model.output, self.scores[index]
        best = int(scores.argmax())
        answer: dict[str, Any] = {"prediction": float(scores[0])}
        if isinstance(output, Classes):
            answer = {"prediction": output.labels.tolist()[best], "probability": float(output.transform(scores)[best])}

        def feature(column: int) -> dict[str, Any]:
            value, reference = self.X[index, column], self.reference[column]
            missing = np.isnan(value) or (column not in inputs.categories and value in inputs.marker_values)
            words = inputs.categories.get(column)
            return {
                "name": inputs.column_names[column],
                "value": None if missing else words[int(value)] if words else float(value),
                "reference": None if np.isnan(reference) else float(reference),
                "contribution": float(self.contributions[index, best, column]),
            }

        shares, sizes = self.activation[index], np.abs(self.contributions[index, best])
        return answer | {
            "score": float(scores[best]),
            "base": float(self.base[index, best]),
            "reference": self.reference_name,
            "held_fixed": HELD_FIXED,
            "rules": [{"rule": int(r) + 1, "share": float(shares[r])} for r in np.argsort(-shares, kind="stable")],
            "features": [feature(column) for column in np.argsort(-sizes, kind="stable").tolist()],
        }


def explain(model: RuleBase, X: Array, reference: Array | None = None) -> Explanation:
    inputs, output = model.inputs, model.output
    require(len(X), "there is no row to explain")
    require(reference is None or len(reference) == 1, "the reference must be one row")
    origin = typical_point(model) if reference is None else inputs.transform(reference)[0]
    name = (
        "the given row" if reference is not None else "the training mean" if model.profile else "0.5 in every feature"
    )
    activation = model.firing(X)
    base = activation @ _rule_outputs(model, origin[None])[0]
    contributions = np.empty((len(X), output.size, inputs.n_columns))
    for rows in _chunks(model, len(X)):
        slopes = _by_feature(model, activation[rows, :, None, None] * model.weights)
        moves = inputs.transform(X[rows]) - origin
        contributions[rows] = _add_up(slopes * moves[:, None], inputs.sources, inputs.n_columns)
    if isinstance(output, Target):
        base, contributions = output.transform(base), contributions * output.scale
    raw = np.full(inputs.n_columns, np.nan)
    raw[inputs.sources] = np.where(inputs.is_numeric, inputs.low + origin * (inputs.high - inputs.low), np.nan)
    return Explanation(model, X, activation, base + contributions.sum(axis=2), base, contributions, raw, name)


def _log_strength_slopes(model: RuleBase, z: Array) -> Array:
    """d log(strength) / dz: rows x rules x rule size."""
    rules = model.antecedents
    distance = (z[:, rules.rule_features] - model.rule_centres) / model.rule_spreads
    slope = -distance / model.rule_spreads
    if isinstance(rules, Heads):
        return slope
    membership = rules.membership(distance)
    slope *= membership * (1 if rules.k is None else np.log(rules.k) * np.exp(-0.5 * distance**2))
    norm = rules.norm(z)[..., None]
    slope *= (np.maximum(1 - membership, 1e-12) / np.maximum(norm, 1e-12)) ** (rules.lam - 1)
    return np.divide(slope, 1 - norm, out=np.zeros_like(slope), where=1 - norm > strength_floor(rules.k))


def score_gradients(model: RuleBase, z: Array) -> Array:
    """d score / dz: rows x outputs x features."""
    firing, outputs = model.antecedents.firing(z), _rule_outputs(model, z)
    lead = outputs - np.einsum("nr,nrc->nc", firing, outputs)[:, None]
    terms = model.weights + lead[..., None] * _log_strength_slopes(model, z)[:, :, None]
    return _by_feature(model, firing[:, :, None, None] * terms)


def feature_importances(model: RuleBase) -> Array:
    """The mean size of the scores' gradient on typical rows, times each feature's deviation. They add up to 1."""
    inputs = model.inputs
    deviations = (
        np.full(inputs.n_features, 0.29) if model.profile is None else model.profile.feature_deviations.astype(float)
    )
    n_rows = int(np.clip(20_000_000 // (model.cells_per_row * model.output.size), 8, _TYPICAL_ROWS))
    noise = np.random.RandomState(0).standard_normal((n_rows, inputs.n_features))
    z = (typical_point(model) + deviations * noise).clip(0, 1)
    sizes = sum(np.abs(score_gradients(model, z[rows])).sum(axis=(0, 1)) for rows in _chunks(model, n_rows))
    importances = _add_up(sizes * deviations, inputs.sources, inputs.n_columns)
    return importances / (importances.sum() or 1)
