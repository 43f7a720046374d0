"""What the members learn from."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

_SAMPLE_ROWS = 5000
_WHITENING_FLOOR = 0.1  # directions with less variance than this are stretched no further
_GAP, _RARE = 0.4, 0.06  # shares of a range, and of the rows


class Features(NamedTuple):
    """Standardised, so that one penalty and one step size suit them all."""

    x: Tensor  # rows x (features + 1); the last column is 1, for the biases
    means: Tensor  # of the scaled features, as are the deviations
    deviations: Tensor
    least: Tensor  # of each standardised feature
    most: Tensor
    is_flag: Tensor  # whether it has just two values
    below_a_gap: Tensor  # where a rare regime would be split off; the greatest value if there is none
    whitening: Tensor  # (features + 1) squared; it undoes the features' correlations


def standardise(z: Tensor, generator: torch.Generator) -> Features:
    deviations, means = torch.std_mean(z, dim=0, correction=0)
    deviations = torch.where(deviations > 0, deviations, 1.0)
    x = torch.nn.functional.pad(z, (0, 1), value=1.0)
    standard = x[:, :-1].sub_(means).div_(deviations)
    sample = standard[torch.randperm(len(z), generator=generator)[:_SAMPLE_ROWS]].double()
    variances, directions = torch.linalg.eigh(sample.T @ sample / len(sample))
    stretch = ((1 + _WHITENING_FLOOR) / (variances.clamp_min(0) + _WHITENING_FLOOR)).sqrt()
    whitening = torch.block_diag((directions * stretch) @ directions.T, sample.new_ones(1, 1)).to(z.dtype)
    is_flag = ((z == 0) | (z == 1)).all(dim=0)
    least, most, ranked = standard.amin(dim=0), standard.amax(dim=0), sample.to(z.dtype).sort(dim=0).values
    widths, places = ranked.diff(dim=0, append=ranked[-1:]).max(dim=0, keepdim=True)
    is_rare = places.minimum(len(ranked) - places) < _RARE * len(ranked)
    below_a_gap = torch.where((widths > _GAP * (most - least)) & is_rare, ranked.gather(0, places), most)[0]
    return Features(x, means, deviations, least, most, is_flag, below_a_gap, whitening)


@dataclass(frozen=True)
class Problem:
    features: Features
    targets: Tensor  # rows x equations: one-hot, 0 or 1 for two classes, or standardised values
    classify: bool
    row_weights: Tensor  # members x rows; 0 for the rows that a member must not see
    penalties: Tensor  # for each member

    def expected(self, scores: Tensor) -> Tensor:
        """The targets that scores, members x equations x rows, stand for."""
        if not self.classify:
            return scores
        return scores.sigmoid() if self.targets.shape[1] == 1 else scores.softmax(dim=1)

    def curvature(self, expected: Tensor) -> Tensor:
        """The loss's second derivative along each score."""
        return expected * (1 - expected) if self.classify else torch.ones_like(expected)

    def members(self, chosen: slice) -> "Problem":
        return replace(self, row_weights=self.row_weights[chosen], penalties=self.penalties[chosen])

    def sample(self, most_rows: int, generator: torch.Generator) -> Tensor:
        return torch.randperm(len(self.targets), generator=generator)[:most_rows]
