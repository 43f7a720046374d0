"""Fits modes to rows: a Gaussian mixture whose components share their links, by hard expectation-maximisation."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import k_means
from sklearn.metrics.pairwise import euclidean_distances

from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.familiarity import RAREST_STATE, Familiarity, anonymous_mean
from tsk_edge.rulebase.whitening import Links
from tsk_edge.training.links import fit_links, joined

_TAIL, _FENCE = 0.01, 0.5  # rows are held within half the width of the middle 98%
_LEAST_DEVIATION, _LEAST_SPREAD = 0.02, 1e-4  # of the width of the tamed rows, and of a feature's range
_FLAG_DEVIATION = 0.08  # at least, for a feature of one value or two
_RARE_FLAG, _RARE_FLAG_DEVIATION = 0.1, 0.25  # or a rare category alone would make a row unfamiliar
_LEAST_VARIANCE = 1e-4  # of a feature's own, so that exact dependence does not magnify rounding
_PRIOR_ROWS = 5  # a mode's variances are drawn towards those of all modes, as by so many rows
_BLOCK = 128  # neighbouring features, among which links are sought
_STEPS = 3
_BLUR = 0.15  # as in a kernel density estimate: modes that fit their rows exactly rank new ones worse
_OVERLAP = 2.0


class Size(NamedTuple):
    """At most."""

    features: int
    links: int  # for each feature
    modes: int


class Mixture(NamedTuple):
    modes: Familiarity  # with spreads of one deviation, and no floors
    labels: Array  # each row's mode
    reach: float  # the squared score within which nearly all rows lie

    @property
    def penalties(self) -> Array:
        """For each mode, what its squared scores lack of being -2 log likelihoods."""
        return 2 * (np.log(self.modes.spreads).sum(axis=1) - np.log(np.bincount(self.labels) / len(self.labels)))

    def costs(self, z: Array) -> Array:
        """Rows x modes."""
        return self.modes.squares(z) + self.penalties

    @property
    def states(self) -> Array:
        """For each mode. Those that overlap make one state, and a very rare state counts for the commonest."""
        overlap = self.modes.squares_of_residuals(self.modes.centres) < _OVERLAP * self.reach
        states = connected_components(overlap, directed=False)[1]
        shares = np.bincount(states[self.labels]) / len(self.labels)
        return np.where(shares[states] < RAREST_STATE, shares.argmax(), states)


def tamed(z: Array) -> Array:
    """With wild values pulled in."""
    n_tail = min(max(1, int(_TAIL * len(z))), (len(z) - 1) // 2)
    low, high = np.partition(z, [n_tail, -1 - n_tail], axis=0)[[n_tail, -1 - n_tail]]
    room = np.where(high > low, _FENCE * (high - low), np.inf)  # a rare flag stays as it is
    return z.clip(low - room, high + room)


def _deviations(z: Array) -> Array:
    return np.maximum(z.std(axis=0), np.maximum(_LEAST_DEVIATION * np.ptp(z, axis=0), _LEAST_SPREAD))


def is_flag(z: Array) -> Array:
    return np.asarray(((z == 0) | (z == 1)).all(axis=0) | (z == z[0]).all(axis=0))


def _noise(z: Array) -> Array:
    """The least variance that each feature is taken to have of its own, whatever the rows show."""
    shares = (z != z[0]).mean(axis=0)
    is_rare = (shares > 0) & (np.minimum(shares, 1 - shares) < _RARE_FLAG)
    of_flags = is_flag(z) * np.where(is_rare, _RARE_FLAG_DEVIATION, _FLAG_DEVIATION) ** 2
    return _LEAST_VARIANCE * _deviations(z) ** 2 + of_flags + _LEAST_SPREAD**2


def _means(values: Array, labels: Array) -> Array:
    members = labels == np.arange(labels.max() + 1)[:, None]
    return members @ values / members.sum(axis=1, keepdims=True)


def _offsets(values: Array, labels: Array) -> Array:
    return values - _means(values, labels)[labels]


def _links(z: Array, labels: Array, states: Array | None, noise: Array, n_links: int) -> Links:
    blocks = []
    for columns in row_chunks(z.shape[1], 1, _BLOCK):
        in_modes = _offsets(z[:, columns], labels)
        scatter = in_modes.T @ in_modes
        if states is not None:
            in_states = _offsets(z[:, columns], states)
            scatter += _BLUR * in_states.T @ in_states
        is_amount = ~is_flag(z[:, columns])  # a flag's noise would pass to its followers. Modes tell its values apart
        blocks.append(
            fit_links(scatter * np.outer(is_amount, is_amount) / len(z) + np.diag(noise[columns]), n_links, len(z))
        )
    return joined(blocks)


def _numbered(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]


def mixture_of(z: Array, labels: Array, n_links: int, states: Array | None = None) -> Mixture:
    """A mode for each label. Given each row's state, a mode is blurred by a share of the variance of its state."""
    labels, states = _numbered(labels), None if states is None else _numbered(states)
    noise, counts = _noise(z), np.bincount(labels)[:, None]
    links = _links(z, labels, states, noise, n_links)
    residuals = links.residuals(z)
    squares = np.square(_offsets(residuals, labels))
    variances = (counts * _means(squares, labels) + _PRIOR_ROWS * squares.mean(axis=0)) / (counts + _PRIOR_ROWS)
    if states is not None:
        variances += _BLUR * _means(_means(np.square(_offsets(residuals, states)), states)[states], labels)
    noise_of_leaders = (links.slopes.astype(float) ** 2 * noise[links.leaders]).sum(axis=1)
    spreads = np.sqrt(np.maximum(variances, noise + noise_of_leaders))
    centres = [anonymous_mean(residuals[labels == mode], grid) for mode, grid in enumerate(spreads)]
    modes = Familiarity(np.arange(z.shape[1]), links, np.array(centres), spreads, np.zeros(1))
    own_squares = np.square((residuals - modes.centres[labels]) / spreads[labels]).sum(axis=1)
    return Mixture(modes, labels, float(np.quantile(own_squares, 0.99)))


