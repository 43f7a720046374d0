"""Delimited text. Clean batches go through numpy.loadtxt; any other is read cell by cell."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, listing
from tsk_edge.tables.columns import NUMBER
from tsk_edge.tables.layout import find_layout, is_enough
from tsk_edge.tables.lines import line_batches
from tsk_edge.tables.sample import SPACES, records, stray_separators
from tsk_edge.tables.table import Batch, Expectation, ReadOptions, Table
from tsk_edge.wording import counted

_SAMPLE_LINES = 12  # from a file, however long they are
_MOST_LEADING_LINES = 100_000


class TextTable(Table):
    def __init__(
        self, stream: io.BufferedReader, source: str, options: ReadOptions, expected: Expectation, live: bool
    ) -> None:
        self.source = source
        self._batches = line_batches(stream, source, options.encoding, live)
        head: list[str] = []
        for lines in self._batches:
            head += lines
            if (live or len(head) >= _SAMPLE_LINES) and is_enough(head, source, options, expected):
                break
            limits.enforce(len(head) - options.skip, _MOST_LEADING_LINES, f"lines before the table in {source}")
        self._layout = layout = find_layout(head, source, options, expected)
        self.numbers, self.has_header = layout.numbers, layout.names is not None
        self.names = layout.names or [f"x{column + 1}" for column in range(layout.width)]
        self._pending, self._line = deque(head[layout.first_line - 1 :]), layout.first_line  # the first one's number
        self._note, self._empty_rows = options.note, 0
        if layout.titles:
            options.note(f"{source}: skipped {counted(layout.titles, 'title line')} above the table")
        for row in layout.unit_rows:
            options.note(f"{source}: skipped line {row.line} as units: {listing([cell for cell in row.cells if cell])}")
        self.units, self.could_be_transposed = layout.columns.units, layout.could_be_transposed

    def looks_numeric(self, column: int) -> bool:
        return self._layout.columns.kinds[column : column + 1] == [NUMBER]

    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        while self._pending or self._refill():
            batch = self._read_clean(numeric, text) or self._read_cells(numeric, text)
            if len(batch.places):
                yield batch
        if self._empty_rows:
            self._note(f"{self.source}: skipped {counted(self._empty_rows, 'row')} with nothing but separators")

    def _refill(self) -> bool:
        self._pending.extend(next(self._batches, ()))
        return bool(self._pending)

    def _read_clean(self, numeric: Sequence[int], text: Sequence[int]) -> Batch | None:
        lines, sep = list(self._pending), self._layout.sep
        whole, strays = "\n".join(lines), stray_separators(sep)
        if any(stray in whole for stray in strays):
            lines = [line.rstrip(" ").rstrip(strays) for line in lines]
            whole = "\n".join(lines)
        if self.numbers.marks == {","} and not (text or sep == "," or "." in whole):
            lines = whole.replace(",", ".").split("\n")
        elif self.numbers.marks != {"."} and "." in whole:
            return None
        if (
            not numeric
            or set(numeric) & {*text, *self.units}
            or not lines[0].strip()
            or whole.count('"') % 2
            or ' "' in whole
        ):
            return None
        width = self._layout.width
        others = {column: list[str]() for column in set(range(width + self._layout.padding)) - set(numeric)}

        def keeper(cells: list[str]) -> Callable[[str], float]:
            def keep(cell: str) -> float:
                cells.append(cell)
                return 0.0

            return keep

        try:
            values = np.loadtxt(
                lines, delimiter=None if sep == SPACES else sep, comments=None, quotechar='"', ndmin=2, encoding=None,
                converters={column: keeper(cells) for column, cells in others.items()},
            )  # fmt: skip
        except ValueError:
            return None
        if values.shape != (len(lines), width + self._layout.padding) or any(
            any(others[c]) for c in others if c >= width
        ):
            return None
        values = values[:, numeric]
        if not np.isfinite(values).all():
            return None
        if self.numbers.markers:
            values[np.isin(values, self.numbers.markers)] = np.nan
        places = range(self._line, self._line + len(lines))
        self._pending.clear()
        self._line = places.stop
        return Batch(values, {column: [cell.strip() for cell in others[column]] for column in text}, places)

    def _read_cells(self, numeric: Sequence[int], text: Sequence[int]) -> Batch:
        width, last = self._layout.width, self._line + len(self._pending)
        unclosed = "a quotation mark is never closed, or a cell is too long"

        taken: list[str] = []

        def lines() -> Iterator[str]:
            while self._pending or self._refill():  # a quoted cell may run on into the next batch
                self._line += 1
                taken.append(self._pending.popleft())
                yield taken[-1]
            raise csv.Error

        reader = records(lines(), self._layout.sep)
        rows, texts, places = [], {column: list[str]() for column in text}, []
        while self._line < last:
            start = self._line
            taken.clear()
            try:
                cells = next(reader)
                if len(taken) > 1:  # two stray quotation marks would swallow the rows between them
                    next(records(taken, self._layout.sep, strict=True))
            except csv.Error:
                raise TskEdgeError(f"{self.source}, line {start}: {unclosed}") from None
            if not any(cells) and not (width == 1 and '"' in taken[0]):  # "" is how pandas writes a lone missing cell
                self._empty_rows += len(cells) > 1
                continue
            if len(cells) < width or any(cells[width:]):
                raise TskEdgeError(
                    f"{self.source}, line {start}: {counted(len(cells), 'cell')} where the table has "
                    f"{width} columns; correct the line, or give --sep or --skip if the file was misread"
                )
            row = np.empty(len(numeric))
            for place, column in enumerate(numeric):
                try:
                    row[place] = self.numbers.parse(cells[column], self.units.get(column, ""))
                except TskEdgeError as error:
                    raise self.error_at(start, column, error) from None
            rows.append(row)
            places.append(start)
            for column, kept in texts.items():
                kept.append(cells[column])
        return Batch(np.array(rows).reshape(len(rows), len(numeric)), texts, places)
