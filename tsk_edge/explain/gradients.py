"""The scores' slopes along the features, which stand in for trying each column where there are many."""

import numpy as np

from tsk_edge.formulas.autodiff import gradient_of
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks

_MANY_COLUMNS = 32


def is_wide_and_smooth(rule_base: RuleBase) -> bool:
    """Whether slopes will do. They would miss a sharp threshold, but rules of those read few columns."""
    n_read = rule_base.inputs.n_columns - len(rule_base.inputs.unread)
    return n_read > _MANY_COLUMNS and not rule_base.antecedents.has_thresholds


def add_up(values: Array, targets: Array, size: int) -> Array:
    """Sums the last axis of `values` into `size` bins."""
    flat = values.reshape(-1, values.shape[-1])
    bins = (np.arange(len(flat))[:, None] * size + targets).ravel()
    return np.bincount(bins, flat.ravel(), len(flat) * size).reshape(*values.shape[:-1], size)


def _by_feature(rule_base: RuleBase, slopes: Array, rule_features: Array) -> Array:
    """From rows x rules x outputs x a rule's features to rows x outputs x all features."""
    flat = slopes.transpose(0, 2, 1, 3).reshape(len(slopes), rule_base.outputs.size, rule_features.size)
    return add_up(flat, rule_features.ravel(), rule_base.inputs.n_features)


def _gradients(rule_base: RuleBase, z: Array) -> Array:
    antecedents, consequents = rule_base.antecedents, rule_base.consequents
    firing, rule_scores = antecedents.firing(z), consequents.rule_scores(z)
    # Through its IF part, a rule pulls the scores towards its own.
    pull = firing[..., None] * (rule_scores - np.einsum("nr,nro->no", firing, rule_scores)[:, None])
    log_strength_slopes = gradient_of(antecedents.log_strength, antecedents.distances(z)) / antecedents.spreads
    if_slopes = _by_feature(rule_base, pull[..., None] * log_strength_slopes[:, :, None], antecedents.rule_features)
    return if_slopes + _by_feature(rule_base, firing[:, :, None, None] * consequents.weights, consequents.rule_features)


def score_gradients(rule_base: RuleBase, z: Array) -> Array:
    """d score / dz: rows x outputs x features."""
    chunks = row_chunks(len(z), rule_base.cells_for_rules * rule_base.outputs.size, 1 << 17)
    return np.concatenate([_gradients(rule_base, z[rows]) for rows in chunks])
