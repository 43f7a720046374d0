"""The numbers of shoulders.c."""

import numpy as np

from tsk_edge.exporters.c.fixed.numbers import LOG2_E, ONE, RANGE, factors, feature_values
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.precision import smallest_integers
from tsk_edge.rulebase import Antecedents


def add_shoulders(source: Source, antecedents: Antecedents) -> int:
    """Adds set_firing, and returns the number of splits: a condition and its opposite share one."""
    is_condition, spreads = antecedents.is_condition, antecedents.rule_spreads
    sets = np.stack([antecedents.rule_features, antecedents.centres, np.abs(spreads)], axis=2)
    splits, numbers = np.unique(sets[is_condition], axis=0, return_inverse=True)
    source.define("N_SPLITS", len(splits))
    if len(splits):
        sides = (numbers.ravel() + 1) * np.sign(spreads[is_condition]).astype(int)
        conditions = np.insert(sides, is_condition.sum(axis=1).cumsum(), 0)
        source.array("conditions", conditions.astype(smallest_integers(np.abs(sides)).dtype))
        source.array("split_features", smallest_integers(splits[:, 0].astype(int)))
        source.array("thresholds", feature_values(splits[:, 1]))
        source.array("steepnesses", factors(LOG2_E * ONE / RANGE / splits[:, 2]))
    source.include("fixed/shoulders.c", "shoulders" if len(splits) else None)
    return len(splits)
