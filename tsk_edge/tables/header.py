"""Tells titles, the header and the data apart. In doubt, a row is reported rather than skipped."""

from collections import Counter

from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.rulebase.names import name_key
from tsk_edge.tables.cells import Numbers, is_number
from tsk_edge.tables.sample import Row, body_of
from tsk_edge.tables.table import Expectation, ReadOptions

_SURELY_COUNTING = 5  # from this many, 0, 1, 2, ... are pandas' names for unnamed columns


def numeric_columns(rows: list[Row], width: int, numbers: Numbers) -> list[bool]:
    votes = [0] * width
    for row in rows:
        for column, cell in enumerate(row.cells[:width]):
            if is_number(cell):
                votes[column] += 1
            elif not numbers.is_missing(cell):
                votes[column] -= 1
    return [vote > 0 for vote in votes]


def _is_full(row: Row, width: int) -> bool:
    """A title is not, even when a spreadsheet pads it with separators."""
    filled = sum(map(bool, row.cells))
    return row.width >= width - 1 and (filled > max(1, width // 2) or row.width >= width >= filled >= width - 1)


def _is_data(row: Row, below: list[Row], numeric: list[bool], numbers: Numbers) -> bool:
    words = [numbers.is_word(cell) for cell in row.cells]
    if not any(words):
        return len(row.cells) > 1 or len(numeric) <= 1  # a lone number, such as a year, is a title
    if len(row.cells) < len(numeric) or any(map(all, zip(words, numeric, strict=False))):
        return False
    recurs = any(cell and cell == other for later in below for cell, other in zip(row.cells, later.cells, strict=False))
    return any(map(is_number, row.cells)) or (recurs and not any(numeric))


def _is_pandas_header(row: Row, below: list[Row], source: str) -> bool:
    first = 0 if row.cells[0] else 1  # the index column has no name
    cells = row.cells[first : row.width]
    if len(cells) < 2 or cells != [str(n) for n in range(len(cells))]:
        return False
    if len(cells) >= _SURELY_COUNTING or not row.cells[0]:
        return True
    require(
        all(cell.isdecimal() or not cell for other in below for cell in other.cells),
        f"{source}: the first row, {', '.join(cells)}, could be names or data; give --header or --no-header",
    )
    return False


def find_header(rows: list[Row], source: str, options: ReadOptions, expected: Expectation) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    numbers, body = Numbers(options.missing), body_of(rows)
    width = Counter(row.width for row in reversed(body)).most_common(1)[0][0]
    numeric = numeric_columns(body, width, numbers)
    wanted = {name_key(name) for name in expected.names if options.header is not False}
    words: list[int] = []  # in each row above the data that is wide enough for a header
    for index, row in enumerate(rows):
        full = _is_full(row, width)
        if full and row.holds_most_of(wanted):
            return index, True
        if _is_data(row, rows[index + 1 :], numeric, numbers):
            break
        words.append(sum(map(numbers.is_word, row.cells)) if full else 0)
    if not any(words):
        start = min(len(words), len(rows) - 1)
        if options.header is None:
            return start, _is_pandas_header(rows[start], rows[start + 1 :], source)
        return start, options.header
    start = words.index(max(words))  # the first of equals: a row of units below it is then reported
    above_numbers = [cell for cell, is_numeric in zip(rows[start].cells, numeric, strict=False) if is_numeric]
    strays = [cell for cell in above_numbers if numbers.is_word(cell)]
    known = wanted & set(map(name_key, rows[start].cells))
    if options.header is None and not known and 0 < len(strays) <= sum(map(is_number, above_numbers)):
        raise TskEdgeError(
            f"{source}: the first row holds numbers and {quote(strays[0])}; "
            "give --header if it names the columns, or else correct that cell"
        )
    return start, options.header is not False


def has_row_names(header: Row, data: list[Row], first_line: str, source: str, options: ReadOptions) -> bool:
    """R gives the column of row names no cell in the header. It quotes them, or else they count from 1."""
    longer = [row.width > header.width for row in data]
    one_more = 2 * sum(len(row.cells) > len(header.cells) and row.width <= header.width + 1 for row in data) > len(data)
    if options.row_names is not None or not (one_more and any(longer)):
        return bool(options.row_names)
    first = [row.cells[0] for row in data]
    if 2 * sum(longer) <= len(data) and len(set(first)) < len(first):
        return False  # trailing separators, and a line that reading will report
    require(
        len(set(first)) == len(first) and (first_line.lstrip().startswith('"') or first[:3] == ["1", "2", "3"]),
        f"{source}: the rows have one cell more than the header; give --row-names if the first cell is a row's name, "
        "--no-row-names if the last column lacks a name, or --sep ';' for one column with decimal commas",
    )
    return True