def _without_small_modes(costs: Array, least_rows: int) -> Array:
    """Each row's best mode, once those with too few rows have been given up, the smallest first."""
    costs = costs.copy()
    while True:
        labels = costs.argmin(axis=1)
        modes, counts = np.unique(labels, return_counts=True)
        if len(modes) == 1 or counts.min() >= least_rows:
            return labels
        costs[:, np.setdiff1d(np.arange(costs.shape[1]), np.delete(modes, counts.argmin()))] = np.inf


def fit_mixture(z: Array, size: Size, least_rows: int, seed: int, trim: float = 0.0) -> Mixture:
    """From k-means. With `trim`, each step leaves out that share of the rows: those that fit worst."""
    standard, n_modes = (z - z.mean(axis=0)) / _deviations(z), max(1, min(size.modes, len(z) // least_rows))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of fewer distinct rows than modes
        centres = k_means(standard, n_modes, n_init=1, max_iter=10, random_state=seed)[0]
    squares, penalties = euclidean_distances(standard, centres, squared=True), np.zeros(n_modes)
    states = None if n_modes > 1 else np.zeros(len(z), int)
    for _ in range(_STEPS if n_modes > 1 else 1):
        labels = _without_small_modes(squares + penalties, least_rows)
        misfits = squares[np.arange(len(z)), labels]  # and not the costs, or a rare state would lose most rows
        rows = misfits <= np.quantile(misfits, 1 - trim, method="higher")
        if states is None:
            sharp = mixture_of(z, labels, size.links)
            states = sharp.states[sharp.labels]
        mixture = mixture_of(z[rows], labels[rows], size.links, states[rows])
        squares, penalties = mixture.modes.squares(z), mixture.penalties
    return mixture


def on_features(modes: Familiarity, features: Array) -> Familiarity:
    """Modes that were fitted to these columns of z alone, for the whole of it."""
    return replace(modes, features=features[modes.features])
