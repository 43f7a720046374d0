"""From what users pass (arrays, lists, dicts, DataFrames) to a checked matrix in the model's column order."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, listing, quote, require, suggest
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.categories import Category, code_lookup, name_key
from tsk_edge.rulebase.inputs import Inputs


class CellError(TskEdgeError):
    """A value that the model cannot take. Rows count from 0."""

    def __init__(self, row: int, column: str, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        return f"row {self.row}, column {quote(self.column)}: {self.problem}"


def match_columns(wanted: Sequence[str], given: Sequence[Any]) -> list[int]:
    """Where each wanted name stands in `given`: spelt the same or, failing that, in another letter case."""
    exact: dict[Any, list[int]] = {}
    loose: dict[str, list[int]] = {}
    claimed = set(wanted)
    for position, name in enumerate(given):
        exact.setdefault(name, []).append(position)
        if name not in claimed:
            loose.setdefault(name_key(name), []).append(position)
    found = [exact.get(name) or loose.get(name_key(name), []) for name in wanted]
    if missing := [name for name, places in zip(wanted, found, strict=True) if not places]:
        spare = [str(name) for name in given if name not in claimed]
        hint = f"; {suggest(missing[0], spare)}" if spare else ""
        raise TskEdgeError(f"no column named {listing(missing)}{hint}")
    positions = [places[0] for places in found]
    for name, places in zip(wanted, found, strict=True):
        if len(places) > 1:
            raise TskEdgeError(f"more than one column is named {quote(name)}")
    require(len(set(positions)) == len(positions), "two of the model's columns differ only in case; spell them exactly")
    return positions


def category_codes(values: Sequence[Any], category: Category, column: str) -> Array:
    """Codes for a category's words. Codes, None and NaN pass through."""
    codes, result = code_lookup(category), np.empty(len(values))
    find = cache(lambda word: codes.get(word, codes.get(name_key(word))))
    for row, value in enumerate(values):
        code = None if value is None else find(str(value))
        if code is None and isinstance(value, str | bool | np.bool_):
            raise CellError(row, column, f"{quote(value)} is not one of {listing(list(category.values()))}")
        result[row] = _number(value, row, column) if code is None else code
    return result


def _number(value: Any, row: int, column: str) -> float:
    if value is None or type(value).__name__ == "NAType":
        return np.nan
    try:
        if not isinstance(value, str | bytes | complex | np.complexfloating | np.datetime64 | np.ndarray):
            return float(value)
    except OverflowError:
        return np.inf
    except (TypeError, ValueError):
        pass
    raise CellError(row, column, f"{quote(value)} is not a number")


def _array(rows: Any) -> Array:
    """Numbers as they are; anything mixed as objects, so that NumPy turns no number into text."""
    try:
        array = np.asarray(rows)
    except ValueError:
        raise TskEdgeError("the rows differ in length, or a cell holds a list") from None
    return np.asarray(rows, dtype=object) if array.dtype.kind in "US" else array


def _from_records(records: Sequence[Any], names: Sequence[str]) -> Array:
    rows, keys, positions = [], None, []
    for row, record in enumerate(records):
        require(isinstance(record, Mapping), f"row {row} is not a record like the first")
        if list(record) != keys:
            keys = list(record)
            try:
                positions = match_columns(names, keys)
            except TskEdgeError as error:
                raise TskEdgeError(f"row {row}: {error}") from None
        values = list(record.values())
        rows.append([values[position] for position in positions])
    return _array(rows)


def _numeric(table: Array, inputs: Inputs) -> Array:
    require(table.ndim == 2, f"expected rows of features, got an array of shape {table.shape}")
    require(table.shape[1] == inputs.n_columns, f"the model takes {inputs.n_columns} features, got {table.shape[1]}")
    if table.dtype.kind in "fiub" and not inputs.categories:
        return table
    require(table.dtype.kind in "fiubO", f"expected numbers, got {table.dtype}")
    matrix = np.empty(table.shape)
    for column, name in enumerate(inputs.column_names):
        if column in inputs.categories:
            matrix[:, column] = category_codes(table[:, column].tolist(), inputs.categories[column], name)
        elif table.dtype != object:
            matrix[:, column] = table[:, column]
        else:
            matrix[:, column] = [_number(value, row, name) for row, value in enumerate(table[:, column])]
    return matrix


def _are_names(labels: list[Any], inputs: Inputs) -> bool:
    """Whether to match a table's labels by name. Numbers can be names too, but not pandas' own 0, 1, ..."""
    if inputs.names is None:
        return "x1" in labels
    return labels != list(range(len(labels))) or set(map(name_key, inputs.names)) <= set(map(name_key, labels))


