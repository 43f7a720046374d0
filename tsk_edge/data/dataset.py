"""The rows that a model learns from, with all that is known about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from tsk_edge.data.columns import Column
from tsk_edge.data.folds import FOLDS, Scheme, Split, choose_scheme
from tsk_edge.data.relations import Relations, relations_of, with_time_first
from tsk_edge.data.table import Table
from tsk_edge.data.tasks import FAULT, Task
from tsk_edge.errors import without_warnings
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.names import OTHER_WORDS, Category


@dataclass(frozen=True, eq=False)
class Dataset:
    """Made from a file by `read_dataset`, or from what `fit` is given. Each step of training gives another."""

    # One entry for each row.
    X: Array  # raw units, with category codes, and NaN for missing cells
    y: Array  # labels, numbers, or rows x targets; a row without any repeats the one above
    weights: Array
    has_target: Array
    places: Array  # in the table, such as lines

    # The columns.
    table: Table
    features: tuple[Column, ...]  # the table's columns that X holds or is made from; a bare matrix lists none
    left_out: tuple[Column, ...]  # the others, with their values: groups, times and recordings are among them
    names: tuple[str, ...] | None  # of X's columns
    categories: dict[int, Category]  # by X's columns

    # The target.
    task: Task
    task_reason: str = ""
    target_names: list[str] | None = None
    target_places: tuple[int, ...] = ()  # in the table

    # What made X.
    markers: tuple[float, ...] = ()  # numbers that meant "missing"
    front_end: FrontEnd | None = None  # with the sampling rate, and what ends a recording
    starts: Array | None = None  # where rows are windows: each one's first sample
    encoding: Inputs | None = None  # once holes are filled and categories are one-hot
    telling_blanks: tuple[int, ...] = ()  # the columns whose blanks go with the target, where those are filled
    omissions: dict[str, int] = field(default_factory=dict)  # what no figure covers, to be shown beside the quality
    left_out_files: Mapping[str, str] = field(default_factory=dict)  # the cause, by name. No model stores these
    faults_chose: bool = False  # whether a detector's known faults chose these features
    notes: tuple[str, ...] = ()  # on the roles, which the user has yet to be told

    # What the user says of validation.
    independent: bool = False
    splits: list[Split] | None = None
    validation: "Dataset | None" = None  # rows for early stopping

    settled_scheme: Scheme | None = None  # of the dataset that this one comes from

    @cached_property
    def relations(self) -> Relations:
        """Each row's group and time."""
        relations = relations_of(self.left_out, self.task.classes(self.y))
        return relations if self.task.is_supervised else with_time_first(relations)

    @cached_property
    def scheme(self) -> Scheme:
        """Which rows are held out together, and why."""
        return self.settled_scheme or choose_scheme(self)

    @property
    def roles(self) -> dict[str, str]:
        """Of the table's columns, by name."""
        columns = sorted((*self.features, *self.left_out), key=lambda column: column.place)
        return {c.name: c.asked if c.asked in ("group", "time") else c.role for c in columns if c.name}

    @property
    def is_fault(self) -> Array:
        """For each row, whether it is one that only measures a detector."""
        return np.zeros(len(self.y), bool) if self.task.is_supervised else self.y == FAULT

    def folds(self, rng: np.random.Generator, n_folds: int = FOLDS) -> list[Split]:
        return self.scheme.folds(self.y, self.task, rng, n_folds)

    def take(self, rows: Array) -> "Dataset":
        """The rows of a mask, or these rows in this order."""
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in ("X", "y", "weights", "has_target", "places")},
            left_out=tuple(column._replace(values=column.values[rows]) for column in self.left_out),
            starts=None if self.starts is None else self.starts[rows],
            splits=self.splits and _renumbered(self.splits, rows, len(self.y)),
            settled_scheme=self.settled_scheme and self.settled_scheme.take(rows),
        )

    def fold(self, rows: Array) -> "Dataset":
        """The training rows of a split. What is validated within them is split by the same scheme."""
        return replace(self, settled_scheme=self.scheme).take(rows)

    def with_features(self, is_kept: Sequence[bool]) -> "Dataset":
        places = np.flatnonzero(is_kept).tolist()
        return replace(
            self,
            X=self.X[:, places],
            features=tuple(compress(self.features, is_kept)),
            names=self.names and tuple(compress(self.names, is_kept)),
            categories={new: self.categories[old] for new, old in enumerate(places) if old in self.categories},
        )

    @property
    def skipped_places(self) -> tuple[int, ...]:
        """Of the columns that are no features, in a file without names. A model can then take such a file whole."""
        if self.table.has_header or not self.features:
            return ()
        others = {*self.table.extras, *(column.place for column in self.features)}
        return tuple(sorted(set(range(len(self.table.names))) - others))

    def fill_values(self) -> Array:
        """Each column's median, or a category's most common code."""
        with without_warnings():  # a column may be all missing in one fold
            fill = np.nan_to_num(np.nanmedian(self.X, axis=0))
        for column, words in self.categories.items():
            fill[column] = max(words, key=lambda code: np.count_nonzero(self.X[:, column] == code))
        return fill

    def inputs(self, impute: bool) -> Inputs:
        """How a model takes these rows: it fills in the medians and turns categories one-hot. It scales nothing."""
        n_columns, categories = self.X.shape[1], dict(self.categories)
        for column, words in self.categories.items():
            if not (self.task.is_supervised or OTHER_WORDS in words.values()):  # a new word is an anomaly, not an error
                categories[column] = words | {max(words) + 1: OTHER_WORDS}
        pairs = [(c, level) for c in range(n_columns) for level in categories.get(c, [-1])]
        columns, levels = np.array(pairs).T
        return Inputs(
            n_columns,
            low=np.zeros(len(pairs)),
            high=np.ones(len(pairs)),
            names=self.names,
            columns=columns if self.categories else None,
            markers=self.markers,
            fill=self.fill_values()[columns] if impute else None,
            levels=levels if self.categories else None,
            categories=categories,
            left_out=self.skipped_places if self.front_end is None else (),
        )

    def encoded(self, inputs: Inputs) -> "Dataset":
        """As plain numbers. If they are that already, they are not copied."""
        X, validation = _encode(self.X, inputs), self.validation
        validation = validation and replace(validation, X=_encode(validation.X, inputs))
        return replace(
            self, X=X, names=None, categories={}, encoding=inputs, validation=validation, settled_scheme=self.scheme
        )


def _encode(X: Array, inputs: Inputs) -> Array:
    is_plain = inputs.fill is None and inputs.columns is None and inputs.clip_low is None and not inputs.categories
    return X if is_plain else inputs.features(X)


def _renumbered(splits: list[Split], rows: Array, n_rows: int) -> list[Split]:
    taken, new_numbers = np.arange(n_rows)[rows], np.full(n_rows, -1)
    new_numbers[taken] = np.arange(len(taken))
    pairs = [(new_numbers[train], new_numbers[test]) for train, test in splits]
    return [(train[train >= 0], test[test >= 0]) for train, test in pairs]


def from_rows_above(values: Array, is_missing: Array) -> Array:
    """A missing value is that of the row above or, at the top, of the first row that has one."""
    return values[np.maximum.accumulate(np.where(is_missing, is_missing.argmin(), np.arange(len(values))))]
