"""A table of samples as a model's windows, its clips, or the events on a stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tsk_edge.data.cells import is_number
from tsk_edge.data.model_input import ModelTable, join_batches
from tsk_edge.data.rates import require_the_rate
from tsk_edge.data.table import Batch, Note
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase.arrays import Array, clip_array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.cutter import Breaks, Context, ContextColumns, Cutter, EventCutter
from tsk_edge.rulebase.front_end.framing import Framing, changes
from tsk_edge.rulebase.front_end.pace import RateError
from tsk_edge.times import date_order, seconds_of
from tsk_edge.wording import counted

FIRST_ROW, LAST_ROW = -1, -2  # among a batch's texts: the rows of data that each answer covers, from 1
RECORDING = -4  # and the row that began its recording
_ROWS_SINCE_AN_EVENT = 1 << 17  # more than the pause after which one is answered
_MOST_NAMED = 5
_STREAM_OF_CLIPS = 8  # times a usual clip's length


class ContextReader:
    """Has a table read the columns that training had for recordings, times and sources, unless they are dropped."""

    def __init__(self, table: ModelTable, framing: Framing, groups: Sequence[str], dropped: Sequence[str]) -> None:
        self.table, self.framing, self._date_order = table.table, framing, framing.date_order
        require_the_rate(self.table.rate, framing.rate, self.table.source, "the model")
        ignored = set(map(self.table.find, dropped))
        names = ["" if column in ignored else name for column, name in enumerate(self.table.names)]
        marks, self.clock, self.source = ContextColumns.among(names, framing, table.inputs.column_names)
        files = [] if self.table.file_column is None else [self.table.file_column]
        self.marks = list(dict.fromkeys([*map(self.table.find, groups), *marks, *files]))
        table.also_read += [*self.marks, *([] if self.clock is None else [self.clock])]

    def _seconds(self, cell: str, place: int, column: int, problems: dict[int, str], row: int) -> float:
        try:
            return float(seconds_of([cell], self._date_order)[0])
        except TskEdgeError as error:
            problems[row] = str(self.table.error_at(place, column, error))
            return np.nan

    def _times(self, batch: Batch, column: int) -> Array:
        """NaN where the time is missing, and for a bad row. One that cannot be read adds to the batch's problems."""
        cells, is_missing = batch.texts[column], self.table.numbers.is_missing
        rows = [row for row, cell in enumerate(cells) if row not in batch.problems and not is_missing(cell)]
        times, given, places = np.full(len(cells), np.nan), [cells[r] for r in rows], [batch.places[r] for r in rows]
        problems: dict[int, str] = {}
        if given and (self.table.looks_numeric(column) or is_number(given[0])):
            times[rows] = self.table.parse(given, places, column, problems)
        elif given:
            self._date_order = self._date_order or date_order(given)
            try:
                times[rows] = seconds_of(given, self._date_order)
            except TskEdgeError:
                each = enumerate(zip(given, places, strict=True))
                times[rows] = [self._seconds(cell, place, column, problems, row) for row, (cell, place) in each]
        batch.problems.update({rows[row]: problem for row, problem in problems.items()})
        return times

    def read(self, batch: Batch) -> Context:
        times = None if self.clock is None else self._times(batch, self.clock)
        sources = None if self.source is None else np.array(batch.texts[self.source], object)
        return Context([np.array(batch.texts[column], object) for column in self.marks], times, sources)

    @contextmanager
    def naming_the_clock(self) -> Iterator[None]:
        try:
            yield
        except RateError as error:
            place = f"{self.table.source}, column {self.table.label(self.clock or 0)}"
            raise TskEdgeError(f"{place}: {error}, or --drop the column") from None

    def begins_anew(self, context: Context, n_rows: int) -> Array:
        """For a whole table, with each source's rows together. A gap ends a clip only if it did so in training."""
        with self.naming_the_clock():
            begins_anew = Breaks(self.framing).begins_anew(context, n_rows)
        return changes(context.marks, n_rows) if self.framing.takes_clips and not self.framing.clock else begins_anew

    def causes(self) -> str:
        causes = [f"each change in column {self.table.label(column)}" for column in self.marks]
        if self.clock is not None and self.framing.longest_step is not None:
            causes.append(f"each step of over {self.framing.longest_step:g} in column {self.table.label(self.clock)}")
        return f"; windows end at {' and '.join(causes)} (--drop ignores a column)" if causes else ""


class _RecentRows:
    """An answer has the texts and the place of its last sample, which for an event came some batches ago."""

    def __init__(self, n_kept: int) -> None:
        self._n_kept, self._n_before = n_kept, 0
        self._texts: dict[int, list[str]] = {}
        self._places: list[int] = []

    def add(self, batch: Batch) -> None:
        if (n_old := len(self._places) - self._n_kept) >= self._n_kept:
            self._n_before += n_old
            del self._places[:n_old]
            for cells in self._texts.values():
                del cells[:n_old]
        self._places += batch.places
        for column, cells in batch.texts.items():
            self._texts.setdefault(column, []).extend(cells)

    def batch_of(self, rows: Array, first_rows: Array, last_rows: Array, recordings: Array) -> Batch:
        ends = (last_rows - 1 - self._n_before).clip(0).tolist()
        texts = {column: [cells[end] for end in ends] for column, cells in self._texts.items()}
        for key, numbers in ((FIRST_ROW, first_rows), (LAST_ROW, last_rows), (RECORDING, recordings)):
            texts[key] = list(map(str, numbers.tolist()))
        return Batch(rows, texts, [self._places[end] for end in ends])


