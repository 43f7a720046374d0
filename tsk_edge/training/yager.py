"""AYATSK's antecedents in torch."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.rulebase import Yager
from tsk_edge.rulebase.antecedents import strength_floor
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.simplify import snap_sets

Pullback = Callable[[Tensor], list[Tensor]]  # the loss's gradient for log strengths -> for each parameter
LEAST_SPREAD = 1e-3
_CACHE_CELLS, _GPU_CELLS = 1 << 16, 1 << 26


class YagerRules(nn.Module):
    """`sets`, rules x features, says which row of the centres each rule uses; None gives rule r row r."""

    counts: Tensor
    sets: Tensor | None
    trainable = True

    def __init__(self, start: Yager, sets: Array | None = None) -> None:
        super().__init__()
        self.k, self.lam = start.k, start.lam
        self.centres = nn.Parameter(torch.tensor(start.centres))
        self.spreads = nn.Parameter(torch.tensor(start.spreads))
        self.register_buffer("sets", None if sets is None else torch.tensor(sets))
        self.register_buffer("counts", torch.tensor(start.counts if sets is None else np.ones(len(sets), np.int64)))

    def _by_rule(self) -> tuple[Tensor, Tensor]:
        centres, spreads, sets = self.centres, self.spreads, self.sets
        return (centres, spreads) if sets is None else (centres.gather(0, sets), spreads.gather(0, sets))

    def read(self, z: Tensor) -> Tensor:
        """The features as heads x head size x rows. All rules here form one head."""
        return z.T[None]

    def forward(self, read: Tensor) -> Tensor:
        """Normalised firing strengths, rules x rows, by the paper's equations."""
        centres, spreads = self._by_rule()
        bell_less_one = torch.expm1(-0.5 * ((read.mT - centres[:, None]) / spreads[:, None]) ** 2)
        misfit = -bell_less_one if self.k is None else -torch.expm1(math.log(self.k) * bell_less_one)
        strength = 1 - torch.exp(torch.logsumexp(self.lam * torch.log(misfit), dim=2) / self.lam)
        strength = strength.clamp_min(strength_floor(self.k)) * self.counts[:, None]
        return strength / strength.sum(dim=0)

    def fire(self, read: Tensor) -> tuple[Tensor, Pullback]:
        """`forward` with its gradient by hand, worked in place on blocks that stay in cache.

        With d = (z - centre) / spread, g = exp(-d^2 / 2), mu = k^(g - 1), u = 1 - mu and w = 1 - norm:

            dw / dcentre = norm * u^lam / sum(u^lam) * mu * g * d / u * ln k / spread,    dw / dspread = that * d
        """
        assert self.k is not None, "only imported models have Gaussian sets"
        z, (centres, spreads), sets = read[0].T, self._by_rule(), self.sets
        log_k, lam, floor, tiny = math.log(self.k), self.lam, strength_floor(self.k), torch.finfo(z.dtype).eps
        steepness = spreads.reciprocal()
        shift, zero, minus_log_k = (centres * steepness).neg_(), z.new_zeros(()), z.new_full((), -log_k)
        blocks, norms = [], []
        for rows in row_chunks(len(z), centres.numel(), _GPU_CELLS if z.is_cuda else _CACHE_CELLS):
            block = z[rows, None]
            slope = torch.addcmul(shift, block, steepness)
            # The clamps at -30 keep denormal numbers, which are very slow, out of the products.
            bell = torch.addcmul(zero, slope, slope, value=-0.5).clamp_min_(-30).exp_()
            slope.mul_(bell)
            membership = torch.add(minus_log_k, bell, alpha=log_k, out=bell).exp_()
            slope.mul_(membership)
            misfit = membership.neg_().add_(1).clamp_min_(tiny)
            slope.div_(misfit)
            largest = misfit.amax(dim=2, keepdim=True)
            power = misfit.div_(largest).log_().mul_(lam).clamp_min_(-30).exp_()
            total = power.sum(dim=2, keepdim=True)
            norms.append(total.pow(1 / lam).mul_(largest))
            blocks.append((rows, block, slope.mul_(power), total))
        norm = torch.cat(norms)
        strength = (1 - norm).clamp_min_(floor)

        def pullback(upstream: Tensor) -> list[Tensor]:
            factor = (upstream.T[..., None] * norm).div_(strength).masked_fill_(strength <= floor, 0)
            plain, times_z = torch.zeros_like(centres), torch.zeros_like(centres)
            for rows, block, slope, total in blocks:
                plain += slope.mul_(factor[rows] / total).sum(dim=0)
                times_z += slope.mul_(block).sum(dim=0)
            gain = steepness * log_k
            gradients = [plain * gain, times_z.addcmul_(centres, plain, value=-1).mul_(gain).mul_(steepness)]
            return (
                gradients
                if sets is None
                else [torch.zeros_like(self.centres).scatter_add_(0, sets, g) for g in gradients]
            )

        return (strength / strength.sum(dim=1, keepdim=True))[..., 0].T.contiguous(), pullback

    def describe(self) -> Yager:
        trained = snap_sets(self.centres.numpy(force=True)[None], self.spreads.numpy(force=True)[None])
        sets = None if self.sets is None else self.sets.numpy(force=True)
        centres, spreads = (values[0] if sets is None else np.take_along_axis(values[0], sets, 0) for values in trained)
        return Yager(centres, spreads, self.counts.numpy(force=True), self.k, self.lam)
