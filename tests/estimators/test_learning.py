"""Adapting: partial_fit, the adapt command and the learn function in C."""

import copy
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from c_programs import STRICT
from helpers import ROOT, answers_of, cli, refusal, run, tool
from signal_data import recordings
from zoo import CORE, fitted, synthetic

import tsk_edge
from tsk_edge import HTSKRegressor, Predictor, SparseTSKRegressor, TskEdgeError
from tsk_edge.rulebase.learning import Learner
from tsk_edge.rulebase.outputs import Threshold
from tsk_edge.runtimes.probes import self_test_rows

LEARNING = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"
static model_state_t state;
static struct { float x[MODEL_N_FEATURES], truth[MODEL_N_OUTPUTS]; } rows[200];
int main(int argc, char **argv) {
    const size_t n_rows = fread(rows, sizeof *rows, 200, fopen("rows.bin", "rb"));
    float out[MODEL_N_OUTPUTS];
    long n_refused = 0;
    for (long step = 0; step < atol(argv[1]); step++) {
        const size_t row = (size_t)step % n_rows;
#ifdef MODEL_CLASS_NAMES
        n_refused -= model_learn(&state, rows[row].x, (int)rows[row].truth[0]);
#else
        n_refused -= model_learn(&state, rows[row].x, rows[row].truth);
#endif
    }
    if (argc > 2) model_forget(&state);
    for (size_t row = 0; row < n_rows; row++) {
        model_predict_learnt(&state, rows[row].x, out);
        for (int c = 0; c < MODEL_N_OUTPUTS; c++) printf("%.9g ", out[c]);
    }
    return printf("%ld", n_refused) < 0;
}
"""


def learning_in_c(model, X, truth):
    """A function from the number of steps to the outputs afterwards, and how many steps were refused."""
    tsk_edge.export(model, "model.c", learn=True)
    Path("main.c").write_text(LEARNING)
    run(tool("gcc"), *STRICT, "-O2", "main.c", "model.c", "-lm")
    truths = np.broadcast_to(np.reshape(truth, (len(X), -1)), (len(X), model.rule_base_.outputs.size))
    np.hstack([X, truths]).astype(np.float32).tofile("rows.bin")

    def after(*arguments):
        *outputs, n_refused = run("./a.out", *arguments).split()
        return np.array(outputs, float).reshape(len(X), -1), int(n_refused)

    return after


def another_unit(case):
    """A copy of the model, and some rows from a unit whose sensors read high."""
    model, X, y = fitted(case)
    rows = np.random.default_rng(0).permutation(len(X))[:60]
    return copy.deepcopy(model), (X + 0.7 * X.std(axis=0))[rows].astype(np.float32).astype(float), y[rows]


def save_table(X, y, name="unit.csv"):
    pd.DataFrame(X).add_prefix("c").assign(y=y).to_csv(name, index=False)


@pytest.mark.parametrize(
    "case", [*CORE, "sparse-regressor-limited", "sparse-classifier-diabetes", "ayatsk-classifier-coinciding"]
)
@pytest.mark.slow
def test_the_three_agree_and_gain(case):
    model, X, y = another_unit(case)
    frozen, is_classifier = copy.deepcopy(model), hasattr(model, "classes_")
    tsk_edge.export(model, "model.onnx")
    save_table(X, y)
    cli("adapt", "model.onnx", "unit.csv", "--target", "y", "--force", "-o", "unit.onnx")
    cli("verify", "unit.onnx")
    after = learning_in_c(model, X, np.searchsorted(model.classes_, y) if is_classifier else y)

    expected, slack = answers_of(model.partial_fit(X, y), X), 2e-4 * (1 if is_classifier else np.ptp(y))
    np.testing.assert_allclose(answers_of(Predictor("unit.onnx"), X), expected, atol=slack)
    np.testing.assert_allclose(after(10 * len(X))[0], expected, atol=slack)
    np.testing.assert_allclose(after(99, "forget")[0], answers_of(frozen, X), atol=slack)

    aims = y[:, None] == model.classes_ if is_classifier else y[:, None]
    assert np.square(expected - aims).mean() < 0.9 * np.square(answers_of(frozen, X) - aims).mean()
    old, new = frozen.rule_base_, model.rule_base_
    assert np.array_equal(new.firing(X), old.firing(X)) and new.has_one_equation == old.has_one_equation
    assert np.array_equal(new.consequents.weights.any(axis=1), old.consequents.weights.any(axis=1))


def test_a_step_is_along_the_gradient_in_standardised_weights_and_takes_its_share_of_the_error():
    model, X, y = another_unit("htsk-regressor-wine")
    before, learner = model.rule_base_, Learner.of(model.rule_base_)
    error = y[0] - model.predict(X[:1])[0]
    after = model.partial_fit(X[:1], y[:1]).rule_base_
    assert y[0] - model.predict(X[:1])[0] == pytest.approx(0.5 * error, rel=1e-4)

    standard = torch.tensor((before.inputs.transform(X[:1])[0] - learner.means) * learner.scales)
    weights = torch.zeros(before.n_rules, X.shape[1], dtype=torch.float64, requires_grad=True)
    (torch.tensor(before.firing(X[:1])[0]) @ (weights @ standard)).backward()
    change = (after.consequents.weights - before.consequents.weights)[:, 0] / learner.scales
    gradient = weights.grad.numpy() * np.sign(error)
    np.testing.assert_allclose(change / np.abs(change).max(), gradient / np.abs(gradient).max(), atol=1e-4)


def test_learning_goes_on_where_it_stopped_through_files_and_in_c():
    model, X, y = another_unit("ayatsk-classifier-wine")
    expected = copy.deepcopy(model).partial_fit(X, y, passes=2).predict_proba(X)
    model.partial_fit(X[:20], y[:20], passes=1).partial_fit(X[20:], y[20:], passes=1).save("model.pt")
    in_c = learning_in_c(model, X, np.searchsorted(model.classes_, y))(len(X))[0]
    for found in (in_c, tsk_edge.load("model.pt").partial_fit(X, y, passes=1).predict_proba(X)):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("case", ["sparse-classifier-d2", "ayatsk-regressor-d2", "mhtsk-regressor-wine"])
@pytest.mark.slow
def test_a_million_steps_on_wild_rows_stay_finite(case):
    """Python takes the same steps, far more slowly: it gets a hundredth of them."""
    model, X, y = another_unit(case)
    rng, is_classifier = np.random.default_rng(0), hasattr(model, "classes_")
    X = X * np.where(rng.random(X.shape) < 0.2, 10.0 ** rng.integers(-30, 30, X.shape), 1)
    y = rng.permutation(y) if is_classifier else y * 10.0 ** rng.integers(-9, 30, len(y))
    outputs, n_refused = learning_in_c(model, X, y)(1_000_000)
    assert np.isfinite(outputs).all() and n_refused == 0
    assert np.isfinite(answers_of(model.partial_fit(X, y, passes=170), X)).all()


def test_bad_rows_are_refused_and_change_nothing():
    for case, bad_truth in {"htsk-regressor-wine": np.nan, "htsk-classifier-d2": 3}.items():
        model, X, y = another_unit(case)
        X, y, before = X[:3].copy(), y[:3].astype(type(bad_truth)), model.rule_base_
        X[0, 1], X[1, 0], y[2] = np.nan, np.inf, bad_truth
        outputs, n_refused = learning_in_c(model, X, y)(3)
        assert n_refused == 3
        np.testing.assert_allclose(outputs[2], answers_of(model, X[2:])[0], atol=1e-4)
        for row, message in enumerate(["missing", "infinite", "NaN|classes are"]):
            with pytest.raises(ValueError, match=message):
                model.partial_fit(X[row : row + 1], y[row : row + 1])
        assert model.rule_base_ is before
    with pytest.raises(TskEdgeError, match="passes must be"):
        model.partial_fit(X[2:], [0], passes=0)


def test_adapt_measures_on_rows_that_it_did_not_learn_from_and_says_what_is_left():
    X, y, _ = synthetic(420, 3)
    model = SparseTSKRegressor(max_rules=2, cv=2, random_state=0).fit(X[:300], y[:300])
    tsk_edge.export(model, "model.onnx")
    X, y = X[300:], y[300:] + 5
    save_table(X, y)
    command = ["adapt", "model.onnx", "unit.csv", "--target", "y", "-o", "unit.onnx"]
    report = json.loads(cli(*command, "--json").stdout)
    errors = [each.predict(X[80:]) - y[80:] for each in (model, copy.deepcopy(model).partial_fit(X[:80], y[:80]))]
    assert [report[when]["rmse"] for when in ("before", "after")] == pytest.approx(
        np.sqrt(np.square(errors).mean(axis=1)), rel=1e-3
    )
    adapted = Predictor("unit.onnx")
    assert adapted.rule_base_.card.quality["rmse"] == pytest.approx(report["after"]["rmse"], rel=1e-3)
    assert np.ptp(adapted.predict_interval(X[:1])) / 2 == pytest.approx(np.sort(np.abs(errors[1]))[36], rel=1e-3)
    assert "up to 0.975" in report["intervals"] and "in 800 steps" in cli("inspect", "unit.onnx").stdout
    with pytest.raises(TskEdgeError, match="no intervals"):
        model.partial_fit(X, y).predict_interval(X)

    save_table(X, y - 5, "usual.csv")
    assert "makes the answers worse on 120 rows set aside" in refusal(*command, "--test", "usual.csv")
    assert "made the held-out answers worse" in cli(*command, "--test", "usual.csv", "--force").stderr
    assert "has the rows to learn from" in refusal(*command, "--test", "unit.csv")
    save_table(X[:1], y[:1])
    assert "too few rows" in refusal(*command)
    assert "also an input" in refusal(*command[:-1], "model.onnx")
    tsk_edge.export(model, "model.onnx", weights="int8", min_agreement=0)
    assert "has int8 weights" in refusal(*command)


def test_adapting_that_would_ruin_a_model_is_refused(ayatsk_wine):
    model, X, y = ayatsk_wine
    command = ["adapt", "model.onnx", "unit.csv", "--target", "y", "-o", "unit.onnx"]
    outputs = replace(model.rule_base_.outputs, threshold=Threshold(0, 0.003))
    tsk_edge.export(replace(model.rule_base_, outputs=outputs), "model.onnx")
    X.assign(y=y)[:40].to_csv("unit.csv", index=False)
    assert "lack 'barbera', 'grignolino'" in refusal(*command)
    X.assign(y=np.where(np.arange(len(y)) % 15 == 0, "barbera", y))[::3].to_csv("unit.csv", index=False)
    assert not Path("unit.onnx").exists() and "line 2: the truth is far from" in cli(*command).stderr
    assert (Predictor("unit.onnx").predict(X) == y).mean() >= (Predictor("model.onnx").predict(X) == y).mean()


def test_held_out_windows_share_no_sample_with_those_learnt_from():
    recordings().to_csv("data.csv", index=False)
    cli(
        "train",
        "data.csv",
        "--target",
        "activity",
        "--drop",
        "take",
        "--window",
        40,
        "--hop",
        10,
        "--model",
        "htsk",
        "--folds",
        0,
    )
    cli("export", "model.pt")
    one_take = recordings(1, 150, seed=1)[:450]
    one_take.to_csv("unit.csv", index=False)
    shown = cli("adapt", "model.onnx", "unit.csv", "-o", "unit.onnx").stdout
    assert (
        "12 windows, the last of each class, after adapting to 15 others" in shown and "adapted to 15 windows" in shown
    )
    one_take.replace("rest", "nap").to_csv("unit.csv", index=False)
    assert "cannot add a class" in refusal("adapt", "model.onnx", "unit.csv", "-o", "unit.onnx")


def test_several_targets_and_a_first_partial_fit():
    X, y, _ = synthetic(80, 2)
    Y = np.column_stack([y, 1000 - 30 * y])
    model = HTSKRegressor(epochs=30, random_state=0).partial_fit(X, Y)
    in_c = learning_in_c(model, X, Y + np.array([3, -90]))(10 * len(X))[0]
    found = model.partial_fit(X, Y + np.array([3, -90])).predict(X)
    np.testing.assert_allclose(in_c, found, rtol=1e-4)
    swapped = pd.DataFrame(found, columns=["y1", "y2"])[["y2", "y1"]]
    np.testing.assert_allclose(model.partial_fit(X, swapped).predict(X), found, rtol=1e-4)
    np.testing.assert_allclose((found - Y).mean(axis=0), [3, -90], rtol=0.2)


@pytest.mark.parametrize("name", ["mhtsk-merged-classifier", "ayatsk-regressor"])
def test_a_file_of_the_first_release_adapts(name):
    shutil.copy(ROOT / "tests/formats/v1" / f"{name}.onnx", "old.onnx")
    old = Predictor("old.onnx")
    X = self_test_rows(old.rule_base_).repeat(2, axis=0)
    y = old.predict(X) + 1 if old.classes_ is None else np.resize(old.classes_, 8).repeat(2)
    inputs = old.rule_base_.inputs
    words = {inputs.column_names[column]: words for column, words in inputs.categories.items()}
    pd.DataFrame(X, columns=inputs.column_names).replace(words).assign(truth=y).to_csv("unit.csv", index=False)
    cli("adapt", "old.onnx", "unit.csv", "--target", "truth", "-o", "new.onnx", "--force")
    cli("verify", "new.onnx")
    expected = tsk_edge.load(ROOT / "tests/formats/v1" / f"{name}.pt").partial_fit(X, y)
    np.testing.assert_allclose(answers_of(Predictor("new.onnx"), X), answers_of(expected, X), rtol=1e-4, atol=1e-4)
