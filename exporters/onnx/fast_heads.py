"""Gaussian sets under the product, in heads whose conditions and terms read the same features, as in MHTSK.

Rows lie along the last axis here, which makes gathering a head's features a copy of whole lines.
"""

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.rules import weights_and_biases
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import Antecedents, RuleBase
from tsk_edge.rulebase.arrays import row_chunks

_MANY_READS = 1000
_READS_IN_CACHE = 2000
_MOST_GROUPS = 32


def _dot_products(graph: Graph, antecedents: Antecedents, z: str, vectors: str) -> str:
    """Each head's features times each of its `vectors` and, last, times themselves: heads x (vectors + 1) x rows."""
    n_heads, head_size = antecedents.features.shape
    features = graph.stored("features", "int32")

    def for_many_rows() -> str:
        lines, groups = graph.op("Transpose", z), []
        for group in row_chunks(n_heads, head_size, max(_READS_IN_CACHE, antecedents.features.size // _MOST_GROUPS)):
            read = graph.op("Gather", lines, graph.op("Slice", features, [group.start], [group.stop]))
            products = graph.op("MatMul", graph.op("Slice", vectors, [group.start], [group.stop]), read)
            squares = graph.op("ReduceSum", graph.op("Mul", read, read), [1])
            groups.append(graph.op("Concat", products, squares, axis=1))
        return groups[0] if len(groups) == 1 else graph.op("Concat", *groups, axis=0)

    if antecedents.features.size < _MANY_READS:
        return for_many_rows()

    # Gather, MatMul and ReduceSum pay for each line, however short: one row is three times as fast its own way.
    in_one_line, by_vector = graph.op("Reshape", features, [1, -1]), graph.op("Transpose", vectors, perm=[1, 0, 2])

    def for_one_row() -> str:
        read = graph.op("Reshape", graph.op("GatherElements", z, in_one_line, axis=1), [-1, n_heads, head_size])
        sums = [graph.op("ReduceSum", graph.op("Mul", read, factor), [2]) for factor in (by_vector, read)]
        return graph.op("Transpose", graph.op("Concat", *sums, axis=0), perm=[1, 0, 2])

    return graph.choose(graph.op("Equal", graph.op("Shape", z, end=1), [1]), for_one_row, for_many_rows)


def _with_one_spread(
    graph: Graph, rule_base: RuleBase, z: str, centres: str, weights: str, log_counts: str | float
) -> tuple[str, str]:
    """-(z - centre)^2 = 2 centre z - centre^2 - z^2, so the conditions join the terms in one matrix product."""
    per_head = rule_base.n_rules // len(rule_base.antecedents.features)
    n_vectors = per_head * (rule_base.outputs.size + 1)
    spread = graph.stored("spreads")
    steepness = graph.op("Div", 0.5, graph.op("Mul", spread, spread))
    pull = graph.op("Mul", centres, steepness)
    vectors = graph.op("Concat", graph.op("Add", pull, pull), weights, axis=1)
    products = _dot_products(graph, rule_base.antecedents, z, vectors)
    linear = graph.op("Slice", products, [0], [per_head], [1])
    term_sums = graph.op("Slice", products, [per_head], [n_vectors], [1])
    squares = graph.op("Slice", products, [n_vectors], [n_vectors + 1], [1])
    constant = graph.op("Sub", log_counts, graph.op("ReduceSum", graph.op("Mul", pull, centres), [2]))
    # Taking the least square off first keeps a head's rules apart on rows so far out that it would swallow the rest.
    excess = graph.op("Mul", graph.op("Sub", squares, graph.op("ReduceMin", squares, axes=[0])), steepness)
    return graph.op("Sub", graph.op("Add", linear, constant), excess), term_sums


def _with_own_spreads(
    graph: Graph, rule_base: RuleBase, z: str, centres: str, weights: str, log_counts: str | float
) -> tuple[str, str]:
    n_heads, head_size = rule_base.antecedents.features.shape
    spreads = graph.op("Reshape", graph.stored("spreads"), [n_heads, -1, head_size, 1])
    steepness = graph.op("Div", 0.5, graph.op("Mul", spreads, spreads))
    read = graph.op("Gather", graph.op("Transpose", z), graph.stored("features", "int32"))
    offsets = graph.op("Sub", graph.op("Unsqueeze", read, [1]), graph.op("Unsqueeze", centres, [3]))
    exponents = graph.op("Mul", graph.op("Mul", offsets, offsets), steepness)
    log_strengths = graph.op("Sub", log_counts, graph.op("ReduceSum", exponents, [2], keepdims=0))
    return log_strengths, graph.op("MatMul", weights, read)


def score_heads(graph: Graph, step: Step[RuleBase], z: str) -> str:
    rule_base, (weights, biases) = step.part, weights_and_biases(graph, step.part)
    n_heads, head_size = rule_base.antecedents.features.shape
    centres = graph.op("Reshape", graph.stored("centres"), [n_heads, -1, head_size])
    weights = graph.op("Reshape", weights, [n_heads, -1, head_size])
    log_counts: str | float = 0.0
    if "counts" in graph.arrays:
        log_counts = graph.op("Reshape", graph.op("Log", graph.stored("counts")), [n_heads, -1, 1])
    # Both give the log strengths and the sums of the terms, by head, with rows last.
    by_head = _with_one_spread if rule_base.antecedents.spreads.size == 1 else _with_own_spreads
    log_strengths, term_sums = by_head(graph, rule_base, z, centres, weights, log_counts)

    firing = graph.op("Softmax", graph.op("Reshape", log_strengths, [rule_base.n_rules, -1]), axis=0)
    term_sums = graph.op("Reshape", term_sums, [rule_base.n_rules, rule_base.outputs.size, -1])
    rule_scores = graph.op("Add", term_sums, graph.op("Unsqueeze", biases, [2]))
    weighted = graph.op("Mul", rule_scores, graph.op("Unsqueeze", firing, [1]))
    return graph.op("Transpose", graph.op("ReduceSum", weighted, [0], keepdims=0))
