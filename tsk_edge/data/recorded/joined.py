"""Several tables with the same columns, as one."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from tsk_edge.data import open_table
from tsk_edge.data.recorded.collection import Collection, Paths, Recording, is_collection, open_collection
from tsk_edge.data.recorded.labels import keep_side, with_groups
from tsk_edge.data.table import Batch, Expectation, ReadOptions, Table
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase.arrays import Array

_MOST_TRIED = 20


def first_table(collection: Collection, expected: Expectation) -> Table | None:
    """The first that opens and has the columns that are expected. It is closed again."""
    for recording in collection.recordings[:_MOST_TRIED]:
        with suppress(TskEdgeError, OSError), collection.open(recording, expected) as table:
            for name in expected.names:
                table.find(f"name:{name}")
            return table
    return None


def _free_name(name: str, taken: list[str]) -> str:
    return _free_name(f"{name}_", taken) if name in taken else name


class JoinedTable(Table):
    """After the files' own columns comes one with each row's file, and one with the group where --names gives that."""

    def __init__(self, collection: Collection, expected: Expectation, needs_target: bool = True) -> None:
        self.collection, self._expected, self.source = collection, expected, collection.source
        require(
            not collection.is_array,
            f"{self.source} holds recordings with labels in y; give no --target, and --window N or --clips",
        )
        pattern = with_groups(collection)
        has_label = needs_target and pattern and pattern.has_label
        require(not has_label, "a column holds the target, so --names must have no {label}")
        has_groups = pattern is not None and "{group}" in pattern.text
        first = first_table(collection, expected)
        if first is None:  # the first file's own error says why
            with collection.open(collection.recordings[0], expected) as first:
                for name in expected.names:
                    first.find(f"name:{name}")
        self._first, width = first, len(first.names)
        self.names = first.names + [_free_name(name, first.names) for name in ["file", "group"][: 1 + has_groups]]
        self.file_column, self.group_column = width, width + 1 if has_groups else None
        self.extras = first.extras | set(range(width, len(self.names)))
        for name in ("has_header", "numbers", "own_numbers", "categories", "default_targets", "units", "rate"):
            setattr(self, name, getattr(first, name))
        self._files: list[tuple[int, str, str]] = []  # the places before each, its name, and its word for a place

    def looks_numeric(self, column: int) -> bool:
        return column < len(self._first.names) and self._first.looks_numeric(column)

    def origins(self, places: Array) -> tuple[Array, Array]:
        n_before, names, _ = zip(*self._files, strict=True)
        files = np.searchsorted(n_before, places) - 1
        return places - np.array(n_before)[files], np.array(names, object)[files]

    def error_at(self, place: int, column: int, problem: object) -> TskEdgeError:
        n_before, name, word = self._files[bisect_left(self._files, (place,)) - 1]
        return TskEdgeError(f"{name}, {word} {place - n_before}, column {self.label(column)}: {problem}")

    def _places_in(self, table: Table, columns: Sequence[int]) -> list[int]:
        first = self._first
        if table.names == first.names:
            return list(columns)
        is_named = table.has_header and first.has_header
        require(is_named, f"{table.source} does not have the {len(first.names):,} columns of {first.source}")
        return [table.find(f"name:{first.names[column]}") for column in columns]

    def _batches_of(
        self, recording: Recording, numeric: Sequence[int], text: Sequence[int], n_before: int
    ) -> list[Batch]:
        own = [column for column in text if column < len(self._first.names)]
        added = {self.file_column: recording.name, self.group_column: recording.group or ""}
        batches = []
        with self.collection.open(recording, self._expected) as table:
            require(table.rate == self.rate, f"{table.source} does not have the sampling rate of {self._first.source}")
            places = self._places_in(table, own)
            for batch in table.batches(self._places_in(table, numeric), places):
                texts = {column: batch.texts[place] for column, place in zip(own, places, strict=True)}
                texts |= {column: [added[column]] * len(batch.places) for column in text if column in added}
                batches.append(replace(batch, texts=texts, places=[n_before + place for place in batch.places]))
        require(batches, f"{table.source} has no rows of data")
        self._files.append((n_before, recording.name, table.place_word))
        return batches

    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        n_before = 0
        for recording in self.collection.recordings:
            batches = []
            with self.collection.tolerating(recording):
                batches = self._batches_of(recording, numeric, text, n_before)
                n_before = batches[-1].places[-1]
            yield from batches
        counts, self.left_out = self.collection.finish(), self.collection.left_out
        self.omissions = {"left_out_recordings": counts["left_out_recordings"]}


@contextmanager
def open_tables(
    paths: Paths, options: ReadOptions, expected: Expectation, side: int, needs_target: bool = True
) -> Iterator[Table]:
    """One table, or several as one. `side` says which folder of a split to take."""
    if not is_collection(paths, options):
        with open_table(paths[0], options, expected) as table:
            yield table
        return
    with open_collection(paths, options) as collection:
        keep_side(collection, side)
        yield JoinedTable(collection, expected, needs_target)
