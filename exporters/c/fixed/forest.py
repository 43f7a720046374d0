"""Sums of trees of ramps in fixed point. They need no division and no exponential, and skip most rules."""

import math
from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.code import unless_none_set
from tsk_edge.exporters.c.fixed.numbers import LONGEST_SHIFT, ONE, RANGE, feature_values, longs, shifted_shorts
from tsk_edge.exporters.c.fixed.weights import IntegerWeights, integer_weights
from tsk_edge.exporters.c.forest import add_walk, forest_in, terms_of, visits
from tsk_edge.exporters.c.interface import MOST
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

_SHARE_BITS, _FEATURE_BITS = int(math.log2(ONE)), int(math.log2(RANGE))
_MOST_SPARE_BITS = 3  # that weights give up, so that no product needs a shift. They are then as fine as the features


def _one_if_alike(values: Array) -> Array:
    """A table of one entry becomes a literal."""
    return values[:1] if (values == values[0]).all() else values


def fire_forest(source: Source, step: Step[RuleBase]) -> None:
    forest = forest_in(step.part)
    n_splits, (slopes, shifts) = len(forest.widths), shifted_shorts(ONE / RANGE / forest.widths)
    add_walk(source, thresholds=feature_values(forest.centres), slopes=slopes, slope_shifts=shifts)
    source.spend_in_loop(forest.n_trees, forest.n_trees, "tree" if forest.n_trees > 1 else "only tree")
    source.spend_in_loop(n_splits, n_splits, "split" if n_splits > 1 else "only split")
    source.spend_in_loop(visits(step.part).splits.sum(), n_splits, "split met", *["slope_shifts"] * (len(shifts) > 1))


def _score_exponent(rule_base: RuleBase, integers: IntegerWeights, reach: float) -> int:
    """Of the finest unit in which no features can take the sum of the trees past MOST."""
    forest, bias_step = forest_in(rule_base), 2.0**integers.bias_exponent
    sizes = (np.abs(integers.weights * integers.steps).sum(axis=1) * reach + np.abs(integers.real_biases)).max(1)
    by_tree = np.zeros(forest.n_trees)
    np.maximum.at(by_tree, forest.tree_of_rule, sizes)
    return math.ceil(math.log2(max(by_tree.sum(), bias_step) / (MOST / 2)))  # the other half is for the rounding


class _Shifts(NamedTuple):
    unit: int  # the exponent of a score
    rules: Array  # the bits that a feature times a strength loses
    product: int  # and that times a weight


def _shifts(rule_base: RuleBase, integers: IntegerWeights) -> _Shifts:
    reach, has_terms = min(ONE - 1, (0.5 + rule_base.inputs.reach) * RANGE + 1), integers.weights.any(axis=(1, 2))
    # A feature times a strength loses the fewest bits with which it can be multiplied by a weight.
    least = max(0, math.ceil(math.log2(reach * np.iinfo(integers.weights.dtype).max / (2 * ONE))))
    finest = integers.exponents - _SHARE_BITS - _FEATURE_BITS
    unit = max(_score_exponent(rule_base, integers, reach / RANGE), integers.bias_exponent - _SHARE_BITS)
    unit = max([unit, *(finest[has_terms] + integers.used_boosts.max() + least)])
    shifts = (unit - finest).clip(max=LONGEST_SHIFT)
    if integers.weights.dtype == np.int16:  # there, that leaves few bits to spare, so the products lose the others
        return _Shifts(unit, np.full_like(shifts, least), shifts[0] - least)
    return _Shifts(unit, np.where(has_terms, shifts, shifts[has_terms.argmax()]), 0)


def mix_forest(source: Source, step: Step[RuleBase]) -> None:
    rule_base, integers = step.part, integer_weights(step.part, source.names["in_eight_bits"])
    if 0 < (spare_bits := _shifts(rule_base, integers).product) <= _MOST_SPARE_BITS:
        integers = integer_weights(rule_base, spare_bits=spare_bits)
    unit, shifts, product_shift = _shifts(rule_base, integers)
    n_equations, boosts = integers.biases.shape[1], integers.used_boosts

    features = np.broadcast_to(np.arange(len(boosts)), integers.weights.shape[:2])
    terms = terms_of(source, features, integers.weights, integers.biases)
    source.add(
        "forest.mix_forest",
        intercepts=unless_none_set(longs(integers.intercepts.sum(axis=0) / 2.0**unit)),
        first_output=rule_base.outputs.size - n_equations,
        bias_shift=min(LONGEST_SHIFT, unit - integers.bias_exponent + _SHARE_BITS),
        rule_shifts=_one_if_alike(shifts[source.rule_order]),
        boosts=unless_none_set(boosts),
        product_shift=product_shift,
        **terms.values,
    )
    source.names |= {"score_unit": 2.0**unit / forest_in(rule_base).n_trees, "weight_type": integers.dtype}

    source.spend(n_equations, *["intercept"] * bool(integers.intercepts.any()))
    _spend_on_mixing(source, terms.counts, n_equations, integers.dtype, bool(boosts.any()))


def _spend_on_mixing(source: Source, counts: Array, n_equations: int, dtype: str, has_boosts: bool) -> None:
    fires, n_rules, only = visits(source.program.rule_base).rules, len(counts), "only " * (n_equations == 1)
    source.spend(1, "unrolled forest" if source.names["unrolled"] else "forest")
    source.spend_in_loop(n_rules, n_rules, "forest rule" if n_rules > 1 else "only rule")
    source.spend_in_loop(fires.sum() * n_equations, n_rules * n_equations, f"{only}bias")
    if counts.any():
        n_terms, most = float(fires @ counts), int(counts.sum())
        source.spend_in_loop(fires.sum(), n_rules, "rule fired")
        source.spend_in_loop(n_terms, most, f"{only}forest term", *["boost"] * has_boosts)
        source.spend(0, *["several terms"] * int(counts.max() > 1))
        source.spend_in_loop(n_terms * n_equations, most * n_equations, f"{only}{dtype} weight")
