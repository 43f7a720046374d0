"""A row's score in the modes of the training rows, in fixed point."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.c.costs import count
from tsk_edge.exporters.c.fixed.features import blank_feature_test
from tsk_edge.exporters.c.fixed.numbers import LIMIT, ONE, RANGE, factors, feature_values, longs, shifted_shorts, shorts
from tsk_edge.exporters.c.fixed.rules import CANNOT
from tsk_edge.exporters.c.interface import MOST, Units
from tsk_edge.exporters.c.modes import add_modes, usual_conditions
from tsk_edge.exporters.c.modes import link_tables as float_link_tables
from tsk_edge.exporters.c.observing import STATE_SHIFT, STATE_TABLES, in_state
from tsk_edge.exporters.c.offsets import round_middles
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.c.why import Whose, add_why, reason_ends
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import Card, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NO_LIMIT, Familiarity
from tsk_edge.rulebase.whitening import Directions, Links

_LEAST_FAR_SCORE = 4  # of a detector's row whose features stop
_OTHER_UNITS = 64  # spreads: so far from the training rows can a device learn its own normal
_LEAST_SPREAD = 8  # in a residual's units, whose rounding a narrower one would only magnify
_FINE_SPREAD = 64  # a coarser distance would move a score by over 0.5%
_MOST_DISTANCE = 45_000  # its square fits 31 bits, with room for a floor and for the amends
_MOST_AMENDS = 256
_FURTHEST_REASON = 1 << 24  # 2,048 ranges. A missing value lies beyond that
_MOST_UNROLLED = 64  # links. That halves their instructions, and takes up to 1 KB more flash
_MOST_SLOPES = 255  # of one feature together
_DEVIATION = 256  # so a standardised feature stops 128 deviations from its mean
_MOST_JUDGED = 256  # more could overflow the sum along a direction


def _room_to_learn(links: Links, spreads: Array) -> Array:
    """How far each feature can reach, and still resolve its narrowest mode and those of its followers."""
    narrowest = np.where(spreads.min(axis=0) > NO_LIMIT / 2, 0, spreads.min(axis=0))
    followers, places = np.nonzero(links.slopes)
    of_followers = spreads.min(axis=0)[followers] / np.abs(links.slopes[followers, places])
    np.minimum.at(narrowest, links.leaders[followers, places], of_followers)
    return _OTHER_UNITS * narrowest


def with_wide_ranges(detector: RuleBase, learns: bool = False) -> RuleBase:
    """The same scores from wider ranges, so that a row whose features stop at 16 bits is still far from every mode."""
    inputs, modes, links, profile = detector.inputs, detector.modes, detector.modes.whitening, detector.profile
    assert isinstance(links, Links)
    centres, spreads = modes.centres.astype(float), np.broadcast_to(modes.spreads, modes.centres.shape).astype(float)
    limited = np.where(spreads > NO_LIMIT / 2, 0, spreads)  # an edit may have dropped a condition
    extents = np.sqrt(limited**2 @ links.features(np.eye(links.n_features)) ** 2)  # of the modes along each feature
    middles = links.features(centres) - 0.5
    furthest = np.maximum(np.abs(middles), np.abs(links.residuals(middles))) + _LEAST_FAR_SCORE * extents
    if learns:
        furthest = np.maximum(furthest, _room_to_learn(links, spreads))
    widths = np.ones(inputs.n_features)
    widths[modes.features] = np.maximum(1, furthest.max(axis=0) * RANGE / ONE)
    widths[~inputs.is_numeric | inputs.is_missing_flag] = 1  # those have only two values
    judged, margins = widths[modes.features], (widths - 1) / 2 * (inputs.high - inputs.low)
    links = Links(links.leaders, links.slopes * judged[links.leaders] / judged[:, None])
    centres = links.residuals(0.5 + middles / judged)
    if profile is not None:
        means, deviations = 0.5 + (profile.feature_means - 0.5) / widths, profile.feature_deviations / widths
        profile = replace(profile, feature_means=means, feature_deviations=deviations)
    return replace(
        detector,
        inputs=replace(inputs, low=inputs.low - margins, high=inputs.high + margins),
        familiarity=replace(modes, whitening=links, centres=centres, spreads=spreads / judged),
        profile=profile,
    )


class Scale(NamedTuple):
    """A distance is (residual - centre) * per_spread >> shift, and its square times `gain` counts in LIMIT squared."""

    gain: int
    shift: int

    @classmethod
    def of(cls, centres: Array, spreads: Array, may_be_slower: bool) -> "Scale":
        """As fine as is safe for any residual. If a narrow spread makes that coarse, distances are tested instead."""
        finest = (_MOST_DISTANCE * spreads / (ONE + np.abs(centres))).min()
        doublings = int(np.ceil(np.log2(_FINE_SPREAD / finest))) if may_be_slower and finest < _FINE_SPREAD else 0
        return cls(int(np.ceil((LIMIT / (finest * 2**doublings)) ** 2)), 15 - doublings)

    @property
    def may_overflow(self) -> bool:
        return self.shift < 15

    @property
    def spread(self) -> float:
        return LIMIT / math.sqrt(self.gain)

    @property
    def squared_limit(self) -> int:
        return LIMIT**2 // self.gain

    @property
    def spare_bits(self) -> int:
        """By which a spread can be shifted up, and stay within ONE."""
        return int(math.log2(ONE / self.spread))


def link_tables(modes: Familiarity) -> dict[str, Any]:
    """The slopes have so many bits that no sum of their products can overflow."""
    tables = float_link_tables(modes)
    if tables["slopes"] is None:
        return tables | {"bits": 15}
    slopes = tables["slopes"].astype(float)
    steepest = np.abs(slopes).sum(axis=1).max()
    require(steepest <= _MOST_SLOPES, f"{CANNOT} a feature that follows another so steeply; float C can")
    bits = int(np.log2((ONE - 1) / max(steepest, 1)))
    return tables | {"slopes": shorts(slopes * 2**bits), "bits": bits}


def mode_tables(modes: Familiarity, card: Card) -> dict[str, Any]:
    """Their sizes and their code do not depend on the numbers, as a budget is planned before there are any."""
    centres, spreads = modes.centres.astype(float), modes.spreads.astype(float)
    if isinstance(links := modes.whitening, Links):
        middles = links.residuals(np.full((1, links.n_features), 0.5))  # features count from theirs
        centres, spreads = (centres - middles) * RANGE + 0.5 * links.slopes.any(axis=1), spreads * RANGE
    else:
        centres, spreads = centres * _DEVIATION, spreads * _DEVIATION
    centres, spreads = centres.clip(-ONE, ONE), spreads.clip(min=_LEAST_SPREAD)
    scale = Scale.of(centres, spreads, may_be_slower=card.max_instructions is None)
    per_spread = np.round(2**scale.shift * scale.spread / spreads)
    # A shift loses a half on average, here and in the links. The centres make up for that.
    centres = shorts(centres - np.where(per_spread > 0, spreads / scale.spread / 2, 0).clip(max=_MOST_AMENDS))
    floors = longs(np.minimum(modes.floors.astype(float), 2) * scale.squared_limit)
    return {"mode_centres": centres, "per_spread": per_spread.astype(np.uint16), "floors": floors, "scale": scale}


def _follow_links(source: Source, modes: Familiarity, links: Links) -> None:
    n_judged, n_links = links.slopes.shape
    unrolls = source.names["unrolls_links"] and links.slopes.any() and links.slopes.size <= _MOST_UNROLLED
    source.sizes["N_LINKS"] = n_links
    source.add("modes.follow_links", unrolls=unrolls, **link_tables(modes))
    if unrolls:
        for item, runs in (("follower", n_judged), ("link", count(links.slopes))):
            source.tally.add(f"fixed unrolled {item}", runs, n_inline=runs)
    elif links.slopes.any():
        # The compiler unrolls a loop of two, and then drops the slopes that are 0.
        worked = links.slopes != 0 if n_judged <= 2 else np.ones(links.slopes.shape, bool)
        source.spend(count(worked.any(axis=1)), "follower", most=n_judged)
        source.spend(count(worked), {1: "only link", 2: "two links"}.get(n_links, "link"), most=worked.size)
    else:
        source.spend(n_judged, "follow_links")


def _shrink_directions(source: Source, modes: Familiarity, whitening: Directions) -> None:
    n_directions, n_judged = whitening.components.shape
    is_small = max(n_directions, n_judged) <= _MOST_JUDGED
    require(is_small, f"{CANNOT} a novelty summary of over {_MOST_JUDGED} features; float C can")
    source.sizes["N_DIRECTIONS"] = n_directions
    per_deviation, shifts = shifted_shorts(whitening.scales.astype(float) * _DEVIATION / RANGE, least=32)
    source.add(
        "modes.shrink_directions",
        judged=modes.features,
        means=feature_values(whitening.means),
        per_deviation=per_deviation,
        deviation_shifts=shifts,
        directions=shorts(whitening.components.astype(float) * ONE),
    )
    source.tally.add_array(2 * n_directions, "novelty")
    source.spend(n_judged, "shrink_directions")
    source.spend(n_judged * n_directions, {1: "only direction", 2: "two directions"}.get(n_directions, "direction"))


def far_from_training(source: Source, step: Step[Familiarity]) -> None:
    modes, n_judged = step.part, len(step.part.features)
    source.sizes |= {"N_JUDGED": n_judged, "N_MODES": modes.n_modes}
    if isinstance(modes.whitening, Links):
        _follow_links(source, modes, modes.whitening)
    else:
        _shrink_directions(source, modes, modes.whitening)
    rule_base, n_met = source.program.rule_base, usual_conditions(modes)
    tables = mode_tables(modes, rule_base.card)
    add_modes(source, "modes.least_squares", **tables)
    source.tally.add_array(4 * n_judged, "novelty")
    source.spend(modes.n_modes, "mode" if modes.n_modes > 1 else "only mode")
    source.spend(n_met, "condition of a mode" if n_judged > 2 else "few conditions", most=modes.centres.size)
    if tables["scale"].may_overflow:
        source.spend(n_met, "tested distance", most=modes.centres.size)
    if rule_base.is_detector:
        source.add("modes.score_in_modes", gain=tables["scale"].gain)
    else:
        source.add("modes.far_from_training", squared_limit=tables["scale"].squared_limit)


def add_fixed_why(source: Source, learns: bool) -> None:
    """A reason counts in the first power of ten that a feature's 16 bits resolve."""
    rule_base = source.program.rule_base
    tables = mode_tables(rule_base.modes, rule_base.card) | link_tables(rule_base.modes)
    low, high = reason_ends(rule_base.inputs, rule_base.modes.features)
    steps = 10 ** np.ceil(np.log10(np.where(high > low, high - low, 1) / RANGE))
    offsets = np.where(np.abs(low + high) / 2 < MOST / 2 * steps, 0, round_middles(low, high))
    middles = longs(((low + high) / 2 - offsets) / steps).astype(np.int64)
    raw = {"reason_factors": factors((high - low) / RANGE / steps), "reason_middles": middles}

    def explain(of: Whose, tables: dict[str, Any]) -> None:
        reach = min(_FURTHEST_REASON, MOST >> (32 - tables["bits"] - tables["scale"].shift))  # what this can take
        source.add("modes.departures", of=of, **tables)
        is_blank = "" if rule_base.inputs.blank_weights is None else blank_feature_test(source, runs=0)
        add_why(source, of, Units(steps, offsets, "int32"), str(reach), is_blank, tables["slopes"])

    with source.for_why():
        source.add("modes.reason_units", slopes=tables["slopes"], bits=tables["bits"], **raw)
        explain(Whose(), tables)
        if learns:
            explain(in_state(source), tables | STATE_TABLES | {"scale": Scale(1, STATE_SHIFT)})
            source.spend(0, "why learnt")
