"""Summaries, rules and explanations."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from equations import LOG_MEMBERSHIP, LOG_STRENGTH
from helpers import answers_of, cli, scores_of
from sklearn.feature_selection import SelectFromModel
from zoo import CLASSIFIERS, CORE, REGRESSORS, TRIED, fitted

import tsk_edge
from tsk_edge import AYATSKClassifier, AYATSKRegressor, Predictor
from tsk_edge.explain.gradients import score_gradients
from tsk_edge.explain.rules import Rules
from tsk_edge.registry import FAMILIES

CASES = [
    *(f"{family}-classifier-wine" for family in FAMILIES if family not in TRIED),
    *CORE,
    "ayatsk-regressor-constant",
    "mhtsk-classifier-constant",
    "mhtsk-classifier-d1500",
    "mhtsk-regressor-extracted",
    "ayatsk-classifier-cartesian",
    "ayatsk-classifier-coinciding",
]


def predict_from_data(data, row):
    """The recipe in docs/reading.md."""
    x = []
    for feature in data["features"]:
        value = row[feature["column"]]
        if value != value or value in data["missing_markers"]:
            value = feature["fill"]
        value = value if feature["category"] is None else float(value == feature["category"])
        room = data["reach"] * (feature["high"] - feature["low"])
        x.append(np.clip(value, feature["low"] - room, feature["high"] + room))
    strengths, outputs = [], []
    for rule in data["rules"]:
        logs = [
            LOG_MEMBERSHIP[data["membership"]](
                (x[condition["feature"]] - condition["centre"]) / condition["spread"], data
            )
            if "centre" in condition
            else np.log(condition["membership"])
            for condition in rule["conditions"]
        ]
        strengths.append(rule["count"] * np.exp(LOG_STRENGTH[data["aggregation"]](np.array(logs), data)))
        outputs.append(rule["intercepts"] + np.dot(rule["coefficients"], [x[f] for f in rule["term_features"]]))
    scores = np.average(outputs, axis=0, weights=strengths)
    if data["task"] == "regression":
        return scores
    return np.exp(scores / data["temperature"]) / np.exp(scores / data["temperature"]).sum()


@pytest.mark.parametrize("case", CASES)
def test_the_rules_as_data_give_the_models_answers(case):
    model, X, _ = fitted(case)
    tsk_edge.export(model, "model.onnx")
    data = json.loads(cli("inspect", "model.onnx", "--rules", "--json").stdout)
    np.testing.assert_allclose([predict_from_data(data, row) for row in X[:6]], answers_of(model, X[:6]), rtol=1e-5)


def test_rules_with_categories_and_filling():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"CO2": rng.uniform(400, 2000, 60), "door": rng.choice(["open", "shut"], 60)})
    frame.assign(y=(frame.CO2 > 1200) ^ (frame.door == "open")).to_csv("data.csv", index=False)
    cli("train", "data.csv", "--target", "y", "--model", "ayatsk", "--impute", "median", "--folds", "0")
    model, rows = tsk_edge.load("model.pt"), [[500.0, "open"], [np.nan, "shut"]]
    np.testing.assert_allclose(
        [predict_from_data(model.rules().as_data(), row) for row in rows], model.predict_proba(rows), rtol=1e-6
    )
    assert re.search(r"IF .*door is (open|shut)", str(model.rules())) and "* [door is shut]" in str(model.rules())
    assert {f["name"]: f["value"] for f in model.explain(rows).row(1)["features"]} == {"CO2": None, "door": "shut"}


def test_rule_text_is_in_the_users_units():
    X = pd.DataFrame({"CO2": np.linspace(400, 2000, 50)})
    text = str(AYATSKRegressor(epochs=1).fit(X, 3 + 0.5 * X.CO2).rules())
    assert re.findall(r"IF +(.*)", text) == [
        "CO2 is low (about 400 +- 1600)",
        "CO2 is medium (about 1200 +- 1600)",
        "CO2 is high (about 2000 +- 1600)",
    ]
    assert re.search(r"THEN CO2 = -?\d\S* \+ 0\.[45]\d* \* CO2", text)


def test_a_condition_that_fits_every_row_alike_is_left_out():
    base = fitted("ayatsk-classifier-d2")[0].rule_base_
    sets = replace(base.antecedents, centres=np.tile([0.5, 9.0], (3, 1)), spreads=np.full((3, 2), 0.5))
    assert re.fullmatch(
        r"x1 is medium \(about \S+ \+- \S+ AND 1 more condition", Rules(replace(base, antecedents=sets)).condition(0)
    )


def test_a_gaussian_set_far_outside_the_range_is_shown_as_it_decides_the_firing():
    base = fitted("htsk-classifier-d2")[0].rule_base_
    centres = np.array([[0.5, 2.0], [0.4, -1.0], [0.6, 0.5]])
    sets = replace(base.antecedents, centres=centres, spreads=np.full((3, 2), 0.2))
    assert Rules(replace(base, antecedents=sets)).condition(0).startswith("x2 is very high")


def test_wide_rules_show_what_sets_them_apart_and_count_the_rest():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = np.column_stack([rng.random((60, 99)), y + 0.01 * rng.random(60)])
    X[:, 50:58] = X[:, 99:] + 0.5 * rng.random((60, 8))
    text = AYATSKClassifier(n_mfs=2, mf_init="kmeans", epochs=1, random_state=0).fit(X, y).rules().text(most_terms=2)
    assert len(re.findall(r"IF +x100 is (low|high) .* AND 98 more conditions", text)) == 2


@pytest.mark.parametrize("case", CASES)
def test_the_checkpoint_and_the_file_read_alike_and_contributions_add_up(case):
    model, X, _ = fitted(case)
    X = X[:20]
    tsk_edge.export(model, "model.onnx")
    predictor = Predictor("model.onnx")
    assert str(predictor.rules()) == str(model.rules())
    whole, model = model, model.rule_base_.in_float32()  # as a file holds its decimals
    only_one_has = {"history": None, "file_bytes": None}
    assert predictor.summary().as_data() | only_one_has == model.summary().as_data() | only_one_has
    np.testing.assert_array_equal(predictor.feature_importances_, model.feature_importances_)
    np.testing.assert_array_equal(predictor.rule_activation(X), model.rule_activation(X))
    np.testing.assert_allclose(model.rule_activation(X).sum(axis=1), 1)
    for reference in (None, X[3]):
        found = predictor.explain(X, reference)
        np.testing.assert_array_equal(found.contributions, model.explain(X, reference).contributions)
        expected = scores_of(whole, X) if "classifier" in case else whole.predict(X)[:, None]
        np.testing.assert_allclose(
            found.base + found.contributions.sum(axis=2), expected, atol=1e-6 * np.abs(expected).max()
        )
    assert not found.contributions[3].any()


def test_a_linear_truth_gets_its_own_terms_as_contributions():
    X = np.random.default_rng(0).random((200, 3)) * [1, 100, 5]
    found = AYATSKRegressor(n_mfs=1, epochs=1).fit(X, X @ [3, -0.02, 0]).explain(X)
    np.testing.assert_allclose(found.reference, X.mean(axis=0), rtol=1e-3)
    np.testing.assert_allclose(found.contributions[:, 0], (X - X.mean(axis=0)) * [3, -0.02, 0], atol=2e-3)


@pytest.mark.parametrize("case", [*CORE, "ayatsk-classifier-wine_k10"])
def test_gradients_match_finite_differences(case):
    model, X, _ = fitted(case)
    base, rows = model.rule_base_, X[:4]
    steps = 1e-8 * np.diag(base.inputs.high - base.inputs.low)  # a longer one may cross a step of ADATSK's q
    expected = np.stack([(base.scores(rows + step) - base.scores(rows - step)) / 2e-8 for step in steps], axis=2)
    np.testing.assert_allclose(score_gradients(base, base.inputs.transform(rows)), expected, atol=1e-6)


@pytest.mark.parametrize("estimator", [*CLASSIFIERS, *REGRESSORS])
@pytest.mark.slow
def test_importances_find_the_planted_features(estimator):
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, (450, 12))
    target = z[:, 2] + 2 * z[:, 5] ** 2 - z[:, 9]  # the square has no linear effect at all
    y = target > np.median(target) if "Classifier" in estimator.__name__ else target
    selector = SelectFromModel(estimator(random_state=0), max_features=3).fit(z * 10.0 ** np.arange(-6, 6), y)
    assert selector.get_support(indices=True).tolist() == [2, 5, 9]
    assert selector.estimator_.feature_importances_.sum() == pytest.approx(1)


def test_the_summary(ayatsk_wine):
    summary = json.loads(cli("inspect", "wine.pt", "--json").stdout)
    assert (summary["rules"], summary["features_used"], summary["parameters"]) == (3, 13, 3 * 13 * 2 + 3 * 3 * 14)
    assert summary["ranges"]["proline"] == [278, 1680] and len(summary["history"]["train_loss"]) == 80
    assert re.search(r"lambda +3\.7 ", cli("inspect", "wine.onnx").stdout)


def test_explain_counts_rows_from_one(ayatsk_wine):
    model, X, _ = ayatsk_wine
    for path in ("wine.pt", "wine.onnx"):
        answer = json.loads(cli("explain", path, "wine.csv", "--row", "178", "--json").stdout)
        assert {feature["name"]: feature["value"] for feature in answer["features"]} == X.iloc[177].to_dict()
        assert answer["probability"] == pytest.approx(model.predict_proba(X[177:]).max())
    assert "log-odds of barolo rather than" in cli("explain", "wine.onnx", "wine.csv").stdout
