"""Slices of a window or a clip in integers, and their scaling."""

import numpy as np

from tsk_edge.exporters.c.fixed.features import scaling_tables
from tsk_edge.exporters.c.fixed.numbers import factors
from tsk_edge.exporters.c.fixed.windows import Meaning, add_window
from tsk_edge.exporters.c.frames import Frames
from tsk_edge.exporters.c.slices import FULL_WEIGHT, add_means
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.front_end.windows import IN_DECIBELS

_IN_A_DECIBEL = 128  # 16 bits then hold any power


def scale_slices(source: Source, step: Step[RuleBase]) -> None:
    assert step.part.front_end is not None
    part = step.part.front_end.select(step.part.inputs.sources).slices
    in_decibels = np.isin(part.frame.statistics, IN_DECIBELS)
    frames = Frames.of(step.part, part, "int16" if in_decibels.all() else "int32")
    with source.for_each_frame(frames.n_measured):
        given = add_window(source, part.frame)
        source.spend(frames.width, "value of a frame")
    steps = np.where(in_decibels, 1 / _IN_A_DECIBEL, given.steps)
    frames = frames._replace(in_a_decibel=_IN_A_DECIBEL, zero=given.offsets[part.levels].mean())
    source.add(
        "frames.measure_frame",
        frames=frames,
        slice_share=int(factors(1 / part.n_slices)),
        frame_factors=factors(given.steps / steps),
        n_levels=len(part.levels),
        levels=part.levels,
        level_share=int(factors(1 / len(part.levels))),
    )
    source.add_array(frames.width, "scaling", "features")
    picking = add_means(source, part, frames)
    steps = np.append(steps, part.frame_time / FULL_WEIGHT / _IN_A_DECIBEL)[part.sources]  # the last is the duration's
    offsets = np.append(given.offsets, 0)[part.sources] - part.is_relative * frames.zero
    source.add("frames.scale_slices", scaling=scaling_tables(source, Meaning(steps, offsets)), **picking)
