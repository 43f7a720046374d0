"""Tunes a NARX model's THEN parts for the error of a free run, by Levenberg-Marquardt: the output-error method.

Least squares one step ahead is biased by the noise in the target's earlier values, and a slow plant adds that bias up.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.free_run import Feedback, steps_of

_HORIZONS, _RUNS = (16, 128), 16  # the least and the most steps of a run, and the runs that are wanted
_MOST_CELLS, _MOST_ROWS = 4_000_000, 12_000
_MOST_UPDATES, _PATIENCE = 16, 3
_FIRST_DAMPING, _MOST_DAMPING, _DAMPING_FACTOR = 1e-2, 1e3, 5.0
_NUDGE = 1e-3  # of a feature's range, for its slope
_HELD_OUT_EVERY = 4  # runs


@dataclass(frozen=True)
class Runs:
    """Training rows, cut into free runs."""

    X: Array
    y: Array  # rows x targets
    numbers: Array  # of each row's run, from 0
    feedback: Feedback

    @classmethod
    def of(cls, X: Array, y: Array, feedback: Feedback, follows: Array) -> "Runs":
        is_first = np.zeros(len(X), int)
        is_first[steps_of(follows, int(np.clip(len(X) // _RUNS, *_HORIZONS)))[0]] = 1
        return cls(X, y, is_first.cumsum() - 1, feedback).thinned(_MOST_ROWS)

    def take(self, is_taken: Array) -> "Runs":
        """Whole runs."""
        numbers = np.unique(self.numbers[is_taken], return_inverse=True)[1]
        return Runs(self.X[is_taken], self.y[is_taken], numbers, self.feedback)

    def thinned(self, most_rows: float) -> "Runs":
        return self.take(self.numbers % math.ceil(len(self.X) / most_rows) == 0)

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
        jacobian = _jacobian(model, parameters, runs, X)
        curvature, gradient = jacobian.T @ jacobian, jacobian.T @ errors.ravel()
        sizes = np.diag(curvature.diagonal() + 1e-3 * curvature.diagonal().mean())
        while damping < _MOST_DAMPING:
            change = np.linalg.solve(curvature + damping * sizes, -gradient)
            if not np.abs(change).max() < 1e6:  # slopes have grown without bound along a chaotic run
                return
            new_errors, new_X = runs.errors(tried := parameters.moved(model, change))
            if np.square(new_errors).sum() < np.square(errors).sum():
                model, errors, X, damping = tried, new_errors, new_X, damping / _DAMPING_FACTOR
                yield model
                break
            damping *= _DAMPING_FACTOR


def tuned(model: RuleBase, runs: Runs) -> RuleBase:
    """Held-out runs say how many updates help, which are then made on all."""
    parameters = _Parameters(model)
    runs = runs.thinned(_MOST_CELLS / len(parameters) / model.outputs.size)
    if not (is_held_out := runs.numbers % _HELD_OUT_EVERY == 1).any():
        return model
    held_out = runs.take(is_held_out)
    costs = [held_out.cost(model)]
    with np.errstate(all="ignore"):
        for better in islice(_updates(parameters, runs.take(~is_held_out)), _MOST_UPDATES):
            costs.append(held_out.cost(better))
            if len(costs) - np.argmin(costs) > _PATIENCE:
                break
        return [model, *islice(_updates(parameters, runs), int(np.argmin(costs)))][-1]
