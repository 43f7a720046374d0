"""What the sparse model promises."""

import numpy as np
import pandas as pd
import pytest
from helpers import public_data
from sklearn.datasets import make_friedman1
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import shuffle

import tsk_edge
from tsk_edge import Predictor, SparseTSKClassifier, SparseTSKRegressor, TskEdgeError


def linear_rows(n_rows, seed, noise=1.0, n_features=6):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features))
    return X, X[:, :3] @ [2.0, -1.0, 0.5] + noise * rng.standard_normal(n_rows)


def chosen(model):
    [candidate] = [candidate for candidate in model.candidates_ if candidate["chosen"]]
    return candidate


def test_a_linear_truth_gets_one_linear_rule():
    model = SparseTSKRegressor(random_state=0).fit(*linear_rows(1000, 0))
    assert model.rule_base_.n_rules == chosen(model)["rules"] == 1
    assert model.score(*linear_rows(2000, 1, noise=0)) > 0.99


def test_needless_terms_are_dropped_from_one_rule():
    model = SparseTSKRegressor(random_state=0).fit(*linear_rows(300, 0, n_features=30))
    assert (model.rule_base_.n_rules, model.rule_base_.consequents.n_terms) == (1, 4)


def test_the_two_words_of_a_category_make_one_term():
    X, y = linear_rows(300, 0, noise=0.1, n_features=3)
    is_yes = np.random.default_rng(0).random(300) < 0.4
    model = SparseTSKRegressor(random_state=0).fit(np.column_stack([X, ~is_yes, is_yes]), y + 3 * is_yes)
    [rule] = model.rules().as_data()["rules"]
    assert rule["term_features"] == [0, 1, 2, 4] and rule["coefficients"][0][3] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("rules, conditions, terms, features", [(5, 2, 2, 3), (3, 8, 0, None), (8, 3, 1, 5)])
@pytest.mark.slow
def test_the_limits_are_hard(rules, conditions, terms, features):
    X, y = make_friedman1(600, noise=0.1, random_state=0)
    limits = {"max_rules": rules, "max_conditions": conditions, "max_terms": terms, "max_features": features}
    model = SparseTSKRegressor(cv=2, random_state=0, **limits).fit(X, y)
    found = model.rules().as_data()["rules"]
    assert 1 < len(found) <= rules
    assert max(len(rule["conditions"]) for rule in found) <= conditions
    assert max(np.count_nonzero(rule["coefficients"]) for rule in found) <= terms
    moved = [(model.predict(X + np.eye(10)[column]) != model.predict(X)).any() for column in range(10)]
    assert sum(moved) == model.summary().as_data()["features_used"] <= (features or 10)


@pytest.mark.slow
def test_few_features_are_chosen_for_their_effect_and_not_their_correlation():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (800, 8))
    X[:, 1] = X[:, 0] + 0.05 * rng.standard_normal(800)  # as correlated with the target as its twin, and of no use
    model = SparseTSKRegressor(max_features=2, random_state=0).fit(X, X[:, 0] + 2 * X[:, 5] ** 2)
    assert np.flatnonzero(model.feature_importances_).tolist() == [0, 5]


@pytest.mark.slow
def test_many_levels_of_one_feature_are_told_apart():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 8, 700)
    X = (10 * y + rng.uniform(-2, 2, 700))[:, None]
    model = SparseTSKClassifier(random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) == 1 and model.rule_base_.n_rules <= 16


@pytest.mark.slow
def test_an_outlier_in_a_feature_or_the_target_changes_little():
    (X, y), test = linear_rows(400, 0, noise=0.3), linear_rows(2000, 1, noise=0)
    wild_X, wild_y = X.copy(), y.copy()
    wild_X[0, 0], wild_y[1] = 1e6, -1e7
    for model, target in (
        (SparseTSKRegressor(random_state=0), np.asarray),
        (SparseTSKClassifier(random_state=0), np.sign),
    ):
        clean = model.fit(X, target(y)).score(test[0], target(test[1]))
        assert model.fit(wild_X, target(wild_y)).score(test[0], target(test[1])) > clean - 0.02 > 0.93


def test_repeated_rows_do_not_pass_for_validation():
    (X, y), test = linear_rows(60, 0, noise=2), linear_rows(2000, 1, noise=0)
    model = SparseTSKRegressor(random_state=0).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert model.score(*test) > RidgeCV().fit(X, y).score(*test) - 0.05


@pytest.mark.parametrize("cv", [None, GroupKFold(3)], ids=str)
@pytest.mark.slow
def test_groups_keep_the_search_from_learning_the_subjects(cv):
    rng = np.random.default_rng(0)
    subjects = np.arange(40).repeat(10)
    X, y = rng.random((40, 3))[subjects] + 0.002 * rng.random((400, 3)), rng.integers(0, 2, 40)[subjects]
    X, y, subjects = shuffle(X, y, subjects, random_state=0)  # or their order would give the subjects away
    assert chosen(SparseTSKClassifier(max_rules=16, random_state=0).fit(X, y))["accuracy"] > 0.9
    assert chosen(SparseTSKClassifier(max_rules=16, cv=cv, random_state=0).fit(X, y, groups=subjects))["accuracy"] < 0.7


