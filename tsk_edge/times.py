"""A column of dates as numbers in the same order."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from tsk_edge.errors import TskEdgeError, needs_extra, quote, without_warnings
from tsk_edge.rulebase.arrays import Array

_SAMPLED = 300
_FIRST_OF_THREE = re.compile(r"(\d\d?)[-/.]\d\d?[-/.]\d")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:. ]*([ap]m)?", re.I)


def _seconds(cells: Sequence[str], day_first: bool) -> Array:
    with needs_extra("train"):
        from dateutil.parser import parse

    seconds = {}
    for cell in dict.fromkeys(cells):
        try:
            with without_warnings():  # of time zones that it does not know
                seconds[cell] = parse(cell, dayfirst=day_first).timestamp()
        except (ValueError, OverflowError, OSError):
            raise TskEdgeError(f"{quote(cell)} is neither a number nor a date") from None
    return np.array([seconds[cell] for cell in cells])


def _file_order(cells: Sequence[str]) -> Array:
    """Equal neighbours are at one time."""
    return np.cumsum([0, *(cell != before for before, cell in pairwise(cells))])


def times_if_in_order(cells: Sequence[str]) -> Array | None:
    """Judged by some rows, as parsing a million dates takes a minute."""
    stride = max(2, len(cells) // _SAMPLED)
    sample = [cell for start in range(0, len(cells), stride) for cell in cells[start : start + 2]]  # with neighbours
    for day_first in (False, True):
        steps = np.diff(_seconds(sample, day_first))
        if (steps >= 0).all() or (steps <= 0).all():
            return _file_order(cells) * (-1 if steps.sum() < 0 else 1)
    return None


def _is_day_first(cells: Sequence[str]) -> bool:
    return any(int(match[1]) > 12 for match in map(_FIRST_OF_THREE.match, set(cells)) if match)


def seconds_of(cells: Sequence[str]) -> Array:
    """Where the steps between times matter. NumPy reads ISO dates, which is far faster and needs no extra."""
    with suppress(ValueError), without_warnings():
        return np.array(cells, "datetime64[us]").astype(np.int64) / 1e6
    return _seconds(cells, _is_day_first(cells))


def times_of(cells: Sequence[str]) -> Array:
    if (times := times_if_in_order(cells)) is not None:
        return times
    if _TIME_OF_DAY.fullmatch(cells[0]):  # it starts again at midnight, so only the file knows the order
        return _file_order(cells)
    return _seconds(cells, _is_day_first(cells))
