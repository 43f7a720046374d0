"""tsk-edge export"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tsk_edge.cli.options import highfis_options, json_option, table_options
from tsk_edge.cli.output import show, show_entries, show_json
from tsk_edge.data.model_input import DataFile
from tsk_edge.data.table import ReadOptions
from tsk_edge.errors import listing, needs_extra, require
from tsk_edge.exporters.precision import ARITHMETICS, BOARDS, FIXED, FORMATS, MIN_AGREEMENT, WEIGHT_TYPES
from tsk_edge.runtimes.parity import Parity
from tsk_edge.wording import size_text

if TYPE_CHECKING:
    from tsk_edge.exporters.api import ExportReport
    from tsk_edge.exporters.check import Change


# For each task: the unit of a difference, and what it is for a row to keep its answer.
_WORDING = {
    "classification": ("in a probability", "keep the label"),
    "regression": ("in the target's units", "stay within 1% of the target's range"),
    "anomaly": ("in a score", "keep their verdict"),
}


def _effect(change: "Change", task: str) -> str:
    unit, kept = _WORDING[task]
    effect = f"{change.agreement:.1%} of {change.rows:,} {change.measured_on} rows {kept}"
    return f"{effect}; largest change {change.largest_difference:.1e} {unit}"


def parity_entries(parity: Parity, task: str, change: "Change | None" = None) -> list[tuple[str, str]]:
    difference = f"{parity.largest_difference:.1e} {_WORDING[task][0]}"
    if not parity.rows_in_range:
        difference = "within the tolerance, but none of those rows lies in the training range"
    entries = [
        (f"checked against {'NumPy' if task == 'anomaly' else 'torch'}", f"{parity.rows:,} rows"),
        ("largest difference", difference),
    ]
    if task == "classification":
        ties = "" if parity.same_labels == parity.rows else " (the others are ties)"
        entries.append(("label agreement", f"{parity.same_labels:,} of {parity.rows:,}{ties}"))
    return entries if change is None else [*entries, ("narrow weights", _effect(change, task))]


def _c_entries(report: "ExportReport", is_arduino: bool) -> list[tuple[str, str]]:
    entries, is_fixed = [], report.precision.arithmetic == FIXED
    if is_fixed or any(report.input_offsets or []):
        units = "whole steps from its offset" if is_fixed else "less its offset"
        entries.append(("input", f"pass each value {'in ' if is_fixed else ''}{units}, as the header states"))
    needs = {"Cortex-M0+" if is_fixed else "Cortex-M4F": (report.flash_bytes, report.ram_bytes)}
    if report.avr_flash_bytes:
        needs = ({} if is_arduino else needs) | {"AVR": (report.avr_flash_bytes, report.avr_ram_bytes)}
    for core, (flash, stack) in needs.items():
        entries.append((f"on {core}", f"at most {flash:,} bytes of flash and {stack:,} of stack"))
    if not report.avr_flash_bytes:
        needs_double = "float64" in (report.precision.scaling, report.precision.output)
        entries.append(
            ("on AVR", f"it does not compile, as it {'needs 8-byte doubles' if needs_double else 'is too large'}")
        )
    if report.why_flash_bytes:
        entries.append(("to say why", f"at most {report.why_flash_bytes:,} bytes of flash more, where it is called"))
    answer = "a score" if report.task == "anomaly" else "an answer and its flag"
    entries.append((answer, f"about {report.instructions:,} instructions on a Cortex-M0+"))
    if report.worst_push_instructions:
        state = f"with {report.spread_state_bytes:,} bytes of state of its own"
        entries.append(("a call of push_spread", f"up to {report.worst_push_instructions:,} instructions, {state}"))
    if report.state_bytes:
        entries.append(("your program holds", f"{report.state_bytes:,} bytes of state"))
    return entries


def _interface_entries(changes: list[str] | None) -> list[tuple[str, str]]:
    if changes:
        return [("CHANGED", f"{'; '.join(changes)}: check your firmware against the new ones")]
    return [] if changes is None else [("firmware", "stays right: the earlier columns, units and codes are kept")]


def _verdict_entries(change: "Change", near_limit: "Change", has_front_end: bool) -> list[tuple[str, str]]:
    """Of a detector in fixed point."""
    moved = f"scores up to 2 move by {max(change.largest_difference, near_limit.largest_difference):.1e} at most"
    entries = [("near the limit", f"{near_limit.agreement:.1%} of {near_limit.rows:,} probe rows keep their verdict")]
    if change.measured_on == "data":
        entries.append(("on the data", f"{change.agreement:.1%} of {change.rows:,} rows keep their verdict"))
    elif has_front_end:
        entries.append(("on real signals", "not checked; give --data, as probes try only the modes near the limit"))
    return [*entries, ("largest change", moved)]


def _check_entries(report: "ExportReport") -> list[tuple[str, str]]:
    if report.parity is not None:
        return parity_entries(report.parity, report.task, report.change)
    if report.change is not None and report.change.near_limit is not None:
        return _verdict_entries(report.change, report.change.near_limit, report.has_front_end)
    if report.precision.arithmetic == FIXED and report.change is not None:
        flags = f"{report.change.flag_agreement:.1%} of them keep it"
        return [("against torch", _effect(report.change, report.task)), ("unfamiliar flag", flags)]
    if not report.flash_bytes:
        return [("checked", "read back, it gives the model's scores")]
    return [("NOT checked", "there is no C compiler (cc, gcc or clang) that works on this machine")]


@click.command(short_help="Write a model as ONNX, C, an Arduino library, MicroPython or text, checked against torch.")
@click.argument("checkpoint")
@click.option("-o", "--output", metavar="FILE", help="[the checkpoint's name, with the format's suffix]")
@click.option("--format", "file_format", type=click.Choice(list(FORMATS), False), help="[by the name, else onnx]")
@click.option(
    "--arithmetic",
    type=click.Choice(ARITHMETICS, False),
    help="Fixed-point code has no floating point.  [float, but fixed for MicroPython]",
)
@click.option("--weights", type=click.Choice(WEIGHT_TYPES), default="float32", show_default=True)
@click.option(
    "--data", multiple=True, metavar="DATA", help="Check on these rows or recordings too. It may be repeated."
)
@click.option(
    "--min-agreement",
    type=click.FloatRange(0, 1),
    default=MIN_AGREEMENT,
    show_default=True,
    help="The share of answers that narrow weights or fixed point must keep.",
)
@click.option("--unchecked", is_flag=True, help="Write C even if there is no compiler to check it with.")
@click.option("--self-test", is_flag=True, help="Add a C function that checks the build on the device.")
@click.option("--learn", is_flag=True, help="Add functions to C that learn from labelled rows, or a detector's normal.")
@click.option("--float-wrapper", is_flag=True, help="Add functions to fixed-point C that take and give floats.")
@click.option(
    "--board",
    type=click.Choice(list(BOARDS), False),
    default="uno",
    show_default=True,
    help="What an Arduino library must fit.",
)
@highfis_options
@table_options
@json_option
def export(
    checkpoint: str,
    output: str | None,
    file_format: str | None,
    data: tuple[str, ...],
    scale_from: str | None,
    reading: ReadOptions,
    as_json: bool,
    **options: Any,
) -> None:
    """Export a CHECKPOINT, or a .rules or .fis file. Nothing is written unless it gives torch's answers."""
    with needs_extra("train"):
        from tsk_edge.exporters import api
        from tsk_edge.exporters.destination import format_of

    require(Path(checkpoint).name, f"{checkpoint!r} is not a file")
    output = output or str(Path(checkpoint).with_suffix(FORMATS[file_format or "onnx"]))
    rows, ranges = (DataFile(paths, reading) if paths else None for paths in (data, scale_from))
    report = api.export(checkpoint, output, format=file_format, data=rows, scale_from=ranges, **options)
    if as_json:
        show_json(asdict(report))
        return
    written = report.files if len(report.files) < 3 else {output: sum(report.files.values())}  # or it is a folder
    show("Wrote " + " and ".join(f"{path} ({size_text(size)})" for path, size in written.items()))
    precision, merged = report.precision, report.distinct_rules < report.rules
    weights = "" if report.task == "anomaly" else f", {precision.weights} weights"
    entries = [
        ("rules", f"{report.distinct_rules:,}, merged from {report.rules:,}" if merged else f"{report.rules:,}"),
        ("types", f"{precision.input} input, {precision.arithmetic} arithmetic{weights}"),
    ]
    if report.unread_columns:
        entries.append(("not read", f"{listing(report.unread_columns)}; named input may leave them out"))
    if report.flash_bytes:
        entries += _c_entries(report, is_arduino=format_of(Path(output), file_format) == "arduino")
    show_entries(entries + _interface_entries(report.interface_changes) + _check_entries(report))
    for line in report.notes:
        show(line)
