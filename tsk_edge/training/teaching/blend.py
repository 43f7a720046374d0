"""The teacher "auto": extra trees, boosting, a network and a linear model, weighted on the folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from torch import Tensor

from tsk_edge.training.sparse.linear import Fold, Ridge
from tsk_edge.training.sparse.problem import expected
from tsk_edge.training.teaching.made_up import Evener
from tsk_edge.training.teaching.networks import scores_of, train_networks
from tsk_edge.training.teaching.teacher import Rows, Teacher

_FEWEST_ROWS, _MOST_ROWS = 100, 20_000  # fewer teach it nothing, and more leave it nothing to add
_MOST_FEATURES, _MOST_ANSWERS = 512, 300_000  # each of the extra trees holds twice the rows x equations
_TREES, _TREES_FOR_A_FOLD = 40, 16
_FEATURES_TRIED = {True: 0.4, False: 0.7}  # at each split, for classes and for values
_BOOSTING = {
    "max_iter": 40,
    "learning_rate": 0.25,
    "max_leaf_nodes": 12,
    "min_samples_leaf": 8,
    "early_stopping": False,
}
_MOST_WEIGHED_ROWS = 5000


def is_worth_blending(rows: Rows) -> bool:
    n_rows, n_features = rows.z.shape
    is_small = n_features <= min(n_rows, _MOST_FEATURES) and rows.targets.numel() <= _MOST_ANSWERS
    return is_small and round(rows.weights.sum().item()) >= _FEWEST_ROWS and n_rows <= _MOST_ROWS


class Blend(Teacher):
    is_optional = True

    def __init__(self, rows: Rows, folds: Sequence[Fold], generator: torch.Generator) -> None:
        super().__init__(rows, folds, generator)
        self.evener = Evener(rows.z)
        x, row_weights = self.evener(rows.z), torch.zeros(len(self.seen), len(rows.z))
        for weights, seen in zip(row_weights, self.seen, strict=True):
            weights[seen] = rows.weights[seen]
        self.networks = train_networks(x, rows.targets, rows.classify, row_weights, generator)
        ridge = Ridge([x] * len(folds), rows.targets, rows.classify, rows.weights, folds)
        self.linear = [*ridge.by_fold, ridge.on_all_rows(x)]
        self.tree_models: dict[int, list[Any]] = {}
        self.shares = self._best_shares()

    def _tree_models(self, model: int) -> list[Any]:
        """For classes too they are regressors: on one-hot targets, the squared error is the Gini impurity."""
        if model not in self.tree_models:
            rows, seen = self.rows, self.seen[model]
            seed = int(torch.randint(2**31, (), generator=self.generator))
            n_tried = max(2, round(_FEATURES_TRIED[rows.classify] * rows.z.shape[1]))
            n_trees = _TREES_FOR_A_FOLD if model < len(self.folds) else _TREES
            found = [ExtraTreesRegressor(n_trees, max_features=n_tried, random_state=seed)]
            if rows.targets.shape[1] == 1:  # boosting would take that many times as long for more
                found.append(HistGradientBoostingRegressor(**_BOOSTING, random_state=seed))
            x, targets = self.evener(rows.z[seen]).numpy(), rows.targets[seen].squeeze(1).numpy()
            weights = rows.weights[seen].numpy()
            self.tree_models[model] = [each.fit(x, targets, weights if np.ptp(weights) else None) for each in found]
        return self.tree_models[model]

    def _each_answer(self, model: int, z: Tensor) -> Tensor:
        """Rows x equations x the parts of the blend."""
        x = self.evener(z)
        scores = [scores_of([layer[model, None] for layer in layers], x[None]) for layers in self.networks]
        smooth = expected(torch.cat([*scores, self.linear[model].scores(x[None])]), self.rows.classify)
        of_trees = np.array([each.predict(x.numpy()).reshape(len(x), -1).T for each in self._tree_models(model)])
        return torch.cat(
            [smooth, torch.from_numpy(of_trees.clip(0, 1) if self.rows.classify else of_trees).float()]
        ).permute(2, 1, 0)

    def _best_shares(self) -> Tensor:
        """Stacking: those that add up to 1 and leave the least squared error on the held-out rows."""
        rows, errors = self.rows, []
        for model, fold in enumerate(self.folds):
            test = fold.test[:_MOST_WEIGHED_ROWS]
            misses = self._each_answer(model, rows.z[test]) - rows.targets[test, :, None]
            errors.append((misses * rows.weights[test, None, None].sqrt()).flatten(0, 1))
        table = torch.cat(errors).double().numpy()
        shares, _ = nnls(np.vstack([table / len(table) ** 0.5, np.ones(table.shape[1])]), np.append(0 * table[:, 0], 1))
        return torch.from_numpy(shares / shares.sum()).float()

    def answers(self, model: int, donors: Tensor) -> Tensor:
        return self._each_answer(model, self.rows.made_of(donors)) @ self.shares
