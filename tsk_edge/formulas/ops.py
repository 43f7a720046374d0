"""The few array operations that formulas are written in. A back end is one `apply` that carries them out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

Value = Any  # an array, a tensor or a Symbol, whichever the back end works on
TINY = 1e-30  # added to a divisor, so that zero over zero is zero


class Ops(ABC):
    """All that a formula may use besides + - * /. Reductions run over the last axis, and keep it with length 1."""

    @abstractmethod
    def apply(self, operation: str, *operands: Value) -> Value:
        """Carry out the operation of that name. Operands are values or Python numbers."""

    def exp(self, x: Value) -> Value:
        return self.apply("exp", x)

    def one_minus_exp(self, x: Value) -> Value:
        """1 - exp(x), which some back ends can work out without cancelling."""
        return self.apply("one_minus_exp", x)

    def log(self, x: Value) -> Value:
        """For x above 0."""
        return self.apply("log", x)

    def power(self, x: Value, exponent: float) -> Value:
        """For x from 0, and an exponent above 0."""
        return self.apply("power", x, exponent)

    def at_least(self, x: Value, floor: float) -> Value:
        return self.apply("at_least", x, floor)

    def whole_part(self, x: Value) -> Value:
        """For x from 0 to 30,000, which any C int holds."""
        return self.apply("whole_part", x)

    def held(self, x: Value) -> Value:
        """x itself, but training passes no gradient through it."""
        return x

    def sum(self, x: Value) -> Value:
        return self.apply("sum", x)

    def mean(self, x: Value) -> Value:
        return self.apply("mean", x)

    def max(self, x: Value) -> Value:
        return self.apply("max", x)

    def min(self, x: Value) -> Value:
        return self.apply("min", x)

    def softmax(self, x: Value) -> Value:
        powers = self.exp(x - self.max(x))
        return powers / self.sum(powers)

    # These are for rules that people write, whose gradients only torch takes.

    def constant(self, values: Any, like: Value) -> Value:
        """A NumPy array, as a value of the same type as `like`."""
        return self.apply("constant", values, like)

    def at_most(self, x: Value, ceiling: float) -> Value:
        return self.apply("at_most", x, ceiling)

    def larger(self, a: Value, b: Value) -> Value:
        return self.apply("larger", a, b)

    def smaller(self, a: Value, b: Value) -> Value:
        return self.apply("smaller", a, b)

    def if_positive(self, x: Value, then: Value, otherwise: Value) -> Value:
        """Both must be finite, whichever is taken. One of them may be a number."""
        return self.apply("if_positive", x, then, otherwise)

    def entry(self, x: Value, place: int) -> Value:
        """Along the last axis, which it keeps with length 1."""
        return self.apply("entry", x, place)

    # The rest is for the statistics of a window, which need no gradient.

    def absolute(self, x: Value) -> Value:
        return self.apply("absolute", x)

    def square(self, x: Value) -> Value:
        return self.apply("square", x)

    def within(self, x: Value, limit: float) -> Value:
        """x, stopped at the limit on either side of 0."""
        return self.apply("within", x, limit)

    def differences(self, x: Value) -> Value:
        """Between neighbours along the last axis, which becomes one shorter."""
        return self.apply("differences", x)

    def hypot(self, a: Value, b: Value) -> Value:
        return self.apply("sqrt", self.square(a) + self.square(b))

    def ratio(self, a: Value, b: Value) -> Value:
        """For b from 0. Nothing over nothing is 0."""
        return a / (b + TINY)


@dataclass(frozen=True, eq=False)
class Symbol:
    """A value for back ends that record a formula. Arithmetic on it goes to their `apply` too."""

    ops: Ops
    content: Any  # whatever the back end knows the value by, such as a node's name

    def __add__(self, other: Value) -> Value:
        return self.ops.apply("add", self, other)

    def __radd__(self, other: Value) -> Value:
        return self.ops.apply("add", other, self)

    def __sub__(self, other: Value) -> Value:
        return self.ops.apply("subtract", self, other)

    def __rsub__(self, other: Value) -> Value:
        return self.ops.apply("subtract", other, self)

    def __mul__(self, other: Value) -> Value:
        return self.ops.apply("multiply", self, other)

    def __rmul__(self, other: Value) -> Value:
        return self.ops.apply("multiply", other, self)

    def __truediv__(self, other: Value) -> Value:
        return self.ops.apply("divide", self, other)

    def __rtruediv__(self, other: Value) -> Value:
        return self.ops.apply("divide", other, self)

    def __neg__(self) -> Value:
        return self.ops.apply("multiply", -1.0, self)
