"""Formulas in NumPy."""

from collections.abc import Callable

import numpy as np

from tsk_edge.formulas.ops import Ops, Value

_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "exp": np.exp,
    "one_minus_exp": lambda x: -np.expm1(x),
    "log": np.log,
    "power": np.power,
    "at_least": np.maximum,
    "whole_part": np.floor,
    "sum": lambda x: x.sum(axis=-1, keepdims=True),
    "mean": lambda x: x.mean(axis=-1, keepdims=True),
    "max": lambda x: x.max(axis=-1, keepdims=True),
    "min": lambda x: x.min(axis=-1, keepdims=True),
    "absolute": np.abs,
    "square": np.square,
    "sqrt": np.sqrt,
    "within": lambda x, limit: np.clip(x, -limit, limit),
    "differences": np.diff,
    "larger": np.maximum,
    "smaller": np.minimum,
    "constant": lambda values, like: np.asarray(values, like.dtype),
    "at_most": np.minimum,
    "if_positive": lambda x, then, otherwise: np.where(x > 0, then, otherwise),
    "entry": lambda x, place: x[..., place : place + 1],
}


class NumpyOps(Ops):
    def apply(self, operation: str, *operands: Value) -> Value:
        return _FUNCTIONS[operation](*operands)


NUMPY = NumpyOps()
