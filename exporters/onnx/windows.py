"""A window's features as ONNX nodes. Values are rows x channels x samples, of the channels that some feature reads.

For one window, nearly all time is each node's fixed cost. So a value carries its constant factor along, and one product
at the end applies them all.
"""

import math
from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.onnx import spectra
from tsk_edge.exporters.onnx.features import for_front_end
from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.program import Step
from tsk_edge.formulas.ops import TINY, Ops, Symbol, Value
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.windows import (
    CORRELATION,
    ENVELOPE,
    IN_DECIBELS,
    LEVEL,
    LEVEL_FLOOR,
    OF_THE_SPECTRUM,
    PEAK,
    WindowFeatures,
)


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

    def only(self, values: str, channels: Array, among: Array | None = None) -> str:
        among = self.channels if among is None else among
        if len(channels) == len(among):
            return values
        return self.graph.op("Gather", values, self.graph.indices(np.searchsorted(among, channels)), axis=1)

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

    def floors(self, channels: Array, factor: float = 1.0) -> str:
        return self.graph.constant((factor * self.step.floors[channels, None]).tolist(), self.graph.real)

    def levels(self, channels: Array) -> str:
        """Rows x these channels x 1, as natural logarithms."""
        variances = self.graph.op("Div", self.square(self.only(self.length, channels)), float(self.step.length))
        return self.graph.op("Log", self.graph.op("Add", variances, self.floors(channels, LEVEL_FLOOR)))

    def _spectrum(self, code: int, channels: Array) -> spectra.Spectrum:
        """Statistics that share a spectrum share its nodes."""
        graph, step, welch = self.graph, self.step, self.step.welch_for(code)
        features = np.flatnonzero(np.isin(step.statistics, ENVELOPE if code == ENVELOPE else OF_THE_SPECTRUM))
        transformed, bins = (
            step.channels_read(features),
            np.flatnonzero(np.any([step.bin_shares(f) for f in features.tolist()], axis=0)),
        )
        x = self.only(self.centred, transformed)
        x = spectra.envelope(graph, x, len(transformed), welch.length) if code == ENVELOPE else x
        whole = spectra.spectrum(graph, welch, x, len(transformed), bins)
        return whole._replace(powers=self.only(whole.powers, channels, transformed))

    def of_spectrum(self, code: int, channels: Array, bands: Array) -> str:
        """Rows x these channels x these bands: natural logarithms of powers, or else numbers of bins."""
        op, (powers, bins) = self.graph.op, self._spectrum(code, channels)
        if code in IN_DECIBELS:
            shares = spectra.bin_shares(self.graph, self.step, code, bands, bins)
            return op("Log", op("Add", op("MatMul", powers, shares), self.floors(channels)))
        by_band = []
        for band in bands:
            shares = spectra.bin_shares(self.graph, self.step, code, band[None], bins)
            weights = powers
            if code == PEAK:
                weights = spectra.near_the_peak(self.graph, op("Mul", powers, op("Reshape", shares, [-1])))
            total = op("Add", op("MatMul", weights, shares), self.floors(channels))
            by_band.append(op("Div", op("MatMul", weights, op("Mul", shares, bins)), total))
        return op("Concat", *by_band, axis=2)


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


def features_of(graph: Graph, part: WindowFeatures, windows: str) -> str:
    """Each statistic gives a block of values for its channels. The features are then picked from all blocks."""
    ops, window, blocks, n_values = _StatisticOps(graph), _Window(graph, part, windows), [], 0
    places = np.empty(part.n_outputs, int)
    factors = np.where(np.isin(part.statistics, IN_DECIBELS), 10 / np.log(10), 1.0)
    for code, statistic, features in part.by_statistic:
        channels, width, within = part.channels_read(features), 1, np.zeros(1, int)
        if statistic.formula is not None:
            value = statistic.formula(ops, _Channels(ops, window, channels)).content
            block, factors[features] = ops.tensor(value), value.factor
        elif code == CORRELATION:
            block, width = window.correlations(channels), len(channels)
            within = np.searchsorted(channels, part.firsts[features])
        elif code == LEVEL:
            block = window.levels(channels)
        else:
            ends = np.column_stack([part.firsts, part.lasts])[features]
            bands, within = np.unique(ends, axis=0, return_inverse=True)
            block, width = window.of_spectrum(code, channels, bands), len(bands)
            factors[features] *= 1 if code in IN_DECIBELS else part.frequencies[1]
        blocks.append(block if width == 1 else graph.op("Reshape", block, [-1, len(channels) * width, 1]))
        places[features] = n_values + width * np.searchsorted(channels, part.channels[features]) + within.ravel()
        n_values += width * len(channels)
    values = graph.op("Flatten", graph.op("Concat", *blocks, axis=1))
    if not np.array_equal(places, np.arange(n_values)):
        values = graph.op("Gather", values, graph.indices(places), axis=1)
    return graph.op("Mul", values, graph.constant([factors.tolist()], graph.real))


def window_features(graph: Graph, step: Step[WindowFeatures], windows: str) -> str:
    with graph.computing_in(graph.precision.scaling):
        return features_of(graph, step.part, for_front_end(graph, step, windows, is_flat=False))
