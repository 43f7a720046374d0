"""A small summary of the training rows, by which a new row is judged to be like them or not."""

from dataclasses import dataclass

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, freeze

NOVELTY, UNFAMILIAR = "novelty", "unfamiliar"  # the results' names
NOVELTY_REACH = 1e6  # rules may stop at the edge of the data, but here features count in full
FAMILIARITY_ARRAYS = ("features", "means", "scales", "components", "centres")


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Novelty is the distance to the nearest centre, over `limit`. A row is unfamiliar above 1.

    The components shrink the directions in which rows usually vary, which makes the distance Mahalanobis'.
    """

    features: Array  # those that are judged, in order
    means: Array  # for each of them, in scaled units
    scales: Array
    components: Array  # directions x features
    centres: Array  # classes x features, after the shrinking
    limit: float
    range_limit: float  # besides, no feature that is read may be further than this outside its range

    def __post_init__(self) -> None:
        limits = self.limit, self.range_limit
        require(all(type(limit) is float and 1e-9 < limit < 1e30 for limit in limits), "a limit of novelty is invalid")
        width = np.size(self.features)
        freeze(self, "features", np.int64, (width,))
        require(self.features[0] >= 0 and (np.diff(self.features) > 0).all(), "the features of novelty are invalid")
        for name in ("means", "scales"):
            freeze(self, name, np.float16, (width,))
        for name in ("components", "centres"):
            freeze(self, name, np.float16, (len(getattr(self, name)), width))

    def whitened(self, z: Array) -> Array:
        standard, components = (z[:, self.features] - self.means) * self.scales, self.components.astype(z.dtype)
        return standard - standard @ components.T @ components

    def novelty(self, z: Array) -> Array:
        whitened = self.whitened(z)
        return np.min([np.linalg.norm(whitened - centre, axis=1) for centre in self.centres], axis=0) / self.limit
