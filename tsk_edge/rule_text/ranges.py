"""Between a detector's modes and its rules as people read them: a range for each feature, in raw units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsk_edge.rule_text.raw_units import Scales
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.whitening import Links

NO_LIMIT = 1e12  # the spread of a feature that a rule says nothing about, in ranges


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

    @property
    def lows(self) -> Array:
        return self.middles - self.rooms

    @property
    def highs(self) -> Array:
        return self.middles + self.rooms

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
        for place in Links(self.leaders, self._scaled_slopes).order:
            effects[place] = own = {place: 1.0}
            for leader, slope in self.links(place):
                own |= {cause: own.get(cause, 0) + slope * effect for cause, effect in effects[leader].items()}
            extents[:, place] = np.linalg.norm(rooms[:, list(own)] * list(own.values()), axis=1)
        return np.where(self.has_limit, extents, np.inf)

    @property
    def _scaled_slopes(self) -> Array:
        return self.slopes * self.scales.units[self.leaders] / self.scales.units[:, None]

    def modes(self, pivots: Array | None = None) -> Familiarity:
        """In float32, as a device holds them. `pivots` stand in for the leaders' middles."""
        origins, units = self.scales
        links = Links(self.leaders, self._scaled_slopes.astype(np.float32))
        middles, pivots = (
            (each - origins) / units for each in (self.middles, self.middles if pivots is None else pivots)
        )
        centres = middles - pivots + links.residuals(pivots)
        floors = (self.least_scores**2).astype(np.float32)
        spreads = np.where(self.has_limit, self.rooms / units / np.sqrt(1 - floors.astype(float))[:, None], NO_LIMIT)
        floors = floors if floors.any() else floors[:1]
        return Familiarity(self.features, links, centres.astype(np.float32), spreads.astype(np.float32), floors)
