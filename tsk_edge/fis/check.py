"""Holds a written text to its rule base, by reading it back."""

import numpy as np

from tsk_edge.errors import require, without_warnings
from tsk_edge.fis.reading import read_fis
from tsk_edge.fis.variables import FisRules
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

TOLERANCE = 1e-5  # of the output scale, as for every export
_PROBES = 256


def _probes(rule_base: RuleBase) -> Array:
    """Scaled rows. Half of them lie near the sets of one rule each, as random rows would miss a narrow one."""
    inputs, antecedents, rng = rule_base.inputs, rule_base.antecedents, np.random.RandomState(0)
    z = rng.random_sample((2 * _PROBES, inputs.n_features))
    for row, rule in zip(z, np.arange(_PROBES) % rule_base.n_rules, strict=False):
        places = rng.permutation(np.flatnonzero(antecedents.is_condition[rule]))
        near = antecedents.centres[rule] + antecedents.rule_spreads[rule] * rng.uniform(
            0, 0.7, antecedents.n_conditions
        )
        row[antecedents.rule_features[rule, places]] = near[places].clip(0, 1)
    return np.where(inputs.is_numeric & ~inputs.is_missing_flag, z, z.round()) * (inputs.scale > 0)


def check_fis(text: str, rule_base: RuleBase, X: Array | None = None) -> float:
    """Raises unless the text gives the model's scores, on probes and on any raw rows X.

    It returns the largest difference, in the output scale: the largest score, and at least a target's range or 1.
    """
    z = np.vstack([_probes(rule_base), *([] if X is None else rule_base.scaled_chunks(X))])
    with without_warnings():
        found = read_fis(text, "the export").values(FisRules(rule_base).rows(z))
    units, scores = rule_base.outputs.score_units, rule_base.scores_of_scaled(z)
    difference = float((np.abs(found - units.values(scores)) / units.gain).max() / max(1, np.abs(scores).max()))
    require(
        difference <= TOLERANCE,
        f"the .fis text differs from the model by {difference:.2g} of its output scale; nothing was written",
    )
    return difference
