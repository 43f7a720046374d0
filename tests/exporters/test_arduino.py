"""Arduino libraries, built with Arduino's own tools and run on an emulated Uno; offsets; the self-test."""

import json
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal, tool
from microcontrollers import ATMEGA, answers_on, on_an_uno
from signal_data import CHANNELS, recordings
from signal_zoo import motion
from sklearn.pipeline import make_pipeline
from zoo import fitted, synthetic

import tsk_edge
from tsk_edge import HTSKClassifier, HTSKRegressor
from tsk_edge.signals import Lags, Windows


def example_row(library):
    return np.array(
        re.findall(r"x\[\d+\] = ([-\d.e+]+)f?;", (library / "examples/Predict/Predict.ino").read_text()), float
    )


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
@pytest.mark.slow
def test_the_archive_installs_and_its_example_runs(wine, arithmetic):
    options = ["--format", "arduino", "--arithmetic", arithmetic, "--json"]
    report = json.loads(cli("export", "wine.pt", *options).stdout)
    zipfile.ZipFile("wine.zip").extractall("libraries")
    library = Path("libraries/wine").resolve()
    lines, flash, ram = on_an_uno(library)
    row = report["input_offsets"] + example_row(library) * report["input_steps"]
    assert lines == ["self-test passed", wine[0].predict(pd.DataFrame([row], columns=wine[1].columns))[0]]
    assert flash <= report["flash_bytes"] + 2000 and ram < 300  # Serial and the sketch take these


@pytest.mark.slow
def test_a_stream_answers_on_an_uno():
    pipeline = motion(max_features=3)[0]
    report = tsk_edge.export(pipeline, "motion", format="arduino", arithmetic="fixed")
    lines, _, ram = on_an_uno(Path("motion").resolve())
    window = np.tile(report.input_offsets + example_row(Path("motion")) * report.input_steps, (1, 64, 1))
    assert lines == ["self-test passed", f"{pipeline.predict(window)[0]} (unfamiliar)"]  # its samples stand still
    assert report.spread_state_bytes <= ram < report.spread_state_bytes + 250


@pytest.mark.slow
def test_any_name_stays_text_in_the_sketch():
    names = ['"); int x; ("', "*/ #error /*", "a\nb\\"]
    X, target, _ = synthetic(40, 3)
    model = HTSKRegressor(epochs=2).fit(pd.DataFrame(X, columns=names), pd.DataFrame({names[0]: target, "%s": -target}))
    tsk_edge.export(model, "odd", format="arduino")
    [_, line], *_ = on_an_uno(Path("odd").resolve())
    expected = model.predict(pd.DataFrame([example_row(Path("odd"))], columns=names))[0]
    found = re.fullmatch(re.escape(names[0]) + r" = (\S+), %s = (\S+)", line).groups()
    np.testing.assert_allclose(np.array(found, float), expected, atol=1e-3)


def test_only_a_library_of_its_own_is_replaced(wine):
    for output in ("wine.zip", "folder"):
        for _ in range(2):
            cli("export", "wine.pt", "--format", "arduino", "-o", output)
    sketch = Path("folder/examples/Predict/Predict.ino")
    sketch.write_text(sketch.read_text().replace("x[0] =", "x[0] = analogRead(0) +"))
    assert "was edited" in refusal("export", "wine.pt", "--format", "arduino", "-o", "folder")
    assert "Arduino has a math.h" in refusal("export", "wine.pt", "-o", "math.zip")
    sketch.write_text("// mine\n")
    zipfile.ZipFile("photos.zip", "w").close()
    for output in ("folder", "photos.zip"):
        assert "exists and is not" in refusal("export", "wine.pt", "--format", "arduino", "-o", output)
    assert "must end in .zip" in refusal("export", "wine.pt", "--format", "arduino", "-o", "wine.ino")


def barometer():
    X, _, y = synthetic(80, 2)
    X[:, 1] = 101_200 + 150 * (X[:, 1] - X[:, 1].min()) / np.ptp(X[:, 1])
    return X, y


def test_a_barometer_needs_no_double_and_a_forgotten_offset_gets_no_answer():
    X, y = barometer()
    X[::9, 1] = -999.9
    pd.DataFrame({"a": X[:, 0], "Pa": X[:, 1], "y": y}).to_csv("data.csv", index=False)
    cli(
        "train", "data.csv", "--target", "y", "--missing", -999.9, "--impute", "median", "--model", "htsk", "--folds", 0
    )
    assert "float64 input" in cli("export", "model.pt").stdout
    assert "less its offset" in cli("export", "model.pt", "--format", "c").stdout
    header = Path("model.h").read_text()
    assert "double" not in header and '/* "Pa" */ 101300.0' in header
    answers = answers_on("atmega328p", np.vstack([X - [0, 101_300], X[1]]).astype(np.float32), "float32")
    np.testing.assert_allclose(answers.outputs[:-1], tsk_edge.load("model.pt").predict_proba(X), atol=1e-4)
    assert answers.indices[-1] == -1


@pytest.mark.parametrize("cutter", [Windows(16, statistics=["mean", "deviation", "maximum"]), Lags(2)], ids=repr)
def test_a_barometer_among_the_channels(cutter):
    data = recordings(2, 60).assign(hPa=lambda data: 101_325 + 9 * data.hPa)
    cut = cutter.cut(data[CHANNELS], data.activity)
    pipeline = make_pipeline(cutter, HTSKClassifier(epochs=20, random_state=0)).fit(cut.X, cut.y)
    report = tsk_edge.export(pipeline, "model.c")
    assert report.precision.input == "float32" and report.input_offsets == [0, 0, 101_410]
    answers = answers_on("atmega328p", (cut.X[:4] - report.input_offsets).astype(np.float32), "float32")
    np.testing.assert_allclose(answers.outputs, pipeline.predict_proba(cut.X[:4]), atol=1e-4)


def test_constants_past_an_avrs_reach_do_not_compile():
    model = fitted("htsk-classifier-d1500")[0]
    assert tsk_edge.export(model, "model.c", arithmetic="fixed", min_agreement=0).avr_flash_bytes is None
    done = subprocess.run([tool("avr-gcc"), "-mmcu=atmega2560", "-c", "model.c"], capture_output=True, text=True)
    assert done.returncode and "more constants than an AVR can read" in done.stderr


def test_code_that_needs_a_wide_double_does_not_compile_without_one():
    fitted("htsk-regressor-time")[0].save("model.pt")
    assert "it does not compile" in cli("export", "model.pt", "--format", "c").stdout
    done = subprocess.run([tool("avr-gcc"), *ATMEGA, "-c", "model.c"], capture_output=True, text=True)
    assert done.returncode and "needs a double of 8 bytes" in done.stderr


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
@pytest.mark.parametrize("case", ["sparse-classifier-wine", "ayatsk-regressor-wine"])
def test_the_self_test_notices_one_wrong_weight(case, arithmetic):
    model, X, _ = fitted(case)
    precision = tsk_edge.export(model, "model.c", arithmetic=arithmetic, self_test=True).precision
    row = X[:1].astype(precision.input)
    assert answers_on("x86-64", row).self_test == 0
    source = Path("model.c").read_text()
    Path("model.c").write_text(re.sub(r"(?s)( weights\[.*?\*/\s+{*)[^,}]+", r"\g<1>7", source, count=1))
    assert answers_on("x86-64", row).self_test > 0
