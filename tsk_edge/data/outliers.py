"""Tells slips of typing and a logger's marks for "missing" from a rare regime, whose values are just as far out.

An outlier lies beyond a wide gap in its column, and nothing else in its row bears it out.
"""

from collections.abc import Iterator

import numpy as np

from tsk_edge.data.dataset import Dataset
from tsk_edge.data.table import Note
from tsk_edge.data.tasks import Task
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.wording import counted, value_text

_TAIL_SHARE, _FEWEST_ROWS = 0.1, 10
_TAIL_LENGTHS = 5  # a gap is wider than this many of the tail before it, so that a long tail has none
_CHANCE = 0.05  # below which rows are not taken to be alike by luck
_MOST_WITNESSES, _MOST_NAMED = 256, 3

Cells = tuple[Array, int]  # rows, and their column


def _beyond_gaps(values: Array) -> list[Array]:
    """The rows beyond each wide gap at the upper end, up to the next gap."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    n_tail = int(_TAIL_SHARE * len(order))
    if len(order) < _FEWEST_ROWS or values[order[n_tail]] == values[order[-1 - n_tail]]:  # a rare flag has no gap
        return []
    tail_rows = order[-1 - n_tail :]
    tail, bulk_start = values[tail_rows].astype(np.float64), values[order[n_tail]]
    is_wide = np.diff(tail) > np.maximum(tail[:-1] - bulk_start, _TAIL_LENGTHS * (tail[:-1] - tail[0]))
    return np.split(tail_rows, np.flatnonzero(is_wide) + 1)[1:]


def _far_cells(X: Array) -> Iterator[Cells]:
    n_tail = int(_TAIL_SHARE * len(X))
    ranks = [0, n_tail, len(X) - 1 - n_tail, len(X) - 1]
    for columns in row_chunks(X.shape[1], len(X)):
        least, low, high, most = np.partition(X[:, columns], ranks, axis=0)[ranks].astype(np.float64)
        has_no_room_for_a_gap = np.maximum(most - high, low - least) <= high - low
        for column in columns.start + np.flatnonzero(~has_no_room_for_a_gap):
            for sign in (1, -1):
                yield from ((rows, column) for rows in _beyond_gaps(sign * X[:, column]))


def _chances(witnesses: Array, rows: Array) -> Array:
    """For each column, about how likely random rows are to lie as near to one of its ends, or to each other."""
    least, most, n_rows = witnesses[rows].min(axis=0), witnesses[rows].max(axis=0), len(rows)
    is_above, is_below = witnesses >= least, witnesses <= most
    at_an_end = 2 * np.minimum(is_above.mean(axis=0), is_below.mean(axis=0)) ** n_rows
    together = n_rows * (is_above & is_below).mean(axis=0) ** (n_rows - 1)
    return np.where(np.isnan(least), 1, np.minimum(at_an_end, together))


def _find_outliers(X: Array, classes: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        far = list(_far_cells(X))
    is_far, is_outlier = np.zeros(X.shape, bool), np.zeros(X.shape, bool)
    if not far:
        return is_outlier
    for rows, column in far:
        is_far[rows, column] = True
    witnesses = X[:, -_MOST_WITNESSES:]
    if classes.any():
        witnesses = np.column_stack([witnesses, classes])
    for rows, column in far:
        # The same number in another column is the same mark, and no support.
        values = X[rows, column, None]
        lone = rows[~(is_far[rows] & (X[rows] != values)).any(axis=1)]
        if len(lone):
            is_other = (witnesses[rows] != values).any(axis=0)
            is_outlier[lone, column] = not (_chances(witnesses, rows)[is_other] * is_other.sum() < _CHANCE).any()
    return is_outlier


def outliers_and_ends(X: Array, y: Array, task: Task) -> tuple[Array, Array]:
    """A mask of the outliers, and each column's least and greatest other value. Amounts in y are the last columns."""
    amounts = task.amounts(y)
    X = np.column_stack([X, amounts]) if amounts.size else X
    is_outlier = _find_outliers(X, task.classes(y))
    counts = ~is_outlier & ~np.isnan(X)
    least, most = X.min(axis=0, where=counts, initial=np.inf), X.max(axis=0, where=counts, initial=-np.inf)
    return is_outlier, np.array([least, most])


def warn_of_outliers(data: Dataset, note: Note) -> None:
    """Of a dataset as it was read, whose every row has a target."""
    data = data.take(~data.is_fault) if data.is_fault.any() else data
    numeric = [column for column in range(data.X.shape[1]) if column not in data.categories]
    is_outlier, ends = outliers_and_ends(data.X[:, numeric], data.y, data.task)
    columns = [*(data.X[:, column] for column in numeric), *data.task.amounts(data.y).T]
    in_table = [*(data.features[column].place for column in numeric), *data.target_places]
    affected = np.flatnonzero(is_outlier.any(axis=0))
    for column in affected[:_MOST_NAMED]:
        first, *others = np.flatnonzero(is_outlier[:, column]).tolist()
        value, (least, most) = value_text(columns[column][first]), ends[:, column]
        problem = (
            f"{value}{f' and {len(others):,} more are' if others else ' is'} far from the other values, "
            f"{value_text(least)} to {value_text(most)}; correct it or, if it means missing, give --missing {value}"
        )
        note(f"Warning: {data.table.error_at(data.places[first], in_table[column], problem)}")
    if len(affected) > _MOST_NAMED:
        note(f"Warning: there are such values in {counted(len(affected) - _MOST_NAMED, 'more column')}")
