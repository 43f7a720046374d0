"""tsk-edge export"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tsk_edge.cli.options import highfis_options, json_option, table_options
from tsk_edge.cli.output import show, show_entries, show_json
from tsk_edge.errors import listing, needs_extra, require
from tsk_edge.exporters.precision import MIN_AGREEMENT, WEIGHT_TYPES
from tsk_edge.runtimes.parity import Parity
from tsk_edge.tables.model_input import DataFile
from tsk_edge.tables.table import ReadOptions
from tsk_edge.wording import size_text

if TYPE_CHECKING:
    from tsk_edge.exporting.check import Change


def parity_entries(parity: Parity, task: str, change: "Change | None" = None) -> list[tuple[str, str]]:
    classify = task == "classification"
    unit = "in a probability" if classify else "in the target's units"
    entries = [
        ("checked against torch", f"{parity.rows:,} rows"),
        ("largest difference", f"{parity.largest_difference:.1e} {unit}"),
    ]
    if classify:
        ties = "" if parity.same_labels == parity.rows else " (the others are ties)"
        entries.append(("label agreement", f"{parity.same_labels:,} of {parity.rows:,}{ties}"))
    if change is not None:
        kept = "keep the label" if classify else "stay within 1% of the target's range"
        effect = f"{change.agreement:.1%} of {change.rows:,} {change.measured_on} rows {kept}"
        entries.append(("narrow weights", f"{effect}; largest change {change.largest_difference:.1e} {unit}"))
    return entries


@click.command(short_help="Write a checkpoint as ONNX or C, checked against torch.")
@click.argument("checkpoint")
@click.option("-o", "--output", metavar="FILE", help="[the checkpoint's name, ending in .onnx or .c]")
@click.option(
    "--format", "file_format", type=click.Choice(["onnx", "c"], False), help="[c for a name in .c, else onnx]"
)
@click.option("--weights", type=click.Choice(WEIGHT_TYPES), default="float32", show_default=True)
@click.option("--data", metavar="DATA", help="Check on these rows too.")
@click.option(
    "--min-agreement",
    type=click.FloatRange(0, 1),
    default=MIN_AGREEMENT,
    show_default=True,
    help="The share of answers that narrow weights must keep.",
)
@click.option("--unchecked", is_flag=True, help="Write C even if there is no compiler to check it with.")
@highfis_options
@table_options
@json_option
def export(
    checkpoint: str,
    output: str | None,
    file_format: str | None,
    weights: str,
    data: str | None,
    min_agreement: float,
    unchecked: bool,
    scale_from: str | None,
    prescaled: bool,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Export a tsk-edge or highFIS CHECKPOINT. Nothing is written unless it gives torch's answers."""
    with needs_extra("train"):
        from tsk_edge.exporting import api

    require(Path(checkpoint).name, f"{checkpoint!r} is not a file")
    output = output or str(Path(checkpoint).with_suffix(f".{file_format or 'onnx'}"))
    rows, ranges = (None if path is None else DataFile(path, reading) for path in (data, scale_from))
    report = api.export(
        checkpoint, output, format=file_format, weights=weights, data=rows, min_agreement=min_agreement,
        scale_from=ranges, prescaled=prescaled, unchecked=unchecked,
    )  # fmt: skip
    if as_json:
        show_json(asdict(report))
        return
    show("Wrote " + " and ".join(f"{path} ({size_text(size)})" for path, size in report.files.items()))
    precision, merged = report.precision, report.distinct_rules < report.rules
    entries = [
        ("rules", f"{report.distinct_rules:,}, merged from {report.rules:,}" if merged else f"{report.rules:,}"),
        ("types", f"{precision.input} input, {precision.arithmetic} arithmetic, {precision.weights} weights"),
    ]
    if report.unread_columns:
        entries.append(("not read", f"{listing(report.unread_columns)}; named input may leave them out"))
    if report.flash_bytes and report.ram_bytes:
        entries.append(
            ("needs", f"about {size_text(report.flash_bytes)} of flash and {size_text(report.ram_bytes)} of stack")
        )
    if report.parity is None:
        entries.append(("NOT checked", "there is no C compiler (cc, gcc or clang) on this machine"))
    show_entries(entries + ([] if report.parity is None else parity_entries(report.parity, report.task, report.change)))
