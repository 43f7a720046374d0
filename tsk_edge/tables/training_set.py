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
from tsk_edge.tables.outliers import warn_of_outliers
from tsk_edge.tables.relations import LeftOut, Relations, given_relations, noticed_relations
from tsk_edge.tables.table import Batch, Expectation, ReadOptions, Table, names_among
from tsk_edge.tables.targets import NEVER_LABELS, TargetColumn, warn_of_lookalikes
from tsk_edge.wording import counted

_FEW_ROWS = 5
_NUMBER_WITH_UNIT = re.compile(r"[-+(<>~$£€ ]{0,3}\d[\d.,]{0,30} ?[^\d\s]{0,5}")


@dataclass(frozen=True)
class TrainingSet:
    X: Array  # raw units, with category codes, and NaN for missing cells
    y: Array
    task: str
    task_reason: str
    names: tuple[str, ...] | None
    categories: dict[int, Category]
    markers: tuple[float, ...]
    target_name: str | None
    relations: Relations
    left_out: tuple[int, ...]  # the places of the other columns, in a file without names


def _role_of_numbers(table: Table, column: int, values: Array) -> str | None:
    if column in table.unnamed and (values == np.round(values)).all():
        return ROW_INDEX
    return role_of_numbers(table.names[column], values)


def _from_rows_above(values: Array, is_missing: Array) -> Array:
    """A missing time is that of the row above or, at the top, of the first row that has one."""
    return values[np.maximum.accumulate(np.where(is_missing, is_missing.argmin(), np.arange(len(values))))]


def _left_out(table: Table, column: int, batch: Batch, values: Array | None, rows: Array) -> LeftOut:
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
    return LeftOut(name, label, role, (_from_rows_above(values, is_missing) if role == TIME else values)[rows])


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


def read_training_set(
    path: PathLike,
    target: str | None,
    options: ReadOptions,
    *,
    task: str | None = None,
    keep: Sequence[str] = (),
    category: Sequence[str] = (),
    allow_missing: bool = False,
    group: str | None = None,
    time: str | None = None,
) -> TrainingSet:
    with open_table(path, options, Expectation(names_among([target]), width=2)) as table:
        goal = table.default_target if target is None else table.find(target)
        if goal is None:
            raise TskEdgeError(f"say which column to predict with --target; {table.source} has {listing(table.names)}")
        kept, categorical = set(map(table.find, keep)), set(map(table.find, category))
        group_column, time_column = (None if name is None else table.find(name) for name in (group, time))
        given = {column for column in (group_column, time_column) if column is not None}
        require(goal not in given, "the target cannot be the column of --group or --time")
        dropped = {*map(table.find, options.drop), *((table.extras | given) - kept - categorical)} - {goal}
        candidates = [column for column in range(len(table.names)) if column not in dropped and column != goal]
        categorical |= table.categories
        numeric = [column for column in candidates if table.looks_numeric(column) and column not in categorical]
        text = sorted(set(candidates) - set(numeric))
        batch = join_batches(table.batches(numeric, [*text, *dropped, goal]), table)

    columns: dict[int, Array] = dict(zip(numeric, batch.numbers.T, strict=True))
    categories: dict[int, Category] = {}
    reasons: dict[int, str] = {}
    for column in text:
        cells = batch.texts[column]
        kind = "category" if column in categorical else _kind_of_text(table, cells)
        is_unasked = column not in kept | categorical and len(candidates) > 1
        if kind == "category" and is_unasked and are_ids(table.names[column], set(cells) - {""}):
            reasons[column] = f"{ID}; --keep to use it"
        elif kind == "category":
            categories[column], columns[column] = _encode(table, column, cells, asked=column in categorical)
        elif column in table.unnamed - kept and kind == "free text":
            reasons[column] = "row index"
        elif kind == "numbers" or column in kept:
            try:
                columns[column] = np.array(table.parse(cells, batch.places, column))
            except TskEdgeError as error:
                raise TskEdgeError(f"{error}; or use --category or --drop for the column") from None
        else:
            reasons[column] = "free text; --category to use it" if kind == "free text" else kind
    all_numbers = {column: values for column, values in columns.items() if column not in categories}
    for column in sorted(set(all_numbers) - kept):
        if len(columns) > 1 and (role := _role_of_numbers(table, column, columns[column])):
            reasons[column] = f"{role}; --keep to use it"
            del columns[column]
    for column, reason in sorted(reasons.items()):
        options.note(f"Left out column {table.label(column)} ({reason})")
    for column in sorted(set(columns) & set(table.units) - set(categories)):
        options.note(f"Column {table.label(column)} holds numbers in {quote(table.units[column])}")
    for column, words in categories.items():
        options.note(f"Column {table.label(column)} is a category: {listing(list(words.values()))}")
        warn_of_lookalikes(list(words.values()), "values", options.note)
    order = sorted(columns)
    require(order, f"{table.source} has no column of numbers or categories besides the target")
    limits.enforce(len(order), limits.FEATURES, "features")

    answers = TargetColumn(table, goal, batch.texts[goal], batch.places)
    if goal == 0 and table.could_be_transposed and len(set(answers.cells)) == len(answers.cells) > _FEW_ROWS:
        raise table.misread(f"{table.source}: the target, column {table.label(goal)}, has another word in every row")
    answers.report_missing(options.note)
    task, reason = answers.guess_task() if task is None else (task, "as asked")
    y = answers.values() if task == "regression" else answers.labels(options.note)
    X = np.stack([columns[column][answers.present] for column in order], axis=1)
    measured = {column: X[:, place] for place, column in enumerate(order) if column not in categories}
    warn_of_outliers(table, measured | ({goal: y} if task == "regression" else {}), answers.places, options.note)
    holes = np.isnan(X)
    if holes.any() and not allow_missing:
        row, place = np.unravel_index(holes.argmax(), holes.shape)
        problem = f"the value is missing ({holes.sum():,} in all); fill it in, --impute median or --drop the column"
        raise table.error_at(answers.places[row], order[place], problem)
    if holes.any():
        options.note(f"Filled in {counted(int(holes.sum()), 'missing cell')}")
    by_place = {place: categories[column] for place, column in enumerate(order) if column in categories}
    aside = {
        c: _left_out(table, c, batch, all_numbers.get(c), answers.present)
        for c in sorted(given or {*dropped, *reasons} - {table.default_target})
    }
    if given:
        relations = given_relations(aside, group_column, time_column)
    else:
        relations = noticed_relations(list(aside.values()), y if task == "classification" else None)
    target_name = table.names[goal] if table.has_header or goal in table.extras else None
    feature_names = _feature_names(table, order)
    left_out = () if table.has_header else tuple(sorted(set(range(len(table.names))) - {*order, *table.extras}))
    return TrainingSet(
        X, y, task, reason, feature_names, by_place, table.numbers.markers, target_name, relations, left_out
    )


def _feature_names(table: Table, columns: list[int]) -> tuple[str, ...] | None:
    if not table.has_header:
        return None
    seen = set()
    for column in columns:
        name = table.names[column]
        require(
            name,
            f"{table.source}: column {column + 1} has no name; give it one, or leave it out with --drop {column + 1}",
        )
        if name in seen:
            raise table.misread(
                f"{table.source}: more than one column is named {quote(name)}; rename one, or --drop {column + 1}"
            )
        seen.add(name)
    return tuple(table.names[column] for column in columns)
