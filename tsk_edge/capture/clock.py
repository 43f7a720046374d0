"""When each sample was taken, and how many are missing: by the board's clock or counter, or else by their arrival.

All three are ticks that rise with the samples. Where a tick's duration is unknown, it is measured by the arrivals.
"""

import re
from typing import NamedTuple

import numpy as np

from tsk_edge.capture.lines import Samples
from tsk_edge.data.rates import are_one_rate, named_unit
from tsk_edge.errors import TskEdgeError
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.pace import longest_step
from tsk_edge.times import is_time_name

_COUNTER_NAME = re.compile(r"[ni]|count(er)?|index|seq(uence)?|sample", re.IGNORECASE)
_PAUSE_SECONDS = 0.2  # USB and a busy computer delay lines by less
_UNITS = 1.0, 1e-3, 1e-6


class Clock(NamedTuple):
    column: int
    tick: float | None  # in seconds, where the column's name or its pace tells


class Timing(NamedTuple):
    kept: Array  # the samples that are whole
    times: Array  # of those, in seconds from the first
    lost: Array  # how many are missing after each but the last
    rate: float


def _steps(ticks: Array) -> Array:
    """A board's integers wrap round: micros() does after 71 minutes."""
    steps = np.diff(ticks)
    longest = 10 * max(np.median(steps), 1)
    for span in (2**8, 2**16, 2**32):
        if longest < span / 4:  # or a channel's falls would pass for that
            steps = np.where((steps + span > 0) & (steps + span <= longest), steps + span, steps)
    return steps


def _pauses(arrivals: Array) -> Array:
    waits = np.diff(arrivals)
    return waits > _PAUSE_SECONDS + 2 * np.median(waits[waits > 0]) if waits.any() else np.zeros(len(waits), bool)


def _stretches(steps: Array, arrivals: Array, is_break: Array) -> list[tuple[Array, Array]]:
    """Ticks and arrivals between the breaks. Of lines that came together, only the last did not wait."""
    ticks, is_prompt = np.append(0, steps.cumsum()), np.append((np.diff(arrivals) > 0) | is_break, True)
    parts = np.split(np.arange(len(ticks)), np.flatnonzero(is_break) + 1)
    return [(ticks[part[is_prompt[part]]], arrivals[part[is_prompt[part]]]) for part in parts]


def _measured_tick(steps: Array, arrivals: Array) -> float | None:
    """The median slope over half of a stretch, which a few late lines do not move."""
    slopes = []
    for ticks, times in _stretches(steps, arrivals, (steps < 0) | _pauses(arrivals)):
        if half := len(ticks) // 2:
            spans = ticks[half:] - ticks[:-half]
            slopes.extend((times[half:] - times[:-half])[spans > 0] / spans[spans > 0])
    return float(np.median(slopes)) if slopes else None


def _as_clock(column: int, name: str | None, samples: Samples) -> Clock | None:
    steps = _steps(samples.cells[:, column].astype(float))
    if (steps < 0).mean() > 0.1 or (steps > 0).mean() < 0.1:
        return None
    if name is not None and is_time_name(name) and (in_a_second := named_unit(name)):
        return Clock(column, 1 / in_a_second)
    if (steps == 1).mean() > 0.5 and not (steps == 0).any():
        return Clock(column, None)
    measured = _measured_tick(steps, samples.arrivals)
    unit = next((unit for unit in _UNITS if measured and are_one_rate(measured, unit)), None)
    return Clock(column, unit) if unit or (name is not None and is_time_name(name)) else None


def clocks_in(samples: Samples, names: list[str] | None) -> list[Clock]:
    """The columns that are no channels, the most telling first. Without names, only the first column can be one."""
    if names is None:
        candidates: dict[int, str | None] = {0: None} if samples.cells.shape[1] > 1 else {}
    else:
        candidates = {at: name for at, name in enumerate(names) if is_time_name(name) or _COUNTER_NAME.fullmatch(name)}
    clocks = [clock for column, name in candidates.items() if (clock := _as_clock(column, name, samples))]
    return sorted(clocks, key=lambda clock: clock.tick is None)


def _in_order(ticks: Array) -> Array:
    """A tick that does not lie between its neighbours has lost or gained a digit."""
    before, own, after = ticks[:-2], ticks[1:-1], ticks[2:]
    is_suspect = (before <= after) & ((own < before) | (own > after))
    # Its neighbours are suspects too at times, but with it left out, the others are closest.
    spans = np.where(is_suspect, after - before, np.inf)
    padded = np.pad(spans, 1, constant_values=np.inf)
    is_wrong = is_suspect & (spans <= padded[:-2]) & (spans < padded[2:])
    return np.flatnonzero(~np.pad(is_wrong, 1))


def _longest_step(steps: Array, is_exact: bool) -> float:
    """That is no gap. On a steady grid every missing sample shows, even where most are missing."""
    rising = steps[steps > 0]
    shortest = float(np.quantile(rising, 0.1, method="lower"))
    is_on_a_grid = np.quantile(np.abs(rising / shortest - np.round(rising / shortest)), 0.9) < 0.1
    is_coarse = (steps == 0).any() or (shortest == 1 and not is_exact)  # as millis() is at 800 Hz
    return 1.5 * shortest if is_on_a_grid and not is_coarse else longest_step(np.append(0, rising.cumsum()))


def timing(samples: Samples, clock: Clock | None, rate: float | None) -> Timing:
    """`rate` is what the user expects. It is taken where the board has no clock, unless the arrivals belie it."""
    ticks = samples.places.astype(float) if clock is None else samples.cells[:, clock.column].astype(float)
    kept = _in_order(ticks) if len(ticks) > 2 else np.arange(len(ticks))
    steps, arrivals, tick = _steps(ticks[kept]), samples.arrivals[kept], clock.tick if clock else None
    if not (steps > 0).any():
        raise TskEdgeError("the board's clock stands still")
    longest = _longest_step(steps, is_exact=tick is None)
    usual = float(steps[(steps >= 0) & (steps <= longest)].mean())
    is_break = steps < 0  # the board has started again
    if tick is None:
        is_break |= _pauses(arrivals)
        tick = _measured_tick(steps, arrivals)
        if rate is not None and (tick is None or are_one_rate(1 / (tick * usual), rate)):
            tick = 1 / (rate * usual)
        if tick is None:
            raise TskEdgeError("the lines came all at once, so their rate cannot be measured; give it with --rate")

    # Lines that were only held up are on time again after a pause. Otherwise the ticks have missed some time.
    delays = [np.median(times - tick * ticks) for ticks, times in _stretches(steps, arrivals, is_break)]
    for place, missed in zip(np.flatnonzero(is_break), np.diff(delays), strict=True):
        if steps[place] < 0 or missed > _PAUSE_SECONDS / 2:
            steps[place] = usual * max(np.ceil(1.1 * longest / usual), round((steps[place] + missed / tick) / usual))
    lost = np.where(steps > longest, np.maximum(1, np.round(steps / usual) - 1), 0).astype(int)
    return Timing(kept, tick * np.append(0, steps.cumsum()), lost, 1 / (tick * usual))
