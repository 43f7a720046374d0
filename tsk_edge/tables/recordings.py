"""Where one recording ends and the next begins, in a table of samples. No window spans such a place."""

from dataclasses import replace

import numpy as np

from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import Framing, changes
from tsk_edge.rulebase.front_end.pace import gaps, longest_step, step_at, with_pace
from tsk_edge.tables.columns import ID, ROW_INDEX, TIME, Column
from tsk_edge.tables.dataset import Dataset
from tsk_edge.tables.table import Note
from tsk_edge.times import as_seconds, date_order
from tsk_edge.wording import counted

_OTHER_RATE, _OTHER_UNIT = 1.15, 5.0  # a clock that is further off the given rate counts in ticks of its own
_MIXED_RATES, _STEPS_FOR_A_RATE = 1.5, 30


def _has_a_window(begins_anew: Array, framing: Framing) -> bool:
    return len(framing.starts(begins_anew, np.ones_like(begins_anew))) > 0


def window_starts(
    framing: Framing, samples: Array, begins_anew: Array, has_target: Array, labels: Array | None
) -> tuple[Array, dict[str, int]]:
    """Of the windows that can be trained or judged on, and a count of what has none. `labels` are a classifier's."""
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
    recordings = np.cumsum(begins_anew)
    labelled = np.unique(recordings[has_target])
    unanswered = np.setdiff1d(labelled, recordings[starts])
    counts = {"recordings": len(labelled), "unanswered_recordings": len(unanswered)}
    return starts, counts | {"unanswered_rows": int(np.isin(recordings[has_target], unanswered).sum())}


def _marks_recordings(column: Column, framing: Framing) -> bool:
    """Words or whole numbers that stay the same for a window or longer, on average."""
    if column.role in (TIME, ROW_INDEX) or (column.values.dtype != object and (np.nan_to_num(column.values) % 1).any()):
        return False
    n_changes = changes([column.values], len(column.values)).sum()
    return bool(n_changes and len(column.values) / (n_changes + 1) >= framing.length / (4 if column.role == ID else 1))


def clock_in(data: Dataset) -> tuple[Column, Array] | None:
    """The one that the user names, or else the finest that is noticed. A count of the rows will do."""
    given = [column for column in data.left_out if column.asked == "time"]
    clocks = []
    for column in given or [column for column in data.left_out if column.role in (TIME, ROW_INDEX)]:
        try:
            longest_step(times := as_seconds(column.values))
            clocks.append((column, times))
        except TskEdgeError as error:
            require(not given and column.role != TIME, f"{data.table.source}, column {column.label}: {error}")
    return max(clocks, key=lambda clock: (clock[0].role == TIME, np.count_nonzero(np.diff(clock[1]))), default=None)


def _check_one_rate(framing: Framing, column: Column, steps: Array, recordings: Array) -> None:
    """Or a band of frequencies would not be what its name says, nor the same in all windows."""
    usual, counts = steps.mean(), np.bincount(recordings)
    if not framing.labelled_whole or column.asked == "drop" or column.role != TIME or np.median(steps) == 0:
        return
    means = (np.bincount(recordings, steps) / counts.clip(1))[counts >= _STEPS_FOR_A_RATE]
    if len(means) and means.max() > _MIXED_RATES * means.min():
        raise TskEdgeError(
            f"the recordings differ in their sampling rate: in column {column.label}, samples are from "
            f"{means.min():.4g} to {means.max():.4g} apart; resample them, or --drop the column"
        )
    if framing.rate is not None and usual != 1:  # or it only counts
        ratio = step_at(framing.rate, usual) / usual
        require(
            not _OTHER_RATE < max(ratio, 1 / ratio) < _OTHER_UNIT,
            f"--rate is {framing.rate:g}, but column {column.label} shows {framing.rate * ratio:.4g} samples in a "
            "second; correct it, or --drop the column",
        )


def recordings_in(data: Dataset, source: Column | None, framing: Framing, note: Note) -> tuple[Array, Framing]:
    """Which rows begin one, and the framing with the columns that say so. The rows are sorted by any `source`."""
    markers = [
        column
        for column in data.left_out
        if column.asked == "group" or (source and column.place == source.place) or _marks_recordings(column, framing)
    ]
    begins_anew = changes([column.values for column in markers], len(data.X))
    names = tuple(dict.fromkeys(column.name for column in markers))
    framing = replace(framing, breaks=names, source=None if source is None else source.name)
    if markers:
        require(
            len(begins_anew) < framing.length or _has_a_window(begins_anew, framing),
            f"there is no whole window, as {listing(framing.breaks)} never stays the same for {framing.length:,} "
            "samples",
        )
        note(f"No window spans a change in {listing(framing.breaks)}")
    if (clock := clock_in(data)) is None:
        return begins_anew, framing
    column, times = clock
    is_gap = gaps(times, longest := longest_step(times))
    if _has_a_window(begins_anew, framing) and not _has_a_window(begins_anew | is_gap, framing):
        require(
            column.asked == "drop",
            f"there is no whole window between the gaps in column {column.label}; if samples are stamped in packets "
            "and none are lost, give --drop for the column",
        )
        note(f"Column {column.label} has a gap in every window, so its gaps are ignored")
        return begins_anew, framing
    if n_gaps := int((is_gap & ~begins_anew).sum()):
        note(f"No window spans the {counted(n_gaps, 'gap')} in column {column.label}")
    begins_anew |= is_gap
    steps = np.diff(times)[~begins_anew[1:]]
    if len(steps):
        _check_one_rate(framing, column, steps, begins_anew.cumsum()[1:][~begins_anew[1:]])
    if data.table.has_header and column.name:
        order = date_order(column.values.tolist()) if column.values.dtype == object else None
        framing = replace(with_pace(framing, steps if column.role == TIME else steps[:0], longest), date_order=order)
        framing = replace(framing, clock=column.name)
    return begins_anew, framing
