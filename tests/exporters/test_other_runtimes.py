"""Exported files in runtimes other than onnxruntime."""

import sys

import numpy as np
import pytest
from helpers import assert_same_answers, indices_and_values, reaches
from signal_zoo import FRONT_ENDS, assert_answers_as, two_contents
from zoo import CORE, PAPER_REGRESSORS, export_case, fitted

import tsk_edge

pytestmark = pytest.mark.slow


def opencv(X, names):
    import cv2

    net = cv2.dnn.readNetFromONNX("model.onnx")
    net.setInput(X)
    return net.forward(names)


def openvino(X, names):
    sys.modules["openvino_telemetry"] = None  # so that nothing is sent
    from openvino import Core

    results = Core().compile_model("model.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(X)
    return [results[name] for name in names]


def tract(X, names):
    from tract import onnx

    return [result.to_numpy() for result in onnx().load("model.onnx").into_model().into_runnable().run([X])]


@pytest.mark.parametrize("runtime", [opencv, openvino, tract])
@pytest.mark.parametrize(
    "case",
    [
        *CORE,
        "sparse-classifier-no_terms",
        "sparse-classifier-limited",
        "sparse-regressor-limited",
        "sparse-regressor-d2",
        "sparse-regressor-d1500",
    ],
)
def test_the_answers_are_torchs(case, runtime):
    model, X, _ = fitted(case)
    export_case(case, "model.onnx")
    shapes = model.rule_base_.result_shapes
    for rows, tolerance in [(X[:1], 1e-5), *reaches(X)]:
        found = runtime(rows.astype(np.float32), list(shapes))
        results = {name: values.reshape(-1, *shapes[name]) for name, values in zip(shapes, found, strict=True)}
        assert_same_answers(model, rows, *indices_and_values(results), tolerance)
        np.testing.assert_allclose(results["novelty"], model.novelty(rows), rtol=1e-2, atol=1e-2)
        np.testing.assert_array_equal(results["unfamiliar"], results["novelty"] > 1)


@pytest.mark.parametrize("runtime", [opencv, openvino, tract])
@pytest.mark.parametrize("case", FRONT_ENDS)
def test_a_front_end(case, runtime):
    assert_runs_in(runtime, *FRONT_ENDS[case]())


@pytest.mark.parametrize("runtime", [opencv, openvino, tract])
@pytest.mark.parametrize("regressor", PAPER_REGRESSORS)
def test_several_targets(regressor, runtime):
    assert_runs_in(runtime, *two_contents(regressor))


def assert_runs_in(runtime, pipeline, X):
    assert tsk_edge.export(pipeline, "model.onnx").precision.input == "float32"
    names = list(tsk_edge.Predictor("model.onnx").rule_base_.result_shapes)
    results = dict(zip(names, runtime(X.astype(np.float32), names), strict=True))
    assert_answers_as(pipeline, X, indices_and_values(results)[1])
