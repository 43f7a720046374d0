"""Fewer terms: each rule keeps those that best reproduce its scores on the rows where it fires."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from tsk_edge.training.sparse.problem import Problem
from tsk_edge.training.sparse.trees import Trees

_SAMPLE_ROWS = 3000
_LEAST_CURVATURE = 0.02  # rows that are already classified with certainty still count a little
_JITTER = 1e-3


def _local_moments(trees: Trees, problem: Problem, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The features' means and covariances, for each member and rule."""
    rows = problem.sample(_SAMPLE_ROWS, generator)
    x = problem.features.x[rows]
    curvature = problem.curvature(problem.expected(trees.scores(x))).sum(dim=1, keepdim=True)
    shares = trees.firing(x) * problem.row_weights[:, None, rows] * (curvature + _LEAST_CURVATURE)
    shares, x = shares / (shares.sum(dim=2, keepdim=True) + 1e-9), x[:, :-1]
    means = shares @ x
    covariances = []
    for share, mean in zip(shares.flatten(0, 1), means.flatten(0, 1), strict=True):
        covariances.append((x - mean).T @ ((x - mean) * share[:, None]))
    return means.double(), torch.stack(covariances).unflatten(0, means.shape[:2]).double() + _JITTER * torch.eye(
        x.shape[1]
    )


def _forward_selection(covariances: Tensor, cross: Tensor, n_terms: int) -> Tensor:
    """A mask of the features, each in turn the one that explains most of what the earlier ones left."""
    chosen = torch.zeros(cross.shape[:3], dtype=torch.bool)
    for _ in range(n_terms):
        variances = covariances.diagonal(dim1=2, dim2=3).clamp_min(1e-9)
        best = torch.where(chosen, -1.0, cross.square().sum(dim=3) / variances).argmax(dim=2, keepdim=True)
        column = covariances.take_along_dim(best[..., None], dim=3)
        explained = column / variances.gather(2, best)[..., None]
        cross = cross - explained * cross.take_along_dim(best[..., None], dim=2)
        covariances = covariances - explained * column.mT
        chosen.scatter_(2, best, True)
    return chosen


def prune(trees: Trees, problem: Problem, n_terms: int, generator: torch.Generator) -> Trees:
    means, covariances = _local_moments(trees, problem, generator)
    slopes = trees.weights[..., :-1].permute(0, 2, 3, 1).double()  # members x rules x features x equations
    cross = covariances @ slopes
    kept = _forward_selection(covariances, cross, n_terms).double()
    among_kept = covariances * kept[..., None] * kept[:, :, None] + torch.diag_embed(1 - kept)
    new_slopes = torch.linalg.solve(among_kept, cross * kept[..., None])
    biases = trees.weights[..., -1] + ((slopes - new_slopes) * means[..., None]).sum(dim=2).mT
    weights = torch.cat([new_slopes.permute(0, 3, 1, 2), biases[..., None]], dim=3)
    has_term = pad(kept, (0, 1), value=1.0)[:, None]
    return trees._replace(weights=weights.to(trees.weights), has_term=has_term.to(trees.weights))
