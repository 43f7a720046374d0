"""A front end as metadata and named arrays."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import STEPS, FrontEnd, Step
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.inputs import Inputs


def step_array_name(place: int, name: str) -> str:
    return f"step{place}_{name}"


def _parts(step: Step, arrays: bool) -> dict[str, Any]:
    values = {field.name: getattr(step, field.name) for field in fields(step)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray) == arrays}


def arrays_of(front_end: FrontEnd) -> dict[str, Array]:
    arrays = {"channel_low": front_end.channels.low, "channel_high": front_end.channels.high}
    for place, step in enumerate(front_end.steps):
        arrays |= {step_array_name(place, name): values for name, values in _parts(step, arrays=True).items()}
    return arrays


def metadata_of(front_end: FrontEnd) -> dict[str, Any]:
    channels = front_end.channels
    return {
        "channel_names": channels.names,
        "missing_markers": channels.markers,
        "ranges_known": channels.ranges_known,
        "left_out_columns": channels.left_out,
        "framing": None if front_end.framing is None else asdict(front_end.framing),
        "steps": [{"kind": step.kind} | _parts(step, arrays=False) for step in front_end.steps],
    }


def _step(place: int, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Step:
    kind = STEPS[metadata["kind"]]
    names = [field.name for field in fields(kind)]
    return kind(*(metadata[name] if name in metadata else arrays[step_array_name(place, name)] for name in names))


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
        framing = Framing(**framing | {name: tuple(framing[name]) for name in ("lively", "breaks")})
    return FrontEnd(channels, tuple(_step(*entry, arrays) for entry in enumerate(metadata["steps"])), framing)
