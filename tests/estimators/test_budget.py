"""What max_flash and max_instructions promise, held to the linker and the emulator."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, refusal
from microcontrollers import answers_on, linked
from signal_data import CHANNELS, plant, recordings, spectra
from sklearn.datasets import load_digits, make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from zoo import clinic

import tsk_edge
from tsk_edge import SparseTSKClassifier, SparseTSKRegressor, TskEdgeError
from tsk_edge.signals import Windows

QUICK = {"cv": 2, "random_state": 0}


def linked_flash(model):
    report = tsk_edge.export(model, "model.c", arithmetic="fixed")
    flash = linked("cortex-m0+")[0]
    assert flash <= report.flash_bytes
    return flash


@pytest.mark.slow
def test_a_larger_budget_is_used_and_buys_accuracy():
    X, y = load_digits(return_X_y=True)
    scores = []
    for size, budget in {"1KB": 1024, 4096: 4096}.items():
        model = SparseTSKClassifier(max_flash=size, max_rules=2, **QUICK).fit(X[:500], y[:500])
        assert 0.7 * budget < linked_flash(model) <= budget
        scores.append(model.score(X[500:], y[500:]))
    assert scores[0] + 0.05 < scores[1] and model.unfamiliar(16 - X[:50]).all()


@pytest.mark.slow
def test_features_that_do_nothing_are_traded_for_rules():
    X, y = make_friedman1(900, 40, random_state=0)
    model = SparseTSKRegressor(max_flash=1900, **QUICK).fit(X[:600], y[:600])
    assert linked_flash(model) <= 1900 and model.score(X[600:], y[600:]) > 0.9


@pytest.mark.slow
def test_no_row_takes_more_instructions_than_are_allowed():
    X, y = make_friedman1(300, 5, random_state=0)
    scores = []
    for budget in (700, 2500):
        model = SparseTSKRegressor(max_instructions=budget, teacher=None, **QUICK).fit(X, y)
        Path("model.h").unlink(missing_ok=True)  # or the new one may demand a check of the firmware
        report = tsk_edge.export(model, "model.c", arithmetic="fixed")
        rows = ((X[:40] - report.input_offsets) / report.input_steps).round().astype(np.int32)
        assert max(report.instructions, answers_on("cortex-m0+", rows).instructions.max()) <= budget
        scores.append(model.score(X, y))
    assert scores[0] + 0.05 < scores[1]
    with pytest.raises(TskEdgeError, match=r"no model fits 20 instructions; the least that would do is \d"):
        model.set_params(max_instructions=20).fit(X, y)


def test_a_budget_that_is_no_limit_changes_no_answer():
    X, y = make_friedman1(100, random_state=0)
    free, within = (SparseTSKRegressor(max_flash=size, max_rules=2, **QUICK).fit(X, y) for size in (None, "1 MB"))
    assert np.array_equal(free.predict(X), within.predict(X)) and np.array_equal(free.novelty(X), within.novelty(X))


@pytest.mark.parametrize("case", ["categories", "windows", "lags"])
@pytest.mark.slow
def test_an_impossible_budget_names_the_least_that_would_do(case):
    X, y = clinic(300, 0)
    table, options = {
        "categories": (X.mask(X == 99).assign(y=y), "--target y --impute median --missing -1"),
        "windows": (recordings(3, 100), "--target activity --drop take --window 50 --statistics vibration"),
        "lags": (plant(200), "--target purity --lags 4"),
    }[case]
    table.to_csv("data.csv", index=False)
    command = ["train", "data.csv", *options.split(), "--folds", 0, "--max-rules", 2, "--set", "cv=2", "--flash"]
    least = int(re.search(r"the least that would do is ([\d,]+)", refusal(*command, 500))[1].replace(",", ""))
    assert "no model fits" in refusal(*command, least - 1)
    for budget in (least, least + 1200):
        cli(*command, budget)
        assert linked_flash(tsk_edge.load("model.pt")) <= budget
    assert f"{budget:,} bytes of flash" in cli("inspect", "model.pt").stdout


@pytest.mark.slow
def test_a_pipelines_front_end_counts_and_what_cannot_be_counted_is_said():
    data, windows = recordings(3, 100), Windows(32)
    cut = windows.cut(data[CHANNELS], data.activity)
    pipeline = make_pipeline(windows, SparseTSKClassifier(max_flash="3.5KB", max_rules=2, **QUICK)).fit(cut.X, cut.y)
    assert linked_flash(pipeline) <= 3584

    hidden = make_pipeline(windows, StandardScaler(), SparseTSKClassifier(max_flash=1500, max_rules=1, **QUICK))
    hidden.fit(cut.X, cut.y)
    with pytest.warns(UserWarning, match="max_flash was 1,500"):
        tsk_edge.export(hidden, "model.c", arithmetic="fixed")


def test_bad_budgets_are_named():
    X, fat = spectra()
    X.assign(fat=fat).to_csv("data.csv", index=False)
    assert "cannot do SNV" in refusal("train", "data.csv", "--target", "fat", "--spectrum", "snv", "--flash", "9KB")
    assert "--model sparse" in refusal("train", "data.csv", "--target", "fat", "--model", "htsk", "--flash", "9KB")
    for size in ("4 kilos", -1, 0, True, "9" * 99):
        with pytest.raises(TskEdgeError, match="max_flash must be a size"):
            SparseTSKRegressor(max_flash=size).fit(X, fat)


def test_columns_that_only_the_flag_reads_count_too():
    rng = np.random.default_rng(0)
    X = rng.random((300, 60))
    y = X[:, 0].copy()
    X[:, 1:][y > 0.8] = np.nan
    model = SparseTSKRegressor(max_flash=800, max_rules=1, impute="median", teacher=None, **QUICK)
    with pytest.raises(TskEdgeError, match="no model fits") as refused:
        model.fit(X, y)
    model.set_params(max_flash=re.search(r"would do is ([\d,]+)", str(refused.value))[1].replace(",", "")).fit(X, y)
    assert linked_flash(model) <= int(model.max_flash)
