"""How a rule's memberships, along the last axis, join into its strength."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from tsk_edge.errors import require
from tsk_edge.formulas.formula import Formula
from tsk_edge.formulas.ops import Ops, Value

FLOAT32_STEP = 2.0**-23  # the floor that highFIS puts under most memberships and strengths
_LEAST_EXPONENT = -60.0  # what lies below adds nothing to a sum of 1, and denormal numbers are slow


class Aggregation(Formula, ABC):
    role = "aggregation"

    @abstractmethod
    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        """It must stay finite, however far a row is from the rule."""

    def misfits(self, ops: Ops, log_memberships: Value) -> Value:
        """What each condition costs its rule, from 0, on the scale on which the aggregation weighs them."""
        return -log_memberships


def p_norm(ops: Ops, values: Value, p: float, safe_exponent: float = 6.0) -> Value:
    """(sum values^p)^(1 / p), for values from 0. Up to `safe_exponent`, float32 holds the powers that matter."""
    if p == 1:
        return ops.sum(values)
    if p <= safe_exponent:
        return ops.power(ops.sum(ops.power(values, p)), 1 / p)
    largest = ops.at_least(ops.max(values), 1e-12)  # factored out, or the powers underflow
    return largest * ops.power(ops.sum(ops.power(values / largest, p)), 1 / p)


@dataclass(frozen=True)
class Product(Aggregation):
    kind = "product"

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        return ops.sum(log_memberships)


@dataclass(frozen=True)
class FlooredProduct(Aggregation):
    """max(product, floor), as highFIS computes it. Far from all centres, its rules share equally."""

    kind = "floored_product"
    strength_floor: float

    def check(self) -> None:
        require(0 < self.strength_floor < 1, "the strength floor must be between 0 and 1")

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        return ops.at_least(ops.sum(log_memberships), math.log(self.strength_floor))


@dataclass(frozen=True)
class InverseLog(Aggregation):
    """-1 / ln(product)"""

    kind = "inverse_log"

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        return -ops.log(ops.at_least(-ops.sum(log_memberships), FLOAT32_STEP))  # the sum is 0 at the rule's centre


@dataclass(frozen=True)
class Minimum(Aggregation):
    kind = "minimum"

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        return ops.min(log_memberships)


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


@dataclass(frozen=True)
class Dombi(Aggregation):
    """1 / (1 + (sum (1 / membership - 1)^lambda)^(1 / lambda))"""

    kind = "dombi"
    lambda_: float
    odds_floor: float = 0.0  # under 1 / membership - 1. highFIS has one, which shows where lambda is below 1

    def check(self) -> None:
        require(0 < self.lambda_ < 1e9, "lambda must be positive")
        require(0 <= self.odds_floor < 1, "the odds' floor must be from 0 to below 1")

    def misfits(self, ops: Ops, log_memberships: Value) -> Value:
        logs = ops.at_least(log_memberships, math.log(FLOAT32_STEP))  # or the odds would overflow
        return ops.at_least(-ops.one_minus_exp(-logs), self.odds_floor)

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        return -ops.log(1 + p_norm(ops, self.misfits(ops, log_memberships), self.lambda_, safe_exponent=4.0))


def dombi_lambda(n_conditions: int, least_membership: float, k: float) -> float:
    """The exponent at which memberships that are all at their least give a strength of 1 / k of theirs."""
    if n_conditions == 1:
        return 1.0  # as in yager_lambda
    return math.log(n_conditions) / math.log((k - least_membership) / (1 - least_membership))


def _nearness(ops: Ops, values: Value, least: Value, sharpness: Value) -> Value:
    """exp(-sharpness * values), over its largest. The softmins' own powers need all of float64's range."""
    return ops.exp(ops.at_least((least - values) * sharpness, _LEAST_EXPONENT))


def _log_power_mean(ops: Ops, logs: Value, least: Value, sharpness: Value) -> Value:
    """ln (mean values^q)^(1 / q), for q = -sharpness."""
    return least - ops.log(ops.mean(_nearness(ops, logs, least, sharpness))) / sharpness


@dataclass(frozen=True)
class AdaSoftmin(Aggregation):
    """The power mean with q = ceil(690 / ln(least membership)), from -1000 to -1."""

    kind = "ada_softmin"

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        least = ops.min(ops.held(log_memberships))
        # A whole range from its centre, a row lies exactly on a step of q. The 0.001 keeps all back ends on one side.
        sharpness = ops.at_least(ops.whole_part(690.001 / ops.at_least(-least, 0.69)), 1.0)
        return _log_power_mean(ops, log_memberships, least, sharpness)


@dataclass(frozen=True)
class AdpSoftmin(Aggregation):
    """The power mean with q = -exponent_span / ln(greatest membership / least membership)."""

    kind = "adp_softmin"
    exponent_span: float

    def check(self) -> None:
        require(1 <= self.exponent_span <= 1e6, "kappa + xi - ln D must be from 1 to 1e6")

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        least = ops.min(ops.held(log_memberships))
        width = ops.at_least(
            ops.max(ops.held(log_memberships)) - least, 1e-9
        )  # it is 0 where all memberships are equal
        return _log_power_mean(ops, log_memberships, least, self.exponent_span / width)


@dataclass(frozen=True)
class AleSoftmin(Aggregation):
    """ln(sum exp(q membership)) / q, with q = -700 / greatest membership."""

    kind = "ale_softmin"

    def misfits(self, ops: Ops, log_memberships: Value) -> Value:
        return ops.one_minus_exp(log_memberships)

    def log_strength(self, ops: Ops, log_memberships: Value) -> Value:
        memberships = ops.exp(ops.at_least(log_memberships, _LEAST_EXPONENT))
        least = ops.min(ops.held(memberships))
        sharpness = 700 / ops.at_least(ops.max(ops.held(memberships)), FLOAT32_STEP)
        strength = least - ops.log(ops.sum(_nearness(ops, memberships, least, sharpness))) / sharpness
        return ops.log(ops.at_least(strength, FLOAT32_STEP))  # it lies below the minimum, and can be negative
