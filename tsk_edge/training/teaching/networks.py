"""Small multilayer perceptrons that train side by side, each on its own rows."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import silu

from tsk_edge.training.fast.adam import FlatAdam
from tsk_edge.training.sparse.problem import evenly_drawn, expected, shuffled

_STEPS, _BATCH_ROWS, _LEARNING_RATE, _WARM_UP_STEPS, _WEIGHT_DECAY = 300, 128, 0.015, 20, 0.05
_NARROW, _WIDE, _MANY_ROWS = 64, 96, 2000
_YOUNG = 0.15  # of the steps. On noisy data a network is at its best long before the end
Layers = list[Tensor]  # weights and biases in turn, each with a first axis of members


def scores_of(layers: Layers, x: Tensor) -> Tensor:
    """From members x rows x features to members x equations x rows."""
    for weights, biases in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        x = silu(torch.baddbmm(biases, x, weights))
    return torch.baddbmm(layers[-1], x, layers[-2]).mT


def _start(n_members: int, sizes: list[int], generator: torch.Generator) -> Layers:
    layers = []
    for n_in, n_out in pairwise(sizes):
        layers += [(2 * torch.rand(n_members, n, n_out, generator=generator) - 1) / n_in**0.5 for n in (n_in, 1)]
    return layers


@torch.enable_grad()
def train_networks(
    x: Tensor, targets: Tensor, classify: bool, row_weights: Tensor, generator: torch.Generator
) -> list[Layers]:
    """Young, and fully trained. `row_weights` is members x rows."""
    n_steps, width = int(_STEPS * max(0.5, len(x) / 500) ** 0.5), _WIDE if len(x) > _MANY_ROWS else _NARROW
    layers = _start(len(row_weights), [x.shape[1], width, width, targets.shape[1]], generator)
    optimiser = FlatAdam([layer.requires_grad_() for layer in layers], 0.0, betas=(0.9, 0.95))
    batch_rows, young = min(_BATCH_ROWS, len(x) // 4), layers
    batches = evenly_drawn(row_weights.cumsum(1, dtype=torch.float64), n_steps * batch_rows, generator)
    for number, rows in enumerate(shuffled(batches, generator).split(batch_rows, dim=1)):
        scores = scores_of(layers, x[rows])
        # That of the cross-entropy or the squared error.
        gradient = (expected(scores.detach(), classify) - targets[rows].mT) / batch_rows
        optimiser.learning_rate = _LEARNING_RATE * min(1, (number + 1) / _WARM_UP_STEPS, 1.5 * (1 - number / n_steps))
        gradients = torch.autograd.grad((scores * gradient).sum(), layers)  # with `grad_outputs`, torch imports SymPy
        optimiser.values.mul_(1 - optimiser.learning_rate * _WEIGHT_DECAY)
        optimiser.step(list(gradients))
        if number == int(_YOUNG * n_steps):
            young = [layer.detach().clone() for layer in layers]
    return [young, [layer.detach() for layer in layers]]
