"""Formulas as ONNX nodes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.formulas.ops import Ops, Symbol, Value
from tsk_edge.rulebase.arrays import Array

_ELEMENTWISE = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "exp": "Exp",
    "log": "Log",
    "power": "Pow",
    "at_least": "Clip",
    "at_most": "Min",
    "smaller": "Min",
    "larger": "Max",
}
_FEW_VALUES = 64
_LEAST_LOG = {"float32": -80, "float64": -700}  # further down come the denormal numbers, which are very slow


class _Tensor(NamedTuple):
    name: str
    is_small: bool  # so few values for each row that a node's fixed cost outweighs its work


class _OnnxOps(Ops):
    def __init__(self, graph: Graph, dtype: str) -> None:
        self.graph, self.dtype = graph, dtype

    def _name(self, operand: Value) -> str:
        return operand.content.name if isinstance(operand, Symbol) else self.graph.constant(operand, self.dtype)

    def apply(self, operation: str, *operands: Value) -> Symbol:
        names = [self._name(operand) for operand in operands]
        if operation == "sum":
            tensor = _Tensor(self.graph.op("ReduceSum", *names, [-1]), is_small=True)
        elif operation in ("mean", "max", "min"):
            tensor = _Tensor(self.graph.op(f"Reduce{operation.title()}", *names, axes=[-1]), is_small=True)
        else:
            is_small = all(operand.content.is_small for operand in operands if isinstance(operand, Symbol))
            tensor = _Tensor(self.graph.op(_ELEMENTWISE[operation], *names), is_small)
        return Symbol(self, tensor)

    def one_minus_exp(self, x: Value) -> Value:
        return 1.0 - self.exp(x)

    def power(self, x: Value, exponent: float) -> Value:
        if x.content.is_small:
            return super().power(x, exponent)
        # onnxruntime's Pow takes one value at a time, and its Log and Exp many.
        least = math.exp(_LEAST_LOG[self.dtype] / max(exponent, 1))
        return self.exp(exponent * self.log(self.at_least(x, least)))

    def whole_part(self, x: Value) -> Value:
        whole = self.graph.cast(self._name(x), "int32")  # older runtimes have no Floor for float64
        return Symbol(self, _Tensor(self.graph.cast(whole, self.dtype), x.content.is_small))

    def constant(self, values: Array, like: Value) -> Value:
        return Symbol(self, _Tensor(self.graph.constant(values.tolist(), self.dtype), is_small=True))

    def if_positive(self, x: Value, then: Value, otherwise: Value) -> Value:
        is_positive = self.graph.op("Greater", self._name(x), self._name(0.0))
        return Symbol(
            self, _Tensor(self.graph.op("Where", is_positive, self._name(then), self._name(otherwise)), False)
        )

    def entry(self, x: Value, place: int) -> Value:
        return Symbol(self, _Tensor(self.graph.op("Gather", self._name(x), [place], axis=-1), is_small=True))

    def softmax(self, x: Value) -> Value:
        return Symbol(self, _Tensor(self.graph.op("Softmax", self._name(x)), x.content.is_small))


def formula_nodes(
    graph: Graph, formula: Callable[..., Value], operand: str, dtype: str, size: int, constants: Sequence[str] = ()
) -> str:
    """Adds a formula's nodes and returns its result. The operand has `size` values of `dtype` for each row.

    Any constants follow it as further arguments.
    """
    ops = _OnnxOps(graph, dtype)
    others = (Symbol(ops, _Tensor(name, is_small=True)) for name in constants)
    return formula(ops, Symbol(ops, _Tensor(operand, is_small=size <= _FEW_VALUES)), *others).content.name
