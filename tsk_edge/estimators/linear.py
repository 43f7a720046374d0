"""The linear model that the families are measured beside. As a TSK model of one rule, it exports as they do."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler
from typing_extensions import Self

from tsk_edge.data.dataset import Dataset
from tsk_edge.errors import without_warnings
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.tasks import Classifier, Regressor
from tsk_edge.rulebase import Antecedents, Card, Consequents, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.heads import all_features
from tsk_edge.training.network import Network, scores_and_profile
from tsk_edge.training.sets import Sets


@with_parameters
class Linear(TSKEstimator):
    family = "sparse"  # whose smallest model has this shape

    @abstractmethod
    def _fit_standardised(self, z: Array, y: Array, outputs: Any) -> Any:
        """scikit-learn's fitted model."""

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        return self._fit(self._dataset(X, y, None, groups))

    def _fit_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        inputs, scaler = Inputs.fit(data.X), StandardScaler()
        z = inputs.transform(data.X)
        with without_warnings():  # it need not converge to serve as a yardstick
            model = self._fit_standardised(scaler.fit_transform(z), data.y, outputs)
        weights = np.atleast_2d(model.coef_) / scaler.scale_
        biases = model.intercept_ - weights @ scaler.mean_
        if len(weights) < outputs.size:  # two classes have one equation, and the first scores 0
            weights, biases = np.vstack([0 * weights, weights]), np.append(0, biases)
        always = Antecedents.always()
        consequents = Consequents(all_features(inputs.n_features), weights[None], biases[None])
        _, profile = scores_and_profile(Network(Sets(always), consequents).double(), torch.from_numpy(z).double())
        return RuleBase(inputs, always, consequents, outputs, Card(self.family, len(z)), profile)


@with_parameters
class LinearClassifier(Linear, Classifier):
    """Logistic regression on standardised features."""

    def _fit_standardised(self, z: Array, y: Array, outputs: Any) -> Any:
        return LogisticRegression(max_iter=300).fit(z, y)


@with_parameters
class LinearRegressor(Linear, Regressor):
    """Ridge regression on standardised features, with the penalty that has the least leave-one-out error."""

    def _fit_standardised(self, z: Array, y: Array, outputs: Any) -> Any:
        return RidgeCV(np.logspace(-4, 4, 17), alpha_per_target=y.ndim > 1).fit(z, self._targets(outputs, y))


LINEAR = {kind._task.name: kind for kind in (LinearClassifier, LinearRegressor)}
