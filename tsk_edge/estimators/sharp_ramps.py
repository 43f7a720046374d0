"""Within a sharp ramp, the rounding of a float32 export shows in the answer.

Such ramps are widened where that does no harm. Where the data has a true step, the model rounds as a device does.
"""

from dataclasses import replace

import numpy as np

from tsk_edge.rule_text.raw_units import Scales
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.outputs import PROBABILITIES
from tsk_edge.runtimes.parity import PROBABILITY_TOLERANCE, SCORE_TOLERANCE
from tsk_edge.runtimes.probes import threshold_rows

_MOST_ROWS, _MOST_CELLS = 2000, 2_000_000
_HARMLESS_SHARE, _SAFE_SHARE = 0.5, 0.4  # of an export's tolerance: of a finished model, and before it is rounded
_LEAST_WIDTHS = (0.002, 0.005, 0.009, 0.016, 0.03)  # of the numbers that float32 has to hold there
# Of the squared error on the training rows, where sharp ramps have fitted some chance; and of the aims' variance.
_HARMLESS_LOSS, _INVISIBLE_LOSS = 0.03, 2e-4


def _in_float32(rule_base: RuleBase) -> RuleBase:
    return replace(rule_base.in_float32(), inputs=replace(rule_base.inputs, scaled_in_float32=True))


def _share_of_tolerance(rule_base: RuleBase) -> float:
    """That float32 would take."""
    if not (rule_base.antecedents.has_thresholds and rule_base.inputs.fits_float32):
        return 0.0
    n_rows = min(_MOST_ROWS, 16 + _MOST_CELLS // rule_base.inputs.n_features)
    X, link = threshold_rows(rule_base, n_rows, np.random.RandomState(0)), rule_base.outputs.link
    exact, rounded = rule_base.scores(X), _in_float32(rule_base).scores(X)
    share = np.abs(rounded - exact).max() / (SCORE_TOLERANCE * max(1, np.abs(exact).max()))
    if rule_base.outputs.main_result == PROBABILITIES:
        share = max(share, np.abs(link.values(rounded) - link.values(exact)).max() / PROBABILITY_TOLERANCE)
    return float(share)


def as_on_a_device(rule_base: RuleBase) -> RuleBase:
    return _in_float32(rule_base) if _share_of_tolerance(rule_base) > _HARMLESS_SHARE else rule_base


def _widened(rule_base: RuleBase, least_width: float) -> RuleBase:
    ramps, (origins, units) = rule_base.antecedents, Scales.of(rule_base.inputs)
    # A value is rounded once as it comes in, and by a share of its distance from the range's start when it is scaled.
    raw = np.abs(origins / units)[ramps.rule_features] + np.abs(ramps.centres)
    widths = np.maximum(np.abs(ramps.rule_spreads), least_width * np.maximum(np.abs(ramps.centres), raw / 4))
    is_free = ramps.is_condition & ~ramps.is_crisp
    spreads = np.where(is_free, np.copysign(widths, ramps.rule_spreads), ramps.rule_spreads)
    return replace(rule_base, antecedents=replace(ramps, spreads=spreads))


def with_gentle_ramps(rule_base: RuleBase, z: Array, aims: Array) -> RuleBase:
    """Of a forest, as judged on these scaled rows."""

    axis = None if rule_base.outputs.classes else 0

    def errors(model: RuleBase) -> Array:
        return np.asarray(np.square(model.outputs.link.values(model.scores_of_scaled(z)) - aims).mean(axis=axis))

    if _share_of_tolerance(rule_base) <= _SAFE_SHARE:
        return rule_base
    most = (1 + _HARMLESS_LOSS) * errors(rule_base) + _INVISIBLE_LOSS * np.square(aims - aims.mean(axis=0)).mean(
        axis=axis
    )
    for least_width in _LEAST_WIDTHS:
        if (errors(wider := _widened(rule_base, least_width)) > most).any():
            break
        if _share_of_tolerance(wider) <= _SAFE_SHARE:
            return wider
    return rule_base
