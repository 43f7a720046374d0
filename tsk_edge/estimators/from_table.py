"""Fits an estimator on a table with categories and missing cells."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from tsk_edge.errors import without_warnings
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.finishing import sample_rows
from tsk_edge.estimators.folds import LIKENESS_OF_BLOCKS, Scheme
from tsk_edge.estimators.kinship import neighbour_likeness, originals
from tsk_edge.insight.importance import with_importances
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.tables.training_set import TrainingSet


def _fill_values(data: TrainingSet, X: Array) -> Array:
    """Each column's median, or a category's most common code."""
    with without_warnings():  # a column may be all missing in one fold
        fill = np.nan_to_num(np.nanmedian(X, axis=0))
    for column, words in data.categories.items():
        fill[column] = max(words, key=lambda code: np.count_nonzero(X[:, column] == code))
    return fill


def encoding_of(data: TrainingSet, impute: bool, X: Array) -> Inputs:
    """Its `features` fill in X's medians and spread categories out. It scales nothing."""
    n_columns = X.shape[1]
    pairs = [(c, level) for c in range(n_columns) for level in data.categories.get(c, [-1])]
    columns, levels = np.array(pairs).T
    return Inputs(
        n_columns,
        low=np.zeros(len(pairs)),
        high=np.ones(len(pairs)),
        names=data.names,
        columns=columns if data.categories else None,
        markers=data.markers,
        fill=_fill_values(data, X)[columns] if impute else None,
        levels=levels if data.categories else None,
        categories=data.categories,
        left_out=data.left_out,
    )


def _series_runs_through_groups(data: TrainingSet, numbers: Array, times: Array | None, groups: Array) -> bool:
    """As it does through the operators of one plant. Each held-out row then has near twins in other groups."""
    order = np.arange(len(groups)) if times is None else np.argsort(times, kind="stable")
    likeness = neighbour_likeness(numbers[order], data.y[order], data.task == "classification", groups[order])
    return likeness >= LIKENESS_OF_BLOCKS


def scheme_for(data: TrainingSet, independent: bool) -> tuple[Scheme, str]:
    """How to hold rows out, and why."""
    relations, X = data.relations, data.X
    if np.isnan(X).any():
        X = np.where(np.isnan(X), _fill_values(data, X), X)
    if independent:
        return Scheme("rows", originals(X)), "you gave --independent"
    numbers = X
    if data.categories:  # their codes say nothing about order
        numbers = np.where(np.isin(np.arange(X.shape[1]), list(data.categories)), 0, X)
    if relations.groups is not None and relations.instead is not None:
        is_one_series = _series_runs_through_groups(data, numbers, relations.instead.times, relations.groups)
        relations = relations.instead if is_one_series else relations
    groups, times = relations.groups, relations.times
    if groups is not None and times is not None:  # new subjects, in the order in which they came
        first_times = np.full(groups.max() + 1, np.inf)
        np.minimum.at(first_times, groups, times)
        times = first_times.argsort(kind="stable").argsort()[groups]
    if times is not None:
        return Scheme("periods", times), relations.reason
    if groups is not None:
        return Scheme("groups", groups), relations.reason
    scheme = Scheme.from_values(numbers, data.y, data.task == "classification")
    if scheme.rows_are_related:
        return scheme, "neighbouring rows resemble each other"
    return Scheme("rows", originals(X)), "no column and no order ties the rows together"


def fit_table(
    template: TSKEstimator, data: TrainingSet, impute: bool, scheme: Scheme, fold: Array | None = None
) -> TSKEstimator:
    """On all rows or, only to measure it, on those of a fold."""
    rows = slice(None) if fold is None else fold
    X, estimator = data.X[rows], clone(template)
    encoding, estimator._only_answers = encoding_of(data, impute, X), fold is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # the task is settled by now
        rule_base = estimator.fit(encoding.features(X), data.y[rows], groups=scheme.take(rows)).rule_base_
    scaling = rule_base.inputs
    inputs = replace(encoding, low=scaling.low, high=scaling.high, reach=scaling.reach)
    card = replace(rule_base.card, target_names=None if data.target_name is None else [data.target_name])
    rule_base = replace(rule_base, inputs=inputs, card=card)
    if data.categories and fold is None:  # a category's words must be shuffled together
        rule_base = with_importances(rule_base, inputs.transform(X[sample_rows(X)]))
    return estimator.with_rule_base(rule_base)
