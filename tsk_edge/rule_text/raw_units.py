"""Between a rule base's scaled arrays and its rules as they are written: in raw units, and with short decimals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tsk_edge.errors import require
from tsk_edge.formulas.aggregations import Aggregation, Product
from tsk_edge.formulas.links import Rescale
from tsk_edge.formulas.memberships import Membership, Ramp, Sigmoid
from tsk_edge.rule_text.decimals import float32_rounding, power_of_ten_below, shortest, to_step
from tsk_edge.rulebase import Antecedents, Card, Consequents, Inputs, Outputs, RuleBase, heads
from tsk_edge.rulebase.antecedents import CRISP_SPREAD, MIN_SPREAD, NO_CONDITION
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.logic import general_antecedents, general_premises
from tsk_edge.rulebase.outputs.regression import Target, Targets
from tsk_edge.rulebase.premises import ABOVE, BELOW, GAUSSIAN, SIGMOID, TRAPEZOID, Condition, Operators, Premise
from tsk_edge.rulebase.rule_base import enforce_size

_PAST_A_TIE = 1.2345e-3  # so that float32's rounding of a range does not decide how a half is rounded
_NOT_FIRING = 1e-25  # strengths are worked out as logarithms, and so never quite reach 0
_PADDED_REACH = 1000.0  # the padding of a short rule holds only above NO_CONDITION
_USUAL_DEVIATION = 0.25  # of a range, where none is known


class Scales(NamedTuple):
    """A feature's raw value is origin + unit * z. A flag for "is missing" reads 0 or 1, as a category's word does."""

    origins: Array
    units: Array

    @classmethod
    def of(cls, inputs: Inputs) -> "Scales":
        widths = np.where((inputs.scale == 0) | inputs.is_missing_flag, 1.0, inputs.high - inputs.low)
        return cls(np.where(inputs.is_missing_flag, 0.0, inputs.low), widths)

    def raw(self, condition: Condition) -> Condition:
        return condition.mapped(float(self.units[condition.feature]), float(self.origins[condition.feature]))

    def scaled(self, condition: Condition) -> Condition:
        return condition.mapped(1, -float(self.origins[condition.feature])).mapped(1 / self.units[condition.feature], 0)

    def scaled_premise(self, premise: Premise) -> Premise:
        return premise._replace(conditions=tuple(map(self.scaled, premise.conditions)))

    def crisp(self, feature: int, is_high: bool) -> Condition:
        """It picks one of a feature's two values."""
        ends = 0.5 - CRISP_SPREAD / 2, 0.5 + CRISP_SPREAD / 2
        return self.raw(Condition(feature, ABOVE if is_high else BELOW, ends))

    def is_crisp(self, condition: Condition) -> bool:
        if condition.shape not in (ABOVE, BELOW):
            return False
        pairs = zip(condition.points, self.crisp(condition.feature, True).points, strict=True)
        return all(abs(ours - theirs) < 1e-9 * self.units[condition.feature] for ours, theirs in pairs)


class Equations(NamedTuple):
    """THEN parts: each is its level, plus each slope times the distance of its feature from a typical value."""

    features: Array  # rules x terms
    typical: Array  # like the features
    slopes: Array  # rules x outputs x terms
    levels: Array  # rules x outputs


class _Sum(NamedTuple):
    """A written score is gains * the stored one + offsets. A rule base takes the mean of its trees, not their sum."""

    gains: Array  # for each output
    offsets: Array  # rules x outputs. Of several trees, only the first has them

    @classmethod
    def of(cls, antecedents: Antecedents, outputs: Outputs) -> "_Sum":
        trees = np.zeros(antecedents.n_rules) if antecedents.forest is None else antecedents.forest.tree_of_rule
        each = np.ones(outputs.size)
        gains, offsets = each * outputs.score_units.gain, each * outputs.score_units.offset
        return cls(gains / (trees.max() + 1), np.outer(trees == 0, offsets))


