"""From the caller's integers to scaled features: inputs.c, and then columns.c or windows.c."""

import math
from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.fixed.numbers import FINE, ONE, RANGE, factors, long_text, longs, shorts
from tsk_edge.exporters.c.fixed.units import Units
from tsk_edge.exporters.c.front_end import add_statistics
from tsk_edge.exporters.c.parameters import add_flags
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.precision import smallest_integers
from tsk_edge.formulas.statistics import CROSSING_BAND
from tsk_edge.rulebase import Inputs, RuleBase, heads
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.steps import LinearMap
from tsk_edge.rulebase.front_end.windows import POWER, STATISTICS, WindowFeatures

_AMPLITUDES = [STATISTICS.index(name) for name in ("deviation", "step", "rms")]
_DECIBELS_IN_A_DOUBLING = 10 * math.log10(2)


class _Meaning(NamedTuple):
    """Before it is scaled, a feature is an integer n that stands for offset + n * step."""

    steps: Array
    offsets: Array


def wave_table(segment: int) -> tuple[Array, int]:
    """A turn of the cosine, and where a turn of the sine starts. Mostly that overlaps the cosine's."""
    if segment % 4 == 0:
        turns, first_sine = np.arange(segment + segment // 4), segment // 4
    else:
        turns, first_sine = np.append(np.arange(segment), np.arange(segment) + segment / 4), segment
    return shorts((ONE - 1) * np.cos(2 * np.pi * turns / segment)), first_sine


def _add_powers(source: Source, step: WindowFeatures, units: Units) -> Array:
    """Returns, for each channel, the decibels for which band_power gives 0."""
    waves, first_sine = wave_table(step.segment)
    bits = (step.segment - 1).bit_length()
    source.define("SEGMENT_BITS", bits)
    source.define("FIRST_SINE", first_sine)
    source.array("waves", waves)
    wave_units = 2 * units.steps * 2**bits / (ONE - 1)
    zeros = 10 * np.log10(ONE * step.bin_weights[0] / len(step.segment_starts)) + 20 * np.log10(wave_units)
    source.array("log_floors", longs((10 * np.log10(step.floors) - zeros) / _DECIBELS_IN_A_DOUBLING * ONE))
    return zeros


def _add_windows(source: Source, step: WindowFeatures, units: Units) -> _Meaning:
    bits = (step.length - 1).bit_length()
    add_statistics(source, step)
    source.used += ["windows", *(STATISTICS[code] for code in set(step.statistics))]
    source.define("WINDOW_BITS", bits)
    source.define("BANDS_IN_A_DEVIATION", round(1 / CROSSING_BAND))
    source.define("PER_SAMPLE", long_text(factors(1 / step.length)))
    source.define("PER_STEP", long_text(factors(1 / (step.length - 1))))
    source.define("TO_MEAN_PRODUCT", long_text(factors(2**bits / step.length)))
    steps = np.where(
        (step.drifts == 1) | np.isin(step.statistics, _AMPLITUDES), units.steps[step.channels] / FINE, 1 / ONE
    )
    offsets = np.nan_to_num(step.drifts) * units.offsets[step.channels]
    if (is_power := step.statistics == POWER).any():
        steps[is_power] = _DECIBELS_IN_A_DOUBLING / ONE
        offsets[is_power] = _add_powers(source, step, units)[step.channels[is_power]]
    return _Meaning(steps, offsets)


def _add_places(source: Source, places: Array, row_size: int, gain: int) -> None:
    source.define("COLUMN_GAIN", gain)
    if heads.reads_all(places[None], row_size):
        source.define("COLUMN(i)", "(i)")
    else:
        source.define("COLUMN(i)", "columns[i]")
        source.array("columns", smallest_integers(places))


def _add_lags(source: Source, step: LinearMap, units: Units) -> _Meaning:
    _add_places(source, step.starts, step.n_inputs, FINE)
    channels, gains = step.starts % len(units.steps), step.kernels[step.choices, 0]
    centres = 0 if step.centres is None else step.centres[step.starts]
    return _Meaning(gains * units.steps[channels] / FINE, gains * (units.offsets[channels] - centres))


def _add_columns(source: Source, inputs: Inputs, units: Units) -> _Meaning:
    _add_places(source, inputs.sources, inputs.n_columns, 1)
    steps, offsets = units.steps[inputs.sources], units.offsets[inputs.sources]
    if inputs.categories and inputs.levels is not None:
        source.array("levels", smallest_integers(inputs.levels))
    if inputs.fill is not None:
        is_refused = False if inputs.unfilled is None else inputs.unfilled > 0
        source.array("fills", np.where(is_refused, np.int32(units.missing), longs((inputs.fill - offsets) / steps)))
    return _Meaning(np.where(inputs.is_numeric, steps, 1 / FINE), offsets)


def _add_markers(source: Source, inputs: Inputs, units: Units) -> None:
    """A column that nothing reads has no units, so there only MISSING is missing."""
    source.define("N_MARKERS", len(inputs.markers))
    if inputs.markers:
        markers = units.integers(np.array(inputs.markers)[:, None]).T
        is_number = np.isin(np.arange(inputs.n_columns), inputs.sources[inputs.is_numeric & (inputs.scale > 0)])
        counts = is_number[:, None] & (np.abs(markers) < units.most)
        source.array("markers", np.where(counts, markers, units.missing).astype(units.dtype))


def has_odd_inputs(inputs: Inputs, raw_inputs: Inputs) -> bool:
    return bool(inputs.categories or raw_inputs.markers) or inputs.fill is not None or inputs.clip_low is not None


def add_inputs(source: Source, rule_base: RuleBase, units: Units) -> None:
    """Adds read_features."""
    inputs, front_end = rule_base.inputs, rule_base.front_end
    source.define("N_CHANNELS", rule_base.raw_inputs.n_columns)
    source.define("WINDOW", 1 if rule_base.framing is None else rule_base.framing.length)
    source.define("N_FEATURES", inputs.n_features)
    source.define("N_CATEGORIES", len(inputs.categories))
    source.define("FILL(i)", "MISSING" if inputs.fill is None else "fills[i]")
    # A row is checked feature by feature, and a window channel by channel.
    add_flags(source, "is_ignored", inputs.is_ignored & (front_end is None))
    add_flags(source, "is_unread", ~rule_base.raw_inputs.is_read & (front_end is not None))
    source.define("HAS_CLIP", int(inputs.clip_low is not None))
    source.define("RANGE", long_text(RANGE))
    source.define("FINE", long_text(FINE))
    source.define("REACH", long_text(shorts((0.5 + inputs.reach) * RANGE)))
    _add_markers(source, rule_base.raw_inputs, units)
    step = None if front_end is None else front_end.steps[0]
    if isinstance(step, WindowFeatures):
        meaning = _add_windows(source, step.select(inputs.sources), units)
    elif isinstance(step, LinearMap):
        meaning = _add_lags(source, step.select(inputs.sources), units)
    else:
        meaning = _add_columns(source, inputs, units)

    counts = np.isin(np.arange(inputs.n_features), rule_base.features_that_count)
    source.array("scales", factors(counts * RANGE * inputs.scale * meaning.steps))
    for name in ("low", "clip_low", "clip_high"):
        if (values := getattr(inputs, name)) is not None:
            with np.errstate(over="ignore"):
                source.array(f"{name}s", longs((values - meaning.offsets) / meaning.steps))
    source.include("fixed/inputs.c", "odd inputs" if has_odd_inputs(inputs, rule_base.raw_inputs) else None)
    source.include("fixed/windows.c" if isinstance(step, WindowFeatures) else "fixed/columns.c")
