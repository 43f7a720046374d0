"""Between a detector's modes and its rules as people read them: a range for each feature, in raw units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tsk_edge.rule_text.decimals import float32_rounding, power_of_ten_below, shortest, to_step
from tsk_edge.rule_text.raw_units import Scales
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NO_LIMIT, Familiarity
from tsk_edge.rulebase.whitening import Links

_STEP, _FINENESSES = 0.1, (1, 2, 5, 10, 100)  # a share of the room, and what it is divided by
_HARMLESS, _HARMLESS_BIAS = 0.01, 0.002  # changes of the high scores: their root mean square, and their mean


def scales_of(inputs: Inputs, features: Array) -> Scales:
    """Of these features. A flag for "is missing" reads 0 or 1, whatever values stand for the two."""
    origins, units = inputs.low.copy(), np.where(inputs.scale > 0, inputs.high - inputs.low, 1.0)
    if (is_flag := inputs.is_missing_flag).any():
        present, blank = inputs.clip_low[is_flag], inputs.fill[is_flag]  # type: ignore[index]
        origins[is_flag] = (origins[is_flag] - present) / (blank - present)
        units[is_flag] /= blank - present
    return Scales(origins[features], units[features])


@dataclass(frozen=True, eq=False)
class Ranges:
    """A feature's place is its place among `features`. Its range moves by slope * (leader - the leader's middle)."""

    inputs: Inputs
    features: Array
    middles: Array  # rules x places
    rooms: Array  # on either side of the middles; infinite where a rule sets no limit
    least_scores: Array  # for each rule: the score at its middle
    leaders: Array  # places x links
    slopes: Array  # like the leaders; 0 is no link

    @classmethod
    def of(cls, rule_base: RuleBase) -> "Ranges":
        modes, links = rule_base.modes, rule_base.modes.whitening
        assert isinstance(links, Links)
        origins, units = scales_of(rule_base.inputs, modes.features)
        return cls(
            rule_base.inputs,
            modes.features,
            origins + units * links.features(modes.centres),
            np.where(modes.spreads > NO_LIMIT / 2, np.inf, units * modes.room),
            np.sqrt(np.broadcast_to(modes.floors.astype(float), modes.n_modes)),
            links.leaders,
            links.slopes * units[:, None] / units[links.leaders],
        )

    @cached_property
    def scales(self) -> Scales:
        return scales_of(self.inputs, self.features)

    @cached_property
    def has_limit(self) -> Array:
        return np.isfinite(self.rooms)

    def links(self, place: int) -> list[tuple[int, float]]:
        """The leaders of a feature, each with its slope."""
        pairs = zip(self.leaders[place].tolist(), self.slopes[place].tolist(), strict=True)
        return [(leader, slope) for leader, slope in pairs if slope]

    @cached_property
    def extents(self) -> Array:
        """Like the rooms: the furthest from its middle that a feature is in any normal row, as its leaders move it."""
        rooms = np.where(self.has_limit, self.rooms, self.scales.units)  # without a limit, the input's range
        extents, effects = np.empty_like(rooms), dict[int, dict[int, float]]()  # of each residual on each feature
        for place in self.scaled_links.order:
            effects[place] = own = {place: 1.0}
            for leader, slope in self.links(place):
                own |= {cause: own.get(cause, 0) + slope * effect for cause, effect in effects[leader].items()}
            extents[:, place] = np.linalg.norm(rooms[:, list(own)] * list(own.values()), axis=1)
        return np.where(self.has_limit, extents, np.inf)

    @cached_property
    def scaled_links(self) -> Links:
        """In float32, as a device holds them."""
        units = self.scales.units
        return Links(self.leaders, (self.slopes * units[self.leaders] / units[:, None]).astype(np.float32))

    def modes(self, pivots: Array | None = None) -> Familiarity:
        """`pivots` are rules x places x links: where the leaders are for each range, if not at their middles."""
        (origins, units), links = self.scales, self.scaled_links
        pivots = self.middles[:, self.leaders] if pivots is None else pivots
        followed = (links.slopes * (pivots - origins[self.leaders]) / units[self.leaders]).sum(axis=2)
        centres, floors = (self.middles - origins) / units - followed, (self.least_scores**2).astype(np.float32)
        spreads = np.where(self.has_limit, self.rooms / units / np.sqrt(1 - floors.astype(float))[:, None], NO_LIMIT)
        floors = floors if floors.any() else floors[:1]
        return Familiarity(self.features, links, centres.astype(np.float32), spreads.astype(np.float32), floors)


def exact_ranges(rule_base: RuleBase) -> Ranges:
    """With the shortest decimals that give the same modes in float32."""
    ranges, modes = Ranges.of(rule_base), rule_base.modes
    (origins, units), links = ranges.scales, ranges.scaled_links
    middles = ranges.middles.copy()
    for place in links.order:  # from its leaders' decimals, so that no error adds up along the links
        leaders, centres = links.leaders[place], modes.centres[:, place]
        z = centres + (middles[:, leaders] - origins[leaders]) / units[leaders] @ links.slopes[place]
        sizes = abs(origins[place]) + units[place]
        middles[:, place] = shortest(origins[place] + units[place] * z, units[place] * float32_rounding(centres), sizes)

    def as_held(values: Array, held: Array) -> Array:
        """For values in proportion to those that the modes hold."""
        held = np.broadcast_to(held, values.shape).astype(float)
        return shortest(values, np.abs(values) * float32_rounding(held) / np.where(held, np.abs(held), 1))

    return replace(
        ranges,
        middles=middles,
        rooms=np.where(ranges.has_limit, as_held(np.where(ranges.has_limit, ranges.rooms, 1), modes.spreads), np.inf),
        least_scores=shortest(
            ranges.least_scores, float32_rounding(modes.floors) / 2 / ranges.least_scores.clip(min=1e-3)
        ),
        slopes=as_held(ranges.slopes, links.slopes),
    )


def _rounded(ranges: Ranges, fineness: float) -> Ranges:
    """A slope's step moves a range by a small part of its room, wherever the leader is."""
    steps = power_of_ten_below(_STEP * ranges.rooms / fineness)
    steepness = (ranges.rooms[..., None] / ranges.extents[:, ranges.leaders]).min(axis=0)
    return replace(
        ranges,
        middles=to_step(ranges.middles, steps),
        rooms=to_step(ranges.rooms, steps),
        least_scores=to_step(ranges.least_scores, power_of_ten_below(np.array(0.01 / fineness))),
        slopes=to_step(ranges.slopes, power_of_ten_below(_STEP * steepness / fineness)),
    )


