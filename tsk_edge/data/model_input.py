"""A table's rows, or its windows, in the form that a given model takes."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.data import open_table
from tsk_edge.data.cells import Numbers, is_number
from tsk_edge.data.table import Batch, Expectation, ReadOptions, Table, names_among
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.files import PathLike
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.cutter import Context, ContextColumns, Cutter
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.pace import RateError
from tsk_edge.rulebase.names import Category, code_finder
from tsk_edge.rulebase.rows import as_matrix, checked_raw_rows, with_stand_ins
from tsk_edge.rulebase.values import cell_errors, check_cells, unknown_word
from tsk_edge.times import date_order, seconds_of

_SHARE_TO_JUDGE_BY, _ERROR_OF_JUDGING = 1 / 64, 1.1  # for refusing an oversized table before it is all read
FIRST_ROW, LAST_ROW = -1, -2  # among a batch's texts: the rows of data that each answer covers, from 1


class ModelTable:
    """`aside` are columns that are read as text beside the features, such as an id or the target."""

    def __init__(self, table: Table, inputs: Inputs, aside: list[int], options: ReadOptions) -> None:
        self.table, self.inputs, self.aside = table, inputs, aside
        self.present = list(range(inputs.n_columns))  # of the model's columns; `columns` has their places in the table
        self.also_read: list[int] = []  # as text too
        self._is_presumed = False  # whether the file is only taken to have the training file's layout
        dropped = set(map(table.find, options.drop))
        if table.has_header and (inputs.names or set(inputs.column_names) <= set(table.names)):
            found = self._by_name(dropped)
            self.present, self.columns = list(found), list(found.values())
        else:
            self.columns = self._in_order({*self.aside, *dropped, *table.extras, *table.unnamed}, options)

    def _by_name(self, dropped: set[int]) -> dict[int, int]:
        table, counts = self.table, Counter(self.table.names)
        names = ["" if column in dropped and counts[name] > 1 else name for column, name in enumerate(table.names)]
        try:
            return self.inputs.find_columns(names)
        except TskEdgeError as error:
            named = set(self.inputs.column_names) & set(names)
            advice = "" if named else "; if it has no header, give --no-header"
            raise table.misread(f"{table.source}: {error}{advice}") from None

    def _in_order(self, left_out: set[int], options: ReadOptions) -> list[int]:
        table, inputs = self.table, self.inputs
        spare = [column for column in range(len(table.names)) if column not in left_out]
        is_as_in_training = len(table.names) - len(table.extras) == inputs.n_columns + len(inputs.left_out)
        if len(spare) > inputs.n_columns and is_as_in_training:
            numbers = ", ".join(str(column + 1) for column in inputs.left_out)
            options.note(f"{table.source}: took its columns to be those of the training file, and left out {numbers}")
            spare, self._is_presumed = sorted(set(spare) - set(inputs.left_out)), True
        advice = "leave out the others with --drop NUMBER" if len(spare) > inputs.n_columns else "is it the right file?"
        require(
            len(spare) == inputs.n_columns,
            f"{table.source} has {len(spare):,} columns, the model takes {inputs.n_columns:,}, "
            f"and {'the model' if table.has_header else 'the file'} has no names to match them by; {advice}",
        )
        if table.has_header:
            header = listing([table.names[column] for column in spare], 3)
            options.note(f"{table.source}: the model has no feature names, so it takes the columns in order: {header}")
        return spare

    def _check_presumption(self, X: Array) -> None:
        """A file as wide as the training file may have its extra columns elsewhere, which shifts all the others."""
        require(
            self.inputs.out_of_range(X).mean(axis=0).max() <= 0.5,
            f"{self.table.source} has no names, and its columns do not look like the training file's; "
            "leave out those that the model does not take with --drop NUMBER",
        )
        self._is_presumed = False

    def _codes(self, batch: Batch, column: int, words: Category) -> Array:
        """An unknown word adds to the batch's problems."""
        cells, find = batch.texts[column], code_finder(words)
        marks = Numbers([*self.table.numbers.user_words, *map(repr, self.inputs.markers)])
        gone = {cell for cell in set(cells) - set(words.values()) if marks.is_missing(cell) or marks.is_marker(cell)}
        codes = np.array([None if cell in gone else find(cell) for cell in cells], float)
        for row in np.flatnonzero(np.isnan(codes)).tolist():
            if cells[row] not in gone:
                error = self.table.error_at(batch.places[row], column, unknown_word(cells[row], words))
                batch.problems.setdefault(row, str(error))
        return codes

    def batches(self, dtype: Any = np.float64) -> Iterator[Batch]:
        """Batches whose numbers are the model's input. Each row that it cannot answer is among their problems."""
        known = self.inputs.categories
        read = {own: column for own, column in zip(self.present, self.columns, strict=True) if self.inputs.is_read[own]}
        numeric = {own: column for own, column in read.items() if own not in known}
        coded = {own: column for own, column in read.items() if own in known}
        column_named = {self.inputs.column_names[own]: column for own, column in read.items()}
        for batch in self.table.batches(list(numeric.values()), list({*self.aside, *self.also_read, *coded.values()})):
            X = with_stand_ins(batch.numbers, list(numeric), self.inputs)
            for own, column in coded.items():
                X[:, own] = self._codes(batch, column, known[own])
            for bad in cell_errors(X, self.inputs, dtype):
                error = self.table.error_at(batch.places[bad.row], column_named[bad.column], bad.problem)
                batch.problems.setdefault(bad.row, str(error))
            if self._is_presumed:
                self._check_presumption(X)
            yield replace(batch, numbers=X)


