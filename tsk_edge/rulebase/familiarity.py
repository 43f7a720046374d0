"""A small summary of the training rows, by which a new row is judged to be like them or not."""

from dataclasses import dataclass, replace

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, freeze

NOVELTY, UNFAMILIAR = "novelty", "unfamiliar"  # the results' names
NOVELTY_REACH = 1e6  # rules may stop at the edge of the data, but here features count in full
DEAD_NOVELTY = 1000.0  # of a row of blanks, or a window in which a channel that always moved stands still
FAMILIARITY_ARRAYS = ("features", "means", "scales", "components", "centres")
RANGE_LIMIT_ARRAY = "novelty_range_limit"  # the graph's copy, which adapting can change
FEWEST_IN_A_MEAN = 3  # rows behind any point that a file holds, so that it gives no single one away
MOST_MODES = 8
_APART = 1.25  # limits from other centres; nearer strays are the tail of those
_MOST_STRAYS = 500


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Novelty is the distance to the nearest centre, over `limit`. A row is unfamiliar above 1.

    The components shrink the directions in which rows usually vary, which makes the distance Mahalanobis'.
    """

    features: Array  # those that are judged, in order
    means: Array  # for each of them, in scaled units
    scales: Array
    components: Array  # directions x features
    centres: Array  # classes and modes x features, after the shrinking
    limit: float
    range_limit: float  # besides, no feature that is read may be further than this outside its range

    def __post_init__(self) -> None:
        require(1e-9 < self.limit < 1e30 and 1e-9 < self.range_limit < 1e30, "a limit of novelty is invalid")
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

    def with_modes(self, z: Array, most: int = MOST_MODES, apart: float = _APART) -> "Familiarity":
        """With a centre for each rare state among these rows: several that lie together, well beyond the limit."""
        strays = self.whitened(z[self.novelty(z) > 1])
        strays, centres = strays[:: 1 + len(strays) // _MOST_STRAYS], list(self.centres)
        while len(strays) >= FEWEST_IN_A_MEAN and len(centres) < len(self.centres) + most:
            is_near = np.array([np.linalg.norm(strays - stray, axis=1) < self.limit for stray in strays])
            is_in_group = is_near[is_near.sum(axis=1).argmax()]
            together, strays = strays[is_in_group], strays[~is_in_group]
            if len(together) < FEWEST_IN_A_MEAN:
                break
            centre = together.mean(axis=0)
            if len(np.unique(together, axis=0)) < FEWEST_IN_A_MEAN:  # copies of one row: keep it only roughly
                grid = self.limit / np.sqrt(len(centre))
                centre = grid * (np.floor(centre / grid) + 0.5)
            distance = np.linalg.norm(centre - np.array(centres), axis=1).min()
            if distance > apart * self.limit and np.abs(centre).max() < np.finfo(np.float16).max:
                centres.append(centre)
        return replace(self, centres=np.array(centres))
