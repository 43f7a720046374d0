"""From what users pass to a model's raw rows, which are windows where its front end cuts any."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.front_end.cutter import Cutter, context_of
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.rows import Rows, as_array, as_matrix
from tsk_edge.rulebase.values import CellError, check_cells

if TYPE_CHECKING:
    from tsk_edge.rulebase.rule_base import RuleBase


def _is_list_of_windows(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and (hasattr(X[0], "columns") or as_array(X[0]).ndim == 2)


def as_windows(X: Any, channels: Inputs, framing: Framing, dtype: Any = np.float64) -> Array:
    """Windows x samples x channels. A table of samples is cut as a stream would be."""
    shape = framing.length, channels.n_columns
    if _is_list_of_windows(X):
        windows = [as_matrix(window, channels) for window in X]
        require(all(window.shape == shape for window in windows), f"each window must have {framing.length:,} samples")
        return np.stack(windows)
    if getattr(X, "ndim", None) == 3:
        X = np.asarray(X)
        require(
            X.shape[1:] == shape,
            f"the model takes windows of {shape[0]:,} samples x {shape[1]:,} channels, got {X.shape[1:]}",
        )
        require(X.dtype.kind in "fiub", f"expected numbers, got {X.dtype}")
        return X
    samples = as_matrix(X, channels)
    check_cells(samples, channels, dtype)
    framing.require_enough(len(samples))
    cuts = list(Cutter(framing, channels.n_columns).feed(samples, context_of(X, framing, channels.column_names)))
    require(cuts, f"a window needs {framing.length:,} samples in a row, and no recording has as many without a gap")
    return cuts[0].windows if len(cuts) == 1 else np.concatenate([cut.windows for cut in cuts])


def check_raw_cells(X: Array, inputs: Inputs, dtype: Any = np.float64, first_row: int = 0) -> None:
    """`check_cells`, for windows too."""
    if X.ndim == 2:
        return check_cells(X, inputs, dtype, first_row)
    for rows in row_chunks(len(X), X.shape[1] * X.shape[2]):
        try:
            check_cells(X[rows].reshape(-1, X.shape[2]), inputs, dtype)
        except CellError as error:
            window, sample = divmod(error.row, X.shape[1])
            place = f"window {first_row + rows.start + window}, sample {sample}, column {quote(error.column)}"
            raise TskEdgeError(f"{place}: {error.problem}") from None


def checked_windows(X: Any, channels: Inputs, framing: Framing) -> Array:
    windows = as_windows(X, channels, framing)
    check_raw_cells(windows, channels)
    return windows


def checked_raw_rows(X: Any, rule_base: "RuleBase") -> Array:
    if rule_base.framing is not None:
        return checked_windows(X, rule_base.raw_inputs, rule_base.framing)
    matrix = as_matrix(X, rule_base.raw_inputs)
    check_cells(matrix, rule_base.raw_inputs)
    return matrix


def raw_chunks(X: Any, rule_base: "RuleBase", dtype: Any) -> tuple[int, Iterator[tuple[slice, Array]]]:
    """The number of raw rows, and a few of them at a time, unchecked, so that memory stays flat."""
    cells = rule_base.row_size + rule_base.outputs.size
    if rule_base.framing is None:
        table = Rows(X, rule_base.raw_inputs)
        n_rows, chunks = len(table), table.chunks(cells)
    else:
        windows = as_windows(X, rule_base.raw_inputs, rule_base.framing, dtype)
        n_rows, chunks = len(windows), ((rows, windows[rows]) for rows in row_chunks(len(windows), cells))
    return n_rows, ((rows, matrix) for rows, matrix in chunks if len(matrix))
