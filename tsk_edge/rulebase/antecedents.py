"""The IF parts of the two model families."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, freeze, softmax

MIN_SPREAD = 1e-6


def yager_lambda(n_features: int, lower_bound: float) -> float:
    """The exponent at which memberships all at their lower bound give a strength of exactly 0."""
    if n_features == 1:
        return 1.0  # a T-norm of one operand is that operand, whatever the exponent
    return -math.log(n_features) / math.log1p(-lower_bound)


def strength_floor(k: float | None) -> float:
    """The least strength of a rule. Far from all centres, rules thus share equally in every back end.

    Gaussian sets come only from highFIS, where a strength of 0 is common and must stay without effect.
    """
    return 1e-30 if k is None else 1e-3


def _check_sets(part: "Antecedents") -> None:
    freeze(part, "centres", np.float32, np.shape(part.centres))
    freeze(part, "counts", np.int64, part.centres.shape[:-1])
    require(part.spreads.min() >= MIN_SPREAD and part.counts.min() >= 1, "a spread or a rule count is not positive")
    require(np.abs(part.centres).max() <= 1e9, "a centre is out of bounds")


@dataclass(frozen=True, eq=False)
class Yager:
    """AYATSK: every rule has one set on every feature, and the Yager T-norm joins them."""

    family: ClassVar[str] = "ayatsk"
    centres: Array  # rules x features
    spreads: Array
    counts: Array  # how many coinciding rules each one stands for
    k: float | None  # None for Gaussian sets
    lam: float

    def __post_init__(self) -> None:
        require(np.ndim(self.centres) == 2, "centres must be rules x features")
        freeze(self, "spreads", np.float32, np.shape(self.centres))
        _check_sets(self)
        require(self.k is None or (type(self.k) is float and 1 < self.k <= 1e6), "k must be above 1, up to 1e6")
        require(type(self.lam) is float and 0 < self.lam < 1e9, "lambda must be positive")

    @property
    def rule_features(self) -> Array:
        return np.broadcast_to(np.arange(self.centres.shape[1]), self.centres.shape)

    def membership(self, distance: Array) -> Array:
        """For distances from a centre, in spreads."""
        bell = np.exp(-0.5 * distance**2)
        return bell if self.k is None else self.k ** (bell - 1)

    def norm(self, z: Array) -> Array:
        """One less each rule's strength."""
        bell_less_one = np.expm1(-0.5 * ((z[:, None] - self.centres) / self.spreads) ** 2)
        misfit = -bell_less_one if self.k is None else -np.expm1(math.log(self.k) * bell_less_one)
        largest = np.maximum(misfit.max(axis=2), 1e-300)  # factored out, or the powers underflow
        return largest * ((misfit / largest[..., None]) ** self.lam).sum(axis=2) ** (1 / self.lam)

    def firing(self, z: Array) -> Array:
        strength = np.maximum(1 - self.norm(z), strength_floor(self.k)) * self.counts
        return strength / strength.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Heads:
    """MHTSK: the rules of a head share a few features, and the product joins their Gaussian sets."""

    family: ClassVar[str] = "mhtsk"
    features: Array  # heads x head size
    centres: Array  # heads x rules per head x head size
    spreads: Array  # like centres, or 1 x 1 x 1 when all are equal
    counts: Array  # heads x rules per head: how many coinciding rules each one stands for

    def __post_init__(self) -> None:
        shape = np.shape(self.centres)
        require(len(shape) == 3, "centres must be heads x rules x head size")
        freeze(self, "features", np.int64, (shape[0], shape[2]))
        freeze(self, "spreads", np.float32, (1, 1, 1) if np.size(self.spreads) == 1 else shape)
        _check_sets(self)
        require((np.diff(self.features, axis=1) > 0).all(), "a head's features must be distinct and in order")

    @property
    def rule_features(self) -> Array:
        return np.repeat(self.features, self.centres.shape[1], axis=0)

    def membership(self, distance: Array) -> Array:
        """For distances from a centre, in spreads."""
        return np.exp(-0.5 * distance**2)

    def firing(self, z: Array) -> Array:
        distance = (z[:, self.features][:, :, None] - self.centres) / self.spreads
        logits = np.log(self.counts) - 0.5 * (distance**2).sum(axis=3)
        return softmax(logits.reshape(len(z), self.counts.size))


Antecedents = Yager | Heads