def parts_by_rule(rule_base: RuleBase, z: Array) -> tuple[Array, Array]:
    """For one scaled row: how far each rule counts, and that times its written THEN part, as rules x outputs."""
    antecedents, (gains, offsets) = rule_base.antecedents, _Sum.of(rule_base.antecedents, rule_base.outputs)
    counts = antecedents.firing(z)[0] * (1 if antecedents.forest is None else antecedents.forest.n_trees)
    counts[counts < _NOT_FIRING] = 0
    return counts, counts[:, None] * (gains * rule_base.consequents.rule_scores(z)[0] + offsets)


def _shape_of(membership: Membership) -> str:
    return SIGMOID if isinstance(membership, Sigmoid) else GAUSSIAN


def _plain_premises(antecedents: Antecedents) -> list[Premise]:
    def condition(feature: int, centre: float, spread: float) -> Condition:
        if not isinstance(antecedents.membership, Ramp):
            return Condition(feature, _shape_of(antecedents.membership), (centre, spread))
        return Condition(feature, ABOVE if spread > 0 else BELOW, (centre - abs(spread) / 2, centre + abs(spread) / 2))

    parts, premises = (antecedents.rule_features, antecedents.centres, antecedents.rule_spreads), []
    for rule, is_real in enumerate(antecedents.is_condition):
        conditions = map(condition, *(part[rule, is_real].tolist() for part in parts))
        premises.append(Premise(tuple(conditions), weight=float(antecedents.counts[rule])))
    return premises


def _roundings(condition: Condition) -> Array:
    """By how much float32 may have moved each point. A tree's ramp is held as its centre and its spread."""
    points = np.array(condition.points)
    if condition.shape not in (ABOVE, BELOW):
        return float32_rounding(points)
    return np.maximum(float32_rounding(points), float32_rounding(points.mean()) + float32_rounding(np.ptp(points)) / 2)


def _each_feature_once(consequents: Consequents) -> Array:
    """The weights. Where a rule lists a feature twice, its first term has both."""
    weights = np.zeros(consequents.weights.shape)
    for rule, features in enumerate(consequents.rule_features):
        _, firsts, which = np.unique(features, return_index=True, return_inverse=True)
        np.add.at(weights[rule].T, firsts[which], consequents.weights[rule].T)
    return weights


