"""Rows that could have been in the table.

A made-up row is a list of donors: for each column, the number of the real row whose cell it takes. So it holds only
values that do occur, whether they are words, whole numbers, zeros or blanks.
"""

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from tsk_edge.training.sparse.problem import evenly_drawn

_NEIGHBOURS, _SEARCHED_ROWS = 16, 3000
_JITTER = 0.5  # of the step to another neighbour
_NORMAL_DECILES = 2.56  # deviations from the first to the last


class Evener:
    """Scales features so that no heavy tail rules a distance or a network."""

    def __init__(self, z: Tensor) -> None:
        low, self.middles, high = z[:: 1 + len(z) // _SEARCHED_ROWS].quantile(torch.tensor([0.1, 0.5, 0.9]), dim=0)
        self.widths = 1.5 * torch.where(high > low, (high - low) / _NORMAL_DECILES, z.std(dim=0, correction=0) + 1e-9)
        deviations, self.means = torch.std_mean(((z - self.middles) / self.widths).asinh(), dim=0, correction=0)
        self.deviations = deviations + 1e-6

    def __call__(self, z: Tensor) -> Tensor:
        return (((z - self.middles) / self.widths).asinh() - self.means) / self.deviations


def _neighbours(z: Tensor, rows: Tensor, generator: torch.Generator) -> Tensor:
    """Two for each of these rows, drawn from its nearest."""
    even, searched = Evener(z)(z), torch.randperm(len(z), generator=generator)[:_SEARCHED_ROWS]
    distinct, places = rows.unique(return_inverse=True)
    n_nearest = min(_NEIGHBOURS + 1, len(z))  # the row itself is mostly one of them
    nearest = [
        torch.cdist(even[part], even[searched]).topk(n_nearest, largest=False).indices for part in distinct.split(1000)
    ]
    picks = torch.randint(1, n_nearest, (2, len(rows)), generator=generator)
    return searched[torch.cat(nearest)[places, picks]]


def make_up(z: Tensor, sources: Tensor, row_weights: Tensor, n_rows: int, generator: torch.Generator) -> Tensor:
    """Rows x columns of donors. Each lies between a real row and a neighbour, by rank and with some jitter.

    `sources` has each feature's column. A column with several features, such as a category, has no ranks: it is
    taken whole from one of the two rows.
    """
    rows = evenly_drawn(row_weights.cumsum(0, dtype=torch.float64), n_rows, generator)
    partners, others = _neighbours(z, rows, generator)
    steps = 0.5 * torch.rand(n_rows, 1, generator=generator)
    _, first_features, n_features = np.unique(sources, return_index=True, return_counts=True)
    order = z[:, first_features].argsort(dim=0, stable=True)
    ranks = torch.from_numpy(rankdata(z[:, first_features], axis=0) - 1).float()  # ties share their mean rank
    jitter = _JITTER * torch.randn(n_rows, len(n_features), generator=generator) * (ranks[others] - ranks[rows])
    between = ranks[rows].lerp(ranks[partners], steps) + jitter
    by_rank = order.gather(0, between.round().clamp(0, len(z) - 1).long())
    whole = torch.where(torch.rand(by_rank.shape, generator=generator) < steps, partners[:, None], rows[:, None])
    return torch.where(torch.from_numpy(n_features > 1), whole, by_rank)
