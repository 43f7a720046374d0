"""Formulas as C. Arithmetic becomes an expression, and each reduction a loop before it."""

from collections.abc import Callable

from tsk_edge.exporters.c.text import C_TYPES, c_number
from tsk_edge.formulas.ops import Ops, Symbol, Value

_EXPRESSIONS = {  # the functions are in library/math.c
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "exp": "exponential({})",
    "one_minus_exp": "(1 - exponential({}))",
    "log": "logarithm({})",
    "power": "exponential(logarithm({}) * {})",
    "at_least": "larger({}, {})",
    "whole_part": "(real)(int){}",
}
_EXTREMES = {"max": ("-INFINITY", "larger"), "min": ("INFINITY", "smaller")}  # where each starts, and what it keeps
_LONG_SUM = 256  # float would lose too much over more terms than these


def sum_type(length: int, dtype: str) -> str:
    return "double" if length > _LONG_SUM else C_TYPES[dtype]


class _COps(Ops):
    def __init__(self, dtype: str, length: int) -> None:
        self.dtype, self.length = dtype, length
        self.statements: list[str] = []

    def apply(self, operation: str, *operands: Value) -> Symbol:
        texts = [value.content if isinstance(value, Symbol) else c_number(value, self.dtype) for value in operands]
        if operation in _EXPRESSIONS:
            return Symbol(self, _EXPRESSIONS[operation].format(*texts))
        name, c_type = f"{operation}_{len(self.statements) // 2 + 1}", C_TYPES[self.dtype]
        loop = f"for (size_t j = 0; j < {self.length}; j++)"
        if operation in _EXTREMES:
            start, keep = _EXTREMES[operation]
            self.statements += [f"{c_type} {name} = {start};", f"{loop} {name} = {keep}({name}, {texts[0]});"]
            return Symbol(self, name)
        self.statements += [f"{sum_type(self.length, self.dtype)} {name} = 0;", f"{loop} {name} += {texts[0]};"]
        total = Symbol(self, f"({c_type}){name}")
        return total / float(self.length) if operation == "mean" else total


def formula_code(
    formula: Callable[[Ops, Value], Value], operand: str, dtype: str, length: int
) -> tuple[list[str], str]:
    """The statements that must come first, and the formula's expression.

    `operand` is an expression too. Where it runs along an axis of `length` values, j is the index.
    """
    ops = _COps(dtype, length)
    expression = formula(ops, Symbol(ops, operand)).content
    return ops.statements, expression
