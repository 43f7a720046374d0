"""The quality that `train` reports is what new data would give."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from zoo import TRIED, clinic

import tsk_edge
from tsk_edge import Predictor

QUICK = ["--model", "ayatsk", "--set", "epochs=60"]


def train(table, *options):
    table.to_csv("data.csv", index=False)
    return json.loads(cli("train", "data.csv", "--target", "y", "--json", *options).stdout)


def replicates(seed=0):
    """Five rows for each of 40 patients, in random order. The labels are random for each patient."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((40, 50)).repeat(5, axis=0) + 0.15 * rng.standard_normal((200, 50))
    table = (
        pd.DataFrame(X).add_prefix("w").assign(who=np.arange(40).repeat(5), y=rng.choice(["ill", "well"], 40).repeat(5))
    )
    return table.assign(who="P" + table.who.astype(str)).sample(frac=1, random_state=seed)


def walks(seed=0):
    steps = np.random.default_rng(seed).standard_normal((600, 5))
    return pd.DataFrame(steps.cumsum(axis=0), columns=[*"abcd", "y"])


@pytest.mark.parametrize("family", TRIED)
@pytest.mark.slow
def test_random_labels_of_repeated_subjects_are_not_learnt(family):
    report = train(replicates(), "--model", family)
    assert report["held_out"] == "groups" and "'who'" in report["held_out_because"]
    assert report["quality"]["accuracy"] < 0.7 and not report["quality"]["beats_guessing"]


def test_subjects_can_be_named_or_denied():
    table = replicates()
    numbered = table.assign(who=table.who.str[1:].astype(int) * 3.5)
    assert train(numbered, *QUICK, "--group", "who")["quality"]["accuracy"] < 0.7
    assert "who" not in tsk_edge.load("model.pt").feature_names_in_
    assert train(table, *QUICK, "--independent")["quality"]["accuracy"] > 0.9
    assert train(table.sort_values("who").drop(columns="who"), *QUICK)["quality"]["accuracy"] < 0.7


@pytest.mark.parametrize("family", TRIED)
@pytest.mark.slow
def test_unrelated_series_are_no_better_than_guessing(family):
    walks().to_csv("data.csv", index=False)
    result = cli("train", "data.csv", "--target", "y", "--model", family)
    assert "later periods, because neighbouring rows resemble each other" in result.stderr
    assert "no better than guessing" in result.stdout
    assert tsk_edge.load("model.pt").summary().as_data()["card"]["quality"]["r2"] < 0.1


def test_a_true_relation_between_series_is_found_in_any_row_order():
    table = walks().assign(y=lambda table: 2 * table.a - table.b)
    dated = table.assign(when=pd.date_range("2024-01-01", periods=600, freq="7h").strftime("%d/%m/%Y %H:%M"))
    in_order, shuffled = train(dated, *QUICK), train(dated.sample(frac=1, random_state=0), *QUICK, "--time", "when")
    assert in_order["held_out"] == shuffled["held_out"] == "periods" and in_order["quality"]["beats_guessing"]
    assert shuffled["quality"]["baseline_rmse"] == pytest.approx(in_order["quality"]["baseline_rmse"])
    assert min(in_order["quality"]["r2"], shuffled["quality"]["r2"]) > 0.99