class RawRules:
    """A rule base's numbers as they are written. Those that were made from decimals come back as these decimals."""

    def __init__(self, rule_base: RuleBase) -> None:
        self.rule_base, self.scales, forest = rule_base, Scales.of(rule_base.inputs), rule_base.antecedents.forest
        self._general = general_premises(rule_base.antecedents)
        self.tree_of_rule = np.zeros(rule_base.n_rules, int) if forest is None else forest.tree_of_rule
        self.n_trees = int(self.tree_of_rule.max()) + 1
        self.operators = self._general[1] if self._general else Operators(is_sum=self.n_trees > 1)

    @property
    def is_general(self) -> bool:
        return self._general is not None

    def is_added(self, rule: int) -> bool:
        """Whether it adds to the answer, rather than giving one."""
        return self.operators.is_sum and (self.is_general or bool(self.tree_of_rule[rule] > 0))

    def _shortened(self, conditions: list[Condition]) -> list[Condition]:
        """From scaled units."""
        sizes = [len(condition.points) for condition in conditions]
        features = np.repeat([condition.feature for condition in conditions], sizes).astype(int)
        origins, units = (part[features] for part in self.scales)
        raw = np.array([point for condition in conditions for point in self.scales.raw(condition).points])
        largest = np.repeat([max(map(abs, condition.points)) for condition in conditions], sizes)
        tolerances = units * np.array([size for condition in conditions for size in _roundings(condition)])
        points = iter(shortest(raw, tolerances, np.abs(origins) + units * largest).tolist())
        return [condition._replace(points=tuple(next(points) for _ in condition.points)) for condition in conditions]

    @cached_property
    def premises(self) -> list[Premise]:
        scaled = self._general[0] if self._general else _plain_premises(self.rule_base.antecedents)
        distinct = list({condition for premise in scaled for condition in premise.conditions})
        raw = dict(zip(distinct, self._shortened(distinct), strict=True))
        weights = np.array([premise.weight for premise in scaled])
        return [
            Premise(tuple(map(raw.__getitem__, premise.conditions)), premise.is_or, weight)
            for premise, weight in zip(scaled, shortest(weights, float32_rounding(weights)).tolist(), strict=True)
        ]

    @cached_property
    def deviations(self) -> Array:
        """Of each feature, in raw units."""
        profile = self.rule_base.profile
        known = np.zeros(len(self.scales.units)) if profile is None else profile.feature_deviations
        return np.where(known > 0, known, _USUAL_DEVIATION) * self.scales.units

    def _typical(self) -> Array:
        """Rules x terms: near each feature's mean, but where the rule's conditions on it hold. Flags count from 0."""
        inputs, profile, features = (
            self.rule_base.inputs,
            self.rule_base.profile,
            self.rule_base.consequents.rule_features,
        )
        origins, units = self.scales
        means, steps = origins + units * (0.5 if profile is None else profile.feature_means), self.deviations / 2
        steps = power_of_ten_below(steps * (1 + _PAST_A_TIE))
        typical = to_step(means + _PAST_A_TIE * steps, steps)[features]
        for rule, premise in enumerate(self.premises):
            for feature, shape, points, is_negated in premise.conditions:
                if not (is_negated or (premise.is_or and len(premise.conditions) > 1) or shape == SIGMOID):
                    spans = {ABOVE: (points[-1], np.inf), BELOW: (-np.inf, points[0]), TRAPEZOID: points[1:3]}
                    least, most = spans.get(shape) or [to_step(np.array(points[0]), steps[feature])] * 2
                    places = features[rule] == feature
                    typical[rule, places] = typical[rule, places].clip(least, most)
        # A wide ramp may hold in full only beyond the data.
        ends = to_step(np.stack([origins, origins + units]) + _PAST_A_TIE * steps, steps)
        is_amount = inputs.is_numeric & ~inputs.is_missing_flag & (inputs.scale > 0)
        return np.where(is_amount[features], typical.clip(*ends[:, features]), 0.0)

    @cached_property
    def equations(self) -> Equations:
        consequents, (gains, offsets) = (
            self.rule_base.consequents,
            _Sum.of(self.rule_base.antecedents, self.rule_base.outputs),
        )
        features, typical = consequents.rule_features, self._typical()
        factors = (
            gains[:, None] * (self.rule_base.inputs.scale > 0)[features][:, None] / self.scales.units[features][:, None]
        )
        weights = _each_feature_once(consequents)
        slopes = shortest(weights * factors, float32_rounding(weights) * factors)
        origins = self.scales.origins[features]
        levels = gains * consequents.biases + offsets + (slopes * (typical - origins)[:, None]).sum(axis=2)
        sizes = np.abs(gains * consequents.biases) + np.abs(offsets)
        sizes += np.abs(slopes * (np.abs(typical) + np.abs(origins))[:, None]).sum(axis=2)
        return Equations(
            features, typical, slopes, shortest(levels, gains * float32_rounding(consequents.biases), sizes)
        )


def consequents_of(equations: Equations, antecedents: Antecedents, inputs: Inputs, outputs: Outputs) -> Consequents:
    (origins, units), (gains, offsets) = Scales.of(inputs), _Sum.of(antecedents, outputs)
    features, typical, slopes, levels = equations
    biases = levels - offsets - (slopes * (typical - origins[features])[:, None]).sum(axis=2)
    weights = slopes * units[features][:, None] / gains[:, None]
    return Consequents(heads.of_rules(features), weights, biases / gains, "float64")


