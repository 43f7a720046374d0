"""The step of sparse/step.py, with its gradient by hand. `by_x` is the gradient for x."""

import torch
from torch import Tensor

from tsk_edge.training.fast.adam import FlatAdam
from tsk_edge.training.sparse.problem import Problem
from tsk_edge.training.sparse.step import BETAS, Step
from tsk_edge.training.sparse.trees import LEAST_LOG_STRENGTH, LEAST_MEMBERSHIP, Trees


class HandDerivedTreeStep(Step):
    @torch.inference_mode()  # views of its tensors then need no bookkeeping
    def __init__(self, start: Trees, problem: Problem, generator: torch.Generator) -> None:
        super().__init__(start, problem, generator)
        self.optimiser = FlatAdam(self.parameters, learning_rate=0.0, betas=BETAS)
        self.has_side, self.log_starts = start.conditions()
        self.rules_by_side = self.has_side.mT.contiguous()
        n_members, n_features = len(start.features), len(problem.features.means)
        self.lines_read = (start.features + n_features * torch.arange(n_members)[:, None]).ravel()
        self.signs = torch.tensor([1.0, -1.0], dtype=start.levels.dtype).view(2, 1, 1)
        self.half = self.signs.new_tensor(0.5)
        self.n_sloped = max(1, start.n_sloped)
        self.on_sum = (self.on_mean / self.n_sloped - self.on_differences) / self.n_sloped

    def _fired(self, trees: Trees, lines: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The distances, the memberships and the strengths, for members x features x rows."""
        n_members, _, n_rows = lines.shape
        distances = lines.view(-1, n_rows).index_select(0, self.lines_read).view(n_members, -1, n_rows)
        distances.sub_(trees.thresholds.unsqueeze(2)).div_(trees.widths.unsqueeze(2))
        memberships = torch.addcmul(self.half, distances.unsqueeze(1), self.signs).clamp_(LEAST_MEMBERSHIP, 1)
        memberships = memberships.flatten(1, 2)
        log_strengths = torch.baddbmm(self.log_starts, self.has_side, memberships.log())
        return distances, memberships, log_strengths.clamp_min_(LEAST_LOG_STRENGTH).exp_()

    def _by_ramps(self, trees: Trees, distances: Tensor, memberships: Tensor, by_log_strength: Tensor) -> list[Tensor]:
        """For the moves of the thresholds and of the widths."""
        by_above, by_below = torch.bmm(self.rules_by_side, by_log_strength).div_(memberships).tensor_split(2, 1)
        by_distance = (by_above - by_below).mul_(distances.abs().lt_(self.half))
        by_threshold = by_distance.sum(dim=2).div_(trees.widths)
        by_width = by_distance.mul_(distances).sum(dim=2)
        return [
            (self.threshold_moves * self.on_ramps).addcmul_(by_threshold, self.threshold_pace, value=-1),
            (self.width_moves * self.on_ramps).addcmul_(by_width, self.width_pace, value=-1),
        ]

    @torch.inference_mode()
    def __call__(self, rows: Tensor, learning_rate: float) -> None:
        trees, (x, targets), (n_members, n_rows) = self.trees(), self.problem.batch(rows), rows.shape
        lines, n_sloped, has_ramps = x.mT.contiguous(), trees.n_sloped, self.lines_read.numel() > 0
        if has_ramps:
            distances, memberships, strengths = self._fired(trees, lines)
        else:  # every search starts with one rule, and many end with it
            strengths = x.new_ones(n_members, 1, n_rows)
        sloped = strengths[:, None, :n_sloped]
        terms = torch.bmm(trees.slopes.flatten(1, 2), lines).view(*trees.slopes.shape[:3], n_rows)
        scores = (terms * sloped).sum(dim=2).baddbmm_(trees.levels, strengths)

        residuals = self.problem.expected(scores).sub_(targets)
        by_score = residuals / n_rows
        if not self.problem.classify:
            self.track_noise((by_score * residuals).sum(dim=(1, 2)))
            by_score /= self.noise.view(-1, 1, 1)
        by_rule_score = by_score.unsqueeze(2)
        by_level = torch.baddbmm(
            (trees.levels - trees.levels.mean(2, True)).mul_(self.on_levels), by_score, strengths.mT
        )
        by_slope = torch.bmm((sloped * by_rule_score).flatten(1, 2), x).view_as(trees.slopes)
        by_slope.addcmul_(trees.slopes, self.on_differences).addcmul_(trees.slopes.sum(2, True), self.on_sum)
        by_slope.addcmul_(by_level[:, :, :n_sloped, None], self.pivots, value=-1)
        gradients = [by_slope.mul_(trees.has_term) @ self.directions, by_level.mul_(self.pace)]
        if has_ramps:
            by_strength = torch.bmm(trees.levels.mT, by_score)
            by_strength[:, :n_sloped].add_(terms.mul_(by_rule_score).sum(dim=1))
            gradients += self._by_ramps(trees, distances, memberships, by_strength.mul_(strengths))

        self.optimiser.learning_rate = learning_rate
        self.optimiser.step(gradients)
        self.constrain()
