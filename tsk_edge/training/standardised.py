"""Terms that read standardised features while they train. Plain descent needs that to converge."""

import torch
from torch import Tensor

from tsk_edge.rulebase import Consequents
from tsk_edge.training.examples import Examples
from tsk_edge.training.network import Network
from tsk_edge.training.sets import Sets

_LEAST_DEVIATION = 0.01  # of a range


def means_and_deviations(train: Examples) -> tuple[Tensor, Tensor]:
    """Of each feature."""
    means = (train.z * train.row_weights).mean(dim=0)
    variances = ((train.z - means).square() * train.row_weights).mean(dim=0)
    return means, variances.sqrt().clamp_min(_LEAST_DEVIATION)


class StandardisedNetwork(Network):
    """For rules that each read all features. Its consequents start at 0."""

    def __init__(self, sets: Sets, train: Examples) -> None:
        super().__init__(sets, Consequents.zeros(sets.start.features, sets.start.n_rules, train.targets.shape[1]))
        self.to(train.z.device, train.z.dtype)
        self.means, self.deviations = means_and_deviations(train)

    def term_values(self, z: Tensor) -> Tensor:
        return (z - self.means) / self.deviations

    def rule_scores(self, z: Tensor) -> Tensor:
        return super().rule_scores(self.term_values(z))

    @torch.no_grad()
    def folded(self) -> Network:
        weights = self.weights.double() / self.deviations
        biases = self.biases - weights @ self.means.double()
        consequents = Consequents(*(values.numpy(force=True) for values in (self.term_features, weights, biases)))
        return Network(self.sets, consequents).to(self.weights.device, self.weights.dtype)
