"""A table's rows in the form that a given model takes."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.data import open_table
from tsk_edge.data.cells import Numbers
from tsk_edge.data.recorded.collection import Paths, as_paths
from tsk_edge.data.table import Batch, Expectation, ReadOptions, Table, names_among
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.files import PathLike
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import OTHER_WORDS, Category, code_finder
from tsk_edge.rulebase.rows import as_matrix, with_stand_ins
from tsk_edge.rulebase.values import cell_errors, check_cells, unknown_word

_SHARE_TO_JUDGE_BY, _ERROR_OF_JUDGING = 1 / 64, 1.1  # for refusing an oversized table before it is all read


class ModelTable:
    """`aside` are columns that are read as text beside the features, such as an id or the target."""

    def __init__(
        self, table: Table, inputs: Inputs, aside: list[int], options: ReadOptions, feeds_back: bool = False
    ) -> None:
        """A model that `feeds_back` its target knows even a file without a header by its names: x1, x2, ..."""
        self.table, self.inputs, self.aside = table, inputs, aside
        self.present = list(range(inputs.n_columns))  # of the model's columns; `columns` has their places in the table
        self.also_read: list[int] = []  # as text too
        self._is_presumed = False  # whether the file is only taken to have the training file's layout
        dropped = set(map(table.find, options.drop))
        has_all_names = set(inputs.column_names) <= set(table.names)
        if (table.has_header and inputs.names) or (has_all_names and (table.has_header or feeds_back)):
            found = self._by_name(dropped)
            self.present, self.columns = list(found), list(found.values())
        else:
            self.columns = self._in_order(
                {*(() if feeds_back else aside), *dropped, *table.extras, *table.unnamed}, options
            )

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
            if cells[row] not in gone and (other := find(OTHER_WORDS)) is not None:
                codes[row] = other
            elif cells[row] not in gone:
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


class DataFile:
    """Paths with the options to read them by, for wherever the API takes data."""

    def __init__(self, paths: PathLike | Paths, options: ReadOptions) -> None:
        self.paths, self.options = as_paths(paths), options

    def __fspath__(self) -> str:
        return os.fspath(self.paths[0])


def load_named_rows(data: Any, inputs: Inputs) -> tuple[Array, tuple[str, ...] | None]:
    """Checked rows from a path or a table in memory, and the model's column names or else the table's."""
    if isinstance(data, str | os.PathLike):
        options = getattr(data, "options", ReadOptions())
        with open_table(os.fspath(data), options, expectation_of(inputs, ())) as table:
            opened = ModelTable(table, inputs, [], options)
            X = join_batches(opened.batches(), table).numbers
        names = [table.names[column] for column in opened.columns] if table.has_header else []
    else:
        X, names = as_matrix(data, inputs), list(getattr(data, "columns", []))
        check_cells(X, inputs)
    usable = len(set(names)) == inputs.n_columns == len(names) and all(type(name) is str for name in names)
    return X, inputs.names or (tuple(names) if usable else None)
