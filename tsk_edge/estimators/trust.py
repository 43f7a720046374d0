"""What a fitted rule base keeps about its training rows, so that it can be judged and read without them."""

import hashlib
from dataclasses import replace

import numpy as np

from tsk_edge.data.folds import Scheme
from tsk_edge.data.tasks import task_named
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.familiarity import NOVELTY_REACH
from tsk_edge.rulebase.outputs.regression import within_periods
from tsk_edge.training.modes import Size, on_features
from tsk_edge.training.novelty import FULL_SIZE, fit_familiarity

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
    rule_base: RuleBase, X: Array, y: Array, scheme: Scheme, size: Size | None = FULL_SIZE
) -> RuleBase:
    """Only what the rules read is judged: a device need not even have the other sensors."""
    features, rows, task = rule_base.features_that_count, sample_rows(X), task_named(rule_base.outputs.task)
    folds = scheme.take(rows).folds(y[rows], task, np.random.default_rng(0))
    if size is None or not (len(features) and folds):
        return rule_base
    z = rule_base.inputs.transform(X[rows], NOVELTY_REACH)[:, features]
    familiarity = fit_familiarity(z, task.classes(y[rows]), folds, size)
    return replace(rule_base, familiarity=on_features(familiarity, features))


def validated(rule_base: RuleBase, method: str, y_by_fold: list[Array], values: Array, are_periods: bool) -> RuleBase:
    """With the quality and any intervals of these held-out answers. y is as users give it."""
    truth = rule_base.outputs.truth_of(np.concatenate(y_by_fold))
    quality = rule_base.outputs.quality(truth, values)
    if are_periods:
        quality = within_periods(quality, truth, list(map(len, y_by_fold)))
    return rule_base.with_held_out(method, quality, truth, values)


def covering_its_own_errors(rule_base: RuleBase, X: Array, y: Array) -> RuleBase:
    """Intervals come from the folds' models. One that chose other features than they did may be worse than them all."""
    outputs, rows = rule_base.outputs, sample_rows(X)
    if not outputs.all_intervals:
        return rule_base
    return replace(
        rule_base, outputs=outputs.with_wider_intervals(outputs.truth_of(y[rows]), rule_base.values(X[rows]))
    )
