"""What a model answers with. Results go by the same names in the predictor, the ONNX file and the server."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.formulas.links import Link, Rescale, RescaleEach
from tsk_edge.rulebase.arrays import Array, Shape, float32_resolves
from tsk_edge.rulebase.intervals import COVERAGE, NO_INTERVALS, Intervals

Results = dict[str, Array]  # by name, each with one entry for each row
CLASS_INDEX, PROBABILITIES, PREDICTION = "class_index", "probabilities", "prediction"
_LABEL_TYPES = {"bool", "str", "object", "float16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


def labels_from(values: list[Any], class_type: str) -> Array:
    require(class_type in _LABEL_TYPES, f"unknown label type {quote(class_type)}")
    return np.array(values, dtype=class_type)


@dataclass(frozen=True)
class Threshold:
    """One class is chosen from this probability on. Below it, the likeliest of the others is."""

    class_index: int
    probability: float

    def __post_init__(self) -> None:
        valid = type(self.class_index) is int and type(self.probability) is float and 0 <= self.probability <= 1
        require(valid, "the decision threshold must be a probability")

    def votes(self, probabilities: Array) -> Array:
        """The class with the most is chosen."""
        votes = probabilities.copy()
        votes[:, self.class_index] = np.where(probabilities[:, self.class_index] >= self.probability, 2, -1)
        return votes


@dataclass(frozen=True, eq=False)
class Classes:
    """A probability for each class, and the decision."""

    task: ClassVar[str] = "classification"
    main_result: ClassVar[str] = PROBABILITIES  # the link's values, from which all other results follow
    fits_float32: ClassVar[bool] = True
    labels: Array
    link: Link
    threshold: Threshold | None = None  # without one, the likeliest class is chosen
    positive: int | None = None  # the class that risk, the ROC curve and any threshold speak of

    def __post_init__(self) -> None:
        require(self.labels.ndim == 1 and len(self.labels) >= 2, "a classifier needs at least two classes")
        limits.enforce(len(self.labels), limits.CLASSES, "classes")
        values = self.labels.tolist()
        require(all(type(v) in (bool, int, float, str) for v in values), "labels must be numbers, text or booleans")
        require(len(set(values)) == len(values), "a class is listed twice")
        require(self.threshold is None or 0 <= self.threshold.class_index < self.size, "the threshold has no class")
        require(
            self.positive is None or (type(self.positive) is int and 0 <= self.positive < self.size), "no such class"
        )

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def event(self) -> int | None:
        """The positive class. Of two, that is the second unless another was chosen."""
        return 1 if self.positive is None and self.size == 2 else self.positive

    @property
    def score_names(self) -> list[str]:
        return [f"score({label})" for label in self.labels.tolist()]

    @property
    def shapes(self) -> dict[str, Shape]:
        """Of each result, for one row."""
        return {CLASS_INDEX: (), PROBABILITIES: (self.size,)}

    def votes(self, values: Array) -> Array:
        return values if self.threshold is None else self.threshold.votes(values)

    def choose(self, values: Array) -> Array:
        """Each row's class index."""
        return self.votes(values).argmax(axis=1)

    def results(self, values: Array) -> Results:
        return {CLASS_INDEX: self.choose(values).astype(np.int64, copy=False), PROBABILITIES: values}

    def predictions(self, values: Array) -> Array:
        return self.labels[self.choose(values)]

    def metadata(self) -> dict[str, Any]:
        class_type = "str" if self.labels.dtype.kind in "UT" else self.labels.dtype.name
        classes = {"classes": self.labels.tolist(), "class_type": class_type, "positive_class": self.positive}
        threshold = {} if self.threshold is None else {"threshold": asdict(self.threshold)}
        return {"task": self.task, **classes, **self.link.metadata(), **threshold}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Classes":
        threshold = Threshold(**metadata["threshold"]) if "threshold" in metadata else None
        labels = labels_from(metadata["classes"], metadata["class_type"])
        return cls(labels, Link.from_metadata(metadata), threshold, metadata.get("positive_class"))


@dataclass(frozen=True, eq=False)
class Target:
    """A value in the target's units. The link's scale is the width of the target's training range."""

    task: ClassVar[str] = "regression"
    main_result: ClassVar[str] = PREDICTION
    size: ClassVar[int] = 1
    link: Link
    intervals: Intervals | None = None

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

    def half_width(self, coverage: float) -> float:
        if self.intervals is None:
            raise TskEdgeError(NO_INTERVALS)
        return self.intervals.half_width(coverage)

    def metadata(self) -> dict[str, Any]:
        metadata = {"task": self.task, **self.link.metadata()}
        if self.intervals is not None:
            metadata["intervals"] = {name: values.tolist() for name, values in vars(self.intervals).items()}
        return metadata

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Target":
        intervals = Intervals(**metadata["intervals"]) if "intervals" in metadata else None
        return cls(Link.from_metadata(metadata), intervals)


