"""What text files and array files have in common once they are open."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tsk_edge.data.cells import Numbers
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import match_columns, name_key
from tsk_edge.wording import counted

UNREADABLE = "\ufffd"  # stands for each cell of a line that cannot be split into the table's columns
NEVER_LABELS = frozenset({"", "?", "nan", "#n/a", "<na>"})  # among labels, "NA" and "null" are words like any other
_MOST_NAMED = 5
Note = Callable[[str], None]  # tells the user


@dataclass(frozen=True)
class ReadOptions:
    """What the user may settle. None leaves it to the reader."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    row_names: bool | None = None
    skip: int = 0
    sheet: str | None = None
    transpose: bool = False
    flag_bad_rows: bool = False  # the caller goes on after one, so noise on a line must not end the reading
    missing: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    names: str | None = None  # the pattern that finds labels and groups in recordings' paths
    normal: tuple[str, ...] = ()  # for a detector: the labels that are no faults
    faults: tuple[str, ...] = ()  # and more paths, which hold only faults
    layouts: dict[tuple[str, ...], Any] | None = None  # of the text files so far, where many are read
    note: Note = lambda message: None  # told about whatever is left out


@dataclass(frozen=True)
class Expectation:
    """What the caller knows, which helps to find the header and to start on a stream at its first row."""

    names: tuple[str, ...] = ()
    width: int = 1
    has_numbers: bool = True
    is_for_a_model: bool = False
    is_live: bool = False  # each line is wanted as soon as it has arrived


def names_among(columns: Iterable[str | None]) -> tuple[str, ...]:
    """Those that are surely names, and not numbers, of columns."""
    named = (column for column in columns if column and not column.removeprefix("number:").isdecimal())
    return tuple(column.removeprefix("name:") for column in named)


@dataclass(frozen=True)
class Batch:
    numbers: Array  # rows x the number columns asked for, with NaN for missing cells
    texts: dict[int, list[str]]
    places: Sequence[int]  # each row's line in a text file, or its number in an array
    problems: dict[int, str] = field(default_factory=dict)  # by row, from 0: why its values must not be used

    def checked(self, advice: str = "") -> "Batch":
        if self.problems:
            problem = self.problems[min(self.problems)]
            raise TskEdgeError(problem if "--decimal" in problem else problem + advice)  # such a row is not bad
        return self

    def with_bad_rows_blank(self) -> "Batch":
        """A bad sample stays in its place, so that no window spans it."""
        is_good = self.is_good
        texts = {c: np.where(is_good, np.array(cells, object), "").tolist() for c, cells in self.texts.items()}
        return Batch(np.where(is_good[:, None], self.numbers, np.nan), texts, self.places)

    def take(self, kept: Array) -> "Batch":
        """The rows of a mask, or these rows in this order."""
        rows = np.arange(len(self.places))[kept].tolist()
        texts = {column: [cells[row] for row in rows] for column, cells in self.texts.items()}
        problems = {new: self.problems[row] for new, row in enumerate(rows) if row in self.problems}
        return Batch(self.numbers[rows], texts, [self.places[row] for row in rows], problems)

    def between(self, start: int, stop: int) -> "Batch":
        """For a run of good rows."""
        texts = {column: cells[start:stop] for column, cells in self.texts.items()}
        return Batch(self.numbers[start:stop], texts, self.places[start:stop])

    @property
    def is_good(self) -> Array:
        good = np.ones(len(self.places), bool)
        good[list(self.problems)] = False
        return good


class BadRows:
    """Names the first few rows that have no answer, and counts them all."""

    def __init__(self, note: Note) -> None:
        self.count, self._note = 0, note

    def see(self, batch: Batch) -> None:
        for row in sorted(batch.problems)[: max(0, _MOST_NAMED - self.count)]:
            self._note(f"Warning: {batch.problems[row]}")
        self.count += len(batch.problems)

    def finish(self, fate: str) -> None:
        if self.count:
            self._note(f"Warning: {fate} {counted(self.count, 'bad row')} in all")


