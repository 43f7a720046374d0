"""Which columns matter: how far the answers move when one column is shuffled among the rows.

The mean squared move is what that shuffle would add to a good model's squared error or Brier score. So this is
permutation importance, with no need for the truth.
"""

from dataclasses import replace

import numpy as np

from tsk_edge.explain.gradients import add_up, is_wide_and_smooth, score_gradients
from tsk_edge.formulas.links import Softmax
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import merge_rules

_WORK_CELLS, _WORK_CELLS_FOR_SLOPES = 6_000_000, 400_000
_FEWEST_ROWS, _FEWEST_ROWS_FOR_SLOPES, _MOST_ROWS = 100, 8, 3000
_STANDS_OUT = 0.02  # of all importance
_EVEN_DEVIATION = 0.29  # of values spread evenly over their range


def typical_point(rule_base: RuleBase) -> Array:
    """In scaled units."""
    if rule_base.profile is None:
        return np.full(rule_base.inputs.n_features, 0.5)
    return rule_base.profile.feature_means.astype(float)


def typical_rows(rule_base: RuleBase, n_rows: int) -> Array:
    """Scaled rows with each column's training mean and deviation, for when the real ones are not at hand."""
    inputs, means, rng = rule_base.inputs, typical_point(rule_base), np.random.RandomState(0)
    deviations = _EVEN_DEVIATION if rule_base.profile is None else rule_base.profile.feature_deviations.astype(float)
    z = (means + deviations * rng.standard_normal((n_rows, inputs.n_features))).clip(0, 1)
    is_flag = np.isclose(deviations**2, means * (1 - means), rtol=0.01)  # only 0 and 1 vary this much
    z[:, is_flag] = rng.random_sample((n_rows, is_flag.sum())) < means[is_flag]
    for column in inputs.categories:
        words = np.flatnonzero((inputs.sources == column) & ~inputs.is_numeric)
        shares = means[words].clip(min=1e-6)
        z[:, words] = rng.multinomial(1, shares / shares.sum(), n_rows)
    return z


def _answers(rule_base: RuleBase, z: Array) -> Array:
    return rule_base.outputs.relative_values(rule_base.scores_of_scaled(z))


def _by_shuffling(rule_base: RuleBase, z: Array, columns: Array) -> Array:
    """For each of these columns."""
    # Terms are matrix products, and cost next to nothing beside the conditions.
    cells = rule_base.antecedents.centres.size + rule_base.inputs.n_features + rule_base.consequents.biases.size
    n_rows = min(int(np.clip(_WORK_CELLS // (cells * (len(columns) + 1)), _FEWEST_ROWS, _MOST_ROWS)), 5 * len(z))
    rng = np.random.RandomState(0)
    rows, others = (z[rng.permutation(np.resize(rng.permutation(len(z)), n_rows))] for _ in range(2))
    answers, moves = _answers(rule_base, rows), []
    for column in columns:
        shuffled = np.where(rule_base.inputs.sources == column, others, rows)
        moves.append(np.square(_answers(rule_base, shuffled) - answers).sum() / n_rows)
    return np.array(moves)


def _by_slopes(rule_base: RuleBase, z: Array) -> Array:
    """For all columns. One among many moves the answers little, and so along their slope."""
    inputs, outputs = rule_base.inputs, rule_base.outputs
    n_rows = max(_FEWEST_ROWS_FOR_SLOPES, _WORK_CELLS_FOR_SLOPES // (rule_base.cells_for_rules * outputs.size))
    rows = z[:: max(1, len(z) // n_rows)]
    slopes = score_gradients(rule_base, rows)
    if isinstance(outputs.link, Softmax):
        probabilities = outputs.link.values(rule_base.scores_of_scaled(rows))[..., None]
        slopes = outputs.link.gain * probabilities * (slopes - (probabilities * slopes).sum(axis=1, keepdims=True))
    squared_steps = 2 * z.var(axis=0)  # between two rows drawn at random
    return add_up(np.square(slopes).sum(axis=1).mean(axis=0) * squared_steps, inputs.sources, inputs.n_columns)


def _measure(rule_base: RuleBase, z: Array) -> Array:
    """For each column."""
    rule_base, moves = merge_rules(rule_base), np.zeros(rule_base.inputs.n_columns)
    columns = rule_base.columns_that_count
    if is_wide_and_smooth(rule_base):  # slopes overrate a curve, so the columns that stand out are still shuffled
        moves = _by_slopes(rule_base, z)
        columns = np.flatnonzero(moves > _STANDS_OUT * moves.sum())
    if len(columns):
        moves[columns] = _by_shuffling(rule_base, z, columns)
    return moves


def with_importances(rule_base: RuleBase, z: Array) -> RuleBase:
    """Measured on these scaled training rows, and kept. The features of a category share its importance."""
    assert rule_base.profile is not None
    sources = rule_base.inputs.sources
    by_feature = _measure(rule_base, z)[sources] / np.bincount(sources)[sources]
    # A byte each, as files must stay small.
    roots = np.ceil(127 * np.sqrt(by_feature / (by_feature.max() or 1))).astype(int)
    return replace(rule_base, profile=replace(rule_base.profile, importances=roots))


def feature_importances(rule_base: RuleBase) -> Array:
    """For each column. They add up to 1."""
    inputs, profile = rule_base.inputs, rule_base.profile
    if profile is None or profile.importances is None:
        n_rows = int(np.clip(_WORK_CELLS // inputs.n_features, _FEWEST_ROWS_FOR_SLOPES, _MOST_ROWS))
        importances = _measure(rule_base, typical_rows(rule_base, n_rows))
    else:
        importances = add_up(profile.importances.astype(float) ** 2, inputs.sources, inputs.n_columns)
    return importances / (importances.sum() or 1)
