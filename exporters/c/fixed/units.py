"""The units of the integers that a caller passes and gets. They are round numbers, so that people can read them."""

from dataclasses import replace

import numpy as np

from tsk_edge.errors import quote
from tsk_edge.exporters.c.fixed.numbers import LIMIT, ONE
from tsk_edge.exporters.c.interface import MOST, Interface, Units, units_of
from tsk_edge.exporters.c.offsets import needs_true_zero, round_middles
from tsk_edge.rulebase import Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.outputs.anomaly import Anomalies

_STEPS_IN_A_RANGE = 30_000  # at least, in 32 bits
_STEPS_IN_A_CLOSE_UP = 30_000  # at most
_FINE_STEPS, _LEAST_STEPS = 100, 10  # in a channel's usual deviation: what is wanted, and what is needed
_SPARE_ROOM, _COARSER = 0.2, {"int16": 5, "int32": 100}  # ranges, and times our own steps, for an earlier export's
_ROOM_FOR_FAULTS = 2, 8  # ranges on either side
_LEAST_COUNTS = 1000  # a range with whole ends that is this wide is taken for a converter's


def _powers_of_ten(exponents: Array) -> Array:
    return np.array([float(f"1e{exponent:.0f}") for exponent in exponents])


def _wide_units(low: Array, high: Array) -> Units:
    width = np.where(high > low, high - low, _STEPS_IN_A_RANGE)
    steps = _powers_of_ten(np.floor(np.log10(width / _STEPS_IN_A_RANGE)))
    fits = np.maximum(np.abs(low), np.abs(high)) < MOST / 2 * steps
    return Units(steps, np.where(fits | (high == low), 0, round_middles(low, high)), "int32")


def _usual_deviations(front_end: FrontEnd) -> Array:
    """Within a window. Lags read the samples themselves, so only their range counts."""
    window, channels = front_end.window, front_end.channels
    return channels.high - channels.low if window is None else window.usual_deviations


def _are_counts(channels: Inputs) -> Array:
    low, high = channels.low, channels.high
    return (low % 1 == 0) & (high % 1 == 0) & (high - low >= _LEAST_COUNTS) & (low >= -ONE) & (high < ONE)


def _sample_units(front_end: FrontEnd, for_faults: bool = False) -> Units:
    """16 bits, with room for twice the training range. Counts that fit are passed as they are.

    A fault must not be clipped to look normal, so a detector has more room, wherever that leaves the steps fine.
    """
    low, high, fine_enough = front_end.channels.low, front_end.channels.high, _usual_deviations(front_end) / _FINE_STEPS
    offsets = np.where(needs_true_zero(front_end), 0, round_middles(low, high))

    def steps_about(middles: Array | float, spare: float = 0.5, fine: Array | float = fine_enough) -> Array:
        furthest = np.maximum(np.abs(low - middles), np.abs(high - middles)) + spare * (high - low)
        least = np.where(furthest > 0, furthest / (ONE - 1), 1)
        steps = _powers_of_ten(np.ceil(np.log10(least)))
        finer = np.select([steps / 5 >= least, steps / 2 >= least], [steps / 5, steps / 2], steps)
        return np.where(steps <= fine, steps, finer)

    steps, are_counts = steps_about(offsets), _are_counts(front_end.channels)
    offsets = np.where(steps_about(0) <= steps, 0, offsets)
    for spare in _ROOM_FOR_FAULTS if for_faults else ():
        roomy = steps_about(offsets, spare, fine=0)
        steps = np.where(roomy <= fine_enough, np.maximum(steps, roomy), steps)
    return Units(np.where(are_counts, 1, steps), np.where(are_counts, 0, offsets), "int16")


