"""Shares out the difference between a row's scores and a reference row's among the columns.

A column's Shapley value is the mean of what it adds, over all orders in which the columns can change from the
reference's values to the row's. Every way of working it out here adds up to the whole difference.
"""

import math
from functools import cache

import numpy as np

from tsk_edge.insight.gradients import add_up, is_wide_and_smooth, score_gradients
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

MOST_EXACT_COLUMNS = 10
_SAMPLED_ROWS, _FEWEST_ORDERS = 1024, 8
_PATH_POINTS, _SMALL_GAP = (4, 16, 64), 0.01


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
