"""The step of sparse/step.py, with its gradient by hand. `by_x` is the gradient for x."""

import torch
from torch import Tensor

from tsk_edge.training.fast.adam import FlatAdam
from tsk_edge.training.sparse.problem import Problem
from tsk_edge.training.sparse.step import BETAS, Step
from tsk_edge.training.sparse.trees import Trees

_FURTHEST = {torch.float32: 15, torch.float64: 100}  # in spreads; it keeps denormal numbers, which are slow, out


class HandDerivedTreeStep(Step):
    def __init__(self, start: Trees, problem: Problem) -> None:
        super().__init__(start, problem)
        self.optimiser = FlatAdam(self.parameters, learning_rate=0.0, betas=BETAS)
        self.has_condition, self.minus_below = start.sides.abs(), start.sides.clamp_max(0)
        self.above_by_split = start.sides.clamp_min(0).mT.contiguous()
        self.on_mean_by_rule = self.on_mean / start.n_rules
        self.furthest = _FURTHEST[start.weights.dtype]

    @torch.inference_mode()
    def __call__(self, rows: Tensor, learning_rate: float) -> None:
        problem, trees = self.problem, self.trees()
        x = problem.features.x[rows]
        lines = x.T.contiguous()
        distances = lines[trees.features].sub_(trees.thresholds[..., None]).div_(trees.spreads[..., None])
        memberships = distances.clamp_(-self.furthest, self.furthest).sigmoid()
        # log sigmoid(-d) = log sigmoid(d) - d
        log_strengths = torch.baddbmm(trees.log_priors, self.has_condition, memberships.log())
        firing = log_strengths.baddbmm_(self.minus_below, distances).clamp_min_(-2 * self.furthest).softmax(dim=1)
        weighted_scores = (trees.weights @ lines).mul_(firing[:, None])

        residuals = problem.expected(weighted_scores.sum(dim=2)) - problem.targets[rows].T
        by_score = residuals * self.row_shares[:, None, rows].div_(len(rows))
        if not problem.classify:
            self.track_noise((by_score * residuals).sum(dim=(1, 2)))
            by_score /= self.noise.view(-1, 1, 1)
        by_score = by_score[:, :, None]
        mean = trees.weights.mean(dim=2, keepdim=True)
        by_weight = (firing[:, None] * by_score) @ x
        by_weight.addcmul_(trees.weights - mean, self.on_differences).addcmul_(mean, self.on_mean_by_rule)

        by_log_strength = weighted_scores.mul_(by_score).sum(dim=1)
        by_log_strength.addcmul_(firing, by_log_strength.sum(dim=1, keepdim=True), value=-1)  # through the softmax
        by_distance = torch.bmm(self.above_by_split, by_log_strength)
        by_distance.addcmul_(torch.bmm(self.has_condition.mT, by_log_strength), memberships, value=-1)
        by_threshold = by_distance.sum(dim=2).mul_(self.start.spreads).div_(trees.spreads)
        by_spread = by_distance.mul_(distances).sum(dim=2)

        self.optimiser.learning_rate = learning_rate
        self.optimiser.step(
            [
                by_weight.mul_(trees.has_term) @ self.directions,
                (self.threshold_moves * self.on_splits).addcmul_(by_threshold, self.split_pace, value=-1),
                (self.spread_moves * self.on_splits).addcmul_(by_spread, self.split_pace, value=-1),
            ]
        )
        self.constrain()
