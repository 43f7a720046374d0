"""The task of telling when rows stop being normal, and the measures of how well that is done."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.formulas.links import Rescale
from tsk_edge.rulebase.arrays import Array, Shape
from tsk_edge.rulebase.outputs import Quality, Results, TaskOutputs
from tsk_edge.rulebase.outputs.classification import area_under_curve

SCORE, ANOMALY = "score", "anomaly"  # the results' names
LONGEST_ALARM = 32  # windows, which are the bits of one integer on a device


@dataclass(frozen=True, eq=False)
class Anomalies(TaskOutputs):
    """The score is the rule base's novelty, and a row is an anomaly above 1. The truth is 1 for a fault, and else 0."""

    task: ClassVar[str] = "anomaly"
    main_result: ClassVar[str] = SCORE
    has_bounded_losses: ClassVar[bool] = True
    fits_float32: ClassVar[bool] = True

    false_alarms: float | None = None  # the share of normal rows that the limit was set to flag
    alarm: tuple[int, int] = (1, 1)  # k and n: the alarm is on while k of the last n rows are anomalies
    link: Rescale = Rescale(0.0, 1.0)  # noqa: RUF009, as it is frozen

    def __post_init__(self) -> None:
        require(self.false_alarms is None or 0 < self.false_alarms <= 0.5, "the share of false alarms is invalid")
        needed, of_last = self.alarm
        require(1 <= needed <= of_last <= LONGEST_ALARM, f"an alarm needs k of n rows, with n up to {LONGEST_ALARM}")

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Anomalies":
        needed, of_last = metadata["alarm"]
        return cls(metadata["false_alarms"], (needed, of_last))

    def metadata(self) -> dict[str, Any]:
        return {"task": self.task, "false_alarms": self.false_alarms, "alarm": list(self.alarm)}

    @property
    def size(self) -> int:
        return 1

    @property
    def shapes(self) -> dict[str, Shape]:
        return {SCORE: (), ANOMALY: ()}

    def predictions(self, values: Array) -> Array:
        """As in scikit-learn, -1 for an anomaly and 1 for a normal row."""
        return np.where(values.reshape(-1) > 1, -1, 1)

    def results(self, values: Array) -> Results:
        return {SCORE: values.reshape(-1), ANOMALY: values.reshape(-1) > 1}

    def records(self, results: Results) -> list[dict[str, Any]]:
        pairs = zip(results[SCORE].tolist(), results[ANOMALY].tolist(), strict=True)
        return [{SCORE: score, ANOMALY: is_anomaly} for score, is_anomaly in pairs]

    def alarms(self, anomalies: Array) -> Array:
        """For each of one source's consecutive rows, whether the alarm is on. Before the first, all was normal."""
        needed, of_last = self.alarm
        so_far = np.concatenate([np.zeros(of_last, int), np.cumsum(anomalies)])
        return np.asarray(so_far[of_last:] - so_far[:-of_last] >= needed)

    def interval_offsets(self, coverage: float) -> Array:
        raise TskEdgeError("an anomaly detector has no intervals")

    def truth_of(self, y: Any) -> Array:
        y = np.ravel(y)
        for fault, normal in ((-1, 1), (1, 0)):
            if y.dtype.kind in "iuf" + "b" * (fault == 1) and np.isin(y, (fault, normal)).all():
                return np.asarray(y == fault, int)
        raise TskEdgeError("y must hold -1 for faults and 1 for normal rows, or else True for faults and False")

    def strata(self, truth: Array) -> Array:
        return truth

    def aims(self, truth: Array) -> Array:
        return truth[:, None].astype(float)

    def squared_errors(self, truth: Array, values: Array) -> Array:
        return np.square((values > 1) - self.aims(truth))

    def looks_mistyped(self, truth: Array, values: Array, z: Array) -> Array:
        return np.zeros(len(truth), bool)

    def score(self, truth: Array, values: Array, row_weights: Any = None) -> float:
        """The area under the ROC curve."""
        require(row_weights is None, "an anomaly detector's score takes no sample_weight")
        require(0 < truth.sum() < len(truth), "an anomaly detector's score needs both faults and normal rows")
        return area_under_curve(truth == 1, values[:, 0])

    def quality(self, truth: Array, values: Array, guess: Array | None = None) -> Quality:
        """Each figure only where there are rows for it."""
        is_fault, is_anomaly = truth == 1, values[:, 0] > 1
        quality: Quality = {"rows": len(truth)}
        if not is_fault.all():
            quality["false_alarms"] = float(is_anomaly[~is_fault].mean())
        if is_fault.any():
            quality |= {"faults": int(is_fault.sum()), "caught": float(is_anomaly[is_fault].mean())}
        if is_fault.any() and not is_fault.all():
            quality["auc"] = self.score(truth, values)
        return quality

    @property
    def score_names(self) -> list[str]:
        return [SCORE]

    def verdict(self, scores: Array) -> tuple[dict[str, Any], Array]:
        return {SCORE: float(scores.item()), ANOMALY: bool(scores.item() > 1)}, np.ones(1)

    @property
    def description(self) -> str:
        return "a score that is above 1 for an anomaly"

    def curves(self, target: str | None) -> tuple[str, dict[int, str]]:
        return SCORE, {0: ""}

    def groups(self, truth: Array) -> tuple[str, list[str], Array]:
        return "truth", ["normal", "fault"], truth
