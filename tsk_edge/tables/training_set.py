"""A table's rows as training takes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tsk_edge.errors import quote, require
from tsk_edge.files import PathLike
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.categories import Category
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.tables.outliers import warn_of_outliers
from tsk_edge.tables.relations import Relations, given_relations, noticed_relations
from tsk_edge.tables.roles import Roles, SortedTable, read_sorted
from tsk_edge.tables.table import ReadOptions, Table
from tsk_edge.tables.targets import report_missing
from tsk_edge.wording import counted


@dataclass(frozen=True)
class TrainingSet:
    X: Array  # raw units, with category codes, and NaN for missing cells
    y: Array
    task: str
    task_reason: str
    names: tuple[str, ...] | None
    categories: dict[int, Category]
    markers: tuple[float, ...]
    target_names: list[str] | None
    relations: Relations
    left_out: tuple[int, ...]  # the places of the other columns, in a file without names
    starts: Array | None = None  # where rows are windows: each one's first sample
    front_end: FrontEnd | None = None  # that made the columns of X
    omissions: dict[str, int] = field(default_factory=dict)  # what no figure covers, to be shown beside the quality


def relations_of(whole: SortedTable, rows: Array, y: Array) -> Relations:
    aside = {column: other._replace(values=other.values[rows]) for column, other in whole.aside.items()}
    if whole.group is not None or whole.time is not None:
        return given_relations(aside, whole.group, whole.time)
    return noticed_relations(list(aside.values()), y if whole.truth.task == "classification" else None)


def left_out_of(table: Table, columns: Sequence[int]) -> tuple[int, ...]:
    return () if table.has_header else tuple(sorted(set(range(len(table.names))) - {*columns, *table.extras}))


def training_set_of(whole: SortedTable, allow_missing: bool, note: Callable[[str], None]) -> TrainingSet:
    table, truth, order = whole.table, whole.truth, list(whole.features)
    report_missing(truth.present, note)
    X = np.stack([values[truth.present] for values in whole.features.values()], axis=1)
    places = whole.places[truth.present].tolist()
    warn_of_outliers(whole, note)
    holes = np.isnan(X)
    if holes.any() and not allow_missing:
        row, place = np.unravel_index(holes.argmax(), holes.shape)
        remedy = "fill it in, --impute median or --drop the column"
        raise table.error_at(places[row], order[place], f"the value is missing ({holes.sum():,} in all); {remedy}")
    if holes.any():
        note(f"Filled in {counted(int(holes.sum()), 'missing cell')}")
    return TrainingSet(
        X,
        truth.y,
        truth.task,
        truth.task_reason,
        feature_names(table, order),
        {place: whole.categories[column] for place, column in enumerate(order) if column in whole.categories},
        table.numbers.markers,
        whole.target_names,
        relations_of(whole, truth.present, truth.y),
        left_out_of(table, order),
        omissions={"bad_rows": whole.n_bad_rows, "rows_without_target": int((~truth.present).sum())},
    )


def read_training_set(path: PathLike, roles: Roles, options: ReadOptions, allow_missing: bool = False) -> TrainingSet:
    return training_set_of(read_sorted(path, roles, options), allow_missing, options.note)


def feature_names(table: Table, columns: list[int]) -> tuple[str, ...] | None:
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
