"""The steps of the novelty score as ONNX nodes. Each gives rows x 1."""

from functools import partial, reduce

import numpy as np

from tsk_edge.exporters.onnx.features import blank_masks
from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.program import Ranges, Step
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.familiarity import DEAD_NOVELTY, RANGE_LIMIT_ARRAY, Familiarity
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.whitening import Links


def outside_ranges(graph: Graph, step: Step[Ranges], z: str) -> str:
    offsets = graph.op("Abs", graph.op("Sub", z, 0.5))
    if (is_skipped := ~step.part.is_judged).any():
        offsets = graph.op("Mul", offsets, graph.op("Sub", 1.0, graph.cast(graph.mask(is_skipped), graph.real)))
    outside = graph.op("Sub", graph.op("ReduceMax", offsets, axes=[1]), 0.5)
    return graph.op("Div", outside, graph.stored(RANGE_LIMIT_ARRAY))


def _follow_links(graph: Graph, z: str) -> str:
    residuals = z
    for link in range(graph.arrays["novelty_leaders"].shape[1]):
        leaders, slopes = (
            graph.op("Gather", stored, graph.constant(link, "int64"), axis=1)
            for stored in (graph.stored("novelty_leaders", "int32"), graph.stored("novelty_slopes"))
        )
        residuals = graph.op("Sub", residuals, graph.op("Mul", graph.op("Gather", z, leaders, axis=1), slopes))
    return residuals


def _shrink_directions(graph: Graph, z: str) -> str:
    standard = graph.op("Mul", graph.op("Sub", z, graph.stored("novelty_means")), graph.stored("novelty_scales"))
    components = graph.stored("novelty_components")
    along = graph.op("Gemm", standard, components, transB=1)
    return graph.op("Sub", standard, graph.op("MatMul", along, components))


def far_from_training(graph: Graph, step: Step[Familiarity], z: str) -> str:
    if "novelty_features" in graph.arrays:
        z = graph.op("Gather", z, graph.stored("novelty_features", "int32"), axis=1)
    residuals = (_follow_links if isinstance(step.part.whitening, Links) else _shrink_directions)(graph, z)
    offsets = graph.op("Sub", graph.op("Unsqueeze", residuals, [1]), graph.stored("novelty_centres"))
    distances = graph.op("Mul", offsets, graph.op("Div", 1.0, graph.stored("novelty_spreads")))
    squares = graph.op("ReduceSum", graph.op("Mul", distances, distances), [2], keepdims=0)
    return graph.op("Sqrt", graph.op("ReduceMin", graph.op("Add", squares, graph.stored("novelty_floors")), axes=[1]))


def telling_blanks(graph: Graph, step: Step[Inputs], x: str) -> str:
    is_blank = graph.cast(reduce(partial(graph.op, "Or"), blank_masks(graph, step.part, x)), graph.real)
    total = graph.op("ReduceSum", graph.op("Mul", is_blank, graph.stored("blank_weights")), [1])
    is_telling = graph.op("Greater", total, step.part.blank_limit - 0.5)
    return graph.op("Mul", graph.cast(is_telling, graph.real), DEAD_NOVELTY)


def dead_channels(graph: Graph, step: Step[FrontEnd], x: str) -> str:
    watched = graph.op("Gather", x, graph.indices(np.array(step.part.watched)), axis=2)
    watched = graph.op("Transpose", watched, perm=[0, 2, 1])
    highest, lowest = (graph.op(reduce, watched, axes=[2], keepdims=0) for reduce in ("ReduceMax", "ReduceMin"))
    is_dead = graph.cast(graph.op("Equal", highest, lowest), graph.real)
    return graph.op("Mul", graph.op("ReduceMax", is_dead, axes=[1]), DEAD_NOVELTY)


def no_rule_fires(graph: Graph, step: Step[RuleBase], z: str) -> str:
    return graph.op("Mul", graph.is_idle, DEAD_NOVELTY)
