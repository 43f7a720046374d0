"""Anomaly detectors in C: their scores, reasons, alarms and streams, held to NumPy."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from c_programs import SANITIZED, STRICT
from helpers import ROOT, cli, refusal, run, tool
from microcontrollers import answers_on, linked, on_an_uno
from random_models import random_detector, rows_in_modes, write
from signal_data import gestures, on_a_stream, spectra
from sklearn.pipeline import make_pipeline

import tsk_edge
from tsk_edge import TSKAnomalyDetector
from tsk_edge.exporters.c.arduino import example_flash
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import Precision
from tsk_edge.registry import DETECTOR
from tsk_edge.rulebase import Card, Inputs, RuleBase
from tsk_edge.rulebase.arrays import clip_array
from tsk_edge.rulebase.departures import Departures
from tsk_edge.rulebase.familiarity import NOVELTY_REACH, Familiarity
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.rulebase.whitening import Links
from tsk_edge.runtimes.probes import raw_rows
from tsk_edge.signals import SNV, Clips, Lags, Windows

ARITHMETICS = ["float", "fixed"]
READING = """
#include "model.c"
#include <stdio.h>
static void print_why(const model_why_t *why) {
    printf(" %d %d %d %d", why->rule, why->dead_channel, why->blank_column, why->n_reasons);
    for (int n = 0; n < 3; n++) {
        const model_reason_t *r = why->reasons + n;
        if (n >= why->n_reasons) printf(" -1 0 0 0 0");
        else printf(" %d %d %.9g %.9g %.9g", r->feature, EXPONENT, (double)r->value, (double)r->low, (double)r->high);
    }
    puts("");
}
int main(void) {
    static model_input_t x[WIDTH];
    static STATE state;
    FILE *rows = fopen("rows.bin", "rb");
    while (fread(x, sizeof x, 1, rows) == 1) {
        model_output_t score;
        model_why_t why;
        int flag = 0;
        const int index = ANSWER;
        if (index < -1) continue;
        printf("%d %.9g %d %d", index, (double)score, flag, ALARM);
        if ((model_why(ROW, &why) < 0) != (index < 0)) return 1;
        print_why(&why);
    }
    return fclose(rows);
}
"""
FORMS = {  # the state, the answer, the alarm and the row
    "rows": ("model_alarm_t", "model_predict_flagged(x, &score, &flag)", "model_alarm(&state, index)", "x"),
    "push": ("model_stream_t", "model_push_flagged(&state, x, &score, &flag)", "state.alarm.is_on", "state.window"),
    "spread": (
        "model_spread_t",
        "model_push_spread(&state, x, &score, &flag)",
        "state.stream.alarm.is_on",
        "state.stream.window",
    ),
    "events": ("model_stream_t", "model_push_flagged(&state, x, &score, &flag)", "state.alarm.is_on", "&state.clip"),
}


def code_of(detector, arithmetic, learn=False):
    if arithmetic == "fixed":
        return write(build_fixed(detector, "model", Extras(learn=learn), may_unroll=True))
    precision, offsets = Precision(*["float32"] * 4), np.zeros(detector.raw_inputs.n_columns)
    return write(build_c(detector, precision, "model", Extras(learn=learn), offsets))


def answers(code, X, form="rows"):
    """Under the sanitizers: a table of the answers, and rows x reasons x (feature, value, low, high) in raw units."""
    is_fixed = code.interface.is_fixed
    (code.units.integers(X) if is_fixed else X.astype(np.float32)).tofile("rows.bin")
    macros = dict(zip(("STATE", "ANSWER", "ALARM", "ROW"), FORMS[form], strict=True))
    macros |= {"WIDTH": X[0].size, "EXPONENT": "r->exponent" if is_fixed else 0}
    Path("main.c").write_text("".join(f"#define {name} {text}\n" for name, text in macros.items()) + READING)
    run(tool("gcc"), *STRICT, *SANITIZED, "main.c", "-lm", "-o", "main")
    printed = np.array([line.split() for line in run("./main").splitlines()], float)
    table = pd.DataFrame(
        printed[:, :8], columns=["verdict", "score", "flag", "alarm", "rule", "dead", "blank", "n_reasons"]
    )
    assert (table.flag == (table.verdict != 0)).all()
    reasons = printed[:, 8:].reshape(-1, 3, 5)
    reasons[..., 2:] *= 10 ** reasons[..., 1:2]
    reasons[..., 2:] += code.reasons.units.offsets[reasons[..., :1].astype(int)]
    return table.assign(score=table.score * code.output_units.steps[0]), np.delete(reasons, 1, axis=2)


def assert_same_reasons(detector, X, table, reasons, tolerance):
    """Rounding may swap two that are nearly as much to blame. Returns the share of rows whose reasons are the same."""
    modes, inputs, z = detector.modes, detector.inputs, detector.unclipped(X)
    departures, scores = Departures.of(modes, z), np.sqrt(modes.squares(z))
    chosen = scores[np.arange(len(z)), table.rule.astype(int) - 1]
    np.testing.assert_allclose(chosen, scores.min(axis=1), rtol=tolerance, atol=tolerance)
    low, width, n_same = inputs.low[modes.features], (inputs.high - inputs.low)[modes.features], 0
    for row, places in enumerate(departures.reasons()):
        found, blame = reasons[row, : int(table.n_reasons[row]), 0].astype(int), departures.blame[row]
        n_same += found.tolist() == places.tolist()
        is_on_an_end = np.abs(np.abs(departures.distances[row]) - 1).min() < tolerance  # its followers' blame may jump
        if is_on_an_end or table.rule[row] != departures.modes[row] + 1:
            continue
        ranked, least = np.sort(blame)[::-1][:3], min(1, blame.max() / 2)
        rounding = tolerance * max(1, 0.01 / departures.room[row].min())  # 16 bits give such a room only 30 to 80 steps
        np.testing.assert_allclose(blame[found], ranked[: len(found)], rtol=tolerance, atol=rounding)
        assert np.sum(ranked > least + tolerance) <= len(found) <= np.sum(ranked > least - tolerance)
        value, middle, room = z[row, modes.features], departures.expected[row], departures.room[row]
        expected = (low + width * np.array([value, middle - room, middle + room])).T[found]
        slack = tolerance * width * (room + np.abs(value) / 10 + np.abs(middle) / 10)
        assert (np.abs(reasons[row, : len(found), 1:] - expected) <= slack[found, None]).all()
    return n_same / len(X)


def by_hand(inputs, centres, spreads, alarm=(1, 1), links=None):
    centres, links = np.array(centres, float), links or Links.none(inputs.n_features)
    modes = Familiarity(np.arange(inputs.n_features), links, centres, spreads + 0 * centres, np.zeros(1))
    return RuleBase.detector(replace(inputs, reach=NOVELTY_REACH), modes, Anomalies(0.01, alarm), Card(DETECTOR))


def of_signals(cutter, windows, alarm=(2, 3)):
    """One mode around these windows, or clips."""
    columns = cutter.fit(windows).transform(windows)
    inputs = Inputs.fit(columns, tuple(cutter.get_feature_names_out()))
    z = inputs.transform(columns)
    detector = by_hand(inputs, [z.mean(axis=0)], (1.5 * np.sqrt(z.shape[1]) + 2) * z.std(axis=0), alarm)
    return replace(detector, front_end=cutter.front_end_).in_float32()


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("seed", range(6))
def test_scores_reasons_and_alarms_are_numpys(seed, arithmetic):
    detector, rng = simplify(random_detector(seed, kind="table")), np.random.default_rng(seed)
    X = rows_in_modes(detector, 300, rng.choice([0.3, 0.8, 1, 1.5, 3, 50], (300, 1)))
    (table, reasons), scores = answers(code_of(detector, arithmetic), X), detector.raw_novelty(X)
    tolerance, is_near = 0.03 if arithmetic == "fixed" else 2e-3, scores < 4
    np.testing.assert_allclose(table.score[is_near], scores[is_near], rtol=tolerance / 2, atol=tolerance / 2)
    assert (table.score[~is_near] > 3.9).all() and (table.verdict == (table.score > 1)).all()
    assert (table.alarm == detector.outputs.alarms(table.verdict)).all()
    assert assert_same_reasons(detector, X, table, reasons, tolerance) > (0.7 if arithmetic == "fixed" else 0.99)


@pytest.mark.parametrize("seed", range(10, 16))
def test_no_integer_overflows_and_every_far_row_is_an_anomaly(seed):
    detector, rng = simplify(random_detector(seed, wild=True, kind="table")), np.random.default_rng(seed)
    code, X = code_of(detector, "fixed"), rows_in_modes(detector, 200)
    far = code.units.offsets + code.units.steps * rng.choice([-1, 1], X.shape) * 2 ** rng.uniform(14, 31, X.shape)
    X = np.where((rng.random(X.shape) < rng.random((200, 1))) & detector.inputs.holds_numbers, far, X)
    table, _ = answers(code, X)
    assert (table.verdict[detector.raw_novelty(code.units.values(code.units.integers(X))) > 2] == 1).all()


def test_one_feature_beyond_16_bits_is_an_anomaly_however_wide_its_mode():
    detector = by_hand(Inputs(2, np.zeros(2), np.ones(2)), [[0.5, 0.5]], np.array([9, 0.1]))
    table, reasons = answers(code_of(detector, "fixed"), np.array([[8, 0.5], [12, 0.5], [-3000, 0.5]]))
    assert table.verdict.tolist() == [0, 1, 1]
    np.testing.assert_allclose(reasons[2, 0], [0, -3000, -8.5, 9.5], rtol=2e-3)


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_blanks_are_named_and_a_row_without_an_answer_leaves_the_alarm(arithmetic):
    inputs = Inputs(3, np.zeros(3), np.ones(3), fill=np.full(3, 0.5), unfilled=np.array([1, 0, 0]))
    detector = by_hand(inputs, [[0.5] * 3], 0.4, alarm=(2, 2)).with_blank_weights(np.array([2]))
    X = np.array([[0.5, np.nan, 0.5], [0.5, np.nan, np.nan], [np.nan, 0, 0], [0.5, 2, 0.5], [np.nan, 0, 0], [0.5] * 3])
    table, _ = answers(code_of(detector, arithmetic), X)
    assert table.verdict.tolist() == [0, 1, -1, 1, -1, 0] and table.alarm.tolist() == [0, 0, 0, 1, 1, 0]
    assert table.blank.tolist() == [-1, 2, -1, -1, -1, -1] and table.score[1] == 1000


def shaking(n_samples, seed=0):
    return np.random.default_rng(seed).normal([0, 9.8], [1, 0.5], (n_samples, 2)).round(3)


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("form", ["push", "spread", "lags"])
def test_a_stream_scores_each_window_and_keeps_the_alarm(form, arithmetic):
    cutter = Lags(3) if form == "lags" else Windows(32, 32, 100, ["mean", "deviation", "power"], bands=3)
    length = cutter.framing().length
    detector = of_signals(cutter, shaking(3200).reshape(-1, length, 2))
    samples = shaking(32 * 21, seed=1)
    samples[96:200, 0] += 2.5 * np.sin(np.arange(104))
    samples[320:384, 1] = 9.5
    table, reasons = answers(code_of(detector, arithmetic), samples, form.replace("lags", "push"))
    starts = np.arange(len(table)) * detector.framing.hop
    windows = samples[starts[:, None] + np.arange(length)]
    scores, is_dead = detector.raw_novelty(windows), detector.front_end.has_dead_channel(windows)
    assert len(table) >= 20 and (form == "lags" or (is_dead.sum() == 2 and 2 < table.alarm.sum() < 12))
    np.testing.assert_allclose(table.score, scores, rtol=0.01, atol=0.01)
    assert (table.alarm == detector.outputs.alarms(table.verdict)).all() and (table.dead == 2 * is_dead - 1).all()
    assert (
        assert_same_reasons(detector, windows[~is_dead], table[~is_dead].reset_index(), reasons[~is_dead], 0.02) > 0.8
    )


def test_a_spike_is_not_clipped_until_it_looks_normal():
    windows = np.random.default_rng(0).uniform(-1.5, 1.5, (400, 16, 2))
    detector, windows[0, 5, 1] = of_signals(Lags(15), windows), 50
    assert detector.predict(windows[:2]).tolist() == [-1, 1]
    assert answers(code_of(detector, "fixed"), windows[:2])[0].verdict.tolist() == [1, 0]


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_each_event_has_a_score_and_counts_for_the_alarm(arithmetic):
    clips, labels = gestures(36)
    usual = [clip for clip, label in zip(clips, labels, strict=True) if label != "shake"]
    detector = of_signals(Clips(50, "gesture"), usual, alarm=(2, 4))
    tsk_edge.export(detector, "model.onnx")
    assert tsk_edge.export(detector, "model.c", arithmetic=arithmetic, self_test=True, data=clips).why_flash_bytes
    samples, stream = on_a_stream(clips[:9], [0, 1], 0.005, 80)[0], tsk_edge.Predictor("model.onnx").stream()
    events = [samples[each.first_row - 1 : each.last_row] for each in map(stream.push, samples) if each]
    table, reasons = answers(code_of(detector, arithmetic), samples, "events")
    np.testing.assert_allclose(table.score.clip(upper=4), detector.novelty(events).clip(max=4), rtol=0.02, atol=0.01)
    assert table.verdict.tolist() == 3 * [0, 0, 1] and table.alarm.tolist() == [0, 0, 0, 0, 0, 1, 0, 0, 1]
    assert assert_same_reasons(detector, clip_array(events), table, reasons, 0.03) > 0.7
    samples[:, 1] = 1
    assert set(answers(code_of(detector, arithmetic), samples, "events")[0].dead) == {1}


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("kind", ["table", "windows", "lags"])
def test_export_checks_a_detector_with_all_its_extras(kind, arithmetic):
    random_detector(3, kind=kind).save("model.pt")
    options = ["--format", "c", "--arithmetic", arithmetic, "--self-test"] + ["--float-wrapper"] * (
        arithmetic == "fixed"
    )
    report = cli("export", "model.pt", *options).stdout
    assert "to say why" in report and "weights" not in report and "torch" not in report
    assert ("keep their verdict" in report) == (arithmetic == "fixed")
    assert ("give --data" in report) == (arithmetic == "fixed" and kind != "table")
    assert re.search(r"Rule 1: IF [^/]*THEN normal", Path("model.c").read_text())


def test_fixed_point_is_refused_where_verdicts_near_the_limit_change():
    detector = by_hand(Inputs(2, np.zeros(2), np.ones(2)), [[0.3, 0.6]], 1e-4)
    with pytest.raises(tsk_edge.TskEdgeError, match=r"keeps the answer on only .* near-limit rows"):
        tsk_edge.export(detector, "model.c", arithmetic="fixed", data=np.array([[0.9, 0.9], [0.3, 0.6]]))


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_the_self_test_notices_a_wrong_centre(arithmetic):
    detector = by_hand(Inputs(3, np.zeros(3), np.ones(3)), [[0.5, 0.4, 0.5]], 0.4)
    row = np.zeros((1, 3), tsk_edge.export(detector, "model.c", arithmetic=arithmetic, self_test=True).precision.input)
    assert answers_on("x86-64", row, row.dtype).self_test == 0
    source = Path("model.c").read_text()
    Path("model.c").write_text(re.sub(r"(?s)( mode_centres\[.*?\*/\s+{*)[^,}]+", r"\g<1>70", source, count=1))
    assert answers_on("x86-64", row, row.dtype).self_test > 0


def operating_modes(n_rows=900):
    rng = np.random.default_rng(0)
    causes = rng.normal(0, 2, (6, 5))[rng.integers(6, size=n_rows)] + rng.normal(size=(n_rows, 5))
    return causes @ rng.normal(size=(5, 24)) + rng.normal(0, 0.5, (n_rows, 24))


@pytest.mark.slow
@pytest.mark.parametrize("budget", [{"max_flash": 1500}, {"max_instructions": 2000}, {"max_ram": 300}], ids=str)
def test_a_trained_detector_keeps_its_budget(budget):
    X = operating_modes(400)
    report = tsk_edge.export(TSKAnomalyDetector(random_state=0, **budget).fit(X), "model.c", arithmetic="fixed")
    rows = np.vstack([X[:8], X[:24] + np.diag(20 * X.std(axis=0))])
    found = answers_on("cortex-m0+", ((rows - report.input_offsets) / report.input_steps).round().astype(np.int32))
    taken = {"max_flash": linked("cortex-m0+")[0], "max_instructions": found.instructions.max(), "max_ram": found.stack}
    [(name, most)] = budget.items()
    assert 0.7 * most < taken[name] <= most


@pytest.mark.slow
@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_the_sketch_prints_the_score_the_alarm_and_why(arithmetic):
    names = '"); int x; /*', "volts"
    inputs = Inputs(2, np.array([0, -0.02]), np.array([100, 0.0]), names)
    detector = by_hand(inputs, [[0.2, 0.1], [0.2, 0.7]], np.array([0.1, 0.1]), alarm=(2, 3))
    tsk_edge.export(detector, "watch", format="arduino", arithmetic=arithmetic)
    (passed, first, second), flash, _ = on_an_uno(Path("watch").resolve(), n_lines=3)
    assert passed == "self-test passed" and second.replace(", ALARM", "") == first != second
    pattern = (
        r"anomaly, score (\S+); rule 2: NAME = (\S+), expected (\S+)\.\.(\S+); volts = (\S+), expected (\S+)\.\.(\S+)"
    )
    found = np.array(re.fullmatch(pattern.replace("NAME", re.escape(names[0])), first).groups(), float)
    np.testing.assert_allclose(found, [13**0.5, 50, 10, 30, -0.01, -0.008, -0.004], rtol=0.01)
    code = code_of(detector, arithmetic)
    assert flash <= code.on_avr.flash + example_flash(code) + 1000  # with the self-test


@pytest.mark.slow
def test_the_sketch_of_a_stream_names_a_dead_channel_as_the_alarm_comes_on():
    detector = of_signals(Windows(16, 16, 100, ["mean", "deviation"]), shaking(1600).reshape(-1, 16, 2))
    tsk_edge.export(detector, "watch", format="arduino", arithmetic="fixed")
    lines = [line.removesuffix(" (samples were missed)") for line in on_an_uno(Path("watch").resolve(), n_lines=4)[0]]
    anomaly, name = "anomaly, score 1000.000", detector.raw_inputs.column_names[0]
    assert lines == ["self-test passed", anomaly, f"{anomaly}, ALARM; {name} stands still", f"{anomaly}, ALARM"]


def test_a_detector_has_no_weights_to_narrow():
    random_detector(3, kind="table").save("model.pt")
    assert "no weights" in refusal("export", "model.pt", "--format", "c", "--weights", "int8")


def test_a_detector_of_spectra_needs_float():
    X = spectra()[0]
    pipeline = make_pipeline(SNV(), TSKAnomalyDetector(random_state=0)).fit(X)
    assert tsk_edge.export(pipeline, "model.c", data=X, self_test=True).parity.failed_rows == 0
    with pytest.raises(tsk_edge.TskEdgeError, match="cannot do SNV"):
        tsk_edge.export(pipeline, "model.c", arithmetic="fixed")


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_the_directions_of_format_2_keep_their_flags(arithmetic):
    old, rng = tsk_edge.load(ROOT / "tests/formats/v2/sparse-classifier.pt"), np.random.default_rng(0)
    old = replace(old, familiarity=replace(old.familiarity, range_limit=3.0))  # so that the modes decide
    X = raw_rows(old.inputs, 0.5 + rng.uniform(0, 2, (400, 1)) * rng.uniform(-1, 1, (400, old.inputs.n_features)))
    assert 0.2 < old.unfamiliar(X).mean() < 0.8
    report = tsk_edge.export(old, "model.c", arithmetic=arithmetic, data=X)
    assert report.change.flag_agreement > 0.99 if arithmetic == "fixed" else report.parity.failed_rows == 0
