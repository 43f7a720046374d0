import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import cli, refusal
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import scale

from tsk_edge.cli import main
from tsk_edge.estimators.linear import LinearClassifier, LinearRegressor

WINE = ["wine.csv", "--target", "cultivar"]


def compared(*arguments):
    return {row["family"]: row for row in json.loads(cli("compare", *arguments, "--json").stdout)["models"]}


@pytest.mark.slow
def test_its_figures_are_those_of_train_and_export(wine):
    before = set(Path().iterdir())
    rows = compared(*WINE, "--model", "HDFIS-min,dg-tsk", "--set", "epochs=30")
    assert set(rows) == {"hdfis-min", "dg-tsk", "linear"} and set(Path().iterdir()) == before
    accuracies = [row["quality"]["accuracy"] for row in rows.values()]
    assert accuracies == sorted(accuracies, reverse=True)
    trained = json.loads(cli("train", *WINE, "--model", "dg-tsk", "--set", "epochs=30", "--json").stdout)
    cli("export", "model.pt")
    stored = json.loads(cli("inspect", "model.onnx", "--json").stdout)
    row = rows["dg-tsk"]
    assert row["quality"] == trained["quality"] and row["file_bytes"] == Path("model.onnx").stat().st_size
    assert (row["rules"], row["features"]) == (stored["rules"], 13 - len(stored["unread_columns"]))
    assert rows["linear"]["quality"]["accuracy"] == trained["quality"]["linear_accuracy"]
    assert (rows["linear"]["rules"], rows["linear"]["features"]) == (1, 13) and row["latency_us"] > 0


def test_the_table_and_the_progress(wine):
    result = cli("compare", *WINE, "--model", "hdfis-min", "--model", "linear", "--folds", "2")
    method, headings, *lines, _ = result.stdout.splitlines()
    assert "2-fold" in method and {line.split()[0] for line in lines} == {"hdfis-min", "linear"}
    assert all(word in headings for word in ("accuracy", "rules", "features", "size", "latency"))
    assert "1 of 2: hdfis-min" in result.stderr and "2 of 2: linear" in result.stderr


@pytest.mark.parametrize(
    "options, heading",
    [
        (["--target", "a", "--drop", "b", "--group", "unit"], "RMSE"),
        (["--target", "a", "--target", "b", "--drop", "unit"], "mean R2"),
        (["--target", "a", "--drop", "b", "--drop", "unit", "--drop", "kind", "--lags", "2"], "RMSE"),
    ],
)
def test_regression_with_words_groups_and_signals(options, heading):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(120), "kind": rng.choice(["p", "q"], 120), "unit": np.arange(120) // 20})
    table.assign(a=3 * table.x + rng.random(120) / 9, b=table.x**2).to_csv("data.csv", index=False)
    output = cli("compare", "data.csv", *options, "--model", "hdfis-min", "--set", "intervals=False").stdout
    assert heading in output and all(float(line.split()[1]) > 0.9 for line in output.splitlines()[2:4])


def test_one_failure_leaves_the_others_results_and_is_an_error(wine):
    options = [*WINE, "--model", "ayatsk,hdfis-min", "--set", "rule_base=cartesian", "--folds", "2"]
    result = CliRunner().invoke(main, ["compare", *options], catch_exceptions=False)
    assert result.exit_code == 1 and "hdfis-min" in result.stdout and "ayatsk" not in result.stdout
    assert "Only ayatsk will have rule_base" in result.stderr
    assert result.stderr.splitlines()[-1].startswith("Error: ayatsk failed: too many rules")


@pytest.mark.parametrize(
    "options, message",
    [
        (["--model", "htsk,forest"], "'forest' is not one of"),
        (["--model", "htsk", "--set", "fcm_m=2"], "it belongs to --model mhtsk"),
        (["--set", "epochs=0"], "ayatsk: epochs must be"),
        (["--folds", "1"], "--folds"),
    ],
)
def test_bad_options_are_refused_before_any_training(options, message, wine):
    assert message in refusal("compare", *WINE, *options)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_linear_model_is_scikit_learns(n_classes):
    X, y = load_wine(return_X_y=True)
    y = y % n_classes
    expected = LogisticRegression(max_iter=300).fit(scale(X), y).predict_proba(scale(X))
    np.testing.assert_allclose(LinearClassifier().fit(X, y).predict_proba(X), expected, atol=1e-4)
    expected = RidgeCV(np.logspace(-4, 4, 17)).fit(scale(X), y).predict(scale(X))
    np.testing.assert_allclose(LinearRegressor().fit(X, y).predict(X), expected, atol=1e-4)
