"""Whether a row of numbers names the columns, as wavelengths and numbered channels do."""

import numpy as np

from tsk_edge.tables.cells import Numbers, is_number, plain_value
from tsk_edge.tables.columns import NUMBER, TEXT, Columns
from tsk_edge.tables.sample import Row

_JUDGED_COLUMNS = 50
_FEWEST_ROWS, _ROWS_FOR_A_RANGE = 3, 8
_SOME, _MANY = 5, 8  # numbers in order, beyond which chance is no explanation


def _values(cells: list[str]) -> list[float]:
    return [value for value in map(plain_value, cells) if value is not None and abs(value) < 1e300]


def _is_in_order(values: list[float]) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_evenly_spaced(values: list[float]) -> bool:
    """Three numbers count only if they are large, as years are."""
    steps = np.diff(values)
    is_long = len(values) > 3 or (len(values) == 3 and values[0] >= 100)
    return is_long and steps[0] != 0 and bool(np.allclose(steps, np.median(steps), rtol=0.1, atol=0))


def _is_unlike(cell: str, column: list[str], is_channel: bool) -> bool:
    """A number far outside its column's range, or a whole one above fractions that is a channel's or just outside."""
    [value], values = _values([cell]), _values(column) or [0.0]
    if cell.isdecimal() and sum(not other.lstrip("+-").isdecimal() for other in column) >= 0.8 * len(column):
        return is_channel or not min(values) <= value <= max(values)
    width = max(values) - min(values)
    return len(values) >= _ROWS_FOR_A_RANGE and not min(values) - width <= value <= max(values) + width


def _has_a_name(row: Row, columns: Columns) -> bool:
    """A word above numbers or dates, or a word of its own above words that repeat."""
    repeats = any(
        kind == TEXT and 0 < 2 * len(set(cells)) <= len(cells)
        for kind, cells in zip(columns.kinds, columns.cells, strict=True)
    )
    _, words = columns.values_and_words(row.cells)
    return bool(words) or repeats


def _counts_from_zero(row: Row, below: list[Row]) -> bool | None:
    """As pandas names the columns that have no names, after an index column with none at all."""
    cells = row.cells[0 if row.cells[0] else 1 : row.width]
    if len(cells) < 2 or cells != [str(n) for n in range(len(cells))]:
        return False
    if len(cells) >= _SOME or not row.cells[0]:
        return True
    return False if all(cell.isdecimal() or not cell for other in below for cell in other.cells) else None


def numbers_are_names(row: Row, below: list[Row], numbers: Numbers) -> bool | None:
    """None where only the user can tell."""
    if (counts := _counts_from_zero(row, below)) is not False or len(below) < _FEWEST_ROWS:
        return counts
    columns = Columns(below, numbers)
    judged = [c for c, cell in enumerate(row.cells[: columns.width]) if columns.kinds[c] == NUMBER and is_number(cell)]
    judged = [c for c in judged[:_JUDGED_COLUMNS] if _values([row.cells[c]])]
    values = _values([row.cells[c] for c in judged])
    if len(set(values)) < max(2, len(values) / 2) or columns.shared_words(row, below):
        return False
    others = [
        _values([other.cells[c] for c in judged]) for other in below[:_ROWS_FOR_A_RANGE] if other.width > judged[-1]
    ]
    is_in_order, is_even = _is_in_order(values), _is_evenly_spaced(values) and not any(map(_is_evenly_spaced, others))
    are_channels = values in (list(range(len(values))), list(range(1, len(values) + 1)))
    is_unlike = 2 * sum(_is_unlike(row.cells[c], columns.cells[c], are_channels) for c in judged) > len(judged)
    has_a_name = _has_a_name(row, columns)
    if is_in_order and is_unlike and (has_a_name or len(values) >= _SOME):
        return True
    if is_even and (has_a_name or len(values) >= _MANY):
        return True
    if is_in_order and has_a_name and len(values) >= _MANY and not any(map(_is_in_order, others)):
        return True
    return None if is_unlike or is_even or (is_in_order and has_a_name) else False
