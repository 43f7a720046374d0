"""The task of choosing a class, and the measures of how well that is done."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.formulas.links import MIN_PROBABILITY, Link
from tsk_edge.rulebase.arrays import Array, Shape
from tsk_edge.rulebase.outputs import (
    CLASS_INDEX,
    PREDICTION,
    PROBABILITIES,
    Quality,
    Results,
    TaskOutputs,
    Threshold,
)

_LABEL_TYPES = {"bool", "str", "object", "float16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
_UNLIKELY, _NEIGHBOURS = 0.05, 5
_ROC_POINTS, _MOST_BINS, _BIN_ROWS = 24, 10, 20


def labels_from(values: list[Any], class_type: str) -> Array:
    require(class_type in _LABEL_TYPES, f"unknown label type {quote(class_type)}")
    return np.array(values, dtype=class_type)


@dataclass(frozen=True, eq=False)
class Classes(TaskOutputs):
    """A probability for each class, and the decision. The truth is a class's index, or -1 for an unknown label."""

    task: ClassVar[str] = "classification"
    main_result: ClassVar[str] = PROBABILITIES
    has_bounded_losses: ClassVar[bool] = True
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
        require(self.positive is None or 0 <= self.positive < self.size, "no such class")

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def event(self) -> int | None:
        """The positive class. Of two, that is the second unless another was chosen."""
        return 1 if self.positive is None and self.size == 2 else self.positive

    # Answering.

    @property
    def shapes(self) -> dict[str, Shape]:
        return {CLASS_INDEX: (), PROBABILITIES: (self.size,)}

    @property
    def classes(self) -> list[Any]:
        return self.labels.tolist()

    def votes(self, values: Array) -> Array:
        return values if self.threshold is None else self.threshold.votes(values)

    def choose(self, values: Array) -> Array:
        """Each row's class index."""
        return self.votes(values).argmax(axis=1)

    def results(self, values: Array) -> Results:
        return {CLASS_INDEX: self.choose(values).astype(np.int64, copy=False), PROBABILITIES: values}

    def predictions(self, values: Array) -> Array:
        return self.labels[self.choose(values)]

    def records(self, results: Results) -> list[dict[str, Any]]:
        labels, rows = self.classes, zip(results[CLASS_INDEX].tolist(), results[PROBABILITIES].tolist(), strict=True)
        return [{PREDICTION: labels[best], PROBABILITIES: dict(zip(labels, row, strict=True))} for best, row in rows]

    def metadata(self) -> dict[str, Any]:
        class_type = "str" if self.labels.dtype.kind in "UT" else self.labels.dtype.name
        classes = {"classes": self.classes, "class_type": class_type, "positive_class": self.positive}
        threshold = {} if self.threshold is None else {"threshold": asdict(self.threshold)}
        return {"task": self.task, **classes, **self.link.metadata(), **threshold}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Classes":
        threshold = Threshold(**metadata["threshold"]) if "threshold" in metadata else None
        labels = labels_from(metadata["classes"], metadata["class_type"])
        return cls(labels, Link.from_metadata(metadata), threshold, metadata.get("positive_class"))

    # Learning and measuring.

    def truth_of(self, y: Any) -> Array:
        given = np.asarray(y, dtype=object)
        require(given.ndim and given.size == len(given), f"y must have one label for each row, not shape {given.shape}")
        index = {label: place for place, label in enumerate(self.classes)}
        return np.array([index.get(label, -1) for label in given.flat], int)

    def is_known(self, truth: Array) -> Array:
        return truth >= 0

    def absent_labels(self, truth: Array) -> list[Any]:
        return np.delete(self.labels, truth[truth >= 0]).tolist()

    def strata(self, truth: Array) -> Array:
        return truth

    def aims(self, truth: Array) -> Array:
        return truth[:, None] == np.arange(self.size)

    def squared_errors(self, truth: Array, values: Array) -> Array:
        return super().squared_errors(truth, values).sum(axis=1, keepdims=True)

    def losses(self, truth: Array, values: Array) -> Array:
        return 1.0 * (self.choose(values) != truth)[:, None]

    def looks_mistyped(self, truth: Array, values: Array, z: Array) -> Array:
        """A label that the model finds unlikely, and that none of the nearest rows has."""
        is_lone = (truth < 0) | (values[np.arange(len(z)), truth] < _UNLIKELY)
        for row in np.flatnonzero(is_lone & (truth >= 0)):
            others = np.delete(np.arange(len(z)), row)
            nearest = others[np.argsort(np.linalg.norm(z[others] - z[row], axis=1))[:_NEIGHBOURS]]
            is_lone[row] = truth[row] not in truth[nearest]
        return is_lone

    def score(self, truth: Array, values: Array, row_weights: Any = None) -> float:
        return float(np.average(self.choose(values) == truth, weights=row_weights))

    def quality(self, truth: Array, values: Array, guess: Array | None = None) -> Quality:
        predicted, known, labels = self.choose(values), truth >= 0, self.classes
        confusion = np.zeros((self.size, self.size), int)
        np.add.at(confusion, (truth[known], predicted[known]), 1)
        support = confusion.sum(axis=1)
        given = np.where(known, values[np.arange(len(truth)), truth], 0).astype(np.float64)
        return {
            "rows": len(truth),
            "accuracy": float((predicted == truth).mean()),
            "balanced_accuracy": float((confusion.diagonal()[support > 0] / support[support > 0]).mean()),
            "log_loss": float(-np.log(given.clip(min=MIN_PROBABILITY)).mean()),
            **_ranking(truth, values, self.event),
            "baseline_accuracy": float((truth == (support.argmax() if guess is None else guess)).mean()),
            "unknown_label_rows": int((~known).sum()),
            "classes": labels,
            "positive": None if self.event is None else labels[self.event],
            "confusion": confusion.tolist(),
            "by_class": by_class(labels, confusion.tolist()),
            "calibration": _calibration(truth, values, self.event),
        }

    def interval_offsets(self, coverage: float) -> Array:
        raise TskEdgeError("this is a classifier, which has probabilities and no intervals")

    # Explaining.

    @property
    def score_names(self) -> list[str]:
        return [f"score({label})" for label in self.classes]

    def recipe(self) -> dict[str, Any]:
        return {"classes": self.classes, **self.link.metadata(), "threshold": self.metadata().get("threshold")}

    def verdict(self, scores: Array) -> tuple[dict[str, Any], Array]:
        """One class's score says nothing on its own, so it is set against the likeliest other's."""
        probabilities, labels = self.link.values(scores), self.classes
        best = int(self.choose(probabilities[None])[0])
        rival = next(other for other in np.argsort(-scores, kind="stable") if other != best)
        weights = np.zeros(self.size)
        weights[best], weights[rival] = self.link.gain, -self.link.gain
        answer = {"prediction": labels[best], "probability": float(probabilities[best]), "rather_than": labels[rival]}
        return answer, weights

    @property
    def description(self) -> str:
        return f"one of {listing(self.classes, 12)}"

    @property
    def card_entries(self) -> dict[str, str]:
        entries = {} if self.event is None else {"positive class": str(self.labels[self.event])}
        if self.threshold is not None:
            label = self.labels[self.threshold.class_index]
            entries["decision"] = f"choosing {label} from a probability of {self.threshold.probability:.3g}"
        return entries

    def curves(self, target: str | None) -> tuple[str, dict[int, str]]:
        if self.event is None:
            return "probability", dict(enumerate(map(str, self.classes)))
        label = str(self.labels[self.event])
        says_nothing_alone = label.lower() in ("0", "1", "true", "false", "yes", "no")
        return f"probability of {f'{target} = {label}' if target and says_nothing_alone else label}", {self.event: ""}

    def groups(self, truth: Array) -> tuple[str, list[str], Array]:
        return "class", list(map(str, self.classes)), truth


