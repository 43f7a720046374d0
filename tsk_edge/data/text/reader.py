"""Delimited text. Clean batches go through numpy.loadtxt; any other is read cell by cell."""

import csv
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.data.table import UNREADABLE, Batch, Expectation, ReadOptions, Table
from tsk_edge.data.text.layout import find_layout, is_enough, remember_layout, remembered_layout
from tsk_edge.data.text.sample import NUMBER, SPACES, records, stray_separators
from tsk_edge.errors import TskEdgeError, listing
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import counted

_SAMPLE_LINES = 12  # from a file, however long they are
_MOST_LEADING_LINES, _MOST_BLANK_LINES = 100_000, 2_000_000


class TextTable(Table):
    def __init__(self, batches: Iterator[list[str]], source: str, options: ReadOptions, expected: Expectation) -> None:
        self.source, self._batches, self.is_live = source, batches, expected.is_live
        head, layout = list[str](), None
        for lines in batches:
            head += lines
            if layout := remembered_layout(head, options):
                break
            if (expected.is_live or len(head) >= _SAMPLE_LINES) and is_enough(head, source, options, expected):
                break
            limits.enforce(len(head) - options.skip, _MOST_LEADING_LINES, f"lines before the table in {source}")
        if layout is None:
            layout = find_layout(head, source, options, expected)
            remember_layout(head, layout, options)
        self._layout = layout
        self.numbers, self.has_header = layout.numbers, layout.names is not None
        self.names = layout.names or [f"x{column + 1}" for column in range(layout.width)]
        self._pending, self._line = deque(head[layout.first_line - 1 :]), layout.first_line  # the first one's number
        self._note, self._empty_rows = options.note, 0
        self._with_blanks: set[int] = set()  # the columns that have had missing values
        self._blank_lines = 0  # since the last value of a table with one column
        # After noise with a quotation mark in it, a stream must not wait for the next one.
        self._cells_span_lines = not (expected.is_live and options.flag_bad_rows)
        if options.transpose:
            self.place_word, self.column_word = "column", "row"
        self.own_numbers = layout.own_numbers
        if n_titles := layout.titles - bool(layout.too_few_names):
            options.note(f"{source}: skipped {counted(n_titles, 'title line')} above the table")
        if short := layout.too_few_names:
            self.why_no_header = f"line {short.line} has {short.width} names above {layout.width} columns"
            options.note(f"{source}: {self.why_no_header}, so it is skipped")
        for mark, word in ((".", "point"), (",", "comma")):
            if own := [self.names[c] for c, numbers in self.own_numbers.items() if numbers.marks == {mark}]:
                options.note(f"{source}: read {listing(own)} with a decimal {word}")
        for row in layout.unit_rows:
            options.note(f"{source}: skipped line {row.line} as units: {listing([cell for cell in row.cells if cell])}")
        self.units, self.could_be_transposed = (
            layout.columns.units,
            layout.could_be_transposed and not options.transpose,
        )

    def looks_numeric(self, column: int) -> bool:
        return self._layout.columns.kinds[column : column + 1] == [NUMBER]

    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        while self._pending or self._refill():
            batch = None if self._blank_lines else self._read_clean(numeric, text)
            batch = batch or self._read_cells(numeric, text)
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
        if (
            not numeric
            or self.own_numbers
            or set(numeric) & {*text, *self.units}
            or not lines[0].strip()
            or whole.count('"') % 2
            or ' "' in whole
        ):
            return None
        # NumPy is fastest where it reads the numbers itself, but it knows no missing value and no other decimal mark.
        by_python, with_points = self._with_blanks, lines
        if self.numbers.marks == {","} and not (text or by_python or sep == "," or "." in whole):
            with_points = whole.replace(",", ".").split("\n")
        elif self.numbers.marks != {"."} and "." in whole:
            by_python = set(numeric)
        read = self._load(with_points, numeric, text, by_python) or self._load(lines, numeric, text, set(numeric))
        if read is None:
            return None
        values, texts = read
        if self.numbers.markers:
            values[np.isin(values, self.numbers.markers)] = np.nan
        places = range(self._line, self._line + len(lines))
        self._pending.clear()
        self._line = places.stop
        return Batch(values, texts, places)

    def _load(
        self, lines: list[str], numeric: Sequence[int], text: Sequence[int], by_python: set[int]
    ) -> tuple[Array, dict[int, list[str]]] | None:
        """The numbers and the texts, if all lines are whole and all numbers are plain."""
        sep, width, n_cells = self._layout.sep, self._layout.width, self._layout.width + self._layout.padding
        texts = {column: list[str]() for column in text}

        def keeper(cells: list[str]) -> Callable[[str], float]:
            def keep(cell: str) -> float:
                cells.append(cell.strip())
                return 0.0

            return keep

        converters: dict[Any, Any] = dict.fromkeys(set(range(n_cells)) - set(numeric), len)
        converters |= dict.fromkeys(by_python, self.numbers.parse_plain)
        converters |= {column: keeper(cells) for column, cells in texts.items()}
        try:
            values = np.loadtxt(
                lines, delimiter=None if sep == SPACES else sep, comments=None, quotechar='"', ndmin=2, encoding=None,
                converters=converters,
            )  # fmt: skip
        except ValueError:
            return None
        if values.shape != (len(lines), n_cells) or values[:, width:].any():
            return None
        values = values[:, numeric]
        if not (is_number := np.isfinite(values)).all():
            found = set(np.asarray(numeric)[~is_number.all(axis=0)].tolist())
            if not (found <= by_python and is_number.any(axis=1).all()):  # an empty row is skipped, and counted
                return None
            self._with_blanks |= found
        return values, texts

    def _records(self) -> Iterator[tuple[int, list[str] | None]]:
        """Each pending row's line and cells. A row that cannot be split has None, and an empty line has no cells."""
        sep, last = self._layout.sep, self._line + len(self._pending)
        taken: list[str] = []

        def lines() -> Iterator[str]:
            while (self._cells_span_lines or not taken) and (self._pending or self._refill()):
                taken.append(self._pending.popleft())
                yield taken[-1]
            raise csv.Error

        reader = records(lines(), sep)
        while self._line < last:
            taken.clear()
            try:
                cells: list[str] | None = next(reader)
                if len(taken) > 1:  # two stray quotation marks would swallow the rows between them
                    next(records(taken, sep, strict=True))
            except csv.Error:
                self._pending.extendleft(reversed(taken[1:]))
                del taken[1:]
                cells, reader = None, records(lines(), sep)
            self._line += len(taken)
            yield self._line - len(taken), [] if cells == [""] and '"' not in taken[0] else cells

    def _rows(self) -> Iterator[tuple[int, list[str] | None]]:
        """Without the empty ones. But where there is one column, an empty line above a value is a missing value."""
        for line, cells in self._records():
            if cells is None or any(cells) or (cells == [""] and self._layout.width == 1):  # "" as pandas writes it
                yield from ((blank, [""]) for blank in range(line - self._blank_lines, line))
                self._blank_lines = 0
                if cells is not None and len(cells) >= self._layout.fewest_cells:
                    cells += [""] * (self._layout.width - len(cells))
                yield line, cells
            elif self._layout.width == 1:
                self._blank_lines += 1
                limits.enforce(self._blank_lines, _MOST_BLANK_LINES, f"empty lines in a row in {self.source}")
            else:
                self._empty_rows += len(cells) > 1

    def _numbers(self, line: int, cells: list[str] | None, numeric: Sequence[int]) -> list[float]:
        place, width = f"{self.source}, {self.place_word} {line}", self._layout.width
        if cells is None:
            raise TskEdgeError(f"{place}: a quotation mark is never closed, or a cell is too long")
        if len(cells) < width or any(cells[width:]):
            raise TskEdgeError(
                f"{place}: {counted(len(cells), 'cell')} where the table has "
                f"{width} columns; correct the line, or give --sep or --skip if the file was misread"
            )
        values = []
        for column in numeric:
            try:
                values.append(self.number(cells[column], column))
            except TskEdgeError as error:
                raise self.error_at(line, column, error) from None
        return values

    def _read_cells(self, numeric: Sequence[int], text: Sequence[int]) -> Batch:
        rows, texts, places, problems = [], {column: list[str]() for column in text}, list[int](), dict[int, str]()
        for line, cells in self._rows():
            try:
                rows.append(self._numbers(line, cells, numeric))
            except TskEdgeError as error:
                problems[len(places)] = str(error)
                rows.append([np.nan] * len(numeric))
            places.append(line)
            is_whole = cells is not None and len(cells) >= self._layout.width and not any(cells[self._layout.width :])
            for column, kept in texts.items():
                kept.append(cells[column] if cells and is_whole else UNREADABLE)
        return Batch(np.array(rows).reshape(len(rows), len(numeric)), texts, places, problems)
