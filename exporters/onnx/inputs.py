"""The input transform as ONNX nodes, and the mask of the rows that have no answer."""

from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.onnx.front_end import front_end_columns
from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.windows import shows_bad_samples
from tsk_edge.exporters.precision import Precision
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.front_end.windows import WindowFeatures

_LONG_ROW = 500


class Features(NamedTuple):
    z: str
    unclipped: str
    must_be_finite: str  # what is read of X, without the NaN that get filled
    width: int  # of that
    refusals: list[str]  # a rows x 1 mask for each other reason to refuse a row
    blanks: list[str]  # a rows x features mask for each way in which a value that is filled in can be missing


def _is_nan(graph: Graph, values: str) -> str:
    return graph.op("Not", graph.op("Equal", values, values))  # old runtimes have IsNaN for float32 alone


def _count_in_row(graph: Graph, mask: str) -> str:
    return graph.op("ReduceSum", graph.cast(mask, np.float32), [1])


def _is_numeric(graph: Graph, dtype: str) -> str:
    return graph.op("Less", graph.stored("levels", dtype), graph.constant(0, dtype))


def _marker_masks(graph: Graph, inputs: Inputs, values: str, dtype: str) -> list[str]:
    masks = [graph.op("Equal", values, graph.constant(marker, dtype)) for marker in inputs.marker_values]
    return masks if inputs.levels is None else [graph.op("And", mask, _is_numeric(graph, dtype)) for mask in masks]


def _one_hot(graph: Graph, inputs: Inputs, values: str, dtype: str) -> tuple[str, str]:
    """The values with each category's code spread over its features, and the rows with an unknown code."""
    is_numeric = _is_numeric(graph, dtype)
    chosen = graph.op("And", graph.op("Equal", values, graph.stored("levels", dtype)), graph.op("Not", is_numeric))
    unknown = graph.op("Less", _count_in_row(graph, chosen), graph.constant(len(inputs.categories), np.float32))
    return graph.op("Where", is_numeric, values, graph.cast(chosen, dtype)), unknown


def _scaled(graph: Graph, values: str, dtype: str) -> str:
    low = graph.stored("low", dtype)
    width = graph.op("Sub", graph.stored("high", dtype), low)
    varies = graph.op("Greater", width, graph.constant(0, dtype))
    scale = graph.op("Div", graph.cast(varies, dtype), graph.op("Where", varies, width, graph.constant(1, dtype)))
    scaled = graph.op("Mul", graph.op("Sub", values, graph.as_one_row(low)), graph.as_one_row(scale))
    return graph.convert(scaled, dtype, graph.real)


def read_features(graph: Graph, rule_base: RuleBase, precision: Precision) -> Features:
    front_end, dtype = rule_base.front_end, precision.scaling
    if front_end is None:
        return _read_columns(graph, rule_base.inputs, precision, "X", precision.input)
    columns = front_end_columns(graph, front_end, graph.convert("X", precision.input, dtype), dtype)
    features = _read_columns(graph, rule_base.inputs, precision, columns, dtype)
    must_be_finite, width, refusals = features.must_be_finite, features.width, []  # sums overflow
    first_step, channels = front_end.steps[0], front_end.channels
    shows_them = isinstance(first_step, WindowFeatures) and shows_bad_samples(first_step, channels.is_read)
    if channels.is_read.any() and (channels.markers or len(front_end.steps) > 1 or not shows_them):
        read, flat = np.flatnonzero(front_end.channels.is_read), "X"
        if front_end.channels.unread:
            flat = graph.op("Gather", flat, graph.indices(read), axis=-1)
        flat = flat if front_end.framing is None else graph.op("Flatten", flat)
        width += front_end.row_size // front_end.channels.n_columns * len(read)
        must_be_finite = graph.op("Concat", flat, must_be_finite, axis=1)
        marked = _marker_masks(graph, front_end.channels, flat, precision.input)
        refusals = [graph.cast(_count_in_row(graph, mask), bool) for mask in marked]
    return features._replace(must_be_finite=must_be_finite, width=width, refusals=refusals)


def _read_columns(graph: Graph, inputs: Inputs, precision: Precision, columns: str, column_type: str) -> Features:
    """The steps of `Inputs.transform`, in its order."""
    dtype = precision.scaling
    values = (
        columns if inputs.columns is None else graph.op("Gather", columns, graph.stored("columns", "int32"), axis=1)
    )
    if inputs.is_ignored.any():
        is_ignored = graph.mask(inputs.is_ignored)
        values = graph.op("Where", is_ignored, graph.constant(np.pi, column_type), values)  # no marker is that
    must_be_finite, values = (
        graph.convert(values, column_type, precision.input),
        graph.convert(values, column_type, dtype),
    )
    marked = _marker_masks(graph, inputs, values, dtype)
    if inputs.fill is None:
        to_fill = []
        refusals = [graph.cast(_count_in_row(graph, mask), bool) for mask in marked]
    else:
        must_be_finite = graph.op("Where", _is_nan(graph, values), graph.constant(0, precision.input), must_be_finite)
        to_fill, refusals = [*marked, _is_nan(graph, values)], []
    if inputs.unfilled is not None:
        holes = [graph.op("And", mask, graph.stored("unfilled", "bool")) for mask in to_fill]
        refusals += [graph.cast(_count_in_row(graph, mask), bool) for mask in holes]
    if inputs.clip_low is not None:
        values = graph.op("Max", values, graph.stored("clip_low", dtype))
        values = graph.op("Min", values, graph.stored("clip_high", dtype))
    for mask in to_fill:
        values = graph.op("Where", mask, graph.stored("fill", dtype), values)
    if inputs.levels is not None:
        values, unknown = _one_hot(graph, inputs, values, dtype)
        refusals.append(unknown)
    scaling = "float32" if inputs.scaled_in_float32 else dtype
    scaled = _scaled(graph, graph.convert(values, dtype, scaling), scaling)
    z = graph.op("Clip", scaled, -inputs.reach, 1 + inputs.reach)
    return Features(z, scaled, must_be_finite, inputs.n_features, refusals, to_fill)


def nan_mask(graph: Graph, features: Features, dtype: str, otherwise: float) -> str:
    """Rows x 1, in X's type: NaN for a row without an answer. Zero times NaN or infinity is NaN."""
    zeros, bias = graph.filled([1, features.width], 0, dtype), graph.constant([otherwise], dtype)
    if features.width < _LONG_ROW:
        mask = graph.op("Gemm", features.must_be_finite, zeros, bias, transB=1)
    else:  # the same product, in the order that is fast for long rows
        mask = graph.op("Reshape", graph.op("Gemm", zeros, features.must_be_finite, bias, transB=1), [-1, 1])
    for refused in features.refusals:
        mask = graph.op("Where", refused, graph.constant(np.nan, dtype), mask)
    return mask