def _roc(is_event: Array, scores: Array) -> tuple[Array, Array]:
    """The shares of false and of true alarms, as the threshold falls."""
    _, rank = np.unique(-scores, return_inverse=True)
    false, true = (np.append(0, np.bincount(rank, rows).cumsum()) for rows in (~is_event, is_event))
    return false / false[-1], true / true[-1]


def _area(false: Array, true: Array) -> float:
    return float(np.diff(false) @ (true[1:] + true[:-1]) / 2)


def area_under_curve(is_event: Array, scores: Array) -> float:
    return _area(*_roc(is_event, scores))


def _ranking(truth: Array, probabilities: Array, event: int | None) -> Quality:
    """The mean of each class's AUC against the rest, and the curve of the positive one."""
    present = [index for index in np.unique(truth[truth >= 0]) if (truth != index).any()]
    curves = {index: _roc(truth == index, probabilities[:, index]) for index in present}
    ranking: Quality = {"auc": float(np.mean([_area(*curve) for curve in curves.values()])) if curves else None}
    if event in curves:
        false, true = curves[event]
        shown = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS)))
        ranking["roc"] = np.column_stack([false, true])[shown].round(3).tolist()
    return ranking


def _calibration(truth: Array, probabilities: Array, event: int | None) -> list[list[float]]:
    """For bins of rows: the probability given, the share that came true, and their number.

    It is the probability of the positive class, or else that of the likeliest.
    """
    judged = probabilities.argmax(axis=1) if event is None else np.full(len(truth), event)
    given, came_true = probabilities[np.arange(len(truth)), judged].astype(np.float64), truth == judged
    n_bins = int(np.clip(len(truth) // _BIN_ROWS, 1, _MOST_BINS))
    bins = np.searchsorted(np.quantile(given, np.arange(1, n_bins) / n_bins), given)
    members = [bins == number for number in np.unique(bins)]
    return [[round(float(v[rows].mean()), 4) for v in (given, came_true)] + [int(rows.sum())] for rows in members]


def by_class(labels: Sequence[Any], confusion: Sequence[Sequence[int]]) -> list[dict[str, Any]]:
    """A share of no rows is None."""
    counts = np.array(confusion)
    totals = zip(
        labels, counts.diagonal().tolist(), counts.sum(axis=1).tolist(), counts.sum(axis=0).tolist(), strict=False
    )
    return [
        {
            "class": label,
            "rows": n_rows,
            "recall": n_right / n_rows if n_rows else None,
            "precision": n_right / n_predicted if n_predicted else None,
        }
        for label, n_right, n_rows, n_predicted in totals
    ]
