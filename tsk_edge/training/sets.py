"""The conditions' fuzzy sets in torch. The classes differ in what training may move, and how."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.rulebase import Antecedents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import snap_sets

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
