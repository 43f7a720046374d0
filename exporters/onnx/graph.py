"""A small builder that lets an ONNX graph be written as expressions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tsk_edge.exporters.precision import Precision, smallest_integers
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import Framing

_BYTES_OF_NODES = 1000
_LONG_ROW = 500


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Values are names. A Python float among a node's inputs becomes a constant of the type `real`."""

    def __init__(self, arrays: Mapping[str, Array], precision: Precision, framing: Framing | None) -> None:
        self.arrays, self.precision, self.real = arrays, precision, precision.arithmetic
        self.takes_windows = framing is not None  # X is then rows x samples x channels
        self.takes_clips = framing is not None and framing.takes_clips  # and has any number of samples
        self.nodes: list[onnx.NodeProto] = []
        self.must_be_finite: dict[str, int] = {}  # for a row to have an answer; each with its width
        self.refusals: list[str] = []  # a rows x 1 mask for each other reason to refuse a row
        self.gain_is_in_weights = False  # the link's
        self.is_idle = ""  # rows x 1, if the model can be: 1 where no rule fires, and else 0
        self._numbers = count()
        self._known: dict[bytes, str] = {}

    def op(self, op_type: str, *inputs: str | float | list[int], name: str = "", **attributes: Any) -> str:
        """A node that is there already is not added again."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        node = helper.make_node(op_type, names, [], **attributes)
        if (key := node.SerializeToString()) not in self._known or name:
            self._known[key] = name or f"{op_type.lower()}{next(self._numbers)}"
            node.output.append(self._known[key])
            self.nodes.append(node)
        return self._known[key]

    def constant(self, value: float | list[Any], dtype: Any = None) -> str:
        array = np.array(value, dtype or (np.int64 if isinstance(value, list) else self.real))
        return self.op("Constant", value=numpy_helper.from_array(array))

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=element_type(dtype))

    def indices(self, values: Array) -> str:
        """As int32, from a constant of the smallest type that holds them."""
        return self.cast(self.constant(values.tolist(), smallest_integers(values).dtype), np.int32)

    def mask(self, is_set: Array) -> str:
        """A long one that is mostly false takes less room as the places that are not."""
        places = np.flatnonzero(is_set)
        if 4 * len(places) + _BYTES_OF_NODES > len(is_set):
            return self.constant(is_set.tolist(), bool)
        none = self.op(
            "ConstantOfShape", self.constant([len(is_set)]), value=numpy_helper.from_array(np.zeros(1, bool))
        )
        indices = self.indices(places)
        return self.op("ScatterElements", none, indices, self.op("Equal", indices, indices))

    def convert(self, value: str, dtype: str, wanted: str) -> str:
        """A cast only where the types differ."""
        return value if dtype == wanted else self.cast(value, wanted)

    def stored(self, name: str, dtype: Any = None) -> str:
        """One of the rule base's arrays. onnxruntime folds the cast, and all else that is constant, at load."""
        return self.convert(name, self.arrays[name].dtype.name, dtype or self.real)

    def as_one_row(self, constant: str) -> str:
        """With an axis for the rows. One row then has the very same shape, and onnxruntime skips its broadcasting."""
        return self.op("Unsqueeze", constant, [0])

    def counting(self, end: int, dtype: Any = np.int64) -> str:
        """0, 1, ... below `end`."""
        return self.op("Range", *(self.constant(number, dtype) for number in (0, end, 1)))

    @contextmanager
    def computing_in(self, real: str) -> Iterator[None]:
        outer, self.real = self.real, real
        yield
        self.real = outer

    def filled(self, shape: list[int], value: float, dtype: Any = None) -> str:
        return self.op("ConstantOfShape", shape, value=numpy_helper.from_array(np.array([value], dtype or self.real)))

    def nan_mask(self, otherwise: float) -> str:
        """Rows x 1, in X's type: NaN for a row without an answer. Zero times NaN or infinity is NaN."""
        dtype, width, (values, *others) = self.precision.input, sum(self.must_be_finite.values()), self.must_be_finite
        values = self.op("Concat", values, *others, axis=1) if others else values
        zeros, bias = self.filled([1, width], 0, dtype), self.constant([otherwise], dtype)
        if width < _LONG_ROW:
            mask = self.op("Gemm", values, zeros, bias, transB=1)
        else:  # the same product, in the order that is fast for long rows
            mask = self.op("Reshape", self.op("Gemm", zeros, values, bias, transB=1), [-1, 1])
        for refused in self.refusals:
            mask = self.op("Where", refused, self.constant(np.nan, dtype), mask)
        return mask

    def choose(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        def branch(build: Callable[[], str]) -> onnx.GraphProto:
            outer, self.nodes, known = self.nodes, [], dict(self._known)
            result = helper.make_tensor_value_info(build(), element_type(self.real), None)
            inner, self.nodes, self._known = self.nodes, outer, known
            return helper.make_graph(inner, result.name, [], [result])

        return self.op("If", condition, then_branch=branch(then), else_branch=branch(otherwise))
