"""Slices, clips and events in C, held to Python's."""

import json
from pathlib import Path

import numpy as np
import pytest
from c_programs import SANITIZED, STRICT
from helpers import run, tool
from microcontrollers import TICKS_IN_AN_INSTRUCTION, c_numbers, linked, printed_on
from signal_data import gestures, on_a_stream, words
from signal_zoo import events_in_python, spoken, waved

import tsk_edge
from tsk_edge.persistence import rule_base_of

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
    run(tool("gcc"), *STRICT, *SANITIZED, "main.c", "-lm")
    *events, n_too_long = map(json.loads, run("./a.out").splitlines())
    return events, n_too_long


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


ON_A_CORE = """
static const model_input_t samples[] = {SAMPLES};
static model_stream_t stream;
static model_output_t out[MODEL_N_OUTPUTS];
int main(void) {
    volatile uint8_t *top = STACK_POINTER, *deepest = STACK_END(top);
    int flag, worst = 0;
    begin();
    for (volatile uint8_t *at = deepest; at < top; at++) *at = 0xa5;
    int start = CLOCK();
    const int index = model_predict_clip(&stream.clip, samples + FIRST * MODEL_N_CHANNELS, LENGTH, out, &flag);
    int32_t facts[6] = {CLOCK() - start, index, out[index]};
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i += MODEL_N_CHANNELS) {
        start = CLOCK();
        model_push_flagged(&stream, samples + i, out, &flag);
        if ((start = CLOCK() - start) > worst) worst = start;
    }
    while (*deepest == 0xa5) deepest++;
    facts[3] = worst, facts[4] = top - deepest, facts[5] = sizeof stream;
    print(facts, sizeof facts);
    end();
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("fitted, rest, noise, gap", [(spoken, 0, 10, 2000), (waved, [0, 1], 0.005, 80)])
def test_a_cortex_m0_answers_a_usual_clip_at_the_reported_cost(fitted, rest, noise, gap):
    pipeline, clips = fitted()
    report = tsk_edge.export(pipeline, "model.c", arithmetic="fixed", data=clips)
    length, longest = rule_base_of(pipeline).framing.length, max(clips, key=len)
    longest = np.vstack([longest[: len(longest) * 3 // 4], longest[len(longest) // 4 :]])  # near the trigger's limit
    samples, (first,) = on_a_stream([longest], rest, noise, gap)
    main = ON_A_CORE.replace("SAMPLES", c_numbers(as_passed(samples, report)))
    printed = printed_on("cortex-m0+", main.replace("FIRST", str(first)).replace("LENGTH", str(length)))
    ticks, index, chance, worst_ticks, stack, state = np.frombuffer(printed, "<i4")

    expected = pipeline.predict_proba([samples[first : first + length]])[0]
    assert index == expected.argmax() and chance / 32768 == pytest.approx(expected.max(), abs=0.01)
    assert report.instructions == pytest.approx(ticks / TICKS_IN_AN_INSTRUCTION, rel=0.2)
    assert (
        0.5 * report.worst_push_instructions < worst_ticks / TICKS_IN_AN_INSTRUCTION <= report.worst_push_instructions
    )
    assert stack <= report.ram_bytes and state <= report.state_bytes < state + 40
    assert linked("cortex-m0+")[0] <= report.flash_bytes and linked("atmega328p")[0] <= report.avr_flash_bytes