@dataclass(frozen=True, eq=False)
class Targets:
    """Several values, which share the rules' IF parts."""

    task: ClassVar[str] = Target.task
    main_result: ClassVar[str] = PREDICTION
    names: tuple[str, ...]
    targets: tuple[Target, ...]

    def __post_init__(self) -> None:
        limits.enforce(len(self.names), limits.TARGETS, "targets")
        require(all(type(name) is str for name in self.names), "a target's name is not text")
        require(len(set(self.names)) == len(self.names) == len(self.targets) > 1, "each target needs a name of its own")
        coverages = {target.intervals and tuple(target.intervals.coverages) for target in self.targets}
        require(len(coverages) == 1, "the targets' intervals differ in their coverages")

    @property
    def size(self) -> int:
        return len(self.targets)

    @cached_property
    def link(self) -> Link:
        return RescaleEach(tuple(target.link for target in self.targets))

    @property
    def fits_float32(self) -> bool:
        return all(target.fits_float32 for target in self.targets)

    @property
    def score_names(self) -> list[str]:
        return list(self.names)

    @property
    def shapes(self) -> dict[str, Shape]:
        return {PREDICTION: (self.size,)}

    def results(self, values: Array) -> Results:
        return {PREDICTION: values}

    def predictions(self, values: Array) -> Array:
        return values

    def half_width(self, coverage: float) -> Array:
        return np.array([target.half_width(coverage) for target in self.targets])

    def metadata(self) -> dict[str, Any]:
        each = [{"name": name} | target.metadata() for name, target in zip(self.names, self.targets, strict=True)]
        return {"task": self.task, "targets": each}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Targets":
        each = metadata["targets"]
        return cls(tuple(entry["name"] for entry in each), tuple(map(Target.from_metadata, each)))


Outputs = Classes | Target | Targets


def outputs_in(metadata: Mapping[str, Any]) -> Outputs:
    if metadata["task"] == Classes.task:
        return Classes.from_metadata(metadata)
    require(metadata["task"] == Target.task, "unknown task")
    return Targets.from_metadata(metadata) if "targets" in metadata else Target.from_metadata(metadata)


def intervals_in(outputs: Outputs) -> list[Intervals]:
    """One for each target, or none."""
    targets = outputs.targets if isinstance(outputs, Targets) else [outputs] if isinstance(outputs, Target) else []
    return [target.intervals for target in targets if target.intervals is not None]


def _each_with(outputs: Target | Targets, intervals: Sequence[Intervals | None]) -> Outputs:
    if isinstance(outputs, Target):
        return replace(outputs, intervals=intervals[0])
    each = zip(outputs.targets, intervals, strict=True)
    return replace(outputs, targets=tuple(replace(target, intervals=its_own) for target, its_own in each))


def with_intervals(outputs: Outputs, truth: Array, values: Array) -> Outputs:
    """From held-out answers, rows x outputs. A classifier has none."""
    if isinstance(outputs, Classes):
        return outputs
    return _each_with(outputs, [Intervals.from_errors(errors) for errors in (truth.reshape(values.shape) - values).T])


def with_intervals_at_least(outputs: Target | Targets, others: Outputs) -> Outputs:
    pairs = zip(intervals_in(outputs), intervals_in(others), strict=True)
    return _each_with(outputs, [ours.at_least(theirs) for ours, theirs in pairs])


def without_intervals(outputs: Outputs) -> Outputs:
    return outputs if isinstance(outputs, Classes) else _each_with(outputs, [None] * outputs.size)


def usual_coverage(outputs: Outputs) -> float | None:
    """The default one, if the model has intervals that reach it."""
    return COVERAGE if any(intervals.coverages[-1] >= COVERAGE for intervals in intervals_in(outputs)) else None


def interval_offsets(outputs: Outputs, coverage: float) -> Array:
    """What to add to a prediction for the two ends of its interval: 2, or targets x 2."""
    if isinstance(outputs, Classes):
        raise TskEdgeError("this is a classifier, which has probabilities and no intervals")
    return np.multiply.outer(outputs.half_width(coverage), [-1, 1])


def values_in(results: Results, outputs: Outputs) -> Array:
    """The link's values, rows x outputs."""
    return results[outputs.main_result].reshape(-1, outputs.size)