class Table(ABC):
    source: str
    names: list[str]  # x1, x2, ... without a header
    has_header: bool
    numbers: Numbers
    own_numbers: Mapping[int, Numbers] = {}  # of the columns that have a decimal mark of their own
    why_no_header = ""
    place_word, column_word = "line", "column"
    categories: frozenset[int] = frozenset()  # the columns that the file declares to be such
    share_read: Callable[[], float] | None = None  # of the file, where that is known
    default_targets: tuple[int, ...] = ()
    units: Mapping[int, str] = {}  # of the columns whose every number is followed by one
    could_be_transposed = False
    is_live = False  # its lines come as they are made, and only once
    extras: frozenset[int] = frozenset()  # no features, as the file says: an index, or arrays beside X in an .npz
    rate: float | None = None  # samples in a second, where the file states that
    # Of a table that is joined from several files. The last two are there once it has been read.
    file_column: int | None = None
    group_column: int | None = None
    omissions: Mapping[str, int] = {}
    left_out: Mapping[str, str] = {}  # the cause, by the file's name

    @abstractmethod
    def looks_numeric(self, column: int) -> bool:
        """Judged by the first rows."""

    @abstractmethod
    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        """All rows, once, as they become available. Bad rows are among them, with their problems."""

    @cached_property
    def unnamed(self) -> frozenset[int]:
        """Index columns as R and pandas write them, and what trailing separators leave."""
        return frozenset(c for c, name in enumerate(self.names) if not name or name.startswith("Unnamed: "))

    def find(self, name: str) -> int:
        """A column by its name, or by its number from 1. "name:" or "number:" in front says which."""
        way, _, rest = name.partition(":")
        if way not in ("name", "number") or name in self.names:
            way, rest = "", name
        if way != "name" and rest.isdecimal() and len(rest) < 9 and 1 <= int(rest) <= len(self.names):
            named = [column for column, other in enumerate(self.names) if not way and name_key(other) == rest]
            if named and named != [int(rest) - 1]:
                raise TskEdgeError(
                    f"{self.source}: {rest} is ambiguous, as it is also the name of column {named[0] + 1}; "
                    f"give name:{rest} or number:{rest}"
                )
            return int(rest) - 1
        require(way != "number", f"{self.source} has no column {quote(rest)}; they count from 1 to {len(self.names)}")
        if not self.has_header and rest not in self.names and rest.casefold() not in self.names:
            require(not self.why_no_header, f"{self.source}: {self.why_no_header}; name each, or give column numbers")
            raise self.misread(
                f"{self.source} has no header that names {quote(rest)}; give the column's number, from 1 to "
                f"{len(self.names)}, or use --header, --skip or --sep if the file was misread"
            )
        try:
            return match_columns([rest], self.names)[0]
        except TskEdgeError as error:
            raise self.misread(f"{self.source}: {error}") from None

    def misread(self, problem: str) -> TskEdgeError:
        """For a problem with the columns' names."""
        return TskEdgeError(
            f"{problem} (if samples are in columns, give --transpose)" if self.could_be_transposed else problem
        )

    def label(self, column: int) -> str:
        is_named = self.has_header or column in self.extras
        return quote(self.names[column]) if is_named and self.names[column] else str(column + 1)

    def option(self, name: str, column: int) -> str:
        """How the user gives a column a role, for messages."""
        return f"--{name}"

    def missing_words(self, in_labels: bool) -> frozenset[str]:
        return NEVER_LABELS | self.numbers.user_words if in_labels else self.numbers.missing_words

    def feature_names(self, columns: Sequence[int]) -> tuple[str, ...] | None:
        if not self.has_header:
            return None
        seen = set()
        for column in columns:
            name, drop = self.names[column], f"--drop {column + 1}"
            require(name, f"{self.source}: column {column + 1} has no name; give it one, or leave it out with {drop}")
            if name in seen:
                raise self.misread(f"{self.source}: more than one column is named {quote(name)}; rename one, or {drop}")
            seen.add(name)
        return tuple(self.names[column] for column in columns)

    def error_at(self, place: int, column: int, problem: object) -> TskEdgeError:
        return TskEdgeError(
            f"{self.source}, {self.place_word} {place}, {self.column_word} {self.label(column)}: {problem}"
        )

    def origins(self, places: Array) -> tuple[Array, Array | None]:
        """Some rows' places in their own files, and those files' names where there are several."""
        return places, None

    def number(self, cell: str, column: int) -> float:
        return self.own_numbers.get(column, self.numbers).parse(cell, self.units.get(column, ""))

    def parse(
        self, cells: Sequence[str], places: Sequence[int], column: int, problems: dict[int, str] | None = None
    ) -> list[float]:
        """A cell that is no number raises, unless there are `problems` to add it to."""
        values = []
        for row, (cell, place) in enumerate(zip(cells, places, strict=True)):
            try:
                values.append(self.number(cell, column))
            except TskEdgeError as error:
                if problems is None:
                    raise self.error_at(place, column, error) from None
                problems.setdefault(row, str(self.error_at(place, column, error)))
                values.append(np.nan)
        return values
