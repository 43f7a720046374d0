"""What text files and array files have in common once they are open."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tsk_edge.errors import TskEdgeError, quote
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import match_columns
from tsk_edge.tables.cells import Numbers


@dataclass(frozen=True)
class ReadOptions:
    """What the user may settle. None leaves it to the reader."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    row_names: bool | None = None
    skip: int = 0
    missing: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    note: Callable[[str], None] = lambda message: None  # told about whatever is left out


@dataclass(frozen=True)
class Expectation:
    """What the caller knows, which helps to find the header and to start on a stream at its first row."""

    names: tuple[str, ...] = ()
    width: int = 1


@dataclass(frozen=True)
class Batch:
    numbers: Array  # rows x the number columns asked for, with NaN for missing cells
    texts: dict[int, list[str]]
    places: Sequence[int]  # each row's line in a text file, or its number in an array


class Table(ABC):
    source: str
    names: list[str]  # x1, x2, ... without a header
    has_header: bool
    numbers: Numbers
    place_word = "line"
    default_target: int | None = None
    extras: frozenset[int] = frozenset()  # arrays beside X in an .npz, which are not features

    @abstractmethod
    def looks_numeric(self, column: int) -> bool:
        """Judged by the first rows."""

    @abstractmethod
    def batches(self, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Batch]:
        """All rows, once, as they become available."""

    @cached_property
    def unnamed(self) -> frozenset[int]:
        """Index columns as R and pandas write them, and what trailing separators leave."""
        return frozenset(c for c, name in enumerate(self.names) if not name or name.startswith("Unnamed: "))

    def find(self, name: str) -> int:
        """A column by its name or, failing that, by its number from 1."""
        if name.isdecimal() and len(name) < 9 and name not in self.names and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        if not self.has_header and name not in self.names and name.casefold() not in self.names:
            raise TskEdgeError(
                f"{self.source} has no header that names {quote(name)}; give the column's number, from 1 to "
                f"{len(self.names)}, or use --header, --skip or --sep if the file was misread"
            )
        try:
            return match_columns([name], self.names)[0]
        except TskEdgeError as error:
            raise TskEdgeError(f"{self.source}: {error}") from None

    def label(self, column: int) -> str:
        is_named = self.has_header or column in self.extras
        return quote(self.names[column]) if is_named and self.names[column] else str(column + 1)

    def error_at(self, place: int, column: int, problem: object) -> TskEdgeError:
        return TskEdgeError(f"{self.source}, {self.place_word} {place}, column {self.label(column)}: {problem}")

    def parse(self, cells: Sequence[str], places: Sequence[int], column: int) -> list[float]:
        values = []
        for cell, place in zip(cells, places, strict=True):
            try:
                values.append(self.numbers.parse(cell))
            except TskEdgeError as error:
                raise self.error_at(place, column, error) from None
        return values
