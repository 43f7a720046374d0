"""Where sets start: a grid, k-means, and fuzzy C-means for many small data sets at once."""

import numpy as np
import torch
from sklearn.cluster import KMeans

from tsk_edge.errors import without_warnings
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import snap_centres
from tsk_edge.training.microaggregation import off_the_rows

_MAX_ROUNDS = 300
_SETTLED = 1e-5
_SAME_POINT = 1e-3


def grid_centres(n_sets: int, n_features: int) -> Array:
    """Sets x features, evenly from 0 to 1."""
    grid = np.linspace(0, 1, n_sets) if n_sets > 1 else np.array([0.5])
    return np.repeat(grid[:, None], n_features, axis=1)


def k_means(points: Array, n_clusters: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The centres, and each point's cluster."""
    with without_warnings():  # fewer distinct points than clusters
        found = KMeans(n_clusters, n_init=3, random_state=int(rng.integers(2**31))).fit(points)
    centres = off_the_rows(torch.from_numpy(found.cluster_centers_)[None], torch.from_numpy(points)[None])
    return centres[0].numpy(), found.labels_


def fuzzy_c_means(points: Array, n_clusters: int, m: float, rng: np.random.Generator) -> Array:
    """The centres, sets x clusters x features, of each of sets x points x features."""
    data = torch.tensor(points, dtype=torch.float32)
    mean = data.mean(dim=1, keepdim=True)
    data = all_data = data - mean  # so that distances from dot products do not cancel
    lengths = data.square().sum(dim=2)[:, None]
    start = rng.dirichlet(np.ones(n_clusters), points.shape[:2]).transpose(0, 2, 1)
    pull = (m * torch.tensor(start, dtype=torch.float32).clamp_min(1e-30).log()).softmax(dim=2)
    centres = pull @ data
    all_centres, active = centres.clone(), torch.arange(len(data))
    for _ in range(_MAX_ROUNDS):
        distances = torch.baddbmm(lengths + centres.square().sum(dim=2, keepdim=True), centres, data.mT, alpha=-2)
        log_membership = (distances.clamp_min(1e-12).log() / (1 - m)).log_softmax(dim=1)
        pull = (m * log_membership).softmax(dim=2)
        previous, centres = centres, pull @ data
        all_centres[active] = centres
        moving = (centres - previous).abs().amax(dim=(1, 2)) > _SETTLED
        if not moving.any():
            break
        if moving.float().mean() < 0.7:  # a few slow sets should not keep all the others going
            data, lengths, centres, active = data[moving], lengths[moving], centres[moving], active[moving]
    return snap_centres((off_the_rows(all_centres, all_data) + mean).numpy(), _SAME_POINT)
