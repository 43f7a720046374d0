"""What a file of arrays or of typed columns holds, whatever its format, and the table that it makes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from tsk_edge import limits
from tsk_edge.data.cells import Numbers
from tsk_edge.data.table import Batch, ReadOptions, Table
from tsk_edge.errors import MissingExtraError, TskEdgeError, listing, quote, require, suggest, without_warnings
from tsk_edge.rulebase.arrays import Array, row_chunks


@dataclass(frozen=True)
class Contents:
    """The table is the matrix's columns, and then the others."""

    matrix: Array
    matrix_names: list[str] | None
    others: list[tuple[str, Array]]
    targets: tuple[str, ...] = ()  # unless the user names others
    categories: frozenset[str] = field(default_factory=frozenset)  # columns that the file declares to be such
    extras: frozenset[str] = frozenset()  # and those that it declares to be no features
    could_be_transposed: bool = False
    rate: float | None = None  # samples in a second, where the file states that


def of_columns(
    columns: list[tuple[str, Array]], targets: tuple[str, ...], categories: frozenset[str], extras: Iterable[str] = ()
) -> Contents:
    return Contents(np.empty((len(columns[0][1]), 0)), [], columns, targets, categories, frozenset(extras))


def texts_of(values: Array) -> list[str]:
    if values.dtype.kind == "S":
        return [value.decode(errors="replace").strip() for value in values.tolist()]
    return [value.strip() for value in (values if values.dtype == object else values.astype(str)).tolist()]


def enforce_cells(n_cells: float, source: str) -> None:
    limits.enforce(8 * n_cells, limits.TABLE_BYTES, f"bytes unpacked from {source}")


@contextmanager
def blaming(source: str, kind: str) -> Iterator[None]:
    """Damage shows up in a library as almost any type of error."""
    try:
        with without_warnings():
            yield
    except (TskEdgeError, MissingExtraError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:150]
        raise TskEdgeError(f"{source} cannot be read as {kind}; it may be cut short or damaged ({cause})") from None


def matrix_name(arrays: dict[str, Array], source: str, chosen: str | None) -> str | None:
    if chosen is not None:
        require(chosen in arrays, f"{source} has no array {quote(chosen)}; {suggest(chosen, arrays)}")
        return chosen
    matrices = sorted(name for name in arrays if name.lower() == "x")[:1]
    matrices = matrices or [name for name, array in arrays.items() if array.ndim > 1 and name not in ("y", "Y")]
    require(len(matrices) < 2, f"{source} holds {listing(matrices)}; say which has the features with --sheet")
    return matrices[0] if matrices else None


def of_arrays(arrays: dict[str, Array], source: str, options: ReadOptions) -> Contents:
    """The matrix X gives the first columns, named by `feature_names`. Each other array of its length is one more."""
    names = arrays.pop("feature_names", None)
    require(arrays, f"{source} holds no table")
    arrays = {name: a[:, 0] if name in ("y", "Y") and a.shape[1:] == (1,) else a for name, a in arrays.items()}
    name = matrix_name(arrays, source, options.sheet)
    target = next((name for name in arrays if name in ("y", "Y")), None)
    length = arrays[target].size if target else max(array.size for array in arrays.values())
    matrix: Array = np.empty((length, 0)) if name is None else arrays.pop(name)
    if matrix.dtype.names and matrix.ndim == 1:
        arrays, matrix = {name: matrix[name] for name in matrix.dtype.names} | arrays, np.empty((len(matrix), 0))
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    require(matrix.ndim == 2, f"{source} holds an array of shape {matrix.shape}, not rows x features")
    matrix = matrix.T if options.transpose and matrix.size else matrix
    n_rows, width = matrix.shape
    target = next((name for name in arrays if name in ("y", "Y")), None)  # a structured array may have brought one
    targets: tuple[str, ...] = () if target is None else (target,)
    if target is not None and arrays[target].ndim == 2 and len(arrays[target]) == n_rows:
        each = {f"{target}{place + 1}": column for place, column in enumerate(arrays.pop(target).T)}
        arrays, targets = arrays | each, tuple(each)
    elif target is not None and (shape := arrays[target].shape) != (n_rows,):
        advice = "; if samples are in columns, give --transpose" if width in shape else ""
        raise TskEdgeError(f"{source}: {target} has shape {shape} for {n_rows} rows{advice}")
    others = [(name, array) for name, array in arrays.items() if array.shape == (n_rows,)]
    for array in (matrix, *(array for _, array in others)):
        require(array.dtype.kind in "biufUSM", f"{source} holds values of type {array.dtype}, not numbers or text")
    require(names is None or names.shape == (width,), f"{source}: feature_names must be one for each column of X")
    fits_columns = width != n_rows and any(array.shape == (width,) for array in arrays.values())
    return Contents(
        matrix, None if names is None else texts_of(names), others, targets, could_be_transposed=fits_columns
    )


class ArrayTable(Table):
    place_word = "row"

    def __init__(self, contents: Contents, source: str, options: ReadOptions) -> None:
        self.source, self.numbers, self.rate = source, Numbers(options.missing, "."), contents.rate
        self._matrix, self._others = contents.matrix, [array for _, array in contents.others]
        width, other_names = self._matrix.shape[1], [name for name, _ in contents.others]
        limits.enforce(width + len(other_names), limits.COLUMNS, "columns")
        self.has_header = contents.matrix_names is not None or not width
        self.names = (contents.matrix_names or [f"x{column + 1}" for column in range(width)]) + other_names
        self.extras = frozenset(width + c for c, name in enumerate(other_names) if width or name in contents.extras)
        self.could_be_transposed = contents.could_be_transposed and not options.transpose
        self.default_targets = tuple(
            width + other_names.index(name) for name in contents.targets if name in other_names
        )
        self.categories = frozenset(column for column, name in enumerate(self.names) if name in contents.categories)

    def _column(self, column: int) -> Array:
        width = self._matrix.shape[1]
        return self._matrix[:, column] if column < width else self._others[column - width]

    def looks_numeric(self, column: int) -> bool:
        return self._column(column).dtype.kind in "biuf"

    def _numbers(self, rows: slice, numeric: Sequence[int], places: range, problems: dict[int, str]) -> Array:
        values = np.empty((len(places), len(numeric)))
        if self._matrix.dtype.kind in "biuf" and max(numeric, default=0) < self._matrix.shape[1]:
            values[:] = self._matrix[rows][:, numeric]
            return values
        for place, column in enumerate(numeric):
            cells = self._column(column)[rows]
            values[:, place] = (
                cells if self.looks_numeric(column) else self.parse(texts_of(cells), places, column, problems)
            )
        return values

    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        for rows in row_chunks(len(self._matrix), len(self.names) + 1, max(1 << 20, 100 * len(self._others))):
            places, problems = range(1, len(self._matrix) + 1)[rows], dict[int, str]()
            with np.errstate(all="ignore"):
                values = self._numbers(rows, numeric, places, problems)
                if len(markers := np.array(self.numbers.markers)):
                    values[np.isin(values, [*markers, *markers.astype(np.float32)])] = np.nan
            is_infinite = np.isinf(values)
            for row in np.flatnonzero(is_infinite.any(axis=1)).tolist():
                error = self.error_at(places[row], numeric[is_infinite[row].argmax()], "the value is infinite")
                problems.setdefault(row, str(error))
            if places:
                yield Batch(values, {c: texts_of(self._column(c)[rows]) for c in text}, places, problems)
