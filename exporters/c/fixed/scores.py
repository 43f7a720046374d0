"""The THEN parts and the link: scores.c, and then classes.c or targets.c."""

import math

import numpy as np

from tsk_edge.exporters.c.fixed.numbers import LOG2_E, MOST, ONE, RANGE, factors, long_text, shorts
from tsk_edge.exporters.c.fixed.units import Units
from tsk_edge.exporters.c.parameters import add_feature_reader
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.shapes import first_output_with_scores, is_shoulder_product
from tsk_edge.rulebase import Classes, Outputs, RuleBase

_MOST_SUM = MOST - 2 * ONE  # rounding adds up to one for each term and each rule


def add_scores(source: Source, rule_base: RuleBase) -> float:
    """Adds add_scores. Returns what a score of 1 stands for."""
    consequents, first_output = rule_base.consequents, first_output_with_scores(rule_base)
    weights = consequents.weights[:, first_output:].astype(float)
    biases = consequents.biases[:, first_output:] + weights.sum(axis=2) / 2  # features count from their middle
    step = max(np.abs(weights).max(), np.abs(biases).max(), 1e-30) / (ONE - 1)
    rounded = shorts(weights / step)
    if rule_base.profile is not None:  # the bias makes up for the weights' rounding on the average row
        means = rule_base.profile.feature_means[consequents.rule_features] - 0.5
        biases += np.einsum("rot,rt->ro", weights - step * rounded, means)

    reach = min(ONE, (0.5 + rule_base.inputs.reach) * RANGE + 1)
    largest_sum = np.abs(rounded.astype(float)).sum(axis=2).max() * reach + ONE * RANGE
    bits = max(0, math.ceil(math.log2(largest_sum / _MOST_SUM)))
    source.define("N_TERMS", consequents.n_terms)
    source.define("TERM_BITS", bits)
    source.define("FIRST_OUTPUT", first_output)
    is_listed = not is_shoulder_product(rule_base) and np.array_equal(
        consequents.features, rule_base.antecedents.features
    )
    add_feature_reader(
        source, rule_base, "term_feature", consequents.features, "condition_feature" if is_listed else None
    )
    source.array("weights", np.dstack([shorts(biases / step), rounded]).transpose(0, 2, 1))
    source.include("fixed/scores.c")
    return step * 2**bits / RANGE


def add_link(source: Source, outputs: Outputs, units: Units, score_unit: float) -> None:
    gain = np.atleast_1d(outputs.link.gain) * score_unit
    if isinstance(outputs, Classes):
        source.define("LINK_GAIN", long_text(factors(gain[0] * LOG2_E * ONE)))
        if outputs.threshold is not None:
            source.define("THRESHOLD_CLASS", outputs.threshold.class_index)
            source.define("THRESHOLD", long_text(math.ceil(outputs.threshold.probability * ONE)))
        source.include("fixed/classes.c", "classes")
    else:
        source.array("link_gains", factors(gain / units.steps))
        source.array("link_offsets", units.integers(np.atleast_1d(outputs.link.offset)))
        source.include("fixed/targets.c", "targets")
