"""Rounds a model's own numbers to short decimals, so that what is printed is the model and not a sketch of it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.rule_text.decimals import power_of_ten_below, to_step
from tsk_edge.rule_text.raw_units import RawRules, consequents_of, rule_base_of
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.monotone import violation
from tsk_edge.rulebase.premises import ABOVE, BELL, BELOW, TRAPEZOID, Condition

_FINENESSES = (1, 3, 10, 30, 100, 1e3, 1e4, 1e5)  # each step below is divided by one of these
_STEP_OF_A_SET = 0.2  # of its width, or of two deviations of its feature
_STEP_OF_A_TARGET, _STEP_OF_LOG_ODDS = 0.01, 0.1  # the former of its range
_RAREST = 1e-3  # the least probability of all other classes together
_HARMLESS = 1e-3  # the squared change in the answers, as a share of their squared error


def _steps_of_a_set(rules: RawRules, condition: Condition) -> list[float]:
    """For each of its points."""
    points = np.array(condition.points)
    widths = np.diff(points)[::2] if condition.shape in (ABOVE, BELOW, TRAPEZOID) else np.abs(points[1:2])
    step = _STEP_OF_A_SET * widths[widths > 0].min(initial=2 * rules.deviations[condition.feature])
    return [step, step, _STEP_OF_A_SET * points[2] / 2] if condition.shape == BELL else [step] * len(points)


def with_round_sets(rule_base: RuleBase, fineness: float) -> RuleBase:
    """Sets that share a corner go on sharing it."""
    rules, is_free, steps = RawRules(rule_base), ~rule_base.is_locked, dict[tuple[int, float], float]()
    for condition, may_move in {
        (each, is_free[rule]) for rule, premise in enumerate(rules.premises) for each in premise.conditions
    }:
        may_move &= not rules.scales.is_crisp(condition)
        for point, step in zip(condition.points, _steps_of_a_set(rules, condition), strict=True):
            steps[condition.feature, point] = min(steps.get((condition.feature, point), np.inf), step * may_move)
    points, sizes = np.array([point for _, point in steps]), np.array(list(steps.values()))
    points[sizes > 0] = to_step(points[sizes > 0], power_of_ten_below(sizes[sizes > 0] / fineness))
    moved = dict(zip(steps, points.tolist(), strict=True))

    def rounded(condition: Condition) -> Condition:
        return condition._replace(points=tuple(moved[condition.feature, point] for point in condition.points))

    premises = [each._replace(conditions=tuple(map(rounded, each.conditions))) for each in rules.premises]
    new = rule_base_of(premises, rules.operators, rules.equations, rule_base.inputs, rule_base.outputs, rule_base.card)
    return replace(rule_base, antecedents=new.antecedents, consequents=new.consequents)


def _to_digits(values: Array, steps: Array, digits: int) -> Array:
    """To these steps, but with at least so many digits. No number changes its sign, and no two their order."""
    return to_step(values, np.minimum(steps, power_of_ten_below(np.abs(values)) / 10 ** (digits - 1)))


def _round_shares(scores: Array, fineness: float) -> Array:
    """Scores that stand for round percentages."""
    shares = NUMPY.softmax(scores).clip(min=_RAREST / fineness / (len(scores) - 1))
    shares = _to_digits(shares, power_of_ten_below(np.maximum(shares, 0.01) / 10 / fineness), digits=1)
    shares[scores.argmax()] = 1 - np.delete(shares, scores.argmax()).sum()
    return np.log(shares / shares[0]) if len(scores) == 2 else np.log(shares.clip(min=1e-9))


def with_round_equations(rule_base: RuleBase, fineness: float) -> RuleBase:
    rules, outputs, is_free = RawRules(rule_base), rule_base.outputs, ~rule_base.is_locked
    features, _, slopes, levels = rules.equations
    steps = (
        np.ones(outputs.size)
        * (_STEP_OF_LOG_ODDS if outputs.classes else _STEP_OF_A_TARGET * outputs.link.gain)
        / fineness
    )
    new_slopes = _to_digits(slopes, power_of_ten_below(steps[:, None] / rules.deviations[features][:, None]), digits=1)
    new_levels = _to_digits(levels, power_of_ten_below(steps), digits=2)
    # A rule that was too sure for percentages is made a little less so.
    for rule in np.flatnonzero(~slopes.any(axis=(1, 2))).tolist():
        if outputs.classes and not rules.is_added(rule):
            new_levels[rule] = _round_shares(levels[rule], fineness)
    equations = rules.equations._replace(
        slopes=np.where(is_free[:, None, None], new_slopes, slopes),
        levels=np.where(is_free[:, None], new_levels, levels),
    )
    return replace(rule_base, consequents=consequents_of(equations, rule_base.antecedents, rule_base.inputs, outputs))


def coarsest(
    rounding: Callable[[RuleBase, float], RuleBase],
    rule_base: RuleBase,
    z: Array,
    aims: Array,
    is_allowed: Callable[[RuleBase], bool],
) -> RuleBase:
    """The coarsest rounding that is allowed, and costs next to nothing on these scaled rows; or else none."""

    def values_of(model: RuleBase) -> Array:
        return model.outputs.link.values(model.scores_of_scaled(z))

    def mean_squares(differences: Array) -> Array:
        """For each target, or for all classes."""
        return np.square(differences).mean(axis=None if rule_base.outputs.classes else 0)

    values = values_of(rule_base)
    harmless = _HARMLESS * mean_squares(values - aims) + 1e-14 * np.square(rule_base.outputs.error_unit)
    for fineness in _FINENESSES:
        rounded = rounding(rule_base, fineness)
        if (
            (mean_squares(values_of(rounded) - values) <= harmless).all()
            and not violation(rounded)
            and is_allowed(rounded)
        ):
            return rounded
    return rule_base
