"""Putting back the features that gates cut."""

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.linear_model import LinearRegression

from tsk_edge.training.examples import Examples
from tsk_edge.training.stepwise import least_squares, logistic, score_statistics, with_needed_features


def examples(model, n_rows, seed, effect):
    """Twelve features. The targets follow feature 0, and `effect` of the others."""
    rng = np.random.default_rng(seed)
    z = rng.random((n_rows, 12))
    signal = 6 * (z[:, 0] - 0.5) + effect(z)
    if model is logistic:
        targets = np.eye(2)[(rng.random(n_rows) < expit(signal)).astype(int)]
    else:
        targets = (signal + rng.standard_normal(n_rows))[:, None]
    return Examples(*map(torch.tensor, (z, targets, np.ones((n_rows, 1)))))


def kept(train, model, most=None):
    return with_needed_features(np.array([0]), train, model, most, np.random.default_rng(0)).tolist()


def test_with_unit_noise_the_statistic_is_the_fall_in_squared_error():
    rng = np.random.default_rng(0)
    known, y = np.column_stack([rng.random((50, 2)), np.ones(50)]), rng.standard_normal(50)
    candidates = rng.random((50, 4)) + known[:, :1]

    def residuals(X):
        return y - LinearRegression().fit(X, y).predict(X)

    falls = [(residuals(known) ** 2 - residuals(np.column_stack([known, new])) ** 2).sum() for new in candidates.T]
    found = score_statistics(known, candidates, residuals(known), np.ones(50), np.ones(50))
    np.testing.assert_allclose(found, falls, rtol=1e-4)


@pytest.mark.parametrize("model", [least_squares, logistic])
def test_a_weak_line_and_a_square_are_put_back_within_the_limit(model):
    train = examples(model, 3000, 0, lambda z: 1.2 * z[:, 4] + 16 * (z[:, 7] - 0.5) ** 2)
    assert kept(train, model) == [0, 4, 7]
    assert kept(train, model, most=2) == [0, 7]


@pytest.mark.parametrize("model", [least_squares, logistic])
def test_features_that_do_nothing_are_seldom_put_back(model):
    n_false = [len(kept(examples(model, 300, seed, lambda z: 0), model)) - 1 for seed in range(100)]
    assert np.mean(n_false) < 0.2  # of eleven; the bar allows a tenth of a feature
