"""The options of train that put a front end before the model."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any

import click

from tsk_edge.cli.options import Command
from tsk_edge.errors import require
from tsk_edge.files import PathLike
from tsk_edge.tables.dataset import Dataset
from tsk_edge.tables.roles import Roles
from tsk_edge.tables.table import ReadOptions
from tsk_edge.tables.training_set import read_dataset, read_training_set


@dataclass(frozen=True)
class SignalOptions:
    window: int | None
    hop: int | None
    rate: float | None
    statistics: str | None
    bands: list[float] | None
    lags: int | None
    spectrum: str | None


def _edges(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(edge) for edge in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers, such as 0.5,2,8") from None


_OPTIONS: list[Callable[[Command], Command]] = [
    click.option("--window", type=click.IntRange(2), metavar="N", help="Rows are samples: train on windows of N."),
    click.option(
        "--hop", type=click.IntRange(1), metavar="N", help="Samples from one window to the next. [half of one]"
    ),
    click.option("--rate", type=float, metavar="HZ", help="Samples in a second, for the bands' names and edges."),
    click.option("--statistics", metavar="LIST", help="Of a window: motion, vibration, or such as mean,rms. [motion]"),
    click.option("--bands", callback=_edges, metavar="LIST", help="The edges of the bands of power, in Hz. [octaves]"),
    click.option(
        "--lags", type=click.IntRange(1), metavar="N", help="Rows are in time order: read N earlier ones too."
    ),
    click.option("--spectrum", metavar="LIST", help="Rows are spectra: any of snv, smooth, derivative, derivative2."),
]


def signal_options(command: Command) -> Command:
    """Adds the options, which the command receives as `signal`."""

    @wraps(command)
    def with_signal(**arguments: Any) -> None:
        signal = SignalOptions(*(arguments.pop(field.name) for field in fields(SignalOptions)))
        command(signal=signal, **arguments)

    for option in reversed(_OPTIONS):
        option(with_signal)
    return with_signal


def read_features(path: PathLike, roles: Roles, reading: ReadOptions, signal: SignalOptions, impute: bool) -> Dataset:
    n_front_ends = sum(value is not None for value in (signal.window, signal.lags, signal.spectrum))
    require(n_front_ends < 2, "give only one of --window, --lags and --spectrum")
    for name in ("hop", "rate", "statistics", "bands"):
        require(signal.window or getattr(signal, name) is None, f"--{name} needs --window")
    if not n_front_ends:
        return read_training_set(path, roles, reading, impute)
    require(not impute, "--impute is not for signals: no window spans a missing sample, and a spectrum must be whole")
    from tsk_edge.signals import Lags, Windows
    from tsk_edge.signals.from_table import spectral_dataset, spectral_steps, windowed_dataset

    if signal.spectrum is not None:
        steps = spectral_steps(signal.spectrum)
        return spectral_dataset(read_dataset(path, roles, reading), steps, reading.note)
    statistics = [word.strip().lower() for word in (signal.statistics or "motion").split(",")]
    cutter = (
        Lags(signal.lags)
        if signal.lags
        else Windows(signal.window or 0, signal.hop, signal.rate, statistics, signal.bands)
    )
    cutter.framing()  # it checks the numbers, before the file is read
    return windowed_dataset(read_dataset(path, replace(roles, are_samples=True), reading), cutter, reading.note)