def _plain_antecedents(premises: Sequence[Premise], membership: Membership, aggregation: Aggregation) -> Antecedents:
    width = max(1, *(len(premise.conditions) for premise in premises))
    enforce_size(len(premises), width, 0)
    first_read = min((condition.feature for premise in premises for condition in premise.conditions), default=0)
    features, centres = np.full((len(premises), width), first_read), np.full((len(premises), width), NO_CONDITION)
    spreads = np.ones_like(centres)
    for rule, premise in enumerate(premises):
        for place, (feature, shape, (first, second), _) in enumerate(premise.conditions):
            if shape in (ABOVE, BELOW):
                first, second = (first + second) / 2, (second - first) * (1 if shape == ABOVE else -1)
            if abs(first - 0.5) < 1e-9 and abs(abs(second) - CRISP_SPREAD) < 1e-9:
                first, second = 0.5, np.copysign(CRISP_SPREAD, second)
            features[rule, place], centres[rule, place], spreads[rule, place] = feature, first, second
    spreads = spreads[:1, :1] if (spreads == spreads[0, 0]).all() and not isinstance(membership, Ramp) else spreads
    counts = np.array([int(premise.weight) for premise in premises])
    return Antecedents(membership, aggregation, heads.of_rules(features), centres, spreads, counts, "float64")


def path_of(premise: Premise, operators: Operators) -> tuple[Condition, ...] | None:
    """Its conditions as sloped ramps that multiply, if they are that."""
    path = []
    for condition in premise.conditions:
        if condition.is_negated and condition.shape in (ABOVE, BELOW):
            condition = condition.mirrored()._replace(is_negated=False)
        feature, shape, points, is_negated = condition
        ramps = [Condition(feature, ABOVE, points[:2]), Condition(feature, BELOW, points[2:])]
        path += ramps if shape == TRAPEZOID and not is_negated else [condition]
    are_ramps = all(each.shape in (ABOVE, BELOW) and each.points[0] < each.points[1] for each in path)
    is_product = len(premise.conditions) < 2 or (operators.and_ == "product" and not premise.is_or)
    return tuple(path) if are_ramps and is_product and premise.weight == 1 else None


def as_trees(premises: Sequence[Premise], operators: Operators) -> Antecedents | None:
    """If these rules, in scaled units, are the leaves of whole trees of ramps. Those have much faster code."""
    paths = []
    for premise in premises:
        if (path := path_of(premise, operators)) is None or any(np.ptp(each.points) <= MIN_SPREAD for each in path):
            return None
        paths.append(Premise(path))
    antecedents = _plain_antecedents(paths, Ramp(), Product())
    return antecedents if antecedents.forest is not None else None


def _from_zero(outputs: Outputs) -> Outputs:
    """A sum of rules is 0 where none fires, so its scores must count from there."""
    if isinstance(outputs, Targets):
        return replace(outputs, targets=tuple(map(_from_zero, outputs.targets)))  # type: ignore[arg-type]
    if not isinstance(outputs, Target):
        return outputs
    low, high = outputs.link.offset, outputs.link.offset + outputs.link.gain
    return replace(outputs, link=Rescale(0.0, max(-low, high)))


def rule_base_of(
    premises: Sequence[Premise],
    operators: Operators,
    equations: Equations,
    inputs: Inputs,
    outputs: Outputs,
    card: Card,
    formulas: tuple[Membership, Aggregation] | None = None,
) -> RuleBase:
    """From rules in raw units. `formulas` are a published family's, and stand in for the operators."""
    scaled = list(map(Scales.of(inputs).scaled_premise, premises))
    if formulas is not None:
        require(not operators.is_sum, "with a membership of its own, a model takes the mean of its rules and no sum")
        antecedents = _plain_antecedents(scaled, *formulas)
    elif (trees := as_trees(scaled, operators)) is None:
        antecedents = general_antecedents(scaled, operators)
        outputs = _from_zero(outputs) if operators.is_sum else outputs
    else:
        antecedents, n_trees = trees, trees.forest.n_trees if trees.forest and not operators.is_sum else 1
        if not antecedents.is_condition.all():
            inputs = replace(inputs, reach=min(inputs.reach, _PADDED_REACH))
        # The mean of several trees is the sum of their shares.
        equations = equations._replace(slopes=equations.slopes / n_trees, levels=equations.levels / n_trees)
    consequents = consequents_of(equations, antecedents, inputs, outputs)
    if not antecedents.is_condition.any():  # its padding must not make a feature look read
        antecedents = replace(antecedents, features=consequents.features[:1, :1])
    return RuleBase(inputs, antecedents, consequents, outputs, card)
