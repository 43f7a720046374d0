"""A category's words and their codes."""

import re
from collections.abc import Callable, Iterable
from functools import cache

from tsk_edge.rulebase.names import lookalikes, name_key

Category = dict[int, str]  # code -> word
FEW_WORDS = 32  # text with more is not taken for a category unless the user says so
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


def code_finder(category: Category) -> Callable[[str], int | None]:
    """Finds a word's code by its exact spelling or, unless the category has lookalikes for it, by any other."""
    alike = set(lookalikes(list(category.values())))
    exact = {word: code for code, word in category.items()}
    codes = {name_key(word): code for word, code in exact.items() if word not in alike} | exact
    return cache(lambda word: codes.get(word, codes.get(name_key(word))))
