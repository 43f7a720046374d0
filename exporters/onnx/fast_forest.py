"""Sums of trees of ramps, in a few matrix products.

For one row, nearly all time is each node's fixed cost. So no feature is gathered: at load, the stored lists of features
are spread out into matrices of mostly zeros. All numbers come from the stored arrays, which adapting may rewrite.
"""

import numpy as np

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.rules import mix, weights_and_biases
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import Antecedents, RuleBase
from tsk_edge.rulebase.arrays import Array

_LEAST_MEMBERSHIP = 1e-12
_SHARP = 64  # a centre over its spread. Beyond, dividing before subtracting would save a node and lose the digits
_MOST_LINES = 100  # rules x equations, up to which a wider product takes less time than the nodes that it saves


def _distinct_conditions(antecedents: Antecedents) -> tuple[Array, Array]:
    """Rules from one tree share their conditions, so each need be worked out only once.

    Gives where each distinct one first stands in the flattened sets and, rules x conditions, the number of each.
    """
    sets = np.stack([antecedents.rule_features, antecedents.centres, antecedents.rule_spreads], axis=2)
    is_condition, numbers = antecedents.is_condition, np.full(antecedents.centres.shape, -1)
    _, firsts, inverse = np.unique(sets[is_condition], axis=0, return_index=True, return_inverse=True)
    numbers[is_condition] = inverse.ravel()
    return np.flatnonzero(is_condition)[firsts], numbers


def _one_hot(graph: Graph, indices: Array, size: int) -> str:
    """`indices` with one more axis, of `size` values that are 0 but for a 1 at the index."""
    matches = graph.op("Equal", graph.indices(indices[..., None]), graph.counting(size, np.int32))
    return graph.cast(matches, graph.real)


def _distances(graph: Graph, rule_base: RuleBase, z: str, places: Array, plus: float) -> str:
    """Rows x these places in the flattened sets: the way from a ramp's centre in its widths, plus a number."""
    antecedents = rule_base.antecedents

    def at_places(name: str) -> str:
        indices = graph.indices(places % graph.arrays[name].size)  # there may be one spread for all
        return graph.op("Gather", graph.op("Reshape", graph.stored(name), [1, -1]), indices, axis=1)

    lows, spreads = graph.op("Neg", at_places("centres")), at_places("spreads")
    reads = _one_hot(graph, antecedents.rule_features.ravel()[places], rule_base.inputs.n_features)
    reads = graph.op("Transpose", reads)
    if np.abs(antecedents.centres / antecedents.spreads)[antecedents.is_condition].max() < _SHARP:
        at_zero = graph.op("Add", graph.op("Div", lows, spreads), plus)
        return graph.op("Gemm", z, graph.op("Div", reads, spreads), at_zero)
    distances = graph.op("Div", graph.op("Gemm", z, reads, lows), spreads)  # near a centre, the difference is exact
    return graph.op("Add", distances, plus) if plus else distances


def _strengths(graph: Graph, rule_base: RuleBase, z: str, rules: Array) -> str:
    """Rows x these rules, in the way that needs fewer multiplications."""
    first_places, numbers = _distinct_conditions(rule_base.antecedents)
    n_features, depth = rule_base.inputs.n_features, numbers.shape[1]
    is_narrow = n_features * depth * len(rules) <= (n_features + len(rules)) * len(first_places)
    if is_narrow and graph.real == "float32":  # the one type of HardSigmoid, which joins the Gemm before it
        places = rules * depth + np.arange(depth)[:, None]
        ramps = graph.op("HardSigmoid", _distances(graph, rule_base, z, places.ravel(), 0.0), alpha=1.0, beta=0.5)
        by_rule = graph.op("Reshape", ramps, [0, *places.shape])  # with -1 for the rows, fewer later nodes would join
        return graph.op("ReduceProd", by_rule, axes=[1], keepdims=0)
    # A product of memberships is a sum of their logarithms, and so a matrix product.
    logs = graph.op("Log", graph.op("Clip", _distances(graph, rule_base, z, first_places, 0.5), _LEAST_MEMBERSHIP, 1.0))
    has_condition = graph.op("ReduceSum", _one_hot(graph, numbers, len(first_places)), [1], keepdims=0)
    return graph.op("Exp", graph.op("Gemm", logs, graph.op("Gather", has_condition, graph.indices(rules)), transB=1))


def _dense_terms(graph: Graph, rule_base: RuleBase) -> tuple[str, str]:
    """Rules x outputs x features, and rules x outputs, over the number of trees."""
    features, forest = rule_base.consequents.features, rule_base.antecedents.forest
    assert forest is not None
    features = features if len(features) == 1 else rule_base.consequents.rule_features
    weights, biases = weights_and_biases(graph, rule_base)
    weights = graph.op("MatMul", weights, _one_hot(graph, features, rule_base.inputs.n_features))
    return graph.op("Div", weights, float(forest.n_trees)), graph.op("Div", biases, float(forest.n_trees))


def score_forest(graph: Graph, step: Step[RuleBase], z: str) -> str:
    rule_base, n_rules, n_outputs = step.part, step.part.n_rules, step.part.outputs.size
    (weights, biases), all_rules = _dense_terms(graph, rule_base), np.arange(n_rules)
    is_conditional = rule_base.antecedents.is_condition.any(axis=1)

    if not rule_base.consequents.weights[is_conditional].any():  # constants, and perhaps a linear part for all rows
        linear = graph.op("ReduceSum", weights, [0], keepdims=0)
        if not is_conditional.any():
            return graph.op("Gemm", z, linear, graph.op("ReduceSum", biases, [0]), transB=1)
        constants = graph.op("MatMul", _strengths(graph, rule_base, z, all_rules), biases)
        return graph.op("Gemm", z, linear, constants, transB=1) if rule_base.consequents.weights.any() else constants

    first_output = int(rule_base.has_one_equation)
    outputs, rules = np.divmod(np.arange(first_output * n_rules, n_outputs * n_rules), n_rules)  # of each line
    places, n_features = graph.indices(rules * n_outputs + outputs), rule_base.inputs.n_features
    line_weights = graph.op("Gather", graph.op("Reshape", weights, [-1, n_features]), places)
    lines = graph.op("Gemm", z, line_weights, graph.op("Gather", graph.op("Reshape", biases, [-1]), places), transB=1)
    if len(rules) <= _MOST_LINES or n_outputs - first_output == 1:
        weighted = graph.op("Mul", _strengths(graph, rule_base, z, rules), lines)
        return graph.op("MatMul", weighted, _one_hot(graph, outputs, n_outputs))  # a regressor's next Add joins it
    strengths = graph.op("Reshape", _strengths(graph, rule_base, z, all_rules), [-1, 1, n_rules])
    return mix(graph, strengths, graph.op("Reshape", lines, [-1, n_outputs, n_rules]))
