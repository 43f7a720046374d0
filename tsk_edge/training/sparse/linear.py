"""Ridge regression in closed form. Descent would never reach the faint directions in which spectra differ."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from scipy.optimize import nnls
from torch import Tensor

from tsk_edge.training.sparse.problem import expected, scores_for
from tsk_edge.training.sparse.trees import Trees, linear_rule

_PENALTIES = torch.logspace(4, -5, 19, dtype=torch.float64)
_GAINS = (2.0, 4.0, 8.0, 16.0, 32.0)  # from a fitted probability to a class's score
_MOST_ROWS, _MOST_CELLS = 10_000, 3_000_000
_LEAST_VARIANCE, _MOST_STEPS = 1e-14, 100_000


class Fold(NamedTuple):
    train: Tensor  # row numbers
    test: Tensor


class _Path:
    """The solutions for all penalties, from one singular value decomposition."""

    def __init__(self, x: Tensor, targets: Tensor, row_weights: Tensor, rows: Tensor, signs: Tensor | None) -> None:
        self.signs = signs
        rows = rows[:: math.ceil(len(rows) / min(_MOST_ROWS, _MOST_CELLS / x.shape[1]))]
        x, targets, weights = x[rows].double(), targets[rows].double(), row_weights[rows].double()
        self.x_means, self.means = weights @ x / weights.sum(), weights @ targets / weights.sum()
        roots = weights.sqrt()[:, None]
        left, self.sizes, self.right = torch.linalg.svd((x - self.x_means) * roots, full_matrices=False)
        self.pulls = left.T @ ((targets - self.means) * roots)

    def slopes(self, penalty: Tensor) -> Tensor:
        """Equations x features."""
        slopes = (self.pulls.T * self.sizes / (self.sizes.square() + penalty)) @ self.right
        if self.signs is None or (slopes * self.signs >= 0).all():
            return slopes
        return self._with_signs(slopes, self.signs.double(), penalty)

    def _with_signs(self, slopes: Tensor, signs: Tensor, penalty: Tensor) -> Tensor:
        """The best slopes that have these signs. Each bound pushes with a force, which the dual problem gives."""
        bounds = signs.diag()[signs != 0]
        shrinking = self.sizes.square() / (self.sizes.square() + penalty)
        responses = (bounds - (bounds @ self.right.T * shrinking) @ self.right) / penalty  # to a unit of each force
        variances, directions = torch.linalg.eigh(responses @ bounds.T)
        roots = variances.clamp_min(_LEAST_VARIANCE * variances.max()).sqrt()
        matrix, aims = (directions * roots).T.numpy(), (-slopes @ bounds.T @ directions / roots).numpy()
        forces = torch.stack([torch.from_numpy(nnls(matrix, aim, maxiter=_MOST_STEPS)[0]) for aim in aims])
        slopes = slopes + forces @ responses
        return slopes * ((forces @ bounds == 0) & (slopes * signs >= 0))  # exactly 0 at a bound


class Ridge:
    """With the penalty that is best on the folds. For classes it is discriminant analysis, with the best gain."""

    def __init__(
        self,
        xs: Sequence[Tensor],
        targets: Tensor,
        classify: bool,
        row_weights: Tensor,
        folds: Sequence[Fold],
        signs: Sequence[Tensor | None] = (),
    ) -> None:
        """`xs` has all rows for each fold, which may have chosen its own features. `signs` are theirs, if any."""
        self.targets, self.classify, self.row_weights = targets, classify, row_weights
        self.gains = torch.tensor(_GAINS if classify else (1.0,), dtype=torch.float64)
        parts = zip(xs, folds, signs or [None] * len(folds), strict=True)
        paths = [_Path(x, targets, row_weights, fold.train, its_signs) for x, fold, its_signs in parts]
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

    def on_all_rows(self, x: Tensor, signs: Tensor | None = None) -> Trees:
        return self._rule(_Path(x, self.targets, self.row_weights, torch.arange(len(x)), signs))
