"""The linear problem that the consequents solve once the firing is fixed."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from tsk_edge.rulebase.arrays import row_chunks
from tsk_edge.training.examples import Examples
from tsk_edge.training.network import Network, read_heads


class Design:
    """The design matrix, whose row is f_r * (z - mean, 1) for every rule. It is built only in blocks.

    Its columns are centred, which leaves the intercept unpenalised, and its rows are weighted.
    """

    def __init__(self, network: Network, train: Examples) -> None:
        self.network, self.z, self.firing = network, train.z, network.all_firing(train.z)
        self.shares = train.row_weights.double() / train.row_weights.double().sum()
        self.root_weights = (self.shares * len(self.z)).sqrt()
        self.mean = (train.z * train.row_weights).mean(dim=0, keepdim=True)
        self.n_rules, _, self.n_terms = network.weights.shape
        self.width = self.n_rules * (self.n_terms + 1)
        self.chunks = list(row_chunks(len(self.z), self.width, 1 << 23))
        self.column_means = torch.cat([self.shares[rows].T @ self._plain(rows) for rows in self.chunks]).sum(dim=0)

    def _plain(self, rows: slice) -> Tensor:
        read = read_heads(self.z[rows] - self.mean, self.network.term_features).double()
        firing = self.firing[rows].reshape(*read.shape[:2], -1, 1)
        return (firing * torch.nn.functional.pad(read, (0, 1), value=1.0)[:, :, None]).flatten(1)

    def blocks(self) -> Iterator[tuple[slice, Tensor]]:
        return ((rows, (self._plain(rows) - self.column_means) * self.root_weights[rows]) for rows in self.chunks)

    @cached_property
    def _factors(self) -> list[tuple[Tensor, Tensor]]:
        """For each head, (terms + 1) x rows and its rules x 1 x rows. Their products are its part of the matrix."""
        features, lines = self.network.term_features, (self.z - self.mean).T.contiguous()
        reads = [torch.nn.functional.pad(lines[head].double(), (0, 0, 0, 1), value=1.0) for head in features]
        firing = self.firing.T.contiguous().double().view(len(features), -1, 1, len(self.z))
        return list(zip(reads, firing, strict=True))

    def times(self, weights: Tensor) -> Tensor:
        """From width x vectors to rows x vectors, without building the matrix."""
        by_head = weights.reshape(len(self._factors), -1, self.n_terms + 1, weights.shape[1]).mT.contiguous()
        scores = weights.new_zeros(weights.shape[1], len(self.z))
        for (read, firing), by_rule in zip(self._factors, by_head, strict=True):
            scores += (by_rule @ read).mul_(firing).sum(dim=0)
        return (scores.T - self.column_means @ weights) * self.root_weights

    def transposed_times(self, duals: Tensor) -> Tensor:
        """From rows x vectors to width x vectors."""
        lines = (duals * self.root_weights).T.contiguous()
        by_rule = torch.cat([(firing * lines) @ read.T for read, firing in self._factors])
        return by_rule.mT.flatten(0, 1) - self.column_means.outer(lines.sum(dim=1))


def penalties_to_try(largest_eigenvalue: Tensor, alpha: float | str) -> Tensor:
    """From the strongest to the weakest."""
    if alpha != "auto":
        return largest_eigenvalue.new_tensor([float(alpha)])
    return largest_eigenvalue.clamp_min(1e-12) * torch.logspace(1, -9, 41).to(largest_eigenvalue)
