"""tsk-edge adapt"""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from tsk_edge.cli.models import OpenModel
from tsk_edge.cli.options import bad_rows_option, json_option, table_options, truth_option
from tsk_edge.cli.output import note, show, show_entries, show_json
from tsk_edge.cli.trial import try_on
from tsk_edge.errors import listing, require
from tsk_edge.files import ONNX, atomic_write, check_output
from tsk_edge.rulebase import Classes
from tsk_edge.rulebase.card import BY_TARGET
from tsk_edge.rulebase.learning import MOST_PASSES, PASSES
from tsk_edge.rulebase.outputs import intervals_in
from tsk_edge.tables.table import ReadOptions
from tsk_edge.wording import counted, number_text

if TYPE_CHECKING:
    from tsk_edge.runtimes.adapting import Adaptation


def _figures(adaptation: "Adaptation") -> list[tuple[str, str, bool]]:
    """Each one's name, its change, and whether that is for the worse."""
    before, after = adaptation.before, adaptation.after
    if isinstance(adaptation.rule_base.outputs, Classes):
        accuracies, losses = ([quality[name] for quality in (before, after)] for name in ("accuracy", "log_loss"))
        return [
            ("accuracy", "{:.1%} before, {:.1%} after".format(*accuracies), accuracies[1] < accuracies[0]),
            ("log loss", "{:.3f} before, {:.3f} after".format(*losses), False),
        ]
    figures = []
    for target, its_own in after.get(BY_TARGET, {"": after}).items():
        old, new = before.get(BY_TARGET, {"": before})[target]["rmse"], its_own["rmse"]
        figures.append((f"RMSE {target}".strip(), f"{number_text(old)} before, {number_text(new)} after", new > old))
    return figures


def _what_is_left(adaptation: "Adaptation") -> dict[str, str]:
    outputs = adaptation.rule_base.outputs
    left = {"card": "it has the quality after adapting; the earlier figures no longer hold, and are gone"}
    if not isinstance(outputs, Classes):
        left["intervals"] = "none: the earlier ones no longer hold, and too few rows were held out for new ones"
        if intervals := intervals_in(outputs):
            left["intervals"] = f"made anew from the held-out rows, for a coverage up to {intervals[0].coverages[-1]:g}"
    elif outputs.threshold is not None:
        left["threshold"] = "as it was, but its recall is no longer promised; check it with evaluate"
    return left | {"unfamiliar": "judged by the training rows, as before"}


@click.command(short_help="Adapt an ONNX model to labelled rows from one unit or wearer.")
@click.argument("model")
@click.argument("data")
@truth_option
@click.option("-o", "--output", required=True, metavar="FILE", help="The new ONNX file.")
@click.option("--test", metavar="DATA", help="Measure on these rows. [the last third of DATA]")
@click.option(
    "--passes", type=click.IntRange(1, MOST_PASSES), metavar="N", help=f"Go over the rows N times. [{PASSES}]"
)
@click.option("--force", is_flag=True, help="Write the file even if adapting does harm.")
@bad_rows_option
@table_options
@json_option
def adapt(
    model: str,
    data: str,
    targets: tuple[str, ...],
    output: str,
    test: str | None,
    passes: int | None,
    force: bool,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Learn the THEN parts of an ONNX MODEL further from DATA, without torch. The IF parts stay as they are."""
    from tsk_edge.runtimes import adapting
    from tsk_edge.runtimes.predictor import Predictor

    require(not output.endswith((".c", ".pt", ".zip")), "adapt writes an ONNX file, such as unit7.onnx")
    check_output(output, ONNX, [model, data, test])
    predictor = Predictor(model)
    adapting.check_adaptable(predictor.file, model)
    opened = OpenModel.of(predictor)
    trial, test_trial = try_on(opened, data, targets, reading), test and try_on(opened, test, targets, reading)
    adaptation = adapting.adapt(opened.rule_base, trial, test_trial or None, passes)
    require(force or adaptation.harm is None, f"{adaptation.harm}; nothing was written, unless you give --force")
    content, parity = adapting.rewritten(predictor.file, adaptation.rule_base, trial.X)
    with atomic_write(output) as stream:
        stream.write(content)

    figures, left = _figures(adaptation), _what_is_left(adaptation)
    if absent := adapting.absent_classes(opened.rule_base.outputs, trial.truth):
        note(f"Warning: the rows lack {listing(absent)}, so the model now expects that less, and the figures omit it")
    if any(is_worse for *_, is_worse in figures):
        note(f"Warning: adapting made the held-out answers worse; keep {model} unless more rows say otherwise")
    if as_json:
        report = {"file": output, "rows": len(trial.X), "measured_by": adaptation.method}
        show_json(report | {"before": adaptation.before, "after": adaptation.after, "parity": asdict(parity), **left})
        return
    show(f"Quality on {adaptation.method}:")
    show_entries((name, change) for name, change, _ in figures)
    show(f"Wrote {output}, adapted to all {counted(len(trial.X), 'row' if trial.starts is None else 'window')}")
    show_entries([("checked", f"against the equations in float64, on {parity.rows:,} rows"), *left.items()])
