"""Other fuzzy tools give a model's answers from the .fis file that it is written as."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fis_peers import by_fuzzylite, by_octave
from general_models import HIGH, LOW, STRAIGHT, Written, controller, rows_for
from hypothesis import given
from hypothesis import strategies as st
from random_models import like_trained, one_statistic, random_rule_base

import tsk_edge
from tsk_edge.errors import TskEdgeError
from tsk_edge.fis import check_fis, fis_notes, fis_rows, fis_text, read_fis
from tsk_edge.formulas.aggregations import GeometricMean, Minimum, Product
from tsk_edge.formulas.memberships import Gaussian
from tsk_edge.rule_text.raw_units import RawRules
from tsk_edge.rulebase import Antecedents
from tsk_edge.runtimes.probes import probe_groups

pytestmark = pytest.mark.xdist_group("fis_writing")


def saved(rule_base, path="model.fis"):
    Path(path).write_text(text := fis_text(rule_base, "model"), encoding="ascii")
    check_fis(text, rule_base)
    return path


def assert_same_scores(rule_base, X, theirs):
    """To 1e-6 of the output scale, which is the largest score, and at least a target's range."""
    scores, units = rule_base.scores(X), rule_base.outputs.score_units
    assert (np.abs(theirs - units.values(scores)) / units.gain).max() <= 1e-6 * max(1, np.abs(scores).max())


@pytest.fixture(scope="module")
def trained():
    """With a category, blanks that tell something, a column that is not needed, and names that no tool takes."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"größe (cm)": rng.uniform(0, 9, 400), "is": rng.normal(50, 9, 400), "same": 1.0})
    X["site"] = pd.Categorical(rng.choice(["north", "it's\n[south]"], 400))
    X.loc[::6, "is"] = np.nan
    y = 4 * np.sin(X.iloc[:, 0]) + 5 * X["is"].isna() + (X.site == "north") * X["is"].fillna(50) / 10
    return tsk_edge.SparseTSKRegressor(max_rules=12, teacher=None, impute="median", random_state=0).fit(X, y), X


def test_the_files_comments_are_enough_to_get_a_trained_models_answers_from_fuzzylite(trained):
    model, X = trained
    X = X[:60].assign(**{"größe (cm)": np.linspace(-30, 40, 60)})
    text, made = Path(saved(model.rule_base_)).read_text(), {}
    for name, recipe in re.findall(r"^%   (\w+): (.*)", text, re.M):
        if recipe.startswith("the same as "):
            made[name] = made[recipe.split()[-1]]
            continue
        column, *word = map(eval, re.findall(r"""'[^']*'|"[^"]*\"""", recipe))
        if recipe.startswith("1 if"):
            made[name] = ((X[column] == word[0]) if word else X[column].isna()).astype(float)
        else:
            fill, bounds = re.search(r"or (\S+) if", recipe)[1], re.search(r"\[(\S+) (\S+)\]", recipe).groups()
            made[name] = X[column].fillna(float(fill)).clip(*map(float, bounds))
    assert {"groe_cm", "groe_cm_2", "is_is_missing"} < set(made) and "same" not in made
    theirs = by_fuzzylite("model.fis", pd.DataFrame(made).to_numpy())[:, 0]
    np.testing.assert_allclose(theirs, model.predict(X), atol=1e-6 * model.rule_base_.outputs.link.gain)
    notes = fis_notes(model.rule_base_)
    assert all(f"% {note}\n" in text for note in notes)
    assert [note.split()[0] for note in notes[:4]] == ["Clip", "Fill", "Pass", "Pass"]


@cache
def tables(count):
    return [model for model in map(like_trained, range(3 * count)) if model.front_end is None][:count]


