"""The members' rules. Each is a leaf of a tree, so rules share their thresholds and together cover every row."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from tsk_edge.training.sparse.problem import Problem

UNUSED_RULE = -60.0  # the log strength of a rule that a member found no split for
_CHUNK_ROWS = 1024
CHUNK_NUMBERS = 1 << 22  # in one array, so that hundreds of classes need little memory


class Trees(NamedTuple):
    features: Tensor  # members x splits
    thresholds: Tensor  # members x splits
    spreads: Tensor  # members x splits
    sides: Tensor  # members x rules x splits: 1 for "above", -1 for "below", and 0 for no condition
    log_priors: Tensor  # members x rules x 1: 0, or UNUSED_RULE
    weights: Tensor  # members x equations x rules x (features + 1)
    has_term: Tensor  # members x 1 x rules x (features + 1): 1 where a weight may differ from 0

    @property
    def n_rules(self) -> int:
        return self.sides.shape[1]

    @property
    def has_terms(self) -> bool:
        return bool(self.has_term[..., :-1].any())

    def members(self, chosen: slice) -> "Trees":
        return Trees(*(part[chosen] for part in self))

    def firing(self, x: Tensor) -> Tensor:
        """Members x rules x rows."""
        distances = (x.T[self.features] - self.thresholds[..., None]) / self.spreads[..., None]
        above, below = self.sides.clamp_min(0), (-self.sides).clamp_min(0)
        return (above @ logsigmoid(distances) + below @ logsigmoid(-distances) + self.log_priors).softmax(dim=1)

    def scores(self, x: Tensor) -> Tensor:
        """Members x equations x rows."""
        n_rows = min(_CHUNK_ROWS, 1 + CHUNK_NUMBERS // self.weights[..., 0].numel())
        chunks = [((self.weights @ rows.T) * self.firing(rows)[:, None]).sum(dim=2) for rows in x.split(n_rows)]
        return torch.cat(chunks, dim=2)


def one_rule(problem: Problem, with_terms: bool) -> Trees:
    """Where growth starts: no condition, and the score of the average row."""
    x, n_members = problem.features.x, len(problem.penalties)
    average = problem.row_weights @ problem.targets / problem.row_weights.sum(dim=1, keepdim=True)
    if problem.classify:
        average = average.logit(eps=1e-4) if average.shape[1] == 1 else average.clamp_min(1e-4).log()
    weights = x.new_zeros(n_members, problem.targets.shape[1], 1, x.shape[1])
    weights[..., 0, -1] = average
    has_term = x.new_full((n_members, 1, 1, x.shape[1]), float(with_terms))
    has_term[..., -1] = 1
    no_splits = x.new_zeros(n_members, 0)
    return Trees(
        no_splits.long(), no_splits, no_splits, no_splits[:, None], x.new_zeros(n_members, 1, 1), weights, has_term
    )
