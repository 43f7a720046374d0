"""Summarises the training rows as one Gaussian for each class, with a shared covariance of a few main directions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN, MOST_MODES, Familiarity

_NARROW, _DIRECTIONS = 32, 12  # a narrow model keeps its whole covariance
_MOST_CENTRES = 32
_LEAST_DEVIATION = 0.02  # of a feature's range
_LEAST_VARIANCE = 1e-4  # along any direction, so that exact dependence does not magnify rounding
_FLAG_DEVIATION = 0.25  # is added to a flag's own, or a rare category alone would make a row unfamiliar
_QUANTILE, _HEADROOM = 0.99, 1.1
_LEAST_MARGIN = 0.1  # of a range, by which any feature may leave it
_MOST_TAIL = 20  # the limit is at most this many times the 90% quantile, whatever outliers training had
_TAIL, _FENCE = 0.01, 0.5  # the covariance is that of rows held within half the width of the middle 98%


class SummarySize(NamedTuple):
    """At most."""

    features: int  # any others are judged by their ranges alone
    directions: int
    modes: int = 0  # centres for rare states, besides those of the classes


FULL_SIZE = SummarySize(128, _NARROW, MOST_MODES)


def n_centres_for(n_classes: int) -> int:
    return n_classes if n_classes <= _MOST_CENTRES else 1


def _n_directions(n_rows: int, n_features: int, most: int) -> int:
    wanted = n_features - 1 if n_features <= _NARROW else _DIRECTIONS
    return max(1, min(wanted, most, n_rows // 4))


def _main_directions(values: Array, n_directions: int) -> tuple[Array, Array]:
    """The largest singular values, and their directions."""
    if values.shape[1] > _NARROW:
        return randomized_svd(values, n_directions, n_iter=2, random_state=0)[1:]
    squares, directions = np.linalg.eigh(values.T @ values)
    return np.sqrt(squares[::-1][:n_directions].clip(0)), directions.T[::-1][:n_directions]


def _class_means(values: Array, classes: Array) -> Array:
    return np.stack([values[classes == index].mean(axis=0) for index in range(classes.max() + 1)])


def _summary(z: Array, classes: Array, most_directions: int) -> Familiarity:
    """Of all columns of z, with a limit of 1."""
    (n_rows, n_features), (_, classes) = z.shape, np.unique(classes, return_inverse=True)
    offsets, is_flag = z - _class_means(z, classes)[classes], ((z == 0) | (z == 1)).all(axis=0)
    offsets[:, is_flag] += _FLAG_DEVIATION * np.random.default_rng(0).standard_normal((n_rows, is_flag.sum()))
    deviations = np.maximum(offsets.std(axis=0), np.maximum(_LEAST_DEVIATION * np.ptp(z, axis=0), 1e-4))
    standard = offsets / deviations
    lengths, directions = _main_directions(standard, _n_directions(n_rows, n_features, most_directions))
    variances = lengths**2 / n_rows
    n_others = n_features - len(variances)
    others = ((standard**2).sum() / n_rows - variances.sum()) / n_others if n_others else variances[-1]
    others = max(others, _LEAST_VARIANCE)
    components = directions * np.sqrt(1 - np.sqrt(others / np.maximum(variances, others)))[:, None]
    summary = Familiarity(
        np.arange(n_features), z.mean(axis=0), 1 / deviations, components, np.zeros_like(z[:1]), 1.0, 1.0
    )
    return replace(summary, centres=_class_means(summary.whitened(z), classes), limit=float(np.sqrt(others)))


def _limit(held_out_scores: list[Array], least: float) -> float:
    usual, highest = np.quantile(np.concatenate(held_out_scores), [0.9, _QUANTILE], method="higher")
    return max(least, _HEADROOM * float(min(highest, _MOST_TAIL * usual)))


def _from_middle_of_ranges(z: Array, known: Array) -> Array:
    low, width = known.min(axis=0), np.ptp(known, axis=0)
    return np.abs((z - low)[:, width > 0] / width[width > 0] - 0.5).max(axis=1, initial=0)


def _tamed(z: Array) -> Array:
    n_tail = min(max(1, int(_TAIL * len(z))), (len(z) - 1) // 2)
    low, high = np.sort(z, axis=0)[[n_tail, -1 - n_tail]]
    room = np.where(high > low, _FENCE * (high - low), np.inf)  # a rare flag stays as it is
    return z.clip(low - room, high + room)


def _pooled(z: Array, classes: Array) -> Array:
    """The mean of a tiny class would give its rows away, so they count for the nearest class that is larger."""
    labels = np.unique(classes)
    large = [label for label in labels if len(np.unique(z[classes == label], axis=0)) >= FEWEST_IN_A_MEAN]
    if not large or n_centres_for(len(labels)) == 1:
        return np.zeros(len(z), int)
    distances = [np.linalg.norm(z - z[classes == label].mean(axis=0), axis=1) for label in large]
    return np.where(np.isin(classes, large), classes, np.array(large)[np.argmin(distances, axis=0)])


def fit_familiarity(z: Array, classes: Array, folds: Sequence[tuple[Array, Array]], size: SummarySize) -> Familiarity:
    """The limits are set on rows that a summary has not seen."""
    is_ordinary = np.abs(z - 0.5).max(axis=1) <= 0.5 + _LEAST_MARGIN  # ranges may leave outliers out
    folds = [(train, test[is_ordinary[test]] if is_ordinary[test].any() else test) for train, test in folds]
    from_middle = [_from_middle_of_ranges(z[test], z[train].clip(0, 1)) for train, test in folds]
    range_limit = _limit(from_middle, least=0.5 + _LEAST_MARGIN) - 0.5
    features = np.linspace(0, z.shape[1] - 1, min(z.shape[1], size.features)).astype(int)
    judged = z[:, features]
    tame, classes = _tamed(judged), _pooled(judged, classes)
    held_out = [_summary(tame[train], classes[train], size.directions).novelty(judged[test]) for train, test in folds]
    limit, summary = _limit(held_out, least=1.0), _summary(tame, classes, size.directions)
    summary = replace(summary, features=features, limit=summary.limit * limit, range_limit=range_limit)
    return summary.with_modes(z[is_ordinary], size.modes)
