"""Decides what each column of a training table is: a number, a category, the target, or not a feature."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.files import PathLike
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.categories import FEW_WORDS, Category, assign_codes
from tsk_edge.rulebase.values import category_codes
from tsk_edge.tables import open_table
from tsk_edge.tables.bookkeeping import (
    ID,
    ROW_INDEX,
    TIME,
    Guess,
    are_ids,
    could_be_serials,
    has_unit,
    names_a_source,
    role_of_numbers,
)
from tsk_edge.tables.cells import is_date, is_number
from tsk_edge.tables.evidence import Evidence
from tsk_edge.tables.model_input import join_batches
from tsk_edge.tables.relations import LeftOut
from tsk_edge.tables.table import BadRows, Batch, Expectation, ReadOptions, Table, names_among
from tsk_edge.tables.targets import NEVER_LABELS, TargetColumn, Truth, truth_of, warn_of_lookalikes

_FEW_ROWS, _MOST_WEIGHED = 5, 20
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
    are_samples: bool = False  # rows follow one another in time, so whatever counts them is a clock


@dataclass(frozen=True)
class SortedTable:
    """A whole table, with its columns sorted by their roles. They go by their places in the table."""

    table: Table
    places: Array  # each row's line
    features: dict[int, Array]  # in order; category codes, and NaN for missing cells
    categories: dict[int, Category]
    aside: dict[int, LeftOut]
    group: int | None
    time: int | None
    goals: list[int]
    truth: Truth
    kept: frozenset[int]  # the features that the user asked for
    n_bad_rows: int  # that were left out; in samples they stay, with no values
    source: int | None = None  # the column that the rows were sorted by

    @property
    def target_names(self) -> list[str] | None:
        is_named = self.table.has_header or self.goals[0] in self.table.extras
        return [self.table.names[goal] for goal in self.goals] if is_named else None

    def in_order(self, rows: Array) -> "SortedTable":
        truth, place_in_y = self.truth, np.cumsum(self.truth.present) - 1
        return replace(
            self,
            places=self.places[rows],
            features={column: values[rows] for column, values in self.features.items()},
            aside={column: other._replace(values=other.values[rows]) for column, other in self.aside.items()},
            truth=replace(truth, y=truth.y[place_in_y[rows][truth.present[rows]]], present=truth.present[rows]),
        )

    def without_feature(self, column: int, role: str) -> "SortedTable":
        other = LeftOut(self.table.names[column], self.table.label(column), role, self.features[column])
        features = {place: values for place, values in self.features.items() if place != column}
        categories = {place: words for place, words in self.categories.items() if place != column}
        return replace(self, features=features, categories=categories, aside=self.aside | {column: other})


def _role_of_numbers(table: Table, column: int, values: Array) -> Guess | None:
    if column in table.unnamed and (values == np.round(values)).all():
        return Guess(ROW_INDEX, is_sure=True)
    return role_of_numbers(table.names[column], values)


def _from_rows_above(values: Array, is_missing: Array) -> Array:
    """A missing time is that of the row above or, at the top, of the first row that has one."""
    return values[np.maximum.accumulate(np.where(is_missing, is_missing.argmin(), np.arange(len(values))))]


def _left_out(table: Table, column: int, batch: Batch, values: Array | None) -> LeftOut:
    """`values` are the column's numbers, if it was read as such."""
    name, label, cells = table.names[column], table.label(column), batch.texts.get(column, [])
    kind = _kind_of_text(table, cells) if values is None else "numbers"
    if values is None and kind == "numbers":
        with suppress(TskEdgeError):  # a column that was left out may hold anything
            values = np.array(table.parse(cells, batch.places, column))
    if values is not None:
        guess, is_missing = _role_of_numbers(table, column, values), np.isnan(values)
        role = guess.role if guess else ID if could_be_serials(name, values) else None
        if role != TIME and cells and (np.abs(values) > 2**53).any():  # long IDs would merge as floats
            values = np.array(cells, object)
    else:
        role = TIME if kind == "dates" else ID if are_ids(name, set(cells) - {""}) else None
        values, is_missing = np.array(cells, object), np.array([table.numbers.is_missing(cell) for cell in cells])
    return LeftOut(name, label, role, _from_rows_above(values, is_missing) if role == TIME else values)


def _kind_of_text(table: Table, cells: Sequence[str]) -> str:
    """Where in doubt a column counts as numbers, so that a stray word is an error and never costs the column."""
    counts = Counter(cell for cell in cells if not table.numbers.is_missing(cell))

    def mostly(holds: Callable[[str], object]) -> bool:
        matching = [count for cell, count in counts.items() if holds(cell)]
        return 2 * len(matching) > len(counts) or 2 * sum(matching) >= counts.total()

    if not counts:
        return "empty"
    if mostly(is_number):
        return "numbers"
    if mostly(is_date):
        return "dates"
    if len(counts) <= min(FEW_WORDS, max(2, counts.total() / 2)):
        return "category" if len(counts) > 1 else "one value"
    return "numbers" if mostly(_NUMBER_WITH_UNIT.fullmatch) else "free text"


