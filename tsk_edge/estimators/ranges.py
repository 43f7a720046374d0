"""Ranges that outliers and heavy tails do not stretch."""

from dataclasses import replace

import numpy as np

from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.inputs import RANGE_MARGIN

_TAIL = 0.01  # the share of rows at either end that may be outliers
_FENCE = 0.5  # how far a range may pass the rest of the rows, in their width


def usual_range(values: Array, fence: float = _FENCE) -> Array:
    """2 x columns: each column's least and greatest value, or a fence where those lie beyond it."""
    n_rows, ends = len(values), []
    n_tail = min(max(1, int(_TAIL * n_rows)), (n_rows - 1) // 2)
    ranks = [0, n_tail, n_rows - 1 - n_tail, n_rows - 1]
    for columns in row_chunks(values.shape[1], n_rows):
        least, low, high, most = np.partition(values[:, columns], ranks, axis=0)[ranks].astype(np.float64)
        room = np.where(high > low, fence * (high - low), np.inf)  # a rare flag is no outlier
        ends.append([np.maximum(least, low - room), np.minimum(most, high + room)])
    return np.concatenate(ends, axis=1)


def robust_inputs(X: Array) -> Inputs:
    """Values stop where the predictor would call them out of range."""
    return replace(Inputs.fit(usual_range(X)), reach=RANGE_MARGIN)
