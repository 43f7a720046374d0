"""Adam on the mean squared error, with early stopping."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from tsk_edge.errors import require
from tsk_edge.training.network import Network
from tsk_edge.training.yager import LEAST_SPREAD, YagerRules

History = dict[str, list[float]]
_MAX_CACHED_FIRING = 1 << 26


class Examples(NamedTuple):
    z: Tensor  # scaled features
    targets: Tensor  # rows x outputs
    weights: Tensor  # rows x 1, with mean 1


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    batch_size: int
    shuffle: bool
    patience: int | None
    weight_decay: float
    ur_weight: float


def gradients(
    network: Network, batch: Examples, ur_weight: float, firing: Tensor | None
) -> tuple[Tensor, list[Tensor]]:
    """The batch's mean squared error, and the gradient of the loss for each trainable parameter.

    The loss adds Cui, Wu and Huang's uniform regularisation: ur_weight * sum((mean firing - 1 / rules)^2).
    It is derived by hand because on small models autograd's bookkeeping costs more than the arithmetic.
    """
    rules = network.rules
    read, pullback = rules.read(batch.z), None
    if firing is None:
        firing, pullback = rules.fire(read)
    outputs, shares = network.rule_outputs(read), firing[:, None]
    residual = (shares * outputs).sum(dim=0).sub_(batch.targets.T)
    by_score = (residual * batch.weights.T).mul_(2 / residual.numel())
    by_output = shares * by_score
    found = [by_output.view(len(read), -1, len(batch.z)) @ read.mT, by_output.sum(dim=2)]
    if rules.trainable and pullback is not None:
        by_firing = outputs.mul_(by_score).sum(dim=1)
        if ur_weight:
            by_firing += (firing.mean(dim=1, keepdim=True) - 1 / len(firing)) * (2 * ur_weight / len(batch.z))
        by_firing *= firing
        found += pullback(by_firing.addcmul_(firing, by_firing.sum(dim=0), value=-1))
    return residual.mul_(by_score).sum() / 2, found


class _Adam:
    """Adam on one flat vector. torch.optim's wrapper alone would double the time of a small model's step."""

    def __init__(self, parameters: list[Tensor], learning_rate: float) -> None:
        self.values, self.learning_rate, self.steps = parameters_to_vector(parameters), learning_rate, 0
        vector_to_parameters(self.values, parameters)  # makes each a view of the vector
        self.mean, self.mean_square = torch.zeros_like(self.values), torch.zeros_like(self.values)

    def step(self, gradients: list[Tensor]) -> None:
        gradient = torch.cat([part.reshape(-1) for part in gradients])
        self.steps += 1
        self.mean.lerp_(gradient, 0.1)
        self.mean_square.lerp_(gradient.square_(), 0.001)
        correction = math.sqrt(1 - 0.999**self.steps)
        rate = self.learning_rate * correction / (1 - 0.9**self.steps)
        self.values.addcdiv_(self.mean, self.mean_square.sqrt().add_(1e-8 * correction), value=-rate)


def _batches(n_rows: int, schedule: Schedule, rng: np.random.Generator, device: torch.device) -> list[slice | Tensor]:
    if schedule.shuffle and schedule.batch_size < n_rows:
        return list(torch.from_numpy(rng.permutation(n_rows)).to(device).split(schedule.batch_size))
    return [slice(start, start + schedule.batch_size) for start in range(0, n_rows, schedule.batch_size)]


@torch.no_grad()
def descend(
    network: Network,
    train: Examples,
    validation: Examples | None,
    schedule: Schedule,
    rng: np.random.Generator,
    after_epoch: Callable[[], None] = lambda: None,
) -> History:
    """Train in place. With validation data, the weights of the best epoch are the ones left."""
    rules, n_rows = network.rules, len(train.z)
    trained: list[Tensor] = [network.weights, network.biases, *(rules.parameters() if rules.trainable else ())]
    optimiser = _Adam(trained, schedule.learning_rate)
    cache = not rules.trainable and n_rows * len(network.biases) <= _MAX_CACHED_FIRING
    fixed_firing = network.firing(train.z) if cache else None

    @torch.inference_mode()
    def step(rows: slice | Tensor) -> float:
        batch = train if schedule.batch_size >= n_rows else Examples(*(part[rows] for part in train))
        firing = None if fixed_firing is None else fixed_firing[rows].T.contiguous()
        error, found = gradients(network, batch, schedule.ur_weight, firing)
        if schedule.weight_decay:  # decoupled, as in AdamW
            network.weights.mul_(1 - schedule.learning_rate * schedule.weight_decay)
        optimiser.step(found)
        if isinstance(rules, YagerRules):
            rules.spreads.clamp_min_(LEAST_SPREAD)
        return error.item() * len(batch.z)

    history: History = {"train_loss": []} | ({} if validation is None else {"val_loss": []})
    best_values, best_epoch = None, 0
    for epoch in range(schedule.epochs):
        loss = sum(map(step, _batches(n_rows, schedule, rng, train.z.device))) / n_rows
        require(math.isfinite(loss), f"training went non-finite in epoch {epoch + 1}; lower learning_rate")
        history["train_loss"].append(loss)
        after_epoch()
        if validation is None:
            continue
        losses = history["val_loss"]
        losses.append(((network.scores(validation.z) - validation.targets).square() * validation.weights).mean().item())
        require(math.isfinite(losses[-1]), f"the validation loss went non-finite in epoch {epoch + 1}")
        if best_values is None or losses[-1] < losses[best_epoch]:
            best_values, best_epoch = optimiser.values.clone(), epoch
        elif schedule.patience is not None and epoch - best_epoch >= schedule.patience:
            break
    if best_values is not None:
        optimiser.values.copy_(best_values)
    return history
