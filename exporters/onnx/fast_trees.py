"""Sigmoids under the product, as in the sparse model, in a few matrix products.

For one row, nearly all time is each node's fixed cost. So no feature is gathered: at load, the stored lists of features
are spread out into matrices of mostly zeros.
"""

import numpy as np

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.rules import mix, weights_and_biases
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import Antecedents, RuleBase
from tsk_edge.rulebase.arrays import Array

_LEAST_MEMBERSHIP = 1e-12
_SHARP = 100  # a centre over its spread. Beyond, dividing before subtracting would save a node and lose the digits


def _distinct_conditions(antecedents: Antecedents) -> tuple[Array, Array]:
    """Rules from one tree share their conditions, so each need be worked out only once.

    Gives where each distinct one first stands in the flattened sets and, rules x conditions, the number of each.
    """
    sets = np.stack([antecedents.rule_features, antecedents.centres, antecedents.rule_spreads], axis=2)
    _, first_places, numbers = np.unique(sets.reshape(-1, 3), axis=0, return_index=True, return_inverse=True)
    return first_places, numbers.reshape(antecedents.centres.shape)


def _one_hot(graph: Graph, indices: Array, size: int) -> str:
    """`indices` with one more axis, of `size` values that are 0 but for a 1 at the index."""
    matches = graph.op("Equal", graph.indices(indices[..., None]), graph.indices(np.arange(size)))
    return graph.cast(matches, graph.real)


def _firing(graph: Graph, rule_base: RuleBase, z: str) -> str:
    """Rows x rules."""
    antecedents = rule_base.antecedents
    first_places, numbers = _distinct_conditions(antecedents)

    def of_each_condition(name: str) -> str:
        places = graph.indices(first_places % graph.arrays[name].size)  # there may be one spread for all
        return graph.op("Gather", graph.op("Reshape", graph.stored(name), [-1, 1]), places)

    centres, spreads = of_each_condition("centres"), of_each_condition("spreads")
    reads = _one_hot(graph, antecedents.rule_features.ravel()[first_places], rule_base.inputs.n_features)
    if np.abs(antecedents.centres / antecedents.spreads)[antecedents.is_condition].max(initial=0) < _SHARP:
        intercepts = graph.op("Reshape", graph.op("Neg", graph.op("Div", centres, spreads)), [-1])
        distances = graph.op("Gemm", z, graph.op("Div", reads, spreads), intercepts, transB=1)
    else:
        offsets = graph.op("Gemm", z, reads, graph.op("Reshape", graph.op("Neg", centres), [-1]), transB=1)
        distances = graph.op("Div", offsets, graph.op("Reshape", spreads, [1, -1]))
    # Softplus would save two nodes, but is slow in batches and overflows in OpenCV and tract. Sigmoid is exact only
    # to 1e-7, which is enough as some rule of a tree fits any row.
    log_memberships = graph.op("Log", graph.op("Clip", graph.op("Sigmoid", distances), _LEAST_MEMBERSHIP))
    has_condition = graph.op("ReduceSum", _one_hot(graph, numbers, len(first_places)), [1], keepdims=0)
    return graph.op("Softmax", graph.op("Gemm", log_memberships, has_condition, transB=1))


def _rule_scores(graph: Graph, rule_base: RuleBase, z: str, first_output: int) -> str:
    """Rows x (the outputs from `first_output` on x rules)."""
    n_features, outputs = rule_base.inputs.n_features, ([first_output], [rule_base.outputs.size], [1])
    weights, biases = (graph.op("Slice", values, *outputs) for values in weights_and_biases(graph, rule_base))
    features = rule_base.consequents.features
    reads = _one_hot(graph, features if len(features) == 1 else rule_base.consequents.rule_features, n_features)
    dense = graph.op("Transpose", graph.op("MatMul", weights, reads), perm=[1, 0, 2])
    flat_biases = graph.op("Reshape", graph.op("Transpose", biases), [-1])
    return graph.op("Gemm", z, graph.op("Reshape", dense, [-1, n_features]), flat_biases, transB=1)


def score_trees(graph: Graph, step: Step[RuleBase], z: str) -> str:
    rule_base, n_rules, n_outputs = step.part, step.part.n_rules, step.part.outputs.size
    if n_rules == 1:
        return _rule_scores(graph, rule_base, z, first_output=0)
    first_output = int(rule_base.has_one_equation)
    firing, rule_scores = _firing(graph, rule_base, z), _rule_scores(graph, rule_base, z, first_output)
    if n_outputs - first_output == 1:  # as a matrix product, which a regressor's next Add joins
        to_last_output = _one_hot(graph, np.full(n_rules, first_output), n_outputs)
        return graph.op("MatMul", graph.op("Mul", firing, rule_scores), to_last_output)
    firing = graph.op("Reshape", firing, [-1, 1, n_rules])
    return mix(graph, firing, graph.op("Reshape", rule_scores, [-1, n_outputs, n_rules]))
