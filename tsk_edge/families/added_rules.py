"""More rules for what a model misses: a small sparse model of its errors, joined to it."""

from dataclasses import replace
from typing import Any

import numpy as np

from tsk_edge.data.dataset import Dataset
from tsk_edge.data.tasks import REGRESSION
from tsk_edge.errors import require
from tsk_edge.estimators.train import fit_rules
from tsk_edge.families.sparse import SparseTSKRegressor
from tsk_edge.rule_text.raw_units import Equations, RawRules, rule_base_of
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

_FLATTEST = 4.0  # log-odds change by at least this much for a whole unit of probability
_WORTH_A_RULE = 0.05  # of the squared errors that all added rules together explain


def _model_of_errors(data: Dataset, errors: Array, parameters: dict[str, Any]) -> RuleBase:
    """Its raw units are the scaled ones of the model."""
    y = errors[:, 0] if errors.shape[1] == 1 else errors
    of_errors = replace(data, y=y, task=REGRESSION, target_names=None, encoding=None, markers=(), front_end=None)
    return fit_rules(of_errors, SparseTSKRegressor(teacher=None, **parameters)._for_a_fold())


def _stacked(first: Equations, second: Equations) -> Equations:
    width = max(first.features.shape[1], second.features.shape[1])

    def padded(values: Array, mode: Any) -> Array:
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, width - values.shape[-1])], mode)

    return Equations(
        np.vstack([padded(each.features, "edge") for each in (first, second)]),
        np.vstack([padded(each.typical, "edge") for each in (first, second)]),
        np.vstack([padded(each.slopes, "constant") for each in (first, second)]),
        np.vstack([first.levels, second.levels]),
    )


def with_added_rules(rule_base: RuleBase, data: Dataset, targets: Array, parameters: dict[str, Any]) -> RuleBase | None:
    """None if validation finds nothing to add. The dataset holds the scaled rows, and `targets` the scores to aim for.

    To a sum or to trees, the new rules add. Among rules whose mean is taken, a new one gives a whole answer, so only
    those join that lie where the errors are.
    """
    old, outputs, z = RawRules(rule_base), rule_base.outputs, data.X
    require(rule_base.antecedents.forest or old.is_general, "no rules can be added to those of a published family")
    scores, first = rule_base.scores_of_scaled(z), int(rule_base.has_one_equation)
    errors = (targets - outputs.relative_values(scores)) * (_FLATTEST / outputs.link.gain if outputs.classes else 1)
    errors[:, :first] = 0
    found = _model_of_errors(data, errors[:, first:], parameters)
    if not len(found.features_that_count):
        return None

    new, units = RawRules(found), outputs.score_units
    premises = [each._replace(conditions=tuple(map(old.scales.raw, each.conditions))) for each in new.premises]
    features, typical, slopes, levels = new.equations
    origins, widths = (part[features] for part in old.scales)
    slopes = np.pad(slopes, [(0, 0), (first, 0), (0, 0)]) * np.reshape(units.gain, (-1, 1)) / widths[:, None]
    equations = Equations(
        features, origins + widths * typical, slopes, np.pad(levels, [(0, 0), (first, 0)]) * units.gain
    )
    operators = old.operators._replace(is_sum=old.operators.is_sum or not old.is_general)
    if not operators.is_sum:
        firing = found.firing(z) + 1e-12
        shares = (firing / firing.sum(axis=0)).T
        explained = firing.sum(axis=0) * np.square(shares @ errors).sum(axis=1)
        is_kept = explained > _WORTH_A_RULE * explained.sum()
        equations = equations._replace(levels=units.values(shares @ (scores + errors)))
        equations, premises = (
            Equations(*(part[is_kept] for part in equations)),
            [premises[r] for r in np.flatnonzero(is_kept)],
        )
    all_premises, all_equations = [*old.premises, *premises], _stacked(old.equations, equations)
    return rule_base_of(all_premises, operators, all_equations, rule_base.inputs, outputs, rule_base.card)
