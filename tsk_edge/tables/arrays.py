""".npy and .npz files as tables. Pickles are never read."""

import io
import math
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
from numpy.lib import format as npy

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.files import ZIP_MAGIC, unpacked_size
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.tables.cells import Numbers
from tsk_edge.tables.table import Batch, ReadOptions, Table

_HEADER_BYTES = 1 << 16  # NumPy refuses a longer header


def _checked_size(stream: IO[bytes], source: str) -> int:
    """The bytes of the array whose header comes next. np.load would allocate whatever a header claims."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    require(not dtype.hasobject, f"{source} holds pickled objects, which could run code; save numbers or str arrays")
    size = math.prod(max(length, 1) for length in shape) * max(dtype.itemsize, 8)
    limits.enforce(size, limits.TABLE_BYTES, f"bytes unpacked from {source}")
    return size


def _read_array(stream: IO[bytes], source: str, seekable: bool) -> Array:
    start = stream.read(_HEADER_BYTES)
    size = _checked_size(io.BytesIO(start), source)
    if not seekable:  # np.load cannot read a pipe
        stream = io.BytesIO(start + stream.read(size))
    stream.seek(0)
    return np.load(stream, allow_pickle=False)


def _read_arrays(stream: io.BufferedReader, source: str, seekable: bool) -> dict[str, Array]:
    if not stream.peek(4).startswith(ZIP_MAGIC):
        return {"X": _read_array(stream, source, seekable)}
    require(seekable, "an .npz file cannot come through a pipe; give its path")
    with zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
        kind = (
            "an Excel workbook; save it as CSV" if "xl/workbook.xml" in names else "a zip file, but no .npz of arrays"
        )
        require(all(name.endswith(".npy") for name in names), f"{source} is {kind}")
        limits.enforce(unpacked_size(archive), limits.TABLE_BYTES, f"bytes unpacked from {source}")
        return {name.removesuffix(".npy"): _read_array(archive.open(name), source, seekable) for name in names}


def _texts(values: Array) -> list[str]:
    if values.dtype.kind == "S":
        return [value.decode(errors="replace").strip() for value in values.tolist()]
    return [value.strip() for value in values.astype(str).tolist()]


class ArrayTable(Table):
    """The matrix X gives the first columns, named by `feature_names`. Each other array of its length is one more."""

    place_word = "row"

    def __init__(self, stream: io.BufferedReader, source: str, options: ReadOptions, seekable: bool) -> None:
        self.source, self.numbers = source, Numbers(options.missing)
        try:
            with warnings.catch_warnings(action="ignore"):
                arrays = _read_arrays(stream, source, seekable)
        except (TskEdgeError, MemoryError):
            raise
        except Exception:  # damage shows up as almost any type
            raise TskEdgeError(f"{source} is cut short or damaged; copy or save it again") from None
        names = arrays.pop("feature_names", None)
        arrays = {name: a[:, 0] if name in ("y", "Y") and a.shape[1:] == (1,) else a for name, a in arrays.items()}
        matrices = sorted(name for name in arrays if name.lower() == "x")[:1] or [
            n for n, a in arrays.items() if a.ndim > 1
        ]
        require(
            arrays and len(matrices) < 2, f"{source} holds {listing(list(arrays)) or 'nothing'}; name the features X"
        )
        matrix: Array = (
            arrays.pop(matrices[0]) if matrices else np.empty((max(array.size for array in arrays.values()), 0))
        )
        if matrix.dtype.names and matrix.ndim == 1:
            arrays, matrix = {name: matrix[name] for name in matrix.dtype.names} | arrays, np.empty((len(matrix), 0))
        self._matrix = matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        require(matrix.ndim == 2, f"{source} holds an array of shape {matrix.shape}, not rows x features")
        n_rows, width = matrix.shape
        limits.enforce(width, limits.COLUMNS, "columns")
        for name in {"y", "Y"} & set(arrays):
            require(
                arrays[name].shape == (n_rows,), f"{source}: {name} has shape {arrays[name].shape} for {n_rows} rows"
            )
        others = {name: array for name, array in arrays.items() if array.shape == (n_rows,)}
        self._others = list(others.values())
        for array in (matrix, *self._others):
            require(array.dtype.kind in "biufUSM", f"{source} holds values of type {array.dtype}, not numbers or text")
        require(names is None or names.shape == (width,), f"{source}: feature_names must be one for each column of X")
        self.has_header = names is not None or not width
        self.names = ([f"x{c + 1}" for c in range(width)] if names is None else _texts(names)) + list(others)
        self.extras = frozenset(range(width, len(self.names)) if width else ())
        self.default_target = next((width + i for i, name in enumerate(others) if name in ("y", "Y")), None)

    def _column(self, column: int) -> Array:
        width = self._matrix.shape[1]
        return self._matrix[:, column] if column < width else self._others[column - width]

    def looks_numeric(self, column: int) -> bool:
        return self._column(column).dtype.kind in "biuf"

    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        all_in_matrix = self._matrix.dtype.kind in "biuf" and max(numeric, default=0) < self._matrix.shape[1]
        for rows in row_chunks(len(self._matrix), len(self.names) + 1):
            places = range(1, len(self._matrix) + 1)[rows]
            values = np.empty((len(places), len(numeric)))
            with np.errstate(all="ignore"):
                if all_in_matrix:
                    values[:] = self._matrix[rows][:, numeric]
                for place, column in enumerate([] if all_in_matrix else numeric):
                    cells = self._column(column)[rows]
                    values[:, place] = (
                        cells if self.looks_numeric(column) else self.parse(_texts(cells), places, column)
                    )
                markers = np.array(self.numbers.markers)
                values[np.isin(values, [*markers, *markers.astype(np.float32)])] = np.nan
            for row, place in np.argwhere(np.isinf(values))[:1]:
                raise self.error_at(places[row], numeric[place], "the value is infinite")
            if places:
                yield Batch(values, {column: _texts(self._column(column)[rows]) for column in text}, places)
