"""The teacher "auto": extra trees, boosting, a network and a linear model, weighted on the folds."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from torch import Tensor

from tsk_edge.jobs import Task
from tsk_edge.rulebase.arrays import Array
from tsk_edge.training.sparse.linear import Fold, Ridge
from tsk_edge.training.sparse.problem import expected
from tsk_edge.training.sparse.trees import Trees
from tsk_edge.training.teaching.made_up import Evener
from tsk_edge.training.teaching.networks import Layers, scores_of, train_networks
from tsk_edge.training.teaching.teacher import Rows, Teacher

_FEWEST_ROWS, _MOST_ROWS = 100, 20_000  # fewer teach it nothing, and more leave it nothing to add
_MOST_FEATURES, _MOST_ANSWERS = 512, 300_000  # each of the extra trees holds twice the rows x equations
_TREES, _TREES_FOR_A_FOLD = 40, 16
_FEATURES_TRIED = {True: 0.4, False: 0.7}  # at each split, for classes and for values
_POWERS = (1.0, 1.2, 1.45, 1.75)
_BOOSTING = {
    "max_iter": 40,
    "learning_rate": 0.25,
    "max_leaf_nodes": 12,
    "min_samples_leaf": 8,
    "early_stopping": False,
}


def is_worth_blending(rows: Rows) -> bool:
    n_rows, n_features = rows.z.shape
    is_small = n_features <= min(n_rows, _MOST_FEATURES) and rows.targets.numel() <= _MOST_ANSWERS
    return is_small and round(rows.weights.sum().item()) >= _FEWEST_ROWS and n_rows <= _MOST_ROWS


def _sharpened(answers: Tensor, power: float) -> Tensor:
    """A mean of several models' probabilities is too unsure. To match its doubts far out, slopes would stay flat."""
    if power == 1:
        return answers
    raised = answers.clamp(0, 1) ** power
    return raised / (
        raised.sum(1, keepdim=True) if raised.shape[1] > 1 else raised + (1 - answers).clamp(0, 1) ** power
    )


def _fit_trees(trees: Any, seen: Array, x: Array, targets: Array, weights: Array) -> Any:
    targets = targets[:, 0] if targets.shape[1] == 1 else targets
    return trees.fit(x[seen], targets[seen], weights[seen] if np.ptp(weights[seen]) else None)


class Blend(Teacher):
    """Each part is fitted only once it is asked. For classes too, the trees are regressors on one-hot targets."""

    is_optional = True

    def __init__(self, rows: Rows, folds: Sequence[Fold], generator: torch.Generator, n_jobs: int | None = 1) -> None:
        super().__init__(rows, folds, generator, n_jobs)
        self.evener, self.seed = Evener(rows.z), int(torch.randint(2**30, (), generator=generator))
        self.x = self.evener(rows.z)

    def _of_trees(self, kind: type, model: int, x: Tensor, **settings: Any) -> Tensor:
        """Rows x equations."""

        def fitting(model: int) -> Task[Any]:
            trees = kind(random_state=self.seed + model, **settings)
            arrays = (each.numpy() for each in (self.seen[model], self.x, self.rows.targets, self.rows.weights))
            return partial(_fit_trees, trees, *arrays)

        answers = torch.from_numpy(self.fitted(kind, model, fitting).predict(x.numpy())).float().view(len(x), -1)
        return answers.clamp(0, 1) if self.rows.classify else answers

    def _of_extra_trees(self, model: int, x: Tensor) -> Tensor:
        n_trees = _TREES_FOR_A_FOLD if model < len(self.folds) else _TREES
        n_tried = max(2, round(_FEATURES_TRIED[self.rows.classify] * x.shape[1]))
        # Several jobs would add up the trees' answers in any order.
        return self._of_trees(ExtraTreesRegressor, model, x, n_estimators=n_trees, max_features=n_tried, n_jobs=1)

    @cached_property
    def _networks(self) -> list[Layers]:
        row_weights = torch.stack(list(map(self.rows.weights_of, self.seen)))
        return train_networks(self.x, self.rows.targets, self.rows.classify, row_weights, self.generator)

    @cached_property
    def _linear(self) -> list[Trees]:
        ridge = Ridge([self.x] * len(self.folds), self.rows.targets, self.rows.classify, self.rows.weights, self.folds)
        return [*ridge.by_fold, ridge.on_all_rows(self.x)]

    def _each_answer(self, model: int, x: Tensor) -> Tensor:
        """Rows x equations x the parts of the blend."""
        scores = [scores_of([layer[model, None] for layer in layers], x[None]) for layers in self._networks]
        scores.append(self._linear[model].scores(x[None]))
        answers = [*expected(torch.cat(scores), self.rows.classify).mT, self._of_extra_trees(model, x)]
        if self.rows.targets.shape[1] == 1:  # for more, boosting would take that many times as long
            answers.append(self._of_trees(HistGradientBoostingRegressor, model, x, **_BOOSTING))
        return torch.stack(answers, dim=2)

    @cached_property
    def _mixture(self) -> tuple[Tensor, float]:
        """Stacking: the shares that add up to 1 and leave the least squared error on the held-out rows; and a power."""
        tests = torch.cat([fold.test for fold in self.folds])
        parts = torch.cat([self._each_answer(model, self.x[fold.test]) for model, fold in enumerate(self.folds)])
        truth, roots = self.rows.targets[tests], self.rows.weights[tests, None].sqrt()
        table = ((parts - truth[..., None]) * roots[..., None]).flatten(0, 1).double().numpy()
        found, _ = nnls(np.vstack([table / len(table) ** 0.5, np.ones(table.shape[1])]), np.append(0 * table[:, 0], 1))
        shares, powers = torch.from_numpy(found / found.sum()).float(), _POWERS if self.rows.classify else (1.0,)
        return shares, min(
            powers, key=lambda power: ((_sharpened(parts @ shares, power) - truth) * roots).square().sum()
        )

    def second_opinion(self, model: int, rows: Tensor) -> Tensor:
        return self._of_extra_trees(model, self.x[rows])

    def answers(self, model: int, donors: Tensor) -> Tensor:
        shares, power = self._mixture
        return _sharpened(self._each_answer(model, self.evener(self.rows.made_of(donors))) @ shares, power)
