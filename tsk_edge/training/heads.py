"""MHTSK's antecedents in torch, and the draw of each head's features."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from tsk_edge.rulebase import Heads
from tsk_edge.rulebase.arrays import Array


class _Softplus(nn.Module):
    """Slows spreads as they shrink. Trained directly, some sets of one-feature rules collapse to spikes."""

    def forward(self, raw: Tensor) -> Tensor:
        return nn.functional.softplus(raw).clamp_min(1e-3)

    def right_inverse(self, spreads: Tensor) -> Tensor:
        return spreads + torch.log(-torch.expm1(-spreads))


class HeadRules(nn.Module):
    features: Tensor
    counts: Tensor

    def __init__(self, start: Heads, trainable: bool = False) -> None:
        super().__init__()
        spreads = np.broadcast_to(start.spreads, start.centres.shape) if trainable else start.spreads
        self.centres = nn.Parameter(torch.tensor(start.centres), trainable)
        self.spreads = nn.Parameter(torch.tensor(spreads), trainable)
        if trainable:
            parametrize.register_parametrization(self, "spreads", _Softplus())
        self.register_buffer("features", torch.tensor(start.features))
        self.register_buffer("counts", torch.tensor(start.counts))

    def read(self, z: Tensor) -> Tensor:
        """The features as heads x head size x rows."""
        return z.T.contiguous().index_select(0, self.features.ravel()).view(*self.features.shape, len(z))

    def forward(self, read: Tensor) -> Tensor:
        distance = (read[:, None] - self.centres[..., None]) / self.spreads[..., None]
        logits = self.counts[..., None].to(read.dtype).log() - 0.5 * distance.square().sum(dim=2)
        return logits.flatten(0, 1).T.softmax(dim=1)

    def describe(self) -> Heads:
        features, centres, spreads, counts = (
            values.numpy(force=True) for values in (self.features, self.centres, self.spreads, self.counts)
        )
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
