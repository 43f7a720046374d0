"""The printed rules and the .rules file are the model."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from general_models import Written
from helpers import ROOT, cli
from hypothesis import given
from hypothesis import strategies as st
from printed_rules import largest_difference
from random_models import random_rule_base
from shared_fits import once_in_a_run
from sklearn.datasets import load_wine, make_friedman1
from zoo import clinic

import tsk_edge
from tsk_edge import Predictor, SparseTSKClassifier, SparseTSKRegressor
from tsk_edge.rule_text.decimals import shortest
from tsk_edge.rule_text.reader import read_rules
from tsk_edge.rule_text.writer import rules_text
from tsk_edge.runtimes.probes import probe_groups

QUICK = {"teacher": None, "cv": 2, "random_state": 0}


@once_in_a_run
def trained(case):
    if case.startswith("wine"):
        X, y = load_wine(return_X_y=True, as_frame=True)
        return SparseTSKClassifier(max_rules=4, max_terms=int(case[-1]), **QUICK).fit(X, y), X
    if case.startswith("clinic"):
        X, y = clinic(800, 0)
        y |= (X.work == "shift") & (X.age > 50)
        X.loc[(y == 1) & (X.age % 2 == 0), "glucose"] = np.nan
        return SparseTSKClassifier(max_rules=7, max_terms=int(case[-1]), impute="median", **QUICK).fit(X, y), X
    X, y = make_friedman1(400, 5, noise=0.5, random_state=0)
    X = pd.DataFrame(X * [1e-4, 1, 30, 1e6, 1] + [0, -5, 1000, 0, 0], columns=["a b", "and", "c", "850", "e"])
    y = pd.DataFrame({"y": y, "far": 1e6 - y * X.e}) if case == "targets" else pd.Series(y, name="y")
    return SparseTSKRegressor(max_rules=12, max_conditions=2, max_terms=2, **QUICK).fit(X, y), X


CASES = ["wine0", "wine2", "clinic0", "clinic2", "sum", "targets"]


@pytest.mark.parametrize("case", CASES)
def test_a_reader_of_the_printed_rules_gets_the_models_answers(case):
    model, X = trained(case)
    amounts = [name for name in X if X[name].dtype.kind == "f"]
    far = X.assign(**{name: 4 * X[name] - 3 * X[name].mean() for name in amounts})
    assert largest_difference(model, pd.concat([X, far], ignore_index=True)) < 1e-6
    rules = [line for line in str(model.rules()).splitlines() if re.match("Rule|  ", line)]
    digits = [
        len(re.sub(r"e.*|\D", "", number).strip("0"))
        for number in re.findall(r"\d[\d.]*?(?=\.\.|[ %,)])", " ".join(rules))
    ]
    assert np.median(digits) <= 3 and (case == "targets" or max(digits) <= 6)


@pytest.mark.parametrize("case", CASES)
def test_the_file_is_the_whole_model_and_every_file_prints_the_same_rules(case):
    model, X = trained(case)
    tsk_edge.export(model, "model.rules", data=X)
    loaded = tsk_edge.load("model.rules")
    np.testing.assert_allclose(loaded.link_values(X), model.rule_base_.link_values(X), rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(loaded.novelty(X), model.novelty(X), rtol=1e-6)
    assert loaded.card == model.rule_base_.card and len(loaded.outputs.all_intervals) == len(
        model.rule_base_.outputs.all_intervals
    )
    tsk_edge.export("model.rules", "again.rules")
    assert Path("again.rules").read_text() == Path("model.rules").read_text()
    tsk_edge.export("model.rules", "model.onnx")
    assert str(Predictor("model.onnx").rules()) == str(loaded.rules()) == str(model.rules())


def assert_survives(rule_base):
    text = rules_text(rule_base)
    (read, notes), X = read_rules(text, "text"), probe_groups(rule_base)[0]
    scores = rule_base.outputs.score_units.values(rule_base.scores(X))
    differences = read.outputs.score_units.values(read.scores(X)) - scores
    if rule_base.outputs.classes:  # percentages keep only the differences between the scores
        differences -= differences[:, :1]
    assert np.abs(differences).max() <= 1e-4 * np.max(rule_base.outputs.score_units.gain) * max(
        1, np.abs(rule_base.scores(X)).max()
    )
    assert not notes and rules_text(read) == text


@pytest.mark.parametrize("path", sorted((ROOT / "tests/formats").glob("v*/*.pt")), ids=lambda path: str(path)[-30:])
def test_every_released_model_goes_to_text_and_back(path):
    assert_survives(tsk_edge.load(path).rule_base_)


@given(st.integers(0, 2**31), st.booleans())
def test_any_model_goes_to_text_and_back(seed, is_general):
    assert_survives(Written(seed).rule_base if is_general else random_rule_base(seed))


@given(st.integers(-99_999, 99_999), st.integers(-20, 20))
def test_any_decimal_comes_back_from_float32(digits, exponent):
    value = float(f"{digits}e{exponent}")
    held = np.array([value], np.float32)
    assert shortest(held.astype(float), np.spacing(abs(held)) / 2.0) == pytest.approx(value, rel=1e-14, abs=0)


@given(st.lists(st.text(min_size=1, max_size=8), min_size=13, max_size=13, unique=True))
def test_any_names_stay_names(names):
    rule_base = trained("wine2")[0].rule_base_
    outputs = replace(rule_base.outputs, labels=np.array(names[:3], object))
    renamed = replace(rule_base, inputs=replace(rule_base.inputs, names=tuple(names)), outputs=outputs)
    text = rules_text(renamed)
    read, _ = read_rules(text, "text")
    assert read.inputs.names == tuple(names) and read.outputs.classes == names[:3] and rules_text(read) == text
    assert all(line.isprintable() for line in (text + str(renamed.rules())).split("\n"))


def test_a_ramp_is_widened_where_that_costs_nothing_and_a_true_step_stays_sharp():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.uniform(900, 1100, 2000)})
    for noise in (0.0, 3.0):
        y = 5.0 * (X.level > 1000) + noise * rng.standard_normal(2000)
        model = SparseTSKRegressor(max_rules=2, max_terms=0, **QUICK).fit(X, y)
        assert model.rule_base_.inputs.scaled_in_float32 == (noise == 0) == ("float32" in str(model.rules()))


def test_the_commands_take_a_text(wine):
    assert "checked against torch" in cli("export", "wine.pt", "-o", "wine.rules").stdout
    for command in (["evaluate", "--target", "cultivar"], ["explain"], ["predict"]):
        assert cli(*command, "wine.rules", "wine.csv").stdout == cli(*command, "wine.pt", "wine.csv").stdout
    assert str(wine[0].rules()) in cli("inspect", "wine.rules", "--rules").stdout
    cli("verify", "wine.onnx", "--against", "wine.rules")


@pytest.mark.parametrize("case", CASES)
def test_what_the_rules_add_makes_up_the_score(case):
    model, X = trained(case)
    for answer in map(model.explain(X[:3]).row, range(3)):
        for its_own in answer.get("targets", {"": answer}).values():
            assert sum(rule["adds"] for rule in its_own["rules"]) == pytest.approx(its_own["score"], rel=1e-9)
        assert sum(rule["strength"] for rule in answer["rules"]) == pytest.approx(model.summary().as_data()["trees"])


def test_a_text_of_version_1_keeps_its_answers_and_its_claims():
    path = ROOT / "tests/formats/v3/sparse-regressor"
    recorded = json.loads(path.with_suffix(".json").read_text())
    model = tsk_edge.load(path.with_suffix(".rules"))
    np.testing.assert_allclose(model.predict(recorded["rows"]), recorded["answers"], rtol=1e-5)
    assert model.card.quality == recorded["card"]["quality"] and model.outputs.all_intervals
