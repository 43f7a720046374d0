"""From X to the scaled features, as ONNX nodes. A front end computes in the type of the scaling."""

import numpy as np

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.program import Step
from tsk_edge.formulas.ops import TINY
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import LinearMap, RowScale
from tsk_edge.rulebase.front_end.storage import step_array_name
from tsk_edge.rulebase.front_end.windows import STATISTICS, WindowFeatures

_SUMS_OF_ALL_SAMPLES = [STATISTICS.index(name) for name in ("mean", "deviation", "step")]


def _is_nan(graph: Graph, values: str) -> str:
    return graph.op("Not", graph.op("Equal", values, values))  # old runtimes have IsNaN for float32 alone


def _count_in_row(graph: Graph, mask: str) -> str:
    return graph.op("ReduceSum", graph.cast(mask, np.float32), [1])


def _refuse_any(graph: Graph, masks: list[str]) -> None:
    graph.refusals += [graph.cast(_count_in_row(graph, mask), bool) for mask in masks]


def _is_numeric(graph: Graph, dtype: str) -> str:
    return graph.op("Less", graph.stored("levels", dtype), graph.constant(0, dtype))


def _marker_masks(graph: Graph, inputs: Inputs, values: str, dtype: str) -> list[str]:
    masks = [graph.op("Equal", values, graph.constant(marker, dtype)) for marker in inputs.marker_values]
    return masks if inputs.levels is None else [graph.op("And", mask, _is_numeric(graph, dtype)) for mask in masks]


def _features_show_bad_samples(front_end: FrontEnd) -> bool:
    """Whether NaN or infinity in any channel that is read is sure to reach a feature."""
    first, *others = front_end.steps
    if others or front_end.channels.markers or not isinstance(first, WindowFeatures):
        return False
    summed = first.channels[np.isin(first.statistics, _SUMS_OF_ALL_SAMPLES)]
    return bool(np.isin(np.flatnonzero(front_end.channels.is_read), summed).all())


def check_samples(graph: Graph, step: Step[FrontEnd], x: str) -> None:
    front_end, channels = step.part, step.part.channels
    if not channels.is_read.any() or _features_show_bad_samples(front_end):
        return
    read = np.flatnonzero(channels.is_read)
    flat = graph.op("Gather", x, graph.indices(read), axis=-1) if channels.unread else x
    flat = flat if front_end.framing is None else graph.op("Flatten", flat)
    if graph.takes_clips:
        graph.must_be_finite[graph.op("ReduceSum", graph.op("Sub", flat, flat), [1])] = 1
    else:
        graph.must_be_finite[flat] = front_end.row_size // channels.n_columns * len(read)
    _refuse_any(graph, _marker_masks(graph, channels, flat, graph.precision.input))


def for_front_end(graph: Graph, step: Step, values: str, is_flat: bool = True) -> str:
    """What the step reads, in the type that it computes in."""
    values = graph.convert(values, graph.precision.of(step.reads[0].role), graph.precision.scaling)
    return graph.op("Flatten", values) if is_flat and step.place == 0 and graph.takes_windows else values


def row_scale(graph: Graph, step: Step[RowScale], x: str) -> str:
    x, norm = for_front_end(graph, step, x), step.part.norm
    if norm == "snv":
        x = graph.op("Sub", x, graph.op("Slice", x, [0], [1], [1]))
        x = graph.op("Sub", x, graph.op("ReduceMean", x, axes=[1]))
    if norm in ("snv", "l2"):
        squares = graph.op("Mul", x, x)
        size = graph.op("ReduceSum", squares, [1]) if norm == "l2" else graph.op("ReduceMean", squares, axes=[1])
        size = graph.op("Sqrt", size)
    elif norm == "l1":
        size = graph.op("ReduceSum", graph.op("Abs", x), [1])
    else:
        assert norm == "max"
        size = graph.op("ReduceMax", graph.op("Abs", x), axes=[1])
    return graph.op("Div", x, graph.op("Add", size, graph.constant(TINY, graph.precision.scaling)))


