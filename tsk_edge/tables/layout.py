"""How a text table is laid out, as its first lines show."""

from collections.abc import Sequence
from dataclasses import dataclass

from tsk_edge.errors import require
from tsk_edge.tables.cells import Numbers, decimal_marks, is_either_way
from tsk_edge.tables.header import find_header, has_row_names, numeric_columns
from tsk_edge.tables.sample import SAMPLE_ROWS, Row, sample
from tsk_edge.tables.table import Expectation, ReadOptions


@dataclass(frozen=True)
class Layout:
    sep: str
    names: list[str] | None
    width: int
    first_line: int  # of the data
    titles: int  # lines skipped above the table
    numeric: list[bool]
    numbers: Numbers
    padding: int  # trailing separators on the first data row


def _decimal_marks(data: list[Row], numeric: list[bool], sep: str) -> set[str]:
    """The marks that the sample shows or, where it shows none, that the separator implies."""
    columns = [[row.cells[c] for row in data if c < len(row.cells)] for c, holds in enumerate(numeric) if holds]
    marks = decimal_marks(cell for column in columns for cell in column)
    if marks or sep == ";":
        return marks
    # Between tabs, 1.234 has decimals, unless it stands below the likes of 987.
    dotted = [column for column in columns if any("." in cell and is_either_way(cell) for cell in column)]
    decimals = dotted and not any(cell.isdecimal() and len(cell) == 3 for column in dotted for cell in column)
    return {"."} if sep == "," or decimals else set()


def is_enough(lines: Sequence[str], source: str, options: ReadOptions, expected: Expectation) -> bool:
    """Whether a stream has got past its title and header."""
    _, rows = sample(lines, options, expected)
    if not rows or len(rows[-1].cells) < expected.width:
        return len(rows) == SAMPLE_ROWS
    start, is_header = find_header(rows, source, options, expected)
    return len(rows) > start + is_header


def find_layout(lines: Sequence[str], source: str, options: ReadOptions, expected: Expectation) -> Layout:
    sep, rows = sample(lines, options, expected)
    require(rows, f"{source} holds no table" if any(map(str.strip, lines[options.skip :])) else f"{source} is empty")
    start, is_header = find_header(rows, source, options, expected)
    first, data = rows[start], rows[start + is_header :]
    names, first_line = None, first.line
    width = max(row.width for row in rows[start:] if len(row.cells) == len(first.cells))
    if is_header:
        names = [first.cells[0].removeprefix("# "), *first.cells[1:width]]  # numpy.savetxt writes "# "
        if data and has_row_names(first, data, lines[data[0].line - 1], source, options):
            names = ["", *names[: first.width]]
        elif options.row_names is False:
            names += [""] * (max((row.width for row in data), default=0) - width)
        width, first_line = len(names), first.last_line + 1
    else:
        width = max(width, min(expected.width, len(first.cells)))
    numeric = numeric_columns(data, width, Numbers(options.missing))
    marks = {options.decimal} if options.decimal else _decimal_marks(data, numeric, sep)
    padding = max(0, len(data[0].cells) - width) if data else 0
    return Layout(
        sep, names, width, first_line, start, numeric, Numbers(options.missing, marks, bool(options.decimal)), padding
    )
