"""The papers' equations against torch, and torch against onnxruntime and onnx's reference evaluator."""

import math

import numpy as np
import pytest
from helpers import assert_same_answers, public_data, reaches
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator
from zoo import CORE, GRID, fitted, synthetic

import tsk_edge
from tsk_edge import Predictor
from tsk_edge.estimators import ESTIMATORS
from tsk_edge.insight.attribution import scores_of


def by_the_equations(model, X):
    """Rule by rule, as the papers write it, with no care for speed."""
    base, rules = model.rule_base_, model.rule_base_.antecedents
    width = base.inputs.high - base.inputs.low
    x = np.where(width > 0, (X - base.inputs.low) / np.where(width > 0, width, 1), 0)
    strengths, outputs = [], []
    for r, features in enumerate(rules.rule_features):
        exponent = -((x[:, features] - base.rule_centres[r]) ** 2) / (2 * base.rule_spreads[r].astype(float) ** 2)
        if rules.family == "ayatsk":
            mu, n = model.k ** (-1 + np.exp(exponent)), len(features)
            lam = -math.log(n) / math.log(1 - 1 / model.k)
            strengths.append(np.maximum(mu[:, 0] if n == 1 else 1 - ((1 - mu) ** lam).sum(axis=1) ** (1 / lam), 1e-3))
        else:
            strengths.append(exponent.sum(axis=1))
        outputs.append(x[:, features] @ base.weights[r].T + base.biases[r])
    w = np.array(strengths) if rules.family == "ayatsk" else np.exp(strengths - np.max(strengths, axis=0))
    return ((w / w.sum(axis=0))[..., None] * outputs).sum(axis=0)


def exported(model):
    tsk_edge.export(model, "model.onnx")
    return Predictor("model.onnx")


def check_onnx(model, X):
    predictor = exported(model)
    for rows, tolerance in reaches(X):
        assert_same_answers(model, rows, *predictor.run(rows), tolerance)
        singly = map(np.concatenate, zip(*(predictor.run(row[None]) for row in rows), strict=True))
        assert_same_answers(model, rows, *singly, tolerance)


@pytest.mark.parametrize("case", GRID)
def test_equations_torch_and_onnxruntime_agree(case):
    model, X, _ = fitted(case)
    for rows, tolerance in reaches(X):
        expected = by_the_equations(model, rows)
        for scores in (model._scores(rows), scores_of(model.rule_base_, rows)):
            assert np.abs(scores - expected).max() <= tolerance / 100 * max(1, np.abs(expected).max())
    check_onnx(model, X)


@pytest.mark.parametrize(
    "case",
    [*CORE, "ayatsk-classifier-d10000", "ayatsk-regressor-wine_k10", "mhtsk-classifier-d10000", "mhtsk-regressor-time"],
)
def test_the_reference_evaluator_agrees(case):
    model, X, _ = fitted(case)
    predictor = exported(model)
    evaluator = ReferenceEvaluator("model.onnx")
    for rows in (X[:1], X[:5]):
        *indices, values = evaluator.run(None, {"X": rows.astype(predictor.input_dtype)})
        assert_same_answers(model, rows, indices[0] if indices else np.zeros(len(rows)), values.reshape(len(rows), -1))


@pytest.mark.parametrize("name, task", [("leukemia.npz", "classification"), ("tecator.npz", "regression")])
@pytest.mark.parametrize("family", ["ayatsk", "mhtsk"])
def test_real_wide_and_spectral_data(name, task, family):
    with np.load(public_data(name)) as data:
        X, y = data["X"], data["y"]
    check_onnx(ESTIMATORS[family, task](random_state=0, epochs=30).fit(X[::2], y[::2]), X)


@settings(max_examples=settings().max_examples // 3)
@given(
    key=st.sampled_from(sorted(ESTIMATORS)),
    shape=st.tuples(st.integers(6, 60), st.integers(1, 40)),
    n_mfs=st.integers(1, 5),
    k=st.floats(1.05, 50),
    spread=st.floats(0.02, 3),
    seed=st.integers(0, 1000),
)
def test_any_small_model_exports_exactly(key, shape, n_mfs, k, spread, seed):
    X, target, classes = synthetic(*shape, seed)
    own = {"k": k, "sigma_scale": spread} if key[0] == "ayatsk" else {"rule_sigma": spread, "head_size": 1 + seed % 4}
    model = ESTIMATORS[key](n_mfs=n_mfs, epochs=1 + seed % 20, random_state=seed, **own)
    check_onnx(model.fit(X, classes if key[1] == "classification" else target), X)


def test_far_from_every_centre_all_rules_share_equally():
    model, X, _ = fitted("ayatsk-classifier-wine")
    np.testing.assert_allclose(model.rule_activation(X[:3] * 1e6), 1 / 3)


def test_the_helper_notices_a_wrong_answer():
    model, X, _ = fitted("ayatsk-classifier-wine")
    indices, values = exported(model).run(X)
    with pytest.raises(AssertionError):
        assert_same_answers(model, X, indices, values * [1, 1, 1.001])
