"""A DataFrame's columns get the roles in `fit` that they get in `tsk-edge train`."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tsk_edge
from tsk_edge import AYATSKRegressor, Predictor, SparseTSKClassifier, SparseTSKRegressor, TskEdgeError

RNG, ROW = np.random.default_rng(0), np.arange(150)
UNITS = RNG.integers(0, 6, 150)
SERIALS = np.array([73412, 73988, 74051, 75230, 76617, 78104])[UNITS]
READINGS = pd.DataFrame({"volts": RNG.random(150).round(3), "site": RNG.choice(["north", "south"], 150)})
Y = (3 * READINGS.volts + np.array([3, -2, 4, -4, 1, 0])[UNITS] + RNG.normal(0, 0.1, 150)).round(3).rename("y")
DEVICES = READINGS.assign(device_id=UNITS)
CASES = {  # the values, their role, and what is held out
    "device_id": (UNITS, "ID", "groups"),
    "board": (SERIALS, "ID", "groups"),
    "tag": ([f"AX{serial}" for serial in SERIALS], "ID", "groups"),
    "sample": (1 + ROW, "row index", "rows"),
    "Unnamed: 0": (ROW, "row index", "rows"),
    "timestamp": (1_700_000_000 + 60 * ROW, "time", "periods"),
    "when": (pd.date_range("2031-02-03", periods=150, freq="5h"), "time", "periods"),
    "day": (pd.date_range("2031-02-03", periods=150).strftime("%d.%m.%Y"), "time", "periods"),
    "remark": ([f"seen by {row * 7919 % 150} people" for row in ROW], "unused", "rows"),
}


def quick(kind=SparseTSKRegressor, **parameters):
    return kind(max_rules=2, random_state=0, **parameters)


def train_command(frame, y, *options):
    frame.assign(y=y).to_csv("data.csv", index=False)
    done = cli("train", "data.csv", "--target", "y", "--max-rules", "2", "--folds", "0", "--json", *options)
    return json.loads(done.stdout), done.stderr


def quietly(model, frame, y=Y, **arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return model.fit(frame, y, **arguments)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", [SparseTSKRegressor, SparseTSKClassifier])
def test_both_ways_give_the_same_roles_validation_and_model(name, kind):
    values, role, held_out = CASES[name]
    frame = pd.DataFrame({name: values}).join(READINGS)
    y = Y if kind is SparseTSKRegressor else np.where(Y + RNG.normal(0, 3, 150) > 2, "high", "low")
    with pytest.warns(UserWarning, match=f"Left out column '{name}'.*Holding out") as warned:
        model = quick(kind).fit(frame, y)
    assert [warning.filename for warning in warned] == [__file__]
    report, said = train_command(frame, y)
    assert model.roles_ == report["roles"] == {name: role, "volts": "feature", "site": "category"}
    assert report["held_out"] == held_out and f"Holding out {model.validation_}" in said
    np.testing.assert_array_equal(tsk_edge.load("model.pt").predict(frame), model.predict(frame))


@pytest.mark.parametrize("role", ["keep", "category", "drop", "group", "time"])
def test_a_role_overrules_as_its_option_does(role):
    model = quietly(quick(roles={"device_id": role}), DEVICES)
    report, _ = train_command(DEVICES, Y, f"--{role}", "device_id")
    assert model.roles_ == report["roles"]
    assert model.roles_["device_id"] == {"keep": "feature", "drop": "ID"}.get(role, role)
    np.testing.assert_array_equal(tsk_edge.load("model.pt").predict(DEVICES), model.predict(DEVICES))
    model.save("model.pt")


def test_all_columns_are_features_if_asked_or_without_names():
    numbers = DEVICES.drop(columns="site")
    expected = quietly(quick(), numbers.to_numpy()).predict(numbers.to_numpy())
    np.testing.assert_array_equal(quietly(quick(roles="keep"), numbers).predict(numbers), expected)
    assert quietly(quick(roles="keep"), DEVICES).roles_["device_id"] == "feature"
    assert quietly(quick(), DEVICES.set_axis(range(3), axis=1)).score(DEVICES.set_axis(range(3), axis=1), Y) > 0.3


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_model_takes_what_fit_took_and_needs_less():
    frame = DEVICES[["device_id", "volts"]]
    model = quick().fit(frame, Y)
    assert list(model.feature_names_in_) == list(frame) and model.feature_importances_.tolist() == [0, 1]
    for rows in (frame.to_numpy(), frame[["volts"]], frame.assign(device_id="new")):
        np.testing.assert_array_equal(model.predict(rows), model.predict(frame))
        np.testing.assert_array_equal(model.novelty(rows), model.novelty(frame))
    tsk_edge.export(model, "model.onnx", data=frame)
    assert Predictor("model.onnx").feature_names_in_ == ("volts",)
    assert model.partial_fit(frame, Y).predict(frame.to_numpy()).shape == Y.shape
    assert AYATSKRegressor(epochs=2).fit(frame, Y, X_val=frame[:30], y_val=Y[:30]).history_["val_loss"]


@pytest.mark.filterwarnings("ignore:Left out")
def test_noticed_groups_reach_a_splitter_and_given_ones_come_first():
    given = quick(cv=GroupKFold(3)).fit(READINGS, Y, groups=UNITS)
    assert quick(cv=GroupKFold(3)).fit(DEVICES, Y).candidates_ == given.candidates_
    assert quick().fit(DEVICES, Y, groups=ROW // 10).validation_ == "whole groups, because you gave groups"


def test_where_the_command_stops_to_ask_fit_warns_and_goes_on():
    frame = READINGS.assign(thing=SERIALS)
    frame.assign(y=Y).to_csv("data.csv", index=False)
    assert "a serial number" in refusal("train", "data.csv", "--target", "y")
    with pytest.warns(UserWarning, match="a serial number.*roles={'thing': 'group'}"):
        assert quick().fit(frame, Y).roles_["thing"] == "feature"


def test_words_that_mean_missing_in_a_file_are_words_in_a_frame():
    frame = READINGS.assign(site=np.array(["NA", "?", "", "EU", "null", "nan"])[UNITS])
    assert quietly(quick(), frame).score(frame, Y) > 0.99


@pytest.mark.parametrize(
    "roles, X, message",
    [
        ({"devise_id": "drop"}, DEVICES, "did you mean 'device_id'"),
        ({"device_id": "ignore"}, DEVICES, "roles must be"),
        ({"device_id": "group", "site": "group"}, DEVICES, "only one group"),
        ({"site": "time"}, DEVICES, "column 'site'"),
        ({"volts": "drop"}, DEVICES[["volts"]].to_numpy(), "must be a DataFrame"),
    ],
)
def test_a_wrong_role_is_named(roles, X, message):
    with pytest.raises(TskEdgeError, match=message):
        quick(roles=roles).fit(X, Y)


@pytest.mark.filterwarnings("ignore:Left out")
def test_numbers_as_text_are_taken_beside_a_column_that_is_left_out():
    as_text = DEVICES.astype({"volts": str})
    np.testing.assert_array_equal(quick().fit(as_text, Y).predict(as_text), quick().fit(DEVICES, Y).predict(DEVICES))


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("name", ["device_id", "tag", "when"])
def test_a_pipeline_whose_estimator_left_a_column_out_is_saved(name):
    frame = pd.DataFrame({name: CASES[name][0]}).join(READINGS)
    scale = make_column_transformer(
        (StandardScaler(), ["volts"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scale.set_output(transform="pandas"), quick()).fit(frame, Y)
    tsk_edge.save(pipeline, "model.pt")
    np.testing.assert_allclose(tsk_edge.load("model.pt").predict(READINGS), pipeline.predict(frame), atol=1e-5)
