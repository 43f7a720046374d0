"""Adding rules: the leaves whose errors a threshold explains best are each split in two."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from tsk_edge.rulebase.antecedents import CRISP_SPREAD
from tsk_edge.training.sparse.problem import Problem
from tsk_edge.training.sparse.trees import CHUNK_NUMBERS, UNUSED_RULE, Trees

_SAMPLE_ROWS = 4000
_DRAWN_ROWS, _RANKS_TRIED = 64, [4, 12, 21, 31, 42, 51, 59]  # thresholds are tried at these ranks among drawn rows
_LEAST_ROWS = 4.0  # on either side of a split
_SLOPE_WORTH = 0.15  # of a change in slope beside one in level: there are many slopes, and so more luck among them
_MOST_SLOPES = 32
_SOFTNESS = 0.5  # a new spread, in typical distances of the leaf's rows from the threshold
_SOFTNESS_WITHOUT_TERMS = 0.15  # a rule's plain answer should be true of its rows, and not only far from its edges
_LOPSIDED, _LEAST_SPREAD = 10.0, 1e-7


class _Leaves(NamedTuple):
    """The rows on which each rule fires most. Every array starts with members x rules x rows."""

    x: Tensor
    white_x: Tensor
    firing: Tensor  # ... x 1, times the row's weight
    errors: Tensor  # ... x equations, times the firing, as are the curvatures
    curvatures: Tensor
    shares: Tensor  # how much each row still has to teach; they add up to 1


def _leaves(trees: Trees, problem: Problem, generator: torch.Generator) -> _Leaves:
    rows = problem.sample(_SAMPLE_ROWS, generator)
    x = problem.features.x[rows]
    firing = trees.firing(x) * problem.row_weights[:, None, rows]
    expected = problem.expected(trees.scores(x))
    # Leaves are rarely even in size. The noise picks among the rows of one that has more than fit.
    n_kept = min(len(rows), max(_DRAWN_ROWS, 3 * len(rows) // trees.n_rules))
    kept = (firing * (1 + 0.3 * torch.rand(firing.shape, generator=generator))).topk(n_kept, dim=2).indices
    firing, member = firing.gather(2, kept)[..., None], torch.arange(len(kept))[:, None, None]
    errors = (expected - problem.targets[rows].T).mT[member, kept] * firing
    curvatures = problem.curvature(expected).mT[member, kept] * firing
    shares = curvatures.sum(dim=3) + 1e-9
    strongest = trees.weights[..., :-1].square().sum(dim=(0, 1, 2)).argsort(descending=True)[:_MOST_SLOPES]
    white_x = x @ problem.features.whitening[:, strongest]
    return _Leaves(x[:, :-1][kept], white_x[kept], firing, errors, curvatures, shares / shares.sum(dim=2, keepdim=True))


def _thresholds_to_try(leaves: _Leaves, problem: Problem, generator: torch.Generator) -> Tensor:
    """Members x rules x tries x features."""
    drawn = torch.multinomial(leaves.shares.flatten(0, 1), _DRAWN_ROWS, replacement=True, generator=generator)
    drawn = drawn.view(*leaves.shares.shape[:2], _DRAWN_ROWS, 1)
    ranked = leaves.x.take_along_dim(drawn, dim=2).sort(dim=2).values[:, :, _RANKS_TRIED]
    tries = torch.cat([ranked, problem.features.below_a_gap.expand_as(ranked[:, :, :1])], dim=2)
    return torch.where(problem.features.is_flag, problem.features.least, tries)


def _gains(leaves: _Leaves, thresholds: Tensor, with_terms: bool) -> Tensor:
    """Members x rules x (tries x features): about how far the loss would fall, as in gradient boosting."""
    is_below = (leaves.x[:, :, :, None] <= thresholds[:, :, None]).flatten(3).mT.to(leaves.x.dtype)

    def by_side(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        below, both = is_below @ values, values.sum(dim=2, keepdim=True)
        return below, both - below, both

    directions = torch.ones_like(leaves.firing)
    if with_terms:
        centred = leaves.white_x - leaves.shares[:, :, None] @ leaves.white_x
        variances = leaves.shares[:, :, None] @ centred.square()
        directions = pad(centred * (_SLOPE_WORTH / (variances + 0.1)).sqrt(), (0, 1), value=1.0)
    gains = torch.zeros(is_below.shape[:3])
    n_equations = 1 + CHUNK_NUMBERS // (max(gains.numel(), leaves.shares.numel()) * directions.shape[3])
    for errors, curvatures in zip(
        leaves.errors.split(n_equations, 3), leaves.curvatures.split(n_equations, 3), strict=True
    ):
        pulls = errors[..., None] * directions[:, :, :, None]
        below, above, both = (
            (pull.unflatten(3, pulls.shape[3:]).square().sum(dim=4) / (curvature + 1)).sum(dim=3)
            for pull, curvature in zip(by_side(pulls.flatten(3)), by_side(curvatures), strict=True)
        )
        gains += below + above - both
    rows_below, rows_above, _ = by_side(leaves.firing)
    return torch.where(rows_below.minimum(rows_above)[..., 0] >= _LEAST_ROWS, gains, -1.0)


def _place(
    values: Tensor, shares: Tensor, last_below: Tensor, is_flag: Tensor, softness: float
) -> tuple[Tensor, Tensor]:
    """Thresholds, each midway between two of its leaf's `values`, and their spreads."""
    first_above = torch.where(values > last_below[..., None], values, torch.inf).amin(dim=2)
    gaps = (first_above - last_below).nan_to_num(posinf=1.0)
    thresholds = last_below + gaps / 2
    # The mean of square roots is a typical distance that a heavy tail does not sway.
    roots = (values - thresholds[..., None]).abs().sqrt()
    typical = (roots * shares).sum(dim=2).square()
    # In a column that spans decades, the rows on one side are all far nearer than that.
    for side in (shares * (values < thresholds[..., None]), shares * (values > thresholds[..., None])):
        on_this_side = ((roots * side).sum(dim=2) / side.sum(dim=2)).square()
        is_lopsided = (typical > _LOPSIDED * on_this_side) & (on_this_side > gaps)  # and not just tied, as zeros are
        typical = torch.where(is_lopsided, on_this_side, typical)
    return thresholds, torch.where(is_flag, CRISP_SPREAD * gaps, (softness * typical).clamp_min(_LEAST_SPREAD))


