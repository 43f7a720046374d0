"""The rules of any family as ONNX nodes."""

from typing import NamedTuple

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.ops import formula_nodes
from tsk_edge.rulebase import RuleBase, heads
from tsk_edge.rulebase.arrays import Array


class Operands(NamedTuple):
    """What a graph of the rules starts from."""

    z: str  # rows x features
    weights: str  # rules x outputs x terms
    biases: str  # rules x outputs


def _read_by_rule(graph: Graph, rule_base: RuleBase, z: str, features: Array, stored_name: str) -> str:
    """Rows x rules x the features of a rule, where a single head stands for all rules."""
    if heads.reads_all(features, rule_base.inputs.n_features):
        return graph.op("Unsqueeze", z, [1])
    n_heads, width = features.shape
    indices = graph.stored(stored_name, "int32")
    if n_heads > 1:
        indices = graph.op("Reshape", graph.op("Tile", indices, [1, rule_base.n_rules // n_heads]), [-1, width])
    return graph.op("Gather", z, indices, axis=1)


def firing(graph: Graph, rule_base: RuleBase, z: str) -> str:
    """Rows x 1 x rules. Softmax is three times as fast along the last axis as along another."""
    antecedents = rule_base.antecedents
    read = _read_by_rule(graph, rule_base, z, antecedents.features, "features")
    centres, spreads = graph.as_one_row(graph.stored("centres")), graph.as_one_row(graph.stored("spreads"))
    distances = graph.op("Div", graph.op("Sub", read, centres), spreads)
    log_strengths = formula_nodes(graph, antecedents.log_strength, distances, graph.real, antecedents.centres.size)
    log_strengths = graph.op("Reshape", log_strengths, [-1, 1, rule_base.n_rules])
    if "counts" in graph.arrays:
        log_strengths = graph.op("Add", log_strengths, graph.op("Log", graph.stored("counts")))
    return graph.op("Softmax", log_strengths)


def rule_scores(graph: Graph, rule_base: RuleBase, operands: Operands) -> str:
    """Rows x outputs x rules."""
    consequents = rule_base.consequents
    weights, biases = graph.op("Transpose", operands.weights, perm=[1, 0, 2]), graph.op("Transpose", operands.biases)
    if heads.reads_all(consequents.features, rule_base.inputs.n_features):
        weights = graph.op("Reshape", weights, [-1, consequents.n_terms])
        flat = graph.op("Gemm", operands.z, weights, graph.op("Reshape", biases, [-1]), transB=1)
        return graph.op("Reshape", flat, [-1, rule_base.outputs.size, rule_base.n_rules])
    stored_name = "term_features" if "term_features" in graph.arrays else "features"
    read = _read_by_rule(graph, rule_base, operands.z, consequents.features, stored_name)
    terms = graph.op("Mul", graph.op("Unsqueeze", read, [1]), weights)
    return graph.op("Add", graph.op("ReduceSum", terms, [3], keepdims=0), biases)


def mix(graph: Graph, firing: str, rule_scores: str) -> str:
    return graph.op("ReduceSum", graph.op("Mul", rule_scores, firing), [2], keepdims=0)


def scores(graph: Graph, rule_base: RuleBase, operands: Operands) -> str:
    """Rows x outputs."""
    return mix(graph, firing(graph, rule_base, operands.z), rule_scores(graph, rule_base, operands))
