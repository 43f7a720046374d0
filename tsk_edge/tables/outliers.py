"""Names the wild values in a training table, which are usually slips of typing or a logger's mark for "missing"."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tsk_edge.rulebase.arrays import Array
from tsk_edge.tables.table import Table
from tsk_edge.wording import counted, value_text

_GAP = 10  # from a wild value to the nearest other, in widths of all the others
_WILD_SHARE, _FEWEST_ROWS, _MOST_NAMED = 0.1, 10, 3


def _tame_ends(values: Array) -> tuple[float, float]:
    """The least and the greatest value that no wide gap parts from the bulk. A long tail has no such gap."""
    values = np.sort(values[~np.isnan(values)])
    n_tail = int(_WILD_SHARE * len(values))
    if len(values) < _FEWEST_ROWS or values[n_tail] == values[-1 - n_tail]:  # a rare flag is no outlier
        return -np.inf, np.inf
    return -_tame_end(-values[::-1][n_tail:], n_tail), _tame_end(values[n_tail:], n_tail)


def _tame_end(rising: Array, n_tail: int) -> float:
    tail = rising[-1 - n_tail :]
    is_last = np.append(np.diff(tail) > _GAP * (tail[:-1] - rising[0]), True)
    return float(tail[is_last.argmax()])


def warn_of_outliers(
    table: Table, columns: Mapping[int, Array], places: Sequence[int], note: Callable[[str], None]
) -> None:
    warnings = []
    for column, values in columns.items():
        with np.errstate(over="ignore"):
            least, most = _tame_ends(values)
        if len(wild := np.flatnonzero((values < least) | (values > most))):
            value, others = value_text(values[wild[0]]), f" and {len(wild) - 1:,} more are" if len(wild) > 1 else " is"
            problem = (
                f"{value}{others} far from the other values, {value_text(least)} to {value_text(most)}; "
                f"correct it or, if it means missing, give --missing {value}"
            )
            warnings.append(f"Warning: {table.error_at(places[wild[0]], column, problem)}")
    for warning in warnings[:_MOST_NAMED]:
        note(warning)
    if len(warnings) > _MOST_NAMED:
        note(f"Warning: there are such values in {counted(len(warnings) - _MOST_NAMED, 'more column')}")
