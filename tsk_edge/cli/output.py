"""Reports for people on standard output, notes on standard error."""

import json
from collections.abc import Iterable
from typing import Any

import click


def printable(text: str) -> str:
    """Names from a file must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def show(line: str = "") -> None:
    click.echo(printable(line))


def show_facts(facts: Iterable[tuple[str, object]]) -> None:
    facts = list(facts)
    width = max((len(name) for name, _ in facts), default=0)
    for name, value in facts:
        show(f"  {name:<{width}}  {value}")


def show_json(report: Any) -> None:
    click.echo(json.dumps(report, indent=2))


def size_text(n_bytes: float) -> str:
    return (
        f"{n_bytes:,.0f} bytes"
        if n_bytes < 1e4
        else f"{n_bytes / 1e3:.0f} KB"
        if n_bytes < 1e6
        else f"{n_bytes / 1e6:.1f} MB"
    )
