"""What train and compare share: their options, and the dataset that those describe."""

import ast
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import click

from tsk_edge.cli.options import (
    Command,
    bad_rows_option,
    faults_option,
    names_option,
    normal_option,
    table_options,
    take_options,
)
from tsk_edge.cli.output import note
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.kinds import has_a_label_column
from tsk_edge.data.recorded.collection import Paths, is_collection, open_collection
from tsk_edge.data.roles import Roles
from tsk_edge.data.table import ReadOptions
from tsk_edge.data.tasks import ANOMALY, REGRESSION
from tsk_edge.data.training_file import read_dataset, read_training_set
from tsk_edge.errors import listing, quote, require, suggest
from tsk_edge.registry import FAMILIES, TASKS
from tsk_edge.rulebase.outputs.anomaly import LONGEST_ALARM
from tsk_edge.wording import counted

_FAMILY_NAMES = ", ".join(FAMILIES)
FAMILY_HELP = "\b\nThe families:\n" + textwrap.indent(textwrap.fill(_FAMILY_NAMES, 70, break_on_hyphens=False), "  ")
TOO_FEW_TO_MEASURE = "too few rows, recordings, groups or periods of each class to measure quality"
_PARAMETER_OPTIONS = (
    "max_rules",
    "max_conditions",
    "max_terms",
    "max_features",
    "max_flash",
    "max_instructions",
    "max_ram",
    "impute",
    "false_alarms",
    "alarm",
)


@dataclass(frozen=True)
class SignalOptions:
    """Those that put a front end before the model."""

    window: int | None
    clips: bool
    hop: int | None
    rate: float | None
    statistics: str | None
    bands: str | int | list[float] | None
    slices: int | None
    lags: int | None
    target_lags: int | None
    spectrum: str | None

    def __post_init__(self) -> None:
        n_front_ends = sum(
            map(bool, (self.window, self.clips, self.lags or self.target_lags, self.spectrum is not None))
        )
        require(n_front_ends < 2, "give only one of --window, --clips, --lags or --target-lags, and --spectrum")
        require(self.window or self.hop is None, "--hop needs --window")
        for name in ("rate", "statistics", "bands", "slices"):
            require(self.window or self.clips or getattr(self, name) is None, f"--{name} needs --window or --clips")


def _bands(context: click.Context, option: click.Parameter, text: str | None) -> str | int | list[float] | None:
    if text is None or (text := text.strip().lower()) in ("octaves", "even", "mixed"):
        return text
    try:
        return [float(edge) for edge in text.split(",")] if "," in text else int(text)
    except ValueError:
        raise click.BadParameter("give octaves, even, a number of bands, mixed, or edges such as 0.5,2,8") from None


def _alarm(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*([0-9]{1,3})\s*/\s*([0-9]{1,3})\s*", text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]) <= LONGEST_ALARM:
        raise click.BadParameter(f"give K/N, such as 3/5, with K at most N and N at most {LONGEST_ALARM}")
    return int(match[1]), int(match[2])


def family_named(text: str) -> str:
    """In any letter case, and with or without its hyphen."""
    for name in FAMILIES:
        if name.replace("-", "") == text.strip().lower().replace("-", "").replace("_", ""):
            return name
    raise click.BadParameter(f"{quote(text)} is not one of {_FAMILY_NAMES}", param_hint="'--model'")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    require(equals, f"--set takes name=value, not {quote(text)}")
    try:
        return name, ast.literal_eval(value.capitalize() if value.lower() in ("true", "false", "none") else value)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return name, value


def _effects(increasing: tuple[str, ...], decreasing: tuple[str, ...]) -> dict[str, int]:
    both = [name for name in increasing if name in decreasing]
    require(not both, f"--increasing and --decreasing both name {listing(both)}")
    return dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)


