"""For the families whose papers train by plain gradient descent, on all rows at once."""

import math
from dataclasses import replace

import numpy as np
import torch

from tsk_edge.estimators.papers import PaperEstimator
from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.training.examples import Examples
from tsk_edge.training.losses import half_summed_squares, squared_error
from tsk_edge.training.network import Network
from tsk_edge.training.sets import Sets
from tsk_edge.training.standardised import StandardisedNetwork
from tsk_edge.training.step import Recipe

_LARGEST_BATCH = 1024  # beyond, a step would take more memory and find much the same gradient


def full_batch_descent(epochs: int, rate: float, n_rows: int) -> Recipe:
    return Recipe(half_summed_squares, epochs, rate, batch_size=n_rows, optimiser=torch.optim.SGD)


@with_parameters
class DescentEstimator(PaperEstimator):
    learning_rate: float | str = "auto"
    """The step size. "auto" is 1 / (D + 1) for D features, which cannot diverge, and at most 0.1."""
    batch_size: int | str | None = "auto"
    """Rows in a step. "auto" is all of them up to 1,024, and None is all rows."""

    def _auto_learning_rate(self, n_features: int) -> float:
        return min(0.1, 1 / (n_features + 1))

    def _auto_batch_size(self, n_rows: int) -> int:
        return math.ceil(n_rows / math.ceil(n_rows / _LARGEST_BATCH))  # even ones, as a tiny last batch could diverge

    def _start_network(self, sets: Sets, train: Examples, rng: np.random.Generator) -> Network:
        return StandardisedNetwork(sets, train)

    def _recipe(self, n_rows: int, n_features: int) -> Recipe:
        recipe = super()._recipe(n_rows, n_features)
        loss = half_summed_squares if recipe.loss is squared_error else recipe.loss
        return replace(recipe, loss=loss, optimiser=torch.optim.SGD)
