"""From what users pass (arrays, lists, dicts, DataFrames) to a model's raw rows: a matrix, or windows of samples."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.rulebase.arrays import Array, clip_array, row_chunks
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.cutter import Breaks, Cutter, context_of
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.names import Category, name_key
from tsk_edge.rulebase.values import CellError, as_number, category_codes, check_cells

if TYPE_CHECKING:
    from tsk_edge.rulebase.rule_base import RuleBase

_UNEVEN = "the rows differ in length, or a cell holds a list"
_MANY_CELLS = 50  # from here on, it pays to look each number up only once


def _holds_text(rows: Any) -> bool:
    """Left to itself, NumPy would make every cell of a list as wide as its longest text."""
    if not isinstance(rows, list | tuple):
        return isinstance(rows, str | bytes)
    kinds = set(map(type, rows))
    return not kinds <= {int, float} and any(map(_holds_text, rows))


def as_array(rows: Any) -> Array:
    """Numbers as they are; anything mixed as objects, so that NumPy turns no number into text."""
    try:
        array = np.asarray(rows, dtype=object if _holds_text(rows) else None)
    except (ValueError, RecursionError):
        raise TskEdgeError(_UNEVEN) from None
    require(
        array.dtype != object or array.ndim != 1 or not any(isinstance(row, list | tuple) for row in array), _UNEVEN
    )
    return np.asarray(rows, dtype=object) if array.dtype.kind in "US" else array


def _from_records(records: Sequence[Any], inputs: Inputs) -> Array:
    table, keys, positions = np.empty((len(records), inputs.n_columns), object), None, {}
    table[:, list(inputs.stand_ins)] = list(inputs.stand_ins.values())
    for row, record in enumerate(records):
        require(isinstance(record, Mapping), f"row {row} is not a record like the first")
        if list(record) != keys:
            keys = list(record)
            try:
                positions = inputs.find_columns(keys)
            except TskEdgeError as error:
                raise TskEdgeError(f"row {row}: {error}") from None
        values = list(record.values())
        for column, position in positions.items():
            table[row, column] = values[position]
    return table


def with_stand_ins(table: Array, present: Sequence[int], inputs: Inputs) -> Array:
    """From a table of the `present` columns to one of all the model's."""
    if len(present) == inputs.n_columns:
        return table
    whole = np.empty((*table.shape[:-1], inputs.n_columns), float if table.dtype.kind in "fiub" else object)
    whole[..., list(inputs.stand_ins)] = list(inputs.stand_ins.values())
    whole[..., present] = table
    return whole


def _codes(cells: Array, category: Category, column: str) -> Array:
    if cells.dtype.kind not in "fiu" or len(cells) < _MANY_CELLS:
        return category_codes(cells.tolist(), category, column)
    distinct, places = np.unique(cells, return_inverse=True)
    return category_codes(distinct.tolist(), category, column)[places]


def _numeric(table: Array, inputs: Inputs) -> Array:
    require(table.ndim == 2, f"expected rows of features, got an array of shape {table.shape}")
    require(table.shape[1] == inputs.n_columns, f"the model takes {inputs.n_columns} features, got {table.shape[1]}")
    if table.dtype.kind in "fiub" and not inputs.categories:
        return table
    require(table.dtype.kind in "fiubO", f"expected numbers, got {table.dtype}")
    if not inputs.categories and set(map(type, table.flat)) <= {int, float}:
        with suppress(OverflowError):
            return table.astype(np.float64)
    matrix = np.empty(table.shape)
    for column, name in enumerate(inputs.column_names):
        if column in inputs.unread:
            matrix[:, column] = inputs.stand_ins[column]
        elif column in inputs.categories:
            matrix[:, column] = _codes(table[:, column], inputs.categories[column], name)
        elif table.dtype != object:
            matrix[:, column] = table[:, column]
        else:
            matrix[:, column] = [as_number(value, row, name) for row, value in enumerate(table[:, column])]
    return matrix


def _are_names(labels: list[Any], inputs: Inputs) -> bool:
    """Whether to match a table's labels by name. Numbers can be names too, but not pandas' own 0, 1, ..."""
    if inputs.names is None:
        return "x1" in labels or not set(inputs.needed_names).isdisjoint(labels)
    return labels != list(range(len(labels))) or set(map(name_key, inputs.names)) <= set(map(name_key, labels))


