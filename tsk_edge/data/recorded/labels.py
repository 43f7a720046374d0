"""A recording's label and group, by its path."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tsk_edge.data.cells import plain_value
from tsk_edge.data.formats.contents import ArrayTable, Contents
from tsk_edge.data.recorded.collection import Collection, Recording
from tsk_edge.data.table import ReadOptions
from tsk_edge.data.targets import TargetColumn
from tsk_edge.errors import quote, require
from tsk_edge.wording import counted

LABEL = "label"  # the name of the target
TRAINING, TESTING = 0, 1
_SPLITS = ("training", "testing"), ("train", "test")  # pairs of folders
_FIELD = re.compile(r"(\{[^{}]*\}|\*+)")
_SUFFIX = re.compile(r"\.[A-Za-z]\w{0,7}(\.gz)?$")
_SEGMENT = re.compile(r"\.s\d+$")  # as Edge Impulse names the pieces of a recording that was split
_MOST_FIELDS = 12


class NamePattern:
    """Such as "{label}_{group}_*". A field takes as little as it can, and * as much. Neither crosses a slash."""

    def __init__(self, text: str) -> None:
        self.text, self._n_parts = text, text.count("/") + 1
        pieces = _FIELD.split(unicodedata.normalize("NFC", text))
        fields = [piece for piece in pieces[1::2] if piece.startswith("{")]
        is_valid = fields and set(fields) <= {"{label}", "{group}"} and len(set(fields)) == len(fields)
        require(is_valid, "--names needs {label} or {group}, each at most once, as in '{label}_{group}_*'")
        require(len(pieces) // 2 <= _MOST_FIELDS, f"--names takes at most {_MOST_FIELDS} fields and stars")
        require("" not in pieces[2:-1:2], "--names needs some text between each two fields or stars")
        expressions = [
            re.escape(piece) if place % 2 == 0 else f"(?P<{piece[1:-1]}>[^/]+?)" if piece in fields else "[^/]*"
            for place, piece in enumerate(pieces)
        ]
        self._expression = re.compile("".join(expressions))
        self.has_label = "{label}" in fields

    def fields(self, parts: tuple[str, ...]) -> dict[str, str] | None:
        """It is held against the end of the path, without the file's suffix or else with it."""
        path = unicodedata.normalize("NFC", "/".join(parts[-self._n_parts :]))
        match = self._expression.fullmatch(_SUFFIX.sub("", path)) or self._expression.fullmatch(path)
        return None if match is None else match.groupdict()


def _stem(recording: Recording) -> str:
    return _SUFFIX.sub("", recording.parts[-1])


def origin(recording: Recording) -> tuple[str, ...]:
    """The same for the pieces of one recording."""
    stem = _stem(recording)
    return (*recording.parts[:-1], _SEGMENT.sub("", stem)) if _SEGMENT.search(stem) else recording.parts


def keep_side(collection: Collection, side: int) -> None:
    """Where all recordings lie in the two folders of a split, only one folder counts."""
    paths = [recording.parts for recording in collection.recordings if not recording.is_fault]
    depth = next((at for at, parts in enumerate(zip(*paths, strict=False)) if len(set(parts)) > 1), 0)
    for pair in _SPLITS:
        if {parts[depth] for parts in paths} == set(pair):
            kept = [each for each in collection.recordings if each.is_fault or each.parts[depth] == pair[side]]
            others = counted(len(collection.recordings) - len(kept), "recording")
            collection.recordings, collection.n_recordings = kept, len(kept)
            command = "evaluate" if side == TRAINING else "train"
            collection.note(
                f"Took the folder {quote(pair[side])}; the {others} in {quote(pair[1 - side])} are for {command}"
            )


def _are_named_by_label(recordings: list[Recording]) -> bool:
    """As Edge Impulse has it: wave.1.json and idle.1.json lie side by side."""
    folders, starts = {each.parts[:-1] for each in recordings}, {_stem(each).partition(".")[0] for each in recordings}
    is_in_a_split = all(folder[-1] in _SPLITS[0] for folder in folders)
    return all("." in _stem(each) for each in recordings) and (is_in_a_split or len(folders) == 1 < len(starts))


def with_groups(collection: Collection) -> NamePattern | None:
    """Gives the recordings what --names finds in their paths, and leaves out those that it does not fit."""
    if collection.options.names is None:
        return None
    require(not collection.is_array, "--names is for files; an .npz has its labels in y, and any groups in groups")
    pattern, fitting = NamePattern(collection.options.names), []
    for recording in collection.recordings:
        if (fields := pattern.fields(recording.parts)) is None and recording.is_fault:
            fitting.append(recording)
        elif fields is None:
            collection.leave_out(recording, f"its name does not fit {quote(pattern.text)}")
        else:
            fitting.append(replace(recording, label=fields.get("label"), group=fields.get("group")))
    collection.recordings = fitting
    collection.require_any(len(fitting))
    return pattern


def labels_in_paths(collection: Collection, recordings: list[Recording]) -> tuple[str, list[str | None]]:
    """Where the labels are from, and each recording's. Call `with_groups` first."""
    given = collection.given_labels
    if collection.is_array or "{label}" in (collection.options.names or ""):
        return "y" if collection.is_array else "the names", [recording.label for recording in recordings]
    if any(recording.parts in given for recording in recordings):
        return "info.labels", [given.get(recording.parts) for recording in recordings]
    if _are_named_by_label(recordings):
        return "the names, up to their first dot", [_stem(each).partition(".")[0] for each in recordings]
    return "the folders", [recording.parts[-2] for recording in recordings]


def with_labels(collection: Collection) -> str:
    """Gives each recording its label, or leaves it out. Returns where the labels are from."""
    with_groups(collection)
    recordings = collection.recordings
    where, labels = labels_in_paths(collection, recordings)
    advice = "save an .npz with the recordings in X and those in y, or give --task anomaly if all is normal"
    require(any(labels) or not collection.is_array, f"{collection.source} has no labels; {advice}")
    collection.recordings = []
    for recording, label in zip(recordings, labels, strict=True):
        if label:
            collection.recordings.append(replace(recording, label=unicodedata.normalize("NFC", label)))
        else:
            collection.leave_out(recording, f"it has no single label in {where}")
    collection.require_any(len(collection.recordings))
    return where


def require_numeric_labels(collection: Collection) -> None:
    numeric = []
    for recording in collection.recordings:
        with collection.tolerating(recording):
            value = plain_value(recording.label or "")
            require(value is not None and abs(value) < np.inf, f"its label {quote(recording.label)} is not a number")
            numeric.append(recording)
    collection.recordings = numeric
    collection.require_any(len(numeric))


def label_column(collection: Collection, recordings: Sequence[Recording]) -> TargetColumn:
    """Their labels, as if a table had them. None of them means "missing"."""
    contents = Contents(np.empty((0, 0)), None, [(LABEL, np.empty(0, str))])
    table, labels = ArrayTable(contents, collection.source, ReadOptions()), [each.label or "" for each in recordings]
    return TargetColumn(table, 0, labels, range(1, len(labels) + 1), sorted(set(labels)))
