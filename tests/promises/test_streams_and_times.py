"""What training decided holds at prediction, in a file, in a pipe and in Python."""

import io
import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import TSK_EDGE, cli, refusal
from scipy.signal import savgol_filter, spectrogram
from sklearn.pipeline import make_pipeline

import tsk_edge
from tsk_edge import Predictor, TskEdgeError
from tsk_edge.data.text import lines
from tsk_edge.signals import SavitzkyGolay, Windows


def train(frame, *options):
    frame.to_csv("data.csv", index=False)
    result = cli("train", "data.csv", "--target", "y", "--max-rules", "1", "--folds", "0", *options)
    cli("export", "model.pt")
    return result


def assert_all_ways_agree(frame, n_answers, monkeypatch):
    """From a file, from a pipe line by line, from a DataFrame, and sample by sample."""
    frame.to_csv("new.csv", index=False)
    whole = pd.read_csv(io.StringIO(cli("predict", "model.onnx", "new.csv").stdout))
    with monkeypatch.context() as patch:
        patch.setattr(lines, "BATCH_BYTES", 16)
        piped = pd.read_csv(io.StringIO(cli("predict", "model.onnx", "-", stdin=frame.to_csv(index=False)).stdout))
    predictor = Predictor("model.onnx")
    pushed = pd.DataFrame(filter(None, map(predictor.stream().push, frame.to_dict("records"))))
    assert len(whole) == n_answers
    for other in (piped, pushed):
        columns = ["first_row", "last_row", "prediction"]
        np.testing.assert_allclose(other[columns], whole[columns], atol=1e-4)
    np.testing.assert_allclose(predictor.predict(frame), whole.prediction, atol=1e-4)
    return whole


