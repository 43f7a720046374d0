"""A window's power spectrum by Welch's method, and what is worked out from it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array

ENVELOPE_BLOCK = 8  # samples in each value of an envelope
# Bins above this share of the strongest count towards the peak. Were it the strongest alone, rounding could decide
# between two that lie far apart, and a device would not answer as the validated model does.
PEAK_SHARE = 0.8


@dataclass(frozen=True)
class Welch:
    """Segments overlap by half. Each loses its mean, is tapered, and is padded with zeros to `n_fft`."""

    length: int
    segment: int
    n_fft: int
    is_mirrored: bool  # whether segments reach past the window's ends, into its mirror image

    def __post_init__(self) -> None:
        is_valid = 1 < self.segment <= self.length and self.segment <= self.n_fft < 2 * self.segment + ENVELOPE_BLOCK
        require(is_valid, "a window's segments are invalid")

    @property
    def n_bins(self) -> int:
        return self.n_fft // 2 + 1

    @property
    def starts(self) -> range:
        if not self.is_mirrored:
            return range(0, self.length - self.segment + 1, self.segment - self.segment // 2)
        step = math.ceil(self.length / math.ceil(2 * self.length / self.segment))
        span = step * (math.ceil(self.length / step) - 1)
        first = (self.length - self.segment - span) // 2
        return range(first, first + span + 1, step)

    @cached_property
    def places(self) -> Array:
        """Segments x the places of their samples in the window."""
        places = np.array(self.starts)[:, None] + np.arange(self.segment)
        return np.minimum(np.maximum(places, -1 - places), 2 * self.length - 1 - places)

    @cached_property
    def taper(self) -> Array:
        """Hann's."""
        return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(self.segment) / self.segment)

    @cached_property
    def bin_weights(self) -> Array:
        """From a bin's squared size to its part of the variance. The highest frequency has no negative twin."""
        return np.where(2 * np.arange(self.n_bins) == self.n_fft, 1, 2) / (self.n_fft * np.square(self.taper).sum())

    def powers(self, x: Array) -> Array:
        """Each bin's part of the variance, for samples along the last axis."""
        segments = x[..., None, :] if self.segment == self.length and not self.is_mirrored else x[..., self.places]
        spectra = np.fft.rfft((segments - segments.mean(axis=-1, keepdims=True)) * self.taper, self.n_fft)
        return (np.square(spectra.real) + np.square(spectra.imag)).mean(axis=-2) * self.bin_weights

    @cached_property
    def of_envelope(self) -> "Welch":
        """Its bins lie as far apart as these."""
        require(self.n_fft % ENVELOPE_BLOCK == 0, "a window's segments do not suit an envelope")
        length, segment, n_fft = (size // ENVELOPE_BLOCK for size in (self.length, self.segment, self.n_fft))
        return Welch(length, segment, n_fft, self.is_mirrored)


def needs_mirroring(length: int, hop: int, segment: int) -> bool:
    """Welch's method drops what follows its last segment, and fades both ends, which only an overlap makes up for."""
    return 2 * hop > length + 1 or (length - segment) % (segment - segment // 2) > 0


def envelope(x: Array) -> Array:
    """How far the signal moves from sample to sample, as the mean of each block. Impacts stand out in it."""
    n_blocks = x.shape[-1] // ENVELOPE_BLOCK
    steps = np.abs(np.diff(x, prepend=x[..., :1]))[..., : n_blocks * ENVELOPE_BLOCK]
    return steps.reshape(*x.shape[:-1], n_blocks, ENVELOPE_BLOCK).mean(axis=-1)


def mel_corners(n_mels: int, rate: float) -> Array:
    """In Hz, on HTK's scale. Band n rises from corner n to the next, and falls to the one after."""
    highest = np.log1p(rate / 2 / 700)
    return 700 * np.expm1(np.linspace(0, highest, n_mels + 2))
