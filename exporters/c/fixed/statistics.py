"""A window's statistics in integers, from their formulas.

Each value knows what its integer stands for and how large that can be, so the shifts that prevent an overflow are
worked out here, and constant factors cost nothing. library/fixed_signals.c magnifies the samples to 15 bits.
"""

import math
from typing import Any, NamedTuple

from tsk_edge.errors import require
from tsk_edge.exporters.c.costs import Tally
from tsk_edge.exporters.c.fixed.numbers import FINE, ONE, factors
from tsk_edge.exporters.c.interface import MOST
from tsk_edge.exporters.c.ops import INDEX
from tsk_edge.formulas.ops import Ops, Symbol, Value
from tsk_edge.formulas.statistics import Formula

_LIMIT = MOST + 1
_COMBINATIONS = {"add": "({} + {})", "subtract": "({} - {})", "larger": "larger({}, {})", "hypot": "length_of({}, {})"}
_CANNOT = "fixed point cannot do a statistic that"


class Integer(NamedTuple):
    """It stands for `unit` times the expression, and more is pending on a value that runs along the samples."""

    text: str
    unit: float
    bound: float  # of the expression's size
    is_amplitude: bool = False  # it counts in the channel's steps; along the samples, it is still magnified
    deviations: int = 0  # by how many of the channel's it is still to be divided
    length: int = 1
    work: tuple[str, ...] = ()  # its items of costs.csv
    differenced: "Integer | None" = None  # a part of it that is there for two neighbouring samples

    def then(self, text: str, item: str = "operation", **changes: Any) -> "Integer":
        return self._replace(text=text.replace("{}", self.text), work=(*self.work, item), **changes)

    def at_most(self, bound: float) -> "Integer":
        bits = math.ceil(math.log2(self.bound / bound))
        if bits <= 0:
            return self
        rounded = "({} >> 1)" if bits == 1 else f"((({{}} >> {bits - 1}) + 1) >> 1)"  # a larger constant takes longer
        return self.then(rounded, unit=self.unit * 2**bits, bound=self.bound / 2**bits)

    def in_units_of(self, unit: float) -> "Integer":
        factor = self.unit / unit
        changes: dict[str, Any] = {"unit": unit, "bound": min(self.bound * factor, _LIMIT)}
        if math.isclose(factor, 1):
            return self
        if math.isclose(factor, round(factor)) and self.bound * factor <= _LIMIT:
            return self.then(f"({{}} * {round(factor)})", **changes)
        return self.then(f"times({{}}, {factors(factor)})", "times", **changes)

    def over(self, divisor: str, unit: float = 1.0) -> "Integer":
        """As a ratio, which counts in about ONEs."""
        bits = round(math.log2(self.unit / unit * ONE))
        return self.then(
            f"quotient({{}}, {divisor}, {bits})", "quotient", unit=self.unit / unit / 2**bits, bound=_LIMIT
        )


def _following(x: Integer) -> Integer:
    """The same for the next sample, whose work has been done."""
    return x._replace(text=x.text.replace(INDEX, f"{INDEX} + 1"), work=())


