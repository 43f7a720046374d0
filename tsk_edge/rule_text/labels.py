"""How a text names columns, words, classes and features. Whatever is not a plain word stands in quotation marks."""

import json
import re
from typing import Any

from tsk_edge.rule_text.decimals import decimal_text
from tsk_edge.rulebase import Inputs, RuleBase

_PLAIN = re.compile(r"[^\W\d]\w*")
_KEYWORDS = """
    about above always and below between clip code false fill follows from if input is link locked measured missing
    near not or output ranked risk rule score set slope then to tree true where with
"""
KEYWORDS = frozenset(_KEYWORDS.split())
UNNAMED_TARGET = "prediction"


def json_text(value: Any) -> str:
    """On one line, and with nothing that could steer a terminal."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def name_text(name: str) -> str:
    return name if _PLAIN.fullmatch(name) and name.lower() not in KEYWORDS else json_text(name)


def word_text(word: str) -> str:
    return word if word.isascii() and word.isdigit() else name_text(word)


def class_text(label: object) -> str:
    """It shows the label's type too."""
    return name_text(label) if isinstance(label, str) else repr(label)


def target_names(rule_base: RuleBase) -> list[str]:
    return list(rule_base.outputs.each_target) or (rule_base.card.target_names or [UNNAMED_TARGET])[:1]


def column_text(inputs: Inputs, feature: int) -> str:
    return name_text(inputs.column_names[inputs.sources[feature]])


def word_of(inputs: Inputs, feature: int) -> str | None:
    """As text: the word for which a feature is 1, or "missing". None for an amount."""
    if inputs.is_missing_flag[feature]:
        return "missing"
    if inputs.levels is None or inputs.is_numeric[feature]:
        return None
    return word_text(inputs.categories[int(inputs.sources[feature])][int(inputs.levels[feature])])


def feature_text(inputs: Inputs, feature: int) -> str:
    column, word = column_text(inputs, feature), word_of(inputs, feature)
    if word is not None:
        return f"[{column} is {word}]"
    return column if inputs.holds_numbers[inputs.sources[feature]] else f"code({column})"


def fill_text(inputs: Inputs, feature: int) -> str:
    """The number or the word that stands in for a missing value."""
    assert inputs.fill is not None
    words, value = inputs.categories.get(int(inputs.sources[feature]), {}), float(inputs.fill[feature])
    return word_text(words[int(value)]) if value in words else decimal_text(value)
