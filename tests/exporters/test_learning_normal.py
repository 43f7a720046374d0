"""A detector in C learns what is normal for one machine, as `adapt --forget` does in NumPy."""

from pathlib import Path

import numpy as np
import pytest
from c_programs import SANITIZED, STRICT
from helpers import cli, refusal, run, tool
from microcontrollers import c_numbers, on_an_uno, printed_on
from random_models import random_detector, rows_in_modes
from signal_data import gestures
from test_detectors import ARITHMETICS, by_hand, code_of, of_signals, shaking

import tsk_edge
from tsk_edge import TSKAnomalyDetector
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.departures import Departures
from tsk_edge.rulebase.observing import BINS_IN_A_UNIT
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.signals import Clips, Windows

# The state is saved, wiped and restored half way, as over a loss of power.
LEARNING = """
#include "model.c"
#include <stdio.h>
#include <string.h>
int main(void) {
    static model_input_t x[WIDTH];
    static model_state_t state, saved;
    FILE *rows = fopen("rows.bin", "rb");
    for (long n = 0; fread(x, sizeof x, 1, rows) == 1; n++) {
        model_output_t score;
        model_why_t why;
        if (n == N_LEARNT / 2) {
            memcpy(&saved, &state, sizeof state);
            model_forget(&state);
            if (model_watch(&state) != 0) return 1;
            memcpy(&state, &saved, sizeof state);
        }
        if (n < N_LEARNT) {
            model_learn(&state, x);
            continue;
        }
        const int n_modes = model_watch(&state), verdict = model_predict_learnt(&state, x, &score);
        if (n_modes && model_learn(&state, x) != -1) return 2;
        model_why_learnt(&state, x, &why);
        const int blamed = why.n_reasons ? why.reasons[0].feature : -1;
        printf("%d %d %.9g %d %d\\n", n_modes, verdict, (double)score, blamed, (int)sizeof state);
    }
    return fclose(rows);
}
"""
STREAMING = """
#include "model.c"
#include <stdio.h>
int main(void) {
    static model_input_t x[MODEL_N_CHANNELS];
    static model_state_t state;
    static STATE whole;
    FILE *rows = fopen("rows.bin", "rb");
    (STREAM).state = &state;
    for (long n = 0; fread(x, sizeof x, 1, rows) == 1;) {
        model_output_t score;
        int flag = 0;
        const int verdict = PUSH(&whole, x, &score, &flag);
        if (verdict < -1) continue;
        printf("%d %.9g %d\\n", verdict, (double)score, (STREAM).alarm.is_on);
        if (++n == N_LEARNT) model_watch(&state);
    }
    return fclose(rows);
}
"""
ON_A_BOARD = """
static const model_input_t rows[] ROM = {ROWS};
int main(void) {
    static model_state_t state;
    model_input_t x[MODEL_N_FEATURES];
    begin();
    for (size_t n = 0; n < sizeof rows / sizeof x; n++) {
        model_output_t score;
        COPY(x, rows + n * MODEL_N_FEATURES, sizeof x);
        if (n == 200) model_watch(&state);
        if (model_learn(&state, x) < 0 && model_predict_learnt(&state, x, &score) >= 0) print(&score, sizeof score);
    }
    end();
    return 0;
}
"""


def printed(program, code, X, **macros):
    (code.units.integers(X) if code.interface.is_fixed else X.astype(np.float32)).tofile("rows.bin")
    Path("main.c").write_text("".join(f"#define {name} {text}\n" for name, text in macros.items()) + program)
    run(tool("gcc"), *STRICT, *SANITIZED, "main.c", "-lm", "-o", "main")
    return np.array([line.split() for line in run("./main").splitlines()], float).T


def after_learning(code, learnt, X):
    """The count of modes, and for each row its verdict, its score and the first of its reasons."""
    n_modes, verdicts, scores, blamed, sizes = printed(
        LEARNING, code, np.concatenate([learnt, X]), WIDTH=X[0].size, N_LEARNT=len(learnt)
    )
    assert sizes[0] <= code.state_bytes
    return n_modes[0], verdicts, scores * code.output_units.steps[0], blamed


def pump(n_rows, seed, shift=0.0):
    """Speed, current and temperature, idling and loaded. Another unit runs faster and warmer."""
    rng = np.random.default_rng(seed)
    speed = rng.choice([600, 1500], n_rows) + 150 * shift + rng.normal(0, 20, n_rows)
    return np.c_[speed, speed / 300 + rng.normal(0, 0.05, n_rows), rng.normal(40 + 9 * shift, 1, n_rows)]


@pytest.fixture(scope="module")
def factory():
    return TSKAnomalyDetector(random_state=0).fit(pump(600, 0)).rule_base_.in_float32()


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_another_unit_learns_its_own_normal(factory, arithmetic):
    own, later = pump(600, 1, shift=1), pump(1000, 2, shift=1)
    X = np.vstack([later, later[:100] + np.array([0, 0.6, 0]), pump(100, 3)])
    n_modes, verdicts, scores, blamed = after_learning(code_of(factory, arithmetic, learn=True), own, X)
    assert factory.unfamiliar(later).all() and verdicts[:1000].mean() < 0.02 and verdicts[1000:].all()
    renewed = factory.adapted(own, forget=True)
    assert n_modes == renewed.n_rules == 2
    np.testing.assert_allclose(scores, renewed.raw_novelty(X), rtol=0.03, atol=0.05)  # whose centres are on a grid
    assert (blamed == Departures.of(renewed.modes, renewed.unclipped(X)).blame.argmax(axis=1))[1000:1100].all()


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_until_it_has_learnt_enough_the_exported_modes_judge(factory, arithmetic):
    X = np.vstack([pump(20, 1), pump(20, 1, shift=1)])
    n_modes, _, scores, _ = after_learning(code_of(factory, arithmetic, learn=True), X[-2:], X[:1])
    assert n_modes == 0 and scores == pytest.approx(factory.raw_novelty(X[:1]), abs=0.01)


