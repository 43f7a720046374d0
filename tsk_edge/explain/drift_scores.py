"""Whether a window of rows differs from training: by enough to matter, and by more than chance.

A score above 1 means both. Arrays are rows x signals, and counts are of rows that are as good as independent.
"""

from statistics import NormalDist

import numpy as np

from tsk_edge.rulebase.arrays import Array

LEAST_SHIFT = 0.5  # in training deviations
_FALSE_ALARMS = 1e-4  # the chance that a window of ordinary rows passes the test of chance in any signal
_TAME = 4.0  # deviations from the median. Whatever the distribution, stopping there moves a mean by under 0.09 of one
_LONGEST_BLOCK, _FEWEST_BLOCKS = 256, 8


def standard_errors_needed(n_signals: int) -> float:
    """With Bonferroni's correction."""
    return -NormalDist().inv_cdf(_FALSE_ALARMS / (2 * n_signals))


def tamed(standard: Array) -> Array:
    """Values in training deviations, winsorised so that a few outliers cannot pass for a shift."""
    middle = np.median(standard, axis=0)
    return standard.clip(middle - _TAME, middle + _TAME)


def amount_scores(standard: Array, n_recent: Array, n_training: Array, needed: float) -> Array:
    """A two-sample z-test of tamed values. Few training rows may understate the variance, so the larger one counts."""
    errors = np.sqrt(np.maximum(standard.var(axis=0), 1) * (1 / n_recent + 1 / n_training))
    return np.abs(standard.mean(axis=0)) / np.maximum(LEAST_SHIFT, needed * errors)


def _divergence(share: Array, expected: Array) -> Array:
    """Kullback and Leibler's, of one coin from another."""
    share, expected = (np.clip(each, 1e-12, 1 - 1e-12) for each in (share, expected))
    return share * np.log(share / expected) + (1 - share) * np.log((1 - share) / (1 - expected))


def share_scores(
    recent: Array, training: Array, n_recent: Array, n_training: Array, needed: float, least_change: float
) -> Array:
    """A two-sample G-test of means of values from 0 to 1. Unlike a z-test, it holds for rare events too."""
    pooled = (n_recent * recent + n_training * training) / (n_recent + n_training)
    g = 2 * (n_recent * _divergence(recent, pooled) + n_training * _divergence(training, pooled))
    matters = np.maximum(LEAST_SHIFT * np.sqrt(training * (1 - training)), least_change)
    return np.minimum(np.abs(recent - training) / matters, np.sqrt(g.clip(min=0)) / needed)


def persistence_of(standard: Array) -> Array:
    """How many rows in a row tell as much as one at random, by the variance of the means of ever longer blocks."""
    variances, means, length = standard.var(axis=0).clip(min=1e-12), standard, 1
    persistence = np.ones(standard.shape[1])
    while len(means) >= 2 * _FEWEST_BLOCKS and length < _LONGEST_BLOCK:
        means, length = (means[:-1:2] + means[1::2]) / 2, 2 * length
        persistence = np.maximum(persistence, length * means.var(axis=0, ddof=1) / variances)
    return persistence


def mean_step(standard: Array, persistence: Array) -> float:
    """How much a row differs from the one before. Persistent features count most, as only they show an order."""
    steps = np.abs(np.diff(standard, axis=0)).clip(max=_TAME).mean(axis=0)
    return float(np.average(steps, weights=persistence.astype(float)))
