"""Tunes given rules on data. Every number is pulled towards where it started, so few rows change little."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.formulas.links import Softmax
from tsk_edge.rule_text.raw_units import RawRules, as_trees
from tsk_edge.rulebase import Antecedents, Consequents, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.logic import GeneralAntecedents, general_antecedents, general_premises
from tsk_edge.rulebase.premises import ABOVE, BELOW, TRAPEZOID, Operators
from tsk_edge.training.torch_ops import TORCH

_STEPS, _LEARNING_RATE, _BATCH_ROWS, _BATCH_CELLS = 300, 0.05, 1024, 300_000
# The size of a move that one row's evidence pays for: in a target's ranges, in log-odds, and in a feature's deviations.
_MOVE_OF_A_TARGET, _MOVE_OF_LOG_ODDS, _MOVE_OF_A_CORNER = 0.25, 2.0, 0.5
_TOWARDS_A_NEIGHBOUR = 0.4  # of the way, in one step
_LEAST_GAP = 0.1  # between two corners, as a share of what it was


def _tensor(values: Array) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


class _Corners(nn.Module):
    """The corners of straight sets and the centres of smooth ones, each once, in order along each feature.

    They keep that order, and sets that share one go on sharing it. So trees stay whole, and no gap opens.
    """

    def __init__(self, start: GeneralAntecedents, is_free: Array, deviations: Array) -> None:
        super().__init__()
        self.start = start
        n_points = np.select([start.has_shape(ABOVE, BELOW), start.has_shape(TRAPEZOID), start.is_smooth], [2, 4, 1])
        self.is_corner = np.arange(4) < n_points[..., None]
        rule, place, _ = np.nonzero(self.is_corner)
        pairs = np.column_stack([start.rule_features[rule, place], start.points[self.is_corner].round(12)])
        corners, self.corner_of = np.unique(pairs, axis=0, return_inverse=True)
        features, self.first = corners[:, 0].astype(int), _tensor(corners[:, 1])
        may_move = (corners[:, 1] > 1e-6) & (corners[:, 1] < 1 - 1e-6)  # one at the range's end closes the range off
        may_move[self.corner_of.ravel()[~is_free[rule] | start.is_crisp[rule, place]]] = False
        self.units = _tensor(_MOVE_OF_A_CORNER * deviations[features] * may_move)
        self.has_next = torch.tensor(features[1:] == features[:-1])
        self.moves = nn.Parameter(torch.zeros_like(self.first))

        # A smooth set's width moves by its logarithm. Equal sets go on being equal.
        sets = np.dstack([start.rule_features, start.points])[start.is_smooth]
        distinct, self.set_of = np.unique(sets, axis=0, return_inverse=True)
        may_widen = np.ones(len(distinct))
        may_widen[self.set_of.ravel()[~is_free[start.is_smooth.nonzero()[0]]]] = 0
        self.width_units, self.width_moves = (
            _tensor(_MOVE_OF_A_CORNER * may_widen),
            nn.Parameter(_tensor(0 * may_widen)),
        )
        self._before = self.places().detach()

    def places(self) -> Tensor:
        return self.first + self.units * self.moves

    def points(self) -> Tensor:
        shifts, factors = (torch.zeros(self.start.points.shape, dtype=torch.float64) for _ in range(2))
        shifts[torch.tensor(self.is_corner)] = (self.units * self.moves)[self.corner_of.ravel()]
        factors[torch.tensor(self.start.is_smooth), 1] = (self.width_units * self.width_moves)[self.set_of.ravel()]
        return _tensor(self.start.points) * factors.exp() + shifts

    @torch.no_grad()
    def constrain(self) -> None:
        room = (self._before.diff() - _LEAST_GAP * self.first.diff()).clamp_min(0) * _TOWARDS_A_NEIGHBOUR
        room = nn.functional.pad(torch.where(self.has_next, room, torch.inf), (1, 1), value=torch.inf)
        places = (
            self.places().clamp(self._before - room[:-1], self._before + room[1:]) if len(self.first) else self.first
        )
        self.moves.copy_((places - self.first) / self.units.clamp_min(1e-30) * (self.units > 0))
        self._before = self.places()


class _Equations(nn.Module):
    """A rule keeps the terms that it has, and gains none."""

    def __init__(self, rule_base: RuleBase, is_free: Array, means: Array, deviations: Array) -> None:
        super().__init__()
        self.start = start = rule_base.consequents
        unit = (_MOVE_OF_LOG_ODDS / rule_base.outputs.link.gain) if _has_log_odds(rule_base) else _MOVE_OF_A_TARGET
        is_tuned = is_free[:, None] & (np.arange(rule_base.outputs.size) >= rule_base.has_one_equation)
        self.level_units = _tensor(unit * is_tuned)
        has_term = start.weights.any(axis=1, keepdims=True) if rule_base.outputs.classes else start.weights != 0
        self.slope_units = self.level_units[..., None] * _tensor(has_term / deviations[start.rule_features][:, None])
        self.means = _tensor(means)[:, None]
        self.level_moves, self.slope_moves = (nn.Parameter(0 * units) for units in (self.level_units, self.slope_units))

    def numbers(self) -> tuple[Tensor, Tensor]:
        """The weights and the biases. A slope turns about the middle of its rule's rows."""
        turns = self.slope_units * self.slope_moves
        shifts = self.level_units * self.level_moves - (turns * self.means).sum(dim=2)
        return _tensor(self.start.weights) + turns, _tensor(self.start.biases) + shifts

    def forward(self, z: Tensor, firing: Tensor) -> Tensor:
        weights, biases = self.numbers()
        read = z[:, self.start.rule_features.copy()] * firing[..., None]
        return torch.einsum("nrt,rot->no", read, weights) + firing @ biases

    def consequents(self) -> Consequents:
        weights, biases = (values.numpy(force=True) for values in self.numbers())
        return replace(self.start, weights=weights, biases=biases, dtype="float64")


