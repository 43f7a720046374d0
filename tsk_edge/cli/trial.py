"""Tries a model on labelled data, for evaluate and inspect."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tsk_edge import limits
from tsk_edge.cli.models import OpenModel
from tsk_edge.cli.output import BadRows, note
from tsk_edge.errors import listing, require
from tsk_edge.insight.drift import warn_of_drift
from tsk_edge.insight.quality import Quality, Trial, quality_of
from tsk_edge.rulebase import Classes, RuleBase, Target, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import BY_TARGET
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.names import name_key
from tsk_edge.rulebase.outputs import usual_coverage
from tsk_edge.tables import open_table
from tsk_edge.tables.model_input import ModelTable, expectation_of, join_batches
from tsk_edge.tables.recordings import window_starts
from tsk_edge.tables.table import Batch, ReadOptions, Table
from tsk_edge.tables.targets import NEVER_LABELS, TargetColumn, numbers_of, report_missing
from tsk_edge.tables.windowed import Breaks, columns_named
from tsk_edge.wording import counted


def _target_columns(table: Table, asked: Sequence[str], rule_base: RuleBase) -> list[int]:
    """Those asked for, or else the model's own, or else those that the file marks, such as y in an .npz."""
    own = rule_base.card.target_names or []
    has_own = own and set(map(name_key, own)) <= set(map(name_key, table.names))
    if asked:
        goals = list(map(table.find, asked))
    elif table.default_targets and not has_own:
        goals = list(table.default_targets)
    else:
        require(own, "say which column holds the truth with --target")
        goals = [table.find(f"name:{name}") for name in own]
    n_targets = len(rule_base.by_target())
    require(len(goals) == n_targets, f"the model has {counted(n_targets, 'target')}: give --target once for each")
    by_name = {name_key(table.names[goal]): goal for goal in goals}
    return [by_name[name_key(name)] for name in own] if set(by_name) == set(map(name_key, own)) else goals


def _rows_to_judge(table: ModelTable, model: OpenModel, bad_rows: BadRows | None) -> Iterator[Batch]:
    """A row with no target needs no answer, so what else it holds does not matter."""
    numbers, is_regressor = table.table.numbers, not isinstance(model.rule_base.outputs, Classes)
    no_target = numbers.missing_words if is_regressor else NEVER_LABELS | numbers.user_words
    for batch in table.batches(model.input_dtype):
        for goal in table.aside if is_regressor and bad_rows is not None else []:
            table.table.parse(batch.texts[goal], batch.places, goal, batch.problems)
        problems = {
            row: problem
            for row, problem in batch.problems.items()
            if not any(batch.texts[goal][row].casefold() in no_target for goal in table.aside)
        }
        is_good, batch = batch.is_good, replace(batch, problems=problems)
        if bad_rows is not None:
            bad_rows.see(batch)
        if model.rule_base.framing is not None:  # a bad sample stays in its place, so that no window spans it
            numbers_or_gaps = np.where(is_good[:, None], batch.numbers, np.nan)
            yield replace(
                batch,
                numbers=numbers_or_gaps,
                texts=_without_words(batch, is_good),
                problems={} if bad_rows else problems,
            )
        else:
            yield batch if bad_rows is None else batch.take(batch.is_good)


def _without_words(batch: Batch, is_good: Array) -> dict[int, list[str]]:
    return {column: np.where(is_good, np.array(cells, object), "").tolist() for column, cells in batch.texts.items()}


def _windows(
    batch: Batch, framing: Framing, begins_anew: Array, truth: Array, present: Array, classify: bool
) -> tuple[Array, Array, Array]:
    """Cut as in training, with their truth and their first samples."""
    by_sample = truth[np.cumsum(present) - 1]
    starts = window_starts(framing, batch.numbers, begins_anew, present, by_sample if classify else None)
    limits.enforce(
        8 * len(starts) * framing.length * batch.numbers.shape[1], limits.TABLE_BYTES, "bytes in all windows"
    )
    return framing.windows(batch.numbers)[starts], by_sample[starts + framing.length - 1], starts


def _class_indices(column: TargetColumn, outputs: Classes) -> Array:
    truth = column.class_indices(outputs.labels)
    if unknown := sorted({cell for cell, index in zip(column.cells, truth, strict=True) if index < 0}):
        classes = listing(outputs.labels.tolist())
        require(truth.max() >= 0, f"the target holds {listing(unknown)}, and the model's classes are {classes}")
        note(f"Warning: the model has no class {listing(unknown)}; those {(truth < 0).sum():,} rows count as wrong")
    return truth


def _with_coverage(quality: Quality, outputs: Target | Targets, truth: Array, answers: Array) -> Quality:
    if coverage := usual_coverage(outputs):
        shares = (np.abs(truth.reshape(answers.shape) - answers) <= outputs.half_width(coverage)).mean(axis=0)
        for its_own, share in zip(quality.get(BY_TARGET, {"": quality}).values(), shares.tolist(), strict=True):
            its_own["interval_coverage"] = share
    return quality


def try_on(model: OpenModel, data: str, targets: Sequence[str], reading: ReadOptions) -> Trial:
    rule_base, bad_rows = model.rule_base, BadRows()
    inputs, outputs, framing = rule_base.raw_inputs, rule_base.outputs, rule_base.framing
    with open_table(data, reading, expectation_of(inputs, targets or rule_base.card.target_names or [])) as opened:
        goals = _target_columns(opened, targets, rule_base)
        table = ModelTable(opened, inputs, goals, reading)
        for goal in goals:
            require(
                goal not in table.columns, f"the target, column {opened.label(goal)}, is one of the model's features"
            )
        breaks = (
            None if framing is None else Breaks(table, framing, columns_named(opened, framing.breaks), reading.drop)
        )
        batch = join_batches(_rows_to_judge(table, model, bad_rows if reading.flag_bad_rows else None), opened)
    bad_rows.finish("left out")
    classes = list(map(str, outputs.labels.tolist())) if isinstance(outputs, Classes) else []
    columns = [TargetColumn(opened, goal, batch.texts[goal], batch.places, classes) for goal in goals]
    if isinstance(outputs, Classes):
        truth, present = _class_indices(columns[0], outputs), columns[0].present
    else:
        truth, present = numbers_of(columns)
    if framing is None or breaks is None:
        report_missing(present, note)
        X, starts = batch.numbers[present], None
    else:
        X, truth, starts = _windows(
            batch, framing, breaks.begins_anew(batch), truth, present, isinstance(outputs, Classes)
        )
    answers = model.answer(X)
    warn_of_drift(inputs, X, note)
    quality = quality_of(outputs, truth, answers) | {"unfamiliar_share": float((rule_base.novelty(X) > 1).mean())}
    if reading.flag_bad_rows:
        quality["bad_rows"] = bad_rows.count
    quality = quality if isinstance(outputs, Classes) else _with_coverage(quality, outputs, truth, answers)
    return Trial(X, truth, answers, quality, starts)
