"""A table's rows in the form that a given model takes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.files import PathLike
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.rows import as_matrix, with_stand_ins
from tsk_edge.rulebase.values import CellError, category_codes, check_cells
from tsk_edge.tables import open_table
from tsk_edge.tables.cells import Numbers
from tsk_edge.tables.table import Batch, Expectation, ReadOptions, Table, names_among


class ModelTable:
    """`aside` are columns that are read as text beside the features, such as an id or the target."""

    def __init__(self, table: Table, inputs: Inputs, aside: Sequence[str], options: ReadOptions) -> None:
        self.table, self.inputs = table, inputs
        self.aside = [table.find(name) for name in aside]
        self.present = list(range(inputs.n_columns))  # of the model's columns; `columns` has their places in the table
        left_out = {*self.aside, *map(table.find, options.drop), *table.extras, *table.unnamed}
        spare = [column for column in range(len(table.names)) if column not in left_out]
        if table.has_header and (inputs.names or set(inputs.column_names) <= set(table.names)):
            try:
                found = inputs.find_columns(table.names)
            except TskEdgeError as error:
                named = set(inputs.column_names) & set(table.names)
                raise table.misread(
                    f"{table.source}: {error}{'' if named else '; if it has no header, give --no-header'}"
                ) from None
            self.present, self.columns = list(found), list(found.values())
            return
        advice = "leave out the others with --drop NUMBER" if len(spare) > inputs.n_columns else "is it the right file?"
        require(
            len(spare) == inputs.n_columns,
            f"{table.source} has {len(spare):,} columns, the model takes {inputs.n_columns:,}, "
            f"and {'the model' if table.has_header else 'the file'} has no names to match them by; {advice}",
        )
        self.columns = spare
        if table.has_header:
            header = listing([table.names[column] for column in spare], 3)
            options.note(f"{table.source}: the model has no feature names, so it takes the columns in order: {header}")

    def batches(self, dtype: Any = np.float64) -> Iterator[Batch]:
        """Batches whose numbers are the model's checked input."""
        known = self.inputs.categories
        categories = {place: known[column] for place, column in enumerate(self.present) if column in known}
        marks = Numbers([*self.table.numbers.user_words, *map(repr, self.inputs.markers)])
        numeric = [place for place in range(len(self.columns)) if place not in categories]
        text = list({*self.aside, *(self.columns[place] for place in categories)})
        for batch in self.table.batches([self.columns[place] for place in numeric], text):
            X = batch.numbers
            try:
                if categories:
                    X = np.empty((len(batch.places), len(self.columns)))
                    X[:, numeric] = batch.numbers
                for place, words in categories.items():
                    cells = batch.texts[self.columns[place]]
                    gone = {c for c in set(cells) - set(words.values()) if marks.is_missing(c) or marks.is_marker(c)}
                    X[:, place] = category_codes(
                        [None if c in gone else c for c in cells], words, self.inputs.column_names[self.present[place]]
                    )
                X = with_stand_ins(X, self.present, self.inputs)
                check_cells(X, self.inputs, dtype)
            except CellError as error:
                column = self.columns[self.present.index(self.inputs.column_names.index(error.column))]
                raise self.table.error_at(batch.places[error.row], column, error.problem) from None
            yield replace(batch, numbers=X)

    def whole(self) -> Batch:
        return join_batches(self.batches(), self.table.source)


def join_batches(batches: Iterator[Batch], source: str) -> Batch:
    parts, places, size = [], [], 0
    texts: dict[int, list[str]] = {}
    for batch in batches:
        size += batch.numbers.nbytes + sum(64 * len(cells) + sum(map(len, cells)) for cells in batch.texts.values())
        limits.enforce(size, limits.TABLE_BYTES, f"bytes unpacked from {source}")
        parts.append(batch.numbers)
        places.append(np.asarray(batch.places))
        for column, cells in batch.texts.items():
            texts.setdefault(column, []).extend(cells)
    require(parts, f"{source} has no rows of data")
    return Batch(np.concatenate(parts), texts, np.concatenate(places))  # type: ignore[arg-type]


@contextmanager
def open_for_model(
    path: PathLike, inputs: Inputs, options: ReadOptions, aside: Sequence[str] = ()
) -> Iterator[ModelTable]:
    names = inputs.needed_names if inputs.names else names_among(aside)
    width = max(1, len(names)) if inputs.names else inputs.n_columns
    has_numbers = any(
        column not in inputs.categories and column not in inputs.unread for column in range(inputs.n_columns)
    )
    with open_table(path, options, Expectation(names, width, has_numbers)) as table:
        yield ModelTable(table, inputs, aside, options)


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
            X, table = opened.whole().numbers, opened.table
        names = [table.names[column] for column in opened.columns] if table.has_header else []
    else:
        X, names = as_matrix(data, inputs), list(getattr(data, "columns", []))
        check_cells(X, inputs)
    usable = len(set(names)) == inputs.n_columns == len(names) and all(type(name) is str for name in names)
    return X, inputs.names or (tuple(names) if usable else None)


def load_rows(data: Any, inputs: Inputs) -> Array:
    return load_named_rows(data, inputs)[0]
