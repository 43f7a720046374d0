"""From a table of samples or spectra, as `train` has read it, to a table of features and its front end."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import listing, quote, require, suggest
from tsk_edge.insight.quality_text import unanswered_text
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.signals.spectra import NUMBER_IN_A_NAME, SNV, SavitzkyGolay, SpectralTransformer
from tsk_edge.signals.windows import WindowTransformer
from tsk_edge.tables.outliers import warn_of_outliers
from tsk_edge.tables.recordings import recordings_in, window_starts
from tsk_edge.tables.roles import SortedTable
from tsk_edge.tables.sources import by_source, without_clocks_and_ids
from tsk_edge.tables.training_set import TrainingSet, feature_names, left_out_of, relations_of, training_set_of
from tsk_edge.wording import counted

Note = Callable[[str], None]
_DERIVATIVES = {"smooth": 0, "derivative": 1, "derivative2": 2}


def spectral_steps(text: str) -> list[SpectralTransformer]:
    """From the likes of "snv,derivative:15", where 15 is the filter's width."""
    steps: list[SpectralTransformer] = []
    for name, colon, width in (word.strip().lower().partition(":") for word in text.split(",")):
        known = ["snv", *_DERIVATIVES]
        require(name in known, f"--spectrum has no step {quote(name)}; {suggest(name, known)}")
        require(
            not colon or (name != "snv" and re.fullmatch(r"[0-9]{1,3}", width)),
            "--spectrum takes a filter's width as in derivative:15",
        )
        filtering = {"window_length": int(width)} if width else {}
        steps.append(SNV() if name == "snv" else SavitzkyGolay(deriv=_DERIVATIVES[name], **filtering))
    return steps


def _only(whole: SortedTable, columns: Sequence[int], because: str, note: Note) -> SortedTable:
    if others := sorted(set(whole.features) - set(columns)):
        note(f"Left out {listing([whole.table.names[column] for column in others])} ({because})")
    require(columns, f"{whole.table.source} has no column of numbers besides the target")
    return replace(whole, features={column: whole.features[column] for column in columns}, categories={})


def _spectrum_in(whole: SortedTable) -> list[int]:
    """The columns whose names differ only in a number, such as nm900 and nm902, if they are most. Or else all."""
    numeric = [column for column in whole.features if column not in whole.categories]
    patterns = {column: NUMBER_IN_A_NAME.sub("0", whole.table.names[column]) for column in numeric}
    for pattern, count in Counter(patterns.values()).most_common(1):
        if 2 * count > len(numeric) > 1:
            return [column for column in numeric if patterns[column] == pattern]
    return numeric


def spectral_set(whole: SortedTable, steps: Sequence[SpectralTransformer], note: Note) -> TrainingSet:
    data = training_set_of(_only(whole, _spectrum_in(whole), "not part of the spectrum", note), False, note)
    require(data.X.shape[1] > 2, f"--spectrum needs more than {counted(data.X.shape[1], 'column')}")
    X, names = data.X, data.names
    for step in steps:
        X = step.fit_named(X, names).front_end_.transform(X)
        names = tuple(step.get_feature_names_out(names))
    channels = replace(steps[0].front_end_.channels, names=data.names, markers=data.markers, left_out=data.left_out)
    front_end = FrontEnd(channels, tuple(each for step in steps for each in step.front_end_.steps))
    return replace(data, X=X, names=names, markers=(), left_out=(), front_end=front_end)


def windowed_set(whole: SortedTable, transformer: WindowTransformer, note: Note) -> TrainingSet:
    whole = without_clocks_and_ids(by_source(whole, transformer.framing().length, note), note)
    numeric = [column for column in whole.features if column not in whole.categories]
    whole = _only(whole, numeric, "windows and lags take only numbers", note)
    table, truth, framing = whole.table, whole.truth, transformer.framing()
    samples = np.column_stack(list(whole.features.values()))
    warn_of_outliers(whole, note)
    if n_missing := int(np.isnan(samples).any(axis=1).sum()):
        note(f"No window spans the {counted(n_missing, 'sample')} with a missing value")
    begins_anew, framing = recordings_in(whole, framing, note)
    place_in_y = np.cumsum(truth.present) - 1
    labels = truth.y[place_in_y] if truth.task == "classification" else None
    starts, counts = window_starts(framing, samples, begins_anew, truth.present, labels)
    ends, windows = starts + framing.length - 1, framing.windows(samples)

    fitted = transformer.fit_windows(windows, starts, feature_names(table, numeric)).front_end_
    assert fitted.framing is not None
    channels = replace(fitted.channels, markers=table.numbers.markers, left_out=left_out_of(table, numeric))
    front_end = FrontEnd(channels, fitted.steps, replace(framing, lively=fitted.framing.lively))
    limits.enforce(8 * len(starts) * front_end.n_outputs, limits.TABLE_BYTES, "bytes in the windows' features")
    X, y = front_end.transform(windows, starts), truth.y[place_in_y[ends]]
    note(
        f"Cut {counted(len(samples), 'sample')} of {counted(len(numeric), 'channel')} into {counted(len(X), 'window')}"
    )
    if unanswered := unanswered_text(counts):
        note(f"Warning: {unanswered}")
    if labels is not None and len(lost := np.setdiff1d(truth.y, y)):
        note(f"Warning: no run of {listing(lost.tolist())} is as long as a window, so the model lacks that class")
    names = tuple(transformer.get_feature_names_out())
    relations = relations_of(whole, ends, y)
    data = TrainingSet(X, y, truth.task, truth.task_reason, names, {}, (), whole.target_names, relations, (), starts)
    return replace(data, front_end=front_end, omissions=counts | {"bad_rows": whole.n_bad_rows})
