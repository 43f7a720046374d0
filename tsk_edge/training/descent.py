"""Adam on the mean squared error, with early stopping."""

import copy
import math
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import click
import numpy as np
import torch
from torch import Tensor

from tsk_edge.errors import require
from tsk_edge.training.network import Network
from tsk_edge.training.yager import YagerRules

History = dict[str, list[float]]
_MIN_SPREAD = 1e-3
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
    verbose: bool


def uniformity_penalty(firing: Tensor) -> Tensor:
    """Cui, Wu and Huang's uniform regularisation: how far the rules' mean firing is from an even share."""
    return (firing.mean(dim=0) - 1 / firing.shape[1]).square().sum()


def _squared_error(scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return ((scores - targets).square() * weights).mean()


def _batches(n_rows: int, schedule: Schedule, rng: np.random.Generator, device: torch.device) -> list[slice | Tensor]:
    if schedule.shuffle and schedule.batch_size < n_rows:
        return list(torch.from_numpy(rng.permutation(n_rows)).to(device).split(schedule.batch_size))
    return [slice(start, start + schedule.batch_size) for start in range(0, n_rows, schedule.batch_size)]


@torch.enable_grad()
def descend(
    network: Network, train: Examples, validation: Examples | None, schedule: Schedule, rng: np.random.Generator
) -> History:
    """Train in place. With validation data, the weights of the best epoch are the ones left."""
    antecedents = [parameter for parameter in network.rules.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [network.weights], "weight_decay": schedule.weight_decay},
        {"params": [network.biases, *antecedents]},
    ]
    optimiser = torch.optim.AdamW(groups, lr=schedule.learning_rate, weight_decay=0, fused=True)
    n_rows = len(train.z)
    cache = not antecedents and n_rows * len(network.biases) <= _MAX_CACHED_FIRING
    fixed_firing = network.firing(train.z) if cache else None

    def step(rows: slice | Tensor) -> float:
        scores, firing = network(train.z[rows], None if fixed_firing is None else fixed_firing[rows])
        error = _squared_error(scores, train.targets[rows], train.weights[rows])
        optimiser.zero_grad()
        (error + schedule.ur_weight * uniformity_penalty(firing) if schedule.ur_weight else error).backward()
        optimiser.step()
        if isinstance(network.rules, YagerRules):
            network.rules.spreads.data.clamp_min_(_MIN_SPREAD)
        return error.item() * len(scores)

    history: History = {"train_loss": []} | ({} if validation is None else {"val_loss": []})
    best_state, best_epoch = None, 0
    hidden = not (schedule.verbose and sys.stderr.isatty())
    with click.progressbar(range(schedule.epochs), label="Training", file=sys.stderr, hidden=hidden) as epochs:
        for epoch in epochs:
            loss = sum(map(step, _batches(n_rows, schedule, rng, train.z.device))) / n_rows
            require(math.isfinite(loss), f"training went non-finite in epoch {epoch + 1}; lower learning_rate")
            history["train_loss"].append(loss)
            if validation is None:
                continue
            losses = history["val_loss"]
            losses.append(_squared_error(network.scores(validation.z), *validation[1:]).item())
            require(math.isfinite(losses[-1]), f"the validation loss went non-finite in epoch {epoch + 1}")
            if best_state is None or losses[-1] < losses[best_epoch]:
                best_state, best_epoch = copy.deepcopy(network.state_dict()), epoch
            elif schedule.patience is not None and epoch - best_epoch >= schedule.patience:
                break
    if best_state is not None:
        network.load_state_dict(best_state)
    return history
