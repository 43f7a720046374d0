"""A text table's first rows, split at the separator that suits them, and what each column holds in them."""

import csv
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from tsk_edge import limits
from tsk_edge.data.cells import Numbers, are_plain_numbers, is_date, is_number, unit_of
from tsk_edge.data.table import Expectation, ReadOptions
from tsk_edge.rulebase.names import name_key

SPACES = " "  # as a separator: any run of spaces and tabs
SAMPLE_ROWS = 200
_SAMPLE_CELLS, _FEWEST_ROWS = 200_000, 8
_SEPARATORS = ("\t", ";", "|", ",", SPACES)  # commas also turn up inside cells, and spaces more so: they go last
NUMBER, DATE, TEXT = "number", "date", "text"


class Row(NamedTuple):
    line: int  # where it starts, from 1
    last_line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)

    def holds_most_of(self, keys: set[str]) -> bool:
        return 2 * len(self.cells) > len(keys) > 0 and 2 * len(keys & set(map(name_key, self.cells))) > len(keys)


def stray_separators(sep: str) -> str:
    """Loggers end lines with these, and so do spreadsheets that saved a file with another separator than its own."""
    return ",;".replace(sep, "")


def records(lines: Iterable[str], sep: str, strict: bool = False) -> Iterator[list[str]]:
    strays, last_line = stray_separators(sep), ""

    def ended_lines() -> Iterator[str]:
        nonlocal last_line
        for last_line in lines:
            yield (last_line.replace("\t", " ").strip() if sep == SPACES else last_line) + "\n"

    for cells in csv.reader(ended_lines(), delimiter=sep, skipinitialspace=True, strict=strict):
        if last_line.rstrip().endswith(tuple(strays)):  # so it is not inside quotation marks
            cells[-1] = cells[-1].rstrip().rstrip(strays)
        yield [cell.strip() for cell in cells]


