"""A category's words and their codes."""

import re
from collections.abc import Iterable

from tsk_edge.rulebase.names import name_key

Category = dict[int, str]  # code -> word
_WHOLE = re.compile(r"\d{1,7}", re.ASCII)  # float32 holds these exactly


def assign_codes(words: Iterable[str]) -> Category:
    """In sorted order from 0. But a word that is a whole number is its own code, so that no number means another."""
    category: Category = {}
    others = []
    for word in sorted(set(words)):
        if _WHOLE.fullmatch(name_key(word)) and int(name_key(word)) not in category:
            category[int(name_key(word))] = word
        else:
            others.append(word)
    numbers = category or any(re.fullmatch(r"-?[\d.]+", name_key(word)) for word in others)
    start = max(category, default=0) + 1000 if numbers else 0
    return dict(sorted(category.items())) | dict(enumerate(others, start))


def code_lookup(category: Category) -> dict[str, int]:
    """By each word, and by each `name_key` that only one word has."""
    keys = [name_key(word) for word in category.values()]
    unique = {key: code for key, code in zip(keys, category, strict=True) if keys.count(key) == 1}
    return unique | {word: code for code, word in category.items()}
