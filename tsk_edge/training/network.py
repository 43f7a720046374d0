"""A first-order TSK system in torch: either family's antecedents, and linear consequents."""

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.rulebase import Heads, RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.training.heads import HeadRules
from tsk_edge.training.yager import YagerRules

Rules = YagerRules | HeadRules


class Network(nn.Module):
    def __init__(self, rules: Rules, n_outputs: int) -> None:
        super().__init__()
        self.rules = rules
        n_rules, rule_size = rules.counts.numel(), rules.centres.shape[-1]
        self.weights = nn.Parameter(torch.zeros(n_rules, n_outputs, rule_size))
        self.biases = nn.Parameter(torch.zeros(n_rules, n_outputs))

    def forward(self, z: Tensor, firing: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Scores and normalised firing strengths. Pass `firing` where it is known already."""
        read = self.rules.read(z)
        firing = self.rules(read) if firing is None else firing
        n_rules, n_outputs, rule_size = self.weights.shape
        slopes = (self.weights.view(len(read), -1, rule_size) @ read).view(n_rules, n_outputs, len(z))
        return (slopes * firing.T[:, None]).sum(dim=0).T + firing @ self.biases, firing

    def chunks(self, n_rows: int) -> list[slice]:
        n_rules, n_outputs, rule_size = self.weights.shape
        return list(row_chunks(n_rows, n_rules * (rule_size + n_outputs)))

    @torch.no_grad()
    def scores(self, z: Tensor) -> Tensor:
        return torch.cat([self(z[rows])[0] for rows in self.chunks(len(z))])

    @torch.no_grad()
    def firing(self, z: Tensor) -> Tensor:
        return torch.cat([self.rules(self.rules.read(z[rows])) for rows in self.chunks(len(z))])


def torch_scores(model: RuleBase, X: Array) -> Array:
    """Scores for raw rows, in float64: the answers that every export is held to."""
    antecedents = model.antecedents
    network = Network(HeadRules(antecedents) if isinstance(antecedents, Heads) else YagerRules(antecedents), 1)
    network.weights = nn.Parameter(torch.tensor(model.weights))
    network.biases = nn.Parameter(torch.tensor(model.biases))
    network.double()
    chunks = row_chunks(len(X), model.cells_per_row)
    return np.concatenate(
        [network.scores(torch.from_numpy(model.inputs.transform(X[rows]))).numpy() for rows in chunks]
    )
