"""From a table with categories and missing cells to the plain numbers that training takes."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, quote, require, without_warnings
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.categories import FEW_WORDS, Category, assign_codes
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.values import CellError, category_codes, is_absent
from tsk_edge.tables.cells import is_number

_NUMBER_TYPE = re.compile(r"(float|u?int)\d|double|sparse")  # as pandas and Polars name them

FRONT_END = "tsk_edge_front_end"  # in the `attrs` of a DataFrame, it says what `SignalFeatures` says


class SignalFeatures(np.ndarray[Any, Any]):
    """A transformer's output. It tells the next step of a Pipeline what made it, which a flash budget must count."""

    front_end: FrontEnd | None = None


@dataclass(frozen=True)
class CodedTable:
    X: Array  # raw units, with category codes, and NaN for missing cells
    names: tuple[str, ...] | None = None
    categories: dict[int, Category] = field(default_factory=dict)
    markers: tuple[float, ...] = ()
    left_out: tuple[int, ...] = ()
    target_names: list[str] | None = None
    front_end: FrontEnd | None = None  # that made these columns

    def fill_values(self) -> Array:
        """Each column's median, or a category's most common code."""
        with without_warnings():  # a column may be all missing in one fold
            fill = np.nan_to_num(np.nanmedian(self.X, axis=0))
        for column, words in self.categories.items():
            fill[column] = max(words, key=lambda code: np.count_nonzero(self.X[:, column] == code))
        return fill

    def encoding(self, impute: bool) -> Inputs:
        """Its `features` fill in the medians and spread categories out. It scales nothing."""
        n_columns = self.X.shape[1]
        pairs = [(c, level) for c in range(n_columns) for level in self.categories.get(c, [-1])]
        columns, levels = np.array(pairs).T
        return Inputs(
            n_columns,
            low=np.zeros(len(pairs)),
            high=np.ones(len(pairs)),
            names=self.names,
            columns=columns if self.categories else None,
            markers=self.markers,
            fill=self.fill_values()[columns] if impute else None,
            levels=levels if self.categories else None,
            categories=self.categories,
            left_out=self.left_out,
        )


def encoded(encoding: Inputs, X: Array) -> Array:
    """Plain numbers stay as they are, with no copy."""
    return X if encoding.fill is None and not encoding.categories else encoding.features(X)


def measurements(X: Array, encoding: Inputs) -> Array:
    """Encoded rows with their categories at zero, as words say nothing about the rows' order."""
    return np.where(encoding.is_numeric, X, 0) if encoding.categories else X


def _category_of(cells: list[Any], name: str, is_declared: bool) -> Category | None:
    """None for a column of numbers."""
    present = [cell for cell in cells if not is_absent(cell)]
    if present and all(isinstance(cell, bool | np.bool_) for cell in present):
        return assign_codes(["False", "True"])
    words = set(map(str, present))
    if is_declared:
        require(words, f"column {quote(name)} has no values")
    elif not words or 2 * sum(map(is_number, words)) > len(words):
        return None
    else:
        advice = "drop it, or make it a category with astype('category')"
        require(len(words) <= FEW_WORDS, f"column {quote(name)} holds {len(words):,} different words; {advice}")
    limits.enforce(len(words), limits.CATEGORY_VALUES, f"values in the category {quote(name)}")
    return assign_codes(words)


def _numbers_of(cells: list[Any], name: str) -> Array:
    values = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            values[row] = np.nan if is_absent(cell) else float(cell)
        except (TypeError, ValueError):
            raise CellError(row, name, f"{quote(cell)} is not a number") from None
    return values


def coded_frame(frame: Any) -> CodedTable | None:
    """None unless it is a DataFrame with some column that is not of a number type."""
    if not (hasattr(frame, "columns") and hasattr(frame, "dtypes")):
        return None
    types = [str(dtype).lower() for dtype in frame.dtypes]
    if all(map(_NUMBER_TYPE.match, types)):
        return None
    X, categories = np.empty(frame.shape), {}
    for column, (name, type_name) in enumerate(zip(map(str, frame.columns), types, strict=True)):
        if type_name.startswith(("date", "time", "period", "duration")):
            raise TskEdgeError(f"column {quote(name)} holds times; drop it, or turn it into numbers")
        cells = getattr(frame, "iloc", frame)[:, column].to_list()
        is_declared = type_name.startswith(("categor", "enum", "dictionary"))
        category = None if _NUMBER_TYPE.match(type_name) else _category_of(cells, name, is_declared)
        if category is None:
            X[:, column] = _numbers_of(cells, name)
        else:
            categories[column] = category
            X[:, column] = category_codes([None if is_absent(cell) else str(cell) for cell in cells], category, name)
    is_named = all(isinstance(name, str) for name in frame.columns)
    return CodedTable(X, tuple(map(str, frame.columns)) if is_named else None, categories)
