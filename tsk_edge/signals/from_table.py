"""From a dataset of samples or spectra to one of features, with the front end that makes them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tsk_edge.data.columns import FEATURE
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.outliers import warn_of_outliers
from tsk_edge.data.recordings import (
    by_source,
    clip_spans,
    recordings_in,
    window_starts,
    with_files_held_out,
    without_clocks_and_ids,
)
from tsk_edge.data.table import Note
from tsk_edge.data.training_file import complete_rows
from tsk_edge.errors import listing, quote, require, suggest
from tsk_edge.explain.quality import unanswered_text
from tsk_edge.rulebase.arrays import Array, clip_array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.signals.choice import Wishes, with_best_features, with_features
from tsk_edge.signals.lags import Lags
from tsk_edge.signals.raw_rows import RawRows
from tsk_edge.signals.spectra import NUMBER_IN_A_NAME, SNV, SavitzkyGolay, SpectralTransformer
from tsk_edge.wording import counted

_LEAST_USUAL_CLIP = 8  # samples. A column that changes more often than that tells no clips apart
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


def _only(data: Dataset, is_kept: list[bool], because: str, note: Note) -> Dataset:
    if others := [column.name for column, stays in zip(data.features, is_kept, strict=True) if not stays]:
        note(f"Left out {listing(others)} ({because})")
    require(any(is_kept), f"{data.table.source} has no column of numbers besides the target")
    return data.with_features(is_kept)


def _is_in_spectrum(data: Dataset) -> list[bool]:
    """The columns whose names differ only in a number, such as nm900 and nm902, if they are most. Or else all."""
    patterns = [NUMBER_IN_A_NAME.sub("0", column.name) if column.role == FEATURE else None for column in data.features]
    counts = Counter(pattern for pattern in patterns if pattern is not None)
    for commonest, count in counts.most_common(1):
        if 2 * count > counts.total() > 1:
            return [pattern == commonest for pattern in patterns]
    return [pattern is not None for pattern in patterns]


def spectral_dataset(data: Dataset, steps: Sequence[SpectralTransformer], note: Note) -> Dataset:
    data = complete_rows(_only(data, _is_in_spectrum(data), "not part of the spectrum", note), False, note)
    require(data.X.shape[1] > 2, f"--spectrum needs more than {counted(data.X.shape[1], 'column')}")
    X, names = data.X, data.names
    for step in steps:
        X = step.fit_named(X, names).front_end_.transform(X)
        names = tuple(step.get_feature_names_out(names))
    channels = replace(steps[0].front_end_.channels, markers=data.markers, left_out=data.skipped_places)
    front_end = FrontEnd(channels, tuple(each for step in steps for each in step.front_end_.steps))
    return replace(data, X=X, names=names, markers=(), front_end=front_end)


class Stream(NamedTuple):
    """A table of samples, ready to be cut."""

    data: Dataset  # its features are the channels
    begins_anew: Array  # the rows that begin a recording
    framing: Framing  # with the columns that say so, and the rate


def stream_of(data: Dataset, framing: Framing, note: Note) -> Stream:
    data, source = by_source(data, framing.length, note)
    data = without_clocks_and_ids(data, note)
    data = _only(data, [column.role == FEATURE for column in data.features], "windows and lags take only numbers", note)
    warn_of_outliers(data.take(data.has_target), note)
    if n_missing := int(np.isnan(data.X).any(axis=1).sum()):
        note(f"No window spans the {counted(n_missing, 'sample')} with a missing value")
    return Stream(data, *recordings_in(data, source, framing, note))


def windows_of(stream: Stream, note: Note) -> tuple[Dataset, RawRows]:
    """The dataset lacks only its features."""
    data, begins_anew, framing = stream
    labels = data.task.labels(data.y)
    starts, counts = window_starts(framing, data.X, begins_anew, data.has_target, labels)

    ends = starts + framing.length - 1  # a window has the target, the group and the time of its last sample

    n_samples, n_channels = data.X.shape
    note(f"Cut {counted(n_samples, 'sample')} of {counted(n_channels, 'channel')} into {counted(len(ends), 'window')}")
    if unanswered := unanswered_text(counts):
        note(f"Warning: {unanswered}")
    if labels is not None and data.task.is_supervised and len(lost := np.setdiff1d(labels, labels[ends])):
        note(f"Warning: no run of {listing(lost.tolist())} is as long as a window, so the model lacks that class")
    rows = replace(data.take(ends), starts=starts, omissions=counts | data.omissions)
    return with_files_held_out(rows, framing.length, note), RawRows.of(framing.windows(data.X), data.names, starts)


def _clips_of(stream: Stream, note: Note) -> tuple[Dataset, RawRows]:
    data, labels = stream.data, stream.data.task.labels(stream.data.y)
    firsts, lasts, counts = clip_spans(
        data.X, stream.begins_anew, data.has_target, labels, None, data.places, data.table, note
    )
    note(f"Cut {counted(len(data.X), 'sample')} into {counted(len(lasts), 'clip')}")
    counts["left_out_recordings"] += data.omissions.get("left_out_recordings", 0)
    rows = with_files_held_out(replace(data.take(lasts), omissions=data.omissions | counts), 1, note)
    clips = clip_array([data.X[first : last + 1] for first, last in zip(firsts, lasts, strict=True)])
    return rows, RawRows.of(clips, data.names)


def windowed_dataset(data: Dataset, wishes: Wishes, note: Note) -> Dataset:
    """Of windows, or of clips."""
    framing = wishes.framing() if wishes.window else replace(wishes.framing(), length=_LEAST_USUAL_CLIP)
    stream = stream_of(data, framing, note)
    rows, raw = windows_of(stream, note) if wishes.window else _clips_of(stream, note)
    return with_best_features(rows, raw, stream.framing, wishes, note)


def _with_targets_last(data: Dataset) -> Dataset:
    """They are told from the other channels by name, so those of a file without a header get x1, x2, ..."""
    places = [column.place for column in data.features]
    require(set(data.target_places) <= set(places), "with --target-lags, the target must be a number")
    order = [at for at, place in enumerate(places) if place not in data.target_places]
    order += map(places.index, data.target_places)
    features = tuple(data.features[at] for at in order)
    names = tuple(column.name for column in features)
    return replace(
        data, X=data.X[:, order], features=features, names=names, target_names=list(names[-len(data.target_places) :])
    )


def lagged_dataset(data: Dataset, lags: Lags, note: Note) -> Dataset:
    lags.set_params(n_targets=len(data.target_places) or 1)
    stream = stream_of(data, lags.framing(), note)
    if lags.target_lags:
        stream = stream._replace(data=_with_targets_last(stream.data))
    return with_features(*windows_of(stream, note), stream.framing, lags)
