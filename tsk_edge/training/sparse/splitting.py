"""Adding rules: where a threshold explains the errors best, a leaf is split in two or a new tree is started."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from tsk_edge.rulebase.antecedents import CRISP_SPREAD
from tsk_edge.training.sparse.plan import Plan
from tsk_edge.training.sparse.problem import Problem, evenly_drawn
from tsk_edge.training.sparse.trees import CHUNK_NUMBERS, UNUSED, Trees

_DRAWS, _LEAST_LEAF_ROWS, _MOST_LEAF_ROWS = 2, 96, 6000  # all leaves together draw that many times the sample
_TRIES, _FEWEST_TRIES, _MOST_TRIES = 128, 7, 31  # thresholds for all of a leaf's features, and for each
_FINER_TRIES = 48
_SLOPE_WORTH = 0.15  # of a change in slope beside one in level: there are many slopes, and so more luck among them
_MOST_SLOPES = 32
_WORTHWHILE = 0.08  # of the best gain. The halves of that split may well do better than a poorer one
_MOST_NEW_TREES = 8  # in a stage
_NEW_TREE_WORTH, _OVERLAP = 0.5, 0.8  # it takes two rules, and each further one explains some of the same errors
# Of a new ramp, in typical distances of the leaf's rows from the threshold. A lone rule's plain answer should be true
# of its rows, and not only far from its edges.
_WIDTH_WITH_TERMS, _WIDTH_IN_A_SUM, _PLAIN_WIDTH = 2.0, 1.2, 0.4
_LOPSIDED, _LEAST_WIDTH = 10.0, 4e-7


class Split(NamedTuple):
    gain: float
    feature: int
    threshold: float
    width: float
    rule: int | None = None  # None starts a new tree


class _Leaves(NamedTuple):
    """Rows drawn from each leaf, more often where there is more to learn. Every array starts with leaves x rows."""

    x: Tensor
    counts: Tensor  # ... x 1: how many of the leaf's rows each stands for
    errors: Tensor  # ... x equations, times the counts, as are the curvatures
    curvatures: Tensor
    shares: Tensor  # of the leaf's curvature


def _thresholds_to_try(leaves: _Leaves, problem: Problem) -> Tensor:
    """Leaves x tries x features."""
    n_tries = min(max(_TRIES // leaves.x.shape[2], _FEWEST_TRIES), _MOST_TRIES)
    ranked = leaves.x[:, :: 1 + leaves.x.shape[1] // (8 * n_tries)].sort(dim=1).values
    ranks = ((torch.arange(n_tries) + 0.5) / n_tries * ranked.shape[1]).long()
    tries = torch.cat([ranked[:, ranks], problem.features.below_a_gap.expand_as(ranked[:, :1])], dim=1)
    return torch.where(problem.features.is_flag, problem.features.least, tries)


def _finer_thresholds(values: Tensor, coarse: Tensor, n_tries: int) -> Tensor:
    """Leaves x tries x 1: the coarse one, and others among the leaf's `values` up to the tries on either side of it."""
    ranked, reach = values.sort(dim=1).values, values.shape[1] / n_tries
    ranks = torch.searchsorted(ranked, coarse[:, None].contiguous()) + torch.linspace(-reach, reach, _FINER_TRIES)
    return torch.cat([coarse[:, None], ranked.gather(1, ranks.long().clamp(0, values.shape[1] - 1))], dim=1)[..., None]


def _pulls(leaves: _Leaves, whitening: Tensor) -> Tensor:
    """Leaves x rows x equations x directions: the gradient along each slope that counts, and then along the level."""
    white_x = leaves.x @ whitening
    centred = white_x - leaves.shares[:, None] @ white_x
    variances = leaves.shares[:, None] @ centred.square()
    directions = pad(centred * (_SLOPE_WORTH / (variances + 0.1)).sqrt(), (0, 1), value=1.0)
    return leaves.errors[..., None] * directions[:, :, None]


