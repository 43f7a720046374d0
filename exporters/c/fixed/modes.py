"""A row's score in the modes of the training rows, in fixed point."""

import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.c.fixed.numbers import ONE, RANGE, feature_values, longs, shifted_shorts, shorts
from tsk_edge.exporters.c.fixed.rules import CANNOT
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.whitening import Directions, Links

LIMIT = 1024  # a score of 1, so that one stops at 32
_SLOPE_BITS = 12
_DEVIATION = 256  # so a standardised feature stops 128 deviations from its mean
_MOST_JUDGED = 256  # more could overflow the sum along a direction


def _follow_links(source: Source, modes: Familiarity, links: Links) -> tuple[Array, float]:
    """Returns the centres in the units of the residuals that it gives, and one of those."""
    slopes, judged = links.slopes.astype(float), modes.features
    require(
        np.abs(slopes).max() < ONE >> _SLOPE_BITS, f"{CANNOT} a feature that follows another so steeply; float C can"
    )
    source.sizes["N_LINKS"] = n_links = slopes.shape[1]
    table = shorts(slopes * 2**_SLOPE_BITS) if slopes.any() else None
    source.add("rules.follow_links", judged=judged, leaders=judged[links.leaders], slopes=table, bits=_SLOPE_BITS)
    source.spend(len(judged), "follow_links")
    if slopes.any():
        source.spend(len(judged), "follower")
        source.spend(slopes.size, "link" if n_links > 1 else "only link")
    middles = links.residuals(np.full((1, len(judged)), 0.5))  # features count from theirs
    return (modes.centres - middles) * RANGE, RANGE


def _shrink_directions(source: Source, modes: Familiarity, whitening: Directions) -> tuple[Array, float]:
    n_directions, n_judged = whitening.components.shape
    is_small = max(n_directions, n_judged) <= _MOST_JUDGED
    require(is_small, f"{CANNOT} a novelty summary of over {_MOST_JUDGED} features; float C can")
    source.sizes["N_DIRECTIONS"] = n_directions
    per_deviation, shifts = shifted_shorts(whitening.scales.astype(float) * _DEVIATION / RANGE, least=32)
    source.add(
        "rules.shrink_directions",
        judged=modes.features,
        means=feature_values(whitening.means),
        per_deviation=per_deviation,
        deviation_shifts=shifts,
        directions=shorts(whitening.components.astype(float) * ONE),
    )
    source.tally.add_array(2 * n_directions, "novelty")
    source.spend(n_judged, "shrink_directions")
    source.spend(n_judged * n_directions, {1: "only direction", 2: "two directions"}.get(n_directions, "direction"))
    return modes.centres.astype(float) * _DEVIATION, _DEVIATION


def far_from_training(source: Source, step: Step[Familiarity]) -> None:
    modes, n_judged = step.part, len(step.part.features)
    source.sizes |= {"N_JUDGED": n_judged, "N_MODES": modes.n_modes}
    if isinstance(modes.whitening, Links):
        centres, unit = _follow_links(source, modes, modes.whitening)
    else:
        centres, unit = _shrink_directions(source, modes, modes.whitening)
    per_spread, shifts = shifted_shorts(LIMIT / (unit * modes.spreads.astype(float)), least=64)
    source.add(
        "rules.far_from_training",
        mode_centres=shorts(centres),
        per_spread=per_spread,
        spread_shifts=shifts,
        floors=longs(modes.floors.astype(float) * LIMIT**2),
        squared_limit=LIMIT**2,
    )
    source.tally.add_array(2 * n_judged, "novelty")
    source.spend(n_judged, "far_from_training", "judged" if n_judged > 2 else "few judged")
    if modes.n_modes > 1:
        source.spend(n_judged * (modes.n_modes - 1), "other mode")
