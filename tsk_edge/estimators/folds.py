"""Which rows to hold out, so that they are as new to a model as the rows that it will meet in use."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.estimators.kinship import first_target, keeps_moving, neighbour_likeness, originals
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import Framing, overlapping
from tsk_edge.wording import counted

Split = tuple[Array, Array]  # the rows to train on, and those held out
FOLDS = 5
_BLOCK_ROWS, _MOST_BLOCKS_IN_A_FOLD = 100, 4
LIKENESS_OF_BLOCKS, _LIKENESS_OF_A_SERIES = 0.5, 0.9


@dataclass(frozen=True, eq=False)
class Scheme:
    """Rows with the same unit always stay on one side of a split.

    "rows" and "groups" deal units at random. "blocks" hold out runs of consecutive units. "periods" do so for the
    later half, and train only on what came before.
    """

    kind: str
    units: Array  # a number for each row
    starts: Array | None = None  # where rows are windows: each one's first sample
    length: int = 1

    @classmethod
    def of_groups(cls, groups: Any) -> "Scheme":
        return cls("groups", np.unique(np.asarray(groups).astype(str), return_inverse=True)[1])

    @classmethod
    def of_windows(cls, framing: Framing, starts: Array) -> "Scheme":
        """Where they have no groups. A soft sensor is judged on later periods."""
        return cls("blocks" if framing.labelled_whole else "periods", starts, starts, framing.length)

    @classmethod
    def from_values(cls, z: Array, y: Array, classify: bool, whole_rows: Array | None = None) -> "Scheme":
        """`whole_rows` tell copies apart, where `z` lacks some columns."""
        likeness = neighbour_likeness(z, y, classify)
        if likeness < LIKENESS_OF_BLOCKS:
            return cls("rows", originals(z if whole_rows is None else whole_rows))
        is_series = likeness >= _LIKENESS_OF_A_SERIES and keeps_moving(z)
        return cls("periods" if is_series else "blocks", np.arange(len(z)))

    @property
    def rows_are_related(self) -> bool:
        return self.kind != "rows"

    def method(self, n_folds: int, y: Array, classify: bool) -> str:
        """As the end of "quality from ..."."""
        if self.kind == "periods":
            within = " of each class" if classify and _is_sorted_by_class(y, self.units) else ""
            return f"{counted(n_folds, 'later period')}{within}, each predicted from the rows before it"
        held_whole = {"rows": "", "groups": " by group", "blocks": " by blocks of neighbouring rows"}
        return f"{n_folds}-fold cross-validation{held_whole[self.kind]}"

    def take(self, rows: Array | slice) -> "Scheme":
        return replace(self, units=self.units[rows], starts=None if self.starts is None else self.starts[rows])

    def folds(self, y: Array, classify: bool, rng: np.random.Generator, n_folds: int = FOLDS) -> list[Split]:
        """Up to `n_folds` splits, and none where there is a single unit."""
        if self.kind in ("rows", "groups"):
            fold_of_row = _dealt(self.units, first_target(y), rng, n_folds)
        elif self.kind == "blocks":
            n_blocks = n_folds * int(np.clip(len(y) // (n_folds * _BLOCK_ROWS), 1, _MOST_BLOCKS_IN_A_FOLD))
            fold_of_row = np.floor(self._progress(y, classify) * n_blocks) % n_folds
        else:
            fold_of_row = np.floor((2 * self._progress(y, classify) - 1) * n_folds)
        splits = []
        for fold in range(min(n_folds, int(fold_of_row.max()) + 1)):
            train = fold_of_row < fold if self.kind == "periods" else fold_of_row != fold
            test = fold_of_row == fold
            splits.append((np.flatnonzero(train & ~self._overlaps(test)), np.flatnonzero(test)))
        return [(train, test) for train, test in splits if len(train) and len(test)]

    def _overlaps(self, rows: Array) -> Array:
        """Which windows share a sample with one of these."""
        return rows if self.starts is None else overlapping(self.starts, self.length, rows)

    def _progress(self, y: Array, classify: bool) -> Array:
        """From 0 to below 1. Classes that were recorded one after another each count on their own."""
        progress = _share_before(self.units)
        if classify and _is_sorted_by_class(y, self.units):
            for label in np.unique(y):
                progress[y == label] = _share_before(self.units[y == label])
        return progress


def _share_before(units: Array) -> Array:
    return np.searchsorted(np.sort(units), units) / len(units)


def _is_sorted_by_class(y: Array, units: Array) -> bool:
    in_order = y[np.argsort(units, kind="stable")]
    return bool(np.count_nonzero(in_order[1:] != in_order[:-1]) <= len(np.unique(y)))  # the first class may return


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


def given_folds(cv: Any, X: Any, y: Any, groups: Any, kept: Array) -> list[Split]:
    """From a scikit-learn splitter or a list of splits. They number all given rows; the result, the `kept` ones."""
    new_numbers = np.where(kept, np.cumsum(kept) - 1, -1)
    try:
        splits = [(new_numbers[train], new_numbers[test]) for train, test in check_cv(cv).split(X, y, groups)]
    except IndexError as error:
        raise TskEdgeError(
            f"cv must give pairs of lists of rows: {error}; a list of splits does not fit a part of the rows, as "
            "inside a search, where only the search can have it"
        ) from None
    except (TypeError, ValueError) as error:
        raise TskEdgeError(f"cv must give pairs of lists of rows: {error}") from None
    folds = [(train[train >= 0], test[test >= 0]) for train, test in splits]
    require(all(len(train) and len(test) for train, test in folds), "cv gave a split with no rows on one side")
    require(folds, "cv gave no splits")
    return folds
