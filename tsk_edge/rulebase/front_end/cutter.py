"""Cuts samples into windows, or finds clips among them, as they arrive.

Files, tables in memory and streams all pass through here.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tsk_edge import limits
from tsk_edge.rulebase.arrays import Array, clip_array, row_chunks
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.framing import Framing, changes
from tsk_edge.rulebase.front_end.pace import Pace
from tsk_edge.rulebase.front_end.trigger import Listener
from tsk_edge.rulebase.names import name_key
from tsk_edge.times import as_seconds, is_time_name


class Context(NamedTuple):
    """What stands beside the samples, with an entry for each."""

    marks: Sequence[Array] = ()  # a change in any begins a new recording
    times: Array | None = None
    sources: Array | None = None

    def take(self, rows: Array | slice) -> "Context":
        times, sources = (None if values is None else values[rows] for values in (self.times, self.sources))
        return Context([values[rows] for values in self.marks], times, sources)


class ContextColumns(NamedTuple):
    """Places among a table's names."""

    marks: list[int]
    clock: int | None
    source: int | None

    @classmethod
    def among(cls, names: Sequence[Any], framing: Framing, channels: Sequence[str]) -> "ContextColumns":
        place_of = {name_key(name): place for place, name in enumerate(names)}
        clock, source = (place_of.get(name_key(name)) if name else None for name in (framing.clock, framing.source))
        if clock is None and framing.rate is not None:  # any column of times can show the rate
            clock = next(
                (at for at, name in enumerate(names) if is_time_name(str(name)) and name not in channels), None
            )
        return cls([place_of[key] for key in map(name_key, framing.breaks) if key in place_of], clock, source)


def context_of(X: Any, framing: Framing, channels: Sequence[str]) -> Context:
    """Of a DataFrame, a dict of columns or one sample's dict. Anything else has none."""
    if not (isinstance(X, Mapping) or hasattr(X, "columns")) or not framing.has_context:
        return Context()
    names = list(X if isinstance(X, Mapping) else X.columns)
    marks, clock, source = ContextColumns.among(names, framing, channels)

    def words(place: int) -> Array:
        return np.atleast_1d(X[names[place]]).astype(str)

    times = None if clock is None else as_seconds(np.atleast_1d(X[names[clock]]), framing.date_order)
    return Context(list(map(words, marks)), times, None if source is None else words(source))


class Breaks:
    """Finds the rows that begin a recording, in one source's batches."""

    def __init__(self, framing: Framing) -> None:
        self._pace, self._last_marks = Pace(framing), list[Array]()

    def begins_anew(self, context: Context, n_rows: int) -> Array:
        begins = changes(context.marks, n_rows)
        if context.marks:
            pairs = zip(self._last_marks, context.marks, strict=False)
            begins[0] = any(last[0] != values[0] for last, values in pairs)
            self._last_marks = [values[-1:] for values in context.marks]
        return begins if context.times is None else begins | self._pace.gaps(context.times, begins)


class Cut(NamedTuple):
    windows: Array  # windows x samples x channels, or a `clip_array`
    first_rows: Array  # that each covers, counting all samples from 1
    last_rows: Array
    recordings: Array  # each one's, by the row that began it


class _Source:
    def __init__(self, framing: Framing, n_channels: int) -> None:
        self.framing, self._breaks = framing, Breaks(framing)
        self._held, self.n_samples = np.empty((0, n_channels + 1)), 0  # each sample is followed by its row
        self._first_row = 0  # of the recording, once it has begun

    def restart(self) -> None:
        self._held, self.n_samples, self._first_row = self._held[:0], 0, 0

    @property
    def n_needed(self) -> int:
        """No fewer samples can complete the next window."""
        length, hop = self.framing.length, self.framing.hop
        return length - self.n_samples if self.n_samples < length else hop - (self.n_samples - length) % hop

    def _cut(self, numbered: Array) -> Cut | None:
        length, first_end = self.framing.length, len(self._held) + self.n_needed
        joined = np.concatenate([self._held, numbered])
        self._held, self.n_samples = joined[max(0, len(joined) - length + 1) :], self.n_samples + len(numbered)
        if first_end > len(joined):
            return None
        if first_end == len(joined):  # as on a stream, where making the view of all windows would take too long
            windows = joined[None, -length:]
        else:
            windows = self.framing.windows(joined)[first_end - length :: self.framing.hop]
        first_rows, last_rows = windows[:, 0, -1].astype(int), windows[:, -1, -1].astype(int)
        return Cut(windows[..., :-1], first_rows, last_rows, np.full(len(windows), self._first_row))

    def feed(self, numbered: Array, context: Context) -> Iterator[Cut]:
        restarts = []
        if context.marks or context.times is not None:
            restarts = np.flatnonzero(self._breaks.begins_anew(context, len(numbered))).tolist()
        for part, (start, stop) in enumerate(pairwise([0, *restarts, len(numbered)])):
            if part:
                self.restart()
            if not self._first_row and start < stop:
                self._first_row = int(numbered[start, -1])
            if cut := self._cut(numbered[start:stop]):
                yield cut


