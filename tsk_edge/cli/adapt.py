"""tsk-edge adapt"""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from tsk_edge.cli.evaluate import evaluate_on
from tsk_edge.cli.options import (
    bad_rows_option,
    data_argument,
    faults_option,
    json_option,
    names_option,
    normal_option,
    table_options,
    truth_option,
)
from tsk_edge.cli.output import note, show, show_entries, show_json
from tsk_edge.data.table import ReadOptions
from tsk_edge.errors import require
from tsk_edge.explain.quality import Evaluation, row_noun
from tsk_edge.files import ONNX, atomic_write, check_output
from tsk_edge.rulebase.card import BY_TARGET
from tsk_edge.rulebase.learning import MOST_PASSES, PASSES
from tsk_edge.wording import counted, number_text

if TYPE_CHECKING:
    from tsk_edge.runtimes.adapting import Adaptation

_MOST_NAMED = 5


def _figures(adaptation: "Adaptation") -> list[tuple[str, str, bool]]:
    """Each one's name, its change, and whether that is for the worse."""
    before, after = adaptation.before, adaptation.after
    if "accuracy" in after:
        accuracies, losses = ([quality[name] for quality in (before, after)] for name in ("accuracy", "log_loss"))
        return [
            ("accuracy", "{:.1%} before, {:.1%} after".format(*accuracies), accuracies[1] < accuracies[0]),
            ("log loss", "{:.3f} before, {:.3f} after".format(*losses), False),
        ]
    if adaptation.rule_base.is_detector:
        shares = [name for name in ("false_alarms", "caught") if name in after]
        return [
            (name.replace("_", " "), f"{before[name]:.1%} before, {after[name]:.1%} after", False) for name in shares
        ]
    figures = []
    for target, its_own in after.get(BY_TARGET, {"": after}).items():
        old, new = before.get(BY_TARGET, {"": before})[target]["rmse"], its_own["rmse"]
        figures.append((f"RMSE {target}".strip(), f"{number_text(old)} before, {number_text(new)} after", new > old))
    return figures


def _what_is_left(adaptation: "Adaptation") -> dict[str, str]:
    outputs, card = adaptation.rule_base.outputs, adaptation.rule_base.card
    left = {"card": f"it has the quality on {card.validation}" if card.validation else "this model was not measured"}
    if adaptation.rule_base.is_detector:
        left["rules"] = str(adaptation.rule_base.n_rules)
    elif intervals := outputs.all_intervals:
        how = "made anew from" if adaptation.n_learnt else "as they were, or widened to fit"
        left["intervals"] = f"{how} the held-out rows, for a coverage up to {intervals[0].coverages[-1]:g}"
    elif not outputs.classes:
        left["intervals"] = "none: the earlier ones no longer hold, and too few rows were held out for new ones"
    if "decision" in outputs.card_entries:
        left["threshold"] = "as it was, but its recall is no longer promised; check it with evaluate"
    return left


def _name_slips(adaptation: "Adaptation", evaluation: Evaluation, data: str) -> list[int]:
    """Returns their lines."""
    lines = [] if evaluation.places is None else evaluation.places[adaptation.slips].tolist()
    files = [data] * len(lines) if evaluation.files is None else evaluation.files[adaptation.slips]
    for file, line in zip(files, lines[:_MOST_NAMED], strict=False):
        note(f"Warning: {file}, line {line}: the truth is far from what the other rows say; is it mistyped?")
    if lines:
        note(f"Learnt nothing from {counted(len(lines), 'such row')}")
    return lines


@click.command(short_help="Adapt an ONNX model to the rows of one unit or wearer.")
@click.argument("model")
@data_argument
@truth_option
@click.option("-o", "--output", required=True, metavar="FILE", help="The new ONNX file.")
@click.option("--test", metavar="DATA", help="Measure on these rows. [the last third of DATA]")
@click.option(
    "--passes", type=click.IntRange(1, MOST_PASSES), metavar="N", help=f"Go over the rows N times. [{PASSES}]"
)
@click.option("--force", is_flag=True, help="Learn from all rows, even if that does not help or does harm.")
@click.option("--forget", is_flag=True, help="Take only rows like these for normal, and no longer those of training.")
@normal_option
@faults_option
@names_option
@bad_rows_option
@table_options
@json_option
def adapt(
    model: str,
    data: tuple[str, ...],
    targets: tuple[str, ...],
    output: str,
    test: str | None,
    passes: int | None,
    force: bool,
    forget: bool,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Learn the THEN parts of an ONNX MODEL further from DATA, without torch, and make such rows familiar.

    An anomaly detector takes DATA for normal, and gains rules for the states that it lacked.
    """
    from tsk_edge.runtimes import adapting
    from tsk_edge.runtimes.predictor import Predictor

    require(not output.endswith((".c", ".pt", ".zip")), "adapt writes an ONNX file, such as unit7.onnx")
    check_output(output, ONNX, [model, *data, test])
    predictor = Predictor(model)
    adapting.check_adaptable(predictor.file, model)
    evaluation, test_evaluation = (
        evaluate_on(predictor, data, targets, reading),
        test and evaluate_on(predictor, [test], targets, reading),
    )
    adaptation = adapting.adapt(predictor.file, evaluation, test_evaluation or None, passes, force, forget)
    slips = _name_slips(adaptation, evaluation, data[0])
    require(force or adaptation.harm is None, f"{adaptation.harm}; nothing was written, unless you give --force")
    content, parity = adapting.rewritten(predictor.file, adaptation.rule_base, evaluation.X)
    with atomic_write(output) as stream:
        stream.write(content)

    figures, left = _figures(adaptation), _what_is_left(adaptation)
    if not predictor.rule_base_.is_detector:
        left["unfamiliar"] = f"{(adaptation.rule_base.raw_novelty(evaluation.X) > 1).mean():.1%} of these rows, from "
        left["unfamiliar"] += f"{evaluation.quality['unfamiliar_share']:.1%}"
    if force and adaptation.harm:
        note(f"Warning: {adaptation.harm}")
    if adaptation.n_learnt and any(is_worse for *_, is_worse in figures):
        note(f"Warning: adapting made the held-out answers worse; keep {model} unless more rows say otherwise")
    if as_json:
        report = {
            "file": output,
            "rows": len(evaluation.X),
            "learnt_rows": adaptation.n_learnt,
            "mistyped_lines": slips,
        }
        after = adaptation.after if adaptation.n_learnt else adaptation.before
        report |= {"measured_by": adaptation.method, "before": adaptation.before, "after": after}
        show_json(report | {"parity": asdict(parity), **left})
        return
    show(f"Quality on {adaptation.method}:")
    show_entries((name, change) for name, change, _ in figures)
    if adaptation.n_learnt:
        learnt_from = counted(adaptation.n_learnt, row_noun(predictor.rule_base_))
        show(f"Wrote {output}, adapted to {learnt_from}")
    elif predictor.rule_base_.is_detector:
        show(f"The rules cover these rows already. Wrote {output}, which answers as {model} does")
    else:
        show(f"That is no clear gain, so the rules keep their weights. Wrote {output}, which answers as {model} does")
    show_entries([("checked", f"against the equations in float64, on {parity.rows:,} rows"), *left.items()])
