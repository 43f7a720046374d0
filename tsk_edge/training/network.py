"""A first-order TSK system in torch: either family's antecedents, and linear consequents."""

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.errors import require
from tsk_edge.rulebase import Heads, RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.profile import Profile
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

    def rule_outputs(self, read: Tensor) -> Tensor:
        """Rules x outputs x rows."""
        weights, n_heads = self.weights, len(read)
        outputs = torch.baddbmm(self.biases.view(n_heads, -1, 1), weights.view(n_heads, -1, weights.shape[2]), read)
        return outputs.view(*weights.shape[:2], read.shape[2])

    def forward(self, z: Tensor, firing: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Scores, rows x outputs, and normalised firing strengths, rules x rows, unless those are given."""
        read = self.rules.read(z)
        firing = self.rules(read) if firing is None else firing
        return (firing[:, None] * self.rule_outputs(read)).sum(dim=0).T, firing

    def chunks(self, n_rows: int) -> list[slice]:
        n_rules, n_outputs, rule_size = self.weights.shape
        return list(row_chunks(n_rows, n_rules * (rule_size + n_outputs)))

    @torch.no_grad()
    def scores(self, z: Tensor) -> Tensor:
        return torch.cat([self(z[rows])[0] for rows in self.chunks(len(z))])

    @torch.no_grad()
    def firing(self, z: Tensor) -> Tensor:
        """Rows x rules."""
        return torch.cat([self.rules(self.rules.read(z[rows])).T for rows in self.chunks(len(z))])


def network_of(model: RuleBase) -> Network:
    """In float64."""
    antecedents = model.antecedents
    network = Network(HeadRules(antecedents) if isinstance(antecedents, Heads) else YagerRules(antecedents), 1)
    network.weights = nn.Parameter(torch.tensor(model.weights))
    network.biases = nn.Parameter(torch.tensor(model.biases))
    return network.double()


def torch_scores(model: RuleBase, X: Array) -> Array:
    """Scores for raw rows, in float64: the answers that every export is held to."""
    network = network_of(model)
    scaled = (torch.from_numpy(model.inputs.transform(X[rows])) for rows in row_chunks(len(X), model.cells_per_row))
    return np.concatenate([network.scores(z).numpy() for z in scaled])


@torch.no_grad()
def survey(network: Network, z: Tensor) -> tuple[Array, Profile]:
    """The scores of the training rows, and the statistics that a rule base keeps of them."""
    chunks, parts = network.chunks(len(z)), []
    total, peak = z.new_zeros(len(network.biases)), z.new_zeros(len(network.biases))
    for rows in chunks:
        part, firing = network(z[rows])
        parts.append(part)
        total, peak = total + firing.sum(dim=1), peak.maximum(firing.amax(dim=1))
    scores, mean = torch.cat(parts).double(), total / len(z)
    require(scores.isfinite().all(), "training went non-finite; lower learning_rate")
    linear = torch.cat([network(z[rows], mean[:, None])[0] for rows in chunks])
    moved, spread = (values.var(dim=0, correction=0).sum().item() for values in (scores - linear, scores))
    statistics = (values.numpy(force=True) for values in (z.mean(dim=0), z.std(dim=0, correction=0), mean, peak))
    means, deviations, mean_firing, peak_firing = statistics
    nonlinearity = round((moved / max(spread, 1e-12)) ** 0.5, 4)
    return scores.numpy(force=True), Profile(means, deviations, mean_firing, peak_firing, nonlinearity)
