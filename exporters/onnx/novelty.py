"""The novelty score as ONNX nodes."""

from functools import partial, reduce

import numpy as np

from tsk_edge.exporters.onnx.front_end import dead_channel_novelty
from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.inputs import Features
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.familiarity import DEAD_NOVELTY, NOVELTY_REACH, RANGE_LIMIT_ARRAY


def _to_nearest_centre(graph: Graph, z: str) -> str:
    if "novelty_features" in graph.arrays:
        z = graph.op("Gather", z, graph.stored("novelty_features", "int32"), axis=1)
    standard = graph.op("Mul", graph.op("Sub", z, graph.stored("novelty_means")), graph.stored("novelty_scales"))
    components = graph.stored("novelty_components")
    along = graph.op("Gemm", standard, components, transB=1)
    whitened = graph.op("Sub", standard, graph.op("MatMul", along, components))
    offsets = graph.op("Sub", graph.op("Unsqueeze", whitened, [1]), graph.stored("novelty_centres"))
    squares = graph.op("ReduceSum", graph.op("Mul", offsets, offsets), [2], keepdims=0)
    return graph.op("Sqrt", graph.op("ReduceMin", squares, axes=[1]))


def _to_middle_of_ranges(graph: Graph, rule_base: RuleBase, z: str) -> str:
    n_features, offsets = rule_base.inputs.n_features, graph.op("Abs", graph.op("Sub", z, 0.5))
    if (is_skipped := ~np.isin(np.arange(n_features), rule_base.features_that_count)).any():
        offsets = graph.op("Mul", offsets, graph.op("Sub", 1.0, graph.cast(graph.mask(is_skipped), graph.real)))
    return graph.op("ReduceMax", offsets, axes=[1])


def _of_blanks(graph: Graph, inputs: Inputs, masks: list[str]) -> str:
    is_blank = graph.cast(reduce(partial(graph.op, "Or"), masks), graph.real)
    total = graph.op("ReduceSum", graph.op("Mul", is_blank, graph.stored("blank_weights")), [1])
    return graph.op("Mul", graph.cast(graph.op("Greater", total, inputs.blank_limit - 0.5), graph.real), DEAD_NOVELTY)


def novelty(graph: Graph, rule_base: RuleBase, features: Features) -> str:
    """Rows x 1, or one value for all rows."""
    z = graph.op("Clip", features.unclipped, -NOVELTY_REACH, 1 + NOVELTY_REACH)
    if rule_base.familiarity is None:
        score = graph.constant([0.0], graph.real)
    else:
        score = graph.op("Div", _to_nearest_centre(graph, z), rule_base.familiarity.limit)
    if rule_base.range_limit is not None:
        outside = graph.op("Sub", _to_middle_of_ranges(graph, rule_base, z), 0.5)
        score = graph.op("Max", score, graph.op("Div", outside, graph.stored(RANGE_LIMIT_ARRAY)))
    if rule_base.front_end is not None and rule_base.front_end.watched:
        score = graph.op("Max", score, dead_channel_novelty(graph, rule_base.front_end))
    if rule_base.inputs.blank_weights is not None:
        score = graph.op("Max", score, _of_blanks(graph, rule_base.inputs, features.blanks))
    return score
