"""A rule's centre is stored in every file, so none may be a training row. Each is the mean of several."""

import numpy as np
import torch
from torch import Tensor

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN
from tsk_edge.training.examples import Examples

_ON_A_ROW = 0.3  # its distance from the nearest row, over that from the third
_ALONE = 0.25  # that distance, over the mean one from all rows
_NEAREST = 32  # among which a few that are no copies of each other are looked for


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
