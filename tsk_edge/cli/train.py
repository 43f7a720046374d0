"""tsk-edge train"""

import ast
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from tsk_edge.cli.options import json_option, table_options
from tsk_edge.cli.output import note, show, show_entries, show_json, show_quality
from tsk_edge.cli.signals import SignalOptions, read_features, signal_options
from tsk_edge.errors import TskEdgeError, listing, needs_extra, quote, require, suggest
from tsk_edge.files import CHECKPOINT, check_output
from tsk_edge.registry import FAMILIES, TASKS
from tsk_edge.rulebase import Classes
from tsk_edge.rulebase.categories import code_finder
from tsk_edge.tables.roles import Roles
from tsk_edge.tables.table import ReadOptions
from tsk_edge.tables.training_set import TrainingSet
from tsk_edge.wording import counted

_SPLITS = {
    "rows": "rows at random",
    "groups": "whole groups",
    "blocks": "blocks of neighbouring rows",
    "periods": "later periods",
}

if TYPE_CHECKING:
    from tsk_edge.estimators.base import TSKEstimator


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    require(equals, f"--set takes name=value, not {quote(text)}")
    try:
        return name, ast.literal_eval(value.capitalize() if value.lower() in ("true", "false", "none") else value)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return name, value


def _template(family: str, task: str, parameters: dict[str, Any]) -> "TSKEstimator":
    from tsk_edge.families import estimator_for

    template = estimator_for(family, task)(random_state=0, verbose=True)
    for name in parameters:
        if name not in template.get_params():
            owners = [f"--model {other}" for other in FAMILIES if name in estimator_for(other, task)().get_params()]
            advice = f"it belongs to {' or '.join(owners)}" if owners else suggest(name, template.get_params())
            raise TskEdgeError(f"the {family} model has no parameter {quote(name)}; {advice}")
    template.set_params(**parameters).check_parameters()
    return template


def _positive_index(table: TrainingSet, label: str | None) -> int:
    require(table.task == "classification", "--recall is for classes, and the task is regression")
    labels, counts = np.unique(table.y, return_counts=True)
    if label is None:
        return int(np.flatnonzero(counts == counts.min())[-1])
    index = code_finder(dict(enumerate(map(str, labels))))(label)
    if index is None:
        raise TskEdgeError(f"--positive: there is no class {quote(label)}; {suggest(label, map(str, labels))}")
    return index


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


@click.command(short_help="Train a model on a table and save a checkpoint.")
@click.argument("data")
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="COL",
    help="The column to predict, by name or by number from 1. Repeat it for several numbers. [y in an .npz]",
)
@click.option("--model", "family", type=click.Choice(list(FAMILIES), False), default="sparse", show_default=True)
@click.option("--task", type=click.Choice(list(TASKS)), help="[picked from the target]")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Any parameter of the model.")
@click.option("--max-rules", type=click.IntRange(1), metavar="N", help="At most N rules. [64]")
@click.option("--max-conditions", type=click.IntRange(1), metavar="N", help="At most N conditions in a rule. [8]")
@click.option(
    "--max-terms", type=click.IntRange(0), metavar="N", help="At most N terms in a rule; 0 for plain answers."
)
@click.option("--max-features", type=click.IntRange(1), metavar="N", help="At most N features in the whole model.")
@click.option("--flash", "max_flash", metavar="SIZE", help="Fit the fixed-point export into SIZE, such as 4KB.")
@click.option(
    "--impute", type=click.Choice(["median"]), help="Fill missing cells, in training and in the exported model."
)
@click.option("--category", multiple=True, metavar="COL", help="Treat a column as a category.")
@click.option("--keep", multiple=True, metavar="COL", help="Use a column that looks like an index, an ID or a time.")
@click.option("--group", metavar="COL", help="Hold out whole subjects, batches or the like. [noticed]")
@click.option("--time", metavar="COL", help="Hold out later periods. [noticed]")
@click.option("--independent", is_flag=True, help="Hold out rows at random, whatever is noticed.")
@click.option(
    "--recall", type=click.FloatRange(0, 1, min_open=True), help="Set a threshold that finds this share of one class."
)
@click.option("--positive", metavar="LABEL", help="That class. [the rarest]")
@click.option(
    "--folds", type=click.IntRange(0), metavar="N", help="Measure on N folds; 0 measures nothing. [5, or 3 periods]"
)
@signal_options
@click.option("-o", "--output", default="model.pt", show_default=True, metavar="FILE")
@table_options
@json_option
def train(
    data: str,
    targets: tuple[str, ...],
    family: str,
    task: str | None,
    settings: tuple[str, ...],
    category: tuple[str, ...],
    keep: tuple[str, ...],
    group: str | None,
    time: str | None,
    independent: bool,
    recall: float | None,
    positive: str | None,
    folds: int | None,
    output: str,
    signal: SignalOptions,
    reading: ReadOptions,
    as_json: bool,
    **parameter_options: int | str | None,
) -> None:
    """Train on DATA (delimited text, a workbook, Parquet, ARFF, arrays, or - for standard input).

    Quality is measured on rows that training did not see; the saved model is then trained on all rows.
    """
    check_output(output, CHECKPOINT, [data])
    require(folds != 1, "--folds must be 0, or 2 or more")
    require(
        not output.endswith((".onnx", ".c")), "train writes a checkpoint, such as model.pt; tsk-edge export converts it"
    )
    require(not (independent and (group or time)), "--independent excludes --group and --time")
    require(recall is None or folds != 0, "--recall is set on held-out rows, so it needs folds")
    require(recall or positive is None, "--positive needs --recall")
    parameters = dict(map(_setting, settings))
    parameters |= {name: value for name, value in parameter_options.items() if value is not None}
    roles = Roles(targets, task, keep, category, group, time)
    table = read_features(data, roles, reading, signal, impute=parameters.get("impute") is not None)
    framing = None if table.front_end is None else table.front_end.framing
    if table.task == "classification" and len(set(table.y.tolist())) < 2:
        raise TskEdgeError(f"the target has only one class, {listing(table.y[:1].tolist())}; a classifier needs two")
    positive_index = None if recall is None else _positive_index(table, positive)
    with needs_extra("train"):
        from tsk_edge.estimators.finishing import with_held_out
        from tsk_edge.estimators.from_table import fit_table, scheme_for
        from tsk_edge.estimators.validation import hold_out

    template = _template(family, table.task, parameters)
    n_rows, n_features = table.X.shape
    note(f"Task: {table.task} ({table.task_reason}{'' if task or table.y.ndim > 1 else '; --task overrides'})")
    rows = counted(n_rows, "row" if framing is None else "window")
    note(f"Training {type(template).__name__} on {rows} and {counted(n_features, 'feature')}")
    scheme, reason = scheme_for(table, independent, framing)
    override = "" if independent or group or time else " (--group, --time and --independent override)"
    note(f"Holding out {_SPLITS[scheme.kind]}, because {reason}{override}")
    held_out = None if folds == 0 else hold_out(template, table, scheme, folds)
    model, quality, method = fit_table(template, table, scheme), None, None
    rule_base = model.rule_base_
    if held_out is not None:
        if recall and positive_index is not None and isinstance(rule_base.outputs, Classes):
            threshold = held_out.threshold_for(recall, positive_index)
            rule_base = replace(rule_base, outputs=replace(rule_base.outputs, threshold=threshold))
        quality, method = held_out.quality(rule_base.outputs), held_out.method
        rule_base = with_held_out(rule_base, method, quality, held_out.truth, held_out.answers.model)
    model.with_rule_base(replace(rule_base, front_end=table.front_end)).save(output)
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
