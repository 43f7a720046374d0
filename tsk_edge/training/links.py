"""Chooses which features follow which, from their covariance."""

import numpy as np

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.whitening import Links

_LEAST_GAIN = 0.05  # of the variance that is left, which a link must explain
_LUCK = 8  # over the number of rows: the gain that the best of many unrelated features has
_STEEPEST = 5.0  # of a feature's slopes together, so that its residual stays within fixed point's reach


def _joining_order(covariance: Array) -> list[int]:
    """As Prim's algorithm grows a Chow-Liu tree: next comes the feature that is most like one before it."""
    variances = covariance.diagonal()
    likeness = covariance**2 / np.outer(variances, variances)
    order = [int(likeness.sum(axis=1).argmax())]
    best = likeness[order[0]].copy()
    for _ in range(len(covariance) - 1):
        best[order] = -1
        order.append(int(best.argmax()))
        best = np.maximum(best, likeness[order[-1]])
    return order


def _leaders(covariance: Array, feature: int, earlier: list[int], n_links: int, least_gain: float) -> list[int]:
    """Forward selection, by a few steps of Cholesky's factorisation."""
    leaders: list[int] = []
    factors: list[Array] = []
    variances, shared = covariance.diagonal().copy(), covariance[feature].copy()
    for _ in range(min(n_links, len(earlier))):
        gains = shared[earlier] ** 2 / np.maximum(variances[earlier], 1e-300) / variances[feature]
        gains[[earlier.index(leader) for leader in leaders]] = 0
        if gains.max() < least_gain:
            break
        leaders.append(leader := earlier[int(gains.argmax())])
        factor = (covariance[leader] - sum(each * each[leader] for each in factors)) / np.sqrt(variances[leader])
        variances, shared = variances - factor**2, shared - factor * factor[feature]
        factors.append(factor)
    return leaders


def fit_links(covariance: Array, n_links: int, n_rows: int) -> Links:
    """At most `n_links` for each feature. The covariance must be positive definite."""
    n_features = len(covariance)
    leaders, slopes = np.zeros((n_features, max(n_links, 1)), int), np.zeros((n_features, max(n_links, 1)))
    order, least_gain = _joining_order(covariance) if n_links else [], max(_LEAST_GAIN, min(_LUCK / n_rows, 0.5))
    for place, feature in enumerate(order):
        chosen = _leaders(covariance, feature, order[:place], n_links, least_gain)
        while chosen:
            fitted = np.linalg.solve(covariance[np.ix_(chosen, chosen)], covariance[chosen, feature])
            if np.abs(fitted).sum() <= _STEEPEST:
                leaders[feature, : len(chosen)], slopes[feature, : len(chosen)] = chosen, fitted
                break
            chosen.pop()
    return Links(leaders, slopes.astype(np.float16))


def joined(blocks: list[Links]) -> Links:
    """Of consecutive runs of features, and no wider than needed."""
    starts = np.cumsum([0, *(block.n_features for block in blocks[:-1])])
    leaders = np.vstack([block.leaders + start for block, start in zip(blocks, starts, strict=True)])
    slopes = np.vstack([block.slopes for block in blocks])
    width = max(1, int(np.flatnonzero(slopes.any(axis=0)).max(initial=0)) + 1)
    return Links(leaders[:, :width], slopes[:, :width])