def test_fixed_point_learns_far_from_the_factory_but_no_feature_that_has_stopped(factory):
    code = code_of(factory, "fixed", learn=True)
    far, beyond = (pump(800, 1) + np.array([0, 0, degrees]) for degrees in (150, 1500))
    n_modes, verdicts, _, _ = after_learning(code, far[:600], np.vstack([far[600:], far[:9] + np.array([0, 0, 9])]))
    assert n_modes == 2 and verdicts[:200].mean() < 0.03 and verdicts[200:].all()
    n_modes, verdicts, _, _ = after_learning(code, beyond[:600], beyond[600:])
    assert n_modes == 0 and verdicts.all()


@pytest.mark.parametrize("seed", range(20, 24))
def test_no_integer_overflows_whatever_is_learnt(seed):
    detector, rng = simplify(random_detector(seed, wild=seed % 2, kind="table")), np.random.default_rng(seed)
    code, X = code_of(detector, "fixed", learn=True), rows_in_modes(detector, 600)
    far = code.units.offsets + code.units.steps * rng.choice([-1, 1], X.shape) * 2 ** rng.uniform(8, 31, X.shape)
    X = np.where((rng.random(X.shape) < rng.random((600, 1)) ** 3) & detector.inputs.holds_numbers, far, X)
    _, verdicts, scores, _ = after_learning(code, X[:400], X[400:])
    assert (verdicts == (scores > 1)).all()


@pytest.mark.slow
def test_microcontrollers_learn_the_same_integers(factory):
    rows = code_of(factory, "fixed", learn=True).units.integers(np.vstack([pump(220, 1, shift=1), pump(10, 2)]))
    program = ON_A_BOARD.replace("ROWS", c_numbers(rows))
    on_the_host, *on_boards = (printed_on(core, program) for core in ("x86-64", "cortex-m0+", "atmega328p"))
    assert len(on_the_host) == 4 * 30 and on_boards == [on_the_host] * 2


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("form", ["push", "spread"])
def test_a_stream_learns_and_then_watches_but_takes_no_dead_channel_for_normal(form, arithmetic):
    cutter = Windows(32, 32, 100, ["mean", "deviation", "power"], bands=3)
    detector = of_signals(cutter, shaking(6400).reshape(-1, 32, 2))
    windows = 1.5 * shaking(32 * 421, seed=1).reshape(-1, 32, 2)
    windows[100:140, :, 1] = windows[410:412, :, 1] = 14
    windows[400:404, :, 0] += 9 * np.sin(np.arange(32))
    macros = {"STATE": "model_stream_t", "STREAM": "whole", "PUSH": "model_push_flagged"}
    if form == "spread":
        macros = {"STATE": "model_spread_t", "STREAM": "whole.stream", "PUSH": "model_push_spread"}
    code = code_of(detector, arithmetic, learn=True)
    verdicts, scores, alarms = printed(STREAMING, code, windows.reshape(-1, 2), N_LEARNT=300, **macros)[:, :420]
    assert np.flatnonzero(verdicts[:300]).tolist() == list(range(100, 140)) and not scores[:100].any()
    assert verdicts[300:400].mean() < 0.04 and verdicts[[400, 403, 410]].all() and alarms[403]
    expected = detector.adapted(windows[:300], forget=True).raw_novelty(windows[300:400])
    ratios = scores[300:400] * code.output_units.steps[0] / expected
    np.testing.assert_allclose(ratios, np.median(ratios), rtol=0.02)
    assert abs(np.median(ratios) - 1) < 1 / BINS_IN_A_UNIT  # rounding may move the limit to the next bin


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("kind", ["table", "windows", "lags", "clips"])
def test_export_checks_code_that_can_learn(kind, arithmetic):
    detector = of_signals(Clips(50, "gesture"), gestures(12)[0]) if kind == "clips" else random_detector(3, kind=kind)
    detector.save("model.pt")
    cli("export", "model.pt", "--format", "c", "--arithmetic", arithmetic, "--learn", "--self-test")
    run(tool("gcc"), *STRICT, "-c", "model.c")
    assert "int model_watch(" in Path("model.h").read_text()


def test_only_a_detector_learns_in_fixed_point():
    tsk_edge.AYATSKRegressor(epochs=1).fit(pump(40, 0), np.arange(40)).save("model.pt")
    assert "float C can" in refusal("export", "model.pt", "--format", "c", "--arithmetic", "fixed", "--learn")


@pytest.mark.slow
def test_the_sketch_learns_and_then_watches():
    detector = by_hand(Inputs(2, np.zeros(2), np.ones(2)), [[0.2, 0.1]], 0.1)  # the sketch reads 0.5 for both
    tsk_edge.export(detector, "watch", format="arduino", arithmetic="fixed", learn=True)
    [sketch] = Path("watch").rglob("*.ino")
    sketch.write_text(sketch.read_text().replace("n_to_learn = 500", "n_to_learn = 6").replace("delay(1000)", ""))
    lines = on_an_uno(Path("watch").resolve(), n_lines=8)[0]
    assert lines == ["self-test passed", *5 * ["learning"], "watching", "normal, score 0.000"]
