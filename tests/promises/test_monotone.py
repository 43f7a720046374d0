"""Monotone effects hold for any input, in every form of a model. A seeded search looks for counter-examples."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from c_programs import STRICT
from costs import measured
from helpers import cli, refusal, run, tool
from microcontrollers import linked
from random_models import at_its_slowest, like_trained, write
from scipy.optimize import lsq_linear
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import arange, from_numpy, ones, tensor

import tsk_edge
from tsk_edge import Predictor, SparseTSKClassifier, SparseTSKRegressor
from tsk_edge.errors import TskEdgeError
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.compiler import compiled
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.forest import usual_rows
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import Precision
from tsk_edge.formulas.memberships import Sigmoid
from tsk_edge.rulebase.monotone import comparisons, made_monotone, violation
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.runtimes.probes import raw_rows
from tsk_edge.training import paths
from tsk_edge.training.sparse import search
from tsk_edge.training.sparse.linear import Fold, Ridge

pytestmark = pytest.mark.xdist_group("monotone")
EFFECTS = {"age": 1, "water": -1}
QUICK = {"max_rules": 7, "teacher": None, "cv": 2, "random_state": 0}
FLOAT32 = 2e-6  # of the largest answer


def mixes(n_rows=400, seed=0):
    """The waves go against both effects in places, so only the constraint can make a model monotone."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n_rows, 3)), columns=["age", "water", "sand"])
    y = np.sqrt(X.age) + np.sin(9 * X.age) / 3 - X.water * X.sand + np.cos(7 * X.water) / 4 + np.abs(X.sand - 0.5)
    return X, y + rng.normal(0, 0.05, n_rows)


@cache
def fitted(kind):
    X, y = mixes()
    if kind == "classes":  # the positive class is the first, whose score is not the stored one
        return SparseTSKClassifier(monotone=EFFECTS, positive="hard", **QUICK).fit(X, np.where(y > 0.7, "hard", "soft"))
    options = {"free": {"monotone": None}, "budget": {"max_flash": 1900}}.get(kind, {})
    y = pd.DataFrame({"early": y, "late": y * y.abs()}) if kind == "targets" else y
    return SparseTSKRegressor(**{"monotone": EFFECTS, **QUICK, **options}).fit(X, y)


def worst_dip(answers, rule_base, effects=EFFECTS):
    """The largest step the wrong way, as a share of the largest answer, along lines through and far past the data."""
    rng, inputs, dips = np.random.default_rng(0), rule_base.inputs, []
    for name, sign in effects.items():
        column = inputs.column_names.index(name)
        low, high = (ends[inputs.sources == column][-1] for ends in (inputs.low, inputs.high))
        starts = raw_rows(inputs, rng.uniform(-1, 2, (12, inputs.n_features)))
        starts[:6] = raw_rows(inputs, rng.random((6, inputs.n_features)))
        for start in starts:  # some steps are finer than fixed point
            fine = rng.random((4, 1)) + np.arange(100) / 9000
            places = np.sort(np.concatenate([np.linspace(-0.6, 1.6, 200), fine.ravel(), [-50, -3, 4, 50]]))
            dips.append((np.tile(start, (len(places), 1)), sign))
            dips[-1][0][:, column] = low + places * (high - low)
    values = np.asarray(answers(np.vstack([rows for rows, _ in dips])), float).reshape(len(dips), len(places), -1)
    values = values[..., [rule_base.outputs.event]] if rule_base.outputs.classes else values
    signed = values * np.array([sign for _, sign in dips])[:, None, None]
    return (np.maximum.accumulate(signed, axis=1) - signed).max() / max(np.abs(values).max(), 1e-30)


def dip_in_c(code, rule_base, effects=EFFECTS):
    with compiled(code, rule_base, tool("gcc"), False) as program:
        return worst_dip(lambda X: rule_base.outputs.values_in(program.results(X)), rule_base, effects)


def dip_in_onnx(path):
    predictor = Predictor(path)
    return worst_dip(lambda X: predictor.rule_base_.outputs.values_in(predictor.run(X)), predictor.rule_base_)


def with_effects(rule_base, effects):
    return replace(rule_base, card=replace(rule_base.card, monotone=effects))


