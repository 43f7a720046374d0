"""A file as a dataset."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tsk_edge.data.dataset import Dataset
from tsk_edge.data.kinds import label_column_among, table_kinds
from tsk_edge.data.model_input import join_batches
from tsk_edge.data.outliers import warn_of_outliers
from tsk_edge.data.recorded.collection import Paths, as_paths
from tsk_edge.data.recorded.joined import open_tables
from tsk_edge.data.recorded.labels import TRAINING
from tsk_edge.data.recordings import with_files_held_out
from tsk_edge.data.roles import RoleFinder, Roles
from tsk_edge.data.table import BadRows, Batch, Expectation, Note, ReadOptions, Table, names_among
from tsk_edge.data.targets import TargetColumn, choose_task, report_missing, warn_of_lookalikes
from tsk_edge.data.tasks import ANOMALY, AnomalyDetection
from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.files import PathLike
from tsk_edge.wording import counted

_FEW_ROWS = 5


def _without_bad_rows(
    batches: Iterator[Batch], table: Table, goals: list[int], bad_rows: BadRows, are_samples: bool
) -> Iterator[Batch]:
    """A line that is cut short in its last cell can have the right number of them, and a target that is no number."""
    for batch in batches:
        for goal in filter(table.looks_numeric, goals):
            table.parse(batch.texts[goal], batch.places, goal, batch.problems)
        bad_rows.see(batch)
        yield batch.with_bad_rows_blank() if are_samples else batch.take(batch.is_good)


def _stop(question: str) -> None:
    raise TskEdgeError(question)


def _describe_features(data: Dataset, note: Note) -> None:
    for place, column in enumerate(data.features):
        if column.reason:
            note(f"Column {column.label} {column.reason}; --drop leaves it out")
        if words := list(data.categories.get(place, {}).values()):
            note(f"Column {column.label} is a category: {listing(words)}")
            warn_of_lookalikes(words, "values", note)
        elif unit := data.table.units.get(column.place):
            note(f"Column {column.label} holds numbers in {quote(unit)}")


def _as_normal_and_faults(finder: RoleFinder, batch: Batch, options: ReadOptions) -> Dataset:
    table, goals = finder.table, list(finder.targets)
    require(len(goals) < 2 or not finder.roles.targets, "a detector takes one --target at most: a column of labels")
    column = label_column_among(batch, [*goals, *finder.labels], bool(finder.roles.targets), options)
    kinds = table_kinds(table, batch, column, AnomalyDetection(options.normal), options.note)
    require(ANOMALY.can_learn(kinds[0]), f"{table.source} has only faults; give --normal LABEL if some are normal")
    return replace(
        finder.dataset(ANOMALY, *kinds, in_doubt=_stop),
        task_reason="as asked",
        target_places=() if column is None else (column,),
    )


def _with_targets(finder: RoleFinder, batch: Batch, note: Note) -> Dataset:
    table, goals = finder.table, finder.targets
    targets = [TargetColumn(table, goal, batch.texts[goal], batch.places) for goal in goals]
    cells = targets[0].cells
    if goals == [0] and table.could_be_transposed and len(set(cells)) == len(cells) > _FEW_ROWS:
        raise table.misread(f"{table.source}: the target, column {table.label(0)}, has another word in every row")
    task, reason = choose_task(targets, finder.roles.task, list(finder.features().values()))
    return replace(finder.dataset(task, *task.read(targets, note), in_doubt=_stop), task_reason=reason)


def read_dataset(paths: PathLike | Paths, roles: Roles, options: ReadOptions) -> Dataset:
    """Every row, whatever it lacks."""
    note, bad_rows, needs_target = options.note, BadRows(options.note), not roles.are_for_a_detector
    expected = Expectation(names_among(roles.targets), width=2 if needs_target and not roles.feeds_back else 1)
    with open_tables(as_paths(paths), options, expected, TRAINING, needs_target) as table:
        goals = list(map(table.find, roles.targets) if roles.targets else table.default_targets)
        if not (needs_target or roles.targets):
            goals = [goal for goal in goals if goal not in map(table.find, (*options.drop, *roles.keep))]
        advice = "" if table.file_column is None else ". For recordings with labels, give --window N or --clips"
        columns = f"{table.source} has {listing(table.names[: table.file_column])}"
        require(
            goals or not needs_target,
            f"say which column to predict with --target, or give --task anomaly if all is normal; {columns}{advice}",
        )
        require(len(set(goals)) == len(goals), "--target names one column twice")
        finder = RoleFinder(table, roles, options.drop, goals, note)
        batches = table.batches(finder.numeric, finder.text)
        if options.flag_bad_rows:
            batches = _without_bad_rows(batches, table, goals, bad_rows, roles.are_samples)
        batch = join_batches(batches, table, "; --flag-bad-rows leaves such rows out")
    bad_rows.finish("left out")
    finder.look_at(batch)

    data = _with_targets(finder, batch, note) if needs_target else _as_normal_and_faults(finder, batch, options)
    _describe_features(data, note)
    are_named = data.target_places and (table.has_header or data.target_places[0] in table.extras)
    names = [table.names[goal] for goal in data.target_places] if are_named else None
    omissions = {"bad_rows": bad_rows.count, **table.omissions}
    return replace(data, target_names=names, omissions=omissions, left_out_files=table.left_out)


def complete_rows(data: Dataset, allow_missing: bool, note: Note) -> Dataset:
    """Those with a target. A missing feature is an error, unless the model will fill it in."""
    report_missing(data.has_target, note)
    if n_without := int((~data.has_target).sum()):
        data = replace(data.take(data.has_target), omissions=data.omissions | {"rows_without_target": n_without})
    warn_of_outliers(data, note)
    holes = np.isnan(data.X)
    if holes.any() and not allow_missing:
        row, column = np.unravel_index(holes.argmax(), holes.shape)
        problem = f"the value is missing ({holes.sum():,} in all); fill it in, --impute median or --drop the column"
        raise data.table.error_at(data.places[row], data.features[column].place, problem)
    if holes.any():
        note(f"Filled in {counted(int(holes.sum()), 'missing cell')}")
    return data


def read_training_set(
    paths: PathLike | Paths, roles: Roles, options: ReadOptions, allow_missing: bool = False
) -> Dataset:
    data = complete_rows(read_dataset(paths, roles, options), allow_missing, options.note)
    return data if data.task.is_supervised else with_files_held_out(data, 1, options.note)
