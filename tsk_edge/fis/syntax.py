"""A .fis file as sections of lines. Each line keeps its number, so that any later step can blame it."""

import math
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from tsk_edge.errors import TskEdgeError, quote

MOST_LINES = 100_000
_LARGEST = 1e30
# A value is taken apart only when it is needed, so that a Mamdani file is refused as one, whatever its sets look like.
_GRAMMAR = r"""
    start: _END? section*
    section: HEADING _END (entry | rule)*
    entry: KEY "=" VALUE? _END
    rule: RULE _END

    HEADING: /\[[^\]\n]*\]/
    KEY: /[A-Za-z]\w*/
    VALUE: /(?:[^\n#%']+|'[^'\n]*'|')+/
    RULE: /[-+\d][^\n#%]*/
    _END: /(?:(?:[#%]|\/\/)[^\n]*)?\n(?:\s|(?:[#%]|\/\/)[^\n]*)*/
    %ignore /[^\S\n]+/
"""
_TERM_KEY = re.compile(r"MF\d+", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf)", re.ASCII | re.IGNORECASE)


class Line(NamedTuple):
    source: object
    number: int
    text: str  # of an entry, only its value

    def error(self, cause: str) -> TskEdgeError:
        return TskEdgeError(f"{self.source}, line {self.number}: {cause}")

    def require(self, condition: object, cause: str) -> None:
        if not condition:
            raise self.error(cause)

    def part(self, text: str) -> "Line":
        return self._replace(text=text.strip())

    @property
    def word(self) -> str:
        """Without its quotes."""
        is_quoted = len(self.text) > 1 and self.text[0] == self.text[-1] and self.text[0] in "'\""
        return self.text[1:-1].strip() if is_quoted else self.text

    def numbers(self, may_be_infinite: bool = False) -> list[float]:
        words = self.text.removeprefix("[").removesuffix("]").replace(",", " ").split()
        self.require(len(words) <= MOST_LINES, "the line has too many numbers")
        for word in words:
            if not _NUMBER.fullmatch(word):
                raise self.error(f"{quote(word)} is not a number")
            if abs(float(word)) > _LARGEST and not may_be_infinite:
                raise self.error(f"{quote(word)} is too large")
        return list(map(float, words))

    def whole_number(self, what: str, least: int, most: int) -> int:
        numbers = self.numbers()
        is_valid = len(numbers) == 1 and numbers[0] == math.floor(numbers[0]) and least <= numbers[0] <= most
        self.require(is_valid, f"{what} must be a whole number from {least} to {most:,}, not {quote(self.text)}")
        return int(numbers[0])


@dataclass
class Section:
    heading: Line
    entries: dict[str, Line] = field(default_factory=dict)  # by their keys in lower case
    terms: list[Line] = field(default_factory=list)  # MF1, MF2, ...: the tools go by their order, not their numbers
    rules: list[Line] = field(default_factory=list)

    def __getitem__(self, key: str) -> Line:
        self.heading.require(key.lower() in self.entries, f"the section {quote(self.heading.text)} lacks {key}")
        return self.entries[key.lower()]


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def _children(branch: Tree[Token]) -> list[Any]:
    """The grammar says which are tokens."""
    return branch.children


def read_sections(text: str, source: object) -> dict[str, Section]:
    """By their names in lower case."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a") + "\n"
    if text.count("\n") > MOST_LINES:
        raise TskEdgeError(f"{source} has too many lines: the limit is {MOST_LINES:,}")
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        line = Line(source, error.line, text.split("\n")[error.line - 1].strip())
        raise line.error(f"{quote(line.text)} is no [Section], Key=value within a section, or rule") from None

    def line_of(token: Token, value: str) -> Line:
        return Line(source, token.line or 0, value.strip())

    sections: dict[str, Section] = {}
    for heading, *children in map(_children, _children(tree)):
        name, section = "".join(heading[1:-1].lower().split()), Section(line_of(heading, heading))
        section.heading.require(name not in sections, f"the section {quote(heading)} comes a second time")
        sections[name] = section
        for first, *value in map(_children, children):
            if first.type == "RULE":
                section.rules.append(line_of(first, first))
                section.rules[-1].require(name == "rules", "a rule must stand under [Rules]")
            elif _TERM_KEY.fullmatch(first) and name != "rules":
                section.terms.append(line_of(first, "".join(value)))
            else:
                line = line_of(first, "".join(value))
                line.require(first.lower() not in section.entries, f"{quote(first)} comes a second time")
                section.entries[first.lower()] = line
    return sections
