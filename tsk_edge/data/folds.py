"""Which rows to hold out, so that they are as new to a model as the rows that it will meet in use."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tsk_edge.data.relations import autocorrelation, duplicate_groups, keeps_moving
from tsk_edge.data.tasks import FAULT, Task
from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import Framing, overlapping
from tsk_edge.wording import counted

if TYPE_CHECKING:
    from tsk_edge.data.dataset import Dataset

Split = tuple[Array, Array]  # the rows to train on, and those held out
FOLDS = 5
_BLOCK_ROWS, _MOST_BLOCKS_IN_A_FOLD = 100, 4
_IN_BLOCKS, _IN_A_SERIES = 0.5, 0.9  # the autocorrelation of such rows
FEWEST_RECORDINGS = 4  # of a kind, for the later ones to make two folds
_DRIFTS = "normal drifts"
_DRIFTING, _A_HINT = 0.85, 0.3  # for a detector it is enough that a few features wander, and only a little
_HELD_OUT = {
    "rows": "rows at random",
    "groups": "whole groups",
    "blocks": "blocks of neighbouring rows",
    "periods": "later periods",
}


@dataclass(frozen=True, eq=False)
class Scheme:
    """Rows with the same unit always stay on one side of a split.

    "rows" and "groups" deal units at random. "blocks" hold out runs of consecutive units. "periods" do so for the
    later half, and train only on what came before.
    """

    kind: str
    units: Array  # a number for each row
    reason: str = ""  # as the end of "because ..."
    starts: Array | None = None  # where rows are windows: each one's first sample
    length: int = 1
    are_recordings: bool = False  # whether the groups are

    @classmethod
    def of_groups(cls, groups: Any) -> "Scheme":
        return cls("groups", np.unique(np.asarray(groups).astype(str), return_inverse=True)[1])

    @classmethod
    def of_recordings(cls, recordings: Array, starts: Array | None, length: int) -> "Scheme":
        reason = "a clip is a recording" if starts is None else "the windows of one resemble each other"
        return cls("groups", recordings, reason, starts, length, are_recordings=True)

    @classmethod
    def of_later_recordings(cls, ranks: Array, kinds: Array, starts: Array | None, length: int) -> "Scheme":
        """For a detector, from each row's recording in the order of time. A few have their later parts held out."""
        progress, has_whole = np.zeros(len(ranks)), False
        n_recordings = {kind: len(np.unique(ranks[kinds == kind])) for kind in np.unique(kinds).tolist()}
        if starts is None and np.median(list(n_recordings.values())) < FEWEST_RECORDINGS:
            return cls("periods", ranks, _DRIFTS, are_recordings=True)
        for kind, count in n_recordings.items():
            if count >= FEWEST_RECORDINGS or starts is None:
                progress[kinds == kind], has_whole = _share_before(ranks[kinds == kind]), has_whole or kind != FAULT
                continue
            for rank in np.unique(ranks[kinds == kind]):
                progress[ranks == rank] = _share_before(starts[ranks == rank])
        reason = _DRIFTS if has_whole else f"{_DRIFTS}, and there are too few recordings to hold out whole ones"
        return cls("periods", progress, reason, starts, length, are_recordings=has_whole)

    @classmethod
    def of_windows(cls, framing: Framing, starts: Array) -> "Scheme":
        """Where they have no groups. A soft sensor is judged on later periods."""
        kind = "blocks" if framing.labelled_whole else "periods"
        return cls(kind, starts, "the windows follow one another", starts, framing.length)

    @classmethod
    def from_values(cls, z: Array, y: Array, task: Task, whole_rows: Array | None = None) -> "Scheme":
        """`whole_rows` tell copies apart, where `z` lacks some columns."""
        if not task.is_supervised and autocorrelation(z, y, task, rank=_DRIFTING) >= max(_A_HINT, 3 / np.sqrt(len(z))):
            return cls("periods", np.arange(len(z)), "neighbouring rows resemble each other")
        likeness = autocorrelation(z, y, task)
        if likeness < _IN_BLOCKS:
            copies = duplicate_groups(z if whole_rows is None else whole_rows)
            return cls("rows", copies, "no column and no order ties the rows together")
        kind = "periods" if likeness >= _IN_A_SERIES and keeps_moving(z) else "blocks"
        return cls(kind, np.arange(len(z)), "neighbouring rows resemble each other")

    def __str__(self) -> str:
        recordings = "later recordings" if self.kind == "periods" else "whole recordings"
        return f"{recordings if self.are_recordings else _HELD_OUT[self.kind]}, because {self.reason}"

    @property
    def rows_are_related(self) -> bool:
        return self.kind != "rows"

    def method(self, n_folds: int, y: Array, task: Task) -> str:
        """As the end of "quality from ..."."""
        if self.kind == "periods" and self.are_recordings:
            return f"{counted(n_folds, 'set')} of later recordings, each predicted from those before it"
        if self.kind == "periods":
            within = " of each class" if _is_sorted_by_class(task.classes(y), self.units) else ""
            return f"{counted(n_folds, 'later period')}{within}, each predicted from the rows before it"
        if self.are_recordings:
            return f"{n_folds}-fold cross-validation by recording"
        held_whole = {"rows": "", "groups": " by group", "blocks": " by blocks of neighbouring rows"}
        return f"{n_folds}-fold cross-validation{held_whole[self.kind]}"

    def take(self, rows: Array | slice) -> "Scheme":
        return replace(self, units=self.units[rows], starts=None if self.starts is None else self.starts[rows])

    def folds(self, y: Array, task: Task, rng: np.random.Generator, n_folds: int = FOLDS) -> list[Split]:
        """Up to `n_folds` splits, and none where there is a single unit."""
        if self.kind in ("rows", "groups"):
            fold_of_row = _dealt(
                self._units_to_deal(task.classes(y), n_folds), y.reshape(len(y), -1)[:, 0], rng, n_folds
            )
        elif self.kind == "blocks":
            n_blocks = n_folds * int(np.clip(len(y) // (n_folds * _BLOCK_ROWS), 1, _MOST_BLOCKS_IN_A_FOLD))
            fold_of_row = np.floor(self._progress(task.classes(y)) * n_blocks) % n_folds
        else:
            fold_of_row = np.floor((2 * self._progress(task.classes(y)) - 1) * n_folds)
        splits = []
        for fold in range(min(n_folds, int(fold_of_row.max()) + 1)):
            train = fold_of_row < fold if self.kind == "periods" else fold_of_row != fold
            test = fold_of_row == fold
            splits.append((np.flatnonzero(train & ~self._overlaps(test)), np.flatnonzero(test)))
        return [(train, test) for train, test in splits if len(train) and len(test)]

    def lone_rows(self, classes: Array) -> Array:
        """A mask of those whose class lies wholly in one unit."""
        pairs = np.unique(np.column_stack([classes, self.units]), axis=0)
        return np.bincount(pairs[:, 0])[classes] == 1

    def _units_to_deal(self, classes: Array, n_folds: int) -> Array:
        """A class's only recording is dealt in blocks, to choose a model's size by. No quality is reported from it."""
        if not self.are_recordings or self.starts is None:
            return self.units
        units = self.units * n_folds
        for unit in np.unique(self.units[self.lone_rows(classes)]):
            units[self.units == unit] += (_share_before(self.starts[self.units == unit]) * n_folds).astype(int)
        return units

    def _overlaps(self, rows: Array) -> Array:
        """Which windows share a sample with one of these."""
        return rows if self.starts is None else overlapping(self.starts, self.length, rows)

    def _progress(self, classes: Array) -> Array:
        """From 0 to below 1. Classes that were recorded one after another each count on their own."""
        progress = _share_before(self.units)
        if _is_sorted_by_class(classes, self.units):
            for number in range(classes.max() + 1):
                progress[classes == number] = _share_before(self.units[classes == number])
        return progress


def _share_before(units: Array) -> Array:
    return np.searchsorted(np.sort(units), units) / len(units)


def _is_sorted_by_class(classes: Array, units: Array) -> bool:
    n_changes = np.count_nonzero(np.diff(classes[np.argsort(units, kind="stable")]))
    return bool(0 < n_changes <= classes.max() + 1)  # the first class may return


def _dealt(units: Array, y: Array, rng: np.random.Generator, n_folds: int) -> Array:
    """Each row's fold. Units are dealt in the order of their target, which stratifies the folds."""
    _, first_rows, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    shuffled = rng.permutation(len(first_rows))
    fold_of_unit = np.empty(len(first_rows), int)
    fold_of_unit[shuffled[np.argsort(y[first_rows][shuffled], kind="stable")]] = np.arange(len(first_rows)) % n_folds
    return fold_of_unit[unit_of_row]


def enough_folds(folds: list[Split], n_rows: int) -> list[Split]:
    """The first that hold out about `n_rows`. Further ones would add time and little certainty."""
    return folds[: math.ceil(n_rows / len(folds[0][1]))] if folds else []


def choose_scheme(data: "Dataset") -> Scheme:
    if data.is_fault.any() and not data.is_fault.all():  # they are in no fold, and so have no say
        return choose_scheme(data.take(~data.is_fault)).take(np.maximum(np.cumsum(~data.is_fault) - 1, 0))
    scheme, framing = _scheme_of_rows(data), None if data.front_end is None else data.front_end.framing
    if framing is not None and data.starts is not None:
        is_apart = framing.hop >= framing.length
        require(not data.independent or is_apart, "--independent cannot hold for windows that overlap")
        if data.independent or data.relations.times is not None or scheme.kind == "groups":
            scheme = replace(scheme, starts=data.starts, length=framing.length)
        else:
            scheme = Scheme.of_windows(framing, data.starts)
    return scheme if data.task.is_supervised or data.independent else _bearing_drift(scheme, data, framing)


def _bearing_drift(scheme: Scheme, data: "Dataset", framing: Framing | None) -> Scheme:
    """A detector's limit must hold for what comes later."""
    if scheme.kind == "groups" and data.relations.are_periods:
        _, first_rows, groups = np.unique(scheme.units, return_index=True, return_inverse=True)
        if len(first_rows) >= FEWEST_RECORDINGS:
            return Scheme.of_later_recordings(first_rows[groups], data.y, scheme.starts, scheme.length)
    if scheme.kind == "groups" or data.relations.times is not None or framing is None:
        return scheme
    # A Pipeline's windows follow one another, as far as can be known.
    starts = np.arange(len(data.X)) * framing.hop if data.starts is None else data.starts
    return Scheme("periods", starts, _DRIFTS, starts, framing.length)


def _scheme_of_rows(data: "Dataset") -> Scheme:
    X = data.X
    if np.isnan(X).any():
        X = np.where(np.isnan(X), data.fill_values(), X)
    if data.independent:
        return Scheme("rows", duplicate_groups(X), "you gave --independent")
    numbers, relations = X, data.relations
    if data.categories:  # their codes say nothing about order
        numbers = np.where(np.isin(np.arange(X.shape[1]), list(data.categories)), 0, X)
    if relations.groups is not None and relations.instead is not None:
        # One series may run through the groups, as through a plant's operators. Held-out rows then have near twins.
        times = relations.instead.times
        order = np.arange(len(X)) if times is None else np.argsort(times, kind="stable")
        if autocorrelation(numbers[order], data.y[order], data.task, relations.groups[order]) >= _IN_BLOCKS:
            relations = relations.instead
    groups, times = relations.groups, relations.times
    if groups is not None and times is not None:  # new subjects, in the order in which they came
        first_times = np.full(groups.max() + 1, np.inf)
        np.minimum.at(first_times, groups, times)
        times = first_times.argsort(kind="stable").argsort()[groups]
    if times is not None:
        return Scheme("periods", times, relations.reason)
    if groups is not None:
        return Scheme("groups", groups, relations.reason)
    return Scheme.from_values(numbers, data.y, data.task, X)
