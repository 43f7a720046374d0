"""Weka's ARFF files through liac-arff, and KEEL's, which differ only in their header."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tsk_edge.data.formats.contents import Contents, enforce_cells, of_columns
from tsk_edge.errors import TskEdgeError, needs_extra

_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)
_NAME = re.compile(r"""'[^']*'|"[^"]*"|[^\s,]+""")
_QUOTED = r"""(?<![^\s,{])('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_COMMENT = re.compile(rf"{_QUOTED}|%.*")
_TABS = re.compile(rf"{_QUOTED}|(?<=[^\s,])[ \t]*\t[ \t]*(?=[^\s,])")
_WEIGHT = re.compile(r"(.*[^\s,])[\s,]+\{\s*([\d.eE+-]+)\s*\}")
_WEIGHT_NAME = "instance_weight"
_NUMBER_TYPES = ("numeric", "real", "integer")
_OBJECTS_FOR_A_CELL = 4  # the library makes a Python number of each


def is_arff(lines: Sequence[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return first.lower().startswith("@relation")


@dataclass
class _Notes:
    """What the library has no place for."""

    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)


def _plain_row(line: str, notes: _Notes) -> str:
    weighted = _WEIGHT.fullmatch(line) if line.endswith("}") else None
    notes.weights.append(float(weighted[2]) if weighted else 1.0)
    line = weighted[1] if weighted else line
    if "\t" in line:
        line = _TABS.sub(lambda match: match[1] or (" " if line.startswith("{") else ","), line)
    return line.replace("<null>", "?").rstrip(",")


def _as_plain_arff(lines: Iterable[str], notes: _Notes) -> Iterator[str]:
    """One line for each that is given."""
    for line in lines:
        line = (_COMMENT.sub(lambda match: match[1] or "", line) if "%" in line else line).strip()
        keyword = line.split(None, 1)[0].lower() if line.startswith("@") else ""
        if keyword == "@relation":
            yield "@relation table"
        elif keyword.startswith(("@input", "@output")):
            names = notes.inputs if keyword.startswith("@input") else notes.outputs
            names += [name.strip("'\"") for name in _NAME.findall(line[len(keyword) :])]
            yield "%"
        elif match := _ATTRIBUTE.fullmatch(line):
            name, kind = match.groups()
            if kind.lower().startswith(_NUMBER_TYPES):  # KEEL adds a range
                kind = "numeric"
            yield f"@attribute {name} {'string' if kind.lower().startswith('date') else kind}"
        else:
            yield line if keyword or not line else _plain_row(line, notes)


def read_arff(lines: Iterable[str], source: str) -> Contents:
    with needs_extra("formats"):
        import arff

    notes, rows = _Notes(), []
    try:
        relation = arff.load(_as_plain_arff(lines, notes), return_type=arff.DENSE_GEN)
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
    names = [name for name, _ in columns]
    extras = {name for name in names if notes.inputs and name not in notes.inputs}
    targets = notes.outputs or [name for name in names if name in extras]  # KEEL takes the rest for outputs
    if set(notes.weights) - {1.0}:
        columns.append((_WEIGHT_NAME, np.array(notes.weights)))
        extras.add(_WEIGHT_NAME)
    return of_columns(columns, tuple(targets), nominal, extras)