@cache
def random_monotone(number):
    """A forest with terms anywhere, which is mended, and has a ramp on a constrained column."""
    for seed in range(100 * number, 100 * number + 100):
        rule_base = like_trained(seed)
        inputs, forest = rule_base.inputs, rule_base.antecedents.forest
        if len(rule_base.outputs.classes) <= 2 and not inputs.categories and 4 <= rule_base.n_rules <= 32:
            columns = inputs.sources[forest.features[[0, -1]]]
            effects = dict(zip([inputs.column_names[column] for column in columns], (1, -1), strict=True))
            return simplify(made_monotone(with_effects(rule_base, effects)))


def test_the_search_finds_the_dips_of_a_free_model_and_export_refuses_to_call_it_monotone():
    free = fitted("free").rule_base_
    assert worst_dip(free.values, free) > 0.05 and dip_in_c(build_fixed(free, "model", Extras()), free) > 0.05
    with pytest.raises(TskEdgeError, match=r"the effect of '(age|water)' must be"):
        tsk_edge.export(with_effects(free, EFFECTS), "model.onnx")
    assert worst_dip(made_monotone(with_effects(free, EFFECTS)).values, free) < 1e-12


def test_the_search_finds_the_last_bit_that_the_usual_fixed_point_loses():
    models = [(with_effects(each, None), each.card.monotone) for each in map(random_monotone, range(8))]
    assert any(0 < dip_in_c(build_fixed(free, "model", Extras()), free, effects) < 1e-3 for free, effects in models)


@pytest.mark.parametrize("kind", ["values", "classes", "targets", "budget"])
def test_a_trained_model_is_monotone_in_every_export(kind):
    model = fitted(kind)
    model.save("model.pt")
    rule_base = tsk_edge.load("model.pt")
    assert rule_base.card.monotone == EFFECTS and comparisons(rule_base)
    assert worst_dip(rule_base.values, rule_base) < 1e-12
    weights = {"values": "int8", "classes": "float16"}.get(kind, "float32")
    tsk_edge.export(rule_base, "model.onnx", weights=weights, min_agreement=0)
    assert dip_in_onnx("model.onnx") < FLOAT32
    floats = build_c(rule_base, Precision("float32", "float32", "float32", weights), "model", Extras(), np.zeros(3))
    assert dip_in_c(floats, rule_base) < FLOAT32
    assert tsk_edge.export(rule_base, "model.c", arithmetic="fixed").change.agreement >= 0.99
    if kind == "budget":
        assert linked("cortex-m0+")[0] <= 1900
    for in_eight_bits in (False, True):
        assert dip_in_c(build_fixed(rule_base, "model", Extras(), in_eight_bits=in_eight_bits), rule_base) == 0


@pytest.mark.parametrize("number", range(6))
def test_any_forest_that_passes_the_proof_is_monotone_to_the_last_bit(number):
    rule_base = random_monotone(number)
    effects, X = rule_base.card.monotone, raw_rows(rule_base.inputs, usual_rows(rule_base))
    assert made_monotone(rule_base) is rule_base and worst_dip(rule_base.values, rule_base, effects) < 1e-12
    code = build_fixed(rule_base, "model", Extras(), in_eight_bits=number % 2)
    assert dip_in_c(code, rule_base, effects) == 0
    answers = []
    for each in (code, build_fixed(with_effects(rule_base, None), "model", Extras(), in_eight_bits=number % 2)):
        with compiled(each, rule_base, tool("gcc"), False) as program:
            answers.append(rule_base.outputs.values_in(program.results(X)))
    np.testing.assert_allclose(*answers, atol=0.001 * np.abs(answers).max())  # as the usual code, but for rounding


@pytest.mark.slow
@pytest.mark.parametrize("number", range(3))
def test_the_reported_costs_hold(number):
    rule_base = random_monotone(number)
    rule_base = at_its_slowest(rule_base) if number % 2 else rule_base
    code = write(build_fixed(rule_base, "model", Extras(), in_eight_bits=number % 3))
    real = measured(code, code.units.integers(raw_rows(rule_base.inputs, usual_rows(rule_base)[:8])))
    assert real.arm_flash <= code.on_arm.flash < real.arm_flash + 500 and real.stack <= code.on_arm.stack
    assert not real.avr_flash > code.on_avr.flash and real.most_instructions <= code.most_instructions
    assert code.instructions == pytest.approx(real.instructions, rel=0.25)


