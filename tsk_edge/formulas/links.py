"""How scores become what a model answers with: probabilities, or values in the target's units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tsk_edge.errors import require
from tsk_edge.formulas.formula import Formula
from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.formulas.ops import Ops, Value

MIN_PROBABILITY = 1e-20  # added to every probability, so that its logarithm is finite


class Link(Formula, ABC):
    """values = activate(gain * scores) + offset. The two numbers stand apart so that exports can fold them away."""

    role = "link"

    @property
    def gain(self) -> Value:
        return 1.0

    @property
    def offset(self) -> Value:
        return 0.0

    def activate(self, ops: Ops, scores: Value, n_outputs: int) -> Value:
        return scores

    def values(self, scores: Value) -> Value:
        return self.activate(NUMPY, self.gain * scores, scores.shape[-1]) + self.offset

    @abstractmethod
    def bounds(self, scores: Value, slack: float) -> tuple[Value, Value]:
        """The least and the greatest values that can come from scores within `slack` of these."""


@dataclass(frozen=True)
class Rescale(Link):
    """A score of 0 predicts `target_offset`, and each unit of score adds `target_scale`."""

    kind = "rescale"
    target_offset: float
    target_scale: float

    def check(self) -> None:
        require(abs(self.target_offset) < 1e290 and 0 < self.target_scale < 1e290, "the target's scaling is invalid")

    @property
    def gain(self) -> float:
        return self.target_scale

    @property
    def offset(self) -> float:
        return self.target_offset

    def bounds(self, scores: Value, slack: float) -> tuple[Value, Value]:
        return self.values(scores - slack), self.values(scores + slack)


@dataclass(frozen=True)
class RescaleEach(Link):
    """For several targets. Files store each one's own `Rescale`, and never this."""

    kind = "rescale_each"
    links: tuple[Link, ...]

    def __post_init__(self) -> None:
        require(all(isinstance(link, Rescale) for link in self.links), "a regressor's link must be a rescaling")

    @property
    def gain(self) -> Value:
        return np.array([link.gain for link in self.links])

    @property
    def offset(self) -> Value:
        return np.array([link.offset for link in self.links])

    def bounds(self, scores: Value, slack: float) -> tuple[Value, Value]:
        return self.values(scores - slack), self.values(scores + slack)


@dataclass(frozen=True)
class Softmax(Link):
    kind = "softmax"
    temperature: float

    def check(self) -> None:
        require(1e-6 < self.temperature < 1e6, "the temperature must be positive")

    @property
    def gain(self) -> float:
        return 1 / self.temperature

    @property
    def offset(self) -> float:
        return MIN_PROBABILITY

    def activate(self, ops: Ops, scores: Value, n_outputs: int) -> Value:
        return ops.softmax(scores)

    def bounds(self, scores: Value, slack: float) -> tuple[Value, Value]:
        logits = (scores - NUMPY.max(scores)) / self.temperature
        logs = logits - np.log(NUMPY.sum(np.exp(logits)))
        room = 2 * slack / self.temperature + 1e-5  # the small terms are for float32's rounding of the result
        return np.exp(logs - room) - 1e-12, np.exp(np.minimum(logs + room, 1e-5)) + 1e-12


@dataclass(frozen=True)
class TopUp(Link):
    """highFIS's probabilities: the positive scores, divided by their sum if that exceeds 1, else topped up equally."""

    kind = "top_up"

    def activate(self, ops: Ops, scores: Value, n_outputs: int) -> Value:
        positive = ops.at_least(scores, 0.0)
        total = ops.sum(positive)
        return positive / ops.at_least(total, 1.0) + ops.at_least(1 - total, 0.0) / n_outputs

    def bounds(self, scores: Value, slack: float) -> tuple[Value, Value]:
        room = 2 * scores.shape[-1] * slack / np.maximum(NUMPY.sum(scores.clip(min=0)), 1)
        exact = self.values(scores)
        return exact - room, exact + room
