"""From one rule to many: split, tune, and prune, in stages."""

from bisect import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from tsk_edge.training.paths import choose_tree_step
from tsk_edge.training.sparse.plan import Plan
from tsk_edge.training.sparse.problem import Features, Problem
from tsk_edge.training.sparse.pruning import prune
from tsk_edge.training.sparse.splitting import Split, find_splits, with_splits
from tsk_edge.training.sparse.trees import Trees, first_guess

_WARM_UP_STEPS = 6
_JUDGED_ROWS, _PROGRESS_ROWS, _MOST_ROUNDS = 10_000, 512, 3
_FULL = 0.9  # of the rules that a plan allows
RIVALS = 4  # the first split is the hardest to judge, so that many of the best are tried out
DECIDING_RULES = 8  # rivals go their own ways up to about that size
_HANDICAP = 0.015  # of a rival's error, for each rank, so that luck seldom changes the first split
_MORE_ROWS = 2  # for the deciding splits of rivals
Fits = Callable[[Trees, Features], bool]  # whether the first member is within a budget


class Effort(NamedTuple):
    """Of each stage."""

    steps: int  # for up to 1,000 real rows. They rise with the fourth root of more
    batch_rows: int
    learning_rate: float
    splitting_rows: int

    def for_rows(self, n_rows: int) -> "Effort":
        return self._replace(steps=int(self.steps * max(1, n_rows / 1000) ** 0.25))


_CALM = Effort(steps=40, batch_rows=1024, learning_rate=0.015, splitting_rows=0)


@dataclass(frozen=True)
class Grower:
    problem: Problem
    plan: Plan
    generator: torch.Generator
    effort: Effort
    fits: Fits = lambda trees, features: True
    n_rivals: int = 1  # the members are so many runs of equal length. Each run starts with another split

    def _problem_of(self, trees: Trees) -> Problem:
        """Rivals drop out."""
        n_members = len(trees.levels)
        return self.problem if n_members == len(self.problem.penalties) else self.problem.members(slice(n_members))

    def _descended(self, trees: Trees, problem: Problem) -> Trees:
        n_steps, batch_rows = self.effort.steps, min(self.effort.batch_rows, max(problem.n_seen, 32))
        if self.plan.has_plain_trees:
            trees = trees._replace(has_term=trees.has_term * (trees.tree_of_rule == 0)[:, None, :, None])
        step = choose_tree_step(trees, problem, self.generator)
        for number, rows in enumerate(problem.draw(n_steps * batch_rows, self.generator).split(batch_rows, 1)):
            # The rate rises at first, stays level until half way, and then falls to 0.
            step(rows, self.effort.learning_rate * min(1, (number + 1) / _WARM_UP_STEPS, 2 * (1 - number / n_steps)))
        return step.finished()

    def tuned(self, trees: Trees) -> Trees:
        """Again while that halves the error, or further rules would be chosen only for the steps that they bring."""
        problem = self._problem_of(trees)
        batch = problem.sample(_PROGRESS_ROWS, self.generator)

        def error_of(trees: Trees) -> Tensor:
            """Rivals that will drop out must not end the tuning of the best."""
            n_runs = self.n_rivals if self._has_rivals(trees) else 1
            return problem.errors(trees.scores(batch[0]), batch[1]).view(n_runs, -1).amin(dim=0).sum()

        error = error_of(trees)
        for _ in range(_MOST_ROUNDS):
            trees, before = self._descended(trees, problem), error
            if (error := error_of(trees)) >= before / 2:
                break
        return trees

    @cached_property
    def _judged_rows(self) -> tuple[Tensor, Tensor]:
        """For each member of a run."""
        run = slice(len(self.problem.penalties) // self.n_rivals)
        return self.problem.members(run).sample(_JUDGED_ROWS, self.generator)

    def errors(self, trees: Trees) -> Tensor:
        """Runs x their members: the mean on the rows that they learn from."""
        x, targets = self._judged_rows
        runs = (trees.members(slice(first, first + len(x))) for first in range(0, len(trees.levels), len(x)))
        return torch.stack([self.problem.errors(run.scores(x), targets) for run in runs]) / x.shape[1]

    def _has_rivals(self, trees: Trees) -> bool:
        return self.n_rivals > 1 and len(trees.levels) == len(self.problem.penalties)

    def best(self, trees: Trees) -> Trees:
        """One run, with the best rival for each member."""
        if not self._has_rivals(trees):
            return trees
        errors = self.errors(trees) * (1 + _HANDICAP * torch.arange(self.n_rivals)[:, None])
        return trees.members(errors.argmin(dim=0) * errors.shape[1] + torch.arange(errors.shape[1]))

    def calmed(self, trees: Trees) -> Trees:
        """Small steps on large batches take out the noise that tuning leaves."""
        return replace(self, effort=_CALM)._descended(trees, self._problem_of(trees))

    def with_terms(self, trees: Trees, n_terms: int) -> Trees:
        return self.tuned(prune(trees, self._problem_of(trees), n_terms, self.generator))

    def _settled(self, trees: Trees) -> Trees:
        """Tuned, with the terms that now suit each rule."""
        n_terms, n_features = self.plan.terms, len(self.problem.features.means)
        if not 0 < n_terms < n_features:
            return self.tuned(trees)
        trees = self.tuned(trees._replace(has_term=torch.ones_like(trees.has_term)))
        if 2 * n_terms < n_features:  # in two cuts, the terms that stay have time to make up for the others
            trees = self.tuned(prune(trees, self._problem_of(trees), 2 * n_terms, self.generator))
        return self.with_terms(trees, n_terms)

    def _splits(self, trees: Trees) -> list[list[Split]]:
        n_members, n_rows = len(trees.levels), self.effort.splitting_rows
        ranks = [member * self.n_rivals // n_members if trees.n_rules == 1 else 0 for member in range(n_members)]
        n_rows *= _MORE_ROWS if self._has_rivals(trees) else 1
        return find_splits(trees, self._problem_of(trees), self.plan, n_rows, ranks, self.generator)

    def _larger(self, trees: Trees, n_rules: int) -> Trees | None:
        """With up to `n_rules` rules, as far as they help and fit."""
        splits = self._splits(trees)

        def is_too_many(count: int) -> bool:
            return not self.fits(with_splits(trees, splits, count, self.plan), self.problem.features)

        grown = with_splits(trees, splits, n_rules, self.plan)
        if not self.fits(grown, self.problem.features):
            n_rules = (had := trees.sides.shape[1]) + bisect(range(had + 1, n_rules), False, key=is_too_many)
            grown = with_splits(trees, splits, n_rules, self.plan)
        if grown.n_rules == trees.n_rules:
            return None
        for finish in (self._settled, self.tuned):  # other terms may read more features than there is room for
            larger = finish(grown)
            larger = self.best(larger) if larger.n_rules >= min(DECIDING_RULES - 1, self.plan.rules) else larger
            if self.fits(larger, self.problem.features):
                return larger
        return None

    def stages(self) -> Iterator[Trees]:
        """The members after each stage, all within the plan. There are none if not even one rule fits."""
        trees = self._settled(first_guess(self.problem, with_terms=self.plan.terms > 0))
        if not self.fits(trees, self.problem.features):
            return
        yield trees
        counts = self.plan.rule_counts
        for n_rules in [*counts[1:], counts[-1]]:  # once more, as stages may leave rules unused
            if trees.n_rules > _FULL * counts[-1] or (larger := self._larger(trees, n_rules)) is None:
                return
            yield (trees := larger)
