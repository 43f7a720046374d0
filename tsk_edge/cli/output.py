"""Reports for people on standard output, notes on standard error."""

import json
from collections.abc import Iterable
from typing import Any

import click

from tsk_edge.wording import aligned, printable


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def show(line: str = "") -> None:
    click.echo(printable(line))


def show_entries(entries: Iterable[tuple[str, object]]) -> None:
    for line in aligned(entries):
        click.echo(line)


def show_json(report: Any) -> None:
    click.echo(json.dumps(report, indent=2))
