"""Formulas as ONNX nodes."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.formulas.ops import Ops, Symbol, Value

_ELEMENTWISE = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "exp": "Exp",
    "log": "Log",
    "power": "Pow",
    "at_least": "Clip",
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

    def softmax(self, x: Value) -> Value:
        return Symbol(self, _Tensor(self.graph.op("Softmax", self._name(x)), x.content.is_small))


def formula_nodes(graph: Graph, formula: Callable[[Ops, Value], Value], operand: str, dtype: str, size: int) -> str:
    """Adds a formula's nodes and returns its result. The operand has `size` values of `dtype` for each row."""
    ops = _OnnxOps(graph, dtype)
    return formula(ops, Symbol(ops, _Tensor(operand, is_small=size <= _FEW_VALUES))).content.name
