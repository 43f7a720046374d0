"""ADPTSK: composite exponential sets under a softmin whose exponent follows from each rule's range of memberships."""

import math

from tsk_edge.estimators.parameters import number, parameter, with_parameters
from tsk_edge.estimators.published import PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import Formulas, GridEstimator
from tsk_edge.formulas.aggregations import AdpSoftmin
from tsk_edge.formulas.memberships import CompositeExponential

_KAPPA, _XI = 690, 730  # the paper's


@with_parameters
class ADPTSK(GridEstimator):
    family = "adptsk"

    epochs: int = 200
    k: float = parameter(
        1.0,
        "K. A set is exp(K (Gaussian - 1)), and so stays above exp(-K).",
        number("from 0.01 to 13", lambda k: 0.01 <= k <= 13),
    )

    def _formulas(self, n_features: int) -> Formulas:
        return CompositeExponential(math.exp(self.k)), AdpSoftmin(_KAPPA + _XI - math.log(n_features))

    def _auto_batch_size(self, n_rows: int) -> int:
        return n_rows if n_rows < 500 else math.ceil(n_rows / 5)


@with_parameters
class ADPTSKClassifier(ADPTSK, PublishedClassifier):
    """Adaptive double-parameter softmin TSK classifier (Ma, Qian, Zhang, Fang and Xue 2025)."""


@with_parameters
class ADPTSKRegressor(ADPTSK, PublishedRegressor):
    """Adaptive double-parameter softmin TSK regressor, with consequents by least squares."""

    consequents: str = "auto"
