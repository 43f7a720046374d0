"""From a table of samples to a stream: the commands, `Predictor.stream`, C's push and the server agree."""

import io
import json
import select
import shutil
import subprocess
from pathlib import Path

import c_programs
import numpy as np
import pandas as pd
import pytest
from helpers import TSK_EDGE, cli, refusal, run, tool
from signal_data import CHANNELS, plant, recordings, spectra

import tsk_edge
from tsk_edge import Predictor, TskEdgeError
from tsk_edge.data.text import lines
from tsk_edge.runtimes.server.answers import answer_records
from tsk_edge.runtimes.server.protocol import answer_tensors, model_metadata

pytestmark = pytest.mark.xdist_group("streams")
DATA, NEW = recordings(), recordings(1, seed=1)
SMALL = ["--model", "htsk", "--set", "epochs=20", "--folds", "0"]
MOTION = ["--target", "activity", "--drop", "take", "--window", "48", "--rate", "32"]
PUSH = """
#include <stdio.h>
#include "model.h"
int main(void) {
    static model_stream_t stream;
    model_input_t sample[MODEL_N_CHANNELS];
    model_output_t out[MODEL_N_OUTPUTS];
    FILE *samples = fopen("samples.bin", "rb");
    while (fread(sample, sizeof sample, 1, samples) == 1) {
        const int index = model_push(&stream, sample, out);
        if (index == MODEL_WAITING) continue;
        const int is_unfamiliar = index < 0 || model_unfamiliar(stream.window);
        printf("%lu,%lu,%.9g,%d\\n", stream.first_row, stream.last_row, out[0], is_unfamiliar);
    }
    return fclose(samples);
}
"""


def train(frame, *options):
    frame.to_csv("data.csv", index=False)
    result = cli("train", "data.csv", *options)
    cli("export", "model.pt")
    return result


def predictions(frame, *options):
    frame.to_csv("new.csv", index=False)
    return pd.read_csv(io.StringIO(cli("predict", "model.onnx", "new.csv", *options).stdout))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("motion")
    DATA.to_csv(folder / "data.csv", index=False)
    cli("train", folder / "data.csv", *MOTION, *SMALL, "-o", folder / "model.pt")
    cli("export", folder / "model.pt")
    return folder