@dataclass(frozen=True)
class Training:
    roles: Roles
    parameters: dict[str, Any]
    signal: SignalOptions
    reading: ReadOptions
    n_jobs: int = 1

    def __post_init__(self) -> None:
        has, is_detector = self.parameters.get, self.roles.are_for_a_detector
        for_detectors = {"--false-alarms": has("false_alarms"), "--alarm": has("alarm")}
        for_detectors |= {"--normal": self.reading.normal or None, "--faults": self.reading.faults or None}
        for_others = {"--increasing or --decreasing": has("monotone"), "--target-lags": self.signal.target_lags}
        for_others |= {"--max-conditions": has("max_conditions"), "--max-terms": has("max_terms")}
        for option, value in (for_others if is_detector else for_detectors).items():
            require(value is None, f"{option} {'does not go with' if is_detector else 'needs'} --task anomaly")

    def has_labels_in_paths(self, paths: Paths) -> bool:
        """Whether to read them as recordings. One table stays a table, whatever faults come with it."""
        is_cut, reading = self.signal.window or self.signal.clips, replace(self.reading, faults=())
        if not is_cut or self.roles.targets or not is_collection(paths, reading):
            return False
        if not self.roles.are_for_a_detector:
            return True
        with open_collection(paths, replace(reading, note=lambda message: None), self.roles.group) as collection:
            return not has_a_label_column(collection)

    def _features(self, paths: Paths, impute: bool) -> Dataset:
        roles, signal, reading = self.roles, self.signal, self.reading
        if not (signal.window or signal.clips or signal.lags or signal.target_lags) and signal.spectrum is None:
            return read_training_set(paths, roles, reading, impute)
        require(
            not impute, "--impute is not for signals: no window spans a missing sample, and a spectrum must be whole"
        )
        from tsk_edge.signals import Lags
        from tsk_edge.signals.choice import Wishes
        from tsk_edge.signals.from_recordings import recorded_dataset
        from tsk_edge.signals.from_table import lagged_dataset, spectral_dataset, spectral_steps, windowed_dataset

        if signal.spectrum is not None:
            steps = spectral_steps(signal.spectrum)
            return spectral_dataset(read_dataset(paths, roles, reading), steps, reading.note)
        of_samples = replace(roles, are_samples=True)
        if signal.target_lags:
            require(roles.task in (None, REGRESSION.name), "--target-lags is for a target that is a number")
            of_samples = replace(of_samples, feeds_back=True, task=REGRESSION.name)
        if n_lags := signal.lags or signal.target_lags:
            lags = Lags(n_lags, target_lags=signal.target_lags or 0)
            lags.framing()  # it checks the numbers, before the file is read
            return lagged_dataset(read_dataset(paths, of_samples, reading), lags, reading.note)
        words = None if signal.statistics is None else [word.strip().lower() for word in signal.statistics.split(",")]
        wishes = Wishes(
            signal.window, signal.hop, signal.rate, words, signal.bands, signal.slices, self.parameters, self.n_jobs
        )
        wishes.framing()  # and so does this
        if not self.has_labels_in_paths(paths):
            return windowed_dataset(read_dataset(paths, of_samples, reading), wishes, reading.note)
        with open_collection(paths, reading, roles.group) as collection:
            return recorded_dataset(collection, roles, wishes)

    def read(self, paths: Paths) -> Dataset:
        roles, parameters = self.roles, self.parameters
        require(not (roles.independent and (roles.group or roles.time)), "--independent excludes --group and --time")
        require("roles" not in parameters, "here, roles are given by --keep, --category, --drop, --group and --time")
        require(isinstance(parameters.get("cv"), int | None), "here, cv must be a number of folds")
        data = self._features(paths, impute=parameters.get("impute") is not None)
        only = listing(data.y[:1].tolist())
        problem = f"the target has only one class, {only}; a classifier needs two, and --task anomaly does not"
        require(data.task.can_learn(data.y), problem if data.task.is_supervised else "no normal data is left")
        return replace(data, settled_scheme=data.scheme)

    def noun(self, data: Dataset) -> str:
        return "clip" if self.signal.clips else "row" if data.starts is None else "window"

    def announce(self, doing: str, data: Dataset) -> None:
        """Says what was made of the table."""
        roles, (n_rows, n_features) = self.roles, data.X.shape
        override = "" if roles.task or self.signal.target_lags or data.y.ndim > 1 else "; --task overrides"
        note(f"Task: {data.task.name} ({data.task_reason}{override})")
        rows, n_faults = self.noun(data), int(data.is_fault.sum())
        faults = f", with {counted(n_faults, rows)} of faults set aside" if n_faults else ""
        note(f"{doing} on {counted(n_rows - n_faults, rows)} and {counted(n_features, 'feature')}{faults}")
        is_given = roles.independent or roles.group or roles.time or self.reading.names or data.scheme.are_recordings
        note(f"Holding out {data.scheme}{'' if is_given else ' (--group, --time and --independent override)'}")


def dataset_report(data: Dataset) -> dict[str, Any]:
    """For --json."""
    held_out = {"held_out": data.scheme.kind, "held_out_because": data.scheme.reason}
    return {"task": data.task.name, "roles": data.roles, **held_out, "left_out_recordings": data.left_out_files}


def unknown_parameter(name: str, task: str, known: list[str]) -> str:
    """Advice for a parameter that the chosen families lack."""
    from tsk_edge.families import estimator_for

    families = [] if task == ANOMALY.name else FAMILIES
    owners = [f"--model {family}" for family in families if name in estimator_for(family, task)().get_params()]
    if not owners:
        return suggest(name, known)
    return f"it belongs to {' or '.join(owners[:4])}{', among others' if owners[4:] else ''}"


