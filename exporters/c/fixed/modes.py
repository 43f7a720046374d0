"""A row's score in the modes of the training rows, in fixed point."""

from dataclasses import replace

import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.c.fixed.numbers import LIMIT, ONE, RANGE, feature_values, longs, shifted_shorts, shorts
from tsk_edge.exporters.c.fixed.rules import CANNOT
from tsk_edge.exporters.c.modes import usual_conditions
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.whitening import Directions, Links

_LEAST_FAR_SCORE = 4  # of a detector's row whose features stop
_LEAST_SPREAD = 8  # in a residual's units, whose rounding a narrower one would only magnify
_MOST_SLOPES = 255  # of one feature together
_DEVIATION = 256  # so a standardised feature stops 128 deviations from its mean
_MOST_JUDGED = 256  # more could overflow the sum along a direction


def with_wide_ranges(detector: RuleBase) -> RuleBase:
    """The same scores from wider ranges, so that a row whose features stop at 16 bits is still far from every mode."""
    inputs, modes, links, profile = detector.inputs, detector.modes, detector.modes.whitening, detector.profile
    assert isinstance(links, Links)
    centres, spreads = modes.centres.astype(float), np.broadcast_to(modes.spreads, modes.centres.shape).astype(float)
    extents = np.sqrt(spreads**2 @ links.features(np.eye(links.n_features)) ** 2)  # of the modes along each feature
    middles = links.features(centres) - 0.5
    furthest = np.maximum(np.abs(middles), np.abs(links.residuals(middles))) + _LEAST_FAR_SCORE * extents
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


def _follow_links(source: Source, modes: Familiarity, links: Links) -> tuple[Array, float]:
    """Returns the centres in the units of the residuals that it gives, and one of those."""
    slopes, judged = links.slopes.astype(float), modes.features
    steepest = np.abs(slopes).sum(axis=1).max()
    require(steepest <= _MOST_SLOPES, f"{CANNOT} a feature that follows another so steeply; float C can")
    source.sizes["N_LINKS"] = n_links = slopes.shape[1]
    bits = int(np.log2((ONE - 1) / max(steepest, 1)))  # no sum of products can then overflow
    table = shorts(slopes * 2**bits) if slopes.any() else None
    source.add("modes.follow_links", judged=judged, leaders=judged[links.leaders], slopes=table, bits=bits)
    source.spend(len(judged), "follow_links")
    middles = links.residuals(np.full((1, len(judged)), 0.5))  # features count from theirs
    if not slopes.any():
        return (modes.centres - middles) * RANGE, RANGE
    source.spend(len(judged), "follower")
    source.spend(slopes.size, {1: "only link", 2: "two links"}.get(n_links, "link"))
    return (modes.centres - middles) * RANGE + 0.5 * slopes.any(axis=1), RANGE  # the shift adds a half on average


def _shrink_directions(source: Source, modes: Familiarity, whitening: Directions) -> tuple[Array, float]:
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
    return modes.centres.astype(float) * _DEVIATION, _DEVIATION


def far_from_training(source: Source, step: Step[Familiarity]) -> None:
    modes, n_judged = step.part, len(step.part.features)
    source.sizes |= {"N_JUDGED": n_judged, "N_MODES": modes.n_modes}
    if isinstance(modes.whitening, Links):
        centres, unit = _follow_links(source, modes, modes.whitening)
    else:
        centres, unit = _shrink_directions(source, modes, modes.whitening)
    per_spread, shifts = shifted_shorts(LIMIT / np.maximum(unit * modes.spreads.astype(float), _LEAST_SPREAD), least=0)
    floors = longs(np.minimum(modes.floors.astype(float), 2) * LIMIT**2)
    source.add(
        "modes.nearest_mode", mode_centres=shorts(centres), per_spread=per_spread, shift=shifts.item(), floors=floors
    )
    source.tally.add_array(2 * n_judged, "novelty")
    source.spend(modes.n_modes, "mode" if modes.n_modes > 1 else "only mode")
    source.spend(usual_conditions(modes), "condition of a mode", most=modes.centres.size)
    if source.program.rule_base.is_detector:
        source.add("modes.score_in_modes")
        source.spend(1, "score_in_modes")
    else:
        source.add("modes.far_from_training", limit=LIMIT)
