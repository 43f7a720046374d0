"""The papers' equations against torch, and torch against onnxruntime and onnx's reference evaluator."""

import numpy as np
import pytest
from equations import LOG_MEMBERSHIP, LOG_STRENGTH, formulas_of
from helpers import assert_same_answers, graph_answers, public_data, reaches, scores_of
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator
from zoo import CORE, ESTIMATORS, GRID, TRIED, export_case, fitted, synthetic, with_known

import tsk_edge
from tsk_edge import Predictor


def by_the_equations(model, X):
    """Rule by rule, as the papers write it, with no care for speed."""
    base = model.rule_base_
    rules, width = base.antecedents, base.inputs.high - base.inputs.low
    x = np.where(width > 0, (X - base.inputs.low) / np.where(width > 0, width, 1), 0)
    if base.inputs.scaled_in_float32:  # such a model is defined with a device's rounding of this one step
        raw, low, high = (values.astype(np.float32) for values in (X, base.inputs.low, base.inputs.high))
        x = ((raw - low) * (1 / np.where(width > 0, high - low, np.float32(np.inf)))).astype(float)
    if model.family == "sparse":
        x = x.clip(-0.5, 1.5)
    membership, aggregation, parameters = formulas_of(model, rules.n_conditions)
    log_strengths, outputs = [], []
    for r in range(base.n_rules):
        distances = (x[:, rules.rule_features[r]] - rules.centres[r]) / rules.rule_spreads[r].astype(float)
        log_mu = LOG_MEMBERSHIP[membership](distances, parameters)
        log_strengths.append(LOG_STRENGTH[aggregation](log_mu, parameters))
        terms = x[:, base.consequents.rule_features[r]]
        outputs.append(terms @ base.consequents.weights[r].T + base.consequents.biases[r])
    w = np.exp(log_strengths - np.max(log_strengths, axis=0))
    return ((w / w.sum(axis=0))[..., None] * outputs).sum(axis=0)


def exported(model):
    tsk_edge.export(model, "model.onnx")
    return Predictor("model.onnx")


def check_onnx(model, X, predictor):
    for rows, tolerance in reaches(X):
        assert_same_answers(model, rows, *graph_answers(predictor, rows), tolerance)
        singly = map(np.concatenate, zip(*(graph_answers(predictor, row[None]) for row in rows), strict=True))
        assert_same_answers(model, rows, *singly, tolerance)


@pytest.mark.parametrize("case", GRID)
def test_equations_torch_and_onnxruntime_agree(case):
    model, X, _ = fitted(case)
    for rows, tolerance in reaches(X):
        expected = by_the_equations(model, rows)
        for scores in (scores_of(model, rows), model.rule_base_.scores(rows)):
            assert np.abs(scores - expected).max() <= tolerance / 100 * max(1, np.abs(expected).max())
    export_case(case, "model.onnx")
    check_onnx(model, X, Predictor("model.onnx"))


@pytest.mark.parametrize(
    "case",
    [*CORE, "ayatsk-classifier-d10000", "ayatsk-regressor-wine_k10", "mhtsk-classifier-d10000", "mhtsk-regressor-time"],
)
@pytest.mark.slow
def test_the_reference_evaluator_agrees(case):
    model, X, _ = fitted(case)
    export_case(case, "model.onnx")
    predictor, evaluator = Predictor("model.onnx"), ReferenceEvaluator("model.onnx")
    for rows in (X[:1], X[:5]):
        *indices, values, novelty, _ = evaluator.run(None, {"X": rows.astype(predictor.input_dtype)})
        np.testing.assert_allclose(novelty, model.novelty(rows), atol=1e-2)
        assert_same_answers(model, rows, indices[0] if indices else np.zeros(len(rows)), values.reshape(len(rows), -1))


@pytest.mark.parametrize("name, task", [("leukemia.npz", "classification"), ("tecator.npz", "regression")])
@pytest.mark.parametrize("family", TRIED)
@pytest.mark.slow
def test_real_wide_and_spectral_data(name, task, family):
    with np.load(public_data(name)) as data:
        X, y = data["X"], data["y"]
    model = with_known(ESTIMATORS[family, task], random_state=0, epochs=30).fit(X[::2], y[::2])
    check_onnx(model, X, exported(model))


@settings(max_examples=settings().max_examples // 3)
@given(
    key=st.sampled_from(sorted(ESTIMATORS)),
    shape=st.tuples(st.integers(6, 60), st.integers(1, 40)),
    n_mfs=st.integers(1, 5),
    k=st.floats(1.05, 50),
    spread=st.floats(0.02, 3),
    seed=st.integers(0, 1000),
)
@pytest.mark.slow
def test_any_small_model_exports_exactly(key, shape, n_mfs, k, spread, seed):
    X, target, classes = synthetic(*shape, seed)
    drawn = {
        "k": min(k, 13) if key[0] == "adptsk" else k,
        "sigma_scale": spread,
        "rule_sigma": spread,
        "head_size": 1 + seed % 4,
        "max_terms": seed % 3,
    }
    model = with_known(ESTIMATORS[key], n_mfs=n_mfs, max_rules=n_mfs, epochs=1 + seed % 20, random_state=seed, **drawn)
    model.fit(X, classes if key[1] == "classification" else target)
    check_onnx(model, X, exported(model))


def test_far_from_every_centre_all_rules_share_equally():
    model, X, _ = fitted("ayatsk-classifier-wine")
    np.testing.assert_allclose(model.rule_activation(X[:3] * 1e6), 1 / 3)


def test_the_helper_notices_a_wrong_answer():
    model, X, _ = fitted("ayatsk-classifier-wine")
    indices, values = graph_answers(exported(model), X)
    with pytest.raises(AssertionError):
        assert_same_answers(model, X, indices, values * [1, 1, 1.001])
