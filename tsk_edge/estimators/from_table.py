"""Fits an estimator on a table that `train` has read."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from tsk_edge.errors import require
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.encoding import CodedTable
from tsk_edge.estimators.folds import LIKENESS_OF_BLOCKS, Scheme
from tsk_edge.estimators.kinship import neighbour_likeness, originals
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.tables.training_set import TrainingSet


def coded_table(data: TrainingSet, rows: Array | slice) -> CodedTable:
    return CodedTable(
        data.X[rows], data.names, data.categories, data.markers, data.left_out, data.target_names, data.front_end
    )


def _series_runs_through_groups(data: TrainingSet, numbers: Array, times: Array | None, groups: Array) -> bool:
    """As it does through the operators of one plant. Each held-out row then has near twins in other groups."""
    order = np.arange(len(groups)) if times is None else np.argsort(times, kind="stable")
    likeness = neighbour_likeness(numbers[order], data.y[order], data.task == "classification", groups[order])
    return likeness >= LIKENESS_OF_BLOCKS


def scheme_for(data: TrainingSet, independent: bool, framing: Framing | None = None) -> tuple[Scheme, str]:
    """How to hold rows out, and why."""
    scheme, reason = _scheme_of_rows(data, independent)
    if framing is None or data.starts is None:
        return scheme, reason
    require(not independent or framing.hop >= framing.length, "--independent cannot hold for windows that overlap")
    if independent or data.relations.times is not None or scheme.kind == "groups":
        return replace(scheme, starts=data.starts, length=framing.length), reason
    return Scheme.of_windows(framing, data.starts), "the windows follow one another"


def _scheme_of_rows(data: TrainingSet, independent: bool) -> tuple[Scheme, str]:
    relations, X = data.relations, data.X
    if np.isnan(X).any():
        X = np.where(np.isnan(X), coded_table(data, slice(None)).fill_values(), X)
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
    scheme = Scheme.from_values(numbers, data.y, data.task == "classification", X)
    if scheme.rows_are_related:
        return scheme, "neighbouring rows resemble each other"
    return scheme, "no column and no order ties the rows together"


def fit_table(template: TSKEstimator, data: TrainingSet, scheme: Scheme, fold: Array | None = None) -> TSKEstimator:
    """On all rows or, only to measure it, on those of a fold."""
    rows, estimator = slice(None) if fold is None else fold, clone(template)
    estimator._only_answers = fold is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # the task is settled by now
        estimator.fit(coded_table(data, rows), data.y[rows], groups=scheme.take(rows))
    return estimator
