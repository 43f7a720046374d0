"""Listens to a port, and turns stretches of its lines into files."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tsk_edge import limits
from tsk_edge.capture.clock import Clock, clocks_in, timing
from tsk_edge.capture.folder import csv_text, write_next
from tsk_edge.capture.lines import Line, Shape, column_names, parse, samples_in, usual_shape, why_no_samples
from tsk_edge.capture.port import Port, PortError
from tsk_edge.data.rates import rounded_rate

_LINES_ALIKE = 3  # a greeting or noise may hold a line of numbers too
_RECENT_LINES = 1000


@dataclass(frozen=True)
class Recording:
    file: str
    channels: list[str]
    clocks: list[str]  # the columns that gave the times, and are no channels
    samples: int
    seconds: float
    rate: float
    lost_lines: int
    gaps: int
    unreadable_lines: int


class Recorder:
    """Its first recording settles what the columns are."""

    def __init__(
        self, port: Port, wait: float, names: Sequence[str], rate: float | None, is_stopped: Callable[[], bool]
    ) -> None:
        self.port, self._wait, self._given_names, self._rate, self._is_stopped = port, wait, names, rate, is_stopped
        self.lines: list[Line] = []
        self._last_sample, self._others = time.monotonic(), deque[str](maxlen=_RECENT_LINES)
        self._shape: Shape | None = None
        self._names: list[str] | None = None
        self._clocks: list[Clock] | None = None

    def _read(self) -> list[Line]:
        lines = self.port.read()
        if any(parse(line.text) for line in lines):
            self._last_sample = time.monotonic()
            self._others.clear()
            return lines
        self._others.extend(line.text for line in lines)
        if time.monotonic() - self._last_sample > self._wait:
            cause = why_no_samples([*self._others, self.port.unfinished], self.port.baud)
            raise PortError(f"no samples came from {self.port.name} for {self._wait:g} s: {cause}")
        return lines

    def await_samples(self) -> None:
        """The lines are kept, as a header may be among them."""
        shapes = Counter[Shape]()
        while max(shapes.values(), default=0) < _LINES_ALIKE and not self._is_stopped():
            lines = self._read()
            self.lines = self.lines[-_RECENT_LINES:] + lines
            shapes.update(parsed[0] for line in lines if (parsed := parse(line.text)))
        if shapes:  # a mistake in the names must show before the recording, not after it
            column_names(self.lines, shapes.most_common(1)[0][0], self._given_names)

    def skip(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self._read()
        while time.monotonic() < end and not self._is_stopped():
            self._read()

    def record(self, seconds: float) -> None:
        """However it ends, `save` has the lines so far."""
        end = time.monotonic() + seconds
        while time.monotonic() < end and not self._is_stopped():
            self.lines += self._read()
            limits.enforce(len(self.lines), limits.CAPTURED_LINES, "lines in one recording")

    def save(self, folder: Path) -> Recording | None:
        """None if there were fewer than two samples."""
        lines, self.lines = self.lines, []
        if self._shape is None:
            self._shape = usual_shape(lines)
            self._names = column_names(lines, self._shape, self._given_names)
        if (samples := samples_in(lines, self._shape, self._names)) is None:
            return None
        if self._clocks is None:
            self._clocks = clocks_in(samples, self._names)
        found = timing(samples, self._clocks[0] if self._clocks else None, self._rate)

        clocks = [clock.column for clock in self._clocks]
        columns = [column for column in range(self._shape.n_columns) if column not in clocks]
        channels = [self._names[column] if self._names else f"x{at}" for at, column in enumerate(columns, 1)]
        path = write_next(folder, csv_text(channels, samples.cells[found.kept][:, columns], found))
        return Recording(
            file=str(path),
            channels=channels,
            clocks=[self._names[column] if self._names else "the first column" for column in clocks],
            samples=len(found.kept),
            seconds=round(float(found.times[-1]) + 1 / found.rate, 6),
            rate=rounded_rate(found.rate),
            lost_lines=int(found.lost.sum()),
            gaps=int((found.lost > 0).sum()),
            unreadable_lines=samples.n_unreadable + len(samples.cells) - len(found.kept),
        )
