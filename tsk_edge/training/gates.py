"""Gates on features and rules. They start nearly shut, and training opens those that lower the loss."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.rulebase import Antecedents, Consequents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.training.examples import Examples
from tsk_edge.training.network import Network, StandardisedNetwork
from tsk_edge.training.sets import Sets


class Gates(nn.Module):
    def __init__(self, size: int, opening: Callable[[Tensor], Tensor], start: float) -> None:
        super().__init__()
        self.opening, self.raw = opening, nn.Parameter(torch.full((size,), start))

    def forward(self) -> Tensor:
        return self.opening(self.raw)

    def widest(self, zeta: float, fewest: int, most: int | None = None) -> Array:
        """Those that are open by at least max - zeta (max - min), in their own order."""
        openings = self().abs().numpy(force=True)
        n_open = np.count_nonzero(openings >= (1 - zeta) * openings.max() + zeta * openings.min())
        return np.sort(np.argsort(-openings, kind="stable")[: max(n_open, fewest)][:most])


class TermGatedNetwork(StandardisedNetwork):
    """A gate on each feature scales its term in every rule."""

    def __init__(self, start: Antecedents, train: Examples, gates: Gates) -> None:
        super().__init__(Sets(start), train)
        self.gates = gates.to(train.z.device)

    def term_values(self, z: Tensor) -> Tensor:
        return super().term_values(z) * self.gates()


class RuleGatedNetwork(StandardisedNetwork):
    """A gate on each rule scales its scores. A shut rule still takes its share of the firing."""

    def __init__(self, start: Antecedents, train: Examples, gates: Gates) -> None:
        super().__init__(Sets(start), train)
        self.gates = gates.to(train.z.device)

    def mix(self, z: Tensor, firing: Tensor) -> Tensor:
        return super().mix(z, firing * self.gates())


class GatedSets(Sets):
    """Fixed Gaussians, each raised to its feature's gate. That is a Gaussian with a wider spread."""

    trainable = True

    def __init__(self, start: Antecedents, gates: Gates) -> None:
        super().__init__(start)
        self.requires_grad_(False)
        self.gates = gates

    def spreads(self) -> Tensor:
        return self.raw_spreads * self.gates().clamp_min(1e-12).rsqrt()


class DoubleGatedNetwork(Network):
    """Gates on the conditions' features, and on rules that have a bias and no terms."""

    def __init__(self, sets: GatedSets, biases: Tensor, gates: Gates) -> None:
        no_terms = Consequents(np.zeros((1, 1), int), np.zeros((*biases.shape, 1)), biases.numpy(force=True))
        super().__init__(sets, no_terms)
        self.gates = gates
        self.to(biases.device, biases.dtype)

    def mix(self, z: Tensor, firing: Tensor) -> Tensor:
        return (firing * self.gates()) @ self.biases
