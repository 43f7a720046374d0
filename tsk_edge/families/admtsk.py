"""ADMTSK: the Dombi T-norm, with an exponent that follows from the number of features."""

import math

from tsk_edge.estimators.parameters import number, one_of, parameter, with_parameters
from tsk_edge.estimators.published import PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import Formulas
from tsk_edge.families.dombitsk import DombiEstimator
from tsk_edge.formulas.aggregations import Dombi, dombi_lambda
from tsk_edge.formulas.memberships import CompositeExponential, ExtendedGaussian, Gaussian, Membership

_SETS: dict[str, tuple[Membership, float]] = {  # each with its lower bound
    "composite": (CompositeExponential(math.e), 1 / math.e),
    "extended": (ExtendedGaussian(1 / math.e), 1 / math.e),
    "traditional": (Gaussian(), 0.0),
}


@with_parameters
class ADMTSK(DombiEstimator):
    family = "admtsk"

    epochs: int = 50
    k: float = parameter(
        10.0,
        "K. No rule's strength falls below the sets' lower bound over K.",
        number("from 1.01 to 1e6", lambda k: 1.01 <= k <= 1e6),
    )
    membership: str = parameter(
        "composite",
        'For a Gaussian G: "composite" is exp(G - 1), "extended" is G raised to stay above 1 / e, "traditional" is G.',
        one_of(*_SETS),
    )

    def _formulas(self, n_features: int) -> Formulas:
        membership, lower_bound = _SETS[self.membership]
        return membership, Dombi(dombi_lambda(n_features, lower_bound, float(self.k)))


@with_parameters
class ADMTSKClassifier(ADMTSK, PublishedClassifier):
    """Adaptive Dombi T-norm TSK classifier (Xue, Hu, Wang and Ablameyko 2025): `n_mfs` rules over all features."""


@with_parameters
class ADMTSKRegressor(ADMTSK, PublishedRegressor):
    """Adaptive Dombi T-norm TSK regressor: `n_mfs` rules over all features, with consequents by least squares."""

    consequents: str = "auto"
