"""The front end as ONNX nodes. Here a Python float is a constant of the front end's own type."""

import numpy as np

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.windows import window_features
from tsk_edge.rulebase.familiarity import DEAD_NOVELTY
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import TINY, LinearMap, RowScale
from tsk_edge.rulebase.front_end.storage import step_array_name
from tsk_edge.rulebase.front_end.windows import WindowFeatures


def _row_scale(graph: Graph, step: RowScale, x: str) -> str:
    if step.norm == "snv":
        x = graph.op("Sub", x, graph.op("Slice", x, [0], [1], [1]))
        x = graph.op("Sub", x, graph.op("ReduceMean", x, axes=[1]))
        size = graph.op("Sqrt", graph.op("ReduceMean", graph.op("Mul", x, x), axes=[1]))
    elif step.norm == "l2":
        size = graph.op("Sqrt", graph.op("ReduceSum", graph.op("Mul", x, x), [1]))
    elif step.norm == "l1":
        size = graph.op("ReduceSum", graph.op("Abs", x), [1])
    else:
        size = graph.op("ReduceMax", graph.op("Abs", x), axes=[1])
    return graph.op("Div", x, graph.op("Add", size, TINY))


def _linear_map(graph: Graph, step: LinearMap, place: int, x: str) -> str:
    if step.centres is not None:
        x = graph.op("Sub", x, graph.stored(step_array_name(place, "centres")))
    starts = graph.stored(step_array_name(place, "starts"), "int64")
    if step.kernels.shape == (1, 1) and step.kernels[0, 0] == 1:
        return graph.op("Gather", x, starts, axis=1)
    choices = graph.stored(step_array_name(place, "choices"), "int64")
    kernels = graph.op("Gather", graph.stored(step_array_name(place, "kernels")), choices)
    if step.is_dense:
        return graph.op("Gemm", x, kernels, transB=1)
    runs = graph.op("Add", graph.op("Unsqueeze", starts, [1]), graph.counting(step.width))
    return graph.op("ReduceSum", graph.op("Mul", graph.op("Gather", x, runs, axis=1), kernels), [2], keepdims=0)


def front_end_columns(graph: Graph, front_end: FrontEnd, raw_rows: str, dtype: str) -> str:
    """Rows x the front end's outputs."""
    are_lags = front_end.framing is not None and not isinstance(front_end.steps[0], WindowFeatures)
    x = graph.op("Flatten", raw_rows) if are_lags else raw_rows
    with graph.computing_in(dtype):
        for place, step in enumerate(front_end.steps):
            if isinstance(step, RowScale):
                x = _row_scale(graph, step, x)
            elif isinstance(step, LinearMap):
                x = _linear_map(graph, step, place, x)
            else:
                x = window_features(graph, step, x)
    return x


def dead_channel_novelty(graph: Graph, front_end: FrontEnd) -> str:
    """Rows x 1."""
    watched = graph.op(
        "Transpose", graph.op("Gather", "X", graph.indices(np.array(front_end.watched)), axis=2), perm=[0, 2, 1]
    )
    highest, lowest = (graph.op(reduce, watched, axes=[2], keepdims=0) for reduce in ("ReduceMax", "ReduceMin"))
    is_dead = graph.cast(graph.op("Equal", highest, lowest), graph.real)
    return graph.op("Mul", graph.op("ReduceMax", is_dead, axes=[1]), DEAD_NOVELTY)
