"""Composite exponential sets under the Yager T-norm, as in AYATSK. It works in place, on blocks that stay in cache.

With d = (z - centre) / spread, bell = exp(-d^2 / 2), mu = k^(bell - 1), misfit = 1 - mu and strength = 1 - norm:

    d strength / d centre = norm * misfit^lambda / sum(misfit^lambda) * (mu * bell * d / misfit) * ln k / spread
    d strength / d spread = that * d
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from tsk_edge.formulas.aggregations import Yager
from tsk_edge.formulas.memberships import CompositeExponential
from tsk_edge.rulebase.arrays import row_chunks
from tsk_edge.training.examples import Examples
from tsk_edge.training.fast.step import FastFiring
from tsk_edge.training.network import Network
from tsk_edge.training.sets import SharedSets, TrainedSets

_CACHE_CELLS, _GPU_CELLS = 1 << 16, 1 << 26
_LEAST_LOG = {torch.float32: -30, torch.float64: -230}  # keeps denormal numbers, which are slow, out of the products


class _Block(NamedTuple):
    """What `backward` needs of some rows."""

    rows: slice
    z: Tensor  # rows x 1 x features
    slopes: Tensor  # rows x rules x features: misfit^lambda * (mu * bell * d / misfit), up to a factor
    total: Tensor  # rows x rules x 1: sum(misfit^lambda), up to the same factor
    norm: Tensor


class YagerFiring(FastFiring):
    @staticmethod
    def applies(network: Network, train: Examples) -> bool:
        start = network.sets.start
        formulas_fit = isinstance(start.membership, CompositeExponential) and isinstance(start.aggregation, Yager)
        one_plain_head = len(start.features) == 1 and start.counts.max() == 1
        return formulas_fit and one_plain_head and type(network.sets) in (TrainedSets, SharedSets)

    def __init__(self, network: Network, train: Examples) -> None:
        self.sets, start = network.sets, network.sets.start
        parameters = start.membership.parameters() | start.aggregation.parameters()
        self.log_k, self.exponent, self.floor = (
            math.log(parameters["k"]),
            parameters["lambda"],
            parameters["strength_floor"],
        )
        self.zero, self.minus_log_k = train.z.new_zeros(()), train.z.new_full((), -self.log_k)
        self.least_log = _LEAST_LOG[train.z.dtype]
        self.block_cells = _GPU_CELLS if train.z.is_cuda else _CACHE_CELLS

    def _block(self, z: Tensor, rows: slice, shift: Tensor) -> _Block:
        z = z[rows, None]
        slopes = torch.addcmul(shift, z, self.steepness)  # d so far; each further factor joins before it is overwritten
        bell = torch.addcmul(self.zero, slopes, slopes, value=-0.5).clamp_min_(self.least_log).exp_()
        slopes.mul_(bell)
        membership = torch.add(self.minus_log_k, bell, alpha=self.log_k, out=bell).exp_()
        slopes.mul_(membership)
        misfit = membership.neg_().add_(1).clamp_min_(torch.finfo(z.dtype).eps)
        slopes.div_(misfit)
        largest = misfit.amax(dim=2, keepdim=True)  # factored out, or the powers underflow
        powers = misfit.div_(largest).log_().mul_(self.exponent).clamp_min_(self.least_log).exp_()
        total = powers.sum(dim=2, keepdim=True)
        return _Block(rows, z, slopes.mul_(powers), total, norm=total.pow(1 / self.exponent).mul_(largest))

    def forward(self, read: Tensor, rows: slice | Tensor) -> Tensor:
        z = read[0].T
        self.centres, spreads = self.sets.forward()
        self.steepness = spreads.reciprocal()
        shift = (self.centres * self.steepness).neg_()
        self.blocks = [self._block(z, part, shift) for part in row_chunks(len(z), shift.numel(), self.block_cells)]
        self.norm = torch.cat([block.norm for block in self.blocks])
        self.strength = (1 - self.norm).clamp_min_(self.floor)
        return (self.strength / self.strength.sum(dim=1, keepdim=True))[..., 0].T.contiguous()

    def backward(self, by_log_strength: Tensor) -> list[Tensor]:
        factor = (by_log_strength.T[..., None] * self.norm).div_(self.strength)
        factor.masked_fill_(self.strength <= self.floor, 0)
        slope_sum, slope_times_z = torch.zeros_like(self.centres), torch.zeros_like(self.centres)
        for block in self.blocks:
            slope_sum += block.slopes.mul_(factor[block.rows] / block.total).sum(dim=0)
            slope_times_z += block.slopes.mul_(block.z).sum(dim=0)
        self.blocks.clear()  # or they would live beside the next step's
        gain = self.steepness * self.log_k
        by_centre = slope_sum * gain
        by_spread = slope_times_z.addcmul_(self.centres, slope_sum, value=-1).mul_(gain).mul_(self.steepness)
        if not isinstance(self.sets, SharedSets):
            return [by_centre, by_spread]
        zeros = torch.zeros_like(self.sets.centres)
        return [zeros.scatter_add(0, self.sets.choices, by_rule) for by_rule in (by_centre, by_spread)]
