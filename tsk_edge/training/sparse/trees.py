"""The members' rules. Each is a leaf of a tree, and the trees' answers add up."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from tsk_edge.training.sparse.problem import Problem, scores_for

UNUSED = -1  # as the tree of a rule that a member has found no split for
CHUNK_NUMBERS = 1 << 22  # in one array, so that hundreds of classes need little memory
_CHUNK_ROWS = 1024
# Products of memberships are sums of logarithms. These floors keep out denormal numbers, which are slow.
LEAST_MEMBERSHIP, LEAST_LOG_STRENGTH = 1e-9, -40.0


class Trees(NamedTuple):
    features: Tensor  # members x splits, in the order in which they were made
    thresholds: Tensor  # members x splits: the middles of the ramps
    widths: Tensor  # members x splits
    sides: Tensor  # members x rules x splits: 1 for "above", -1 for "below", and 0 for no condition
    tree_of_rule: Tensor  # members x rules
    levels: Tensor  # members x equations x rules
    slopes: Tensor  # members x equations x rules x features, of all rules, only the first, or none
    has_term: Tensor  # members x 1 x those rules x features: 1 where a slope may differ from 0

    @property
    def n_rules(self) -> int:
        """Of the member that has most."""
        return int((self.tree_of_rule != UNUSED).sum(dim=1).max())

    @property
    def n_trees(self) -> int:
        return int(self.tree_of_rule.max()) + 1

    @property
    def n_sloped(self) -> int:
        return self.slopes.shape[2]

    @property
    def length(self) -> float:
        """What there is to read in a member, on average: its conditions and the numbers of its THEN parts."""
        is_used = self.tree_of_rule != UNUSED
        n_terms = (self.has_term.sum(dim=(1, 3)) * is_used[:, : self.n_sloped]).sum()
        return float(self.sides.abs().sum() + self.levels.shape[1] * (is_used.sum() + n_terms)) / len(is_used)

    def members(self, chosen: slice | Tensor) -> "Trees":
        return Trees(*(part[chosen] for part in self))

    def conditions(self) -> tuple[Tensor, Tensor]:
        """Members x rules x (the splits' upper sides, then their lower ones); and a log strength to start from."""
        has_side = torch.cat([self.sides > 0, self.sides < 0], dim=2).to(self.levels.dtype)
        return has_side, (2 * LEAST_LOG_STRENGTH * (self.tree_of_rule == UNUSED))[..., None].to(self.levels.dtype)

    def strengths(self, x: Tensor) -> Tensor:
        """Members x rules x rows, for x of members x rows x features."""
        values = x.mT[torch.arange(len(x))[:, None], self.features]
        distances = values.sub_(self.thresholds[..., None]).div_(self.widths[..., None])
        memberships = torch.cat([distances, -distances], dim=1).add_(0.5).clamp_(LEAST_MEMBERSHIP, 1)
        has_side, starts = self.conditions()
        return (has_side @ memberships.log_()).add_(starts).clamp_min_(LEAST_LOG_STRENGTH).exp_()

    def mix(self, x: Tensor, strengths: Tensor) -> Tensor:
        """Members x equations x rows."""
        chunks, n_rows = [], 1 + CHUNK_NUMBERS // self.levels.numel()
        for rows, strong in zip(x.split(n_rows, dim=1), strengths.split(n_rows, dim=2), strict=True):
            terms = (self.slopes.flatten(1, 2) @ rows.mT).view(*self.slopes.shape[:3], rows.shape[1])
            chunks.append(self.levels @ strong + (terms * strong[:, None, : self.n_sloped]).sum(dim=2))
        return torch.cat(chunks, dim=2)

    def scores(self, x: Tensor) -> Tensor:
        return torch.cat([self.mix(rows, self.strengths(rows)) for rows in x.split(_CHUNK_ROWS, dim=1)], dim=2)

    def with_room(self, n_rules: int, has_leaf_terms: bool) -> "Trees":
        """A copy with unused rules up to that number, and as many unused splits."""
        more = n_rules - self.sides.shape[1]
        more_sloped = (0, 0, 0, more * has_leaf_terms)
        return Trees(
            pad(self.features, (0, more)),
            pad(self.thresholds, (0, more)),
            pad(self.widths, (0, more), value=1.0),
            pad(self.sides, (0, more, 0, more)),
            pad(self.tree_of_rule, (0, more), value=UNUSED),
            pad(self.levels, (0, more)),
            pad(self.slopes, more_sloped),
            pad(self.has_term, more_sloped, value=1.0),
        )


def linear_rule(levels: Tensor, slopes: Tensor | None, n_features: int) -> Trees:
    """One rule without conditions, from members x equations and, if it has terms, members x equations x features."""
    no_splits, tree_of_rule = levels.new_zeros(len(levels), 0), torch.zeros(len(levels), 1, dtype=torch.long)
    by_rule = levels.new_zeros(*levels.shape, 0, n_features) if slopes is None else slopes[:, :, None]
    conditions = no_splits.long(), no_splits, no_splits, no_splits[:, None]
    return Trees(*conditions, tree_of_rule, levels[..., None], by_rule, torch.ones_like(by_rule[:, :1]))


def first_guess(problem: Problem, with_terms: bool) -> Trees:
    """One rule that answers with each member's average target."""
    levels = scores_for(problem.row_weights @ problem.targets / problem.n_rows[:, None], problem.classify)
    n_features = len(problem.features.means)
    return linear_rule(levels, levels.new_zeros(*levels.shape, n_features) if with_terms else None, n_features)
