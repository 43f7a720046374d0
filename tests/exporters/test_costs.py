"""The flash, stack and instructions that export reports hold, by the linkers and on the emulated cores.

None of these models is among those that costs.csv was fitted to.
"""

import json

import numpy as np
import pytest
from costs import DETECTOR, FOREST, WINDOWS, flash_of_why, is_budgeted, measured, random_code
from helpers import cli
from microcontrollers import answers_on, linked
from random_models import random_rule_base, write
from signal_zoo import bearings, motion
from zoo import fitted

import tsk_edge
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import Precision
from tsk_edge.persistence import rule_base_of
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.runtimes.probes import self_test_rows

pytestmark = pytest.mark.slow
FLOAT = Precision("float32", "float32", "float32", "float32")


@pytest.mark.parametrize(
    "is_fixed, seed", [*((True, seed) for seed in range(200, 220)), *((False, s) for s in range(220, 232))]
)
def test_any_code_costs_what_its_steps_add_up_to(is_fixed, seed):
    code, rows = random_code(seed, is_fixed)
    real = measured(code, rows)
    assert real.arm_flash <= code.on_arm.flash < 1.3 * real.arm_flash + 600  # a loose bound would waste a budget
    assert 0 < real.stack <= code.on_arm.stack
    assert np.isnan(real.avr_flash) or real.avr_flash <= code.on_avr.flash
    assert code.instructions == pytest.approx(real.instructions, rel=0.2)


@pytest.mark.parametrize("seed", range(800, 806))
def test_a_front_end_costs_what_is_read_of_it(seed):
    """Selection under a budget rests on these."""
    code, rows = random_code(seed, is_fixed=True, trained=WINDOWS)
    real = measured(code, rows)
    assert real.arm_flash <= code.on_arm.flash and real.stack <= code.on_arm.stack
    assert code.instructions == pytest.approx(real.instructions, rel=0.1)
    assert real.most_instructions <= code.most_instructions


@pytest.mark.parametrize("trained", [motion, bearings])
def test_a_trained_front_end_keeps_within_its_flash(trained):
    code = write(build_fixed(simplify(rule_base_of(trained()[0])), "model", Extras()))
    assert code.on_arm.flash - 700 < linked("cortex-m0+")[0] <= code.on_arm.flash


@pytest.mark.parametrize("seed", range(500, 524))
def test_a_forests_flash_is_bounded_closely(seed):
    """Unrolled code varies more, and no budget rests on it."""
    code, rows = random_code(seed, is_fixed=True, trained=FOREST)
    real = measured(code, rows)
    most = real.arm_flash + 180 if is_budgeted(code.tally) else 2 * real.arm_flash + 600
    assert real.arm_flash <= code.on_arm.flash < most


@pytest.mark.parametrize("seed", range(600, 624))
def test_no_input_takes_more_than_the_most_instructions(seed):
    for is_slowest in (False, True):
        code, rows = random_code(seed, True, FOREST if seed % 2 else None, is_slowest)
        counted = answers_on("cortex-m0+", rows).instructions.max()
        assert counted <= code.most_instructions
    assert code.most_instructions < 1.35 * counted + 500


@pytest.mark.parametrize("is_fixed, seed", [*((True, seed) for seed in range(700, 708)), (False, 708), (False, 709)])
def test_a_detector_costs_what_its_steps_add_up_to(is_fixed, seed):
    code, rows = random_code(seed, is_fixed, DETECTOR)
    real, (arm_why, avr_why) = measured(code, rows), flash_of_why(code)
    most = real.arm_flash + 200 if is_budgeted(code.tally) else 1.3 * real.arm_flash + 600
    assert real.arm_flash <= code.on_arm.flash < most and 0 < real.stack <= code.on_arm.stack
    assert np.isnan(real.avr_flash) or real.avr_flash <= code.on_avr.flash
    assert arm_why <= code.flash_of_why("arm") and (np.isnan(avr_why) or avr_why <= code.flash_of_why("avr"))
    assert code.instructions == pytest.approx(real.instructions, rel=0.2)
    if is_fixed:
        code, rows = random_code(seed, is_fixed, DETECTOR, is_slowest=True)
        counted = answers_on("cortex-m0+", rows).instructions.max()
        assert counted <= code.most_instructions < 1.35 * counted + 500


