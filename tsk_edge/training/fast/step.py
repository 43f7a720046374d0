"""The part of a hand-derived step that families share: the consequents, the loss and the normalisation."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from tsk_edge.rulebase import heads
from tsk_edge.training.examples import Examples
from tsk_edge.training.fast.adam import FlatAdam
from tsk_edge.training.network import Network
from tsk_edge.training.step import Loss, Recipe, cross_entropy, squared_error


def _squared_error(scores: Tensor, batch: Examples) -> tuple[Tensor, Tensor]:
    residual = scores.sub_(batch.targets.T)
    by_score = (residual * batch.row_weights.T).mul_(2 / residual.numel())
    return residual.mul_(by_score).sum() / 2, by_score


def _cross_entropy(scores: Tensor, batch: Examples) -> tuple[Tensor, Tensor]:
    log_probabilities, weighted = scores.log_softmax(dim=0), (batch.targets * batch.row_weights).T / len(batch.z)
    by_score = log_probabilities.exp().mul_(weighted.sum(dim=0)).sub_(weighted)
    return -log_probabilities.mul_(weighted).sum(), by_score


# From scores, outputs x rows, to the loss and its gradient for them.
_WITH_GRADIENT: dict[Loss, Callable[[Tensor, Examples], tuple[Tensor, Tensor]]] = {
    squared_error: _squared_error,
    cross_entropy: _cross_entropy,
}


class FastFiring(ABC):
    """The IF parts' share of a step."""

    @abstractmethod
    def __init__(self, network: Network, train: Examples) -> None: ...

    @staticmethod
    @abstractmethod
    def applies(network: Network, train: Examples) -> bool: ...

    @abstractmethod
    def forward(self, read: Tensor, rows: slice | Tensor) -> Tensor:
        """The firing, rules x rows, of these training rows. `read` has their features: heads x head size x rows."""

    @abstractmethod
    def backward(self, by_log_strength: Tensor) -> list[Tensor]:
        """From the gradient for the last `forward`'s log strengths to that for each parameter of the sets."""


class HandDerivedStep:
    @staticmethod
    def applies(network: Network, recipe: Recipe) -> bool:
        is_usual = type(network) is Network and recipe.loss in _WITH_GRADIENT and recipe.optimiser is torch.optim.AdamW
        return is_usual and torch.equal(network.features, network.term_features)

    def __init__(self, network: Network, train: Examples, recipe: Recipe, firing: FastFiring) -> None:
        self.train, self.recipe, self.firing = train, recipe, firing
        self.sets, self.features = network.sets, network.features
        self.weights, self.biases = network.weights, network.biases
        self.reads_all = heads.reads_all(network.sets.start.features, train.z.shape[1])
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.optimiser = FlatAdam(list(trained), recipe.learning_rate)

    def _read(self, z: Tensor) -> Tensor:
        if self.reads_all:
            return z.T[None]
        return z.T.contiguous().index_select(0, self.features.ravel()).view(*self.features.shape, len(z))

    def gradients(self, rows: slice | Tensor) -> tuple[Tensor, list[Tensor]]:
        """The batch's loss, and the gradient for each trained parameter. `by_x` is the gradient for x."""
        batch = self.train if self.recipe.batch_size >= len(self.train.z) else self.train.take(rows)
        read = self._read(batch.z)
        n_heads, head_size, n_rows = read.shape
        firing = self.firing.forward(read, rows)
        rule_scores = torch.baddbmm(self.biases.view(n_heads, -1, 1), self.weights.view(n_heads, -1, head_size), read)
        rule_scores = rule_scores.view(*self.biases.shape, n_rows)
        shares = firing[:, None]
        loss, by_score = _WITH_GRADIENT[self.recipe.loss]((shares * rule_scores).sum(dim=0), batch)
        by_rule_score = shares * by_score
        gradients = [by_rule_score.view(n_heads, -1, n_rows) @ read.mT, by_rule_score.sum(dim=2)]
        if self.sets.trainable:
            by_firing = rule_scores.mul_(by_score).sum(dim=1)
            if self.recipe.ur_weight:
                excess_firing = firing.mean(dim=1, keepdim=True) - 1 / len(firing)
                by_firing += excess_firing * (2 * self.recipe.ur_weight / n_rows)
            by_firing *= firing
            by_log_strength = by_firing.addcmul_(firing, by_firing.sum(dim=0), value=-1)  # through the softmax
            gradients += self.firing.backward(by_log_strength)
        return loss, gradients

    @torch.inference_mode()
    def __call__(self, rows: slice | Tensor) -> float:
        loss, gradients = self.gradients(rows)
        if self.recipe.weight_decay:  # decoupled, as in AdamW
            self.weights.mul_(1 - self.recipe.learning_rate * self.recipe.weight_decay)
        self.optimiser.step(gradients)
        self.sets.constrain()
        return loss.item()
