"""The steps of growing short rules, each against something plainer."""

from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from sklearn.feature_selection import f_regression
from sklearn.linear_model import Ridge as TheirRidge

from tsk_edge.training.fast.trees import HandDerivedTreeStep
from tsk_edge.training.sparse.conversion import in_reading_order, parts_of
from tsk_edge.training.sparse.growth import Effort, Grower
from tsk_edge.training.sparse.linear import Fold, Ridge
from tsk_edge.training.sparse.plan import Plan
from tsk_edge.training.sparse.problem import Features, Problem, standardise
from tsk_edge.training.sparse.pruning import prune
from tsk_edge.training.sparse.selection import select_features
from tsk_edge.training.sparse.splitting import find_splits, with_splits
from tsk_edge.training.sparse.step import AutogradStep
from tsk_edge.training.sparse.trees import Trees

PLANS = {
    "tree": Plan(5, 7, 3, 5),
    "plain tree": Plan(5, 7, 3, 0),
    "sum": Plan(5, 7, 2, 2, is_sum=True),
    "plain sum": Plan(5, 7, 1, 0, is_sum=True, has_plain_leaves=True),
    "linear and sum": Plan(5, 7, 2, 5, is_sum=True, has_plain_leaves=True),
}


def generator():
    return torch.Generator().manual_seed(0)


def small_problem(task):
    z = torch.rand(200, 5, generator=generator())
    z[:, 4] = z[:, 4].round()
    value = torch.sin(5 * z[:, 0]) + 2 * z[:, 1] * z[:, 4] + 0.3 * torch.randn(200, generator=generator())
    classes = torch.bucketize(value, torch.tensor([0.0, 1.0]))
    targets = {"value": value[:, None], "two": (value > 0.5)[:, None].float(), "three": torch.eye(3)[classes]}[task]
    features, row_weights = standardise(z, torch.arange(5), generator()), torch.rand(2, 200, generator=generator())
    return z, Problem(features, targets, task != "value", row_weights, torch.tensor([0.5, 9.0]))


def grown(problem, plan):
    *_, trees = Grower(problem, plan, generator(), Effort(20, 64, 0.06, 800)).stages()
    return trees


def doubled(parts):
    return [part.double() if part is not None and part.is_floating_point() else part for part in parts]


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("task", ["value", "two", "three"])
def test_the_hand_derived_step_follows_autograd(task, plan):
    _, problem = small_problem(task)
    start = Trees(*doubled(grown(problem, PLANS[plan])))
    features = Features(*doubled(getattr(problem.features, field.name) for field in fields(Features)))
    targets, row_weights, penalties = doubled([problem.targets, problem.row_weights, problem.penalties])
    problem = Problem(features, targets, problem.classify, row_weights, penalties)
    fast, plain = (step(start, problem, generator()) for step in (HandDerivedTreeStep, AutogradStep))
    for rows in problem.draw(400, generator()).split(50, dim=1):
        fast(rows, 0.04)
        plain(rows, 0.04)
    assert not torch.equal(fast.trees().thresholds, start.thresholds)
    torch.testing.assert_close(fast.trees(), plain.trees())


@pytest.mark.parametrize("plan", PLANS)
def test_the_rule_base_is_a_forest_with_the_trees_scores(plan):
    z, problem = small_problem("three")
    trees, z = grown(problem, PLANS[plan]).members(slice(0, 1)), z.double().numpy()
    parts = parts_of(trees, problem.features)
    for antecedents, consequents in (parts, in_reading_order(*parts, z, 1)):
        assert antecedents.forest.n_trees == trees.n_trees and (trees.n_trees > 1) == PLANS[plan].is_sum
        scores = np.einsum("nr,nro->no", antecedents.firing(z), consequents.rule_scores(z))
        np.testing.assert_allclose(scores, trees.scores(problem.features.x[None])[0].T, atol=1e-4)


@pytest.mark.parametrize("plan", PLANS)
def test_new_rules_move_no_score(plan):
    _, problem = small_problem("value")
    plan, x = PLANS[plan], problem.features.x.expand(2, -1, -1)
    trees = grown(problem, plan._replace(rules=4))
    larger = with_splits(trees, find_splits(trees, problem, plan, 800, [0] * len(trees.levels), generator()), 7, plan)
    assert larger.n_rules > trees.n_rules
    torch.testing.assert_close(larger.scores(x), trees.scores(x))


def test_rows_are_drawn_by_their_weights():
    _, problem = small_problem("value")
    problem = replace(problem, row_weights=problem.row_weights * (problem.row_weights > 0.3))
    for rows, weights in zip(problem.draw(5000, generator()), problem.row_weights, strict=True):
        counts = rows.bincount(minlength=200)
        assert (counts - 5000 * weights / weights.sum()).abs().max() < 1 and not counts[weights == 0].any()


def test_pruning_keeps_the_terms_that_matter():
    _, problem = small_problem("value")
    trees = grown(problem, Plan(5, 1, 1, 5))
    trees = trees._replace(slopes=torch.tensor([0.01, -2.0, 0.0, 1.0, 0.02]).expand_as(trees.slopes))
    pruned = prune(trees, problem, 2, generator())
    assert pruned.has_term[0].ravel().tolist() == [0, 1, 0, 1, 0]
    torch.testing.assert_close((pruned.slopes, pruned.levels), (trees.slopes, trees.levels), atol=0.021, rtol=0)


def test_ridge_is_scikit_learns():
    _, problem = small_problem("value")
    x, weights, rows = problem.features.x, problem.row_weights[0], torch.arange(200)
    ridge = Ridge([x], problem.targets, False, weights, [Fold(rows[:150], rows[150:])])
    theirs = TheirRidge(ridge.penalty.item()).fit(x.numpy(), problem.targets.numpy(), weights.numpy())
    np.testing.assert_allclose(
        ridge.on_all_rows(x).scores(x[None]).ravel(), theirs.predict(x.numpy()).ravel(), atol=1e-4
    )


@pytest.mark.parametrize("rules, conditions", [(1, 8), (8, 3), (64, 2), (500, 12)])
def test_stages_reach_the_limit_and_at_most_double(rules, conditions):
    counts = np.array(Plan(5, rules, conditions, 0).rule_counts)
    assert (counts[0], counts[-1]) == (1, min(rules, 2**conditions))
    assert ((counts[:-1] < counts[1:]) & (counts[1:] <= 2 * counts[:-1])).all()


def test_wide_data_is_screened_by_the_f_test_on_the_training_rows_alone():
    z, y = torch.rand(40, 300, generator=generator()), torch.rand(40, 1, generator=generator())
    chosen = select_features(z, torch.arange(300), y, False, (torch.arange(40) < 30).float(), 50, generator())
    assert chosen.tolist() == sorted(np.argsort(-f_regression(z[:30].numpy(), y[:30, 0].numpy())[0])[:50])


def test_rivals_start_with_different_splits_and_each_member_goes_on_from_its_best():
    _, problem = small_problem("value")
    problem = replace(problem, row_weights=problem.row_weights.repeat(3, 1), penalties=problem.penalties.repeat(3))
    grower = Grower(problem, PLANS["tree"], generator(), Effort(20, 64, 0.06, 800), n_rivals=3)
    _, first_splits, rivals, last = grower.stages()
    assert all(len(features.unique()) == 3 for features in first_splits.features[:, 0].view(3, 2).T)
    errors = grower.errors(rivals)
    assert len(last.levels) == 2 and (grower.errors(grower.best(rivals)) < 1.05 * errors.amin(dim=0)).all()
    assert errors.max() > 1.2 * errors.min()
