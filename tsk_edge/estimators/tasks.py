"""Classification and regression: targets on the way in, answers on the way out."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data
from typing_extensions import Self

from tsk_edge.data.dataset import Dataset
from tsk_edge.data.tasks import CLASSIFICATION, REGRESSION
from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.parameters import instance, one_of, parameter, with_parameters
from tsk_edge.formulas.links import Rescale, Softmax
from tsk_edge.guards import guarded
from tsk_edge.rulebase import Classes, RuleBase, Target, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.outputs.intervals import COVERAGE

_NEXT_TO_NOTHING = 1e-9
_AFFIRMATIVE = re.compile(r"y(es)?|t(rue)?|pos(itive)?|\+?1(\.0)?", re.I)


@with_parameters
class Classifier(ClassifierMixin, TSKEstimator):
    _task = CLASSIFICATION

    class_weight: dict[Any, float] | str | None = parameter(
        None,
        'A weight for each class, or "balanced". Probabilities then describe the weighted data.',
        one_of(None, "balanced"),
        instance("a dict", Mapping),
    )
    positive: Any = parameter(
        None, 'The class that risk and the ROC curve speak of. Of two, by default 1, True or "yes", or else the rarer.'
    )

    def _class_weights(self, y: Array, sample_weights: Array, of: Array) -> Array:
        labels, classes = np.unique(y, return_inverse=True)
        places = np.searchsorted(labels, of).clip(max=len(labels) - 1)
        if self.class_weight == "balanced":  # scikit-learn takes the rows' weights only from 1.7 on
            totals = np.bincount(classes, sample_weights)
            return np.divide(totals.sum() / len(labels), totals, out=np.zeros(len(labels)), where=totals > 0)[places]
        try:
            weights = compute_class_weight(self.class_weight, classes=labels, y=y)
        except (ValueError, TypeError, OverflowError):
            raise TskEdgeError(f"class_weight must map the classes {listing(labels.tolist())} to numbers") from None
        require(((weights >= 0) & (weights <= 1e30)).all(), "class_weight must be from 0 to 1e30")
        return weights[places]

    def _checked_y(self, y: Any) -> Array:
        y = validate_data(self, y=y)
        check_classification_targets(y)
        return y

    def _for_a_fold(self) -> Self:
        return super()._for_a_fold().set_params(positive=None)  # a fold may lack that class

    def _adopt(self, rule_base: RuleBase) -> Self:
        assert isinstance(rule_base.outputs, Classes)
        self.classes_ = rule_base.outputs.labels
        return super()._adopt(rule_base)

    def _start_outputs(self, data: Dataset) -> tuple[Classes, Array]:
        y, row_weights = data.y, data.weights * self._class_weights(data.y, data.weights, data.y)
        present = np.unique(y[row_weights > 0])
        require(len(present) > 1, f"the target has only one class, {listing(present.tolist())}; a classifier needs two")
        labels = np.unique(y)
        if labels.dtype == object:  # NumPy scalars inside would not survive saving
            labels = np.array([v.item() if isinstance(v, np.generic) else v for v in labels], dtype=object)
        return Classes(labels, Softmax(1.0), positive=self._positive_index(labels, y)), row_weights

    def _positive_index(self, labels: Array, y: Array) -> int | None:
        if self.positive is not None:
            require(
                self.positive in labels.tolist(),
                f"positive is {quote(self.positive)}, which is not one of the classes {listing(labels.tolist())}",
            )
            return int(labels.tolist().index(self.positive))
        if len(labels) > 2 or not isinstance(labels[0], str):
            return None
        says_yes = [bool(_AFFIRMATIVE.fullmatch(label)) for label in labels.tolist()]
        return says_yes.index(True) if any(says_yes) else int(2 * np.count_nonzero(y == labels[0]) >= len(y))

    def _targets(self, outputs: Classes, y: Array) -> Array:
        one_hot = y[:, None] == outputs.labels
        known = one_hot.any(axis=1)
        require(known.all(), f"y_val has the label {quote(y[known.argmin()])}, which y does not")
        return one_hot

    @guarded
    def partial_fit(self, X: Any, y: Any, classes: Any = None, passes: int | None = None) -> Self:
        """Adapt the THEN parts to more rows; the IF parts stay. On a model that is not fitted, this is `fit`.

        Parameters
        ----------
        X, y : array or DataFrame
            As for `fit`. No class can be added after the first call.
        classes : array, optional
            All labels, if the first rows may lack some.
        passes : int, optional
            How often to go over the rows. By default ten times, or as often as there are rows.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y) if classes is None else self._fit_with_classes(X, column_or_1d(y), np.unique(classes))
        labels = self.classes_
        require(
            classes is None or set(np.ravel(classes).tolist()) == set(labels.tolist()),
            f"classes must be those that the model was first given, {listing(labels.tolist())}",
        )
        return self._learn(X, column_or_1d(y), passes)

    def _fit_with_classes(self, X: Any, y: Array, classes: Array) -> Self:
        """A class that the rows lack gets a copy of the first row, whose weight hardly counts."""
        require(np.isin(y, classes).all(), f"y has {listing(np.setdiff1d(y, classes).tolist())}, which classes lacks")
        if not len(absent := np.setdiff1d(classes, y)):
            return self.fit(X, y)
        rows = np.append(np.arange(len(y)), np.zeros(len(absent), int))
        padded = X.iloc[rows] if hasattr(X, "iloc") else X[rows] if hasattr(X, "shape") else [X[row] for row in rows]
        weights = np.append(np.ones(len(y)), np.full(len(absent), _NEXT_TO_NOTHING))
        return self.fit(padded, np.append(y, absent), weights)  # type: ignore[call-arg]

    def predict(self, X: Any) -> Array:
        """The likeliest class, unless the model has a threshold. `X` is in raw units, with the columns of training."""
        return self._fitted_rule_base().outputs.predictions(self._values(X))

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities for each row of `X`, in the order of `classes_`."""
        return self._values(X)


def _target_of(y: Array, row_weights: Array) -> Target:
    mean, width = float(np.average(y, weights=row_weights)), float(np.ptp(y[row_weights > 0]))
    return Target(Rescale(mean, width or abs(mean) or 1.0))  # a constant target has no width


@with_parameters
class Regressor(MultiOutputMixin, RegressorMixin, TSKEstimator):
    _task = REGRESSION

    def _checked_y(self, y: Any) -> Array:
        y = validate_data(self, y=y.toarray() if issparse(y) else y, y_numeric=True, multi_output=True)
        return y[:, 0] if y.shape[1:] == (1,) else y

    def _start_outputs(self, data: Dataset) -> tuple[Target | Targets, Array]:
        each = tuple(_target_of(column, data.weights) for column in REGRESSION.amounts(data.y).T)
        names = data.target_names or [f"y{place + 1}" for place in range(len(each))]
        return each[0] if len(each) == 1 else Targets(tuple(names), each), data.weights

    def _targets(self, outputs: Target | Targets, y: Array) -> Array:
        y = REGRESSION.amounts(y)
        require(y.shape[1] == outputs.size, f"y_val has {y.shape[1]} targets, and y has {outputs.size}")
        return (y - outputs.link.offset) / outputs.link.gain

    @guarded
    def partial_fit(self, X: Any, y: Any, passes: int | None = None) -> Self:
        """Adapt the THEN parts to more rows; the IF parts stay. On a model that is not fitted, this is `fit`.

        The intervals no longer hold, and are dropped.

        Parameters
        ----------
        X, y : array or DataFrame
            As for `fit`.
        passes : int, optional
            How often to go over the rows. By default ten times, or as often as there are rows.
        """
        return self._learn(X, y, passes) if self.__sklearn_is_fitted__() else self.fit(X, y)

    def predict(self, X: Any) -> Array:
        """A value in each target's own units, for each row of `X`: raw units, with the columns of training."""
        return self._fitted_rule_base().outputs.predictions(self._values(X))

    def predict_interval(self, X: Any, coverage: float = COVERAGE) -> Array:
        """Rows x 2, or rows x targets x 2: bounds that hold the truth for this share of rows like those of training."""
        return self._fitted_rule_base().outputs.interval_offsets(coverage) + self.predict(X)[..., None]
