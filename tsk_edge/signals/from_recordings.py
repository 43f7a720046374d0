"""From labelled recordings to windows or clips. Beyond the first few, files are not kept but read when needed."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tsk_edge.data.columns import FEATURE, Column
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.folds import Scheme
from tsk_edge.data.formats.contents import ArrayTable, Contents
from tsk_edge.data.kinds import recording_kinds
from tsk_edge.data.rates import RATE_TOLERANCE, are_one_rate, rate_shown, require_the_rate, rounded_rate
from tsk_edge.data.recorded.collection import Collection, Recording
from tsk_edge.data.recorded.labels import (
    LABEL,
    TRAINING,
    keep_side,
    label_column,
    origin,
    require_numeric_labels,
    with_groups,
    with_labels,
)
from tsk_edge.data.recorded.samples import Channels, Samples, find_channels
from tsk_edge.data.recordings import OTHER_UNIT, ranks_in_time, shortest_clip, together, with_recordings_held_out
from tsk_edge.data.roles import Roles
from tsk_edge.data.table import Note
from tsk_edge.data.tasks import CLASSIFICATION, AnomalyDetection, task_named
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.progress import progress_bar
from tsk_edge.rulebase.arrays import Array, clip_array, row_chunks
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.pace import gaps, longest_step, step_at, with_pace
from tsk_edge.signals.choice import Wishes, with_best_features
from tsk_edge.signals.raw_rows import RawRows
from tsk_edge.wording import counted

_KEPT_SAMPLES = 1 << 23  # 64 MiB. Choosing features goes over the recordings several times
_MILLISECONDS = 1, 1000  # the steps of a column "timestamp" that are taken for those, as Edge Impulse writes them


class _Found(NamedTuple):
    """What is kept of a recording."""

    recording: Recording
    n_samples: int
    starts: Array  # of its windows; a clip has one
    rate: float | None
    paced: Framing  # with the steps of its own clock
    n_gaps: int
    n_bad_rows: int
    digest: bytes
    span: tuple[float, float]  # its first and last time, or NaN
    values: Array | None = None  # its samples, if there was room


def _rate_of(samples: Samples, name: str, step: float | None, given: float | None) -> float | None:
    if samples.rate is not None or samples.times is None or not step:
        return samples.rate
    if (rate := rate_shown(name, samples.times, step, samples.are_dates)) is not None:
        return rate
    if given is not None:
        ratio = step_at(given, step) / step
        return rounded_rate(given * ratio) if step != 1 and max(ratio, 1 / ratio) < OTHER_UNIT else None
    is_timestamp = name.lower() == "timestamp" and _MILLISECONDS[0] <= step <= _MILLISECONDS[1]
    return rounded_rate(1000 / step) if is_timestamp else None


def _look_at(recording: Recording, samples: Samples, clock_name: str, framing: Framing, clips: bool) -> _Found:
    values, times = samples.values, samples.times
    is_gap, is_usable = np.zeros(len(values), bool), np.asarray(np.isfinite(values).all(axis=1))
    if times is not None and len(times) > 1:
        is_gap = gaps(times, longest := longest_step(times))
        framing = with_pace(framing, np.diff(times)[~is_gap[1:]], longest)
    if clips:
        require(is_usable.all(), f"sample {is_usable.argmin() + 1:,} has a missing value, and a clip must be whole")
        starts = np.zeros(1, int)
    else:
        require(len(values) >= framing.length, f"its {counted(len(values), 'sample')} are fewer than a window's")
        starts = framing.starts(is_gap, is_usable)
        advice = "; if its samples are stamped in packets, --drop the times" if is_gap.any() else ""
        require(len(starts), f"it has no window without a missing value or a gap in time{advice}")
    rate = _rate_of(samples, clock_name, framing.usual_step, framing.rate)
    digest = hashlib.blake2b(values.tobytes(), digest_size=16).digest()
    n_gaps = int((is_gap | ~is_usable).sum())
    span = (np.nan, np.nan) if times is None else (times[0], times[-1])
    return _Found(recording, len(values), starts, rate, framing, n_gaps, samples.n_bad_rows, digest, span)


def _read_all(collection: Collection, channels: Channels, framing: Framing, clips: bool) -> list[_Found]:
    found, room = [], _KEPT_SAMPLES
    with progress_bar("Reading", len(collection.recordings), wanted=True) as after_file:
        for recording in collection.recordings:
            with collection.tolerating(recording):
                samples = channels.read(collection, recording)
                each = _look_at(recording, samples, channels.clock_name, framing, clips)
                room -= samples.values.size
                found.append(each._replace(values=samples.values.copy()) if room >= 0 else each)
            after_file()
    collection.require_any(len(found))
    return found


def _usual(values: list[float | None]) -> float | None:
    """The middle of the largest cluster, of those that are known."""
    known = np.sort([value for value in values if value is not None])
    if not len(known):
        return None
    firsts, ends = (np.searchsorted(known, known * (1 + side * RATE_TOLERANCE)) for side in (-1, 1))
    best = (ends - firsts).argmax()
    return float(known[(firsts[best] + ends[best]) // 2])


def _matching(collection: Collection, found: list[_Found], rate: float | None, whose: str, clips: bool) -> list[_Found]:
    """Without those that have another rate, are too short for a clip, or only repeat another."""
    step, shortest = _usual([each.paced.usual_step for each in found]), shortest_clip([f.n_samples for f in found])
    kept: dict[bytes, _Found] = {}
    for each in found:
        with collection.tolerating(each.recording):
            require_the_rate(each.rate, rate, each.recording.name, whose)
            if each.rate is None and step and (own := each.paced.usual_step) and not are_one_rate(own, step):
                raise TskEdgeError(f"its samples are {own:.4g} apart, and those of the others {step:.4g}; resample it")
            if clips and each.n_samples < shortest:
                raise TskEdgeError(f"it has only {counted(each.n_samples, 'sample')}, and a clip needs {shortest:,}")
            if (first := kept.setdefault(each.digest, each)) is not each:
                raise TskEdgeError(f"{each.recording.name} has the very samples of {first.recording.name}")
    return list(kept.values())


def _with_clock(framing: Framing, name: str, found: list[_Found]) -> Framing:
    """So that new recordings are cut at their gaps, and their rate is checked, as with a table."""
    paces = [
        (f.paced.usual_step, f.paced.longest_step or 0, f.paced.step_tolerance) for f in found if f.paced.usual_step
    ]
    if not (name and paces):
        return framing
    steps, longest, tolerances = np.array(paces).T
    usual = float(np.median(steps))
    tolerance = float((tolerances + np.abs(steps / usual - 1)).max())
    return replace(framing, clock=name, usual_step=usual, longest_step=float(longest.max()), step_tolerance=tolerance)


def _raw_rows(collection: Collection, channels: Channels, found: list[_Found], framing: Framing | None) -> RawRows:
    """Without a framing they are clips."""
    firsts = np.cumsum([0, *(len(each.starts) for each in found)])

    def pieces(rows: Array) -> Iterator[Array]:
        owners = np.searchsorted(firsts, rows, "right") - 1
        for own in np.split(rows, np.flatnonzero(np.diff(owners)) + 1):
            place = np.searchsorted(firsts, own[0], "right") - 1
            each = found[place]
            values = channels.read(collection, each.recording).values if each.values is None else each.values
            require(len(values) == each.n_samples, f"{each.recording.name} changed during training")
            if framing is None:
                yield clip_array([values])
                continue
            starts = each.starts[own - firsts[place]]
            for part in row_chunks(len(starts), framing.length * values.shape[1]):
                yield framing.windows(values)[starts[part]]

    return RawRows(int(firsts[-1]), channels.names, lambda rows: together(pieces(rows)))


def _held_out(data: Dataset, found: list[_Found], owners: Array, length: int, note: Note) -> Dataset:
    recordings = [each.recording for each in found]
    if groups := {recording.group for recording in recordings} - {None}:
        require(len(groups) > 1, f"all recordings are in one group, {listing(list(groups))}; give no groups, or more")
        scheme = Scheme.of_groups([recording.group for recording in recordings]).take(owners)
        return replace(data, settled_scheme=replace(scheme, reason=f"the recordings are in {len(groups):,} groups"))
    numbers: dict[tuple[str, ...], int] = {}
    units = np.array([numbers.setdefault(origin(recording), len(numbers)) for recording in recordings])
    if not data.task.is_supervised and len(numbers) == len(found):
        units = ranks_in_time(*np.array([each.span for each in found]).T)
    return with_recordings_held_out(data, units[owners], length, note)


class _Recordings(ArrayTable):
    """It has no cells. A place in it is a recording, from 1."""

    place_word = "recording"
    files: Array

    def origins(self, places: Array) -> tuple[Array, Array]:
        return places, self.files[places - 1]


def _dataset(collection: Collection, channels: Channels, found: list[_Found], task_name: str | None) -> Dataset:
    """With a row for each recording, and no features yet."""
    width, names = len(channels.all_names), channels.all_names if channels.has_header else None
    contents = Contents(np.empty((0, width)), names, [(LABEL, np.empty(0, str))], (LABEL,))
    table, task = (
        _Recordings(contents, collection.source, collection.options),
        task_named(task_name or "classification"),
    )
    recordings = [each.recording for each in found]
    table.files = np.array([recording.name for recording in recordings], object)
    if task.is_supervised:
        y, has_target = task.read([label_column(collection, recordings)], collection.note)
    else:
        y = recording_kinds(collection, recordings, AnomalyDetection(collection.options.normal))
        has_target = np.ones(len(y), bool)
        require(task.can_learn(y), f"{collection.source} has only faults; give --normal LABEL if some are normal")
    return Dataset(
        X=np.empty((len(y), 0)),
        y=y,
        weights=np.ones(len(y)),
        has_target=has_target,
        places=np.arange(1, len(found) + 1),
        table=table,
        features=tuple(Column(place, table.names[place], table.label(place), FEATURE) for place in channels.places),
        left_out=(),
        names=channels.names,
        categories={},
        task=task,
        task_reason="as asked" if task_name else "the recordings have labels",
        target_names=[LABEL] if task.is_supervised else None,
        target_places=(width,),
        markers=table.numbers.markers,
    )


def _labelled(collection: Collection, roles: Roles) -> None:
    require(not (roles.independent or roles.category), "--independent and --category are not for recordings")
    advice = "give their groups with --names, as in '{label}/{group}_*'"
    require(collection.is_array or not roles.group, f"--group names a column of a table; for recordings, {advice}")
    keep_side(collection, TRAINING)
    if roles.are_for_a_detector:
        with_groups(collection)
        return
    where = with_labels(collection)
    labels = Counter(recording.label for recording in collection.recordings)
    require(
        len(labels) > 1,
        f"by {where}, every recording has the label {listing(list(labels))}; put each class in a folder of its own, "
        "give --names, as in '{label}_*', --target if a column has the labels, or --task anomaly if all is normal",
    )
    collection.note(f"Labels come from {where}: {listing(list(labels), 12)}")
    if roles.task not in (None, CLASSIFICATION.name):
        require_numeric_labels(collection)


def recorded_dataset(collection: Collection, roles: Roles, wishes: Wishes) -> Dataset:
    note, framing, clips = collection.note, wishes.framing(), wishes.window is None
    _labelled(collection, roles)
    channels = find_channels(collection, roles)
    found = _read_all(collection, channels, framing, clips)
    rate = framing.rate or _usual([each.rate for each in found])
    found = _matching(collection, found, rate, "--rate" if framing.rate else "the others", clips)
    omissions = collection.finish() | {"bad_rows": sum(each.n_bad_rows for each in found)}
    framing = replace(framing if clips else _with_clock(framing, channels.clock_name, found), rate=rate)

    owners = np.repeat(np.arange(len(found)), [len(each.starts) for each in found])
    offsets = np.cumsum([0, *(each.n_samples for each in found)])  # as if the recordings lay end to end
    starts = None if clips else offsets[owners] + np.concatenate([each.starts for each in found])
    pace = f"at {rate:g} Hz" if rate else "at an unknown rate (--rate gives it)"
    cut = "" if clips else f", and cut them into {counted(len(owners), 'window')}"
    note(f"Read {counted(len(found), 'recording')} of {counted(len(channels.places), 'channel')} {pace}{cut}")
    if n_broken := sum(each.n_gaps > 0 for each in found):
        fate = "each is one clip all the same" if clips else "no window spans those"
        note(f"Warning: there are gaps or missing samples in {counted(n_broken, 'recording')}; {fate}")
    if lost := {each.label for each in collection.recordings} - {each.recording.label for each in found}:
        note(f"Warning: no recording of {listing(sorted(filter(None, lost)))} is left, so the model lacks that label")

    data = _dataset(collection, channels, found, roles.task).take(owners)
    omissions |= {"clips": len(found)} if clips else {}
    data = replace(data, starts=starts, omissions=omissions, left_out_files=collection.left_out)
    data = _held_out(data, found, owners, framing.length, note)
    raw = _raw_rows(collection, channels, found, None if clips else framing)
    return with_best_features(data, raw, framing, wishes, note)