class _FixedOps(Ops):
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.statements: list[str] = []

    def finished(self, x: Integer) -> str:
        for item in x.work:
            self.tally.add(f"fixed window {item}", x.length)
            self.tally.add("fixed window call" if item != "operation" else "fixed window inline", n_inline=1)
        return x.text.replace(INDEX, "j")

    def _add_loop(self, name: str, term: Integer) -> None:
        """Of the two sides of a difference, one is known from the turn before."""
        lines, carried = [f"int32_t {name} = 0;", "{", "    long j = 0;"], term.differenced
        if carried is None:
            lines += [f"    do {name} += {self.finished(term)};", f"    while (++j < {term.length});"]
        else:
            later = _following(carried).text
            term = term._replace(text=term.text.replace(later, "now").replace(carried.text, "before"))
            lines += [f"    int32_t before = {carried.text.replace(INDEX, 'j')};", "    do {"]
            lines += [f"        const int32_t now = {later.replace(INDEX, 'j')};"]
            lines += [f"        {name} += {self.finished(term)};", "        before = now;"]
            lines += [f"    }} while (++j < {term.length});"]
        self.statements.append("\n    ".join([*lines, "}"]))

    def _summed(self, x: Integer, divisor: int) -> Integer:
        require(not (x.is_amplitude and x.deviations), f"{_CANNOT} multiplies centred samples by standard ones")
        name, term = f"sum{len(self.statements) + 1}", x.at_most(_LIMIT / x.length)
        self._add_loop(name, term)
        self.tally.add("fixed window loop", x.length, n_inline=1)
        total = Integer(name, term.unit / divisor, term.bound * x.length, x.is_amplitude)
        if x.is_amplitude:  # it is made as large as can be, and then loses the magnification
            gain = 2 ** math.floor(math.log2(_LIMIT / total.bound))
            return total.then(f"({{}} * {gain} >> channel->doublings)", unit=2 * total.unit / gain, bound=_LIMIT)
        divisors = ["channel->variance"] * (x.deviations // 2) + ["channel->deviation"] * (x.deviations % 2)
        for earlier in divisors[:-1]:
            total = total.then(f"quotient({{}}, {earlier}, 29)", "quotient", unit=total.unit / 2**29)
        return total.over(divisors[-1]) if divisors else total

    def _product(self, a: Integer, b: Integer, text: str = "({} * {})") -> Integer:
        require(not (a.is_amplitude and b.is_amplitude), f"{_CANNOT} multiplies two amplitudes")
        if a.bound * b.bound > _LIMIT:
            a, b = a.at_most(ONE), b.at_most(ONE)
        work = (*a.work, *(b.work if b != a else ()), "operation")
        pending = a.is_amplitude or b.is_amplitude, a.deviations + b.deviations, max(a.length, b.length)
        return Integer(text.format(a.text, b.text), a.unit * b.unit, a.bound * b.bound, *pending, work, a.differenced)

    def _combined(self, operation: str, a: Integer, b: Integer) -> Integer:
        is_alike = (a.is_amplitude, a.deviations, a.length) == (b.is_amplitude, b.deviations, b.length)
        require(is_alike, f"{_CANNOT} joins values of different kinds")
        a, b = (x.in_units_of(max(a.unit, b.unit)).at_most(_LIMIT / 2) for x in (a, b))
        a, b = (x.in_units_of(max(a.unit, b.unit)) for x in (a, b))
        text, item = _COMBINATIONS[operation].format(a.text, b.text), "hypot" if operation == "hypot" else "operation"
        return a._replace(text=text, bound=a.bound + b.bound, work=(*a.work, *b.work, item))

    def _integer(self, operation: str, x: Integer, other: Value = None) -> Integer:
        if operation in ("sum", "mean"):
            return self._summed(x, x.length if operation == "mean" else 1)
        if operation == "absolute":
            return x.then("size_of({})")
        if operation == "square":
            return self._product(x, x, "squared({})")
        if operation == "differences":
            earlier = x._replace(length=x.length - 1)
            return self._combined("subtract", _following(earlier), earlier)._replace(differenced=earlier)
        if operation == "within" and x.deviations == 1:
            return x.in_units_of(other).then("clipped({}, channel->deviation)", "within", bound=ONE)
        if isinstance(other, Integer) and operation == "multiply":
            return self._product(x, other)
        if isinstance(other, Integer) and operation == "ratio" and x.is_amplitude >= other.is_amplitude:
            ratio = x._replace(work=(*x.work, *other.work)).over(other.text, other.unit)
            return ratio._replace(is_amplitude=x.is_amplitude != other.is_amplitude)
        if isinstance(other, Integer) and operation in _COMBINATIONS:
            return self._combined(operation, x, other)
        require(operation in ("multiply", "divide") and not isinstance(other, Integer), f"{_CANNOT} needs {operation}")
        factor = other if operation == "multiply" else 1 / other
        return (x if factor > 0 else x.then("(-{})"))._replace(unit=x.unit * abs(factor))

    def apply(self, operation: str, *operands: Value) -> Symbol:
        contents = [operand.content if isinstance(operand, Symbol) else operand for operand in operands]
        if not isinstance(contents[0], Integer):
            require(operation == "multiply", f"{_CANNOT} needs {operation} of a number")
            contents.reverse()
        return Symbol(self, self._integer(operation, *contents))

    def hypot(self, a: Value, b: Value) -> Value:
        return self.apply("hypot", a, b)

    def ratio(self, a: Value, b: Value) -> Value:
        return self.apply("ratio", a, b)


class _FixedChannel:
    def __init__(self, ops: _FixedOps, length: int) -> None:
        def level(text: str, *work: str) -> Symbol:
            return Symbol(ops, Integer(text, 1 / FINE, ONE * FINE, is_amplitude=True, work=("operation", *work)))

        samples = Integer(
            f"doubled(x[({INDEX}) * N_CHANNELS], channel)", 0.5, 2 * ONE, length=length, work=("centred",)
        )
        time = Integer(f"(2 * (int32_t)({INDEX}) - {length - 1})", 0.5, length, length=length, work=("operation",))
        self.length, self.time = length, Symbol(ops, time)
        self.centred = Symbol(ops, samples._replace(is_amplitude=True))
        self.standard = Symbol(ops, samples._replace(deviations=1))
        self.minimum, self.maximum = level("(channel->least * FINE)"), level("(channel->most * FINE)")
        self.mean = level("channel->mean")
        self.deviation = level("amplitude(channel, channel->deviation)")


def statistic_code(formula: Formula, length: int, tally: Tally) -> tuple[list[str], Integer]:
    """The statements that come first, and the result, for the samples `x` of a `channel`."""
    ops = _FixedOps(tally)
    result = formula(ops, _FixedChannel(ops, length)).content
    tally.add("fixed one statistic", 1, n_inline=1)
    return ops.statements, result._replace(text=ops.finished(result))
