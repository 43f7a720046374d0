"""A column's role rests on evidence. Where there is none and it matters, train asks."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal

import tsk_edge

ROW = np.arange(150)


def trained(frame, *options):
    frame.to_csv("data.csv", index=False)
    report = cli("train", "data.csv", "--target", "y", "--max-rules", "1", "--folds", "3", "--json", *options).stdout
    return json.loads(report), list(tsk_edge.load("model.pt").feature_names_in_)


def question(frame, *options):
    frame.to_csv("data.csv", index=False)
    return refusal("train", "data.csv", "--target", "y", *options)


@pytest.mark.parametrize("values", [ROW, 0.25 * ROW, 400 + 5 * ROW, 1.1e9 + ROW * 7919 % 150 * 1e6], ids=range(4))
def test_a_sweep_is_a_feature_only_if_it_predicts_the_target(values, rng):
    frame = pd.DataFrame({"knob": values, "other": rng.random(150)})
    noise = frame.other + rng.normal(0, 0.05, 150)
    report, features = trained(frame.assign(y=noise + 9 * (values - values.min()) / np.ptp(values)))
    assert features == ["knob", "other"] and report["quality"]["r2"] > 0.99
    assert trained(frame.assign(y=noise))[1] == ["other"]


def test_a_count_of_sorted_or_drifting_rows_is_left_out_or_asked_about(rng):
    frame = pd.DataFrame({"nummer": 1 + ROW, "other": rng.random(150), "y": np.where(ROW < 70, "a", "b")})
    assert "column 'nummer' predicts the target" in question(frame) and "--keep" in question(frame)
    assert trained(frame.assign(other=frame.other + 2 * (ROW < 70)))[1] == ["other"]
    assert trained(frame.rename(columns={"nummer": "sample"}))[1] == ["other"]
    assert trained(frame.rename(columns={"nummer": "load_kg"}))[1] == ["load_kg", "other"]
    drifting = frame.assign(y=rng.normal(size=150).cumsum())
    assert "--time" in question(drifting) and trained(drifting, "--time", "nummer")[0]["held_out"] == "periods"


def test_serial_numbers_are_groups(rng):
    units = rng.integers(0, 6, 150)
    serials, frame = np.array([73412, 73988, 74051, 75230, 76617, 78104]), pd.DataFrame({"mv": rng.random(150)})
    frame["y"] = frame.mv + np.array([3, -2, 4, -4, 1, 0])[units]
    for column in (
        {"SerialNo": serials[units]},
        {"board": serials[units]},
        {"tag": [f"AX{n}" for n in serials[units]]},
    ):
        report, features = trained(frame.assign(**column))
        assert (report["held_out"], features) == ("groups", ["mv"]) and report["quality"]["r2"] < 0.3
    assert "a serial number" in question(frame.assign(thing=serials[units]))
    assert trained(frame.assign(thing=serials[units], y=frame.mv + serials[units] / 1000))[1] == ["mv", "thing"]


@pytest.mark.parametrize(
    "values, are_in_order, task",
    [
        (range(40, 85, 5), True, "regression"),
        (range(18, 23), True, "regression"),
        (range(12), True, "regression"),
        (range(10), False, "classification"),
        (range(101, 113), False, "classification"),
        ([200, 404, 500, 503], False, "classification"),
        (range(3, 9), True, "classification"),
    ],
)
def test_whole_numbers_are_amounts_where_the_features_put_them_in_order(values, are_in_order, task, rng):
    ranks = rng.integers(0, len(values), 400)
    places = np.arange(len(values))[:, None] * [1, -1, 0] if are_in_order else 3 * rng.normal(size=(len(values), 3))
    frame = pd.DataFrame(places[ranks] + rng.normal(size=(400, 3))).add_prefix("x")
    assert trained(frame.assign(y=np.array(values)[ranks]), "--folds", "0")[0]["task"] == task


def test_claims_that_are_mostly_zero_are_amounts(rng):
    frame = pd.DataFrame({"x": rng.random(150), "y": np.where(ROW % 15 == 0, rng.integers(90, 5000, 150), 0)})
    assert trained(frame, "--folds", "0")[0]["task"] == "regression"


@pytest.mark.parametrize(
    "style",
    ["%Y %m %d %H:%M", "%Y-%m-%d_%H-%M-%S", "%Y_%m_%d_%H%M", "%Y%m%dT%H%M%S", "%d %m %Y %H:%M", "%a %d %b %Y %H:%M"],
)
def test_dates_in_any_style_have_later_periods_held_out(style, rng):
    dates = pd.date_range("2024-02-27", periods=150, freq="5h").strftime(style)
    assert (
        trained(pd.DataFrame({"when": dates, "x": rng.random(150), "y": rng.random(150)}))[0]["held_out"] == "periods"
    )


@pytest.mark.parametrize("name", ["millis", "since"])
def test_a_clock_that_restarts_is_no_channel_and_the_hour_of_the_day_is(name, rng):
    takes = np.arange(16).repeat(48)
    frame = pd.DataFrame({name: np.tile(np.arange(48), 16) * (20 + 3 * (takes % 2)), "ax": rng.normal(size=768)})
    frame = frame.assign(hour=np.arange(768) % 20, y=np.where(takes % 2, "walk", "rest"))
    report, channels = trained(frame, "--window", "16")
    assert channels == ["ax", "hour"] and not report["quality"]["beats_guessing"]


def test_the_target_cannot_be_kept_as_a_feature(rng):
    assert "--keep names the target" in question(pd.DataFrame({"u": ROW % 7, "y": ROW}), "--lags", "2", "--keep", "y")
