"""The step from a window to its features. formulas/statistics.py has all but correlations and band powers."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from tsk_edge.errors import require
from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.formulas.statistics import DEFINITIONS, NumpyChannel, Statistic
from tsk_edge.rulebase.arrays import Array, freeze

STATISTICS = tuple(DEFINITIONS)  # files hold a statistic as its place here
CORRELATION, POWER = STATISTICS.index("correlation"), STATISTICS.index("power")
FLOOR = 1e-8  # of a channel's usual variance: weaker powers are mostly rounding
_LONGEST_SEGMENT = 256  # as in SciPy's welch


def segment_length(window_length: int) -> int:
    """Longer windows are cut into segments that overlap by half, and their powers averaged."""
    return min(window_length, _LONGEST_SEGMENT)


def needs_mirroring(length: int, hop: int) -> bool:
    """Welch's method drops what follows its last segment, and fades both ends, which only an overlap makes up for."""
    return 2 * hop > length + 1 or (length - segment_length(length)) % (_LONGEST_SEGMENT // 2) > 0


@dataclass(frozen=True, eq=False)
class WindowFeatures:
    """Each array but `floors` has one entry for each feature."""

    kind: ClassVar[str] = "window_features"
    length: int
    floors: Array  # for each channel, a small power that is added before the logarithm
    statistics: Array
    channels: Array
    firsts: Array  # a correlation's other channel, or a band's first frequency bin
    lasts: Array  # a band's last bin
    is_mirrored: bool  # whether segments reach past the window's ends, into its mirror image

    def __post_init__(self) -> None:
        require(self.length > 1, "a window needs at least two samples")
        freeze(self, "floors", np.float64, (np.size(self.floors),))
        for name in ("statistics", "channels", "firsts", "lasts"):
            freeze(self, name, np.int64, (np.size(self.statistics),))
        is_band = (self.firsts > 0) & (self.firsts <= self.lasts) & (self.lasts <= self.segment // 2)
        is_valid = np.where(self.statistics == POWER, is_band, np.isin(self.firsts, range(self.n_channels)))
        is_valid &= np.isin(self.channels, range(self.n_channels))
        is_known = np.isin(self.statistics, range(len(STATISTICS)))
        require(is_known.all(), "a window has a statistic that this release does not know; upgrade tsk-edge")
        require(is_valid.all() and (self.floors > 0).all(), "a window's feature is invalid")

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

    @property
    def segment(self) -> int:
        return segment_length(self.length)

    @property
    def segment_starts(self) -> range:
        if not self.is_mirrored:
            return range(0, self.length - self.segment + 1, self.segment - self.segment // 2)
        step = math.ceil(self.length / math.ceil(2 * self.length / self.segment))
        span = step * (math.ceil(self.length / step) - 1)
        first = (self.length - self.segment - span) // 2
        return range(first, first + span + 1, step)

    @cached_property
    def segment_samples(self) -> Array:
        """Segments x their places in the window."""
        places = np.array(self.segment_starts)[:, None] + np.arange(self.segment)
        return np.minimum(np.maximum(places, -1 - places), 2 * self.length - 1 - places)

    @cached_property
    def taper(self) -> Array:
        """Hann's."""
        return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(self.segment) / self.segment)

    @cached_property
    def bin_weights(self) -> Array:
        """From a bin's squared size to its part of the variance. The highest frequency has no negative twin."""
        bins = np.arange(self.segment // 2 + 1)
        return np.where(2 * bins == self.segment, 1, 2) / (self.segment * np.square(self.taper).sum())

    def _band_powers(self, centred: Array, features: Array) -> Array:
        segments = centred[:, :, self.segment_samples]
        spectra = np.fft.rfft((segments - segments.mean(axis=3, keepdims=True)) * self.taper)
        by_bin = np.square(np.abs(spectra)).mean(axis=2) * self.bin_weights
        powers = [by_bin[:, self.channels[f], self.firsts[f] : self.lasts[f] + 1].sum(axis=1) for f in features]
        return 10 * np.log10(np.column_stack(powers) + self.floors[self.channels[features]])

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
        values = np.empty((len(X), self.n_outputs))
        for code, statistic, features in self.by_statistic:
            if statistic.formula is not None:
                values[:, features] = statistic.formula(NUMPY, x)[:, self.channels[features], 0]
            elif code == POWER:
                values[:, features] = self._band_powers(x.centred, features)
            else:
                assert code == CORRELATION
                correlations = x.standard @ x.standard.transpose(0, 2, 1) / self.length
                values[:, features] = correlations[:, self.channels[features], self.firsts[features]]
        return values

    def channels_read(self, outputs: Array | slice) -> Array:
        return np.union1d(self.channels[outputs], self.firsts[outputs][self.statistics[outputs] == CORRELATION])

    def inputs_read(self, outputs: Array) -> Array:
        return (self.n_channels * np.arange(self.length)[:, None] + self.channels_read(outputs)).ravel()

    def select(self, outputs: Array) -> "WindowFeatures":
        return replace(
            self, **{name: getattr(self, name)[outputs] for name in ("statistics", "channels", "firsts", "lasts")}
        )
