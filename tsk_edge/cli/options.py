"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import signature
from typing import Any, TypeVar

import click

from tsk_edge.cli.output import note
from tsk_edge.data.table import ReadOptions

Command = Callable[..., None]
Options = TypeVar("Options")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
data_argument = click.argument("data", nargs=-1, required=True)
names_option = click.option(
    "--names",
    metavar="PATTERN",
    help="Where recordings' paths have the label and the group, as in '{label}_{group}_*'.",
)
truth_option = click.option(
    "--target", "targets", multiple=True, metavar="COL", help="The column with the truth. [the model's own target]"
)
groups_option = click.option(
    "--group", "groups", multiple=True, metavar="COL", help="Begin new windows and alarms where this column changes."
)
normal_option = click.option(
    "--normal", multiple=True, metavar="LABEL", help="For a detector: a label that is normal. The others are faults."
)
faults_option = click.option(
    "--faults", multiple=True, metavar="PATH", help="For a detector: a table or recordings of known faults."
)
bad_rows_option = click.option(
    "--flag-bad-rows", is_flag=True, help="Go on after a bad row, such as a torn line, and count it."
)


def _separator(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    value = {"tab": "\t", "\\t": "\t", "space": " "}.get(value or "", value)
    if value is not None and (len(value) != 1 or value in '"\r\n\0'):
        raise click.BadParameter("give one character, 'tab' or 'space'")
    return value


_TABLE_OPTIONS = [
    click.option("--drop", multiple=True, metavar="COL", help="Leave out a column, by name or by number from 1."),
    click.option("--missing", multiple=True, metavar="MARK", help="Another value that means missing, such as -200."),
    click.option("--sep", callback=_separator, metavar="CHAR", help="The separator, or 'tab' or 'space'. [detected]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark. [detected]"),
    click.option("--encoding", metavar="NAME", help="The text's encoding. [UTF-8, UTF-16 or cp1252]"),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns. [detected]"),
    click.option(
        "--row-names/--no-row-names", default=None, help="Whether rows start with a cell that has no heading."
    ),
    click.option("--skip", type=click.IntRange(0, 100_000), default=0, metavar="N", help="Ignore the first N lines."),
    click.option("--transpose", is_flag=True, help="The samples are in columns."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, or the matrix in a MATLAB or .npz file."),
]


def take_options(kind: type[Options], arguments: dict[str, Any]) -> Options:
    """Moves the arguments that are fields of this dataclass into one."""
    return kind(**{name: arguments.pop(name) for name in signature(kind).parameters if name in arguments})


def table_options(command: Command) -> Command:
    """Adds the reader's options, which the command receives as `reading`."""

    @wraps(command)
    def with_reading(**arguments: Any) -> None:
        reading = replace(take_options(ReadOptions, arguments), note=note)
        command(reading=reading, **arguments)

    for option in reversed(_TABLE_OPTIONS):
        option(with_reading)
    return with_reading


def highfis_options(command: Command) -> Command:
    click.option("--prescaled", is_flag=True, help="For highFIS: inputs arrive scaled as the model saw them.")(command)
    click.option("--scale-from", metavar="DATA", help="For highFIS: the training data, whose ranges became [0, 1].")(
        command
    )
    return command
