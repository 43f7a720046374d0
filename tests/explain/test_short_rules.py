"""The sparse model's rules read as people speak."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import cli

import tsk_edge
from tsk_edge import Predictor, SparseTSKClassifier, SparseTSKRegressor


def test_a_risk_table_from_the_command_line_and_the_exported_file():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(20, 90, 4000), "smoker": rng.choice(["no", "yes"], 4000)})
    at_risk = (frame.age > 55) & (frame.smoker == "yes")
    frame.assign(ill=rng.random(4000) < np.where(at_risk, 0.6, 0.05)).to_csv("data.csv", index=False)
    cli("train", "data.csv", "--target", "ill", "--max-terms", "0", "--folds", "0")
    cli("export", "model.pt")
    text = str(Predictor("model.onnx").rules())
    assert text == str(tsk_edge.load("model.pt").rules()) and 'those of "True" rather than "False"' in text
    [line] = [line for line in text.splitlines() if "age is above" in line and "smoker is yes" in line]
    start, end, risk, rows = re.search(
        r"above ([\d.]+?)\.\.([\d.]+).* THEN risk (\d+)% \(([\d,]+) rows\)$", line
    ).groups()
    assert [float(start), float(end)] == pytest.approx([55, 55], abs=2) and int(risk) == pytest.approx(60, abs=4)
    assert int(rows.replace(",", "")) == pytest.approx(at_risk.sum(), rel=0.05)
    assert [axes.get_title() for axes in Predictor("model.onnx").plot("memberships").axes] == ["age"]


def test_a_plain_risk_is_that_of_the_rules_rows_where_the_true_risk_rises_slowly():
    rng = np.random.default_rng(0)
    age = rng.uniform(1, 85, (6000, 1))
    risk = 1 / (1 + np.exp(7 - 0.07 * age[:, 0]))
    model = SparseTSKClassifier(max_terms=0, max_rules=4, random_state=0).fit(age, rng.random(6000) < risk)
    stated = [float(text) / 100 for text in re.findall(r"risk (?:under )?([\d.]+)%", str(model.rules()))]
    firing = model.rule_activation(age)
    assert len(stated) > 1 and stated == pytest.approx(risk @ firing / firing.sum(axis=0), abs=0.03)


def test_a_band_reads_as_between_a_flag_as_its_value_and_a_number_as_a_name():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"850": rng.uniform(0, 100, 2000), "open": rng.integers(0, 2, 2000)})
    y = 10.0 * (X["850"].between(30, 60) & (X.open == 1)) + 0.1 * rng.standard_normal(2000)
    text = str(SparseTSKRegressor(max_terms=0, max_rules=6, random_state=0).fit(X, y).rules())
    [line] = [line for line in text.splitlines() if re.search(r"THEN prediction = (9\.[89]|10)", line)]
    ends = re.search(r'"850" is between ([\d.]+?)\.\.([\d.]+) and ([\d.]+?)\.\.([\d.]+)', line).groups()
    assert list(map(float, ends)) == pytest.approx([30, 30, 60, 60], abs=1) and "open is 1" in line


def test_two_classes_have_one_equation_that_is_printed_whole_and_gives_the_answers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((1500, 7)), columns=list("abcdefg"))
    model = SparseTSKClassifier(max_rules=1, random_state=0).fit(X, X.sum(axis=1) + rng.logistic(size=1500) > 0)
    [equation] = re.findall(r"IF always THEN log-odds = (.*) \(1,500 rows\)", str(model.rules()))
    assert equation.count("*") == 7
    np.testing.assert_allclose(1 / (1 + np.exp(-X.eval(equation))), model.predict_proba(X)[:, 1], atol=1e-9)


def test_either_of_two_classes_is_explained_by_its_own_log_odds():
    X = np.random.default_rng(0).standard_normal((300, 2))
    model = SparseTSKClassifier(max_rules=1, random_state=0).fit(X, X[:, 0] > 0)
    why = model.explain([[-0.5, 0], [0.5, 0]])
    for answer in (why.row(0), why.row(1)):
        assert answer["features"][0]["name"] == "x1" and answer["features"][0]["contribution"] > 0.5
        assert 1 / (1 + np.exp(-answer["score"])) == pytest.approx(answer["probability"])
        assert answer["base"] + sum(f["contribution"] for f in answer["features"]) == pytest.approx(answer["score"])


def test_a_sum_of_trees_is_printed_as_what_each_rule_adds():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (600, 3)), columns=list("abc"))
    y = 100 + X @ [8, 4, 2] + 0.1 * rng.standard_normal(600)
    model = SparseTSKRegressor(max_terms=0, max_conditions=1, teacher=None, random_state=0).fit(X, y)
    text = str(model.rules())
    rules = re.findall(r"IF (\w) is (\d) THEN prediction \+?= (\S+) \((\d+) rows", text)
    assert len(rules) == 6 and text.count("+=") == 4 and "Tree 3" in text and "add them all up" in text
    assert [int(rows) for *_, rows in rules] == [(X[name] == int(value)).sum() for name, value, *_ in rules]
    by_hand = sum(float(adds) * (X[name] == int(value)) for name, value, adds, _ in rules)
    np.testing.assert_allclose(by_hand, model.predict(X), atol=1e-9)
    np.testing.assert_allclose(by_hand, y, atol=0.5)


def test_a_blank_that_tells_something_is_a_condition_in_every_export():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"oil": rng.normal(40, 9, 400), "load": rng.random(400), "line": rng.choice(["a", "b"], 400)})
    is_blank = rng.random((400, 2)) < 0.15
    X[["oil", "load"]], y = X[["oil", "load"]].mask(is_blank), is_blank[:, 0] | (X.line == "a")
    model = SparseTSKClassifier(impute="median", max_terms=0, teacher=None, random_state=0).fit(X, y)
    text = str(model.rules())
    assert "oil is missing" in text and "oil is not missing" in text and "load" not in text
    assert model.score(X, y) == 1 and model.unfamiliar(X[is_blank[:, 0]]).mean() < 0.1
    tsk_edge.export(model, "model.c", data=X)
    assert tsk_edge.export(model, "model.c", arithmetic="fixed", data=X).change.agreement == 1
    tsk_edge.export(model, "model.onnx", data=X)
    assert (Predictor("model.onnx").predict(X) == y).all()
