"""Slices of a window or a clip: what float and fixed-point code share, and the step in float."""

from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.exporters.c import features
from tsk_edge.exporters.c.code import unless_none_set
from tsk_edge.exporters.c.frames import Frames
from tsk_edge.exporters.c.ops import spend
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.c.text import c_number
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase.front_end.slices import DURATION, FULL_DEPTH, SILENT_DEPTH, SliceFeatures

FULL_WEIGHT = SILENT_DEPTH - FULL_DEPTH  # of a frame, in decibels


def add_means(source: Source, step: SliceFeatures, frames: Frames) -> dict[str, Any]:
    """From `measure_frame` to the means of the slices. Returns what the macro `pick` needs."""
    rule_base, n_frames, source.frames = source.program.rule_base, step.n_frames(step.length), frames
    assert rule_base.front_end is not None
    source.sizes |= {"FRAME_HOP": step.hop, "MOST_FRAMES": frames.most, "N_SLICES": step.n_slices}
    source.sizes["LOUDNESS"] = step.frame.n_outputs
    source.add(
        "slices.read_clip",
        frames=frames,
        checks=[each.kind for each in source.program.features if each.gives is None],
        most_frames=limits.CLIP_FRAMES,
        is_clip=rule_base.takes_clips,
        is_watched=bool(rule_base.front_end.watched),
    )
    source.add("slices.mean_slices", frames=frames, silent=frames.rise(SILENT_DEPTH), full=frames.rise(FULL_WEIGHT))
    source.spend(n_frames, "weigh frame")
    source.spend((n_frames + step.n_slices) * frames.width, "share of a frame")
    source.spend(step.n_slices * frames.width, "mean of a slice")
    source.spend(step.n_outputs, "sliced feature")
    source.add_array((step.n_slices + 3) * frames.width, "scaling", "features")
    if rule_base.takes_clips:
        source.add("events.drop_a_hop")
    else:
        source.tally.add_array(frames.n_bytes, "features")
    return {
        "is_clip": rule_base.takes_clips,
        "sources": np.where(step.sources == DURATION, step.frame.n_outputs, step.sources),
        "slices": step.slices,
        "is_relative": unless_none_set(step.is_relative),
    }


def slice_features(source: Source, step: Step[SliceFeatures]) -> None:
    part, dtype, of_frame = step.part, source.dialect.types["scaling"], Step("window_features", step.part.frame, ())
    frames, n_frames = Frames.of(source.program.rule_base, part, dtype), part.n_frames(part.length)
    with source.for_each_frame(frames.n_measured):
        features.window_features(source, of_frame)
        spend(source, len(part.levels), "add", dtype)
        spend(source, 1, "divide", dtype)
    levels = {"n_levels": len(part.levels), "levels": part.levels}
    source.add("frames.measure_frame", of_frame=source.function_of(of_frame), **levels)
    source.add(
        "frames.slice_features",
        name=source.function_of(step),
        n_outputs=part.n_outputs,
        seconds=c_number(part.frame_time / FULL_WEIGHT, dtype),
        **add_means(source, part, frames),
    )
    spend(source, n_frames, 12 * "add " + 12 * "compare " + 2 * "multiply divide ", dtype)
    spend(source, (n_frames + 2 * part.n_slices) * frames.width, "multiply add", dtype)
