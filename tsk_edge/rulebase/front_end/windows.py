"""The step from a window to its features. formulas/statistics.py has those that are plain formulas."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from tsk_edge.errors import require
from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.formulas.statistics import DEFINITIONS, NumpyChannel, Statistic
from tsk_edge.rulebase.arrays import Array, freeze
from tsk_edge.rulebase.front_end.spectrum import PEAK_SHARE, Welch, envelope, mel_corners

STATISTICS = tuple(DEFINITIONS)  # files hold a statistic as its place here
CORRELATION, LEVEL = STATISTICS.index("correlation"), STATISTICS.index("level")
POWER, MEL, PEAK, CENTROID, ENVELOPE = map(STATISTICS.index, ("power", "mel", "peak", "centroid", "envelope"))
OF_THE_SPECTRUM = POWER, MEL, PEAK, CENTROID
IN_DECIBELS = POWER, MEL, ENVELOPE, LEVEL
FLOOR = 1e-8  # of a channel's usual variance: weaker powers are mostly rounding
LEVEL_FLOOR = 1e4  # times that. A few samples may differ by no more than a sensor's last bit


@dataclass(frozen=True, eq=False)
class WindowFeatures:
    """Each array but `floors` has one entry for each feature."""

    kind: ClassVar[str] = "window_features"
    length: int
    floors: Array  # for each channel, a small power that is added before the logarithm
    statistics: Array
    channels: Array
    firsts: Array  # a correlation's other channel, a mel band's number, or else the first frequency bin
    lasts: Array  # the number of mel bands, or else the last bin
    is_mirrored: bool  # these three are as in `Welch`
    segment: int
    n_fft: int
    rate: float  # samples in a second or, where that is not known, in a window

    def __post_init__(self) -> None:
        require(self.length > 1, "a window needs at least two samples")
        freeze(self, "floors", np.float64, (np.size(self.floors),))
        for name in ("statistics", "channels", "firsts", "lasts"):
            freeze(self, name, np.int64, (np.size(self.statistics),))
        is_known = np.isin(self.statistics, range(len(STATISTICS)))
        require(is_known.all(), "a window has a statistic that this release does not know; upgrade tsk-edge")
        is_valid = all(self._are_valid(code, features) for code, _, features in self.by_statistic)
        is_valid = is_valid and bool(np.isin(self.channels, range(self.n_channels)).all())
        require(is_valid and (self.floors > 0).all() and 0 < self.rate < np.inf, "a window's feature is invalid")

    def _are_valid(self, code: int, features: Array) -> bool:
        firsts, lasts, n_bins = self.firsts[features], self.lasts[features], self.welch_for(code).n_bins
        if code == MEL:
            return bool(((firsts >= 0) & (firsts < lasts) & (lasts < n_bins)).all())
        if code in (*OF_THE_SPECTRUM, ENVELOPE):
            return bool(((firsts > 0) & (firsts <= lasts) & (lasts < n_bins)).all())
        return bool(np.isin(firsts, range(self.n_channels)).all())

    @property
    def n_channels(self) -> int:
        return len(self.floors)

    @property
    def usual_deviations(self) -> Array:
        """Of each channel, within a window."""
        return np.sqrt(self.floors / FLOOR)

    @property
    def n_inputs(self) -> int:
        return self.length * self.n_channels

    @property
    def n_outputs(self) -> int:
        return len(self.statistics)

    @property
    def cells_per_row(self) -> int:
        return 5 * self.n_inputs + self.n_channels**2

    @cached_property
    def welch(self) -> Welch:
        return Welch(self.length, self.segment, self.n_fft, self.is_mirrored)

    def welch_for(self, code: int) -> Welch:
        return self.welch.of_envelope if code == ENVELOPE else self.welch

    @property
    def frequencies(self) -> Array:
        """Of the bins, in the envelope's spectrum too."""
        return np.arange(self.welch.n_bins) * self.rate / self.n_fft

    def bin_shares(self, feature: int) -> Array:
        """How much each bin of its spectrum counts in a feature: 0 or 1, but a triangle for a mel band."""
        first, last, code = self.firsts[feature], self.lasts[feature], self.statistics[feature]
        if code == MEL:
            return np.interp(self.frequencies, mel_corners(last, self.rate)[first : first + 3], [0, 1, 0])
        bins = np.arange(self.welch_for(code).n_bins)
        return ((bins >= first) & (bins <= last)).astype(float)

    @cached_property
    def _runs_of_bins(self) -> dict[int, tuple[slice, Array]]:
        """`bin_shares` by feature, without the zeros on either side."""
        runs = {}
        for feature in np.flatnonzero(np.isin(self.statistics, (*OF_THE_SPECTRUM, ENVELOPE))).tolist():
            shares = self.bin_shares(feature)
            require(len(bins := np.flatnonzero(shares)), "a band holds no frequency")
            runs[feature] = slice(bins[0], bins[-1] + 1), shares[bins[0] : bins[-1] + 1].copy()
        return runs

    def _of_spectrum(self, powers: Array, feature: int) -> Array:
        """`powers` is rows x channels x bins."""
        (bins, shares), channel = self._runs_of_bins[feature], self.channels[feature]
        powers, floor, code = powers[:, channel, bins], self.floors[channel], self.statistics[feature]
        if code in IN_DECIBELS:
            return 10 * np.log10(powers @ shares + floor)
        if code == PEAK:
            powers = (powers - PEAK_SHARE * powers.max(axis=1, keepdims=True)).clip(0)
        return powers @ self.frequencies[bins] / (powers.sum(axis=1) + floor)

    @cached_property
    def by_statistic(self) -> list[tuple[int, Statistic, Array]]:
        """Each statistic that is used: its place in STATISTICS, its definition and its features."""
        codes = np.unique(self.statistics).tolist()
        return [(code, DEFINITIONS[STATISTICS[code]], np.flatnonzero(self.statistics == code)) for code in codes]

    @cached_property
    def drifts(self) -> Array:
        """For each feature, its statistic's `drift`, or NaN."""
        return np.array([statistic.drift for statistic in DEFINITIONS.values()], float)[self.statistics]

    def transform(self, X: Array) -> Array:
        x = NumpyChannel(X.reshape(len(X), self.length, self.n_channels).transpose(0, 2, 1))
        values, spectrum = np.empty((len(X), self.n_outputs)), None
        for code, statistic, features in self.by_statistic:
            channels = self.channels[features]
            if statistic.formula is not None:
                values[:, features] = statistic.formula(NUMPY, x)[:, channels, 0]
            elif code == CORRELATION:
                correlations = x.standard @ x.standard.transpose(0, 2, 1) / self.length
                values[:, features] = correlations[:, channels, self.firsts[features]]
            elif code == LEVEL:
                variances = np.square(x.deviation[:, channels, 0])
                values[:, features] = 10 * np.log10(variances + LEVEL_FLOOR * self.floors[channels])
            else:
                if code == ENVELOPE:
                    powers = self.welch.of_envelope.powers(envelope(x.samples))
                else:
                    powers = spectrum = self.welch.powers(x.centred) if spectrum is None else spectrum
                for feature in features.tolist():
                    values[:, feature] = self._of_spectrum(powers, feature)
        return values

    def channels_read(self, outputs: Array | slice) -> Array:
        return np.union1d(self.channels[outputs], self.firsts[outputs][self.statistics[outputs] == CORRELATION])

    def inputs_read(self, outputs: Array) -> Array:
        """Of the first sample, which stands for all."""
        return self.channels_read(outputs)

    def select(self, outputs: Array) -> "WindowFeatures":
        return replace(
            self, **{name: getattr(self, name)[outputs] for name in ("statistics", "channels", "firsts", "lasts")}
        )
