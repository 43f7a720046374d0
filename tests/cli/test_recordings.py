"""Recordings as people keep them, through the commands."""

import io
import json
import shutil
import tracemalloc
import wave
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from helpers import cli, refusal
from signal_data import gestures, on_a_stream

import tsk_edge
from tsk_edge.cli.training import SignalOptions, Training
from tsk_edge.data import model_rows
from tsk_edge.data.roles import Roles
from tsk_edge.data.table import ReadOptions
from tsk_edge.estimators.cross_validation import splits_of

pytestmark = pytest.mark.xdist_group("recordings")
RATE, WINDOWS = 1000, ["--window", "32", "--statistics", "deviation,crossings"]
QUICKLY = ["--max-rules", "1", "--set", "teacher=None"]


def tones(n_takes=4, n_samples=200):
    """By their label and take. They are 16-bit counts."""
    rng, seconds = np.random.default_rng(0), np.arange(n_samples)[:, None] / RATE
    return {
        (label, take): np.round(3000 * np.sin(2 * np.pi * hertz * seconds + take) + rng.normal(0, 300, seconds.shape))
        for label, hertz in (("high", 200), ("low", 50))
        for take in range(n_takes)
    }


def at(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def write_wav(path, samples, rate=RATE):
    with wave.open(str(at(path)), "wb") as sound:
        sound.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        sound.writeframes(samples.astype("<i2").tobytes())


def write_timed(path, samples, clock="timestamp", step=1, **options):
    pd.DataFrame({clock: step * np.arange(len(samples)), "v": samples[:, 0]}).to_csv(at(path), index=False, **options)


def write_acquisition(path, samples):
    payload = {"interval_ms": 1, "sensors": [{"name": "v", "units": "m/s2"}], "values": samples.tolist()}
    at(path).write_text(json.dumps({"protected": {"ver": "v1"}, "signature": "0", "payload": payload}))


def write_folder(folder="data", **options):
    for (label, take), samples in tones(**options).items():
        write_wav(f"{folder}/{label}/take{take}.wav", samples)


def dataset(*paths, names=None, targets=(), window=32):
    signal = SignalOptions(window, not window, None, None, "deviation,crossings", None, None, None, None, None)
    notes = []
    return Training(Roles(targets), {}, signal, ReadOptions(names=names, note=notes.append)).read(paths), notes


def answers(*arguments, **options):
    return pd.read_csv(io.StringIO(cli("predict", *arguments, **options).stdout))


@pytest.fixture(scope="module")
def tone_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    write_folder(folder / "data")
    cli("train", folder / "data", *WINDOWS, *QUICKLY, "--folds", 2, "-o", folder / "model.pt")
    cli("export", folder / "model.pt", "--data", folder / "data/low", "--data", folder / "data/high/take0.wav")
    return folder


@pytest.fixture
def trained(tone_files, tmp_path):
    shutil.copytree(tone_files, tmp_path, dirs_exist_ok=True)


FORMS = {  # where a recording goes, how it is written, and the rate that it shows
    "wav": ("{}/{}.wav", write_wav, RATE),
    "24 bits": ("{}/{}.WAV", lambda path, x: soundfile.write(at(path), x / 32768, RATE, "PCM_24"), RATE),
    "floats": ("{}/{}.wav", lambda path, x: soundfile.write(at(path), x / 32768, RATE, "FLOAT"), RATE),
    "flac": ("{}/{}.flac", lambda path, x: soundfile.write(at(path), x / 32768, RATE), RATE),
    "no header": ("{}/{}.txt", lambda path, x: np.savetxt(at(path), x), None),
    "seconds": ("{}/{}.csv", lambda path, x: write_timed(path, x, "Time (s)", 1e-3, sep=";", decimal=","), RATE),
    "microseconds": ("{}/{}.csv.gz", lambda path, x: write_timed(path, x, "t_us", 1000), RATE),
    "npy": ("{}/{}.npy", lambda path, x: np.save(at(path), x), None),
    "Edge Impulse CSV": ("training/{}.{}.csv", write_timed, RATE),
    "Edge Impulse JSON": ("training/{}.{}.json", write_acquisition, RATE),
}


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_windows_of_the_samples(form, is_zipped, monkeypatch):
    monkeypatch.setattr("tsk_edge.signals.from_recordings._KEPT_SAMPLES", 700)  # the others are read again
    pattern, write, rate = FORMS[form]
    for (label, take), samples in tones().items():
        write("data/" + pattern.format(label, take), samples)
    at("data/.DS_Store").write_bytes(b"\0")
    data, notes = dataset(shutil.make_archive("packed", "zip", ".", "data") if is_zipped else "data")
    expected = [x[start : start + 32].std() for x in tones().values() for start in range(0, 169, 16)]
    np.testing.assert_allclose(data.X[:, 0], expected)
    assert data.y.tolist() == 44 * ["high"] + 44 * ["low"] and data.front_end.framing.rate == rate
    assert "Ignored 1 file with no data: '.DS_Store'" in notes and not data.left_out_files


def test_an_array_of_recordings_may_be_padded_and_name_its_groups():
    stack = np.array(list(tones().values()))
    stack[0, 100:] = np.nan
    np.savez("all.npz", X=stack, y=np.repeat([7, 3], 4), groups=np.arange(8) % 2, rate=50, feature_names=["v"])
    data, _ = dataset("all.npz")
    assert len(data.y) == 5 + 7 * 11 and data.names[0] == "v deviation" and data.front_end.framing.rate == 50
    assert data.scheme.units[:17].tolist() == 5 * [0] + 11 * [1] + [0] and data.y[[0, -1]].tolist() == [7, 3]


def test_an_export_of_edge_impulse_has_its_own_labels_and_test_set(trained):
    for side, takes in (("training", (0, 1, 2)), ("testing", (3,))):
        files = {f"r{take}{len(label)}.json": (label, x) for (label, take), x in tones().items() if take in takes}
        for name, (_, samples) in files.items():
            write_acquisition(f"export/{side}/{name}", samples)
        entries = [{"path": name, "label": {"type": "label", "label": label}} for name, (label, _) in files.items()]
        at(f"export/{side}/info.labels").write_text(json.dumps({"version": 1, "files": entries}))
    assert dataset("export")[0].y[::11].tolist() == 3 * ["low", "high"]
    quality = json.loads(cli("evaluate", "model.onnx", "export", "--json").stdout)
    assert (quality["rows"], quality["accuracy"]) == (22, 1)


def test_names_give_labels_and_groups():
    for (label, take), samples in tones().items():
        write_wav(f"data/{label}_{'ab'[take % 2]}_{take}.wav", samples)
    write_wav("data/noise.wav", np.ones((99, 1)))
    data, _ = dataset("data", names="{label}_{group}_*")
    assert data.scheme.units[::11].tolist() == 2 * [0, 0, 1, 1] and set(data.y) == {"high", "low"}
    assert list(data.left_out_files.values()) == ["data/noise.wav: its name does not fit '{label}_{group}_*'"]


@pytest.mark.parametrize("has_a_column", [False, True])
def test_no_recording_lies_on_both_sides_of_a_split(has_a_column, rng):
    recordings = tones(3) | {("once", 0): rng.normal(size=(200, 1))}
    for (label, take), samples in recordings.items():
        frame = pd.DataFrame({"v": samples[:, 0]} | ({"kind": label} if has_a_column else {}))
        frame.to_csv(at(f"data/{label}/{take}.csv"), index=False)
    data, notes = dataset("data", targets=["kind"] if has_a_column else ())
    owners, splits = np.repeat(range(7), 11), splits_of(data, None)
    assert len(data.y) == len(owners) and all(set(owners[train]).isdisjoint(owners[test]) for train, test in splits)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(66))
    assert any("only one recording of 'once'" in note for note in notes) and data.omissions["lone_recordings"] == 1


