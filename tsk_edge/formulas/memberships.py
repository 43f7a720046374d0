"""How well a value meets one condition, from its distance to the condition's centre, in spreads."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tsk_edge.errors import require
from tsk_edge.formulas.formula import Formula
from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.formulas.ops import TINY, Ops, Value


class Membership(Formula, ABC):
    role = "membership"

    @abstractmethod
    def log_value(self, ops: Ops, distance: Value) -> Value:
        """Logarithms, as the product of thousands of memberships is below any float."""

    def value(self, distance: Value) -> Value:
        return np.exp(self.log_value(NUMPY, distance))


@dataclass(frozen=True)
class Gaussian(Membership):
    """exp(-distance^2 / 2)"""

    kind = "gaussian"

    def log_value(self, ops: Ops, distance: Value) -> Value:
        return -0.5 * (distance * distance)


@dataclass(frozen=True)
class FlooredGaussian(Membership):
    """max(Gaussian, floor), as highFIS computes its Gaussians."""

    kind = "floored_gaussian"
    membership_floor: float

    def check(self) -> None:
        require(0 < self.membership_floor < 1, "the membership floor must be between 0 and 1")

    def log_value(self, ops: Ops, distance: Value) -> Value:
        return ops.at_least(Gaussian().log_value(ops, distance), math.log(self.membership_floor))


@dataclass(frozen=True)
class ExtendedGaussian(Membership):
    """bound + (1 - bound) Gaussian"""

    kind = "extended_gaussian"
    lower_bound: float

    def check(self) -> None:
        require(1e-6 <= self.lower_bound < 1, "the lower bound must be from 1e-6 to below 1")

    def log_value(self, ops: Ops, distance: Value) -> Value:
        return ops.log(self.lower_bound + (1 - self.lower_bound) * ops.exp(Gaussian().log_value(ops, distance)))


@dataclass(frozen=True)
class Ramp(Membership):
    """0 up to half a spread below the centre, 1 from half a spread above it, and straight between.

    With a negative spread it falls, and is the complement of the one that rises.
    """

    kind = "ramp"

    def log_value(self, ops: Ops, distance: Value) -> Value:
        shortfall = ops.at_least(0.5 - distance, 0.0)
        return ops.log(ops.at_least(1 - shortfall, TINY))


@dataclass(frozen=True)
class Sigmoid(Membership):
    """1 / (1 + exp(-distance)): "above about the centre" or, with a negative spread, "below"."""

    kind = "shoulder"  # as files name it

    def log_value(self, ops: Ops, distance: Value) -> Value:
        shortfall = ops.at_least(-distance, 0.0)
        size = 2 * shortfall + distance  # the absolute distance, so that the exponential cannot overflow
        return -(shortfall + ops.log(1 + ops.exp(-size)))


@dataclass(frozen=True)
class CompositeExponential(Membership):
    """k^(Gaussian - 1): a bell that never falls below 1 / k."""

    kind = "composite_exponential"
    k: float

    def check(self) -> None:
        require(1 < self.k <= 1e6, "k must be above 1, up to 1e6")

    def log_value(self, ops: Ops, distance: Value) -> Value:
        return -math.log(self.k) * ops.one_minus_exp(Gaussian().log_value(ops, distance))
