"""A rule base as JSON-ready facts and named arrays: what checkpoints and ONNX files both hold."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.rulebase.antecedents import Antecedents, Heads, Yager
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.model import RuleBase
from tsk_edge.rulebase.outputs import Classes, Target
from tsk_edge.rulebase.profile import Profile

FORMAT_VERSION = 1
PROFILE_ARRAYS = ("feature_means", "feature_deviations", "mean_firing", "peak_firing")
_LABEL_TYPES = {"bool", "str", "object", "float16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


def arrays_of(model: RuleBase) -> dict[str, Array]:
    parts = [part for part in (model.inputs, model.antecedents, model, model.profile) if part is not None]
    values = {field.name: getattr(part, field.name) for part in parts for field in fields(part)}
    if model.antecedents.counts.max() == 1:
        del values["counts"]
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def facts_of(model: RuleBase) -> dict[str, Any]:
    inputs, antecedents, output = model.inputs, model.antecedents, model.output
    facts: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "family": antecedents.family,
        "task": output.task,
        "n_columns": inputs.n_columns,
        "feature_names": inputs.names,
        "categories": [[column, list(words.items())] for column, words in sorted(inputs.categories.items())],
        "missing_markers": inputs.markers,
        "ranges_known": inputs.ranges_known,
        "nonlinearity": None if model.profile is None else model.profile.nonlinearity,
    }
    if isinstance(antecedents, Yager):
        facts |= {"k": antecedents.k, "lambda": antecedents.lam}
    if isinstance(output, Target):
        return facts | {"target_offset": output.offset, "target_scale": output.scale}
    class_type = "str" if output.labels.dtype.kind in "UT" else output.labels.dtype.name
    return facts | {"classes": output.labels.tolist(), "class_type": class_type, "temperature": output.temperature}


def labels_from(values: list[Any], class_type: str) -> Array:
    require(class_type in _LABEL_TYPES, f"unknown label type {quote(class_type)}")
    return np.array(values, dtype=class_type)


def check_version(version: object, source: object) -> None:
    require(type(version) is int and version >= 1, f"{source} is damaged: it has no valid format version")
    require(
        version == FORMAT_VERSION,
        f"{source} has format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade tsk-edge",
    )


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Blame the file for whatever goes wrong while its contents are put together."""
    try:
        yield
    except KeyError as error:
        raise TskEdgeError(f"{source} is not a valid model: {quote(error.args[0])} is missing") from None
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise TskEdgeError(f"{source} is not a valid model: {error}") from None


def restore(facts: Mapping[str, Any], arrays: Mapping[str, Array]) -> RuleBase:
    names = facts["feature_names"]
    inputs = Inputs(
        facts["n_columns"],
        arrays["low"],
        arrays["high"],
        names=None if names is None else tuple(names),
        columns=arrays.get("columns"),
        markers=tuple(facts["missing_markers"]),
        clip_low=arrays.get("clip_low"),
        clip_high=arrays.get("clip_high"),
        fill=arrays.get("fill"),
        levels=arrays.get("levels"),
        categories={column: dict(words) for column, words in facts["categories"]},
        ranges_known=bool(facts["ranges_known"]),
    )
    require(facts["family"] in (Yager.family, Heads.family), "unknown model family")
    require(facts["task"] in (Classes.task, Target.task), "unknown task")
    sets = arrays["centres"], arrays["spreads"], arrays.get("counts", np.ones(arrays["centres"].shape[:-1], int))
    antecedents: Antecedents = (
        Yager(*sets, facts["k"], facts["lambda"])
        if facts["family"] == Yager.family
        else Heads(arrays["features"], *sets)
    )
    output: Classes | Target = (
        Classes(labels_from(facts["classes"], facts["class_type"]), facts["temperature"])
        if facts["task"] == Classes.task
        else Target(facts["target_offset"], facts["target_scale"])
    )
    weights = arrays["weights"]
    if "weight_steps" in arrays:  # int8 or float16 weights count in steps
        weights = weights.astype(np.float32) * arrays["weight_steps"]
    profile = None
    if facts["nonlinearity"] is not None:
        profile = Profile(**{name: arrays[name] for name in PROFILE_ARRAYS}, nonlinearity=facts["nonlinearity"])
    return RuleBase(inputs, antecedents, weights, arrays["biases"], output, profile)
