"""How C code keeps the frames of a window or a clip, until it knows where the slices lie."""

from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.text import C_TYPES, c_number
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.front_end.slices import SliceFeatures

_MOST_IN_A_WINDOW = 256
_READINGS = 3  # of each frame: for the peak, for the sum of the weights, and for the means


class Frames(NamedTuple):
    dtype: str
    most: int  # that are kept. Any more are worked out again whenever they are read
    width: int  # a frame's features and its loudness
    n_measured: int  # times, for a usual row
    # A loudness n stands for `zero` + n / `in_a_decibel`.
    in_a_decibel: int = 1
    zero: float = 0.0

    @classmethod
    def of(cls, rule_base: RuleBase, step: SliceFeatures, dtype: str) -> "Frames":
        assert rule_base.framing is not None
        usual, trigger = step.n_frames(step.length), rule_base.framing.trigger
        most = min(usual, _MOST_IN_A_WINDOW) if trigger is None else trigger.most_frames
        return cls(dtype, most, step.frame.n_outputs + 1, min(usual, most) + _READINGS * max(0, usual - most))

    @property
    def c_type(self) -> str:
        return C_TYPES[self.dtype]

    @property
    def n_bytes(self) -> int:
        """Of the struct that holds them, on a 32-bit core."""
        return self.most * self.width * np.dtype(self.dtype).itemsize + 20

    def rise(self, decibels: float) -> str:
        """As C."""
        if self.dtype.startswith("int"):
            return str(round(decibels * self.in_a_decibel))
        return c_number(decibels, self.dtype)
