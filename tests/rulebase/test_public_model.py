"""`RuleBase` as users meet it, held to the estimator that it came from and to scikit-learn."""

import copy
import pickle
import sys
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from helpers import run
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import FixedThresholdClassifier, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tsk_edge
from tsk_edge import Predictor, RuleBase, TskEdgeError
from tsk_edge.rulebase.card import for_card

pytestmark = pytest.mark.xdist_group("public_model")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(0, 10, (120, 3)), columns=["heat", "flow", "age"])
VALUES = 2 * X.heat - X.flow + RNG.normal(size=120)
TRUTHS = {
    "classes": pd.Series(np.where(VALUES > 5, "yes", "no"), name="fails"),
    "target": VALUES.rename("wear"),
    "targets": pd.DataFrame({"wear": VALUES, "cost": 100 * X.age}),
}


@pytest.fixture(scope="module")
def estimators():
    kinds = {"classes": tsk_edge.SparseTSKClassifier}
    return {
        task: kinds.get(task, tsk_edge.SparseTSKRegressor)(max_rules=2, random_state=0).fit(X, y)
        for task, y in TRUTHS.items()
    }


@pytest.fixture(params=TRUTHS)
def case(request, estimators):
    """An estimator, what `load` makes of its checkpoint, and y."""
    tsk_edge.save(estimators[request.param], "model.pt")
    return estimators[request.param], tsk_edge.load("model.pt"), TRUTHS[request.param]


def only(task):
    return pytest.mark.parametrize("case", [task], indirect=True)


def values_of(model, rows):
    return model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)


def test_what_is_loaded_is_a_rule_base_that_answers_as_its_estimator(case):
    estimator, model, _ = case
    assert isinstance(model, RuleBase) and "SparseTSK" in repr(model)
    assert (model.n_features_in_, list(model.feature_names_in_)) == (3, list(X))
    assert hasattr(model, "classes_") == is_classifier(model) == is_classifier(estimator) != is_regressor(model)
    for rows in (X, X[X.columns[::-1]], X.to_dict("records"), X.to_numpy(), sparse.coo_matrix(X)):
        np.testing.assert_allclose(values_of(model, rows), values_of(estimator, X), atol=1e-9)
    assert str(model.rules()) == str(estimator.rules()) and str(model.summary()) == str(estimator.summary())
    np.testing.assert_array_equal(model.novelty(X * 3), estimator.novelty(X * 3))
    np.testing.assert_array_equal(model.explain(X[:2]).contributions, estimator.explain(X[:2]).contributions)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        np.testing.assert_array_equal(twin.predict(X), model.predict(X))


def test_the_score_is_scikit_learns(case):
    _, model, y = case
    metric = metrics.accuracy_score if is_classifier(model) else metrics.r2_score
    tsk_edge.export(model, "model.onnx")
    for weights in (None, X.age):
        expected = metric(y, model.predict(X), sample_weight=weights)
        assert model.score(X, y, weights) == pytest.approx(expected)
        assert Predictor("model.onnx").score(X, y, weights) == pytest.approx(expected, abs=1e-5)


def test_partial_fit_changes_the_loaded_model_and_nothing_else(case):
    estimator, model, y = case
    as_it_was, shifted = model.rule_base_, X + 1
    expected = values_of(copy.deepcopy(estimator).partial_fit(shifted, y), X)
    assert not np.allclose(expected, values_of(estimator, X))
    np.testing.assert_allclose(values_of(model.adapted(shifted, y), X), expected, atol=1e-9)
    assert model.partial_fit(shifted, y) is model
    model.save("again.pt")
    for changed in (model, tsk_edge.load("again.pt")):
        np.testing.assert_allclose(values_of(changed, X), expected, atol=1e-9)
        assert changed.get_params()["max_rules"] == 2 and changed.card.quality is None
    np.testing.assert_allclose(values_of(as_it_was, X), values_of(estimator, X), atol=1e-9)
    with pytest.raises(FrozenInstanceError):
        as_it_was.card = None


