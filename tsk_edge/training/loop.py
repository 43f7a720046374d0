"""The training loop: epochs of batches, with early stopping."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from tsk_edge.errors import require
from tsk_edge.training.examples import Examples
from tsk_edge.training.network import Network
from tsk_edge.training.paths import choose_step
from tsk_edge.training.step import Recipe

History = dict[str, list[float]]
_LARGEST_PARAMETER = 1e9


def _batches(train: Examples, recipe: Recipe, rng: np.random.Generator) -> list[tuple[slice | Tensor, int]]:
    """The rows of each batch, and their number."""
    n_rows, size = len(train.z), recipe.batch_size
    if recipe.shuffle and size < n_rows:
        order = torch.from_numpy(rng.permutation(n_rows)).to(train.z.device)
        return [(rows, len(rows)) for rows in order.split(size)]
    return [(slice(start, start + size), min(size, n_rows - start)) for start in range(0, n_rows, size)]


def train_network(
    network: Network,
    train: Examples,
    validation: Examples | None,
    recipe: Recipe,
    rng: np.random.Generator,
    after_epoch: Callable[[], None] = lambda: None,
) -> History:
    """Train in place. With validation data, the parameters of the best epoch are the ones left."""
    step = choose_step(network, train, recipe)
    advice = "lower " + " or ".join(
        name for name in ("learning_rate", "weight_decay", "ur_weight") if getattr(recipe, name)
    )
    train_losses: list[float] = []
    val_losses: list[float] = []
    best_state, best_epoch = {}, 0
    for epoch in range(recipe.epochs):
        train_losses.append(sum(step(rows) * size for rows, size in _batches(train, recipe, rng)) / len(train.z))
        require(math.isfinite(train_losses[-1]), f"training went non-finite in epoch {epoch + 1}; {advice}")
        after_epoch()
        if validation is None:
            continue
        val_losses.append(recipe.loss(network.all_scores(validation.z), validation).item())
        require(math.isfinite(val_losses[-1]), f"the validation loss went non-finite in epoch {epoch + 1}")
        if epoch == 0 or val_losses[-1] < val_losses[best_epoch]:
            best_state, best_epoch = {name: values.clone() for name, values in network.state_dict().items()}, epoch
        elif recipe.patience is not None and epoch - best_epoch >= recipe.patience:
            break
    history = {"train_loss": train_losses}
    if validation is not None:
        network.load_state_dict(best_state)
        history["val_loss"] = val_losses
    # Cross-entropy can stay finite while the parameters run away.
    bounded = all(values.abs().max() < _LARGEST_PARAMETER for values in network.parameters())
    require(bounded, f"training went non-finite, or nearly so; {advice}")
    return history