def coarse_channel(rule_base: RuleBase) -> str | None:
    """A sentence on the first channel whose range leaves too few steps for what it does within a window."""
    if (front_end := rule_base.front_end) is None:
        return None
    channels, steps, deviations = front_end.channels, _sample_units(front_end).steps, _usual_deviations(front_end)
    is_coarse = (steps > deviations / _LEAST_STEPS) & (channels.high > channels.low) & ~_are_counts(channels)
    for channel in sorted(set(np.flatnonzero(is_coarse)) - channels.unread):
        return (
            f"{quote(channels.column_names[channel])} moves by about {deviations[channel]:.2g} in a window, and its "
            f"training range of {channels.high[channel] - channels.low[channel]:.3g} takes steps of {steps[channel]:g}"
        )
    return None


def _column_ranges(inputs: Inputs, widest: bool = True) -> Array:
    """2 x columns; 0 for codes and for what nothing reads. A column with close-ups has several to choose from."""
    ends, by_width = np.zeros((2, inputs.n_columns)), np.argsort(inputs.high - inputs.low)[:: 1 if widest else -1]
    numbers = by_width[(inputs.is_numeric & ~inputs.is_missing_flag)[by_width]]
    ends[:, inputs.sources[numbers]] = inputs.low[numbers], inputs.high[numbers]
    ends[:, list(inputs.categories)] = 0  # an ordered one's codes are numbers too
    return ends


def input_units(rule_base: RuleBase) -> Units:
    if rule_base.front_end is not None:
        return _sample_units(rule_base.front_end, rule_base.is_detector)
    (low, high), narrowest = _column_ranges(rule_base.inputs), np.ptp(_column_ranges(rule_base.inputs, False), axis=0)
    units = _wide_units(low, high)
    furthest = np.maximum(np.abs(low - units.offsets), np.abs(high - units.offsets))
    finest = np.maximum(narrowest / _STEPS_IN_A_CLOSE_UP, furthest / (MOST / 2))
    finest = _powers_of_ten(np.ceil(np.log10(np.where(finest > 0, finest, 1))))
    return replace(units, steps=np.where(narrowest < high - low, np.minimum(units.steps, finest), units.steps))


def output_units(outputs: Outputs) -> Units:
    if outputs.classes:
        return Units(np.full(outputs.size, 1 / ONE), np.zeros(outputs.size), "int32")
    if isinstance(outputs, Anomalies):
        return Units(np.array([1 / LIMIT]), np.zeros(1), "int32")
    middles, widths = np.atleast_1d(outputs.link.offset, outputs.link.gain)
    return _wide_units(middles - widths / 2, middles + widths / 2)


def _where_they_do(units: Units, steps: Array, offsets: Array, low: Array, high: Array) -> Units:
    """These steps and offsets, wherever they hold the range with room to spare, and are not far coarser."""
    furthest = np.maximum(np.abs(low - offsets), np.abs(high - offsets)) + _SPARE_ROOM * (high - low)
    will_do = (furthest < units.most * steps) & (steps <= _COARSER[units.dtype] * units.steps)
    return replace(
        units, steps=np.where(will_do, steps, units.steps), offsets=np.where(will_do, offsets, units.offsets)
    )


def earlier_units(rule_base: RuleBase, units: Units, out_units: Units, earlier: Interface) -> tuple[Units, Units]:
    """Of the inputs and the outputs, as firmware has them."""
    if earlier.input_type != f"{units.dtype}_t":
        return units, out_units
    inputs = rule_base.raw_inputs
    steps, offsets = units_of(earlier, inputs.column_names)
    steps[list(inputs.categories)] = np.nan
    if rule_base.front_end is not None:
        steps[needs_true_zero(rule_base.front_end) & (offsets != 0)] = np.nan
    units = _where_they_do(units, steps, offsets, *_column_ranges(inputs))
    if len(earlier.output_units) == rule_base.outputs.size and not (rule_base.outputs.classes or rule_base.is_detector):
        middles, widths = np.atleast_1d(rule_base.outputs.link.offset, rule_base.outputs.link.gain)
        steps, offsets = np.array(earlier.output_units).T
        out_units = _where_they_do(out_units, steps, offsets, middles - 2 * widths, middles + 2 * widths)
    return units, out_units
