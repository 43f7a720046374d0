"""What is normal, as a few modes. It is all of an anomaly detector, and the unfamiliar flag of any other model."""

from dataclasses import dataclass, fields, replace

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, freeze, freeze_floats, row_chunks
from tsk_edge.rulebase.whitening import Directions, Links

NOVELTY, UNFAMILIAR = "novelty", "unfamiliar"  # the results' names
NOVELTY_REACH = 1e6  # rules may stop at the edge of the data, but here features count in full
DEAD_NOVELTY = 1000.0  # of a row of blanks, or a window in which a channel that always moved stands still
NO_LIMIT = 1e12  # the spread of a feature that an edited rule says nothing about
MODE_ARRAYS = ("centres", "spreads", "floors")
RANGE_LIMIT_ARRAY = "novelty_range_limit"  # the graph's copy, which adapting can change
FEWEST_IN_A_MEAN = 3  # rows behind any point that a file holds, so that it gives no single one away
RAREST_STATE = 0.04  # of the rows. Fewer that lie far from the others are not taken for normal


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A row's squared score in a mode is that mode's floor, plus the squares of its residuals' distances in spreads.

    Its novelty is its least score in any mode, and it is unfamiliar above 1. So the modes are the Gaussians of a
    mixture, and a score is Mahalanobis' distance over a limit.
    """

    features: Array  # those that are judged
    whitening: Links | Directions  # from those to their residuals
    centres: Array  # modes x features
    spreads: Array  # like centres, or 1 x 1 for one spread throughout
    floors: Array  # for each mode, or one for all: above 0 for one at the fringe of the others
    range_limit: float | None = None  # besides, no feature that is read may be further than this outside its range

    def __post_init__(self) -> None:
        require(self.range_limit is None or 1e-9 < self.range_limit < 1e30, "a limit of novelty is invalid")
        shape = len(self.centres), self.whitening.n_features
        freeze(self, "features", np.int64, shape[1:])
        is_valid = self.features.min() >= 0 and len(np.unique(self.features)) == len(self.features)
        require(is_valid, "the features of novelty are invalid")
        freeze_floats(self, "centres", shape)
        freeze_floats(self, "spreads", (1, 1) if np.size(self.spreads) == 1 else shape)
        freeze_floats(self, "floors", (1,) if np.size(self.floors) == 1 else shape[:1])
        require(float(self.spreads.min()) > 1e-9 and self.floors.min() >= 0, "a spread or a floor of a mode is invalid")
        require(float(np.abs(self.centres).max()) <= 1e9, "the centre of a mode is out of bounds")

    @property
    def n_modes(self) -> int:
        return len(self.centres)

    @property
    def room(self) -> Array:
        """Modes x features: how far from its centre one residual may lie, if all others are at theirs."""
        left = np.sqrt(1 - self.floors.astype(float))[:, None]
        return np.broadcast_to(left * self.spreads, self.centres.shape)

    @property
    def arrays(self) -> dict[str, Array]:
        """All but the features, by name. The last axis is theirs, but for the floors and the links."""
        whitening = {field.name: getattr(self.whitening, field.name) for field in fields(self.whitening)}
        return whitening | {name: getattr(self, name) for name in MODE_ARRAYS}

    @classmethod
    def from_arrays(cls, features: Array, arrays: dict[str, Array], range_limit: float | None) -> "Familiarity":
        kind = Directions if "components" in arrays else Links
        whitening = kind(*(arrays[field.name] for field in fields(kind)))
        return cls(features, whitening, arrays["centres"], arrays["spreads"], arrays["floors"], range_limit)

    def narrowed(self, dtype: type) -> "Familiarity":
        """With no number held in more bytes than this type has."""
        arrays = self.arrays
        for name, values in arrays.items():
            if values.dtype.kind == "f" and values.itemsize > np.dtype(dtype).itemsize:
                arrays[name] = values.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
        return self.from_arrays(self.features, arrays, self.range_limit)

    def with_limit(self, limit: float) -> "Familiarity":
        """What had this novelty then has 1."""
        spreads, floors = self.spreads.astype(float) * limit, self.floors.astype(float) / limit**2
        return replace(self, spreads=spreads.astype(self.spreads.dtype), floors=floors.astype(self.floors.dtype))

    def residuals(self, z: Array) -> Array:
        return self.whitening.residuals(z[:, self.features])

    def squares_of_residuals(self, residuals: Array) -> Array:
        """Rows x modes."""
        squares = np.empty((len(residuals), self.n_modes))
        for rows in row_chunks(len(residuals), self.centres.size, 1 << 16):
            distances = (residuals[rows, None] - self.centres) / self.spreads
            squares[rows] = np.einsum("nmf,nmf->nm", distances, distances)
        return squares + self.floors

    def squares(self, z: Array) -> Array:
        """Rows x modes: the squared scores of scaled rows."""
        return self.squares_of_residuals(self.residuals(z))

    def novelty(self, z: Array) -> Array:
        return np.sqrt(self.squares(z).min(axis=1))

    def pick(self, modes: Array) -> "Familiarity":
        spreads = self.spreads if self.spreads.size == 1 else self.spreads[modes]
        floors = self.floors if self.floors.size == 1 else self.floors[modes]
        return replace(self, centres=self.centres[modes], spreads=spreads, floors=floors)

    def joined(self, others: "Familiarity") -> "Familiarity":
        """With their modes after its own. The graphs of format version 2 know only the one spread."""
        both = self, others
        centres = np.vstack([each.centres for each in both]).astype(self.centres.dtype)
        if isinstance(self.whitening, Directions):
            return replace(self, centres=centres)
        spreads = np.vstack([np.broadcast_to(each.spreads, each.centres.shape) for each in both])
        floors = np.concatenate([np.broadcast_to(each.floors, each.n_modes) for each in both])
        floors = (floors if floors.any() else floors[:1]).astype(self.floors.dtype)
        return replace(self, centres=centres, spreads=spreads.astype(self.spreads.dtype), floors=floors)


def anonymous_mean(rows: Array, grid: Array, mean: Array | None = None) -> Array:
    """Where they are copies of a row or two, it is only the middle of their cell in this grid."""
    mean = rows.mean(axis=0) if mean is None else mean
    return mean if has_enough_rows(rows) else grid * (np.floor(mean / grid) + 0.5)


def has_enough_rows(rows: Array) -> bool:
    """Whether so many of them differ that their mean gives none away."""
    for _ in range(FEWEST_IN_A_MEAN - 1):
        rows = rows[(rows != rows[:1]).any(axis=1)]
    return len(rows) > 0
