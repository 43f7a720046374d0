"""Each statistic's one definition gives SciPy's value in NumPy, ONNX, float C and fixed point, at the reported cost."""

import pickle

import numpy as np
import pytest
from costs import measured
from microcontrollers import answers_on
from random_models import one_statistic, write
from signal_data import reference_features

import tsk_edge
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import Precision
from tsk_edge.formulas.statistics import DEFINITIONS
from tsk_edge.rulebase.simplify import simplify

FORMULAS = [name for name, statistic in DEFINITIONS.items() if statistic.formula is not None]


def model_of(name, length):
    """And the values that SciPy gives."""
    model, X = one_statistic(name, length)
    expected = [reference_features(window, "xy", 1, [])[f"y {DEFINITIONS[name].wording}"] for window in X]
    return model, X, np.array(expected)


@pytest.mark.parametrize("name", FORMULAS)
def test_in_every_target(name):
    model, X, expected = model_of(name, 300)
    width = np.ptp(expected)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-6 * width, rtol=0)
    tsk_edge.export(model, "model.onnx", data=X)
    np.testing.assert_allclose(tsk_edge.Predictor("model.onnx").predict(X), expected, atol=1e-4 * width, rtol=0)
    precision = tsk_edge.export(model, "model.c", data=X).precision
    found = answers_on("x86-64", X.astype(precision.input), precision.output).outputs[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-4 * width, rtol=0)
    code = write(build_fixed(model, "model", Extras()))
    found = code.output_units.values(answers_on("x86-64", code.units.integers(X)).outputs)[:, 0]
    np.testing.assert_allclose(found, expected, atol=5e-3 * width, rtol=0)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_model_that_has_answered_can_be_pickled(name):
    model, X, _ = model_of(name, 64)
    expected = model.predict(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMULAS)
def test_its_cost_follows_from_its_formula(name):
    model, X, _ = model_of(name, 64)
    model = simplify(model)
    in_float = build_c(model, Precision(*["float32"] * 4), "model", Extras(), np.zeros(2))
    for code in (build_fixed(model, "model", Extras()), in_float):
        rows = code.units.integers(X[:2]) if code.interface.is_fixed else X[:2].astype(np.float32)
        real = measured(write(code), rows)
        assert real.arm_flash <= code.on_arm.flash and real.avr_flash <= code.on_avr.flash
        assert real.stack <= code.on_arm.stack and code.instructions == pytest.approx(real.instructions, rel=0.2)
