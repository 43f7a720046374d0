"""Gaussian sets under the product, as in MHTSK up to 1,000 features, or under its root, as in HTSK.

With d = (z - centre) / spread:    d log(strength) / d centre = d / spread,    d log(strength) / d spread = that * d
The root divides both by the number of conditions.
"""

from torch import Tensor

from tsk_edge.formulas.aggregations import GeometricMean, Product
from tsk_edge.formulas.memberships import Gaussian
from tsk_edge.training.examples import Examples
from tsk_edge.training.fast.step import FastFiring
from tsk_edge.training.network import Network
from tsk_edge.training.sets import LEAST_SPREAD, SoftplusSets


class GaussianProductFiring(FastFiring):
    @staticmethod
    def applies(network: Network, train: Examples) -> bool:
        start = network.sets.start
        formulas_fit = start.membership == Gaussian() and start.aggregation in (Product(), GeometricMean())
        return formulas_fit and type(network.sets) is SoftplusSets

    def __init__(self, network: Network, train: Examples) -> None:
        n_heads, head_size = network.features.shape
        self.sets, self.by_head = network.sets, (n_heads, -1, head_size)
        self.exponent = 1 / head_size if network.sets.start.aggregation == GeometricMean() else 1.0
        self.log_counts = network.counts.to(train.z.dtype).log().view(n_heads, -1, 1)

    def forward(self, read: Tensor, rows: slice | Tensor) -> Tensor:
        centres, self.spreads = self.sets.centres.view(self.by_head), self.sets.spreads().view(self.by_head)
        self.distances = (read[:, None] - centres[..., None]) / self.spreads[..., None]
        log_strengths = self.log_counts - self.exponent / 2 * self.distances.square().sum(dim=2)
        return log_strengths.flatten(0, 1).softmax(dim=0)

    def backward(self, by_log_strength: Tensor) -> list[Tensor]:
        pull = self.distances * (self.exponent * by_log_strength).reshape(*self.log_counts.shape, -1)
        by_centre = pull.sum(dim=3) / self.spreads
        by_spread = (pull * self.distances).sum(dim=3) / self.spreads
        softplus_slope = self.sets.raw_spreads.view(self.by_head).sigmoid() * (self.spreads > LEAST_SPREAD)
        return [by_centre, by_spread * softplus_slope]
