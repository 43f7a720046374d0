"""The samples among the lines that a board prints."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tsk_edge.errors import quote, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import counted

_NUMBER = re.compile(r"[-+]?([0-9]{1,20}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")
NAME = re.compile(r"[^\W\d][\w ()\[\]/.%^°-]{0,60}")  # no spreadsheet runs it as a formula
_NAME_IN_FRONT = re.compile(r"\b([^\W\d]\w{0,60}) *[:=] *")  # as in ax:0.5, which Arduino's plotter takes


class Line(NamedTuple):
    arrival: float  # in seconds, by this computer's clock
    text: str


class Shape(NamedTuple):
    """What the lines of one board's samples have in common."""

    n_columns: int
    separator: str | None
    names: tuple[str, ...]  # where each line has them


class Samples(NamedTuple):
    cells: Array  # samples x columns, as the board wrote them
    arrivals: Array
    places: Array  # each one's line, counting those that cannot be read
    n_unreadable: int


def _split(text: str) -> tuple[list[str], str | None]:
    separator = next((mark for mark in ";,\t" if mark in text), None)
    return [cell.strip() for cell in text.rstrip(separator).split(separator)], separator


def parse(text: str) -> tuple[Shape, list[str]] | None:
    """None unless it is a line of numbers."""
    names = tuple(_NAME_IN_FRONT.findall(text))
    cells, separator = _split(_NAME_IN_FRONT.sub("", text) if names else text)
    if cells and all(map(_NUMBER.fullmatch, cells)) and len(names) in (0, len(cells)):
        return Shape(len(cells), separator, names), cells
    return None


def usual_shape(lines: Sequence[Line]) -> Shape:
    return Counter(parsed[0] for line in lines if (parsed := parse(line.text))).most_common(1)[0][0]


def _as_header(text: str, shape: Shape) -> list[str] | None:
    """Words with only spaces between them are more often a greeting."""
    cells, separator = _split(text)
    fits = separator is not None and separator == shape.separator and len(set(cells)) == len(cells) == shape.n_columns
    return cells if fits and all(map(NAME.fullmatch, cells)) and "nan" not in cells else None


def column_names(lines: Sequence[Line], shape: Shape, given: Sequence[str]) -> list[str] | None:
    """A header stands right above the first sample, or among the samples. None if there is no such line."""
    if given:
        problem = f"--columns has {counted(len(given), 'name')}, but a line has {counted(shape.n_columns, 'number')}"
        require(len(given) == shape.n_columns, problem)
        return list(given)
    if len(set(shape.names)) == shape.n_columns:
        return list(shape.names)
    first = next(place for place, line in enumerate(lines) if (parsed := parse(line.text)) and parsed[0] == shape)
    # The latest is preferred, as the port may have opened in the middle of the first.
    texts = Counter(line.text for line in reversed(lines[max(first - 1, 0) :]) if NAME.match(line.text))
    return next(filter(None, (_as_header(text, shape) for text, _ in texts.most_common())), None)


def samples_in(lines: Sequence[Line], shape: Shape, names: list[str] | None) -> Samples | None:
    """What comes before the first sample is the board's greeting, and no loss."""
    rows: list[list[str]] = []
    arrivals, places, n_unreadable = [], [], 0
    for line in lines:
        if (parsed := parse(line.text)) and parsed[0] == shape:
            places.append(len(rows) + n_unreadable)
            rows.append(parsed[1])
            arrivals.append(line.arrival)
        elif rows and (names is None or _as_header(line.text, shape) is None):
            n_unreadable += 1
    if len(rows) < 2:
        return None
    return Samples(np.array(rows, object), np.array(arrivals), np.array(places), n_unreadable)


def why_no_samples(texts: Sequence[str], baud: int) -> str:
    """From all that came, with the line that has not ended."""
    received = "".join(texts)
    if not received:
        return "is the sketch running, and is this its port? --wait gives it longer"
    if (
        sum(letter == "\ufffd" or not (letter.isprintable() or letter == "\t") for letter in received)
        > len(received) / 10
    ):
        return f"what came is not text, so the board's baud rate is probably not {baud}; give it with --baud"
    whole = texts[:-1] or texts
    return f"it sends lines such as {quote(whole[-1])}, and a sample is one line of numbers, such as '0.12,-3,7'"
