"""Answers as CSV that a spreadsheet shows and never runs."""

import csv
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace

import numpy as np

from tsk_edge.rulebase.arrays import Array

_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=\s*[=+@-])")  # where semicolons separate, one starts a cell
_ALSO_QUOTED = ";\t\r\n"  # spreadsheets split at these too, and csv.writer quotes whatever is in its line end


def _without_formulas(text: str) -> str:
    return text if _SIGNED_NUMBER.fullmatch(text) else _FORMULA_START.sub("'", text)


def text_cells(texts: Iterable[str]) -> Array:
    """Each text as it stands in a line of CSV."""
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator=_ALSO_QUOTED)
    writer.writerows([_without_formulas(text), ""] for text in texts)  # an empty cell on its own would get quotes
    return np.array([line.removesuffix("," + _ALSO_QUOTED) for line in lines], object)


def csv_lines(
    text_columns: Sequence[Array], numbers: Array, digits: int, end: str = "\n", after: Sequence[Array] = ()
) -> str:
    """A line for each row of `numbers`, after that row's `text_cells` and before those of `after`.

    Numbers need no quoting, and formatting them all in one call takes half of csv.writer's time.
    """
    line = ",".join(["%s"] * len(text_columns) + [f"%.{digits}g"] * numbers.shape[1] + ["%s"] * len(after)) + end
    cells = np.column_stack([*text_columns, numbers.astype(object), *after])
    return (line * len(numbers)) % tuple(cells.ravel())
