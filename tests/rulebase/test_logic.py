"""Rules with any mix of sets, OR, NOT and weights answer as the textbook says, in NumPy and in torch."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from general_models import EVERY_SHAPE, HIGH, LOW, STRAIGHT, Written, membership, rows_for

import tsk_edge
from tsk_edge.errors import TskEdgeError
from tsk_edge.explain import plots
from tsk_edge.rule_text.raw_units import RawRules
from tsk_edge.rulebase.logic import general_antecedents, general_premises
from tsk_edge.rulebase.premises import Condition, Operators, Premise
from tsk_edge.training.network import network_of, torch_values


@pytest.mark.parametrize("seed", range(40))
def test_answers_are_the_textbooks(seed):
    written = Written(seed)
    X = written.rows(seed)
    for values in (written.rule_base.values(X), torch_values(written.rule_base, X)):
        np.testing.assert_allclose(values, written.values(X), rtol=0, atol=1e-7)
    np.testing.assert_array_equal(written.rule_base.raw_novelty(X) > 1, written.is_idle(X))


@pytest.mark.parametrize("seed", range(8))
def test_rules_come_back_from_a_checkpoint_as_they_were_written(seed):
    written = Written(seed)
    written.rule_base.save("model.pt")
    again = tsk_edge.load("model.pt")
    assert general_premises(again.antecedents) == general_premises(written.rule_base.antecedents)
    assert RawRules(again).operators == written.operators
    for found, given in zip(RawRules(again).premises, written.premises, strict=True):
        conditions = [c._replace(points=pytest.approx(c.points, rel=1e-14)) for c in given.conditions]
        assert found == (tuple(conditions), given.is_or, pytest.approx(given.weight, rel=1e-14))
    np.testing.assert_array_equal(again.values(rows_for(seed)), written.rule_base.values(rows_for(seed)))


@pytest.mark.parametrize("seed", range(20))
def test_float32_keeps_rows_on_corners_on_their_side(seed):
    rule_base, X = Written(seed, STRAIGHT).rule_base, rows_for(seed)
    np.testing.assert_allclose(rule_base.in_float32().values(X), rule_base.values(X), atol=1e-3)


def test_far_from_all_gaussians_the_nearest_rule_answers():
    premises = [Premise((Condition(0, "gaussian", (centre, 0.01)),)) for centre in (0.0, 1.0)]
    premises.append(Premise((Condition(0, "trapezoid", (0.4, 0.5, 0.5, 0.6)),)))
    firing = general_antecedents(premises, Operators()).firing(np.array([[-1e6], [1e6]]))
    np.testing.assert_array_equal(firing, [[1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize(
    "premise, cause",
    [
        (Premise((Condition(0, "trapezoid", (0, 2, 1, 3)),)), "not in rising order"),
        (Premise((Condition(0, "below", (1, 0)),)), "not in rising order"),
        (Premise((Condition(0, "gaussian", (0, 0)),)), "no width"),
        (Premise((Condition(0, "above", (0, 1e12)),)), "too far outside"),
        (Premise((Condition(0, "sigmoid", (0, 1)),)), "a sigmoid set cannot"),
        (Premise((), weight=-1), "weight is negative"),
    ],
)
def test_senseless_rules_are_refused(premise, cause):
    with pytest.raises(TskEdgeError, match=cause):
        general_antecedents([premise], Operators())


@pytest.mark.parametrize("seed", range(6))
def test_the_points_have_their_gradients(seed):
    network = network_of(Written(seed, EVERY_SHAPE, most_rules=4).rule_base)
    z = torch.tensor(np.random.default_rng(seed).random((6, len(LOW))))
    apart = network.sets.points.detach() + 0.01 * torch.arange(4)  # a vertical side has a slope one way only

    def scores(points):
        return torch.func.functional_call(network, {"sets.points": points}, z)

    assert torch.autograd.gradcheck(scores, apart.requires_grad_(), fast_mode=True)


@pytest.mark.parametrize("seed", range(4))
def test_tuning_lowers_the_error_and_leaves_valid_sets(seed):
    rule_base, X = Written(seed).rule_base, rows_for(seed)
    network, z = network_of(rule_base), torch.tensor((X - LOW) / (HIGH - LOW))
    network.sets.constrain()
    np.testing.assert_array_equal(network.sets.antecedents().points, rule_base.antecedents.points)
    optimiser, losses = torch.optim.Adam(network.parameters(), 0.03), []
    for _ in range(15):
        optimiser.zero_grad()
        (loss := (network(z) - z[:, :1]).square().mean()).backward()
        optimiser.step()
        network.sets.constrain()
        losses.append(loss.item())
    tuned = replace(rule_base, antecedents=network.sets.antecedents(), consequents=network.consequents())
    assert losses[-1] < losses[0] and (tuned.antecedents.points != rule_base.antecedents.points).any()
    np.testing.assert_allclose(tuned.scores(X), network.all_scores(z), atol=1e-5)


def test_a_summary_and_the_plot_of_memberships_show_each_shape():
    written = Written(1)
    assert "AND by " in str(written.rule_base.summary()) and written.rule_base.summary().as_data()["is_sum"] is False
    conditions = {condition for premise in written.premises for condition in premise.conditions}
    curves = [line.get_data() for axes in plots.memberships(written.rule_base).axes for line in axes.lines]
    assert len(curves) == len(conditions)
    for condition in conditions:
        assert any(np.allclose(y, [membership(condition, place) for place in x], atol=1e-5) for x, y in curves)