def _has_log_odds(rule_base: RuleBase) -> bool:
    return isinstance(rule_base.outputs.link, Softmax)


def _tunable(rule_base: RuleBase) -> GeneralAntecedents | None:
    """The same IF parts, with corners. Those of the published families stay as they are."""
    antecedents = rule_base.antecedents
    if isinstance(antecedents, GeneralAntecedents):
        return replace(antecedents, dtype="float64")
    if antecedents.forest is None:
        return None
    rules = RawRules(rule_base)
    return general_antecedents(list(map(rules.scales.scaled_premise, rules.premises)), Operators())


def _moved(start: Antecedents, corners: _Corners) -> Antecedents:
    moved = replace(corners.start, points=corners.points().numpy(force=True))
    premises = general_premises(moved)
    return (start.forest and premises and as_trees(*premises)) or moved


def _loss(rule_base: RuleBase, scores: Tensor, targets: Tensor) -> Tensor:
    """The negative log-likelihood of a row. For values, the noise is whatever is left."""
    if _has_log_odds(rule_base):
        return nn.functional.cross_entropy(rule_base.outputs.link.gain * scores, targets)
    return ((scores - targets).square().mean(dim=0) + 1e-8).log().sum() / 2


@torch.enable_grad()
def tuned(rule_base: RuleBase, z: Array, targets: Array, rng: np.random.Generator) -> RuleBase:
    """On scaled rows, and the scores to aim for. Locked rules, and the sets that they use, stay as they are."""
    is_free = ~rule_base.is_locked
    deviations, sample = z.std(axis=0).clip(min=0.01), z[rng.permutation(len(z))[:_BATCH_ROWS]]
    firing = rule_base.antecedents.firing(sample) + 1e-12
    means = np.einsum("nr,nrt->rt", firing / firing.sum(axis=0), sample[:, rule_base.consequents.rule_features])
    equations, sets = _Equations(rule_base, is_free, means, deviations), _tunable(rule_base)
    corners = None if sets is None else _Corners(sets, is_free, deviations)
    moves = [*equations.parameters(), *(corners.parameters() if corners else [])]
    optimiser = torch.optim.Adam(moves, _LEARNING_RATE, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    batch_rows = min(len(z), int(np.clip(_BATCH_CELLS // rule_base.cells_for_rules, 64, _BATCH_ROWS)))
    for _ in range(_STEPS):
        rows = rng.choice(len(z), batch_rows, replace=False)
        x = _tensor(z[rows])
        if corners is None:
            shares = _tensor(rule_base.antecedents.firing(z[rows]))
        else:
            logs = corners.start.log_strengths(
                TORCH, x[:, corners.start.rule_features.copy()], corners.points().unbind(2)
            )
            shares = corners.start.shares(TORCH, logs[..., 0])
        # Where no rule fires, nothing can be learnt.
        is_answered = shares.any(dim=1) | (not rule_base.antecedents.can_be_idle)
        if not is_answered.any():
            continue
        loss = _loss(rule_base, equations(x, shares)[is_answered], _tensor(targets[rows])[is_answered])
        optimiser.zero_grad()
        (loss + sum(each.square().sum() for each in moves) / (2 * len(z))).backward()
        optimiser.step()
        schedule.step()
        if corners:
            corners.constrain()
    antecedents = _moved(rule_base.antecedents, corners) if corners else rule_base.antecedents
    return replace(rule_base, antecedents=antecedents, consequents=equations.consequents())
