"""The `set` and `measured` lines of a .rules file. Most have the names and types of a stored model's metadata."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tsk_edge.errors import quote, require, suggest
from tsk_edge.registry import WRITTEN
from tsk_edge.rule_text import measured
from tsk_edge.rule_text.syntax import Node, blaming, check, setting_in
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end import storage as front_ends
from tsk_edge.rulebase.inputs import WIDEST_REACH
from tsk_edge.rulebase.premises import Operators
from tsk_edge.rulebase.storage.schema import FrontEndEntry, check_metadata, formula_parameters

TEXT_VERSION = 1
_STORED: dict[str, Any] = {
    "family": WRITTEN,
    "reach": WIDEST_REACH,
    "missing_markers": [],
    "left_out_columns": [],
    "ranges_known": True,
    "scaled_in_float32": False,
    "max_flash": None,
    "max_instructions": None,
    "max_ram": None,
    "membership": None,
    "aggregation": "product",
    "link": "softmax",
    "temperature": 1.0,
}
_CHOICES = {
    "and": (Operators().and_, "minimum"),
    "or": (Operators().or_, "probabilistic"),
    "named_columns": (True, False),
}
DEFAULTS: dict[str, Any] = (
    _STORED
    | {name: choices[0] for name, choices in _CHOICES.items()}
    | {"positive": None, "threshold": None, "alarm": None}
)
_FRONT_END = "front_end."


def _checked(name: str, value: Any) -> Any:
    if name == "version":
        require(value == TEXT_VERSION, f"this release reads version {TEXT_VERSION} of the text; upgrade tsk-edge")
    elif name in _CHOICES:
        require(value in _CHOICES[name], f"{name} must be {' or '.join(map(str, _CHOICES[name])).lower()}")
    elif name == "alarm":
        is_pair = isinstance(value, list) and list(map(type, value)) == [int, int]
        require(is_pair, "write the alarm as [k, n]: it is on while k of the last n rows are anomalies")
    elif name in _STORED or name in formula_parameters():
        if name == "missing_markers":
            value = [float(marker) for marker in value]
        elif type(value) is int and name in ("reach", *formula_parameters()):
            value = float(value)
        check_metadata({name: value})
    else:
        is_known = name in DEFAULTS or name.startswith(_FRONT_END)
        require(is_known, f"there is no setting {quote(name)}; {suggest(name, DEFAULTS)}")
    return value


class Settings:
    def __init__(self, tokens: Sequence[Node]) -> None:
        self.values, self.measured, self.tokens = dict(DEFAULTS), dict[str, Any](), dict[str, Node]()
        for token in tokens:
            head, value = setting_in(token)
            check(head not in self.tokens, token, f"{head} is given twice")
            (kind, name), self.tokens[head] = head.split(), token
            if kind == "measured":
                check(name in measured.NAMES, token, f"nothing called {quote(name)} is measured")
                self.measured[name] = value
                continue
            with blaming(token):
                self.values[name] = _checked(name, value)

    def token(self, start: str, otherwise: Node) -> Node:
        """The first whose kind and name start so."""
        return next((token for head, token in self.tokens.items() if head.startswith(start)), otherwise)

    def front_end(self) -> FrontEnd | None:
        given = {
            name.removeprefix(_FRONT_END): value for name, value in self.values.items() if name.startswith(_FRONT_END)
        }
        if not given:
            return None
        with blaming(self.token(f"set {_FRONT_END}", None)):
            metadata = {name: given.pop(name) for name in FrontEndEntry.__annotations__}
            check_metadata({"front_end": metadata})
            return front_ends.restore(metadata, {name: np.array(values) for name, values in given.items()})
