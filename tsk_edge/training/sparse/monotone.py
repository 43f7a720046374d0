"""Keeps trees monotone while they are tuned. rulebase/monotone.py has the conditions, and why they suffice."""

import torch
from torch import Tensor

from tsk_edge.training.sparse.trees import Trees


class Constraint:
    """For trees whose splits stay as they are."""

    def __init__(self, trees: Trees, signs: Tensor) -> None:
        self.signs = signs
        sides = trees.sides * signs[trees.features][:, None]
        is_under = (sides < 0).to(sides) @ (sides > 0).to(sides).mT > 0
        # Members x 1 x rules x rules: 0 where the first one's level must not exceed the second one's.
        self.freedom = torch.where(is_under | torch.eye(sides.shape[1], dtype=torch.bool), 0.0, torch.inf)[:, None]

    def levels(self, levels: Tensor) -> Tensor:
        """Each goes midway between the highest that it must not be below, and the lowest that it must not be above."""
        floors = (levels[..., :, None] - self.freedom).amax(dim=2)
        ceilings = (levels[..., None, :] + self.freedom).amin(dim=3)
        return (floors + ceilings) / 2

    def slopes(self, slopes: Tensor) -> Tensor:
        return slopes * (slopes * self.signs >= 0)

    def met(self, trees: Trees) -> Trees:
        return trees._replace(levels=self.levels(trees.levels), slopes=self.slopes(trees.slopes))
