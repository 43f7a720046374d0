"""Offsets that the caller takes off, so that a column such as air pressure fits a float."""

from dataclasses import replace

import numpy as np

from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array, float32_resolves
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import RowScale

_FAR_FROM_ZERO = 10  # ranges


def round_middles(low: Array, high: Array) -> Array:
    """For each range, a number near its middle that has few digits."""
    places = -np.floor(np.log10(np.where(high > low, high - low, 1))).astype(int)
    return np.array([round(*pair) for pair in zip((low / 2 + high / 2).tolist(), places.tolist(), strict=True)]) + 0.0


def needs_true_zero(front_end: FrontEnd) -> Array:
    """For each channel, whether an offset would do more to its features than shift them."""
    needs = np.full(front_end.channels.n_columns, any(isinstance(step, RowScale) for step in front_end.steps))
    if (step := front_end.window) is not None:
        needs[step.channels[np.isnan(step.drifts)]] = True
    return needs


def float_offsets(rule_base: RuleBase) -> Array:
    """For each raw column; 0 where float needs none."""
    inputs, front_end = rule_base.raw_inputs, rule_base.front_end
    low, high = inputs.low, inputs.high
    if front_end is None:
        is_needed = ~float32_resolves(low, high)
    else:  # what a channel does within a window can be far finer than its range
        is_needed = (
            (np.abs(low + high) / 2 > _FAR_FROM_ZERO * (high - low)) & (high > low) & ~needs_true_zero(front_end)
        )
    is_needed &= ~inputs.is_ignored
    is_needed &= not rule_base.inputs.scaled_in_float32  # an offset would change its rounding
    offsets = np.zeros(inputs.n_columns)
    offsets[inputs.sources[is_needed]] = round_middles(low[is_needed], high[is_needed])
    return offsets


def _shifted(inputs: Inputs, by_column: Array) -> Inputs:
    arrays = {name: getattr(inputs, name) for name in ("low", "high", "clip_low", "clip_high", "fill")}
    shift = by_column[inputs.sources]
    return replace(inputs, **{name: values - shift for name, values in arrays.items() if values is not None})


def less_offsets(rule_base: RuleBase, offsets: Array) -> RuleBase:
    """The same model for rows less these. Its marks for "missing" stay as they were."""
    if (front_end := rule_base.front_end) is None:
        return replace(rule_base, inputs=_shifted(rule_base.inputs, offsets))
    levels = np.stack([np.broadcast_to(level, front_end.row_shape) for level in (offsets, 0.0)])
    at_offsets, at_zero = front_end.transform(levels)
    front_end = replace(front_end, channels=_shifted(front_end.channels, offsets))
    return replace(rule_base, front_end=front_end, inputs=_shifted(rule_base.inputs, at_offsets - at_zero))
