"""Fewer terms and rules. Each rule keeps the terms that best reproduce its scores on the rows where it fires."""

import torch
from torch import Tensor

from tsk_edge.training.sparse.problem import Problem, expected
from tsk_edge.training.sparse.trees import UNUSED, Trees

_SAMPLE_ROWS = 3000
_LEAST_CURVATURE = 0.02  # rows that are already classified with certainty still count a little
_JITTER = 1e-3
_JUDGED_ROWS = 20_000


def _local_moments(trees: Trees, problem: Problem, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The features' means and covariances, for each member and each rule with terms."""
    x, _ = problem.sample(_SAMPLE_ROWS, generator)
    curvature = problem.curvature(problem.expected(trees.scores(x))).sum(dim=1, keepdim=True)
    shares = trees.strengths(x)[:, : trees.n_sloped] * (curvature + _LEAST_CURVATURE)
    shares = shares / (shares.sum(dim=2, keepdim=True) + 1e-9)
    means, covariances = shares @ x, []
    for rule in range(trees.n_sloped):
        centred = x - means[:, rule, None]
        covariances.append(centred.mT @ (centred * shares[:, rule, :, None]))
    return means.double(), torch.stack(covariances, dim=1).double() + _JITTER * torch.eye(x.shape[2])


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
    slopes = trees.slopes.permute(0, 2, 3, 1).double()  # members x rules x features x equations
    cross = covariances @ slopes
    kept = _forward_selection(covariances, cross, n_terms).double()
    among_kept = covariances * kept[..., None] * kept[:, :, None] + torch.diag_embed(1 - kept)
    new_slopes = torch.linalg.solve(among_kept, cross * kept[..., None])
    levels = trees.levels.clone()
    levels[..., : trees.n_sloped] += ((slopes - new_slopes) * means[..., None]).sum(dim=2).mT
    new_slopes = new_slopes.permute(0, 3, 1, 2).to(levels).contiguous()
    return trees._replace(levels=levels, slopes=new_slopes, has_term=kept[:, None].to(levels))


def _without(trees: Trees, rule: int) -> Trees:
    """The other side of its last split takes over."""
    sides, tree_of_rule = trees.sides.clone(), trees.tree_of_rule.clone()
    sides[0, :, sides[0, rule].nonzero().max()], sides[0, rule], tree_of_rule[0, rule] = 0, 0, UNUSED
    return trees._replace(sides=sides, tree_of_rule=tree_of_rule)


def without_needless_rules(trees: Trees, x: Tensor, classify: bool, harmless: float) -> Trees:
    """The first member, less each leaf without which the squared changes in the answers to x stay below `harmless`."""
    trees, every = trees.members(slice(0, 1)), 1 + len(x) // _JUDGED_ROWS
    x, harmless = x[::every], harmless / every
    strengths, answers = trees.strengths(x[None])[0], expected(trees.scores(x[None]), classify)
    for rule in strengths.sum(dim=1).argsort().tolist():
        if trees.sides[0, rule].any():
            shorter, rows = _without(trees, rule), (strengths[rule] > 1e-4).nonzero()[:, 0]
            changed = expected(shorter.scores(x[None, rows]), classify)
            if (changed - answers[..., rows]).square().sum() <= harmless:
                trees, answers[..., rows] = shorter, changed
                strengths[:, rows] = trees.strengths(x[None, rows])[0]
    return trees
