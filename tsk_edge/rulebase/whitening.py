"""Takes out of features what they have in common, so that a mode can give each a range of its own."""

from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import compress

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase.arrays import Array, freeze, freeze_floats


@dataclass(frozen=True, eq=False)
class Links:
    """A feature may follow a few others, its leaders. What counts is its residual: what they leave unexplained.

    This is a sparse Cholesky factor of the inverse covariance, or a Gaussian Bayesian network.
    """

    leaders: Array  # features x links, as places among the judged features
    slopes: Array  # the same; 0 pads a feature with fewer links

    def __post_init__(self) -> None:
        shape = np.shape(self.leaders)
        require(len(shape) == 2, "leaders must be features x links")
        freeze(self, "leaders", np.int64, shape)
        freeze_floats(self, "slopes", shape)
        require(self.leaders.min() >= 0 and self.leaders.max() < len(self.leaders), "a leader is out of bounds")
        require(np.abs(self.slopes).max() <= 1e4, "a slope is out of bounds")
        _ = self.order  # it refuses a circle

    @classmethod
    def none(cls, n_features: int) -> "Links":
        return cls(np.zeros((n_features, 1), int), np.zeros((n_features, 1), np.float16))

    @property
    def n_features(self) -> int:
        return len(self.leaders)

    @cached_property
    def order(self) -> list[int]:
        """Of the features, with leaders before those that follow them."""
        rows = zip(self.leaders.tolist(), self.slopes.tolist(), strict=True)
        graph = {feature: list(compress(leaders, slopes)) for feature, (leaders, slopes) in enumerate(rows)}
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError:
            raise TskEdgeError("features follow each other in a circle") from None

    def residuals(self, z: Array) -> Array:
        residuals = z.copy()
        for leaders, slopes in zip(self.leaders.T, self.slopes.T, strict=True):
            residuals -= z[:, leaders] * slopes
        return residuals

    def features(self, residuals: Array) -> Array:
        """The inverse of `residuals`."""
        z = residuals.astype(np.float64)
        for feature in self.order:
            z[:, feature] += z[:, self.leaders[feature]] @ self.slopes[feature].astype(np.float64)
        return z


@dataclass(frozen=True, eq=False)
class Directions:
    """The whitening of format version 2. It standardises, and shrinks the directions in which rows usually vary."""

    means: Array
    scales: Array
    components: Array  # directions x features

    def __post_init__(self) -> None:
        for name in ("means", "scales"):
            freeze(self, name, np.float16, (np.size(self.means),))
        freeze(self, "components", np.float16, (len(self.components), len(self.means)))

    @property
    def n_features(self) -> int:
        return len(self.means)

    def residuals(self, z: Array) -> Array:
        standard, components = (z - self.means) * self.scales, self.components.astype(z.dtype)
        return standard - standard @ components.T @ components
