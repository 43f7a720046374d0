"""An estimator's parameters. Each is declared once, with its default, its text and the values that it may take."""

import inspect
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
from typing_extensions import dataclass_transform

from tsk_edge.errors import require

Class = TypeVar("Class", bound=type)
_LARGEST = 1e30  # training is in float32


class Allowed(NamedTuple):
    wording: str
    holds: Callable[[Any], object]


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


def parameter(default: Any, text: str, *allowed: Allowed) -> Any:
    """It may take any of `allowed`. A subclass can give it another default, with or without another text."""
    return field(default=default, metadata={"text": text, "allowed": allowed})


def _declarations(cls: Any, name: str) -> list[Any]:
    """The class's own first, and then its ancestors'."""
    owners = [ancestor for ancestor in cls.__mro__ if name in vars(ancestor).get("__dataclass_fields__", ())]
    found = [owner.__dataclass_fields__[name].metadata for owner in owners if name in inspect.get_annotations(owner)]
    return list(filter(None, found))


def _with_parameters(cls: Class, kw_only: bool) -> Class:
    lines = [inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
    for each in fields(dataclass(eq=False, repr=False, kw_only=kw_only)(cls)):
        lines.append(f"{each.name} : {inspect.formatannotation(each.type)}, default={each.default!r}")
        lines.append(f"    {_declarations(cls, each.name)[0]['text']}")
    cls.__doc__ = "\n".join(lines)
    return cls


@dataclass_transform(eq_default=False, kw_only_default=True)
def with_parameters(cls: Class) -> Class:
    """Make a class's fields, inherited ones too, its keyword arguments, and list them in its docstring for help()."""
    return _with_parameters(cls, kw_only=True)


@dataclass_transform(eq_default=False)
def with_positional_parameters(cls: Class) -> Class:
    return _with_parameters(cls, kw_only=False)


def check_parameters(estimator: Any) -> None:
    for name, value in estimator.get_params(deep=False).items():
        for allowed in filter(None, (declared["allowed"] for declared in _declarations(type(estimator), name))):
            wording = " or ".join(choice.wording for choice in allowed)
            require(
                any(choice.holds(value) for choice in allowed), f"{name} must be {wording}, not {reprlib.repr(value)}"
            )
