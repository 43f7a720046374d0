"""The linear model that the families are measured beside. As a TSK model of one rule, it exports as they do."""

from typing import Any

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from typing_extensions import Self

from tsk_edge.errors import without_warnings
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.tasks import Classifier, Regressor
from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.memberships import Shoulder
from tsk_edge.rulebase import Antecedents, Card, Consequents, Inputs, RuleBase
from tsk_edge.rulebase.antecedents import NO_CONDITION
from tsk_edge.rulebase.heads import all_features
from tsk_edge.training.network import Network
from tsk_edge.training.sets import Sets
from tsk_edge.training.statistics import scores_and_profile


def linear_pipeline(classify: bool, has_several_targets: bool) -> Pipeline:
    if classify:
        return make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 17), alpha_per_target=has_several_targets))


@with_parameters
class Linear(TSKEstimator):
    family = "sparse"  # whose smallest model has this shape

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        data = self._training_data(X, y, None, groups)
        inputs, pipeline = Inputs.fit(data.X), linear_pipeline(is_classifier(self), data.y.ndim > 1)
        z = inputs.transform(data.X)
        with without_warnings():  # it need not converge to serve as a yardstick
            scaler, model = pipeline.fit(z, data.y if is_classifier(self) else self._targets(data.outputs, data.y))
        weights = np.atleast_2d(model.coef_) / scaler.scale_
        biases = model.intercept_ - weights @ scaler.mean_
        if len(weights) < data.outputs.size:  # two classes have one equation, and the first scores 0
            weights, biases = np.vstack([0 * weights, weights]), np.append(0, biases)
        always = Antecedents.of(Shoulder(), Product(), np.zeros((1, 1), int), np.array([[NO_CONDITION]]), 1.0)
        consequents = Consequents(all_features(inputs.n_features), weights[None], biases[None])
        _, profile = scores_and_profile(Network(Sets(always), consequents).double(), torch.from_numpy(z).double())
        rule_base = RuleBase(inputs, always, consequents, data.outputs, Card(self.family, len(z)), profile)
        return self._finish(rule_base, data)


@with_parameters
class LinearClassifier(Linear, Classifier):
    """Logistic regression on standardised features."""


@with_parameters
class LinearRegressor(Linear, Regressor):
    """Ridge regression on standardised features, with the penalty that has the least leave-one-out error."""
