"""Single values: as numbers or category codes, and whether the model has an answer for them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, listing, quote
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.names import OTHER_WORDS, Category, code_finder

_IMPUTING = "--impute median or impute='median' (not for signals)"


class CellError(TskEdgeError):
    """A value that the model cannot take. Rows count from 0."""

    def __init__(self, row: int, column: str, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        return f"row {self.row}, column {quote(self.column)}: {self.problem}"


def unknown_word(word: object, category: Category) -> str:
    return f"{quote(word)} is not one of {listing(list(category.values()))}"


def category_codes(values: Sequence[Any], category: Category, column: str) -> Array:
    """Codes for a category's words. Codes, None and NaN pass through."""
    find, result = code_finder(category), np.empty(len(values))
    for row, value in enumerate(values):
        code = None if value is None else find(str(value))
        if code is None and isinstance(value, str | bool | np.bool_) and (code := find(OTHER_WORDS)) is None:
            raise CellError(row, column, unknown_word(value, category))
        result[row] = as_number(value, row, column) if code is None else code
    return result


def is_absent(value: Any) -> bool:
    """None, NaN or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, float) and value != value)


def as_number(value: Any, row: int, column: str) -> float:
    if is_absent(value):
        return np.nan
    try:
        if not isinstance(value, str | bytes | complex | np.complexfloating | np.datetime64 | np.ndarray):
            return float(value)
    except OverflowError:
        return np.inf
    except (TypeError, ValueError):
        pass
    raise CellError(row, column, f"{quote(value)} is not a number")


def check_cells(X: Array, inputs: Inputs, dtype: Any = np.float64, first_row: int = 0) -> None:
    for error in cell_errors(X, inputs, dtype, first_row):
        raise error


def cell_errors(X: Array, inputs: Inputs, dtype: Any = np.float64, first_row: int = 0) -> Iterator[CellError]:
    """The first cell of each row for which the model has no answer once X is narrowed to `dtype`."""
    for rows in row_chunks(*X.shape):
        with np.errstate(all="ignore"):
            narrow = X[rows].astype(dtype, copy=False)
        missing, unknown = np.isnan(narrow), np.zeros(narrow.shape, bool)
        if inputs.markers:
            missing[:, inputs.sources] |= inputs.is_missing(narrow[:, inputs.sources])
        for column, words in inputs.categories.items():
            unknown[:, column] = ~(np.isin(narrow[:, column], list(words)) | missing[:, column])
        bad = (np.isinf(narrow) | unknown | (missing & ~inputs.fills_column)) & inputs.is_read
        for row in np.unique(np.flatnonzero(bad) // X.shape[1]).tolist():
            column = int(bad[row].argmax())
            value = X[rows][row, column]
            if missing[row, column]:
                shown = "NaN" if np.isnan(value) else f"{value:g}"
                problem = f"the value is missing ({shown}); fill it in, or train with {_IMPUTING}"
            elif unknown[row, column]:
                problem = f"{value:g} is not the code of one of {listing(list(inputs.categories[column].values()))}"
            else:
                problem = "the value is infinite" if np.isinf(value) else f"{value:g} is too large for {narrow.dtype}"
            yield CellError(first_row + rows.start + row, inputs.column_names[column], problem)
