"""A model's raw rows from whatever the user has: one table, several, or recordings."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.data import open_table
from tsk_edge.data.cut_batches import (
    FIRST_ROW,
    LAST_ROW,
    RECORDING,
    ContextReader,
    clip_batches,
    event_batches,
    window_batches,
)
from tsk_edge.data.model_input import DataFile, ModelTable, expectation_of
from tsk_edge.data.recorded.collection import Collection, Paths, Recording, is_collection, open_collection
from tsk_edge.data.table import Batch, Expectation, ReadOptions, Table
from tsk_edge.errors import require
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array, n_values_in
from tsk_edge.rulebase.free_run import n_fed_back
from tsk_edge.rulebase.rows import checked_raw_rows

_MOST_SAMPLE_BYTES = 128 << 20
FILE = -3  # among a batch's texts, where there are several


@dataclass(frozen=True)
class Request:
    """What is wanted of each table."""

    rule_base: RuleBase
    ids: Sequence[str] = ()  # the columns to copy
    groups: Sequence[str] = ()  # those whose changes end a window too
    events: bool = False  # whether clips are to be found on a stream
    dtype: Any = np.float64

    def __post_init__(self) -> None:
        has_a_past = self.rule_base.framing or self.rule_base.is_detector
        require(has_a_past or not self.groups, "--group is for detectors, and models of windows, clips or lags")
        require(self.rule_base.takes_clips or not self.events, "--events is for models that were trained with --clips")

    @property
    def expectation(self) -> Expectation:
        return expectation_of(self.rule_base.raw_inputs, self.ids)


@dataclass(frozen=True)
class ModelRows:
    source: str
    headings: dict[int, str]  # of the batches' texts that say which row an answer is for
    batches: Iterator[Batch]
    is_live: bool = False


def _in_groups(batches: Iterator[Batch], columns: list[int]) -> Iterator[Batch]:
    """Plain rows with the same cells in these columns are of one recording."""
    for batch in batches:
        groups = list(map(repr, zip(*(batch.texts[column] for column in columns), strict=True)))
        yield replace(batch, texts=batch.texts | {RECORDING: groups})


def _rows_of(table: Table, request: Request, options: ReadOptions) -> ModelRows:
    front_end, dtype = request.rule_base.front_end, request.dtype
    inputs, feeds_back = request.rule_base.raw_inputs, bool(n_fed_back(request.rule_base))
    opened = ModelTable(table, inputs, list(map(table.find, request.ids)), options, feeds_back)
    headings = {column: table.names[column] or "id" for column in opened.aside}
    if front_end is None or front_end.framing is None:
        opened.also_read += map(table.find, request.groups)
        batches = _in_groups(opened.batches(dtype), opened.also_read) if request.groups else opened.batches(dtype)
        return ModelRows(table.source, headings, batches, table.is_live)
    reader = ContextReader(opened, front_end.framing, request.groups, options.drop)
    if reader.source is not None:
        headings[reader.source] = table.names[reader.source]
    if front_end.takes_clips:
        batches = (event_batches if request.events else clip_batches)(opened, reader, front_end, dtype, options.note)
    else:
        batches = window_batches(opened, reader, dtype)
    return ModelRows(table.source, headings | {FIRST_ROW: "first_row", LAST_ROW: "last_row"}, batches, table.is_live)


def by_recording(collection: Collection, request: Request) -> Iterator[tuple[Recording, list[Batch]]]:
    """Each is read whole, so that a damaged one has no answers at all. The request's ids are its texts 0, 1, ..."""
    for recording in collection.recordings:
        batches = None
        with collection.tolerating(recording), collection.open(recording, request.expectation) as table:
            rows = _rows_of(table, request, collection.options_for(recording))
            keys = dict(enumerate(map(table.find, request.ids))) | {k: k for k in (FIRST_ROW, LAST_ROW, RECORDING)}
            read = [
                replace(
                    batch, texts={key: batch.texts[column] for key, column in keys.items() if column in batch.texts}
                )
                for batch in (each if collection.options.flag_bad_rows else each.checked() for each in rows.batches)
            ]
            require(read or request.events, f"{table.source} has no rows of data")
            batches = read
        if batches is not None:
            yield recording, batches


def _with_files(collection: Collection, request: Request) -> Iterator[Batch]:
    for recording, batches in by_recording(collection, request):
        for batch in batches:
            yield replace(batch, texts=batch.texts | {FILE: [recording.name] * len(batch.places)})
    collection.finish()


@contextmanager
def open_rows(paths: Paths, request: Request, options: ReadOptions) -> Iterator[ModelRows]:
    if not is_collection(paths, options):
        with open_table(paths[0], options, request.expectation) as table:
            yield _rows_of(table, request, options)
        return
    with open_collection(paths, options) as collection:
        spans = {} if request.rule_base.framing is None else {FIRST_ROW: "first_row", LAST_ROW: "last_row"}
        headings = {FILE: "file"} | dict(enumerate(request.ids)) | spans
        yield ModelRows(collection.source, headings, _with_files(collection, request))


def _n_bytes(rows: Array) -> int:
    return n_values_in(rows) * np.dtype(np.float64).itemsize


def load_rows(data: Any, rule_base: RuleBase) -> Array:
    """Checked raw rows from paths or a table in memory. Of very many windows or clips in files, every nth is kept."""
    if not isinstance(data, str | os.PathLike):
        return checked_raw_rows(data, rule_base)
    given, framing = data if isinstance(data, DataFile) else DataFile(data, ReadOptions()), rule_base.framing
    parts, size, n_rows, stride = list[Array](), 0, 0, 1
    with open_rows(given.paths, Request(rule_base), given.options) as rows:
        for batch in rows.batches:
            numbers = batch.checked().numbers
            parts.append(numbers[-n_rows % stride :: stride].copy())
            size, n_rows = size + _n_bytes(parts[-1]), n_rows + len(numbers)
            while framing is not None and size > _MOST_SAMPLE_BYTES and stride < n_rows:
                parts, stride = [np.concatenate(parts)[::2].copy()], 2 * stride
                size = _n_bytes(parts[0])
            limits.enforce(size, limits.TABLE_BYTES, f"bytes unpacked from {rows.source}")
    require(n_rows, f"{rows.source} has no rows of data")
    X = np.concatenate(parts)
    if framing is not None and stride > 1:
        given.options.note(f"Checking on {len(X):,} of the {n_rows:,} {framing.noun}s, evenly spread")
    return X
