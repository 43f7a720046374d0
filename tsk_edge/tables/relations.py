"""Which rows share a subject, and which came first, by the columns that are not features."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.tables.bookkeeping import ID, TIME
from tsk_edge.times import is_time_name, times_if_in_order, times_of

_FEWEST_GROUPS, _FEWEST_IDS, _FEWEST_TIMES = 5, 3, 10
_REPEATED_SHARE = 0.1  # of the rows must repeat an earlier row's value


class LeftOut(NamedTuple):
    name: str
    label: str  # for messages
    role: str | None
    values: Array  # numbers, or words as objects
    is_dropped: bool = False  # by the user


@dataclass(frozen=True)
class Relations:
    groups: Array | None = None
    times: Array | None = None
    reason: str = ""  # as the end of "because ..."
    instead: "Relations | None" = None  # for groups that were only noticed: what holds if a series runs through them


def _group_numbers(column: LeftOut) -> Array:
    return np.unique(column.values, return_inverse=True)[1]


def _times(column: LeftOut, read: Callable[[Sequence[str]], Array | None]) -> Array | None:
    return read(column.values.tolist()) if column.values.dtype == object else column.values


def _could_be_subjects(column: LeftOut, classes: Array | None) -> bool:
    if column.values.dtype != object and (np.nan_to_num(column.values) % 1).any():
        return False  # a measurement, which repeats by rounding
    groups = _group_numbers(column)
    sizes, n_rows = np.bincount(groups), len(groups)
    if not (_FEWEST_IDS if column.role == ID else _FEWEST_GROUPS) <= len(sizes) <= (1 - _REPEATED_SHARE) * n_rows:
        return False
    if classes is not None:  # another name for the class is no subject
        groups_of_class = Counter(label for label, _ in set(zip(classes.tolist(), groups.tolist(), strict=True)))
        if np.median(list(groups_of_class.values())) < 2:
            return False
    return column.role == ID or sizes.max() <= n_rows / 2


def _noticed_times(columns: Sequence[LeftOut]) -> Relations | None:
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


def noticed_relations(columns: Sequence[LeftOut], classes: Array | None) -> Relations:
    """Subjects come before time, and of nested ones the widest, such as a person rather than a recording."""
    in_time = _noticed_times(columns)
    subjects = [c for c in columns if not (c.role == TIME and in_time) and _could_be_subjects(c, classes)]
    if not subjects:
        return in_time or Relations()
    column = min(subjects, key=lambda column: (column.role != ID, _group_numbers(column).max()))
    groups = _group_numbers(column)
    reason = f"the {groups.max() + 1:,} values of column {column.label} repeat, as subjects do"
    return Relations(groups, reason=reason, instead=in_time or Relations())


def given_relations(columns: Mapping[int, LeftOut], group: int | None, time: int | None) -> Relations:
    groups = times = None
    if group is not None:
        groups = _group_numbers(columns[group])
        require(groups.any(), f"--group: column {columns[group].label} has only one value")
    if time is not None:
        try:
            times = _times(columns[time], times_of)
            require(times is not None and not np.isnan(times).any(), "a value is missing")
            require(times is not None and np.ptp(times), "it has only one value")
        except TskEdgeError as error:
            raise TskEdgeError(f"--time, column {columns[time].label}: {error}") from None
    given = [option for option, column in (("--group", group), ("--time", time)) if column is not None]
    return Relations(groups, times, f"you gave {' and '.join(given)}")
