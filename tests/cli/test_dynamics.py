"""NARX models and their free runs, against plain loops."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal, run, tool
from sklearn.pipeline import make_pipeline

import tsk_edge
from tsk_edge import Predictor
from tsk_edge.signals import Lags

pytestmark = pytest.mark.xdist_group("dynamics")
QUICKLY = ["--set", "teacher=None", "--set", "cv=2"]


def tank(n_rows, seed):
    """A slow plant whose level is measured with noise."""
    rng, level = np.random.default_rng(seed), np.ones(n_rows)
    valve = np.repeat(rng.uniform(0.3, 1.6, n_rows // 20), 20)
    for t in range(1, n_rows):
        level[t] = level[t - 1] + 0.15 * (valve[t - 1] ** 2 - np.sqrt(level[t - 1]))
    return pd.DataFrame({"level": level + rng.normal(0, 0.04, n_rows), "valve": valve}).round(4)


def run_free(predict, samples, n_targets=1):
    """`predict` takes a window of three samples, whose last columns are the targets."""
    samples = np.array(samples, float)
    for t in range(2, len(samples)):
        samples[t, -n_targets:] = 1e9  # it must not be read
        samples[t, -n_targets:] = predict(samples[None, t - 2 : t + 1])[0]
    return samples[:, -n_targets:].squeeze()


def arx(samples, n_targets=1):
    """Least squares, one step ahead."""

    def regressors(windows):
        return np.column_stack([windows.reshape(len(windows), -1)[:, :-n_targets], np.ones(len(windows))])

    windows = np.array([samples[t : t + 3] for t in range(len(samples) - 2)])
    weights = np.linalg.lstsq(regressors(windows), windows[:, -1, -n_targets:])[0]
    return lambda window: regressors(window) @ weights


def simulated(*arguments):
    return pd.read_csv(io.StringIO(cli("simulate", *arguments).stdout))


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.fixture(scope="module")
def tank_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tank")
    tank(1200, 0).to_csv(folder / "train.csv", index=False)
    tank(400, 1).to_csv(folder / "test.csv", index=False)
    options = ["--target", "level", "--target-lags", 2, "--max-rules", 4, "--folds", 2, *QUICKLY, "--json"]
    report = json.loads(cli("train", folder / "train.csv", *options, "-o", folder / "model.pt").stdout)
    cli("export", folder / "model.pt", "--data", folder / "test.csv")
    return folder, report["quality"]


@pytest.fixture
def quality(tank_files, tmp_path):
    shutil.copytree(tank_files[0], tmp_path, dirs_exist_ok=True)
    return tank_files[1]


def test_it_runs_free_at_under_half_the_error_of_arx(quality):
    train, test = (pd.read_csv(name)[["valve", "level"]] for name in ("train.csv", "test.csv"))
    theirs = rmse(run_free(arx(train), test) - test.level)
    assert rmse(Predictor("model.onnx").simulate(test) - test.level) < theirs / 2
    assert quality["free_run_rmse"] < quality["linear_free_run_rmse"] / 2 < quality["persistence_free_run_rmse"]
    assert quality["persistence_rmse"] == pytest.approx(rmse(train.level.diff()[601:]), rel=1e-3)


def test_every_way_to_simulate_is_the_plain_loop(quality):
    predictor, test = Predictor("model.onnx"), pd.read_csv("test.csv")
    expected = run_free(predictor.predict, test[["valve", "level"]])
    for model in (predictor, tsk_edge.load("model.pt")):
        np.testing.assert_allclose(model.simulate(test), expected, atol=1e-4)
    test.assign(level=test.level[:2]).to_csv("start.csv", index=False)
    found = simulated("model.onnx", "start.csv", "test.csv")
    assert found.row.tolist() == 2 * list(range(3, 401)) and found.file.unique().tolist() == ["start.csv", "test.csv"]
    np.testing.assert_allclose(found.prediction, np.tile(expected[2:], 2), atol=1e-4)

    measured = json.loads(cli("evaluate", "model.onnx", "test.csv", "--json").stdout)
    assert measured["free_run_rmse"] == pytest.approx(rmse((expected - test.level)[2:]), rel=1e-3)
    assert measured["persistence_rmse"] == pytest.approx(rmse(test.level.diff()[2:]))
    assert measured["persistence_free_run_rmse"] == pytest.approx(rmse(test.level[2:] - test.level[1]))

    test[["valve"]].to_csv("inputs.csv", index=False)
    expected = run_free(predictor.predict, test[["valve"]].assign(level=3))
    np.testing.assert_allclose(
        simulated("model.onnx", "inputs.csv", "--initial", 3).prediction, expected[2:], atol=1e-4
    )
    for inputs in (test[["valve"]], test[["valve"]].to_numpy()):
        np.testing.assert_allclose(predictor.simulate(inputs, initial=3), expected, atol=1e-4)


FREE_RUN = """
#include <stdio.h>
#include <string.h>
#include "tank.h"
int main(void) {
    float x[6] = {0}, level; /* three samples of the valve and the level */
    for (int t = 0; scanf("%f,%f", &level, &x[4]) == 2; t++) {
        x[5] = t < 2 ? level : 0;
        if (t >= 2 && tank_predict(x, &level)) return 1;
        printf("%f\\n", x[5] = level);
        memmove(x, x + 2, 4 * sizeof *x);
    }
}
"""


def test_c_runs_free_on_a_window_that_the_program_keeps(quality):
    cli("export", "model.pt", "-o", "tank.c")
    Path("main.c").write_text(FREE_RUN)
    run(tool("gcc"), "main.c", "tank.c", "-lm")
    found = run("./a.out", input=Path("test.csv").read_text().partition("\n")[2])
    expected = Predictor("model.onnx").simulate(pd.read_csv("test.csv"))
    np.testing.assert_allclose(np.array(found.split(), float), expected, atol=1e-4)


def test_a_file_without_a_header_may_have_its_target_first(quality):
    pd.read_csv("test.csv").to_csv("bare.csv", index=False, header=False)
    options = ["--target", 1, "--target-lags", 1, "--lags", 2, "--max-rules", 1, "--folds", 0, *QUICKLY]
    runs = []
    for name in ("bare.csv", "test.csv"):
        cli("train", name, *options)
        runs.append([cli(command, "model.pt", name).stdout for command in ("simulate", "predict", "evaluate")])
    assert runs[0] == runs[1]
    assert tsk_edge.load("model.pt").rule_base_.inputs.names == ("valve[t]", "valve[t-1]", "valve[t-2]", "level[t-1]")


def test_a_pipeline_tunes_coupled_targets_for_their_free_run(rng):
    u, state = rng.normal(size=900), np.zeros((900, 2))
    for t in range(1, len(u)):
        state[t] = np.array([[0.9, 0.2], [-0.2, 0.9]]) @ state[t - 1] + [u[t], 0]
    frame = pd.DataFrame((state + rng.normal(0, 0.8, state.shape)) * [1, 100], columns=["a", "b"]).assign(u=u)
    lags = Lags(2, target_lags=2)
    cut = lags.cut(frame, frame[["a", "b"]])
    model = make_pipeline(lags, tsk_edge.SparseTSKRegressor(max_rules=1, teacher=None, cv=2, random_state=0))
    tsk_edge.export(model.fit(cut.X, cut.y), "model.onnx")
    predictor = Predictor("model.onnx")
    found = predictor.simulate(frame)
    np.testing.assert_allclose(found, run_free(predictor.predict, frame[["u", "a", "b"]], 2), atol=1e-2)
    theirs = run_free(arx(frame[["u", "a", "b"]], 2), frame[["u", "a", "b"]], 2)
    ours, theirs = (rmse((values / [1, 100] - state)[50:]) for values in (found, theirs))
    assert ours < theirs / 2  # the noise biases least squares


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("simulate model.onnx inputs.csv", "--initial"),
        ("simulate model.onnx test.csv --initial 1 --initial 2", "one number for each target"),
        ("simulate model.onnx late.csv", "late.csv, line 2: a free run starts from 'level'"),
        ("simulate model.onnx holed.csv", "line 11, column 'valve'"),
        ("simulate wine.onnx wine.csv", "--target-lags"),
        ("train wine.csv --target cultivar --target-lags 2", "a number"),
        ("train test.csv --target level --target-lags 2 --window 8", "only one of"),
    ],
)
def test_mistakes_get_one_line(quality, wine, arguments, message):
    test = pd.read_csv("test.csv")
    test[["valve"]].to_csv("inputs.csv", index=False)
    test.assign(level=test.level[1:]).to_csv("late.csv", index=False)
    test.assign(valve=test.valve.drop(9)).to_csv("holed.csv", index=False)
    assert message in refusal(*arguments.split())
