"""Tunes a NARX model's THEN parts for the error of a free run, by Levenberg-Marquardt: the output-error method.

Least squares one step ahead is biased by the noise in the target's earlier values, and a slow plant adds that bias up.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, repeat

import numpy as np

from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.free_run import Feedback, steps_of

_MOST_CELLS, _MOST_ROWS = 4_000_000, 12_000
_MOST_UPDATES, _PATIENCE = 12, 2
_FIRST_DAMPING, _MOST_DAMPING, _DAMPING_FACTOR = 1e-2, 1e3, 5.0
_CHAOTIC = 1e30  # a curvature that shows slopes to have grown without bound along a run
_NUDGE = 1e-3  # of a feature's range, for its slope
_AS_GOOD = 1.05  # times the least squared error


@dataclass(frozen=True)
class Runs:
    """Training rows, cut into free runs."""

    X: Array
    y: Array  # rows x targets
    numbers: Array  # of each row's run, from 0
    feedback: Feedback

    @classmethod
    def of(cls, X: Array, y: Array, feedback: Feedback, horizon: int) -> "Runs":
        is_first = np.zeros(len(X), int)
        is_first[steps_of(feedback.follows(X, y), horizon)[0]] = 1
        return cls(X, y, is_first.cumsum() - 1, feedback).thinned(_MOST_ROWS)

    def thinned(self, most_rows: float) -> "Runs":
        stride = math.ceil(len(self.X) / most_rows)
        is_kept = self.numbers % stride == 0
        return Runs(self.X[is_kept], self.y[is_kept], self.numbers[is_kept] // stride, self.feedback)

    @cached_property
    def steps(self) -> list[Array]:
        return steps_of(np.diff(self.numbers, prepend=-1) == 0)

    def errors(self, model: RuleBase) -> tuple[Array, Array]:
        """Of a free run, in the targets' ranges; and the rows that it went through."""
        answers, X = self.feedback.run(model.values, self.X, self.steps)
        return (answers - self.y) / model.outputs.link.gain, X

    def cost(self, model: RuleBase) -> float:
        return float(np.square(self.errors(model)[0]).mean())


@dataclass(frozen=True)
class _Parameters:
    """Each rule's bias and the terms that it has, for each output."""

    start: RuleBase

    @cached_property
    def terms(self) -> tuple[Array, ...]:
        """Their rules, and their places in those."""
        return np.nonzero(self.start.consequents.weights.any(axis=1))

    def __len__(self) -> int:
        return (self.start.n_rules + len(self.terms[0])) * self.start.outputs.size

    def basis(self, X: Array) -> Array:
        """How a score depends on each: rows x parameters of one output. A term turns about its feature's middle."""
        z, rules = self.start.inputs.transform(X), self.terms[0]
        firing = self.start.antecedents.firing(z)
        return np.hstack([firing, firing[:, rules] * (z[:, self.start.consequents.rule_features[self.terms]] - 0.5)])

    def moved(self, model: RuleBase, change: Array) -> RuleBase:
        (rules, places), by_output = self.terms, change.reshape(model.outputs.size, -1).T
        weights, biases = model.consequents.weights.astype(float), model.consequents.biases + by_output[: model.n_rules]
        weights[rules, :, places] += by_output[model.n_rules :]
        np.subtract.at(biases, rules, by_output[model.n_rules :] / 2)
        return replace(model, consequents=replace(model.consequents, weights=weights, biases=biases))


def _jacobian(model: RuleBase, parameters: _Parameters, runs: Runs, X: Array) -> Array:
    """Rows and outputs x parameters. An answer depends on them directly, and through the earlier answers."""
    n_outputs, gains = model.outputs.size, np.ones(model.outputs.size) * model.outputs.link.gain
    jacobian = np.einsum("np,oq->noqp", parameters.basis(X), np.eye(n_outputs)).reshape(len(X), n_outputs, -1)
    scores, slopes = model.scores(X), []
    for column, target in zip(runs.feedback.columns, runs.feedback.targets, strict=True):
        nudged = X.copy()
        nudged[:, column] += _NUDGE * gains[target]
        slopes.append((model.scores(nudged) - scores) / _NUDGE)
    for step, rows in enumerate(runs.steps):
        for slope, target, lag in zip(slopes, runs.feedback.targets, runs.feedback.lags, strict=True):
            if lag <= step:
                jacobian[rows] += slope[rows, :, None] * jacobian[rows - lag, target][:, None]
    return jacobian.reshape(-1, len(parameters))


def _updates(parameters: _Parameters, runs: Runs) -> Iterator[RuleBase]:
    """Ever better models, as long as there are any."""
    model, damping = parameters.start, _FIRST_DAMPING
    errors, X = runs.errors(model)
    while damping < _MOST_DAMPING:
        with np.errstate(all="ignore"):
            jacobian = _jacobian(model, parameters, runs, X)
            curvature, gradient = jacobian.T @ jacobian, jacobian.T @ errors.ravel()
        if not curvature.max() < _CHAOTIC:
            return
        sizes = np.diag(curvature.diagonal() + 1e-3 * curvature.diagonal().mean())
        while damping < _MOST_DAMPING:
            change = np.linalg.solve(curvature + damping * sizes, -gradient)
            new_errors, new_X = runs.errors(tried := parameters.moved(model, change))
            if np.square(new_errors).sum() < np.square(errors).sum():
                model, errors, X, damping = tried, new_errors, new_X, damping / _DAMPING_FACTOR
                yield model
                break
            damping *= _DAMPING_FACTOR


def _tuning(model: RuleBase, runs: Runs) -> Iterator[RuleBase]:
    """Before any update, and after each."""
    parameters = _Parameters(model)
    yield model
    yield from _updates(parameters, runs.thinned(_MOST_CELLS / len(parameters) / model.outputs.size))


def tuned(model: RuleBase, runs: Runs, n_updates: int) -> RuleBase:
    return list(islice(_tuning(model, runs), n_updates + 1))[-1]


def _held_out_costs(model: RuleBase, train: Runs, test: Runs) -> Iterator[float]:
    """It never ends."""
    for better in _tuning(model, train):
        yield (cost := test.cost(better))
    yield from repeat(cost)


def validate(models: Sequence[RuleBase], splits: Sequence[tuple[Runs, Runs]]) -> tuple[float, int]:
    """The held-out error of these folds' models once they are tuned, and the number of updates that it takes."""
    by_fold = [_held_out_costs(model, *split) for model, split in zip(models, splits, strict=True)]
    costs = [sum(map(next, by_fold))]
    while len(costs) <= _MOST_UPDATES and len(costs) - np.argmin(costs) <= _PATIENCE:
        costs.append(sum(map(next, by_fold)))
    n_updates = int(np.argmax(np.array(costs) <= _AS_GOOD * min(costs)))
    return costs[n_updates], n_updates
