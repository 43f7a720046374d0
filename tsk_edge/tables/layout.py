"""Works out from its first lines how a text table is laid out: separator, header, row names and decimal mark."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.rulebase.rows import name_key
from tsk_edge.tables.cells import EITHER_WAY, Numbers, decimal_marks, is_either_way, is_number
from tsk_edge.tables.table import Expectation, ReadOptions

SPACES = " "  # as a separator: any run of spaces and tabs
_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_ROWS = 200, 200_000, 8


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


@dataclass(frozen=True)
class Layout:
    sep: str
    names: list[str] | None
    width: int
    first_line: int  # of the data
    skipped: int  # title lines
    numeric: list[bool]
    numbers: Numbers
    padding: int  # trailing separators on the first data row


def records(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    ended = ((line.replace("\t", " ").strip() if sep == SPACES else line) + "\n" for line in lines)
    return ([cell.strip() for cell in cells] for cells in csv.reader(ended, delimiter=sep, skipinitialspace=True))


def _sample(lines: Sequence[str], sep: str, skip: int) -> list[Row]:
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
                rows.append(Row(start, cells))
                n_cells += len(cells)
            if len(rows) == _SAMPLE_ROWS or (n_cells > _SAMPLE_CELLS and len(rows) >= _FEWEST_ROWS):
                break
            start = position + 1
    except csv.Error:
        pass  # the wrong separator, or a fault that reading will report with its line
    return rows


def _body(rows: list[Row]) -> list[Row]:
    """The rows that are surely below any title and header."""
    return rows[len(rows) // 2 :] if len(rows) > 2 else rows[-1:]


def _pick_separator(lines: Sequence[str], skip: int) -> tuple[str, list[Row]]:
    """A comma also turns up inside cells, and spaces more so, so the rarer separators go first."""
    without_numbers: list[tuple[str, list[Row]]] = []
    for sep in ("\t", ";", "|", ",", SPACES):
        if sep == SPACES and without_numbers:
            break
        rows = _sample(lines, sep, skip)
        split = [row for row in _body(rows) if len(row.cells) > 1]
        if 2 * len(split) > len(_body(rows)):
            # With ",<tab>" between cells, tabs leave a clean number in the last cell alone.
            if any(is_number(cell) for row in split for cell in row.cells) and not split[0].cells[0].endswith(
                (",", ";")
            ):
                return sep, rows
            without_numbers.append((sep, rows))
    return without_numbers[0] if without_numbers else (",", _sample(lines, ",", skip))


def _numeric_columns(rows: list[Row], width: int, numbers: Numbers) -> list[bool]:
    votes = [0] * width
    for row in rows:
        for column, cell in enumerate(row.cells[:width]):
            votes[column] += 1 if is_number(cell) else 0 if numbers.is_missing(cell) else -1
    return [vote > 0 for vote in votes]


def _is_full(row: Row, width: int) -> bool:
    """A title is not, even when a spreadsheet pads it with separators."""
    filled = sum(map(bool, row.cells))
    return row.width >= width - 1 and (filled > max(1, width // 2) or row.width >= width >= filled >= width - 1)


def _is_data(row: Row, numeric: list[bool], numbers: Numbers) -> bool:
    words = [numbers.is_word(cell) for cell in row.cells]
    if not any(words):
        return True
    fits = not any(word and is_numeric for word, is_numeric in zip(words, numeric, strict=False))
    return fits and len(row.cells) >= len(numeric) and any(map(is_number, row.cells))


def _is_pandas_header(row: Row, below: list[Row]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, ..."""
    cells = row.cells[not row.cells[0] : row.width]
    only_integers = all(cell.isdecimal() or not cell for other in below for cell in other.cells)
    return cells == [str(n) for n in range(len(cells))] and len(cells) > (4 if only_integers else 1)


