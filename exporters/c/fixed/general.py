"""Rules with any mix of straight-sided sets and operators, in fixed point."""

from typing import cast

import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.c.fixed.numbers import MOST_REACH, ONE, RANGE, factors, shorts
from tsk_edge.exporters.c.fixed.rules import CANNOT
from tsk_edge.exporters.c.general import DistinctSets, add_rule_loop, times_fired
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.formulas.logic import Sides
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.logic import GeneralAntecedents
from tsk_edge.rulebase.premises import BELL, GAUSSIAN

_FURTHEST_CORNER = 1 << 28


def _side_tables(name: str, feet: Array, widths: Array) -> dict[str, Array]:
    """Of sides that rise, from the middle of the range. One that ends below all values then takes no more bits."""
    feet, tops = (np.round(ends * RANGE).clip(-_FURTHEST_CORNER, _FURTHEST_CORNER) for ends in (feet, feet + widths))
    feet, tops = (np.where(tops < -ONE, -ONE, ends).astype(int) for ends in (feet, tops))
    return {f"{name}_feet": feet, f"{name}_tops": tops, f"{name}_slopes": factors(ONE / np.maximum(tops - feet, 1))}


def fire_general(source: Source, step: Step[RuleBase]) -> None:
    antecedents = cast(GeneralAntecedents, step.part.antecedents)
    for shape in (GAUSSIAN, BELL):
        require(
            not antecedents.has_shape(shape).any(),
            f"{CANNOT} {shape} sets in these rules, but only ramps, triangles and trapezoids; float C can",
        )
    sets, weights, n_times = DistinctSets.of(antecedents), antecedents.rule_weights, times_fired(antecedents)
    sides, shares = Sides(*sets.numbers), np.ceil(ONE * weights.astype(float) / (weights.max() or 1)).astype(int)
    source.add(
        "general.general_strengths",
        set_features=source.table("set_features", sets.features),
        negations=sets.is_negated if sets.is_negated.any() else None,
        rule_weights=shares if shares.min() < ONE else None,
        **_side_tables("rise", sides.start - 0.5, sides.rise),
        **_side_tables("fall", 0.5 - sides.end, sides.fall),  # as the negated value meets them
        **add_rule_loop(source, antecedents, sets),
    )
    source.add("general.fire_general", is_sum=antecedents.operators.is_sum)

    n_sets, n_rules, n_ors = len(sets.kinds), antecedents.n_rules, int(antecedents.is_or.sum())
    usual = sets.usual_memberships(step.part, np.arange(n_sets))
    source.spend(n_times * n_sets, "straight set")
    source.spend(n_times * n_sets * np.mean((usual > 0) & (usual < 1)), "slope", most=n_times * n_sets)
    is_product, is_probabilistic = antecedents.operators.and_ == "product", antecedents.operators.or_ != "maximum"
    n_products = (antecedents.n_conditions - 1) * ((n_rules - n_ors) * is_product + n_ors * is_probabilistic)
    source.spend(n_times * (n_products + n_rules * (shares.min() < ONE)), "product of shares")
    source.spend(n_rules, "fire_general", *["general share"] * (not antecedents.operators.is_sum))
    if n_ors:
        source.spend(n_times * n_rules * (antecedents.n_conditions - 1), "or")


def no_rule_fires(source: Source, step: Step[RuleBase]) -> None:
    inputs = step.part.inputs
    source.add(
        "general.no_rule_fires", reach=int(shorts((0.5 + inputs.reach) * RANGE)) if inputs.reach < MOST_REACH else None
    )
    source.tally.add_array(4 * step.part.n_rules + 2 * inputs.n_features, "novelty")
    if inputs.reach < MOST_REACH:
        source.spend(inputs.n_features, "stop")
