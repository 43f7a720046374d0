"""What a cell's text means: a number, a missing value or a word."""

import math
import re
from collections.abc import Iterable, Sequence

from tsk_edge.errors import TskEdgeError, quote, require

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null"})

_POINT, _COMMA = frozenset("."), frozenset(",")
_PLAIN = {mark: re.compile(rf"[+-]?(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII) for mark in ".,"}
_ALL_PLAIN = re.compile(rf"(?:{_PLAIN['.'].pattern}\0)+", re.ASCII)  # no text that is read has that character
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other} '\u2019\xa0\u202f]\d{{3}})+([{mark}]\d*)?", re.ASCII)
    for mark, other in (".,", ",.")
}
_THREE_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # 1,234: a decimal mark, or thousands?
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_ANY_NUMBER = re.compile(
    "|".join(pattern.pattern for pattern in (*_PLAIN.values(), *_GROUPED.values(), _INFINITE)), re.ASCII | re.IGNORECASE
)
_WITH_UNIT = re.compile(r"([-+\u2212\d.,]{1,30}(?:[eE][-+]?\d+)?) ?((?:[^\W\d_]|[%°‰$£€])[^\s,;|]{0,9})")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?("
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}-\d\d$|\d\d?:\d\d|(19|20)\d{6}[T_ -]\d{4}"
    r"|(19|20)\d\d[ _]\d\d?[ _]\d\d?\b|(19|20)\d\d_\d\d_\d\d_|\d\d?[ _]\d\d?[ _](19|20)\d\d"
    rf"|\d{{1,4}}[-/ ]?{_MONTH}[-/ ,]*\d\d|{_MONTH} +\d\d?,? (\d{{4}}|\d\d:))",
    re.I,
)


def _plain_minus(cell: str) -> str:
    return cell.replace("\u2212", "-")


def plain_value(cell: str) -> float | None:
    """Under either decimal mark, and without thousands separators."""
    return float(cell.replace(",", ".")) if any(pattern.fullmatch(cell) for pattern in _PLAIN.values()) else None


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    return _ANY_NUMBER.fullmatch(_plain_minus(cell)) is not None


def are_plain_numbers(cells: Sequence[str]) -> bool:
    """Whether there are any, and all have a point or no mark. It is a quick look, as a wide table has many cells."""
    return _ALL_PLAIN.fullmatch("\0".join(cells) + "\0") is not None


def unit_of(cell: str) -> str:
    """The "°C" of "20.5 °C". It is empty for any cell but a number with a unit."""
    match = _WITH_UNIT.fullmatch(cell)
    return match[2] if match and is_number(match[1]) and not is_number(cell) else ""


def is_date(cell: str) -> bool:
    return bool(_DATE.match(cell))


def is_either_way(cell: str) -> bool:
    return bool(_THREE_DECIMALS.fullmatch(cell))


def decimal_marks(cells: Sequence[str]) -> set[str]:
    """The marks that some cell can only be using as its decimal mark."""
    if are_plain_numbers(cells):
        return {"."} if any("." in cell and not is_either_way(cell) for cell in cells) else set()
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
        self.markers = tuple(sorted({value for value in map(plain_value, self.user_words) if value is not None}))

    def is_missing(self, cell: str) -> bool:
        return cell.casefold() in self.missing_words

    def not_missing(self, cells: Sequence[str]) -> list[str]:
        if self.missing_words.isdisjoint(map(str.casefold, cells)):
            return list(cells)
        return [cell for cell in cells if not self.is_missing(cell)]

    def is_marker(self, cell: str) -> bool:
        return bool(self.markers) and plain_value(cell) in self.markers

    def is_word(self, cell: str) -> bool:
        return not is_number(cell) and not self.is_missing(cell)

    def parse_plain(self, cell: str) -> float:
        """The fast path, for a missing value or a plain number with the file's one mark. All else is a ValueError."""
        try:
            value = float(cell if self.marks == _POINT else self._with_a_point(cell))
            if math.isfinite(value) and cell.isascii() and "_" not in cell:
                return value
        except ValueError:
            pass
        if self.is_missing(cell.strip()):
            return math.nan
        raise ValueError

    def _with_a_point(self, cell: str) -> str:
        if "." in cell:
            raise ValueError
        return cell.replace(",", ".") if self.marks == _COMMA else cell

    def parse(self, cell: str, unit: str = "") -> float:
        if unit:
            return self.parse_any(cell, unit)
        try:
            value = self.parse_plain(cell)
        except ValueError:
            return self.parse_any(cell)
        return math.nan if value in self.markers else value

    def parse_any(self, cell: str, unit: str = "") -> float:
        if self.is_missing(cell) or (unit and self.is_marker(cell)):
            return math.nan
        if unit:
            require(
                unit_of(cell) == unit, f"{quote(cell)} is not a number in {quote(unit)}, as the column's others are"
            )
            cell = cell.removesuffix(unit).rstrip()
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
        if cell.casefold() in ("true", "false"):  # a flag that a Pipeline passed on as a number
            return float(cell.casefold() == "true")
        raise TskEdgeError(f"{quote(cell)} is not a number; correct it, or treat it as missing with --missing")
