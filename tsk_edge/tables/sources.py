"""In a table of samples: the column that tells devices apart where their rows are mixed, and what is no channel."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tsk_edge.errors import TskEdgeError
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import changes
from tsk_edge.tables.bookkeeping import ID, ROW_INDEX, TIME, is_restarting_clock, names_a_source
from tsk_edge.tables.recordings import clock_in
from tsk_edge.tables.roles import SortedTable

Note = Callable[[str], None]
_SMOOTHER = 0.7  # times the steps from one sample to the next
_TIED_SHARE, _MOST_IN_TURN, _SAMPLE_ROWS = 0.2, 8, 20_000


def _mixed_columns(whole: SortedTable, length: int) -> dict[int, Array]:
    """Words or whole numbers that keep coming back, and stay for less than a window. As numbers from 0."""
    aside = {column: other.values for column, other in whole.aside.items() if other.role not in (TIME, ROW_INDEX)}
    mixed = {}
    for column, values in (aside | {c: v for c, v in whole.features.items() if c not in whole.kept}).items():
        if values.dtype == object or not (np.nan_to_num(values) % 1).any():
            numbers = np.unique(values, return_inverse=True)[1]
            n_values, n_runs = numbers.max() + 1, changes([numbers], len(numbers)).sum() + 1
            if n_runs > 2 * n_values > 2 and n_values * length <= len(numbers) < n_runs * length:
                mixed[column] = numbers
    return mixed


def _step_ratio(whole: SortedTable, column: int, sources: Array) -> float:
    """How far channels move from one sample of a source to its next, over how far they do from row to row."""
    channels = [values for other, values in whole.features.items() if other != column and other not in whole.categories]
    if whole.truth.task == "regression" and whole.truth.present.all():
        channels.append(whole.truth.y)
    if not channels:
        return 1.0
    samples = np.column_stack([values[:_SAMPLE_ROWS] for values in channels])
    orders = np.argsort(sources[:_SAMPLE_ROWS], kind="stable"), slice(None)
    apart, mixed = (np.nansum(np.abs(np.diff(samples[order], axis=0)), axis=0) for order in orders)
    ratios = np.divide(apart, mixed, out=np.ones_like(apart), where=mixed > 0)
    return float(ratios.min() if ratios.min() < _SMOOTHER else ratios.max())


def _only_sources_share_times(times: Array, sources: Array) -> bool:
    order = np.argsort(sources, kind="stable")
    tied, tied_in_a_source = ((np.diff(values) == 0).mean() for values in (times, times[order]))
    return bool(tied > _TIED_SHARE and tied_in_a_source < tied / 20)


def _is_source(whole: SortedTable, column: int, sources: Array, times: Array | None) -> bool:
    if column == whole.group or (times is not None and _only_sources_share_times(times, sources)):
        return True
    ratio, other = _step_ratio(whole, column, sources), whole.aside.get(column)
    if ratio > 1 / _SMOOTHER:  # one series runs through them
        return False
    is_channel = other is None and column not in whole.categories  # a setting that switches would look the same
    if names_a_source(whole.table.names[column]) or (ratio < _SMOOTHER and not is_channel):
        return True
    n_sources = sources.max() + 1
    take_turns = n_sources <= _MOST_IN_TURN and (sources[n_sources:] == sources[:-n_sources]).all()
    if other is None and (take_turns or (not is_channel and changes([sources], len(sources)).mean() > 0.5)):
        raise TskEdgeError(
            f"{whole.table.source}: column {whole.table.label(column)} changes on most rows; give --group if it tells "
            f"sources apart, and else {'--keep or ' if is_channel else ''}--drop"
        )
    return False


def by_source(whole: SortedTable, length: int, note: Note) -> SortedTable:
    """With the rows of each source together, where they were mixed."""
    mixed = _mixed_columns(whole, length)
    clock = clock_in(whole) if mixed else None
    for column in sorted(
        mixed, key=lambda column: (column != whole.group, not names_a_source(whole.table.names[column]))
    ):
        if _is_source(whole, column, mixed[column], clock and clock[1]):
            note(f"Column {whole.table.label(column)} tells sources apart, so each has windows of its own")
            whole = whole.without_feature(column, ID) if column in whole.features else whole
            return replace(whole.in_order(np.argsort(mixed[column], kind="stable")), source=column)
    return whole


def without_clocks_and_ids(whole: SortedTable, note: Note) -> SortedTable:
    """In a plain table they could be features. As channels they would only tell the recordings apart."""
    n_rows, truth = len(whole.places), whole.truth
    marks = [other.values for other in whole.aside.values() if other.role not in (TIME, ROW_INDEX)]
    marks += [whole.features[column] for column in whole.categories]
    marks += [truth.y[np.cumsum(truth.present) - 1]] if truth.task == "classification" else []
    begins_anew = changes(marks, n_rows)
    for column in sorted(set(whole.features) - set(whole.categories) - whole.kept):
        name, values = whole.table.names[column], whole.features[column]
        is_id = names_a_source(name) and changes([values], n_rows).sum() + 1 == len(np.unique(values)) < n_rows / 20
        if len(whole.features) > 1 and (is_id or is_restarting_clock(name, values, begins_anew)):
            whole = whole.without_feature(column, role := ID if is_id else TIME)
            note(f"Left out column {whole.table.label(column)} ({role}; --keep to use it)")
    return whole
