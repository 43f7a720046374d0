"""AYATSK as ONNX nodes.

Memberships, misfits (one less a membership) and strengths are k times the paper's here, which saves a node and
cancels in the end. A rule's strength is k less the norm, (sum misfit^lambda)^(1 / lambda).
"""

import math

from tsk_edge.exporters.graph import Graph
from tsk_edge.rulebase import RuleBase, Yager
from tsk_edge.rulebase.antecedents import strength_floor

_FEW_SETS = 64  # up to here a node's fixed cost outweighs its work, and the slow Pow saves nodes
_MANY_SETS = 1000
_PLAIN_LAMBDA = 6.0  # up to here, float32 holds the powers of all misfits that matter
_TABLE_LAMBDA = 14.0  # and up to here it does if they are shifted to use its large numbers too
_LARGEST_LOG = 80.0  # float32 has normal numbers from e^-87 to e^88; denormal ones are very slow
_TABLE_REACH, _TABLE_STEPS = 6, 2048  # in spreads, and for each spread


def _misfit(g: Graph, rules: Yager, exponent: str, dtype: str) -> str:
    bell, k = g.op("Exp", exponent), g.constant(rules.k or 1.0, dtype)
    if rules.k is None:
        return g.op("Sub", k, bell)
    if rules.centres.size <= _FEW_SETS:
        return g.op("Sub", k, g.op("Pow", k, bell))
    return g.op("Sub", k, g.op("Exp", g.op("Mul", bell, g.constant(math.log(rules.k), dtype))))


def _computed_norm(g: Graph, rules: Yager, z: str) -> str:
    distance, spreads = g.op("Sub", z, g.stored("centres")), g.stored("spreads")
    steepness = g.op("Div", -0.5, g.op("Mul", spreads, spreads))
    misfit = _misfit(g, rules, g.op("Mul", g.op("Mul", distance, distance), steepness), g.real)
    if rules.centres.size <= _FEW_SETS and rules.lam <= _PLAIN_LAMBDA:
        return g.op("Pow", g.op("ReduceSum", g.op("Pow", misfit, rules.lam), [2]), 1 / rules.lam)
    # LogSoftmax factors out the largest term, in one fast kernel. Terms below e^-60 of it add nothing.
    tiny = 1e-12 if g.real == "float32" else 1e-100
    least = g.op("Clip", g.op("Mul", g.op("ReduceMax", misfit, axes=[2]), math.exp(-60 / rules.lam)), tiny)
    logs = g.op("Mul", g.op("Log", g.op("Max", misfit, least)), rules.lam)
    first, first_share = (g.op("Slice", value, [0], [1], [2]) for value in (logs, g.op("LogSoftmax", logs, axis=2)))
    return g.op("Exp", g.op("Div", g.op("Sub", first, first_share), rules.lam))


def _tabulated_norm(g: Graph, rules: Yager, z: str) -> tuple[str, float]:
    """misfit^lambda is one curve over the distance in spreads. Reading it from a table avoids onnxruntime's slow Log.

    The table is built at load, in float64. Straight lines between its points move a strength by about 1e-6.
    The norm comes magnified, with the factor beside it.
    """

    def number(value: float) -> str:
        return g.constant(value, "float64")

    middle = _TABLE_REACH * _TABLE_STEPS
    shift = _LARGEST_LOG - math.log(rules.centres.shape[1]) - rules.lam * math.log(rules.k - 1 if rules.k else 1)
    places = g.op("Range", number(0), number(2 * middle + 2), number(1))
    steps = g.op(
        "Clip", g.op("Sub", places, number(middle)), number(1 - middle), number(middle - 1)
    )  # flat at both ends
    distance = g.op("Div", steps, number(_TABLE_STEPS))
    misfit = _misfit(g, rules, g.op("Mul", g.op("Mul", distance, distance), number(-0.5)), "float64")
    powers = g.op("Mul", g.op("Pow", g.op("Abs", misfit), number(rules.lam)), number(math.exp(shift)))
    powers = g.op("Max", powers, number(math.exp(-_LARGEST_LOG)))
    starts, firsts = (g.op("Slice", values, [0], [-1]) for values in (places, powers))
    slopes = g.op("Sub", g.op("Slice", powers, [1], [2 * middle + 2]), firsts)
    intercepts = g.op("Sub", firsts, g.op("Mul", slopes, starts))

    spreads = g.stored("spreads")
    origins = g.op("Sub", g.stored("centres"), g.op("Mul", spreads, float(_TABLE_REACH)))
    place = g.op("Mul", g.op("Sub", z, origins), g.op("Div", float(_TABLE_STEPS), spreads))
    place = g.op("Reshape", place, [-1])
    # Clipped after the cast, so that NaN too lands in the table.
    index = g.op("Clip", g.cast(place, "int32"), g.constant(0, "int32"), g.constant(2 * middle, "int32"))
    slope, intercept = (g.op("GatherElements", g.cast(table, g.real), index) for table in (slopes, intercepts))
    terms = g.op("Reshape", g.op("Add", g.op("Mul", slope, place), intercept), [-1, *rules.centres.shape])
    total = g.op("Abs", g.op("ReduceSum", terms, [2]))  # rounding can take it just below 0 at a rule's very centre
    return g.op("Pow", total, 1 / rules.lam), math.exp(shift / rules.lam)


def yager_scores(g: Graph, model: RuleBase, rules: Yager, z: str, weights: str, biases: str) -> str:
    tabulate = rules.centres.size >= _MANY_SETS and 2 <= rules.lam <= _TABLE_LAMBDA and g.real == "float32"
    for_each_rule = g.op("Unsqueeze", z, [1])
    norm, factor = (
        _tabulated_norm(g, rules, for_each_rule) if tabulate else (_computed_norm(g, rules, for_each_rule), 1.0)
    )
    k = factor * (rules.k or 1.0)
    strength = g.op("Clip", g.op("Sub", k, norm), k * strength_floor(rules.k))
    if "counts" in g.arrays:
        strength = g.op("Mul", strength, g.op("Unsqueeze", g.stored("counts"), [1]))
    firing = g.op("LpNormalization", strength, axis=1, p=1)

    weights, biases = g.op("Reshape", weights, [-1, model.rule_size]), g.op("Reshape", biases, [-1, 1])
    if rules.centres.size < _MANY_SETS:
        flat = g.op("Gemm", z, weights, g.op("Transpose", biases), transB=1)
    else:  # with long rows, a product for each row is three times as fast
        flat = g.op("Add", g.op("MatMul", weights, g.op("Unsqueeze", z, [2])), biases)
    by_rule = g.op("Reshape", flat, [-1, model.n_rules, model.output.size])
    return g.op("ReduceSum", g.op("Mul", by_rule, firing), [1], keepdims=0)
