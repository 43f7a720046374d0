"""AYATSK as ONNX nodes."""

import math

from tsk_edge.exporters.graph import Graph
from tsk_edge.rulebase import RuleBase, Yager
from tsk_edge.rulebase.antecedents import strength_floor

_FEW_SETS = 64  # up to here a node's fixed cost outweighs its work, and the slow Pow saves nodes
_PLAIN_LAMBDA = 6.0  # up to here, float32 holds the powers of all misfits that matter
_SHIFTED_LAMBDA = 14.0  # and up to here it does if they are shifted to use its large numbers too
_LARGEST_LOG = 86.0  # float32 has normal numbers from e^-87 to e^88; denormal ones are very slow


def _shifted_norm(g: Graph, rules: Yager, misfit: str, largest: float) -> str:
    n_rules, n_features = rules.centres.shape
    top = _LARGEST_LOG - math.log(n_features)
    shift = top - rules.lam * math.log(largest)
    logs = g.op("Log", g.op("Clip", misfit, largest * math.exp(-(_LARGEST_LOG + top) / rules.lam)))
    # BatchNormalization is the one operator that multiplies and adds in one pass.
    logs = g.op("BatchNormalization", logs, *(g.filled([n_rules], v) for v in (rules.lam, shift, 0, 1)), epsilon=0.0)
    total = g.op("ReduceSum", g.op("Exp", logs), [2])
    return g.op("Mul", g.op("Pow", total, 1 / rules.lam), math.exp(-shift / rules.lam))


def _factored_norm(g: Graph, rules: Yager, misfit: str) -> str:
    """For any lambda: LogSoftmax factors out the largest term."""
    tiny = 1e-12 if g.real == "float32" else 1e-100
    least = g.op("Clip", g.op("Mul", g.op("ReduceMax", misfit, axes=[2]), math.exp(-60 / rules.lam)), tiny)
    logs = g.op("Mul", g.op("Log", g.op("Max", misfit, least)), rules.lam)
    first, first_share = (g.op("Slice", value, [0], [1], [2]) for value in (logs, g.op("LogSoftmax", logs, axis=2)))
    return g.op("Exp", g.op("Div", g.op("Sub", first, first_share), rules.lam))


def yager_scores(g: Graph, model: RuleBase, rules: Yager, z: str, weights: str, biases: str) -> str:
    few = rules.centres.size <= _FEW_SETS
    distance = g.op("Sub", g.op("Unsqueeze", z, [1]), g.stored("centres"))
    spreads = g.stored("spreads")
    steepness = g.op("Div", -0.5, g.op("Mul", spreads, spreads))
    bell = g.op("Exp", g.op("Mul", g.op("Mul", distance, distance), steepness))
    # Memberships, and so strengths, are k times the paper's here. That saves a node and cancels in the end.
    k = rules.k or 1.0
    if rules.k is None:
        membership = bell
    else:
        membership = g.op("Pow", k, bell) if few else g.op("Exp", g.op("Mul", bell, math.log(k)))
    misfit = g.op("Sub", k, membership)
    # The norm is (sum misfit^lambda)^(1 / lambda).
    if few and rules.lam <= _PLAIN_LAMBDA:
        norm = g.op("Pow", g.op("ReduceSum", g.op("Pow", misfit, rules.lam), [2]), 1 / rules.lam)
    elif _PLAIN_LAMBDA < rules.lam <= _SHIFTED_LAMBDA and g.real == "float32":
        norm = _shifted_norm(g, rules, misfit, largest=k - 1 if rules.k else 1)
    else:
        norm = _factored_norm(g, rules, misfit)
    strength = g.op("Clip", g.op("Sub", k, norm), k * strength_floor(rules.k))
    if "counts" in g.arrays:
        strength = g.op("Mul", strength, g.op("Unsqueeze", g.stored("counts"), [1]))
    firing = g.op("LpNormalization", strength, axis=1, p=1)

    weights, biases = g.op("Reshape", weights, [-1, model.rule_size]), g.op("Reshape", biases, [-1, 1])
    if few:
        flat = g.op("Gemm", z, weights, g.op("Transpose", biases), transB=1)
    else:  # with long rows, a product for each row is three times as fast
        flat = g.op("Add", g.op("MatMul", weights, g.op("Unsqueeze", z, [2])), biases)
    by_rule = g.op("Reshape", flat, [-1, model.n_rules, model.output.size])
    return g.op("ReduceSum", g.op("Mul", by_rule, firing), [1], keepdims=0)
