"""IF parts with any mix of sets, OR, NOT and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import quote, require
from tsk_edge.formulas import logic
from tsk_edge.formulas.aggregations import Aggregation, Minimum, Product
from tsk_edge.formulas.logic import FIRES, NEVER, Mixed, Sides
from tsk_edge.formulas.memberships import Membership
from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.formulas.ops import Ops, Value
from tsk_edge.rulebase import heads
from tsk_edge.rulebase.antecedents import MIN_SPREAD, NO_CONDITION, Antecedents
from tsk_edge.rulebase.arrays import Array, freeze
from tsk_edge.rulebase.premises import ABOVE, BELL, BELOW, GAUSSIAN, TRAPEZOID, Condition, Operators, Premise

PADDING = "padding"
N_POINTS = {PADDING: 0, ABOVE: 2, BELOW: 2, TRAPEZOID: 4, GAUSSIAN: 2, BELL: 3}
SHAPES = tuple(N_POINTS)  # files hold a shape as its place here
FURTHEST = 1e9  # ranges from the data, for any point
_NO_SIDE = 10 * FURTHEST  # where the side lies that a set lacks
_ANDS: dict[str, Aggregation] = {"product": Product(), "minimum": Minimum()}
_ORS = "maximum", "probabilistic"


def _where(ops: Ops, mask: Array, then: Value, otherwise: Value) -> Value:
    """For a mask that is known before any row is."""
    return then if mask.all() else ops.if_positive(ops.constant(mask, then), then, otherwise)


@dataclass(frozen=True, eq=False, kw_only=True)
class GeneralAntecedents(Antecedents):
    """Each condition has a shape of its own. Its centre and its spread only say roughly where it lies."""

    shapes: Array  # rules x conditions: places in SHAPES
    points: Array  # rules x conditions x 4: those of a `Condition`, and then zeros
    negations: Array  # rules x conditions: 1 for NOT
    or_rules: Array  # for each rule: 1 for OR
    rule_weights: Array
    operators: Operators
    # These follow from the others.
    membership: Membership = field(init=False)
    aggregation: Aggregation = field(init=False)  # of the AND rules
    centres: Array = field(init=False)
    spreads: Array = field(init=False)
    counts: Array = field(init=False)

    def __post_init__(self) -> None:
        self._check()
        a, b, c, d = np.moveaxis(self.points.astype(float), 2, 0)
        is_ramp, is_trapezoid = self.has_shape(ABOVE, BELOW), self.has_shape(TRAPEZOID)
        centres = np.select([is_ramp, is_trapezoid, self.is_smooth], [(a + b) / 2, (b + c) / 2, a], NO_CONDITION)
        sizes = np.select([is_ramp, is_trapezoid, self.is_smooth], [b - a, d - a, np.abs(b)], 1.0)
        # Rounded, so that a crisp condition is still known as one after its way through raw units.
        spreads = np.where(self.has_shape(BELOW), -1, 1) * sizes.round(12).clip(min=2 * MIN_SPREAD)
        derived = {"membership": Mixed(), "aggregation": _ANDS[self.operators.and_], "centres": centres.round(12)}
        for name, value in (derived | {"spreads": spreads, "counts": np.ones(len(a), int)}).items():
            object.__setattr__(self, name, value)
        super().__post_init__()

    def _check(self) -> None:
        shape = np.shape(self.shapes)
        require(len(shape) == 2, "shapes must be rules x conditions")
        for name, size in (("shapes", shape), ("negations", shape), ("or_rules", shape[:1])):
            freeze(self, name, np.int64, size)
        freeze(self, "points", self.dtype, (*shape, 4))
        freeze(self, "rule_weights", self.dtype, shape[:1])
        require(self.operators.and_ in _ANDS, f"there is no AND by {quote(self.operators.and_)}")
        require(self.operators.or_ in _ORS, f"there is no OR by {quote(self.operators.or_)}")
        require(self.has_shape(*SHAPES).all(), "this release has no such shape of a set; upgrade tsk-edge")
        require(np.isin(np.append(self.negations, self.or_rules), (0, 1)).all(), "a flag of a rule is invalid")
        require(self.rule_weights.min() >= 0, "a rule's weight is negative")
        require(self.rule_weights.max() <= FURTHEST, "a rule's weight is too large")
        require(np.abs(self.points).max() <= FURTHEST, "a set lies too far outside its input's range")
        steps = np.diff(self.points)
        is_in_order = (steps[self.has_shape(ABOVE, BELOW), 0] >= 0).all() & (
            steps[self.has_shape(TRAPEZOID)] >= 0
        ).all()
        require(is_in_order, "the corners of a set are not in rising order")
        require((np.abs(self.points[self.is_smooth, 1]) >= MIN_SPREAD).all(), "a Gaussian or a bell has no width")

    def has_shape(self, *shapes: str) -> Array:
        """Rules x conditions."""
        return np.isin(self.shapes, [SHAPES.index(shape) for shape in shapes])

    @cached_property
    def is_smooth(self) -> Array:
        return self.has_shape(GAUSSIAN, BELL)

    @cached_property
    def is_condition(self) -> Array:
        return ~self.has_shape(PADDING)

    @cached_property
    def is_or(self) -> Array:
        """For each rule. With fewer than two conditions, OR is AND."""
        return (self.or_rules > 0) & (self.is_condition.sum(axis=1) > 1)

    @cached_property
    def is_negated(self) -> Array:
        """Rules x conditions. Padding always holds, so in an OR rule it is negated."""
        return np.where(self.is_condition, self.negations > 0, self.is_or[:, None])

    @property
    def has_thresholds(self) -> bool:
        return True

    @cached_property
    def can_be_idle(self) -> bool:
        always_holds = self.is_smooth | ~self.is_condition
        always_fires = np.where(self.is_or, self.is_smooth.any(axis=1), always_holds.all(axis=1))
        return not (self.operators.is_sum or (always_fires & (self.rule_weights > 0)).any())

    @cached_property
    def log_weights(self) -> Array:
        weights = self.rule_weights.astype(float)
        return np.log(weights, out=np.full(self.n_rules, NEVER), where=weights > 0)

    @property
    def columns_of_points(self) -> Array:
        """4 x rules x conditions, in float64: what the formulas below take as `points`, in NumPy."""
        return np.moveaxis(self.points.astype(float), 2, 0)

    # In any back end. `read` is rows x rules x conditions: the value of each condition's feature.

    def sides(self, ops: Ops, points: Sequence[Value] | Array) -> Sides:
        """A smooth set has none, and nor has padding."""
        a, b, c, d = points
        rises, falls = self.has_shape(ABOVE, TRAPEZOID), self.has_shape(BELOW, TRAPEZOID)
        c, d = _where(ops, self.has_shape(BELOW), a, c), _where(ops, self.has_shape(BELOW), b, d)
        rising = (_where(ops, rises, corner, -_NO_SIDE) for corner in (a, b))
        return Sides.of(ops, *rising, *(_where(ops, falls, corner, _NO_SIDE) for corner in (c, d)))

    def _straight_logs(self, ops: Ops, read: Value, points: Sequence[Value] | Array) -> Value:
        memberships = logic.straight(ops, read, self.sides(ops, points))
        if self.is_negated.any():
            memberships = _where(ops, self.is_negated, ops.at_most(1 - memberships, 1.0), memberships)
        return logic.log_of_straight(ops, memberships)

    def _smooth_logs(self, ops: Ops, read: Value, points: Sequence[Value] | Array) -> Value:
        centres, widths, slopes, _ = points
        distances = (read - centres) / _where(ops, self.is_smooth, widths, 1.0)
        logs = logic.log_gaussian(ops, distances)
        if (is_bell := self.has_shape(BELL)).any():
            logs = _where(ops, is_bell, logic.log_of_odds(ops, logic.bell_odds(ops, distances, slopes)), logs)
        is_negated = self.is_negated & self.is_smooth
        return _where(ops, is_negated, logic.log_not(ops, logs), logs) if is_negated.any() else logs

    def log_memberships(self, ops: Ops, read: Value, points: Sequence[Value] | Array) -> Value:
        if not self.is_smooth.any():
            return self._straight_logs(ops, read, points)
        smooth = self._smooth_logs(ops, read, points)
        if self.is_smooth.all():
            return smooth
        return _where(ops, self.is_smooth, smooth, self._straight_logs(ops, read, points))

    def _log_or(self, ops: Ops, logs: Value) -> Value:
        if self.operators.or_ == "maximum":
            return ops.max(logs)
        joined = ops.entry(logs, 0)
        for log in map(partial(ops.entry, logs), range(1, self.is_condition[self.is_or].nonzero()[1].max() + 1)):
            joined = logic.log_either(ops, ops.larger(joined, log), ops.smaller(joined, log))
        return joined

    def log_strengths(self, ops: Ops, read: Value, points: Sequence[Value] | Array) -> Value:
        """Rows x rules x 1, with the rules' weights."""
        logs = self.log_memberships(ops, read, points)
        strengths = self.aggregation.log_strength(ops, logs)
        if self.is_or.any():
            strengths = _where(ops, self.is_or[:, None], self._log_or(ops, logs), strengths)
        return strengths + ops.constant(self.log_weights[:, None], strengths) if self.log_weights.any() else strengths

    def shares(self, ops: Ops, log_strengths: Value) -> Value:
        """The firing, with the rules along the last axis. In a sum, that is the strengths themselves."""
        if self.operators.is_sum:
            return ops.exp(log_strengths)
        shares = ops.softmax(log_strengths)
        return ops.if_positive(log_strengths - FIRES, shares, 0.0) if self.can_be_idle else shares

    def firing(self, z: Array) -> Array:
        log_strengths = self.log_strengths(NUMPY, z[:, self.rule_features], self.columns_of_points)
        return self.shares(NUMPY, log_strengths[..., 0])

    def membership_curve(self, rule: int, place: int, z: Array) -> Array:
        one = self.pick(np.array([rule]))
        return np.exp(one.log_memberships(NUMPY, z[:, None, None], one.columns_of_points)[:, 0, place])

    def set_of(self, rule: int, place: int) -> tuple[Any, ...]:
        return self.shapes[rule, place], self.negations[rule, place], *self.points[rule, place]

    def pick(self, rules: Array) -> "GeneralAntecedents":
        arrays = {name: getattr(self, name)[rules] for name in GENERAL_ARRAYS}
        return replace(self, features=heads.for_rules(self.features, self.n_rules, rules), **arrays)