def test_a_clock_in_another_letter_case_still_shows_the_rate():
    for (label, take), samples in tones().items():
        write_timed(f"data/{label}/{take}.csv", samples)
    write_timed("data/low/3.csv", tones()["low", 3], "TIMESTAMP", step=2)
    assert "500 Hz" in dataset("data")[0].left_out_files["data/low/3.csv"]


def test_the_pieces_of_one_recording_stay_together():
    for (label, take), samples in tones().items():
        write_timed(f"data/{label}.{take // 2}.s{take % 2}.csv", samples)
    assert dataset("data")[0].scheme.units[::11].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_damaged_and_mismatched_recordings_are_named_and_counted(trained, rng):
    noise = rng.normal(0, 99, (200, 2))
    write_wav("data/low/stereo.wav", noise)
    write_wav("data/low/faster.wav", noise[:, :1], 2 * RATE)
    write_wav("data/low/short.wav", noise[:9, :1])
    at("data/low/cut.wav").write_bytes(Path("data/low/take0.wav").read_bytes()[:300])
    at("data/low/empty.wav").touch()
    at("data/low/torn.csv").write_text("1\n2\n" * 30 + "x\n" + "3\n" * 9)
    causes = {"stereo": "2 c", "faster": "2000 Hz", "short": "window", "cut": "cut short", "empty": "empty"}
    causes["torn"] = "line 61"
    training = cli("train", "data", *WINDOWS, *QUICKLY, "--folds", 2, "--json")
    measuring, predicting = cli("evaluate", "model.onnx", "data", "--json"), cli("predict", "model.onnx", "data")
    for result in (training, measuring, predicting):
        assert "left out 6 of 14 recordings" in result.stderr
        for name, cause in causes.items():
            assert any(f"data/low/{name}." in line and cause in line for line in result.stderr.splitlines()), name
    assert len(json.loads(training.stdout)["left_out_recordings"]) == 6 and len(predicting.stdout.split()) == 1 + 88
    assert json.loads(measuring.stdout)["left_out_recordings"] == 6
    assert "6 recordings left out" in cli("inspect", "model.pt").stdout

    shutil.copy("data/high/take0.wav", "data/high/take9.wav")  # it would be held out against itself
    assert "has the very samples of data/high/take0.wav" in dataset("data")[0].left_out_files["data/high/take9.wav"]