@pytest.fixture
def predictor(trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    return Predictor("model.onnx")


def pushed(predictor, frame):
    stream, rows = predictor.stream(), []
    for number, sample in enumerate(frame.to_dict("records"), 1):
        try:
            if answer := stream.push(sample):
                rows.append([answer.first_row, answer.last_row, answer.probabilities[0], answer.unfamiliar])
        except TskEdgeError:
            rows.append([number, number, np.nan, 1])
    return np.array(rows, float)


@pytest.mark.parametrize("hop", [1, 20, 48, 70])
def test_the_three_streams_agree_through_a_missing_sample_and_a_dead_channel(hop, monkeypatch):
    train(DATA[: 3 * 460], *MOTION, "--hop", hop, "--missing", "-200", "--drop", "subject", *SMALL, "--set", "epochs=3")
    samples = NEW[CHANNELS][:700].copy()
    samples.loc[100, "ay"], samples.loc[230, "ax"], samples.loc[400:530, "hPa"] = np.nan, -200, 10.0
    monkeypatch.setattr(lines, "BATCH_BYTES", 999)
    printed = predictions(samples, "--flag-bad-rows")
    expected = printed[["first_row", "last_row", "probability_rest", "unfamiliar"]].to_numpy()

    runs = [(0, 100), (101, 230), (231, 700)]
    covered = [[start + 1, start + 48] for first, end in runs for start in range(first, end - 47, hop)]
    assert sorted([*covered, [101, 101], [231, 231]], key=lambda rows: rows[1]) == expected[:, :2].tolist()
    is_dead = (printed.first_row > 400) & (printed.last_row <= 531)
    assert is_dead.any() and printed.unfamiliar[is_dead].all() and not printed.unfamiliar.all()

    precision = tsk_edge.export("model.pt", "model.c").precision
    samples.to_numpy(precision.input).tofile("samples.bin")
    Path("main.c").write_text(PUSH)
    run(tool("gcc"), *c_programs.STRICT, *c_programs.TARGETS["host"][1], "main.c", "model.c", "-lm")
    in_c = np.loadtxt(io.StringIO(run("./a.out")), delimiter=",")
    for found in (pushed(Predictor("model.onnx"), samples), in_c):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


def test_a_dead_channel_is_flagged_although_its_features_look_usual():
    train(DATA, *MOTION, "--statistics", "mean", *SMALL)
    window = NEW[CHANNELS][:48]
    for model in (Predictor("model.onnx"), tsk_edge.load("model.pt")):
        assert model.unfamiliar([window, window.assign(hPa=window.hPa.mean())]).tolist() == [False, True]


def test_what_cannot_be_answered_is_named(predictor):
    NEW[:47].to_csv("short.csv", index=False)
    for command in ("predict", "explain"):
        assert "shorter than a window, with 47 samples" in refusal(command, "model.onnx", "short.csv")
    assert "no whole window" in refusal("evaluate", "model.onnx", "short.csv")
    NEW.mask(NEW.index.to_series() == 60).assign(subject=0).to_csv("hole.csv", index=False)
    assert "line 62, column 'ax': the value is missing" in refusal("predict", "model.onnx", "hole.csv")
    windows = np.ones((3, 48, 3))
    windows[2, 5, 1] = np.nan
    for X, message in (
        (windows, "window 2, sample 5, column 'ay': the value is missing"),
        (windows[:, :40], "windows of 48 samples x 3 channels"),
        (NEW[:9], "a window needs 48 samples"),
    ):
        with pytest.raises(TskEdgeError, match=message):
            predictor.predict(X)


def test_each_window_of_a_pipe_is_answered_as_it_completes(predictor):
    header, *rows = NEW[:96].to_csv(index=False).encode().splitlines(keepends=True)
    command = [*TSK_EDGE, "predict", "model.onnx", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for chunk, answer in (([header, *rows[:48]], b"1,48,rest"), (rows[48:72], b"25,72,rest")):
            process.stdin.write(b"".join(chunk))
            assert select.select([process.stdout], [], [], 60)[0], "the answer waits for more input"
            assert process.stdout.read(4096).splitlines()[-1].startswith(answer)
        process.stdin.close()
    assert process.returncode == 0


def test_evaluate_and_predict_cut_as_training_did(predictor):
    back_to_back = NEW[NEW.activity == "run"]
    back_to_back.to_csv("new.csv", index=False)
    quality = json.loads(cli("evaluate", "model.onnx", "new.csv", "--json").stdout)
    assert (quality["rows"], quality["accuracy"]) == (2 * 8, 1)
    assert len(predictions(back_to_back)) == len(predictor.predict(back_to_back)) == 16
    assert len(predictions(back_to_back, "--drop", "take", "--drop", "subject")) == 18
    assert predictions(back_to_back, "--group", "take").first_row[7:10].tolist() == [169, 231, 255]
    assert "no window 17" in refusal("explain", "model.onnx", "new.csv", "--row", 17, "--group", "take")
    assert "Window 2: run" in cli("explain", "model.onnx", "new.csv", "--row", 2).stdout
    shown = cli("inspect", "model.onnx", "--data", "data.csv", "--html", "report.html").stdout
    assert "windows of 48 samples, one every 24, of 3 channels: ax, ay, hPa" in shown
    assert "rows/s" in cli("bench", "model.onnx", "--seconds", 0.02).stdout


@pytest.mark.parametrize("as_dates", [False, True])
def test_no_window_spans_a_gap_in_time(as_dates):
    frame = DATA.drop(columns=["subject", "take"])[:690]
    seconds = (np.arange(690) + 40 * (np.arange(690) >= 100)) / 32
    frame["time"] = pd.Timestamp("2031-02-03") + pd.to_timedelta(seconds, "s") if as_dates else seconds
    notes = train(frame, "--target", "activity", "--window", 48, *SMALL).stderr
    assert "the 1 gap in column 'time'" in notes and f"into {3 + 4 + 8 + 8} windows" in notes
    assert predictions(frame).first_row[:5].tolist() == [1, 25, 49, 101, 125]


def test_clocks_that_leave_no_window_are_named_and_a_missing_time_hides_no_gap():
    frame, options = DATA.drop(columns=["subject", "take"])[:690], ["--target", "activity", "--window", 48, *SMALL]
    frame.assign(time=np.arange(690) // 20 * 0.625 + np.arange(690) % 20 * 1e-4).to_csv("packets.csv", index=False)
    assert "stamped in packets" in refusal("train", "packets.csv", *options)
    assert "into 24 windows" in cli("train", "packets.csv", *options, "--drop", "time").stderr

    seconds = (np.arange(690) + 40 * (np.arange(690) >= 100)) / 32
    train(frame.assign(time=seconds), *options)
    with_a_hole = frame.assign(time=np.where(np.arange(690) == 100, np.nan, seconds))
    assert predictions(with_a_hole).first_row[:4].tolist() == [1, 25, 49, 102]
    frame.assign(time=1000 * seconds).to_csv("new.csv", index=False)
    assert "samples are 31.25 apart, not 0.03125" in refusal("predict", "model.onnx", "new.csv")
    frame.assign(time=seconds / 86400).to_csv("new.csv", index=False)
    assert "in the same units" in refusal("predict", "model.onnx", "new.csv")


def test_sources_whose_rows_are_mixed_are_noticed():
    frame = plant().assign(unit=["A", "B"] * 250)
    assert "'unit' tells sources apart" in train(frame, "--target", "purity", "--lags", 3, *SMALL).stderr
    frame.rename(columns={"unit": "side"}).to_csv("data.csv", index=False)
    assert "'side' changes on most rows; give --group" in refusal(
        "train", "data.csv", "--target", "purity", "--lags", 3
    )
    assert (
        "tells sources apart"
        in cli("train", "data.csv", "--target", "purity", "--lags", 3, "--group", "side", *SMALL).stderr
    )


def test_overlap_does_not_flatter_a_model_of_noise():
    """Neighbouring windows share their noise and their label, so random folds would find a signal."""
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.standard_normal((3000, 8)))
        .add_prefix("c")
        .assign(y=rng.permutation(np.arange(30) % 2).repeat(100))
    )
    options = ["--target", "y", "--window", 60, "--hop", 2, "--max-rules", 1, "--json"]
    report = json.loads(train(frame, *options).stdout)
    assert report["held_out"] == "blocks" and not report["quality"]["beats_guessing"]
    assert "windows that overlap" in refusal("train", "data.csv", *options, "--independent")


def test_lags_learn_from_sparse_laboratory_values_and_are_judged_on_later_periods():
    data = plant(900)
    sparse = data.assign(purity=data.purity.where(data.index % 4 == 0))
    report = json.loads(train(sparse, "--target", "purity", "--lags", 4, "--max-rules", 1, "--json").stdout)
    assert (report["held_out"], report["rows"], report["features"]) == ("periods", 224, 10)
    found = predictions(data, "--interval", 0.9).set_index("last_row")
    np.testing.assert_allclose(found.prediction, data.purity[4:], atol=0.1)
    stream = Predictor("model.onnx").stream()
    *waiting, answer = map(stream.push, data[["flow", "heat"]][:5].to_numpy())
    assert waiting == [None] * 4 and [answer.prediction, *answer.interval] == pytest.approx(found.iloc[0, 1:4].tolist())


def test_a_spectrum_is_the_columns_that_are_named_alike():
    X, y = spectra()
    frame = X.add_prefix("nm").assign(fat=y, weight=y * 2)
    result = train(
        frame, "--target", "fat", "--spectrum", "SNV, derivative:7", "--max-rules", 1, "--folds", 3, "--json"
    )
    assert "Left out 'weight' (not part of the spectrum)" in result.stderr
    assert json.loads(result.stdout)["quality"]["r2"] > 0.98 and "d1(snv(nm9" in str(Predictor("model.onnx").rules())
    np.testing.assert_allclose(predictions(frame * 3 + 1).prediction, predictions(frame).prediction, atol=1e-3)


def test_the_server_takes_whole_windows(predictor):
    windows = [NEW[CHANNELS][start : start + 48] for start in (0, 240)]
    records = [window.to_dict("list") for window in windows]
    answers = json.loads(answer_records(predictor, json.dumps(records).encode()).body)
    assert [answer["prediction"] for answer in answers] == ["rest", "run"]
    assert model_metadata("m", predictor)["inputs"][0]["shape"] == [-1, 48, 3]
    for data in (np.array(windows).tolist(), np.ravel(windows).tolist()):
        request = {"inputs": [{"name": "X", "shape": [2, 48, 3], "datatype": "FP32", "data": data}]}
        assert json.loads(answer_tensors("m", predictor, json.dumps(request).encode(), None).body)["outputs"][0][
            "data"
        ] == [0, 1]
    for record, message in (
        (NEW[CHANNELS].iloc[0].to_dict(), "window 1: the model takes whole windows"),
        (records[0] | {"ay": [None] * 48}, "window 1, sample 0, column 'ay': the value is missing"),
        (records[0] | {"ay": ["high"] * 48}, "window 1, sample 0, column 'ay': 'high' is not a number"),
    ):
        with pytest.raises(TskEdgeError, match=message):
            answer_records(predictor, json.dumps([records[0], record]).encode())


@pytest.mark.parametrize(
    "options, message",
    [
        ("--window 8 --lags 2", "only one of"),
        ("--hop 4", "--hop needs --window"),
        ("--window 8 --impute median", "not for signals"),
        ("--window 8 --rate nan", "rate must be"),
        ("--window 500", "no whole window"),
        ("--spectrum snv,derivativ", "did you mean 'derivative'"),
    ],
)
def test_mistakes_get_one_line(options, message):
    NEW.to_csv("data.csv", index=False)
    assert message in refusal("train", "data.csv", "--target", "activity", *options.split())