class Rows:
    """A user's table, converted a slice at a time so that no copy of the whole is made."""

    def __init__(self, X: Any, inputs: Inputs) -> None:
        self.inputs, self._table, self._positions = inputs, X, None
        self._present: Sequence[int] = range(inputs.n_columns)  # of named input, only the columns that are read
        if isinstance(X, np.ndarray) and X.dtype.names:
            self._table = X = {name: X[name] for name in X.dtype.names}
        elif isinstance(X, np.ma.MaskedArray):
            self._table = X = np.ma.filled(X.astype(float), np.nan)
        elif hasattr(X, "iloc") and X.ndim == 1:  # one row of a DataFrame
            self._table = X = X.to_dict() if _are_names(list(X.index), inputs) else X.to_numpy()
        if hasattr(X, "columns"):
            names = list(X.columns)
            self._positions = list(range(len(names)))
            if _are_names(names, inputs):
                found = inputs.find_columns(names)
                self._present, self._positions = list(found), list(found.values())
        elif isinstance(X, Mapping):
            values, found = list(X.values()), inputs.find_columns(list(X))
            self._present, columns = list(found), [values[position] for position in found.values()]
            lengths = {
                len(c) if isinstance(c, list | tuple) or getattr(c, "shape", ()) != () else None for c in columns
            }
            require(len(lengths) == 1, "the columns differ in length")
            self._table = [columns] if lengths == {None} else _Columns(columns)
        elif hasattr(X, "tocsr"):  # a sparse matrix
            self._table = X.tocsr()
        elif not isinstance(X, list | tuple) or not (X and isinstance(X[0], Mapping | list | tuple | np.ndarray)):
            array = as_array(X)
            if array.ndim == 1:
                array = array[None] if len(array) else array.reshape(0, inputs.n_columns)
            require(array.ndim == 2, f"expected rows of features, got {type(X).__name__} of shape {array.shape}")
            self._table = array

    def __len__(self) -> int:
        return self._table.shape[0] if hasattr(self._table, "tocsr") else len(self._table)

    def _slice(self, rows: slice) -> Array:
        if self._positions is not None:
            part = getattr(self._table, "iloc", self._table)[rows]
            return getattr(part, "iloc", part)[:, self._positions].to_numpy()
        part = self._table[rows]
        if isinstance(part, list | tuple) and isinstance(part[0], Mapping):
            return _from_records(part, self.inputs)
        return as_array(part.toarray() if hasattr(part, "tocsr") else part)

    def chunks(self, cells_per_row: int) -> Iterator[tuple[slice, Array]]:
        for rows in row_chunks(len(self), cells_per_row):
            try:
                matrix = _numeric(with_stand_ins(self._slice(rows), self._present, self.inputs), self.inputs)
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
        parts = [as_array(getattr(column, "iloc", column)[rows]) for column in self.columns]
        require(all(part.ndim == 1 for part in parts), "a cell holds a list")
        return np.stack(parts, axis=1, dtype=None if all(p.dtype.kind in "fiu" for p in parts) else object)


def as_matrix(X: Any, inputs: Inputs) -> Array:
    return np.concatenate([matrix for _, matrix in Rows(X, inputs).chunks(inputs.n_columns)], dtype=np.float64)


