"""Reports for people on standard output, notes on standard error."""

import json
from collections.abc import Iterable
from typing import Any

import click

from tsk_edge.insight.quality import Quality
from tsk_edge.insight.quality_text import class_entries, decision_text, quality_entries, verdict
from tsk_edge.rulebase import Outputs
from tsk_edge.wording import aligned, printable


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def show(line: str = "") -> None:
    click.echo(printable(line))


def show_entries(entries: Iterable[tuple[str, object]]) -> None:
    for line in aligned(entries):
        click.echo(line)


def show_quality(heading: str, quality: Quality, outputs: Outputs) -> None:
    show(heading)
    show_entries(quality_entries(quality))
    if by_class := class_entries(quality, outputs):
        decision = decision_text(outputs)
        show(f"By class, {decision}:" if decision else "By class:")
        show_entries(by_class)
    if sentence := verdict(quality):
        show(sentence)


def show_json(report: Any) -> None:
    click.echo(json.dumps(report, indent=2))
