"""A table of samples as batches of windows, as they become available."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.cutter import Context, ContextColumns, Cutter
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.pace import RateError
from tsk_edge.rulebase.rows import checked_raw_rows
from tsk_edge.tables.cells import is_number
from tsk_edge.tables.model_input import ModelTable, join_batches, open_for_model
from tsk_edge.tables.table import Batch, ReadOptions
from tsk_edge.times import date_order, seconds_of

FIRST_ROW, LAST_ROW = -1, -2  # among a batch's texts: the rows of data that each answer covers, from 1


class ContextReader:
    """Has a table read the columns that training had for recordings, times and sources, unless they are dropped."""

    def __init__(self, table: ModelTable, framing: Framing, groups: Sequence[str], dropped: Sequence[str]) -> None:
        self.table, self.framing, self._date_order = table.table, framing, framing.date_order
        ignored = set(map(self.table.find, dropped))
        names = ["" if column in ignored else name for column, name in enumerate(self.table.names)]
        marks, self.clock, self.source = ContextColumns.among(names, framing, table.inputs.column_names)
        self.marks = list(dict.fromkeys([*map(self.table.find, groups), *marks]))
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

    def causes(self) -> str:
        causes = [f"each change in column {self.table.label(column)}" for column in self.marks]
        if self.clock is not None and self.framing.longest_step is not None:
            causes.append(f"each step of over {self.framing.longest_step:g} in column {self.table.label(self.clock)}")
        return f"; windows end at {' and '.join(causes)} (--drop ignores a column)" if causes else ""


def _of_rows(batch: Batch, windows: Array, first_rows: Array, last_rows: Array, n_before: int) -> Batch:
    """A window has the texts of its last sample."""
    ends = (last_rows - 1 - n_before).tolist()
    texts = {column: [cells[end] for end in ends] for column, cells in batch.texts.items()}
    texts[FIRST_ROW], texts[LAST_ROW] = list(map(str, first_rows.tolist())), list(map(str, last_rows.tolist()))
    return Batch(windows, texts, [batch.places[end] for end in ends])


def _windows_in(batch: Batch, context: Context, cutter: Cutter) -> Iterator[Batch]:
    """A bad sample is a batch of its own, with its problem."""
    n_before, edges = cutter.n_rows, {0, len(batch.places), *batch.problems, *(row + 1 for row in batch.problems)}
    for start, stop in pairwise(sorted(edges)):
        if start in batch.problems:
            cutter.skip(None if context.sources is None else context.sources[start])
            no_window, row = np.full((1, cutter.framing.length, cutter.n_channels), np.nan), np.array([cutter.n_rows])
            yield replace(_of_rows(batch, no_window, row, row, n_before), problems={0: batch.problems[start]})
        else:
            for cut in cutter.feed(batch.numbers[start:stop], context.take(slice(start, stop))):
                yield _of_rows(batch, *cut, n_before)


def window_batches(table: ModelTable, reader: ContextReader, dtype: Any = np.float64) -> Iterator[Batch]:
    cutter, length, has_a_window = Cutter(reader.framing, table.inputs.n_columns), reader.framing.length, False
    with reader.naming_the_clock():
        for batch in table.batches(dtype):
            for windows in _windows_in(batch, reader.read(batch), cutter):
                has_a_window |= not windows.problems
                yield windows
    source, n_rows = table.table.source, cutter.n_rows
    require(n_rows >= length, f"{source} is shorter than a window, with {n_rows:,} samples in a row of {length:,}")
    require(has_a_window, f"each recording in {source} is shorter than a window of {length:,}{reader.causes()}")


def raw_batches(
    table: ModelTable,
    framing: Framing | None,
    reading: ReadOptions,
    groups: Sequence[str] = (),
    dtype: Any = np.float64,
) -> Iterator[Batch]:
    """A model's raw rows: the table's own, or else windows, which also restart where one of `groups` changes."""
    if framing is None:
        return table.batches(dtype)
    return window_batches(table, ContextReader(table, framing, groups, reading.drop), dtype)


def load_rows(data: Any, rule_base: RuleBase) -> Array:
    """Checked raw rows from a path or a table in memory."""
    if not isinstance(data, str | os.PathLike):
        return checked_raw_rows(data, rule_base)
    reading = getattr(data, "options", ReadOptions())
    with open_for_model(os.fspath(data), rule_base.raw_inputs, reading) as table:
        return join_batches(raw_batches(table, rule_base.framing, reading), table.table).numbers
