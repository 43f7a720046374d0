"""A text table's first rows, split at the separator that suits them."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tsk_edge import limits
from tsk_edge.rulebase.names import name_key
from tsk_edge.tables.cells import is_number
from tsk_edge.tables.table import Expectation, ReadOptions

SPACES = " "  # as a separator: any run of spaces and tabs
SAMPLE_ROWS = 200
_SAMPLE_CELLS, _FEWEST_ROWS = 200_000, 8
_SEPARATORS = ("\t", ";", "|", ",", SPACES)  # commas also turn up inside cells, and spaces more so: they go last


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


def records(lines: Iterable[str], sep: str, strict: bool = False) -> Iterator[list[str]]:
    ended = ((line.replace("\t", " ").strip() if sep == SPACES else line) + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=sep, skipinitialspace=True, strict=strict)
    return ([cell.strip() for cell in cells] for cells in reader)


def body_of(rows: list[Row]) -> list[Row]:
    """The rows that are surely below any title and header."""
    return rows[len(rows) // 2 :] if len(rows) > 2 else rows[-1:]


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


def sample(lines: Sequence[str], options: ReadOptions, expected: Expectation) -> tuple[str, list[Row]]:
    """The separator and the rows. Best is one that gives the expected names, then one that gives numbers."""
    wanted = set(map(name_key, expected.names))
    candidates: list[tuple[bool, bool, str, list[Row]]] = []
    for sep in [options.sep] if options.sep else _SEPARATORS:
        if sep == SPACES and candidates:
            break
        rows = _split(lines, sep, options.skip)
        split = [row for row in body_of(rows) if len(row.cells) > 1]
        if 2 * len(split) > len(body_of(rows)):
            named = any(len(row.cells) > 1 and row.holds_most_of(wanted) for row in rows[:_FEWEST_ROWS])
            padded = split[0].cells[0].endswith((",", ";"))  # ",<tab>" between cells
            has_numbers = not padded and any(is_number(cell) for row in split for cell in row.cells)
            candidates.append((named and not padded, has_numbers, sep, rows))
    if not candidates:
        return options.sep or ",", _split(lines, options.sep or ",", options.skip)
    return max(candidates, key=lambda candidate: candidate[:2])[2:]
