"""Sums of trees of ramps in fixed point. They need no division and no exponential, and skip most rules."""

import math

import numpy as np

from tsk_edge.exporters.c.code import unless_none_set
from tsk_edge.exporters.c.fixed.numbers import ONE, RANGE, feature_values, shorts
from tsk_edge.exporters.c.fixed.weights import IntegerWeights, integer_weights
from tsk_edge.exporters.c.forest import forest_in, rule_order, terms_of, visits, walk_of
from tsk_edge.exporters.c.interface import MOST
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

_SHARE_BITS, _FEATURE_BITS = int(math.log2(ONE)), int(math.log2(RANGE))
_LEAST_SLOPE = 256  # as an integer; its rounding then moves a membership by under 0.001
_LONGEST_SHIFT = 31


def _one_if_alike(values: Array) -> Array:
    """A table of one entry becomes a literal."""
    return values[:1] if (values == values[0]).all() else values


def fire_forest(source: Source, step: Step[RuleBase]) -> None:
    forest, usual = forest_in(step.part), visits(step.part)
    n_splits, slopes = len(forest.widths), ONE / RANGE / forest.widths
    source.sizes |= {"N_TREES": forest.n_trees, "N_SPLITS": n_splits}
    shifts = np.log2((ONE - 1) / slopes).clip(0, _LONGEST_SHIFT).astype(int)
    shifts = shifts.min(keepdims=True) if slopes.min() * 2 ** shifts.min() >= _LEAST_SLOPE else shifts
    source.add(
        "forest.fire_forest",
        parents=walk_of(forest).parents,
        split_features=forest.features,
        thresholds=feature_values(forest.centres),
        slopes=shorts(slopes * 2.0**shifts),
        slope_shifts=shifts,
    )
    source.spend(forest.n_trees, "tree")
    source.spend(n_splits, "split" if n_splits > 1 else "only split")
    source.spend(usual.splits.sum(), "split met", *["slope_shifts"] * (len(shifts) > 1), most=n_splits)


def _score_exponent(rule_base: RuleBase, integers: IntegerWeights, reach: float) -> int:
    """Of the finest unit in which no features can take the sum of the trees past MOST."""
    forest, bias_step = forest_in(rule_base), 2.0**integers.bias_exponent
    sizes = (np.abs(integers.weights * integers.steps).sum(axis=1) * reach + np.abs(integers.biases * bias_step)).max(1)
    by_tree = np.zeros(forest.n_trees)
    np.maximum.at(by_tree, forest.tree_of_rule, sizes)
    return math.ceil(math.log2(max(by_tree.sum(), bias_step) / (MOST / 2)))  # the other half is for the rounding


def mix_forest(source: Source, step: Step[RuleBase]) -> None:
    rule_base, integers = step.part, integer_weights(step.part, source.names["in_eight_bits"])
    reach, n_equations = min(ONE - 1, (0.5 + rule_base.inputs.reach) * RANGE + 1), integers.biases.shape[1]
    has_terms, boosts = integers.weights.any(axis=(1, 2)), integers.boosts * integers.weights.any(axis=(0, 2))
    # A feature times a strength loses the fewest bits with which it can be multiplied by a weight.
    least_shift = max(0, math.ceil(math.log2(reach * np.iinfo(integers.weights.dtype).max / (2 * ONE))))
    finest = integers.exponents - _SHARE_BITS - _FEATURE_BITS
    unit = max(_score_exponent(rule_base, integers, reach / RANGE), integers.bias_exponent - _SHARE_BITS)
    unit = max([unit, *(finest[has_terms] + boosts.max() + least_shift)])
    shifts, product_shift = (unit - finest).clip(max=_LONGEST_SHIFT), 0
    if integers.weights.dtype == np.int16:  # there, that leaves few bits to spare, so the products lose the others
        shifts, product_shift = np.full_like(shifts, least_shift), shifts[0] - least_shift
    shifts = np.where(has_terms, shifts, shifts[has_terms.argmax()])[rule_order(source)]

    features = np.broadcast_to(np.arange(len(boosts)), integers.weights.shape[:2])
    terms = terms_of(source, features, integers.weights, integers.biases)
    source.add(
        "forest.mix_forest",
        first_output=rule_base.outputs.size - n_equations,
        bias_shift=min(_LONGEST_SHIFT, unit - integers.bias_exponent + _SHARE_BITS),
        rule_shifts=_one_if_alike(shifts),
        boosts=unless_none_set(boosts),
        product_shift=product_shift,
        **terms.values,
    )
    source.names |= {"score_unit": 2.0**unit / forest_in(rule_base).n_trees, "weight_type": integers.dtype}

    fires, many = visits(rule_base).rules, "" if n_equations > 1 else "only "
    source.spend(rule_base.n_rules, "forest rule" if rule_base.n_rules > 1 else "only rule")
    source.spend(fires.sum() * n_equations, f"{many}bias", most=rule_base.n_rules * n_equations)
    if has_terms.any():
        n_terms, most = float(fires @ terms.counts), terms.counts.sum()
        source.spend(fires.sum(), "rule fired", most=rule_base.n_rules)
        source.spend(n_terms, f"{many}forest term", *["boost"] * bool(boosts.any()), most=most)
        if n_equations > 1:
            source.spend(n_terms * n_equations, f"{integers.dtype} weight", most=most * n_equations)
