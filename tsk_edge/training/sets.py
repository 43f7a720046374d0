"""The conditions' fuzzy sets in torch. The classes differ in what training may move, and how."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.rulebase import Antecedents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.logic import GeneralAntecedents
from tsk_edge.rulebase.premises import ABOVE, BELOW, TRAPEZOID
from tsk_edge.rulebase.simplify import snap_sets
from tsk_edge.training.torch_ops import TORCH

LEAST_SPREAD = 1e-3
ROOT_2 = 2**0.5  # exp(-offset^2 / sigma^2) is a Gaussian with the spread sigma / ROOT_2


class Sets(nn.Module):
    """Sets that stay as they start."""

    trainable = False

    def __init__(self, start: Antecedents) -> None:
        super().__init__()
        self.start = start
        spreads = start.rule_spreads if self.trainable else start.spreads
        self.centres = nn.Parameter(torch.tensor(start.centres), self.trainable)
        self.raw_spreads = nn.Parameter(torch.tensor(spreads), self.trainable)

    def spreads(self) -> Tensor:
        return self.raw_spreads

    def forward(self) -> tuple[Tensor, Tensor]:
        """Each rule's centres and spreads."""
        return self.centres, self.spreads()

    def constrain(self) -> None:
        """Called after each step of the optimiser."""

    def antecedents(self) -> Antecedents:
        return self.start


class TrainedSets(Sets):
    """Centres and spreads are trained as they are."""

    trainable = True

    def constrain(self) -> None:
        self.raw_spreads.detach().clamp_min_(LEAST_SPREAD)

    def _snapped(self) -> tuple[Array, Array]:
        return snap_sets(self.centres.numpy(force=True), self.spreads().numpy(force=True), len(self.start.features))

    def antecedents(self) -> Antecedents:
        centres, spreads = self._snapped()
        return replace(self.start, centres=centres, spreads=spreads[:1, :1] if np.ptp(spreads) == 0 else spreads)


class SoftplusSets(TrainedSets):
    """Spreads are trained through a softplus. Trained as they are, the sets of one-feature rules collapse to spikes."""

    def __init__(self, start: Antecedents) -> None:
        super().__init__(start)
        spreads = start.rule_spreads
        self.raw_spreads = nn.Parameter(torch.tensor(spreads + np.log(-np.expm1(-spreads))))

    def spreads(self) -> Tensor:
        return nn.functional.softplus(self.raw_spreads).clamp_min(LEAST_SPREAD)

    def constrain(self) -> None:
        """The softplus keeps them positive."""


class WidenedSets(TrainedSets):
    """HDFIS's exp(-offset^2 / (widening + sigma^2)). What starts as the spread, and is trained, is sigma."""

    def __init__(self, start: Antecedents, widening: float) -> None:
        super().__init__(start)
        self.widening = widening

    def spreads(self) -> Tensor:
        return ((self.widening + self.raw_spreads.square()) / 2).sqrt()


class MovingSets(Sets):
    """exp(-offset^2 / sigma^2), of which only the centres are trained. They move in sigmas, whatever those are."""

    trainable = True

    def __init__(self, start: Antecedents) -> None:
        super().__init__(start)
        self.requires_grad_(False)
        self.moves = nn.Parameter(torch.zeros_like(self.centres))

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.centres + self.moves * (self.raw_spreads * ROOT_2), self.raw_spreads

    def antecedents(self) -> Antecedents:
        return replace(self.start, centres=self()[0].numpy(force=True))


class SharedSets(TrainedSets):
    """Rules that pick from a few sets on each feature: rule r uses row `choices[r, feature]` of `sets`."""

    choices: Tensor

    def __init__(self, sets: Antecedents, choices: Array) -> None:
        super().__init__(sets)
        centres, spreads = (np.take_along_axis(values, choices, 0) for values in (sets.centres, sets.rule_spreads))
        self.start = Antecedents.of(sets.membership, sets.aggregation, sets.features, centres, spreads)
        self.register_buffer("choices", torch.tensor(choices))

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.centres.gather(0, self.choices), self.spreads().gather(0, self.choices)

    def _snapped(self) -> tuple[Array, Array]:
        centres, spreads = super()._snapped()
        choices = self.choices.numpy(force=True)
        return np.take_along_axis(centres, choices, 0), np.take_along_axis(spreads, choices, 0)


class GeneralSets(Sets):
    """Those of rules that people write. `points`, rules x conditions x 4, is all that training may move."""

    trainable = True
    start: GeneralAntecedents

    def __init__(self, start: GeneralAntecedents) -> None:
        nn.Module.__init__(self)  # it has no centres and spreads
        self.start, self.points = start, nn.Parameter(torch.tensor(start.points))

    def firing(self, read: Tensor) -> Tensor:
        """From rows x rules x conditions: the value of each condition's feature."""
        return self.start.shares(TORCH, self.start.log_strengths(TORCH, read, self.points.unbind(2))[..., 0])

    @torch.no_grad()
    def constrain(self) -> None:
        """Corners stay in order, and widths away from 0. Points that have not moved stay exactly as they are."""
        for shapes, n_corners in (((ABOVE, BELOW), 2), ((TRAPEZOID,), 4)):
            chosen = torch.tensor(self.start.has_shape(*shapes))
            self.points[chosen, :n_corners] = self.points[chosen, :n_corners].sort().values
        is_smooth = torch.tensor(self.start.is_smooth)
        first = self.points.new_tensor(self.start.points[self.start.is_smooth, 1])
        widths = (self.points[is_smooth, 1] * first.sign()).maximum(first.abs().clamp_max(LEAST_SPREAD))
        self.points[is_smooth, 1] = widths * first.sign()

    def antecedents(self) -> GeneralAntecedents:
        self.constrain()
        return replace(self.start, points=self.points.numpy(force=True))
