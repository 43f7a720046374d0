"""Dates and times as seconds. A time without a zone is taken as UTC, so that no machine's own zone counts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsk_edge.errors import TskEdgeError, quote, without_warnings

Array = NDArray[Any]
DATE_ORDERS = {"mdy": "month, day, year", "dmy": "day, month, year", "ymd": "year, month, day"}
_SAMPLED = 300
_THREE_NUMBERS = re.compile(r"(\d{4}|\d\d?)[-/._ ](\d\d?)[-/._ ](\d{4}|\d\d?)(?![\d:])")
_ISO_START = re.compile(r"\d{4}-\d\d")
_CLOCK = re.compile(r"[T_ ,-]*(\d\d?)[-:._ ]?(\d\d)(?:[-:._ ]?(\d\d)([.,]\d+)?)?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:. ]*([ap]m)?", re.I)
_TIME_NAME = re.compile(
    r"((?-i:t)|ts|(unix[_ ]?|date[_ ]?)?time([_ ]?stamp)?|date|epoch"
    r"|elapsed([_ ]?time)?|uptime|stopwatch|millis|micros)"
    r"([_ ]?[(\[]?(s|ms|us|ns|sec|utc)[)\]]?)?",
    re.I,
)


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(name))


def _day(numbers: tuple[str, ...], order: str) -> datetime | None:
    """None if they are no date in this order. A long year in front is always followed by its month."""
    parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    year = int(parts["y"]) + (0 if len(parts["y"]) == 4 else 2000 if int(parts["y"]) < 69 else 1900)  # as POSIX has it
    try:
        return datetime(year, int(parts["m"]), int(parts["d"]))
    except ValueError:
        return None


def date_order(cells: Sequence[str]) -> str | None:
    """Of those under which all cells are dates, the one in which they run most evenly. None if they do not tell."""
    written = [match.groups() for match in map(_THREE_NUMBERS.match, cells) if match]
    written, disorder = list(dict.fromkeys(written)), {}
    for order in DATE_ORDERS if any(len(numbers[0]) < 4 for numbers in written) else ():
        days = [_day(numbers, order) for numbers in written]
        if all(days):
            numbers = np.array(days, "datetime64[D]").astype(int)
            steps, spaces = np.diff(numbers), np.diff(np.unique(numbers))
            unevenness = spaces.max() / np.median(spaces) if len(spaces) else 1
            disorder[order] = min((steps < 0).sum(), (steps > 0).sum()) > 0, unevenness, np.ptp(numbers)
    best = sorted(disorder, key=disorder.__getitem__)
    return None if not best or (best[1:] and disorder[best[0]] == disorder[best[1]]) else best[0]


def _in_iso_form(cell: str, order: str | None) -> str:
    if (match := _THREE_NUMBERS.match(cell)) is None:
        return cell.replace("_", " ")
    day = next(filter(None, (_day(match.groups(), each) for each in ([order] if order else DATE_ORDERS))), None)
    if day is None:
        raise TskEdgeError(f"{quote(cell)} is not a date" + (f" in the order {DATE_ORDERS[order]}" if order else ""))
    rest = cell[match.end() :]
    if clock := _CLOCK.fullmatch(rest):
        rest = f"{clock[1]:0>2}:{clock[2]}:{clock[3] or '00'}{(clock[4] or '').replace(',', '.')}"
    return f"{day.date()} {rest.lstrip('T_ ')}".rstrip()


def _parsed(text: str) -> float:
    from dateutil.parser import parse

    try:
        moment = parse(text, default=datetime(2000, 1, 1), tzinfos=lambda name, offset: offset or 0)
        return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
    except (ValueError, OverflowError):
        raise TskEdgeError(f"{quote(text)} is neither a number nor a date") from None


def _iso_seconds(texts: Sequence[str]) -> Array | None:
    """NumPy is far faster than dateutil."""
    with suppress(ValueError), without_warnings():
        if all(map(_ISO_START.match, texts)):
            return np.array(texts, "datetime64[us]").astype(np.int64) / 1e6
    return None


def seconds_of(cells: Sequence[str], order: str | None) -> Array:
    if (found := _iso_seconds(cells)) is not None:
        return found
    texts = [_in_iso_form(cell, order) for cell in cells]
    if (found := _iso_seconds(texts)) is not None:
        return found
    seconds = {text: _parsed(text) for text in dict.fromkeys(texts)}
    return np.array([seconds[text] for text in texts])


def as_seconds(values: Any, order: str | None = None) -> Array:
    """From a column in memory. Numbers stay in their own unit, and what is missing is NaN."""
    array = np.asarray(values)
    if array.dtype.kind in "mM":
        return (array - np.zeros((), array.dtype)) / np.timedelta64(1, "s")
    with suppress(TypeError, ValueError):
        return array.astype(np.float64)
    cells = np.array(list(map(str, array)))
    is_given, seconds = ~np.isin(cells, ["", "None", "nan", "NaT", "<NA>"]), np.full(len(cells), np.nan)
    given = cells[is_given].tolist()
    seconds[is_given] = seconds_of(given, order or date_order(given))
    return seconds


def _file_order(cells: Sequence[str]) -> Array:
    """Equal neighbours are at one time."""
    return np.cumsum([0, *(cell != before for before, cell in pairwise(cells))])


def times_if_in_order(cells: Sequence[str]) -> Array | None:
    """Numbers in the same order. It is judged by some rows, as dateutil takes a minute for a million."""
    stride = max(2, len(cells) // _SAMPLED)
    sample = [cell for start in range(0, len(cells), stride) for cell in cells[start : start + 2]]  # with neighbours
    steps = np.diff(seconds_of(sample, date_order(sample)))
    if (steps >= 0).all() or (steps <= 0).all():
        return _file_order(cells) * (-1 if steps.sum() < 0 else 1)
    return None


def times_of(cells: Sequence[str]) -> Array:
    if (times := times_if_in_order(cells)) is not None:
        return times
    if _TIME_OF_DAY.fullmatch(cells[0]):  # it starts again at midnight, so only the file knows the order
        return _file_order(cells)
    return seconds_of(cells, date_order(cells))
