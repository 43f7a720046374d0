"""Slices, clips and events in C, held to Python's."""

import json
from pathlib import Path

import numpy as np
import pytest
from c_programs import STRICT
from helpers import run, tool
from signal_data import gestures, on_a_stream, words
from signal_zoo import spoken, waved

import tsk_edge
from tsk_edge.persistence import rule_base_of
from tsk_edge.rulebase.front_end.cutter import Context, EventCutter

STREAM = """
#include "model.c"
#include <stdio.h>
int main(void) {
    static model_stream_t stream;
    model_input_t sample[MODEL_N_CHANNELS];
    model_output_t out[MODEL_N_OUTPUTS];
    FILE *samples = fopen("samples.bin", "rb");
    int index, flag;
    while (fread(sample, sizeof sample, 1, samples) == 1)
        if ((index = model_push_flagged(&stream, sample, out, &flag)) != MODEL_WAITING)
            printf("[%lu, %lu, %d, %d]\\n", stream.first_row, stream.last_row, index, flag);
    printf("%lu", stream.n_too_long);
    return model_self_test(&stream.clip) | fclose(samples);
}
"""


def as_passed(samples, report):
    given = (samples - report.input_offsets) / report.input_steps
    if report.precision.input == "int16":
        given = np.where(np.isnan(given), -32768, given.round())
    return given.astype(report.precision.input)


def events_in_c(samples, report):
    Path("main.c").write_text(STREAM)
    as_passed(samples, report).tofile("samples.bin")
    run(tool("gcc"), *STRICT, "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "main.c", "-lm")
    *events, n_too_long = map(json.loads, run("./a.out").splitlines())
    return events, n_too_long


def events_in_python(model, samples):
    cutter, events, bad = EventCutter(model.front_end), [], np.flatnonzero(np.isnan(samples).any(axis=1))
    for number, part in enumerate(np.split(samples, bad)):
        if number:
            cutter.skip()
            events.append([cutter.n_rows, cutter.n_rows, -1, 1])
        for clips, firsts, lasts in cutter.feed(part[number > 0 :], Context()):
            answers = model.predict_proba(list(clips)).argmax(axis=1), model.novelty(list(clips)) > 1
            events += np.column_stack([firsts, lasts, *answers]).tolist()
    return events, cutter.n_too_long


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
@pytest.mark.parametrize(
    "fitted, made, rest, noise, gap", [(spoken, words, 0, 10, 3000), (waved, gestures, [0, 1], 0.005, 80)]
)
def test_clips_and_events_are_those_of_python(fitted, made, rest, noise, gap, arithmetic, rng):
    pipeline, known = fitted()
    longer_than_is_kept = np.vstack(known[:8])
    report = tsk_edge.export(
        pipeline, "model.c", arithmetic=arithmetic, data=[*known, longer_than_is_kept], self_test=True
    )
    assert report.change.largest_difference < 0.01 if arithmetic == "fixed" else not report.parity.failed_rows

    clips, _ = made(12, seed=1)
    samples, starts = on_a_stream(clips, rest, noise, gap)
    samples[starts[2] + len(clips[2]) // 2, 0] = np.nan
    samples[starts[5] - gap : starts[5] + len(clips[5]) + gap, 1:] = 1  # a dead channel, where there is a second
    louder = rest + rng.normal(0, 50 * noise, (6 * gap, samples.shape[1])).round(0 if noise > 1 else 3)
    samples = np.vstack([samples, louder])
    expected = events_in_python(rule_base_of(pipeline), samples)
    assert events_in_c(samples, report) == expected
    assert len(expected[0]) >= 11 and expected[1] == 1
