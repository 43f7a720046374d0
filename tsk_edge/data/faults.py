"""For a detector: which labels mean normal and which a fault, and which column holds such labels."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from tsk_edge.data.table import Note
from tsk_edge.errors import TskEdgeError, listing, quote, require, suggest
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import FEW_WORDS, code_finder, name_key

FAULT = -1  # among the kinds of rows. Those of normal rows count from 0
_MOST_NAMED = 30
_NORMAL = re.compile(r"normal|nominal|healthy|good|ok|okay|baseline|benign|inlier|pass(ed)?")
_FAULTY = re.compile(
    r"(fault|fail|anomal|abnormal|defect|damage|outlier|attack|unbalanc|imbalanc|misalign|crack|leak)[a-z]*"
    r"|broken|bad|worn|loose|nok|ng|unhealthy"
)
_NEGATIONS = frozenset({"no", "non", "not", "without", "free"})
_NO, _YES = frozenset({"0", "false", "no", "none"}), frozenset({"1", "true", "yes"})
_LABEL_NAME = re.compile(r"(.*[_ .-])?(labels?|class)|target|(ground[_ .-]?)?truth", re.I)
_FAULT_NAME = re.compile(
    r"(is|has|.*[_ ./-])?(fault|failure|failed|anomal(y|ous)|abnormal|defect(ive)?|outlier|attack)y?s?"
    r"([_ .-]?(type|flag|label|class|code|mode))?",
    re.I,
)


def says_fault(label: str, column: str = "") -> bool | None:
    """None where neither the label's words nor its column's name tell."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold())
    is_normal, is_faulty = (any(map(pattern.fullmatch, words)) for pattern in (_NORMAL, _FAULTY))
    if is_normal != is_faulty:
        return is_faulty == _NEGATIONS.isdisjoint(words)
    if _FAULT_NAME.fullmatch(column) and name_key(label) in _NO | _YES:
        return name_key(label) in _YES
    return None


def could_name_labels(name: str) -> bool:
    return bool(_LABEL_NAME.fullmatch(name) or _FAULT_NAME.fullmatch(name) or name == "y")


def are_labels(name: str, values: Collection[str], other_names: Collection[str]) -> bool:
    """Of a column's distinct values, as text. "y" may be an axis too."""
    if not 0 < len(values) <= FEW_WORDS or any(re.fullmatch(r"-?\d*[.,]\d+", name_key(value)) for value in values):
        return False
    if could_name_labels(name):
        return name != "y" or "x" not in other_names
    return any(says_fault(value) for value in values) or all(says_fault(value) is False for value in values)


def _asked(labels: list[str], normal: Sequence[str], note: Note, needs_normal: bool) -> list[str]:
    places = list(map(code_finder(dict(enumerate(labels))), normal))
    for word in (word for word, place in zip(normal, places, strict=True) if place is None):
        problem = f"--normal: there is no label {quote(word)}; {suggest(word, labels)}"
        require(not needs_normal, problem)
        note(f"Warning: {problem}")
    return [label for place, label in enumerate(labels) if place in places]


def _by_their_words(labels: list[str], column: str) -> list[str]:
    """One folder's name says nothing, as it may be that of the project."""
    verdicts = [says_fault(label, column) for label in labels]
    is_open = True not in verdicts and (False not in verdicts or None not in verdicts)
    if (len(labels) == 1 and not (column and verdicts[0])) or (is_open and not _FAULT_NAME.fullmatch(column)):
        return labels
    if None in verdicts:
        where = f"column {quote(column)} has" if column else "there are"
        advice = "give --normal LABEL for each that is normal" + (", or --keep or --drop the column" if column else "")
        raise TskEdgeError(f"{where} the labels {listing(labels, 12)}; {advice}")
    return [label for label, is_fault in zip(labels, verdicts, strict=True) if not is_fault]


def kinds_of(
    labels: Sequence[str], normal: Sequence[str], note: Note, column: str = "", needs_normal: bool = True
) -> Array:
    """For each label FAULT, or a number from 0. Labels come from `column`, or else from the files' paths."""
    distinct = sorted(set(labels))
    taken = _asked(distinct, normal, note, needs_normal) if normal else _by_their_words(distinct, column)
    faults = [label for label in distinct if label not in taken]
    is_plain = [says_fault(label, column) for label in distinct] in ([None], [False] * len(distinct))
    if faults:
        advice = "" if normal else " (--normal overrides)"
        note(f"Normal: {listing(taken, _MOST_NAMED) or 'none'}. Faults: {listing(faults, _MOST_NAMED)}{advice}")
    elif not (normal or is_plain):
        note(f"Warning: taken for normal: {listing(taken, _MOST_NAMED)}; if some are faults, give --normal LABEL")
    numbers = {label: number for number, label in enumerate(taken)}
    return np.array([numbers.get(label, FAULT) for label in labels], int)
