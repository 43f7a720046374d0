"""Real values are not mistaken for mistakes, and mistakes are not taken for real."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import cli
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import tsk_edge
from tsk_edge import Predictor, SparseTSKClassifier, SparseTSKRegressor


def pump(n_rows=400, n_rare=6):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"flow": rng.uniform(2, 9, n_rows), "air": rng.normal(20, 2, n_rows)})
    frame.loc[: n_rare - 1, "flow"] = rng.uniform(59, 61, n_rare)
    return frame, 0.1 * rng.standard_normal(n_rows)


def stated_range(model, column):
    return model.summary().as_data()["ranges"][column]


@pytest.mark.parametrize("n_rare, at_60", [(1, 180), (6, 180), (6, -40), (6, 15)])
def test_a_rare_regime_is_learnt_whether_or_not_it_continues_the_trend(n_rare, at_60):
    X, noise = pump(n_rare=n_rare)
    model = SparseTSKRegressor(random_state=0).fit(X, np.where(X.flow > 20, at_60 / 60, 3) * X.flow + noise)
    rows = pd.DataFrame({"flow": [5.0, 60.0], "air": 20.0})
    np.testing.assert_allclose(model.predict(rows), [15, at_60], rtol=0.05)
    np.testing.assert_allclose(stated_range(model, "flow"), [X.flow.min(), X.flow.max()], rtol=1e-6)
    assert model.unfamiliar(rows).tolist() == [False, n_rare == 1]


def test_a_rare_class_far_out_is_learnt_and_draws_no_warning():
    X, _ = pump()
    X.assign(state=np.where(X.flow > 20, "burst", np.where(X.air > 20, "warm", "cool"))).to_csv("p.csv", index=False)
    assert "far from" not in cli("train", "p.csv", "--target", "state", "--folds", "0").stderr
    assert (tsk_edge.load("model.pt").predict(X[:6]) == "burst").all()


@pytest.mark.parametrize("n_slips", [1, 4])
def test_cells_that_nothing_supports_are_named_counted_and_left_out_of_the_range(n_slips):
    X, noise = pump(n_rare=0)
    y, clean = 3 * X.flow + noise, X.copy()
    X.loc[: n_slips - 1, "flow"] *= 100
    X.assign(y=y).to_csv("p.csv", index=False)
    assert "line 2, column 'flow'" in cli("train", "p.csv", "--target", "y", "--folds", "0").stderr
    model = tsk_edge.load("model.pt")
    assert model.summary().as_data()["card"]["outliers"] == n_slips and stated_range(model, "flow")[1] < 9
    assert model.score(clean, y) > 0.98 and model.unfamiliar(X[:n_slips]).all()


def test_a_long_tail_keeps_its_true_range():
    X = pd.DataFrame({"income": np.random.default_rng(0).lognormal(0, 1.5, 1000)})
    model = SparseTSKRegressor(max_rules=2, random_state=0).fit(X, 2 * X.income)
    assert stated_range(model, "income")[1] == pytest.approx(X.income.max()) and model.score(X, 2 * X.income) > 0.999


@pytest.mark.parametrize("lowest, threshold", [(-5, 3e-4), (0, 700)])
def test_one_threshold_on_six_decades_takes_two_rules_in_every_format(lowest, threshold):
    rng = np.random.default_rng(0)
    X, new = (np.column_stack([10 ** rng.uniform(lowest, lowest + 6, n), rng.random(n)]) for n in (800, 2000))
    model = SparseTSKClassifier(random_state=0).fit(X, X[:, 0] > threshold)
    assert len(model.rules()) == 2 and model.score(new, new[:, 0] > threshold) > 0.99
    assert tsk_edge.export(model, "model.onnx", data=new).precision.arithmetic == "float32"
    if shutil.which("cc"):
        assert tsk_edge.export(model, "model.c", arithmetic="fixed", data=new).change.agreement > 0.998


def test_a_rare_state_of_training_is_familiar_and_the_way_to_it_is_not():
    rng = np.random.default_rng(0)
    X = rng.normal(80, 3, (1500, 3))
    X[:8] = 0
    model = SparseTSKRegressor(max_rules=1, random_state=0).fit(X, X.sum(axis=1) + rng.normal(0, 1, 1500))
    assert model.unfamiliar([[0, 0, 0], [80, 80, 80], [40, 40, 40], [0, 80, 0]]).tolist() == [False, False, True, True]


def with_blanks(are_telling):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)), columns=["oil", "load", "speed"])
    y = X.sum(axis=1) + rng.normal(0, 0.5, 600) > 1.5
    X.loc[rng.random(600) < np.where(y, 0.6 if are_telling else 0.1, 0.1), "oil"] = np.nan
    return X, y


@pytest.mark.parametrize("are_telling", [False, True])
def test_a_row_of_blanks_is_never_familiar_nor_is_a_blank_that_says_something(are_telling):
    X, y = with_blanks(are_telling)
    X.assign(y=y).to_csv("data.csv", index=False)
    options = "--impute median --folds 0 --model htsk"  # the sparse model would have a condition for such a blank
    notes = cli("train", "data.csv", "--target", "y", *options.split()).stderr
    assert ("blanks in oil go with the target" in notes) == are_telling
    rows = pd.DataFrame([[0, 0, 0], [np.nan, 0, 0], [0, np.nan, np.nan], [np.nan] * 3], columns=X.columns)
    cli("export", "model.pt")
    for model in (tsk_edge.load("model.pt"), Predictor("model.onnx")):
        assert model.unfamiliar(rows).tolist() == [False, are_telling, False, True]
    assert tsk_edge.export("model.pt", "floats.c", data=rows).parity.failed_rows == 0
    assert tsk_edge.export("model.pt", "fixed.c", arithmetic="fixed", data=rows).change.flag_agreement == 1


def test_a_pipelines_imputer_does_not_make_a_row_of_blanks_familiar():
    X, y = with_blanks(are_telling=False)
    tsk_edge.export(make_pipeline(SimpleImputer(), SparseTSKClassifier(max_rules=1)).fit(X, y), "model.onnx")
    assert Predictor("model.onnx").unfamiliar([[0, 0, 0], [np.nan] * 3]).tolist() == [False, True]


@pytest.mark.parametrize("middle, deviation", [(60, 12), (99_000, 200)])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_sharp_threshold_is_float32_builds_for_an_avr_and_keeps_torchs_answers(middle, deviation, task):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.normal(middle, deviation, 300).round(2), "other": rng.random(300)})
    X.assign(y=(X.level > middle + deviation / 2) * 1).to_csv("data.csv", index=False)
    cli("train", "data.csv", "--target", "y", "--task", task, "--folds", "0", "--max-rules", "4")
    near = X.assign(level=middle + deviation * rng.normal(0.5, 0.02, 300))
    for output in ("model.onnx", "model.zip"):
        report = tsk_edge.export("model.pt", output, data=near)
        assert (report.precision.input, report.precision.arithmetic) == ("float32", "float32")
    assert report.avr_flash_bytes and report.parity.largest_difference < 1e-4
    assert json.loads(cli("inspect", "model.onnx", "--rules", "--json").stdout)["scaled_in_float32"]
