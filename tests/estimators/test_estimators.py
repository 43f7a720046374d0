import random

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import scores_of
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine, make_classification, make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeCV
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.model_selection import KFold, cross_val_score, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from zoo import (
    CLASSIFIERS,
    PAPER_CLASSIFIERS,
    PAPER_REGRESSORS,
    REGRESSORS,
    fitted,
    with_known,
)

import tsk_edge
from tsk_edge import AYATSKClassifier, MHTSKClassifier, Predictor, TskEdgeError
from tsk_edge.estimators.assembly import Assembly

WINE = load_wine(return_X_y=True)


def trained(estimators):
    """Least squares on fixed sets has no seed and no learning rate."""
    return [estimator for estimator in estimators if estimator is not tsk_edge.HDFISMinRegressor]


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
@pytest.mark.slow
def test_defaults_are_accurate_and_calibrated_on_raw_units(classifier, load):
    X, y = load(return_X_y=True)
    found = cross_validate(
        classifier(random_state=0), X, y, scoring=["accuracy", "neg_log_loss"], return_estimator=True
    )
    assert found["test_accuracy"].mean() > 0.92
    assert -found["test_neg_log_loss"].mean() < 0.2
    model = found["estimator"][0]
    for rows in (X, X * 1e6):
        probabilities = model.predict_proba(rows)
        assert probabilities.min() > 0
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        np.testing.assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(rows))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-5, 2**60, 0]),
        np.array([1, 2, 3], np.uint8),
        np.array(["007", "NA", "é"]),
        np.array([True, False, True]),
        np.array(["a", "b", "c"], object),
        np.array([1.0, 2.0, 4.0]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type_through_saving_and_export(labels):
    X, y = WINE[0], labels[WINE[1]]
    model = AYATSKClassifier(epochs=60).fit(X, y)
    model.save("model.pt")
    tsk_edge.export("model.pt", "model.onnx")
    for version in (model, tsk_edge.load("model.pt"), Predictor("model.onnx")):
        predicted = version.predict(X)
        assert predicted.dtype == y.dtype
        assert (predicted == y).mean() > 0.9


@pytest.mark.parametrize("estimator", trained([*CLASSIFIERS, *REGRESSORS]))
def test_one_seed_gives_one_model_and_leaves_global_state_alone(estimator):
    def states():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
            torch.get_rng_state().tolist(),
        )

    before = states()
    first, again, other, _ = (
        with_known(estimator, epochs=3, batch_size=32, max_rules=2, random_state=s)
        .fit(*WINE)
        .rule_base_.consequents.weights
        for s in (1, 1, 2, None)
    )
    assert states() == before
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("estimator", trained([*PAPER_CLASSIFIERS, *PAPER_REGRESSORS]))
@pytest.mark.parametrize("seed", range(4))
def test_a_fit_that_goes_non_finite_raises_and_leaves_no_model(estimator, seed):
    model = estimator(epochs=3, random_state=seed).fit(*WINE)
    with pytest.raises(TskEdgeError, match="non-finite"):
        model.set_params(learning_rate=1e30).fit(*WINE)
    with pytest.raises(NotFittedError):
        model.predict(WINE[0])


@pytest.mark.parametrize("regressor", REGRESSORS)
@pytest.mark.slow
def test_regressors_match_ridge_on_a_linear_truth_and_beat_it_on_a_curved_one(regressor):
    def lead(X, y):
        models = (
            with_known(regressor, random_state=0, intervals=False, max_rules=12, cv=2),
            make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 20))),
        )
        ours, ridge = (cross_val_score(m, X, y, cv=KFold(5, shuffle=True, random_state=0)).mean() for m in models)
        return ours - ridge

    assert lead(*load_diabetes(return_X_y=True)) > -0.03
    assert lead(*make_friedman1(400, noise=1, random_state=0)) > 0.08


@pytest.mark.parametrize("regressor", REGRESSORS)
@pytest.mark.slow
def test_units_change_nothing(regressor, monkeypatch):
    X, y = load_diabetes(return_X_y=True)
    model = with_known(regressor, epochs=5, random_state=0, intervals=False)
    rounded = model.fit(X, y).predict(X)
    monkeypatch.setattr(Assembly, "_rounded", lambda self, rule_base, z, aims: rule_base)  # decimals do depend on units
    plain = model.fit(X, y).predict(X)
    assert np.std(rounded - plain) < 0.07 * np.std(y - plain)
    other = model.fit(X * 1e4 + 50, y * 1000 - 3).predict(X * 1e4 + 50)
    np.testing.assert_allclose((other + 3) / 1000, plain, rtol=1e-3)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.slow
def test_weights_recover_a_rare_class(classifier):
    data = make_classification(1600, 8, n_informative=4, weights=[0.95], class_sep=0.8, flip_y=0, random_state=0)
    X, X_test, y, y_test = train_test_split(*data, test_size=0.5, random_state=0)
    plain, balanced = (classifier(random_state=0, class_weight=w).fit(X, y) for w in (None, "balanced"))
    by_row = classifier(random_state=0).fit(X, y, sample_weight=1 / np.bincount(y)[y])
    assert recall_score(y_test, balanced.predict(X_test)) > recall_score(y_test, plain.predict(X_test)) + 0.3
    before, after = (balanced_accuracy_score(y_test, model.predict(X_test)) for model in (plain, balanced))
    assert after > before, "the recall is not worth its false alarms"
    np.testing.assert_allclose(by_row.predict_proba(X_test), balanced.predict_proba(X_test), atol=1e-3)


def test_weighted_rows_act_as_repeated_rows_and_weight_zero_as_absent():
    X, y = WINE[0].copy(), WINE[1]
    weights = np.arange(len(y)) % 3
    X[0] = 1e9
    weighted = AYATSKClassifier(epochs=30).fit(X, y, weights)
    repeated = AYATSKClassifier(epochs=30).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(scores_of(weighted, X[1:]), scores_of(repeated, X[1:]), atol=1e-4)


def test_a_dataframe_in_another_order_is_not_silently_misread():
    model, X, _ = fitted("ayatsk-classifier-named")
    assert isinstance(X, pd.DataFrame)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[X.columns[::-1]])


@pytest.mark.parametrize(
    "model, message",
    [
        (AYATSKClassifier(k=1), "k must be above 1"),
        (AYATSKClassifier(epochs=2.5), "epochs must be a whole number"),
        (AYATSKClassifier(mf_init="grids"), "'grid' or 'kmeans' or 'fcm'"),
        (AYATSKClassifier(rule_base="cartesian"), r"too many rules.*3\^13"),
        (AYATSKClassifier(device="abacus"), "device 'abacus' cannot be used"),
        (AYATSKClassifier(device="meta"), "device 'meta' cannot be used"),
        (MHTSKClassifier(n_heads=10**9), "too many rules"),
        (MHTSKClassifier(head_size=2, head_size_ratio=0.5), "not both"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(TskEdgeError, match=message):
        model.fit(*WINE)
