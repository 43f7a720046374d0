"""Notices validation rows in other units than the training rows, as a Pipeline's steps leave them."""

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.inputs import RANGE_MARGIN

_FAR = 10  # training ranges; later periods drift, but not that far
_OTHER_SPREAD, _ROWS_FOR_A_SPREAD = 4, 10


def _is_scaled(X: Array) -> bool:
    """As scikit-learn's scalers leave columns: centred, or with 1 as their largest size."""
    is_centred = np.minimum(np.abs(X.mean(axis=0)), np.abs(np.median(X, axis=0))) < 1e-5
    return bool((is_centred | np.isclose(np.abs(X).max(axis=0), 1)).mean() > 0.5)


def check_same_units(X: Array, X_val: Array) -> None:
    if not (varies := np.ptp(X, axis=0) > 0).any():
        return
    X, X_val = X[:, varies], X_val[:, varies]
    ranges_outside = np.abs((np.median(X_val, axis=0) - X.min(axis=0)) / np.ptp(X, axis=0) - 0.5) - 0.5
    is_scaled = _is_scaled(X)  # or else it is more likely drift
    differs = (ranges_outside > RANGE_MARGIN) & is_scaled
    if len(X_val) >= _ROWS_FOR_A_SPREAD and is_scaled:  # raw values may well lie inside the scaled range
        spreads = np.sort([np.subtract(*np.percentile(rows, [90, 10], axis=0)) for rows in (X, X_val)], axis=0)
        differs |= (spreads[0] > 0) & (spreads[1] > _OTHER_SPREAD * spreads[0])
    require(
        differs.mean() < 0.5 and ranges_outside.max() < _FAR,
        "X_val is not in the units of X. A Pipeline does not pass it through its steps: give the Pipeline "
        "transform_input=['X_val'], or leave the scaler out, as the model scales its input itself",
    )
