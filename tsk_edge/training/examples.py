"""Rows as training sees them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tsk_edge.rulebase.arrays import Array


class Examples(NamedTuple):
    z: Tensor  # rows x scaled features
    targets: Tensor  # rows x outputs
    row_weights: Tensor  # rows x 1, with mean 1

    def take(self, rows: slice | Tensor) -> "Examples":
        if isinstance(rows, slice):
            return Examples(*(part[rows] for part in self))
        rows = rows.to(self.z.device)
        return Examples(*(part.index_select(0, rows) for part in self))  # several times faster than part[rows]

    def with_features(self, features: Array) -> "Examples":
        return self._replace(z=self.z[:, features])

    def sample(self, most: int, rng: np.random.Generator) -> "Examples":
        """Rows evenly along the classes or the target, so that each keeps its share."""
        if len(self.z) <= most:
            return self
        targets = self.targets.numpy(force=True)
        order = np.lexsort([rng.random(len(targets)), *targets.T])
        sample = self.take(torch.from_numpy(order[np.linspace(0, len(order) - 1, most).round().astype(int)]))
        return sample._replace(row_weights=sample.row_weights / sample.row_weights.mean())

    def merged(self, originals: Tensor) -> "Examples":
        """Rows with one number in `originals` become one row, with their mean target and all their weight."""
        n_distinct = int(originals.max()) + 1
        if n_distinct == len(originals):
            return self
        row_weights = self.row_weights.new_zeros(n_distinct, 1).index_add_(0, originals, self.row_weights)
        targets = self.targets.new_zeros(n_distinct, self.targets.shape[1])
        targets.index_add_(0, originals, self.targets * self.row_weights)
        z = self.z.new_empty(n_distinct, self.z.shape[1]).index_copy_(0, originals, self.z)
        return Examples(z, targets / row_weights, row_weights / row_weights.mean())
