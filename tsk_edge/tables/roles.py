"""Decides what each column of a training table is: a number, a category, the target, or not a feature."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.files import PathLike
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.categories import FEW_WORDS, Category, assign_codes
from tsk_edge.rulebase.values import category_codes
from tsk_edge.tables import open_table
from tsk_edge.tables.bookkeeping import ID, ROW_INDEX, TIME, are_ids, role_of_numbers
from tsk_edge.tables.cells import is_date, is_number
from tsk_edge.tables.model_input import join_batches
from tsk_edge.tables.relations import LeftOut
from tsk_edge.tables.table import Batch, Expectation, ReadOptions, Table, names_among
from tsk_edge.tables.targets import NEVER_LABELS, TargetColumn, Truth, truth_of, warn_of_lookalikes

_FEW_ROWS = 5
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

    @property
    def target_names(self) -> list[str] | None:
        is_named = self.table.has_header or self.goals[0] in self.table.extras
        return [self.table.names[goal] for goal in self.goals] if is_named else None


def _role_of_numbers(table: Table, column: int, values: Array) -> str | None:
    if column in table.unnamed and (values == np.round(values)).all():
        return ROW_INDEX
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
        role, is_missing = _role_of_numbers(table, column, values), np.isnan(values)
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

    def features(self) -> dict[int, Array]:
        """Without the numbers that only keep the books."""
        columns = dict(sorted((self.numbers | self.codes).items()))
        for column in sorted(set(self.numbers) - self.kept):
            if len(columns) > 1 and (role := _role_of_numbers(self.table, column, columns[column])):
                self.reasons[column] = f"{role}; --keep to use it"
                del columns[column]
        return columns

    def report(self, note: Callable[[str], None]) -> None:
        table = self.table
        for column, reason in sorted(self.reasons.items()):
            note(f"Left out column {table.label(column)} ({reason})")
        for column in sorted(set(self.numbers) & set(table.units) - set(self.reasons)):
            note(f"Column {table.label(column)} holds numbers in {quote(table.units[column])}")
        for column, words in self.categories.items():
            note(f"Column {table.label(column)} is a category: {listing(list(words.values()))}")
            warn_of_lookalikes(list(words.values()), "values", note)


def _truth(table: Table, batch: Batch, goals: list[int], task: str | None, note: Callable[[str], None]) -> Truth:
    targets = [TargetColumn(table, goal, batch.texts[goal], batch.places) for goal in goals]
    cells = targets[0].cells
    if goals == [0] and table.could_be_transposed and len(set(cells)) == len(cells) > _FEW_ROWS:
        raise table.misread(f"{table.source}: the target, column {table.label(0)}, has another word in every row")
    return truth_of(targets, task, note)


def read_sorted(path: PathLike, roles: Roles, options: ReadOptions) -> SortedTable:
    with open_table(path, options, Expectation(names_among(roles.targets), width=2)) as table:
        goals = list(map(table.find, roles.targets) if roles.targets else table.default_targets)
        require(goals, f"say which column to predict with --target; {table.source} has {listing(table.names)}")
        require(len(set(goals)) == len(goals), "--target names one column twice")
        kept, categorical = set(map(table.find, roles.keep)), set(map(table.find, roles.category))
        group, time = (None if name is None else table.find(name) for name in (roles.group, roles.time))
        given = {column for column in (group, time) if column is not None}
        require(given.isdisjoint(goals), "the target cannot be the column of --group or --time")
        dropped = {*map(table.find, options.drop), *((table.extras | given) - kept - categorical)} - set(goals)
        candidates = sorted(set(range(len(table.names))) - dropped - set(goals))
        categorical |= table.categories
        numeric = [column for column in candidates if table.looks_numeric(column) and column not in categorical]
        text = sorted(set(candidates) - set(numeric))
        batch = join_batches(table.batches(numeric, [*text, *dropped, *goals]), table)

    sorting = _Sorting(table, batch, numeric, kept, categorical)
    for column in text:
        sorting.sort_text(column, is_alone=len(candidates) == 1)
    features = sorting.features()
    sorting.report(options.note)
    require(features, f"{table.source} has no column of numbers or categories besides the target")
    limits.enforce(len(features), limits.FEATURES, "features")
    others = sorted({*dropped, *sorting.reasons} - set(table.default_targets) | given)
    aside = {column: _left_out(table, column, batch, sorting.numbers.get(column)) for column in others}
    aside = {column: other._replace(is_dropped=column in dropped - given) for column, other in aside.items()}
    truth = _truth(table, batch, goals, roles.task, options.note)
    return SortedTable(table, np.asarray(batch.places), features, sorting.categories, aside, group, time, goals, truth)
