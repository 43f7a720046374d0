"""A model's raw rows with their truth, to measure it on. They pass by a few at a time, and are not kept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tsk_edge.data import open_table
from tsk_edge.data.cut_batches import ContextReader
from tsk_edge.data.kinds import (
    could_hold_labels,
    has_a_label_column,
    label_column_among,
    label_columns,
    recording_kinds,
    table_kinds,
)
from tsk_edge.data.model_input import ModelTable, expectation_of, join_batches
from tsk_edge.data.model_rows import Request, by_recording
from tsk_edge.data.recorded.collection import Collection, Paths, is_collection, open_collection
from tsk_edge.data.recorded.joined import JoinedTable, first_table
from tsk_edge.data.recorded.labels import (
    LABEL,
    TESTING,
    keep_side,
    label_column,
    require_numeric_labels,
    with_groups,
    with_labels,
)
from tsk_edge.data.recordings import clip_spans, together, window_starts
from tsk_edge.data.table import BadRows, Batch, Expectation, ReadOptions, Table
from tsk_edge.data.targets import TargetColumn, report_missing
from tsk_edge.data.tasks import FAULT, AnomalyDetection, task_named
from tsk_edge.errors import require
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array, clip_array, row_chunks
from tsk_edge.rulebase.free_run import n_fed_back
from tsk_edge.rulebase.model import Model
from tsk_edge.rulebase.names import name_key
from tsk_edge.wording import counted

Consumer = Callable[[Array], None]  # of some raw rows


class Labelled(NamedTuple):
    """The arrays are as in `Evaluation`."""

    truth: Array
    starts: Array | None
    places: Array
    files: Array | None
    omissions: dict[str, int]


def _target_columns(table: Table, asked: Sequence[str], rule_base: RuleBase) -> list[int]:
    """Those asked for, or else the model's own, or else those that the file marks, such as y in an .npz."""
    own = rule_base.card.target_names or []
    has_own = own and set(map(name_key, own)) <= set(map(name_key, table.names))
    if asked:
        goals = list(map(table.find, asked))
    elif table.default_targets and not has_own:
        goals = list(table.default_targets)
    elif rule_base.is_detector:  # without labels, all is normal
        goals = [table.find(f"name:{name}") for name in own if has_own]
    else:
        require(own, "say which column holds the truth with --target")
        goals = [table.find(f"name:{name}") for name in own]
    if rule_base.is_detector:
        require(len(asked) < 2, "a detector takes one --target at most: a column of labels")
        return goals[:1]
    n_targets = len(rule_base.by_target())
    require(len(goals) == n_targets, f"the model has {counted(n_targets, 'target')}: give --target once for each")
    by_name = {name_key(table.names[goal]): goal for goal in goals}
    return [by_name[name_key(name)] for name in own] if set(by_name) == set(map(name_key, own)) else goals


def _rows_to_judge(table: ModelTable, model: Model, bad_rows: BadRows | None) -> Iterator[Batch]:
    """A row with no target needs no answer, so what else it holds does not matter."""
    has_labels = bool(model.rule_base_.outputs.classes) or model.rule_base_.is_detector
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
    return batch.with_bad_rows_blank(), reader.begins_anew(context, len(batch.places))


def _of_table(opened: Table, model: Model, targets: Sequence[str], options: ReadOptions, see: Consumer) -> Labelled:
    """Windows and clips are cut as in training."""
    rule_base, note, bad_rows = model.rule_base_, options.note, BadRows(options.note)
    outputs, framing, tolerated = rule_base.outputs, rule_base.framing, bad_rows if options.flag_bad_rows else None
    goals = _target_columns(opened, targets, rule_base)
    table = ModelTable(opened, rule_base.raw_inputs, goals, options, feeds_back := bool(n_fed_back(rule_base)))
    for goal in [] if feeds_back else goals:
        require(goal not in table.columns, f"the target, column {opened.label(goal)}, is one of the model's features")
    maybe_labels = [] if goals or not rule_base.is_detector else could_hold_labels(opened)
    table.also_read += (maybe_labels := [column for column in maybe_labels if column not in table.columns])
    reader = None if framing is None else ContextReader(table, framing, (), options.drop)
    batch = join_batches(_rows_to_judge(table, model, tolerated), opened)
    if reader is not None:
        batch, begins_anew = _recordings(batch, reader, tolerated)
    bad_rows.finish("left out")
    task, classes = task_named(outputs.task), list(map(str, outputs.classes))
    if rule_base.is_detector:
        dropped = set(map(opened.find, options.drop))
        noticed = label_columns(opened, {column: batch.texts[column] for column in maybe_labels})
        column = label_column_among(batch, [c for c in (*goals, *noticed) if c not in dropped], bool(targets), options)
        kinds, present = table_kinds(opened, batch, column, AnomalyDetection(options.normal, False), note)
        truth = (kinds == FAULT).astype(int)
    else:
        columns = [TargetColumn(opened, goal, batch.texts[goal], batch.places, classes) for goal in goals]
        truth, present = task.read_truth(columns, outputs, note)
    samples, by_sample, starts = batch.numbers, truth[np.cumsum(present) - 1], None
    if feeds_back:  # persistence needs the target, even where no rule reads it
        samples[:, -len(goals) :] = np.where(present[:, None], task.amounts(by_sample), np.nan)
    if framing is None or rule_base.front_end is None:
        report_missing(present, note)
        ends, counts = np.flatnonzero(present), {} if present.all() else {"rows_without_target": int((~present).sum())}
        see(samples[present])
    elif framing.takes_clips:
        shortest, labels = rule_base.front_end.slices.frame.length, task.labels(by_sample)
        firsts, ends, counts = clip_spans(samples, begins_anew, present, labels, shortest, batch.places, opened, note)
        see(clip_array([samples[first : end + 1] for first, end in zip(firsts, ends, strict=True)]))
    else:
        starts, counts = window_starts(framing, samples, begins_anew, present, task.labels(by_sample))
        ends = starts + framing.length - 1
        for part in row_chunks(len(starts), rule_base.row_size):
            see(framing.windows(samples)[starts[part]])
    counts |= {"bad_rows": bad_rows.count} if options.flag_bad_rows else {}
    counts |= {name: counts.get(name, 0) + count for name, count in opened.omissions.items() if count}
    return Labelled(by_sample[ends], starts, *opened.origins(np.asarray(batch.places)[ends]), counts)


