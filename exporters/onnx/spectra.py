"""Power spectra as ONNX nodes. The transform is matrix products: few runtimes have DFT, and it is slow in those.

The matrices are worked out at load, so they take no room in the file.
"""

from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.spectrum import ENVELOPE_BLOCK, PEAK_SHARE, Welch, mel_corners
from tsk_edge.rulebase.front_end.windows import MEL, WindowFeatures

_MOST_IN_ONE_PRODUCT = 256 * 129  # samples times bins. Beyond it, two smaller products are faster


class Spectrum(NamedTuple):
    powers: str  # rows x channels x bins: each one's part of the variance
    bins: str  # their numbers, as a column of reals. They need not be in order


def _waves(graph: Graph, turns: str, period: int) -> tuple[str, str]:
    """The cosines and the sines of whole `turns` over `period`. Old runtimes have only Sin for float64."""
    with graph.computing_in("float64"):
        angles = graph.op("Mul", graph.cast(graph.op("Mod", turns, [period]), "float64"), 2 * np.pi / period)
        cosines, sines = graph.op("Sin", graph.op("Add", angles, np.pi / 2)), graph.op("Sin", angles)
    return graph.convert(cosines, "float64", graph.real), graph.convert(sines, "float64", graph.real)


def _outer(graph: Graph, down: str, across: str) -> str:
    return graph.op("Mul", graph.op("Unsqueeze", down, [1]), across)


def _taper(graph: Graph, welch: Welch) -> str:
    cosines, _ = _waves(graph, graph.counting(welch.segment), welch.segment)
    return graph.op("Sub", 0.5, graph.op("Mul", cosines, 0.5))


def _in_one_product(graph: Graph, welch: Welch, segments: str, wanted: Array) -> tuple[str, str]:
    """The real parts and then the imaginary ones along the last axis, and the numbers of the bins."""
    is_a_run = len(wanted) == np.ptp(wanted) + 1
    bins = graph.op("Add", graph.counting(len(wanted)), [int(wanted[0])]) if is_a_run else graph.indices(wanted)
    bins = graph.cast(bins, "int64")
    waves = _waves(graph, _outer(graph, graph.counting(welch.segment), bins), welch.n_fft)
    basis = graph.op("Mul", graph.op("Concat", *waves, axis=1), graph.op("Unsqueeze", _taper(graph, welch), [1]))
    return graph.op("MatMul", segments, basis), bins


