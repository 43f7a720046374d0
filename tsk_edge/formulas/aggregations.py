"""How a rule's memberships, along the last axis, join into its strength."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from tsk_edge.errors import require
from tsk_edge.formulas.formula import Formula
from tsk_edge.formulas.ops import Ops, Value

_SAFE_EXPONENT = 6.0  # up to here, float32 holds the powers of all values that matter


class Aggregation(Formula, ABC):
    role = "aggregation"

    @abstractmethod
    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        """It must stay finite, however far a row is from the rule."""

    def misfits(self, ops: Ops, log_memberships: Value) -> Value:
        """What each condition costs its rule, from 0, on the scale on which the aggregation weighs them."""
        return -log_memberships


def p_norm(ops: Ops, values: Value, p: float) -> Value:
    """(sum values^p)^(1 / p), for values from 0."""
    if p <= _SAFE_EXPONENT:
        return ops.power(ops.sum(ops.power(values, p)), 1 / p)
    largest = ops.at_least(ops.max(values), 1e-12)  # factored out, or the powers underflow
    return largest * ops.power(ops.sum(ops.power(values / largest, p)), 1 / p)


@dataclass(frozen=True)
class Product(Aggregation):
    kind = "product"

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        return ops.sum(log_memberships)


@dataclass(frozen=True)
class GeometricMean(Aggregation):
    """The product's root, which keeps rules from shutting each other out where there are many conditions."""

    kind = "geometric_mean"

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        return ops.mean(log_memberships)


@dataclass(frozen=True)
class Yager(Aggregation):
    """1 - (sum (1 - membership)^lambda)^(1 / lambda)"""

    kind = "yager"
    lambda_: float
    strength_floor: float = 1e-3  # far from all centres, rules thus share equally in every back end

    def check(self) -> None:
        require(0 < self.lambda_ < 1e9, "lambda must be positive")
        require(1e-35 < self.strength_floor < 1, "the strength floor must be between 0 and 1")

    def misfits(self, ops: Ops, log_memberships: Value) -> Value:
        return ops.one_minus_exp(log_memberships)

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        strength = 1 - p_norm(ops, self.misfits(ops, log_memberships), self.lambda_)
        return ops.log(ops.at_least(strength, self.strength_floor))


def yager_lambda(n_conditions: int, least_membership: float) -> float:
    """The exponent at which memberships that are all at their least give a strength of exactly 0."""
    if n_conditions == 1:
        return 1.0  # a T-norm of one operand is that operand, whatever the exponent
    return -math.log(n_conditions) / math.log1p(-least_membership)
