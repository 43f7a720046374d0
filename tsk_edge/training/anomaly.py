"""Fits an anomaly detector to scaled rows: which of them are faults, and which modes the rest have."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import RAREST_STATE, Familiarity
from tsk_edge.training.modes import Mixture, Size, fit_mixture, is_flag, tamed

MOST_MODES, N_LINKS = 32, 2
_COUNTS = 1, 2, 3, 4, 6, 8, 12, 16, 24
_LEAST_ROWS = 12  # in a mode
_SCREENING_MODES, _SCREENING_ROWS = 8, 5000
_FENCE_SHARE, _LEAST_FENCE, _SINGLE_FENCE = 0.001, 1.3, 1.8
_GAP, _CROWDING = 1.3, 4  # the width of a gap, as a ratio, and how many times as many rows lie just beyond as in it
_FEWEST_BEYOND, _LEAST_CROWD = 6, 0.01  # rows, and a share of them
_TAIL_START = 0.15  # the tail's slope is measured from this share of the rows down to RAREST_STATE
# Losses of -2 log likelihood, for each row and feature. One mode for each state reads best, and is worth more.
_NEGLIGIBLE, _FOR_A_RULE_EACH = 0.015, 0.06
_TEMPERATURE, _COUNT_WEIGHT = 4.0, 2.0
_TRIM = 0.01  # of the rows, for faults that are too like the others to be told from them


def tail_quantile(scores: Array, share: float) -> float:
    """Above which this small share would lie if the tail went on as a power law. The highest scores play no part."""
    lower, upper = np.quantile(scores, [1 - _TAIL_START, 1 - RAREST_STATE], method="lower").clip(min=1e-9)
    slope = np.log(upper / lower) / np.log(_TAIL_START / RAREST_STATE)
    return float(upper * (RAREST_STATE / share) ** slope)


def _is_beyond_a_gap(scores: Array) -> Array:
    """A stretch of high scores with few rows, and then a crowd of them, is something that no tail has."""
    ordered, places = np.sort(scores), np.arange(len(scores))
    n_in_gap = places - np.searchsorted(ordered, ordered / _GAP)
    n_beyond = np.searchsorted(ordered, ordered * _GAP**2) - places
    is_high = ordered > _LEAST_FENCE * tail_quantile(scores, RAREST_STATE)
    crowding = (is_high & (n_beyond >= max(_FEWEST_BEYOND, _LEAST_CROWD * len(scores)))) * n_beyond / (n_in_gap + 1)
    return np.asarray((scores >= ordered[crowding.argmax()]) & (crowding.max() >= _CROWDING))


def suspected_faults(z: Array, false_alarms: float, seed: int) -> Array:
    """A mask of the rows that lie beyond the tail of the others, if there are enough of them to move the limit."""
    some = tamed(z[np.random.default_rng(seed).permutation(len(z))[:_SCREENING_ROWS]])
    size, least_rows = Size(z.shape[1], N_LINKS, _SCREENING_MODES), max(_LEAST_ROWS, int(RAREST_STATE * len(some)))
    # More modes would cut a single measurement so fine that its own tails passed for faults. Nor are those a power law.
    is_single = np.count_nonzero(~is_flag(some)) == 1
    size = best_size(some, size, seed) if is_single else size
    scores = fit_mixture(some, size, least_rows, seed, trim=RAREST_STATE).modes.novelty(z)
    edge = tail_quantile(scores, RAREST_STATE)
    fence = _SINGLE_FENCE * edge if is_single else max(tail_quantile(scores, _FENCE_SHARE), _LEAST_FENCE * edge)
    is_suspect = (scores > fence) | _is_beyond_a_gap(scores)
    return is_suspect & (is_suspect.mean() > false_alarms / 3)


def _mixture(z: Array, size: Size, seed: int) -> Mixture:
    return fit_mixture(tamed(z), size, _LEAST_ROWS, seed, _TRIM)


def best_size(z: Array, most: Size, seed: int) -> Size:
    """With the fewest modes under which held-out rows are nearly as likely as under any, and that merge no states."""
    is_held_out = np.random.default_rng(seed).permutation(len(z)) % 4 == 0
    counts = [count for count in _COUNTS if count < most.modes] + [most.modes]
    counts = [count for count in counts if count == 1 or count * _LEAST_ROWS <= np.count_nonzero(~is_held_out)]
    if len(counts) == 1:
        return most._replace(modes=1)
    mixtures = [_mixture(z[~is_held_out], most._replace(modes=count), seed) for count in counts]
    held_out = tamed(z)[is_held_out]
    costs = np.array([mixture.costs(held_out).min(axis=1).mean() for mixture in mixtures])
    n_states = np.array([len(np.unique(mixture.states)) for mixture in mixtures])
    losses, n_needed = (costs - costs.min()) / z.shape[1], n_states[costs.argmin()]
    allowed = np.where(np.array(counts) == n_needed, _FOR_A_RULE_EACH, _NEGLIGIBLE)
    return most._replace(modes=counts[int(((losses <= allowed) & (n_states >= n_needed)).argmax())])


def _floors(mixture: Mixture) -> Array:
    """Higher where the mixture is less dense, so that a mode at the fringe of a state is stricter than one at its core.

    The core of each state has a floor of 0, or false alarms would crowd in a rare state.
    """
    modes, counts = mixture.modes, np.bincount(mixture.labels)
    between = modes.squares_of_residuals(modes.centres)
    costs = between + mixture.penalties - _COUNT_WEIGHT * np.log(counts)
    floors = -_TEMPERATURE * logsumexp(-costs / _TEMPERATURE, axis=1)
    states = mixture.states
    floors -= [floors[states == state].min() for state in states]
    return np.asarray(floors * min(1, mixture.reach / max(floors.max(), 1e-9)))


def fit_modes(z: Array, size: Size, seed: int) -> Familiarity:
    """The commonest first. They have no limit yet."""
    mixture = _mixture(z, size, seed)
    modes, order = mixture.modes, np.argsort(-np.bincount(mixture.labels), kind="stable")
    floors = _floors(mixture)[order]
    return replace(modes, centres=modes.centres[order], spreads=modes.spreads[order], floors=floors)
