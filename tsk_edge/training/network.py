"""A first-order TSK system in torch, for any family."""

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.rulebase import Consequents, RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.training.sets import Sets
from tsk_edge.training.torch_ops import TORCH


def read_heads(z: Tensor, features: Tensor) -> Tensor:
    """Rows x heads x the features of a head."""
    return z.index_select(1, features.ravel()).view(len(z), *features.shape)


class Network(nn.Module):
    features: Tensor
    term_features: Tensor
    counts: Tensor

    def __init__(self, sets: Sets, consequents: Consequents) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor(consequents.weights))
        self.biases = nn.Parameter(torch.tensor(consequents.biases))
        self.sets = sets
        self.register_buffer("features", torch.tensor(sets.start.features))
        self.register_buffer("term_features", torch.tensor(consequents.features))
        self.register_buffer("counts", torch.tensor(sets.start.counts))

    def firing(self, z: Tensor) -> Tensor:
        """Rows x rules."""
        centres, spreads = self.sets()
        n_heads, n_conditions = self.features.shape
        offsets = read_heads(z, self.features)[:, :, None] - centres.view(n_heads, -1, n_conditions)
        log_strengths = self.sets.start.log_strength(TORCH, offsets.flatten(1, 2) / spreads)[..., 0]
        return (log_strengths + self.counts.to(z.dtype).log()).softmax(dim=1)

    def rule_scores(self, z: Tensor) -> Tensor:
        """Rows x rules x outputs."""
        n_heads, n_terms = self.term_features.shape
        sums = torch.einsum("nht,hwt->nhw", read_heads(z, self.term_features), self.weights.view(n_heads, -1, n_terms))
        return sums.reshape(len(z), *self.biases.shape) + self.biases

    def mix(self, z: Tensor, firing: Tensor) -> Tensor:
        """Scores, rows x outputs, with the rules' shares as given."""
        return (firing[..., None] * self.rule_scores(z)).sum(dim=1)

    def forward(self, z: Tensor) -> Tensor:
        return self.mix(z, self.firing(z))

    def chunks(self, z: Tensor) -> list[Tensor]:
        """Few enough rows at a time to keep working arrays small."""
        n_rules, n_outputs, n_terms = self.weights.shape
        cells_per_row = n_rules * (max(n_terms, self.features.shape[1]) + n_outputs)
        return [z[rows] for rows in row_chunks(len(z), cells_per_row)]

    @torch.no_grad()
    def all_scores(self, z: Tensor) -> Tensor:
        """`forward` for any number of rows."""
        return torch.cat([self(chunk) for chunk in self.chunks(z)])

    @torch.no_grad()
    def all_firing(self, z: Tensor) -> Tensor:
        """`firing` for any number of rows."""
        return torch.cat([self.firing(chunk) for chunk in self.chunks(z)])

    def folded(self) -> "Network":
        """Without whatever a subclass adds for training."""
        return self

    def consequents(self) -> Consequents:
        return Consequents(*(values.numpy(force=True) for values in (self.term_features, self.weights, self.biases)))


def network_of(rule_base: RuleBase) -> Network:
    """In float64."""
    return Network(Sets(rule_base.antecedents), rule_base.consequents).double()


def torch_scores(rule_base: RuleBase, X: Array) -> Array:
    """Scores for raw rows, in float64: the answers that every export is held to."""
    network = network_of(rule_base)
    return np.concatenate([network.all_scores(torch.from_numpy(z)).numpy() for z in rule_base.scaled_chunks(X)])


def torch_values(rule_base: RuleBase, X: Array) -> Array:
    return rule_base.outputs.link.values(torch_scores(rule_base, X))
