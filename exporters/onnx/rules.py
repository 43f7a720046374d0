"""The rules of any family as ONNX nodes."""

from typing import cast

import numpy as np

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.ops import formula_nodes
from tsk_edge.exporters.precision import cancelling_weights
from tsk_edge.exporters.program import Step
from tsk_edge.formulas.logic import FIRES
from tsk_edge.formulas.ops import Ops, Value
from tsk_edge.rulebase import RuleBase, heads
from tsk_edge.rulebase.antecedents import IDLE_SCORE
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.logic import GeneralAntecedents

_SMALL_WEIGHTS = 30


def _may_fold_gain(graph: Graph, rule_base: RuleBase) -> bool:
    """Whether the link's gain joins the weights at load, which saves a node.

    That rounds them once more, which shows in a prediction where large ones cancel.
    """
    outputs = rule_base.outputs
    is_harmless = cancelling_weights(rule_base) < _SMALL_WEIGHTS
    return is_harmless and graph.precision.output == "float32" and np.ndim(outputs.link.gain) == 0


def weights_and_biases(graph: Graph, rule_base: RuleBase) -> tuple[str, str]:
    """Rules x outputs x terms, and rules x outputs."""
    graph.gain_is_in_weights = _may_fold_gain(graph, rule_base)
    gain = rule_base.outputs.link.gain if graph.gain_is_in_weights else 1.0
    weights = graph.stored("weights", "float32")
    if "weight_steps" in graph.arrays:
        weights = graph.op("Mul", weights, "weight_steps")
    weights = graph.op("Mul", graph.convert(weights, "float32", graph.real), gain)
    return weights, graph.op("Mul", graph.stored("biases"), gain)


def _read_by_rule(graph: Graph, rule_base: RuleBase, z: str, features: Array, stored_name: str) -> str:
    """Rows x rules x the features of a rule, where a single head stands for all rules."""
    if heads.reads_all(features, rule_base.inputs.n_features):
        return graph.op("Unsqueeze", z, [1])
    n_heads, width = features.shape
    indices = graph.stored(stored_name, "int32")
    if n_heads > 1:
        indices = graph.op("Reshape", graph.op("Tile", indices, [1, rule_base.n_rules // n_heads]), [-1, width])
    return graph.op("Gather", z, indices, axis=1)


def fire_rules(graph: Graph, step: Step[RuleBase], z: str) -> str:
    """Rows x 1 x rules. Softmax is three times as fast along the last axis as along another."""
    rule_base, antecedents = step.part, step.part.antecedents
    read = _read_by_rule(graph, rule_base, z, antecedents.features, "features")
    centres, spreads = graph.as_one_row(graph.stored("centres")), graph.as_one_row(graph.stored("spreads"))
    distances = graph.op("Div", graph.op("Sub", read, centres), spreads)
    log_strengths = formula_nodes(graph, antecedents.log_strength, distances, graph.real, antecedents.centres.size)
    log_strengths = graph.op("Reshape", log_strengths, [-1, 1, rule_base.n_rules])
    if "counts" in graph.arrays:
        log_strengths = graph.op("Add", log_strengths, graph.op("Log", graph.stored("counts")))
    return graph.op("Softmax", log_strengths)


def fire_general(graph: Graph, step: Step[RuleBase], z: str) -> str:
    """As `fire_rules`, for any mix of sets and operators."""
    rule_base, antecedents = step.part, cast(GeneralAntecedents, step.part.antecedents)

    def log_strengths_of(ops: Ops, read: Value, *points: Value) -> Value:
        return antecedents.log_strengths(ops, read, points)

    read = _read_by_rule(graph, rule_base, z, antecedents.features, "features")
    points = [graph.op("Gather", graph.stored("points"), graph.constant(n, np.int64), axis=2) for n in range(4)]
    log_strengths = formula_nodes(graph, log_strengths_of, read, graph.real, antecedents.shapes.size, points)
    log_strengths = graph.op("Reshape", log_strengths, [-1, 1, rule_base.n_rules])
    if antecedents.can_be_idle:
        strongest = graph.op("ReduceMax", log_strengths, axes=[2], keepdims=0)
        graph.is_idle = graph.cast(graph.op("Less", strongest, FIRES), graph.real)
    return formula_nodes(graph, antecedents.shares, log_strengths, graph.real, rule_base.n_rules)


def _rule_scores(graph: Graph, rule_base: RuleBase, z: str) -> str:
    """Rows x outputs x rules."""
    consequents, (weights, biases) = rule_base.consequents, weights_and_biases(graph, rule_base)
    weights, biases = graph.op("Transpose", weights, perm=[1, 0, 2]), graph.op("Transpose", biases)
    if heads.reads_all(consequents.features, rule_base.inputs.n_features):
        weights = graph.op("Reshape", weights, [-1, consequents.n_terms])
        flat = graph.op("Gemm", z, weights, graph.op("Reshape", biases, [-1]), transB=1)
        return graph.op("Reshape", flat, [-1, rule_base.outputs.size, rule_base.n_rules])
    stored_name = "term_features" if "term_features" in graph.arrays else "features"
    read = _read_by_rule(graph, rule_base, z, consequents.features, stored_name)
    terms = graph.op("Mul", graph.op("Unsqueeze", read, [1]), weights)
    return graph.op("Add", graph.op("ReduceSum", terms, [3], keepdims=0), biases)


def mix(graph: Graph, firing: str, rule_scores: str) -> str:
    return graph.op("ReduceSum", graph.op("Mul", rule_scores, firing), [2], keepdims=0)


def mix_scores(graph: Graph, step: Step[RuleBase], z: str, firing: str) -> str:
    """Rows x outputs."""
    scores = mix(graph, firing, _rule_scores(graph, step.part, z))
    if not step.part.antecedents.can_be_idle:
        return scores
    gain = step.part.outputs.link.gain if graph.gain_is_in_weights else 1.0
    return graph.op("Add", scores, graph.op("Mul", graph.is_idle, IDLE_SCORE * gain))
