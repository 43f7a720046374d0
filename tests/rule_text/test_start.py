"""train --start: an expert's rules, tuned on data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal
from printed_rules import largest_difference

import tsk_edge

HEADER = """input heat from 0 to 40
input load from 0 to 10
input mode is normal, boost
output speed from 0 to 100
"""
EXPERT = f"""{HEADER}
locked IF heat is below 10..20 THEN speed = 10.123
IF heat is between 10..20 and 23..27 THEN speed = 30 + 1 * (load - 5)
IF heat is above 23..27 THEN speed = 60
"""


def plant(n_rows, seed, boost=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"other": rng.random(n_rows), "mode": rng.choice(["boost", "normal"], n_rows)})
    X = X.assign(load=rng.uniform(0, 10, n_rows), heat=rng.uniform(0, 40, n_rows))
    warm, hot = ((X.heat - 10) / 10).clip(0, 1), ((X.heat - 28) / 4).clip(0, 1)
    speed = (
        (1 - warm) * 10 + warm * (1 - hot) * (40 + 3 * (X.load - 5)) + hot * 80 + boost * hot * (X["mode"] == "boost")
    )
    return X.assign(speed=speed + rng.standard_normal(n_rows))


def started(text, table, *options):
    Path("start.rules").write_text(text)
    table.to_csv("data.csv", index=False)
    result = cli("train", "data.csv", "--start", "start.rules", *options)
    return tsk_edge.load("model.pt"), result


def rmse(model, table):
    return np.sqrt(np.mean((model.predict(table) - table.speed) ** 2))


def test_free_rules_find_the_truth_and_locked_ones_stay():
    model, result = started(EXPERT, plant(400, 0), "--folds", "2", "--json")
    assert "Left out 'other'" in result.stderr and json.loads(result.stdout)["quality"]["rmse"] < 1.3
    assert rmse(model, plant(500, 1)) < 1.1 < 8 < rmse(tsk_edge.load("start.rules"), plant(500, 1))
    cli("export", "model.pt", "-o", "tuned.rules")
    assert "locked Rule 1: IF heat is below 10..20" in Path("tuned.rules").read_text()
    assert "THEN speed = 10.123" in str(model.rules()) and largest_difference(model, plant(100, 2)) < 1e-6
    rule = model.rules().as_data()["rules"][2]
    assert rule["conditions"][0]["points"] == pytest.approx([28, 32], abs=0.3) and not any(rule["coefficients"][0])
    assert not model.is_idle(np.column_stack([np.linspace(0, 40, 999), np.zeros((999, 2))])).any()
    assert "has learnt from these rows" in cli("train", "data.csv", "--start", "tuned.rules", "-o", "again.pt").stderr
    assert tsk_edge.load("again.pt").card.quality is None


@pytest.mark.parametrize("is_a_tree", [False, True])
def test_added_rules_take_up_what_the_expert_missed(is_a_tree):
    text = (
        EXPERT.replace("IF heat is above 23", "IF heat is above 10..20 AND heat is above 23") if is_a_tree else EXPERT
    )
    table, new = plant(500, 0, boost=-30), plant(500, 1, boost=-30)
    alone, _ = started(text, table, "--folds", "0")
    larger, _ = started(text, table, "--folds", "0", "--add-rules", "4")
    assert (larger.antecedents.forest is not None) == is_a_tree and 3 < larger.n_rules <= 7
    assert rmse(larger, new) < 0.4 * rmse(alone, new) and "mode is boost" in str(larger.rules())
    assert started(text, plant(200, 0), "--folds", "0", "--add-rules", "4")[0].n_rules == 3


@pytest.mark.parametrize("classes", [["worn", "ok"], ["worn", "ok", "broken"]])
def test_classes_keep_their_meaning_in_any_order(classes):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 600)
    table = pd.DataFrame({"x": x, "state": np.where(x + rng.normal(0, 0.5, 600) > 7, "worn", "ok")})
    table.loc[x < 0.3, "state"] = classes[-1]
    rules = """IF x is below 3..6 THEN ok 80%
        IF x is between 3..6 and 9..9.5 THEN worn 70%
        locked IF x is above 9..9.5 THEN worn 97%"""
    model, _ = started(f"input x from 0 to 10 output state is {', '.join(classes)}\n{rules}", table, "--folds", "2")
    assert model.card.quality["accuracy"] > 0.9 and model.predict([[5.5], [8.5]]).tolist() == ["ok", "worn"]
    assert model.predict_proba([[10]])[0, model.classes_.tolist().index("worn")] == pytest.approx(0.97)


def test_a_fis_file_is_tuned_with_its_bells():
    rules = """IF heat is near 5 +- 6 THEN speed = 20
        IF heat is near 20 +- 6 slope 2 THEN speed = 20 + load
        IF heat is near 30 +- 6 THEN speed = 50"""
    Path("start.rules").write_text(HEADER.replace("input mode is normal, boost", "") + rules)
    cli("export", "start.rules", "-o", "start.fis")
    plant(400, 0).to_csv("data.csv", index=False)
    cli("train", "data.csv", "--start", "start.fis", "--folds", "0")
    assert rmse(tsk_edge.load("model.pt"), plant(500, 1)) < 2.5 < 10 < rmse(tsk_edge.load("start.fis"), plant(500, 1))


def test_a_monotone_effect_outlasts_data_that_says_otherwise():
    text = "set reach = 1\ninput load from 0 to 10; decreasing\ninput heat from 0 to 40\noutput speed from 0 to 100\n"
    model, _ = started(text + "IF always THEN speed = 50 - 1 * load + heat", plant(200, 0), "--folds", "0")
    low, high = model.predict([[0, 20], [10, 20]])
    assert high <= low and model.card.monotone == {"load": -1}


@pytest.mark.parametrize(
    "change, options, message",
    [
        (lambda table: table.drop(columns="load"), [], "load"),
        (lambda table: table.replace("boost", "turbo"), [], "'mode' has the word 'turbo', which its input line lacks"),
        (lambda table: table, ["--max-rules", "3"], "max_rules does not go with --start"),
        (lambda table: table, ["--model", "htsk"], "--start excludes --model"),
        (lambda table: table, ["--lags", "2", "--drop", "mode"], "give the --window, --lags or --spectrum options"),
    ],
)
def test_data_or_options_that_do_not_fit_are_named(change, options, message):
    Path("start.rules").write_text(EXPERT)
    change(plant(60, 0)).to_csv("data.csv", index=False)
    assert message in refusal("train", "data.csv", "--start", "start.rules", *options)
