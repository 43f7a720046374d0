"""The values that an estimator's parameters may take."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

_LARGEST = 1e30  # training is in float32


class Allowed(NamedTuple):
    wording: str
    holds: Callable[[Any], object]


Table = dict[str, list[Allowed]]  # a parameter may take any of its entries


def whole(least: int, most: int = 10**9) -> Allowed:
    def holds(value: Any) -> bool:
        return isinstance(value, int | np.integer) and type(value) is not bool and bool(least <= value <= most)

    return Allowed(f"a whole number from {least} to {most:,}", holds)


def number(wording: str, in_range: Callable[[Any], bool]) -> Allowed:
    def holds(value: Any) -> bool:
        is_number = isinstance(value, Real) and type(value) is not bool
        return is_number and bool(abs(value) <= _LARGEST) and in_range(value)

    return Allowed(wording, holds)


def one_of(*choices: str | None) -> Allowed:
    return Allowed(" or ".join(map(repr, choices)), lambda value: isinstance(value, str | None) and value in choices)


def instance(wording: str, *types: type) -> Allowed:
    return Allowed(wording, lambda value: isinstance(value, types))


SEED = Allowed("a whole number from 0", whole(0, 2**128).holds)
FLAG = instance("True or False", bool, np.bool_)
POSITIVE = number("above 0, up to 1e30", lambda value: value > 0)
NOT_NEGATIVE = number("from 0 to 1e30", lambda value: value >= 0)
SHARE = number("above 0 and at most 1", lambda value: 0 < value <= 1)
SPREAD = number("from 0.001 to 1000", lambda value: 1e-3 <= value <= 1e3)
NONE, AUTO = one_of(None), one_of("auto")