@pytest.mark.parametrize("weight, n_terms", [(0, 4), (1, 8)])
def test_a_term_that_one_subject_needs_is_kept(weight, n_terms):
    """Feature 4 hardly moves but in one subject. Feature 5 misleads, so on average dropping both costs little."""
    rng, subjects = np.random.default_rng(0), np.arange(5).repeat(200)
    X = rng.standard_normal((1000, 16))
    X[:, 4] *= np.where(subjects == 0, 0.4, 0.1)
    y = X[:, :4].sum(axis=1) + weight * X[:, 4] + 0.7 * (subjects == 1) * X[:, 5] + rng.normal(0, 0.5, 1000)
    model = SparseTSKRegressor(max_rules=1, random_state=0).fit(X, y, groups=subjects)
    assert chosen(model)["terms"] == n_terms


def test_the_search_does_not_learn_unrelated_series_by_heart():
    walks = np.random.default_rng(0).standard_normal((1000, 4)).cumsum(axis=0)
    model = SparseTSKRegressor(max_rules=10, random_state=0).fit(walks[:, :3], walks[:, 3])
    in_order = chosen(model)
    shuffled = chosen(model.fit(*shuffle(walks[:, :3], walks[:, 3], random_state=0)))
    assert in_order["rules"] < shuffled["rules"] and in_order["r2"] < shuffled["r2"] - 0.3


def test_a_pipeline_with_a_splitter_saves_and_keeps_its_limits_on_inputs():
    X, y = linear_rows(100, 0)
    pipeline = make_pipeline(StandardScaler(), SparseTSKRegressor(max_rules=2, cv=TimeSeriesSplit(2))).fit(X, y)
    tsk_edge.save(pipeline, "model.pt")
    loaded = tsk_edge.load("model.pt")
    np.testing.assert_allclose(loaded.predict(100 * X), pipeline.predict(100 * X), atol=1e-6)
    assert loaded.fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize(
    "parameters, groups, message",
    [
        ({"max_terms": -1}, None, "max_terms must be"),
        ({"cv": "five"}, None, "cv must be"),
        ({}, [1], "one entry for each"),
    ],
)
def test_bad_arguments_are_named(parameters, groups, message):
    with pytest.raises(TskEdgeError, match=message):
        SparseTSKRegressor(**parameters).fit(*linear_rows(20, 0), groups=groups)


def test_rules_are_listed_from_the_lowest_value_to_the_highest():
    X = np.random.default_rng(0).random((600, 1))
    model = SparseTSKRegressor(max_rules=4, max_terms=0, random_state=0).fit(
        X, np.array([5, 1, 9, 3])[(4 * X[:, 0]).astype(int)]
    )
    assert [round(rule["intercepts"][0]) for rule in model.rules().as_data()["rules"]] == [1, 3, 5, 9]


def test_thresholds_lie_inside_the_data():
    X, y = make_friedman1(400, random_state=0)
    rules = SparseTSKRegressor(max_rules=10, random_state=0).fit(X, y).rules().as_data()["rules"]
    conditions = [condition for rule in rules for condition in rule["conditions"]]
    assert conditions and all(X[:, c["feature"]].min() < c["centre"] < X[:, c["feature"]].max() for c in conditions)


@pytest.mark.slow
def test_leukemia_on_128_features_is_a_small_file():
    with np.load(public_data("leukemia.npz")) as data:
        X, y = data["X"], data["y"]
    report = tsk_edge.export(SparseTSKClassifier(max_features=128, random_state=0).fit(X, y), "model.onnx", data=X)
    assert report.files["model.onnx"] < 32_000
    assert (Predictor("model.onnx").predict(pd.DataFrame(X)) == y).mean() > 0.95


@pytest.mark.parametrize("with_noise_target", [False, True])
def test_a_model_that_is_far_worse_in_every_period_is_not_as_good(with_noise_target):
    """The second feature matters all along, and most in the last period."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 6))
    X[540:, 1] *= 3
    y = 2 * X[:, 0] + X[:, 1] + 0.1 * rng.standard_normal(600)
    y = np.column_stack([y, rng.standard_normal(600)]) if with_noise_target else y
    X = pd.DataFrame(X).add_prefix("x").assign(when=np.arange(600))
    model = SparseTSKRegressor(max_rules=1, roles={"when": "time"}, random_state=0).fit(X, y)
    assert np.std((model.predict(X) - y).reshape(600, -1)[:, 0]) < 0.3
