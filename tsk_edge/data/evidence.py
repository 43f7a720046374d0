"""What the other columns and the target say about a column whose own values leave its role open."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tsk_edge.data.tasks import Task
from tsk_edge.rulebase.arrays import Array

_MOST_ROWS, _MOST_COLUMNS, _MOST_SCREENED, _MOST_CLASSES, _MOST_KNOTS = 5000, 50, 5000, 20, 24
_ROWS_FOR_A_COLUMN = 8
_MATTERS, _BEYOND_LUCK = 0.05, 4.0  # a share of the target's variance; standard deviations of an F statistic
_DRIFTS = 0.3  # the correlation of neighbouring errors
_AS_ORDERED = 0.8  # of what the best of all orders of the classes gives


def _standard(values: Array) -> Array:
    """With 0 for what is missing."""
    known = np.ma.masked_invalid(values.astype(np.float64))
    known = known / np.maximum(np.abs(known).max(axis=0), 1e-300)
    return np.ma.filled((known - known.mean(axis=0)) / known.std(axis=0), 0)


def _one_hot(classes: Array) -> Array:
    return 1.0 * (classes[:, None] == np.argsort(-np.bincount(classes), kind="stable")[:_MOST_CLASSES])


def _errors(basis: Array, aims: Array) -> Array:
    basis = np.column_stack([np.ones(len(aims)), basis])
    return aims - basis @ np.linalg.lstsq(basis, aims, rcond=None)[0]


class Effect(NamedTuple):
    """Of a column on the target, beyond what the others explain."""

    matters: bool
    drifts: bool  # what it leaves still wanders, as a series does and the noise about a curve does not
    sorts_the_target: bool
    others_do_well: bool


class Evidence:
    """Least squares on a sample of the rows, and on the columns that go most with the target."""

    def __init__(self, columns: Sequence[Array], y: Array, task: Task) -> None:
        self.rows = np.arange(0, len(y), 1 + len(y) // _MOST_ROWS)
        self.classes, self.amounts = task.classes(y[self.rows]), task.amounts(y[self.rows])
        self.one_hot = _one_hot(self.classes)
        self.aims = _standard(np.column_stack([self.one_hot, self.amounts]))
        screened = [values[self.rows] for values in columns[:_MOST_SCREENED]]
        others = _standard(np.column_stack([np.empty((len(self.rows), 0)), *screened]))
        best = np.argsort(-np.square(others.T @ self.aims).sum(axis=1))
        self.others = others[:, best[: min(_MOST_COLUMNS, len(self.rows) // _ROWS_FOR_A_COLUMN)]]

    def _matters(self, before: Array, after: Array, n_added: int) -> bool:
        gain, left = np.square(before).sum() - np.square(after).sum(), np.square(after).sum()
        n_free = len(after) - self.others.shape[1] - n_added - 1
        is_no_luck = gain * n_free > (1 + _BEYOND_LUCK * np.sqrt(2 / n_added)) * left * n_added
        return bool(is_no_luck and gain > _MATTERS * np.square(self.aims).sum())

    def effect_of(self, values: Array) -> Effect:
        """As a smooth curve."""
        values = _standard(values[self.rows])
        n_knots = min(_MOST_KNOTS, len(values) // _ROWS_FOR_A_COLUMN, len(np.unique(values)) // 4)
        knots = np.quantile(values, np.linspace(0, 1, max(1, n_knots), endpoint=False))
        before = _errors(self.others, self.aims)
        after = _errors(np.column_stack([self.others, np.maximum(values[:, None] - knots, 0)]), self.aims)
        order = np.argsort(values, kind="stable")
        drifts = (after[order][1:] * after[order][:-1]).sum() > _DRIFTS * np.square(after).sum()
        n_changes = np.count_nonzero(np.diff(self.one_hot[order], axis=0).any(axis=1))
        steps = np.diff(self.amounts[order, :1], axis=0)
        is_sorted = n_changes < 2 * self.one_hot.shape[1] and ((steps >= 0).all() or (steps <= 0).all())
        others_do_well = np.square(before).sum() < np.square(self.aims).sum() / 2
        return Effect(self._matters(before, after, len(knots)), bool(drifts), bool(is_sorted), bool(others_do_well))

    def matters_value_by_value(self, values: Array) -> bool:
        """Whether each value has an effect of its own, which no gentle curve through them gives."""
        values = _standard(values[self.rows])
        before = _errors(np.column_stack([self.others, values, values**2]), self.aims)
        _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(groups, errors) / sizes for errors in before.T])
        return self._matters(before, before - means[groups], len(sizes))

    def classes_are_in_order(self) -> bool | None:
        """Whether the columns line the classes up by their numbers. None if they do not tell them apart."""
        ranks = _standard(self.classes[:, None])
        n_columns, basis = self.others.shape[1], np.linalg.svd(self.aims, full_matrices=False)[0][:, :-1]
        best = np.linalg.norm(basis - _errors(self.others, basis), 2) ** 2  # the first canonical correlation, squared
        by_luck = (np.sqrt(n_columns) + np.sqrt(basis.shape[1]) + 1) ** 2 / len(ranks)
        in_order = 1 - np.square(_errors(self.others, ranks)).mean()
        if in_order > max(_AS_ORDERED * best - by_luck / 2, (np.sqrt(n_columns) + 2.5) ** 2 / len(ranks)):
            return True
        return False if best > by_luck else None
