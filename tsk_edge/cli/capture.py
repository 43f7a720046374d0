"""tsk-edge capture"""

import math
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from tsk_edge.cli.options import json_option
from tsk_edge.cli.output import note, show, show_json
from tsk_edge.errors import listing, require
from tsk_edge.wording import counted

if TYPE_CHECKING:
    from tsk_edge.capture.recorder import Recording


@contextmanager
def _noting_interrupts() -> Iterator[Callable[[], bool]]:
    """Ctrl-C must end a recording without losing it, also while it is being written. Gives whether one came."""
    came: list[int] = []
    numbers = [number for number in signal.Signals if signal.getsignal(number) is signal.default_int_handler]
    for number in numbers:
        signal.signal(number, lambda number, _: came.append(number))
    try:
        yield lambda: bool(came)
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)


def _summary(recording: "Recording") -> str:
    lost = counted(recording.lost_lines, "line") + " lost"
    lost += f" in {counted(recording.gaps, 'gap')}" if recording.gaps else ""
    lost += f", {recording.unreadable_lines:,} unreadable" if recording.unreadable_lines else ""
    size = f"{counted(recording.samples, 'sample')} in {recording.seconds:.2f} s"
    return f"Wrote {recording.file}: {size}, at {recording.rate:.5g} Hz; {lost}"


def _remark_on(recording: "Recording", is_first: bool, rate: float | None) -> None:
    from tsk_edge.data.rates import are_one_rate

    if is_first:
        note(f"The channels are {listing(recording.channels, 12)}")
        if recording.clocks:
            note(f"Times and losses come from {' and '.join(recording.clocks)}, not kept as a channel")
        else:
            note("The board sends no time or counter, so a line that is lost whole shows only as part of a pause")
    if rate is not None and not are_one_rate(recording.rate, rate):
        note(f"Warning: the rate is {recording.rate:.5g} Hz, not {rate:g}; the file's times are the measured ones")
    if recording.lost_lines > recording.samples / 100:
        note("Warning: no window spans a gap; if gaps keep coming, raise the baud rate or lower the sampling rate")


@click.command(short_help="Record labelled samples from a serial line.")
@click.argument("port")
@click.option("--label", required=True, metavar="NAME", help="What is being recorded, such as idle.")
@click.option("-o", "--output", default="recordings", show_default=True, metavar="FOLDER", help="For all labels.")
@click.option("--seconds", type=click.FloatRange(0.5), metavar="S", help="Of each recording. [until Ctrl-C]")
@click.option("--count", type=click.IntRange(1), default=1, metavar="N", help="Make N recordings of --seconds each.")
@click.option(
    "--pause", type=click.FloatRange(0), default=1.0, show_default=True, metavar="S", help="Between recordings."
)
@click.option("--baud", type=click.IntRange(50, 100_000_000), default=115200, show_default=True, metavar="N")
@click.option("--columns", metavar="LIST", help="A name for each number in a line, such as millis,ax,ay,az.")
@click.option("--rate", type=click.FloatRange(1e-6, 1e9), metavar="HZ", help="The rate that you expect. [as measured]")
@click.option(
    "--wait", type=click.FloatRange(0.1), default=5.0, show_default=True, metavar="S", help="The longest silence."
)
@json_option
def capture(
    port: str,
    label: str,
    output: str,
    seconds: float | None,
    count: int,
    pause: float,
    baud: int,
    columns: str | None,
    rate: float | None,
    wait: float,
    as_json: bool,
) -> None:
    """Save the lines of numbers that a board prints on PORT as FOLDER/NAME/001.csv, and so on, for `train FOLDER`."""
    from tsk_edge.capture.folder import label_folder
    from tsk_edge.capture.lines import NAME
    from tsk_edge.capture.port import open_port
    from tsk_edge.capture.recorder import Recorder

    require(seconds or count == 1, "--count needs --seconds, the length of each recording")
    require(not any(math.isnan(value or 0) for value in (seconds, pause, rate, wait)), "nan is no time or rate")
    names = [name.strip() for name in columns.split(",")] if columns else []
    are_names = all(map(NAME.fullmatch, names)) and len(set(names)) == len(names)
    require(are_names, "--columns takes different names that begin with a letter, such as millis,ax,ay,az")
    folder = label_folder(output, label)
    recordings: list[Recording] = []

    with open_port(port, baud) as line, _noting_interrupts() as is_stopped:
        recorder = Recorder(line, wait, names, rate, is_stopped)
        note(f"Listening to {port} at {baud} baud")
        recorder.await_samples()
        try:
            while len(recordings) < count and not is_stopped():
                which = f", {len(recordings) + 1} of {count}" if count > 1 else ""
                note(f"Recording {label}{which}" + (f", for {seconds:g} s" if seconds else "; Ctrl-C ends it"))
                try:
                    recorder.record(seconds or math.inf)
                finally:  # a pulled cable must not cost what has come
                    if recording := recorder.save(folder):
                        recordings.append(recording)
                        (note if as_json else show)(_summary(recording))
                        _remark_on(recording, len(recordings) == 1, rate)
                require(recording or is_stopped(), f"fewer than two samples came in {seconds or 0:g} s")
                if len(recordings) < count:
                    recorder.skip(pause)
        finally:
            if as_json:
                show_json({"recordings": [asdict(recording) for recording in recordings]})
        if is_stopped() and (seconds or not recordings):
            raise KeyboardInterrupt
