"""What the times of samples show: the gaps between recordings, and the rate within them."""

from dataclasses import replace

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import Framing

_GAP = 1.5  # times the longer of the usual steps: one lost sample doubles a step
_JITTER = 4  # times what those exceed the median by, which is five deviations of a normal jitter
_CATCHING_UP = 4  # steps, within which a late sample's successors make up for it
_JUDGED_TIME = 40  # longest steps, over which a rate is judged
_LEAST_TOLERANCE = 0.05  # sensors of one type differ by that much
_ODD_STEPS, _OTHER_UNITS = 20, 1000
_MOST_STEPS = 1 << 16


class RateError(TskEdgeError):
    """Samples do not come as in training. The caller knows in which column."""


def longest_step(times: Array) -> float:
    """That is no gap. A clock may be coarser than the samples, and stand still between its ticks."""
    steps = np.diff(times)
    require((steps > 0).sum() > (steps < 0).sum(), "the times must rise, but they stand still or run backwards")
    median, longer = np.quantile(steps[steps > 0], [0.5, 0.9], method="lower")
    longest = _GAP * longer if longer > 2 * _GAP * median else max(_GAP * longer, median + _JITTER * (longer - median))
    # A stamp that is only late loses no time: the samples around it span what they should.
    middles = np.flatnonzero(steps > longest)
    middles = middles[(middles >= _CATCHING_UP) & (middles < len(steps) - _CATCHING_UP)]
    around = steps[middles[:, None] + np.arange(-_CATCHING_UP, _CATCHING_UP + 1)]
    is_late = (np.abs(around.sum(axis=1) - around.shape[1] * median) < median / 2) & (around >= 0).all(axis=1)
    return float(max(longest, 1.25 * steps[middles[is_late]].max(initial=0)))


def _is_gap(steps: Array, longest: float) -> Array:
    """A missing time could hide one, so it counts as one."""
    return ~((steps >= 0) & (steps <= longest))


def gaps(times: Array, longest: float) -> Array:
    return _is_gap(np.diff(times, prepend=times[:1]), longest)


def _n_judged(usual: float, longest: float) -> int:
    return min(_MOST_STEPS, int(_JUDGED_TIME * longest / usual))


def _recent_means(steps: Array, usual: float, longest: float) -> tuple[Array, Array]:
    """Up to each step, and the share by which each differs from the usual one beyond what jitter explains."""
    ends, totals = np.arange(1, len(steps) + 1), np.append(0, steps.cumsum())
    counts = np.minimum(ends, _n_judged(usual, longest))
    means = (totals[ends] - totals[ends - counts]) / counts
    return means, (np.abs(means - usual) - 2 * longest / counts) / usual


def with_pace(framing: Framing, steps: Array, longest: float) -> Framing:
    """From the steps of training that are no gaps. Irregular samples get a wide tolerance."""
    if not steps.any():
        return replace(framing, longest_step=longest)
    usual = float(steps.mean())
    tolerance = max(_LEAST_TOLERANCE, 2 * float(_recent_means(steps, usual, longest)[1].max()))
    return replace(framing, longest_step=longest, usual_step=usual, step_tolerance=tolerance)


def step_at(rate: float, seen: float) -> float:
    """A sample's duration in seconds, milliseconds or the like: whichever is nearest to a step that was seen."""
    units = np.array([1 / 86400, 1 / 3600, 1 / 60, 1, 1e3, 1e6, 1e9])
    return float(units[np.abs(np.log(seen * rate / units)).argmin()] / rate)


class Pace:
    """Follows one source's times. What it finds does not depend on how many arrive at once."""

    def __init__(self, framing: Framing) -> None:
        self.framing, self.last_time = framing, np.nan
        self._recent, self._n_odd = np.empty(0), 0

    def _steps_of_a_new_clock(self, steps: Array) -> Framing:
        """Training had a rate, and no such column. One that counts in ones says nothing."""
        rising = steps[steps > 0]
        if not len(rising) or rising[0] == 1 or self.framing.rate is None:
            return self.framing
        usual = step_at(self.framing.rate, rising[0])
        return replace(self.framing, longest_step=3 * usual, usual_step=usual, step_tolerance=2 * _LEAST_TOLERANCE)

    def _refuse(self, step: float) -> RateError:
        usual, longest, rate = self.framing.usual_step, self.framing.longest_step, self.framing.rate
        expected = f"{usual:.4g}" if usual else f"at most {longest:g}"
        return RateError(
            f"the sampling rate is not that of training{f', {rate:g} Hz' if rate else ''}: samples are {step:.4g} "
            f"apart, not {expected}; resample them, or give the times in the same units"
        )

    def gaps(self, times: Array, begins_anew: Array) -> Array:
        """Raises if the rate is not that of training. `begins_anew` are the rows that do so whatever their time."""
        steps, self.last_time = np.diff(times, prepend=self.last_time), times[-1]
        if self.framing.longest_step is None:
            self.framing = self._steps_of_a_new_clock(steps[~begins_anew])
        usual, longest = self.framing.usual_step, self.framing.longest_step
        if longest is None:
            return np.zeros(len(times), bool)
        is_gap = _is_gap(steps, longest)

        is_odd = (steps > longest) | ((steps > 0) & (_OTHER_UNITS * steps < longest) & (usual is None))
        places = np.arange(len(steps))
        n_in_a_row = places - np.maximum.accumulate(np.where(is_odd, -1 - self._n_odd, places))
        self._n_odd = int(n_in_a_row[-1])
        if n_in_a_row.max() >= _ODD_STEPS:
            raise self._refuse(steps[n_in_a_row.argmax()])
        if usual is not None and len(new := steps[~(is_gap | begins_anew)]):
            recent = np.append(self._recent, new)
            means, errors = (values[-len(new) :] for values in _recent_means(recent, usual, longest))
            self._recent = recent[-_n_judged(usual, longest) :]
            if errors.max() > self.framing.step_tolerance:
                raise self._refuse(means[errors.argmax()])
        return is_gap
