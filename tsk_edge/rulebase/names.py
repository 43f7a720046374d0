"""Matching the names of columns and the words of categories as people spell them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from tsk_edge.errors import TskEdgeError, listing, quote, require, suggest

_DECIMAL = re.compile(r"(-?\d+)[.,](\d*)", re.ASCII)
Category = dict[int, str]  # code -> word
FEW_WORDS = 32  # text with more is not taken for a category unless the user says so
OTHER_WORDS = "(other)"  # in a detector's category, this stands for any word that training never saw
_WHOLE = re.compile(r"\d{1,7}", re.ASCII)  # float32 holds these exactly


def name_key(name: object) -> str:
    """The same for spellings that differ only in letter case, outer spaces, Unicode form or decimal notation."""
    key = unicodedata.normalize("NFKC", str(name)).strip().casefold()
    decimal = _DECIMAL.fullmatch(key)
    return f"{decimal[1]}.{decimal[2]}".rstrip("0").rstrip(".") if decimal else key


def lookalikes(words: Sequence[str]) -> list[str]:
    """Those that share their `name_key` with another."""
    counts = Counter(map(name_key, words))
    return [word for word in words if counts[name_key(word)] > 1]


def match_columns(wanted: Sequence[str], given: Sequence[Any]) -> list[int]:
    """Where each wanted name stands in `given`: spelt the same or, failing that, in another letter case."""
    exact: dict[Any, list[int]] = {}
    loose: dict[str, list[int]] = {}
    claimed = set(wanted)
    for position, name in enumerate(given):
        exact.setdefault(name, []).append(position)
        if name not in claimed:
            loose.setdefault(name_key(name), []).append(position)
    found = [exact.get(name) or loose.get(name_key(name), []) for name in wanted]
    if missing := [name for name, places in zip(wanted, found, strict=True) if not places]:
        spare = [str(name) for name in given if name not in claimed]
        hint = f"; {suggest(missing[0], spare)}" if spare else ""
        raise TskEdgeError(f"no column named {listing(missing)}{hint}")
    positions = [places[0] for places in found]
    for name, places in zip(wanted, found, strict=True):
        if len(places) > 1:
            raise TskEdgeError(f"more than one column is named {quote(name)}")
    require(len(set(positions)) == len(positions), "two of the model's columns differ only in case; spell them exactly")
    return positions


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
