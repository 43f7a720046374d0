"""AYATSK's antecedents in torch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tsk_edge.rulebase import Yager
from tsk_edge.rulebase.antecedents import strength_floor
from tsk_edge.rulebase.arrays import Array, row_chunks

_CACHE_CELLS = 1 << 16


def yager_strengths(z: Tensor, centres: Tensor, spreads: Tensor, k: float | None, lam: float) -> Tensor:
    """The paper's equations, rows x rules. Predictions use these; training uses the fused form below."""
    bell_less_one = torch.expm1(-0.5 * ((z[:, None] - centres) / spreads) ** 2)
    misfit = -bell_less_one if k is None else -torch.expm1(math.log(k) * bell_less_one)
    return 1 - torch.exp(torch.logsumexp(lam * torch.log(misfit), dim=2) / lam)


class FusedYagerStrengths(torch.autograd.Function):
    """`yager_strengths` with a hand-derived gradient, worked in place on blocks that stay in cache.

    With d = (z - centre) / spread, g = exp(-d^2 / 2), mu = k^(g - 1), u = 1 - mu and norm = (sum u^lam)^(1 / lam):

        dw / dcentre = norm * u^lam / sum(u^lam) * mu * g * d / u * ln k / spread,    dw / dspread = that * d
    """

    @staticmethod
    def forward(ctx: Any, z: Tensor, centres: Tensor, spreads: Tensor, k: float, lam: float) -> Tensor:
        log_k, tiny = math.log(k), torch.finfo(z.dtype).eps
        steepness = 1 / spreads
        shift, zero, minus_log_k = -centres * steepness, z.new_zeros(()), z.new_full((), -log_k)
        slopes = z.new_empty(len(z), *centres.shape)
        norms, totals = z.new_empty(len(z), len(centres), 1), z.new_empty(len(z), len(centres), 1)
        ctx.blocks = list(row_chunks(len(z), centres.numel(), z.numel() * len(centres) if z.is_cuda else _CACHE_CELLS))
        for rows in ctx.blocks:
            slope = torch.addcmul(shift, z[rows, None], steepness, out=slopes[rows])
            # The clamps at -30 keep denormal numbers, which are very slow, out of the products.
            bell = torch.addcmul(zero, slope, slope, value=-0.5).clamp_min_(-30).exp_()
            slope.mul_(bell)
            membership = torch.add(minus_log_k, bell, alpha=log_k, out=bell).exp_()
            slope.mul_(membership)
            misfit = membership.neg_().add_(1).clamp_min_(tiny)
            slope.div_(misfit)
            largest = misfit.amax(dim=2, keepdim=True)
            power = misfit.div_(largest).log_().mul_(lam).clamp_min_(-30).exp_()
            slope.mul_(power)
            total = torch.sum(power, dim=2, keepdim=True, out=totals[rows])
            torch.mul(largest, total.pow(1 / lam), out=norms[rows])
        ctx.save_for_backward(z, centres, steepness, slopes, log_k * norms / totals)
        return 1 - norms[..., 0]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        z, centres, steepness, slopes, factors = ctx.saved_tensors
        factors = factors * upstream[..., None]
        plain, times_z = torch.zeros_like(centres), torch.zeros_like(centres)
        for rows in ctx.blocks:
            weighted = slopes[rows] * factors[rows]
            plain += weighted.sum(dim=0)
            times_z += weighted.mul_(z[rows, None]).sum(dim=0)
        return None, plain * steepness, (times_z - centres * plain) * steepness**2, None, None


class YagerRules(nn.Module):
    """`sets`, rules x features, says which row of the centres each rule uses; None gives rule r row r."""

    counts: Tensor
    sets: Tensor | None

    def __init__(self, start: Yager, sets: Array | None = None) -> None:
        super().__init__()
        self.k, self.lam = start.k, start.lam
        self.centres = nn.Parameter(torch.tensor(start.centres))
        self.spreads = nn.Parameter(torch.tensor(start.spreads))
        self.register_buffer("sets", None if sets is None else torch.tensor(sets))
        self.register_buffer("counts", torch.tensor(start.counts if sets is None else np.ones(len(sets), np.int64)))

    def _by_rule(self, values: Tensor) -> Tensor:
        return values if self.sets is None else values.gather(0, self.sets)

    def read(self, z: Tensor) -> Tensor:
        """The features as heads x head size x rows. All rules here form one head."""
        return z.T[None]

    def forward(self, read: Tensor) -> Tensor:
        strengths = FusedYagerStrengths.apply if torch.is_grad_enabled() else yager_strengths
        strength = strengths(read[0].T, self._by_rule(self.centres), self._by_rule(self.spreads), self.k, self.lam)
        strength = strength.clamp_min(strength_floor(self.k)) * self.counts
        return strength / strength.sum(dim=1, keepdim=True)

    def describe(self) -> Yager:
        centres, spreads = (self._by_rule(values).numpy(force=True) for values in (self.centres, self.spreads))
        return Yager(centres, spreads, self.counts.numpy(force=True), self.k, self.lam)