_OPTIONS: list[Callable[[Command], Command]] = [
    click.option(
        "--target",
        "targets",
        multiple=True,
        metavar="COL",
        help="The column to predict, by name or by number from 1. Repeat it for several numbers. "
        "[y in an .npz, or the labels of recordings]",
    ),
    click.option(
        "--task",
        type=click.Choice([*TASKS, ANOMALY.name]),
        help="anomaly learns from normal data, and needs no target. [picked from the target]",
    ),
    click.option(
        "--false-alarms",
        type=click.FloatRange(0, 0.5, min_open=True),
        metavar="SHARE",
        help="For a detector: the share of normal data that it may flag. [0.01]",
    ),
    click.option(
        "--alarm", callback=_alarm, metavar="K/N", help="For a detector: sound an alarm at K anomalies in the last N."
    ),
    normal_option,
    faults_option,
    click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Any parameter of the model."),
    click.option("--max-rules", type=click.IntRange(1), metavar="N", help="At most N rules. [128]"),
    click.option("--max-conditions", type=click.IntRange(1), metavar="N", help="At most N conditions in a rule. [8]"),
    click.option(
        "--max-terms", type=click.IntRange(0), metavar="N", help="At most N terms in a rule; 0 for plain answers."
    ),
    click.option("--max-features", type=click.IntRange(1), metavar="N", help="At most N features in the whole model."),
    click.option("--flash", "max_flash", metavar="SIZE", help="Fit the fixed-point export into SIZE, such as 4KB."),
    click.option(
        "--max-instructions",
        type=click.IntRange(1),
        metavar="N",
        help="At most N on a Cortex-M0+ for any answer, in fixed point.",
    ),
    click.option("--ram", "max_ram", metavar="SIZE", help="Fit the fixed-point export's state and stack into SIZE."),
    click.option("--increasing", multiple=True, metavar="COL", help="The answer never falls as this column rises."),
    click.option("--decreasing", multiple=True, metavar="COL", help="The answer never rises as this column rises."),
    click.option(
        "--impute", type=click.Choice(["median"]), help="Fill missing cells, in training and in the exported model."
    ),
    click.option("--category", multiple=True, metavar="COL", help="Treat a column as a category."),
    click.option(
        "--keep", multiple=True, metavar="COL", help="Use a column that looks like an index, an ID or a time."
    ),
    click.option("--group", metavar="COL", help="Hold out whole subjects, batches or the like. [noticed]"),
    click.option("--time", metavar="COL", help="Hold out later periods. [noticed]"),
    click.option("--independent", is_flag=True, help="Hold out rows at random, whatever is noticed."),
    click.option("--window", type=click.IntRange(2), metavar="N", help="Rows are samples: train on windows of N."),
    click.option(
        "--hop", type=click.IntRange(1), metavar="N", help="Samples from one window to the next. [half of one]"
    ),
    click.option("--clips", is_flag=True, help="Rows are samples: one answer for each recording, of any length."),
    names_option,
    click.option("--rate", type=float, metavar="HZ", help="Samples in a second. [from the files or their times]"),
    click.option(
        "--statistics",
        metavar="LIST",
        help="A preset (motion, vibration, sound, gesture), or such as mean,rms. [chosen from the data]",
    ),
    click.option(
        "--bands",
        callback=_bands,
        metavar="BANDS",
        help="octaves, even, mixed, a number, or edges in Hz. [the preset's]",
    ),
    click.option(
        "--slices", type=click.IntRange(1), metavar="N", help="Cut each into N parts of time. [the preset's, or 1]"
    ),
    click.option(
        "--lags", type=click.IntRange(1), metavar="N", help="Rows are in time order: read N earlier ones too."
    ),
    click.option(
        "--target-lags",
        type=click.IntRange(1),
        metavar="N",
        help="Read the target's N earlier values too (NARX), and as many of the other columns unless --lags says.",
    ),
    click.option("--spectrum", metavar="LIST", help="Rows are spectra: any of snv, smooth, derivative, derivative2."),
    click.option(
        "--jobs",
        type=click.IntRange(1),
        metavar="N",
        help="Fit the folds in up to N processes. The model is the same for any N. [all cores]",
    ),
]


def training_options(command: Command) -> Command:
    """Adds these options and the reader's. The command receives them all as `training`."""

    @wraps(command)
    def with_training(*, settings: tuple[str, ...], reading: ReadOptions, jobs: int | None, **arguments: Any) -> None:
        parameters = dict(map(_setting, settings))
        for name in _PARAMETER_OPTIONS:
            if (value := arguments.pop(name)) is not None:
                parameters[name] = value
        if effects := _effects(arguments.pop("increasing"), arguments.pop("decreasing")):
            require("monotone" not in parameters, "give --increasing and --decreasing, or --set monotone, not both")
            parameters["monotone"] = effects
        roles, signal = take_options(Roles, arguments), take_options(SignalOptions, arguments)
        command(training=Training(roles, parameters, signal, reading, jobs or -1), **arguments)

    with_all = table_options(with_training)
    bad_rows_option(with_all)
    for option in reversed(_OPTIONS):
        option(with_all)
    return with_all