def linear_map(graph: Graph, step: Step[LinearMap], x: str) -> str:
    part, x = step.part, for_front_end(graph, step, x)

    def stored(name: str, dtype: str = graph.precision.scaling) -> str:
        return graph.stored(step_array_name(step.place, name), dtype)

    if part.centres is not None:
        x = graph.op("Sub", x, stored("centres"))
    if part.kernels.shape == (1, 1) and part.kernels[0, 0] == 1:
        return graph.op("Gather", x, stored("starts", "int64"), axis=1)
    kernels = graph.op("Gather", stored("kernels"), stored("choices", "int64"))
    if part.is_dense:
        return graph.op("Gemm", x, kernels, transB=1)
    runs = graph.op("Add", graph.op("Unsqueeze", stored("starts", "int64"), [1]), graph.counting(part.width))
    return graph.op("ReduceSum", graph.op("Mul", graph.op("Gather", x, runs, axis=1), kernels), [2], keepdims=0)


def _picked(graph: Graph, inputs: Inputs, columns: str, dtype: str) -> str:
    """Rows x features, as they were given."""
    if inputs.columns is not None:
        columns = graph.op("Gather", columns, graph.stored("columns", "int32"), axis=1)
    if inputs.is_ignored.any():
        columns = graph.op("Where", graph.mask(inputs.is_ignored), graph.constant(np.pi, dtype), columns)  # no marker
    return columns


def blank_masks(graph: Graph, inputs: Inputs, x: str) -> list[str]:
    """Rows x features: one for each way in which a value can be missing."""
    given, dtype = graph.precision.input, graph.precision.scaling
    values = graph.convert(_picked(graph, inputs, x, given), given, dtype)
    return [*_marker_masks(graph, inputs, values, dtype), _is_nan(graph, values)]


def _one_hot(graph: Graph, inputs: Inputs, values: str, dtype: str) -> str:
    """The values with each category's code spread over its features. A row with an unknown code is refused."""
    is_numeric = _is_numeric(graph, dtype)
    chosen = graph.op("And", graph.op("Equal", values, graph.stored("levels", dtype)), graph.op("Not", is_numeric))
    n_categories = graph.constant(len(inputs.categories), np.float32)
    graph.refusals.append(graph.op("Less", _count_in_row(graph, chosen), n_categories))
    return graph.op("Where", is_numeric, values, graph.cast(chosen, dtype))


def _scaled(graph: Graph, values: str, dtype: str) -> str:
    low = graph.stored("low", dtype)
    width = graph.op("Sub", graph.stored("high", dtype), low)
    varies = graph.op("Greater", width, graph.constant(0, dtype))
    scale = graph.op("Div", graph.cast(varies, dtype), graph.op("Where", varies, width, graph.constant(1, dtype)))
    scaled = graph.op("Mul", graph.op("Sub", values, graph.as_one_row(low)), graph.as_one_row(scale))
    return graph.convert(scaled, dtype, graph.real)


def scale_columns(graph: Graph, step: Step[Inputs], columns: str) -> str:
    """The steps of `Inputs.transform`, in its order, up to where features stop."""
    inputs, precision = step.part, graph.precision
    given, dtype = precision.of(step.reads[0].role), precision.scaling
    picked = _picked(graph, inputs, columns, given)
    must_be_finite, values = graph.convert(picked, given, precision.input), graph.convert(picked, given, dtype)
    to_fill = []
    if inputs.fill is None:
        _refuse_any(graph, _marker_masks(graph, inputs, values, dtype))
    else:
        must_be_finite = graph.op("Where", _is_nan(graph, values), graph.constant(0, precision.input), must_be_finite)
        to_fill = blank_masks(graph, inputs, columns)
    graph.must_be_finite[must_be_finite] = inputs.n_features
    if inputs.unfilled is not None:
        _refuse_any(graph, [graph.op("And", mask, graph.stored("unfilled", "bool")) for mask in to_fill])
    if inputs.clip_low is not None:
        values = graph.op("Max", values, graph.stored("clip_low", dtype))
        values = graph.op("Min", values, graph.stored("clip_high", dtype))
    for mask in to_fill:
        values = graph.op("Where", mask, graph.stored("fill", dtype), values)
    if inputs.levels is not None:
        values = _one_hot(graph, inputs, values, dtype)
    scaling = "float32" if inputs.scaled_in_float32 else dtype
    return _scaled(graph, graph.convert(values, dtype, scaling), scaling)
