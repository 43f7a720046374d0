"""Where rules start: on a grid, at the centres of clusters, or at the means of a few neighbouring rows.

A rule's centre is stored in every file, so none may be a training row.
"""

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor

from tsk_edge.errors import without_warnings
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN
from tsk_edge.rulebase.simplify import snap_centres
from tsk_edge.training.examples import Examples

_MAX_ROUNDS = 300
_SETTLED = 1e-5
_SAME_POINT = 1e-3
_ON_A_ROW = 0.3  # its distance from the nearest row, over that from the third
_ALONE = 0.25  # that distance, over the mean one from all rows
_NEAREST = 32  # among which a few that are no copies of each other are looked for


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


def _small_groups(z: Array, rows: Array) -> list[Array]:
    """The row furthest from the others takes its nearest ones, again and again. The last group takes what is left."""
    groups, from_middle = [], np.linalg.norm(z - z[rows].mean(axis=0), axis=1)
    while len(rows) >= 2 * FEWEST_IN_A_MEAN:
        furthest = z[rows[from_middle[rows].argmax()]]
        group, rows = np.split(rows[np.linalg.norm(z[rows] - furthest, axis=1).argsort()], [FEWEST_IN_A_MEAN])
        groups.append(group)
    return [*groups, rows]


def group_means(train: Examples, classify: bool) -> Examples:
    """One row for each few neighbours of one class. Tiny classes join the largest."""
    _, distinct = np.unique(train.z.numpy(force=True), axis=0, return_index=True)
    train = train.take(torch.from_numpy(np.sort(distinct)))
    z = train.z.numpy(force=True)
    classes = train.targets.argmax(dim=1).numpy(force=True) if classify else np.zeros(len(z), int)
    counts = np.bincount(classes)
    classes[counts[classes] < FEWEST_IN_A_MEAN] = counts.argmax()
    groups = [group for label in np.unique(classes) for group in _small_groups(z, np.flatnonzero(classes == label))]
    return Examples(*(torch.stack([part[group].mean(dim=0) for group in groups]) for part in train))


def off_the_rows(centres: Tensor, points: Tensor) -> Tensor:
    """Sets x clusters x features, for sets x points x features. A cluster of one point moves to the mean of a few."""
    all_distances = torch.cdist(centres, points)
    distances, nearest = all_distances.topk(min(_NEAREST, points.shape[1]), largest=False)
    is_no_copy = distances.diff(dim=2, prepend=distances[..., :1] - 1) > 1e-4 * distances[..., -1:]
    is_taken = is_no_copy & (is_no_copy.cumsum(dim=2) <= FEWEST_IN_A_MEAN)
    to_third = (distances * is_taken).amax(dim=2)
    # In a crowd, any point is near some row, and that tells nothing.
    is_on_a_row = (distances[..., 0] < _ON_A_ROW * to_third) & (to_third > _ALONE * all_distances.mean(dim=2))
    centres = centres.clone()
    for one, cluster in is_on_a_row.nonzero().tolist():
        centres[one, cluster] = points[one, nearest[one, cluster, is_taken[one, cluster]]].mean(dim=0)
    return centres
