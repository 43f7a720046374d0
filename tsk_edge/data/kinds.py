"""For a detector: each row's or recording's kind, which is FAULT or a number from 0, from whatever labels there are."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from tsk_edge.data.faults import FAULT, are_labels, could_name_labels, kinds_of, says_fault
from tsk_edge.data.recorded.collection import Collection, Recording
from tsk_edge.data.recorded.joined import JoinedTable, first_table
from tsk_edge.data.recorded.labels import labels_in_paths
from tsk_edge.data.table import Batch, Expectation, Note, ReadOptions, Table
from tsk_edge.data.targets import TargetColumn
from tsk_edge.data.tasks import AnomalyDetection
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.rulebase.arrays import Array

_MOST_UNASKED, _MOST_LABELS = 40, 256


def could_hold_labels(table: Table) -> list[int]:
    """Before the rows are read."""
    own = range(len(table.names) if table.file_column is None else table.file_column)
    return [c for c in own if could_name_labels(table.names[c]) or not table.looks_numeric(c)]


def label_columns(table: Table, texts: Mapping[int, Sequence[str]]) -> list[int]:
    """Those of these columns that look like labels of faults. The one that says most comes first."""
    blanks = table.missing_words(in_labels=True)
    values = {column: {cell for cell in set(cells) if cell.casefold() not in blanks} for column, cells in texts.items()}
    found = [column for column in values if are_labels(table.names[column], values[column], table.names)]

    def rank(column: int) -> tuple[bool, bool, bool]:
        verdicts = {says_fault(value, table.names[column]) for value in values[column]}
        return len(values[column]) == 1, True not in verdicts, None in verdicts

    return sorted(found, key=rank)


def label_column_among(batch: Batch, columns: Sequence[int], is_asked: bool, options: ReadOptions) -> int | None:
    """The first. What a file marks as its target, such as y in an .npz, may hold amounts and no labels."""
    for column in columns:
        if is_asked or options.normal or len(set(batch.texts[column])) <= _MOST_UNASKED:
            return column
        options.note("Left out the file's target, as it holds no labels and a detector predicts nothing")
    return None


def has_a_label_column(collection: Collection) -> bool:
    if collection.is_array or (table := first_table(collection, Expectation())) is None:
        return False
    for recording in collection.recordings[:3] if could_hold_labels(table) else []:
        with suppress(TskEdgeError, OSError, StopIteration), collection.open(recording, Expectation()) as table:
            batch = next(table.batches([], could_hold_labels(table)))
            return bool(label_columns(table, batch.take(batch.is_good).texts))
    return False


def recording_kinds(collection: Collection, recordings: Sequence[Recording], task: AnomalyDetection) -> Array:
    """By their paths."""
    kinds, is_open = np.full(len(recordings), FAULT), np.array([not each.is_fault for each in recordings])
    if not is_open.any():
        return kinds
    others = [each for each in recordings if not each.is_fault]
    labels = [label or "" for label in labels_in_paths(collection, others)[1]]
    kinds[is_open] = kinds_of(labels, task.normal, collection.note, needs_normal=task.needs_normal)
    names = np.array([recording.name for recording in recordings], object)
    verdicts = np.array([says_fault(recording.parts[-1]) for recording in recordings], object)
    is_normal = kinds != FAULT
    is_odd = is_normal & verdicts.astype(bool)
    if not is_odd.any() or is_odd.sum() == is_normal.sum():
        return kinds
    odd = listing(names[is_odd].tolist(), 3)
    if task.normal or None in verdicts[is_normal].tolist():
        advice = "give them with --faults, or their labels with --names, as in '{label}_*'"
        collection.note(f"Warning: taken for normal, though named like faults: {odd}; {advice}")
    else:
        collection.note(f"Faults, by their names: {odd}")
        kinds[is_odd] = FAULT
    return kinds


def table_kinds(
    table: Table, batch: Batch, column: int | None, task: AnomalyDetection, note: Note
) -> tuple[Array, Array]:
    """As `Task.read`. A column of labels comes before the files' paths, unless it has only one."""
    n_rows, files = len(batch.places), table.origins(np.asarray(batch.places))[1]
    kinds, present, is_open = np.zeros(n_rows, int), np.ones(n_rows, bool), np.ones(n_rows, bool)
    recordings = table.collection.recordings if isinstance(table, JoinedTable) else []
    if files is not None:
        place_of = {recording.name: place for place, recording in enumerate(recordings)}
        owners = np.array([place_of[file] for file in files.tolist()])
        is_open = np.array([not recording.is_fault for recording in recordings])[owners]
    target = None
    if column is not None and is_open.any():
        cells = np.array(batch.texts[column], object)[is_open].tolist()
        target = TargetColumn(table, column, cells, np.asarray(batch.places)[is_open].tolist())
        many = f"column {table.label(column)} has too many values for labels, and a detector predicts no target"
        require(len(set(target.cells)) <= _MOST_LABELS, many)
    has_folders = len({recording.parts[:-1] for recording in recordings if not recording.is_fault}) > 1
    if target is not None and not (has_folders and len(set(target.cells)) == 1):
        note(f"Labels come from column {table.label(target.column)}")
        kinds[~is_open] = FAULT
        labelled, present[is_open] = task.read([target], note)
        kinds[is_open & present] = labelled
    elif isinstance(table, JoinedTable):
        kinds = recording_kinds(table.collection, recordings, task)[owners]
    else:
        require(not task.normal, f"--normal needs labels; say which column of {table.source} has them with --target")
    return kinds[present], present
