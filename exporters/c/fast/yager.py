"""The constants of yager.c: the Yager T-norm over all features, as in AYATSK. Exponents are to base 2."""

import math
from collections.abc import Mapping
from typing import cast

import numpy as np

from tsk_edge.exporters.c.parameters import add_consequents, add_constant_reader, add_reader, add_steepness
from tsk_edge.exporters.c.text import Source, c_number
from tsk_edge.formulas.aggregations import Yager
from tsk_edge.formulas.memberships import CompositeExponential
from tsk_edge.rulebase import RuleBase, heads
from tsk_edge.rulebase.arrays import Array

_BLOCK, _LANES = 256, 32
_MOST_DEGREE = 8


def applies(rule_base: RuleBase) -> bool:
    antecedents, n_features = rule_base.antecedents, rule_base.inputs.n_features
    return (
        isinstance(antecedents.membership, CompositeExponential)
        and isinstance(antecedents.aggregation, Yager)
        and heads.reads_all(antecedents.features, n_features)
        and heads.reads_all(rule_base.consequents.features, n_features)
    )


def _misfit_polynomial(k: float) -> list[float]:
    """The coefficients of the shortest p for which gap * p(gap) is 1 - k^-gap in float32. Empty if none is short."""

    def exact(gap: Array) -> Array:
        return -np.expm1(-math.log(k) * gap)

    gaps = np.linspace(1e-6, 1, 1000)
    for degree in range(1, _MOST_DEGREE + 1):
        fit = np.polynomial.Chebyshev.interpolate(lambda gap: exact(gap) / gap, degree, [0, 1])
        if np.abs(gaps * fit(gaps) - exact(gaps)).max() < 1e-7 * exact(gaps)[-1]:
            return fit.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist()
    return []


def _misfit(k: float, real: str) -> str:
    """One less the membership, from `gap`, which is one less the Gaussian. A short polynomial beats a power."""
    coefficients = _misfit_polynomial(k) if real == "float32" else []
    if not coefficients:
        return f"1 - power_of_two({c_number(-math.log2(k), real)} * gap)"
    horner = c_number(coefficients[-1], real)
    for coefficient in reversed(coefficients[:-1]):
        horner = f"({c_number(coefficient, real)} + gap * {horner})"
    return f"gap * {horner}"


def add_kernel(source: Source, rule_base: RuleBase, arrays: Mapping[str, Array], real: str) -> int:
    """Returns how many numbers the kernel keeps on the stack."""
    antecedents = rule_base.antecedents
    membership, yager = cast(CompositeExponential, antecedents.membership), cast(Yager, antecedents.aggregation)
    block = min(antecedents.n_conditions, _BLOCK)
    lanes = _LANES if antecedents.n_conditions >= 2 * _LANES else 1
    source.define("N_RULES", rule_base.n_rules)
    source.define("BLOCK", block)
    source.define("LANES", lanes)
    source.number("LAMBDA", yager.lambda_, real)
    source.number("STRENGTH_FLOOR", yager.strength_floor, real)
    source.function("inline real misfit(real gap)", [f"return {_misfit(membership.k, real)};"])
    add_reader(source, "centre", arrays["centres"])
    add_steepness(source, np.broadcast_to(arrays["spreads"], antecedents.centres.shape), real)
    if "counts" in arrays:
        add_reader(source, "count", arrays["counts"])
    else:
        add_constant_reader(source, "count", "1")
    add_consequents(source, arrays, lay_out=np.asarray)
    source.include("fast/yager.c")
    return block + 2 * lanes
