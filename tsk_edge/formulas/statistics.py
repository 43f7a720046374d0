"""The statistics of one channel in a window. docs/signals.md describes each.

A formula here runs in NumPy, ONNX, float C and fixed-point C. Files hold a statistic as its place in `DEFINITIONS`, so
a new one goes last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.formulas.ops import TINY, Ops, Value

# A sample nearer to the mean than this many deviations counts partly for each side. Were it not so, rounding could
# decide a whole crossing, and a device would not answer as the validated model does.
CROSSING_BAND = 0.05


class Channel(Protocol):
    """What a statistic starts from. Each back end works out only what is asked for, and that once."""

    @property
    def length(self) -> int: ...

    # One number for the window.
    @property
    def mean(self) -> Value: ...
    @property
    def deviation(self) -> Value: ...
    @property
    def minimum(self) -> Value: ...
    @property
    def maximum(self) -> Value: ...

    # One number for each sample.
    @property
    def centred(self) -> Value:
        """Less the mean."""

    @property
    def standard(self) -> Value:
        """Centred, and divided by the deviation. It is 0 where the channel stands still."""

    @property
    def time(self) -> Value:
        """In samples from the middle of the window."""


class NumpyChannel:
    """Of any number of channels and windows at once, with the samples along the last axis."""

    def __init__(self, samples: Value) -> None:
        self.samples, self.length = samples, samples.shape[-1]

    @cached_property
    def mean(self) -> Value:
        return NUMPY.mean(self.samples)

    @cached_property
    def deviation(self) -> Value:
        return np.sqrt(NUMPY.mean(np.square(self.centred)))

    @cached_property
    def minimum(self) -> Value:
        return NUMPY.min(self.samples)

    @cached_property
    def maximum(self) -> Value:
        return NUMPY.max(self.samples)

    @cached_property
    def centred(self) -> Value:
        shifted = self.samples - self.samples[..., :1]  # one that stands still is then exactly zero, in any precision
        return shifted - NUMPY.mean(shifted)

    @cached_property
    def standard(self) -> Value:
        return self.centred / (self.deviation + TINY)

    @cached_property
    def time(self) -> Value:
        return np.arange(self.length) - (self.length - 1) / 2


Formula = Callable[[Ops, Channel], Value]


@dataclass(frozen=True)
class Statistic:
    wording: str  # in a feature's name
    formula: Formula | None = None  # None where each back end has a kernel of its own for it

    @cached_property
    def reads(self) -> set[str]:
        """The parts of a `Channel` that its formula works from, directly or not."""
        channel = NumpyChannel(np.arange(3.0))
        if self.formula is not None:
            self.formula(NUMPY, channel)
        return set(vars(channel))  # each is kept once it has been asked for

    @cached_property
    def drift(self) -> float | None:
        """How far it moves when all samples move by 1. None where that depends on the samples, as an RMS does."""
        if self.formula is None:
            return 0.0
        samples = np.array([[0.0, 3, 1, 7], [-9, 2, 4, -5]])
        moves = self.formula(NUMPY, NumpyChannel(samples + 1)) - self.formula(NUMPY, NumpyChannel(samples))
        return round(float(moves[0, 0]), 9) if np.ptp(moves) < 1e-9 else None


def _mean(ops: Ops, x: Channel) -> Value:
    return x.mean


def _deviation(ops: Ops, x: Channel) -> Value:
    return x.deviation


def _minimum(ops: Ops, x: Channel) -> Value:
    return x.minimum


def _maximum(ops: Ops, x: Channel) -> Value:
    return x.maximum


def _step(ops: Ops, x: Channel) -> Value:
    return ops.mean(ops.absolute(ops.differences(x.centred)))


def _crossings(ops: Ops, x: Channel) -> Value:
    sides = ops.within(x.standard, CROSSING_BAND)
    return ops.sum(ops.absolute(ops.differences(sides))) / (2 * CROSSING_BAND)


def _rms(ops: Ops, x: Channel) -> Value:
    return ops.hypot(x.mean, x.deviation)


def _crest(ops: Ops, x: Channel) -> Value:
    return ops.ratio(ops.larger(x.maximum, -x.minimum), _rms(ops, x))


def _kurtosis(ops: Ops, x: Channel) -> Value:
    return ops.mean(ops.square(ops.square(x.standard)))


def _slope(ops: Ops, x: Channel) -> Value:
    """Of the least-squares line, for each sample."""
    return ops.mean(x.centred * x.time) / ((x.length**2 - 1) / 12)


DEFINITIONS = {
    "mean": Statistic("mean", _mean),
    "deviation": Statistic("deviation", _deviation),
    "minimum": Statistic("minimum", _minimum),
    "maximum": Statistic("maximum", _maximum),
    "step": Statistic("mean step", _step),
    "crossings": Statistic("zero crossings", _crossings),
    "rms": Statistic("RMS", _rms),
    "crest": Statistic("crest factor", _crest),
    "kurtosis": Statistic("kurtosis", _kurtosis),
    "correlation": Statistic("correlation with"),
    "power": Statistic("power"),
    "slope": Statistic("slope", _slope),
    "level": Statistic("level"),
    "mel": Statistic("mel power"),
    "peak": Statistic("peak frequency"),
    "centroid": Statistic("spectral centroid"),
    "envelope": Statistic("envelope power"),
}
