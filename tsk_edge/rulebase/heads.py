"""Which features rules read.

Consecutive rules that read the same features form a head, and all heads of a model have as many rules. A `features`
array has one row for each head: a single row if all rules read the same, and a row for each rule if none do.
"""

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, freeze


def all_features(n_features: int) -> Array:
    """One head that reads every feature."""
    return np.arange(n_features)[None]


def reads_all(features: Array, n_features: int) -> bool:
    return np.array_equal(features, all_features(n_features))


def by_rule(features: Array, n_rules: int) -> Array:
    """From a row for each head to a row for each rule."""
    n_heads, width = features.shape
    return np.broadcast_to(features[:, None], (n_heads, n_rules // n_heads, width)).reshape(n_rules, width)


def of_rules(features: Array) -> Array:
    """From a row for each rule to as few heads as there can be."""
    starts = np.flatnonzero((features[1:] != features[:-1]).any(axis=1)) + 1
    return features[:: np.gcd.reduce([*starts, len(features)])]


def for_rules(features: Array, n_rules: int, rules: Array) -> Array:
    """The `features` of only some of the rules. Each becomes a head of its own, unless all share one."""
    return features if len(features) == 1 else by_rule(features, n_rules)[rules]


def freeze_features(part: object, n_heads: int, n_rules: int, width: int) -> None:
    freeze(part, "features", np.int64, (n_heads, width))
    require(n_rules % n_heads == 0, "the rules do not form heads of one size")
