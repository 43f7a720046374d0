"""Tells titles, names, units and data apart. In doubt it asks, or a row is reported rather than skipped."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tsk_edge.data.cells import Numbers, is_number, plain_value
from tsk_edge.data.table import Expectation, ReadOptions
from tsk_edge.data.text.preamble import end_of_settings, is_full
from tsk_edge.data.text.sample import NUMBER, TEXT, Columns, Row
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.rulebase.names import name_key

_SYMBOL = r"[kMGcdhmnpuµμ]?(s|m|g|l|L|A|V|W|N|J|K|C|F|T|S|Hz|Pa|bar|mol|Ohm|Ω|Wh)"
_WORD = (
    r"(milli|micro|kilo)?(sec(ond)?|min(ute)?|h(ou)?r?|day|yr|mo|volt|amp(ere)?|watt|met(er|re)|count|percent)s?"
    r"|deg(ree)?s?[ _]?\w*|celsius|kelvin|rad|rpm|pp[mbt]|ps[iu]|db[am]?|lu?x|ft|in|lbs?|mph|kts?|a\.?u\.?|abs|utc"
    r"|avg|smp|max|tot|std"  # how a logger took each column
)
_UNIT = re.compile(rf"#?({_SYMBOL}|(?i:{_WORD})|[(\[].*[)\]]|[°%‰].{{0,3}}|[^\s/]{{1,6}}/[^\s/]{{1,6}}|[-=_]{{2,}})")
_JUDGED_COLUMNS = 50
_FEWEST_ROWS, _ROWS_FOR_A_RANGE = 3, 8
_SOME, _MANY = 5, 8  # numbers in order, beyond which chance is no explanation
_MOST_UNIT_ROWS = 2


# A row of numbers as names, as wavelengths and numbered channels are.


def _values(cells: list[str]) -> list[float]:
    return [value for value in map(plain_value, cells) if value is not None and abs(value) < 1e300]


def _is_in_order(values: list[float]) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_evenly_spaced(values: list[float]) -> bool:
    """Three numbers count only if they are large, as years are."""
    steps = np.diff(values)
    is_long = len(values) > 3 or (len(values) == 3 and values[0] >= 100)
    return is_long and steps[0] != 0 and bool(np.allclose(steps, np.median(steps), rtol=0.1, atol=0))


def _is_unlike(cell: str, column: list[str], is_channel: bool) -> bool:
    """A number far outside its column's range, or a whole one above fractions that is a channel's or just outside."""
    [value], values = _values([cell]), _values(column) or [0.0]
    if cell.isdecimal() and sum(not other.lstrip("+-").isdecimal() for other in column) >= 0.8 * len(column):
        return is_channel or not min(values) <= value <= max(values)
    width = max(values) - min(values)
    return len(values) >= _ROWS_FOR_A_RANGE and not min(values) - width <= value <= max(values) + width


def _has_a_name(row: Row, columns: Columns) -> bool:
    """A word above numbers or dates, or a word of its own above words that repeat."""
    repeats = any(
        kind == TEXT and 0 < 2 * len(set(cells)) <= len(cells)
        for kind, cells in zip(columns.kinds, columns.cells, strict=True)
    )
    _, words = columns.values_and_words(row.cells)
    return bool(words) or repeats


def _counts_from_zero(row: Row, below: list[Row]) -> bool | None:
    """As pandas names the columns that have no names, after an index column with none at all."""
    cells = row.cells[0 if row.cells[0] else 1 : row.width]
    if len(cells) < 2 or cells != [str(n) for n in range(len(cells))]:
        return False
    if len(cells) >= _SOME or not row.cells[0]:
        return True
    return False if all(cell.isdecimal() or not cell for other in below for cell in other.cells) else None


def _numbers_are_names(row: Row, below: list[Row], numbers: Numbers) -> bool | None:
    """None where only the user can tell."""
    if (counts := _counts_from_zero(row, below)) is not False or len(below) < _FEWEST_ROWS:
        return counts
    columns = Columns(below, numbers)
    judged = [c for c, cell in enumerate(row.cells[: columns.width]) if columns.kinds[c] == NUMBER and is_number(cell)]
    judged = [c for c in judged[:_JUDGED_COLUMNS] if _values([row.cells[c]])]
    values = _values([row.cells[c] for c in judged])
    if len(set(values)) < max(2, len(values) / 2) or columns.shared_words(row, below):
        return False
    others = [
        _values([other.cells[c] for c in judged]) for other in below[:_ROWS_FOR_A_RANGE] if other.width > judged[-1]
    ]
    is_in_order, is_even = _is_in_order(values), _is_evenly_spaced(values) and not any(map(_is_evenly_spaced, others))
    are_channels = values in (list(range(len(values))), list(range(1, len(values) + 1)))
    is_unlike = 2 * sum(_is_unlike(row.cells[c], columns.cells[c], are_channels) for c in judged) > len(judged)
    has_a_name = _has_a_name(row, columns)
    if is_in_order and is_unlike and (has_a_name or len(values) >= _SOME):
        return True
    if is_even and (has_a_name or len(values) >= _MANY):
        return True
    if is_in_order and has_a_name and len(values) >= _MANY and not any(map(_is_in_order, others)):
        return True
    return None if is_unlike or is_even or (is_in_order and has_a_name) else False


# The rows above the data.


def _count_units(words: Sequence[str]) -> int:
    return sum(bool(_UNIT.fullmatch(word)) for word in words)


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
    return not values or _are_channels(row, columns) or _numbers_are_names(row, below, columns.numbers) is not False


def _is_units(row: Row, below: list[Row], columns: Columns) -> bool:
    """Wavelengths below the channels' names count too. One word such as ERR in place of every number does not."""
    values, words = columns.values_and_words(row.cells)
    n_units = _count_units(words)
    if 2 * len(row.cells) <= columns.width or any(word.startswith(("<", ">")) for word in words):
        return False
    if n_units > len(values):
        return True
    if not values:
        return len(set(words)) > 1 and not columns.shared_words(row, below)
    return len(values) > 2 and n_units == len(words) and bool(_numbers_are_names(row, below, columns.numbers))


def _are_better_names(row: Row, below: list[Row], columns: Columns) -> bool:
    """Than the row above, which is then the end of a preamble."""
    words = [cell for cell in row.cells if cell]
    could_be_either = _is_units(row, below, columns) and 2 * _count_units(words) < len(words)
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


def find_header(rows: list[Row], columns: Columns, source: str, options: ReadOptions, expected: Expectation) -> Header:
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
        is_header = is_plain or _numbers_are_names(rows[index], rows[index + 1 :], columns.numbers) or None
        if set(columns.kinds) == {TEXT} and columns.shared_words(rows[index], rows[index + 1 :]):
            is_header = None
    else:
        is_header = _numbers_are_names(rows[index], rows[index + 1 :], columns.numbers)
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
