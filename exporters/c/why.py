"""A detector's `why`: the nearest mode and the features to blame, in either arithmetic."""

from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.interface import Units
from tsk_edge.exporters.c.source import Source
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.departures import N_REASONS
from tsk_edge.rulebase.whitening import Links


class Reasons(NamedTuple):
    """Each is for the judged features."""

    names: list[str]
    units: Units
    most: int = N_REASONS


class Whose(NamedTuple):
    """The functions are written once for the exported modes, and with `--learn` again for those in a state."""

    suffix: str = ""
    parameter: str = ""
    argument: str = ""
    n_modes: str = "N_MODES"


def _name(inputs: Inputs, feature: int) -> str:
    column = int(inputs.sources[feature])
    name = inputs.column_names[column]
    if inputs.levels is not None and inputs.levels[feature] >= 0:
        return f"{name} is {inputs.categories[column][int(inputs.levels[feature])]}"
    return f"{name} is missing" if inputs.is_missing_flag[feature] else name


def reason_ends(inputs: Inputs, judged: Array) -> Array:
    """2 x judged features: the raw values at 0 and 1. A flag for blanks goes from false to true."""
    return np.where(inputs.is_missing_flag[judged], [[0], [1]], [inputs.low[judged], inputs.high[judged]])


def add_why(source: Source, of: Whose, units: Units, reach: str, is_blank: str, slopes: Array | None) -> None:
    """After `departures`. `is_blank` is C that says so of feature i."""
    rule_base = source.program.rule_base
    inputs, modes, front_end = rule_base.inputs, rule_base.modes, rule_base.front_end
    assert isinstance(modes.whitening, Links)
    source.names["reasons"] = Reasons([_name(inputs, feature) for feature in modes.features], units)
    if inputs.blank_weights is not None and not of.suffix:
        source.add("why.blank_column", is_blank=is_blank, columns=inputs.sources, blank_weights=inputs.blank_weights)
    source.add(
        "why.why",
        of=of,
        reach=reach,
        judged=modes.features,
        leaders=modes.whitening.leaders,
        slopes=slopes,
        exponents=np.log10(units.steps).round().astype(np.int64) if source.names["is_fixed"] else None,
        has_blanks=inputs.blank_weights is not None,
        is_watched=front_end is not None and bool(front_end.watched),
        is_clip=rule_base.takes_clips,
    )
    source.spend(0, *["why with links"] * (slopes is not None), *["why of modes"] * (modes.n_modes > 1))
