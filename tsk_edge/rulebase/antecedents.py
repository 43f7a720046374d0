"""The IF parts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tsk_edge.errors import require
from tsk_edge.formulas.aggregations import Aggregation, Product
from tsk_edge.formulas.memberships import Membership, Ramp, Sigmoid
from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.formulas.ops import Ops, Value
from tsk_edge.rulebase import heads
from tsk_edge.rulebase.arrays import Array, freeze
from tsk_edge.rulebase.forest import Forest, forest_of

MIN_SPREAD = 1e-9
# Two thresholds with a meaning of their own. float16 holds these numbers exactly.
NO_CONDITION = -8192.0  # the centre of one that every row is above, which pads a rule with fewer conditions
CRISP_SPREAD = 1 / 32  # the spread of one that is centred between the two values of a category or a flag
IDLE_SCORE = 0.5  # where no rule fires: the middle of a target's range


@dataclass(frozen=True, eq=False)
class Antecedents:
    """Each rule's conditions, in scaled units. A condition is a feature and a fuzzy set: a centre and a spread."""

    membership: Membership
    aggregation: Aggregation
    features: Array  # heads x conditions
    centres: Array  # rules x conditions
    spreads: Array  # like centres, or 1 x 1 for one spread throughout; a negative one mirrors its set
    counts: Array  # for each rule, how many coinciding rules it stands for
    dtype: str = "float32"  # or "float64", for numbers that must be the very decimals of a text

    def __post_init__(self) -> None:
        shape = np.shape(self.centres)
        require(len(shape) == 2, "centres must be rules x conditions")
        freeze(self, "centres", self.dtype, shape)
        freeze(self, "spreads", self.dtype, (1, 1) if np.size(self.spreads) == 1 else shape)
        freeze(self, "counts", np.int64, shape[:1])
        heads.freeze_features(self, len(self.features), self.n_rules, self.n_conditions)
        require(np.abs(self.spreads).min() >= MIN_SPREAD, "a spread is zero")
        require(self.counts.min() >= 1, "a rule count is not positive")
        require(np.abs(self.centres).max() <= 1e9, "a centre is out of bounds")

    @classmethod
    def of(
        cls, membership: Membership, aggregation: Aggregation, features: Array, centres: Array, spreads: Array | float
    ) -> "Antecedents":
        """Rules that each stand for themselves alone."""
        return cls(membership, aggregation, features, centres, np.atleast_2d(spreads), np.ones(len(centres), int))

    @classmethod
    def always(cls, feature: int = 0) -> "Antecedents":
        """One rule without conditions. Its padding names this feature."""
        return cls.of(Ramp(), Product(), np.array([[feature]]), np.array([[NO_CONDITION]]), 1.0)

    @property
    def n_rules(self) -> int:
        return len(self.centres)

    @property
    def n_conditions(self) -> int:
        return self.centres.shape[1]

    @property
    def rule_features(self) -> Array:
        return heads.by_rule(self.features, self.n_rules)

    @property
    def rule_spreads(self) -> Array:
        return np.broadcast_to(self.spreads, self.centres.shape)

    @property
    def is_condition(self) -> Array:
        """Rules x conditions: False for padding."""
        return self.centres != NO_CONDITION

    @property
    def is_crisp(self) -> Array:
        """Rules x conditions: True where a condition picks one of a feature's two values."""
        return (self.centres == 0.5) & (np.abs(self.spreads) == CRISP_SPREAD)

    @property
    def has_thresholds(self) -> bool:
        """Whether conditions are "above" and "below", rather than bells."""
        return isinstance(self.membership, Ramp | Sigmoid)

    @property
    def can_be_idle(self) -> bool:
        """Whether a row may get no share of any rule. It then scores IDLE_SCORE, and is unfamiliar."""
        return False

    @cached_property
    def forest(self) -> Forest | None:
        """The trees whose leaves the rules are, if they are that."""
        if (self.membership, self.aggregation) != (Ramp(), Product()) or self.counts.max() > 1:
            return None
        parts = self.rule_features, self.centres, self.rule_spreads
        return forest_of(
            [
                list(zip(*(part[rule, is_real].tolist() for part in parts), strict=True))
                for rule, is_real in enumerate(self.is_condition)
            ]
        )

    def distances(self, z: Array) -> Array:
        """Rows x rules x conditions, in spreads."""
        # Indexing puts the rows next to each other in memory, and `take` the conditions. NumPy wants the longer run.
        read = z[:, self.rule_features] if len(z) > self.n_conditions else z.take(self.rule_features, axis=1)
        return (read - self.centres) / self.spreads

    def log_strength(self, ops: Ops, distances: Value) -> Value:
        """In any back end. It reduces the last axis, the conditions."""
        return self.aggregation.log_strength(ops, self.membership.log_value(ops, distances))

    def firing(self, z: Array) -> Array:
        """Rows x rules: each rule's share of all strength."""
        return self.plain_firing(z) if self.forest is None else self.forest.firing(z)

    def plain_firing(self, z: Array) -> Array:
        log_strengths = self.log_strength(NUMPY, self.distances(z))[..., 0]
        return NUMPY.softmax(log_strengths + np.log(self.counts))

    def membership_curve(self, rule: int, place: int, z: Array) -> Array:
        """Of one condition, at these values of its feature."""
        return self.membership.value((z - self.centres[rule, place]) / self.rule_spreads[rule, place])

    def set_of(self, rule: int, place: int) -> tuple[Any, ...]:
        """Equal for conditions whose sets are."""
        return self.centres[rule, place], self.rule_spreads[rule, place]

    def pick(self, rules: Array) -> "Antecedents":
        return replace(
            self,
            features=heads.for_rules(self.features, self.n_rules, rules),
            centres=self.centres[rules],
            spreads=self.spreads if self.spreads.size == 1 else self.spreads[rules],
            counts=self.counts[rules],
        )
