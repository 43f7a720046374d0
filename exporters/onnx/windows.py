"""A window's features as ONNX nodes. Values are rows x channels x samples, of the channels that some feature reads.

For one window, nearly all time is each node's fixed cost. So nodes add up where a statistic takes a mean, and one
product at the end applies all constant factors.
"""

from functools import cached_property

import numpy as np

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.formulas.statistics import CROSSING_BAND
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.steps import TINY
from tsk_edge.rulebase.front_end.windows import CORRELATION, POWER, STATISTICS, WindowFeatures

_STEPPED = [STATISTICS.index(name) for name in ("step", "crossings")]  # they come last, and share their nodes


class _Window:
    """Each part that statistics share is built once, and only if one of them asks for it."""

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

    def total_step(self, values: str) -> str:
        op = self.graph.op
        steps = op("Sub", op("Slice", values, [1], [self.step.length], [2]), op("Slice", values, [0], [-1], [2]))
        if self.graph.real == "float32":
            return op("ReduceL1", steps, axes=[2])
        return op("ReduceSum", op("Abs", steps), [2])  # old runtimes have the norms for float32 alone

    @cached_property
    def centred(self) -> str:
        shifted = self.graph.op("Sub", self.x, self.graph.op("Slice", self.x, [0], [1], [2]))
        return self.graph.op("Sub", shifted, self.mean(shifted))

    @cached_property
    def length(self) -> str:
        """Of the centred samples, as a vector."""
        if self.graph.real == "float32":
            return self.graph.op("ReduceL2", self.centred, axes=[2])
        return self.graph.op("Sqrt", self.graph.op("ReduceSum", self.square(self.centred), [2]))

    @cached_property
    def direction(self) -> str:
        return self.graph.op("Div", self.centred, self.graph.op("Add", self.length, TINY))

    def statistic(self, name: str, channels: Array) -> tuple[str, float]:
        """Rows x these channels x 1, and the factor that it still lacks. _STEPPED ones also lack `total_step`."""
        op, n_samples = self.graph.op, self.step.length
        if name == "deviation":
            return self.only(self.length, channels), n_samples**-0.5
        if name == "kurtosis":
            return self.mean(self.square(self.square(self.only(self.direction, channels)))), n_samples**2
        if name == "crossings":
            band = CROSSING_BAND * n_samples**-0.5
            return op("Clip", self.only(self.direction, channels), -band, band), 1 / (2 * band)
        x = self.only(self.x, channels)
        if name in ("minimum", "maximum"):
            return op("ReduceMin" if name == "minimum" else "ReduceMax", x, axes=[-1]), 1
        if name in ("rms", "crest"):
            rms = op("Sqrt", self.mean(self.square(x)))
            if name == "rms":
                return rms, 1
            return op("Div", op("ReduceMax", op("Abs", x), axes=[-1]), op("Add", rms, TINY)), 1
        return (self.mean(x), 1) if name == "mean" else (x, 1 / (n_samples - 1))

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


def window_features(graph: Graph, step: WindowFeatures, windows: str) -> str:
    """Each statistic gives a block of values for its channels. The features are then picked from all blocks."""
    window, blocks, n_values = _Window(graph, step, windows), [], 0
    places, factors = np.empty(step.n_outputs, int), np.ones(step.n_outputs)
    stepped = np.intersect1d(step.statistics, _STEPPED)
    for statistic in [*np.setdiff1d(step.statistics, stepped), *stepped]:
        features = np.flatnonzero(step.statistics == statistic)
        channels = step.channels_read(features)
        if statistic == POWER:
            bands, within = np.unique(np.column_stack([step.firsts, step.lasts])[features], axis=0, return_inverse=True)
            block, width, factors[features] = window.powers(channels, bands), len(bands), 10 / np.log(10)
        elif statistic == CORRELATION:
            block, width = window.correlations(channels), len(channels)
            within = np.searchsorted(channels, step.firsts[features])
        else:
            block, factors[features] = window.statistic(STATISTICS[statistic], channels)
            width, within = 1, np.zeros(len(features), int)
        blocks.append(block if width == 1 else graph.op("Reshape", block, [-1, len(channels) * width, 1]))
        places[features] = n_values + width * np.searchsorted(channels, step.channels[features]) + within.ravel()
        n_values += width * len(channels)
    if len(stepped):
        blocks[-len(stepped) :] = [window.total_step(graph.op("Concat", *blocks[-len(stepped) :], axis=1))]
    values = graph.op("Flatten", graph.op("Concat", *blocks, axis=1))
    if not np.array_equal(places, np.arange(n_values)):
        values = graph.op("Gather", values, graph.indices(places), axis=1)
    return graph.op("Mul", values, graph.constant([factors.tolist()], graph.real))


def shows_bad_samples(step: WindowFeatures, is_read: Array) -> bool:
    """Whether NaN or infinity in any channel that is read is sure to reach a feature."""
    adds_all_up = np.isin(step.statistics, [STATISTICS.index(name) for name in ("mean", "deviation", "step")])
    return bool(np.isin(np.flatnonzero(is_read), step.channels[adds_all_up]).all())