class _Events(_Source):
    """It holds the samples from the first frame that the listener keeps."""

    def __init__(self, front_end: FrontEnd) -> None:
        assert front_end.framing is not None and front_end.framing.trigger is not None
        super().__init__(front_end.framing, front_end.channels.n_columns)
        self._is_read, self._slices = front_end.channels.is_read, front_end.slices
        self._levels = self._slices.select(np.zeros(1, int))  # it needs no other features
        self._listener, self._waiting = Listener(front_end.framing.trigger), list[Array]()
        self._n_cut_short = 0

    @property
    def n_too_long(self) -> int:
        return self._listener.n_too_long

    @property
    def n_unfinished(self) -> int:
        return self._n_cut_short + self._listener.is_in_an_event

    @property
    def n_needed(self) -> int:
        """For the next frame."""
        return self._listener.n_kept * self._slices.hop + self._slices.frame.length - self.n_samples

    def restart(self) -> None:
        super().restart()
        self._n_cut_short = self.n_unfinished
        self._waiting.clear()
        self._listener.restart()

    def _cut(self, numbered: Array) -> Cut | None:
        listener, frame, hop = self._listener, self._slices.frame.length, self._slices.hop
        self._waiting.append(numbered)
        self.n_samples += len(numbered)
        if self.n_needed > 0:
            return None
        joined, n_heard, clips = np.concatenate([self._held, *self._waiting]), listener.n_kept, []
        samples = np.where(self._is_read, joined[n_heard * hop :, :-1], 0)
        for loudness in self._levels.loudness(self._levels.of_frames(samples[None]))[0].tolist():
            start, n_heard = (n_heard - listener.n_kept) * hop, n_heard + 1
            if n_frames := listener.hear(loudness):
                clips.append(joined[start : start + (n_frames - 1) * hop + frame])
        self._held, self._waiting = joined[(n_heard - listener.n_kept) * hop :], []
        self.n_samples = len(self._held)
        if not clips:
            return None
        first_rows, last_rows = np.array([clip[[0, -1], -1] for clip in clips], int).T
        return Cut(
            clip_array([clip[:, :-1] for clip in clips]), first_rows, last_rows, np.full(len(clips), self._first_row)
        )


class Cutter:
    """Where the rows of several sources are mixed, each has windows of its own."""

    def __init__(self, framing: Framing, n_channels: int) -> None:
        self.framing, self.n_channels, self.n_rows = framing, n_channels, 0
        self._sources: dict[str | None, _Source] = {}

    def _new_source(self) -> _Source:
        return _Source(self.framing, self.n_channels)

    def _source(self, name: str | None) -> _Source:
        if name not in self._sources:
            limits.enforce(len(self._sources) + 1, limits.SOURCES, f"sources in column {self.framing.source!r}")
            self._sources[name] = self._new_source()
        return self._sources[name]

    @property
    def n_needed(self) -> int:
        """So many samples without a context can be fed at once, and no answer comes later for that."""
        return self._source(None).n_needed

    def restart(self, name: str | None = None) -> None:
        """That source or, if it is not known, all."""
        for source in [self._sources[name]] if name in self._sources else self._sources.values():
            source.restart()

    def skip(self, name: str | None = None) -> None:
        """A bad sample. The next window begins after it."""
        self.n_rows += 1
        self.restart(name)

    def feed(self, samples: Array, context: Context) -> Iterator[Cut]:
        """The windows that these samples complete, in the order of their last rows."""
        numbered = np.empty((len(samples), self.n_channels + 1))
        numbered[:, :-1], numbered[:, -1] = samples, np.arange(self.n_rows + 1, self.n_rows + 1 + len(samples))
        self.n_rows += len(samples)
        if context.sources is None:
            yield from self._source(None).feed(numbered, context)
            return
        cells_for_a_sample = 1 + self.framing.length * self.n_channels // self.framing.hop
        for rows in row_chunks(len(samples), cells_for_a_sample):  # putting windows in order copies them
            cuts = list(self._of_each_source(numbered[rows], context.take(rows)))
            if cuts:
                joined = Cut(*map(np.concatenate, zip(*cuts, strict=True)))
                yield Cut(*(part[joined.last_rows.argsort()] for part in joined))

    def _of_each_source(self, numbered: Array, context: Context) -> Iterator[Cut]:
        assert context.sources is not None
        order = np.argsort(context.sources, kind="stable")
        for rows in np.split(order, np.flatnonzero(changes([context.sources[order]], len(order)))):
            yield from self._source(str(context.sources[rows[0]])).feed(numbered[rows], context.take(rows))


class EventCutter(Cutter):
    """For a model of clips. Each is given a pause after its last row, once the trigger knows that it has ended."""

    def __init__(self, front_end: FrontEnd) -> None:
        assert front_end.framing is not None
        super().__init__(front_end.framing, front_end.channels.n_columns)
        self._front_end = front_end

    def _new_source(self) -> _Source:
        return _Events(self._front_end)

    @property
    def n_too_long(self) -> int:
        """Stretches that stayed loud for longer than an event can, and so had no answer."""
        return sum(source.n_too_long for source in self._sources.values() if isinstance(source, _Events))

    @property
    def n_unfinished(self) -> int:
        """Clips that had begun when their recording ended, or that still go on."""
        return sum(source.n_unfinished for source in self._sources.values() if isinstance(source, _Events))
