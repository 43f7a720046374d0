"""What a request may ask for besides its answers, in a URL or in the protocol's parameters."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from tsk_edge.errors import TskEdgeError, quote, require, suggest

_SWITCHES = {"true": True, "1": True, "": True, "false": False, "0": False}


def refuse_unknown(names: Iterable[str], known: Collection[str], what: str) -> None:
    """A misspelt option must not pass for one that was obeyed."""
    for name in names:
        if name not in known:
            raise TskEdgeError(f"there is no {what} {quote(name)}; {suggest(name, known)}")


def switch(parameters: Mapping[str, Any], name: str, default: bool = False) -> bool:
    value = parameters.get(name)
    if not isinstance(value, bool | None):
        raise TskEdgeError(f"{name} must be true or false")
    return default if value is None else value


class Options(NamedTuple):
    coverage: float | None = None  # by default the model's usual one
    explain: bool = False
    flag_bad_rows: bool = False

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> "Options":
        if not parameters:
            return NO_OPTIONS
        coverage = parameters.get("coverage")
        require(isinstance(coverage, int | float | None), "coverage must be a number such as 0.9")
        return cls(coverage, switch(parameters, "explain"), switch(parameters, "flag_bad_rows"))

    @classmethod
    def from_query(cls, query: bytes) -> "Options":
        if not query:
            return NO_OPTIONS
        pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
        refuse_unknown((name for name, _ in pairs), cls._fields, "option")
        texts = dict(pairs)
        require(len(texts) == len(pairs), "an option is given twice")
        parameters: dict[str, Any] = {name: _SWITCHES.get(text.lower(), text) for name, text in texts.items()}
        if "coverage" in texts:
            parameters["coverage"] = texts["coverage"]
            with suppress(ValueError):
                parameters["coverage"] = float(texts["coverage"])
        return cls.from_parameters(parameters)


NO_OPTIONS = Options()
