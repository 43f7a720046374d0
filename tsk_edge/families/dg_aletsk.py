"""DG-ALETSK: DG-TSK for thousands of features, under a log-sum-exp softmin, and trained by Adam."""

import math

import torch

from tsk_edge.estimators.double_gates import DoubleGatedEstimator, Zetas
from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.published import WIDE, PublishedClassifier, PublishedRegressor
from tsk_edge.formulas.aggregations import AleSoftmin
from tsk_edge.training.examples import Examples
from tsk_edge.training.gates import Gates
from tsk_edge.training.step import Recipe, squared_error


@with_parameters
class DGALETSK(DoubleGatedEstimator):
    family = "dg-aletsk"
    aggregation = AleSoftmin()

    epochs: int = 50
    learning_rate: float | str = 0.01
    gate_epochs: int = 10
    n_points: int = 100

    def _gates(self, size: int) -> Gates:
        return Gates(size, lambda u: -torch.expm1(-10 * u**2), start=0.01)

    def _gate_recipe(self, n_rows: int, n_features: int) -> Recipe:
        return Recipe(squared_error, self.gate_epochs, learning_rate=0.01, batch_size=self._auto_batch_size(n_rows))

    def _spread(self, train: Examples) -> float:
        return 1.0

    def _zetas_to_try(self, n_features: int) -> tuple[Zetas, Zetas]:
        papers = [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
        if n_features > WIDE:
            return papers, papers
        # Narrow tables are outside the paper. There its cuts often leave too few features, and too many rules.
        return [0.1, 0.2, 0.3, 0.5, 0.8, 1.0], [0.0, 0.05, 0.1, 0.2, 0.3]

    def _auto_batch_size(self, n_rows: int) -> int:
        return math.ceil(n_rows / 10)


@with_parameters
class DGALETSKClassifier(DGALETSK, PublishedClassifier):
    """Double-gated softmin TSK classifier (Xue, Wang, Yuan and Dai 2023). It chooses its features and rules."""


@with_parameters
class DGALETSKRegressor(DGALETSK, PublishedRegressor):
    """Double-gated softmin TSK regressor. It chooses its features and rules, and has consequents by least squares."""

    consequents: str = "auto"
