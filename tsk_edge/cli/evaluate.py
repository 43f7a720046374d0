"""tsk-edge evaluate. `inspect` and `adapt` measure a model in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from tsk_edge import limits
from tsk_edge.cli.models import open_model
from tsk_edge.cli.options import bad_rows_option, json_option, table_options, truth_option
from tsk_edge.cli.output import note, show_json, show_quality
from tsk_edge.data import open_table
from tsk_edge.data.model_input import ContextReader, ModelTable, expectation_of, join_batches
from tsk_edge.data.recordings import window_starts
from tsk_edge.data.table import BadRows, Batch, ReadOptions, Table
from tsk_edge.data.targets import TargetColumn, report_missing
from tsk_edge.data.tasks import task_named
from tsk_edge.errors import require
from tsk_edge.explain.drift import warn_of_drift
from tsk_edge.explain.quality import Evaluation, has_seen
from tsk_edge.files import atomic_write
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import BY_TARGET
from tsk_edge.rulebase.front_end.cutter import Breaks
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.model import Model
from tsk_edge.rulebase.names import name_key
from tsk_edge.rulebase.outputs import Quality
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


def _rows_to_judge(table: ModelTable, model: Model, bad_rows: BadRows | None) -> Iterator[Batch]:
    """A row with no target needs no answer, so what else it holds does not matter."""
    has_labels = bool(model.rule_base_.outputs.classes)
    no_target = table.table.missing_words(in_labels=has_labels)
    for batch in table.batches(model.input_dtype):
        for goal in table.aside if bad_rows is not None and not has_labels else []:
            table.table.parse(batch.texts[goal], batch.places, goal, batch.problems)
        problems = {
            row: problem
            for row, problem in batch.problems.items()
            if not any(batch.texts[goal][row].casefold() in no_target for goal in table.aside)
        }
        with_target = replace(batch, problems=problems)
        if bad_rows is None:
            with_target.checked()
        else:
            bad_rows.see(with_target)
        yield with_target.take(with_target.is_good) if model.rule_base_.framing is None else batch.with_bad_rows_blank()


def _recordings(batch: Batch, reader: ContextReader, bad_rows: BadRows | None) -> tuple[Batch, Array]:
    """The samples with each source's together, and those that begin a recording."""
    if reader.source is not None:
        batch = batch.take(np.argsort(np.array(batch.texts[reader.source], object), kind="stable"))
    context = reader.read(batch)
    if bad_rows is None:
        batch.checked()
    else:
        bad_rows.see(batch)
    with reader.naming_the_clock():
        return batch.with_bad_rows_blank(), Breaks(reader.framing).begins_anew(context, len(batch.places))


def _windows(
    batch: Batch, rule_base: RuleBase, framing: Framing, begins_anew: Array, truth: Array, present: Array
) -> tuple[Array, Array, Array, dict[str, int]]:
    """Cut as in training, with their truth, their first samples, and a count of what gave none."""
    by_sample = truth[np.cumsum(present) - 1]
    labels = task_named(rule_base.outputs.task).labels(by_sample)
    starts, counts = window_starts(framing, batch.numbers, begins_anew, present, labels)
    limits.enforce(8 * len(starts) * rule_base.row_size, limits.TABLE_BYTES, "bytes in all windows")
    return framing.windows(batch.numbers)[starts], by_sample[starts + framing.length - 1], starts, counts


def _with_coverage(quality: Quality, outputs: Any, truth: Array, answers: Array) -> Quality:
    """Where the model has intervals."""
    if coverage := outputs.usual_coverage:
        shares = (np.abs(truth.reshape(answers.shape) - answers) <= outputs.half_width(coverage)).mean(axis=0)
        for its_own, share in zip(quality.get(BY_TARGET, {"": quality}).values(), shares.tolist(), strict=True):
            its_own["interval_coverage"] = share
    return quality


