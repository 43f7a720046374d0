"""How the rows of a table hang together, as far as their values show."""

import numpy as np

from tsk_edge.rulebase.arrays import Array, row_chunks

_FINGERPRINT_VALUES = 20
_MOVING_SHARE = 0.2
_FEWEST_ROWS, _SAMPLE_ROWS, _SAMPLE_FEATURES = 40, 20_000, 256


def first_target(y: Array) -> Array:
    return y if y.ndim == 1 else y[:, 0]


def originals(z: Array) -> Array:
    """For each row, a number that it shares with its copies, which must not end up on both sides of a split.

    Equal rows are copies only where a column has so many values that chance would not repeat a whole row. Among
    a few settings or categories, they are the same case seen again, as new data will show it too.
    """
    direction = np.random.default_rng(0).standard_normal(z.shape[1])
    fingerprints = np.concatenate([z[rows] @ direction for rows in row_chunks(*z.shape)])
    _, first_rows, numbers = np.unique(fingerprints, return_index=True, return_inverse=True)
    if len(first_rows) < len(z):
        distinct = z[first_rows[:1000]]
        n_values = max(len(np.unique(column)) for column in distinct.T)
        if n_values > max(_FINGERPRINT_VALUES, len(distinct) / 20) and len(first_rows) ** 2 > len(z):
            return numbers
    return np.arange(len(z))


def neighbour_likeness(z: Array, y: Array, classify: bool, groups: Array | None = None) -> float:
    """About how well the median feature correlates with its value in the row before: 0 for rows in random order.

    A table that is merely sorted, by a feature or by the target, gets 0 too. With `groups`, only neighbours from
    different groups count.
    """
    sample, y = z[:_SAMPLE_ROWS, :_SAMPLE_FEATURES].astype(np.float64), first_target(y)[:_SAMPLE_ROWS]
    if len(y) < _FEWEST_ROWS or not (classify or _wanders(np.diff(y.astype(np.float64)))):
        return 0.0
    _, classes = np.unique(y if classify else np.zeros(len(y)), return_inverse=True)
    order = np.argsort(classes, kind="stable")  # rows of one class resemble each other anyway, so each is judged apart
    sample, classes = sample[order], classes[order]
    is_counted = classes[1:] == classes[:-1]
    n_free_rows = np.count_nonzero(is_counted)  # one for each row, less one for each class
    if groups is not None:
        is_counted &= np.diff(groups[:_SAMPLE_ROWS][order]) != 0
    steps = np.diff(sample, axis=0)[is_counted]
    is_flag = ((sample == sample.min(axis=0)) | (sample == sample.max(axis=0))).all(axis=0)
    judged = _wanders(steps) & ~is_flag
    if len(steps) < _FEWEST_ROWS / 2 or not judged.any():
        return 0.0
    by_class = np.split(sample[:, judged], np.flatnonzero(np.diff(classes)) + 1)
    variances = sum(len(rows) * rows.var(axis=0) for rows in by_class) / n_free_rows
    return float(1 - np.median((steps[:, judged] ** 2).mean(axis=0) / (2 * variances)))


def keeps_moving(z: Array) -> bool:
    """Whether most features change from row to row, as readings do and the settings of an experiment do not."""
    sample = z[:_SAMPLE_ROWS, :_SAMPLE_FEATURES]
    shares = (sample[1:] != sample[:-1]).mean(axis=0)
    return bool(np.median(shares[shares > 0]) > _MOVING_SHARE)


def _wanders(steps: Array) -> Array:
    return np.logical_and((steps > 0).any(axis=0), (steps < 0).any(axis=0))
