"""The stream of a model of windows or lags, the form of it that spreads its work, and what any stream's calls cost."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.costs import Work, price_of
from tsk_edge.exporters.c.source import Source
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.windows import WindowFeatures

# Instructions of a Cortex-M0+, by the assembly: for a call, to keep a value of a window, and to take a new one.
_CALL, _KEPT_VALUE, _NEW_VALUE = 250, 10, 100
_ROWS_BYTES, _SPREAD_BYTES, _ALARM_BYTES = 16, 24, 8  # of the counters in the structs
_NEARLY = 1.05


class Stream(NamedTuple):
    state_bytes: int
    most_instructions: int  # of a call of `push_flagged`
    # Of `push_spread`, which is the same unless it has a delay.
    spread_bytes: int
    most_spread_instructions: int
    delay: int = 0  # calls, from a window's last sample to its answer
    n_numbers: int = 0  # that `window_features` works with
    n_values: int = 0  # that it gives


def _instructions(source: Source, work: Work) -> float:
    """Only fixed point has a bound for any input."""
    return price_of(work, "most_instructions" if source.dialect.folder == "fixed" else "instructions")


def _work_of(source: Source, *stages: str) -> Work:
    """Without the checks of the samples, which a stream does as they come."""
    steps = [step for stage in stages for step in getattr(source.program, stage)]
    return sum((source.work_of_steps[step.kind] for step in steps if step.kind != "check_samples"), Counter[str]())


def _taking(front_end: FrontEnd, n_kept: int, n_new: int) -> int:
    """Instructions, for so many samples."""
    return _CALL + front_end.channels.n_columns * (_KEPT_VALUE * max(0, n_kept) + _NEW_VALUE * n_new)


def _alarm_bytes(source: Source) -> int:
    return _ALARM_BYTES * source.program.rule_base.is_detector


def _calls(steps: list[float], limit: float) -> list[list[float]]:
    """The steps in their order, with as many in each call as the limit allows."""
    calls, total = [[steps[0]]], steps[0]
    for step in steps[1:]:
        if total + step > limit:
            calls.append([])
            total = 0
        calls[-1].append(step)
        total += step
    return calls


def _shortest_calls(steps: list[float], most_calls: int) -> list[list[float]]:
    """No call can be shorter than the longest step, and the fewest calls answer soonest."""
    limit = max(*steps, sum(steps) / most_calls)
    while len(calls := _calls(steps, limit)) > most_calls:
        limit *= _NEARLY
    return calls


def _spread(source: Source, front_end: FrontEnd, window: WindowFeatures, plain: Stream) -> Stream:
    """The work must end before the next window does."""
    assert front_end.framing is not None
    hop, window_steps = front_end.framing.hop, [_instructions(source, work) for work in source.tally.steps]
    scaling = _instructions(source, _work_of(source, "features")) - sum(window_steps)
    stages = [stage for stage in ("novelty", "answer") if stage == "novelty" or source.program.answer]
    steps = [*window_steps, scaling, *(_instructions(source, _work_of(source, stage)) for stage in stages)]
    most_calls = min(hop, window.length, len(steps) + 1)
    n_waiting = len(_shortest_calls(steps, most_calls)) + 1  # at most, for the first step, which takes them
    calls = _shortest_calls([_taking(front_end, window.length - hop, n_waiting), *steps], min(most_calls, n_waiting))
    if len(calls) == 1:
        return plain
    counts = np.array([len(call) for call in calls])
    counts[0] -= 1
    checks = [step.kind for step in source.program.features if step.gives is None and step.kind != "check_samples"]
    source.add("stream.spread", checks=checks, steps_of_calls=counts)
    types = {role: np.dtype(dtype).itemsize for role, dtype in source.dialect.types.items()}
    waiting = len(calls) * window.n_channels * types["input"] + _SPREAD_BYTES
    source.tally.add_array(waiting)  # so that the stack and the plain state together bound the RAM of either form
    moved = (source.n_work_numbers + window.n_outputs) * types["scaling"]
    moved += source.program.rule_base.inputs.n_features * types["feature"]
    return plain._replace(
        spread_bytes=8 * math.ceil((plain.state_bytes + waiting + moved) / 8),
        most_spread_instructions=round(max(map(sum, calls)) + _taking(front_end, 0, 1)),
        delay=len(calls) - 1,
        n_numbers=source.n_work_numbers,
        n_values=window.n_outputs,
    )


def add_stream(source: Source, front_end: FrontEnd) -> Stream:
    assert front_end.framing is not None
    length, hop = front_end.framing.length, front_end.framing.hop
    source.add("stream.stream", hop=hop, n_kept=max(0, length - hop))
    n_bytes = 8 * math.ceil(front_end.row_size * np.dtype(source.dialect.types["input"]).itemsize / 8) + _ROWS_BYTES
    n_bytes += _alarm_bytes(source)
    most = round(_instructions(source, source.tally.most_runs) + _taking(front_end, length - hop, 1))
    plain, (first, *others) = Stream(n_bytes, most, n_bytes, most), front_end.steps
    return _spread(source, front_end, first, plain) if isinstance(first, WindowFeatures) and not others else plain


def of_events(source: Source, front_end: FrontEnd, n_bytes: int) -> Stream:
    """The longest call measures a frame, and answers for the longest clip that the trigger lets through."""
    assert source.frames is not None
    n_bytes += _alarm_bytes(source)
    frames, frame = source.frames, _instructions(source, source.runs_of_a_frame)
    work = _work_of(source, "features")
    scaling = _instructions(source, Counter({item: runs for item, runs in work.items() if item.endswith("feature")}))
    means = _instructions(source, work) - frames.n_measured * frame - scaling
    slices = scaling + means * max(1, frames.most / front_end.slices.n_frames(front_end.slices.length))
    rules = _instructions(source, _work_of(source, "novelty", "answer"))
    most = round(frame + slices + rules + _taking(front_end, front_end.slices.frame.length + frames.width, 1))
    return Stream(n_bytes, most, n_bytes, most)
