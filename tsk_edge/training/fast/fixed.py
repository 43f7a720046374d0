"""Any family whose sets are not trained: its firing is worked out once."""

from torch import Tensor

from tsk_edge.training.examples import Examples
from tsk_edge.training.fast.step import FastFiring
from tsk_edge.training.network import Network
from tsk_edge.training.step import AutogradStep, Recipe

_MOST_CELLS = 1 << 26
_NO_FIRING = 1e-20  # products of smaller shares are denormal numbers, which are slow


class FixedFiring(FastFiring):
    @staticmethod
    def applies(network: Network, train: Examples) -> bool:
        return not network.sets.trainable and len(train.z) * len(network.biases) <= _MOST_CELLS

    def __init__(self, network: Network, train: Examples) -> None:
        self.firing = network.all_firing(train.z)

    def forward(self, read: Tensor, rows: slice | Tensor) -> Tensor:
        return self.firing[rows].T.contiguous()

    def backward(self, by_log_strength: Tensor) -> list[Tensor]:
        return []


class FixedFiringStep(AutogradStep):
    """The same, where the rest of the step is left to autograd."""

    @staticmethod
    def applies(network: Network, train: Examples) -> bool:
        return FixedFiring.applies(network, train)

    def __init__(self, network: Network, train: Examples, recipe: Recipe) -> None:
        super().__init__(network, train, recipe)
        firing = network.all_firing(train.z)
        self.firing = firing.masked_fill_(firing < _NO_FIRING, 0)

    def _firing(self, z: Tensor, rows: slice | Tensor) -> Tensor:
        return self.firing[rows]
