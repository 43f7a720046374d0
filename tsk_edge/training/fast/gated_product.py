"""DG-TSK's gates, with matrix products in place of an array of rows x rules x features.

With one spread s and gates M:    log(strength) = (sum M z centre - sum M centre^2 / 2 - sum M z^2 / 2) / s^2
The last sum is the same in every rule, and so has no part in the firing.
"""

from typing import cast

from torch import Tensor

from tsk_edge.formulas.aggregations import Product
from tsk_edge.training.examples import Examples
from tsk_edge.training.gates import GatedSets
from tsk_edge.training.network import Network
from tsk_edge.training.step import AutogradStep

_LEAST_LOG = -40.0  # below the strongest rule; it keeps out denormal numbers, which are slow


class GatedProductStep(AutogradStep):
    @staticmethod
    def applies(network: Network, train: Examples) -> bool:
        start = network.sets.start
        return isinstance(network.sets, GatedSets) and start.aggregation == Product() and start.spreads.size == 1

    def _firing(self, z: Tensor, rows: slice | Tensor) -> Tensor:
        sets = cast(GatedSets, self.network.sets)
        precisions = sets.gates() / sets.start.spreads.item() ** 2
        log_strengths = (z * precisions) @ sets.centres.T - sets.centres.square() @ precisions / 2
        strongest = log_strengths.detach().amax(dim=1, keepdim=True)
        return (log_strengths - strongest).clamp_min(_LEAST_LOG).softmax(dim=1)
