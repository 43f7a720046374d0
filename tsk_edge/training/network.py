"""A first-order TSK system in torch, for any family, and what a rule base keeps of its training rows."""

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.errors import require
from tsk_edge.rulebase import Consequents, RuleBase
from tsk_edge.rulebase.antecedents import IDLE_SCORE
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.logic import GeneralAntecedents
from tsk_edge.rulebase.profile import Profile
from tsk_edge.training.examples import Examples
from tsk_edge.training.sets import GeneralSets, Sets
from tsk_edge.training.torch_ops import TORCH

_LEAST_DEVIATION = 0.01  # of a range


def read_heads(z: Tensor, features: Tensor) -> Tensor:
    """Rows x heads x the features of a head."""
    return z.index_select(1, features.ravel()).view(len(z), *features.shape)


def _consequents(features: Tensor, weights: Tensor, biases: Tensor) -> Consequents:
    return Consequents(features.numpy(force=True), weights.numpy(force=True), biases.numpy(force=True))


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
        return _consequents(self.term_features, self.weights, self.biases)


class GeneralNetwork(Network):
    """For rules that people write. Its parameters are `weights`, `biases` and `sets.points`, each by rule."""

    sets: GeneralSets

    def firing(self, z: Tensor) -> Tensor:
        read = read_heads(z, self.features)
        return self.sets.firing(read.repeat_interleave(len(self.biases) // len(self.features), dim=1))

    def mix(self, z: Tensor, firing: Tensor) -> Tensor:
        scores = super().mix(z, firing)
        return scores + IDLE_SCORE * (1 - firing.sum(dim=-1, keepdim=True)) if self.sets.start.can_be_idle else scores


def network_of(rule_base: RuleBase) -> Network:
    """In float64."""
    if isinstance(rule_base.antecedents, GeneralAntecedents):
        return GeneralNetwork(GeneralSets(rule_base.antecedents), rule_base.consequents).double()
    return Network(Sets(rule_base.antecedents), rule_base.consequents).double()


def torch_scores(rule_base: RuleBase, X: Array) -> Array:
    """Scores for raw rows, in float64: the answers that every export is held to."""
    if rule_base.is_detector:  # it has no network, and is trained in NumPy
        return rule_base.scores(X)
    # Small results that lay between torch's large working arrays would keep the memory of those from being used again.
    network, scores = network_of(rule_base), np.empty((len(X), rule_base.outputs.size))
    for rows in row_chunks(len(X), rule_base.cells_per_row):
        z = rule_base.inputs.transform(rule_base.columns_of(X[rows]))
        scores[rows] = network.all_scores(torch.from_numpy(z)).numpy()
    return scores


def torch_values(rule_base: RuleBase, X: Array) -> Array:
    return rule_base.outputs.link.values(torch_scores(rule_base, X))


def means_and_deviations(train: Examples) -> tuple[Tensor, Tensor]:
    """Of each feature."""
    means = (train.z * train.row_weights).mean(dim=0)
    variances = ((train.z - means).square() * train.row_weights).mean(dim=0)
    return means, variances.sqrt().clamp_min(_LEAST_DEVIATION)


class StandardisedNetwork(Network):
    """Its terms read standardised features, as plain descent needs. Each rule reads all, with weights from 0."""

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
        consequents = _consequents(self.term_features, weights, biases)
        return Network(self.sets, consequents).to(self.weights.device, self.weights.dtype)


def _total_variance(values: Tensor) -> float:
    return values.var(dim=0, correction=0).sum().item()


@torch.no_grad()
def scores_and_profile(network: Network, z: Tensor) -> tuple[Array, Profile]:
    """Both come from one pass over the training rows."""
    chunks, chunk_scores = network.chunks(z), []
    total_firing = peak_firing = z.new_zeros(len(network.biases))
    for chunk in chunks:
        firing = network.firing(chunk)
        chunk_scores.append(network.mix(chunk, firing))
        total_firing = total_firing + firing.sum(dim=0)
        peak_firing = peak_firing.maximum(firing.amax(dim=0))
    scores, mean_firing = torch.cat(chunk_scores), total_firing / len(z)
    require(scores.isfinite().all(), "training went non-finite; lower learning_rate")
    linear_scores = torch.cat([network.mix(chunk, mean_firing) for chunk in chunks])
    nonlinear_share = _total_variance(scores - linear_scores) / max(_total_variance(scores), 1e-12)
    profile = Profile(
        feature_means=z.mean(dim=0).numpy(force=True),
        feature_deviations=z.std(dim=0, correction=0).numpy(force=True),
        mean_firing=mean_firing.numpy(force=True),
        peak_firing=peak_firing.numpy(force=True),
        nonlinearity=round(nonlinear_share**0.5, 4),
    )
    return scores.numpy(force=True), profile
