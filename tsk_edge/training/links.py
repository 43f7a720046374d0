"""Chooses which features follow which, from their covariance."""

import numpy as np

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.whitening import Links

_LEAST_GAIN = 0.05  # of the variance that is left, which a link must explain
_LUCK = 8  # over the number of rows: the gain that the best of many unrelated features has
_PIVOTS = 16
_STEEPEST = 5.0  # of a feature's slopes together, so that its residual stays within fixed point's reach


def _ranks(covariance: Array) -> Array:
    """Each feature's place in an order where it may follow any before it.

    First come those that explain most of what is left of the others, as in a pivoted Cholesky factorisation. A chain
    of nearest neighbours would not notice a smooth change in the shape of a spectrum.
    """
    deviations = np.sqrt(covariance.diagonal())
    left, order = covariance / np.outer(deviations, deviations), list[int]()
    for _ in range(min(len(left), _PIVOTS)):
        explained = np.square(left).sum(axis=1) / np.maximum(left.diagonal(), 1e-12)
        explained[order] = -1
        order.append(pivot := int(explained.argmax()))
        left = left - np.outer(left[pivot], left[pivot]) / left[pivot, pivot]
    others = [feature for feature in np.argsort(-left.diagonal(), kind="stable") if feature not in order]
    return np.argsort(order + others)


def _slopes(covariance: Array, leaders: Array) -> Array:
    """By least squares, for some features' rows of `leaders`, which have the feature itself in front."""
    features, leaders = leaders[:, :1], leaders[:, 1:]
    among = covariance[leaders[:, :, None], leaders[:, None, :]]
    return np.linalg.solve(among, covariance[features, leaders][:, :, None])[:, :, 0]


def fit_links(covariance: Array, n_links: int, n_rows: int) -> Links:
    """Forward selection of up to `n_links` leaders, for all features at once. The covariance is positive definite."""
    n_features, least_gain = len(covariance), max(_LEAST_GAIN, min(_LUCK / n_rows, 0.5))
    if not n_links:
        return Links.none(n_features)
    leaders, slopes, ranks = np.zeros((n_features, n_links), int), np.zeros((n_features, n_links)), _ranks(covariance)
    # Each row is one feature's view of all, given the leaders that it has so far.
    shared, variances = covariance.copy(), np.tile(covariance.diagonal(), (n_features, 1))
    may_lead, features, factors = ranks < ranks[:, None], np.arange(n_features), list[Array]()
    is_growing = np.ones(n_features, bool)
    for link in range(n_links):
        gains = may_lead * shared**2 / np.maximum(variances, 1e-300) / variances.diagonal()[:, None]
        best = gains.argmax(axis=1)
        growing = np.flatnonzero(is_growing & (gains[features, best] >= least_gain))
        fitted = _slopes(covariance, np.column_stack([features, leaders[:, :link], best])[growing])
        is_gentle = np.abs(fitted).sum(axis=1) <= _STEEPEST
        growing, is_growing = growing[is_gentle], np.isin(features, growing[is_gentle])
        leaders[growing, link], slopes[growing, : link + 1] = best[growing], fitted[is_gentle]
        may_lead[features, best] = False
        factor = covariance[best] - sum(each * each[features, best, None] for each in factors)
        factor *= (is_growing / np.sqrt(np.maximum(variances[features, best], 1e-300)))[:, None]
        shared, variances = shared - factor * factor.diagonal()[:, None], variances - factor**2
        factors.append(factor)
    return Links(leaders, slopes.astype(np.float16))


def joined(blocks: list[Links]) -> Links:
    """Of consecutive runs of features, and no wider than needed."""
    starts = np.cumsum([0, *(block.n_features for block in blocks[:-1])])
    leaders = np.vstack([block.leaders + start for block, start in zip(blocks, starts, strict=True)])
    slopes = np.vstack([block.slopes for block in blocks])
    width = max(1, int(np.flatnonzero(slopes.any(axis=0)).max(initial=0)) + 1)
    return Links(leaders[:, :width], slopes[:, :width])
