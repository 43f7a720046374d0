"""Consequents over very many features: a matrix product for each row is faster than one for the whole batch."""

from tsk_edge.exporters.onnx import plain
from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.rulebase import RuleBase, heads

_MANY_TERMS = 1000


def applies(rule_base: RuleBase, real: str) -> bool:
    consequents = rule_base.consequents
    is_dense = heads.reads_all(consequents.features, rule_base.inputs.n_features)
    return is_dense and rule_base.n_rules * consequents.n_terms >= _MANY_TERMS


def rule_scores(graph: Graph, rule_base: RuleBase, operands: plain.Operands) -> str:
    weights = graph.op("Reshape", operands.weights, [-1, rule_base.consequents.n_terms])
    sums = graph.op("MatMul", weights, graph.op("Unsqueeze", operands.z, [2]))
    return graph.op("Add", graph.op("Reshape", sums, [-1, *rule_base.consequents.biases.shape]), operands.biases)


def scores(graph: Graph, rule_base: RuleBase, operands: plain.Operands) -> str:
    return plain.mix(graph, plain.firing(graph, rule_base, operands.z), rule_scores(graph, rule_base, operands))
