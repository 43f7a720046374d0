"""Tells titles, names, units and data apart. In doubt it asks, or a row is reported rather than skipped."""

from typing import NamedTuple

from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.rulebase.names import name_key
from tsk_edge.tables.cells import Numbers
from tsk_edge.tables.columns import TEXT, Columns
from tsk_edge.tables.number_names import numbers_are_names
from tsk_edge.tables.preamble import end_of_settings, is_full
from tsk_edge.tables.sample import Row, body_of
from tsk_edge.tables.table import Expectation, ReadOptions
from tsk_edge.tables.units import count_units

_MOST_UNIT_ROWS = 2


class Header(NamedTuple):
    """Indices among the sampled rows. Any rows between the names and the data hold units."""

    names: int | None
    data: int

    @property
    def first(self) -> int:
        return self.data if self.names is None else self.names


def _is_prose(row: Row, columns: Columns) -> bool:
    """A comment that was split at its spaces, into another number of words than there are columns."""
    is_split = row.cells[0] == "#" and not any(" " in cell for cell in row.cells)
    return is_split and row.width not in (columns.width, columns.width + 1, columns.n_cells)


def _is_data(row: Row, below: list[Row], columns: Columns) -> bool:
    if set(columns.kinds) == {TEXT}:
        return columns.shared_words(row, below) > columns.strange_words(row, below) or not any(
            map(columns.numbers.is_word, row.cells)
        )
    values, words = columns.values_and_words(row.cells)
    return not words or columns.shared_words(row, below) > (0 if values else 1)


def _is_part_of_a_row(row: Row, columns: Columns) -> bool:
    """Its beginning or its end, as where a recording starts in the middle of a line."""
    fits = [columns.values_and_words(row.cells, first) for first in (0, max(0, columns.width - row.width))]
    return any(values and not words for values, words in fits)


def _are_channels(row: Row, columns: Columns) -> bool:
    values, _ = columns.values_and_words(row.cells)
    return bool(values) and values == [str(number) for number in range(1, len(values) + 1)]


def _could_be_names(row: Row, below: list[Row], columns: Columns) -> bool:
    """Numbers among names stand side by side, unlike the settings in a preamble."""
    names = [cell for cell in row.cells if cell]
    is_as_wide = row.width == columns.width or (row.width > columns.width and len(row.cells) == columns.n_cells)
    if not is_as_wide or len(set(names)) < len(names):
        return False
    values, _ = columns.values_and_words(row.cells)
    if values and names.index(values[-1]) - names.index(values[0]) >= len(values):
        return False
    return not values or _are_channels(row, columns) or numbers_are_names(row, below, columns.numbers) is not False


def _is_units(row: Row, below: list[Row], columns: Columns) -> bool:
    """Wavelengths below the channels' names count too. One word such as ERR in place of every number does not."""
    values, words = columns.values_and_words(row.cells)
    n_units = count_units(words)
    if 2 * len(row.cells) <= columns.width or any(word.startswith(("<", ">")) for word in words):
        return False
    if n_units > len(values):
        return True
    if not values:
        return len(set(words)) > 1 and not columns.shared_words(row, below)
    return len(values) > 2 and n_units == len(words) and bool(numbers_are_names(row, below, columns.numbers))


def _are_better_names(row: Row, below: list[Row], columns: Columns) -> bool:
    """Than the row above, which is then the end of a preamble."""
    words = [cell for cell in row.cells if cell]
    could_be_either = _is_units(row, below, columns) and 2 * count_units(words) < len(words)
    return could_be_either and _could_be_names(row, below, columns)


def _with_units(names: int, rows: list[Row], columns: Columns) -> Header:
    data = names + 1
    while data < min(len(rows), names + 1 + _MOST_UNIT_ROWS) and _is_units(rows[data], rows[data + 1 :], columns):
        data += 1
    return Header(names, data)


