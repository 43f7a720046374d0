"""Several targets share one set of IF parts, and each has its own name, units and interval in every output."""

import io
import json
from pathlib import Path

import c_programs
import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal, run, tool
from sklearn.metrics import r2_score
from zoo import REGRESSORS, with_known

import tsk_edge
from tsk_edge import Predictor
from tsk_edge.runtimes.server.answers import answer_records

NAMES = ["water", "fat %", "tiny"]


def meat(n_rows, seed):
    """Targets on very different scales, with noise of 1%, 5% and 20% of their spread."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n_rows, 3)), columns=list("abc"))
    clean = np.column_stack([X.a + np.maximum(X.b, 0.5), X.a - X.c, X.c + 0.5 * X.b])
    noisy = clean + rng.standard_normal(clean.shape) * clean.std(axis=0) * [0.01, 0.05, 0.2]
    return X, pd.DataFrame(noisy * [100, 1, 1e-3] + [500, 0, 0], columns=NAMES)


(X, Y), (NEW_X, NEW_Y) = meat(300, 0), meat(600, 1)


@pytest.mark.parametrize("regressor", REGRESSORS)
def test_every_family_answers_for_each_target_in_every_format(regressor):
    model = with_known(regressor, epochs=30, max_rules=4, random_state=0).fit(X, Y)
    expected, ends = model.predict(NEW_X), model.predict_interval(NEW_X, 0.8)
    assert (r2_score(NEW_Y, expected, multioutput="raw_values") > [0.95, 0.98, 0.93]).all()
    inside = (ends[..., 0] <= NEW_Y) & (ends[..., 1] >= NEW_Y)
    assert ends.shape == (600, 3, 2) and inside.mean().min() > 0.7
    assert (
        inside[NAMES[1:]].mean().max() < 0.9
    )  # water has so little noise that models on fewer rows overstate its error
    model.save("model.pt")
    tsk_edge.export("model.pt", "model.onnx", data=X)
    predictor, in_c = Predictor("model.onnx"), c_programs.build("host", tsk_edge.export(model, "model.c").precision)
    for found in (tsk_edge.load("model.pt").predict(NEW_X), predictor.predict(NEW_X), in_c(NEW_X)[1]):
        assert (np.abs(found - expected) <= 1e-5 * np.ptp(Y, axis=0).to_numpy()).all()
    np.testing.assert_allclose(predictor.predict_interval(NEW_X, 0.8), ends, rtol=1e-4, atol=1e-5)
    assert predictor.target_names_ == NAMES and predictor.predict(NEW_X.to_numpy()[0]).shape == (1, 3)
    np.testing.assert_allclose(predictor.explain(NEW_X[:2]).scores, expected[:2], rtol=1e-4)


def test_one_column_is_one_target_and_unnamed_ones_get_names():
    model = tsk_edge.AYATSKRegressor(epochs=1, intervals=False)
    assert model.fit(X, Y[["water"]]).predict(X).shape == (300,)
    assert model.fit(X, Y.to_numpy(), X_val=NEW_X, y_val=NEW_Y).rules().as_data()["targets"] == ["y1", "y2", "y3"]


IN_C = """
#include <stdio.h>
#include "model.h"
int main(void) {
    const char *names[] = MODEL_TARGET_NAMES;
    float x[] = {0.5f, 0.25f, 0.75f}, ends[2 * MODEL_N_OUTPUTS];
    int failed = model_predict_interval(x, 0.9f, ends);
    for (int c = 0; c < MODEL_N_OUTPUTS; c++) printf("%s,%.9g,%.9g\\n", names[c], ends[2 * c], ends[2 * c + 1]);
    return failed;
}
"""


@pytest.mark.slow
def test_the_commands_the_server_and_c_name_each_target():
    X.join(Y.mask(Y > 690)).to_csv("data.csv", index=False)
    NEW_Y.iloc[:, ::-1].join(NEW_X).to_csv("new.csv", index=False)
    targets = [word for name in NAMES for word in ("--target", name)]
    report = json.loads(cli("train", "data.csv", *targets, "--max-rules", 2, "--folds", 3, "--json").stdout)
    assert report["features"] == 3 and report["rows"] == (Y.water <= 690).sum() < 300
    assert all(report["quality"]["targets"][name]["r2"] > 0.9 for name in NAMES)
    cli("export", "model.pt")
    predictor = Predictor("model.onnx")
    expected, ends = predictor.predict(NEW_X), predictor.predict_interval(NEW_X)

    printed = pd.read_csv(io.StringIO(cli("predict", "model.onnx", "new.csv", "--interval", 0.9).stdout))
    for place, name in enumerate(NAMES):
        found = printed[[f"{what}_{name}" for what in ("prediction", "lower", "upper")]]
        np.testing.assert_allclose(found, np.column_stack([expected[:, place], ends[:, place]]), rtol=1e-6)
    for options in ([], targets[4:] + targets[:4]):
        quality = json.loads(cli("evaluate", "model.onnx", "new.csv", *options, "--json").stdout)
        assert quality["r2"] == pytest.approx(r2_score(NEW_Y, expected))
        assert all(0.8 < its_own["interval_coverage"] < 0.97 for its_own in quality["targets"].values())
    assert "has 3 targets" in refusal("evaluate", "model.onnx", "new.csv", "--target", "water")
    assert "Contributions to fat %" in cli("explain", "model.onnx", "new.csv").stdout
    shown = cli("inspect", "model.onnx", "--rules", "--data", "new.csv", "--html", "report.html").stdout
    assert all(text in shown for text in ('"fat %" = ', "tiny: RMSE", "water +/- "))
    assert Path("report.html").read_text().count('alt="Residuals"') == 3

    answer = json.loads(answer_records(predictor, b'{"a": 0.5, "b": 0.25, "c": 0.75}').body)
    cli("export", "model.pt", "--format", "c")
    Path("main.c").write_text(IN_C)
    run(tool("gcc"), *c_programs.STRICT, "main.c", "model.c", "-lm")
    for name, lower, upper in (line.split(",") for line in run("./a.out").splitlines()):
        assert [float(lower), float(upper)] == pytest.approx(answer["interval"][name], rel=1e-5)
        assert answer["prediction"][name] == pytest.approx(np.mean(answer["interval"][name]))


def test_a_target_that_is_only_noise_is_named():
    noise = np.random.default_rng(0).standard_normal(300)
    np.savez("data.npz", X=X, y=np.column_stack([Y.water, noise]))
    assert "no better than guessing at y2." in cli("train", "data.npz", "--max-rules", 1, "--folds", 3).stdout


def test_classes_cannot_be_among_several_targets(wine):
    assert "'cultivar' holds classes" in refusal("train", "wine.csv", "--target", "ash", "--target", "cultivar")
    assert "one column twice" in refusal("train", "wine.csv", "--target", "ash", "--target", "3")
