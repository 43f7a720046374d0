"""The drift monitor and its command: quiet on rows like those of training, and quick to name a shift."""

import json
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import ROOT, cli, refusal
from scipy import signal, stats
from shared_fits import once_in_a_run
from signal_zoo import motion, soft_sensor, two_contents, waved
from sklearn.pipeline import make_pipeline

import tsk_edge
from tsk_edge import DriftMonitor, HTSKClassifier, HTSKRegressor, Predictor, TskEdgeError
from tsk_edge.cli import main
from tsk_edge.explain import drift, drift_scores
from tsk_edge.signals import Windows


def plant(n_rows, seed):
    """Amounts with ordinary and heavy tails, blanks, and a category with a rare word."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"heat": rng.normal(80, 4, n_rows), "load": rng.lognormal(0, 1.5, n_rows)})
    X["shock"] = rng.standard_t(2, n_rows)
    X["site"] = rng.choice(["north", "south", "rare"], n_rows, p=[0.6, 0.39, 0.01])
    y = np.where(X.heat + 4 * (X.site == "south") + rng.normal(0, 1, n_rows) > 83, "worn", "sound")
    X.loc[rng.random(n_rows) < 0.05, "load"] = np.nan
    return X, y


@once_in_a_run
def plant_model():
    return HTSKClassifier(epochs=20, impute="median", random_state=0).fit(*plant(600, 0))


def named(model, X, **options):
    return DriftMonitor(model, **options).update(X).report().as_data()["drifted"]


def windows_with_an_alarm(model, X):
    monitor = DriftMonitor(model)
    return sum(bool(monitor.update(X[start : start + 200]).report().drifted) for start in range(0, len(X), 200))


def command(*arguments, stdin=None):
    return CliRunner().invoke(main, ["drift", *map(str, arguments)], input=stdin, catch_exceptions=False)


def test_a_long_stream_of_fresh_rows_is_quiet():
    assert windows_with_an_alarm(plant_model(), plant(40_000, 1)[0]) == 0


def test_many_features_with_heavy_tails_and_few_training_rows_are_quiet(rng):
    X = rng.lognormal(0, 1, (2040, 1000))
    model = HTSKClassifier(epochs=2, random_state=0).fit(X[:40], np.arange(40) % 2)
    assert windows_with_an_alarm(model, X[40:]) == 0


@pytest.mark.parametrize("column", ["heat", "load", "shock"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_shift_of_one_deviation_is_named_in_its_units(column, sign):
    model, X, shift = plant_model(), plant(1200, 2)[0], sign * plant(600, 0)[0][column].std()
    X.loc[1000:, column] += shift
    [found] = [each for each in DriftMonitor(model).update(X).report().drifted if each.kind == "feature"]
    assert found.name == column and found.deviations == pytest.approx(sign, abs=0.2)
    assert found.shift == pytest.approx(shift, rel=0.2)


def test_the_figures_are_those_of_the_rows_in_the_window():
    model, (training, _), (X, _) = plant_model(), plant(600, 0), plant(300, 3)
    X.heat += 6
    monitor = DriftMonitor(model, window=100)
    for part in (X[:130], X[130:131], X[131:260]):
        monitor.update(part).report()
    report = monitor.update(X[260:]).report()
    signals = {each.label: each for each in report.signals}
    assert (report.rows, report.rows_seen) == (100, 300)
    for rows, side in ((training, "training"), (X[200:], "recent")):
        expected = {
            "feature heat": rows.heat.mean(),
            "category site is south": (rows.site == "south").mean(),
            "blank load": rows.load.isna().mean(),
            "rule 2": model.rule_activation(rows)[:, 1].mean(),
            "class worn": (model.predict(rows) == "worn").mean(),
            "unfamiliar rows": model.unfamiliar(rows).mean(),
        }
        found = {label: getattr(signals[label], side) for label in expected}
        assert found == pytest.approx(expected, rel=2e-3, abs=2e-3)
    assert {"feature heat", "class worn"} <= set(report.as_data()["drifted"])


def test_each_kind_of_change_is_named_and_one_wild_value_is_not():
    model, (X, _) = plant_model(), plant(200, 4)
    assert named(model, X.assign(heat=[1e30, *X.heat[1:]])) == []
    assert "blank heat" in named(model, X.assign(heat=X.heat.mask(X.index % 4 == 0)))
    assert "category site is rare" in named(model, X.assign(site=X.site.mask(X.index % 8 == 0, "rare")))
    assert "feature heat" in named(model, X.assign(heat=84))  # a sensor that is stuck
    far = named(model, X.assign(heat=X.heat * 1.8 + 32))
    assert "unfamiliar rows" in far and any(label.startswith("rule") for label in far)


def test_the_tests_against_scipy(rng):
    table = np.array([[12, 188], [6, 994]])
    g = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    arguments = (np.array([value]) for value in (12 / 200, 6 / 1000, 200, 1000))
    assert drift_scores.share_scores(*arguments, needed=10, least_change=0) == pytest.approx(np.sqrt(g) / 10)
    assert drift_scores.standard_errors_needed(50) == pytest.approx(stats.norm.isf(1e-6))
    wandering = signal.lfilter([1], [1, -0.8], rng.normal(size=(100_000, 1)), axis=0)
    assert drift_scores.persistence_of(wandering) == pytest.approx((1 + 0.8) / (1 - 0.8), rel=0.15)


def test_rows_that_wander_are_quiet_in_their_order_and_judged_in_full_when_mixed(rng):
    X = rng.normal(size=(24_000, 3))
    X[:, :2] = signal.lfilter([1], [1, -0.98], X[:, :2], axis=0)
    model = HTSKRegressor(epochs=2, intervals=False, random_state=0).fit(X[:4000], X[:4000].sum(axis=1))
    model.save("model.pt")
    tsk_edge.export(model, "model.rules")
    for each in (tsk_edge.load("model.pt"), tsk_edge.load("model.rules")):
        assert windows_with_an_alarm(each, X[4000:]) == 0
    assert "may be worth only" in str(DriftMonitor(model).update(X).report())
    unaware = replace(model.rule_base_.profile, persistence=None, mixed_step=None)
    assert windows_with_an_alarm(replace(model.rule_base_, profile=unaware), X[4000:]) > 30
    assert named(model, X[-200:] + np.array([0, 0, 1])) == ["feature x3"]  # which does not wander
    assert "feature x1" in named(model, rng.permutation(X[4000:])[:200] + np.array([X[:, 0].std(), 0, 0]))


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_overlapping_windows_are_quiet(is_shuffled, rng):
    samples, windows = rng.normal(size=(12_000, 1)), Windows(32, hop=2, statistics=["mean", "deviation"])
    X = np.lib.stride_tricks.sliding_window_view(samples, 32, axis=0)[::2].transpose(0, 2, 1)
    training = rng.permutation(X[:1000]) if is_shuffled else X[:1000]
    model = HTSKRegressor(epochs=2, intervals=False, random_state=0)
    tsk_edge.save(make_pipeline(windows, model).fit(training, training.mean(axis=(1, 2))), "model.pt")
    assert windows_with_an_alarm(tsk_edge.load("model.pt"), X[1000:5800]) == 0


@pytest.mark.parametrize("fit", [motion, soft_sensor, two_contents, waved])
@pytest.mark.slow
def test_models_with_a_front_end(fit, rng, monkeypatch):
    pipeline, X = fit()
    tsk_edge.export(pipeline, "model.onnx")
    predictor, rows = Predictor("model.onnx"), [X[place] for place in rng.permutation(len(X))[:200]]
    report = DriftMonitor(predictor).update(rows).report()
    assert report.signals and not report.drifted and not report.notes
    answers = [each.name for each in report.signals if each.kind in ("class", "answer")]
    assert len(answers) == predictor.rule_base_.outputs.size
    changed = [3 * row + row.std() * rng.normal(size=row.shape) for row in rows]
    assert any(label.startswith("feature") for label in named(predictor, changed))

    monkeypatch.setattr(drift, "_MOST_WAITING_VALUES", 7 * rows[0].size)  # as if they were very long
    monitor = DriftMonitor(predictor)
    for start in range(0, len(rows), 5):
        assert monitor.update(rows[start : start + 5])._waiting.n_values <= 7 * rows[0].size
    scores = [{each.label: each.score for each in one.signals} for one in (report, monitor.report())]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_memory_is_constant_and_threads_lose_no_row():
    monitor, X = DriftMonitor(plant_model()), plant(250, 5)[0]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda turn: monitor.update(X) if turn % 3 else monitor.report(), range(60)))
    tracemalloc.start()
    try:
        for turn in range(40):
            monitor.update(X).report() if turn % 2 else monitor.update(X)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert monitor.report().rows_seen == 80 * 250 and held < 200_000  # their signals alone would take 640 KB


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "formats").glob("v[12]/*.onnx")), ids=lambda path: path.stem)
def test_older_files_give_what_they_can(path):
    predictor = Predictor(path)
    rule_base, rows = predictor.rule_base_, json.loads(path.with_suffix(".json").read_text())["rows"]
    report = DriftMonitor(predictor).update(rows * 50 if rule_base.framing is None else rows * 500).report()
    assert {"feature", "rule", "unfamiliar"} <= set(report.by_kind()) and "class" not in report.by_kind()
    assert "Answers are not watched" in str(report)


def test_a_model_without_statistics_or_adapted_says_so():
    rule_base, (X, y) = plant_model().rule_base_, plant(200, 6)
    report = DriftMonitor(replace(rule_base, profile=None)).update(X.assign(heat=500)).report()
    assert report.as_data()["drifted"] == ["unfamiliar rows"] and "Features are not watched" in report.notes[0]
    monitor = DriftMonitor(rule_base.adapted(X, y, passes=1))
    assert "class" not in monitor.kinds and "adapted" in monitor.notes[0]


def test_refusals():
    for window in (29, 1.5, None):
        with pytest.raises(TskEdgeError, match="at least 30"):
            DriftMonitor(plant_model(), window)
    with pytest.raises(TskEdgeError, match="too many rows in the window"):
        DriftMonitor(plant_model(), 10**9)
    with pytest.raises(TskEdgeError, match="expected a tsk-edge model"):
        DriftMonitor("model.onnx")
    assert DriftMonitor(plant_model()).update(plant(29, 0)[0].assign(heat=0)).report().signals == []


@pytest.fixture
def files():
    """Rows 401 to 700 of passing.csv are hot, and so are the last 200 of hot.csv."""
    tsk_edge.export(plant_model(), "model.onnx")
    X = plant(1200, 7)[0]
    X.assign(heat=X.heat + 4 * X.index.isin(range(400, 700))).to_csv("passing.csv", index=False)
    X.assign(heat=X.heat + 4 * (X.index >= 1000)).to_csv("hot.csv", index=False)


def test_the_command_takes_every_kind_of_file(files):
    plant_model().save("model.pt")
    tsk_edge.export(plant_model(), "model.rules")
    expected = DriftMonitor(plant_model()).update(pd.read_csv("hot.csv")).report()
    for model in ("model.onnx", "model.pt", "model.rules"):
        result = command(model, "hot.csv", "--json")
        report = json.loads(result.stdout)
        assert result.exit_code == 3 and report["drift"] and report["notes"] == []
        scores = {f"{each['kind']} {each['name']}": each["score"] for each in report["signals"]}
        assert scores == pytest.approx({each.label: each.score for each in expected.signals}, abs=0.02)
        assert 1000 < report["checks"]["first_drift_at"] <= 1200
    assert "feature heat" in command("model.onnx", "hot.csv").stdout
    assert command("model.onnx", "hot.csv", "--window", 1200).exit_code == 0


def test_the_command_tells_of_a_drift_that_passed_and_of_bad_rows(files):
    shown = cli("drift", "model.onnx", "passing.csv").stdout
    assert shown.startswith("No drift in the last 200 of 1,200 rows") and "found drift. The first was at row 5" in shown
    lines = Path("passing.csv").read_text().splitlines(keepends=True)
    assert "judging drift takes 30" in refusal("drift", "model.onnx", "-", stdin="".join(lines[:20]))
    Path("torn.csv").write_text("".join([*lines[:300], "80,1,0,east\n"]))
    assert "'east' is not one of" in refusal("drift", "model.onnx", "torn.csv")
    report = json.loads(cli("drift", "model.onnx", "torn.csv", "--flag-bad-rows", "--json").stdout)
    assert (report["rows_seen"], report["bad_rows"]) == (299, 1)


@pytest.mark.slow
def test_a_pipe_is_followed_as_it_runs_with_the_plain_install(files):
    program = "import sys; sys.modules |= dict.fromkeys(['sklearn', 'scipy', 'onnx', 'torch'])"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    arguments = [sys.executable, "-c", f"{program}; from tsk_edge.cli import main; main()", "drift", "model.onnx", "-"]
    with subprocess.Popen(arguments, text=True, **pipes) as process:
        print(Path("passing.csv").read_text(), end="", file=process.stdin, flush=True)
        assert process.stderr.readline().startswith("At row 5")  # while the pipe is still open
        shown = process.communicate(timeout=60)[0]
    assert process.returncode == 0 and shown.startswith("No drift")