def test_fitting_again_starts_afresh_with_the_saved_parameters(case):
    estimator, model, y = case
    assert type(clone(model)) is type(estimator) and not hasattr(clone(model), "rule_base_")
    model.set_params(max_rules=1).fit(X[["heat"]], y)
    expected = clone(estimator).set_params(max_rules=1).fit(X[["heat"]], y)
    assert (model.n_rules, model.n_features_in_) == (1, 1)
    np.testing.assert_allclose(values_of(model, X), values_of(expected, X[["heat"]]), atol=1e-9)


@pytest.mark.parametrize("case", ["classes", "target"], indirect=True)
def test_scikit_learns_tools_take_it(case):
    estimator, model, y = case
    tools = [
        lambda one: permutation_importance(one, X, y, n_repeats=2, random_state=0).importances,
        lambda one: partial_dependence(one, X, ["heat"], grid_resolution=4).average,
        lambda one: SelectFromModel(one, prefit=True).get_support(),
        lambda one: cross_val_score(one, X, y, cv=2),
        lambda one: metrics.get_scorer("roc_auc" if is_classifier(one) else "r2")(one, X, y),
    ]
    if is_classifier(estimator):
        tools.append(lambda one: CalibratedClassifierCV(FrozenEstimator(one)).fit(X, y).predict_proba(X))
    for tool in tools:
        np.testing.assert_allclose(tool(model), tool(estimator), atol=1e-6)


@only("classes")
def test_it_folds_as_the_end_of_a_pipeline_or_under_a_threshold(case):
    _, model, y = case
    scaler = StandardScaler().set_output(transform="pandas").fit(X / 2 - 5)
    for whole in (
        make_pipeline(scaler, model),
        FixedThresholdClassifier(FrozenEstimator(model), threshold=0.9).fit(X, y),
    ):
        tsk_edge.save(whole, "whole.pt")
        assert (tsk_edge.load("whole.pt").predict(X) == whole.predict(X)).all()
        assert (whole.predict(X) != model.predict(X)).any()


@only("target")
def test_the_rule_base_of_an_onnx_file_saves_and_exports(case):
    estimator, model, _ = case
    tsk_edge.export(model, "model.onnx")
    Predictor("model.onnx").rule_base_.save("back.pt")
    assert tsk_edge.export(tsk_edge.load("back.pt").rule_base_, "back.c", data=X).parity.failed_rows == 0
    np.testing.assert_allclose(tsk_edge.load("back.pt").predict_interval(X), estimator.predict_interval(X), atol=1e-5)


@pytest.mark.parametrize(
    "case, call, message",
    [
        ("classes", lambda model: model.predict_interval(X), "no intervals"),
        ("classes", lambda model: model.partial_fit(X[:1], ["maybe"]), "y has 'maybe'"),
        ("classes", lambda model: model.partial_fit(X[:1], ["no"], classes=["no"]), "classes must be"),
        ("classes", lambda model: model.score(X, X), "one label for each row"),
        ("target", lambda model: model.predict_proba(X), "no probabilities"),
        ("target", lambda model: model.predict(X.assign(heat=np.nan)), "row 0, column 'heat'"),
        ("target", lambda model: model.partial_fit(X, VALUES[:5]), "5 entries for 120 rows"),
        ("target", lambda model: model.partial_fit(X[:1], [np.nan]), "NaN"),
        ("target", lambda model: model.partial_fit(X[:1], ["a lot"]), "must hold numbers"),
        ("targets", lambda model: model.partial_fit(X, VALUES), "1 targets, and the model 2"),
    ],
    indirect=["case"],
)
def test_bad_calls_are_named(case, call, message):
    with pytest.raises(TskEdgeError, match=message):
        call(case[1])


@only("classes")
@pytest.mark.slow
def test_loading_needs_no_scikit_learn(case):
    program = """
import sys, tsk_edge
model = tsk_edge.load("model.pt").partial_fit([[9, 1, 1]], ["yes"])
model.save("again.pt")
print(model.predict([9, 1, 1])[0], "sklearn" in sys.modules, str(model.rules())[:4])
"""
    assert run(sys.executable, "-c", program).split() == ["yes", "False", "Rule"]


def test_a_stored_figure_prints_as_it_did_in_training():
    assert f"{for_card({'accuracy': 161 / 178})['accuracy']:.1%}" == "90.4%"  # it is 90.449%
