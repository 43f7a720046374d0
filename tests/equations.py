"""The published equations in float64, written apart from the product and with no care for speed."""

import numpy as np
from scipy.special import log_expit, logsumexp

STEP = 2.0**-23


def _log_gaussian(distance):
    return -(distance**2) / 2


def _log_composite_exponential(distance, k):
    return np.log(k ** (-1 + np.exp(-(distance**2) / 2)))


def _log_yager(log_mu, parameters):
    exponent = parameters["lambda"]
    misfits = (1 - np.exp(log_mu)).astype(np.longdouble)  # whose powers do not underflow
    strength = 1 - (misfits**exponent).sum(axis=-1) ** (1 / exponent)
    return np.log(np.maximum(strength.astype(float), parameters["strength_floor"]))


def _log_dombi(log_mu, parameters):
    odds = np.expm1(-np.maximum(log_mu, np.log(STEP)).astype(np.longdouble))
    odds, exponent = np.maximum(odds, parameters.get("odds_floor", 0)), parameters["lambda"]
    return np.log(1 / (1 + (odds**exponent).sum(axis=-1) ** (1 / exponent))).astype(float)


def _log_power_mean(log_mu, q):
    return (logsumexp(q[..., None] * log_mu, axis=-1) - np.log(log_mu.shape[-1])) / q


def _log_ada_softmin(log_mu, parameters):
    with np.errstate(divide="ignore"):
        q = np.ceil(690.001 / -np.abs(log_mu.min(axis=-1)))  # the paper has 690, which puts common rows on a step
    return _log_power_mean(log_mu, q.clip(-1000, -1))


def _log_adp_softmin(log_mu, parameters):
    width = np.ptp(log_mu, axis=-1)
    q = -parameters["exponent_span"] / np.where(width > 1e-9, width, 1)
    return np.where(width > 1e-9, _log_power_mean(log_mu, q), log_mu.min(axis=-1))


def _log_ale_softmin(log_mu, parameters):
    mu = np.exp(log_mu)
    q = -700 / np.maximum(mu.max(axis=-1), 1e-300)
    return np.log(np.maximum(logsumexp(q[..., None] * mu, axis=-1) / q, STEP))


# By kind. `parameters` is a dict that holds those of the formula.
LOG_MEMBERSHIP = {
    "gaussian": lambda distance, parameters: _log_gaussian(distance),
    "floored_gaussian": lambda distance, p: np.log(np.maximum(np.exp(-(distance**2) / 2), p["membership_floor"])),
    "extended_gaussian": lambda d, p: np.log(p["lower_bound"] + (1 - p["lower_bound"]) * np.exp(-(d**2) / 2)),
    "ramp": lambda distance, parameters: np.log(np.interp(distance, [-0.5, 0.5], [1e-30, 1])),
    "shoulder": lambda distance, parameters: log_expit(distance),
    "composite_exponential": lambda distance, parameters: _log_composite_exponential(distance, parameters["k"]),
}
LOG_STRENGTH = {
    "product": lambda log_mu, parameters: log_mu.sum(axis=-1),
    "geometric_mean": lambda log_mu, parameters: log_mu.sum(axis=-1) / log_mu.shape[-1],
    "floored_product": lambda log_mu, p: np.maximum(log_mu.sum(axis=-1), np.log(p["strength_floor"])),
    "inverse_log": lambda log_mu, parameters: np.log(-1 / np.minimum(log_mu.sum(axis=-1), -STEP)),
    "minimum": lambda log_mu, parameters: log_mu.min(axis=-1),
    "yager": _log_yager,
    "dombi": _log_dombi,
    "ada_softmin": _log_ada_softmin,
    "adp_softmin": _log_adp_softmin,
    "ale_softmin": _log_ale_softmin,
}


def formulas_of(model, n):
    """The membership, the aggregation and their parameters, from an estimator's own and its rules' n features."""
    match model.family:
        case "sparse":
            return "ramp", "product", {}
        case "ayatsk":
            exponent = 1 if n == 1 else -np.log(n) / np.log(1 - 1 / model.k)
            return "composite_exponential", "yager", {"k": model.k, "lambda": exponent, "strength_floor": 1e-3}
        case "dombitsk":
            return "composite_exponential", "dombi", {"k": np.e, "lambda": model.dombi_lambda}
        case "admtsk":
            b = 0 if model.membership == "traditional" else 1 / np.e
            exponent = 1 if n == 1 else np.log(n) / np.log((model.k - b) / (1 - b))
            kinds = {"composite": "composite_exponential", "extended": "extended_gaussian", "traditional": "gaussian"}
            return kinds[model.membership], "dombi", {"k": np.e, "lower_bound": b, "lambda": exponent}
        case "adatsk" | "fsre-adatsk":
            return "floored_gaussian", "ada_softmin", {"membership_floor": STEP}
        case "adptsk":
            return "composite_exponential", "adp_softmin", {"k": np.exp(model.k), "exponent_span": 1420 - np.log(n)}
    under_gaussians = {
        **dict.fromkeys(("tsk", "mhtsk", "hdfis-prod", "dg-tsk"), "product"),
        **{"htsk": "geometric_mean", "logtsk": "inverse_log", "hdfis-min": "minimum", "dg-aletsk": "ale_softmin"},
    }
    return "gaussian", under_gaussians[model.family], {}
