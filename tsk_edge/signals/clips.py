"""Clips: one row of features for each recording, of any length."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import Self

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.estimators.parameters import check_parameters, parameter, with_positional_parameters
from tsk_edge.guards import guarded
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.slices import SILENT_DEPTH, SliceFeatures
from tsk_edge.rulebase.front_end.trigger import Trigger
from tsk_edge.rulebase.rows import as_clips, check_raw_cells
from tsk_edge.signals.bands import Bands
from tsk_edge.signals.base import CHANNELS, SampleTransformer, any_channels
from tsk_edge.signals.features import SHORTEST_FRAME, Recipe, slice_step
from tsk_edge.signals.raw_rows import RawRows
from tsk_edge.signals.windows import BANDS, RATE, SLICES, STATISTICS

_CLIPS_FOR_THE_TRIGGER = 400
_QUIETER = 6.0  # decibels by which an event may be quieter than nearly all clips
_RARE = 0.02  # a share of the clips
_LONGEST_PAUSE = 64  # frames


def _course(loudness: Array) -> tuple[float, int, int, int]:
    """Of one clip: its peak, the frames near that, its span without the quiet ends, and its longest gap."""
    depths = loudness.max() - loudness
    heard = np.flatnonzero(depths < SILENT_DEPTH)
    gap = np.diff(heard).max(initial=1) - 1
    return loudness.max(), int((depths < SILENT_DEPTH / 2).sum()), heard[-1] - heard[0] + 1, gap


def fit_trigger(step: SliceFeatures, raw: RawRows) -> Trigger:
    """One that would find nearly all of these clips on a quiet stream, each in one piece."""
    clips = (clip for rows in raw.read(raw.some(_CLIPS_FOR_THE_TRIGGER)) for clip in rows)
    courses = [_course(step.loudness(step.of_frames(clip[None].astype(np.float64)))[0]) for clip in clips]
    peaks, n_loud, spans, gaps = np.array(courses).T
    pause = min(_LONGEST_PAUSE, math.ceil(max(2, np.median(spans) / 2, np.quantile(gaps, 1 - _RARE) + 1)))
    return Trigger(
        least_peak=round(float(np.quantile(peaks, _RARE)) - _QUIETER, 1),
        fewest_loud=max(2, int(np.quantile(n_loud, _RARE) / 2)),
        pause=pause,
        hold_off=pause // 2,
        most_frames=min(limits.EVENT_FRAMES, math.ceil(2 * np.quantile(spans, 1 - _RARE)) + pause + 2),
    )


@with_positional_parameters
class Clips(SampleTransformer):
    """Features of whole recordings, such as words or gestures, with names such as "ax mean in slice 3 of 8"."""

    rate: float | None = parameter(None, *RATE)
    statistics: str | Sequence[str] = parameter("gesture", *STATISTICS)
    bands: Bands | None = parameter(None, *BANDS)
    channels: Sequence[str] | None = parameter(*CHANNELS)
    slices: int | None = parameter(None, *SLICES)

    def _front_end(self, raw: RawRows) -> FrontEnd:
        check_parameters(self)
        survey, recipe = raw.survey, Recipe.of(self.statistics, self.bands, self.slices, self.rate)
        length = min(round(survey.lengths.mean()), limits.WINDOW_SAMPLES)
        self._built = slice_step(recipe, survey.variances, length, int(survey.lengths.min()))
        step = self._built.step
        assert isinstance(step, SliceFeatures)
        step.require_a_clip(int(survey.lengths.max()), "the longest clip")
        rate, trigger = self.rate and float(self.rate), fit_trigger(step, raw)
        return FrontEnd(
            survey.channels, (step,), Framing(length, length, lively=survey.lively, rate=rate, trigger=trigger)
        )

    @guarded
    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` is a list of recordings. Each is samples x channels or, where there is one channel, may be flat."""
        require(isinstance(X, list | tuple | np.ndarray) and len(X) and np.ndim(X[0]), "expected a list of recordings")
        names = self.channels if self.channels is not None or not hasattr(X[0], "columns") else list(X[0].columns)
        n_channels = len(names) if names is not None else 1 if np.ndim(X[0]) == 1 else np.shape(X[0])[1]
        channels = any_channels(n_channels, names)
        clips = as_clips(X, channels, Framing(1, 1))
        require(min(map(len, clips)) >= SHORTEST_FRAME, f"each clip needs {SHORTEST_FRAME} samples or more")
        check_raw_cells(clips, channels)
        return self.fit_rows(RawRows.of(clips, channels.names))

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return self._built.names(channels)
