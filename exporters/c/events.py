"""The stream of a model of clips, whose trigger finds the events."""

import numpy as np

from tsk_edge.exporters.c.source import Source
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.slices import SILENT_DEPTH
from tsk_edge.rulebase.front_end.trigger import EVENT_RISE, LOUD_RISE, REST_FRAMES

_FINER = 256  # in fixed point, or the moving mean at rest would stop short
_COUNTERS = 72  # bytes


def add_events(source: Source, front_end: FrontEnd) -> int:
    """Returns the bytes of the stream's struct."""
    frames, watched = source.frames, np.array(front_end.watched)
    assert frames is not None and front_end.framing is not None and front_end.framing.trigger is not None
    trigger, finer = front_end.framing.trigger, _FINER if frames.in_a_decibel > 1 else 1
    rises = {"loud": LOUD_RISE, "event": EVENT_RISE, "silent": SILENT_DEPTH}
    rises["least_peak"] = trigger.least_peak - frames.zero
    source.add(
        "events.events",
        trigger=trigger,
        decibels={name: frames.rise(finer * rise) for name, rise in rises.items()},
        finer=finer,
        rest_frames=REST_FRAMES,
        watched=watched if len(watched) else None,
        lacks_offsets=source.program.features[0].kind == "lacks_offsets",
    )
    n_channels, sample_bytes = front_end.channels.n_columns, np.dtype(source.dialect.types["input"]).itemsize
    return frames.n_bytes + n_channels * ((front_end.slices.frame.length + 1) * sample_bytes + 4) + _COUNTERS
