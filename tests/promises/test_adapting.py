"""adapt writes the model that it measured, and never a worse one."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal
from sklearn.datasets import make_blobs
from zoo import with_known

import tsk_edge
from tsk_edge import Predictor


def oven(n_rows, seed, offset=0.0, shift=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(0, 10, (n_rows, 2)) + shift, columns=["gas", "fan"])
    return frame.assign(y=3 * frame.gas - frame.fan + offset + rng.normal(0, 1, n_rows))


def trained(frame, *options):
    frame.to_csv("base.csv", index=False)
    cli("train", "base.csv", "--target", "y", "--max-rules", "4", "--folds", "2", *options)
    cli("export", "model.pt")
    return Predictor("model.onnx")


def adapted(frame):
    frame.to_csv("unit.csv", index=False)
    result = cli("adapt", "model.onnx", "unit.csv", "-o", "unit.onnx", "--json")
    return Predictor("unit.onnx"), json.loads(result.stdout), result.stderr


@pytest.mark.parametrize("row", [0, 79, 119])
def test_a_mistyped_value_is_named_and_does_no_harm(row):
    trained(oven(300, 0))
    unit, new = oven(120, 1, offset=6), oven(2000, 2, offset=6)
    unit.loc[row, "y"] = 100 * abs(unit.y[row]) + 100
    model, report, notes = adapted(unit)
    assert f"unit.csv, line {row + 2}:" in notes and report["mistyped_lines"] == [row + 2]
    low, high = model.predict_interval(new).T
    assert np.sqrt(np.mean((model.predict(new) - new.y) ** 2)) < 1.2 and 0.8 < new.y.between(low, high).mean() < 0.98
    last = unit[80:].drop(index=row, errors="ignore")
    assert report["after"]["rmse"] == pytest.approx(np.sqrt(np.mean((model.predict(last) - last.y) ** 2)), rel=1e-3)


def blobs(n_rows, seed):
    X, y = make_blobs(n_rows, centers=3 * np.eye(3), cluster_std=1.0, random_state=seed)
    return pd.DataFrame(X).add_prefix("x").assign(y=np.array(["low", "mid", "high"])[y])


def test_rows_that_have_not_drifted_leave_the_answers_as_they_were():
    old, new = trained(blobs(900, 0)), blobs(2000, 9)
    for seed in range(1, 5):
        model, report, _ = adapted(blobs(90, seed))
        assert report["learnt_rows"] == 0 and report["after"] == report["before"]
        np.testing.assert_array_equal(model.predict_proba(new), old.predict_proba(new))
    unit = blobs(90, 1)
    unit.loc[4, "y"] = "hgih"
    assert 6 in adapted(unit)[1]["mistyped_lines"]
    unit[unit.y.isin(["low", "mid"])].to_csv("unit.csv", index=False)
    assert "the rows lack 'high'" in refusal("adapt", "model.onnx", "unit.csv", "-o", "unit.onnx")


def test_a_new_units_rows_become_familiar_and_faults_do_not():
    old, new = trained(oven(300, 0)), oven(500, 2, offset=6, shift=4)
    model, _, _ = adapted(oven(150, 1, offset=6, shift=4))
    assert old.unfamiliar(new).mean() > 0.4 and model.unfamiliar(new).mean() < 0.05
    assert model.unfamiliar(new.assign(gas=40)).all() and not model.unfamiliar(oven(100, 3)).any()
    cli("verify", "unit.onnx")


@pytest.mark.parametrize("first", [["low", "mid"], ["mid"]])
@pytest.mark.parametrize("classifier", [tsk_edge.SparseTSKClassifier, tsk_edge.HTSKClassifier])
def test_partial_fit_takes_classes_that_its_first_rows_lack(classifier, first):
    X = blobs(600, 0)
    y = X.pop("y")
    model = with_known(classifier, random_state=0, epochs=20)
    model.partial_fit(X[y.isin(first)], y[y.isin(first)], classes=["low", "mid", "high"])
    assert model.classes_.tolist() == ["high", "low", "mid"] and set(model.predict(X[y.isin(first)])) == set(first)
    assert model.partial_fit(X, y).score(X, y) > 0.9
