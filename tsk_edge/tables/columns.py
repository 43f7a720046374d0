"""What each column holds, as some rows of data show, and how well another row fits that."""

from collections import Counter
from collections.abc import Iterable

from tsk_edge.tables.cells import Numbers, is_date, is_number, unit_of
from tsk_edge.tables.sample import Row

NUMBER, DATE, TEXT = "number", "date", "text"


def _commonest(values: Iterable[int]) -> int:
    """Of equals, the largest."""
    return max((count, value) for value, count in Counter(values).items())[1]


class Columns:
    def __init__(self, rows: list[Row], numbers: Numbers) -> None:
        self.numbers = numbers
        self.n_cells = _commonest(len(row.cells) for row in rows)
        self.width = max(row.width for row in rows if len(row.cells) == self.n_cells)
        self.cells: list[list[str]] = [[] for _ in range(self.width)]  # those that are not missing
        for row in rows:
            for kept, cell in zip(self.cells, row.cells if len(row.cells) >= self.width else (), strict=False):
                if not numbers.is_missing(cell):
                    kept.append(cell)
        self.units: dict[int, str] = {}  # what follows most numbers of a column, such as " kg"
        self.kinds = [self._kind(column) for column in range(self.width)]

    def _kind(self, column: int) -> str:
        cells = self.cells[column]
        if 2 * sum(map(is_number, cells)) > len(cells):
            return NUMBER
        if 2 * sum(map(is_date, cells)) > len(cells):
            return DATE
        for unit, count in Counter(map(unit_of, cells)).most_common(1):
            if unit and 2 * count > len(cells):
                self.units[column] = unit
                return NUMBER
        return TEXT

    def _fits(self, cell: str, column: int) -> bool:
        if self.kinds[column] == DATE:
            return is_date(cell)
        return is_number(cell) or (column in self.units and bool(unit_of(cell)))

    def values_and_words(self, cells: list[str], first_column: int = 0) -> tuple[list[str], list[str]]:
        """Of the cells that stand in columns of numbers or dates: those that are such, and those that are not."""
        values: list[str] = []
        words: list[str] = []
        for column, cell in zip(range(first_column, self.width), cells, strict=False):
            if self.kinds[column] != TEXT and not self.numbers.is_missing(cell):
                (values if self._fits(cell, column) else words).append(cell)
        return values, words

    def shared_words(self, row: Row, below: list[Row]) -> int:
        """How many of the row's words turn up again in their columns of text."""
        texts = [column for column, cell in enumerate(row.cells[: self.width]) if cell and self.kinds[column] == TEXT]
        return sum(any(other.cells[c : c + 1] == [row.cells[c]] for other in below) for c in texts)

    def strange_words(self, row: Row, below: list[Row]) -> int:
        """How many of the row's words are new to a column whose other words all repeat."""
        n_strange = 0
        for column, cell in enumerate(row.cells[: self.width]):
            counts = Counter(other.cells[column] for other in below if column < len(other.cells))
            n_strange += bool(cell) and cell not in counts and min(counts.values(), default=0) > 1
        return n_strange
