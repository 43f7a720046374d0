"""In a table of samples: the column that tells devices apart where their rows are mixed, and what is no channel."""

from dataclasses import replace

import numpy as np

from tsk_edge.errors import TskEdgeError
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import changes
from tsk_edge.tables.columns import CATEGORY, FEATURE, ID, ROW_INDEX, TIME, Column, is_restarting_clock, names_a_source
from tsk_edge.tables.dataset import Dataset, from_rows_above
from tsk_edge.tables.recordings import clock_in
from tsk_edge.tables.table import Note

_SMOOTHER = 0.7  # times the steps from one sample to the next
_TIED_SHARE, _MOST_IN_TURN, _SAMPLE_ROWS = 0.2, 8, 20_000


def _features(data: Dataset) -> list[Column]:
    """With their values."""
    return [column._replace(values=values) for column, values in zip(data.features, data.X.T, strict=True)]


def _without_feature(data: Dataset, column: Column, role: str) -> Dataset:
    others = data.with_features([other.place != column.place for other in data.features])
    return replace(others, left_out=(*data.left_out, column._replace(role=role, reason=role)))


def _mixed_columns(data: Dataset, length: int) -> list[tuple[Column, Array]]:
    """Words or whole numbers that keep coming back, and stay for less than a window. As numbers from 0."""
    mixed = []
    for column in (*data.left_out, *_features(data)):
        if column.role in (TIME, ROW_INDEX) or column.asked == "keep":
            continue
        if column.values.dtype == object or not (np.nan_to_num(column.values) % 1).any():
            numbers = np.unique(column.values, return_inverse=True)[1]
            n_values, n_runs = numbers.max() + 1, changes([numbers], len(numbers)).sum() + 1
            if n_runs > 2 * n_values > 2 and n_values * length <= len(numbers) < n_runs * length:
                mixed.append((column, numbers))
    return mixed


def _step_ratio(data: Dataset, column: Column, sources: Array) -> float:
    """How far channels move from one sample of a source to its next, over how far they do from row to row."""
    is_channel = [other.role == FEATURE and other.place != column.place for other in data.features]
    samples = data.X[:_SAMPLE_ROWS, is_channel]
    if data.has_target.all():
        samples = np.column_stack([samples, data.task.amounts(data.y[:_SAMPLE_ROWS])])
    if not samples.size:
        return 1.0
    orders = np.argsort(sources[:_SAMPLE_ROWS], kind="stable"), slice(None)
    apart, mixed = (np.nansum(np.abs(np.diff(samples[order], axis=0)), axis=0) for order in orders)
    ratios = np.divide(apart, mixed, out=np.ones_like(apart), where=mixed > 0)
    return float(ratios.min() if ratios.min() < _SMOOTHER else ratios.max())


def _only_sources_share_times(times: Array, sources: Array) -> bool:
    order = np.argsort(sources, kind="stable")
    tied, tied_in_a_source = ((np.diff(values) == 0).mean() for values in (times, times[order]))
    return bool(tied > _TIED_SHARE and tied_in_a_source < tied / 20)


def _is_source(data: Dataset, column: Column, sources: Array, times: Array | None) -> bool:
    if column.asked == "group" or (times is not None and _only_sources_share_times(times, sources)):
        return True
    ratio = _step_ratio(data, column, sources)
    if ratio > 1 / _SMOOTHER:  # one series runs through them
        return False
    is_channel = column.role == FEATURE  # a setting that switches would look the same
    if names_a_source(column.name) or (ratio < _SMOOTHER and not is_channel):
        return True
    n_sources = sources.max() + 1
    take_turns = n_sources <= _MOST_IN_TURN and (sources[n_sources:] == sources[:-n_sources]).all()
    is_restless = column.role == CATEGORY and changes([sources], len(sources)).mean() > 0.5
    if is_restless or (take_turns and column.role in (FEATURE, CATEGORY)):
        raise TskEdgeError(
            f"{data.table.source}: column {column.label} changes on most rows; give --group if it tells "
            f"sources apart, and else {'--keep or ' if is_channel else ''}--drop"
        )
    return False


def by_source(data: Dataset, length: int, note: Note) -> tuple[Dataset, Column | None]:
    """With the rows of each source together, where they were mixed, and the column that tells the sources."""
    mixed = _mixed_columns(data, length)
    clock = clock_in(data) if mixed else None
    for column, sources in sorted(mixed, key=lambda pair: (pair[0].asked != "group", not names_a_source(pair[0].name))):
        if _is_source(data, column, sources, clock and clock[1]):
            note(f"Column {column.label} tells sources apart, so each has windows of its own")
            data = _without_feature(data, column, ID) if column.role in (FEATURE, CATEGORY) else data
            data = data.take(np.argsort(sources, kind="stable"))
            return replace(data, y=from_rows_above(data.y, ~data.has_target)), column
    return data, None


def without_clocks_and_ids(data: Dataset, note: Note) -> Dataset:
    """In a plain table they could be features. As channels they would only tell the recordings apart."""
    n_rows, columns = len(data.X), (*data.left_out, *_features(data))
    marks = [column.values for column in columns if column.role not in (TIME, ROW_INDEX, FEATURE)]
    begins_anew = changes([*marks, data.task.classes(data.y)], n_rows)
    for column in [column for column in columns if column.role == FEATURE and column.asked != "keep"]:
        name, values = column.name, column.values
        is_id = names_a_source(name) and changes([values], n_rows).sum() + 1 == len(np.unique(values)) < n_rows / 20
        if len(data.features) > 1 and (is_id or is_restarting_clock(name, values, begins_anew)):
            data = _without_feature(data, column, role := ID if is_id else TIME)
            note(f"Left out column {column.label} ({role}; --keep to use it)")
    return data
