"""How a text table is laid out, as its first lines show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tsk_edge.data.cells import Numbers, decimal_marks, is_either_way, is_number, unit_of
from tsk_edge.data.table import Expectation, ReadOptions
from tsk_edge.data.text.header import Header, find_header, has_row_names
from tsk_edge.data.text.preamble import with_headings_joined
from tsk_edge.data.text.sample import NUMBER, SAMPLE_ROWS, SPACES, TEXT, Columns, Row, body_of, sample
from tsk_edge.errors import require
from tsk_edge.rulebase.names import name_key

_ROWS_TO_BE_SURE = 5
_MOST_REMEMBERED = 64
_ROWS_OF_WORDS = 3  # more than the rows of units that a header may have


@dataclass(frozen=True)
class Layout:
    sep: str
    names: list[str] | None
    width: int
    fewest_cells: int  # in a row; some instruments name last columns that their rows leave out
    first_line: int  # of the data
    titles: int  # lines skipped above the table
    unit_rows: list[Row]  # skipped below the names
    columns: Columns
    numbers: Numbers
    own_numbers: dict[int, Numbers]  # of the columns whose decimal mark is not that of the others
    padding: int  # trailing separators on the first data row
    too_few_names: Row | None  # right above a table that has no header

    @property
    def could_be_transposed(self) -> bool:
        """A word of its own starts each row, as a gene's name would, and most other columns hold numbers."""
        kinds, first = self.columns.kinds, self.columns.cells[0]
        return kinds[0] == TEXT and len(set(first)) > max(1, 0.9 * len(first)) and 2 * kinds.count(NUMBER) > len(kinds)


def _has_decimal_points(cells: list[str]) -> bool:
    """1.234 has, unless it stands below the likes of 987."""
    has_dots = any("." in cell and is_either_way(cell) for cell in cells)
    return has_dots and not any(cell.isdecimal() and len(cell) == 3 for cell in cells)


def _numbers(columns: Columns, sep: str, options: ReadOptions) -> tuple[Numbers, dict[int, Numbers]]:
    """How the file writes numbers, and the columns that differ. One that shows no mark takes the others'."""
    numeric = {
        column: [cell.removesuffix(columns.units.get(column, "")).rstrip() for cell in cells]
        for column, cells in enumerate(columns.cells)
        if columns.kinds[column] == NUMBER
    }
    shown = {column: decimal_marks(cells) for column, cells in numeric.items()}
    marks = {options.decimal} if options.decimal else set().union(*shown.values())
    pointed = [column for column, cells in numeric.items() if not shown[column] and _has_decimal_points(cells)]
    if not marks and (sep == "," or (pointed and sep != ";")):
        marks = {"."}
    if sep == "," and not options.decimal:
        shown |= {column: {"."} for column in pointed}
    own = {c: Numbers(options.missing, mark) for c, mark in shown.items() if len(mark) == 1 and mark != marks}
    return Numbers(options.missing, marks, bool(options.decimal)), own


def _find_header(rows: list[Row], source: str, options: ReadOptions, expected: Expectation) -> tuple[list[Row], Header]:
    """The rows, with headings that span columns joined to the names below them, and the header among those."""
    columns = Columns(body_of(rows), Numbers(options.missing))
    if len(rows) > 2 and options.header is not False:
        joined = with_headings_joined(rows, columns, set(map(name_key, expected.names)))
        if len(joined) < len(rows):
            rows, columns = joined, Columns(body_of(joined), columns.numbers)
    return rows, find_header(rows, columns, source, options, expected)


def _too_few_names(above: list[Row], first: Row, columns: Columns, sep: str) -> Row | None:
    if not above or sep == SPACES:
        return None
    row = above[-1]
    are_words = all(map(columns.numbers.is_word, row.cells[: row.width]))
    return row if are_words and 1 < row.width < columns.width and row.last_line + 1 == first.line else None