@pytest.mark.parametrize("number", range(8))
def test_fuzzylite_gives_a_forests_scores(number):
    rule_base = tables(8)[number]
    X, rules = probe_groups(rule_base)[0][::4], RawRules(rule_base)
    features, is_clear = (
        rules.scales.origins + rules.scales.units * rule_base.inputs.transform(X),
        np.ones(len(X), bool),
    )
    for condition in {condition for premise in rules.premises for condition in premise.conditions}:
        # fuzzylite takes a value within 1e-6 of a corner for the corner, whatever the units.
        is_clear &= np.abs(features[:, [condition.feature]] - condition.points).min(axis=1) > 1e-6
    assert is_clear.sum() >= 30 and (is_clear.all() or "within 1e-6" in " ".join(fis_notes(rule_base)))
    assert_same_scores(rule_base, X[is_clear], by_fuzzylite(saved(rule_base), fis_rows(rule_base, X[is_clear])))
    assert ("softmax" in " ".join(fis_notes(rule_base))) == bool(rule_base.outputs.classes)


@pytest.mark.parametrize("seed", range(12))
def test_fuzzylite_gives_the_scores_of_any_mix_of_rules(seed):
    written = Written(seed)
    strengths = written.strengths(X := rows_for(seed))
    X = X[strengths.any(axis=1) & ((strengths == 0) | (strengths > 1e-5)).all(axis=1)]  # it leaves weak rules out
    assert len(X) >= 10
    assert_same_scores(written.rule_base, X, by_fuzzylite(saved(written.rule_base), fis_rows(written.rule_base, X)))


@pytest.mark.parametrize("aggregation", [Product(), Minimum(), GeometricMean()])
def test_fuzzylite_gives_the_scores_of_families_with_plain_gaussians(aggregation):
    rule_base, rng = Written(3).rule_base, np.random.default_rng(0)
    size = rule_base.n_rules, len(LOW)
    sets = np.arange(len(LOW))[None], rng.random(size), rng.uniform(0.5, 1, size), rng.integers(1, 4, size[0])
    rule_base = replace(rule_base, antecedents=Antecedents(Gaussian(), aggregation, *sets))
    X = rows_for(0)
    assert_same_scores(rule_base, X, by_fuzzylite(saved(rule_base), fis_rows(rule_base, X)))


def test_octave_gives_the_scores_too(trained):
    models = [
        trained[0].rule_base_,
        tables(1)[0],
        Written(3, ["gaussian"]).rule_base,
        Written(2, ["gaussian"]).rule_base,
    ]
    rows = [probe_groups(model)[0][100:106] for model in models]
    cases = [
        (saved(model, f"{n}.fis"), fis_rows(model, X)) for n, (model, X) in enumerate(zip(models, rows, strict=True))
    ]
    for model, X, theirs in zip(models, rows, by_octave(cases), strict=True):
        assert_same_scores(model, X, theirs)


@given(st.integers(0, 2**32))
def test_any_rules_read_back_with_their_answers_and_then_keep_their_text(seed):
    written = Written(seed, most_rules=4)
    again, X = read_fis(fis_text(written.rule_base, "model"), "model.fis"), rows_for(seed, 10)
    assert_same_scores(written.rule_base, X, again.values(fis_rows(written.rule_base, X)))
    text = fis_text(again, "model")
    assert fis_text(read_fis(text, "model.fis"), "model") == text


def test_a_controller_keeps_its_inputs_triangles_and_shared_sets():
    text = fis_text(controller(0).rule_base, "a fan's\ncontroller")
    assert "Name='a_fan_s_controller'" in text and text.count("'trimf'") == 10 and "'linear'" not in text
    inputs = read_fis(text, "model.fis").inputs
    assert (inputs.names, inputs.low.tolist(), inputs.high.tolist()) == (tuple("abcd"), LOW.tolist(), HIGH.tolist())


def test_the_check_notices_another_models_text():
    written = Written(4, STRAIGHT)
    written.levels = written.levels + 0.01
    with pytest.raises(TskEdgeError, match="differs from the model"):
        check_fis(fis_text(written.as_rule_base(), "model"), written.rule_base)


def test_what_the_format_lacks_is_refused_by_name():
    with pytest.raises(TskEdgeError, match="cannot hold a front end"):
        fis_text(one_statistic("mean", 8)[0].rule_base_, "model")
    with pytest.raises(TskEdgeError, match="cannot hold composite_exponential sets under the yager"):
        fis_text(random_rule_base(0, family="ayatsk", kind="table"), "model")
