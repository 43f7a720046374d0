"""`push_spread` gives the answers of `push_flagged`, and no call takes longer than the header says."""

import re

import numpy as np
import pytest
from microcontrollers import TICKS_IN_AN_INSTRUCTION, c_numbers, printed_on
from random_models import random_rule_base, write
from signal_data import knocks, on_a_stream, words
from signal_zoo import bearings, spoken

import tsk_edge
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import Precision
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.runtimes.probes import probe_groups

# For each answer of either form: which, the call, the index, the flag, the two rows and the first output's bits.
PROGRAM = """
static const model_input_t samples[] = {SAMPLES};
static model_stream_t plain;
static model_spread_t spread;
static int32_t ending[4] = {0};

static void push(int32_t form, int32_t call) {
    const model_input_t *sample = samples + call * MODEL_N_CHANNELS;
    const model_stream_t *stream = form ? &spread.stream : &plain;
    union { model_output_t out[MODEL_N_OUTPUTS]; int32_t bits; } answer;
    int flag;
    int32_t ticks = -CLOCK();
    const int index = form ? model_push_spread(&spread, sample, answer.out, &flag)
                           : model_push_flagged(&plain, sample, answer.out, &flag);
    if ((ticks += CLOCK()) > ending[form]) ending[form] = ticks;
    if (index == MODEL_WAITING) return;
    const int32_t facts[] = {form, call, index, flag, stream->first_row, stream->last_row, answer.bits};
    print(facts, sizeof facts);
}

int main(void) {
    begin();
    for (int32_t call = 0; call < (int32_t)(sizeof samples / sizeof *samples) / MODEL_N_CHANNELS; call++) {
        if (call == RESTART) model_restart(&plain), model_restart_spread(&spread);
        for (int32_t form = 0; form < 2; form++) push(form, call);
    }
    ending[2] = sizeof plain, ending[3] = sizeof spread;
    print(ending, sizeof ending);
    end();
    return 0;
}
"""


def pushed(core, samples, restart=-1):
    """The answers of each form, the instructions of its longest call, and its state's bytes."""
    program = PROGRAM.replace("SAMPLES", c_numbers(samples)).replace("RESTART", str(restart))
    numbers = np.frombuffer(printed_on(core, program), "<i4")
    answers, (ticks, sizes) = numbers[:-4].reshape(-1, 7), numbers[-4:].reshape(2, 2)
    return [answers[answers[:, 0] == form, 1:] for form in (0, 1)], ticks / TICKS_IN_AN_INSTRUCTION, sizes


def stated(name):
    with open("model.h") as header:
        return int(re.search(rf"#define MODEL_{name} (\d+)", header.read())[1])


@pytest.mark.parametrize("seed", range(700, 710))
@pytest.mark.slow
def test_any_model_spreads_to_the_same_answers(seed):
    """With missing samples and a restart, both while an answer is under way. Every third runs with the sanitizers."""
    rule_base, is_fixed = simplify(random_rule_base(seed, kind="windows")), seed % 4 > 0
    length, hop = rule_base.framing.length, rule_base.framing.hop
    if is_fixed:
        code = write(build_fixed(rule_base, "model", Extras()))
    else:
        offsets = np.zeros(rule_base.raw_inputs.n_columns)
        code = write(build_c(rule_base, Precision(*["float32"] * 4), "model", Extras(), offsets))
    samples = np.resize(probe_groups(rule_base)[0], (4 * (length + hop) + 9, rule_base.raw_inputs.n_columns))
    samples[[length + hop + 1, length + hop + 2]] = np.nan
    samples = code.units.integers(samples) if is_fixed else samples.astype(np.float32)
    core, delay = "cortex-m0+" if seed % 3 else "x86-64", stated("SPREAD_DELAY")
    (plain, spread), longest, sizes = pushed(core, samples, restart=2 * length + hop + 4)
    assert delay < min(hop, length) and len(spread) >= max(6, len(plain) - 1)
    plain = plain[: len(spread)]
    np.testing.assert_array_equal(spread[:, 1:], plain[:, 1:])
    assert (spread[:, 0] - plain[:, 0] == delay)[plain[:, 1] >= 0].all()
    if core == "cortex-m0+":
        bounds = np.array([stated("WORST_PUSH"), stated("WORST_PUSH_SPREAD")])
        assert (longest <= bounds * (1 if is_fixed else 1.2)).all() and (bounds < 2 * longest + 2000).all()
        assert sizes[0] <= code.state_bytes and sizes[1] <= code.stream.spread_bytes


@pytest.mark.slow
def test_a_transform_is_spread_over_calls_a_quarter_as_long():
    report = tsk_edge.export(bearings()[0], "model.c", arithmetic="fixed", data=bearings()[1])
    (plain, spread), longest, _ = pushed("cortex-m0+", knocks(2000, 2)[0][1].astype(np.int16))
    np.testing.assert_array_equal(spread[:, 1:], plain[:, 1:])
    assert len(plain) == 6 and 4 * longest[1] < longest[0]
    assert longest[1] <= report.worst_push_instructions == stated("WORST_PUSH_SPREAD") < 1.4 * longest[1]


@pytest.mark.slow
def test_the_longest_call_of_a_stream_of_events_is_bounded():
    report = tsk_edge.export(spoken()[0], "model.c", arithmetic="fixed", data=spoken()[1])
    samples = on_a_stream([max(words()[0], key=len)], 0, 10, 4000)[0]
    (plain, spread), longest, _ = pushed("cortex-m0+", samples.astype(np.int16))
    assert len(plain) == 1 and np.array_equal(plain, spread)
    assert longest.max() <= report.worst_push_instructions < 2 * longest.max()
