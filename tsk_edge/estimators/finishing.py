"""What a fitted rule base keeps about its training rows, so that it can be judged and read without them."""

import hashlib
from dataclasses import replace

import numpy as np

from tsk_edge.estimators.folds import Scheme
from tsk_edge.estimators.ranges import usual_range
from tsk_edge.insight.quality import Quality, quality_of, within_periods
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.card import for_card
from tsk_edge.rulebase.familiarity import NOVELTY_REACH
from tsk_edge.rulebase.outputs import with_intervals, with_intervals_at_least
from tsk_edge.training.novelty import FULL_SIZE, SummarySize, fit_familiarity

_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS = 10_000, 200, 2_000_000


def sample_rows(X: Array) -> Array:
    n_rows = int(np.clip(_SAMPLE_CELLS // X.shape[1], _FEWEST_ROWS, _SAMPLE_ROWS))
    return np.sort(np.random.default_rng(0).choice(len(X), min(n_rows, len(X)), replace=False))


def fingerprint(X: Array, y: Array) -> str:
    """It tells whether two models saw the same numbers and targets in the same order."""
    digest = hashlib.sha256(repr(X.shape).encode())
    for rows in row_chunks(*X.shape):
        digest.update(np.ascontiguousarray(X[rows], "<f8").data)
    digest.update(np.ascontiguousarray(y, "<f8").data if y.dtype.kind in "biuf" else repr(y.tolist()).encode())
    return digest.hexdigest()[:16]


def with_familiarity(
    rule_base: RuleBase, X: Array, y: Array, scheme: Scheme, size: SummarySize | None = FULL_SIZE
) -> RuleBase:
    """Only what the rules read is judged: a device need not even have the other sensors."""
    features, rows, classify = rule_base.features_that_count, sample_rows(X), isinstance(rule_base.outputs, Classes)
    folds = scheme.take(rows).folds(y[rows], classify, np.random.default_rng(0))
    if size is None or not (len(features) and folds):
        return rule_base
    z = rule_base.inputs.transform(X[rows], NOVELTY_REACH)[:, features]
    classes = np.unique(y[rows], return_inverse=True)[1] if classify else np.zeros(len(z), int)
    familiarity = fit_familiarity(z, z.clip(*usual_range(z)), classes, folds, size)
    return replace(rule_base, familiarity=replace(familiarity, features=features[familiarity.features]))


def with_held_out(rule_base: RuleBase, method: str, quality: Quality, truth: Array, values: Array) -> RuleBase:
    """With the quality on its card and, in a regressor, intervals from these held-out answers."""
    outputs = with_intervals(rule_base.outputs, truth, values)
    return replace(
        rule_base, outputs=outputs, card=replace(rule_base.card, validation=method, quality=for_card(quality))
    )


def validated(rule_base: RuleBase, method: str, y_by_fold: list[Array], values: Array, are_periods: bool) -> RuleBase:
    """`with_held_out`, from labels or target values as users give them."""
    outputs, y = rule_base.outputs, np.concatenate(y_by_fold)
    truth = np.searchsorted(outputs.labels, y) if isinstance(outputs, Classes) else y.astype(np.float64)
    quality = quality_of(outputs, truth, values)
    if are_periods:
        quality = within_periods(quality, truth, list(map(len, y_by_fold)))
    return with_held_out(rule_base, method, quality, truth, values)


def covering_its_own_errors(rule_base: RuleBase, X: Array, y: Array) -> RuleBase:
    """Intervals come from the folds' models. One that chose other features than they did may be worse than them all."""
    if isinstance(rule_base.outputs, Classes):
        return rule_base
    rows = sample_rows(X)
    in_training = with_intervals(rule_base.outputs, y[rows].astype(np.float64), rule_base.values(X[rows]))
    return replace(rule_base, outputs=with_intervals_at_least(rule_base.outputs, in_training))