def _cut(batch: Batch, context: Context, cutter: Cutter, recent: _RecentRows, most_rows: int) -> Iterator[Batch | None]:
    """A bad sample is a batch of its own, with its problem. None follows each `most_rows` samples."""
    recent.add(batch)
    n_rows = len(batch.places)
    edges = {*range(0, n_rows, most_rows), n_rows, *batch.problems, *(row + 1 for row in batch.problems)}
    for start, stop in pairwise(sorted(edges)):
        if start in batch.problems:
            cutter.skip(None if context.sources is None else context.sources[start])
            no_window, row = np.full((1, cutter.framing.length, cutter.n_channels), np.nan), np.array([cutter.n_rows])
            yield replace(recent.batch_of(no_window, row, row, row), problems={0: batch.problems[start]})
        else:
            for cut in cutter.feed(batch.numbers[start:stop], context.take(slice(start, stop))):
                yield recent.batch_of(*cut)
        yield None


def window_batches(table: ModelTable, reader: ContextReader, dtype: Any) -> Iterator[Batch]:
    cutter, length, has_a_window = Cutter(reader.framing, table.inputs.n_columns), reader.framing.length, False
    recent = _RecentRows(0)
    with reader.naming_the_clock():
        for batch in table.batches(dtype):
            for windows in filter(None, _cut(batch, reader.read(batch), cutter, recent, len(batch.places) + 1)):
                has_a_window |= not windows.problems
                yield windows
    source, n_rows = table.table.source, cutter.n_rows
    require(n_rows >= length, f"{source} is shorter than a window, with {n_rows:,} samples in a row of {length:,}")
    require(has_a_window, f"each recording in {source} is shorter than a window of {length:,}{reader.causes()}")


def event_batches(
    table: ModelTable, reader: ContextReader, front_end: FrontEnd, dtype: Any, note: Note
) -> Iterator[Batch]:
    """What is loud and gets no answer is named by the rows near its end, and counted."""
    assert reader.framing.trigger is not None
    cutter, recent, source = EventCutter(front_end), _RecentRows(_ROWS_SINCE_AN_EVENT), table.table.source
    longest, n_named = reader.framing.trigger.most_frames * front_end.slices.hop, 0
    with reader.naming_the_clock():
        for batch in table.batches(dtype):
            for events in _cut(batch, reader.read(batch), cutter, recent, longest):
                if events is not None:
                    yield events
                elif n_named < min(cutter.n_too_long, _MOST_NAMED):
                    n_named, rows = cutter.n_too_long, f"{max(1, cutter.n_rows - 2 * longest):,} and {cutter.n_rows:,}"
                    note(f"Warning: {source}: between rows {rows} it stays loud for longer than an event does")
    require(cutter.n_rows, f"{source} has no rows of data")
    if cutter.n_too_long:
        note(
            f"Warning: {source}: no answer for {counted(cutter.n_too_long, 'loud period')} of over {longest:,} samples"
        )
    if cutter.n_unfinished:
        unfinished = counted(cutter.n_unfinished, "event")
        note(f"Warning: {source}: no answer for {unfinished} that a gap, a bad row or the end of the data cut short")


def all_samples(table: ModelTable, reader: ContextReader, dtype: Any) -> tuple[Batch, Array, Context]:
    """With each source's together, and their rows of data from 1. A bad one keeps its problem."""
    problems: dict[int, str] = {}

    def batches() -> Iterator[Batch]:
        n_before = 0
        for batch in table.batches(dtype):
            problems.update({n_before + row: problem for row, problem in batch.problems.items()})
            n_before += len(batch.places)
            yield replace(batch, problems={})

    samples = replace(join_batches(batches(), table.table), problems=problems)
    order = np.arange(len(samples.places))
    if reader.source is not None:
        order = np.argsort(np.array(samples.texts[reader.source], object), kind="stable")
        samples = samples.take(order)
    return samples, order + 1, reader.read(samples)


def clip_batches(
    table: ModelTable, reader: ContextReader, front_end: FrontEnd, dtype: Any, note: Note
) -> Iterator[Batch]:
    """The table is one clip, unless it has the columns that ended clips in training."""
    samples, rows, context = all_samples(table, reader, dtype)
    firsts = np.append(0, 1 + np.flatnonzero(reader.begins_anew(context, len(rows))[1:]))
    lasts, source = np.append(firsts[1:], len(rows)) - 1, table.table.source
    bad_rows = sorted(samples.problems, reverse=True)  # so that a clip has the problem of its first
    problems = {int(np.searchsorted(lasts, row)): samples.problems[row] for row in bad_rows}
    for clip, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        try:
            which = source if len(firsts) == 1 else f"the one at row {rows[first]:,} of {source}"
            front_end.slices.require_a_clip(last + 1 - first, which)
        except TskEdgeError as error:
            problems.setdefault(clip, str(error))
    if (lasts - firsts).max() > _STREAM_OF_CLIPS * reader.framing.length:
        note(
            f"Warning: {source} has a clip far longer than those of training; predict --events finds those in a stream"
        )
    texts = {column: [cells[last] for last in lasts] for column, cells in samples.texts.items()}
    texts[FIRST_ROW], texts[LAST_ROW] = (list(map(str, rows[ends].tolist())) for ends in (firsts, lasts))
    clips = clip_array(np.split(samples.numbers, firsts[1:]))
    yield Batch(clips, texts, [int(samples.places[last]) for last in lasts], problems)
