"""From `monotone=`, as users name and number columns, to the effects on a model's card."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tsk_edge.data.dataset import Dataset
from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.estimators.frames import FrameTable
from tsk_edge.estimators.parameters import Allowed, whole
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import LinearMap
from tsk_edge.rulebase.names import match_columns, name_key

EFFECTS = Allowed(
    "a dict from columns, by name or by position from 0, to 1 for increasing or -1 for decreasing",
    lambda effects: (
        isinstance(effects, Mapping)
        and all(isinstance(key, str) or whole(0).holds(key) for key in effects)
        and all(map(whole(-1, 1).holds, effects.values()))
    ),
)


def _among_features(data: Dataset, place: int) -> int:
    """From a place in the table. A bare matrix lists no features, as all its columns are."""
    if not data.features:
        assert data.encoding is not None
        require(place < data.encoding.n_columns, f"X has no column {place}")
        return place
    require(place < len(data.table.names), f"{data.table.source} has no column {place}")
    places = [column.place for column in data.features]
    why = "the target" if place in data.target_places else "left out"
    require(place in places, f"column {quote(data.table.names[place])} is {why}")
    return places.index(place)


def _lags_of(front_end: FrontEnd, channel: int, names: tuple[str, ...]) -> list[int]:
    """The answer is monotone in a channel's every sample if it is in every lag. A statistic promises no such thing."""
    step, *others = front_end.steps
    if others or front_end.framing is None or not isinstance(step, LinearMap):
        name = quote(front_end.channels.column_names[channel])
        raise TskEdgeError(f"the rules do not read {name} itself; name what they read: {listing(list(names))}")
    return np.flatnonzero(step.starts % front_end.channels.n_columns == channel).tolist()


def _columns(data: Dataset, names: tuple[str, ...], key: str | int) -> list[int]:
    """Those of the model's, which have these names, that a key stands for."""
    table, front_end = data.table, data.front_end
    if not isinstance(table, FrameTable):  # a file, whose columns are a front end's channels if there is one
        if front_end is not None and name_key(key) in map(name_key, names):
            return match_columns([str(key)], names)
        column = _among_features(data, table.find(key) if isinstance(key, str) else key)
        return [column] if front_end is None else _lags_of(front_end, column, names)
    if not isinstance(key, str):
        return [_among_features(data, key)]
    if front_end is not None and name_key(key) in map(name_key, front_end.channels.names or ()):
        return _lags_of(front_end, match_columns([key], front_end.channels.column_names)[0], names)
    return [_among_features(data, match_columns([key], table.names if table.has_header else names)[0])]


def effects_by_name(asked: Mapping[Any, int] | None, data: Dataset, inputs: Inputs) -> dict[str, int] | None:
    """In the order of the columns. `inputs` takes the dataset's rows."""
    signs: dict[int, int] = {}
    try:
        for key, sign in (asked or {}).items():
            for column in _columns(data, inputs.column_names, key):
                name = quote(inputs.column_names[column])
                require(not (sign and column in inputs.categories), f"{name} is a category, whose words have no order")
                require(signs.setdefault(column, int(sign)) == sign, f"{name} is given two directions")
    except TskEdgeError as error:
        raise TskEdgeError(f"for a monotone effect, {error}") from None
    return {inputs.column_names[column]: sign for column, sign in sorted(signs.items()) if sign} or None
