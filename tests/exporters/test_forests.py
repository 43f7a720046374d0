"""Sums of trees of ramps in every export, and their weights in 8 bits."""

from dataclasses import replace

import numpy as np
import pytest
from microcontrollers import CORES, answers_on
from random_models import like_trained, random_forest, random_rule_base, with_blank_flag, write
from test_fixed_point import assert_near, extreme_rows

import tsk_edge
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.fixed.weights import eight_bit
from tsk_edge.exporters.c.forest import usual_rows
from tsk_edge.exporters.precision import WEIGHT_TYPES
from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.links import Rescale
from tsk_edge.formulas.memberships import Ramp
from tsk_edge.rulebase import Antecedents, Card, Consequents, Inputs, RuleBase, Target
from tsk_edge.rulebase.antecedents import NO_CONDITION
from tsk_edge.rulebase.profile import Profile
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.runtimes.probes import raw_rows


def fixed(rule_base, **choices):
    return write(build_fixed(simplify(rule_base), "model", Extras(), **choices))


def regressor(inputs, antecedents, weights, biases, profile=None):
    consequents = Consequents(np.arange(inputs.n_features)[None], weights[:, None], np.reshape(biases, (-1, 1)))
    target = Target(Rescale(0.0, 1.0))
    return RuleBase(replace(inputs, reach=0.5), antecedents, consequents, target, Card("sparse"), profile)


def stump(feature, centre, width):
    features, centres = np.full((2, 1), feature), np.full((2, 1), centre)
    return Antecedents.of(Ramp(), Product(), features, centres, np.array([[-width], [width]]))


def fixed_predictions(rule_base, X):
    code = fixed(rule_base)
    return code.output_units.values(answers_on("x86-64", code.units.integers(X)).outputs)[:, 0]


@pytest.mark.parametrize("seed", range(60))
def test_a_rounded_model_stays_as_it_is_and_is_stored_in_eight_bits(seed):
    rule_base = like_trained(seed) if seed % 3 else random_rule_base(seed, wild=seed % 2, family="sparse", kind="table")
    rounded = eight_bit(rule_base)
    rounded.save("model.pt")
    for same in (rounded, simplify(rounded), tsk_edge.load("model.pt")):
        again = eight_bit(same).consequents
        np.testing.assert_array_equal(again.weights, same.consequents.weights)
        np.testing.assert_array_equal(again.biases, same.consequents.biases)
        assert fixed(same).precision.weights == "int8" or not same.consequents.weights.any()


@pytest.mark.parametrize("seed", range(10))
def test_eight_bit_code_gives_the_rounded_models_answers(seed):
    rounded = eight_bit(random_rule_base(seed, family="sparse", kind="table"))
    code, X = fixed(rounded, may_unroll=seed % 2), raw_rows(rounded.inputs, usual_rows(rounded))
    assert_near(rounded, X, answers_on("x86-64", code.units.integers(X)))


def test_rounding_spares_small_rules_and_features_that_vary_much():
    """One step for all would round most of these weights to 0."""
    rng, deviations = np.random.default_rng(0), np.array([0.25, 0.2, 0.02, 0.004])
    means, sizes = np.array([0.5, 0.5, 0.1, 0.02]), np.array([1, 0.01])
    weights, shares = sizes[:, None] * rng.uniform(0.05, 0.1, (2, 4)) / deviations, np.full(2, 0.5)
    profile = Profile(means, deviations, shares, shares, 0.5)
    rule_base = regressor(Inputs(4, np.zeros(4), np.ones(4)), stump(0, 0.5, 0.1), weights, -weights @ means, profile)
    rounded, X = eight_bit(rule_base), rng.normal(means, deviations, (200, 4))
    np.testing.assert_allclose(rounded.consequents.weights, rule_base.consequents.weights, rtol=0.04)
    np.testing.assert_allclose(fixed_predictions(rounded, X), rule_base.predict(X), atol=0.01)


@pytest.mark.parametrize("size, bits", [(0.01, "int8"), (3, "int16")])
def test_export_takes_eight_bits_only_where_they_change_next_to_nothing(size, bits):
    rng = np.random.default_rng(0)
    X, weights = rng.random((300, 6)), size * rng.standard_normal((8, 6))
    rule_base = regressor(Inputs.fit(X), random_forest(rng, 8, 6, lambda: 1), weights, size * rng.random(8))
    report = tsk_edge.export(rule_base, "model.c", arithmetic="fixed", data=X, self_test=True)
    assert report.precision.weights == bits and report.change.largest_difference < 0.003


