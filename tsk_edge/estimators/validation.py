"""How `train` measures a model: on held-out rows, beside a linear model and beside guessing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tsk_edge.errors import require, without_warnings
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.finishing import covering_its_own_errors, with_held_out
from tsk_edge.estimators.folds import FOLDS, Scheme, Split
from tsk_edge.estimators.from_table import coded_table, fit_table
from tsk_edge.estimators.linear import linear_pipeline
from tsk_edge.insight.quality import Quality, of_all_targets, quality_of, within_periods
from tsk_edge.rulebase import Classes, Outputs, RuleBase, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.outputs import Threshold
from tsk_edge.tables.training_set import TrainingSet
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


def _linear_values(data: TrainingSet, impute: bool, train: Array, test: Array) -> Array:
    classify, encode = data.task == "classification", coded_table(data, train).encoding(impute).features
    linear = linear_pipeline(classify, has_several_targets=data.y.ndim > 1)
    with without_warnings():  # it need not converge to serve as a yardstick
        linear.fit(encode(data.X[train]), data.y[train])
    return (
        linear.predict_proba(encode(data.X[test]))
        if classify
        else linear.predict(encode(data.X[test])).reshape(len(test), -1)
    )


def _answers(template: TSKEstimator, data: TrainingSet, scheme: Scheme, split: Split) -> _Answers:
    train, test = split
    classify, (seen, counts) = data.task == "classification", np.unique(data.y[train], return_counts=True)
    rule_base = fit_table(template, data, scheme, train).rule_base_
    guess = np.tile(counts / len(train) if classify else data.y[train].mean(axis=0), (len(test), 1))
    answers = _Answers(
        torch_values(rule_base, data.X[test]), _linear_values(data, bool(template.impute), train, test), guess
    )
    if not classify:
        return answers
    place_among_all = seen[:, None] == np.unique(data.y)  # a fold may lack a rare class
    return _Answers(*(values @ place_among_all for values in answers))


@dataclass(frozen=True)
class HeldOut:
    """The answers of all folds, one after another."""

    method: str
    folds: list[slice]
    are_periods: bool
    truth: Array  # class indices or target values
    answers: _Answers
    evidence: Array  # rows with one number here do not count as independent

    def threshold_for(self, recall: float, class_index: int) -> Threshold:
        """The highest that finds this share of the class's held-out rows, less half the gap to the next row."""
        given = self.answers.model[:, class_index]
        of_class = np.sort(given[self.truth == class_index])[::-1]
        require(len(of_class), "--recall: no held-out row has that class")
        last_found = of_class[max(0, int(np.ceil(recall * len(of_class) - 1e-9)) - 1)]
        return Threshold(class_index, float(last_found + given[given < last_found].max(initial=0)) / 2)

    def recorded_in(self, rule_base: RuleBase, quality: Quality, data: TrainingSet) -> RuleBase:
        """The model that was fitted on all of `data`, with its quality and any intervals."""
        rule_base = with_held_out(rule_base, self.method, quality, self.truth, self.answers.model)
        return covering_its_own_errors(rule_base, data.X, data.y)

    def _beats_guessing(self, outputs: Outputs) -> bool:
        model, _, guess = self.answers
        aim = self.truth[:, None]
        if isinstance(outputs, Classes):
            aim = aim == np.arange(outputs.size)
        gains = [np.square(guess - aim).sum(axis=1) - np.square(model - aim).sum(axis=1)]
        if isinstance(outputs, Classes):  # a model with class weights has poor probabilities, and may still be of use
            counts = np.bincount(self.truth)
            gains.append(((outputs.choose(model) == self.truth) - 1 / np.count_nonzero(counts)) / counts[self.truth])
        units = np.unique(self.evidence, return_inverse=True)[1]
        totals = [np.bincount(units, gain) for gain in gains]
        return any(total.mean() > _STANDARD_ERRORS * total.std() / np.sqrt(max(len(total) - 1, 1)) for total in totals)

    def _of_target(self, place: int) -> "HeldOut":
        return replace(
            self, truth=self.truth[:, place], answers=_Answers(*(values[:, [place]] for values in self.answers))
        )

    def quality(self, outputs: Outputs) -> Quality:
        if isinstance(outputs, Targets):
            each = [self._of_target(place).quality(target) for place, target in enumerate(outputs.targets)]
            return of_all_targets(outputs.names, each)
        classify, (model, linear, guess) = isinstance(outputs, Classes), self.answers
        quality = quality_of(outputs, self.truth, model, guess.argmax(axis=1) if classify else guess[:, 0])
        theirs = quality_of(outputs, self.truth, linear)
        if self.are_periods:
            sizes = [rows.stop - rows.start for rows in self.folds]
            quality, theirs = within_periods(quality, self.truth, sizes), within_periods(theirs, self.truth, sizes)
        key = "accuracy" if classify else "rmse"  # one fold's R2 would go by that fold's own variance
        by_fold = [quality_of(outputs, self.truth[rows], model[rows])[key] for rows in self.folds]
        quality |= {"folds": by_fold, f"least_{key}": min(by_fold), f"most_{key}": max(by_fold)}
        has_threshold = isinstance(outputs, Classes) and outputs.threshold is not None
        shown = [name for name in _LINEAR_FIGURES if name in theirs and not (has_threshold and name == "accuracy")]
        explains_nothing = not classify and (quality["r2"] or 0) <= 0  # even if the past's mean is worse still
        beats_guessing = self._beats_guessing(outputs) and not explains_nothing
        return quality | {f"linear_{name}": theirs[name] for name in shown} | {"beats_guessing": beats_guessing}


def splits_of(data: TrainingSet, scheme: Scheme, n_folds: int | None) -> list[Split]:
    n_folds = n_folds or (_PERIODS if scheme.kind == "periods" else FOLDS)
    classify = data.task == "classification"
    splits = scheme.folds(data.y, classify, np.random.default_rng(0), min(n_folds, len(data.y)))
    if classify:  # a class may first appear late, or in one group alone
        splits = [(train, test) for train, test in splits if len(np.unique(data.y[train])) > 1]
    return splits


def hold_out(
    template: TSKEstimator,
    data: TrainingSet,
    scheme: Scheme,
    splits: list[Split],
    after_fold: Callable[[], None] = lambda: None,
) -> HeldOut:
    classify, by_fold = data.task == "classification", []
    for split in splits:
        by_fold.append(_answers(template, data, scheme, split))
        after_fold()
    rows, ends = np.concatenate([test for _, test in splits]), np.cumsum([len(test) for _, test in splits])
    evidence = scheme.units[rows]
    if scheme.kind in ("blocks", "periods"):
        evidence = np.searchsorted(np.sort(evidence), evidence) * _STRETCHES // len(rows)
    return HeldOut(
        scheme.method(len(splits), data.y, classify),
        [slice(end - len(test), end) for end, (_, test) in zip(ends, splits, strict=True)],
        scheme.kind == "periods",
        (np.unique(data.y, return_inverse=True)[1] if classify else data.y)[rows],
        _Answers(*map(np.concatenate, zip(*by_fold, strict=True))),
        evidence,
    )