def _of_recordings(collection: Collection, model: Model, see: Consumer) -> Labelled:
    rule_base, note, bad_rows = model.rule_base_, collection.note, BadRows(collection.note)
    framing, outputs = rule_base.framing, rule_base.outputs
    require(len(rule_base.by_target()) == 1, "the model has several targets, so their truth must be in columns")
    if rule_base.is_detector:
        with_groups(collection)
        kinds = recording_kinds(collection, collection.recordings, AnomalyDetection(collection.options.normal, False))
        is_fault = {each.name: kind == FAULT for each, kind in zip(collection.recordings, kinds, strict=True)}
    else:
        note(f"Labels come from {with_labels(collection)}")
        if not outputs.classes:
            require_numeric_labels(collection)
    recordings, places = [], []

    def pieces() -> Iterator[Array]:
        for recording, batches in by_recording(collection, Request(rule_base, dtype=model.input_dtype)):
            for batch in batches:
                bad_rows.see(batch)
                recordings.extend([recording] * int(batch.is_good.sum()))
                places.append(np.asarray(batch.places)[batch.is_good])
                for part in row_chunks(len(batch.places), rule_base.row_size):
                    yield batch.numbers[part][batch.is_good[part]]
            if not recordings or recordings[-1] is not recording:
                collection.leave_out(recording, batches[0].problems[0])

    for rows in together(pieces()):
        see(rows)
    bad_rows.finish("left out")
    counts = collection.finish() | ({"bad_rows": bad_rows.count} if collection.options.flag_bad_rows else {})
    files, ends = np.array([recording.name for recording in recordings], object), np.concatenate(places)
    if rule_base.is_detector:
        truth = np.array([is_fault[file] for file in files], int)
    else:
        truth = task_named(outputs.task).read_truth([label_column(collection, recordings)], outputs, note)[0]
    if framing is None or framing.takes_clips:
        return Labelled(truth, None, ends, files, counts | ({} if framing is None else {"clips": len(truth)}))
    starts = ends + np.unique(files, return_inverse=True)[1] * (ends.max() + framing.length)  # no two files overlap
    return Labelled(truth, starts, ends, files, counts)


def _truth_is_in_a_column(collection: Collection, rule_base: RuleBase) -> bool:
    """Where the files have the model's target, unless their paths say that they are of its classes."""
    own, names = tuple(rule_base.card.target_names or ()), collection.options.names or ""
    folders = {recording.parts[-2] for recording in collection.recordings}
    if collection.is_array or "{label}" in names:
        return False
    if rule_base.framing is None:
        return True
    if rule_base.is_detector and has_a_label_column(collection):
        return True
    is_sorted = (
        rule_base.framing.labelled_whole and own == (LABEL,) and folders & set(map(str, rule_base.outputs.classes))
    )
    return bool(own) and not is_sorted and first_table(collection, Expectation(own)) is not None


def read_labelled(paths: Paths, model: Model, targets: Sequence[str], options: ReadOptions, see: Consumer) -> Labelled:
    """`see` is given the rows, in the order of the truth."""
    rule_base = model.rule_base_
    require(rule_base.is_detector or not (options.normal or options.faults), "--normal and --faults are for detectors")
    own = [] if rule_base.is_detector else rule_base.card.target_names or []
    expected = expectation_of(rule_base.raw_inputs, targets or own)
    if not is_collection(paths, options):
        with open_table(paths[0], options, expected) as table:
            return _of_table(table, model, targets, options, see)
    with open_collection(paths, options) as collection:
        keep_side(collection, TESTING)
        if targets or _truth_is_in_a_column(collection, rule_base):
            return _of_table(JoinedTable(collection, expected, not rule_base.is_detector), model, targets, options, see)
        return _of_recordings(collection, model, see)
