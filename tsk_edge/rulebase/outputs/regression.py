"""The task of predicting one value or several, and the measures of how well that is done."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.formulas.links import Link, Rescale, RescaleEach
from tsk_edge.rulebase.arrays import Array, Shape, float32_resolves
from tsk_edge.rulebase.card import BY_TARGET
from tsk_edge.rulebase.outputs import PREDICTION, Quality, Results, TaskOutputs
from tsk_edge.rulebase.outputs.intervals import NO_INTERVALS, Intervals
from tsk_edge.wording import number_text

_FAR_ERROR, _LEAST_ERROR = 8.0, 0.1  # in the errors' robust deviations, and in the target's range
Self = TypeVar("Self", bound="Regression")


class Regression(TaskOutputs):
    """What one target and several share. The truth is in their units, and shaped as the predictions are."""

    task: ClassVar[str] = "regression"
    main_result: ClassVar[str] = PREDICTION
    has_bounded_losses: ClassVar[bool] = False

    @abstractmethod
    def half_width(self, coverage: float) -> Any:
        """Of each target's interval."""

    @abstractmethod
    def with_each(self: Self, intervals: Sequence[Intervals | None]) -> Self: ...

    def records(self, results: Results) -> list[dict[str, Any]]:
        return [{PREDICTION: self.by_name(value)} for value in results[PREDICTION].tolist()]

    def truth_of(self, y: Any) -> Array:
        if self.each_target and set(self.each_target) == set(getattr(y, "columns", ())):
            y = y[list(self.each_target)]
        try:
            truth = np.column_stack([np.asarray(y, np.float64)])
        except (TypeError, ValueError):
            raise TskEdgeError("y must hold numbers") from None
        require(truth.shape[1:] == (self.size,), f"y has {truth.shape[-1]} targets, and the model {self.size}")
        require(np.isfinite(truth).all(), "y holds NaN or infinity")
        return self.predictions(truth)

    def aims(self, truth: Array) -> Array:
        return truth.reshape(len(truth), self.size)

    @property
    def error_unit(self) -> Any:
        return self.link.gain

    def relative_values(self, scores: Array) -> Array:
        return scores

    def looks_mistyped(self, truth: Array, values: Array, z: Array) -> Array:
        errors = self.aims(truth) - values
        offsets = np.abs(errors - np.median(errors, axis=0))
        far = np.maximum(_FAR_ERROR * 1.4826 * np.median(offsets, axis=0), _LEAST_ERROR * self.error_unit)
        return np.asarray((offsets > far).any(axis=1))

    def score(self, truth: Array, values: Array, row_weights: Any = None) -> float:
        aims = self.aims(truth)
        errors, variances = (
            np.average(np.square(aims - answers), axis=0, weights=row_weights)
            for answers in (values, np.average(aims, axis=0, weights=row_weights))
        )
        unexplained = np.divide(errors, variances, out=1.0 * (errors > 0), where=variances > 0)
        return float(1 - unexplained.mean())

    def with_intervals(self: Self, truth: Array, values: Array) -> Self:
        return self.with_each([Intervals.from_errors(errors) for errors in (self.aims(truth) - values).T])

    def with_intervals_at_least(self: Self, others: TaskOutputs) -> Self:
        pairs = zip(self.all_intervals, others.all_intervals, strict=True)
        return self.with_each([ours.at_least(theirs) for ours, theirs in pairs])

    def with_wider_intervals(self: Self, truth: Array, values: Array) -> Self:
        return self.with_intervals_at_least(self.with_intervals(truth, values)) if self.all_intervals else self

    def without_intervals(self: Self) -> Self:
        return self.with_each([None] * self.size)

    def interval_offsets(self, coverage: float) -> Array:
        return np.multiply.outer(self.half_width(coverage), [-1, 1])

    @property
    def score_units(self) -> Link:
        return self.link

    def verdict(self, scores: Array) -> tuple[dict[str, Any], Array]:
        return {"prediction": float(scores.item())}, np.ones(1)  # several targets are explained one at a time

    def groups(self, truth: Array) -> tuple[str, list[str], Array]:
        edges = np.quantile(truth, [0, 0.25, 0.5, 0.75, 1])
        texts = [number_text(edge, np.ptp(truth)) for edge in edges]
        return "target", [f"{low} to {high}" for low, high in pairwise(texts)], np.searchsorted(edges[1:-1], truth)


