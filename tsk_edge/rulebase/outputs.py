"""The output transforms: from scores to class probabilities, or to the target's units."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, float32_resolves, softmax

MIN_PROBABILITY = 1e-20  # added to every probability, so that its logarithm is finite


@dataclass(frozen=True, eq=False)
class Classes:
    task: ClassVar[str] = "classification"
    labels: Array
    temperature: float | None  # None for highFIS's rule, which clips the scores and tops them up

    def __post_init__(self) -> None:
        require(self.labels.ndim == 1 and len(self.labels) >= 2, "a classifier needs at least two classes")
        limits.enforce(len(self.labels), limits.CLASSES, "classes")
        values = self.labels.tolist()
        require(all(type(v) in (bool, int, float, str) for v in values), "labels must be numbers, text or booleans")
        require(len(set(values)) == len(values), "a class is listed twice")
        valid = self.temperature is None or (type(self.temperature) is float and 1e-6 < self.temperature < 1e6)
        require(valid, "the temperature must be positive")

    @property
    def size(self) -> int:
        return len(self.labels)

    def transform(self, scores: Array) -> Array:
        if self.temperature is not None:
            return softmax(scores / self.temperature) + MIN_PROBABILITY
        positive = np.maximum(scores, 0)
        total = positive.sum(axis=-1, keepdims=True)
        return positive / np.maximum(total, 1) + np.maximum(1 - total, 0) / self.size


@dataclass(frozen=True, eq=False)
class Target:
    """A score of 0 predicts `offset`, and each unit of score adds `scale`, the width of the training range."""

    task: ClassVar[str] = "regression"
    size: ClassVar[int] = 1
    offset: float
    scale: float

    def __post_init__(self) -> None:
        numbers = type(self.offset) is float and type(self.scale) is float
        require(numbers and abs(self.offset) < 1e290 and 0 < self.scale < 1e290, "the target's scaling is invalid")

    @property
    def fits_float32(self) -> bool:
        # Rounding the output may take a tenth of what rounding an input may.
        return bool(float32_resolves(self.offset, self.offset + self.scale / 10)) and self.scale < 1e20

    def transform(self, scores: Array) -> Array:
        return scores * self.scale + self.offset
