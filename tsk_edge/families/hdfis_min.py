"""HDFIS-min: the minimum of Gaussian sets, which are never trained."""

from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.published import PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import Formulas, GridEstimator
from tsk_edge.formulas.aggregations import Minimum
from tsk_edge.formulas.memberships import Gaussian
from tsk_edge.rulebase import Antecedents
from tsk_edge.training.sets import Sets


@with_parameters
class HDFISMin(GridEstimator):
    family = "hdfis-min"

    epochs: int = 100
    learning_rate: float | str = 0.01
    batch_size: int | str | None = 64

    def _formulas(self, n_features: int) -> Formulas:
        return Gaussian(), Minimum()

    def _sets(self, start: Antecedents) -> Sets:
        return Sets(start)


@with_parameters
class HDFISMinClassifier(HDFISMin, PublishedClassifier):
    """HDFIS-min classifier (Xue, Wang, Zhang and Pal 2024): `n_mfs` fixed rules over all features."""


@with_parameters
class HDFISMinRegressor(HDFISMin, PublishedRegressor):
    """HDFIS-min regressor: `n_mfs` fixed rules over all features, with consequents by least squares."""

    consequents: str = "auto"
