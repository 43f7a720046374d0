"""Formulas as float C. Arithmetic becomes an expression, and each reduction a loop before it."""

from typing import NamedTuple

from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.c.text import C_TYPES, c_number
from tsk_edge.formulas.ops import Ops, Symbol, Value

INDEX = "{j}"  # stands for the place along the last axis, until a loop fills it in
_LONG_SUM = 256  # float would lose too much over more terms than these
_OF_LIBM = {"float64 power": ["exp2"], "float64 log": ["log2"], "float64 distance": ["exp2", "log2"]}

# For each operation, its C and its items of costs.csv. The functions are in library/.
_ARITHMETIC = {
    "add": ("({} + {})", ("add",)),
    "subtract": ("({} - {})", ("add",)),
    "multiply": ("({} * {})", ("multiply",)),
    "divide": ("({} / {})", ("divide",)),
}
_FOR_RULES = _ARITHMETIC | {
    "exp": ("exponential({})", ("multiply", "power", "compare")),
    "one_minus_exp": ("(1 - exponential({}))", ("multiply", "power", "compare", "add")),
    "log": ("logarithm({})", ("log", "multiply")),
    "power": ("exponential(logarithm({}) * {})", ("log", "multiply", "multiply", "multiply", "power", "compare")),
    "at_least": ("larger({}, {})", ("compare",)),
    "larger": ("larger({}, {})", ("compare",)),
    "smaller": ("smaller({}, {})", ("compare",)),
    "at_most": ("smaller({}, {})", ("compare",)),
    "if_positive": ("({} > 0 ? {} : {})", ("compare",)),
    "whole_part": ("(real)(int){}", ("add",)),
}
_FOR_SIGNALS = _ARITHMETIC | {
    "absolute": ("fabs{f}({})", ()),
    "square": ("squared({})", ("multiply",)),
    "sqrt": ("sqrt{f}({})", ("root",)),
    "within": ("limited({}, {})", ("compare", "compare")),
    "larger": ("higher({}, {})", ("compare",)),
    "smaller": ("lower({}, {})", ("compare",)),
}


def sum_type(length: int, dtype: str) -> str:
    return "float64" if length > _LONG_SUM else dtype


def spend(source: Source, runs: float, work: str, dtype: str | None = None) -> None:
    """`work` lists operations on numbers of this type, by default that of the rules."""
    if runs:
        items = [f"{dtype or source.dialect.types['arithmetic']} {item}" for item in work.split()]
        source.spend(runs, *items)
        source.spend(0, *(routine for item in items for routine in _OF_LIBM.get(item, ())))


def spend_on_sum(source: Source, runs: float, length: int, dtype: str) -> str:
    """For so many terms in sums of this length. Returns their C type."""
    wide = sum_type(length, dtype)
    spend(source, runs, "add" if wide == dtype else "widen add", wide)
    return C_TYPES[wide]


class Code(NamedTuple):
    text: str
    length: int = 1  # of the last axis
    work: tuple[str, ...] = ()  # for one value


class FloatOps(Ops):
    """Records one formula, which runs so many times for an answer."""

    def __init__(self, source: Source, role: str, runs: int) -> None:
        self.source, self.dtype, self.runs = source, source.dialect.types[role], runs
        self.expressions = _FOR_SIGNALS if role == "scaling" else _FOR_RULES
        self.statements: list[str] = []

    def value(self, text: str, length: int = 1, work: str = "") -> Symbol:
        return Symbol(self, Code(text, length, tuple(work.split())))

    def finished(self, value: Symbol) -> str:
        """Its expression, in which j is the index."""
        code = value.content
        spend(self.source, self.runs * code.length, " ".join(code.work), self.dtype)
        for _ in code.work:
            self.source.tally.add(f"float {self.dtype} operation", n_inline=1)
        return code.text.replace(INDEX, "j")

    def named(self, name: str, value: Symbol) -> Symbol:
        """Worked out once, in a statement of its own."""
        self.statements.append(f"const {C_TYPES[self.dtype]} {name} = {self.finished(value)};")
        return self.value(name)

    def _reduced(self, operation: str, x: Symbol) -> Symbol:
        name, length, term = f"{operation}{len(self.statements) // 2 + 1}", x.content.length, self.finished(x)
        loop = f"for (size_t j = 0; j < {length}; j++)"
        self.source.tally.add("float loop", self.runs * length, n_inline=1)
        if operation in ("max", "min"):
            start, keep = ("-INFINITY", "larger") if operation == "max" else ("INFINITY", "smaller")
            kept = self.expressions[keep][0].format(name, term)
            self.statements += [f"{C_TYPES[self.dtype]} {name} = {start};", f"{loop} {name} = {kept};"]
            spend(self.source, self.runs * length, "compare", self.dtype)
            return self.value(name)
        c_type = spend_on_sum(self.source, self.runs * length, length, self.dtype)
        self.statements += [f"{c_type} {name} = 0;", f"{loop} {name} += {term};"]
        total = self.value(name if c_type == C_TYPES[self.dtype] else f"({C_TYPES[self.dtype]}){name}")
        return total / float(length) if operation == "mean" else total

    def apply(self, operation: str, *operands: Value) -> Symbol:
        if operation in ("sum", "mean", "max", "min"):
            return self._reduced(operation, operands[0])
        codes = [x.content if isinstance(x, Symbol) else Code(c_number(x, self.dtype)) for x in operands]
        text, work = self.expressions[operation]
        for code in set(codes):
            work += code.work
        text = text.format(*(code.text for code in codes), f="f" if self.dtype == "float32" else "")
        return Symbol(self, Code(text, max(code.length for code in codes), work))

    def differences(self, x: Value) -> Value:
        earlier = x.content._replace(length=x.content.length - 1)
        return Symbol(self, earlier._replace(text=earlier.text.replace(INDEX, f"{INDEX} + 1"))) - Symbol(self, earlier)

    def softmax(self, x: Value) -> Value:
        """In place, so `x` must be an array itself."""
        array, length = x.content.text.removesuffix(f"[{INDEX}]"), x.content.length
        self.statements.append(f"softmax({array}, {length});")
        spend(self.source, self.runs * length, "compare add multiply power add divide")
        return x


class FloatChannel:
    """The samples `x` of a `channel`, a channel_t of library/real.c, as a statistic's formula sees them."""

    def __init__(self, ops: FloatOps, length: int) -> None:
        self.ops, sample, self.length = ops, f"x[({INDEX}) * N_CHANNELS]", length
        self.samples = ops.value(f"(signal_t){sample}", length)
        self.mean = ops.value("(channel->first + channel->mean)", work="add")
        self.deviation = ops.value("channel->deviation")
        self.centred = ops.value(f"centred({sample}, channel)", length, "add add")
        self.standard = ops.value(f"standard({sample}, channel)", length, "add add multiply")
        self.time = ops.value(f"(signal_t)({INDEX})", length, "add") - (length - 1) / 2

    @property
    def minimum(self) -> Symbol:
        return self.ops.min(self.samples)

    @property
    def maximum(self) -> Symbol:
        return self.ops.max(self.samples)
