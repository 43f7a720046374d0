"""One step of training, the plain way: a loss, autograd and torch's optimiser. It serves every family."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from tsk_edge.training.examples import Examples
from tsk_edge.training.network import Network

Loss = Callable[[Tensor, Examples], Tensor]  # from a batch's scores to one number
Step = Callable[[slice | Tensor], float]  # learns from these training rows, and returns their loss


def squared_error(scores: Tensor, batch: Examples) -> Tensor:
    return ((scores - batch.targets).square() * batch.row_weights).mean()


def half_summed_squares(scores: Tensor, batch: Examples) -> Tensor:
    """The squared error on the papers' scale, which matters under plain descent."""
    return squared_error(scores, batch) * (scores.shape[1] / 2)


def cross_entropy(scores: Tensor, batch: Examples) -> Tensor:
    """It takes the scores as logits."""
    by_row = -(batch.targets * scores.log_softmax(dim=1)).sum(dim=1, keepdim=True)
    return (by_row * batch.row_weights).mean()


def unevenness(firing: Tensor) -> Tensor:
    """Cui, Wu and Huang's uniform regularisation: how far the rules' mean firing is from an even share."""
    return (firing.mean(dim=0) - 1 / firing.shape[1]).square().sum()


LOSSES: dict[str, Loss] = {"squared_error": squared_error, "cross_entropy": cross_entropy}


@dataclass(frozen=True)
class Recipe:
    """How to train. The fields are the estimators' parameters, with every "auto" settled."""

    loss: Loss
    epochs: int
    learning_rate: float
    batch_size: int
    shuffle: bool = True
    patience: int | None = None
    weight_decay: float = 0.0
    ur_weight: float = 0.0
    optimiser: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW


class AutogradStep:
    def __init__(self, network: Network, train: Examples, recipe: Recipe) -> None:
        self.network, self.train, self.recipe = network, train, recipe
        decayed = {"params": [network.weights], "weight_decay": recipe.weight_decay}
        others = {"params": [p for p in network.parameters() if p is not network.weights], "weight_decay": 0.0}
        self.optimiser = recipe.optimiser([decayed, others], lr=recipe.learning_rate, fused=True)

    def _firing(self, z: Tensor, rows: slice | Tensor) -> Tensor:
        return self.network.firing(z)

    @torch.enable_grad()
    def __call__(self, rows: slice | Tensor) -> float:
        batch = self.train.take(rows)
        firing = self._firing(batch.z, rows)
        loss = self.recipe.loss(self.network.mix(batch.z, firing), batch)
        self.optimiser.zero_grad()
        penalised = loss + self.recipe.ur_weight * unevenness(firing) if self.recipe.ur_weight else loss
        penalised.backward()
        self.optimiser.step()
        self.network.sets.constrain()
        return loss.item()
