"""tsk-edge train"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from tsk_edge.cli.options import json_option
from tsk_edge.cli.output import note, show, show_entries, show_json, show_quality
from tsk_edge.cli.training import (
    FAMILY_HELP,
    TOO_FEW_TO_MEASURE,
    Training,
    family_named,
    training_options,
    unknown_parameter,
)
from tsk_edge.errors import TskEdgeError, needs_extra, quote, require, suggest
from tsk_edge.files import CHECKPOINT, check_output
from tsk_edge.insight.summary import telling_blanks_text
from tsk_edge.rulebase import Classes
from tsk_edge.rulebase.categories import code_finder
from tsk_edge.tables.training_set import TrainingSet
from tsk_edge.wording import counted

if TYPE_CHECKING:
    from tsk_edge.estimators.base import TSKEstimator


def _template(family: str, task: str, parameters: dict[str, Any]) -> "TSKEstimator":
    from tsk_edge.families import estimator_for

    template = estimator_for(family, task)(random_state=0, verbose=True)
    for name in parameters:
        if name not in template.get_params():
            advice = unknown_parameter(name, task, list(template.get_params()))
            raise TskEdgeError(f"the {family} model has no parameter {quote(name)}; {advice}")
    template.set_params(**parameters).check_parameters()
    return template


def _positive_label(table: TrainingSet, label: str | None) -> Any:
    require(table.task == "classification", "--recall and --positive are for classes, and the task is regression")
    labels, counts = np.unique(table.y, return_counts=True)
    if label is None:
        return labels[counts == counts.min()].tolist()[-1]
    index = code_finder(dict(enumerate(map(str, labels))))(label)
    if index is None:
        raise TskEdgeError(f"--positive: there is no class {quote(label)}; {suggest(label, map(str, labels))}")
    return labels.tolist()[index]


def _show_candidates(candidates: list[dict[str, Any]]) -> None:
    """Each size once, with its best penalty."""
    by_size: dict[tuple[int, int], dict[str, Any]] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate["error"]):
        by_size.setdefault((candidate["rules"], candidate["terms"]), candidate)
    entries = []
    for (n_rules, n_terms), candidate in sorted(by_size.items()):
        if "accuracy" in candidate:
            quality = f"accuracy {candidate['accuracy']:6.1%}, Brier score {candidate['error']:.4f}"
        else:
            quality = f"R2 {candidate['r2']:.3f}"
        size = f"{counted(n_rules, 'rule')} of {counted(n_terms, 'term')}"
        entries.append((size, f"{quality}  <- chosen" if candidate["chosen"] else quality))
    show("Sizes tried, on the folds that chose among them:")
    show_entries(entries)


@click.command(short_help="Train a model on a table and save a checkpoint.", epilog=FAMILY_HELP)
@click.argument("data")
@click.option("--model", "family", default="sparse", metavar="NAME", help="The family. [sparse]")
@training_options
@click.option(
    "--recall",
    type=click.FloatRange(0, 1, min_open=True),
    help="Set a threshold that finds this share of the positive class.",
)
@click.option(
    "--positive", metavar="LABEL", help="The class that risk, the ROC curve and --recall speak of. [the rarest]"
)
@click.option(
    "--folds", type=click.IntRange(0), metavar="N", help="Measure on N folds; 0 measures nothing. [5, or 3 periods]"
)
@click.option("-o", "--output", default="model.pt", show_default=True, metavar="FILE")
@json_option
def train(
    data: str,
    family: str,
    training: Training,
    recall: float | None,
    positive: str | None,
    folds: int | None,
    output: str,
    as_json: bool,
) -> None:
    """Train on DATA (delimited text, a workbook, Parquet, ARFF, arrays, or - for standard input).

    Quality is measured on rows that training did not see; the saved model is then trained on all rows.
    """
    family = family_named(family)
    check_output(output, CHECKPOINT, [data])
    require(folds != 1, "--folds must be 0, or 2 or more")
    require(
        not output.endswith((".onnx", ".c")), "train writes a checkpoint, such as model.pt; tsk-edge export converts it"
    )
    require(recall is None or folds != 0, "--recall is set on held-out rows, so it needs folds")
    table = training.read(data)
    positive = positive or (None if (given := training.parameters.get("positive")) is None else str(given))
    label = _positive_label(table, positive) if recall or positive else None
    with needs_extra("train"):
        from tsk_edge.estimators.from_table import fit_table
        from tsk_edge.estimators.validation import hold_out, splits_of

    # A fold may lack the positive class, so only the last fit is told of it.
    template = _template(family, table.task, {n: v for n, v in training.parameters.items() if n != "positive"})
    scheme, reason = training.announce(f"Training {type(template).__name__}", table)
    held_out, (n_rows, n_features) = None, table.X.shape
    if folds != 0:
        splits = splits_of(table, scheme, folds)
        require(splits, f"{TOO_FEW_TO_MEASURE}; give --folds 0 to train without")
        held_out = hold_out(template, table, scheme, splits)
    if label is not None:
        template.set_params(positive=label)
    model, quality, method = fit_table(template, table, scheme), None, None
    rule_base = model.rule_base_
    if held_out is not None:
        if recall and isinstance(rule_base.outputs, Classes) and rule_base.outputs.positive is not None:
            threshold = held_out.threshold_for(recall, rule_base.outputs.positive)
            rule_base = replace(rule_base, outputs=replace(rule_base.outputs, threshold=threshold))
        quality, method = held_out.quality(rule_base.outputs), held_out.method
        quality |= {name: count for name, count in table.omissions.items() if count}
        rule_base = held_out.recorded_in(rule_base, quality, table)
    model.with_rule_base(replace(rule_base, front_end=table.front_end)).save(output)
    if telling := telling_blanks_text(rule_base):
        note(f"Warning: {telling}; to learn from them, add a column that says which are blank")
    candidates = getattr(model, "candidates_", [])
    if as_json:
        report = {"file": output, "family": family, "task": table.task, "rows": n_rows, "features": n_features}
        report |= {
            "held_out": scheme.kind,
            "held_out_because": reason,
            "threshold": rule_base.outputs.metadata().get("threshold"),
        }
        show_json(report | {"measured_by": method, "quality": quality, "candidates": candidates})
        return
    if candidates:
        _show_candidates(candidates)
    if quality is not None:
        show_quality(f"Quality from {method}:", quality, rule_base.outputs)
    show(f"Wrote {output}, trained on all rows")
