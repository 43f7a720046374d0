"""A front end as metadata and named arrays."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import STEPS, FrontEnd, Step
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.trigger import Trigger
from tsk_edge.rulebase.inputs import Inputs


def step_array_name(place: int, name: str) -> str:
    return f"step{place}_{name}"


def _arrays_of(step: Step) -> dict[str, Array]:
    """Those of a step within it have its field's name in front."""
    arrays = {}
    for field in fields(step):
        if isinstance(value := getattr(step, field.name), np.ndarray):
            arrays[field.name] = value
        elif isinstance(value, Step):
            arrays |= {f"{field.name}_{name}": inner for name, inner in _arrays_of(value).items()}
    return arrays


def _metadata_of(step: Step) -> dict[str, Any]:
    values = {field.name: getattr(step, field.name) for field in fields(step)}
    return {"kind": step.kind} | {
        name: _metadata_of(value) if isinstance(value, Step) else value
        for name, value in values.items()
        if not isinstance(value, np.ndarray)
    }


def arrays_of(front_end: FrontEnd) -> dict[str, Array]:
    arrays = {"channel_low": front_end.channels.low, "channel_high": front_end.channels.high}
    for place, step in enumerate(front_end.steps):
        arrays |= {step_array_name(place, name): values for name, values in _arrays_of(step).items()}
    return arrays


def metadata_of(front_end: FrontEnd) -> dict[str, Any]:
    channels = front_end.channels
    return {
        "channel_names": channels.names,
        "missing_markers": channels.markers,
        "ranges_known": channels.ranges_known,
        "left_out_columns": channels.left_out,
        "framing": None if front_end.framing is None else asdict(front_end.framing),
        "steps": list(map(_metadata_of, front_end.steps)),
    }


def _step(metadata: Mapping[str, Any], arrays: Mapping[str, Array], prefix: str) -> Step:
    def value_of(name: str) -> Any:
        if name not in metadata:
            return arrays[prefix + name]
        return _step(metadata[name], arrays, f"{prefix}{name}_") if isinstance(metadata[name], dict) else metadata[name]

    kind = STEPS[metadata["kind"]]
    return kind(*(value_of(field.name) for field in fields(kind)))


def restore(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> FrontEnd:
    names, framing = metadata["channel_names"], metadata["framing"]
    channels = Inputs(
        len(arrays["channel_low"]),
        arrays["channel_low"],
        arrays["channel_high"],
        names=None if names is None else tuple(names),
        markers=tuple(metadata["missing_markers"]),
        ranges_known=bool(metadata["ranges_known"]),
        left_out=tuple(metadata["left_out_columns"]),
    )
    if framing is not None:
        trigger = None if framing.get("trigger") is None else Trigger(**framing["trigger"])
        lists = {name: tuple(framing[name]) for name in ("lively", "breaks")}
        framing = Framing(**framing | lists | {"trigger": trigger})
    steps = (_step(step, arrays, step_array_name(place, "")) for place, step in enumerate(metadata["steps"]))
    return FrontEnd(channels, tuple(steps), framing)
