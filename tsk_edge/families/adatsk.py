"""ADATSK: Gaussian sets of a fixed width under an adaptive softmin. The paper trains it by plain descent."""

from dataclasses import replace

from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.published import WIDE, DescentEstimator, PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import Formulas, GridEstimator
from tsk_edge.formulas.aggregations import FLOAT32_STEP, AdaSoftmin
from tsk_edge.formulas.memberships import FlooredGaussian
from tsk_edge.rulebase import Antecedents
from tsk_edge.training.sets import ROOT_2, MovingSets, Sets


@with_parameters
class ADATSK(GridEstimator):
    family = "adatsk"

    def _formulas(self, n_features: int) -> Formulas:
        return FlooredGaussian(FLOAT32_STEP), AdaSoftmin()  # below the floor, the steps of q would show

    def _sets(self, start: Antecedents) -> Sets:
        start = replace(start, spreads=start.spreads / ROOT_2)  # the paper's sets are exp(-offset^2)
        return MovingSets(start) if start.n_conditions <= WIDE else Sets(start)


@with_parameters
class ADATSKClassifier(DescentEstimator, ADATSK, PublishedClassifier):
    """Adaptive softmin TSK classifier (Xue, Chang, Wang, Zhang and Pal 2023): `n_mfs` rules over all features."""


@with_parameters
class ADATSKRegressor(ADATSK, PublishedRegressor):
    """Adaptive softmin TSK regressor: `n_mfs` rules over all features, tuned by Adam, with solved consequents."""

    epochs: int = 100
    batch_size: int | str | None = 1024
    consequents: str = "auto"
