"""The features of slices as ONNX nodes, for any number of samples."""

import numpy as np

from tsk_edge import limits
from tsk_edge.exporters.onnx.features import for_front_end
from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.windows import features_of
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase.front_end.slices import DURATION, FULL_DEPTH, SILENT_DEPTH, SliceFeatures

_FAN = 16  # frames that each round of a running maximum looks at


def _of_frames(graph: Graph, part: SliceFeatures, x: str, frames: str) -> str:
    """Rows x frames x the frame's features."""
    op, frame = graph.op, part.frame
    places = op("Add", op("Unsqueeze", op("Mul", frames, [part.hop]), [1]), graph.counting(frame.length))
    samples = op("Reshape", op("Gather", x, places, axis=1), [-1, frame.length, frame.n_channels])
    shape = op("Concat", [-1], op("Shape", frames), [frame.n_outputs], axis=0)
    return op("Reshape", features_of(graph, frame, samples), shape)


def _running_maximum(graph: Graph, values: str, frames: str, most_frames: int) -> str:
    """Along the last axis. ONNX has no such node, so each round looks _FAN times as far back as the one before."""
    stride = 1
    while stride < most_frames:
        earlier = graph.op("Sub", graph.op("Unsqueeze", frames, [1]), list(range(0, _FAN * stride, stride)))
        gathered = graph.op("Gather", values, graph.op("Max", earlier, [0]), axis=2)
        values, stride = graph.op("ReduceMax", gathered, axes=[3], keepdims=0), stride * _FAN
    return values


def _weights(graph: Graph, loudness: str, frames: str, most_frames: int) -> str:
    """Both are rows x 1 x frames."""
    op = graph.op

    def backwards(values: str) -> str:
        return op("Slice", values, [-1], [-limits.CLIP_FRAMES - 1], [2], [-1])

    heights = op("Add", op("Sub", loudness, op("ReduceMax", loudness, axes=[2])), SILENT_DEPTH)
    shares = op("Clip", op("Div", heights, SILENT_DEPTH - FULL_DEPTH), 0.0, 1.0)
    both_ways = _running_maximum(graph, op("Concat", shares, backwards(shares), axis=1), frames, most_frames)
    so_far, to_come = (op("Slice", both_ways, [way], [way + 1], [1]) for way in (0, 1))
    return op("Min", so_far, backwards(to_come))


def _pooled(graph: Graph, part: SliceFeatures, values: str, frames: str, most_frames: int) -> str:
    op, n_slices, n_values = graph.op, part.n_slices, part.frame.n_outputs
    to_loudness = graph.constant([(np.isin(range(n_values), part.levels) / len(part.levels)).tolist()], graph.real)
    weights = _weights(graph, op("MatMul", to_loudness, op("Transpose", values, perm=[0, 2, 1])), frames, most_frames)
    total = op("ReduceSum", weights, [2])
    in_slices = op("Div", weights, op("Div", total, float(n_slices)))
    firsts = graph.constant([[float(place)] for place in range(n_slices)], graph.real)
    ends = op("Sub", op("CumSum", in_slices, _whole(graph, 2)), firsts)
    shares = op("Sub", op("Clip", ends, 0.0, 1.0), op("Clip", op("Sub", ends, in_slices), 0.0, 1.0))

    # All that a feature may be, in a line: the slices' means, those of the whole, and the duration.
    means = op("MatMul", shares, values)
    wholes = op("ReduceMean", means, axes=[1], keepdims=0)
    duration, loudness = op("Mul", op("Flatten", total), part.frame_time), op("Gemm", wholes, to_loudness, transB=1)
    line = op("Concat", op("Flatten", means), wholes, duration, axis=1)
    places = np.where(part.sources == DURATION, (n_slices + 1) * n_values, part.slices * n_values + part.sources)
    taken_off = op("Mul", loudness, graph.cast(graph.mask(part.is_relative), graph.real))
    return op("Sub", op("Gather", line, graph.indices(places), axis=1), taken_off)


def slice_features(graph: Graph, step: Step[SliceFeatures], x: str) -> str:
    op, part = graph.op, step.part
    with graph.computing_in(graph.precision.scaling):
        x = for_front_end(graph, step, x, is_flat=False)
        if graph.takes_clips:
            spare = op("Sub", op("Gather", op("Shape", x), _whole(graph, 1)), _whole(graph, part.frame.length))
            n_frames = op("Add", op("Div", spare, _whole(graph, part.hop)), _whole(graph, 1))
            frames, most_frames = op("Range", _whole(graph, 0), n_frames, _whole(graph, 1)), limits.CLIP_FRAMES
        else:
            frames, most_frames = graph.counting(part.n_frames(part.length)), part.n_frames(part.length)
        return _pooled(graph, part, _of_frames(graph, part, x, frames), frames, most_frames)


def _whole(graph: Graph, number: int) -> str:
    return graph.constant(number, np.int64)
