"""What `fit` is given, as a dataset. A DataFrame's columns get their roles as a file's do."""

import math
import re
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from tsk_edge import limits
from tsk_edge.data.cells import Numbers
from tsk_edge.data.columns import FEATURE
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.roles import RoleFinder, Roles
from tsk_edge.data.table import Batch, Table
from tsk_edge.data.tasks import Task
from tsk_edge.errors import TskEdgeError, quote, require, suggest
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.rows import as_array
from tsk_edge.rulebase.values import CellError, is_absent

AS_NUMBERS = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}  # `check_cells` names a bad cell
ROLES = "keep", "category", "drop", "group", "time"  # that users can give; each is an option of `tsk-edge train`
_NUMBER_TYPE = re.compile(r"(float|u?int)\d|double|sparse")  # as pandas and Polars name them
_CATEGORY_TYPES = "categor", "enum", "dictionary"
_ABSENT = "<NA>"
_FRONT_ENDS: dict[int, FrontEnd] = {}  # by the id of the features that each has made


def remember_front_end(features: Any, front_end: FrontEnd) -> None:
    """A flash budget must count the front end, and a Pipeline hands its next step nothing but the features."""
    _FRONT_ENDS[id(features)] = front_end
    weakref.finalize(features, _FRONT_ENDS.pop, id(features), None)


def front_end_of(features: Any) -> FrontEnd | None:
    return _FRONT_ENDS.get(id(features))


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def dense(X: Any) -> Any:
    """OneHotEncoder gives a sparse matrix unless it is told otherwise."""
    if not issparse(X):
        return X
    limits.enforce(8 * math.prod(X.shape), limits.TABLE_BYTES, "bytes in the sparse matrix once it is dense")
    return X.toarray()


class Selection(NamedTuple):
    """What `fit` did to a DataFrame's columns to get its features, so that new rows get the same."""

    is_used: Array | None = None  # for each column, if any was left out
    numbers_as_text: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: Dataset) -> "Selection":
        is_used = np.isin(np.arange(len(data.table.names)), [column.place for column in data.features])
        as_text = [c.name for c in data.features if c.role == FEATURE and not data.table.looks_numeric(c.place)]
        return cls(is_used if data.left_out else None, tuple(as_text))

    def apply(self, X: Any) -> Any:
        """Spare columns with names can stay, as a model ignores them."""
        if is_frame(X):
            for name in self.numbers_as_text:
                with suppress(AttributeError, KeyError, TypeError, ValueError):  # reading the rows names the fault
                    X = X.assign(**{name: X[name].map(float, na_action="ignore")})
        elif self.is_used is not None and (rows := as_array(dense(X))).shape[-1:] == self.is_used.shape:
            return rows[..., self.is_used]
        return X


class FrameTable(Table):
    """A DataFrame of pandas or Polars, or a matrix. Only None, NaN and the like are missing: "?" is a word."""

    source = "X"

    def __init__(self, X: Any) -> None:
        self.X, self.numbers = X, Numbers()
        self.numbers.missing_words = frozenset({_ABSENT.casefold(), "nan", "nat"})
        self.has_header = is_frame(X) and all(isinstance(name, str) for name in X.columns)
        self.names = list(map(str, X.columns)) if is_frame(X) else []
        self._places = {name: column for column, name in enumerate(self.names)}
        self._types = [str(dtype).lower() for dtype in X.dtypes] if is_frame(X) else []
        self.categories = frozenset(c for c, name in enumerate(self._types) if name.startswith(_CATEGORY_TYPES))

    @property
    def holds_only_numbers(self) -> bool:
        return all(map(_NUMBER_TYPE.match, self._types))

    def looks_numeric(self, column: int) -> bool:
        return bool(_NUMBER_TYPE.match(self._types[column]))

    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        cells, n_rows = getattr(self.X, "iloc", self.X), len(self.X)
        numbers = check_array(cells[:, list(numeric)], **AS_NUMBERS) if numeric else np.empty((n_rows, 0))
        texts = {c: [_ABSENT if is_absent(cell) else str(cell) for cell in cells[:, c].to_list()] for c in text}
        yield Batch(numbers, texts, range(n_rows))

    def find(self, name: str) -> int:
        if name not in self._places:
            raise TskEdgeError(f"roles: X has no column {quote(name)}; {suggest(name, self.names)}")
        return self._places[name]

    def option(self, name: str, column: int) -> str:
        return f"roles={{{quote(self.names[column])}: {name!r}}}"

    def missing_words(self, in_labels: bool) -> frozenset[str]:
        return frozenset({_ABSENT.casefold()})

    def feature_names(self, columns: Sequence[int]) -> tuple[str, ...] | None:
        return tuple(self.names[column] for column in columns) if self.has_header else None

    def number(self, cell: str, column: int) -> float:
        try:
            return np.nan if cell == _ABSENT else float(cell)
        except ValueError:
            raise TskEdgeError(f"{quote(cell)} is not a number") from None

    def error_at(self, place: int, column: int, problem: object) -> TskEdgeError:
        return CellError(place, self.names[column], str(problem))


def matrix_dataset(X: Array, y: Array, task: Task, table: FrameTable) -> Dataset:
    """Every column is a feature. X holds the table's numbers."""
    n_rows, names = len(X), table.feature_names(range(X.shape[1]))
    return Dataset(X, y, np.ones(n_rows), np.ones(n_rows, bool), np.arange(n_rows), table, (), (), names, {}, task)


def frame_dataset(table: FrameTable, y: Array, task: Task, roles: Mapping[str, str]) -> Dataset:
    notes: list[str] = []
    named: dict[str, list[str]] = {role: [] for role in ROLES}
    for name, role in roles.items():
        named[role].append(name)
    require(len(named["group"]) < 2 and len(named["time"]) < 2, "roles can name only one group and one time")
    group, time = (next(iter(named[role]), None) for role in ("group", "time"))
    given = Roles(keep=named["keep"], category=named["category"], group=group, time=time, task=task.name)
    finder = RoleFinder(table, given, named["drop"], (), notes.append)
    with np.errstate(invalid="ignore", over="ignore"):  # an infinite value is named later
        finder.look_at(next(table.batches(finder.numeric, finder.text)))
        data = finder.dataset(task, y, np.ones(len(y), bool), lambda doubt: notes.append(f"{doubt}. It is used"))
    for column in finder.labels[:1] if not data.is_fault.any() else []:
        if len(set(finder.batch.texts[column])) > 1:
            notes.append(f"All rows are taken for normal, whatever column {table.label(column)} says; give faults=")
    return replace(data, notes=tuple(notes))


class _Heading(Table):
    """What is known of a table's columns once it has been read."""

    def __init__(self, table: Table) -> None:
        self.source, self.names, self.has_header = table.source, table.names, table.has_header
        self.extras = table.extras

    def looks_numeric(self, column: int) -> bool:
        raise NotImplementedError

    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        raise NotImplementedError


def without_rows_of_table(data: Dataset) -> Dataset:
    """For sending to another process. The table may be an open file, or hold all rows once more."""
    return replace(data, table=_Heading(data.table), settled_scheme=data.scheme)