def _is_list_of_windows(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and (hasattr(X[0], "columns") or as_array(X[0]).ndim == 2)


def as_windows(X: Any, channels: Inputs, framing: Framing, dtype: Any = np.float64) -> Array:
    """Windows x samples x channels. A table of samples is cut as a stream would be."""
    shape = framing.length, channels.n_columns
    if _is_list_of_windows(X):
        windows = [as_matrix(window, channels) for window in X]
        require(all(window.shape == shape for window in windows), f"each window must have {framing.length:,} samples")
        return np.stack(windows)
    if getattr(X, "ndim", None) == 3:
        X = np.asarray(X)
        require(
            X.shape[1:] == shape,
            f"the model takes windows of {shape[0]:,} samples x {shape[1]:,} channels, got {X.shape[1:]}",
        )
        require(X.dtype.kind in "fiub", f"expected numbers, got {X.dtype}")
        return X
    samples = as_matrix(X, channels)
    check_cells(samples, channels, dtype)
    framing.require_enough(len(samples))
    cuts = list(Cutter(framing, channels.n_columns).feed(samples, context_of(X, framing, channels.column_names)))
    require(cuts, f"a window needs {framing.length:,} samples in a row, and no recording has as many without a gap")
    return cuts[0].windows if len(cuts) == 1 else np.concatenate([cut.windows for cut in cuts])


def _as_clip(samples: Any, channels: Inputs) -> Array:
    is_array = isinstance(samples, np.ndarray) and samples.dtype.kind in "fiu" and not np.ma.isMaskedArray(samples)
    if channels.n_columns == 1 and not isinstance(samples, Mapping) and (array := as_array(samples)).ndim == 1:
        samples = array[:, None]
    if is_array and samples.shape[1:] == (channels.n_columns,):
        return samples  # it is not copied
    return as_matrix(samples, channels)


def _is_list_of_clips(X: Any, channels: Inputs) -> bool:
    """Where there is one channel, a clip may be a flat list. A list of one value is a sample, though."""
    if isinstance(X, np.ndarray) and X.dtype != object:
        return X.ndim == 3 or (X.ndim == 2 and channels.n_columns == 1 and X.shape[1] > 1)
    if not isinstance(X, list | tuple | np.ndarray) or not len(X) or isinstance(X[0], Mapping):
        return False
    shape = np.shape(X[0]) if hasattr(X[0], "columns") else as_array(X[0]).shape
    return len(shape) == 2 or (len(shape) == 1 and channels.n_columns == 1 and shape[0] > 1)


def as_clips(X: Any, channels: Inputs, framing: Framing) -> Array:
    """A `clip_array`. A table of samples is one clip, unless it has the columns that ended recordings in training."""
    if _is_list_of_clips(X, channels):
        clips = [_as_clip(clip, channels) for clip in X]
    else:
        samples, context = _as_clip(X, channels), context_of(X, framing, channels.column_names)
        require(len(samples), "there are no samples")
        begins_anew = Breaks(framing).begins_anew(context, len(samples))
        clips = np.split(samples, np.flatnonzero(begins_anew[1:]) + 1)
    require(clips, "there are no clips")
    return clip_array(clips)


def check_raw_cells(X: Array, inputs: Inputs, dtype: Any = np.float64, first_row: int = 0) -> None:
    """`check_cells`, for windows and clips too."""
    if X.ndim == 2:
        return check_cells(X, inputs, dtype, first_row)
    for rows in row_chunks(len(X), X.shape[1] * X.shape[2]) if X.ndim == 3 else row_chunks(len(X), 1, 1):
        part = X[rows] if X.ndim == 3 else X[rows.start][None]
        try:
            check_cells(part.reshape(-1, part.shape[2]), inputs, dtype)
        except CellError as error:
            row, sample = divmod(error.row, part.shape[1])
            place = f"{'window' if X.ndim == 3 else 'clip'} {first_row + rows.start + row}, sample {sample}"
            raise TskEdgeError(f"{place}, column {quote(error.column)}: {error.problem}") from None


def as_signal_rows(X: Any, front_end: FrontEnd, dtype: Any = np.float64) -> Array:
    """Windows, or clips."""
    assert front_end.framing is not None
    if not front_end.takes_clips:
        return as_windows(X, front_end.channels, front_end.framing, dtype)
    clips = as_clips(X, front_end.channels, front_end.framing)
    for place, clip in enumerate(clips):
        front_end.slices.require_a_clip(len(clip), f"clip {place}")
    return clips


def checked_raw_rows(X: Any, rule_base: "RuleBase") -> Array:
    front_end, inputs = rule_base.front_end, rule_base.raw_inputs
    rows = as_signal_rows(X, front_end) if front_end and front_end.framing else as_matrix(X, inputs)
    check_raw_cells(rows, inputs)
    return rows


def raw_chunks(X: Any, rule_base: "RuleBase", dtype: Any) -> tuple[int, Iterator[tuple[slice, Array]]]:
    """The number of raw rows, and a few of them at a time, unchecked, so that memory stays flat."""
    cells, front_end = rule_base.row_size + rule_base.outputs.size, rule_base.front_end
    if front_end is None or front_end.framing is None:
        table = Rows(X, rule_base.raw_inputs)
        n_rows, chunks = len(table), table.chunks(cells)
    else:
        windows = as_signal_rows(X, front_end, dtype)
        n_rows, chunks = len(windows), ((rows, windows[rows]) for rows in row_chunks(len(windows), cells))
    return n_rows, ((rows, matrix) for rows, matrix in chunks if len(matrix))
