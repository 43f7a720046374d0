"""MHTSK's rule extraction."""

from itertools import combinations

import numpy as np
from scipy.stats import mannwhitneyu

from tsk_edge.rulebase.arrays import Array


def best_share(scores: Array, share: float) -> Array:
    """The fewest rules whose scores add up to `share` of the total."""
    order = np.argsort(-scores, kind="stable")
    running = np.cumsum(scores[order], dtype=np.float64)
    return order[: np.searchsorted(running, share * running[-1]) + 1]


def strong_rules(firing: Array, share: float) -> Array:
    """The rules that fire strongly somewhere."""
    return np.sort(best_share(firing.max(axis=0), share))


def telling_rules(firing: Array, classes: Array, share: float) -> Array:
    """The rules whose firing tells some two classes apart."""
    smallest_p = np.ones(firing.shape[1])
    for first, second in combinations([firing[classes == c] for c in np.unique(classes)], 2):
        smallest_p = np.fmin(smallest_p, mannwhitneyu(first, second, method="asymptotic").pvalue)
    return np.sort(best_share(1 - smallest_p, share))
