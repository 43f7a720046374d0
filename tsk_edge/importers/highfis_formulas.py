"""The formulas of highFIS's models, from its set types and its estimators' parameters.

They were found by comparing answers. highFIS computes in float32, and its floors change the answers on ordinary rows.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.estimators.starts import Formulas
from tsk_edge.formulas import aggregations
from tsk_edge.formulas.aggregations import FLOAT32_STEP
from tsk_edge.formulas.memberships import CompositeExponential, ExtendedGaussian, FlooredGaussian, Gaussian, Membership

Parameters = Mapping[str, Any]  # of a set, or of an estimator
_FLOAT32_LEAST = 2.0**-126


def read_set(kind: str, stored: Parameters) -> tuple[Membership, float, float]:
    """The membership, the centre and the spread."""
    match kind:
        case "GaussianMF":
            return Gaussian(), stored["mean"], stored["sigma"]
        case "ADATSKGaussianMF":
            return Gaussian(), stored["mean"], stored["sigma"] / math.sqrt(2)
        case "DimensionDependentGaussianMF":
            widening = float(stored["dimension"]) ** stored["rho"]
            return Gaussian(), stored["mean"], math.sqrt((widening + stored["sigma"] ** 2) / 2)
        case "GaussianPiMF":
            require(stored["k"] <= 13, f"highFIS's k={stored['k']:g} cannot be reproduced; up to 13 can")
            return CompositeExponential(math.exp(stored["k"])), stored["mean"], stored["sigma"]
        case "CompositeExponentialMF":
            return CompositeExponential(float(stored["k"])), stored["center"], stored["sigma"]
        case "ExtendedGaussianMF":
            return ExtendedGaussian(float(stored["lower_bound"])), stored["mean"], stored["sigma"]
    raise TskEdgeError(f"it has sets of type {quote(kind)}")


def _floored(membership: Membership, floor: float = FLOAT32_STEP) -> Membership:
    """The other memberships stay above any floor by themselves."""
    return FlooredGaussian(floor) if membership == Gaussian() else membership


def _dombi(membership: Membership, exponent: float) -> Formulas:
    return membership, aggregations.Dombi(float(exponent), odds_floor=FLOAT32_STEP)


def _ayatsk(membership: Membership, n_features: int, parameters: Parameters) -> Formulas:
    if isinstance(membership, CompositeExponential):
        return membership, aggregations.Yager(aggregations.yager_lambda(n_features, 1 / membership.k))
    # Under Gaussian sets a strength of 0 is common, and must stay without effect.
    return membership, aggregations.Yager(aggregations.yager_lambda(n_features, 1 / math.e), strength_floor=1e-30)


def _admtsk(membership: Membership, n_features: int, parameters: Parameters) -> Formulas:
    if not parameters["adaptive"]:
        return _dombi(membership, parameters["lambda_"])
    bound = 0.0 if parameters["membership"] == "traditional" else parameters["lower_bound"]
    return _dombi(membership, aggregations.dombi_lambda(n_features, bound, parameters["k"]))


def _adptsk(membership: Membership, n_features: int, parameters: Parameters) -> Formulas:
    span = parameters["kappa"] + parameters["xi"] - math.log(n_features)
    return _floored(membership), aggregations.AdpSoftmin(span)


_TSK_T_NORMS: dict[str, Callable[[Membership], Formulas]] = {
    "prod": lambda membership: (membership, aggregations.FlooredProduct(_FLOAT32_LEAST)),
    "min": lambda membership: (_floored(membership, _FLOAT32_LEAST), aggregations.Minimum()),
    "gmean": lambda membership: (_floored(membership), aggregations.GeometricMean()),
    "dombi": lambda membership: _dombi(membership, 1.0),
}

# For all but MHTSK. From the sets' membership, the number of features that rules read, and the estimator's parameters.
FORMULAS: dict[str, Callable[[Membership, int, Parameters], Formulas]] = {
    "ayatsk": _ayatsk,
    "tsk": lambda sets, n, given: _TSK_T_NORMS[given["t_norm"]](sets),
    "htsk": lambda sets, n, given: _TSK_T_NORMS["gmean"](sets),
    "logtsk": lambda sets, n, given: (_floored(sets), aggregations.InverseLog()),
    "hdfis-prod": lambda sets, n, given: (_floored(sets), aggregations.Product()),
    "hdfis-min": lambda sets, n, given: _TSK_T_NORMS["min"](sets),
    "dombitsk": lambda sets, n, given: _dombi(sets, given.get("lambda_", 1)),
    "admtsk": _admtsk,
    "adatsk": lambda sets, n, given: (_floored(sets), aggregations.AdaSoftmin()),
    "adptsk": _adptsk,
    "fsre-adatsk": lambda sets, n, given: (_floored(sets), aggregations.AdaSoftmin()),
    "dg-tsk": lambda sets, n, given: (sets, aggregations.FlooredProduct(FLOAT32_STEP)),
    "dg-aletsk": lambda sets, n, given: (sets, aggregations.AleSoftmin()),
}
GIVE_LOGITS = ("tsk", "htsk", "logtsk")

# The options that can change a trained model's equations, with the values that are known to be reproduced.
_KNOWN_VALUES: dict[str, list[Any]] = {
    "mf": ["gaussian", "gaussian_pi"],
    "t_norm": list(_TSK_T_NORMS),
    "defuzzifier": ["sum"],
    "eps": [None],
}


def check_options(parameters: Parameters, path: object) -> None:
    for name, known in _KNOWN_VALUES.items():
        require(
            name not in parameters or parameters[name] in known,
            f"{path} was trained with highFIS's {name}={quote(parameters.get(name))}, which tsk-edge cannot "
            f"reproduce; train it with {' or '.join(map(repr, known))}",
        )
