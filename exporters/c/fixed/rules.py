"""From the features to the outputs and the flag, in fixed point."""

import math

import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.c.code import head_of
from tsk_edge.exporters.c.costs import count
from tsk_edge.exporters.c.fast import LOG2_E
from tsk_edge.exporters.c.fixed.numbers import ONE, RANGE, factors, feature_values, longs, shifted_shorts, shorts
from tsk_edge.exporters.c.forest import usual_rows
from tsk_edge.exporters.c.interface import MOST
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Ranges, Step
from tsk_edge.formulas.aggregations import GeometricMean, Yager
from tsk_edge.formulas.links import Softmax
from tsk_edge.formulas.memberships import CompositeExponential
from tsk_edge.rulebase import Classes, Outputs, RuleBase
from tsk_edge.rulebase.antecedents import IDLE_SCORE
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.logic import GeneralAntecedents

CANNOT = "fixed point cannot do"
_BELLS = {("gaussian", "product"), ("gaussian", "geometric_mean"), ("composite_exponential", "yager")}
_MOST_TERMS = 30_000  # more could overflow a sum
_MOST_SUM = MOST - 2 * ONE  # rounding adds up to one for each term and each rule
_COST_BITS = 5  # a distance then counts in 1,024ths, and stops at 37 spreads
_LONGEST_LEAD = 16 * ONE  # a class that is so many doublings behind the best has no share
_CHANCE_BITS = 13  # a table of probabilities has four entries to a doubling, and is right within 4e-4


def fire_fully(source: Source, step: Step[RuleBase]) -> None:
    source.add("rules.fire_fully")


def fire_sigmoids(source: Source, step: Step[RuleBase]) -> None:
    """A tree of them, as older files have it. A condition and its opposite share a split."""
    antecedents = step.part.antecedents
    is_condition, spreads = antecedents.is_condition, antecedents.rule_spreads
    sets = np.stack([antecedents.rule_features, antecedents.centres, np.abs(spreads)], axis=2)
    splits, numbers = np.unique(sets[is_condition], axis=0, return_inverse=True)
    sides = np.zeros(is_condition.shape, int)
    sides[is_condition] = (numbers.ravel() + 1) * np.sign(spreads[is_condition])
    source.sizes["N_SPLITS"] = len(splits)
    source.add(
        "rules.fire_sigmoids",
        split_features=splits[:, 0].astype(int),
        thresholds=feature_values(splits[:, 1]),
        steepnesses=factors(LOG2_E * ONE / RANGE / splits[:, 2]),
        conditions=np.insert(sides[sides != 0], np.count_nonzero(sides, axis=1).cumsum(), 0),
    )
    source.tally.add_array(2 * len(splits), "answer")
    source.spend(len(splits), "fire_sigmoids")
    source.spend(count(sides), "condition")
    source.spend(len(sides), "share")


