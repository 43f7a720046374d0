"""LIBSVM's sparse text, through scikit-learn. The columns are `label`, and x1, x2, ... by their indices."""

import io
import re
from collections.abc import Iterable, Sequence

import numpy as np

from tsk_edge import limits
from tsk_edge.data.cells import is_number
from tsk_edge.data.formats.contents import Contents, enforce_cells, of_columns
from tsk_edge.data.table import Expectation
from tsk_edge.errors import needs_extra

LABEL = "label"
_PAIR = re.compile(r"(\d+|qid):[-+.\deE]+")
_CELLS_IN_A_CHARACTER = 1 / 4


def is_libsvm(lines: Sequence[str]) -> bool:
    rows = [cells for cells in (line[:200].partition("#")[0].split()[:3] for line in lines[:20]) if cells]
    has_pairs = any(len(cells) > 1 for cells in rows)
    return has_pairs and all(is_number(cells[0]) and all(map(_PAIR.fullmatch, cells[1:])) for cells in rows)


def read_libsvm(lines: Iterable[str], source: str, expected: Expectation) -> Contents:
    with needs_extra("formats"):
        from sklearn.datasets import load_svmlight_file

    text = io.BytesIO()
    for line in lines:
        text.write(f"{line}\n".encode())
        enforce_cells(_CELLS_IN_A_CHARACTER * text.tell(), source)
    text.seek(0)
    X, y = load_svmlight_file(text, zero_based=True)
    # A file need not mention every feature that a model reads: those that it leaves out are zero.
    needed = [int(name[1:]) for name in expected.names if re.fullmatch(r"x\d{1,7}", name)]
    first = 0 if 0 in needed or (X.indices == 0).any() else 1
    end = max(X.shape[1], max(needed, default=expected.width if expected.is_for_a_model else 0) + 1)
    limits.enforce(end, limits.COLUMNS, "columns")
    enforce_cells(X.shape[0] * end, source)
    X.resize(X.shape[0], end)
    values = X.toarray(order="F")
    labels = y.astype(np.int64) if (np.abs(y) < 2**53).all() and (y == y.round()).all() else y
    return of_columns([(LABEL, labels), *((f"x{i}", values[:, i]) for i in range(first, end))], (LABEL,), frozenset())
