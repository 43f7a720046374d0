"""A window's features as ONNX nodes. Values are rows x channels x samples, of the channels that some feature reads.

For one window, nearly all time is each node's fixed cost. So a value carries its constant factor along, and one product
at the end applies them all.
"""

import math
from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.onnx.features import for_front_end
from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.program import Step
from tsk_edge.formulas.ops import TINY, Ops, Symbol, Value
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.windows import CORRELATION, POWER, WindowFeatures


class _Scaled(NamedTuple):
    """It stands for factor * tensor or, while `is_absolute`, for factor * |tensor|."""

    tensor: str
    length: int
    factor: float = 1.0  # above 0
    is_absolute: bool = False


class _StatisticOps(Ops):
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def tensor(self, x: _Scaled, factor: float | None = None) -> str:
        """With this factor left out, rather than its own."""
        tensor = self.graph.op("Abs", x.tensor) if x.is_absolute else x.tensor
        return tensor if factor in (None, x.factor) else self.graph.op("Mul", tensor, x.factor / factor)

    def _unary(self, operation: str, x: _Scaled) -> _Scaled:
        op = self.graph.op
        if operation == "absolute":
            return x._replace(is_absolute=True)
        if operation in ("sum", "mean"):
            has_norm = x.is_absolute and self.graph.real == "float32"  # old runtimes have none for float64
            total = op("ReduceL1", x.tensor, axes=[2]) if has_norm else op("ReduceSum", self.tensor(x), [2])
            return _Scaled(total, 1, x.factor / (x.length if operation == "mean" else 1))
        if operation == "square":
            return _Scaled(op("Mul", x.tensor, x.tensor), x.length, x.factor**2)
        if operation == "sqrt":
            return _Scaled(op("Sqrt", self.tensor(x)), x.length, math.sqrt(x.factor))
        if operation == "differences":
            later, earlier = (op("Slice", self.tensor(x), [start], [start + x.length - 1], [2]) for start in (1, 0))
            return _Scaled(op("Sub", later, earlier), x.length - 1, x.factor)
        return _Scaled(op({"max": "ReduceMax", "min": "ReduceMin"}[operation], self.tensor(x), axes=[2]), 1, x.factor)

    def _binary(self, operation: str, a: _Scaled, b: _Scaled) -> _Scaled:
        length = max(a.length, b.length)
        if operation == "multiply":
            return _Scaled(self.graph.op("Mul", self.tensor(a), self.tensor(b)), length, a.factor * b.factor)
        if operation == "divide":
            return _Scaled(self.graph.op("Div", self.tensor(a), self.tensor(b)), length, a.factor / b.factor)
        op_type = {"add": "Add", "subtract": "Sub", "larger": "Max"}[operation]
        return _Scaled(self.graph.op(op_type, self.tensor(a), self.tensor(b, a.factor)), length, a.factor)

    def _with_number(self, operation: str, x: _Scaled, number: float) -> _Scaled:
        if operation == "within":
            limit = number / x.factor
            return _Scaled(self.graph.op("Clip", self.tensor(x), -limit, limit), x.length, x.factor)
        if operation == "add":
            return _Scaled(self.graph.op("Add", self.tensor(x), number / x.factor), x.length, x.factor)
        factor = x.factor * {"multiply": number, "divide": 1 / number}[operation]
        if factor > 0:
            return x._replace(factor=factor)
        return _Scaled(self.graph.op("Neg", self.tensor(x)), x.length, -factor)

    def apply(self, operation: str, *operands: Value) -> Symbol:
        tensors = [operand.content for operand in operands if isinstance(operand, Symbol)]
        numbers = [operand for operand in operands if not isinstance(operand, Symbol)]
        if numbers:
            assert operation != "divide" or numbers[0] is operands[1], "divide by a statistic with `ratio`"
            return Symbol(self, self._with_number(operation, tensors[0], numbers[0]))
        return Symbol(
            self, self._unary(operation, *tensors) if len(tensors) == 1 else self._binary(operation, *tensors)
        )


