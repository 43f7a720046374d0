"""Ridge regression in closed form. Descent would never reach the faint directions in which spectra differ."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tsk_edge.training.sparse.problem import expected, scores_for
from tsk_edge.training.sparse.trees import Trees, linear_rule

_PENALTIES = torch.logspace(4, -5, 19, dtype=torch.float64)
_GAINS = (2.0, 4.0, 8.0, 16.0, 32.0)  # from a fitted probability to a class's score
_MOST_ROWS, _MOST_CELLS = 10_000, 3_000_000


class Fold(NamedTuple):
    train: Tensor  # row numbers
    test: Tensor


class _Path:
    """The solutions for all penalties, from one singular value decomposition."""

    def __init__(self, x: Tensor, targets: Tensor, row_weights: Tensor, rows: Tensor) -> None:
        rows = rows[:: math.ceil(len(rows) / min(_MOST_ROWS, _MOST_CELLS / x.shape[1]))]
        x, targets, weights = x[rows].double(), targets[rows].double(), row_weights[rows].double()
        self.x_means, self.means = weights @ x / weights.sum(), weights @ targets / weights.sum()
        roots = weights.sqrt()[:, None]
        left, self.sizes, self.right = torch.linalg.svd((x - self.x_means) * roots, full_matrices=False)
        self.pulls = left.T @ ((targets - self.means) * roots)

    def slopes(self, penalty: Tensor) -> Tensor:
        """Equations x features."""
        return (self.pulls.T * self.sizes / (self.sizes.square() + penalty)) @ self.right


class Ridge:
    """With the penalty that is best on the folds. For classes it is discriminant analysis, with the best gain."""

    def __init__(
        self, xs: Sequence[Tensor], targets: Tensor, classify: bool, row_weights: Tensor, folds: Sequence[Fold]
    ) -> None:
        """`xs` has all rows for each fold, which may have chosen its own features."""
        self.targets, self.classify, self.row_weights = targets, classify, row_weights
        self.gains = torch.tensor(_GAINS if classify else (1.0,), dtype=torch.float64)
        paths = [_Path(x, targets, row_weights, fold.train) for x, fold in zip(xs, folds, strict=True)]
        errors = torch.stack(list(map(self._errors, paths, xs, folds))).sum(dim=0)
        penalty, gain = divmod(int(errors.argmin()), len(self.gains))
        self.penalty, self.gain = _PENALTIES[penalty], self.gains[gain]
        self.by_fold = list(map(self._rule, paths))

    def _errors(self, path: _Path, x: Tensor, fold: Fold) -> Tensor:
        """Penalties x gains."""
        rows = fold.test[:: math.ceil(len(fold.test) * self.targets.shape[1] / _MOST_ROWS)]
        centred, truth, errors = (x[rows] - path.x_means).T, self.targets[rows].T, []
        levels = scores_for(path.means, self.classify)[:, None]
        for penalty in _PENALTIES:
            scores = self.gains[:, None, None] * (path.slopes(penalty) @ centred) + levels
            errors.append(
                (expected(scores, self.classify) - truth).square().sum(dim=1) @ self.row_weights[rows].double()
            )
        return torch.stack(errors)

    def _rule(self, path: _Path) -> Trees:
        slopes = self.gain * path.slopes(self.penalty)
        levels = scores_for(path.means, self.classify) - slopes @ path.x_means
        return linear_rule(levels[None].float(), slopes[None].float(), slopes.shape[1])

    def on_all_rows(self, x: Tensor) -> Trees:
        return self._rule(_Path(x, self.targets, self.row_weights, torch.arange(len(x))))
