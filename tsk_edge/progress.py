"""A progress bar for long work, shown on a terminal alone."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click


@contextmanager
def progress_bar(label: str, n_steps: int, wanted: bool) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step."""
    hidden = not (wanted and sys.stderr.isatty())
    with click.progressbar(length=n_steps, label=label, file=sys.stderr, hidden=hidden) as bar:
        yield lambda: bar.update(1)
