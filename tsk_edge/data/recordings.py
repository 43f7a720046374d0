"""In a table of samples: where one recording ends and the next begins, and which device each sample is from.

No window spans two of either.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tsk_edge.data.columns import CATEGORY, FEATURE, ID, ROW_INDEX, TIME, Column, is_restarting_clock, names_a_source
from tsk_edge.data.dataset import Dataset, from_rows_above
from tsk_edge.data.folds import FEWEST_RECORDINGS, Scheme
from tsk_edge.data.rates import rate_shown
from tsk_edge.data.table import Note, Table
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.rulebase.arrays import Array, n_values_in
from tsk_edge.rulebase.front_end.framing import Framing, changes
from tsk_edge.rulebase.front_end.pace import gaps, longest_step, step_at, with_pace
from tsk_edge.times import as_seconds, date_order
from tsk_edge.wording import counted

_OTHER_RATE = 1.15
OTHER_UNIT = 5.0  # a clock that is further off the given rate counts in ticks of its own
_MIXED_RATES, _STEPS_FOR_A_RATE = 1.5, 30
_SMOOTHER = 0.7  # times the steps from one sample to the next
_SHORTEST_CLIP, _STUB = 4, 16  # a clip that is so many times shorter than the median is a stub
_CHUNK_CELLS = 1 << 19
_TIED_SHARE, _MOST_IN_TURN, _SAMPLE_ROWS = 0.2, 8, 20_000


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


def shortest_clip(lengths: Sequence[int] | Array) -> int:
    """To train on. A frame must fit each clip, so one stub would otherwise spoil the features of all."""
    return max(_SHORTEST_CLIP, math.ceil(np.median(lengths) / _STUB))


def clip_spans(
    samples: Array,
    begins_anew: Array,
    has_target: Array,
    labels: Array | None,
    shortest: int | None,
    places: Sequence[int] | Array,
    table: Table,
    note: Note,
) -> tuple[Array, Array, dict[str, int]]:
    """The first and the last sample of each clip that can be trained or judged on, and counts. The rest are named."""
    is_hole = np.isnan(samples).any(axis=1)
    is_blank = is_hole & ~has_target  # a bad row spoils its clip, and must not make two of it
    begins_anew, has_target = begins_anew & ~(is_blank | np.roll(is_blank, 1)), has_target | is_blank
    begins_anew = begins_anew if labels is None else begins_anew | changes([labels, has_target], len(labels))
    firsts = np.append(0, 1 + np.flatnonzero(begins_anew[1:]))
    lasts = np.append(firsts[1:], len(samples)) - 1
    if n_unlabelled := int((lasts + 1 - firsts)[~has_target[lasts]].sum()):
        note(f"Left out {counted(n_unlabelled, 'sample')} with no target")
    firsts, lasts = firsts[has_target[lasts]], lasts[has_target[lasts]]
    require(len(firsts), f"{table.source} has no clip with a target at its last sample")
    n_before, lengths = np.append(0, is_hole.cumsum()), lasts + 1 - firsts
    shortest = shortest or shortest_clip(lengths)
    is_whole = n_before[lasts + 1] == n_before[firsts]
    is_kept = is_whole & (lengths >= shortest)
    lines, files = table.origins(np.asarray(places)[firsts])
    causes = [
        f"{table.source if files is None else files[clip]}, {table.place_word} {lines[clip]}: the clip from here "
        + (f"has {lengths[clip]:,} of the {shortest:,} samples needed" if is_whole[clip] else "has a missing value")
        for clip in np.flatnonzero(~is_kept)
    ]
    require(is_kept.any(), f"there is no whole clip; {causes and causes[0]}")
    for cause in causes:
        note(f"Warning: {cause}")
    if causes:
        note(f"Warning: left out {len(causes):,} of {counted(len(firsts), 'clip')}")
    return firsts[is_kept], lasts[is_kept], {"clips": int(is_kept.sum()), "left_out_recordings": len(causes)}


def together(pieces: Iterable[Array]) -> Iterator[Array]:
    """Joins the windows or clips of short recordings, as each call of a transform or a model has its cost."""
    waiting, n_cells = [], 0
    for piece in pieces:
        waiting.append(piece)
        n_cells += n_values_in(piece)
        if n_cells >= _CHUNK_CELLS:
            yield np.concatenate(waiting)
            waiting, n_cells = [], 0
    if n_cells:
        yield np.concatenate(waiting)


def ranks_in_time(beginnings: Array, ends: Array) -> Array:
    """Of recordings. Where their times overlap, each has a clock of its own, and they keep the order that they have."""
    order = np.argsort(beginnings, kind="stable")
    n_in_turn = np.count_nonzero(beginnings[order][1:] > ends[order][:-1])
    return order.argsort() if n_in_turn > 0.9 * (len(order) - 1) else np.arange(len(order))


def with_recordings_held_out(data: Dataset, recordings: Array, length: int, note: Note) -> Dataset:
    """`recordings` has a number for each row, which rises with time."""
    if not data.task.is_supervised:
        return replace(data, settled_scheme=Scheme.of_later_recordings(recordings, data.y, data.starts, length))
    scheme = Scheme.of_recordings(recordings, data.starts, length)
    is_lone = scheme.lone_rows(data.task.classes(data.y))
    if is_lone.any():
        labels = listing(np.unique(data.y[is_lone]).tolist())
        note(f"Warning: there is only one recording of {labels}; none can be held out, so record more to measure that")
    omissions = data.omissions | {"lone_recordings": len(np.unique(recordings[is_lone]))}
    return replace(data, settled_scheme=scheme, omissions=omissions)


def with_files_held_out(rows: Dataset, length: int, note: Note) -> Dataset:
    """Unless the user says otherwise, or there are groups of whole files."""
    files = rows.table.origins(rows.places)[1]
    is_settled = rows.independent or any(column.asked in ("group", "time") for column in rows.left_out)
    fewest = FEWEST_RECORDINGS if rows.starts is None and not rows.task.is_supervised else 2
    if files is None or is_settled or len(set(files[~rows.is_fault])) < fewest:
        return rows
    numbers, groups = np.unique(files, return_inverse=True)[1], rows.relations.groups
    if groups is not None and len(np.unique(groups)) < len(set(zip(groups, numbers, strict=True))) == numbers.max() + 1:
        return replace(rows, settled_scheme=Scheme("groups", groups, rows.relations.reason))
    if not rows.task.is_supervised:
        firsts = np.flatnonzero(np.append(True, changes([files], len(files))[1:]))
        numbers, times = changes([files], len(files)).cumsum(), rows.relations.times
        if times is not None:
            numbers = ranks_in_time(np.minimum.reduceat(times, firsts), np.maximum.reduceat(times, firsts))[numbers]
    return with_recordings_held_out(rows, numbers, length, note)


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
            not _OTHER_RATE < max(ratio, 1 / ratio) < OTHER_UNIT,
            f"--rate is {framing.rate:g}, but column {column.label} shows {framing.rate * ratio:.4g} samples in a "
            "second; correct it, or --drop the column",
        )


def recordings_in(data: Dataset, source: Column | None, framing: Framing, note: Note) -> tuple[Array, Framing]:
    """Which rows begin one, and the framing with the columns that say so. The rows are sorted by any `source`."""
    markers = [
        column
        for column in data.left_out
        if column.asked == "group"
        or column.place in (source and source.place, data.table.file_column)
        or _marks_recordings(column, framing)
    ]
    begins_anew = changes([column.values for column in markers], len(data.X))
    names = tuple(dict.fromkeys(column.name for column in markers))
    framing = replace(framing, breaks=names, source=None if source is None else source.name)
    framing = replace(framing, rate=framing.rate or data.table.rate)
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
    if len(steps) and column.role == TIME and column.asked != "drop" and framing.rate is None:
        framing = replace(framing, rate=rate_shown(column.name, times, steps.mean(), column.values.dtype == object))
    if data.table.has_header and column.name:
        order = date_order(column.values.tolist()) if column.values.dtype == object else None
        framing = replace(with_pace(framing, steps if column.role == TIME else steps[:0], longest), date_order=order)
        framing = replace(framing, clock=column.name)
    return begins_anew, framing


# Devices whose rows are mixed, and what is no channel.


def _features(data: Dataset) -> list[Column]:
    """With their values."""
    return [column._replace(values=values) for column, values in zip(data.features, data.X.T, strict=True)]


def _without_feature(data: Dataset, column: Column, role: str) -> Dataset:
    others = data.with_features([other.place != column.place for other in data.features])
    return replace(others, left_out=(*data.left_out, column._replace(role=role, reason=role)))


def _mixed_columns(data: Dataset, length: int) -> list[tuple[Column, Array]]:
    """Words or whole numbers that keep coming back, and stay for less than a window. As numbers from 0."""
    mixed = []
    for column in (*data.left_out, *_features(data)):
        if column.role in (TIME, ROW_INDEX) or column.asked == "keep":
            continue
        if column.values.dtype == object or not (np.nan_to_num(column.values) % 1).any():
            numbers = np.unique(column.values, return_inverse=True)[1]
            n_values, n_runs = numbers.max() + 1, changes([numbers], len(numbers)).sum() + 1
            if n_runs > 2 * n_values > 2 and n_values * length <= len(numbers) < n_runs * length:
                mixed.append((column, numbers))
    return mixed


def _step_ratio(data: Dataset, column: Column, sources: Array) -> float:
    """How far channels move from one sample of a source to its next, over how far they do from row to row."""
    is_channel = [other.role == FEATURE and other.place != column.place for other in data.features]
    samples = data.X[:_SAMPLE_ROWS, is_channel]
    if data.has_target.all():
        samples = np.column_stack([samples, data.task.amounts(data.y[:_SAMPLE_ROWS])])
    if not samples.size:
        return 1.0
    orders = np.argsort(sources[:_SAMPLE_ROWS], kind="stable"), slice(None)
    apart, mixed = (np.nansum(np.abs(np.diff(samples[order], axis=0)), axis=0) for order in orders)
    ratios = np.divide(apart, mixed, out=np.ones_like(apart), where=mixed > 0)
    return float(ratios.min() if ratios.min() < _SMOOTHER else ratios.max())


def _only_sources_share_times(times: Array, sources: Array) -> bool:
    order = np.argsort(sources, kind="stable")
    tied, tied_in_a_source = ((np.diff(values) == 0).mean() for values in (times, times[order]))
    return bool(tied > _TIED_SHARE and tied_in_a_source < tied / 20)


def _is_source(data: Dataset, column: Column, sources: Array, times: Array | None) -> bool:
    if column.asked == "group" or (times is not None and _only_sources_share_times(times, sources)):
        return True
    ratio = _step_ratio(data, column, sources)
    if ratio > 1 / _SMOOTHER:  # one series runs through them
        return False
    is_channel = column.role == FEATURE  # a setting that switches would look the same
    if names_a_source(column.name) or (ratio < _SMOOTHER and not is_channel):
        return True
    n_sources = sources.max() + 1
    take_turns = n_sources <= _MOST_IN_TURN and (sources[n_sources:] == sources[:-n_sources]).all()
    is_restless = column.role == CATEGORY and changes([sources], len(sources)).mean() > 0.5
    if is_restless or (take_turns and column.role in (FEATURE, CATEGORY)):
        raise TskEdgeError(
            f"{data.table.source}: column {column.label} changes on most rows; give --group if it tells "
            f"sources apart, and else {'--keep or ' if is_channel else ''}--drop"
        )
    return False


def by_source(data: Dataset, length: int, note: Note) -> tuple[Dataset, Column | None]:
    """With the rows of each source together, where they were mixed, and the column that tells the sources."""
    mixed = _mixed_columns(data, length)
    clock = clock_in(data) if mixed else None
    for column, sources in sorted(mixed, key=lambda pair: (pair[0].asked != "group", not names_a_source(pair[0].name))):
        if _is_source(data, column, sources, clock and clock[1]):
            note(f"Column {column.label} tells sources apart, so each has windows of its own")
            data = _without_feature(data, column, ID) if column.role in (FEATURE, CATEGORY) else data
            data = data.take(np.argsort(sources, kind="stable"))
            return replace(data, y=from_rows_above(data.y, ~data.has_target)), column
    return data, None


def without_clocks_and_ids(data: Dataset, note: Note) -> Dataset:
    """In a plain table they could be features. As channels they would only tell the recordings apart."""
    n_rows, columns = len(data.X), (*data.left_out, *_features(data))
    marks = [column.values for column in columns if column.role not in (TIME, ROW_INDEX, FEATURE)]
    begins_anew = changes([*marks, data.task.classes(data.y)], n_rows)
    for column in [column for column in columns if column.role == FEATURE and column.asked != "keep"]:
        name, values = column.name, column.values
        is_id = names_a_source(name) and changes([values], n_rows).sum() + 1 == len(np.unique(values)) < n_rows / 20
        if len(data.features) > 1 and (is_id or is_restarting_clock(name, values, begins_anew)):
            data = _without_feature(data, column, role := ID if is_id else TIME)
            note(f"Left out column {column.label} ({role}; --keep to use it)")
    return data
