"""The metadata of today's format: every entry that a file may hold, and its type. docs/formats.md says what they mean.

`restore` checks what it is given against this, so the parts of a rule base check only that their values make sense.
"""

from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypedDict, Union, get_args, get_origin

from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.formulas.formula import Formula
from tsk_edge.rulebase.card import Card
from tsk_edge.rulebase.front_end import STEPS
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.outputs import Threshold
from tsk_edge.rulebase.profile import Answers


class IntervalsEntry(TypedDict):
    coverages: list[float]
    half_widths: list[float]


class TargetEntry(TypedDict):
    name: str
    task: str
    link: str
    target_offset: float
    target_scale: float
    intervals: IntervalsEntry


class FrontEndEntry(TypedDict):
    channel_names: list[str] | None
    missing_markers: list[float]
    ranges_known: bool
    left_out_columns: list[int]
    framing: Framing | None
    steps: list[dict[str, Any]]  # each has a `kind`, and the fields of its class; an array that it lacks is null


class Metadata(TypedDict):
    """Beside these stand the fields of the `Card`, and the parameters of the formulas."""

    format_version: int
    # The inputs
    front_end: FrontEndEntry
    n_columns: int
    feature_names: list[str] | None
    categories: list[tuple[int, list[tuple[int, str]]]]  # a column, and its codes with their words
    missing_markers: list[float]
    ranges_known: bool
    reach: float
    scaled_in_float32: bool
    left_out_columns: list[int]
    # The rules
    membership: str
    aggregation: str
    or_operator: str  # these two only where the membership is "mixed"
    is_sum: bool
    # The outputs
    task: str
    link: str
    classes: list[bool | int | float | str]
    class_type: str
    positive_class: int | None
    threshold: Threshold
    intervals: IntervalsEntry
    targets: list[TargetEntry]
    false_alarms: float | None
    alarm: tuple[int, int]
    # Of the training rows
    nonlinearity: float | None
    answers: Answers
    mixed_step: float
    range_limit: float | None
    # Only in ONNX files
    weight_type: str
    probe_scores: list[float]
    # Only in checkpoints
    parameters: dict[str, Any]
    history: dict[str, list[float]]
    ridge_alpha: float | int | None


def _check_entries(entries: dict[str, Any], types: dict[str, Any], path: str) -> None:
    """One that is missing shows when it is read."""
    for key, value in entries.items():
        require(key in types, f"this release knows no entry {quote(f'{path}{key}')}; upgrade tsk-edge")
        check_type(value, types[key], f"{path}{key}")


def _json_types(expected: Any) -> tuple[type, ...]:
    """What may stand for it. Before metadata is written, its lists may be tuples."""
    kind = get_origin(expected) or expected
    if kind in (list, tuple):
        return list, tuple
    return (dict,) if is_dataclass(kind) or issubclass(kind, dict) else (kind,)


def check_type(value: Any, expected: Any, path: str) -> None:
    """`expected` is an annotation. A dataclass or a TypedDict stands for an object with its fields."""
    if type(value) is expected or expected is Any:
        return
    options = get_args(expected) if get_origin(expected) in (Union, UnionType) else [expected]
    fitting = [option for option in options if type(value) in _json_types(option)]
    if not fitting:
        names = " or ".join(_json_types(option)[0].__name__ for option in options)
        raise TskEdgeError(f"{quote(path)} must be {names}, not {type(value).__name__}")
    kind, inner = get_origin(fitting[0]), get_args(fitting[0])
    if kind is dict:
        _check_entries(value, dict.fromkeys(value, inner[1]), f"{path}.")
    elif isinstance(value, dict):
        _check_entries(value, fitting[0].__annotations__, f"{path}.")
    elif kind is tuple and ... not in inner:
        require(len(value) == len(inner), f"{quote(path)} must have {len(inner)} entries")
        for place, item in enumerate(value):
            check_type(item, inner[place], f"{path}[{place}]")
    elif kind is not None and set(map(type, value)) != {inner[0]}:  # a list of names may be very long
        for place, item in enumerate(value):
            check_type(item, inner[0], f"{path}[{place}]")


def formula_parameters() -> dict[str, type]:
    formulas = [formula for role in Formula.__subclasses__() for formula in role.__subclasses__()]
    return {field.name.removesuffix("_"): float for formula in formulas for field in fields(formula)}


def _check_step(step: dict[str, Any], path: str) -> None:
    kind = str(step.get("kind"))
    require(kind in STEPS, f"this release has no step {quote(kind)}; upgrade tsk-edge")
    types: dict[str, Any] = {"kind": str}
    for field in fields(STEPS[kind]):
        if is_dataclass(field.type):  # a step within this one
            types[field.name] = dict[str, Any]
        else:
            types[field.name] = field.type if field.type in (bool, int, float, str) else NoneType
    _check_entries(step, types, path)
    for name, inner in step.items():
        if isinstance(inner, dict):
            _check_step(inner, f"{path}{name}.")


def check_metadata(metadata: dict[str, Any]) -> None:
    _check_entries(metadata, formula_parameters() | Card.__annotations__ | Metadata.__annotations__, "")
    for place, step in enumerate(metadata.get("front_end", {}).get("steps", [])):
        _check_step(step, f"front_end.steps[{place}].")