def split(trees: Trees, problem: Problem, n_new: int, max_conditions: int, generator: torch.Generator) -> Trees:
    """With `n_new` more rules. Both halves of a leaf start with its weights, so the scores barely move."""
    leaves = _leaves(trees, problem, generator)
    tried = _thresholds_to_try(leaves, problem, generator)
    gains = _gains(leaves, tried, with_terms=trees.has_terms)
    has_room = trees.sides.abs().sum(dim=2, keepdim=True) < max_conditions
    best_gains, best_tries = torch.where(has_room, gains, -1.0).max(dim=2)
    best_gains, parents = best_gains.topk(n_new, dim=1)
    member, is_useful = torch.arange(len(parents))[:, None], (best_gains > 0)[..., None]
    tries = best_tries[member, parents]
    features = tries % tried.shape[3]
    thresholds, spreads = _place(
        leaves.x[member, parents, :, features],
        leaves.shares[member, parents],
        tried.flatten(2)[member, parents, tries],
        problem.features.is_flag[features],
        _SOFTNESS if trees.has_terms else _SOFTNESS_WITHOUT_TERMS,
    )

    # A new condition replaces one on the same side of the same feature, which it would only repeat.
    sides = pad(trees.sides, (0, n_new))
    inherited = sides[member, parents]
    repeats = pad(trees.features[:, None] == features[..., None], (0, n_new)) & is_useful
    new_sides = pad(torch.eye(n_new), (trees.features.shape[1], 0)) * is_useful
    sides[member, parents] = torch.where(repeats & (inherited < 0), 0.0, inherited) - new_sides
    upper_halves = torch.where(repeats & (inherited > 0), 0.0, inherited) + new_sides

    def with_copies(by_rule: Tensor) -> Tensor:
        return torch.cat([by_rule, by_rule.take_along_dim(parents[:, None, :, None], dim=2)], dim=2)

    return Trees(
        features=torch.cat([trees.features, features], dim=1),
        thresholds=torch.cat([trees.thresholds, thresholds], dim=1),
        spreads=torch.cat([trees.spreads, spreads], dim=1),
        sides=torch.cat([sides, upper_halves], dim=1),
        log_priors=torch.cat([trees.log_priors, torch.where(is_useful, 0.0, UNUSED_RULE)], dim=1),
        weights=with_copies(trees.weights),
        has_term=with_copies(trees.has_term),
    )
