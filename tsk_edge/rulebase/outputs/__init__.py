"""What a model answers with. Each task is a class in a file of its own; other code knows only `TaskOutputs`.

Results go by the same names in the predictor, the ONNX file and the server. The *truth* is what `truth_of` makes of a
user's `y`, and *values* are the link's, rows x outputs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.formulas.links import Link, Rescale
from tsk_edge.rulebase.arrays import Array, Shape
from tsk_edge.rulebase.outputs.intervals import COVERAGE, Intervals

Results = dict[str, Array]  # by name, each with one entry for each row
Quality = dict[str, Any]  # figures and small tables, by name
CLASS_INDEX, PROBABILITIES, PREDICTION = "class_index", "probabilities", "prediction"
Self = TypeVar("Self", bound="TaskOutputs")


@dataclass(frozen=True)
class Threshold:
    """One class is chosen from this probability on. Below it, the likeliest of the others is."""

    class_index: int
    probability: float

    def __post_init__(self) -> None:
        require(0 <= self.probability <= 1, "the decision threshold must be a probability")

    def votes(self, probabilities: Array) -> Array:
        """The class with the most is chosen."""
        votes = probabilities.copy()
        votes[:, self.class_index] = np.where(probabilities[:, self.class_index] >= self.probability, 2, -1)
        return votes


class TaskOutputs(ABC):
    """The defaults are those of a task with one answer, no labels and no intervals."""

    task: ClassVar[str]
    main_result: ClassVar[str]  # the link's values, from which all other results follow
    has_bounded_losses: ClassVar[bool]  # whether a mistyped truth costs one mistake, and not any amount
    link: Link

    # Answering.

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of scores."""

    @property
    @abstractmethod
    def shapes(self) -> dict[str, Shape]:
        """Of each result, for one row."""

    @property
    def classes(self) -> list[Any]:
        return []

    @abstractmethod
    def predictions(self, values: Array) -> Array:
        """What `predict` returns."""

    def results(self, values: Array) -> Results:
        return {PREDICTION: self.predictions(values)}

    def values_in(self, results: Results) -> Array:
        return results[self.main_result].reshape(-1, self.size)

    @abstractmethod
    def records(self, results: Results) -> list[dict[str, Any]]:
        """Each row's answer, as the server sends it."""

    def by_name(self, answer: Any) -> Any:
        """One row's prediction or interval, by target where there are several."""
        return answer

    @abstractmethod
    def metadata(self) -> dict[str, Any]:
        """Its part of what files hold."""

    # Learning and measuring.

    @abstractmethod
    def truth_of(self, y: Any) -> Array:
        """From what users pass."""

    def is_known(self, truth: Array) -> Array:
        """For each row, whether the model has an output that could give this truth."""
        return np.ones(len(truth), bool)

    def absent_labels(self, truth: Array) -> list[Any]:
        return []

    def strata(self, truth: Array) -> Array:
        """For each row, the kind of which a split should keep some on both sides."""
        return np.zeros(len(truth), int)

    @abstractmethod
    def aims(self, truth: Array) -> Array:
        """The values of a perfect model."""

    @property
    def error_unit(self) -> Any:
        """For each output or for all, the size of an error that is as wrong as can be expected."""
        return 1.0

    def relative_values(self, scores: Array) -> Array:
        """Values whose differences are in error units."""
        return self.link.values(scores)

    def squared_errors(self, truth: Array, values: Array) -> Array:
        """Rows x targets."""
        return np.square(values - self.aims(truth))

    def losses(self, truth: Array, values: Array) -> Array:
        """Rows x targets: what `score` counts against the model."""
        return self.squared_errors(truth, values)

    @abstractmethod
    def looks_mistyped(self, truth: Array, values: Array, z: Array) -> Array:
        """For each row, whether its truth is far from what the model and the other scaled rows say."""

    @abstractmethod
    def score(self, truth: Array, values: Array, row_weights: Any = None) -> float:
        """scikit-learn's usual one for the task."""

    @abstractmethod
    def quality(self, truth: Array, values: Array, guess: Array | None = None) -> Quality:
        """Beside a baseline that always answers with `guess`, by default the best constant."""

    # Intervals.

    @property
    def all_intervals(self) -> list[Intervals]:
        """One for each target, or none."""
        return []

    def with_intervals(self: Self, truth: Array, values: Array) -> Self:
        """From held-out answers."""
        return self

    def with_wider_intervals(self: Self, truth: Array, values: Array) -> Self:
        """Those that it has, widened wherever these answers need more."""
        return self

    def without_intervals(self: Self) -> Self:
        return self

    @property
    def usual_coverage(self) -> float | None:
        """The default one, if the model has intervals that reach it."""
        return COVERAGE if any(intervals.coverages[-1] >= COVERAGE for intervals in self.all_intervals) else None

    def interval_offsets(self, coverage: float) -> Array:
        """What to add to a prediction for the two ends of its interval: 2, or targets x 2."""
        raise TskEdgeError(f"this is a {self.task} model, which has no intervals")

    # Explaining.

    @property
    def each_target(self) -> dict[str, Any]:
        """Where there are several, the outputs of each alone, by its name."""
        return {}

    @property
    @abstractmethod
    def score_names(self) -> list[str]: ...

    @property
    def score_units(self) -> Link:
        """From scores to the units in which rules and contributions show them."""
        return Rescale(0.0, 1.0)

    def recipe(self) -> dict[str, Any]:
        """What the rules as data need besides, to get from scores in those units to answers."""
        return {"targets": list(self.each_target)} if self.each_target else {}

    @abstractmethod
    def verdict(self, scores: Array) -> tuple[dict[str, Any], Array]:
        """One row's answer from its scores in those units, and the weights of the sum of them that explains it."""

    @property
    @abstractmethod
    def description(self) -> str:
        """What follows "The model predicts TARGET, "."""

    @property
    def card_entries(self) -> dict[str, str]:
        return {}

    def curves(self, target: str | None) -> tuple[str, dict[int, str]]:
        """For plots: what the values are, and the outputs that are worth drawing, with their names."""
        return target or "prediction", {0: ""}

    @abstractmethod
    def groups(self, truth: Array) -> tuple[str, list[str], Array]:
        """For plots: what rows are grouped by, the groups' names, and each row's group or -1."""
