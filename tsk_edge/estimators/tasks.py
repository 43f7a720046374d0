"""Classification and regression: targets on the way in, answers on the way out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.rulebase import Classes, Target
from tsk_edge.rulebase.arrays import Array
from tsk_edge.training.calibration import fit_temperature
from tsk_edge.training.descent import Examples


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, TSKEstimator):
    class_weight: dict[Any, float] | str | None = None

    def _class_weights(self, y: Array, of: Array) -> Array:
        labels = np.unique(y)
        try:
            weights = compute_class_weight(self.class_weight, classes=labels, y=y)
        except (ValueError, TypeError):
            raise TskEdgeError(f"class_weight must map the classes {listing(labels.tolist())} to numbers") from None
        require(np.isfinite(weights).all() and (weights >= 0).all(), "class_weight must not be negative")
        return weights[np.searchsorted(labels, of).clip(max=len(labels) - 1)]

    def _start_output(self, y: Array, weights: Array) -> tuple[Classes, Array]:
        check_classification_targets(y)
        weights = weights * self._class_weights(y, y)
        present = np.unique(y[weights > 0])
        require(len(present) > 1, f"the target has only one class, {listing(present.tolist())}; a classifier needs two")
        labels = np.unique(y)
        if labels.dtype == object:  # NumPy scalars inside would not survive saving
            labels = np.array([v.item() if isinstance(v, np.generic) else v for v in labels], dtype=object)
        return Classes(labels, 1.0), weights

    def _validation_weights(self, y_val: Array, y: Array) -> Array:
        return self._class_weights(y, y_val)

    def _targets(self, output: Classes, y: Array) -> Array:
        one_hot = y[:, None] == output.labels
        known = one_hot.any(axis=1)
        require(known.all(), f"y_val has the label {quote(y[known.argmin()])}, which y does not")
        return one_hot

    def _finish_output(self, output: Classes, scores: Array, train: Examples) -> Classes:
        classes, weights = train.targets.argmax(dim=1).numpy(force=True), train.weights[:, 0].numpy(force=True)
        return replace(output, temperature=fit_temperature(scores, classes, weights))

    def predict(self, X: Any) -> Array:
        """The class with the largest score."""
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, in the order of `classes_`."""
        return self._fitted_rule_base().output.transform(self._scores(X))


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, TSKEstimator):
    def _start_output(self, y: Array, weights: Array) -> tuple[Target, Array]:
        y = y.astype(np.float64)
        mean = float(np.average(y, weights=weights))
        return Target(mean, float(np.ptp(y[weights > 0])) or abs(mean) or 1.0), weights

    def _targets(self, output: Target, y: Array) -> Array:
        return (y.astype(np.float64)[:, None] - output.offset) / output.scale

    def predict(self, X: Any) -> Array:
        """Predictions in the target's own units."""
        return self._fitted_rule_base().output.transform(self._scores(X))[:, 0]
