"""Reports for people on standard output, notes on standard error."""

import json
from collections.abc import Iterable
from typing import Any

import click

from tsk_edge.insight.quality import Quality
from tsk_edge.insight.quality_text import class_entries, decision_text, quality_entries, verdict
from tsk_edge.rulebase import Outputs
from tsk_edge.tables.table import Batch
from tsk_edge.wording import aligned, counted, printable

_MOST_NAMED = 5


def note(message: str) -> None:
    click.echo(printable(message), err=True)


class BadRows:
    """Names the first few rows that have no answer, and counts them all."""

    def __init__(self) -> None:
        self.count = 0

    def see(self, batch: Batch) -> None:
        for row in sorted(batch.problems)[: max(0, _MOST_NAMED - self.count)]:
            note(f"Warning: {batch.problems[row]}")
        self.count += len(batch.problems)

    def finish(self, fate: str) -> None:
        if self.count:
            note(f"Warning: {fate} {counted(self.count, 'bad row')} in all")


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