@pytest.mark.parametrize("style", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y-%m-%d", "%d %b %Y"])
def test_the_order_of_a_dates_parts_is_fixed_once(style, rng, monkeypatch):
    frame = pd.DataFrame({"date": pd.date_range("2023-01-20", periods=70).strftime(style), "rain": rng.random(70)})
    train(frame.assign(y=frame.rain.shift(2)), "--lags", "2")
    assert_all_ways_agree(frame, 68, monkeypatch)
    assert_all_ways_agree(frame[12:20], 6, monkeypatch)  # February 1 to 8, which alone would not tell
    assert_all_ways_agree(frame.drop(index=30), 65, monkeypatch)


def test_a_date_in_another_order_is_refused(rng):
    days = pd.date_range("2023-01-10", periods=60)
    train(pd.DataFrame({"date": days.strftime("%d/%m/%Y"), "x": rng.random(60), "y": rng.random(60)}), "--lags", "2")
    american = pd.DataFrame({"date": days.strftime("%m/%d/%Y"), "x": 0.5}).to_csv(index=False)
    assert "line 5, column 'date': '01/13/2023' is not a date in the order day," in refusal(
        "predict", "model.onnx", "-", stdin=american
    )


def test_times_without_a_zone_do_not_depend_on_the_machines(rng):
    hours = pd.date_range("2024-03-29", periods=96, freq="h").strftime("%d %b %Y %H:%M")
    train(pd.DataFrame({"time": hours, "x": rng.random(96), "y": rng.random(96)}), "--lags", "2")
    summer_time = os.environ | {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
    done = subprocess.run([*TSK_EDGE, "predict", "model.onnx", "data.csv"], env=summer_time, capture_output=True)
    assert done.stdout.count(b"\n") == 1 + 94


def tones(rate, rng, clock="time"):
    seconds, hertz = np.arange(1200) / rate, np.array([2, 6]).repeat(600)
    return pd.DataFrame(
        {clock: seconds, "ax": np.sin(2 * np.pi * hertz * seconds) + rng.normal(0, 0.1, 1200), "y": hertz}
    )


@pytest.mark.parametrize("rate", [20, 32, 50, 400])
@pytest.mark.parametrize("options", ["", "--rate 40"])
def test_another_sampling_rate_is_refused(rate, options, rng):
    frame = tones(40, rng)
    train(frame.drop(columns="time") if options else frame, "--window", "32", *options.split())
    assert len(Predictor("model.onnx").predict(tones(40.8, rng))) == 74
    tones(rate, rng).to_csv("new.csv", index=False)
    for command in ("predict", "evaluate"):
        assert "column 'time': the sampling rate is not that of training" in refusal(command, "model.onnx", "new.csv")
    with pytest.raises(TskEdgeError, match="sampling rate"):
        Predictor("model.onnx").predict(tones(rate, rng))


def test_training_needs_one_rate_and_the_one_that_is_given(rng):
    pd.concat([tones(40, rng), tones(80, rng)]).to_csv("mixed.csv", index=False)
    assert "differ in their sampling rate" in refusal("train", "mixed.csv", "--target", "y", "--window", "32")
    tones(40, rng).to_csv("data.csv", index=False)
    assert "shows 40 samples" in refusal("train", "data.csv", "--target", "y", "--window", "32", "--rate", "80")
    train(tones(40, rng), "--window", "32", "--rate", "40")
    assert "at 40 Hz" in cli("inspect", "model.onnx").stdout


@pytest.mark.parametrize("kind", ["stamps", "steps", "late"])
def test_jitter_cuts_no_window(kind, rng):
    frame = tones(40, rng)
    late = {
        "stamps": rng.uniform(0, 0.8, 1200),
        "steps": (rng.lognormal(0, 0.25, 1200) - 1.03).cumsum(),
        "late": 0.9 * (np.arange(1200) % 37 == 20),
    }
    notes = train(frame.assign(time=frame.time + late[kind] / 40), "--window", "32").stderr
    assert "into 72 windows" in notes and "gap" not in notes
    assert cli("predict", "model.onnx", "data.csv").stdout.count("\n") == 1 + 74


@pytest.mark.parametrize("column, names, has_clock", [("rig", [4, 7, 9], True), ("node", ["n", "s", "w"], False)])
def test_interleaved_devices_are_kept_apart(column, names, has_clock, rng, monkeypatch):
    devices = np.concatenate([rng.permutation(3) for _ in range(60)])
    frame = pd.DataFrame({"time": np.arange(180) // 3, column: np.array(names)[devices], "flow": rng.random(180)})
    frame = frame.assign(y=5 * frame.groupby(column).flow.shift(2)).drop(columns=[] if has_clock else "time")
    train(frame, "--lags", "2")
    answers = assert_all_ways_agree(frame, 174, monkeypatch)
    np.testing.assert_allclose(answers.prediction, frame.y[answers.last_row - 1], atol=0.02)
    assert answers[column].tolist() == frame[column][answers.last_row - 1].tolist()
    assert json.loads(cli("evaluate", "model.onnx", "data.csv", "--json").stdout)["r2"] > 0.999


def test_what_gave_no_answer_is_counted_beside_the_quality(rng):
    takes = np.arange(12).repeat([64, 10, 12] * 4)
    frame = pd.DataFrame({"recording": takes, "ax": rng.normal(size=len(takes)) * (1 + takes % 2), "y": takes % 2})
    shown = train(frame, "--window", "32", "--folds", "2").stdout
    for text in (shown, cli("evaluate", "model.onnx", "data.csv").stdout, cli("inspect", "model.onnx").stdout):
        assert "8 of 12 recordings gave no window (88 rows)" in text
    with pytest.warns(UserWarning, match="8 of 12 recordings"):
        Windows(32).cut(frame[["ax"]], frame.y, frame.recording)


@pytest.mark.parametrize("options", ["", "--lags 1"])
def test_train_can_skip_and_count_torn_lines(options, rng):
    frame = pd.DataFrame({"a": rng.random(60), "b": rng.random(60), "y": rng.random(60)}).round(3)
    rows = frame.to_csv(index=False).splitlines()
    rows[10], rows[20], rows[30] = rows[10][:7], rows[20] + rows[21], "0.5,0.5,-"
    arguments, text = ["train", "-", "--target", "y", "--max-rules", "1", *options.split()], "\n".join(rows)
    assert "line 11" in refusal(*arguments, stdin=text) and "--flag-bad-rows" in refusal(*arguments, stdin=text)
    report = json.loads(cli(*arguments, "--flag-bad-rows", "--json", stdin=text).stdout)
    assert (report["rows"], report["quality"]["bad_rows"]) == (53 if options else 57, 3)


@pytest.mark.parametrize("length, hop", [(64, 64), (200, 150), (300, None), (512, 512), (700, None)])
def test_every_sample_of_a_window_counts_in_its_powers(length, hop, rng):
    windows = Windows(length, hop, rate=100, statistics="power", bands=[20, 50], channels=["v"], segment=256)
    noise = rng.normal(size=(5, length, 1))
    found = windows.fit_transform(noise)[:, 0]

    # A click anywhere has about the same power.
    decibels = windows.transform(np.eye(length)[..., None])
    assert np.ptp(decibels[2:-2]) < 4.5 and np.ptp(decibels) < 8

    starts, segment = windows.front_end_.steps[0].welch.starts, min(length, 256)
    mirrored = np.pad(noise[..., 0], [(0, 0), (-starts[0], starts[-1] + segment - length)], "symmetric")
    hertz, _, density = spectrogram(
        mirrored, 100, "hann", segment, segment - starts.step, 2 ** (segment - 1).bit_length()
    )
    np.testing.assert_allclose(
        found, 10 * np.log10(density[:, hertz >= 20].mean(axis=2).sum(axis=1) * hertz[1]), atol=1e-3
    )


def test_mirrored_segments_export(rng):
    X = rng.normal(size=(80, 300, 1)) * rng.uniform(1, 3, (80, 1, 1))
    model = make_pipeline(Windows(300, statistics="power"), tsk_edge.SparseTSKRegressor(max_rules=1, random_state=0))
    model.fit(X, X.std(axis=(1, 2)))
    for name, options in [("model.onnx", {}), ("floats.c", {}), ("fixed.c", {"arithmetic": "fixed"})]:
        tsk_edge.export(model, name, data=X, **options)
    np.testing.assert_allclose(Predictor("model.onnx").predict(X), model.predict(X), atol=1e-4)


def test_wavelengths_are_sorted_and_no_filter_crosses_a_gap(rng):
    stretches = [np.arange(900, 940, 2), np.arange(1100, 1114, 2), np.arange(1300, 1330, 2)]
    parts = [rng.normal(size=(40, len(wavelengths))).cumsum(axis=1) for wavelengths in stretches]
    frame = pd.DataFrame(np.hstack(parts), columns=np.concatenate(stretches)).add_prefix("nm")
    expected = np.hstack([savgol_filter(part, min(11, part.shape[1]), 2, deriv=1) for part in parts])
    shuffled = frame.sample(frac=1, axis=1, random_state=0)
    pipeline = make_pipeline(SavitzkyGolay(deriv=1), tsk_edge.SparseTSKRegressor(max_rules=1, random_state=0))
    np.testing.assert_allclose(pipeline.fit(shuffled, expected[:, 19])[0].transform(shuffled), expected, atol=1e-9)
    tsk_edge.export(pipeline, "pipeline.onnx", data=shuffled)

    train(frame.assign(y=expected[:, 19]), "--spectrum", "snv,derivative")
    in_order = Predictor("model.onnx").predict(frame)
    train(shuffled.assign(y=expected[:, 19]), "--spectrum", "snv,derivative")
    for rows in (frame, shuffled.to_numpy()):
        np.testing.assert_allclose(Predictor("model.onnx").predict(rows), in_order, atol=0.02)