def _find_header(rows: list[Row], options: ReadOptions, expected: Expectation, numbers: Numbers) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    body = _body(rows)
    width = Counter(row.width for row in reversed(body)).most_common(1)[0][0]
    numeric = _numeric_columns(body, width, numbers)
    wanted = {name_key(name) for name in expected.names if options.header is not False}
    words: list[int] = []  # in each row above the data that is wide enough for a header
    for index, row in enumerate(rows):
        full = _is_full(row, width)
        if full and 2 * len(wanted & set(map(name_key, row.cells))) > len(wanted):
            return index, True
        if _is_data(row, numeric, numbers):
            break
        words.append(full * sum(map(numbers.is_word, row.cells)))
    if any(words):
        # Of equals the first, so that a row of units, or of data with a stray word, is reported rather than skipped.
        return words.index(max(words)), options.header is not False
    start = min(len(words), len(rows) - 1)
    return start, _is_pandas_header(rows[start], rows[start + 1 :]) if options.header is None else options.header


def _has_row_names(header: Row, data: list[Row]) -> bool:
    """R gives the column of row names no cell in the header."""
    first = [row.cells[0] for row in data]
    longer = 2 * sum(row.width == header.width + 1 for row in data) > len(data) or (
        all(len(row.cells) == len(header.cells) + 1 for row in data) and any(row.width > header.width for row in data)
    )
    return (
        longer and len(header.cells) < len(data[0].cells) and len(set(first)) == len(first) and not decimal_marks(first)
    )


def _decimal_mark(data: list[Row], numeric: list[bool], sep: str, source: str) -> str:
    columns = [
        [row.cells[c] for row in data if c < len(row.cells)] for c, is_numeric in enumerate(numeric) if is_numeric
    ]
    marks = decimal_marks(cell for column in columns for cell in column)
    if marks or sep == ",":
        return "," if marks == {","} else "."
    for column in columns:  # 987 above 1.234, where commas do not separate, may well be thousands
        doubtful = next((cell for cell in column if is_either_way(cell)), None)
        if doubtful and any(cell.isdecimal() and len(cell) == 3 for cell in column):
            raise TskEdgeError(f"{source}: {quote(doubtful)} {EITHER_WAY}")
    return "."


def is_enough(lines: Sequence[str], options: ReadOptions, expected: Expectation) -> bool:
    """Whether a stream has got past its title and header."""
    rows = _sample(lines, options.sep, options.skip) if options.sep else _pick_separator(lines, options.skip)[1]
    if not rows or len(rows[-1].cells) < expected.width:
        return len(rows) == _SAMPLE_ROWS
    numbers = Numbers(options.missing)
    start, is_header = _find_header(rows, options, expected, numbers)
    return len(rows) > start + is_header


def find_layout(lines: Sequence[str], source: str, options: ReadOptions, expected: Expectation) -> Layout:
    sep, rows = (
        (options.sep, _sample(lines, options.sep, options.skip))
        if options.sep
        else _pick_separator(lines, options.skip)
    )
    require(
        rows, f"{source} is empty" if not any(map(str.strip, lines[options.skip :])) else f"{source} holds no table"
    )
    numbers = Numbers(options.missing)
    start, is_header = _find_header(rows, options, expected, numbers)
    first, data = rows[start], rows[start + is_header :]
    names, width = None, max(row.width for row in rows[start:] if len(row.cells) == len(first.cells))
    if is_header:
        names = first.cells[:width]
        names[0] = names[0].removeprefix("# ") if first.cells[0] != "#" else names[0]  # numpy.savetxt
        if data and _has_row_names(first, data):
            require(
                width > 1 or sep != "," or options.sep,
                f"{source} is either one column with decimal commas (give --sep ';') or has row names (give --sep ',')",
            )
            names = ["", *names[: first.width]]
        width = len(names)
    else:
        width = max(width, min(expected.width, len(first.cells)))
    numeric = _numeric_columns(data, width, numbers)
    numbers = Numbers(
        options.missing, options.decimal or _decimal_mark(data, numeric, sep, source), bool(options.decimal)
    )
    if data:
        first_line, padding = data[0].line, max(0, len(data[0].cells) - width)
    else:
        first_line, padding = first.line + 1 + sum(cell.count("\n") for cell in first.cells), 0
    return Layout(sep, names, width, first_line, start, numeric, numbers, padding)
