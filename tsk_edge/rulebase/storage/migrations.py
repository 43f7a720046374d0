"""Brings what older releases stored up to today's format, one version at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tsk_edge.rulebase.arrays import Array

Stored = tuple[dict[str, Any], dict[str, Array]]  # metadata and arrays


def _from_version_1(metadata: dict[str, Any], arrays: dict[str, Array]) -> Stored:
    """Version 1 left the formulas to the family and to nulls, and gave MHTSK's sets an axis for the heads."""
    if metadata["family"] == "mhtsk":
        metadata |= {"membership": "gaussian", "aggregation": "product"}
        arrays |= {name: arrays[name].reshape(-1, arrays[name].shape[-1]) for name in ("centres", "spreads")}
        if "counts" in arrays:
            arrays["counts"] = arrays["counts"].ravel()
    elif metadata["k"] is None:
        metadata |= {"membership": "gaussian", "aggregation": "yager", "strength_floor": 1e-30}
    else:
        metadata |= {"membership": "composite_exponential", "aggregation": "yager", "strength_floor": 1e-3}
    if metadata["task"] == "regression":
        metadata["link"] = "rescale"
    else:
        metadata["link"] = "top_up" if metadata["temperature"] is None else "softmax"
    return {
        key: value for key, value in metadata.items() if value is not None or key not in ("k", "temperature")
    }, arrays


def _with_segments(step: dict[str, Any]) -> dict[str, Any]:
    """Version 2 cut every window into segments as SciPy's Welch does. None of its features was a frequency."""
    segment = min(step["length"], 256)
    return step | {"is_mirrored": False, "segment": segment, "n_fft": segment, "rate": float(step["length"])}


def _from_version_2(metadata: dict[str, Any], arrays: dict[str, Array]) -> Stored:
    """Version 2 always scaled in float64, and had one limit of novelty in place of its modes' spreads."""
    metadata["scaled_in_float32"] = False
    if (limit := metadata.pop("novelty_limit", None)) is not None:
        arrays |= {"novelty_spreads": np.array([[limit]], np.float32), "novelty_floors": np.zeros(1, np.float16)}
    if front_end := metadata.get("front_end"):
        steps = [_with_segments(step) if "length" in step else step for step in front_end["steps"]]
        metadata["front_end"] = front_end | {"steps": steps}
    return metadata, arrays


_MIGRATIONS: dict[int, Callable[[dict[str, Any], dict[str, Array]], Stored]] = {1: _from_version_1, 2: _from_version_2}
FORMAT_VERSION = max(_MIGRATIONS) + 1


def migrate(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Stored:
    stored = dict(metadata), dict(arrays)
    for version in range(metadata["format_version"], FORMAT_VERSION):
        stored = _MIGRATIONS[version](*stored)
    return stored
