"""The sampling rate that a column of times shows, where their unit is evident."""

import re

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array

RATE_TOLERANCE = 0.05  # sensors of one type differ by that much
_IN_A_SECOND = {"s|secs?|seconds": 1.0, "ms|msec|millis(econds)?": 1e3, "[uµ]s|usec|micros(econds)?": 1e6, "ns": 1e9}
_UNIX_SECONDS = 0.9e9, 2.2e9
_ROUND_ENOUGH = 1e-3


def named_unit(name: str) -> float | None:
    """How many of a column's units make a second, where its name says so, as "time_ms" and "Time (s)" do."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return next((size for unit, size in _IN_A_SECOND.items() if any(re.fullmatch(unit, word) for word in words)), None)


def _unit(name: str, times: Array, step: float, are_dates: bool) -> float | None:
    if are_dates:
        return 1.0
    if size := named_unit(name):
        return size
    for size in _IN_A_SECOND.values():
        if _UNIX_SECONDS[0] <= np.nanmin(times) / size <= _UNIX_SECONDS[1] and (size == 1 or step / size > 1e-7):
            return size
    return 1.0 if step < 1 and name.lower() in ("time", "t", "elapsed") else None


def rounded_rate(rate: float) -> float:
    return float(round(rate) if abs(rate - round(rate)) <= _ROUND_ENOUGH * rate else f"{rate:.6g}")


def rate_shown(name: str, times: Array, step: float, are_dates: bool) -> float | None:
    """`step` is the mean one between samples, without gaps."""
    size = _unit(name, times, step, are_dates) if step > 0 else None
    return None if size is None or not 1e-9 <= size / step <= 1e12 else rounded_rate(size / step)


def are_one_rate(one: float, other: float) -> bool:
    return abs(one - other) <= RATE_TOLERANCE * other


def require_the_rate(rate: float | None, expected: float | None, source: str, whose: str) -> None:
    """Either may be unknown."""
    if rate is not None and expected is not None:
        problem = f"{source}: the sampling rate is {rate:g} Hz, not the {expected:g} Hz of {whose}; resample it"
        require(are_one_rate(rate, expected), problem)
