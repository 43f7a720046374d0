"""A row's score in the modes of the training rows, in float C."""

import numpy as np

from tsk_edge.exporters.c.ops import spend
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.whitening import Directions, Links


def _follow_links(source: Source, judged: Array, links: Links) -> None:
    source.sizes["N_LINKS"], slopes = links.slopes.shape[1], links.slopes if links.slopes.any() else None
    source.add("rules.follow_links", judged=judged, leaders=judged[links.leaders], slopes=slopes)
    _spend_on(source, slopes, "add multiply")


def _shrink_directions(source: Source, judged: Array, whitening: Directions) -> None:
    source.sizes["N_DIRECTIONS"] = n_directions = len(whitening.components)
    tables = {"means": whitening.means, "per_deviation": whitening.scales, "directions": whitening.components}
    source.add("rules.shrink_directions", judged=judged, **tables)
    source.add_array(n_directions, "arithmetic", "novelty")
    source.spend(len(judged) * (2 + 2 * n_directions), "read float16")
    spend(source, len(judged) * (1 + 2 * n_directions), "add multiply")


def _spend_on(source: Source, numbers: Array | None, work: str) -> None:
    if numbers is not None:
        spend(source, numbers.size, work)
        if numbers.dtype == np.float16:
            source.spend(numbers.size, "read float16")


def far_from_training(source: Source, step: Step[Familiarity]) -> None:
    modes = step.part
    source.sizes |= {"N_JUDGED": len(modes.features), "N_MODES": modes.n_modes}
    if isinstance(modes.whitening, Links):
        _follow_links(source, modes.features, modes.whitening)
    else:
        _shrink_directions(source, modes.features, modes.whitening)
    real = source.dialect.types["arithmetic"]
    per_spread = (1 / modes.spreads.astype(float)).astype(real)
    if modes.spreads.dtype == np.float16 and per_spread.max() < np.finfo(np.float16).max:
        per_spread = per_spread.astype(np.float16)
    source.add("rules.far_from_training", mode_centres=modes.centres, per_spread=per_spread, floors=modes.floors)
    source.add_array(len(modes.features), "arithmetic", "novelty")
    _spend_on(source, modes.centres, "add multiply add multiply")
    _spend_on(source, per_spread if per_spread.size > 1 else None, "")
    spend(source, 1, "distance")
