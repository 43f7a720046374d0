"""MHTSK as ONNX nodes. Rows lie along the last axis, which makes a gather a copy of whole lines."""

from tsk_edge.exporters.graph import Graph
from tsk_edge.rulebase import Heads, RuleBase
from tsk_edge.rulebase.arrays import row_chunks

_MANY_READS = 1000
_READS_IN_CACHE = 2000
_MOST_GROUPS = 32


def _products(g: Graph, heads: Heads, z: str, vectors: str) -> str:
    """Each head's features times each of its `vectors` and, last, times themselves: heads x (vectors + 1) x rows."""
    n_heads, size = heads.features.shape
    features = g.stored("features", "int32")

    def many_rows() -> str:
        lines, groups = g.op("Transpose", z), []
        for group in row_chunks(n_heads, size, max(_READS_IN_CACHE, heads.features.size // _MOST_GROUPS)):
            read = g.op("Gather", lines, g.op("Slice", features, [group.start], [group.stop]))
            products = g.op("MatMul", g.op("Slice", vectors, [group.start], [group.stop]), read)
            groups.append(g.op("Concat", products, g.op("ReduceSum", g.op("Mul", read, read), [1]), axis=1))
        return groups[0] if len(groups) == 1 else g.op("Concat", *groups, axis=0)

    def one_row() -> str:
        read = g.op("Reshape", g.op("GatherElements", z, in_one_line, axis=1), [-1, n_heads, size])
        sums = [g.op("ReduceSum", g.op("Mul", read, factor), [2]) for factor in (by_vector, read)]
        return g.op("Transpose", g.op("Concat", *sums, axis=0), perm=[1, 0, 2])

    if heads.features.size < _MANY_READS:
        return many_rows()
    # Gather, MatMul and ReduceSum pay for each line, however short: one row is three times as fast its own way.
    in_one_line, by_vector = g.op("Reshape", features, [1, -1]), g.op("Transpose", vectors, perm=[1, 0, 2])
    return g.choose(g.op("Equal", g.op("Shape", z, end=1), [1]), one_row, many_rows)


def heads_scores(g: Graph, model: RuleBase, heads: Heads, z: str, weights: str, biases: str) -> str:
    n_heads, per_head, size = heads.centres.shape
    n_outputs = model.output.size
    centres, spreads = g.stored("centres"), g.stored("spreads")
    steepness = g.op("Div", 0.5, g.op("Mul", spreads, spreads))
    log_counts = g.op("Unsqueeze", g.op("Log", g.stored("counts")), [2]) if "counts" in g.arrays else 0.0
    weights = g.op("Reshape", weights, [n_heads, -1, size])
    if heads.spreads.size == 1:
        # -(z - c)^2 = 2 c z - c^2 - z^2. The last term is common to a head. Taking its least value off first
        # keeps rules apart on rows so far out that it would swallow the others.
        pull = g.op("Mul", centres, steepness)
        products = _products(g, heads, z, g.op("Concat", g.op("Add", pull, pull), weights, axis=1))
        linear = g.op("Slice", products, [0], [per_head], [1])
        slopes = g.op("Slice", products, [per_head], [-1], [1])
        squares = g.op("Slice", products, [-1], [per_head * (n_outputs + 1) + 1], [1])
        offset = g.op("Sub", log_counts, g.op("ReduceSum", g.op("Mul", pull, centres), [2]))
        excess = g.op("Mul", g.op("Sub", squares, g.op("ReduceMin", squares, axes=[0])), steepness)
        logits = g.op("Sub", g.op("Add", linear, offset), excess)
    else:
        read = g.op("Gather", g.op("Transpose", z), g.stored("features", "int32"))
        slopes = g.op("MatMul", weights, read)
        distance = g.op("Sub", g.op("Unsqueeze", read, [1]), g.op("Unsqueeze", centres, [3]))
        terms = g.op("Mul", g.op("Mul", distance, distance), g.op("Unsqueeze", steepness, [3]))
        logits = g.op("Sub", log_counts, g.op("ReduceSum", terms, [2], keepdims=0))
    firing = g.op("Unsqueeze", g.op("Softmax", g.op("Reshape", logits, [model.n_rules, -1]), axis=0), [1])
    by_rule = g.op("Add", g.op("Reshape", slopes, [model.n_rules, n_outputs, -1]), g.op("Unsqueeze", biases, [2]))
    return g.op("Transpose", g.op("ReduceSum", g.op("Mul", by_rule, firing), [0], keepdims=0))
