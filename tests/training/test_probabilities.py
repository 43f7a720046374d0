"""Probabilities are those of new rows, for rare events too."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from zoo import CLASSIFIERS, clinic

from tsk_edge import AYATSKClassifier, SparseTSKClassifier
from tsk_edge.training.calibration import calibrate


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.slow
def test_rare_events_get_about_the_log_loss_of_logistic_regression(classifier):
    (X, y), (new_X, new_y) = clinic(3000, seed=0, numbers=True), clinic(30_000, seed=1, numbers=True)
    linear = LogisticRegression(max_iter=2000).fit(X, y).predict_proba(new_X)
    ours = classifier(random_state=0).fit(X, y).predict_proba(new_X)
    assert log_loss(new_y, ours) < (1.03 if classifier is SparseTSKClassifier else 1.08) * log_loss(new_y, linear)
    young, old = new_X.age < 25, new_X.age > 70
    assert ours[young, 1].mean() < 0.01 and ours[old, 1].mean() == pytest.approx(new_y[old].mean(), rel=0.2)


def test_events_that_all_come_at_the_end_of_a_series_are_still_learnt():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 3)).cumsum(axis=0)
    y = (np.arange(600) > 520) & (np.arange(600) % 20 < 10)
    X[:, 0] += 60 * y
    assert AYATSKClassifier(epochs=60, random_state=0).fit(X, y).score(X, y) > 0.99


def test_calibration_finds_the_temperature_and_only_the_shifts_that_are_there():
    rng = np.random.default_rng(0)
    scores = np.column_stack([np.zeros(20_000), rng.standard_normal(20_000)])
    for shift in (0.0, -1.5):
        classes = (rng.random(20_000) < expit((scores[:, 1] + shift) / 0.5)).astype(int)
        temperature, shifts = calibrate(scores, classes, np.ones(20_000))
        assert temperature == pytest.approx(0.5, rel=0.05) and np.diff(shifts)[0] == pytest.approx(shift, rel=0.05)


def test_calibration_takes_little_memory_at_300_classes():
    rng, classes = np.random.default_rng(0), np.arange(30_000) % 300
    scores = rng.standard_normal((30_000, 300), np.float32) + 3 * np.eye(300, dtype=np.float32)[classes]
    tracemalloc.start()
    temperature, shifts = calibrate(scores, classes, np.ones(30_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * scores.nbytes
    probabilities = softmax((scores[:3000] + shifts) / temperature, axis=1)
    assert probabilities.max(axis=1).mean() == pytest.approx((scores.argmax(axis=1) == classes).mean(), abs=0.04)
