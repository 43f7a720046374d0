"""A rule base as a short list of array steps. It is all that a target needs to know of how an answer comes about."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.logic import GeneralAntecedents

Part = TypeVar("Part")
ROLES = ("input", "scaling", "feature", "arithmetic", "output")  # "scaling" is that of a front end's columns too


class Values(NamedTuple):
    """An array that one row passes through. Each target has a number type for each role."""

    name: str
    role: str
    size: int


@dataclass(frozen=True)
class Step(Generic[Part]):
    kind: str  # a target has one emitter for each kind that it can do
    part: Part  # of the rule base, with the step's numbers
    reads: tuple[Values, ...]
    gives: Values | None = None  # None for a step that only refuses rows, or only judges them
    place: int = 0  # among the steps of a front end


class Ranges(NamedTuple):
    limit: float  # how far a scaled feature may lie outside [0, 1]
    is_judged: Array  # for each feature


@dataclass(frozen=True)
class Program:
    """The features are worked out once, and serve both the answer and its flag."""

    rule_base: RuleBase
    features: tuple[Step[Any], ...]  # from a raw row to z. Any of them may refuse the row
    answer: tuple[Step[Any], ...]  # from z, stopped at the rule base's reach, to the outputs
    novelty: tuple[Step[Any], ...]  # each gives a score, and the greatest counts

    def __iter__(self) -> Iterator[Step[Any]]:
        return iter((*self.features, *self.answer, *self.novelty))

    def fused(self, kinds: tuple[str, ...], kind: str) -> "Program":
        """With one step in place of a run of these kinds, if there is one. Its part is the whole rule base."""

        def fuse(steps: tuple[Step[Any], ...]) -> tuple[Step[Any], ...]:
            for start in range(len(steps)):
                run = steps[start : start + len(kinds)]
                if tuple(step.kind for step in run) == kinds:
                    whole = Step(kind, self.rule_base, run[0].reads, run[-1].gives)
                    return *steps[:start], whole, *steps[start + len(kinds) :]
            return steps

        return replace(self, features=fuse(self.features), answer=fuse(self.answer))

    def require_kinds(self, kinds: Collection[str], target: str) -> None:
        for step in self:
            require(step.kind in kinds, f"{target} cannot do the step {step.kind}")


def by_name(*emitters: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """A target's table of emitters, each of which is named as its kind of step."""
    return {emitter.__name__: emitter for emitter in emitters}


def _feature_steps(rule_base: RuleBase, x: Values, z: Values) -> Iterator[Step[Any]]:
    columns = x
    if (front_end := rule_base.front_end) is not None:
        yield Step("check_samples", front_end, (x,))
        for place, part in enumerate(front_end.steps):
            given, columns = columns, Values(f"columns{place + 1}", "scaling", part.n_outputs)
            yield Step(part.kind, part, (given,), columns, place)
    yield Step("scale_columns", rule_base.inputs, (columns,), z)


def _answer_steps(rule_base: RuleBase, z: Values) -> Iterator[Step[Any]]:
    if rule_base.is_detector:  # its novelty is its answer
        return
    outputs = rule_base.outputs
    firing, scores = Values("firing", "arithmetic", rule_base.n_rules), Values("scores", "arithmetic", outputs.size)
    fire = "fire_general" if isinstance(rule_base.antecedents, GeneralAntecedents) else "fire_rules"
    yield Step(fire, rule_base, (z,), firing)
    yield Step("mix_scores", rule_base, (z, firing), scores)
    link = "choose_class" if isinstance(outputs, Classes) else "rescale_targets"
    yield Step(link, outputs, (scores,), Values("out", "output", outputs.size))


def _novelty_steps(rule_base: RuleBase, x: Values, z: Values) -> Iterator[Step[Any]]:
    if rule_base.range_limit is not None:
        is_judged = np.isin(np.arange(z.size), rule_base.features_that_count)
        yield Step("outside_ranges", Ranges(rule_base.range_limit, is_judged), (z,))
    if rule_base.inputs.blank_weights is not None:
        yield Step("telling_blanks", rule_base.inputs, (x,))
    if rule_base.front_end is not None and rule_base.front_end.watched:
        yield Step("dead_channels", rule_base.front_end, (x,))
    if rule_base.antecedents.can_be_idle:
        yield Step("no_rule_fires", rule_base, (z,))
    if rule_base.familiarity is not None:
        yield Step("far_from_training", rule_base.familiarity, (z,))


def lower(rule_base: RuleBase) -> Program:
    """The plain program. Give it a simplified rule base, and it computes only what the rules read."""
    x, z = Values("x", "input", rule_base.row_size), Values("z", "feature", rule_base.inputs.n_features)
    stages = _feature_steps(rule_base, x, z), _answer_steps(rule_base, z), _novelty_steps(rule_base, x, z)
    return Program(rule_base, *map(tuple, stages))
