"""DG-TSK: Gaussian sets under the product, with features and rules that gates choose under plain descent."""

import torch

from tsk_edge.estimators.double_gates import DoubleGatedEstimator, Zetas
from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.published import DescentEstimator, PublishedClassifier, PublishedRegressor, full_batch_descent
from tsk_edge.formulas.aggregations import Product
from tsk_edge.training.examples import Examples
from tsk_edge.training.gates import Gates
from tsk_edge.training.network import means_and_deviations
from tsk_edge.training.step import Recipe


@with_parameters
class DGTSK(DoubleGatedEstimator):
    family = "dg-tsk"
    aggregation = Product()

    def _gates(self, size: int) -> Gates:
        return Gates(size, lambda u: u**2 * torch.exp(1 - u**2), start=0.1)

    def _gate_recipe(self, n_rows: int, n_features: int) -> Recipe:
        return full_batch_descent(self.gate_epochs, min(0.2, 10 / n_features), n_rows)

    def _spread(self, train: Examples) -> float:
        return means_and_deviations(train)[1].mean().item()


@with_parameters
class DGTSKClassifier(DescentEstimator, DGTSK, PublishedClassifier):
    """Double-gated TSK classifier (Xue, Wang, Zhang, Yuan and Dai 2023). It chooses its features and rules."""

    def _zetas_to_try(self, n_features: int) -> tuple[Zetas, Zetas]:
        return [0.5], [0.01]


@with_parameters
class DGTSKRegressor(DGTSK, PublishedRegressor):
    """Double-gated TSK regressor. It chooses its features and rules, tunes them by Adam, and solves the consequents."""

    epochs: int = 100
    learning_rate: float | str = 0.001  # its sets are narrow, and overfit if they move far
    batch_size: int | str | None = 1024
    consequents: str = "auto"

    def _zetas_to_try(self, n_features: int) -> tuple[Zetas, Zetas]:
        return [0.01, 0.1, 0.5, 0.8, 0.95, 1.0], [0.01, 0.1, 0.3, 0.5]
