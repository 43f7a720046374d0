"""Validation chooses the number of rules, the penalty and the number of terms, and the choice is fitted on all rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from tsk_edge.training.sparse.growth import Limits, grow, with_terms
from tsk_edge.training.sparse.problem import Problem, standardise
from tsk_edge.training.sparse.selection import distinct_columns, select_features
from tsk_edge.training.sparse.trees import Trees

PENALTIES = (0.5, 3.0, 18.0)
_TERM_COUNTS = (32, 8, 4, 2, 1)  # not 0: plain answers need sharper thresholds from the start
_PATIENCE_FACTOR, _PATIENCE_RULES = 2.5, 5  # growth ends once it has passed the choice so far by both
_NOISE = 0.5  # a model within this many standard errors of the best is as good
_NOISE_ROWS = 3  # and so is a classifier that loses no more than guessing on this many rows would
_ALL_BUT_PERFECT = 0.02  # of a guess's error. What is left then lies in the few rows right on a border
_WORTH_PRUNING = 4  # times the noise by which one rule with all terms may lag, and still catch up with fewer
# Pruning may cost one fold of groups this many of its standard errors, or this share of the error.
_GROUP_NOISE, _GROUP_LOSS = 2.0, 0.05
_FOLD_ERRORS = {"rows": 0.0, "groups": 1.0, "blocks": 1.0, "periods": 2.0}  # a series drifts on after its last period
_ABSENT = 1e-7  # a class's share of all weight
_FAR_BEHIND = 2.0  # times the best error
_RESTARTS = 2  # of the final fit; greedy splits can be unlucky
_MOST_SCORED_ROWS = 20_000


class Fold(NamedTuple):
    train: Tensor  # row numbers
    test: Tensor


@dataclass(frozen=True, eq=False)
class Candidate:
    n_rules: int
    penalty: float
    n_terms: int
    errors: Tensor  # for each held-out row: the Brier score or the squared error. Log loss would punish the bold
    hits: Tensor  # for each held-out row of a classifier, whether its class is right
    expected: Tensor  # held-out rows x equations


class Fitted(NamedTuple):
    trees: Trees  # of one member
    problem: Problem
    columns: Tensor  # which of z's the problem's features are


class _Team(NamedTuple):
    """The members for some folds that share their features: every penalty with every fold, penalties first."""

    problem: Problem
    folds: Sequence[Fold]

    def with_penalty(self, penalty: float) -> slice:
        first = PENALTIES.index(penalty) * len(self.folds)
        return slice(first, first + len(self.folds))


class Search:
    def __init__(
        self,
        z: Tensor,
        targets: Tensor,
        classify: bool,
        row_weights: Tensor,
        limits: Limits,
        max_features: int,
        generator: torch.Generator,
    ) -> None:
        self.z, self.targets, self.classify, self.row_weights = z, targets, classify, row_weights
        self.columns = distinct_columns(z)
        self.n_features = min(max_features, len(self.columns))
        self.limits, self.generator = limits._replace(terms=min(limits.terms, self.n_features)), generator
        self.candidates: list[Candidate] = []
        self.held_out_weights = row_weights

    def _problem(self, row_weights: Tensor, penalties: Tensor) -> tuple[Problem, Tensor]:
        """Features are selected on the first member's rows."""
        columns = select_features(
            self.z, self.columns, self.targets, self.classify, row_weights[0], self.n_features, self.generator
        )
        features = standardise(self.z[:, columns], self.generator)
        return Problem(features, self.targets, self.classify, row_weights, penalties), columns

    def _team(self, folds: Sequence[Fold]) -> _Team:
        row_weights = torch.zeros(len(folds), len(self.z))
        for weights, fold in zip(row_weights, folds, strict=True):
            weights[fold.train] = self.row_weights[fold.train]
        penalties = torch.tensor(PENALTIES).repeat_interleave(len(folds))
        return _Team(self._problem(row_weights.repeat(len(PENALTIES), 1), penalties)[0], folds)

    def _score(self, teams: list[_Team], trees: list[Trees], penalty: float, n_terms: int) -> Candidate:
        """`trees` has, for each team, its members with this penalty."""
        by_fold, truth = [], []
        for team, members in zip(teams, trees, strict=True):
            for number, fold in enumerate(team.folds):
                scores = members.members(slice(number, number + 1)).scores(team.problem.features.x[fold.test])
                by_fold.append(team.problem.expected(scores)[0].T)
                truth.append(self.targets[fold.test])
        expected, targets = torch.cat(by_fold), torch.cat(truth)
        if targets.shape[1] == 1:
            hits = (expected[:, 0] > 0.5) == (targets[:, 0] > 0.5)
        else:
            hits = expected.argmax(dim=1) == targets.argmax(dim=1)
        errors = (expected - targets).square().sum(dim=1) * self.held_out_weights
        return Candidate(trees[0].n_rules, penalty, n_terms, errors, hits, expected)

    def _best(self) -> Candidate:
        return min(self.candidates, key=lambda candidate: candidate.errors.mean().item())

    def _is_far_behind(self, candidate: Candidate) -> bool:
        """In every fold, on any one target. It is then no excuse that the folds differ in how far."""

        def by_fold(expected: Tensor) -> Tensor:
            errors = (expected - self.targets[torch.cat(self.held_out_rows)]).square() * self.held_out_weights[:, None]
            errors = errors.sum(dim=1, keepdim=True) if self.classify else errors
            return torch.stack([part.mean(dim=0) for part in errors.split(self.fold_sizes)])

        return bool((by_fold(candidate.expected) > _FAR_BEHIND * by_fold(self._best().expected)).all(dim=0).any())

    def _is_as_good(self, candidate: Candidate, leniency: float = 1.0) -> bool:
        excess = candidate.errors - self._best().errors
        noise = _NOISE * excess.std(correction=0).item() / len(excess) ** 0.5
        # The rows of one period or subject are one piece of evidence, and not many.
        if len(self.fold_sizes) > 1 and not self._is_far_behind(candidate):
            by_fold = torch.stack([part.mean() for part in excess.split(self.fold_sizes)])
            noise = max(noise, _FOLD_ERRORS[self.held_out] * by_fold.std().item() / len(by_fold) ** 0.5)
        if self.classify:  # more rules can always make right answers a little surer still
            error_of_a_guess = self.targets.var(dim=0, correction=0).sum().item()
            noise = max(noise, _NOISE_ROWS * error_of_a_guess / len(excess))
            n_more_mistakes = self._best().hits.sum() - candidate.hits.sum()
            if candidate.errors.mean() < _ALL_BUT_PERFECT * error_of_a_guess and n_more_mistakes < _NOISE_ROWS:
                return True
        return excess.mean().item() <= leniency * noise

    def _smallest_good(self) -> Candidate:
        as_good = filter(self._is_as_good, self.candidates)
        return min(
            as_good, key=lambda candidate: (candidate.n_rules, candidate.n_terms, candidate.errors.mean().item())
        )

    def _fewer_terms(self) -> list[int]:
        shares = self.row_weights @ self.targets / self.row_weights.sum()
        if self.classify and shares.minimum(1 - shares).min() < _ABSENT:  # a class that comes later may need any term
            return []
        return [count for count in _TERM_COUNTS if 1.5 * count < self.limits.terms]

    def choose(self, folds: Sequence[Fold], held_out: str, after_stage: Callable[[], None]) -> Candidate:
        """The smallest candidate that is as good as the best: first by its rules, then by its terms.

        `held_out` is what the folds hold out: "rows", "groups", "blocks" or "periods".
        """
        folds = [Fold(fold.train, fold.test[:: math.ceil(len(fold.test) / _MOST_SCORED_ROWS)]) for fold in folds]
        self.held_out_rows = [fold.test for fold in folds]
        weights = self.row_weights[torch.cat(self.held_out_rows)]
        self.held_out_weights = weights / weights.mean()
        self.fold_sizes, self.held_out = [len(fold.test) for fold in folds], held_out
        # Selecting features on rows that are then held out would flatter large models.
        selects = self.n_features < len(self.columns)
        teams = [self._team([fold]) for fold in folds] if selects else [self._team(folds)]

        trees_of: dict[Candidate, list[Trees]] = {}
        for stage in zip(*(grow(team.problem, self.limits, self.generator) for team in teams), strict=True):
            for penalty in PENALTIES:
                trees = [
                    members.members(team.with_penalty(penalty)) for team, members in zip(teams, stage, strict=True)
                ]
                self.candidates.append(self._score(teams, trees, penalty, self.limits.terms))
                trees_of[self.candidates[-1]] = trees
            after_stage()
            n_needed = self._smallest_good().n_rules
            if stage[0].n_rules >= max(_PATIENCE_FACTOR * n_needed, n_needed + _PATIENCE_RULES):
                break

        # Needless terms can be all that keeps one linear rule behind.
        linear = min(self.candidates[: len(PENALTIES)], key=lambda candidate: candidate.errors.mean().item())
        if self._is_as_good(linear, _WORTH_PRUNING):
            self._try_fewer_terms(teams, trees_of[linear], linear, _WORTH_PRUNING)
        if (chosen := self._smallest_good()).n_rules > 1:
            self._try_fewer_terms(teams, trees_of[chosen], chosen, leniency=1.0)
        return self._smallest_good()

    def _harms_a_fold(self, pruned: Candidate, whole: Candidate) -> bool:
        """A term that one subject needs is not needless, though its loss may happen to suit the others."""
        harmless = _GROUP_LOSS * whole.errors.mean()
        return any(
            excess.mean() > max(harmless, _GROUP_NOISE * excess.std(correction=0) / len(excess) ** 0.5)
            for excess in (pruned.errors - whole.errors).split(self.fold_sizes)
        )

    def _try_fewer_terms(self, teams: list[_Team], trees: list[Trees], whole: Candidate, leniency: float) -> None:
        problems = [team.problem.members(team.with_penalty(whole.penalty)) for team in teams]
        for n_terms in self._fewer_terms():
            trees = [with_terms(*pair, n_terms, self.generator) for pair in zip(trees, problems, strict=True)]
            pruned = self._score(teams, trees, whole.penalty, n_terms)
            if self.held_out == "groups" and self._harms_a_fold(pruned, whole):
                break
            self.candidates.append(pruned)
            if not self._is_as_good(pruned, leniency):
                break

    def fit(self, n_rules: int, penalty: float, n_terms: int) -> Fitted:
        """On all rows, by the way that validation took."""
        problem, columns = self._problem(self.row_weights.expand(_RESTARTS, -1), torch.full((_RESTARTS,), penalty))
        *_, trees = grow(problem, self.limits._replace(rules=n_rules), self.generator)
        for count in self._fewer_terms():
            if count >= n_terms:
                trees = with_terms(trees, problem, count, self.generator)
        rows = problem.sample(_MOST_SCORED_ROWS, self.generator)
        errors = problem.expected(trees.scores(problem.features.x[rows])) - self.targets[rows].T
        best = int((errors.square().sum(dim=1) @ self.row_weights[rows]).argmin())
        return Fitted(trees.members(slice(best, best + 1)), problem, columns)
