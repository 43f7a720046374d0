"""The values that an estimator's parameters may take."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np


class Allowed(NamedTuple):
    wording: str
    holds: Callable[[Any], object]


Table = dict[str, list[Allowed]]  # a parameter may take any of its entries


def whole(least: int) -> Allowed:
    def holds(value: Any) -> bool:
        return isinstance(value, int | np.integer) and type(value) is not bool and bool(value >= least)

    return Allowed(f"a whole number from {least}", holds)


def number(wording: str, in_range: Callable[[Any], bool]) -> Allowed:
    def holds(value: Any) -> bool:
        return isinstance(value, Real) and type(value) is not bool and math.isfinite(value) and in_range(value)

    return Allowed(wording, holds)


def one_of(*choices: str | None) -> Allowed:
    return Allowed(" or ".join(map(repr, choices)), lambda value: isinstance(value, str | None) and value in choices)


def instance(wording: str, *types: type) -> Allowed:
    return Allowed(wording, lambda value: isinstance(value, types))


FLAG = instance("True or False", bool, np.bool_)
POSITIVE = number("a positive number", lambda value: value > 0)
NOT_NEGATIVE = number("0 or more", lambda value: value >= 0)
SHARE = number("above 0 and at most 1", lambda value: 0 < value <= 1)
SPREAD = number("from 0.001 to 1000", lambda value: 1e-3 <= value <= 1e3)
NONE, AUTO = one_of(None), one_of("auto")