def is_enough(lines: Sequence[str], source: str, options: ReadOptions, expected: Expectation) -> bool:
    """Whether a stream has got past its title, names and units."""
    _, rows = sample(lines, options, expected)
    if len(rows) >= SAMPLE_ROWS - 1:
        return True
    if not any(len(row.cells) >= expected.width for row in rows):
        return False
    rows, header = _find_header(rows, source, options, expected)
    data = [row for row in rows[header.data :] if len(row.cells) >= expected.width]
    has_numbers = any(is_number(cell) or unit_of(cell) for row in data for cell in row.cells)
    return len(data) >= (1 if has_numbers or not expected.has_numbers else _ROWS_OF_WORDS)


def _without_comment_mark(names: Row, columns: Columns, sep: str) -> Row:
    """numpy.savetxt and many loggers write one before the names."""
    first, *others = names.cells
    if sep == SPACES and first in ("#", "%") and len(others) == columns.width:
        return names._replace(cells=others)
    return names._replace(cells=[first.removeprefix("# "), *others])


def _names_are_whole(line: str, sep: str) -> bool:
    """A name such as "Light, total" may have been split, and then the names are more than the columns."""
    return sep != SPACES and f"{sep} " not in line


def find_layout(lines: Sequence[str], source: str, options: ReadOptions, expected: Expectation) -> Layout:
    sep, rows = sample(lines, options, expected)
    require(rows, f"{source} holds no table" if any(map(str.strip, lines[options.skip :])) else f"{source} is empty")
    rows, header = _find_header(rows, source, options, expected)
    data = rows[header.data :]
    columns = Columns(data or rows[-1:], Numbers(options.missing))
    if header.names is None:
        names, first_line, unit_rows = None, data[0].line, []
        width = max(columns.width, min(expected.width, columns.n_cells))
    else:
        first = _without_comment_mark(rows[header.names], columns, sep)
        width = max(row.width for row in (first, *data) if len(row.cells) == len(first.cells))
        names = first.cells[:width]
        if data and has_row_names(first, data, lines[data[0].line - 1], source, options):
            names = ["", *names[: first.width]]
        elif options.row_names is False:
            names += [""] * (max((row.width for row in data), default=0) - width)
        width, first_line = len(names), rows[header.data - 1].last_line + 1
        unit_rows = rows[header.names + 1 : header.data]
    numbers, own_numbers = _numbers(columns, sep, options)
    padding = max(0, len(data[0].cells) - width) if data else 0
    fewest_cells = width
    if (
        header.names is not None
        and len(data) >= _ROWS_TO_BE_SURE
        and _names_are_whole(lines[rows[header.names].line - 1], sep)
    ):
        fewest_cells = min(width, columns.n_cells)
    too_few_names = None if names else _too_few_names(rows[: header.data], data[0], columns, sep)
    return Layout(
        sep,
        names,
        width,
        fewest_cells,
        first_line,
        header.first,
        unit_rows,
        columns,
        numbers,
        own_numbers,
        padding,
        too_few_names,
    )


# One logger's files are laid out alike, and finding a layout takes far longer than reading a short file.


def _looks(lines: Sequence[str], first_line: int) -> tuple[str, ...]:
    """All that stands above the data, and its first row without the values of its numbers."""
    first_row = lines[first_line - 1 : first_line]
    return (*lines[: first_line - 1], *(re.sub(r"[-+]?\d+", "0", line) for line in first_row))


def remembered_layout(lines: Sequence[str], options: ReadOptions) -> Layout | None:
    known = options.layouts or {}
    looks = (_looks(lines, first_line) for first_line in {layout.first_line for layout in known.values()})
    return next((known[each] for each in looks if each in known), None)


def remember_layout(lines: Sequence[str], layout: Layout, options: ReadOptions) -> None:
    is_judged_well = len(layout.columns.cells[0]) >= _ROWS_TO_BE_SURE
    if options.layouts is not None and len(options.layouts) < _MOST_REMEMBERED and is_judged_well:
        options.layouts[_looks(lines, layout.first_line)] = layout
