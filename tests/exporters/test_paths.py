"""The plain emitters serve any rule base, and each fast path gives their answers."""

from dataclasses import dataclass

import numpy as np
import pytest
from c_programs import build
from helpers import graph_answers, reaches
from zoo import export_case, fitted

import tsk_edge
from tsk_edge import AYATSKClassifier, Predictor
from tsk_edge.checkpoint import Checkpoint, write_checkpoint
from tsk_edge.explain.gradients import score_gradients
from tsk_edge.exporters import fast_paths
from tsk_edge.exporters.c import model as c_model
from tsk_edge.exporters.onnx import model as onnx_model
from tsk_edge.exporters.program import lower
from tsk_edge.formulas.aggregations import Aggregation, p_norm
from tsk_edge.formulas.links import TopUp
from tsk_edge.formulas.memberships import Membership
from tsk_edge.rulebase import Antecedents, Card, Classes, Consequents, Inputs, RuleBase

CASES = [
    "sparse-classifier-wine",
    "sparse-classifier-limited",
    "sparse-classifier-no_terms",
    "sparse-regressor-d2",
    "ayatsk-classifier-wine",
    "ayatsk-classifier-coinciding",
    "ayatsk-regressor-d10000",
    "ayatsk-classifier-d10000_k10",
    "mhtsk-classifier-wine",
    "mhtsk-classifier-d1500",
    "mhtsk-regressor-distinct",
]


def answers_in_both_formats(model, X, export=tsk_edge.export):
    precision = export(model, "model.c").precision
    export(model, "model.onnx")
    return [graph_answers(Predictor("model.onnx"), X)[1], build("host", precision)(X)[1]]


@pytest.mark.slow
def test_the_cases_reach_every_fast_path():
    rule_bases = [fitted(case)[0].rule_base_ for case in CASES]
    for kinds in (c_model.EMITTERS, onnx_model.EMITTERS):
        chosen = {step.kind for each in rule_bases for step in fast_paths.with_fast_paths(lower(each), kinds)}
        assert chosen >= {path.kind for path in fast_paths.FAST_PATHS} & set(kinds)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_fast_paths_give_the_plain_answers(case, monkeypatch):
    model, X, _ = fitted(case)
    fast = answers_in_both_formats(case, X, export_case)
    monkeypatch.setattr(fast_paths, "FAST_PATHS", [])
    plain = answers_in_both_formats(model, X)
    tolerance = 1e-4 if "classifier" in case else 1e-5 * np.ptp(model.predict(X))
    np.testing.assert_allclose(fast, plain, atol=tolerance, rtol=0)


@dataclass(frozen=True)
class Cauchy(Membership):
    kind = "cauchy_of_this_test"

    def log_value(self, ops, distance):
        return -ops.log(1 + distance * distance)


@dataclass(frozen=True)
class Hamacher(Aggregation):
    """At a sharpness of 1; above, it tends to the minimum."""

    kind = "hamacher_of_this_test"
    sharpness: float

    def log_strength(self, ops, log_memberships):
        odds = ops.at_least(ops.exp(-log_memberships) - 1, 0.0)
        return -ops.log(1 + p_norm(ops, odds, self.sharpness))


def test_formulas_that_the_product_has_never_seen_work_everywhere():
    """Their rules also have terms on other features than their conditions, and stand for several rules."""
    rng = np.random.default_rng(0)
    X = rng.random((30, 9)) * 50
    features, term_features = np.array([[0, 4], [7, 7]]), np.array([[1], [4], [8], [1]])
    centres, spreads, counts = rng.random((4, 2)), 0.2 + rng.random((4, 2)), np.array([1, 3, 1, 2])
    weights, biases = rng.uniform(-1, 1, (4, 3, 1)), rng.uniform(0, 0.6, (4, 3))
    rule_base = RuleBase(
        Inputs.fit(X),
        Antecedents(Cauchy(), Hamacher(7.0), features, centres, spreads, counts),
        Consequents(term_features, weights, biases),
        Classes(np.arange(3), TopUp()),
        Card("ayatsk"),
    )
    write_checkpoint(Checkpoint(rule_base, AYATSKClassifier().get_params(), {}, None), "model.pt")
    model = tsk_edge.load("model.pt")

    def by_hand(z):
        memberships = 1 / (1 + ((z[:, features.repeat(2, axis=0)] - centres) / spreads) ** 2)
        strengths = counts / (1 + ((1 / memberships - 1) ** 7).sum(axis=2) ** (1 / 7))
        rule_scores = z[:, term_features] * weights[..., 0] + biases
        return (strengths[..., None] * rule_scores).sum(axis=1) / strengths.sum(axis=1, keepdims=True)

    for rows, tolerance in reaches(X)[:2]:
        expected = TopUp().values(by_hand(rule_base.inputs.transform(rows)))
        for found in (rule_base.values(rows), model.predict_proba(rows), *answers_in_both_formats(model, rows)):
            np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)
    z, steps = rule_base.inputs.transform(X), 1e-6 * np.eye(9)
    slopes = np.stack([(by_hand(z + step) - by_hand(z - step)) / 2e-6 for step in steps], axis=2)
    np.testing.assert_allclose(score_gradients(rule_base, z), slopes, atol=1e-5)
    predictor = Predictor("model.onnx")
    why = predictor.explain(X)
    np.testing.assert_allclose(why.base + why.contributions.sum(axis=2), by_hand(z), atol=1e-6)
    assert np.flatnonzero(predictor.feature_importances_).tolist() == [0, 1, 4, 7, 8]
    first_rule = predictor.rules().text(most_rules=1)
    assert "x1 is" in first_rule and "x5 is" in first_rule and "* x2" in first_rule
