"""What every entry point that computes runs under."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_OUT_OF_MEMORY = (
    "can't allocate memory",
    "not enough memory",
    "out of memory",
    "bad_alloc",
    "Failed to allocate memory",
)


def guarded(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Under NumPy's default handling of errors, and with torch's want of memory as a MemoryError.

    Other libraries call np.seterr(all="raise") on import, and memberships underflow by design.
    """

    @wraps(function)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            with np.errstate(all="warn", under="ignore"):
                return function(*arguments, **keywords)
        except RuntimeError as error:
            if any(words in str(error) for words in _OUT_OF_MEMORY):
                raise MemoryError("there is not enough memory for this model on this data") from None
            raise

    return run