@pytest.mark.parametrize("has_clock", [True, False])
def test_groups_that_one_series_runs_through_do_not_hide_it(has_clock):
    table = walks().assign(operator_id=np.arange(600) // 8 % 3)
    table = table.assign(timestamp=1.7e9 + 3600 * np.arange(600)) if has_clock else table
    report = train(table, *QUICK)
    assert report["held_out"] == "periods" and not report["quality"]["beats_guessing"]


def test_categories_alone_and_a_class_that_appears_late():
    late = np.array([0] * 70 + [1, 0] * 25)
    report = train(pd.DataFrame({"time": range(120), "door": np.array(["shut", "open"])[late], "y": late}), *QUICK)
    assert report["measured_by"].startswith("2 later periods") and report["quality"]["accuracy"] == 1
    assert train(pd.DataFrame({"door": np.array(["shut", "open"])[late], "y": late}), *QUICK)["held_out"] == "rows"


def test_an_npz_is_evaluated_on_the_models_own_target():
    X = np.random.default_rng(0).random((90, 2))
    np.savez("data.npz", X=X, label=X.sum(axis=1), y=np.arange(90) % 6)
    assert json.loads(cli("train", "data.npz", "--target", "label", "--json", *QUICK).stdout)["held_out"] == "rows"
    assert json.loads(cli("evaluate", "model.pt", "data.npz", "--json").stdout)["r2"] > 0.99


def test_the_figures_beside_the_models_are_scikit_learns(wine):
    _, X, y = wine
    quality = train(X.assign(y=y), *QUICK)["quality"]
    linear = cross_val_score(LogisticRegression(), (X - X.mean()) / X.std(), y).mean()
    assert quality["linear_accuracy"] == pytest.approx(linear, abs=0.02) and quality["beats_guessing"]
    assert len(quality["folds"]) == 5 and np.mean(quality["folds"]) == pytest.approx(quality["accuracy"], abs=0.002)
    X.assign(y=np.roll(y, 20)).to_csv("new.csv", index=False)
    found, model = json.loads(cli("evaluate", "model.pt", "new.csv", "--json").stdout), tsk_edge.load("model.pt")
    assert found["auc"] == pytest.approx(
        metrics.roc_auc_score(np.roll(y, 20), model.predict_proba(X), multi_class="ovr")
    )
    for name, score in (("recall", metrics.recall_score), ("precision", metrics.precision_score)):
        expected = score(np.roll(y, 20), model.predict(X), average=None)
        assert [entry[name] for entry in found["by_class"]] == pytest.approx(expected)


@pytest.mark.slow
def test_a_threshold_for_recall_holds_on_new_rows_and_leaves_probabilities_alone():
    (X, y), (new_X, new_y) = clinic(3000, seed=0), clinic(20_000, seed=1)
    train(X.assign(y=y), "--max-rules", "1", "-o", "plain.pt")
    report = train(X.assign(y=y), "--max-rules", "1", "--recall", "0.8")
    assert 0.8 <= report["quality"]["by_class"][1]["recall"] < 0.81
    cli("export", "model.pt")
    model, predictor = tsk_edge.load("model.pt"), Predictor("model.onnx")
    assert metrics.recall_score(new_y, predictor.predict(new_X)) == pytest.approx(0.8, abs=0.07)
    np.testing.assert_array_equal(model.predict_proba(new_X), tsk_edge.load("plain.pt").predict_proba(new_X))
    written = cli("predict", "model.onnx", "-", stdin=new_X[:300].to_csv()).stdout.splitlines()[1:]
    assert [int(line[0]) for line in written] == model.predict(new_X[:300]).tolist()


def test_the_card_is_in_both_files(wine):
    table = wine[1].assign(y=wine[2])
    report = train(table, *QUICK)
    cli("export", "model.pt")
    card, same = (json.loads(cli("inspect", name, "--json").stdout)["card"] for name in ("model.onnx", "model.pt"))
    assert card == same and card["quality"]["accuracy"] == pytest.approx(report["quality"]["accuracy"], abs=1e-4)
    assert (card["target_names"], card["training_rows"], card["library_version"]) == (["y"], 178, tsk_edge.__version__)
    assert (
        card["validation"] == "5-fold cross-validation"
        and card["data_fingerprint"] in cli("inspect", "model.onnx").stdout
    )
    for rows, is_same in ((table, True), (table.replace({"ash": {2.43: 2.44}}), False)):
        train(rows, "--folds", "0", "--max-rules", "1")
        assert (tsk_edge.load("model.pt").rule_base_.card.data_fingerprint == card["data_fingerprint"]) == is_same


@pytest.mark.parametrize(
    "options, message",
    [
        ("--target cultivar --group cultivar", "the target cannot be"),
        ("--target ash --time cultivar", "--time, column 'cultivar': 'barolo' is neither a number nor a date"),
        ("--target cultivar --group ash --independent", "excludes"),
        ("--target ash --recall 0.8", "the task is regression"),
        ("--target cultivar --recall 0.8 --folds 0", "needs folds"),
        ("--target cultivar --recall 0.8 --positive barol", "did you mean 'barolo'"),
    ],
)
def test_mistakes_are_named(options, message, wine):
    assert message in refusal("train", "wine.csv", *options.split())
