"""Rules with any mix of sets and operators give the textbook's answers and flags in ONNX, float C and fixed point."""

import ctypes
import os
from dataclasses import replace

import numpy as np
import pytest
from c_programs import build
from costs import measured
from general_models import HIGH, LOW, STRAIGHT, TARGET_HIGH, TARGET_LOW, Written, controller, general_code, rows_for
from helpers import answers_of, run, tool
from microcontrollers import answers_on
from random_models import random_rule_base, write

import tsk_edge
from tsk_edge.errors import TskEdgeError
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.compiler import compiled
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import Precision
from tsk_edge.rule_text.raw_units import RawRules
from tsk_edge.rulebase.logic import general_antecedents, general_premises
from tsk_edge.rulebase.premises import Operators
from tsk_edge.runtimes.probes import probe_groups

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
FLOAT = Precision("float32", "float32", "float32", "float32")


def assert_textbook(written, X, values, flags, share):
    np.testing.assert_allclose(values, written.values(X), atol=share * (1 if written.is_classifier else 80), rtol=share)
    np.testing.assert_array_equal(flags, written.is_idle(X))


def assert_textbook_in_c(written, code, X, share):
    with compiled(code, written.rule_base, tool("gcc"), False) as program:
        results = program.results(X)
    assert_textbook(written, X, written.rule_base.outputs.values_in(results), results["unfamiliar"], share)


@pytest.mark.parametrize("seed", range(9))
def test_onnx(seed):
    written = Written(seed)
    X = written.rows(seed)
    tsk_edge.export(written.rule_base, "model.onnx")
    predictor = tsk_edge.Predictor("model.onnx")
    assert_textbook(written, X, answers_of(predictor, X).reshape(len(X), -1), predictor.novelty(X) > 1, 1e-5)
    assert general_premises(predictor.rule_base_.antecedents) == general_premises(
        written.rule_base.in_float32().antecedents
    )


@pytest.mark.parametrize("seed", range(6))
def test_float_c(seed):
    written = Written(seed)
    code = build_c(written.rule_base.in_float32(), FLOAT, "model", Extras(), np.zeros(len(LOW)))
    assert_textbook_in_c(written, code, written.rows(seed), 1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_fixed_point(seed):
    """Half of the rows lie exactly on corners, where answers jump."""
    written = controller(seed) if seed % 5 == 1 else Written(seed, STRAIGHT)
    assert_textbook_in_c(written, build_fixed(written.rule_base, "model", Extras()), rows_for(seed), 0.005)


@pytest.mark.parametrize(
    "path, options", [("a.onnx", {"weights": "float16"}), ("a.c", {}), ("a.c", {"arithmetic": "fixed"})]
)
def test_inputs_that_stop_at_their_range_keep_a_rule_firing(path, options):
    rule_base = controller(0).rule_base
    rule_base = replace(rule_base, inputs=replace(rule_base.inputs, reach=0.0))
    X = rows_for(0)
    assert controller(0).is_idle(X).any() and not (rule_base.raw_novelty(X) > 1).any()
    report = tsk_edge.export(rule_base, path, data=X, min_agreement=1, self_test=path == "a.c", **options)
    assert report.parity is None or report.parity.failed_rows == 0


@pytest.mark.parametrize("seed, kind", [(4, "table"), (11, "table"), (2, "windows")])
def test_an_edited_forest_exports_with_its_categories_blanks_and_front_end(seed, kind):
    forest = random_rule_base(seed, family="sparse", kind=kind)
    rules = RawRules(forest)
    premises = [each._replace(conditions=tuple(map(rules.scales.scaled, each.conditions))) for each in rules.premises]
    unchanged = replace(forest, antecedents=general_antecedents(premises, Operators()))
    X = probe_groups(forest)[0]
    np.testing.assert_allclose(unchanged.scores(X), forest.scores(X), atol=1e-4)
    edited = replace(forest, antecedents=general_antecedents(premises[::-1], Operators("minimum")))
    assert (
        tsk_edge.export(edited, "a.onnx").parity.failed_rows == tsk_edge.export(edited, "a.c").parity.failed_rows == 0
    )
    assert tsk_edge.export(edited, "b.c", arithmetic="fixed", data=X).change.agreement >= 0.99


def test_fixed_point_refuses_curves_by_name():
    for shape in ("gaussian", "bell"):
        with pytest.raises(TskEdgeError, match=f"fixed point cannot do {shape} sets"):
            build_fixed(Written(1, (shape, "above")).rule_base, "model", Extras())


def test_a_sum_of_many_full_rules_does_not_overflow():
    written = controller(2, n_sets=6)
    written.premises = [premise._replace(conditions=(), weight=3.0) for premise in written.premises]
    written.levels = np.full_like(written.levels, TARGET_HIGH - TARGET_LOW)
    code = write(build_fixed(written.as_rule_base(), "model", Extras()))
    _, outputs = build("host", code.precision)(code.units.integers(np.array([LOW, HIGH])))  # with sanitisers
    np.testing.assert_allclose(code.output_units.values(outputs), 36 * 3 * 80, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("is_fixed, seed", [(is_fixed, seed) for is_fixed in (True, False) for seed in range(100, 102)])
def test_the_code_costs_what_its_steps_add_up_to(is_fixed, seed):
    code, rows = general_code(seed, is_fixed)
    real = measured(write(code), rows)
    assert real.arm_flash <= code.on_arm.flash < 1.3 * real.arm_flash + 600
    assert 0 < real.stack <= code.on_arm.stack and real.avr_flash <= code.on_avr.flash
    assert code.instructions == pytest.approx(real.instructions, rel=0.2)
    assert not is_fixed or real.most_instructions <= code.most_instructions


@pytest.mark.slow
def test_an_avr_gives_the_very_same_integers():
    code, rows = general_code(104, is_fixed=True)
    write(code)
    np.testing.assert_array_equal(answers_on("atmega328p", rows).outputs, answers_on("cortex-m0+", rows).outputs)


@pytest.mark.parametrize("seed", [0, 2])
def test_learning_takes_the_same_steps_in_c_where_rules_are_weak_or_do_not_fire(seed):
    rule_base, X = controller(seed).rule_base, rows_for(seed).astype(np.float32)
    y = (rule_base.values(X) + 5).astype(np.float32)
    assert rule_base.firing(X).sum(axis=1).min() < 0.5
    adapted = rule_base.adapted(X, y.squeeze(), passes=1).values(X)
    assert np.abs(adapted - y).mean() < 5
    report = tsk_edge.export(rule_base, "model.c", learn=True)
    run(tool("gcc"), "-shared", "-fPIC", "model.c", "-o", "model.so")
    library, state = (
        ctypes.CDLL(os.path.abspath("model.so")),
        ctypes.create_string_buffer(report.state_bytes + 8),
    )  # a long is wider here
    in_c = np.zeros_like(y)
    for row, targets in zip(X, y, strict=True):
        assert library.model_learn(state, row.ctypes, targets.ctypes) == 0
    for row, out in zip(X, in_c, strict=True):
        library.model_predict_learnt(state, row.ctypes, out.ctypes)
    np.testing.assert_allclose(in_c, adapted, atol=1e-2)
