"""The Yager T-norm over very many conditions.

misfit^lambda is one curve over the distance in spreads, so a table can replace ten passes over all conditions, among
them onnxruntime's slow Log. The table is built at load, in float64, from the membership's own formula. Straight lines
between its points move a strength by about 1e-6.
"""

import math
from typing import cast

import numpy as np

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.ops import formula_nodes
from tsk_edge.exporters.program import Step
from tsk_edge.formulas.aggregations import Yager
from tsk_edge.rulebase import Antecedents, RuleBase

_LARGEST_LOG = 80.0  # float32 has normal numbers from e^-87 to e^88; denormal ones are very slow
_REACH = 6  # spreads on either side of the centre; beyond, both memberships are flat
_STEPS = 2048  # for each spread
_MIDDLE = _REACH * _STEPS


def _table(graph: Graph, antecedents: Antecedents, exponent: float, magnification: float) -> tuple[str, str]:
    """The slope and the intercept of (magnification * misfit)^lambda, for each step from -_REACH to _REACH."""

    def number(value: float) -> str:
        return graph.constant(value, "float64")

    places = graph.op("Range", number(0), number(2 * _MIDDLE + 2), number(1))
    steps = graph.op("Sub", places, number(_MIDDLE))
    steps = graph.op("Clip", steps, number(1 - _MIDDLE), number(_MIDDLE - 1))  # the outermost lines must be level
    distances = graph.op("Div", steps, number(_STEPS))
    log_memberships = formula_nodes(graph, antecedents.membership.log_value, distances, "float64", 2 * _MIDDLE)
    misfits = graph.op("Abs", graph.op("Sub", number(1), graph.op("Exp", log_memberships)))
    powers = graph.op("Pow", graph.op("Mul", misfits, number(magnification)), number(exponent))
    powers = graph.op("Max", powers, number(math.exp(-_LARGEST_LOG)))
    starts, at_starts = graph.op("Slice", places, [0], [-1]), graph.op("Slice", powers, [0], [-1])
    slopes = graph.op("Sub", graph.op("Slice", powers, [1], [2 * _MIDDLE + 2]), at_starts)
    intercepts = graph.op("Sub", at_starts, graph.op("Mul", slopes, starts))
    return graph.cast(slopes, graph.real), graph.cast(intercepts, graph.real)


def look_up_yager(graph: Graph, step: Step[RuleBase], z: str) -> str:
    antecedents = step.part.antecedents
    yager = cast(Yager, antecedents.aggregation)
    # Magnified misfits let the powers use float32's large numbers as well as its small ones.
    largest_misfit = 1 - float(antecedents.membership.value(np.array(np.inf)))
    magnification = math.exp((_LARGEST_LOG - math.log(antecedents.n_conditions)) / yager.lambda_) / largest_misfit
    slopes, intercepts = _table(graph, antecedents, yager.lambda_, magnification)

    spreads = graph.stored("spreads")
    origins = graph.op("Sub", graph.stored("centres"), graph.op("Mul", spreads, float(_REACH)))
    offsets = graph.op("Sub", graph.op("Unsqueeze", z, [1]), origins)
    places = graph.op("Reshape", graph.op("Mul", offsets, graph.op("Div", float(_STEPS), spreads)), [-1])
    # Clipped after the cast, so that NaN too lands in the table.
    first, last = graph.constant(0, "int32"), graph.constant(2 * _MIDDLE, "int32")
    indices = graph.op("Clip", graph.cast(places, "int32"), first, last)
    slope, intercept = graph.op("GatherElements", slopes, indices), graph.op("GatherElements", intercepts, indices)
    powers = graph.op("Add", graph.op("Mul", slope, places), intercept)
    totals = graph.op("ReduceSum", graph.op("Reshape", powers, [-1, 1, *antecedents.centres.shape]), [3], keepdims=0)
    totals = graph.op("Abs", totals)  # rounding can take one just below 0 at a rule's very centre

    # The strengths are magnified too, which cancels in the firing.
    strengths = graph.op("Sub", magnification, graph.op("Pow", totals, 1 / yager.lambda_))
    strengths = graph.op("Clip", strengths, magnification * yager.strength_floor)
    if "counts" in graph.arrays:
        strengths = graph.op("Mul", strengths, graph.stored("counts"))
    return graph.op("LpNormalization", strengths, axis=2, p=1)
