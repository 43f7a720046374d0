"""Opens either kind of model file, for the commands that take both."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tsk_edge.cli.output import BadRows, note
from tsk_edge.errors import listing, needs_extra, require
from tsk_edge.files import is_checkpoint
from tsk_edge.insight.drift import warn_of_drift
from tsk_edge.insight.quality import Quality, Trial, quality_of
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import name_key
from tsk_edge.rulebase.outputs import usual_coverage, values_in
from tsk_edge.tables import open_table
from tsk_edge.tables.model_input import ModelTable, expectation_of, join_batches
from tsk_edge.tables.table import Batch, ReadOptions, Table
from tsk_edge.tables.targets import NEVER_LABELS, TargetColumn


@dataclass(frozen=True)
class OpenModel:
    rule_base: RuleBase
    answer: Callable[[Array], Array]  # rows x outputs, from the file's own back end
    history: dict[str, list[float]] | None
    size: int
    input_dtype: Any = np.float64


def open_model(path: str) -> OpenModel:
    if is_checkpoint(path):
        with needs_extra("train"):
            from tsk_edge.checkpoint import read_checkpoint
            from tsk_edge.training.network import torch_values

        checkpoint = read_checkpoint(path)
        rule_base = checkpoint.rule_base
        return OpenModel(rule_base, partial(torch_values, rule_base), checkpoint.history, os.stat(path).st_size)

    from tsk_edge.runtimes.predictor import Predictor

    predictor = Predictor(path)

    def answer(X: Array) -> Array:
        return values_in(predictor.results(X), predictor.rule_base_.outputs)

    return OpenModel(predictor.rule_base_, answer, None, len(predictor.file.content), predictor.input_dtype)


def _target_column(table: Table, asked: str | None, own: str | None) -> int:
    """The one asked for, or else the model's own, or else the one that the file marks, such as y in an .npz."""
    if asked is not None:
        return table.find(asked)
    if table.default_target is not None and (own is None or name_key(own) not in map(name_key, table.names)):
        return table.default_target
    require(own is not None, "say which column holds the truth with --target")
    return table.find(f"name:{own}")


def _rows_to_judge(table: ModelTable, model: OpenModel, bad_rows: BadRows | None) -> Iterator[Batch]:
    """A row with no target needs no answer, so what else it holds does not matter."""
    [goal], numbers = table.aside, table.table.numbers
    is_regressor = not isinstance(model.rule_base.outputs, Classes)
    no_target = numbers.missing_words if is_regressor else NEVER_LABELS | numbers.user_words
    for batch in table.batches(model.input_dtype):
        truth = batch.texts[goal]
        if is_regressor and bad_rows is not None:
            table.table.parse(truth, batch.places, goal, batch.problems)
        problems = {row: problem for row, problem in batch.problems.items() if truth[row].casefold() not in no_target}
        batch = replace(batch, problems=problems)
        if bad_rows is not None:
            bad_rows.see(batch)
            batch = batch.take(batch.is_good)
        yield batch


def try_on(model: OpenModel, data: str, target: str | None, reading: ReadOptions) -> Trial:
    inputs, outputs, bad_rows = model.rule_base.inputs, model.rule_base.outputs, BadRows()
    with open_table(data, reading, expectation_of(inputs, [target or model.rule_base.card.target or ""])) as opened:
        goal = _target_column(opened, target, model.rule_base.card.target)
        table = ModelTable(opened, inputs, [goal], reading)
        require(goal not in table.columns, f"the target, column {opened.label(goal)}, is one of the model's features")
        classes = [str(label) for label in outputs.labels.tolist()] if isinstance(outputs, Classes) else []
        batch = join_batches(_rows_to_judge(table, model, bad_rows if reading.flag_bad_rows else None), opened)
    bad_rows.finish("left out")
    column = TargetColumn(opened, goal, batch.texts[goal], batch.places, classes)
    column.report_missing(note)
    X = batch.numbers[column.present]
    answers = model.answer(X)
    warn_of_drift(inputs, X, note)
    doubts: Quality = {"unfamiliar_share": float((model.rule_base.novelty(X) > 1).mean())}
    if reading.flag_bad_rows:
        doubts["bad_rows"] = bad_rows.count
    if not isinstance(outputs, Classes):
        truth = column.values()
        quality = quality_of(outputs, truth, answers) | doubts
        if coverage := usual_coverage(outputs):
            quality["interval_coverage"] = float((np.abs(truth - answers[:, 0]) <= outputs.half_width(coverage)).mean())
        return Trial(X, truth, answers, quality)
    truth = column.class_indices(outputs.labels)
    if unknown := sorted({cell for cell, index in zip(column.cells, truth, strict=True) if index < 0}):
        require(
            truth.max() >= 0, f"the target holds {listing(unknown)}, and the model's classes are {listing(classes)}"
        )
        note(f"Warning: the model has no class {listing(unknown)}; those {(truth < 0).sum():,} rows count as wrong")
    return Trial(X, truth, answers, quality_of(outputs, truth, answers) | doubts)