@dataclass(frozen=True, eq=False)
class Target(Regression):
    """A value in the target's units. The link's scale is the width of the target's training range."""

    size: ClassVar[int] = 1
    description: ClassVar[str] = "a number"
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

    def predictions(self, values: Array) -> Array:
        return values.ravel()

    def quality(self, truth: Array, values: Array, guess: Array | None = None) -> Quality:
        errors, variance = truth - values[:, 0], truth.var()
        squared_error = np.mean(errors**2)
        return {
            "rows": len(truth),
            "r2": float(1 - squared_error / variance) if variance else None,
            "rmse": float(np.sqrt(squared_error)),
            "mae": float(np.abs(errors).mean()),
            "baseline_rmse": float(np.sqrt(variance if guess is None else np.mean((truth - guess) ** 2))),
        }

    @property
    def all_intervals(self) -> list[Intervals]:
        return [] if self.intervals is None else [self.intervals]

    def with_each(self, intervals: Sequence[Intervals | None]) -> "Target":
        return replace(self, intervals=intervals[0])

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
class Targets(Regression):
    """Several values, which share the rules' IF parts."""

    description: ClassVar[str] = "each a number"
    names: tuple[str, ...]
    targets: tuple[Target, ...]

    def __post_init__(self) -> None:
        limits.enforce(len(self.names), limits.TARGETS, "targets")
        require(len(set(self.names)) == len(self.names) == len(self.targets) > 1, "each target needs a name of its own")
        coverages = {target.intervals and tuple(target.intervals.coverages) for target in self.targets}
        require(len(coverages) == 1, "the targets' intervals differ in their coverages")

    @property
    def size(self) -> int:
        return len(self.targets)

    @cached_property
    def link(self) -> Link:  # type: ignore[override]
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

    @property
    def each_target(self) -> dict[str, Target]:
        return dict(zip(self.names, self.targets, strict=True))

    def predictions(self, values: Array) -> Array:
        return values

    def by_name(self, answer: Any) -> Any:
        return dict(zip(self.names, answer, strict=True))

    def quality(self, truth: Array, values: Array, guess: Array | None = None) -> Quality:
        qualities = [
            target.quality(truth[:, place], values[:, [place]], None if guess is None else guess[..., place])
            for place, target in enumerate(self.targets)
        ]
        return of_all_targets(self.names, qualities)

    @property
    def all_intervals(self) -> list[Intervals]:
        return [intervals for target in self.targets for intervals in target.all_intervals]

    def with_each(self, intervals: Sequence[Intervals | None]) -> "Targets":
        each = zip(self.targets, intervals, strict=True)
        return replace(self, targets=tuple(replace(target, intervals=its_own) for target, its_own in each))

    def half_width(self, coverage: float) -> Array:
        return np.array([target.half_width(coverage) for target in self.targets])

    def metadata(self) -> dict[str, Any]:
        each = [{"name": name} | target.metadata() for name, target in self.each_target.items()]
        return {"task": self.task, "targets": each}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Targets":
        each = metadata["targets"]
        return cls(tuple(entry["name"] for entry in each), tuple(map(Target.from_metadata, each)))


def of_all_targets(names: Iterable[str], qualities: list[Quality]) -> Quality:
    """Each one's own figures, and their mean R2."""
    scores = [quality["r2"] for quality in qualities if quality["r2"] is not None]
    whole = {"rows": qualities[0]["rows"], "r2": float(np.mean(scores)) if scores else None}
    if "beats_guessing" in qualities[0]:
        whole["beats_guessing"] = all(quality["beats_guessing"] for quality in qualities)
    return whole | {BY_TARGET: dict(zip(names, qualities, strict=True))}


def within_periods(quality: Quality, truth: Array, period_sizes: Sequence[int]) -> Quality:
    """With R2 against each period's own mean. One mean for all would reward a model for knowing the recent level."""
    if BY_TARGET in quality:
        each = zip(quality[BY_TARGET].values(), truth.T, strict=True)
        return of_all_targets(quality[BY_TARGET], [within_periods(*pair, period_sizes) for pair in each])
    if quality.get("r2") is None:
        return quality
    periods = np.split(truth, np.cumsum(period_sizes)[:-1])
    variance = sum(len(period) * period.var(axis=0).mean() for period in periods) / len(truth)
    return quality | {"r2": float(1 - quality["rmse"] ** 2 / variance) if variance else None}
