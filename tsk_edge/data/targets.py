"""The target column: which rows have one, which task it suggests, and its values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tsk_edge import limits
from tsk_edge.data.cells import Numbers, is_number
from tsk_edge.data.columns import has_unit
from tsk_edge.data.evidence import Evidence
from tsk_edge.data.table import Note, Table
from tsk_edge.data.tasks import CLASSIFICATION, REGRESSION, Task, task_named
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import code_finder, lookalikes
from tsk_edge.wording import counted

_MOST_GRADES = 20  # whole numbers with more distinct values are counts or measurements, not classes
_FEW_GRADES = 7
_CLASS_NAME = re.compile(r"(.*[_ .-])?(class|label|category|code|type|id)(es|s)?", re.I)
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)


def _is_numeric(cells: Sequence[str], numbers: Numbers) -> bool:
    """Most rows hold numbers, or most distinct values are measurements, beside a few words such as "<LOD"."""
    counts = Counter(cell for cell in cells if not numbers.is_missing(cell))
    if any(re.fullmatch(r"0\d+", cell) for cell in counts):  # "007" is text that looks like a number
        return False
    values = [cell for cell in counts if is_number(cell)]
    are_measured = len(values) > _MOST_GRADES or not all(map(_INTEGER.fullmatch, values))
    return 2 * sum(counts[cell] for cell in values) > counts.total() or (
        are_measured and 3 * len(values) > 2 * len(counts)
    )


def _sign_of_amounts(name: str, distinct: Array, counts: Array, evidence: Evidence) -> str | None:
    """Why a few whole numbers are no classes. A handful of digits are taken for grades, though those are in order."""
    if has_unit(name):
        return "its name has a unit"
    if np.median(counts) <= 2 and np.ptp(distinct) > 2 * len(distinct):
        return "most occur only once or twice"
    if len(distinct) <= _FEW_GRADES and np.abs(distinct).max() < 10:
        return None
    are_in_order = evidence.classes_are_in_order()
    if are_in_order is None and len(distinct) > _FEW_GRADES and distinct[0] > 1 and np.ptp(np.diff(distinct)) == 0:
        return "they are evenly spaced, and do not count from 0 or 1"
    return "they follow the features in order" if are_in_order else None


class TargetColumn:
    def __init__(
        self, table: Table, column: int, cells: Sequence[str], places: Sequence[int], classes: Sequence[str] = ()
    ) -> None:
        """`classes` are labels that are known to be classes, whatever they look like."""
        self.table, self.column = table, column
        cells = [unicodedata.normalize("NFC", cell) for cell in cells]  # macOS and Windows encode accents differently
        numbers, distinct = table.numbers, set(cells)
        self.numeric = column in table.units or _is_numeric(cells, numbers)
        absent = table.missing_words(in_labels=not self.numeric) - {label.casefold() for label in classes}
        gone = {cell for cell in distinct if cell.casefold() in absent or numbers.is_marker(cell)} - set(classes)
        if len(distinct) == 2:  # with --missing 0, a target of 0 and 1 is still two classes
            gone = {cell for cell in gone if not is_number(cell)}
        self.present = np.array([cell not in gone for cell in cells], bool)
        self.cells = [cell for cell in cells if cell not in gone]
        self.places = np.asarray(places)[self.present].tolist()
        require(self.cells, f"{table.source}: the target, column {table.label(column)}, has no values")

    def values(self) -> Array:
        return np.array(self.table.parse(self.cells, self.places, self.column))

    def guess_task(self, features: Sequence[Array]) -> tuple[Task, str]:
        """The task, and the reason for it."""
        if not self.numeric:
            return CLASSIFICATION, "the target is text"
        if self.column in self.table.categories:
            return CLASSIFICATION, "the file declares the target's classes"
        if len(set(self.cells)) == 2 and all(map(is_number, set(self.cells))):
            return CLASSIFICATION, "the target has 2 distinct values"
        try:
            values = self.values()
        except TskEdgeError as error:
            raise TskEdgeError(f"{error}; if it is a class, give --task classification") from None
        distinct, counts = np.unique(values, return_counts=True)
        n, name = len(distinct), self.table.names[self.column]
        if n > 2 and not (n <= len(values) / 2 and (values == values.round()).all()):
            return REGRESSION, f"the target has {n:,} distinct numbers"
        if n > 2 and not _CLASS_NAME.fullmatch(name):
            if n > _MOST_GRADES:
                return REGRESSION, f"the target has {n:,} distinct numbers"
            evidence = Evidence([column[self.present] for column in features], values, CLASSIFICATION)
            if sign := _sign_of_amounts(name, distinct, counts, evidence):
                return REGRESSION, f"the target's {n} values are amounts: {sign}"
        return CLASSIFICATION, f"the target has {counted(n, 'distinct value')}"

    def labels(self, note: Note) -> Array:
        """Integers where that changes no label's spelling, else text."""
        distinct = sorted(set(self.cells))
        limits.enforce(len(distinct), limits.CLASSES, f"classes in column {self.table.label(self.column)}")
        if all(_INTEGER.fullmatch(cell) for cell in distinct):
            return np.array([int(cell) for cell in self.cells])
        warn_of_lookalikes(distinct, "classes", note)
        return np.array(self.cells, dtype=object)

    def class_indices(self, classes: Array) -> Array:
        """Each row's place among a model's classes, or -1."""
        find = code_finder(dict(enumerate(map(str, classes.tolist()))))
        return np.array([-1 if place is None else place for place in map(find, self.cells)])


def warn_of_lookalikes(words: Sequence[str], kind: str, note: Note) -> None:
    """They may be slips of typing, or genotypes such as AA and Aa: only the user knows."""
    if alike := lookalikes(words):
        note(f"Warning: {listing(alike)} look alike and are kept as separate {kind}")


def report_missing(present: Array, note: Note) -> None:
    if n_missing := len(present) - int(present.sum()):
        note(f"Left out {counted(n_missing, 'row')} with no target")


def choose_task(targets: Sequence[TargetColumn], asked: str | None, features: Sequence[Array]) -> tuple[Task, str]:
    """The task, and the reason for it."""
    if len(targets) == 1:
        return targets[0].guess_task(features) if asked is None else (task_named(asked), "as asked")
    advice = "several targets must all be numbers; train a classifier for each column of classes"
    require(asked in (None, REGRESSION.name), advice)
    for target in targets:
        require(target.numeric, f"column {target.table.label(target.column)} holds classes, and {advice}")
    return REGRESSION, f"there are {len(targets):,} targets"
