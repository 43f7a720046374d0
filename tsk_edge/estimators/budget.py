"""`max_flash`: the sizes of model that fit a budget, and what it leaves for the novelty summary."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tsk_edge.errors import require
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.flash import FlashBound, novelty_flash
from tsk_edge.exporters.c.fixed.model import build_fixed, check_front_end
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.training.novelty import FULL_SIZE, SummarySize, n_centres_for
from tsk_edge.training.sparse.growth import Limits

_SIZE = re.compile(r"\s*(\d{1,12}(?:\.\d+)?)\s*(|[km]i?)b?\s*", re.I)
_NOVELTY_SHARE = 0.08  # of the budget beyond 1,000 bytes is kept for the summary's numbers
_FEWER_FEATURES, _FEWER_TERMS = 0.6, (16, 8, 4, 2, 1)
_MORE_RULES = 1.5  # a plan with fewer features or terms is worth trying if it has room for this many times the rules


def bytes_in(size: Any) -> int | None:
    """From 4096, "4KB" or "0.5 MB", where a KB is 1,024 bytes, as for flash. None if it is no size."""
    match = _SIZE.fullmatch(str(size))
    return None if match is None else int(float(match[1]) * {"": 1, "k": 2**10, "m": 2**20}[match[2][:1].lower()])


class Plan(NamedTuple):
    n_features: int
    limits: Limits


class Budget:
    def __init__(self, flash: int, bound: FlashBound, wanted: Plan) -> None:
        check_front_end(bound.front_end)
        self.bound, self.wanted, least = bound, wanted, bound.of(1, 1, 1, 1)
        require(
            least <= flash,
            f"no model fits {flash:,} bytes of flash; the least that would do is {least:,}, for a single feature",
        )
        for_novelty = novelty_flash(0, 0, 0) + int(_NOVELTY_SHARE * max(0, flash - 1000))
        self.room = max(flash - for_novelty, (flash + least) // 2)

    def _plan(self, n_features: int, n_terms: int) -> Plan | None:
        """With as many rules as fit."""
        limits, n_terms = self.wanted.limits, min(n_terms, n_features)
        counts = range(1, limits.rules + 1)
        n_rules = bisect(counts, self.room, key=lambda n: self.bound.of(n_features, n, limits.conditions, n_terms))
        return Plan(n_features, limits._replace(rules=n_rules, terms=n_terms)) if n_rules else None

    def widest(self) -> Plan:
        """The plan that gives up the fewest features."""
        plans = (self._plan(n, self.wanted.limits.terms) for n in range(self.wanted.n_features, 0, -1))
        return next(filter(None, plans))

    def _with_more_rules(self, plan: Plan, sizes: list[tuple[int, int]]) -> Iterator[Plan]:
        for size in sizes:
            other = self._plan(*size)
            if other is not None and other.limits.rules >= _MORE_RULES * plan.limits.rules:
                yield (plan := other)

    def with_fewer_features(self, plan: Plan) -> Iterator[Plan]:
        counts = [int(plan.n_features * _FEWER_FEATURES**cuts) for cuts in range(1, 12)]
        return self._with_more_rules(plan, [(count, plan.limits.terms) for count in counts if count])

    def with_fewer_terms(self, plan: Plan) -> Iterator[Plan]:
        return self._with_more_rules(plan, [(plan.n_features, n) for n in _FEWER_TERMS if n < plan.limits.terms])


def summary_size(rule_base: RuleBase, front_end: FrontEnd | None, flash: int) -> SummarySize | None:
    """The largest novelty summary that the model leaves room for. Modes go first, then directions, then features."""
    room = flash - build_fixed(replace(rule_base, front_end=front_end), "model", Extras()).on_arm.flash
    n_centres = n_centres_for(len(rule_base.outputs.classes) or 1)
    n_judged = min(FULL_SIZE.features, len(rule_base.features_that_count))
    sizes = [SummarySize(n_judged, FULL_SIZE.directions, n) for n in range(FULL_SIZE.modes, 0, -1)]
    sizes += [SummarySize(n_judged, n) for n in range(FULL_SIZE.directions, 1, -1)]
    sizes += [SummarySize(n, 1) for n in range(n_judged, 0, -1)]
    for size in sizes:
        if novelty_flash(size.features, min(size.directions, size.features), n_centres + size.modes) <= room:
            return size
    return None
