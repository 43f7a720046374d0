"""A table of samples as batches of windows, as they become available."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import Framer, Framing
from tsk_edge.rulebase.raw_rows import checked_raw_rows
from tsk_edge.tables.cells import is_number
from tsk_edge.tables.model_input import ModelTable, join_batches, open_for_model
from tsk_edge.tables.recordings import changes, gaps
from tsk_edge.tables.table import Batch, ReadOptions, Table
from tsk_edge.tables.times import seconds_of

FIRST_ROW, LAST_ROW = -1, -2  # among a batch's texts: the rows of data that each answer covers, from 1
_STEPS_TO_JUDGE, _OTHER_UNITS = 20, 1000


def columns_named(table: Table, names: Sequence[str | None]) -> list[int]:
    """Those that the table has."""
    found = []
    for name in filter(None, names):
        with suppress(TskEdgeError):
            found.append(table.find(f"name:{name}"))
    return found


class Breaks:
    """Finds the rows that begin a recording, in one batch after another. It has the table read their columns."""

    def __init__(self, table: ModelTable, framing: Framing, groups: Sequence[int], dropped: Sequence[str]) -> None:
        self.table, self.longest_step, self.groups = table.table, framing.longest_step, list(groups)
        ignored = set(map(self.table.find, dropped))
        self.clocks = [column for column in columns_named(self.table, [framing.clock]) if column not in ignored]
        table.also_read += [*self.groups, *self.clocks]
        self._last_words: list[list[str]] = [[] for _ in groups]
        self._last_time = np.empty(0)

    def _times(self, batch: Batch, column: int) -> Array:
        """NaN for a bad row, or where the time is missing."""
        cells = batch.texts[column]
        rows = [
            row
            for row, cell in enumerate(cells)
            if row not in batch.problems and not self.table.numbers.is_missing(cell)
        ]
        times, given, places = (
            np.full(len(cells), np.nan),
            [cells[row] for row in rows],
            [batch.places[row] for row in rows],
        )
        if given and (is_number(given[0]) or column in self.table.units):
            times[rows] = self.table.parse(given, places, column)
        elif given:
            try:
                times[rows] = seconds_of(given)
            except TskEdgeError as error:
                raise TskEdgeError(f"{self.table.source}, column {self.table.label(column)}: {error}") from None
        return times

    def _check_units(self, times: Array, column: int) -> None:
        """In larger units than training had, such as a spreadsheet's days, no step would seem a gap."""
        steps = np.diff(times)
        if np.count_nonzero(steps > 0) >= _STEPS_TO_JUDGE and self.longest_step:
            require(
                _OTHER_UNITS * np.quantile(steps[steps > 0], 0.9) > self.longest_step,
                f"{self.table.source}, column {self.table.label(column)}: its steps are far shorter than in training; "
                "give the times in the same units, or --drop the column",
            )

    def causes(self) -> str:
        causes = [f"each change in column {self.table.label(column)}" for column in self.groups]
        for label in map(self.table.label, self.clocks):
            causes.append(
                f"each step of over {self.longest_step:g} in column {label}, as in training (--drop ignores it)"
            )
        return " and ".join(causes)

    def begins_anew(self, batch: Batch) -> Array:
        n_rows = len(batch.places)
        begins = np.zeros(n_rows, bool)
        for last, column in zip(self._last_words, self.groups, strict=True):
            words = np.array([*last, *batch.texts[column]], object)
            begins |= changes([words], len(words))[-n_rows:]
            last[:] = words[-1:]
        for column in self.clocks:
            times = np.append(self._last_time, self._times(batch, column))
            self._check_units(times, column)
            begins |= gaps(times, self.longest_step or np.inf)[-n_rows:]
            self._last_time = times[-1:]
        return begins


def _of_rows(batch: Batch, windows: Array, ends: Array, n_before: int, length: int) -> Batch:
    """A window has the texts of its last sample."""
    texts = {column: [cells[end] for end in ends] for column, cells in batch.texts.items()}
    texts[LAST_ROW], texts[FIRST_ROW] = ([str(n_before + end + 1 - back) for end in ends] for back in (0, length - 1))
    return Batch(windows, texts, [batch.places[end] for end in ends])


def window_batches(table: ModelTable, framing: Framing, breaks: Breaks, dtype: Any = np.float64) -> Iterator[Batch]:
    """A bad sample is a batch of its own, with its problem. The next window begins after it."""
    framer, n_before, longest = Framer(framing, table.inputs.n_columns), 0, 0
    for batch in table.batches(dtype):
        begins_anew = breaks.begins_anew(batch)
        edges = {0, len(batch.places), *np.flatnonzero(begins_anew).tolist(), *batch.problems}
        for start, stop in pairwise(sorted(edges | {row + 1 for row in batch.problems})):
            if begins_anew[start] or start in batch.problems:
                framer.restart()
            if start in batch.problems:
                bad = _of_rows(
                    batch, np.full((1, framing.length, table.inputs.n_columns), np.nan), np.array([start]), n_before, 1
                )
                bad.problems[0] = batch.problems[start]
                yield bad
                continue
            windows, ends = framer.feed(batch.numbers[start:stop])
            longest = max(longest, framer.n_samples)
            if len(ends):
                yield _of_rows(batch, windows, start + ends, n_before, framing.length)
        n_before += len(batch.places)
    if longest < framing.length:
        cause = breaks.causes() if n_before >= framing.length else ""
        raise TskEdgeError(
            f"{table.table.source} is shorter than a window, with {longest:,} samples in a row of {framing.length:,}"
            + (f"; windows end at {cause}" if cause else "")
        )


def raw_batches(
    table: ModelTable,
    framing: Framing | None,
    reading: ReadOptions,
    groups: Sequence[str] = (),
    dtype: Any = np.float64,
) -> Iterator[Batch]:
    """A model's raw rows: the table's own, or else windows of them, which restart where one of `groups` changes."""
    if framing is None:
        return table.batches(dtype)
    return window_batches(
        table, framing, Breaks(table, framing, list(map(table.table.find, groups)), reading.drop), dtype
    )


def load_rows(data: Any, rule_base: RuleBase) -> Array:
    """Checked raw rows from a path or a table in memory."""
    if not isinstance(data, str | os.PathLike):
        return checked_raw_rows(data, rule_base)
    reading = getattr(data, "options", ReadOptions())
    with open_for_model(os.fspath(data), rule_base.raw_inputs, reading) as table:
        return join_batches(raw_batches(table, rule_base.framing, reading), table.table).numbers
