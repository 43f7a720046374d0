"""What a model answers with. Results go by the same names in the predictor, the ONNX file and the server."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import quote, require
from tsk_edge.formulas.links import Link, Rescale
from tsk_edge.rulebase.arrays import Array, Shape, float32_resolves

Results = dict[str, Array]  # by name, each with one entry for each row
CLASS_INDEX, PROBABILITIES, PREDICTION = "class_index", "probabilities", "prediction"
_LABEL_TYPES = {"bool", "str", "object", "float16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


def labels_from(values: list[Any], class_type: str) -> Array:
    require(class_type in _LABEL_TYPES, f"unknown label type {quote(class_type)}")
    return np.array(values, dtype=class_type)


@dataclass(frozen=True, eq=False)
class Classes:
    """A probability for each class, and the decision."""

    task: ClassVar[str] = "classification"
    main_result: ClassVar[str] = PROBABILITIES  # the link's values, from which all other results follow
    fits_float32: ClassVar[bool] = True
    labels: Array
    link: Link

    def __post_init__(self) -> None:
        require(self.labels.ndim == 1 and len(self.labels) >= 2, "a classifier needs at least two classes")
        limits.enforce(len(self.labels), limits.CLASSES, "classes")
        values = self.labels.tolist()
        require(all(type(v) in (bool, int, float, str) for v in values), "labels must be numbers, text or booleans")
        require(len(set(values)) == len(values), "a class is listed twice")

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def score_names(self) -> list[str]:
        return [f"score({label})" for label in self.labels.tolist()]

    @property
    def shapes(self) -> dict[str, Shape]:
        """Of each result, for one row."""
        return {CLASS_INDEX: (), PROBABILITIES: (self.size,)}

    def results(self, values: Array) -> Results:
        return {CLASS_INDEX: values.argmax(axis=1).astype(np.int64, copy=False), PROBABILITIES: values}

    def predictions(self, values: Array) -> Array:
        return self.labels[values.argmax(axis=1)]

    def metadata(self) -> dict[str, Any]:
        class_type = "str" if self.labels.dtype.kind in "UT" else self.labels.dtype.name
        return {"task": self.task, "classes": self.labels.tolist(), "class_type": class_type, **self.link.metadata()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Classes":
        return cls(labels_from(metadata["classes"], metadata["class_type"]), Link.from_metadata(metadata))


@dataclass(frozen=True, eq=False)
class Target:
    """A value in the target's units. The link's scale is the width of the target's training range."""

    task: ClassVar[str] = "regression"
    main_result: ClassVar[str] = PREDICTION
    size: ClassVar[int] = 1
    link: Link

    def __post_init__(self) -> None:
        require(isinstance(self.link, Rescale), "a regressor's link must be a rescaling")

    @property
    def fits_float32(self) -> bool:
        # Rounding the output may take a tenth of what rounding an input may.
        offset, scale = self.link.offset, self.link.gain
        return bool(float32_resolves(offset, offset + scale / 10)) and scale < 1e20

    @property
    def score_names(self) -> list[str]:
        return [PREDICTION]

    @property
    def shapes(self) -> dict[str, Shape]:
        return {PREDICTION: ()}

    def results(self, values: Array) -> Results:
        return {PREDICTION: self.predictions(values)}

    def predictions(self, values: Array) -> Array:
        return values.reshape(len(values))

    def metadata(self) -> dict[str, Any]:
        return {"task": self.task, **self.link.metadata()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Target":
        return cls(Link.from_metadata(metadata))


Outputs = Classes | Target
OUTPUTS_BY_TASK: dict[str, type[Classes] | type[Target]] = {Classes.task: Classes, Target.task: Target}


def values_in(results: Results, outputs: Outputs) -> Array:
    """The link's values, rows x outputs."""
    return results[outputs.main_result].reshape(-1, outputs.size)