def _encode(table: Table, column: int, cells: Sequence[str], asked: bool) -> tuple[Category, Array]:
    """In a column that the user calls a category, "NA" is a word like any other."""
    missing = NEVER_LABELS | table.numbers.user_words if asked else table.numbers.missing_words
    words = [None if cell.casefold() in missing else unicodedata.normalize("NFC", cell) for cell in cells]
    distinct = set(filter(None, words))
    require(distinct, f"{table.source}: column {table.label(column)} has no values")
    limits.enforce(len(distinct), limits.CATEGORY_VALUES, f"values in the category {table.label(column)}")
    category = assign_codes(distinct)
    return category, category_codes(words, category, "")


class _Sorting:
    """The columns that could be features, on their way to being features or left out."""

    def __init__(self, table: Table, batch: Batch, numeric: list[int], kept: set[int], categorical: set[int]) -> None:
        self.table, self.batch, self.kept, self.categorical = table, batch, kept, categorical
        self.numbers: dict[int, Array] = dict(zip(numeric, batch.numbers.T, strict=True))
        self.codes: dict[int, Array] = {}
        self.categories: dict[int, Category] = {}
        self.reasons: dict[int, str] = {}  # why a column is left out

    def sort_text(self, column: int, is_alone: bool) -> None:
        table, cells, is_category = self.table, self.batch.texts[column], column in self.categorical
        kind = "category" if is_category else _kind_of_text(table, cells)
        is_unasked = not (column in self.kept or is_category or is_alone)
        if kind == "category" and is_unasked and are_ids(table.names[column], set(cells) - {""}):
            self.reasons[column] = f"{ID}; --keep to use it"
        elif kind == "category":
            self.categories[column], self.codes[column] = _encode(table, column, cells, asked=is_category)
        elif column in table.unnamed - self.kept and kind == "free text":
            self.reasons[column] = "row index"
        elif kind == "numbers" or column in self.kept:
            try:
                self.numbers[column] = np.array(table.parse(cells, self.batch.places, column))
            except TskEdgeError as error:
                raise TskEdgeError(f"{error}; or use --category or --drop for the column") from None
        else:
            self.reasons[column] = "free text; --category to use it" if kind == "free text" else kind

    def _leave_out(self, column: int, role: str) -> None:
        if len(self.numbers) + len(self.codes) - len(self.reasons.keys() & self.numbers.keys()) > 1:
            self.reasons[column] = f"{role}; --keep to use it"

    def features(self) -> dict[int, Array]:
        return {c: values for c, values in sorted((self.numbers | self.codes).items()) if c not in self.reasons}

    def sort_numbers(self) -> dict[int, str]:
        """Leaves out those that seem only to keep the books. Returns the roles that their values alone suggest."""
        doubtful: dict[int, str] = {}
        for column in sorted(set(self.numbers) - self.kept):
            if guess := _role_of_numbers(self.table, column, self.numbers[column]):
                self._leave_out(column, guess.role)
                doubtful |= {column: guess.role} if column in self.reasons and not guess.is_sure else {}
        return doubtful

    def _doubt(self, column: int, what: str, otherwise: str) -> TskEdgeError:
        return TskEdgeError(
            f"{self.table.source}: column {self.table.label(column)} predicts the target, and could be a measurement "
            f"or {what}; give --keep to use it, or {otherwise}"
        )

    def weigh(self, doubtful: dict[int, str], truth: Truth, note: Callable[[str], None]) -> None:
        """By what they do to the target. The first of a file's columns without names stays an index."""
        table, features = self.table, self.features()

        def evidence_besides(column: int) -> Evidence:
            others = [values[truth.present] for other, values in features.items() if other != column]
            return Evidence(others, truth.y, truth.task == "classification")

        for column, role in list(doubtful.items())[:_MOST_WEIGHED]:
            effect = evidence_besides(column).effect_of(self.numbers[column][truth.present])
            if not effect.matters or (column == 0 and not table.has_header):
                continue
            if has_unit(table.names[column]) or not (effect.drifts or effect.sorts_the_target):
                del self.reasons[column]
                note(f"Column {table.label(column)} could be the {role}, but predicts the target; --drop leaves it out")
            elif role != ID and not (effect.sorts_the_target and effect.others_do_well):
                raise self._doubt(column, "only the rows' order", "--time or --drop to leave it out")
        numbers = sorted(set(self.numbers) - set(self.reasons) - self.kept) if table.has_header else []
        for column in [c for c in numbers if could_be_serials(table.names[c], self.numbers[c])][:_MOST_WEIGHED]:
            if names_a_source(table.names[column]):
                self._leave_out(column, ID)
            elif evidence_besides(column).matters_value_by_value(self.numbers[column][truth.present]):
                raise self._doubt(column, "a serial number", "--group to hold its values out whole")

    def report(self, note: Callable[[str], None]) -> None:
        table = self.table
        for column, reason in sorted(self.reasons.items()):
            note(f"Left out column {table.label(column)} ({reason})")
        for column in sorted(set(self.numbers) & set(table.units) - set(self.reasons)):
            note(f"Column {table.label(column)} holds numbers in {quote(table.units[column])}")
        for column, words in self.categories.items():
            note(f"Column {table.label(column)} is a category: {listing(list(words.values()))}")
            warn_of_lookalikes(list(words.values()), "values", note)


