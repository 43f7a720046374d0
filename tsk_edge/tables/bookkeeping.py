"""Columns that say which row this is, or when it was taken. A model would learn the table's order from them."""

import re
from collections.abc import Collection

import numpy as np

from tsk_edge.rulebase.arrays import Array

ROW_INDEX, ID, TIME = "row index", "ID", "time"

_INDEX_NAME = re.compile(r"(.*[_ .])?(idx|index|row|no\.?|nr|#)", re.I)
_ID_NAME = re.compile(r"(?i:(.*[_ .-])?id|id[_ .-].*)|.*[a-z]I[Dd]")
_SUBJECT_NAME = re.compile(
    r"(subject|patient|participant|person|user|recording|session)[_ .]?(id|no\.?|nr|#|number)?", re.I
)
_TIME_NAME = re.compile(
    r"((?-i:t)|ts|(unix[_ ]?|date[_ ]?)?time([_ ]?stamp)?|date|epoch)([_ ]?[(\[]?(s|ms|us|sec|utc)[)\]]?)?", re.I
)
_NUMBERED_WORD = re.compile(r"(\D+)(\d{1,18})")
_UNIX_SECONDS = (0.9e9, 2.2e9)  # the years 1998 to 2039
_DAY_SERIALS = ((25_000, 60_000), (719_000, 750_000), (2_440_000, 2_470_000))  # Excel's, MATLAB's and Julian days
_MANY, _MOST_DAYS = 10, 7300


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(name))


def _is_clock(values: Array, is_in_order: bool) -> bool:
    """Salaries and frequencies have the same sizes, but are in no order or spread over more than twenty years."""
    least, most = values.min(), values.max()
    for unit in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] <= least / unit and most / unit <= _UNIX_SECONDS[1]:
            return bool((most - least) / unit < _MOST_DAYS * 86_400)
    if least > 19_000_000 and most < 21_000_000:  # 20240131
        return bool(np.isin(values // 100 % 100, range(1, 13)).all() and np.isin(values % 100, range(1, 32)).all())
    is_year = least >= 1900 and most <= 2100 and np.isin(np.diff(values), (0, 1)).all()
    is_day = most - least < _MOST_DAYS and any(low <= least and most <= high for low, high in _DAY_SERIALS)
    return bool(is_in_order and (is_day or is_year))


def role_of_numbers(name: str, values: Array) -> str | None:
    """None for a measurement."""
    values = values[~np.isnan(values)]
    n_distinct, steps = len(np.unique(values)), np.diff(values)
    if n_distinct < 3:
        return None
    is_whole, is_distinct = (values == np.round(values)).all(), n_distinct == len(values)
    is_in_order = bool((steps >= 0).all() or (steps <= 0).all())
    if is_whole and (
        _ID_NAME.fullmatch(name) or _SUBJECT_NAME.fullmatch(name) or (is_distinct and _INDEX_NAME.fullmatch(name))
    ):
        return ROW_INDEX if is_distinct else ID
    if n_distinct < _MANY:
        return None
    rises = (steps >= 0).mean() >= 0.9  # it may start again for each recording
    if _is_clock(values, is_in_order) or (is_time_name(name) and (is_in_order or rises)):
        return TIME
    tick = np.median(steps)
    is_steady = is_in_order and tick != 0 and np.isclose(steps, tick, rtol=0.02, atol=0).mean() >= 0.8
    mean_gap = np.ptp(values) / len(values)
    counts_up = is_steady or (is_in_order and mean_gap < _MANY) or (len(values) >= 3 * _MANY and mean_gap < 1.2)
    if is_whole and is_distinct and counts_up:
        return ROW_INDEX
    if is_steady and is_distinct and (values[0] == 0 or np.isclose(values[0], tick, rtol=0.02, atol=0)):
        return TIME  # a stopwatch
    # Sorted ages start elsewhere, and doses have fewer levels.
    starts_as_ids = values[0] >= 100 or (values[0] in (0, 1) and n_distinct >= 2 * _MANY)
    return ID if is_whole and starts_as_ids and np.isin(steps, (0, 1)).all() else None


def are_ids(name: str, words: Collection[str]) -> bool:
    """Of a column's distinct words: by its name, or as they are one stem with many numbers, such as P01 to P20."""
    if len(words) >= 3 and _ID_NAME.fullmatch(name):
        return True
    matches = [match for match in map(_NUMBERED_WORD.fullmatch, words) if match]
    has_one_stem = len(matches) == len(words) and len({match[1] for match in matches}) == 1
    if _SUBJECT_NAME.fullmatch(name):
        return len(words) >= (3 if has_one_stem else _MANY / 2)
    numbers = [int(match[2]) for match in matches]  # those of grades such as C20 to C65 have wide gaps
    return has_one_stem and len(words) >= _MANY and max(numbers) - min(numbers) < 2 * len(words)
