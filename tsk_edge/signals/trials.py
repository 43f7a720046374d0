"""Tries sets of features on the same rows, with a quick model that stands in for the rules."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor

from tsk_edge.data.dataset import Dataset
from tsk_edge.estimators.budget import Cost
from tsk_edge.estimators.feature_costs import affordable, cost_of
from tsk_edge.estimators.frames import without_rows_of_table
from tsk_edge.guards import guarded
from tsk_edge.jobs import run_all
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.training.sparse.candidates import Answers, Judge
from tsk_edge.training.sparse.linear import Fold, Ridge
from tsk_edge.training.sparse.problem import expected
from tsk_edge.training.teaching.teacher import Rows

_TREES, _ROWS_IN_A_TREE, _LENIENCY = 16, 1000, 0.5
_SLIGHT = 0.005  # of accuracy, which is not worth costlier features


class Trial(NamedTuple):
    name: str
    quality: str
    is_chosen: bool


def _aims(data: Dataset) -> Array:
    """As the search has them: one-hot classes, but one equation for two, or standard targets."""
    if data.task.labels(data.y) is None:
        amounts = data.task.amounts(data.y)
        return (amounts - amounts.mean(axis=0)) / (amounts.std(axis=0) + 1e-300)
    classes = data.task.classes(data.y)
    return np.eye(classes.max() + 1)[classes][:, int(classes.max() == 1) :]


def _answers(X: Array, rows: Rows, judge: Judge) -> Answers:
    """Of ridge regression, of a few random trees, or of both together, whichever is best."""
    x = torch.tensor((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300), dtype=torch.float32)
    ridge = Ridge([x] * len(judge.folds), rows.targets, rows.classify, rows.weights, judge.folds)
    linear, curved = [], []
    for fold, rule in zip(judge.folds, ridge.by_fold, strict=True):
        linear.append(expected(rule.scores(x[None, fold.test]), rows.classify)[0].T)
        forest = ExtraTreesRegressor(_TREES, min_samples_leaf=2, max_features="sqrt", random_state=0, n_jobs=1)
        forest.set_params(bootstrap=True, max_samples=min(len(fold.train), _ROWS_IN_A_TREE))
        forest.fit(x[fold.train].numpy(), rows.targets[fold.train].squeeze(1).numpy())
        curved.append(torch.tensor(forest.predict(x[fold.test].numpy()), dtype=torch.float32).reshape(linear[-1].shape))
    blends = (judge.marked([torch.cat(linear).lerp(torch.cat(curved), share)]) for share in (0, 0.5, 1))
    return min(blends, key=lambda answers: answers.error)


def _tried(data: Dataset, aims: Array, rows: Rows, judge: Judge, budget: Cost) -> tuple[Answers, Cost]:
    assert data.front_end is not None
    features = affordable(data.front_end, data.X, aims, data.weights, budget)
    return _answers(data.X[:, features], rows, judge), cost_of(data.front_end, Inputs.fit(data.X), features)


@guarded
def try_sets(sets: Mapping[str, Dataset], budget: Cost, n_jobs: int | None = 1) -> list[Trial]:
    """None if the rows are too few to validate on. Under a budget, each set has only what that can pay for."""
    first = next(iter(sets.values()))
    folds = [Fold(*map(torch.from_numpy, split)) for split in first.folds(np.random.default_rng(0))]
    if not folds or not first.task.can_learn(first.y):
        return []
    aims, classify = _aims(first), first.task.labels(first.y) is not None
    targets, weights = (torch.tensor(values, dtype=torch.float32) for values in (aims, first.weights))
    rows = Rows(torch.empty(len(aims), 0), torch.empty(0), targets, classify, weights)
    judge = Judge(rows, folds, first.scheme.kind)
    tasks = [partial(_tried, without_rows_of_table(data), aims, rows, judge, budget) for data in sets.values()]
    found = dict(zip(sets, run_all(tasks, n_jobs), strict=True))
    answers, costs = {name: found[name][0] for name in sets}, {name: found[name][1] for name in sets}
    within = [name for name in sets if costs[name].is_within(budget)] or [min(sets, key=costs.__getitem__)]
    best = min((answers[name] for name in within), key=lambda each: each.error)

    def will_do(each: Answers) -> bool:
        is_slightly_behind = classify and (best.hits.double() - each.hits.double()).mean() < _SLIGHT
        return bool(is_slightly_behind) or judge.is_as_good(each, best, _LENIENCY)

    def quality(name: str) -> str:
        if not costs[name].is_within(budget):
            return f"(needs {costs[name].beyond(budget)})"
        each = answers[name]
        return f"{each.hits.double().mean():.1%}" if classify else f"R2 {1 - each.error / aims.shape[1]:.3f}"

    chosen = min((name for name in within if will_do(answers[name])), key=lambda name: costs[name].instructions)
    return [Trial(name, quality(name), name == chosen) for name in sets]
