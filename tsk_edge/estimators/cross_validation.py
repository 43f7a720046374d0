"""Measures a model on held-out rows, beside a linear model and beside guessing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tsk_edge.data.dataset import Dataset
from tsk_edge.data.folds import FOLDS, Split
from tsk_edge.data.tasks import Task
from tsk_edge.errors import require
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.frames import without_rows_of_table
from tsk_edge.estimators.linear import LINEAR
from tsk_edge.estimators.train import fit_rules
from tsk_edge.progress import progress_bar
from tsk_edge.rulebase import Classes, Outputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.free_run import Feedback, persistence, steps_of, with_rmses
from tsk_edge.rulebase.outputs import Quality, Threshold
from tsk_edge.rulebase.outputs.regression import of_all_targets, within_periods
from tsk_edge.training.network import torch_values

_STANDARD_ERRORS = 2.5  # by which a model must beat guessing; it has two tries, and luck should pass 1 time in 100
_PERIODS = 3  # few and long, as a model is used for a long time after its last training row
_STRETCHES = 20  # of ordered rows, each of which counts as one piece of evidence
_LINEAR_FIGURES = ("accuracy", "auc", "log_loss", "r2", "rmse")


class _Answers(NamedTuple):
    """Each is rows x outputs."""

    model: Array
    linear: Array
    guess: Array  # the training rows' mean, or their classes' shares


_Fold = tuple[_Answers, dict[str, Array]]  # with those of a NARX model's free runs and of persistence, by name


def _answers(data: Dataset, estimator: TSKEstimator, split: Split) -> _Fold:
    train, X, task = data.fold(split[0]), data.X[split[1]], data.task
    models = [fit_rules(train, each) for each in (estimator._for_a_fold(), LINEAR[task.name](impute=estimator.impute))]
    answers = [torch_values(model, X) for model in models]
    answers.append(np.tile(task.guess(train.y), (len(X), 1)))
    dynamic = {}
    if (feedback := Feedback.in_features(data.front_end)) is not None:
        follows = feedback.follows(X, task.amounts(data.y[split[1]]))
        ours, theirs = (feedback.run(model.values, X, steps_of(follows))[0] for model in models)
        dynamic = {"free_run_rmse": ours, "linear_free_run_rmse": theirs} | persistence(feedback.latest(X), follows)
    return _Answers(*(task.aligned(values, train.y, data.y) for values in answers)), dynamic


@dataclass(frozen=True)
class HeldOut:
    """The answers of all folds, one after another."""

    task: Task
    method: str
    folds: list[slice]
    are_periods: bool
    truth: Array  # class indices or target values
    answers: _Answers
    evidence: Array  # rows with one number here do not count as independent
    dynamic: Mapping[str, Array] = field(default_factory=dict)  # further answers, by the names of their figures
    recall: float | None = None  # that the model's threshold is to reach

    def with_threshold(self, outputs: Outputs) -> Outputs:
        """The highest that reaches the recall on the held-out rows, less half the gap to the next row."""
        if self.recall is None:
            return outputs
        assert isinstance(outputs, Classes) and outputs.positive is not None
        given = self.answers.model[:, outputs.positive]
        of_class = np.sort(given[self.truth == outputs.positive])[::-1]
        require(len(of_class), "--recall: no held-out row has that class")
        last_found = of_class[max(0, int(np.ceil(self.recall * len(of_class) - 1e-9)) - 1)]
        probability = float(last_found + given[given < last_found].max(initial=0)) / 2
        return replace(outputs, threshold=Threshold(outputs.positive, probability))

    def _beats_guessing(self, outputs: Outputs) -> bool:
        gains = self.task.gains(outputs, self.truth, self.answers.model, self.answers.guess)
        units = np.unique(self.evidence, return_inverse=True)[1]
        totals = [np.bincount(units, gain) for gain in gains]
        return any(total.mean() > _STANDARD_ERRORS * total.std() / np.sqrt(max(len(total) - 1, 1)) for total in totals)

    def _of_target(self, place: int) -> "HeldOut":
        return replace(
            self, truth=self.truth[:, place], answers=_Answers(*(values[:, [place]] for values in self.answers))
        )

    def quality(self, outputs: Outputs) -> Quality:
        return with_rmses(self._quality(outputs), self.truth, self.dynamic)

    def _quality(self, outputs: Outputs) -> Quality:
        if targets := outputs.each_target:
            each = [self._of_target(place)._quality(target) for place, target in enumerate(targets.values())]
            return of_all_targets(targets, each)
        key, (model, linear, guess) = self.task.fold_figure, self.answers
        quality = outputs.quality(self.truth, model, self.task.decisions(guess))
        theirs = outputs.quality(self.truth, linear)
        if self.are_periods:
            sizes = [rows.stop - rows.start for rows in self.folds]
            quality, theirs = within_periods(quality, self.truth, sizes), within_periods(theirs, self.truth, sizes)
        by_fold = [outputs.quality(self.truth[rows], model[rows])[key] for rows in self.folds]
        quality |= {"folds": by_fold, f"least_{key}": min(by_fold), f"most_{key}": max(by_fold)}
        shown = [name for name in _LINEAR_FIGURES if name in theirs and not (self.recall and name == "accuracy")]
        explains_nothing = (quality.get("r2", 1) or 0) <= 0  # even if the past's mean is worse still
        beats_guessing = self._beats_guessing(outputs) and not explains_nothing
        return quality | {f"linear_{name}": theirs[name] for name in shown} | {"beats_guessing": beats_guessing}


def splits_of(data: Dataset, n_folds: int | None) -> list[Split]:
    """A class may first appear late, or in one group alone, which leaves some splits nothing to learn."""
    n_folds = n_folds or (_PERIODS if data.scheme.kind == "periods" else FOLDS)
    splits = data.folds(np.random.default_rng(0), min(n_folds, len(data.y)))
    if data.scheme.are_recordings:  # none lies on both sides, so a class's only one is always trained on
        lone = np.flatnonzero(data.scheme.lone_rows(data.task.classes(data.y)))
        splits = [(np.union1d(train, lone), np.setdiff1d(test, lone)) for train, test in splits]
    return [(train, test) for train, test in splits if len(test) and data.task.can_learn(data.y[train])]


@dataclass(frozen=True)
class CrossValidation:
    """How `train` is to measure a model."""

    splits: list[Split]
    recall: float | None = None  # that the model's threshold is to reach
    caveat: str = ""  # to follow the method's name

    def tasks(self, data: Dataset, estimator: TSKEstimator) -> list[Callable[[], _Fold]]:
        data, estimator = without_rows_of_table(data), estimator._for_a_fold()
        return [partial(_answers, data, estimator, split) for split in self.splits]

    def held_out(self, data: Dataset, estimator: TSKEstimator, results: Iterable[_Fold]) -> HeldOut:
        """From the tasks' results."""
        scheme, splits, by_fold = data.scheme, self.splits, []
        with progress_bar("Measuring", len(splits), estimator.verbose) as after_fold:
            for result in results:
                by_fold.append(result)
                after_fold()
        answers, dynamic = zip(*by_fold, strict=True)
        rows, ends = np.concatenate([test for _, test in splits]), np.cumsum([len(test) for _, test in splits])
        evidence = scheme.units[rows]
        if scheme.kind in ("blocks", "periods"):
            evidence = np.searchsorted(np.sort(evidence), evidence) * _STRETCHES // len(rows)
        return HeldOut(
            data.task,
            scheme.method(len(splits), data.y, data.task) + self.caveat,
            [slice(end - len(test), end) for end, (_, test) in zip(ends, splits, strict=True)],
            scheme.kind == "periods",
            estimator._start_outputs(data)[0].truth_of(data.y[rows]),
            _Answers(*map(np.concatenate, zip(*answers, strict=True))),
            evidence,
            {name: np.concatenate([each[name] for each in dynamic]) for name in dynamic[0]},
            self.recall,
        )
