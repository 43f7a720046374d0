"""Opens either kind of model file, for the commands that take both."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from tsk_edge.cli.output import note
from tsk_edge.errors import listing, needs_extra, require
from tsk_edge.files import is_checkpoint
from tsk_edge.insight.drift import warn_of_drift
from tsk_edge.insight.quality import Trial, quality_of
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.outputs import usual_coverage, values_in
from tsk_edge.tables import open_table
from tsk_edge.tables.model_input import open_for_model
from tsk_edge.tables.table import Expectation, ReadOptions
from tsk_edge.tables.targets import TargetColumn


@dataclass(frozen=True)
class OpenModel:
    rule_base: RuleBase
    answer: Callable[[Array], Array]  # rows x outputs, from the file's own back end
    history: dict[str, list[float]] | None
    size: int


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

    return OpenModel(predictor.rule_base_, answer, None, len(predictor.file.content))


def _own_target(name: str | None, data: str, reading: ReadOptions) -> str | None:
    """None for an .npz that lacks it, as y then stands for the target."""
    if name is None or not data.lower().endswith(".npz"):
        return name and f"name:{name}"
    with open_table(data, reading, Expectation()) as table:
        return f"name:{name}" if name in table.names else None


def try_on(model: OpenModel, data: str, target: str | None, reading: ReadOptions) -> Trial:
    inputs, outputs = model.rule_base.inputs, model.rule_base.outputs
    target = target or _own_target(model.rule_base.card.target, data, reading)
    require(target is not None or data.lower().endswith(".npz"), "say which column holds the truth with --target")
    with open_for_model(data, inputs, reading, [target or "y"]) as table:
        batch, [goal] = table.whole(), table.aside
    require(goal not in table.columns, f"the target, column {table.table.label(goal)}, is one of the model's features")
    classes = [str(label) for label in outputs.labels.tolist()] if isinstance(outputs, Classes) else []
    column = TargetColumn(table.table, goal, batch.texts[goal], batch.places, classes)
    column.report_missing(note)
    X = batch.numbers[column.present]
    answers = model.answer(X)
    warn_of_drift(inputs, X, note)
    unfamiliar = {"unfamiliar_share": float((model.rule_base.novelty(X) > 1).mean())}
    if not isinstance(outputs, Classes):
        truth = column.values()
        quality = quality_of(outputs, truth, answers) | unfamiliar
        if coverage := usual_coverage(outputs):
            quality["interval_coverage"] = float((np.abs(truth - answers[:, 0]) <= outputs.half_width(coverage)).mean())
        return Trial(X, truth, answers, quality)
    truth = column.class_indices(outputs.labels)
    if unknown := sorted({cell for cell, index in zip(column.cells, truth, strict=True) if index < 0}):
        require(
            truth.max() >= 0, f"the target holds {listing(unknown)}, and the model's classes are {listing(classes)}"
        )
        note(f"Warning: the model has no class {listing(unknown)}; those {(truth < 0).sum():,} rows count as wrong")
    return Trial(X, truth, answers, quality_of(outputs, truth, answers) | unfamiliar)