class _Window:
    """What the statistics share. The graph adds each node once, and only if one of them asks for it."""

    def __init__(self, graph: Graph, step: WindowFeatures, windows: str) -> None:
        self.graph, self.step, self.channels = graph, step, step.channels_read(slice(None))
        # The Reshape changes nothing. It keeps onnxruntime from moving the Transpose behind each slow, strided sum.
        by_channel = graph.op("Transpose", windows, perm=[0, 2, 1])
        self.x = graph.op("Reshape", by_channel, [-1, step.n_channels, step.length])
        if len(self.channels) < step.n_channels:
            self.x = graph.op("Gather", self.x, graph.indices(self.channels), axis=1)

    def only(self, values: str, channels: Array) -> str:
        if len(channels) == len(self.channels):
            return values
        return self.graph.op("Gather", values, self.graph.indices(np.searchsorted(self.channels, channels)), axis=1)

    def mean(self, values: str) -> str:
        return self.graph.op("ReduceMean", values, axes=[-1])

    def square(self, values: str) -> str:
        return self.graph.op("Mul", values, values)

    @property
    def centred(self) -> str:
        shifted = self.graph.op("Sub", self.x, self.graph.op("Slice", self.x, [0], [1], [2]))
        return self.graph.op("Sub", shifted, self.mean(shifted))

    @property
    def length(self) -> str:
        """Of the centred samples, as a vector."""
        if self.graph.real == "float32":
            return self.graph.op("ReduceL2", self.centred, axes=[2])
        return self.graph.op("Sqrt", self.graph.op("ReduceSum", self.square(self.centred), [2]))

    @property
    def direction(self) -> str:
        return self.graph.op("Div", self.centred, self.graph.op("Add", self.length, TINY))

    def correlations(self, channels: Array) -> str:
        """Rows x these channels x these channels."""
        op, direction = self.graph.op, self.only(self.direction, channels)
        return op("MatMul", direction, op("Transpose", direction, perm=[0, 2, 1]))

    def _fourier_basis(self, bins: Array) -> str:
        """Samples x the bins' cosines and then their sines, tapered. It is worked out at load, from one period."""
        graph, segment = self.graph, self.step.segment
        angles = 2 * np.pi * np.arange(segment) / segment
        turns = graph.op(
            "Mul", graph.op("Unsqueeze", graph.counting(segment), [1]), graph.cast(graph.indices(bins), "int64")
        )
        turns = graph.op("Mod", turns, [segment])
        cosines, sines = (graph.constant(wave(angles).tolist(), graph.real) for wave in (np.cos, np.sin))
        taper = graph.op("Unsqueeze", graph.op("Sub", 0.5, graph.op("Mul", cosines, 0.5)), [1])
        return graph.op(
            "Mul", graph.op("Concat", *(graph.op("Gather", wave, turns) for wave in (cosines, sines)), axis=1), taper
        )

    def powers(self, channels: Array, bands: Array) -> str:
        """Rows x these channels x these bands, each of which is a first and a last bin. As natural logarithms."""
        graph, step, segments = self.graph, self.step, self.only(self.centred, channels)
        is_cut = len(step.segment_starts) > 1
        if is_cut:
            starts = graph.constant([[start] for start in step.segment_starts])
            places = graph.op("Add", starts, graph.counting(step.segment))
            mirrored = graph.op("Max", places, graph.op("Sub", [-1], places))
            places = graph.op("Min", mirrored, graph.op("Sub", [2 * step.length - 1], places))
            segments = graph.op("Gather", segments, places, axis=2)
            segments = graph.op("Sub", segments, self.mean(segments))
        bins = np.unique(np.concatenate([np.arange(first, last + 1) for first, last in bands]))
        both = graph.op("Unsqueeze", graph.indices(np.tile(bins, 2)), [1])
        is_in_band = graph.op(
            "And",
            graph.op("GreaterOrEqual", both, graph.indices(bands[:, 0])),
            graph.op("LessOrEqual", both, graph.indices(bands[:, 1])),
        )
        weights = graph.op("Gather", graph.constant(step.bin_weights.tolist(), graph.real), both)
        by_bin = self.square(graph.op("MatMul", segments, self._fourier_basis(bins)))
        powers = graph.op("MatMul", by_bin, graph.op("Mul", graph.cast(is_in_band, graph.real), weights))
        if is_cut:
            powers = graph.op("ReduceMean", powers, axes=[2], keepdims=0)
        floors = graph.op("Unsqueeze", graph.constant(step.floors[channels].tolist(), graph.real), [1])
        return graph.op("Log", graph.op("Add", powers, floors))