def test_every_item_has_a_price():
    codes = (random_code(seed, seed % 3 > 0, FOREST if seed % 2 else None)[0] for seed in range(400, 640))
    assert all(code.instructions > 0 and code.on_arm.flash > 0 for code in codes)
    detectors = (random_code(seed, seed % 3 > 0, DETECTOR)[0] for seed in range(400, 430))
    assert all(code.instructions > 0 and code.on_arm.flash > 0 and code.flash_of_why("arm") for code in detectors)


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
@pytest.mark.parametrize("case", ["sparse-regressor-limited", "sparse-classifier-d2", "motion"])
def test_export_reports_the_instructions_of_real_rows(case, arithmetic):
    model, X = motion(max_features=2) if case == "motion" else fitted(case)[:2]
    tsk_edge.save(model, "model.pt")
    command = "export", "model.pt", "--format", "c", "--arithmetic", arithmetic, "--min-agreement", 0
    report = json.loads(cli(*command, "--json").stdout)
    assert f"about {report['instructions']:,} instructions on a Cortex-M0+" in cli(*command).stdout
    rows = (X[:: len(X) // 8] - report["input_offsets"]) / report["input_steps"]
    rows = (rows.round() if arithmetic == "fixed" else rows).astype(report["precision"]["input"])
    counted = answers_on("cortex-m0+", rows, report["precision"]["output"]).instructions
    assert report["instructions"] == pytest.approx(counted.mean(), rel=0.2)


@pytest.mark.parametrize("seed", range(300, 316))
def test_float_code_on_an_avr_keeps_its_constants_in_flash_and_its_answers(seed):
    rule_base, extras = simplify(random_rule_base(seed)), Extras(self_test=seed % 2 == 0, learn=seed % 3 == 0)
    code = write(build_c(rule_base, FLOAT, "model", extras, np.zeros(rule_base.raw_inputs.n_columns)))
    assert linked("cortex-m4")[0] <= code.on_arm.flash
    rows = self_test_rows(rule_base)[:2].astype(np.float32)
    fits_an_uno = code.on_avr.flash + rows.nbytes < 28_000 and code.on_avr.stack + rows[0].nbytes < 1900
    if fits_an_uno and code.state_bytes < 32_000:
        flash, static_ram = linked("atmega328p")
        answers = answers_on("atmega328p", rows, "float32")
        assert flash <= code.on_avr.flash and static_ram == 0 and 0 < answers.stack <= code.on_avr.stack
        assert answers.self_test == (0 if extras.self_test else -1)
        slack = 1e-4 * np.maximum(1, rule_base.outputs.link.gain)
        assert (np.abs(answers.outputs - rule_base.values(rows.astype(float))) <= slack).all()


@pytest.mark.parametrize(
    "variant",
    ["logtsk-wine", "admtsk-extended", "dombitsk-sharp", "adptsk-wine", "fsre-adatsk-wine", "dg-aletsk-wine"],
)
def test_the_longest_formulas_keep_within_the_bounds(variant):
    family, _, variant = variant.rpartition("-")
    model, X, _ = fitted(f"{family}-classifier-{variant}")
    rows = X[::80].astype(np.float32)
    code = write(build_c(simplify(model.rule_base_), FLOAT, "model", Extras(), np.zeros(X.shape[1])))
    assert linked("cortex-m4")[0] <= code.on_arm.flash and linked("atmega328p")[0] <= code.on_avr.flash
    answers = answers_on("atmega328p", rows, "float32")
    assert 0 < answers.stack <= code.on_avr.stack
    np.testing.assert_allclose(answers.outputs, model.predict_proba(rows), atol=1e-4)
    assert code.instructions == pytest.approx(answers_on("cortex-m0+", rows, "float32").instructions.mean(), rel=0.2)