def test_a_ramp_far_sharper_than_a_feature_keeps_its_place():
    rule_base = regressor(Inputs(1, np.zeros(1), np.full(1, 1e4)), stump(0, 3e-5, 2e-5), np.zeros((2, 1)), [0, 1])
    X = np.array([[0], [0.2], [0.25], [0.3], [0.4], [9000]])
    np.testing.assert_allclose(fixed_predictions(rule_base, X), [0, 0, 0.25, 0.5, 1, 1], atol=0.01)


@pytest.mark.parametrize("n_features", [2, 400])  # a product of the ramps, and a sum of their logarithms
def test_a_sharp_ramp_needs_no_float64_in_onnx(n_features):
    rng = np.random.default_rng(0)
    inputs = Inputs(n_features, np.zeros(n_features), np.ones(n_features), scaled_in_float32=True)
    antecedents = random_forest(rng, 8, n_features, lambda: 1e-4)
    rule_base = regressor(inputs, antecedents, np.zeros((8, n_features)), rng.random(8))
    X = rng.random((50, n_features), np.float32)
    X[:, antecedents.rule_features[0, 0]] = antecedents.centres[0, 0] + np.linspace(-1e-4, 1e-4, 50)
    assert tsk_edge.export(rule_base, "model.onnx", data=X).precision.arithmetic == "float32"
    np.testing.assert_allclose(tsk_edge.Predictor("model.onnx").predict(X), rule_base.predict(X), atol=1e-5)


def test_a_blank_can_be_a_condition():
    """The flag's range is wider than its column's, and must not choose the units."""
    inputs = with_blank_flag(Inputs(1, np.full(1, 0.002), np.full(1, 0.003)))
    rule_base = regressor(inputs, stump(1, 0.5, 1 / 32), np.array([[1.0, 0], [0, 0]]), [0, 5])
    X, expected = np.array([[0.002], [0.002123], [np.nan]]), [0, 0.123, 5]
    np.testing.assert_allclose(fixed_predictions(rule_base, X), expected, atol=1e-3)
    tsk_edge.export(rule_base, "model.onnx")
    np.testing.assert_allclose(tsk_edge.Predictor("model.onnx").predict(X), expected, atol=1e-5)
    assert not tsk_edge.export(rule_base, "other.c", data=X).parity.failed_rows


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_no_forest_overflows_and_every_core_gives_the_same_bits(seed):
    rule_base = random_rule_base(seed, wild=True, family="sparse", kind="table") if seed % 2 else like_trained(seed)
    code = fixed(rule_base, in_eight_bits=seed % 3 > 0, may_unroll=seed % 4 > 1)
    rows = extreme_rows(rule_base, "int32", 120, np.random.default_rng(seed))
    rows[:3] = code.units.integers(raw_rows(rule_base.inputs, usual_rows(rule_base)[:3]))
    expected = answers_on("x86-64", rows).outputs
    for core in CORES if code.on_avr.flash < 20_000 else ["cortex-m0+", "risc-v"]:
        np.testing.assert_array_equal(answers_on(core, rows[:7]).outputs, expected[:7])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_float_exports_pass_their_checks_in_float32(seed):
    """Export holds each to torch, which knows nothing of trees."""
    rule_base = random_rule_base(seed, family="sparse", kind="table")
    for name in ("model.onnx", "model.c"):
        report = tsk_edge.export(rule_base, name, weights=WEIGHT_TYPES[seed % 3], min_agreement=0)
        assert report.parity.rows and report.precision.arithmetic == "float32"


def test_rules_without_conditions_are_averaged():
    none = Antecedents.of(Ramp(), Product(), np.zeros((2, 1), int), np.full((2, 1), NO_CONDITION), 1.0)
    rule_base, X = regressor(Inputs(1, np.zeros(1), np.ones(1)), none, np.array([[1.0], [0]]), [0, 3]), np.ones((1, 1))
    np.testing.assert_allclose(fixed_predictions(rule_base, X), 2, atol=1e-3)
    assert not any(tsk_edge.export(rule_base, name).parity.failed_rows for name in ("other.c", "model.onnx"))


@pytest.mark.slow
def test_rules_that_do_not_fire_take_next_to_no_time():
    rng = np.random.default_rng(0)
    weights, X = rng.standard_normal((2, 100)), np.array([[0.1] * 100, [0.5] * 100])
    code = fixed(regressor(Inputs(100, np.zeros(100), np.ones(100)), stump(0, 0.5, 0.2), weights, [0, 0]))
    one, both = answers_on("cortex-m0+", code.units.integers(X)).instructions
    assert both - one > 5 * 100
