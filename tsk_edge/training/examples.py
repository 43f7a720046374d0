"""Rows as training sees them."""

from typing import NamedTuple

from torch import Tensor


class Examples(NamedTuple):
    z: Tensor  # rows x scaled features
    targets: Tensor  # rows x outputs
    row_weights: Tensor  # rows x 1, with mean 1

    def take(self, rows: slice | Tensor) -> "Examples":
        return Examples(self.z[rows], self.targets[rows], self.row_weights[rows])