def with_round_modes(rule_base: RuleBase, z: Array) -> RuleBase:
    """With the shortest decimals under which these scaled rows keep their scores near the limit."""
    ranges, scores = Ranges.of(rule_base), rule_base.modes.novelty(z)
    is_high = scores >= np.quantile(scores, 0.9)
    for fineness in _FINENESSES:
        modes = _rounded(ranges, fineness).modes()
        changes = (modes.novelty(z) - scores) / np.maximum(scores, 1)
        if abs(changes[is_high].mean()) <= _HARMLESS_BIAS and np.sqrt(np.square(changes[is_high]).mean()) <= _HARMLESS:
            return replace(rule_base, familiarity=modes)
    return rule_base


def was_constant(rule_base: RuleBase) -> Array:
    """For each feature, whether a detector saw it only at one value, and so made up a range around that."""
    if rule_base.profile is None or not rule_base.is_detector:
        return np.zeros(rule_base.inputs.n_features, bool)
    return np.asarray((rule_base.profile.feature_deviations == 0) & np.isclose(rule_base.profile.feature_means, 0.5))


def is_two_valued(rule_base: RuleBase) -> Array:
    """For each feature, whether training saw it only as 0 or 1, which its mean and its variance show."""
    inputs, profile = rule_base.inputs, rule_base.profile
    if profile is None:
        return np.zeros(inputs.n_features, bool)
    means, deviations = profile.feature_means.astype(float), profile.feature_deviations.astype(float)
    is_at_ends = np.isclose(deviations**2, means * (1 - means), rtol=0.003, atol=5e-4)
    return np.asarray(is_at_ends & (inputs.low == 0) & (inputs.high == 1))
