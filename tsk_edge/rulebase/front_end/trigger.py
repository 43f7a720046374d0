"""Finds clips on a stream, by the loudness of its frames. The C code takes the same steps."""

from dataclasses import dataclass

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.rulebase.front_end.slices import SILENT_DEPTH

# Decibels above the loudness at rest: from where a frame is loud, and what a clip's loudest frame must reach.
LOUD_RISE, EVENT_RISE = 6.0, 12.0
REST_FRAMES = 16  # the loudness at rest is a moving mean over about so many


@dataclass(frozen=True)
class Trigger:
    """Training sets it from its clips. All but the first count frames."""

    least_peak: float = -1000.0  # decibels that an event's loudest frame must reach
    fewest_loud: int = 1  # in an event
    pause: int = 2  # so many quiet ones in a row end a clip; a shorter gap is smoothed over
    hold_off: int = 2  # after an event, before another can begin
    most_frames: int = 64  # that are kept, with the pause. Whatever goes on for longer is no event

    def __post_init__(self) -> None:
        limits.enforce(max(self.most_frames, self.hold_off), limits.EVENT_FRAMES, "frames in an event")
        is_valid = min(self.fewest_loud, self.pause) > 0 and self.hold_off >= 0 and self.most_frames > self.pause + 2
        require(is_valid and np.isfinite(self.least_peak) and abs(self.least_peak) <= 1000, "the trigger is invalid")


class Listener:
    """Follows one stream. A clip runs from the frame before its first loud one to the frame after its last."""

    def __init__(self, trigger: Trigger) -> None:
        self.trigger, self.n_too_long = trigger, 0
        self.restart()

    def restart(self) -> None:
        self.n_kept = 0  # the latest frames, which may yet be part of a clip
        self._rest = self._peak = 0.0
        self._n_loud = self._n_quiet = self._n_barred = 0

    @property
    def is_in_an_event(self) -> bool:
        """Whether what is kept would be one, were it to end now."""
        least_peak = max(self.trigger.least_peak, self._rest + EVENT_RISE)
        return self._n_loud >= self.trigger.fewest_loud and self._peak >= least_peak

    def _at_rest(self, loudness: float) -> None:
        self._rest = self._rest + (loudness - self._rest) / REST_FRAMES if self.n_kept else loudness
        self.n_kept, self._n_loud = 1, 0

    def hear(self, loudness: float) -> int:
        """The number of frames in the clip that has ended, or 0. They are the first of those that were kept."""
        trigger, is_above_rest = self.trigger, self.n_kept > 0 and loudness > self._rest + LOUD_RISE
        if not self._n_loud and (self._n_barred or not is_above_rest):
            self._n_barred = max(0, self._n_barred - 1)
            self._at_rest(loudness)
            return 0

        self.n_kept += 1
        self._peak = max(self._peak, loudness) if self._n_loud else loudness
        if is_above_rest and loudness > self._peak - SILENT_DEPTH:
            self._n_loud, self._n_quiet = self._n_loud + 1, 0
        else:
            self._n_quiet += 1
        if self._n_quiet < trigger.pause:
            if self.n_kept == trigger.most_frames:  # the background has changed
                self.n_too_long, self.n_kept = self.n_too_long + 1, 0
                self._at_rest(loudness)
            return 0

        n_frames, is_event = self.n_kept - trigger.pause + 1, self.is_in_an_event
        self._n_barred = trigger.hold_off if is_event else 0
        self._at_rest(loudness)
        return n_frames if is_event else 0