def body_of(rows: list[Row]) -> list[Row]:
    """The rows that are surely below any title and header."""
    if len(rows) <= 2:
        return rows[-1:]
    n_cells = list(accumulate(len(row.cells) for row in rows))  # a few long rows outweigh a long preamble
    half_of_the_cells = min(bisect(n_cells, n_cells[-1] / 2), len(rows) - 3)
    return rows[max(len(rows) // 2, half_of_the_cells) :]


def _split(lines: Sequence[str], sep: str, skip: int) -> list[Row]:
    rows, n_cells, position = [], 0, skip

    def counted() -> Iterator[str]:
        nonlocal position
        for line in islice(lines, skip, None):
            if len(line) > limits.COLUMNS:
                n_separators = len(line.split(None, limits.COLUMNS)) if sep == SPACES else line.count(sep)
                limits.enforce(n_separators, limits.COLUMNS, "columns")
            position += 1
            yield line

    start = skip + 1
    try:
        for cells in records(counted(), sep):
            if any(cells):
                rows.append(Row(start, position, cells))
                n_cells += len(cells)
            if len(rows) == SAMPLE_ROWS or (n_cells > _SAMPLE_CELLS and len(rows) >= _FEWEST_ROWS):
                break
            start = position + 1
    except csv.Error:
        pass  # the wrong separator, or a fault that reading will report with its line
    return rows


def _has_numbers(row: Row) -> bool:
    return any(is_number(cell) or unit_of(cell) for cell in row.cells)


def _has_names(rows: list[Row]) -> bool:
    return any(len(row.cells) == len(rows[-1].cells) and not _has_numbers(row) for row in rows)


def _tabs_only_align(by_tabs: list[Row], by_spaces: list[Row]) -> bool:
    """Whether runs of spaces and tabs give an even table where tabs alone do not."""
    if len({len(row.cells) for row in body_of(by_spaces)}) != 1:
        return False
    if _has_numbers(by_tabs[-1]) and _has_names(by_tabs) and not _has_names(by_spaces):
        return False
    even_lines = {row.line for row in by_spaces if len(row.cells) == len(by_spaces[-1].cells) and _has_numbers(row)}
    rows = [row for row in by_tabs if row.line in even_lines]
    several_numbers = any(
        not is_number(cell) and sum(map(is_number, cell.split())) > 1 and not any(map(str.isalpha, cell.split()))
        for row in rows
        for cell in row.cells
    )
    return several_numbers or len({row.width for row in rows}) > 1


class _Candidate(NamedTuple):
    has_names: bool
    has_numbers: bool
    fills_cells: bool  # a separator that only ends lines does not
    sep: str
    rows: list[Row]


def sample(lines: Sequence[str], options: ReadOptions, expected: Expectation) -> tuple[str, list[Row]]:
    """The separator and the rows. Best is one that gives the expected names, then one that gives numbers."""
    wanted = set(map(name_key, expected.names))
    candidates: list[_Candidate] = []
    for sep in [options.sep] if options.sep else _SEPARATORS:
        if sep == SPACES and any(candidate.fills_cells for candidate in candidates):
            break
        rows = _split(lines, sep, options.skip)
        split = [row for row in body_of(rows) if len(row.cells) > 1]
        named = any(len(row.cells) > 1 and row.holds_most_of(wanted) for row in rows[:_FEWEST_ROWS])
        if split and (named or 2 * len(split) > len(body_of(rows))):
            fits = not split[0].cells[0].endswith((",", ";"))  # ",<tab>" between cells
            fills_cells = any(row.width > 1 for row in split)
            candidates.append(
                _Candidate(named and fits, fits and any(map(_has_numbers, split)), fills_cells, sep, rows)
            )
    if not candidates:
        return options.sep or ",", _split(lines, options.sep or ",", options.skip)
    best = max(candidates, key=lambda candidate: candidate[:3])
    if best.sep == "\t" and not options.sep:
        by_spaces = _split(lines, SPACES, options.skip)
        if _tabs_only_align(best.rows, by_spaces):
            return SPACES, by_spaces
    return best.sep, best.rows


def _commonest(values: Iterable[int]) -> int:
    """Of equals, the largest."""
    return max((count, value) for value, count in Counter(values).items())[1]


class Columns:
    def __init__(self, rows: list[Row], numbers: Numbers) -> None:
        self.numbers = numbers
        self.n_cells = _commonest(len(row.cells) for row in rows)
        self.width = max(row.width for row in rows if len(row.cells) == self.n_cells)
        whole = [row.cells[: self.width] for row in rows if len(row.cells) >= self.width]
        self.cells = [numbers.not_missing(cells) for cells in zip(*whole, strict=True)]
        self.units: dict[int, str] = {}  # what follows most numbers of a column, such as " kg"
        self.kinds = [self._kind(column) for column in range(self.width)]

    def _kind(self, column: int) -> str:
        cells = self.cells[column]
        if are_plain_numbers(cells) or 2 * sum(map(is_number, cells)) > len(cells):
            return NUMBER
        if 2 * sum(map(is_date, cells)) > len(cells):
            return DATE
        for unit, count in Counter(map(unit_of, cells)).most_common(1):
            if unit and 2 * count > len(cells):
                self.units[column] = unit
                return NUMBER
        return TEXT

    def _fits(self, cell: str, column: int) -> bool:
        if self.kinds[column] == DATE:
            return is_date(cell)
        return is_number(cell) or (column in self.units and bool(unit_of(cell)))

    def values_and_words(self, cells: list[str], first_column: int = 0) -> tuple[list[str], list[str]]:
        """Of the cells that stand in columns of numbers or dates: those that are such, and those that are not."""
        values: list[str] = []
        words: list[str] = []
        for column, cell in zip(range(first_column, self.width), cells, strict=False):
            if self.kinds[column] != TEXT and not self.numbers.is_missing(cell):
                (values if self._fits(cell, column) else words).append(cell)
        return values, words

    def shared_words(self, row: Row, below: list[Row]) -> int:
        """How many of the row's words turn up again in their columns of text."""
        texts = [column for column, cell in enumerate(row.cells[: self.width]) if cell and self.kinds[column] == TEXT]
        return sum(any(other.cells[c : c + 1] == [row.cells[c]] for other in below) for c in texts)

    def strange_words(self, row: Row, below: list[Row]) -> int:
        """How many of the row's words are new to a column whose other words all repeat."""
        n_strange = 0
        for column, cell in enumerate(row.cells[: self.width]):
            counts = Counter(other.cells[column] for other in below if column < len(other.cells))
            n_strange += bool(cell) and cell not in counts and min(counts.values(), default=0) > 1
        return n_strange
