"""A row's score in the modes of the training rows, in float C."""

from functools import partial
from typing import Any

import numpy as np

from tsk_edge.exporters.c.costs import count
from tsk_edge.exporters.c.interface import Units
from tsk_edge.exporters.c.observing import STATE_TABLES, in_state
from tsk_edge.exporters.c.offsets import round_middles
from tsk_edge.exporters.c.ops import spend
from tsk_edge.exporters.c.rules import spend_on_reading
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.c.why import Whose, add_why, reason_ends
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase.arrays import Array, float32_resolves
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.whitening import Directions, Links

_USUAL_ROWS, _USUAL_SCORE = 12, 0.6


def link_tables(modes: Familiarity) -> dict[str, Any]:
    links, judged = modes.whitening, modes.features
    assert isinstance(links, Links)
    return {"judged": judged, "leaders": judged[links.leaders], "slopes": links.slopes if links.slopes.any() else None}


def mode_tables(source: Source, modes: Familiarity) -> dict[str, Any]:
    per_spread = (1 / modes.spreads.astype(float)).astype(source.dialect.types["arithmetic"])
    if modes.spreads.dtype == np.float16 and per_spread.max() < np.finfo(np.float16).max:
        per_spread = per_spread.astype(np.float16)
    return {"mode_centres": modes.centres, "per_spread": per_spread, "floors": modes.floors}


def add_modes(source: Source, path: str, mode_centres: Array, **values: Any) -> None:
    """The macro that first reads the centres. A detector's stand below the texts of its rules."""
    is_detector = source.program.rule_base.is_detector
    source.add(path, mode_centres=source.table("mode_centres", mode_centres, by_rule=is_detector), **values)


def _follow_links(source: Source, modes: Familiarity, links: Links) -> None:
    source.sizes["N_LINKS"], tables = links.slopes.shape[1], link_tables(modes)
    source.add("modes.follow_links", **tables)
    slopes = tables["slopes"]
    if slopes is not None:
        spend(source, (slopes.size + count(slopes)) / 2, "add multiply")  # a slope of 0 takes half as long
        spend_on_reading(source, slopes)


def _shrink_directions(source: Source, judged: Array, whitening: Directions) -> None:
    source.sizes["N_DIRECTIONS"] = n_directions = len(whitening.components)
    tables = {"means": whitening.means, "per_deviation": whitening.scales, "directions": whitening.components}
    source.add("modes.shrink_directions", judged=judged, **tables)
    source.add_array(n_directions, "arithmetic", "novelty")
    source.spend(len(judged) * (2 + 2 * n_directions), "read float16")
    spend(source, len(judged) * (1 + 2 * n_directions), "add multiply")


def usual_conditions(modes: Familiarity) -> int:
    """How many a usual row meets before all modes are done or given up. Such a row lies well within one of them."""
    spreads, n_judged = np.broadcast_to(modes.spreads, modes.centres.shape).astype(float), len(modes.features)
    chosen = np.linspace(0, modes.n_modes - 1, _USUAL_ROWS).round().astype(int)
    noise = np.random.default_rng(0).normal(0, _USUAL_SCORE / np.sqrt(n_judged), (_USUAL_ROWS, n_judged))
    rows = modes.centres[chosen] + noise * spreads[chosen]
    so_far = np.square((rows[:, None] - modes.centres) / spreads).cumsum(axis=2) + modes.floors[:, None]
    best = np.minimum.accumulate(so_far[:, :-1, -1:], axis=1)  # of the modes before each
    return round(n_judged + modes.n_modes - 1 + np.count_nonzero(so_far[:, 1:, :-1] < best) / _USUAL_ROWS)


def far_from_training(source: Source, step: Step[Familiarity]) -> None:
    modes = step.part
    source.sizes |= {"N_JUDGED": len(modes.features), "N_MODES": modes.n_modes}
    if isinstance(modes.whitening, Links):
        _follow_links(source, modes, modes.whitening)
    else:
        _shrink_directions(source, modes.features, modes.whitening)
    tables = mode_tables(source, modes)
    add_modes(source, "modes.far_from_training", **tables)
    source.add_array(len(modes.features), "arithmetic", "novelty")
    n_met = usual_conditions(modes)
    spend(source, n_met, "add multiply add multiply compare")
    source.spend(n_met, "condition of a mode")
    for numbers in (modes.centres, tables["per_spread"]):
        spend_on_reading(source, numbers, n_met * (numbers.size > 1))
    spend(source, modes.n_modes, "compare")
    spend(source, 1, "distance")


def add_float_why(source: Source, reach: str, learns: bool) -> None:
    modes, real = source.program.rule_base.modes, source.dialect.types["arithmetic"]
    (low, high), links = reason_ends(source.original.inputs, modes.features), link_tables(modes)
    offsets = np.where(float32_resolves(low, high) | (real == "float64"), 0, round_middles(low, high))
    raw = {"reason_widths": (high - low).astype(real), "reason_lows": (low - offsets).astype(real)}
    source.spend(0, *["detect in double"] * (real == "float64"))  # its root is all that calls libm
    explain = partial(add_why, source, units=Units(np.ones(len(low)), offsets, real), reach=reach)
    with source.for_why():
        source.add("modes.reason_units", slopes=links["slopes"], **raw)
        source.add("modes.departures", of=Whose(), **mode_tables(source, modes), **links)
        explain(Whose(), is_blank="is_missing(x, i)", slopes=links["slopes"])
        if learns:
            source.add("modes.departures", of=in_state(source), **STATE_TABLES, **links)
            explain(in_state(source), is_blank="", slopes=links["slopes"])
            source.spend(0, "why learnt")