def test_a_damaged_member_does_not_cost_the_rest_of_its_zip_file(trained):
    with zipfile.ZipFile("all.zip", "w") as archive:
        for path in sorted(Path("data").glob("*/*")):
            archive.write(path)
    content = bytearray(Path("all.zip").read_bytes())
    content[200] ^= 1
    Path("all.zip").write_bytes(content)
    assert list(dataset("all.zip")[0].left_out_files) == ["data/high/take0.wav"]
    Path("all.zip").write_bytes(content[:1000])
    assert "all.zip" in refusal("predict", "model.onnx", "all.zip")


def test_predictions_name_their_files_and_are_those_of_the_samples(trained):
    found, model = answers("model.onnx", "data/low", "data/high/take2.wav"), tsk_edge.load("model.pt")
    own = found[found.file == "data/high/take2.wav"]
    assert own.first_row.tolist() == list(range(1, 170, 16)) and len(found) == 55
    np.testing.assert_allclose(own.probability_low, model.predict_proba(tones()["high", 2])[:, 1], atol=1e-5)
    assert cli("explain", "model.onnx", "data", "--row", 45).stdout.startswith("Window 45: low")
    assert "0 of 88 windows changed" in cli("diff", "model.onnx", "model.onnx", "--data", "data").stdout
    assert "22 windows" in cli("adapt", "model.onnx", "data", "-o", "new.onnx").stdout  # the last take of each


def test_a_table_has_the_rate_of_its_times_and_budgets_reach_the_model():
    parts = [pd.DataFrame({"v": samples[:, 0], "kind": label}) for (label, _), samples in tones().items()]
    pd.concat(parts).assign(time_ms=np.arange(1600) * 4).to_csv("all.csv", index=False)
    options = ["--window", 32, "--statistics", "power", "--bands", 2, "--ram", "2KB", "--folds", 0, *QUICKLY]
    cli("train", "all.csv", "--target", "kind", *options)
    model = tsk_edge.load("model.pt").rule_base_
    assert model.inputs.names == ("v power 0 to 62.5 Hz", "v power 62.5 to 125 Hz") and model.card.max_ram == 2048


def test_export_checks_on_an_even_part_of_very_many_windows(trained, monkeypatch):
    model = tsk_edge.load("model.pt")
    every = model_rows.load_rows("data", model)
    monkeypatch.setattr(model_rows, "_MOST_SAMPLE_BYTES", every.nbytes // 3)
    np.testing.assert_array_equal(model_rows.load_rows("data", model), every[::4])
    said = cli("export", "model.pt", "--data", "data").stderr
    assert f"Checking on {len(every[::4])} of the {len(every)} windows" in said


def test_a_folder_of_tables_is_one_table(wine):
    frame = pd.read_csv("wine.csv")
    frame[:90].to_csv(at("parts/a.csv"), index=False)
    frame[90:].iloc[:, ::-1].to_csv("parts/b.csv", index=False, sep=";")
    pd.testing.assert_frame_equal(answers("wine.onnx", "parts").drop(columns="file"), answers("wine.onnx", "wine.csv"))
    joined, whole = (
        cli("evaluate", "wine.onnx", data, "--target", "cultivar").stdout for data in ("parts", "wine.csv")
    )
    assert joined == whole


def test_memory_follows_the_features_and_not_the_windows():
    write_folder(n_takes=2, n_samples=5000)
    options = ["--window", 1000, "--hop", 1, "--statistics", "deviation", "--folds", 0, *QUICKLY]
    cli("train", "data", *options[:2], *options[4:])  # so that imports do not count
    tracemalloc.start()
    cli("train", "data", *options)
    cli("evaluate", "model.pt", "data")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 16_000 * 1000 * 8


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("train data", "give --window N or --clips"),
        ("train data/low --window 32", "every recording has the label 'low'"),
        ("train data --window 500", "none of the 8 recordings"),
        ("train data --window 32 --rate 50", "1000 Hz, not the 50 Hz of --rate"),
        ("train data --window 32 --names {label}{group}", "some text between"),
        ("train data --window 32 --group take", "--names"),
        ("train data --window 32 --clips", "only one of"),
        ("train data --slices 3", "--slices needs --window or --clips"),
        ("train data --window 32 --bands wide", "octaves, even, a number"),
        ("train data/low/take0.wav data/high/take0.wav --window 32 --statistics rms", "--folds 0"),
        ("train data - --window 32", "standard input"),
        ("predict model.onnx data --events", "--clips"),
        ("evaluate model.onnx data --names {label}", "the model's classes are"),
    ],
)
def test_mistakes_get_one_line(trained, arguments, message):
    assert message in refusal(*arguments.split())


