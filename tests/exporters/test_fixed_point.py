"""Fixed-point C: near to torch, never overflowing, and the same on every core."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from c_programs import STRICT
from helpers import cli, refusal, run, tool
from microcontrollers import CORES, answers_on, object_for
from random_models import random_rule_base, write
from signal_data import CHANNELS, RATE, recordings, reference_features
from signal_zoo import FRONT_ENDS, motion
from sklearn.pipeline import make_pipeline
from zoo import clinic, fitted

import tsk_edge
from tsk_edge import HTSKClassifier, HTSKRegressor, TskEdgeError
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.formulas.links import TopUp
from tsk_edge.persistence import rule_base_of
from tsk_edge.rulebase import Classes
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.runtimes.probes import probe_groups
from tsk_edge.signals import Windows


def stated(name):
    """The numbers of one of the header's lists."""
    entries = re.search(rf"#define MODEL_{name} {{(.*?)\n}}", Path("model.h").read_text(), re.S)[1]
    return np.array(re.findall(r"\*/ (\S+),", entries), float)


def integers(X):
    """As the header tells a caller to make them."""
    header = Path("model.h").read_text()
    most, dtype = int(re.search(r"MOST_INPUT (\d+)", header)[1]), re.search(r"(\w+)_t model_input_t", header)[1]
    units = np.round((np.asarray(X, float) - stated("INPUT_OFFSETS")) / stated("INPUT_STEPS")).clip(-most, most)
    return np.nan_to_num(units, nan=np.iinfo(dtype).min).astype(dtype)


def values_of(answers, outputs):
    if isinstance(outputs, Classes):
        assert (answers.outputs.sum(axis=1) == 32768).all()
        return answers.outputs / 32768
    return stated("OUTPUT_OFFSETS") + stated("OUTPUT_STEPS") * answers.outputs


def assert_near(rule_base, X, answers):
    """Within 1% of a probability or a target's range, mostly within 0.1%, and flagged alike except near the limit."""
    exact, novelty, outputs = rule_base.values(X), rule_base.novelty(X), rule_base.outputs
    errors = np.abs(values_of(answers, outputs) - exact) / (1 if isinstance(outputs, Classes) else outputs.link.gain)
    assert errors.max() <= 0.01 and np.median(errors) <= 0.001
    assert ((answers.flags == (novelty > 1)) | (np.abs(novelty - 1) < 0.03)).all()
    if isinstance(outputs, Classes):
        is_clear = np.diff(np.sort(exact))[:, -1] > 0.02
        is_clear &= outputs.threshold is None or np.abs(exact[:, 1] - outputs.threshold.probability) > 0.01
        assert (answers.indices == outputs.choose(exact))[is_clear].all()


def extreme_rows(rule_base, dtype, n_rows, rng):
    """Any bits at all: random ones, the ends of the type, and values that stand still or barely move."""
    least, most, shape = np.iinfo(dtype).min + 1, np.iinfo(dtype).max, (n_rows, *rule_base.row_shape)
    anything, ends = rng.integers(least, most, shape), rng.choice([least, most], shape)
    spikes = np.where(rng.random(shape) < 0.01, most, least)
    still = np.broadcast_to(anything[:, :1], shape) if rule_base.framing else 0 * anything
    kinds = [anything, ends, spikes, still, still + (anything > 0), anything >> rng.integers(0, 30, shape)]
    rows = np.choose((np.arange(n_rows) % len(kinds)).reshape(-1, *[1] * (len(shape) - 1)), kinds)
    for column, words in rule_base.raw_inputs.categories.items():
        rows[1:, column] = rng.choice(list(words), n_rows - 1)
    rows[-1].flat[0] = least - 1
    return rows.astype(dtype)


IN_FIXED_POINT = [
    f"{family}-{task}-wine"
    for family in ("sparse", "ayatsk", "mhtsk", "htsk", "tsk", "hdfis-prod", "dg-tsk")
    for task in ("classifier", "regressor")
]