LEARNING = """
#include "model.c"
#include <stdio.h>
int main(void) {
    static model_state_t state;
    float row[4], out[MODEL_N_OUTPUTS];
    FILE *lessons = fopen("lessons.bin", "rb"), *rows = fopen("rows.bin", "rb"), *answers = fopen("answers.bin", "wb");
    while (fread(row, sizeof *row, 4, lessons) == 4) model_learn(&state, row, %s);
    while (fread(row, sizeof *row, 3, rows) == 3) {
        model_predict_learnt(&state, row, out);
        fwrite(out, sizeof out, 1, answers);
    }
    return fclose(lessons) | fclose(rows) | fclose(answers);
}
"""


@pytest.mark.parametrize("kind", ["values", "classes"])
def test_rows_that_say_the_opposite_cannot_undo_an_effect(kind):
    rule_base, X = fitted(kind).rule_base_, mixes(150, 1)[0]
    truth = 1 + X.water - X.age if kind == "values" else (X.age > X.water).astype(int)
    y = truth if kind == "values" else rule_base.classes_[truth]
    adapted, free = (each.adapted(X, y, passes=1) for each in (rule_base, with_effects(rule_base, None)))
    assert violation(adapted) is None and worst_dip(adapted.values, adapted) < 1e-12 < 0.05 < worst_dip(
        free.values, free
    )

    report = tsk_edge.export(rule_base, "model.c", learn=True)
    assert linked("cortex-m4")[0] <= report.flash_bytes
    Path("main.c").write_text(LEARNING % ("row + 3" if kind == "values" else "(int)row[3]"))
    run(tool("gcc"), *STRICT, "main.c", "-lm", "-o", "learn")
    np.column_stack([X, truth]).astype(np.float32).tofile("lessons.bin")

    def learnt_in_c(rows):
        rows.astype(np.float32).tofile("rows.bin")
        run("./learn")
        return np.fromfile("answers.bin", np.float32).reshape(len(rows), -1)

    assert worst_dip(learnt_in_c, rule_base) < FLOAT32
    np.testing.assert_allclose(learnt_in_c(X.to_numpy()), adapted.values(X.to_numpy()), atol=1e-4)


def test_partial_fit_and_the_adapt_command_follow_a_drift_and_keep_the_effects():
    (X, y), model = mixes(200, 2), SparseTSKRegressor()._adopt(fitted("values").rule_base_)
    tsk_edge.export(model.rule_base_, "model.onnx")
    X.assign(y=y + 2).to_csv("unit.csv", index=False)
    cli("adapt", "model.onnx", "unit.csv", "--target", "y", "-o", "unit.onnx")
    assert (
        dip_in_onnx("unit.onnx") < FLOAT32
        and np.std(y) / 1.5 > np.abs(Predictor("unit.onnx").predict(X) - y - 2).mean()
    )
    learnt = model.partial_fit(X.to_numpy(), y + 2).rule_base_
    assert worst_dip(learnt.values, learnt) < 1e-12


def test_locked_rules_stay_and_other_rules_are_beyond_proof():
    rule_base = fitted("values").rule_base_
    upper, biases = comparisons(rule_base)[0].upper[0], rule_base.consequents.biases.copy()
    biases[upper] -= 100
    edited = replace(rule_base, consequents=replace(rule_base.consequents, biases=biases))
    assert f"{upper + 1}" in violation(edited)
    mended = made_monotone(replace(edited, card=replace(edited.card, locked_rules=[int(upper)])))
    assert mended.consequents.biases[upper] == biases[upper] and worst_dip(mended.values, mended) < 1e-12
    assert "trees of ramps" in violation(replace(edited, antecedents=replace(edited.antecedents, membership=Sigmoid())))
    assert "did you mean 'age'" in violation(with_effects(rule_base, {"agee": 1}))


@pytest.mark.parametrize("shape, max_terms", [(0, None), (1, 0), (2, 1)])
def test_every_shape_learns_and_passes_the_proof(shape, max_terms, monkeypatch):
    shapes, (X, y) = search.shapes, mixes()
    monkeypatch.setattr(search, "shapes", lambda limits, _: [shapes(limits, True)[shape]])
    if shape == 0:  # the plain step, with autograd
        monkeypatch.setattr(paths, "FAST_TREE_PATHS", [])
    model = SparseTSKRegressor(monotone=EFFECTS, max_terms=max_terms, **QUICK).fit(X, y)
    rule_base = model.rule_base_
    assert rule_base.n_rules > 1 and violation(rule_base) is None and worst_dip(rule_base.values, rule_base) < 1e-12
    assert model.score(*mixes(seed=1)) > LinearRegression().fit(X, y).score(*mixes(seed=1))


