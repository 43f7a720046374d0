"""Delimited text. Clean batches go through numpy.loadtxt; any other is read cell by cell."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, quote
from tsk_edge.rulebase.rows import name_key
from tsk_edge.tables.cells import is_number
from tsk_edge.tables.layout import SPACES, find_layout, is_enough, records
from tsk_edge.tables.lines import line_batches
from tsk_edge.tables.table import Batch, Expectation, ReadOptions, Table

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
            if (live or len(head) >= _SAMPLE_LINES) and is_enough(head, options, expected):
                break
            limits.enforce(len(head) - options.skip, _MOST_LEADING_LINES, f"lines before the table in {source}")
        self._layout = layout = find_layout(head, source, options, expected)
        self.numbers, self.has_header = layout.numbers, layout.names is not None
        self.names = layout.names or [f"x{column + 1}" for column in range(layout.width)]
        self._pending, self._line = deque(head[layout.first_line - 1 :]), layout.first_line  # the first one's number
        if layout.skipped:
            options.note(f"{source}: skipped {layout.skipped} title line{'s' * (layout.skipped > 1)} above the table")
        self._check_header(options, expected)

    def _check_header(self, options: ReadOptions, expected: Expectation) -> None:
        """A row of data with a stray word must not pass for a header, unless the caller knows its names."""
        if (
            self.has_header
            and options.header is None
            and not set(map(name_key, expected.names)) & set(map(name_key, self.names))
        ):
            numeric_names = [name for name, numeric in zip(self.names, self._layout.numeric, strict=True) if numeric]
            words = [name for name in numeric_names if self.numbers.is_word(name)]
            if words and len(words) <= sum(map(is_number, numeric_names)):
                raise TskEdgeError(
                    f"{self.source}: the first row holds numbers and {quote(words[0])}; "
                    "give --header if it names the columns, or else correct that cell"
                )

    def looks_numeric(self, column: int) -> bool:
        return self._layout.numeric[column]

    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        while self._pending or self._refill():
            batch = self._read_clean(numeric, text) or self._read_cells(numeric, text)
            if len(batch.places):
                yield batch

    def _refill(self) -> bool:
        self._pending.extend(next(self._batches, ()))
        return bool(self._pending)

    def _read_clean(self, numeric: Sequence[int], text: Sequence[int]) -> Batch | None:
        lines, sep = list(self._pending), self._layout.sep
        whole = "\n".join(lines)
        if self.numbers.decimal == ",":
            if text or sep == "," or "." in whole:
                return None
            lines = whole.replace(",", ".").split("\n")
        if not numeric or not lines[0].strip() or whole.count('"') % 2 or ' "' in whole:
            return None
        width = self._layout.width
        others: dict[int, list[str]] = {
            c: [] for c in set(range(width + self._layout.padding)) - set(numeric) | set(text)
        }

        def keeper(column: int) -> Callable[[str], float]:
            return lambda cell: others[column].append(cell) or (np.nan if column in both else 0.0)  # type: ignore[func-returns-value]

        both = set(numeric) & set(text)
        try:
            values = np.loadtxt(
                lines, delimiter=None if sep == SPACES else sep, comments=None, quotechar='"', ndmin=2, encoding=None,
                converters={column: keeper(column) for column in others},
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
        width, start, last = self._layout.width, self._line, self._line + len(self._pending)
        unclosed = "a quotation mark is never closed, or a cell is too long"

        def lines() -> Iterator[str]:
            while self._pending or self._refill():  # a quoted cell may run on into the next batch
                self._line += 1
                yield self._pending.popleft()
            raise csv.Error

        reader = records(lines(), self._layout.sep)
        rows, texts, places = [], {column: list[str]() for column in text}, []
        while self._line < last:
            start = self._line
            try:
                cells = next(reader)
            except csv.Error:
                raise TskEdgeError(f"{self.source}, line {start}: {unclosed}") from None
            if not any(cells):
                continue
            if len(cells) < width or any(cells[width:]):
                raise TskEdgeError(
                    f"{self.source}, line {start}: {len(cells)} cell{'s' * (len(cells) > 1)} where the table has "
                    f"{width} columns; correct the line, or give --sep or --skip if the file was misread"
                )
            row = np.empty(len(numeric))
            for place, column in enumerate(numeric):
                try:
                    row[place] = self.numbers.parse(cells[column])
                except TskEdgeError as error:
                    raise self.error_at(start, column, error) from None
            rows.append(row)
            places.append(start)
            for column, kept in texts.items():
                kept.append(cells[column])
        return Batch(np.array(rows).reshape(len(rows), len(numeric)), texts, places)
