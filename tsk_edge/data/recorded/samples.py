"""For training: which columns of some recordings are channels and which is their clock, and each one's samples."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tsk_edge.data.cells import is_date
from tsk_edge.data.columns import ID, ROW_INDEX, TIME, has_unit, names_a_source, role_of_numbers, role_without_target
from tsk_edge.data.model_input import join_batches
from tsk_edge.data.rates import named_unit
from tsk_edge.data.recorded.collection import Collection, Recording
from tsk_edge.data.roles import Roles
from tsk_edge.data.table import Batch, Expectation, Table
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import name_key
from tsk_edge.times import as_seconds, is_time_name
from tsk_edge.wording import counted

_PROBED = 15  # recordings, spread over all, by which the columns are judged
_FEWEST_STEPS = 8
_LABEL_NAME = re.compile(r"label|class|target|activity|gesture", re.IGNORECASE)
_WORDS = "not numbers"


class Samples(NamedTuple):
    values: Array  # samples x channels, with NaN for a missing or a bad one
    times: Array | None
    are_dates: bool
    rate: float | None  # that the file states
    n_bad_rows: int


def _read(table: Table, numeric: Sequence[int], text: Sequence[int], flag_bad_rows: bool) -> tuple[Batch, int]:
    batches = list(table.batches(numeric, text))
    n_bad_rows = sum(len(batch.problems) for batch in batches)
    if flag_bad_rows:
        batches = [batch.with_bad_rows_blank() for batch in batches]
    return join_batches(batches, table, "; --flag-bad-rows keeps its other rows"), n_bad_rows


def _rises_evenly(values: Array) -> bool:
    steps = np.diff(values[~np.isnan(values)])
    if len(steps) < _FEWEST_STEPS or not (steps > 0).all():
        return False
    return bool((np.abs(steps / np.median(steps) - 1) <= 0.5).mean() > 0.8)


def _role(table: Table, column: int, values: Array) -> str | None:
    """Of a column of numbers in one recording. None is for a channel."""
    name = table.names[column]
    if (names_a_source(name) or _LABEL_NAME.fullmatch(name)) and len(np.unique(values[~np.isnan(values)])) == 1:
        return ID
    if is_time_name(name) and len(values) > 1 and (np.diff(values) < 0).mean() < 0.1 and values[-1] != values[0]:
        return TIME
    if (guess := role_of_numbers(name, values)) and guess.is_sure:
        return guess.role
    if (column == 0 or named_unit(name)) and not has_unit(name) and _rises_evenly(values):
        return ROW_INDEX if np.nanmedian(np.diff(values)) == 1 and not named_unit(name) else TIME
    return ROW_INDEX if column in table.unnamed else None


def _probe(table: Table, is_for_a_detector: bool) -> list[str | None]:
    """Each column's role. Bad rows do not matter here."""
    numeric = [column for column in range(len(table.names)) if table.looks_numeric(column)]
    text = [column for column in range(len(table.names)) if column not in numeric]
    batch = _read(table, numeric, text, flag_bad_rows=True)[0]
    roles = {column: _role(table, column, values) for column, values in zip(numeric, batch.numbers.T, strict=True)}
    for column, values in zip(numeric, batch.numbers.T, strict=True) if is_for_a_detector else ():
        roles[column] = roles[column] or role_without_target(table.names[column], values)
    roles |= {column: TIME if is_date(batch.texts[column][0]) else _WORDS for column in text}
    return [roles[column] for column in range(len(table.names))]


@dataclass(frozen=True)
class Channels:
    """The columns of a usual recording. Those of another are matched by name, or else by their order."""

    all_names: list[str]
    has_header: bool
    places: list[int]
    clock: int | None

    @property
    def names(self) -> tuple[str, ...] | None:
        return tuple(self.all_names[place] for place in self.places) if self.has_header else None

    @property
    def clock_name(self) -> str:
        return self.all_names[self.clock] if self.has_header and self.clock is not None else ""

    def _places_in(self, table: Table) -> tuple[list[int], int | None]:
        width, n_channels = len(table.names), len(self.places)
        if self.names is not None and table.has_header and table.names != self.all_names:
            clock = {name_key(name): place for place, name in enumerate(table.names) if name}.get(
                name_key(self.clock_name)
            )
            return [table.find(f"name:{name}") for name in self.names], clock
        if width == len(self.all_names):
            return self.places, self.clock
        require(width == n_channels, f"{table.source} has {counted(width, 'channel')}, and the others {n_channels}")
        return list(range(width)), None

    def read(self, collection: Collection, recording: Recording) -> Samples:
        with collection.open(recording, Expectation()) as table:
            places, clock = self._places_in(table)
            clocks = [] if clock is None else [clock]
            are_dates = clock is not None and not table.looks_numeric(clock)
            numeric, text = (places, clocks) if are_dates else (places + clocks, [])
            batch, n_bad_rows = _read(table, numeric, text, collection.options.flag_bad_rows)
        times = None if clock is None else as_seconds(batch.texts[clock]) if are_dates else batch.numbers[:, -1]
        return Samples(batch.numbers[:, : len(places)], times, are_dates, table.rate, n_bad_rows)


def _probes(collection: Collection, is_for_a_detector: bool) -> list[tuple[Table, list[str | None]]]:
    """Of the recordings that are laid out like most. One that cannot be read is named when all are."""
    recordings, probes = collection.recordings, []
    stride = max(1, len(recordings) // _PROBED)
    for recording in [each for start in range(stride) for each in recordings[start::stride]]:
        with suppress(TskEdgeError, OSError), collection.open(recording, Expectation()) as table:
            if set(roles := _probe(table, is_for_a_detector)) != {_WORDS}:
                probes.append((table, roles))
        if len(probes) == _PROBED:
            break
    if not probes:  # the first one's own error says why
        with collection.open(recordings[0], Expectation()) as table:
            return [(table, _probe(table, is_for_a_detector))]
    usual = Counter(tuple(table.names) for table, _ in probes).most_common(1)[0][0]
    return [(table, roles) for table, roles in probes if tuple(table.names) == usual]


def find_channels(collection: Collection, given: Roles) -> Channels:
    """A ramp in one recording looks like a clock, so a column is one only if it is so in nearly all."""
    probes = _probes(collection, given.are_for_a_detector)
    table, roles = probes[0][0], {}
    kept, dropped = set(map(table.find, given.keep)), set(map(table.find, collection.options.drop))
    for column, votes in enumerate(zip(*(each for _, each in probes), strict=True)):
        role, count = Counter(votes).most_common(1)[0]
        is_settled = role == _WORDS or count >= 0.8 * len(votes)
        if role is not None and is_settled and column not in kept | dropped and len(table.names) > 1:
            roles[column] = role
    clocks = [column for role in (TIME, ROW_INDEX) for column in roles if roles[column] == role]
    clock = table.find(given.time) if given.time else next(iter(clocks), None)
    places = sorted(set(range(len(table.names))) - {*roles, *dropped, *table.extras, clock})
    for column, role in roles.items():
        advice = "" if role == _WORDS else "; --keep to use it"
        collection.note(f"Left out column {table.label(column)} ({role}{advice})")
    require(places, f"{table.source} has no column of numbers; it has {listing(table.names)}")
    table.feature_names(places)  # it refuses names that are empty or the same
    return Channels(table.names, table.has_header, places, clock)