class _Channels:
    """Some of a window's channels, as a statistic's formula sees them."""

    def __init__(self, ops: _StatisticOps, window: _Window, channels: Array) -> None:
        self.ops, self.window, self.channels, self.length = ops, window, channels, window.step.length

    def _of(self, values: str, length: int, factor: float = 1.0) -> Symbol:
        return Symbol(self.ops, _Scaled(self.window.only(values, self.channels), length, factor))

    @property
    def mean(self) -> Symbol:
        return self.ops.mean(self._of(self.window.x, self.length))

    @property
    def deviation(self) -> Symbol:
        return self._of(self.window.length, 1, self.length**-0.5)

    @property
    def minimum(self) -> Symbol:
        return self.ops.min(self._of(self.window.x, self.length))

    @property
    def maximum(self) -> Symbol:
        return self.ops.max(self._of(self.window.x, self.length))

    @property
    def centred(self) -> Symbol:
        return self._of(self.window.centred, self.length)

    @property
    def standard(self) -> Symbol:
        return self._of(self.window.direction, self.length, self.length**0.5)

    @property
    def time(self) -> Symbol:
        graph = self.window.graph
        places = graph.op("Sub", graph.cast(graph.counting(self.length), graph.real), (self.length - 1) / 2)
        return Symbol(self.ops, _Scaled(places, self.length))


def window_features(graph: Graph, step: Step[WindowFeatures], windows: str) -> str:
    """Each statistic gives a block of values for its channels. The features are then picked from all blocks."""
    part, ops, blocks, n_values = step.part, _StatisticOps(graph), [], 0
    places, factors = np.empty(part.n_outputs, int), np.ones(part.n_outputs)
    with graph.computing_in(graph.precision.scaling):
        window = _Window(graph, part, for_front_end(graph, step, windows, is_flat=False))
        for code, statistic, features in part.by_statistic:
            channels = part.channels_read(features)
            if statistic.formula is not None:
                value = statistic.formula(ops, _Channels(ops, window, channels)).content
                block, factors[features], width, within = ops.tensor(value), value.factor, 1, np.zeros(1, int)
            elif code == POWER:
                ends = np.column_stack([part.firsts, part.lasts])[features]
                bands, within = np.unique(ends, axis=0, return_inverse=True)
                block, width, factors[features] = window.powers(channels, bands), len(bands), 10 / np.log(10)
            else:
                assert code == CORRELATION
                block, width = window.correlations(channels), len(channels)
                within = np.searchsorted(channels, part.firsts[features])
            blocks.append(block if width == 1 else graph.op("Reshape", block, [-1, len(channels) * width, 1]))
            places[features] = n_values + width * np.searchsorted(channels, part.channels[features]) + within.ravel()
            n_values += width * len(channels)
        values = graph.op("Flatten", graph.op("Concat", *blocks, axis=1))
        if not np.array_equal(places, np.arange(n_values)):
            values = graph.op("Gather", values, graph.indices(places), axis=1)
        return graph.op("Mul", values, graph.constant([factors.tolist()], graph.real))
