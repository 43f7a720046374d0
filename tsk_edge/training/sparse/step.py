"""One step of tuning ramps and weights together, the plain way: autograd and torch's optimiser."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from tsk_edge.training.sparse.monotone import Constraint
from tsk_edge.training.sparse.problem import Problem
from tsk_edge.training.sparse.trees import Trees

BETAS = (0.9, 0.99)
THRESHOLD_PACE, WIDTH_PACE = 0.5, 2.0  # beside the weights': in widths, and in a width's logarithm
_MOST_WIDENING, _MOST_SHARPENING = 3.0, 5.0  # of a width's logarithm, in one tuning
_WIDEST = 1.5  # ranges of its feature
_INSIDE = 0.03  # widths, by which a threshold stays inside the data
_PACE_IN_REGRESSION = 0.3  # a standardised target needs finer steps than logits do
_PACE_WITH_FEW_TERMS = 2.0
# The penalty pulls each rule's weights towards the mean of all rules, so a large one leaves a linear model.
_ON_MEAN, _ON_LEVELS, _ON_PRUNED = 0.1, 0.03, 0.1  # shares of it
_ON_RAMPS = 0.4  # a fixed penalty on moving one
_SAMPLE_ROWS = 1024


class Step(ABC):
    """What is trained are moves away from `start`, in units in which one step size suits them all."""

    def __init__(self, start: Trees, problem: Problem, generator: torch.Generator) -> None:
        self.start, self.problem, features = start, problem, problem.features
        self.parameters = [torch.zeros_like(p) for p in (start.slopes, start.levels, start.thresholds, start.widths)]
        self.slope_moves, self.level_moves, self.threshold_moves, self.width_moves = self.parameters

        # Moves of the slopes count in whitened features. With few terms a rule cannot follow those directions.
        is_dense = bool(start.has_term.all())
        self.pace = features.x.new_tensor(1.0 if problem.classify else _PACE_IN_REGRESSION)
        identity = torch.eye(len(features.whitening), dtype=features.x.dtype)
        self.directions = self.pace * (features.whitening if is_dense else _PACE_WITH_FEW_TERMS * identity)
        self.constraint = None if features.signs is None else Constraint(start, features.signs)
        if features.signs is not None:  # a slope that may be stopped at 0 moves alone, or the others would go astray
            is_free = features.signs == 0
            self.directions = self.directions * (is_free.outer(is_free) | identity.bool())
        # A slope turns about the middle of its rule's rows, or each move would have to be made up for by the level.
        x, _ = problem.sample(_SAMPLE_ROWS, generator)
        strengths = start.strengths(x)[:, : start.n_sloped]
        self.pivots = (strengths @ x / (strengths.sum(dim=2, keepdim=True) + 1e-3))[:, None]

        can_move = (~features.is_flag[start.features]).to(x.dtype)  # a flag's condition stays crisp
        is_plain = not start.n_sloped and start.n_trees == 1  # plain answers stay sharp
        threshold_unit = THRESHOLD_PACE * start.widths
        self.threshold_pace, self.width_pace = can_move * threshold_unit, can_move * WIDTH_PACE
        least, most = features.least[start.features], features.most[start.features]
        widening = (_WIDEST * (most - least) / start.widths).log().clamp(0, 0 if is_plain else _MOST_WIDENING)
        self.most_widening, self.most_sharpening = (
            widening / WIDTH_PACE,
            -torch.full_like(widening, _MOST_SHARPENING / WIDTH_PACE),
        )
        inside = (1e-3 * (most - least)).minimum(_INSIDE * start.widths)
        self.least_move = (least + inside - start.thresholds) / threshold_unit
        self.most_move = (most - inside - start.thresholds) / threshold_unit

        per_row = (problem.penalties / problem.n_rows).view(-1, 1, 1, 1)
        self.on_differences = per_row * (1.0 if is_dense else _ON_PRUNED)
        self.on_mean, self.on_levels = per_row * _ON_MEAN, per_row[..., 0] * (_ON_LEVELS if start.n_trees == 1 else 0.3)
        self.on_ramps = (_ON_RAMPS / problem.n_rows)[:, None]
        self.noise = torch.ones_like(problem.n_rows)

    def trees(self) -> Trees:
        start, turns = self.start, self.slope_moves @ self.directions * self.start.has_term
        shifts = (turns * self.pivots).sum(dim=3)
        if n_plain := start.levels.shape[2] - start.n_sloped:
            shifts = pad(shifts, (0, n_plain))
        return Trees(
            start.features,
            start.thresholds + self.threshold_moves * self.threshold_pace,
            start.widths * (self.width_moves * self.width_pace).exp(),
            start.sides,
            start.tree_of_rule,
            start.levels + self.pace * self.level_moves - shifts,
            start.slopes + turns,
            start.has_term,
        )

    def track_noise(self, squared_errors: Tensor) -> None:
        """Errors count in units of their own variance, so that a penalty means the same on clean and noisy data."""
        self.noise = self.noise.lerp(squared_errors + 1e-4, 0.1)

    def constrain(self) -> None:
        """Thresholds stay inside the data, and monotone effects hold."""
        self.threshold_moves.detach().clamp_(self.least_move, self.most_move)
        self.width_moves.detach().clamp_(self.most_sharpening, self.most_widening)
        if self.constraint is not None:
            with torch.no_grad():
                # Rules that must be in order have no terms, so no turn of a slope shifts their levels.
                units, start = self.directions.diagonal(), self.start
                slopes, levels = start.slopes + units * self.slope_moves, start.levels + self.pace * self.level_moves
                self.slope_moves += (self.constraint.slopes(slopes) - slopes) / units
                self.level_moves += (self.constraint.levels(levels) - levels) / self.pace

    def finished(self) -> Trees:
        """With monotone effects that hold to the last bit."""
        return self.trees() if self.constraint is None else self.constraint.met(self.trees())

    @abstractmethod
    def __call__(self, rows: Tensor, learning_rate: float) -> None:
        """Learn from these rows of each member."""


class AutogradStep(Step):
    def __init__(self, start: Trees, problem: Problem, generator: torch.Generator) -> None:
        super().__init__(start, problem, generator)
        self.optimiser = torch.optim.Adam([moves.requires_grad_() for moves in self.parameters], betas=BETAS)

    def _losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        """For each member."""
        if not self.problem.classify:
            squared_errors = (scores - targets).square().sum(dim=1).mean(dim=1)
            self.track_noise(squared_errors.detach())
            return squared_errors / (2 * self.noise)
        normaliser = softplus(scores[:, 0]) if scores.shape[1] == 1 else scores.logsumexp(dim=1)
        return (normaliser - (scores * targets).sum(dim=1)).mean(dim=1)

    def _penalty(self, trees: Trees) -> Tensor:
        mean_slopes = trees.slopes.sum(dim=2, keepdim=True) / max(1, trees.n_sloped)
        penalties = [
            self.on_differences * (trees.slopes - mean_slopes).square(),
            self.on_mean * mean_slopes.square(),
            self.on_levels * (trees.levels - trees.levels.mean(dim=2, keepdim=True)).square(),
            self.on_ramps * (self.threshold_moves.square() + self.width_moves.square()),
        ]
        return torch.stack([penalty.sum() for penalty in penalties]).sum() / 2

    @torch.enable_grad()
    def __call__(self, rows: Tensor, learning_rate: float) -> None:
        trees, (x, targets) = self.trees(), self.problem.batch(rows)
        self.optimiser.zero_grad()
        (self._losses(trees.scores(x), targets).sum() + self._penalty(trees)).backward()
        self.optimiser.param_groups[0]["lr"] = learning_rate
        self.optimiser.step()
        self.constrain()
