"""The flash and the stack that export reports hold, by the linkers and on the emulated cores."""

import numpy as np
import pytest
from microcontrollers import answers_on, linked
from random_models import random_rule_base, write
from zoo import fitted

from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.fixed.units import input_units
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import Precision
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.runtimes.probes import self_test_rows

pytestmark = pytest.mark.slow


def fits_an_uno(code, rows):
    return code.on_avr.flash + rows.nbytes < 28_000 and code.on_avr.stack + rows[0].nbytes < 1900


@pytest.mark.parametrize("seed", range(200, 220))
def test_fixed_point(seed):
    rule_base = simplify(random_rule_base(seed))
    code = write(build_fixed(rule_base, "model", Extras(self_test=seed % 4 == 0, float_wrapper=seed % 7 == 0)))
    rows = input_units(rule_base).integers(self_test_rows(rule_base)[:2])
    for core, needs in {"cortex-m0+": code.on_arm, "atmega328p": code.on_avr}.items():
        if core == "cortex-m0+" or fits_an_uno(code, rows):
            flash, static_ram = linked(core)
            assert flash <= needs.flash and static_ram == 0
            assert core != "cortex-m0+" or needs.flash < 1.3 * flash + 600  # a loose bound would waste a budget
            assert 0 < answers_on(core, rows).stack <= needs.stack


@pytest.mark.parametrize("seed", range(300, 316))
def test_float_code_on_an_avr_keeps_its_constants_in_flash_and_its_answers(seed):
    rule_base, extras = simplify(random_rule_base(seed)), Extras(self_test=seed % 2 == 0, learn=seed % 3 == 0)
    precision = Precision("float32", "float32", "float32", "float32")
    code = write(build_c(rule_base, precision, "model", extras, np.zeros(rule_base.raw_inputs.n_columns)))
    assert linked("cortex-m4")[0] <= code.on_arm.flash
    rows = self_test_rows(rule_base)[:2].astype(np.float32)
    if fits_an_uno(code, rows) and code.state_bytes < 32_000:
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
    precision, rows = Precision("float32", "float32", "float32", "float32"), X[::80].astype(np.float32)
    code = write(build_c(simplify(model.rule_base_), precision, "model", Extras(), np.zeros(X.shape[1])))
    assert linked("cortex-m4")[0] <= code.on_arm.flash and linked("atmega328p")[0] <= code.on_avr.flash
    answers = answers_on("atmega328p", rows, "float32")
    assert 0 < answers.stack <= code.on_avr.stack
    np.testing.assert_allclose(answers.outputs, model.predict_proba(rows), atol=1e-4)