# Clips and events.


@pytest.fixture(scope="module")
def gesture_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gestures")
    for take, (clip, label) in enumerate(zip(*gestures(30), strict=True)):
        pd.DataFrame(clip, columns=["ax", "ay"]).to_csv(at(folder / f"data/{label}/{take}.csv"), index=False)
    at(folder / "data/left/stub.csv").write_text("ax,ay\n1,2\n3,4\n")
    options = ["--clips", "--statistics", "gesture", "--slices", 4, "--folds", 2, *QUICKLY]
    result = cli("train", folder / "data", *options, "-o", folder / "model.pt")
    cli("export", folder / "model.pt", "--data", folder / "data")
    return folder, result


def test_clips_are_measured_by_clip_from_files_and_from_one_table(gesture_files):
    folder, result = gesture_files
    assert "stub.csv: it has only 2 samples" in result.stderr and "(10 clips)" in result.stdout
    clips, labels = gestures(12, seed=1)
    parts = [pd.DataFrame(clip, columns=["ax", "ay"]).assign(take_id=n, kind=labels[n]) for n, clip in enumerate(clips)]
    for n, part in enumerate(parts):
        part[["ay", "ax"]].to_csv(at(f"new/{labels[n]}/{n}.csv"), index=False)
    quality = json.loads(cli("evaluate", folder / "model.onnx", "new", "--json").stdout)
    assert (quality["clips"], quality["accuracy"]) == (12, 1)

    parts[5].loc[7, "ax"] = np.nan
    pd.concat(parts).to_csv("all.csv", index=False)
    result = cli("train", "all.csv", "--target", "kind", "--clips", "--statistics", "gesture", "--folds", 0, *QUICKLY)
    assert f"line {2 + sum(map(len, clips[:5]))}: the clip from here has a missing value" in result.stderr
    found = answers("model.pt", "all.csv", "--flag-bad-rows")
    assert found.last_row.tolist() == np.cumsum(list(map(len, clips))).tolist()
    assert found.prediction.drop(5).tolist() == np.delete(labels, 5).tolist() and "'ax'" in found.problem[5]
    assert json.loads(cli("evaluate", "model.pt", "all.csv", "--flag-bad-rows", "--json").stdout)["clips"] == 11


def test_a_stream_has_one_event_for_each_gesture_and_what_has_none_is_counted(gesture_files, rng, monkeypatch):
    model, (clips, labels) = gesture_files[0] / "model.onnx", gestures(6, seed=2)
    samples, starts = on_a_stream([*clips, rng.normal([0, 1], 1, (400, 2))], [0, 1], 0.005, gap=300)
    frame = pd.DataFrame(np.vstack([samples, clips[0][:60]]), columns=["ax", "ay"])
    frame.assign(n=frame.index + 1).to_csv("stream.csv", index=False)
    result = cli("predict", model, "stream.csv", "--events", "--id", "n")
    found = pd.read_csv(io.StringIO(result.stdout))
    assert found.prediction.tolist() == labels.tolist() and (np.abs(found.first_row - starts[:6]) < 25).all()
    assert "1 loud period" in result.stderr and "between rows" in result.stderr and "1 event that" in result.stderr
    assert found.n.tolist() == found.last_row.tolist()

    # An event is answered some lines after its last one.
    lines = Path("stream.csv").read_text().splitlines(keepends=True)[: starts[2]]
    monkeypatch.setattr("tsk_edge.data.line_batches", lambda *_: ([line] for line in lines))
    pd.testing.assert_frame_equal(answers(model, "-", "--events", "--id", "n", stdin="n"), found[:2])
