"""tsk-edge train"""

import ast
from typing import Any

import click

from tsk_edge.cli.options import json_option, table_options
from tsk_edge.cli.output import note, show, show_entries, show_json
from tsk_edge.errors import TskEdgeError, listing, needs_extra, quote, require, suggest
from tsk_edge.files import check_output
from tsk_edge.insight.quality import quality_entries
from tsk_edge.registry import FAMILIES, TASKS
from tsk_edge.tables.table import ReadOptions
from tsk_edge.tables.training_set import read_training_set


def _parameters(settings: tuple[str, ...], known: list[str]) -> dict[str, Any]:
    parameters = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        require(equals, f"--set takes name=value, not {quote(setting)}")
        if name not in known:
            raise TskEdgeError(f"this model has no parameter {quote(name)}; {suggest(name, known)}")
        try:
            parameters[name] = ast.literal_eval(
                text.capitalize() if text.lower() in ("true", "false", "none") else text
            )
        except (ValueError, SyntaxError, TypeError, RecursionError):
            parameters[name] = text
    return parameters


@click.command(short_help="Train a model on a table and save a checkpoint.")
@click.argument("data")
@click.option("--target", metavar="COL", help="The column to predict, by name or by number from 1. [y in an .npz]")
@click.option("--model", "family", type=click.Choice(list(FAMILIES), False), default="ayatsk", show_default=True)
@click.option("--task", type=click.Choice(list(TASKS)), help="[picked from the target]")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="An estimator parameter, such as k=10.")
@click.option(
    "--impute", type=click.Choice(["median"]), help="Fill missing cells, in training and in the exported model."
)
@click.option("--category", multiple=True, metavar="COL", help="Treat a column as a category.")
@click.option("--keep", multiple=True, metavar="COL", help="Use a column of numbers that looks like a row index.")
@click.option("--folds", type=click.IntRange(0), metavar="N", help="Cross-validate with N folds; 0 measures nothing.")
@click.option("-o", "--output", default="model.pt", show_default=True, metavar="FILE")
@table_options
@json_option
def train(
    data: str,
    target: str | None,
    family: str,
    task: str | None,
    settings: tuple[str, ...],
    impute: str | None,
    category: tuple[str, ...],
    keep: tuple[str, ...],
    folds: int | None,
    output: str,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Train on DATA (CSV or other delimited text, gzip, .npy, .npz, or - for standard input).

    Quality is measured on rows that training did not see; the saved model is then trained on all rows.
    """
    check_output(output, [data])
    require(folds != 1, "--folds must be 0, or 2 or more")
    require(
        not output.endswith((".onnx", ".c")), "train writes a checkpoint, such as model.pt; tsk-edge export converts it"
    )
    table = read_training_set(
        data, target, reading, task=task, keep=keep, category=category, allow_missing=bool(impute)
    )
    if table.task == "classification" and len(set(table.y.tolist())) < 2:
        raise TskEdgeError(f"the target has only one class, {listing(table.y[:1].tolist())}; a classifier needs two")
    with needs_extra("train"):
        from tsk_edge.estimators.from_table import fit_table, held_out_quality
        from tsk_edge.families import estimator_for

    template = estimator_for(family, table.task)(random_state=0, verbose=True)
    template.set_params(**_parameters(settings, list(template.get_params())))
    template.check_parameters()
    n_rows, n_features = table.X.shape
    note(f"Task: {table.task} ({table.task_reason}{'' if task else '; --task overrides'})")
    note(f"Training {type(template).__name__} on {n_rows:,} rows and {n_features:,} features")
    quality, method = (None, None) if folds == 0 else held_out_quality(template, table, bool(impute), folds)
    fit_table(template, table, bool(impute)).save(output)
    if as_json:
        report = {"file": output, "family": family, "task": table.task, "rows": n_rows, "features": n_features}
        show_json(report | {"measured_by": method, "quality": quality})
        return
    if quality is not None:
        show(f"Quality from {method}:")
        show_entries(quality_entries(quality))
    show(f"Wrote {output}, trained on all rows")