@pytest.mark.parametrize("family", ["logtsk", "hdfis-min", "dombitsk", "adatsk", "dg-aletsk"])
@pytest.mark.slow
def test_other_families_are_refused_by_their_formulas(family):
    with pytest.raises(TskEdgeError, match=r"fixed point cannot do \w+ sets under the \w+ aggregation; float C can"):
        tsk_edge.export(fitted(f"{family}-classifier-wine")[0], "model.c", arithmetic="fixed")


@pytest.mark.parametrize("case", [*IN_FIXED_POINT, "sparse-regressor-time", "windows", "lags"])
@pytest.mark.slow
def test_every_core_gives_the_same_bits_and_they_are_near_to_torch(case):
    model, X = (FRONT_ENDS[case]() if case in FRONT_ENDS else fitted(case))[:2]
    report = tsk_edge.export(model, "model.c", arithmetic="fixed", data=X, self_test=True)
    assert report.change.agreement >= 0.99 and report.parity is None
    rule_base, X = rule_base_of(model), X[:: len(X) // (4 if case == "windows" else 30)]
    rows = np.concatenate([integers(X), extreme_rows(rule_base, report.precision.input, 7, np.random.default_rng(0))])
    first, *others = (answers_on(core, rows) for core in CORES)
    for other in others:
        assert all(np.array_equal(ours, theirs) for ours, theirs in zip(first[:4], other[:4], strict=True))
    assert first.self_test == 0 and first.indices[-1] == -1 and (first.outputs[-1] == -(2**31)).all()
    assert_near(rule_base, X, first._replace(**{name: getattr(first, name)[: len(X)] for name in first._fields[:3]}))

    routines = run("arm-none-eabi-nm", "-uj", object_for("cortex-m0+")).split()
    assert all(re.fullmatch(r"mem(set|cpy)|__aeabi_u?idiv|__gnu_thumb1_case\w+", name) for name in routines)
    assert not re.search(r"\b(float|double)\b", Path("model.c").read_text() + Path("model.h").read_text())


@pytest.mark.parametrize("seed", range(24))
def test_any_model_is_near_to_its_equations(seed):
    rule_base = random_rule_base(seed)
    write(build_fixed(simplify(rule_base), "model", Extras()))
    X = probe_groups(rule_base)[0][:: 8 if rule_base.framing else 3]
    if rule_base.front_end is not None:  # both get the very same samples, and no feature saturates
        X = stated("INPUT_OFFSETS") + stated("INPUT_STEPS") * integers(X)
        X = X[np.abs(rule_base.inputs.transform(rule_base.columns_of(X)) - 0.5).max(axis=1) < 3.9]
        X = X[~np.isclose(X, -9.5).any(axis=(1, 2))]
    assert len(X) > 5
    assert_near(rule_base, X, answers_on("x86-64", integers(X)))


@pytest.mark.parametrize("seed", range(24))
def test_no_model_overflows_on_any_input(seed):
    """The sanitizers end the program at an overflow or a bad shift. A 16-bit int would show in the bits."""
    rule_base = random_rule_base(100 + seed, wild=True)
    code = write(build_fixed(simplify(rule_base), "model", Extras()))
    rows = extreme_rows(rule_base, code.precision.input, 120, np.random.default_rng(seed))
    answers = answers_on("x86-64", rows)
    assert (answers.indices >= 0).mean() > 0.9
    if code.on_avr.flash + rows[:6].nbytes < 28_000 and code.on_avr.stack + rows[0].nbytes < 1900 and seed % 2:
        np.testing.assert_array_equal(answers_on("atmega328p", rows[:6]).outputs, answers.outputs[:6])


def test_a_sum_that_overflowed_would_be_noticed():
    rule_base = rule_base_of(fitted("htsk-regressor-wine")[0])
    code = write(build_fixed(rule_base, "model", Extras()))
    Path("model.c").write_text(re.sub(r"(value|RANGE) >> \d+;", r"\1;", code.source))
    signs = np.sign(rule_base.consequents.weights[:, 0]).astype(np.int32)
    with pytest.raises(AssertionError, match="overflow"):
        answers_on("x86-64", signs * (2**31 - 1))


@pytest.mark.parametrize("length", [50, 128, 600])
def test_each_feature_of_a_window_is_scipys(length):
    """Quiet and loud windows alike, on a channel far from zero too. The program prints the scaled features."""
    data, edges = recordings(2, 2 * length), [0, 2, 4, 16]
    windows = Windows(length, rate=RATE, statistics=["motion", "rms", "crest", "kurtosis"], bands=edges)
    X = windows.cut(data[CHANNELS], data.activity).X.copy()
    X[::3, :, 0] = (X[::3, :, 0] / 20).round(3)
    features = windows.fit_transform(X)
    model = HTSKRegressor(epochs=1, intervals=False).fit(features, features[:, 0])
    rule_base = replace(model.rule_base_, front_end=windows.front_end_)
    write(build_fixed(rule_base, "model", Extras()))
    Path("main.c").write_text("""#include <stdio.h>
#include "model.c"
int main(void) {
    static model_input_t x[MODEL_N_FEATURES];
    int16_t z[N_FEATURES];
    while (fread(x, sizeof x, 1, stdin) && scale_window(x, z, ONE - 1))
        for (int i = 0; i < N_FEATURES; i++) printf("%d ", z[i]);
}""")
    run(tool("gcc"), "main.c")
    integers(X).tofile("rows.bin")
    with open("rows.bin") as rows:
        found = np.array(run("./a.out", stdin=rows).split(), float).reshape(len(X), -1) / 8192 + 0.5
    expected = pd.DataFrame([reference_features(window, CHANNELS, RATE, edges) for window in X])
    expected = rule_base.inputs.transform(expected[windows.get_feature_names_out()].to_numpy())
    assert np.abs(found - expected).max() < 0.01 and np.abs(found - expected).mean() < 3e-4


def test_a_converters_counts_are_passed_as_they_are_and_a_dead_channel_is_flagged():
    pipeline, X = motion()
    tsk_edge.export(pipeline, "model.c", arithmetic="fixed", data=X)
    dead = X[:2].copy()
    channel = pipeline[0].front_end_.framing.lively[min(set(range(3)) - rule_base_of(pipeline).raw_inputs.unread)]
    dead[1, :, channel] = dead[1, 0, channel]
    assert answers_on("x86-64", integers(dead)).flags.tolist() == [False, True]

    counts = recordings(2, 100).assign(ax=lambda d: (2048 + 900 * d.ax).round(), hPa=lambda d: 101_325 + 9 * d.hPa)
    counts.drop(columns="subject").to_csv("counts.csv", index=False)
    window = "--window", 32, "--statistics", "motion"
    cli("train", "counts.csv", "--target", "activity", "--drop", "take", *window, "--model", "htsk", "--folds", 0)
    assert (
        "100.0% of 68 data rows keep"
        in cli("export", "model.pt", "--format", "c", "--arithmetic", "fixed", "--data", "counts.csv").stdout
    )
    assert (stated("INPUT_STEPS").tolist(), stated("INPUT_OFFSETS").tolist()) == ([1, 0.001, 0.01], [0, 0, 101_410])


def test_a_range_that_leaves_too_few_steps_for_a_window_is_named():
    """One glitch in training stretches the range."""
    data, windows = recordings(2, 100), Windows(32, statistics=["deviation", "step"])
    data.loc[50, "ay"] = 9999.5
    cut = windows.cut(data[CHANNELS], data.activity)
    pipeline = make_pipeline(windows, HTSKClassifier(epochs=1)).fit(cut.X, cut.y)
    with pytest.raises(TskEdgeError, match=r"'ay' moves by about 0.\d+ in a window.*steps of 0.5; give --data"):
        tsk_edge.export(pipeline, "model.c", arithmetic="fixed")


def test_categories_missing_values_and_the_float_wrapper():
    X, y = clinic(400, 0)
    X.loc[::9, "glucose"] = -200
    X.assign(event=y | (X.work == "field") | (X.glucose > 140)).to_csv("data.csv", index=False)
    cli(
        "train",
        "data.csv",
        "--target",
        "event",
        "--missing",
        -200,
        "--impute",
        "median",
        "--max-rules",
        2,
        "--folds",
        0,
    )
    cli("export", "model.pt", "--format", "c", "--arithmetic", "fixed", "--float-wrapper")
    rows = np.array(
        [[70, 180, 1, 0, 1], [70, -200, 1, 2, 1], [70, np.nan, 1, 2, 1], [70, 1e30, 0, 2, 1], [9, 9, 0, 5, 1]]
    )
    expected = tsk_edge.load("model.pt").predict_proba(rows[:4])
    answers = answers_on("x86-64", integers(rows))
    np.testing.assert_allclose(answers.outputs[:4] / 32768, expected, atol=2e-3)
    assert answers.indices[4] == -1 and answers.flags[3]

    Path("main.c").write_text("""#include <stdio.h>
#include "model.h"
int main(void) {
    float row[MODEL_N_FEATURES], out[2];
    while (fread(row, sizeof row, 1, stdin)) {
        const int index = model_predict_floats(row, out);
        printf("%d %f ", index, out[1]);
    }
}""")
    run(
        tool("gcc"),
        *STRICT,
        "-fsanitize=undefined,float-cast-overflow",
        "-fno-sanitize-recover=all",
        "main.c",
        "model.c",
    )
    rows.astype(np.float32).tofile("rows.bin")
    with open("rows.bin") as stream:
        found = np.array(run("./a.out", stdin=stream).split(), float).reshape(-1, 2)
    assert found[:, 0].tolist() == answers.indices.tolist() and np.isnan(found[4, 1])
    np.testing.assert_allclose(found[:4, 1], expected[:, 1], atol=2e-3)


def test_the_header_has_a_regressors_intervals():
    model = fitted("sparse-regressor-wine")[0]
    tsk_edge.export(model, "model.c", arithmetic="fixed")
    half_width = int(re.search(r"MODEL_HALF_WIDTHS_90 {(\d+)}", Path("model.h").read_text())[1])
    assert half_width * stated("OUTPUT_STEPS")[0] == pytest.approx(model.rule_base_.outputs.half_width(0.9), rel=0.01)


def test_a_model_that_integers_change_is_refused():
    """Its large weights cancel."""
    model, X, _ = fitted("mhtsk-regressor-d2")
    with pytest.raises(TskEdgeError, match=r"fixed point keeps the answer on only .* of 80 data rows"):
        tsk_edge.export(model, "model.c", arithmetic="fixed", data=X)
    assert not Path("model.c").exists()
    assert tsk_edge.export(model, "model.c", arithmetic="fixed", data=X, min_agreement=0).change.agreement < 0.99


def test_what_integers_cannot_do_is_named(wine):
    with pytest.raises(TskEdgeError, match="cannot do SNV"):
        tsk_edge.export(FRONT_ENDS["spectra"]()[0], "model.c", arithmetic="fixed")
    rule_base = wine[0].rule_base_
    with pytest.raises(TskEdgeError, match="cannot do highFIS's top-up"):
        build_fixed(replace(rule_base, outputs=replace(rule_base.outputs, link=TopUp())), "model", Extras())
    with pytest.raises(TskEdgeError, match="too far from zero for the float wrapper"):
        tsk_edge.export(fitted("sparse-regressor-time")[0], "model.c", arithmetic="fixed", float_wrapper=True)
    for options, message in {
        "--arithmetic fixed": "needs --format c or arduino",
        "--format c --arithmetic fixed --weights int8": "chooses 8 or 16-bit weights itself",
        "--format c --arithmetic fixed --learn": "cannot do --learn",
        "--format c --float-wrapper": "needs --arithmetic fixed",
    }.items():
        assert message in refusal("export", "wine.pt", *options.split())
