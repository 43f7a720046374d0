"""Weka's ARFF files through liac-arff, and KEEL's, which differ only in their header."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tsk_edge.errors import TskEdgeError, needs_extra
from tsk_edge.tables.formats.contents import Contents, enforce_cells, of_columns

_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)
_NUMBER_TYPES = ("numeric", "real", "integer")
_OBJECTS_FOR_A_CELL = 4  # the library makes a Python number of each


def is_arff(lines: Sequence[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return first.lower().startswith("@relation")


def _as_plain_arff(lines: Iterable[str], outputs: list[str]) -> Iterator[str]:
    """One line for each that is given. The names in KEEL's @outputs go into `outputs`."""
    for line in map(str.strip, lines):
        keyword = line.split(None, 1)[0].lower() if line.startswith("@") else ""
        if keyword == "@relation":
            yield "@relation table"
        elif keyword.startswith(("@input", "@output")):
            outputs += line[len(keyword) :].replace(",", " ").split() if keyword.startswith("@output") else []
            yield "%"
        elif match := _ATTRIBUTE.fullmatch(line):
            name, kind = match.groups()
            if kind.lower().startswith(_NUMBER_TYPES):  # KEEL adds a range
                kind = "numeric"
            yield f"@attribute {name} {'string' if kind.lower().startswith('date') else kind}"
        else:
            yield line.replace("<null>", "?").rstrip(",")


def read_arff(lines: Iterable[str], source: str) -> Contents:
    with needs_extra("formats"):
        import arff

    outputs: list[str] = []
    rows = []
    try:
        relation = arff.load(_as_plain_arff(lines, outputs), return_type=arff.DENSE_GEN)
        for row in relation["data"]:
            rows.append(row)
            enforce_cells(_OBJECTS_FOR_A_CELL * len(rows) * len(row), source)
    except arff.ArffException as error:
        place = f"row {len(rows) + 1} of its data: " if error.line < 0 else ""
        cause = " ".join(str(error).replace(" line -1", " this row").split())[:150]
        raise TskEdgeError(f"{source} is not valid ARFF or KEEL: {place}{cause}") from None
    columns = []
    for column, (name, kind) in enumerate(relation["attributes"]):
        if kind == "NUMERIC":
            columns.append((name, np.array([row[column] for row in rows], float)))
        else:
            columns.append((name, np.array([row[column] or "" for row in rows], object)))
    nominal = frozenset(name for name, kind in relation["attributes"] if isinstance(kind, list))
    return of_columns(columns, tuple(outputs), nominal)
