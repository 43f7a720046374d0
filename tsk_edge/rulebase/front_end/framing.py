"""How a stream of samples is cut into windows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.trigger import Trigger
from tsk_edge.times import DATE_ORDERS
from tsk_edge.wording import counted


@dataclass(frozen=True)
class Framing:
    length: int
    hop: int
    labelled_whole: bool = True  # a class holds for a whole window; with lags it is that of the last sample alone
    lively: tuple[int, ...] = ()  # the channels that moved within nearly every training window
    breaks: tuple[str, ...] = ()  # the training table's columns whose changes began a new recording
    clock: str | None = None  # its column of times
    longest_step: float | None = None  # between two of those times; a longer one is a gap
    usual_step: float | None = None  # the mean of those that are none
    step_tolerance: float = 0.0  # the share by which a recent mean may differ from that
    date_order: str | None = None  # of that column's dates, where they need one and showed it
    source: str | None = None  # its column that told devices apart, whose rows were mixed
    rate: float | None = None  # samples in a second, where it was given
    trigger: Trigger | None = None  # only for clips, which have any length; `length` and `hop` are then a usual one's
    n_fed_back: int = 0  # so many of the last channels are the model's own targets, whose earlier values it reads

    def __post_init__(self) -> None:
        require(min(self.length, self.hop) > 0, "a window and its hop must be positive")
        limits.enforce(max(self.length, self.hop), limits.WINDOW_SAMPLES, "samples in a window or a hop")
        is_valid = all(0 < size < np.inf for size in (self.usual_step, self.rate) if size is not None)
        is_valid &= self.date_order in (None, *DATE_ORDERS) and self.source in (None, *self.breaks)
        require(is_valid and (self.clock is None or (self.longest_step or 0) > 0), "the framing is invalid")

    @property
    def takes_clips(self) -> bool:
        return self.trigger is not None

    @property
    def has_context(self) -> bool:
        """Whether columns beside the channels can end a window."""
        return bool(self.breaks or self.clock or self.rate)

    @property
    def noun(self) -> str:
        """For a raw row, in messages."""
        return "clip" if self.takes_clips else "window"

    def completes_a_window(self, n_samples: Array) -> Array:
        """For numbers of samples since a recording began."""
        return (n_samples >= self.length) & ((n_samples - self.length) % self.hop == 0)

    def starts(self, begins_anew: Array, is_usable: Array) -> Array:
        """The first sample of each window that holds only usable ones, and lies within one recording."""
        places = np.arange(len(is_usable))
        first = np.maximum.accumulate(np.where(is_usable, places * begins_anew, places + 1))
        return np.flatnonzero(self.completes_a_window(places + 1 - first)) + 1 - self.length

    def windows(self, samples: Array) -> Array:
        """Windows x length x channels, one for every first sample. It is a view, and takes no memory."""
        self.require_enough(len(samples))
        return sliding_window_view(samples, self.length, axis=0).transpose(0, 2, 1)

    def require_enough(self, n_samples: int) -> None:
        require(
            n_samples >= self.length,
            f"a window needs {self.length:,} samples in a row, and got {counted(n_samples, 'sample')}",
        )


def overlapping(starts: Array, length: int, chosen: Array) -> Array:
    """Which of the windows that begin at `starts` share a sample with a chosen one."""
    theirs = np.sort(starts[chosen])
    return np.searchsorted(theirs, starts + length) > np.searchsorted(theirs, starts - length + 1)


def changes(columns: Iterable[Array], n_rows: int) -> Array:
    """For each row, whether any column differs from the row above. Missing values are all alike."""
    changed = np.zeros(n_rows, bool)
    for values in columns:
        now, before = values[1:], values[:-1]
        changed[1:] |= (now != before) & ((now == now) | (before == before))
    return changed
