"""Fits an estimator on a table with categories and missing cells, and measures it on rows that it did not see."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from tsk_edge.errors import require
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.insight.quality import Quality, classification_quality, regression_quality
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.tables.training_set import TrainingSet
from tsk_edge.training.network import torch_values

_FOLDS = 5
_ENOUGH_TO_HOLD_OUT = 1000  # from this many rows, one fold gives a steady figure


def _fill_values(data: TrainingSet, X: Array) -> Array:
    """Each column's median, or a category's most common code."""
    with warnings.catch_warnings(action="ignore"):  # a column may be all missing in one fold
        fill = np.nan_to_num(np.nanmedian(X, axis=0))
    for column, words in data.categories.items():
        fill[column] = max(words, key=lambda code: np.count_nonzero(X[:, column] == code))
    return fill


def fit_table(
    template: TSKEstimator, data: TrainingSet, impute: bool, rows: Array | slice = slice(None)
) -> TSKEstimator:
    X, n_columns = data.X[rows], data.X.shape[1]
    pairs = [(c, level) for c in range(n_columns) for level in data.categories.get(c, [-1])]
    columns, levels = np.array(pairs).T
    encoding = Inputs(
        n_columns,
        low=np.zeros(len(pairs)),
        high=np.ones(len(pairs)),
        names=data.names,
        columns=columns if data.categories else None,
        markers=data.markers,
        fill=_fill_values(data, X)[columns] if impute else None,
        levels=levels if data.categories else None,
        categories=data.categories,
    )
    estimator = clone(template)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # the task is settled by now
        scaling = estimator.fit(encoding.features(X), data.y[rows]).rule_base_.inputs
    return estimator.with_inputs(replace(encoding, low=scaling.low, high=scaling.high, reach=scaling.reach))


def held_out_quality(template: TSKEstimator, data: TrainingSet, impute: bool, folds: int | None) -> tuple[Quality, str]:
    """The quality on unseen rows, and how it was measured. Folds are dealt in target order, which stratifies them."""
    n_rows, classify = len(data.y), data.task == "classification"
    n_folds = min(folds or _FOLDS, n_rows)
    labels, ranks = np.unique(data.y, return_inverse=True)
    shuffled = np.random.default_rng(0).permutation(n_rows)
    fold_of = np.empty(n_rows, int)
    fold_of[shuffled[np.argsort(ranks[shuffled], kind="stable")]] = np.arange(n_rows) % n_folds
    one_fold = folds is None and n_rows >= _ENOUGH_TO_HOLD_OUT
    truth, answers, guesses = [], [], []
    for fold in range(1 if one_fold else n_folds):
        train, test = fold_of != fold, fold_of == fold
        seen = np.unique(ranks[train])
        enough = len(seen) > 1 or not classify
        require(enough, "too few rows of each class to measure quality; give --folds 0 to train without")
        rule_base = fit_table(template, data, impute, train).rule_base_
        values = torch_values(rule_base, data.X[test])
        answers.append(np.zeros((len(values), len(labels) if classify else 1)))
        answers[-1][:, seen if classify else slice(None)] = values
        truth.append((ranks if classify else data.y)[test])
        guesses.append(np.full(len(values), np.bincount(ranks[train]).argmax() if classify else data.y[train].mean()))
    y, values, guess = map(np.concatenate, (truth, answers, guesses))
    quality = (
        classification_quality(y, values, labels, guess) if classify else regression_quality(y, values[:, 0], guess)
    )
    return quality, f"{len(y):,} held-out rows" if one_fold else f"{n_folds}-fold cross-validation"