def _truth(
    table: Table, batch: Batch, goals: list[int], task: str | None, features: list[Array], note: Callable[[str], None]
) -> Truth:
    targets = [TargetColumn(table, goal, batch.texts[goal], batch.places) for goal in goals]
    cells = targets[0].cells
    if goals == [0] and table.could_be_transposed and len(set(cells)) == len(cells) > _FEW_ROWS:
        raise table.misread(f"{table.source}: the target, column {table.label(0)}, has another word in every row")
    return truth_of(targets, task, features, note)


def _without_bad_rows(
    batches: Iterator[Batch], table: Table, goals: list[int], bad_rows: BadRows, are_samples: bool
) -> Iterator[Batch]:
    """A line that is cut short in its last cell can have the right number of them, and a target that is no number."""
    for batch in batches:
        for goal in filter(table.looks_numeric, goals):
            table.parse(batch.texts[goal], batch.places, goal, batch.problems)
        bad_rows.see(batch)
        yield batch.with_bad_rows_blank() if are_samples else batch.take(batch.is_good)


def read_sorted(path: PathLike, roles: Roles, options: ReadOptions) -> SortedTable:
    with open_table(path, options, Expectation(names_among(roles.targets), width=2)) as table:
        goals = list(map(table.find, roles.targets) if roles.targets else table.default_targets)
        require(goals, f"say which column to predict with --target; {table.source} has {listing(table.names)}")
        require(len(set(goals)) == len(goals), "--target names one column twice")
        kept, categorical = set(map(table.find, roles.keep)), set(map(table.find, roles.category))
        group, time = (None if name is None else table.find(name) for name in (roles.group, roles.time))
        given = {column for column in (group, time) if column is not None}
        require(given.isdisjoint(goals), "the target cannot be the column of --group or --time")
        require(
            kept.isdisjoint(goals),
            "--keep names the target, which cannot be a feature, nor can its earlier values; if the device will have "
            "those, add them as a column of their own, shifted down by a row",
        )
        dropped = {*map(table.find, options.drop), *((table.extras | given) - kept - categorical)} - set(goals)
        candidates = sorted(set(range(len(table.names))) - dropped - set(goals))
        categorical |= table.categories
        numeric = [column for column in candidates if table.looks_numeric(column) and column not in categorical]
        text = sorted(set(candidates) - set(numeric))
        bad_rows, batches = BadRows(options.note), table.batches(numeric, [*text, *dropped, *goals])
        if options.flag_bad_rows:
            batches = _without_bad_rows(batches, table, goals, bad_rows, roles.are_samples)
        batch = join_batches(batches, table, "; --flag-bad-rows leaves such rows out")
    bad_rows.finish("left out")

    if extras := [table.names[c] for c in sorted(table.extras & dropped - given - set(table.default_targets))]:
        options.note(f"left out {listing(extras)}: the file sets that apart from the features; --keep takes it in")

    sorting = _Sorting(table, batch, numeric, kept, categorical)
    for column in text:
        sorting.sort_text(column, is_alone=len(candidates) == 1)
    doubtful = sorting.sort_numbers()
    truth = _truth(table, batch, goals, roles.task, list(sorting.features().values()), options.note)
    if not roles.are_samples:
        sorting.weigh(doubtful, truth, options.note)
    features = sorting.features()
    sorting.report(options.note)
    require(features, f"{table.source} has no column of numbers or categories besides the target")
    limits.enforce(len(features), limits.FEATURES, "features")
    others = sorted({*dropped, *sorting.reasons} - set(table.default_targets) | given)
    aside = {column: _left_out(table, column, batch, sorting.numbers.get(column)) for column in others}
    aside = {column: other._replace(is_dropped=column in dropped - given) for column, other in aside.items()}
    places, categories = np.asarray(batch.places), sorting.categories
    return SortedTable(
        table, places, features, categories, aside, group, time, goals, truth, frozenset(kept), bad_rows.count
    )
