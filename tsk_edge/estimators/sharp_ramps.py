"""Within a sharp ramp, the rounding of a float32 export shows in the answer.

Such ramps are widened where that does no harm. Where the data has a true step, the model rounds as a device does.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tsk_edge.rule_text.raw_units import Scales
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.outputs import PROBABILITIES
from tsk_edge.runtimes.parity import PROBABILITY_TOLERANCE, SCORE_TOLERANCE
from tsk_edge.runtimes.probes import threshold_rows

_MOST_ROWS, _MOST_CELLS = 2000, 2_000_000
_HARMLESS_SHARE = 0.5  # of an export's tolerance
_LEAST_WIDTHS = (0.005, 0.009, 0.016, 0.03)  # of the numbers that float32 has to hold there
# Of the squared error on the training rows, where sharp ramps have fitted some chance; and of the aims' variance.
_HARMLESS_LOSS, _INVISIBLE_LOSS = 0.03, 2e-4


def _in_float32(rule_base: RuleBase) -> RuleBase:
    return replace(rule_base.in_float32(), inputs=replace(rule_base.inputs, scaled_in_float32=True))


def float32_shows(rule_base: RuleBase) -> bool:
    if not (rule_base.antecedents.has_thresholds and rule_base.inputs.fits_float32):
        return False
    n_rows = min(_MOST_ROWS, 16 + _MOST_CELLS // rule_base.inputs.n_features)
    X, link = threshold_rows(rule_base, n_rows, np.random.RandomState(0)), rule_base.outputs.link
    exact, rounded = rule_base.scores(X), _in_float32(rule_base).scores(X)
    share = np.abs(rounded - exact).max() / (SCORE_TOLERANCE * max(1, np.abs(exact).max()))
    if rule_base.outputs.main_result == PROBABILITIES:
        share = max(share, np.abs(link.values(rounded) - link.values(exact)).max() / PROBABILITY_TOLERANCE)
    return bool(share > _HARMLESS_SHARE)


def as_on_a_device(rule_base: RuleBase) -> RuleBase:
    return _in_float32(rule_base) if float32_shows(rule_base) else rule_base


def _widened(rule_base: RuleBase, least_width: float) -> RuleBase:
    ramps, (origins, units) = rule_base.antecedents, Scales.of(rule_base.inputs)
    # A value is rounded once as it comes in, and by a share of its distance from the range's start when it is scaled.
    raw = np.abs(origins / units)[ramps.rule_features] + np.abs(ramps.centres)
    widths = np.maximum(np.abs(ramps.rule_spreads), least_width * np.maximum(np.abs(ramps.centres), raw / 4))
    is_free = ramps.is_condition & ~ramps.is_crisp
    spreads = np.where(is_free, np.copysign(widths, ramps.rule_spreads), ramps.rule_spreads)
    return replace(rule_base, antecedents=replace(ramps, spreads=spreads))


def gentler(rule_base: RuleBase, z: Array, aims: Array) -> Iterator[RuleBase]:
    """A forest with its sharpest ramps ever wider, while that does no harm on these scaled rows."""
    axis = None if rule_base.outputs.classes else 0

    def errors(model: RuleBase) -> Array:
        return np.asarray(np.square(model.outputs.link.values(model.scores_of_scaled(z)) - aims).mean(axis=axis))

    variance = np.square(aims - aims.mean(axis=0)).mean(axis=axis)
    most = (1 + _HARMLESS_LOSS) * errors(rule_base) + _INVISIBLE_LOSS * variance
    for least_width in _LEAST_WIDTHS:
        if (errors(wider := _widened(rule_base, least_width)) > most).any():
            return
        yield wider
