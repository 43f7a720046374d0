"""Which rows belong together, and which came first: by the columns that are left out, and by the features' values."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tsk_edge.data.columns import ID, TIME, Column, names_a_period
from tsk_edge.data.tasks import Task
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.times import is_time_name, times_if_in_order, times_of

_FEWEST_GROUPS, _FEWEST_IDS, _FEWEST_TIMES = 5, 3, 10
_REPEATED_SHARE = 0.1  # of the rows must repeat an earlier row's value
_FINGERPRINT_VALUES = 20
_MOVING_SHARE = 0.2
_FEWEST_ROWS, _SAMPLE_ROWS, _SAMPLE_FEATURES = 40, 20_000, 256


@dataclass(frozen=True)
class Relations:
    groups: Array | None = None
    times: Array | None = None
    reason: str = ""  # as the end of "because ..."
    instead: "Relations | None" = None  # for groups that were only noticed: what holds if a series runs through them
    are_periods: bool = False  # whether those groups are named as recordings or days are


def _group_numbers(column: Column) -> Array:
    return np.unique(column.values, return_inverse=True)[1]


def _times(column: Column, read: Callable[[Sequence[str]], Array | None]) -> Array | None:
    return read(column.values.tolist()) if column.values.dtype == object else column.values


def _could_be_subjects(column: Column, classes: Array) -> bool:
    if column.values.dtype != object and (np.nan_to_num(column.values) % 1).any():
        return False  # a measurement, which repeats by rounding
    groups = _group_numbers(column)
    sizes, n_rows = np.bincount(groups), len(groups)
    if not (_FEWEST_IDS if column.role == ID else _FEWEST_GROUPS) <= len(sizes) <= (1 - _REPEATED_SHARE) * n_rows:
        return False
    groups_of_class = Counter(label for label, _ in set(zip(classes.tolist(), groups.tolist(), strict=True)))
    if np.median(list(groups_of_class.values())) < 2:
        return False  # another name for the class is no subject
    return column.role == ID or sizes.max() <= n_rows / 2


def _noticed_times(columns: Sequence[Column]) -> Relations | None:
    """A date that is out of order may be one of birth, so it counts only under a plain name such as "time"."""
    clocks = [column for column in columns if column.role == TIME and len(np.unique(column.values)) >= _FEWEST_TIMES]
    for by_name in (False, True):
        for column in clocks:
            times = None
            with suppress(TskEdgeError):  # nobody asked for this column
                times = _times(column, times_of if by_name and is_time_name(column.name) else times_if_in_order)
            if times is None or np.isnan(times).any():
                continue
            steps = np.diff(times)
            if (steps >= 0).all() or (steps <= 0).all() or (by_name and is_time_name(column.name)):
                return Relations(times=times, reason=f"column {column.label} is a time")
    return None


def _noticed_relations(columns: Sequence[Column], classes: Array) -> Relations:
    """Subjects come before time, and of nested ones the widest, such as a person rather than a recording."""
    in_time = _noticed_times(columns)
    subjects = [c for c in columns if not (c.role == TIME and in_time) and _could_be_subjects(c, classes)]
    if not subjects:
        return in_time or Relations()
    column = min(subjects, key=lambda column: (column.role != ID, _group_numbers(column).max()))
    groups = _group_numbers(column)
    reason = f"the {groups.max() + 1:,} values of column {column.label} repeat, as subjects do"
    return Relations(groups, reason=reason, instead=in_time or Relations(), are_periods=names_a_period(column.name))


def _given_times(column: Column) -> Array:
    try:
        times = _times(column, times_of)
        assert times is not None
        require(not np.isnan(times).any(), "a value is missing")
        require(np.ptp(times), "it has only one value")
    except TskEdgeError as error:
        raise TskEdgeError(f"{column.reason}, column {column.label}: {error}") from None
    return times


def relations_of(left_out: Sequence[Column], classes: Array) -> Relations:
    """Those that the user gives, or else those that are noticed."""
    given = {column.asked: column for column in left_out if column.asked in ("group", "time")}
    if not given:
        return _noticed_relations(left_out, classes)
    groups = _group_numbers(given["group"]) if "group" in given else None
    times = _given_times(given["time"]) if "time" in given else None
    return Relations(groups, times, "you gave " + " and ".join(given[role].reason for role in sorted(given)))


def with_time_first(relations: Relations) -> Relations:
    """For a detector, which must bear drift: times come before noticed groups, unless they begin anew in each."""
    if relations.instead is None or (times := relations.instead.times) is None:
        return relations
    runs_through = (np.diff(times) >= 0).all() or len(np.unique(times)) > len(times) / 2
    return relations.instead if runs_through else relations


def duplicate_groups(z: Array) -> Array:
    """For each row, a number that it shares with its copies, which must not end up on both sides of a split.

    Equal rows are copies only where a column has so many values that chance would not repeat a whole row. Among
    a few settings or categories, they are the same case seen again, as new data will show it too.
    """
    direction = np.random.default_rng(0).standard_normal(z.shape[1])
    fingerprints = np.concatenate([z[rows] @ direction for rows in row_chunks(*z.shape)])
    _, first_rows, numbers = np.unique(fingerprints, return_index=True, return_inverse=True)
    if len(first_rows) < len(z):
        distinct = z[first_rows[:1000]]
        n_values = max(len(np.unique(column)) for column in distinct.T)
        if n_values > max(_FINGERPRINT_VALUES, len(distinct) / 20) and len(first_rows) ** 2 > len(z):
            return numbers
    return np.arange(len(z))


def autocorrelation(z: Array, y: Array, task: Task, groups: Array | None = None, rank: float = 0.5) -> float:
    """About how well the median feature correlates with its value in the row before: 0 for rows in random order.

    A table that is merely sorted, by a feature or by the target, gets 0 too. With `groups`, only neighbours from
    different groups count. With a higher `rank`, it is a feature that does so better.
    """
    sample, y = z[:_SAMPLE_ROWS, :_SAMPLE_FEATURES].astype(np.float64), y[:_SAMPLE_ROWS]
    if len(y) < _FEWEST_ROWS or not _wanders(np.diff(task.amounts(y)[:, :1], axis=0)).all():
        return 0.0
    classes = task.classes(y)
    order = np.argsort(classes, kind="stable")  # rows of one class resemble each other anyway, so each is judged apart
    sample, classes = sample[order], classes[order]
    is_counted = classes[1:] == classes[:-1]
    n_free_rows = np.count_nonzero(is_counted)  # one for each row, less one for each class
    if groups is not None:
        is_counted &= np.diff(groups[:_SAMPLE_ROWS][order]) != 0
    steps = np.diff(sample, axis=0)[is_counted]
    is_flag = ((sample == sample.min(axis=0)) | (sample == sample.max(axis=0))).all(axis=0)
    judged = _wanders(steps) & ~is_flag
    if len(steps) < _FEWEST_ROWS / 2 or not judged.any():
        return 0.0
    by_class = np.split(sample[:, judged], np.flatnonzero(np.diff(classes)) + 1)
    variances = sum(len(rows) * rows.var(axis=0) for rows in by_class) / n_free_rows
    return float(np.quantile(1 - (steps[:, judged] ** 2).mean(axis=0) / (2 * variances), rank))


def keeps_moving(z: Array) -> bool:
    """Whether most features change from row to row, as readings do and the settings of an experiment do not."""
    sample = z[:_SAMPLE_ROWS, :_SAMPLE_FEATURES]
    shares = (sample[1:] != sample[:-1]).mean(axis=0)
    return bool(np.median(shares[shares > 0]) > _MOVING_SHARE)


def _wanders(steps: Array) -> Array:
    return np.logical_and((steps > 0).any(axis=0), (steps < 0).any(axis=0))
