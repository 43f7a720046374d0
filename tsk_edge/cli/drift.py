"""tsk-edge drift"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field

import click

from tsk_edge.cli.models import open_model
from tsk_edge.cli.options import bad_rows_option, data_argument, groups_option, json_option, table_options
from tsk_edge.cli.output import echo, note, show, show_json
from tsk_edge.data.model_rows import Request, open_rows
from tsk_edge.data.table import BadRows, Batch, ReadOptions
from tsk_edge.errors import listing, require
from tsk_edge.explain.drift import FEWEST_ROWS, WINDOW, DriftMonitor, DriftReport
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import counted

DRIFT_STATUS = 3  # 1 is bad input, and 2 a bad command line
_CHECKS_IN_A_WINDOW = 4


@dataclass
class _Checks:
    """Those on the way to the end of the data, which find a drift that came and went, and when one began."""

    made: int = 0
    with_drift: int = 0
    first_drift_at: int | None = None  # after so many rows
    first_drifted: list[str] = field(default_factory=list)

    def add(self, report: DriftReport) -> None:
        self.made += 1
        self.with_drift += bool(report.drifted)
        if report.drifted and self.first_drift_at is None:
            self.first_drift_at, self.first_drifted = report.rows_seen, [signal.label for signal in report.drifted]


def _good_rows(batches: Iterable[Batch], bad_rows: BadRows, flags: bool) -> Iterator[Array]:
    for batch in batches:
        bad_rows.see(batch if flags else batch.checked("; --flag-bad-rows leaves such rows out"))
        yield batch.numbers[batch.is_good] if batch.problems else batch.numbers


def _reports(monitor: DriftMonitor, parts: Iterable[Array]) -> Iterator[DriftReport]:
    """Of full windows, at even steps, however the rows arrive."""
    until_next = monitor.window
    for X in parts:
        while len(X):
            some, X = X[:until_next], X[until_next:]
            monitor.record([some], len(some))
            until_next -= len(some)
            if not until_next:
                until_next = monitor.window // _CHECKS_IN_A_WINDOW
                yield monitor.report()


def _tell_change(report: DriftReport, told: set[str]) -> set[str]:
    """A signal is told once, until all are quiet again. It returns those that have been."""
    place, labels = f"At {report.noun} {report.rows_seen:,}", [signal.label for signal in report.drifted]
    if new := [label for label in labels if label not in told]:
        note(f"{place}: drift in {listing(new)}")
    elif told and not labels:
        note(f"{place}: no drift")
    return told.union(labels) if labels else set()


@click.command(short_help="Check whether the latest rows still look like those of training.")
@click.argument("model")
@data_argument
@click.option(
    "--window",
    type=click.IntRange(min=FEWEST_ROWS),
    default=WINDOW,
    show_default=True,
    help="How many of the latest rows, windows or clips to compare.",
)
@click.option("--events", is_flag=True, help="For a model of clips: find them in a stream.")
@groups_option
@bad_rows_option
@table_options
@json_option
def drift(
    model: str,
    data: tuple[str, ...],
    window: int,
    events: bool,
    groups: tuple[str, ...],
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Compare the last rows of DATA with those that MODEL was trained on: features, rules, answers and novelty.

    It needs no labels, and only a checkpoint needs torch. The exit status is 3 if the last rows have drifted.
    With -, a drift is also told as soon as the lines of standard input show it.
    """
    opened = open_model(model)
    monitor, checks, bad_rows, told = DriftMonitor(opened, window), _Checks(), BadRows(note), set[str]()
    with open_rows(data, Request(opened.rule_base_, (), groups, events, opened.input_dtype), reading) as rows:
        for report in _reports(monitor, _good_rows(rows.batches, bad_rows, reading.flag_bad_rows)):
            checks.add(report)
            if rows.is_live:
                told = _tell_change(report, told)
    bad_rows.finish("left out")
    report = monitor.report()
    require(
        report.signals, f"{rows.source} has {counted(report.rows, report.noun)}, and judging drift takes {FEWEST_ROWS}"
    )
    if as_json:
        show_json(report.as_data() | {"bad_rows": bad_rows.count, "checks": asdict(checks)})
    else:
        echo(report)
        if checks.first_drift_at is not None and report.rows_seen > window:
            show(
                f"On the way, {checks.with_drift:,} of {counted(checks.made, 'check')} found drift. The first was at "
                f"{report.noun} {checks.first_drift_at:,}, in {listing(checks.first_drifted, 3)}."
            )
    if report.drifted:
        sys.exit(DRIFT_STATUS)
