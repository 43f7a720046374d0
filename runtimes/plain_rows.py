"""The fast path for one row of ordinary numbers. `rulebase/rows.py` reads any other, and names what is wrong."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tsk_edge.rulebase import Inputs

_NUMBERS = frozenset({int, float, np.float32, np.float64})
_LARGE = 1e38  # float32 holds it


class PlainRows:
    def __init__(self, inputs: Inputs) -> None:
        self._names = inputs.column_names
        self._stand_ins = {self._names[column]: value for column, value in inputs.stand_ins.items()}
        self._takes_any_number = not (inputs.categories or inputs.markers) and bool(inputs.needed_names)

    def values(self, row: Any) -> Sequence[float] | None:
        """A copy of a list, a flat array or a dict with the exact names, if it holds only finite numbers."""
        if not self._takes_any_number:
            return None
        kind = type(row)
        if kind is list or kind is tuple:
            values = tuple(row)
        elif kind is np.ndarray and row.ndim == 1 and row.dtype.kind in "fiu":
            values = row.tolist()
        elif kind is dict:
            values = tuple(map((row | self._stand_ins).get, self._names))
        else:
            return None
        if len(values) != len(self._names) or not _NUMBERS.issuperset(map(type, values)):
            return None
        try:
            return values if math.hypot(*values) < _LARGE else None
        except OverflowError:
            return None
