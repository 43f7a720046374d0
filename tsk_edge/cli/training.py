"""What train and compare share: their options, the table, and how its rows are held out."""

import ast
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import click

from tsk_edge.cli.options import Command, bad_rows_option, table_options
from tsk_edge.cli.output import note
from tsk_edge.cli.signals import SignalOptions, read_features, signal_options
from tsk_edge.errors import listing, quote, require, suggest
from tsk_edge.registry import FAMILIES, TASKS
from tsk_edge.tables.dataset import Dataset
from tsk_edge.tables.roles import Roles
from tsk_edge.tables.table import ReadOptions
from tsk_edge.wording import counted

_FAMILY_NAMES = ", ".join(FAMILIES)
FAMILY_HELP = "\b\nThe families:\n" + textwrap.indent(textwrap.fill(_FAMILY_NAMES, 70, break_on_hyphens=False), "  ")
TOO_FEW_TO_MEASURE = "too few rows, groups or periods of each class to measure quality"
_PARAMETER_OPTIONS = "max_rules", "max_conditions", "max_terms", "max_features", "max_flash", "impute"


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


@dataclass(frozen=True)
class Training:
    roles: Roles
    parameters: dict[str, Any]
    signal: SignalOptions
    reading: ReadOptions

    def read(self, path: str) -> Dataset:
        roles, parameters = self.roles, self.parameters
        require(not (roles.independent and (roles.group or roles.time)), "--independent excludes --group and --time")
        require("roles" not in parameters, "here, roles are given by --keep, --category, --drop, --group and --time")
        require(isinstance(parameters.get("cv"), int | None), "here, cv must be a number of folds")
        data = read_features(path, roles, self.reading, self.signal, impute=parameters.get("impute") is not None)
        only = listing(data.y[:1].tolist())
        require(data.task.can_learn(data.y), f"the target has only one class, {only}; a classifier needs two")
        return replace(data, settled_scheme=data.scheme)

    def announce(self, doing: str, data: Dataset) -> None:
        """Says what was made of the table."""
        roles, (n_rows, n_features) = self.roles, data.X.shape
        override = "" if roles.task or data.y.ndim > 1 else "; --task overrides"
        note(f"Task: {data.task.name} ({data.task_reason}{override})")
        rows = counted(n_rows, "row" if data.starts is None else "window")
        note(f"{doing} on {rows} and {counted(n_features, 'feature')}")
        is_given = roles.independent or roles.group or roles.time
        note(f"Holding out {data.scheme}{'' if is_given else ' (--group, --time and --independent override)'}")


def dataset_report(data: Dataset) -> dict[str, Any]:
    """For --json."""
    held_out = {"held_out": data.scheme.kind, "held_out_because": data.scheme.reason}
    return {"task": data.task.name, "roles": data.roles, **held_out}


def unknown_parameter(name: str, task: str, known: list[str]) -> str:
    """Advice for a parameter that the chosen families lack."""
    from tsk_edge.families import estimator_for

    owners = [f"--model {family}" for family in FAMILIES if name in estimator_for(family, task)().get_params()]
    if not owners:
        return suggest(name, known)
    return f"it belongs to {' or '.join(owners[:4])}{', among others' if owners[4:] else ''}"


_OPTIONS: list[Callable[[Command], Command]] = [
    click.option(
        "--target",
        "targets",
        multiple=True,
        metavar="COL",
        help="The column to predict, by name or by number from 1. Repeat it for several numbers. [y in an .npz]",
    ),
    click.option("--task", type=click.Choice(list(TASKS)), help="[picked from the target]"),
    click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Any parameter of the model."),
    click.option("--max-rules", type=click.IntRange(1), metavar="N", help="At most N rules. [64]"),
    click.option("--max-conditions", type=click.IntRange(1), metavar="N", help="At most N conditions in a rule. [8]"),
    click.option(
        "--max-terms", type=click.IntRange(0), metavar="N", help="At most N terms in a rule; 0 for plain answers."
    ),
    click.option("--max-features", type=click.IntRange(1), metavar="N", help="At most N features in the whole model."),
    click.option("--flash", "max_flash", metavar="SIZE", help="Fit the fixed-point export into SIZE, such as 4KB."),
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
]


def training_options(command: Command) -> Command:
    """Adds these options, the signals' and the reader's. The command receives them all as `training`."""

    @wraps(command)
    def with_training(
        *,
        targets: tuple[str, ...],
        task: str | None,
        keep: tuple[str, ...],
        category: tuple[str, ...],
        group: str | None,
        time: str | None,
        independent: bool,
        settings: tuple[str, ...],
        signal: SignalOptions,
        reading: ReadOptions,
        **others: Any,
    ) -> None:
        parameters = dict(map(_setting, settings))
        for name in _PARAMETER_OPTIONS:
            if (value := others.pop(name)) is not None:
                parameters[name] = value
        roles = Roles(targets, task, keep, category, group, time, independent)
        command(training=Training(roles, parameters, signal, reading), **others)

    with_all = signal_options(table_options(with_training))
    bad_rows_option(with_all)
    for option in reversed(_OPTIONS):
        option(with_all)
    return with_all