def test_ridge_regression_finds_the_best_slopes_that_have_the_signs():
    rng, signs, rows = np.random.default_rng(0), np.array([1.0, -1, 0, 1, 1]), arange(60)
    x = rng.standard_normal((60, 5)) @ rng.standard_normal((5, 5))
    y = x @ [-1, 1, 1, 1, -0.2] + rng.standard_normal(60)
    ridge = Ridge(
        [from_numpy(x)], from_numpy(y[:, None]), False, ones(60), [Fold(rows[:40], rows[40:])], [tensor(signs)]
    )
    design = np.vstack([x - x.mean(axis=0), ridge.penalty.item() ** 0.5 * np.eye(5)])
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    theirs = lsq_linear(design, np.append(y - y.mean(), np.zeros(5)), bounds, method="bvls").x
    np.testing.assert_allclose(ridge.on_all_rows(from_numpy(x), tensor(signs)).slopes.ravel(), theirs, atol=1e-5)


def test_a_pipeline_renames_the_effects_and_another_positive_class_turns_them():
    X, y = mixes(100)
    steps = make_column_transformer((StandardScaler(), ["water", "age"]))
    inner = SparseTSKClassifier(monotone={0: -1, 1: 1}, **QUICK | {"max_rules": 1})
    model = FixedThresholdClassifier(make_pipeline(steps, inner), threshold=0.3, pos_label=0).fit(X, (y > 0.7) * 1)
    tsk_edge.save(model, "model.pt")
    rule_base = tsk_edge.load("model.pt")
    assert rule_base.card.monotone == {"age": -1, "water": 1} and violation(rule_base) is None


def table():
    X, y = mixes(100)
    kinds = np.random.default_rng(0).choice(["a", "b", "c"], 100)
    X.assign(kind=kinds, pair=np.where(y > 0.7, "hard", "soft"), y=y).to_csv("mixes.csv", index=False)
    return "train", "mixes.csv", "--max-rules", 1, "--folds", 0, "--set", "teacher=None"


@pytest.mark.parametrize(
    "options, effects",
    [
        ("--drop age --increasing SAND --decreasing 2", {"water": -1, "sand": 1}),
        (
            "--drop kind --drop pair --lags 1 --increasing age --decreasing water[t]",
            {"age[t]": 1, "age[t-1]": 1, "water[t]": -1},
        ),
    ],
)
def test_columns_are_named_as_in_other_options(options, effects):
    cli(*table(), "--target", "y", *options.split())
    cli("export", "model.pt")
    assert Predictor("model.onnx").rule_base_.card.monotone == effects


@pytest.mark.parametrize(
    "options, words",
    [
        ("--target y --increasing kind", "'kind' is a category"),
        ("--target y --increasing agee", "did you mean 'age'"),
        ("--target y --increasing y", "'y' is the target"),
        ("--target y --increasing age --drop age", "'age' is left out"),
        ("--target y --increasing age --decreasing 1", "two directions"),
        ("--target y --increasing age --window 4 --drop kind --drop pair", "name what they read"),
        ("--target y --increasing age --model htsk", "no parameter"),
        ("--target kind --increasing age", "two classes, and there are 3"),
        ("--target pair --increasing age --drop y", "--positive"),
    ],
)
def test_what_has_no_meaning_is_refused(options, words):
    assert words in refusal(*table(), *options.split())


def test_blanks_are_free_and_the_values_beside_them_are_not():
    X, y = mixes(200)
    X.loc[y > 1.1, "age"] = np.nan
    rule_base = SparseTSKRegressor(monotone={0: -1}, impute="median", **QUICK).fit(X, y).rule_base_
    assert rule_base.inputs.is_missing_flag.any() and worst_dip(rule_base.values, rule_base, {"age": -1}) < 1e-12
    assert rule_base.predict([[np.nan, 0.5, 0.5]]) > rule_base.predict([[0, 0.5, 0.5]])
