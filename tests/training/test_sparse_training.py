"""The steps of growing short rules, each against something plainer."""

import numpy as np
import pytest
import torch
from sklearn.feature_selection import f_regression

from tsk_edge.training.fast.trees import HandDerivedTreeStep
from tsk_edge.training.sparse.conversion import parts_of
from tsk_edge.training.sparse.growth import Limits, grow, rule_counts
from tsk_edge.training.sparse.problem import Features, Problem, standardise
from tsk_edge.training.sparse.pruning import prune
from tsk_edge.training.sparse.search import Fitted
from tsk_edge.training.sparse.selection import select_features
from tsk_edge.training.sparse.step import AutogradStep
from tsk_edge.training.sparse.trees import Trees


def generator():
    return torch.Generator().manual_seed(0)


def small_problem(task):
    z = torch.rand(200, 5, generator=generator())
    z[:, 4] = z[:, 4].round()
    value = torch.sin(5 * z[:, 0]) + 2 * z[:, 1] * z[:, 4] + 0.3 * torch.randn(200, generator=generator())
    classes = torch.bucketize(value, torch.tensor([0.0, 1.0]))
    targets = {"value": value[:, None], "two": (value > 0.5)[:, None].float(), "three": torch.eye(3)[classes]}[task]
    row_weights = torch.rand(2, 200, generator=generator())
    return z, Problem(standardise(z, generator()), targets, task != "value", row_weights, torch.tensor([0.5, 9.0]))


def doubled(parts):
    return [part.double() if part.is_floating_point() else part for part in parts]


@pytest.mark.parametrize("n_terms", [0, 2, 5])
@pytest.mark.parametrize("task", ["value", "two", "three"])
def test_the_hand_derived_step_follows_autograd(task, n_terms):
    _, problem = small_problem(task)
    *_, trees = grow(problem, Limits(4, 3, n_terms), generator())
    targets, row_weights, penalties = doubled([problem.targets, problem.row_weights, problem.penalties])
    problem = Problem(Features(*doubled(problem.features)), targets, problem.classify, row_weights, penalties)
    start = Trees(*doubled(trees))
    fast, plain = HandDerivedTreeStep(start, problem), AutogradStep(start, problem)
    for rows in torch.arange(200).split(25):
        fast(rows, 0.04)
        plain(rows, 0.04)
    assert not torch.equal(fast.trees().thresholds, start.thresholds)
    torch.testing.assert_close(fast.trees(), plain.trees())


@pytest.mark.parametrize("n_terms", [0, 2, 5])
def test_the_rule_base_gives_the_trees_scores(n_terms):
    z, problem = small_problem("three")
    *_, trees = grow(problem, Limits(6, 3, n_terms), generator())
    antecedents, consequents = parts_of(Fitted(trees.members(slice(0, 1)), problem, torch.arange(5)))
    z = z.double().numpy()
    scores = np.einsum("nr,nro->no", antecedents.firing(z), consequents.rule_scores(z))
    np.testing.assert_allclose(scores, trees.scores(problem.features.x)[0].T, atol=1e-4)


def test_pruning_keeps_the_terms_that_matter():
    _, problem = small_problem("value")
    [trees] = grow(problem, Limits(1, 1, 5), generator())
    weights = torch.tensor([0.01, -2.0, 0.0, 1.0, 0.02, 0.5]).expand_as(trees.weights)
    pruned = prune(trees._replace(weights=weights), problem, 2, generator())
    assert pruned.has_term[0].ravel().tolist() == [0, 1, 0, 1, 0, 1]
    torch.testing.assert_close(pruned.weights, weights, atol=0.021, rtol=0)


@pytest.mark.parametrize("limits", [Limits(1, 8, 0), Limits(8, 3, 0), Limits(64, 2, 0), Limits(500, 12, 0)], ids=str)
def test_stages_reach_the_limit_and_at_most_double(limits):
    counts = np.array(rule_counts(limits))
    assert (counts[0], counts[-1]) == (1, min(limits.rules, 2**limits.conditions))
    assert ((counts[:-1] < counts[1:]) & (counts[1:] <= 2 * counts[:-1])).all()


def test_wide_data_is_screened_by_the_f_test_on_the_training_rows_alone():
    z, y = torch.rand(40, 300, generator=generator()), torch.rand(40, 1, generator=generator())
    chosen = select_features(z, torch.arange(300), y, False, (torch.arange(40) < 30).float(), 50, generator())
    assert chosen.tolist() == sorted(np.argsort(-f_regression(z[:30].numpy(), y[:30, 0].numpy())[0])[:50])
