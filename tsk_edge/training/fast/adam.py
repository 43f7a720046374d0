"""Adam on one flat vector. torch.optim's wrapper alone would double the time of a small model's step."""

import math

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

_EPSILON = 1e-8  # torch's default, as are the betas


class FlatAdam:
    @torch.no_grad()
    def __init__(
        self, parameters: list[Tensor], learning_rate: float, betas: tuple[float, float] = (0.9, 0.999)
    ) -> None:
        self.mean_decay, self.square_decay = betas
        self.values, self.learning_rate, self.steps = parameters_to_vector(parameters), learning_rate, 0
        vector_to_parameters(self.values, parameters)  # makes each a view of the vector
        self.mean, self.mean_square = torch.zeros_like(self.values), torch.zeros_like(self.values)

    def step(self, gradients: list[Tensor]) -> None:
        gradient = torch.cat([part.reshape(-1) for part in gradients])
        self.steps += 1
        self.mean.lerp_(gradient, 1 - self.mean_decay)
        self.mean_square.lerp_(gradient.square_(), 1 - self.square_decay)
        correction = math.sqrt(1 - self.square_decay**self.steps)
        rate = self.learning_rate * correction / (1 - self.mean_decay**self.steps)
        self.values.addcdiv_(self.mean, self.mean_square.sqrt().add_(_EPSILON * correction), value=-rate)
