"""The models that were tried, and which of them validation cannot tell from the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from tsk_edge.training.sparse.linear import Fold
from tsk_edge.training.sparse.plan import Plan
from tsk_edge.training.sparse.problem import Features, expected
from tsk_edge.training.sparse.trees import Trees
from tsk_edge.training.teaching.teacher import Rows

_NOISE = 0.5  # a model within this many standard errors of the best is as good
_NOISE_ROWS = 3  # and so is a classifier that loses no more than guessing on this many rows would
_WHEN_TAUGHT = 0.5  # of that noise, as a taught model's further rules are rarely luck
_FEW_ROWS = 100  # on so few, the best of many candidates is mostly the luckiest, and the noise counts once more
_ALL_BUT_PERFECT = 0.02  # of a guess's error. What is left then lies in the few rows right on a border
# Pruning may cost one fold of groups this many of its standard errors, or this share of the error.
_GROUP_NOISE, _GROUP_LOSS = 2.0, 0.05
_FOLD_ERRORS = {"rows": 0.0, "groups": 1.0, "blocks": 1.0, "periods": 2.0}  # a series drifts on after its last period
_SLIGHT, _INVISIBLE = 0.05, 1e-4  # of the best error and of a guess's. No rule is worth a gain that is below both
_FAR_BEHIND = 2.0  # times the best error
Model = tuple[Trees, Features]  # its first member counts


@dataclass(frozen=True, eq=False)
class Answers:
    """To the held-out rows of all folds."""

    expected: Tensor  # rows x equations
    errors: Tensor  # for each row: the Brier score or the squared error. Log loss would punish the bold
    hits: Tensor  # for each row of a classifier, whether its class is right
    free_run_error: float | None = None  # of a NARX model. Its `errors` are then partly those of a free run

    @cached_property
    def error(self) -> float:
        return self.errors.mean().item()


class Course(NamedTuple):
    """One way to grow a model."""

    plan: Plan
    is_taught: bool


class Candidate(NamedTuple):
    answers: Answers
    course: Course | None  # None for ridge regression
    penalty: float
    n_rules: int
    n_trees: int
    n_terms: int
    length: float

    @property
    def is_taught(self) -> bool:
        return self.course is not None and self.course.is_taught


def classes_of(expected: Tensor) -> Tensor:
    return expected[:, 0] > 0.5 if expected.shape[1] == 1 else expected.argmax(dim=1)


class Judge:
    def __init__(self, rows: Rows, folds: Sequence[Fold], held_out: str) -> None:
        """`held_out` is what the folds hold out: "rows", "groups", "blocks" or "periods"."""
        self.folds = folds
        self.fold_sizes, self.held_out = [len(fold.test) for fold in self.folds], held_out
        held_out_rows = torch.cat([fold.test for fold in self.folds])
        self.truth, self.classify = rows.targets[held_out_rows], rows.classify
        self.weights = rows.weights[held_out_rows] / rows.weights[held_out_rows].mean()
        self.n_distinct = (
            min(rows.weights[held_out_rows].sum().item(), len(held_out_rows)) + 1e-9
        )  # copies share a weight
        self.error_of_a_guess = rows.targets.var(dim=0, correction=0).sum().item()

    def marked(self, by_fold: list[Tensor]) -> Answers:
        expected = torch.cat(by_fold)
        errors = (expected - self.truth).square().sum(dim=1) * self.weights
        return Answers(expected, errors, classes_of(expected) == classes_of(self.truth))

    def answers_of(self, by_fold: Sequence[Model]) -> Answers:
        pairs = zip(by_fold, self.folds, strict=True)
        scores = (trees.scores(features.x[None, fold.test]) for (trees, features), fold in pairs)
        return self.marked([expected(each, self.classify)[0].T for each in scores])

    def _is_far_behind(self, answers: Answers, best: Answers) -> bool:
        """In every fold, on any one target. It is then no excuse that the folds differ in how far."""

        def by_fold(expected: Tensor) -> Tensor:
            errors = (expected - self.truth).square() * self.weights[:, None]
            errors = errors.sum(dim=1, keepdim=True) if self.classify else errors
            return torch.stack([part.mean(dim=0) for part in errors.split(self.fold_sizes)])

        return bool((by_fold(answers.expected) > _FAR_BEHIND * by_fold(best.expected)).all(dim=0).any())

    def noise(self, answers: Answers, best: Answers) -> float:
        """By how much its error may exceed the best by luck."""
        excess = answers.errors - best.errors
        noise = _NOISE * excess.std(correction=0).item() / self.n_distinct**0.5
        # The rows of one period or subject are one piece of evidence, and not many.
        if _FOLD_ERRORS[self.held_out] and len(self.folds) > 1 and not self._is_far_behind(answers, best):
            by_fold = torch.stack([part.mean() for part in excess.split(self.fold_sizes)])
            noise = max(noise, _FOLD_ERRORS[self.held_out] * by_fold.std().item() / len(by_fold) ** 0.5)
        noise = max(noise, min(_SLIGHT * best.error, _INVISIBLE * self.error_of_a_guess))
        # More rules can always make right answers a little surer still.
        return max(noise, self.classify * _NOISE_ROWS * self.error_of_a_guess / self.n_distinct)

    def is_as_good(self, answers: Answers, best: Answers, leniency: float = 1.0) -> bool:
        is_all_but_perfect = self.classify and answers.error < _ALL_BUT_PERFECT * self.error_of_a_guess
        if is_all_but_perfect and best.hits.sum() - answers.hits.sum() < _NOISE_ROWS:
            return True
        return answers.error - best.error <= leniency * self.noise(answers, best)

    def harms_a_group(self, pruned: Answers, whole: Answers) -> bool:
        """A term that one subject needs is not needless, though its loss may happen to suit the others."""
        return self.held_out == "groups" and any(
            excess.mean() > max(_GROUP_LOSS * whole.error, _GROUP_NOISE * excess.std(correction=0) / len(excess) ** 0.5)
            for excess in (pruned.errors - whole.errors).split(self.fold_sizes)
        )

    def shortest_good(self, candidates: Sequence[Candidate]) -> Candidate:
        """Of those that are as good as the best, the one that is shortest to read."""
        best = best_of(candidates)
        for_terms = _WHEN_TAUGHT if best.is_taught else 1.0
        for_rules = for_terms + _FEW_ROWS / self.n_distinct
        good = [
            each
            for each in candidates
            if self.is_as_good(each.answers, best.answers, for_rules if each.n_rules < best.n_rules else for_terms)
        ]
        # Where one tree's rules end in plain answers, a reader need add nothing up.
        good = [each for each in good if each.n_trees == 1 and not each.n_terms] or good
        return min(good, key=lambda candidate: (round(math.log(candidate.length, 1.2)), candidate.answers.error))


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.answers.error)
