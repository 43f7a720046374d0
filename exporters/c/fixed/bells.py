"""The numbers of bells.c."""

import math

import numpy as np

from tsk_edge.exporters.c.fixed.numbers import LOG2_E, ONE, RANGE, factors, feature_values, long_text, longs
from tsk_edge.exporters.c.parameters import add_feature_reader
from tsk_edge.exporters.c.text import Source
from tsk_edge.formulas.aggregations import GeometricMean, Yager
from tsk_edge.formulas.memberships import CompositeExponential
from tsk_edge.rulebase import RuleBase

_COST_BITS = 5  # a distance then counts in 1,024ths, and stops at 37 spreads


def add_bells(source: Source, rule_base: RuleBase) -> None:
    """Adds set_firing."""
    antecedents = rule_base.antecedents
    membership, aggregation = antecedents.membership, antecedents.aggregation
    root = antecedents.n_conditions if isinstance(aggregation, GeometricMean) else 1
    bits = _COST_BITS + root.bit_length() - 1
    source.define("N_CONDITIONS", antecedents.n_conditions)
    source.define("COST_BITS", bits)
    add_feature_reader(source, rule_base, "condition_feature", antecedents.features)
    source.array("centres", feature_values(antecedents.centres))
    steepness = math.sqrt(LOG2_E / 2 / root * ONE * 2**bits) / RANGE
    source.array("steepnesses", factors(steepness / np.abs(antecedents.spreads.astype(float))))
    source.define("STEEPNESS(set)", "steepnesses[0]" if antecedents.spreads.size == 1 else "steepnesses[set]")
    has_counts = antecedents.counts.max() > 1
    source.define("LOG_COUNT(rule)", "log_counts[rule]" if has_counts else 0)
    if has_counts:
        source.array("log_counts", longs(ONE * np.log2(antecedents.counts)))
    source.define("IS_YAGER", int(isinstance(aggregation, Yager)))
    if isinstance(aggregation, Yager) and isinstance(membership, CompositeExponential):
        source.define("LOG_K", long_text(factors(math.log2(membership.k))))
        source.define("LAMBDA", long_text(factors(aggregation.lambda_)))
        source.define("ONE_OVER_LAMBDA", long_text(factors(1 / aggregation.lambda_)))
        source.define("STRENGTH_FLOOR", math.ceil(ONE * aggregation.strength_floor))
    source.include("fixed/bells.c", "yager" if isinstance(aggregation, Yager) else "gaussians")
