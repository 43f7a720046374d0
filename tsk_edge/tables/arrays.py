"""A table whose columns are arrays in memory."""

from collections.abc import Iterator, Sequence

import numpy as np

from tsk_edge import limits
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.tables.cells import Numbers
from tsk_edge.tables.formats.contents import Contents, texts_of
from tsk_edge.tables.table import Batch, ReadOptions, Table


class ArrayTable(Table):
    place_word = "row"

    def __init__(self, contents: Contents, source: str, options: ReadOptions) -> None:
        self.source, self.numbers = source, Numbers(options.missing, ".")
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
                markers = np.array(self.numbers.markers)
                values[np.isin(values, [*markers, *markers.astype(np.float32)])] = np.nan
            is_infinite = np.isinf(values)
            for row in np.flatnonzero(is_infinite.any(axis=1)).tolist():
                error = self.error_at(places[row], numeric[is_infinite[row].argmax()], "the value is infinite")
                problems.setdefault(row, str(error))
            if places:
                yield Batch(values, {c: texts_of(self._column(c)[rows]) for c in text}, places, problems)