def join_batches(batches: Iterable[Batch], table: Table, advice: str = "") -> Batch:
    """The whole table, or the error of its first bad row."""
    parts, places, size = [], [], 0
    texts: dict[int, list[str]] = {}
    for batch in (batch.checked(advice) for batch in batches):
        size += batch.numbers.nbytes + sum(64 * len(cells) + sum(map(len, cells)) for cells in batch.texts.values())
        limits.enforce(size, limits.TABLE_BYTES, f"bytes unpacked from {table.source}")
        if table.share_read is not None and size > _SHARE_TO_JUDGE_BY * limits.TABLE_BYTES:
            whole = size / table.share_read()
            what = f"bytes unpacked from {table.source}, about {whole:,.0f} to judge by its beginning"
            limits.enforce(whole / _ERROR_OF_JUDGING, limits.TABLE_BYTES, what)
        parts.append(batch.numbers)
        places.append(np.asarray(batch.places, int))
        for column, cells in batch.texts.items():
            texts.setdefault(column, []).extend(cells)
    require(sum(map(len, places)), f"{table.source} has no rows of data")
    return Batch(np.concatenate(parts), texts, np.concatenate(places))  # type: ignore[arg-type]


def expectation_of(inputs: Inputs, aside: Sequence[str]) -> Expectation:
    names = inputs.needed_names if inputs.names else names_among(aside)
    width = max(1, len(names)) if inputs.names else inputs.n_columns
    has_numbers = len(inputs.unread | set(inputs.categories)) < inputs.n_columns
    return Expectation(names, width, has_numbers, is_for_a_model=True)


@contextmanager
def open_for_model(
    path: PathLike, inputs: Inputs, options: ReadOptions, aside: Sequence[str] = ()
) -> Iterator[ModelTable]:
    with open_table(path, options, expectation_of(inputs, aside)) as table:
        yield ModelTable(table, inputs, list(map(table.find, aside)), options)


class DataFile:
    """A path with the options to read it by, for wherever the API takes data."""

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        self.path, self.options = path, options

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def load_named_rows(data: Any, inputs: Inputs) -> tuple[Array, tuple[str, ...] | None]:
    """Checked rows from a path or a table in memory, and the model's column names or else the table's."""
    if isinstance(data, str | os.PathLike):
        with open_for_model(os.fspath(data), inputs, getattr(data, "options", ReadOptions())) as opened:
            X, table = join_batches(opened.batches(), opened.table).numbers, opened.table
        names = [table.names[column] for column in opened.columns] if table.has_header else []
    else:
        X, names = as_matrix(data, inputs), list(getattr(data, "columns", []))
        check_cells(X, inputs)
    usable = len(set(names)) == inputs.n_columns == len(names) and all(type(name) is str for name in names)
    return X, inputs.names or (tuple(names) if usable else None)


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
