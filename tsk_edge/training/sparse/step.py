"""One step of tuning thresholds, spreads and weights together, the plain way: autograd and torch's optimiser."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn.functional import softplus

from tsk_edge.training.sparse.problem import Problem
from tsk_edge.training.sparse.trees import Trees

BETAS = (0.9, 0.99)
SPLIT_PACE = 2.0  # how fast thresholds and spreads move, beside the weights
_MOST_WIDENING, _MOST_SHARPENING = 3.0, 5.0  # of a spread's logarithm, in one tuning
_INSIDE = 0.1  # spreads, by which a threshold stays inside the data
_PACE_IN_REGRESSION = 0.3  # a standardised target needs finer steps than logits do
_PACE_WITH_FEW_TERMS = 2.0
# The penalty pulls each rule's weights towards the mean of all rules, so a large one leaves a linear model.
_ON_MEAN, _ON_BIASES, _ON_PRUNED = 0.1, 0.03, 0.1  # shares of it
_ON_SPLITS = 0.1  # a fixed penalty on moving a threshold or a spread


class Step(ABC):
    """What is trained are moves away from `start`, in units in which one step size suits them all."""

    def __init__(self, start: Trees, problem: Problem) -> None:
        self.start, self.problem, features = start, problem, problem.features
        self.weight_moves = torch.zeros_like(start.weights)
        self.threshold_moves, self.spread_moves = torch.zeros_like(start.spreads), torch.zeros_like(start.spreads)
        self.parameters = [self.weight_moves, self.threshold_moves, self.spread_moves]

        # Moves of the weights count in whitened features. With few terms a rule cannot follow those directions.
        is_dense = bool(start.has_term.all())
        identity = torch.eye(len(features.whitening), dtype=features.x.dtype)
        self.directions = features.whitening if is_dense else _PACE_WITH_FEW_TERMS * identity
        if not problem.classify:
            self.directions = _PACE_IN_REGRESSION * self.directions
        self.split_pace = SPLIT_PACE * ~features.is_flag[start.features]  # a flag's condition stays crisp
        self.most_widening = _MOST_WIDENING / SPLIT_PACE if start.has_terms else 0.0  # plain answers stay sharp
        self.threshold_unit = SPLIT_PACE * start.spreads
        least, most = features.least[start.features], features.most[start.features]
        inside = (1e-3 * (most - least)).minimum(_INSIDE * start.spreads)
        self.least_move = (least + inside - start.thresholds) / self.threshold_unit
        self.most_move = (most - inside - start.thresholds) / self.threshold_unit

        n_rows = problem.row_weights.sum(dim=1)
        self.row_shares = problem.row_weights * (problem.row_weights.shape[1] / n_rows[:, None])
        per_row = (problem.penalties / n_rows).view(-1, 1, 1, 1)
        is_bias = identity[-1]
        self.on_differences = per_row * (1 - is_bias + _ON_BIASES * is_bias) * (1.0 if is_dense else _ON_PRUNED)
        self.on_mean = per_row * _ON_MEAN * (1 - is_bias)
        self.on_splits = (_ON_SPLITS * SPLIT_PACE**2 / n_rows)[:, None]
        self.noise = torch.ones_like(n_rows)

    def trees(self) -> Trees:
        start = self.start
        return start._replace(
            weights=(start.weights + self.weight_moves @ self.directions) * start.has_term,
            thresholds=start.thresholds + self.threshold_moves * self.split_pace * start.spreads,
            spreads=start.spreads * (self.spread_moves * self.split_pace).exp(),
        )

    def track_noise(self, squared_errors: Tensor) -> None:
        """Errors count in units of their own variance, so that a penalty means the same on clean and noisy data."""
        self.noise = self.noise.lerp(squared_errors + 1e-4, 0.1)

    def constrain(self) -> None:
        """Thresholds stay inside the data."""
        self.threshold_moves.detach().clamp_(self.least_move, self.most_move)
        self.spread_moves.detach().clamp_(-_MOST_SHARPENING / SPLIT_PACE, self.most_widening)

    @abstractmethod
    def __call__(self, rows: Tensor, learning_rate: float) -> None:
        """Learn from these rows."""


class AutogradStep(Step):
    def __init__(self, start: Trees, problem: Problem) -> None:
        super().__init__(start, problem)
        self.optimiser = torch.optim.Adam([moves.requires_grad_() for moves in self.parameters], betas=BETAS)

    def _losses(self, scores: Tensor, rows: Tensor) -> Tensor:
        """For each member."""
        targets, shares = self.problem.targets[rows].T, self.row_shares[:, rows] / len(rows)
        if not self.problem.classify:
            squared_errors = ((scores - targets).square().sum(dim=1) * shares).sum(dim=1)
            self.track_noise(squared_errors.detach())
            return squared_errors / (2 * self.noise)
        normaliser = softplus(scores[:, 0]) if len(targets) == 1 else scores.logsumexp(dim=1)
        return ((normaliser - (scores * targets).sum(dim=1)) * shares).sum(dim=1)

    @torch.enable_grad()
    def __call__(self, rows: Tensor, learning_rate: float) -> None:
        trees = self.trees()
        mean = trees.weights.mean(dim=2, keepdim=True)
        penalty = (self.on_differences * (trees.weights - mean).square()).sum() + (self.on_mean * mean.square()).sum()
        penalty = penalty + (self.on_splits * (self.threshold_moves.square() + self.spread_moves.square())).sum()
        self.optimiser.zero_grad()
        (self._losses(trees.scores(self.problem.features.x[rows]), rows).sum() + penalty / 2).backward()
        self.optimiser.param_groups[0]["lr"] = learning_rate
        self.optimiser.step()
        self.constrain()
