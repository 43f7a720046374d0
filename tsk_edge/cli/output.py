"""Reports for people on standard output, notes on standard error."""

import errno
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click

from tsk_edge.explain.quality import class_entries, quality_entries, verdict
from tsk_edge.rulebase import Outputs
from tsk_edge.rulebase.outputs import Quality
from tsk_edge.wording import aligned, printable


def silence(stream: TextIO) -> None:
    """What waits in its buffer goes nowhere, or Python would try to write it again at exit."""
    if stream in (sys.__stdout__, sys.__stderr__):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def unless_nobody_reads(stream: TextIO) -> Iterator[None]:
    """A reader that has all it wants, as `head` does, or a terminal that is gone, must not end the work."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        silence(stream)


def echo(text: object) -> None:
    with unless_nobody_reads(sys.stdout):
        click.echo(text)


def note(message: str) -> None:
    with unless_nobody_reads(sys.stderr):
        click.echo(printable(message), err=True)


def show(line: str = "") -> None:
    echo(printable(line))


def show_entries(entries: Iterable[tuple[str, object]]) -> None:
    for line in aligned(entries):
        echo(line)


def show_quality(heading: str, quality: Quality, outputs: Outputs) -> None:
    show(heading)
    show_entries(quality_entries(quality, outputs))
    if by_class := class_entries(quality, outputs):
        decision = outputs.card_entries.get("decision")
        show(f"By class, {decision}:" if decision else "By class:")
        show_entries(by_class)
    if sentence := verdict(quality):
        show(sentence)


def show_json(report: Any) -> None:
    echo(json.dumps(report, indent=2))
