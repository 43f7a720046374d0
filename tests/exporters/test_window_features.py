"""C gives each feature of a window as NumPy does, which tests/signals holds to SciPy and librosa."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from c_programs import SANITIZED, STRICT
from helpers import run, tool
from random_models import reading_all, write

from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import Precision
from tsk_edge.rulebase.front_end.windows import STATISTICS
from tsk_edge.signals import Windows

ALL, RATE = list(STATISTICS), 8000
# The parameters of Windows, any changes to its step, and the function that must find the spectrum.
CASES = {
    "radix 4": ({"length": 128, "statistics": ALL}, {}, "join_"),
    "radix 2 first": ({"length": 1024, "statistics": ALL, "bands": 24}, {}, "join_"),
    "padded and mirrored": ({"length": 203, "hop": 203, "statistics": ALL}, {}, "join_"),
    "segments": ({"length": 1280, "segment": 256, "statistics": ALL}, {}, "join_"),
    "tiny": ({"length": 4, "statistics": ["power", "peak", "step"]}, {}, "find_bin"),
    "one bin": ({"length": 256, "statistics": ["power"], "bands": [990, 1010]}, {}, "find_bin"),
    "no power of two": ({"length": 50, "statistics": ["power"], "bands": [0, 900, 2000]}, {"n_fft": 50}, "find_bin"),
    "odd": ({"length": 99, "segment": 45, "statistics": ["power"], "bands": [0, 900, 2000]}, {"n_fft": 45}, "find_bin"),
}
MAIN = """#include <stdio.h>
#include "model.c"
int main(void) {
    static model_input_t x[MODEL_N_FEATURES];
    FEATURE z[N_FEATURES];
    while (fread(x, sizeof x, 1, stdin) && read_features(x, z, 32767))
        for (int i = 0; i < N_FEATURES; i++) printf("%.9g ", (double)z[i]);
}"""


def windows(length, rng):
    """In counts: a tone in noise of any colour, from quiet to loud, with a level of its own in each channel."""
    shape = 60, length, 2
    tones = np.sin(rng.uniform(0, np.pi, (60, 1, 2)) * np.arange(length)[:, None] + 1)
    white = rng.standard_normal(shape)
    noise = white + rng.uniform(-0.8, 0.8, (60, 1, 2)) * np.roll(white, 1, axis=1)
    X = (rng.uniform(0, 3, (60, 1, 2)) * tones + noise) * 10 ** rng.uniform(1, 3.4, (60, 1, 1))
    return (X + np.array([0, 5000])).round()


def scaled_features(code, rows):
    write(code)
    Path("main.c").write_text(MAIN.replace("FEATURE z", "int16_t z" if code.interface.is_fixed else "real z"))
    run(tool("gcc"), *STRICT, *SANITIZED, "main.c", "-lm")
    rows.astype(code.precision.input).tofile("rows.bin")
    with open("rows.bin") as file:
        z = np.array(run("./a.out", stdin=file).split(), float).reshape(len(rows), -1)
    return z / 8192 + 0.5 if code.interface.is_fixed else z


def model_of(case, rng):
    parameters, changes, function = CASES[case]
    X = windows(parameters["length"], rng)
    front_end = Windows(rate=RATE, **parameters).fit(X).front_end_
    return reading_all(replace(front_end, steps=(replace(front_end.steps[0], **changes),)), X), X, function


@pytest.mark.parametrize("case", CASES)
def test_in_float(case, rng):
    model, X, function = model_of(case, rng)
    X[0] = 7
    code = build_c(model, Precision(*["float32"] * 4), "model", Extras(), np.zeros(2))
    assert function in code.source
    np.testing.assert_allclose(scaled_features(code, X), model.inputs.transform(model.columns_of(X)), atol=2e-5)


@pytest.mark.parametrize("case", CASES)
def test_in_fixed_point(case, rng):
    """The last rows are for the sanitizers too: all of 16 bits at each frequency, steps, spikes, and no movement."""
    model, X, function = model_of(case, rng)
    code, t = build_fixed(model, "model", Extras()), np.arange(X.shape[1])
    assert function in code.source and (code.units.steps == 1).all()
    shapes = [t // run % 2 for run in (1, 2, 3, 4, 8, len(t) // 2)] + [t == 0, t == len(t) // 2, t != 1, t < 0]
    extreme = np.where(shapes, 32767, -32767)[..., None] * np.array([1, -1])
    found = scaled_features(code, np.vstack([X, extreme]))
    errors = np.abs(found[: len(X)] - model.inputs.transform(model.columns_of(X)))
    assert errors.max() < 0.01 and errors.mean() < 3e-4
    is_power = np.isin(model.front_end.window.statistics, [STATISTICS.index(name) for name in ("power", "mel")])
    exact = model.columns_of(extreme)[:, is_power]
    decibels = (model.inputs.low + found[len(X) :] / model.inputs.scale)[:, is_power]
    is_strong = exact > np.maximum(exact.max(axis=1, keepdims=True) - 20, 60)
    assert is_strong.any() and np.abs(decibels - exact)[is_strong].max() < 0.1
