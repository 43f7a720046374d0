"""Whether a row's words read as units, where its place alone leaves it open."""

import re
from collections.abc import Sequence

_SYMBOL = r"[kMGcdhmnpuµμ]?(s|m|g|l|L|A|V|W|N|J|K|C|F|T|S|Hz|Pa|bar|mol|Ohm|Ω|Wh)"
_WORD = (
    r"(milli|micro|kilo)?(sec(ond)?|min(ute)?|h(ou)?r?|day|yr|mo|volt|amp(ere)?|watt|met(er|re)|count|percent)s?"
    r"|deg(ree)?s?[ _]?\w*|celsius|kelvin|rad|rpm|pp[mbt]|ps[iu]|db[am]?|lu?x|ft|in|lbs?|mph|kts?|a\.?u\.?|abs|utc"
    r"|avg|smp|max|tot|std"  # how a logger took each column
)
_UNIT = re.compile(rf"#?({_SYMBOL}|(?i:{_WORD})|[(\[].*[)\]]|[°%‰].{{0,3}}|[^\s/]{{1,6}}/[^\s/]{{1,6}}|[-=_]{{2,}})")


def count_units(words: Sequence[str]) -> int:
    return sum(bool(_UNIT.fullmatch(word)) for word in words)
