"""The published equations in float64, written apart from the product and with no care for speed."""

import numpy as np
from scipy.special import log_expit


def _log_gaussian(distance):
    return -(distance**2) / 2


def _log_composite_exponential(distance, k):
    return np.log(k ** (-1 + np.exp(-(distance**2) / 2)))


def _log_yager(log_mu, parameters):
    exponent = parameters["lambda"]
    misfits = (1 - np.exp(log_mu)).astype(np.longdouble)  # whose powers do not underflow
    strength = 1 - (misfits**exponent).sum(axis=-1) ** (1 / exponent)
    return np.log(np.maximum(strength.astype(float), parameters["strength_floor"]))


# By kind. `parameters` is a dict that holds those of the formula.
LOG_MEMBERSHIP = {
    "gaussian": lambda distance, parameters: _log_gaussian(distance),
    "shoulder": lambda distance, parameters: log_expit(distance),
    "composite_exponential": lambda distance, parameters: _log_composite_exponential(distance, parameters["k"]),
}
LOG_STRENGTH = {
    "product": lambda log_mu, parameters: log_mu.sum(axis=-1),
    "geometric_mean": lambda log_mu, parameters: log_mu.sum(axis=-1) / log_mu.shape[-1],
    "yager": _log_yager,
}
