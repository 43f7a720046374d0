"""The step that keeps the order of time: features of short frames, averaged over slices of a window or a clip."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, freeze, row_chunks
from tsk_edge.rulebase.front_end.windows import IN_DECIBELS, WindowFeatures

DURATION = -1  # a source that is no feature of a frame
# At either end, a frame counts in full down to so many decibels under the loudest, and not at all from so many.
# A plain threshold would let rounding move every slice.
FULL_DEPTH, SILENT_DEPTH = 2.0, 22.0


def frame_weights(loudness: Array) -> Array:
    """Rows x frames, from 0 to 1. Quiet before and after the event counts for nothing, but a pause within it does."""
    depths = loudness.max(axis=1, keepdims=True) - loudness
    shares = ((SILENT_DEPTH - depths) / (SILENT_DEPTH - FULL_DEPTH)).clip(0, 1)
    so_far, to_come = np.maximum.accumulate(shares, axis=1), np.maximum.accumulate(shares[:, ::-1], axis=1)[:, ::-1]
    return np.minimum(so_far, to_come)


@dataclass(frozen=True, eq=False)
class SliceFeatures:
    """Each frame lasts for as long as its weight, and slices are equal parts of that time.

    A feature is the mean of one source over one slice, or over all. It takes any number of samples from one frame up.
    """

    kind: ClassVar[str] = "slice_features"
    length: int  # of a window, or of a usual clip
    frame: WindowFeatures
    hop: int  # from one frame to the next
    n_slices: int
    levels: Array  # the frame's features, in decibels, whose mean is its loudness
    # One entry for each feature.
    sources: Array  # a feature of the frame, or DURATION, which is all frames' weights together, as a time
    slices: Array  # from 0, or `n_slices` for the whole

    def __post_init__(self) -> None:
        limits.enforce(self.n_slices, limits.SLICES, "slices")
        freeze(self, "levels", np.int64, (np.size(self.levels),))
        for name in ("sources", "slices"):
            freeze(self, name, np.int64, (np.size(self.sources),))
        is_valid = self.n_slices > 0 and 0 < self.hop <= self.frame.length <= self.length
        is_valid &= bool(np.isin(self.sources, range(DURATION, self.frame.n_outputs)).all())
        is_valid &= bool(np.isin(self.slices, range(self.n_slices + 1)).all())
        in_decibels = np.flatnonzero(np.isin(self.frame.statistics, IN_DECIBELS))
        require(is_valid and np.isin(self.levels, in_decibels).all(), "a slice's feature is invalid")

    @property
    def n_channels(self) -> int:
        return self.frame.n_channels

    @property
    def n_inputs(self) -> int:
        return self.length * self.n_channels

    @property
    def n_outputs(self) -> int:
        return len(self.sources)

    @property
    def cells_per_row(self) -> int:
        return self.n_frames(self.length) * self.frame.cells_per_row

    @property
    def frame_time(self) -> float:
        """From one frame to the next, in seconds. Without a rate it is in frame lengths."""
        return self.hop / self.frame.rate

    @cached_property
    def is_relative(self) -> Array:
        """For each feature, whether the mean loudness is taken off it. A word is then the same, loud or quiet."""
        return np.isin(self.sources, self.levels) & (self.slices < self.n_slices)

    def n_frames(self, n_samples: int) -> int:
        return (n_samples - self.frame.length) // self.hop + 1

    def require_a_clip(self, n_samples: int, which: str) -> None:
        shortest = self.frame.length
        require(n_samples >= shortest, f"a clip needs {shortest:,} samples or more, and {which} has {n_samples:,}")
        limits.enforce(self.n_frames(n_samples), limits.CLIP_FRAMES, f"frames of {self.hop:,} samples in {which}")

    def of_frames(self, X: Array) -> Array:
        """Rows x frames x the frame's features, from rows x samples x channels."""
        frames = sliding_window_view(X, self.frame.length, axis=1)[:, :: self.hop].transpose(0, 1, 3, 2)
        chunks = (frames[:, part] for part in row_chunks(frames.shape[1], len(X) * self.frame.cells_per_row + 1))
        values = [self.frame.transform(chunk.reshape(-1, self.frame.n_inputs)) for chunk in chunks]
        return np.concatenate([each.reshape(len(X), -1, self.frame.n_outputs) for each in values], axis=1)

    def loudness(self, of_frames: Array) -> Array:
        return of_frames[..., self.levels].mean(axis=-1)

    def transform(self, X: Array) -> Array:
        if not len(X):
            return np.empty((0, self.n_outputs))
        values = self.of_frames(X.reshape(len(X), -1, self.n_channels))
        loudness = self.loudness(values)
        weights = frame_weights(loudness)
        total = weights.sum(axis=1, keepdims=True)
        ends = np.pad(weights.cumsum(axis=1), [(0, 0), (1, 0)]) * self.n_slices / total  # of the frames, in slices
        shares = np.diff((ends[:, None] - np.arange(self.n_slices)[:, None]).clip(0, 1))  # rows x slices x frames
        durations = np.broadcast_to(total * self.frame_time, loudness.shape)
        means = shares @ np.dstack([values, durations])  # DURATION indexes the last
        means = np.concatenate([means, means.mean(axis=1, keepdims=True)], axis=1)
        return means[:, self.slices, self.sources] - self.is_relative * self.loudness(means[:, -1:])

    def _needed(self, outputs: Array) -> Array:
        """Of the frame's features."""
        sources = self.sources[outputs]
        return np.union1d(sources[sources >= 0], self.levels)

    def inputs_read(self, outputs: Array) -> Array:
        """Of the first sample, which stands for all."""
        return self.frame.channels_read(self._needed(outputs))

    def select(self, outputs: Array) -> "SliceFeatures":
        needed, sources = self._needed(outputs), self.sources[outputs]
        return replace(
            self,
            frame=self.frame.select(needed),
            levels=np.searchsorted(needed, self.levels),
            sources=np.where(sources < 0, sources, np.searchsorted(needed, sources)),
            slices=self.slices[outputs],
        )
