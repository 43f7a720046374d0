"""Where one recording ends and the next begins, in a table of samples. No window spans such a place."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.tables.bookkeeping import ID, ROW_INDEX, TIME
from tsk_edge.tables.relations import LeftOut
from tsk_edge.tables.roles import SortedTable
from tsk_edge.tables.times import seconds_of
from tsk_edge.wording import counted

_GAP = 1.5  # times the longer of the usual steps: one lost sample doubles a step, and jitter does not


def changes(columns: Iterable[Array], n_rows: int) -> Array:
    """For each row, whether any column differs from the row above. Missing values are all alike."""
    changed = np.zeros(n_rows, bool)
    for values in columns:
        now, before = values[1:], values[:-1]
        changed[1:] |= (now != before) & ((now == now) | (before == before))
    return changed


def longest_step(times: Array) -> float:
    """That is no gap. A clock may be coarser than the samples, and stand still between its ticks."""
    steps = np.diff(times)
    require((steps > 0).sum() > (steps < 0).sum(), "the times must rise, but they stand still or run backwards")
    return _GAP * float(np.quantile(steps[steps > 0], 0.9, method="lower"))


def gaps(times: Array, longest: float) -> Array:
    """A missing time could hide one, so it counts as one."""
    steps = np.diff(times, prepend=times[:1])
    return ~((steps >= 0) & (steps <= longest))


def _has_a_window(begins_anew: Array, framing: Framing) -> bool:
    return len(framing.starts(begins_anew, np.ones_like(begins_anew))) > 0


def window_starts(
    framing: Framing, samples: Array, begins_anew: Array, has_target: Array, labels: Array | None
) -> Array:
    """Of the windows that can be trained or judged on. `labels` are those of a classifier."""
    is_usable = np.asarray(np.isfinite(samples).all(axis=1))
    if labels is not None and framing.labelled_whole:
        begins_anew, is_usable = begins_anew | changes([labels], len(labels)), is_usable & has_target
    starts = framing.starts(begins_anew, is_usable)
    starts = starts[has_target[starts + framing.length - 1]]
    require(
        len(starts),
        f"there is no whole window: one needs {framing.length:,} samples in a row, with a target, and with no missing "
        "value, gap in time, or change of label or group among them",
    )
    return starts


def _marks_recordings(column: LeftOut, framing: Framing) -> bool:
    """Words or whole numbers that stay the same for a window or longer, on average."""
    if column.role in (TIME, ROW_INDEX) or (column.values.dtype != object and (np.nan_to_num(column.values) % 1).any()):
        return False
    n_changes = changes([column.values], len(column.values)).sum()
    return bool(n_changes and len(column.values) / (n_changes + 1) >= framing.length / (4 if column.role == ID else 1))


def _clock(whole: SortedTable) -> tuple[LeftOut, Array, float] | None:
    """The one that the user names, or else the finest that is noticed. A count of the rows will do."""
    noticed = [other for other in whole.aside.values() if other.role in (TIME, ROW_INDEX)]
    clocks = []
    for column in noticed if whole.time is None else [whole.aside[whole.time]]:
        try:
            times = seconds_of(column.values.tolist()) if column.values.dtype == object else column.values
            clocks.append((column, times, longest_step(times)))
        except TskEdgeError as error:
            require(whole.time is None and column.role != TIME, f"{whole.table.source}, column {column.label}: {error}")
    return max(clocks, key=lambda clock: (clock[0].role == TIME, np.count_nonzero(np.diff(clock[1]))), default=None)


def recordings_in(whole: SortedTable, framing: Framing, note: Callable[[str], None]) -> tuple[Array, Framing]:
    """Which rows begin one, and the framing with the columns that say so."""
    markers = [
        other for column, other in whole.aside.items() if column == whole.group or _marks_recordings(other, framing)
    ]
    begins_anew = changes([column.values for column in markers], len(whole.places))
    framing = replace(framing, breaks=tuple(column.name for column in markers))
    if markers:
        require(
            len(begins_anew) < framing.length or _has_a_window(begins_anew, framing),
            f"there is no whole window, as {listing(framing.breaks)} never stays the same for {framing.length:,} "
            "samples; if the rows of several sources are mixed, sort them by source and then by time",
        )
        note(f"No window spans a change in {listing(framing.breaks)}")
    if (clock := _clock(whole)) is None:
        return begins_anew, framing
    column, times, longest = clock
    is_gap = gaps(times, longest)
    if _has_a_window(begins_anew, framing) and not _has_a_window(begins_anew | is_gap, framing):
        require(
            column.is_dropped,
            f"there is no whole window between the gaps in column {column.label}; if samples are stamped in packets "
            "and none are lost, give --drop for the column",
        )
        note(f"Column {column.label} has a gap in every window, so its gaps are ignored")
        return begins_anew, framing
    if n_gaps := int((is_gap & ~begins_anew).sum()):
        note(f"No window spans the {counted(n_gaps, 'gap')} in column {column.label}")
    if whole.table.has_header and column.name:
        framing = replace(framing, clock=column.name, longest_step=longest)
    return begins_anew | is_gap, framing