def _in_two_products(graph: Graph, welch: Welch, segments: str) -> tuple[str, str]:
    """Cooley and Tukey's way: the samples as a grid, which is transformed down, turned, and transformed across."""
    op, height = graph.op, 1 << (welch.n_fft.bit_length() - 1) // 2
    width = welch.n_fft // height
    down, across, kept = (graph.counting(size) for size in (height, width, width // 2 + 1))
    tapered = op("Mul", segments, _taper(graph, welch))
    if welch.n_fft > welch.segment:
        tapered = op("Pad", op("Reshape", tapered, [-1, welch.segment]), [0, 0, 0, welch.n_fft - welch.segment])
    grid = op("Reshape", tapered, [-1, height, width])

    def transformed_down(first: str, second: str) -> str:
        """Each line of the grid then has the product with the `first` waves, and that with the `second`."""
        waves = op("Reshape", op("Concat", first, second, axis=1), [2 * height, height])
        return op("Reshape", op("MatMul", waves, grid), [-1, height, 2 * width])

    cosines, sines = _waves(graph, _outer(graph, down, down), height)
    as_it_is, at_right_angles = transformed_down(cosines, sines), transformed_down(op("Neg", sines), cosines)
    turns = _outer(graph, down, op("Concat", across, across, axis=0))
    cosines, sines = _waves(graph, turns, welch.n_fft)
    turned = op("Add", op("Mul", as_it_is, cosines), op("Mul", at_right_angles, sines))
    cosines, sines = _waves(graph, _outer(graph, across, kept), width)
    basis = op("Concat", op("Concat", cosines, sines, axis=1), op("Concat", op("Neg", sines), cosines, axis=1), axis=0)
    return op("MatMul", turned, basis), op("Add", op("Unsqueeze", down, [1]), op("Mul", kept, [height]))


def _segments(graph: Graph, welch: Welch, centred: str) -> str:
    if welch.starts == range(1) and welch.segment == welch.length:
        return centred
    places = graph.op("Add", graph.constant([[start] for start in welch.starts]), graph.counting(welch.segment))
    mirrored = graph.op("Max", places, graph.op("Sub", [-1], places))
    places = graph.op("Min", mirrored, graph.op("Sub", [2 * welch.length - 1], places))
    segments = graph.op("Gather", centred, places, axis=2)
    return graph.op("Sub", segments, graph.op("ReduceMean", segments, axes=[-1]))


def spectrum(graph: Graph, welch: Welch, centred: str, n_channels: int, wanted: Array) -> Spectrum:
    """It has the `wanted` bins, and perhaps others."""
    op, segments, n_segments = graph.op, _segments(graph, welch, centred), len(welch.starts)
    if welch.segment * len(wanted) <= _MOST_IN_ONE_PRODUCT or welch.n_fft.bit_count() > 1:
        (parts, bins), n_in_a_line, n_bins = _in_one_product(graph, welch, segments, wanted), len(wanted), len(wanted)
    else:
        (parts, bins), height = _in_two_products(graph, welch, segments), 1 << (welch.n_fft.bit_length() - 1) // 2
        n_in_a_line, n_bins = welch.n_fft // height // 2 + 1, welch.n_fft // 2 + height
    squares = op("Mul", parts, parts)
    halves = (op("Slice", squares, [start], [start + n_in_a_line], [-1]) for start in (0, n_in_a_line))
    powers = op("Add", *halves)
    if n_segments > 1:
        powers = op("ReduceMean", op("Reshape", powers, [-1, n_channels, n_segments, n_bins]), axes=[2], keepdims=0)
    elif segments != centred or n_bins != n_in_a_line:
        powers = op("Reshape", powers, [-1, n_channels, n_bins])
    bins = graph.cast(op("Reshape", bins, [-1, 1]), graph.real)
    weights = op("Where", op("Equal", bins, welch.n_fft / 2), welch.bin_weights[0] / 2, float(welch.bin_weights[0]))
    return Spectrum(op("Mul", powers, op("Reshape", weights, [-1])), bins)


def envelope(graph: Graph, centred: str, n_channels: int, n_blocks: int) -> str:
    """Less its mean."""
    op, end = graph.op, n_blocks * ENVELOPE_BLOCK
    before = op("Concat", op("Slice", centred, [0], [1], [2]), op("Slice", centred, [0], [end - 1], [2]), axis=2)
    steps = op("Abs", op("Sub", op("Slice", centred, [0], [end], [2]), before))
    blocks = op("Reshape", steps, [-1, n_channels, n_blocks, ENVELOPE_BLOCK])
    means = op("ReduceMean", blocks, axes=[3], keepdims=0)
    return op("Sub", means, op("ReduceMean", means, axes=[-1]))


def bin_shares(graph: Graph, step: WindowFeatures, code: int, bands: Array, bins: str) -> str:
    """Bins x bands, each of which is a feature's `firsts` and `lasts`. A plain band is a trapezoid with steep sides."""
    if code == MEL:
        corners = [mel_corners(n_mels, step.rate)[band : band + 3] for band, n_mels in bands]
        low, middle, high = np.array(corners).T * step.n_fft / step.rate
        rise, fall = middle - low, high - middle
    else:
        low, high, rise, fall = bands[:, 0] - 1, bands[:, 1] + 1, np.ones(1), np.ones(1)
    low, high, rise, fall = (graph.constant(values.tolist(), graph.real) for values in (low, high, rise, fall))
    sides = graph.op("Div", graph.op("Sub", bins, low), rise), graph.op("Div", graph.op("Sub", high, bins), fall)
    return graph.op("Max", graph.op("Min", *sides, 1.0), 0.0)


def near_the_peak(graph: Graph, powers: str) -> str:
    highest = graph.op("ReduceMax", powers, axes=[2])
    return graph.op("Max", graph.op("Sub", powers, graph.op("Mul", highest, PEAK_SHARE)), 0.0)