def _row_of_names(headings: list[int], rows: list[Row], columns: Columns) -> int:
    """Of the full rows above the data: names stand right above their units, and those right above the data."""
    block = headings[-1:]
    for index in reversed(headings[-1 - _MOST_UNIT_ROWS : -1]):
        if _are_channels(rows[index], columns) or rows[index].last_line + 1 == rows[block[0]].line:
            block.insert(0, index)
    below = rows[headings[-1] + 1 :]
    for place, index in enumerate(block if set(columns.kinds) != {TEXT} else []):
        is_preamble = any(_are_better_names(rows[lower], below, columns) for lower in block[place + 1 :])
        if _could_be_names(rows[index], below, columns) and (_are_channels(rows[index], columns) or not is_preamble):
            return index
    return max(headings, key=lambda index: sum(map(columns.numbers.is_word, rows[index].cells)))


def _doubt(row: Row, source: str) -> TskEdgeError:
    return TskEdgeError(
        f"{source}: line {row.line}, {listing(row.cells[: row.width], 4)}, could be names or data; "
        "give --header or --no-header"
    )


def find_header(rows: list[Row], source: str, options: ReadOptions, expected: Expectation) -> Header:
    columns = Columns(body_of(rows), Numbers(options.missing))
    wanted = {name_key(name) for name in expected.names if options.header is not False}
    headings: list[int] = []
    has_names = False
    start = 0 if options.header is False else end_of_settings(rows, columns, wanted)
    for index, row in enumerate(rows[start:], start):
        below = rows[index + 1 :]
        if _is_prose(row, columns) or not is_full(row, columns.width):
            continue
        # With samples in columns, the target's name starts a row of data.
        if row.holds_most_of(wanted) and (not has_names or _could_be_names(row, below, columns)):
            return _with_units(index, rows, columns)
        if _is_data(row, below, columns):
            break
        if not (has_names and columns.values_and_words(row.cells)[0]):  # or it is a row of data with a fault
            headings.append(index)
            has_names = has_names or _could_be_names(row, below, columns)

    is_header: bool | None
    if headings:
        index = _row_of_names(headings, rows, columns)
        values, words = columns.values_and_words(rows[index].cells)
        header = _with_units(index, rows, columns)
        is_plain = len(words) > len(values) or not values or header.data > index + 1
        is_header = is_plain or numbers_are_names(rows[index], rows[index + 1 :], columns.numbers) or None
        if set(columns.kinds) == {TEXT} and columns.shared_words(rows[index], rows[index + 1 :]):
            is_header = None
    else:
        is_header = numbers_are_names(rows[index], rows[index + 1 :], columns.numbers)
    if options.header is not None:
        is_header = options.header
    if is_header is None and wanted.isdisjoint(map(name_key, rows[index].cells)):
        raise _doubt(rows[index], source)
    if is_header is not False:
        return _with_units(index, rows, columns)
    while index and _is_part_of_a_row(rows[index - 1], columns):
        index -= 1
    return Header(None, index)


def has_row_names(header: Row, data: list[Row], first_line: str, source: str, options: ReadOptions) -> bool:
    """R gives the column of row names no cell in the header. It quotes them, or else they count from 1."""
    longer = [row.width > header.width for row in data]
    one_more = 2 * sum(len(row.cells) > len(header.cells) and row.width <= header.width + 1 for row in data) > len(data)
    if options.row_names is not None or not (one_more and any(longer)):
        return bool(options.row_names)
    first = [row.cells[0] for row in data]
    if not any(first) and header.cells[0]:
        return True  # every row starts with a separator
    if 2 * sum(longer) <= len(data) and len(set(first)) < len(first):
        return False  # trailing separators, and a line that reading will report
    require(
        len(set(first)) == len(first) and (first_line.lstrip().startswith('"') or first[:3] == ["1", "2", "3"]),
        f"{source}: the rows have one cell more than the header; give --row-names if the first cell is a row's name, "
        "--no-row-names if the last column lacks a name, or --sep ';' for one column with decimal commas",
    )
    return True
