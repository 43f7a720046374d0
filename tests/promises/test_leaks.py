"""No file holds a training row. The files are searched as a stranger would, with none of our own readers."""

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from zoo import ESTIMATORS, with_known

import tsk_edge
from tsk_edge.registry import FAMILIES

_NEAR = 0.1  # of the distance between a row and its nearest other


def patients(n_rows, n_features):
    """The last is a class of its own, unlike all others and listed twice."""
    rng = np.random.default_rng(0)
    y = np.append(np.arange(n_rows - 2) % 2, [2, 2])
    X = 100 + 10 * rng.standard_normal((n_rows, n_features)) + 15 * (y[:, None] == 1) * rng.random(n_features)
    X[-2:] = 100 + 45 * rng.choice([-1, 1], n_features)
    return X, y


def points_in(arrays, n_columns):
    """Every point that a file holds, as its columns and their raw values."""
    arrays = {name: values.astype(float) if values.dtype.kind == "f" else values for name, values in arrays.items()}
    low, width = arrays["low"], arrays["high"] - arrays["low"]
    columns, every = arrays.get("columns", np.arange(n_columns)), np.arange(len(low))
    heads = arrays.get("features", every[None])
    points = list(zip(heads.repeat(len(arrays["centres"]) // len(heads), axis=0), arrays["centres"], strict=True))
    points.append((every, arrays["feature_means"]))
    if "novelty_centres" in arrays:
        links = np.eye(len(arrays["novelty_leaders"]))
        for leaders, slopes in zip(arrays["novelty_leaders"].T, arrays["novelty_slopes"].T, strict=True):
            links[np.arange(len(links)), leaders] -= slopes
        scaled = np.linalg.solve(links, arrays["novelty_centres"].T).T
        points += [(arrays.get("novelty_features", every), z) for z in scaled]
    return [(columns[features], low[features] + z * width[features]) for features, z in points]


def assert_no_row_in_files(model, X):
    model.save("model.pt")
    tsk_edge.export(model, "model.onnx")
    in_graph = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load("model.onnx").graph.initializer}
    in_checkpoint = {name: tensor.numpy() for name, tensor in torch.load("model.pt")["arrays"].items()}
    n_searched = 0
    for columns, point in points_in(in_graph, X.shape[1]) + points_in(in_checkpoint, X.shape[1]):
        if len(set(columns)) >= 4:  # with fewer, any point is near some row
            nearest, second, *_ = np.sort(np.linalg.norm(np.unique(X[:, columns], axis=0) - point, axis=1))
            assert nearest > _NEAR * second
            n_searched += 1
    assert n_searched


@pytest.mark.parametrize("shape", [(60, 8), (26, 1200)], ids=["narrow", "wide"])
@pytest.mark.parametrize("family", FAMILIES)
def test_with_a_tiny_class(family, shape):
    X, y = patients(*shape)
    model = with_known(ESTIMATORS[family, "classification"], epochs=2, random_state=0, max_rules=4, feature_zeta=1)
    assert_no_row_in_files(model.fit(X, y), X)


@pytest.mark.parametrize(
    "family, parameters",
    [
        ("dg-tsk", {"feature_zeta": 1, "rule_zeta": 1}),
        ("dg-aletsk", {"feature_zeta": 1, "rule_zeta": 1}),
        ("htsk", {"n_mfs": 12}),
        ("ayatsk", {"mf_init": "kmeans", "n_mfs": 12}),
        ("mhtsk", {"fcm_m": 1.05, "n_mfs": 12, "n_heads": 5}),
    ],
)
def test_with_nearly_as_many_rules_as_rows(family, parameters):
    X, y = patients(26, 1200)
    model = ESTIMATORS[family, "regression"](epochs=1, random_state=0, intervals=False, **parameters)
    assert_no_row_in_files(model.fit(X, y + X[:, 0]), X)
