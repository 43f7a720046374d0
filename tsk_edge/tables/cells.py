"""What a cell's text means: a number, a missing value or a word."""

import math
import re
from collections.abc import Iterable

from tsk_edge.errors import TskEdgeError, quote

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null"})

_PLAIN = {mark: re.compile(rf"[+-]?(\d+[{mark}]?|\d*[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII) for mark in ".,"}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other} '\u2019\xa0\u202f]\d{{3}})+([{mark}]\d*)?", re.ASCII)
    for mark, other in (".,", ",.")
}
_THREE_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # 1,234: a decimal mark, or thousands?
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


def _plain_minus(cell: str) -> str:
    return cell.replace("\u2212", "-")


def _plain_value(cell: str) -> float | None:
    """Under either decimal mark, and without thousands separators."""
    return float(cell.replace(",", ".")) if any(pattern.fullmatch(cell) for pattern in _PLAIN.values()) else None


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    cell = _plain_minus(cell)
    return any(pattern.fullmatch(cell) for pattern in (*_PLAIN.values(), *_GROUPED.values(), _INFINITE))


def is_either_way(cell: str) -> bool:
    return bool(_THREE_DECIMALS.fullmatch(cell))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell can only be using as its decimal mark."""
    marked = (cell for cell in cells if ("." in cell or "," in cell) and not is_either_way(cell))
    return {
        m for cell in marked for m in ".," if m in cell and (_PLAIN[m].fullmatch(cell) or _GROUPED[m].fullmatch(cell))
    }


class Numbers:
    """Reads numbers. `marks` are the decimal marks seen so far in the file; they are `fixed` if the user gave one."""

    def __init__(self, missing: Iterable[str] = (), marks: Iterable[str] = (), fixed: bool = False) -> None:
        self.marks, self.fixed = set(marks), fixed
        self.user_words = {word.strip().casefold() for word in missing}
        self.missing_words = MISSING | self.user_words
        self.markers = tuple(sorted({value for value in map(_plain_value, self.user_words) if value is not None}))

    def is_missing(self, cell: str) -> bool:
        return cell.casefold() in self.missing_words

    def is_marker(self, cell: str) -> bool:
        return bool(self.markers) and _plain_value(cell) in self.markers

    def is_word(self, cell: str) -> bool:
        return not is_number(cell) and not self.is_missing(cell)

    def parse(self, cell: str) -> float:
        if self.is_missing(cell):
            return math.nan
        value = self._value(_plain_minus(cell))
        if math.isinf(value):
            raise TskEdgeError(f"{quote(cell)} is infinite; correct it, or treat it as missing with --missing")
        return math.nan if value in self.markers else value

    def _value(self, cell: str) -> float:
        if is_either_way(cell) and not self.fixed and self.marks != {cell[-4]}:
            raise TskEdgeError(
                f"{quote(cell)} could hold a decimal mark or a thousands separator; say which with --decimal"
            )
        for mark in self.marks if self.fixed else (*self.marks, ".", ","):
            plain = _PLAIN[mark].fullmatch(cell)
            if plain or _GROUPED[mark].fullmatch(cell):
                if mark in cell:
                    self.marks.add(mark)
                return float((cell if plain else re.sub(rf"[^\d+\-{mark}]", "", cell)).replace(",", "."))
        if _INFINITE.fullmatch(cell):
            return math.inf
        raise TskEdgeError(f"{quote(cell)} is not a number; correct it, or treat it as missing with --missing")
