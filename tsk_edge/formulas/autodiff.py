"""The gradient of any formula, in NumPy, as explanations must work without torch. This is reverse-mode autograd."""

from collections.abc import Callable

import numpy as np

from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.formulas.ops import Ops, Symbol, Value

_TINY = 1e-300  # keeps the slope of a root finite at 0

# From an operation's result and operands, its slope along each operand that can vary.
_SLOPES: dict[str, Callable[..., tuple[Value, ...]]] = {
    "add": lambda result, a, b: (1.0, 1.0),
    "subtract": lambda result, a, b: (1.0, -1.0),
    "multiply": lambda result, a, b: (b, a),
    "divide": lambda result, a, b: (1 / b, -result / b),
    "exp": lambda result, x: (result,),
    "one_minus_exp": lambda result, x: (-np.exp(x),),
    "log": lambda result, x: (1 / x,),
    "power": lambda result, x, exponent: (exponent * result / np.maximum(x, _TINY),),
    "at_least": lambda result, x, floor: (x > floor,),
    "whole_part": lambda result, x: (0.0,),
    "sum": lambda result, x: (1.0,),
    "mean": lambda result, x: (1 / x.shape[-1],),
    "max": lambda result, x: ((x == result) / NUMPY.sum(x == result),),
    "min": lambda result, x: ((x == result) / NUMPY.sum(x == result),),
}


def _contents(operands: tuple[Value, ...]) -> list[Value]:
    return [operand.content if isinstance(operand, Symbol) else operand for operand in operands]


class _Tape(Ops):
    """Computes as NumPy does, and remembers each step."""

    def __init__(self) -> None:
        self.steps: list[tuple[str, tuple[Value, ...], Symbol]] = []

    def apply(self, operation: str, *operands: Value) -> Symbol:
        result = Symbol(self, NUMPY.apply(operation, *_contents(operands)))
        self.steps.append((operation, operands, result))
        return result


def _shaped_like(gradient: Value, values: Value) -> Value:
    """A reduced value acts through every place of the last axis, and so gathers their gradients."""
    return NUMPY.sum(gradient) if values.shape[-1] == 1 else np.broadcast_to(gradient, values.shape)


def gradient_of(formula: Callable[[Ops, Value], Value], x: Value) -> Value:
    """The slope along each entry of `x` of a formula that reduces the last axis."""
    tape = _Tape()
    start = Symbol(tape, x)
    end = formula(tape, start)
    gradients = {end: np.ones_like(end.content)}
    for operation, operands, result in reversed(tape.steps):
        upstream = gradients.pop(result)
        slopes = _SLOPES[operation](result.content, *_contents(operands))
        for operand, slope in zip(operands, slopes, strict=False):
            if isinstance(operand, Symbol):
                gradients[operand] = gradients.get(operand, 0) + _shaped_like(upstream * slope, operand.content)
    return gradients[start]
