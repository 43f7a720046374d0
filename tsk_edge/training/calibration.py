"""The softmax temperature that turns scores into probabilities."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from tsk_edge.rulebase.arrays import Array


def fit_temperature(scores: Array, classes: Array, row_weights: Array) -> float:
    """Fit to Platt's smoothed targets, which keep a perfectly separated training set from claiming certainty."""
    n_classes = scores.shape[1]
    doubt = 1 / (np.bincount(classes, minlength=n_classes)[classes] + 2)
    targets = np.repeat(doubt[:, None] / (n_classes - 1), n_classes, axis=1)
    targets[np.arange(len(classes)), classes] = 1 - doubt

    def cross_entropy(log_temperature: float) -> float:
        return -row_weights @ (targets * log_softmax(scores / np.exp(log_temperature), axis=1)).sum(axis=1)

    # Below 0.01 the softmax would magnify float32's rounding of the scores.
    return float(np.exp(minimize_scalar(cross_entropy, bounds=np.log([0.01, 100]), method="bounded").x))