class Rows:
    """A user's table, converted a slice at a time so that no copy of the whole is made."""

    def __init__(self, X: Any, inputs: Inputs) -> None:
        self.inputs, self._table, self._positions = inputs, X, None
        if isinstance(X, np.ndarray) and X.dtype.names:
            self._table = X = {name: X[name] for name in X.dtype.names}
        elif isinstance(X, np.ma.MaskedArray):
            self._table = X = np.ma.filled(X.astype(float), np.nan)
        elif hasattr(X, "iloc") and X.ndim == 1:  # one row of a DataFrame
            self._table = X = X.to_dict() if _are_names(list(X.index), inputs) else X.to_numpy()
        if hasattr(X, "columns"):
            names = list(X.columns)
            by_name = _are_names(names, inputs)
            self._positions = match_columns(inputs.column_names, names) if by_name else list(range(len(names)))
        elif isinstance(X, Mapping):
            values = list(X.values())
            columns = [values[position] for position in match_columns(inputs.column_names, list(X))]
            lengths = {
                len(c) if isinstance(c, list | tuple) or getattr(c, "shape", ()) != () else None for c in columns
            }
            require(len(lengths) == 1, "the columns differ in length")
            self._table = [columns] if lengths == {None} else _Columns(columns)
        elif not isinstance(X, list | tuple) or not (X and isinstance(X[0], Mapping | list | tuple | np.ndarray)):
            array = _array(X)
            if array.ndim == 1:
                array = array[None] if len(array) else array.reshape(0, inputs.n_columns)
            require(array.ndim == 2, f"expected rows of features, got {type(X).__name__} of shape {array.shape}")
            self._table = array

    def __len__(self) -> int:
        return len(self._table)

    def _slice(self, rows: slice) -> Array:
        if self._positions is not None:
            part = getattr(self._table, "iloc", self._table)[rows]
            return getattr(part, "iloc", part)[:, self._positions].to_numpy()
        part = self._table[rows]
        if isinstance(part, list | tuple) and isinstance(part[0], Mapping):
            return _from_records(part, self.inputs.column_names)
        return _array(part)

    def chunks(self, cells_per_row: int, cells: int = 1 << 20) -> Iterator[tuple[slice, Array]]:
        for rows in row_chunks(len(self), cells_per_row, cells):
            try:
                matrix = _numeric(self._slice(rows), self.inputs)
            except CellError as error:
                raise CellError(error.row + rows.start, error.column, error.problem) from None
            yield rows, matrix


class _Columns:
    """Separate columns that slice like a table."""

    def __init__(self, columns: list[Any]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: slice) -> Array:
        parts = [_array(getattr(column, "iloc", column)[rows]) for column in self.columns]
        require(all(part.ndim == 1 for part in parts), "a cell holds a list")
        return np.stack(parts, axis=1, dtype=None if all(p.dtype.kind in "fiu" for p in parts) else object)


def as_matrix(X: Any, inputs: Inputs) -> Array:
    return np.concatenate([matrix for _, matrix in Rows(X, inputs).chunks(inputs.n_columns)], dtype=np.float64)


def check_cells(X: Array, inputs: Inputs, dtype: Any = np.float64, first_row: int = 0) -> None:
    """Name the first cell for which the model has no answer once X is narrowed to `dtype`."""
    for rows in row_chunks(*X.shape):
        with np.errstate(over="ignore"):
            narrow = X[rows].astype(dtype, copy=False)
        missing, unknown = np.isnan(narrow), np.zeros(narrow.shape, bool)
        if inputs.markers:
            missing[:, inputs.sources] |= inputs.is_missing(narrow[:, inputs.sources])
        for column, words in inputs.categories.items():
            unknown[:, column] = ~(np.isin(narrow[:, column], list(words)) | missing[:, column])
        bad = np.isinf(narrow) | unknown | (missing if inputs.fill is None else False)
        if not bad.any():
            continue
        row, column = map(int, np.unravel_index(bad.argmax(), bad.shape))
        value = X[rows][row, column]
        if missing[row, column]:
            shown = "NaN" if np.isnan(value) else f"{value:g}"
            problem = f"the value is missing ({shown}); fill it in, or train with an imputer (--impute median)"
        elif unknown[row, column]:
            problem = f"{value:g} is not the code of one of {listing(list(inputs.categories[column].values()))}"
        else:
            problem = "the value is infinite" if np.isinf(value) else f"{value:g} is too large for {narrow.dtype}"
        raise CellError(first_row + rows.start + row, inputs.column_names[column], problem)
