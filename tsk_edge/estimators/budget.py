"""Budgets of flash, RAM and instructions: whether a model is within them, and what it leaves for novelty."""

import math
import re
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tsk_edge.errors import require
from tsk_edge.estimators.parameters import NONE, Allowed, parameter, whole, with_parameters
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.rulebase import Card, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.whitening import Links
from tsk_edge.training.modes import Size
from tsk_edge.training.novelty import FULL_SIZE, n_centres_for

_SIZE = re.compile(r"\s*(\d{1,12}(?:\.\d+)?)\s*(|[km]i?)b?\s*", re.I)
# Of what a budget has beyond its first 2 KB, or beyond the least instructions, the rules leave this to the summary.
_SMALL_FLASH, _SUMMARY_SHARE = 2048, 0.2
_UNITS = "bytes of flash", "instructions", "bytes of RAM"
_FOR_WINDOWS = FULL_SIZE._replace(features=48)  # neighbouring bands and slices say much the same
_MARGIN = 32  # bytes. The bound covers every model that it was fitted to and tried on, but a budget is a promise


def bytes_in(size: Any) -> int | None:
    """From 4096, "4KB" or "0.5 MB", where a KB is 1,024 bytes, as for flash. None if it is no size."""
    match = _SIZE.fullmatch(str(size))
    return None if match is None else int(float(match[1]) * {"": 1, "k": 2**10, "m": 2**20}[match[2][:1].lower()])


@with_parameters
class Budgeted:
    """The parameters of an estimator that keeps budgets."""

    max_flash: int | str | None = parameter(
        None,
        'Bytes, or such as "4KB", that the fixed-point export must fit on a Cortex-M0+, with its front end.',
        Allowed("a size, such as 4096 or '4KB'", lambda size: bool(bytes_in(size))),
        NONE,
    )
    max_ram: int | str | None = parameter(
        None,
        "As `max_flash`, for RAM: the stack, and the state of a stream.",
        Allowed("a size, such as 4096 or '4KB'", lambda size: bool(bytes_in(size))),
        NONE,
    )
    max_instructions: int | None = parameter(
        None,
        "At most this many instructions of a Cortex-M0+ for any answer with its flag, in the fixed-point export.",
        whole(1),
        NONE,
    )

    def _with_budgets(self, card: Card) -> Card:
        instructions = self.max_instructions and int(self.max_instructions)
        sizes = bytes_in(self.max_flash), bytes_in(self.max_ram)
        return replace(card, max_flash=sizes[0], max_ram=sizes[1], max_instructions=instructions)


class Cost(NamedTuple):
    """Of the fixed-point export on a Cortex-M0+, at most."""

    flash: float
    instructions: float
    ram: float

    @classmethod
    def of(cls, rule_base: RuleBase) -> "Cost":
        code = build_fixed(rule_base.in_float32(), "model", Extras())
        instructions = code.instructions if rule_base.takes_clips else code.most_instructions  # clips have no longest
        return cls(code.on_arm.flash + _MARGIN, instructions, code.on_arm.stack + code.state_bytes)

    @classmethod
    def allowed_by(cls, card: Card) -> "Cost":
        return cls(card.max_flash or math.inf, card.max_instructions or math.inf, card.max_ram or math.inf)

    @property
    def is_unlimited(self) -> bool:
        return min(self) == math.inf

    def is_within(self, budget: "Cost") -> bool:
        return all(ours <= allowed for ours, allowed in zip(self, budget, strict=True))

    def beyond(self, budget: "Cost") -> str:
        """What exceeds it, in words."""
        parts = zip(self, budget, _UNITS, strict=True)
        return " and ".join(f"{ours:,} {unit}" for ours, allowed, unit in parts if ours > allowed)


def room_for_rules(budget: Cost, least: Cost, of_features: Cost | None = None) -> Cost:
    """`least` is what a single term may cost. The summary takes no share of what a front end's features do."""
    for allowed, needed, what in zip(budget, least, _UNITS, strict=True):
        require(
            needed <= allowed,
            f"no model fits {allowed:,} {what}; the least that would do is {needed:,}, for a single feature",
        )
    least = least if of_features is None else Cost(*map(max, least, of_features))
    untouched = max(least.flash, _SMALL_FLASH), least.instructions, budget.ram
    kept = (
        _SUMMARY_SHARE * first + (1 - _SUMMARY_SHARE) * whole for first, whole in zip(untouched, budget, strict=True)
    )
    return Cost(*map(min, kept, budget))


def stand_in(features: Array, n_links: int, n_modes: int, has_floors: bool = False) -> Familiarity:
    """Modes that cost what real ones of that size may."""
    rng, width = np.random.default_rng(0), len(features)
    places, slopes = np.arange(width)[:, None], rng.random((width, n_links))
    links = Links((places * slopes).astype(int), slopes * (places > 0)) if n_links else Links.none(width)
    centres, spreads = rng.uniform(0.1, 1, (2, n_modes, width))
    return Familiarity(features, links, centres, spreads, rng.random(n_modes) if has_floors else np.zeros(1))


def largest_within(budget: Cost, sizes: Sequence[Size], model_of: Callable[[Size], RuleBase]) -> Size | None:
    """The sizes must rise in cost."""
    n_fitting = bisect(sizes, False, key=lambda size: not Cost.of(model_of(size)).is_within(budget))
    return sizes[n_fitting - 1] if n_fitting else None


def summary_size(rule_base: RuleBase, front_end: FrontEnd | None) -> Size | None:
    """The largest novelty summary that the model leaves room for. Rare states go first, then links, then features."""
    full = FULL_SIZE if front_end is None or front_end.window is None else _FOR_WINDOWS
    budget, n_judged = Cost.allowed_by(rule_base.card), min(full.features, len(rule_base.features_that_count))
    if budget.is_unlimited or not n_judged:
        return full

    def model_of(size: Size) -> RuleBase:
        n_modes = n_centres_for(len(rule_base.outputs.classes) or 1) + size.modes
        modes = stand_in(rule_base.features_that_count[-size.features :], size.links, n_modes)
        return replace(rule_base, front_end=front_end, familiarity=replace(modes, range_limit=1.0))

    sizes = [Size(n, 1, 0) for n in range(1, n_judged + 1)]
    sizes += [Size(n_judged, n, 0) for n in range(2, full.links + 1)]
    sizes += [Size(n_judged, full.links, n) for n in range(1, full.modes + 1)]
    return largest_within(budget, sizes, model_of)