def _gains(leaves: _Leaves, pulls: Tensor, thresholds: Tensor, least_rows: float, signs: Tensor | None) -> Tensor:
    """Like the thresholds: about how far the loss would fall, as in gradient boosting.

    `signs` are those of the thresholds' features. A level that would have to go against its sign gains nothing.
    """
    is_below = leaves.x.new_empty(*thresholds.shape, leaves.x.shape[1])  # as numbers, for the products below
    is_below = torch.le(leaves.x.mT.contiguous()[:, None], thresholds[..., None], out=is_below).flatten(1, 2)

    def by_side(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        below, both = is_below @ values, values.sum(dim=1, keepdim=True)
        return below, both - below, both

    sided_pulls = [pull.unflatten(2, pulls.shape[2:]) for pull in by_side(pulls.flatten(2))]
    curvatures = [curvature + 1 for curvature in by_side(leaves.curvatures)]
    below, above, both = (
        pull.square().sum(dim=3) / curvature for pull, curvature in zip(sided_pulls, curvatures, strict=True)
    )
    if signs is not None:
        rises = sided_pulls[0][..., -1] / curvatures[0] - sided_pulls[1][..., -1] / curvatures[1]
        is_allowed = rises * signs.expand_as(thresholds).flatten(1)[..., None] >= 0
        below, above, both = below * is_allowed, above * is_allowed, both * is_allowed
    below, above, both = below.sum(dim=2), above.sum(dim=2), both.sum(dim=2)
    rows_below, rows_above, _ = by_side(leaves.counts)
    has_rows = rows_below.minimum(rows_above)[..., 0] >= least_rows
    return torch.where(has_rows, below + above - both, -1.0).view_as(thresholds)


def _ramps(values: Tensor, shares: Tensor, last_below: Tensor, is_flag: Tensor, width: float) -> tuple[Tensor, Tensor]:
    """Thresholds, each midway between two of its leaf's `values`, and their widths."""
    first_above = torch.where(values > last_below[:, None], values, torch.inf).amin(dim=1)
    gaps = (first_above - last_below).nan_to_num(posinf=1.0)
    thresholds = last_below + gaps / 2
    # The mean of square roots is a typical distance that a heavy tail does not sway.
    roots = (values - thresholds[:, None]).abs().sqrt()
    typical = (roots * shares).sum(dim=1).square()
    # In a column that spans decades, the rows on one side are all far nearer than that.
    for side in (shares * (values < thresholds[:, None]), shares * (values > thresholds[:, None])):
        on_this_side = ((roots * side).sum(dim=1) / side.sum(dim=1)).square()
        is_lopsided = (typical > _LOPSIDED * on_this_side) & (on_this_side > gaps)  # and not just tied, as zeros are
        typical = torch.where(is_lopsided, on_this_side, typical)
    return thresholds, torch.where(is_flag, CRISP_SPREAD * gaps, (width * typical).clamp_min(_LEAST_WIDTH))


def _best_splits(
    leaves: _Leaves, problem: Problem, plan: Plan, whitening: Tensor, n_best: int, n_skipped: int
) -> list[Tensor]:
    """The gains, features, thresholds and widths of each leaf's best splits, which are on different features."""
    tried, pulls = _thresholds_to_try(leaves, problem), _pulls(leaves, whitening)
    signs = problem.features.signs
    gains, tries = _gains(leaves, pulls, tried, problem.least_rows, signs).max(dim=1)
    if signs is not None and plan.has_leaf_terms:  # two sides with terms of their own would cross somewhere
        gains[:, signs != 0] = -1.0
    ranked = gains.argsort(dim=1, descending=True, stable=True)
    features = ranked[:, n_skipped % gains.shape[1] :][:, :n_best]
    gains = gains.gather(1, features)
    leaf, features = torch.arange(len(gains)).repeat_interleave(gains.shape[1]), features.ravel()
    values, last_below = leaves.x[leaf, :, features], tried[leaf, tries[leaf, features], features]
    if not plan.has_leaf_terms:  # such ramps end up sharp, and can then no longer move to the right place
        finer = _finer_thresholds(values, last_below, tried.shape[1])
        of_feature = _Leaves(values[..., None], *(part[leaf] for part in leaves[1:]))
        signs = None if signs is None else signs[features, None, None]
        finer_gains = _gains(of_feature, pulls[leaf], finer, problem.least_rows, signs)
        last_below = finer.gather(1, finer_gains.argmax(dim=1, keepdim=True)).ravel()
    width = _WIDTH_WITH_TERMS if plan.has_leaf_terms else _WIDTH_IN_A_SUM if plan.has_linear_rule else _PLAIN_WIDTH
    ramps = _ramps(values, leaves.shares[leaf], last_below, problem.features.is_flag[features], width)
    return [gains.ravel(), features, *ramps]


class _Member:
    """One member's errors on a sample of its rows."""

    def __init__(
        self, trees: Trees, problem: Problem, plan: Plan, n_rows: int, n_skipped: int, generator: torch.Generator
    ) -> None:
        self.trees, self.problem, self.plan, self.generator = trees, problem, plan, generator
        x, targets = problem.sample(n_rows, generator)
        strengths = trees.strengths(x)
        answers = problem.expected(trees.mix(x, strengths))
        self.x, self.errors, self.curvatures = x[0], (answers - targets)[0].T, problem.curvature(answers)[0].T
        self.strengths = strengths[0]
        self.n_skipped = n_skipped
        strongest = trees.slopes.square().sum(dim=(0, 1, 2)).argsort(descending=True)
        self.whitening = problem.features.whitening[:, strongest[: _MOST_SLOPES * plan.has_leaf_terms]]
        self.n_drawn = min(len(self.x), _MOST_LEAF_ROWS, max(_DRAWS * n_rows // trees.n_rules, _LEAST_LEAF_ROWS))

    def _leaves(self, strengths: Tensor) -> _Leaves:
        to_learn = (self.curvatures + self.errors.abs()).sum(dim=1) + 1e-4
        totals = (strengths * to_learn).cumsum(dim=1, dtype=torch.float64)
        rows = evenly_drawn(totals, self.n_drawn, self.generator)
        worth = self.problem.n_rows / len(self.x) * totals[:, -1:].to(to_learn) / self.n_drawn
        counts = (worth / to_learn[rows])[..., None]
        curvatures = self.curvatures[rows] * counts
        shares = curvatures.sum(dim=2) + 1e-30
        return _Leaves(self.x[rows], counts, self.errors[rows] * counts, curvatures, shares / shares.sum(1, True))

    def _found(self, strengths: Tensor, n_best: int, is_first_tree: bool) -> list[Split]:
        plan, whitening = self.plan, self.whitening
        if plan.has_plain_trees and not is_first_tree:
            plan, whitening = plan._replace(has_plain_leaves=True), whitening[:, :0]
        widest = max(_FEWEST_TRIES * self.x.shape[1], _TRIES, self.errors.shape[1] * (self.whitening.shape[1] + 1))
        found: list[Split] = []
        for chunk in strengths.split(1 + CHUNK_NUMBERS // (self.n_drawn * widest)):
            parts = _best_splits(self._leaves(chunk), self.problem, plan, whitening, n_best, self.n_skipped)
            found += map(Split, *(part.tolist() for part in parts))
        return found

    def splits(self) -> list[Split]:
        trees, plan, splits = self.trees, self.plan, []
        has_room = (trees.sides[0].abs().sum(dim=1) < plan.conditions) & (trees.tree_of_rule[0] != UNUSED)
        has_room[0] &= not plan.has_linear_rule
        is_first = (trees.tree_of_rule[0] == 0) | (not plan.has_plain_trees)
        for is_first_tree, leaves in ((True, has_room & is_first), (False, has_room & ~is_first)):
            if leaves.any():
                rules, found = leaves.nonzero()[:, 0].tolist(), self._found(self.strengths[leaves], 1, is_first_tree)
                splits += [split._replace(rule=rule) for rule, split in zip(rules, found, strict=True)]
        if plan.is_sum and (trees.n_rules > 1 or plan.has_linear_rule):
            for rank, split in enumerate(self._found(torch.ones(1, len(self.x)), _MOST_NEW_TREES, False)):
                splits.append(split._replace(gain=split.gain * _NEW_TREE_WORTH * _OVERLAP**rank))
        splits.sort(key=lambda split: -split.gain)
        return [split for split in splits if split.gain > max(0, _WORTHWHILE * splits[0].gain)]


@torch.inference_mode()
def find_splits(
    trees: Trees, problem: Problem, plan: Plan, n_rows: int, ranks: Sequence[int], generator: torch.Generator
) -> list[list[Split]]:
    """For each member, the best first, as judged on a sample of so many rows.

    Each member passes over as many of the best features as its rank says.
    """
    found = []
    for member, rank in enumerate(ranks):
        one = slice(member, member + 1)
        found.append(_Member(trees.members(one), problem.members(one), plan, n_rows, rank, generator).splits())
    return found


def with_splits(trees: Trees, splits: list[list[Split]], n_rules: int, plan: Plan) -> Trees:
    """With up to `n_rules` rules. A leaf's halves start with its weights and a new tree at 0, so no score moves."""
    grown = trees.with_room(n_rules, plan.has_leaf_terms)
    for member, found in enumerate(splits):
        features, thresholds, widths, sides, tree_of_rule, levels, slopes, has_term = (part[member] for part in grown)
        n_used, n_trees = int((tree_of_rule != UNUSED).sum()), int(tree_of_rule.max()) + 1
        for split in found:
            below, above = (n_used, n_used + 1) if split.rule is None else (split.rule, n_used)
            if above >= n_rules:
                continue
            if split.rule is None:  # its leaves may have the terms of the first rule
                tree_of_rule[below], n_trees = n_trees, n_trees + 1
                levels[:, below], slopes[:, below : below + 1], has_term[:, below : below + 1] = 0, 0, has_term[:, :1]
            n_used = above + 1
            place = n_used - n_trees - 1
            features[place], thresholds[place], widths[place] = split.feature, split.threshold, split.width
            sides[above], tree_of_rule[above], levels[:, above] = sides[below], tree_of_rule[below], levels[:, below]
            sides[below, place], sides[above, place] = -1, 1
            if plan.has_leaf_terms:
                slopes[:, above], has_term[:, above] = slopes[:, below], has_term[:, below]
    return grown
