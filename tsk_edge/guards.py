"""What every entry point that computes runs under."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any, ParamSpec, TypeVar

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


@contextmanager
def _defaults_of(torch: Any) -> Iterator[None]:
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False):
            yield
    finally:
        torch.set_default_dtype(dtype)


def _torch_defaults() -> Any:
    """The caller's own networks may need another default type, or inference mode. This never imports torch."""
    torch = sys.modules.get("torch")
    is_changed = torch and (torch.get_default_dtype() != torch.float32 or torch.is_inference_mode_enabled())
    return _defaults_of(torch) if is_changed else nullcontext()


def guarded(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Under NumPy's and torch's defaults, and with torch's want of memory as a MemoryError.

    Other libraries call np.seterr(all="raise") on import, and memberships underflow by design.
    """

    @wraps(function)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            with np.errstate(all="warn", under="ignore"), _torch_defaults():
                return function(*arguments, **keywords)
        except RuntimeError as error:
            if any(words in str(error) for words in _OUT_OF_MEMORY):
                raise MemoryError("there is not enough memory for this model on this data") from None
            raise

    return run
