"""Sums of trees of ramps in fixed point. They need no division and no exponential, and skip most rules."""

import math
from typing import NamedTuple

import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.c.code import unless_none_set
from tsk_edge.exporters.c.fixed.numbers import LONGEST_SHIFT, ONE, RANGE, feature_values, longs, shifted_shorts
from tsk_edge.exporters.c.fixed.weights import IntegerWeights, integer_weights
from tsk_edge.exporters.c.forest import Visits, add_walk, forest_in, terms_of, usual_rows, visits, walk_of
from tsk_edge.exporters.c.interface import MOST
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.monotone import comparisons

_SHARE_BITS, _FEATURE_BITS = int(math.log2(ONE)), int(math.log2(RANGE))
_MOST_SPARE_BITS = 3  # that weights give up, so that no product needs a shift. They are then as fine as the features


def _one_if_alike(values: Array) -> Array:
    """A table of one entry becomes a literal."""
    return values[:1] if (values == values[0]).all() else values


def mixes_upward(rule_base: RuleBase) -> bool:
    """Strengths that are rounded on their way down can make an answer dip by a bit, which a monotone one must not."""
    return bool(comparisons(rule_base))


def _visits(rule_base: RuleBase) -> Visits:
    """Mixing upward skips less: only the upper sides that have no share."""
    usual = visits(rule_base)
    if not mixes_upward(rule_base):
        return usual
    forest = forest_in(rule_base)
    is_above = (usual_rows(rule_base)[:, forest.features] - forest.centres > -forest.widths / 2).T
    walk, has_share = walk_of(forest), [np.ones(is_above.shape[1], bool)] * forest.n_trees
    for split, parent in enumerate(walk.parents):
        has_share.append(has_share[parent] & is_above[split])
    shares = np.mean(has_share, axis=1)
    return usual._replace(splits=shares[walk.parents], rules=shares[np.argsort(walk.rules)])


def fire_forest(source: Source, step: Step[RuleBase]) -> None:
    forest = forest_in(step.part)
    n_splits, (slopes, shifts) = len(forest.widths), shifted_shorts(ONE / RANGE / forest.widths)
    template = "monotone" if mixes_upward(step.part) else "forest"
    add_walk(source, template, thresholds=feature_values(forest.centres), slopes=slopes, slope_shifts=shifts)
    source.spend_in_loop(forest.n_trees, forest.n_trees, "tree" if forest.n_trees > 1 else "only tree")
    source.spend_in_loop(n_splits, n_splits, "split" if n_splits > 1 else "only split")
    source.spend_in_loop(_visits(step.part).splits.sum(), n_splits, "split met", *["slope_shifts"] * (len(shifts) > 1))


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
    is_upward = mixes_upward(rule_base)
    if is_upward:
        _require_order(rule_base, integers)
        terms.values["parents"] = walk_of(forest_in(rule_base)).parents
    source.add(
        "monotone.mix_forest" if is_upward else "forest.mix_forest",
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
    if is_upward:
        _spend_on_mixing_upward(source, terms.counts, n_equations)


def _require_order(rule_base: RuleBase, integers: IntegerWeights) -> None:
    """Rounding keeps signs and order, but may part numbers that only nearly tie."""
    for _, lower, upper in comparisons(rule_base):
        weights = (integers.weights * integers.steps)[np.append(lower, upper)]
        is_in_order = (integers.biases[lower].max(axis=0) <= integers.biases[upper].min(axis=0)).all()
        require(is_in_order and (weights == weights[0]).all(), "in fixed point, the rules would lose a monotone effect")


def _spend_on_mixing_upward(source: Source, counts: Array, n_equations: int) -> None:
    """Besides the usual. Each equation reads every bias and term, and its way up is priced as a second walk."""
    met, n_splits, more = _visits(source.program.rule_base), source.sizes["N_SPLITS"] * n_equations, n_equations - 1
    if more:
        source.spend(met.rules @ counts * more, "forest term", most=counts.sum() * more)
        source.spend(len(counts) * more, "rule fired")
    source.tally.add_array(4 * len(counts), "answer")
    source.tally.add("fixed split", 0, n_inline=1, most=n_splits)
    source.tally.add("fixed split met", met.splits.sum() * n_equations, n_inline=1, most=n_splits)
    source.tally.add("fixed tree", source.sizes["N_TREES"] * n_equations, n_inline=1)
    source.tally.add("fixed forest rule", len(counts) * more, n_inline=2)


def _spend_on_mixing(source: Source, counts: Array, n_equations: int, dtype: str, has_boosts: bool) -> None:
    fires, n_rules, only = _visits(source.program.rule_base).rules, len(counts), "only " * (n_equations == 1)
    source.spend(1, "unrolled forest" if source.names["unrolled"] else "forest")
    source.spend_in_loop(n_rules, n_rules, "forest rule" if n_rules > 1 else "only rule")
    source.spend_in_loop(fires.sum() * n_equations, n_rules * n_equations, f"{only}bias")
    if counts.any():
        n_terms, most = float(fires @ counts), int(counts.sum())
        source.spend_in_loop(fires.sum(), n_rules, "rule fired")
        source.spend_in_loop(n_terms, most, f"{only}forest term", *["boost"] * has_boosts)
        source.spend(0, *["several terms"] * int(counts.max() > 1))
        source.spend_in_loop(n_terms * n_equations, most * n_equations, f"{only}{dtype} weight")
