"""MHTSK's antecedents in torch, and the draw of each head's features."""

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.rulebase import Heads
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import snap_sets
from tsk_edge.training.yager import LEAST_SPREAD, Pullback


class HeadRules(nn.Module):
    """Trainable spreads pass through a softplus. Trained directly, sets of one-feature rules collapse to spikes."""

    features: Tensor
    counts: Tensor

    def __init__(self, start: Heads, trainable: bool = False) -> None:
        super().__init__()
        self.trainable, spreads = trainable, start.spreads
        if trainable:
            spreads = np.broadcast_to(spreads + np.log(-np.expm1(-spreads)), start.centres.shape)
        self.centres = nn.Parameter(torch.tensor(start.centres), trainable)
        self.raw_spreads = nn.Parameter(torch.tensor(spreads), trainable)
        self.register_buffer("features", torch.tensor(start.features))
        self.register_buffer("counts", torch.tensor(start.counts))

    def _spreads(self) -> Tensor:
        return nn.functional.softplus(self.raw_spreads).clamp_min(LEAST_SPREAD) if self.trainable else self.raw_spreads

    def read(self, z: Tensor) -> Tensor:
        """The features as heads x head size x rows."""
        return z.T.contiguous().index_select(0, self.features.ravel()).view(*self.features.shape, len(z))

    def forward(self, read: Tensor) -> Tensor:
        """Normalised firing strengths, rules x rows."""
        return self.fire(read)[0]

    def fire(self, read: Tensor) -> tuple[Tensor, Pullback]:
        spreads = self._spreads()
        distance = (read[:, None] - self.centres[..., None]) / spreads[..., None]
        logits = self.counts[..., None].to(read.dtype).log() - 0.5 * distance.square().sum(dim=2)

        def pullback(upstream: Tensor) -> list[Tensor]:
            pull = distance * upstream.reshape(*self.counts.shape, 1, -1)
            through_softplus = self.raw_spreads.sigmoid() * (spreads > LEAST_SPREAD)
            return [pull.sum(dim=3) / spreads, (pull * distance).sum(dim=3) / spreads * through_softplus]

        return logits.flatten(0, 1).softmax(dim=0), pullback

    def describe(self) -> Heads:
        parts = self.features, self.centres, self._spreads(), self.counts
        features, centres, spreads, counts = (values.numpy(force=True) for values in parts)
        if self.trainable:
            centres, spreads = snap_sets(centres, spreads)
        return Heads(features, centres, spreads[:1, :1, :1] if np.ptp(spreads) == 0 else spreads, counts)


def draw_features(
    n_features: int, n_heads: int, size: int, rng: np.random.Generator, deal: bool, relevance: Array | None
) -> Array:
    """Distinct features for each head. With `deal`, the first heads share out all features like a deck of cards."""
    odds = None if relevance is None else relevance / relevance.sum()
    heads: list[Array] = []
    if deal:
        hands = -(-n_features // size)
        heads = list(np.resize(rng.permutation(n_features), (hands, size))[:n_heads])
    heads += [rng.choice(n_features, size, replace=False, p=odds) for _ in range(n_heads - len(heads))]
    return np.sort(heads, axis=1)