GENERAL_ARRAYS = "shapes", "points", "negations", "or_rules", "rule_weights"


def general_antecedents(premises: Sequence[Premise], operators: Operators) -> GeneralAntecedents:
    """In scaled units and float64."""
    require(premises, "there are no rules")
    size = len(premises), max(1, *(len(premise.conditions) for premise in premises))
    limits.enforce(size[0], limits.RULES, "rules")
    limits.enforce(size[0] * size[1] * 10, limits.MODEL_NUMBERS, "parameters")
    first_read = min((condition.feature for premise in premises for condition in premise.conditions), default=0)
    features, points = np.full(size, first_read), np.zeros((*size, 4))  # padding must not make a feature look read
    shapes, negations = np.zeros(size, int), np.zeros(size, int)
    for rule, premise in enumerate(premises):
        for place, (feature, shape, numbers, is_negated) in enumerate(premise.conditions):
            require(shape in SHAPES, f"a {shape} set cannot be mixed with other sets or operators")
            features[rule, place], shapes[rule, place], negations[rule, place] = (
                feature,
                SHAPES.index(shape),
                is_negated,
            )
            points[rule, place, : N_POINTS[shape]] = numbers
    return GeneralAntecedents(
        features=heads.of_rules(features),
        dtype="float64",
        shapes=shapes,
        points=points,
        negations=negations,
        or_rules=np.array([premise.is_or for premise in premises], int),
        rule_weights=np.array([premise.weight for premise in premises], float),
        operators=operators,
    )


def general_premises(antecedents: Antecedents) -> tuple[list[Premise], Operators] | None:
    """What `general_antecedents` was given. None for any other antecedents."""
    if not isinstance(antecedents, GeneralAntecedents):
        return None

    def condition(feature: int, code: int, points: list[float], negation: int) -> Condition:
        return Condition(feature, SHAPES[code], tuple(points[: N_POINTS[SHAPES[code]]]), bool(negation))

    parts, premises = (antecedents.rule_features, antecedents.shapes, antecedents.points, antecedents.negations), []
    for rule, is_real in enumerate(antecedents.is_condition):
        conditions = tuple(map(condition, *(part[rule, is_real].tolist() for part in parts)))
        premises.append(Premise(conditions, bool(antecedents.or_rules[rule]), float(antecedents.rule_weights[rule])))
    return premises, antecedents.operators
