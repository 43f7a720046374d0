"""A column's role, and the signs in its name and values that it is an index, an ID or a time.

A model would learn the table's order from such a column.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from tsk_edge.rulebase.arrays import Array
from tsk_edge.times import is_time_name

FEATURE, CATEGORY = "feature", "category"  # what a model reads
ROW_INDEX, ID, TIME, COUNTER, UNUSED = "row index", "ID", "time", "counter", "unused"  # what is left out

_INDEX_NAME = re.compile(r"(.*[_ .])?(idx|index|row|no\.?|nr|#)", re.I)
_COUNTER_NAME = re.compile(
    r"(.*[_ .])?(sample|obs|observation|case|record|reading|entry|line|frame|step|tick|seq|count|counter|num|number)",
    re.I,
)
_ID_NAME = re.compile(
    r"(?i:(.*[_ .-])?(id|s/?n|imei|uuid)|id[_ .-].*|.*serial([_ .-]?(no\.?|nr|num|number))?)|.*[a-z]I[Dd]"
)
_DEVICE_NAME = re.compile(
    r"(device|sensor|unit|node|board|machine|station|logger|meter|source|batch|lot)([_ .-]?(name|no\.?|nr|number))?",
    re.I,
)
_SUBJECT_NAME = re.compile(
    r"(subject|patient|participant|person|user|recording|session)[_ .]?(id|no\.?|nr|#|number)?", re.I
)
_PERIOD_NAME = re.compile(
    r"(recording|session|file|run|trial|take|test|experiment|cycle|day|week|month|year|date)([_ .]?(id|no\.?|nr))?",
    re.I,
)
_UNIT = r"pct|percent|%|°\w?|deg_?[cf]?|[kmg]?hz|rpm|ppm|[km]?ohms?|db|[mk]?pa|m?bar|psi|[nuµmck]m|[mk][gvaw]|ml"
_NAME_WITH_UNIT = re.compile(rf"({_UNIT})|.*[_ ./(\[]({_UNIT}|[cfkvawmg])[)\]]?", re.I)
_NUMBERED_WORD = re.compile(r"(\D+)(\d{1,18})")
_UNIX_SECONDS = (0.9e9, 2.2e9)  # the years 1998 to 2039
_DAY_SERIALS = ((25_000, 60_000), (719_000, 750_000), (2_440_000, 2_470_000))  # Excel's, MATLAB's and Julian days
_MANY, _MOST_DAYS, _FIRST_ROWS = 10, 7300, 100


class Column(NamedTuple):
    place: int  # in its table
    name: str
    label: str  # for messages
    role: str
    reason: str = ""
    asked: str = ""  # by the user: "keep", "category", "drop", "group" or "time"
    values: Array = np.empty(0)  # only of one that is left out: numbers, or words as objects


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


def has_unit(name: str) -> bool:
    """As "valve_pct" and "Load (kg)" have. Units of time do not count."""
    return bool(_NAME_WITH_UNIT.fullmatch(name))


def names_a_period(name: str) -> bool:
    """Such as a recording or a day, whose values follow one another on the same machine."""
    return bool(_PERIOD_NAME.fullmatch(name))


def names_a_source(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_ID_NAME, _SUBJECT_NAME, _DEVICE_NAME))


class Guess(NamedTuple):
    role: str
    is_sure: bool  # or a measurement could have such values too, as an even sweep has


def plain_measurements(numbers: Array) -> Array:
    """A quick look at all columns, as a wide table has thousands. Only its name can give one of these another role.

    Their values go up and down, some are small, and some are fractions or repeat.
    """
    rises, falls, first = numbers[1:] > numbers[:-1], numbers[1:] < numbers[:-1], np.sort(numbers[:_FIRST_ROWS], axis=0)
    goes_both_ways = np.minimum(rises.sum(axis=0), falls.sum(axis=0)) > len(numbers) / 5
    is_no_count = (np.floor(first) < first).any(axis=0) | (first[1:] == first[:-1]).any(axis=0)
    return goes_both_ways & (first[0] < 1000) & is_no_count


def role_of_numbers(name: str, values: Array) -> Guess | None:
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
        return Guess(ROW_INDEX if is_distinct else ID, is_sure=True)
    if n_distinct < _MANY:
        return None
    rises = (steps >= 0).mean() >= 0.9  # it may start again for each recording
    if is_time_name(name) and (is_in_order or rises):
        return Guess(TIME, is_sure=True)
    if _is_clock(values, is_in_order):
        return Guess(TIME, is_sure=is_time_name(name) or (rises and not has_unit(name)))
    tick = np.median(steps)
    is_steady = is_in_order and tick != 0 and np.isclose(steps, tick, rtol=0.02, atol=0).mean() >= 0.8
    mean_gap = np.ptp(values) / len(values)
    counts_up = is_steady or (is_in_order and mean_gap < _MANY) or (len(values) >= 3 * _MANY and mean_gap < 1.2)
    if is_whole and is_distinct and counts_up:
        return Guess(ROW_INDEX, is_sure=bool(_COUNTER_NAME.fullmatch(name)))
    if is_steady and is_distinct and (values[0] == 0 or np.isclose(values[0], tick, rtol=0.02, atol=0)):
        return Guess(TIME, is_sure=False)  # a stopwatch
    # Sorted ages start elsewhere, and doses have fewer levels.
    starts_as_ids = values[0] >= 100 or (values[0] in (0, 1) and n_distinct >= 2 * _MANY)
    return Guess(ID, is_sure=False) if is_whole and starts_as_ids and np.isin(steps, (0, 1)).all() else None


def role_without_target(name: str, values: Array, files: Array | None = None) -> str | None:
    """Of numbers that a detector must not watch, as all later values or those of another unit would be anomalies."""
    is_known = ~np.isnan(values)
    values, files = values[is_known], None if files is None else files[is_known]
    n_distinct, steps, is_whole = len(np.unique(values)), np.diff(values), not (values % 1).any()
    comes_in_runs = np.count_nonzero(steps) < n_distinct <= max(1, len(values) / 4)
    takes_turns = 1 < n_distinct < len(values) / 4 and (values[n_distinct:] == values[:-n_distinct]).all()
    if is_whole and (_ID_NAME.fullmatch(name) or _SUBJECT_NAME.fullmatch(name)):
        return ID
    if is_whole and (comes_in_runs or takes_turns) and (names_a_source(name) or could_be_serials(name, values)):
        return ID
    if is_whole and comes_in_runs and (names_a_period(name) or _INDEX_NAME.fullmatch(name)):
        return ID
    steps = steps if files is None else steps[files[1:] == files[:-1]]  # each file may count for itself
    is_in_order = (steps >= 0).all() or (steps <= 0).all()
    if np.count_nonzero(steps) >= _MANY and (is_in_order or (is_whole and (steps == 1).mean() > 0.9)):
        return COUNTER
    return None


def could_be_serials(name: str, values: Array) -> bool:
    """Long whole numbers that repeat, and are neither round nor close together as years are."""
    values = values[~np.isnan(values)]
    if not len(values) or values.min() < 1000 or (values % 1).any() or not (values % 5).any() or has_unit(name):
        return False
    distinct = np.unique(values)
    is_sparse = np.ptp(distinct) > 3 * len(distinct) or names_a_source(name)
    return 4 <= len(distinct) <= len(values) / 4 and bool(is_sparse)


def is_restarting_clock(name: str, values: Array, begins_anew: Array) -> bool:
    """It rises, and falls back to its start. The hour of the day does so too, but always after as many rows."""
    steps = np.diff(values)
    restarts = np.flatnonzero(steps < 0) + 1
    if not (steps > 0).any() or len(restarts) > len(values) / 5 or np.isnan(steps).mean() > 0.1:
        return False
    if is_time_name(name):
        return True
    tick, typical = np.median(steps[steps > 0]), np.nanquantile(steps[steps >= 0], [0.1, 0.9])
    if not len(restarts) or typical[0] < tick / 2 or typical[1] > 2 * tick:
        return False
    if begins_anew[restarts].all():
        return True
    returns_to_start = (values[restarts] <= np.nanmin(values) + 2 * tick).all()
    return bool(returns_to_start and len(restarts) > 2 and np.ptp(values[restarts - 1]) > 2 * tick)


def are_ids(name: str, words: Collection[str]) -> bool:
    """Of a column's distinct words: by its name, or as they are one stem with many numbers, such as P01 to P20."""
    if len(words) >= 3 and _ID_NAME.fullmatch(name):
        return True
    matches = [match for match in map(_NUMBERED_WORD.fullmatch, words) if match]
    has_one_stem = len(matches) == len(words) and len({match[1] for match in matches}) == 1
    if _SUBJECT_NAME.fullmatch(name):
        return len(words) >= (3 if has_one_stem else _MANY / 2)
    numbers = [int(match[2]) for match in matches]  # those of grades such as C20 to C65 have wide gaps
    if has_one_stem and len(words) >= 4 and min(len(match[2]) for match in matches) >= 5:  # serial numbers
        return True
    return has_one_stem and len(words) >= _MANY and max(numbers) - min(numbers) < 2 * len(words)
