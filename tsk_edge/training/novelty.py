"""The unfamiliar flag of a classifier or a regressor: a mode for each class and each rare state."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN, Familiarity, anonymous_mean, has_enough_rows
from tsk_edge.training.modes import Size, mixture_of, tamed

FULL_SIZE = Size(features=128, links=3, modes=8)  # the modes are for rare states, besides those of the classes
_MOST_CENTRES = 32
_QUANTILE, _HEADROOM = 0.99, 1.1
_LEAST_MARGIN = 0.1  # of a range, by which any feature may leave it
_MOST_TAIL = 20  # the limit is at most this many times the 90% quantile, whatever outliers training had
_APART = 1.25  # limits from other modes; nearer strays are the tail of those
_MOST_STRAYS = 500


def n_centres_for(n_classes: int) -> int:
    return n_classes if n_classes <= _MOST_CENTRES else 1


def _limit(held_out_scores: list[Array], least: float) -> float:
    usual, highest = np.quantile(np.concatenate(held_out_scores), [0.9, _QUANTILE], method="higher")
    return max(least, _HEADROOM * float(min(highest, _MOST_TAIL * usual)))


def _from_middle_of_ranges(z: Array, known: Array) -> Array:
    low, width = known.min(axis=0), np.ptp(known, axis=0)
    return np.abs((z - low)[:, width > 0] / width[width > 0] - 0.5).max(axis=1, initial=0)


def _pooled(z: Array, classes: Array) -> Array:
    """The mean of a tiny class would give its rows away, so they count for the nearest class that is larger."""
    labels = np.unique(classes)
    large = [label for label in labels if has_enough_rows(z[classes == label])]
    if not large or n_centres_for(len(labels)) == 1:
        return np.zeros(len(z), int)
    distances = [np.linalg.norm(z - z[classes == label].mean(axis=0), axis=1) for label in large]
    return np.where(np.isin(classes, large), classes, np.array(large)[np.argmin(distances, axis=0)])


def _with_rare_states(modes: Familiarity, z: Array, most: int) -> Familiarity:
    """With a mode of the widest spreads for each group of rows that lie together, well beyond the limit."""
    strays, most = modes.residuals(z[modes.novelty(z) > 1]), modes.n_modes + most
    widest = modes.pick(np.log(modes.spreads.astype(float)).sum(axis=1).argmax(keepdims=True))
    strays, spreads = strays[:: 1 + len(strays) // _MOST_STRAYS], widest.spreads[0].astype(float)
    while len(strays) >= FEWEST_IN_A_MEAN and modes.n_modes < most:
        is_near = np.array([np.linalg.norm((strays - stray) / spreads, axis=1) < 1 for stray in strays])
        is_in_group = is_near[is_near.sum(axis=1).argmax()]
        together, strays = strays[is_in_group], strays[~is_in_group]
        if len(together) < FEWEST_IN_A_MEAN:
            break
        centres = anonymous_mean(together, spreads / np.sqrt(len(spreads)))[None]
        if modes.squares_of_residuals(centres).min() > _APART**2:
            modes = modes.joined(replace(widest, centres=centres))
    return modes


def fit_familiarity(z: Array, classes: Array, folds: Sequence[tuple[Array, Array]], size: Size) -> Familiarity:
    """The limits are set on rows that the modes have not seen. Features beyond `size` are judged by their ranges."""
    is_ordinary = np.abs(z - 0.5).max(axis=1) <= 0.5 + _LEAST_MARGIN  # ranges may leave outliers out
    folds = [(train, test[is_ordinary[test]] if is_ordinary[test].any() else test) for train, test in folds]
    from_middle = [_from_middle_of_ranges(z[test], z[train].clip(0, 1)) for train, test in folds]
    range_limit = _limit(from_middle, least=0.5 + _LEAST_MARGIN) - 0.5
    features = np.linspace(0, z.shape[1] - 1, min(z.shape[1], size.features)).astype(int)
    judged = z[:, features]
    tame, classes = tamed(judged), _pooled(judged, classes)
    held_out = [mixture_of(tame[rows], classes[rows], size.links).modes.novelty(judged[test]) for rows, test in folds]
    modes = mixture_of(tame, classes, size.links).modes.with_limit(_limit(held_out, least=1.0))
    modes = replace(modes, features=features, range_limit=range_limit).narrowed(np.float16)
    return _with_rare_states(modes, z[is_ordinary], size.modes)