def evaluate_on(model: Model, data: str, targets: Sequence[str], reading: ReadOptions) -> Evaluation:
    rule_base, bad_rows = model.rule_base_, BadRows(note)
    inputs, outputs, framing = rule_base.raw_inputs, rule_base.outputs, rule_base.framing
    tolerated = bad_rows if reading.flag_bad_rows else None
    with open_table(data, reading, expectation_of(inputs, targets or rule_base.card.target_names or [])) as opened:
        goals = _target_columns(opened, targets, rule_base)
        table = ModelTable(opened, inputs, goals, reading)
        for goal in goals:
            require(
                goal not in table.columns, f"the target, column {opened.label(goal)}, is one of the model's features"
            )
        reader = None if framing is None else ContextReader(table, framing, (), reading.drop)
        batch = join_batches(_rows_to_judge(table, model, tolerated), opened)
    if reader is not None:
        batch, begins_anew = _recordings(batch, reader, tolerated)
    bad_rows.finish("left out")
    task, classes = task_named(outputs.task), list(map(str, outputs.classes))
    columns = [TargetColumn(opened, goal, batch.texts[goal], batch.places, classes) for goal in goals]
    truth, present = task.read_truth(columns, outputs, note)
    if framing is None:
        report_missing(present, note)
        X, starts, places = batch.numbers[present], None, np.asarray(batch.places)[present]
        omissions = {} if present.all() else {"rows_without_target": int((~present).sum())}
    else:
        X, truth, starts, omissions = _windows(batch, rule_base, framing, begins_anew, truth, present)
        places = np.asarray(batch.places)[starts + framing.length - 1]
    answers = model.link_values(X)
    warn_of_drift(inputs, X, note)
    quality = outputs.quality(truth, answers) | {"unfamiliar_share": float((rule_base.raw_novelty(X) > 1).mean())}
    quality |= omissions
    if reading.flag_bad_rows:
        quality["bad_rows"] = bad_rows.count
    quality = _with_coverage(quality, outputs, truth, answers)
    return Evaluation(X, truth, answers, quality, starts, places)


def _write_measured(rule_base: RuleBase, evaluation: Evaluation, data: str, output: str) -> None:
    from tsk_edge.rule_text.writer import rules_text

    require(
        not has_seen(rule_base, evaluation.X),
        f"the model was trained on these rows of {data}, so they would flatter it; give others",
    )
    method = f"the rows of {Path(data).name}, given to evaluate"
    quality = {
        name: figure for name, figure in evaluation.quality.items() if name != "interval_coverage"
    }  # of the old ones
    text = rules_text(rule_base.with_held_out(method, quality, evaluation.truth, evaluation.answers))
    with atomic_write(output) as stream:
        stream.write(text.encode(errors="backslashreplace"))
    note(f"Wrote {output}")


@click.command(short_help="Measure a model on labelled data.")
@click.argument("model")
@click.argument("data")
@truth_option
@click.option(
    "-o", "--output", metavar="FILE", help="Write the model as a .rules file, with this quality and intervals."
)
@bad_rows_option
@table_options
@json_option
def evaluate(
    model: str, data: str, targets: tuple[str, ...], output: str | None, reading: ReadOptions, as_json: bool
) -> None:
    """Measure MODEL on DATA, beside a trivial baseline."""
    if output is not None:
        from tsk_edge.text_files import check_text_output

        require(output.lower().endswith(".rules"), "evaluate writes a .rules file, such as measured.rules")
        check_text_output(output, [model, data])
    opened = open_model(model)
    evaluation = evaluate_on(opened, data, targets, reading)
    quality = evaluation.quality
    if output is not None:
        _write_measured(opened.rule_base_, evaluation, data, output)
    if as_json:
        show_json(quality)
    else:
        show_quality(
            f"Quality on {counted(quality['rows'], 'row' if opened.rule_base_.framing is None else 'window')}:",
            quality,
            opened.rule_base_.outputs,
        )