def fire_rules(source: Source, step: Step[RuleBase]) -> None:
    antecedents = step.part.antecedents
    membership, aggregation, n_sets = antecedents.membership, antecedents.aggregation, antecedents.centres.size
    require(
        (membership.kind, aggregation.kind) in _BELLS,
        f"{CANNOT} {membership.kind} sets under the {aggregation.kind} aggregation; float C can",
    )
    root = antecedents.n_conditions if isinstance(aggregation, GeometricMean) else 1
    bits = _COST_BITS + root.bit_length() - 1
    steepness = math.sqrt(LOG2_E / 2 / root * ONE * 2**bits) / RANGE
    source.add(
        "rules.gaussian_cost",
        head=head_of(antecedents.features, antecedents.n_rules),
        bits=bits,
        condition_features=antecedents.features,
        centres=source.table("centres", feature_values(antecedents.centres), keeps_axes=True),
        steepnesses=factors(steepness / np.abs(antecedents.spreads.astype(float))),
    )
    source.spend(n_sets, "gaussian_cost")
    if len(antecedents.features) > 1 and (antecedents.n_rules // len(antecedents.features)).bit_count() > 1:
        source.spend(n_sets, "division")
    if isinstance(aggregation, Yager) and isinstance(membership, CompositeExponential):
        require(aggregation.strength_floor * ONE >= 1, f"{CANNOT} Yager strengths without a floor; float C can")
        log_k, exponent, root = factors(
            np.array([math.log2(membership.k), aggregation.lambda_, 1 / aggregation.lambda_])
        )
        floor = math.ceil(ONE * aggregation.strength_floor)
        source.add("rules.yager", log_k=log_k, exponent=exponent, root=root, floor=floor)
        source.spend(n_sets, "yager")
        source.spend(antecedents.n_rules, "yager root")
    else:
        source.add("rules.product")
    has_counts = antecedents.counts.max() > 1
    source.add("rules.fire_rules", log_counts=longs(ONE * np.log2(antecedents.counts)) if has_counts else None)
    source.spend(antecedents.n_rules, "fire_rules", "share")


def _largest_firings(rule_base: RuleBase) -> tuple[float, float]:
    """Of one rule, which is then ONE, and of all together. They pass 1 only where rules add up."""
    antecedents = rule_base.antecedents
    if not (isinstance(antecedents, GeneralAntecedents) and antecedents.operators.is_sum):
        return 1.0, 1.0
    return float(antecedents.rule_weights.max()) or 1.0, float(antecedents.rule_weights.sum()) or 1.0


def _integer_weights(rule_base: RuleBase) -> tuple[Array, int, float]:
    """Rules x (the bias and the terms) x equations, the bits that each product loses, and what a score of 1 is."""
    consequents, first_output = rule_base.consequents, int(rule_base.has_one_equation)
    weights = consequents.weights[:, first_output:].astype(float)
    biases = consequents.biases[:, first_output:] + weights.sum(axis=2) / 2  # features count from their middle
    least = IDLE_SCORE if rule_base.antecedents.can_be_idle else 1e-30
    step = max(np.abs(weights).max(), np.abs(biases).max(), least) / (ONE - 1)
    rounded = shorts(weights / step)
    if rule_base.profile is not None:  # the bias makes up for the weights' rounding on the average row
        means = rule_base.profile.feature_means[consequents.rule_features] - 0.5
        biases += np.einsum("rot,rt->ro", weights - step * rounded, means)
    reach = min(ONE, (0.5 + rule_base.inputs.reach) * RANGE + 1)
    largest_sum = np.abs(rounded.astype(float)).sum(axis=2).max() * reach + ONE * RANGE
    of_one, of_all = _largest_firings(rule_base)
    bits = max(0, math.ceil(math.log2(largest_sum * (of_all / of_one) / _MOST_SUM)))
    return np.dstack([shorts(biases / step), rounded]).transpose(0, 2, 1), bits, of_one * step * 2**bits / RANGE


def _rules_that_fire(rule_base: RuleBase) -> float:
    """On the average row. The others are skipped."""
    return float(np.mean([count(rule_base.antecedents.firing(row[None]) > 1 / ONE) for row in usual_rows(rule_base)]))


def mix_scores(source: Source, step: Step[RuleBase]) -> None:
    rule_base, consequents = step.part, step.part.consequents
    require(rule_base.rule_size <= _MOST_TERMS, f"{CANNOT} rules of over {_MOST_TERMS:,} features; float C can")
    weights, bits, score_unit = _integer_weights(rule_base)
    source.names |= {"score_unit": score_unit, "weight_type": "int16"}
    source.sizes["N_EQUATIONS"] = n_equations = weights.shape[2]
    source.add(
        "rules.mix_scores",
        first_output=int(rule_base.has_one_equation),
        head=head_of(consequents.features, rule_base.n_rules),
        bits=bits,
        term_features=consequents.features,
        weights=source.table("weights", weights.reshape(len(weights), -1), by_rule=True),
        idle_score=round(IDLE_SCORE / score_unit) if rule_base.antecedents.can_be_idle else None,
    )
    source.tally.add_array(4 * n_equations, "answer")
    n_firing, n_terms = _rules_that_fire(rule_base), consequents.n_terms
    terms = {"term": n_terms, "weight": n_terms * n_equations} if n_equations > 1 else {"only term": n_terms}
    each_rule = {"mix_scores": n_equations, **terms}
    for item, runs in each_rule.items():
        source.spend(n_firing * runs, item, most=rule_base.n_rules * runs)


def choose_class(source: Source, step: Step[Classes]) -> None:
    link, threshold = step.part.link, step.part.threshold
    require(isinstance(link, Softmax), f"{CANNOT} highFIS's top-up probabilities; float C can")
    least = None if threshold is None else math.ceil(threshold.probability * ONE)
    gain = link.gain * source.names["score_unit"] * LOG2_E * ONE
    limit = int(min(_LONGEST_LEAD / gain, 2 * MOST))
    shift = max(0, limit.bit_length() - 16)
    lead = {"limit": limit, "shift": shift, "gain": int(longs(gain * 2 ** (shift + 11)))}
    kernel = "choose_of_two" if step.part.size == 2 else "choose_class"
    if source.original.card.monotone:  # the cubic and Newton's steps each turn back by a bit here and there
        chances = shorts(ONE / (1 + 2.0 ** (np.arange(0, _LONGEST_LEAD + 1, 2**_CHANCE_BITS) / ONE)))
        source.add(f"monotone.{kernel}", chances=chances, bits=_CHANCE_BITS, threshold=threshold, least=least, **lead)
    else:
        source.add("rules.odds", **lead)
        source.add(f"rules.{kernel}", threshold=threshold, least=least)
    source.spend_in_loop(step.part.size, step.part.size, "class" if step.part.size > 2 else "one of two")
    if threshold is not None:
        source.spend(step.part.size, f"{kernel} threshold")


def rescale_targets(source: Source, step: Step[Outputs]) -> None:
    (gains, offsets), units = np.atleast_1d(step.part.link.gain, step.part.link.offset), source.names["output_units"]
    gains = gains * source.names["score_unit"] / units.steps
    scales, shifts = shifted_shorts(gains * 2 * ONE, least=ONE // 4)
    is_short = gains.max() < 0.5
    numbers = {"link_gains": scales, "link_shifts": shifts} if is_short else {"link_gains": factors(gains)}
    source.add("rules.rescale_targets", link_offsets=units.integers(offsets), **numbers)
    source.spend(step.part.size, "target", *["feature"] * (not is_short), *["targets"] * (step.part.size > 1))


def outside_ranges(source: Source, step: Step[Ranges]) -> None:
    n_judged = source.original.inputs.n_features  # close-ups follow these
    limit = min(ONE - 2, round((0.5 + step.part.limit) * RANGE))  # a feature that has saturated is past any limit
    source.add("rules.outside_ranges", n_judged=n_judged, limit=limit)
    source.spend(n_judged, "outside_ranges")
