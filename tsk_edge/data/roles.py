"""Decides what each column of a training table is: a number, a category, or not a feature."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tsk_edge import limits
from tsk_edge.data.cells import is_date, is_number
from tsk_edge.data.columns import (
    CATEGORY,
    FEATURE,
    ID,
    ROW_INDEX,
    TIME,
    UNUSED,
    Column,
    Guess,
    are_ids,
    could_be_serials,
    has_unit,
    names_a_period,
    names_a_source,
    plain_measurements,
    role_of_numbers,
    role_without_target,
)
from tsk_edge.data.dataset import Dataset, from_rows_above
from tsk_edge.data.evidence import Evidence
from tsk_edge.data.kinds import could_hold_labels, label_columns
from tsk_edge.data.table import Batch, Note, Table
from tsk_edge.data.tasks import ANOMALY, FAULT, Task
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import FEW_WORDS, Category, assign_codes

_MOST_WEIGHED = 20
_REMARKS_NAME = re.compile(r"(remark|comment|note|description|message|operator|file_?name)s?", re.I)
_NUMBER_WITH_UNIT = re.compile(r"[-+(<>~$£€ ]{0,3}\d[\d.,]{0,30} ?[^\d\s]{0,5}")


@dataclass(frozen=True)
class Roles:
    """What the user says of the columns."""

    targets: Sequence[str] = ()
    task: str | None = None
    keep: Sequence[str] = ()
    category: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    independent: bool = False
    are_samples: bool = False  # rows follow one another in time, so whatever counts them is a clock
    feeds_back: bool = False  # the targets are channels too

    @property
    def are_for_a_detector(self) -> bool:
        return self.task == ANOMALY.name


def _role_of_numbers(table: Table, column: int, values: Array) -> Guess | None:
    if column in table.unnamed and (values == np.round(values)).all():
        return Guess(ROW_INDEX, is_sure=True)
    return role_of_numbers(table.names[column], values)


def _kind_of_text(table: Table, cells: Sequence[str], is_kept: bool = False) -> str:
    """Where in doubt a column counts as numbers, so that a stray word is an error and never costs the column."""
    counts = Counter({cell: count for cell, count in Counter(cells).items() if not table.numbers.is_missing(cell)})

    def mostly(holds: Callable[[str], object]) -> bool:
        matching = [count for cell, count in counts.items() if holds(cell)]
        return 2 * len(matching) > len(counts) or 2 * sum(matching) >= counts.total()

    if not counts:
        return "empty"
    if mostly(is_number):
        return "numbers"
    if mostly(is_date):
        return "dates"
    if len(counts) <= (FEW_WORDS if is_kept else min(FEW_WORDS, max(2, counts.total() / 2))):
        return "category" if len(counts) > 1 or is_kept else "one value"
    return "numbers" if mostly(_NUMBER_WITH_UNIT.fullmatch) else "free text"


def _encode(table: Table, column: int, cells: Sequence[str], asked: bool) -> tuple[Category, Array]:
    """In a column that the user calls a category, "NA" is a word like any other."""
    missing = table.missing_words(in_labels=asked)
    words = {cell: unicodedata.normalize("NFC", cell) for cell in set(cells) if cell.casefold() not in missing}
    require(words, f"{table.source}: column {table.label(column)} has no values")
    category = assign_codes(words.values())
    limits.enforce(len(category), limits.CATEGORY_VALUES, f"values in the category {table.label(column)}")
    codes = {word: code for code, word in category.items()}
    return category, np.array([codes[words[cell]] if cell in words else np.nan for cell in cells], float)


class RoleFinder:
    """Read the table's `numeric` and `text` columns, and give them to `look_at`. Then ask for the `dataset`."""

    def __init__(self, table: Table, roles: Roles, drop: Sequence[str], targets: Sequence[int], note: Note) -> None:
        self.table, self.roles, self.targets, self.note = table, roles, targets, note
        self.kept, categorical = set(map(table.find, roles.keep)), set(map(table.find, roles.category))
        self.given = {
            role: table.find(name) for role, name in (("group", roles.group), ("time", roles.time)) if name is not None
        }
        if table.group_column is not None:
            self.given.setdefault("group", table.group_column)
        given = set(self.given.values())
        require(given.isdisjoint(targets), "the target cannot be the column of --group or --time")
        require(
            self.kept.isdisjoint(targets),
            "--keep names the target, which cannot be a feature; if the device will have its earlier values, give "
            "--target-lags",
        )
        self.kept |= set(targets) if roles.feeds_back else set()
        self.dropped = {*map(table.find, drop), *((table.extras | given) - self.kept - categorical)} - set(targets)
        self.categorical = categorical | table.categories
        self.candidates = sorted(set(range(len(table.names))) - self.dropped - (set(targets) - self.kept))
        self.numeric = [c for c in self.candidates if table.looks_numeric(c) and c not in self.categorical]
        unasked = set(self.candidates) - self.kept - categorical
        self.maybe_labels = sorted(unasked.intersection(could_hold_labels(table))) if roles.are_for_a_detector else []
        self.text = sorted({*self.candidates, *self.dropped} - set(self.numeric) | {*targets, *self.maybe_labels})

        self.numbers: dict[int, Array] = {}
        self.codes: dict[int, Array] = {}
        self.categories: dict[int, Category] = {}
        self.reasons: dict[int, str] = {}  # why a column is left out
        self.labels: list[int] = []  # the columns that look like a detector's labels
        self.doubtful: dict[int, str] = {}  # roles that only the values suggest
        self.remarks: dict[int, str] = {}  # why a column is a feature after all

    def features(self) -> dict[int, Array]:
        return {c: values for c, values in sorted((self.numbers | self.codes).items()) if c not in self.reasons}

    # Each column by its own name and values.

    def look_at(self, batch: Batch) -> None:
        table, self.batch = self.table, batch
        self.numbers = dict(zip(self.numeric, batch.numbers.T, strict=True))
        extras = table.extras & self.dropped - {*self.given.values(), *table.default_targets, table.file_column}
        if names := [table.names[column] for column in sorted(extras)]:
            self.note(f"left out {listing(names)}: the file sets that apart from the features; --keep takes it in")
        self.labels = label_columns(table, {column: batch.texts[column] for column in self.maybe_labels})
        self.reasons |= {column: f"labels; {table.option('keep', column)} to use it" for column in self.labels}
        for column in sorted(set(self.candidates) - {*self.numeric, *self.labels}):
            self._look_at_text(column, batch.texts[column])
        by_values = compress(self.numeric, plain_measurements(batch.numbers))
        plain = {c for c in by_values if not names_a_source(table.names[c])} - table.unnamed
        self.suspects = sorted(set(self.numbers) - self.kept - plain - set(self.labels))
        for column in self.suspects:
            guess = _role_of_numbers(table, column, self.numbers[column])
            if guess and self._leave_out(column, guess.role) and not guess.is_sure:
                self.doubtful[column] = guess.role

    def _look_at_text(self, column: int, cells: Sequence[str]) -> None:
        table, is_category = self.table, column in self.categorical
        kind = "category" if is_category else _kind_of_text(table, cells, column in self.kept)
        is_unasked = not (column in self.kept or is_category or len(self.candidates) == 1)
        is_id = kind == "category" and are_ids(table.names[column], self._words(cells))
        if self.roles.are_for_a_detector and kind in ("category", "one value"):  # it watches a constant too
            name = table.names[column]
            kind = "free text" if is_unasked and _REMARKS_NAME.fullmatch(name) else "category"
            is_id = is_id or names_a_source(name) or names_a_period(name)
        if is_id and is_unasked:
            self.reasons[column] = f"{ID}; {table.option('keep', column)} to use it"
        elif kind == "category":
            self.categories[column], self.codes[column] = _encode(table, column, cells, asked=is_category)
        elif kind == "numbers" or column in self.kept:
            try:
                self.numbers[column] = np.array(table.parse(cells, self.batch.places, column))
            except TskEdgeError as error:
                options = f"{table.option('category', column)} or {table.option('drop', column)}"
                raise TskEdgeError(f"{error}; or use {options} for the column") from None
        elif kind == "free text":
            advice = f"free text; {table.option('category', column)} to use it"
            self.reasons[column] = ROW_INDEX if column in table.unnamed else advice
        else:
            self.reasons[column] = kind

    def _words(self, cells: Sequence[str]) -> set[str]:
        return {cell for cell in set(cells) if not self.table.numbers.is_missing(cell)}

    def _leave_out(self, column: int, role: str) -> bool:
        """Unless it is the last feature."""
        if len(self.numbers) + len(self.codes) - len(self.reasons.keys() & self.numbers.keys()) > 1:
            self.reasons[column] = f"{role}; {self.table.option('keep', column)} to use it"
        return column in self.reasons

    # Doubtful columns by what they do to the target.

    def _weigh(self, task: Task, y: Array, has_target: Array, in_doubt: Note) -> None:
        """The first of a file's columns without names stays an index."""
        table, features = self.table, self.features()

        def evidence_besides(column: int) -> Evidence:
            return Evidence([values[has_target] for other, values in features.items() if other != column], y, task)

        def ask(column: int, what: str, otherwise: str) -> None:
            self.remarks[column] = f"could be {what}"
            in_doubt(
                f"{table.source}: column {table.label(column)} predicts the target, and could be a measurement "
                f"or {what}; give {table.option('keep', column)} to use it, or {otherwise}"
            )

        for column, role in list(self.doubtful.items())[:_MOST_WEIGHED]:
            effect = evidence_besides(column).effect_of(self.numbers[column][has_target])
            if not effect.matters or (column == 0 and not table.has_header):
                continue
            if has_unit(table.names[column]) or not (effect.drifts or effect.sorts_the_target):
                self.remarks[column] = f"could be the {role}, but predicts the target"
                del self.reasons[column]
            elif role != ID and not (effect.sorts_the_target and effect.others_do_well):
                options = f"{table.option('time', column)} or {table.option('drop', column)}"
                ask(column, "only the rows' order", f"{options} to leave it out")
                del self.reasons[column]
        numbers = [column for column in self.suspects if column not in self.reasons] if table.has_header else []
        for column in [c for c in numbers if could_be_serials(table.names[c], self.numbers[c])][:_MOST_WEIGHED]:
            if names_a_source(table.names[column]):
                self._leave_out(column, ID)
            elif evidence_besides(column).matters_value_by_value(self.numbers[column][has_target]):
                ask(column, "a serial number", f"{table.option('group', column)} to hold its values out whole")

    def _without_counters(self, is_normal: Array) -> None:
        """No target can speak for a doubtful column, so it stays out."""
        files = self.table.origins(np.asarray(self.batch.places)[is_normal])[1]
        for column in sorted(self.numbers.keys() - self.kept - self.reasons.keys()):
            name, values = self.table.names[column], self.numbers[column][is_normal]
            guess = None if is_normal.all() else role_of_numbers(name, values)
            if role := guess.role if guess else role_without_target(name, values, files):
                self._leave_out(column, role)

    # The outcome.

    def _feature(self, column: int) -> Column:
        role = CATEGORY if column in self.categories else FEATURE
        asked = "keep" if column in self.kept else "category" if column in self.categorical else ""
        name, label = self.table.names[column], self.table.label(column)
        return Column(column, name, label, role, self.remarks.get(column, ""), asked)

    def _left_out(self, column: int, asked: str) -> Column:
        table, cells, values = self.table, self.batch.texts.get(column, []), self.numbers.get(column)
        name, kind = table.names[column], _kind_of_text(table, cells) if values is None else "numbers"
        if values is None and kind == "numbers":
            with suppress(TskEdgeError):  # a column that was left out may hold anything
                values = np.array(table.parse(cells, self.batch.places, column))
        if values is not None:
            guess, is_missing = _role_of_numbers(table, column, values), np.isnan(values)
            is_id = could_be_serials(name, values) or self.reasons.get(column, "").startswith(f"{ID};")
            role = guess.role if guess else ID if is_id else UNUSED
            if role != TIME and cells and (np.abs(values) > 2**53).any():  # long IDs would merge as floats
                values = np.array(cells, object)
        else:
            role = TIME if kind == "dates" else ID if are_ids(name, self._words(cells)) else UNUSED
            values, is_missing = np.array(cells, object), np.array([table.numbers.is_missing(cell) for cell in cells])
        values = from_rows_above(values, is_missing) if role == TIME else values
        require(
            asked != "group" or len(np.unique(values)) > 1,
            f"{table.option('group', column)}: column {table.label(column)} has only one value",
        )
        reason = table.option(asked, column) if asked else self.reasons[column]
        return Column(column, name, table.label(column), role, reason, asked, values)

    def dataset(self, task: Task, y: Array, has_target: Array, in_doubt: Note) -> Dataset:
        """y is of the rows that have a target. Where the data cannot tell, a column stays unless `in_doubt` raises."""
        table, batch = self.table, self.batch
        y_of_all = y[np.maximum(np.cumsum(has_target) - 1, 0)]
        if not task.is_supervised:
            self._without_counters(y_of_all != FAULT)
        elif not self.roles.are_samples:
            self._weigh(task, y, has_target, in_doubt)
        for column, reason in sorted(self.reasons.items()):
            self.note(f"Left out column {table.label(column)} ({reason})")
        features = self.features()
        besides = " besides the target" if self.targets else ""
        require(features, f"{table.source} has no column of numbers or categories{besides}")
        limits.enforce(len(features), limits.FEATURES, "features")
        others = {*self.dropped, *self.reasons} - {*table.default_targets, *self.given.values(), *self.labels}
        left_out = [self._left_out(column, "drop" if column in self.dropped else "") for column in others]
        left_out += [self._left_out(column, role) for role, column in self.given.items()]
        return Dataset(
            X=batch.numbers if list(features) == self.numeric else np.column_stack(list(features.values())),
            y=y_of_all,
            weights=np.ones(len(has_target)),
            has_target=has_target,
            places=np.asarray(batch.places),
            table=table,
            features=tuple(map(self._feature, features)),
            left_out=tuple(sorted(left_out, key=lambda column: column.place)),
            names=table.feature_names(list(features)),
            categories={new: self.categories[old] for new, old in enumerate(features) if old in self.categories},
            task=task,
            target_places=tuple(self.targets),
            markers=table.numbers.markers,
            independent=self.roles.independent,
        )
