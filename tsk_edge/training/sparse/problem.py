"""What the members learn from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

_SAMPLE_ROWS = 5000
_WHITENING_FLOOR = 0.4  # directions with less variance than this are stretched no further
_GAP, _RARE = 0.4, 0.06  # shares of a range, and of the rows


@dataclass(frozen=True, eq=False)
class Features:
    """Standardised, so that one penalty and one step size suit them all."""

    x: Tensor  # rows x features
    columns: Tensor  # which of the rule base's features these are
    means: Tensor  # of the scaled features, as are the deviations
    deviations: Tensor
    least: Tensor  # of each standardised feature
    most: Tensor
    is_flag: Tensor  # whether it has just two values
    below_a_gap: Tensor  # where a rare regime would be split off; the greatest value if there is none
    signs: Tensor | None = None  # of the monotone effects: 1, -1, or 0 for a free feature. None if all are free

    @cached_property
    def whitening(self) -> Tensor:
        """Features squared. It undoes their correlations."""
        sample = self.x[:: 1 + len(self.x) // _SAMPLE_ROWS].double()
        variances, directions = torch.linalg.eigh(sample.T @ sample / len(sample))
        stretch = ((1 + _WHITENING_FLOOR) / (variances.clamp_min(0) + _WHITENING_FLOOR)).sqrt()
        return ((directions * stretch) @ directions.T).to(self.x.dtype)

    def of(self, z: Tensor) -> Tensor:
        """Other scaled rows, as `x` holds its own."""
        return (z[:, self.columns] - self.means) / self.deviations


def standardise(z: Tensor, columns: Tensor, generator: torch.Generator) -> Features:
    x = z[:, columns]
    is_flag = ((x == 0) | (x == 1)).all(dim=0)
    deviations, means = torch.std_mean(x, dim=0, correction=0)
    deviations = torch.where(deviations > 0, deviations, 1.0)
    x.sub_(means).div_(deviations)
    sample = x[torch.randperm(len(z), generator=generator)[:_SAMPLE_ROWS]]
    least, most, ranked = x.amin(dim=0), x.amax(dim=0), sample.sort(dim=0).values
    widths, places = ranked.diff(dim=0, append=ranked[-1:]).max(dim=0, keepdim=True)
    is_rare = places.minimum(len(ranked) - places) < _RARE * len(ranked)
    below_a_gap = torch.where((widths > _GAP * (most - least)) & is_rare, ranked.gather(0, places), most)[0]
    return Features(x, columns, means, deviations, least, most, is_flag, below_a_gap)


def evenly_drawn(totals: Tensor, n_draws: int, generator: torch.Generator) -> Tensor:
    """Systematic sampling along the last axis of cumulative weights: each place comes up as often as it is due."""
    starts = torch.rand(*totals.shape[:-1], 1, generator=generator, dtype=totals.dtype)
    points = (torch.arange(n_draws) + starts) / n_draws * totals[..., -1:]
    # Unlike torch's, NumPy's search gains from points that are in order.
    places = np.stack(list(map(np.searchsorted, np.atleast_2d(totals.numpy()), np.atleast_2d(points.numpy()))))
    return torch.from_numpy(places).view_as(points).clamp_max_(totals.shape[-1] - 1)


def shuffled(rows: Tensor, generator: torch.Generator) -> Tensor:
    return torch.from_numpy(rows.numpy().take(torch.randperm(rows.shape[1], generator=generator).numpy(), axis=1))


def expected(scores: Tensor, classify: bool) -> Tensor:
    """The targets that scores, members x equations x rows, stand for."""
    if not classify:
        return scores
    return scores.sigmoid() if scores.shape[1] == 1 else scores.softmax(dim=1)


def scores_for(means: Tensor, classify: bool) -> Tensor:
    """The constant scores that answer with these mean targets, whose last axis is the equations."""
    if not classify:
        return means
    shares = means.clamp(1e-4, 1 - 1e-4)
    return shares.logit() if shares.shape[-1] == 1 else shares.log()


@dataclass(frozen=True)
class Problem:
    features: Features
    targets: Tensor  # rows x equations: each class's probability, only the second's of two, or standardised values
    classify: bool
    row_weights: Tensor  # members x rows; 0 for the rows that a member must not see
    penalties: Tensor  # for each member
    least_rows: float = 4.0  # of those weights, on either side of a split

    @cached_property
    def _totals(self) -> Tensor:
        return self.row_weights.cumsum(dim=1, dtype=torch.float64)

    @cached_property
    def n_rows(self) -> Tensor:
        """How much evidence each member has."""
        return self._totals[:, -1].to(self.targets.dtype)

    @cached_property
    def n_seen(self) -> int:
        """The most rows that any member sees."""
        return int(self.row_weights.count_nonzero(dim=1).max())

    def draw(self, n_rows: int, generator: torch.Generator) -> Tensor:
        """Members x row numbers, by their weights."""
        return shuffled(evenly_drawn(self._totals, n_rows, generator), generator)

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Members x rows x features, and members x equations x rows."""
        x, targets = (table.numpy().take(rows.numpy(), axis=0) for table in (self.features.x, self.targets))
        return torch.from_numpy(x), torch.from_numpy(targets).mT

    def sample(self, most_rows: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """A batch that stands for all rows. Few rows are drawn several times, so that their weights come out right."""
        return self.batch(self.draw(min(most_rows, 4 * self.n_seen), generator))

    def expected(self, scores: Tensor) -> Tensor:
        return expected(scores, self.classify)

    def errors(self, scores: Tensor, targets: Tensor) -> Tensor:
        """Each member's sum of squared errors."""
        return (self.expected(scores) - targets).square().sum(dim=(1, 2))

    def curvature(self, answers: Tensor) -> Tensor:
        """The loss's second derivative along each score."""
        return answers * (1 - answers) if self.classify else torch.ones_like(answers)

    def members(self, chosen: slice) -> "Problem":
        return replace(self, row_weights=self.row_weights[chosen], penalties=self.penalties[chosen])
