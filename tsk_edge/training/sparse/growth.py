"""From one rule to many: split, tune, and prune, in stages."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch

from tsk_edge.training.paths import choose_tree_step
from tsk_edge.training.sparse.problem import Problem
from tsk_edge.training.sparse.pruning import prune
from tsk_edge.training.sparse.splitting import split
from tsk_edge.training.sparse.trees import Trees, one_rule

_RULE_COUNTS = (1, 2, 4, 6, 10, 16, 26, 40, 64)
_GROWTH = 1.6  # beyond those
_STEPS, _BATCH_ROWS, _LEARNING_RATE, _WARM_UP_STEPS = 160, 256, 0.04, 10


class Limits(NamedTuple):
    rules: int
    conditions: int
    terms: int


def rule_counts(limits: Limits) -> list[int]:
    """The size after each stage. A stage can at most double the rules."""
    most = min(limits.rules, 2 ** min(limits.conditions, 20))
    counts = [count for count in _RULE_COUNTS if count < most]
    while counts and counts[-1] * 2 < most:
        counts.append(round(counts[-1] * _GROWTH))
    return [*counts, most]


def tune(trees: Trees, problem: Problem, generator: torch.Generator) -> Trees:
    n_rows = len(problem.targets)
    n_steps, batch_rows = int(_STEPS * max(1, n_rows / 1000) ** 0.25), min(_BATCH_ROWS, n_rows)
    n_epochs = math.ceil(n_steps * batch_rows / n_rows)
    order = torch.cat([torch.randperm(n_rows, generator=generator) for _ in range(n_epochs)])
    step = choose_tree_step(trees, problem)
    for number, rows in enumerate(order[: n_steps * batch_rows].split(batch_rows)):
        # The rate rises at first, stays level until half way, and then falls to 0.
        step(rows, _LEARNING_RATE * min(1, (number + 1) / _WARM_UP_STEPS, 2 * (1 - number / n_steps)))
    return step.trees()


def with_terms(trees: Trees, problem: Problem, n_terms: int, generator: torch.Generator) -> Trees:
    return tune(prune(trees, problem, n_terms, generator), problem, generator)


def grow(problem: Problem, limits: Limits, generator: torch.Generator) -> Iterator[Trees]:
    """The members after each stage, all within the limits."""
    n_features = len(problem.features.means)
    trees = one_rule(problem, with_terms=limits.terms > 0)
    for n_rules in rule_counts(limits):
        if n_rules > trees.n_rules:
            trees = split(trees, problem, n_rules - trees.n_rules, limits.conditions, generator)
        if 0 < limits.terms < n_features:  # smaller leaves may want other terms, so all are let back in first
            trees = tune(trees._replace(has_term=torch.ones_like(trees.has_term)), problem, generator)
            if 2 * limits.terms < n_features:  # in two cuts, the terms that stay have time to make up for the others
                trees = with_terms(trees, problem, 2 * limits.terms, generator)
            trees = with_terms(trees, problem, limits.terms, generator)
        else:
            trees = tune(trees, problem, generator)
        yield trees
