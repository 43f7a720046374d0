"""DombiTSK: composite exponential sets under the Dombi T-norm, with an exponent that is given."""

import math

from tsk_edge.estimators.parameters import number, parameter, with_parameters
from tsk_edge.estimators.published import WIDE, PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import Formulas, GridEstimator
from tsk_edge.formulas.aggregations import Dombi
from tsk_edge.formulas.memberships import CompositeExponential


@with_parameters
class DombiEstimator(GridEstimator):
    """The training that DombiTSK shares with ADMTSK."""

    learning_rate: float | str = parameter(
        "auto",
        """Adam's step size. "auto" is 0.01 up to 1,000 features, and above that 0.0001, or 1 / D if that is less.""",
    )

    def _auto_learning_rate(self, n_features: int) -> float:
        # The paper also tries 0.001 on wide data, at which its small batches are erratic.
        return 0.01 if n_features <= WIDE else min(0.0001, 1 / n_features)

    def _auto_batch_size(self, n_rows: int) -> int:
        return math.ceil(n_rows / 10)


@with_parameters
class DombiTSK(DombiEstimator):
    family = "dombitsk"

    n_mfs: int = 5
    epochs: int = 100
    mf_init: str = "kmeans"
    dombi_lambda: float = parameter(
        1.0,
        "The T-norm's exponent. The larger it is, the nearer the T-norm comes to the minimum.",
        number("from 0.25 to 100", lambda exponent: 0.25 <= exponent <= 100),
    )

    def _formulas(self, n_features: int) -> Formulas:
        return CompositeExponential(math.e), Dombi(float(self.dombi_lambda))


@with_parameters
class DombiTSKClassifier(DombiTSK, PublishedClassifier):
    """Dombi T-norm TSK classifier (Xue, Hu, Wang and Ablameyko 2025): `n_mfs` rules from k-means."""


@with_parameters
class DombiTSKRegressor(DombiTSK, PublishedRegressor):
    """Dombi T-norm TSK regressor: `n_mfs` rules from k-means, with consequents by least squares."""

    consequents: str = "auto"
