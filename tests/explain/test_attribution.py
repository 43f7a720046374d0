"""Contributions against Shapley's definition, and importance against scikit-learn's permutations."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pytest
from helpers import cli, scores_of
from sklearn.datasets import make_friedman1
from sklearn.inspection import permutation_importance
from sklearn.metrics import roc_auc_score
from zoo import CLASSIFIERS, REGRESSORS, TRIED, clinic, fitted, synthetic, with_known

import tsk_edge
from tsk_edge import Predictor
from tsk_edge.explain import attribution, importance


def exact_shapley(model, row, reference):
    """Outputs x columns, from torch's scores."""
    n, reference = len(row), np.where(np.isnan(reference), row, reference)  # an unread column has none
    subsets = [subset for size in range(n + 1) for subset in combinations(range(n), size)]
    rows = np.array([np.where(np.isin(range(n), subset), row, reference) for subset in subsets])
    worth = dict(
        zip(
            subsets, scores_of(model, rows) if hasattr(model, "classes_") else model.predict(rows)[:, None], strict=True
        )
    )
    values = np.zeros((len(worth[()]), n))
    for subset in subsets:
        for column in set(range(n)) - set(subset):
            values[:, column] += (worth[tuple(sorted((*subset, column)))] - worth[subset]) / (
                n * comb(n - 1, len(subset))
            )
    return values


@pytest.mark.parametrize("estimator", [*CLASSIFIERS, *REGRESSORS])
def test_small_models_get_exact_shapley_values_from_one_base(estimator):
    X, target, classes = synthetic(150, 5)
    model = with_known(estimator, random_state=0, epochs=30, max_rules=4, intervals=False)
    model.fit(X, classes if estimator in CLASSIFIERS else target)
    found = model.explain(X[:3])
    assert (found.base == found.base[0]).all()
    for row, contributions in zip(X, found.contributions, strict=False):
        np.testing.assert_allclose(contributions, exact_shapley(model, row, found.reference), atol=1e-6)


@pytest.mark.parametrize("case", ["ayatsk-classifier-wine", "htsk-regressor-wine", "mhtsk-classifier-wine"])
@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.slow
def test_the_ways_for_wider_models_come_close(case, by_path, monkeypatch):
    model, X, _ = fitted(case)
    monkeypatch.setattr(attribution, "is_wide_and_smooth", lambda rule_base: by_path)
    found = model.explain(X[:1])
    exact = exact_shapley(model, X[0], found.reference)
    assert np.abs(found.contributions[0] - exact).sum() < (0.1 if by_path else 0.03) * np.abs(exact).sum()


@pytest.mark.parametrize("family", TRIED)
@pytest.mark.slow
def test_on_a_clinical_table_the_causes_come_first_and_have_the_right_sign(family):
    (X, y), (new_X, new_y) = clinic(3000, seed=0), clinic(10_000, seed=1)
    X.assign(event=y).to_csv("data.csv", index=False)
    cli("train", "data.csv", "--target", "event", "--model", family, "--folds", "0")
    cli("export", "model.pt")
    model = Predictor("model.onnx")
    shuffled = [new_X.assign(**{name: np.roll(new_X[name], 1)}) for name in X]
    auc, *without = (roc_auc_score(new_y, model.predict_proba(rows)[:, 1]) for rows in (new_X, *shuffled))
    assert model.feature_importances_.argmax() == np.argmin(without) == 0 and auc - without[0] > 0.2
    assert model.feature_importances_[3:].sum() < 0.15 < 0.5 < model.feature_importances_[0]

    ill = new_X[new_X.heart_disease == 1][:60]
    raises_risk = model.predict_proba(ill)[:, 1] > model.predict_proba(ill.assign(heart_disease=0))[:, 1]
    for_event = np.diff(model.explain(ill).contributions[:, :, 2])[:, 0]
    assert raises_risk.sum() > 30 and (for_event[raises_risk] > 0).all()


@pytest.mark.parametrize("regressor", REGRESSORS)
@pytest.mark.parametrize("n_columns", [8, 40])
@pytest.mark.slow
def test_importance_is_the_share_of_permutation_importance(regressor, n_columns):
    X, y = make_friedman1(3000, n_columns, noise=0.5, random_state=0)
    model = with_known(regressor, random_state=0, max_rules=10, epochs=30, intervals=False).fit(X[:1500], y[:1500])
    theirs = permutation_importance(model, X[1500:], y[1500:], n_repeats=2, random_state=0).importances_mean
    np.testing.assert_allclose(model.feature_importances_, theirs / theirs.sum(), atol=0.06)


def test_a_file_without_importances_gets_them_from_typical_rows():
    X, y = clinic(2000, seed=0)
    X.assign(event=y).to_csv("data.csv", index=False)
    cli("train", "data.csv", "--target", "event", "--model", "ayatsk", "--folds", "0")
    rule_base = tsk_edge.load("model.pt").rule_base_
    rows = importance.typical_rows(rule_base, 2000)
    assert set(rows[:, 2:].ravel()) == {0, 1} and (rows[:, 3:].sum(axis=1) == 2).all()
    estimated = importance.feature_importances(importance.with_importances(rule_base, rows))
    np.testing.assert_allclose(estimated, importance.feature_importances(rule_base), atol=0.15)


def test_a_row_shows_no_rounding_noise_as_a_contribution(wine):
    model, X, _ = wine
    why = model.explain(X[:1])
    noisy = why.contributions.copy()
    column = np.abs(noisy).sum(axis=(0, 1)).argmax()
    noisy[..., column] *= 1e-16
    shown = {each["name"]: each["contribution"] for each in replace(why, contributions=noisy).row(0)["features"]}
    assert shown[X.columns[column]] == 0 and any(shown.values())
