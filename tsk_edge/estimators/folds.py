"""The folds on which an estimator validates its own choices."""

import math
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array

Split = tuple[Array, Array]  # the rows to train on, and those held out
_FOLDS = 5
_ENOUGH_HELD_OUT = 1500  # rows; further folds would add time and little certainty
_FINGERPRINT_VALUES = 20
_SMALL_STEPS = 0.05  # squared steps between neighbouring rows, as a share of those between any two
_SERIES_ROWS, _SERIES_FEATURES = 20_000, 256  # enough to judge by


def originals(z: Array) -> Array:
    """For each row, a number that it shares with its copies, which must not end up on both sides of a split.

    Equal rows are copies only where a column has so many values that chance would not repeat a whole row. Among
    a few settings or categories, they are the same case seen again, as new data will show it too.
    """
    fingerprints = z @ np.random.default_rng(0).standard_normal(z.shape[1])
    _, first_rows, numbers = np.unique(fingerprints, return_index=True, return_inverse=True)
    if len(first_rows) < len(z):
        distinct = z[first_rows[:1000]]
        n_values = max(len(np.unique(column)) for column in distinct.T)
        if n_values > max(_FINGERPRINT_VALUES, len(distinct) / 20) and len(first_rows) ** 2 > len(z):
            return numbers
    return np.arange(len(z))


def is_series(z: Array, y: Array) -> bool:
    """Whether rows are in time order: most features creep up and down. A table that is merely sorted is not."""
    sample = z[:_SERIES_ROWS, :_SERIES_FEATURES]
    steps = np.diff(sample, axis=0)
    wanders = (steps > 0).any(axis=0) & (steps < 0).any(axis=0)
    target_returns = np.count_nonzero(y[1:] != y[:-1]) >= len(np.unique(y))
    if y.dtype.kind == "f":  # measured values need not repeat
        target_returns = (np.diff(y) > 0).any() and (np.diff(y) < 0).any()
    if not (wanders.any() and target_returns):
        return False
    step_shares = (steps[:, wanders] ** 2).mean(axis=0) / (2 * sample[:, wanders].var(axis=0))
    return bool(np.median(step_shares) < _SMALL_STEPS)


def period_folds(n_rows: int, n_folds: int | None) -> list[Split]:
    """Whole periods are held out. In random folds, every held-out row would have near twins in training."""
    n_periods = min(n_folds or _FOLDS, n_rows)
    period = np.arange(n_rows) * n_periods // n_rows
    return [(np.flatnonzero(period != fold), np.flatnonzero(period == fold)) for fold in range(n_periods)]


def dealt_folds(units: Array, y: Array, rng: np.random.Generator, n_folds: int | None) -> list[Split]:
    """Units, such as subjects, stay whole. They are dealt in the order of their target, which stratifies the folds."""
    _, first_rows, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    n_dealt = min(n_folds or _FOLDS, len(first_rows))
    if n_dealt < 2:
        return []
    shuffled = rng.permutation(len(first_rows))
    fold_of_unit = np.empty(len(first_rows), int)
    fold_of_unit[shuffled[np.argsort(y[first_rows][shuffled], kind="stable")]] = np.arange(len(first_rows)) % n_dealt
    fold_of_row = fold_of_unit[unit_of_row]
    n_used = n_dealt if n_folds else min(n_dealt, math.ceil(_ENOUGH_HELD_OUT * n_dealt / len(y)))
    return [(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(n_used)]


def given_folds(cv: Any, X: Any, y: Any, groups: Any, kept: Array) -> list[Split]:
    """From a scikit-learn splitter or a list of splits. They number all given rows; the result, the `kept` ones."""
    new_numbers = np.where(kept, np.cumsum(kept) - 1, -1)
    folds = []
    for sides in check_cv(cv).split(X, y, groups):
        train, test = (rows[rows >= 0] for rows in (new_numbers[side] for side in sides))
        require(len(train) and len(test), "cv gave a split with no rows on one side")
        folds.append((train, test))
    require(folds, "cv gave no splits")
    return folds
