"""The optional first part of a rule base: from raw samples or spectra to the named columns that `Inputs` takes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, Shape, by_clip, row_chunks
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.slices import SliceFeatures
from tsk_edge.rulebase.front_end.steps import LinearMap, RowScale
from tsk_edge.rulebase.front_end.windows import WindowFeatures
from tsk_edge.rulebase.inputs import Inputs

Step = WindowFeatures | SliceFeatures | LinearMap | RowScale
STEPS = {step.kind: step for step in get_args(Step)}


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """A raw row is one sample or, with a framing, a window or a clip of them. The steps take it flat."""

    channels: Inputs  # a sample's columns, their ranges and their marks for "missing"
    steps: tuple[Step, ...]
    framing: Framing | None = None

    def __post_init__(self) -> None:
        channels = self.channels
        is_plain = channels.columns is None and channels.fill is None and channels.clip_low is None
        require(is_plain and not channels.categories, "a front end takes plain numbers")
        limits.enforce(self.row_size, limits.FEATURES, "values in a window")
        sizes = [self.row_size, *(step.n_outputs for step in self.steps)]
        require(self.steps and sizes[:-1] == [step.n_inputs for step in self.steps], "the front end's steps do not fit")
        lively = () if self.framing is None else self.framing.lively
        require(all(0 <= channel < channels.n_columns for channel in lively), "a channel is out of bounds")
        require(not self.takes_clips or isinstance(self.steps[0], SliceFeatures), "clips need the step for slices")
        is_cut = [isinstance(step, WindowFeatures | SliceFeatures) for step in self.steps]
        require(not any(is_cut[self.framing is not None :]), "only a window or a clip has such features")

    @property
    def takes_clips(self) -> bool:
        return self.framing is not None and self.framing.takes_clips

    @property
    def slices(self) -> SliceFeatures:
        """Of one that has them, as all do that take clips."""
        assert isinstance(self.steps[0], SliceFeatures)
        return self.steps[0]

    @property
    def window(self) -> WindowFeatures | None:
        """The step that turns a window, or each frame of a window or a clip, into features."""
        first = self.steps[0]
        return first.frame if isinstance(first, SliceFeatures) else first if isinstance(first, WindowFeatures) else None

    @property
    def row_shape(self) -> Shape:
        return (self.channels.n_columns,) if self.framing is None else (self.framing.length, self.channels.n_columns)

    @property
    def row_size(self) -> int:
        return int(np.prod(self.row_shape))

    @property
    def n_outputs(self) -> int:
        return self.steps[-1].n_outputs

    @cached_property
    def cells_per_row(self) -> int:
        return self.row_size + max(step.cells_per_row for step in self.steps)

    @property
    def watched(self) -> list[int]:
        """The channels that are read, and must not stand still for a whole window."""
        return [] if self.framing is None else sorted(set(self.framing.lively) - self.channels.unread)

    def transform(self, X: Array, chosen: Array | None = None) -> Array:
        """Of all rows, or the `chosen`. X may be a view of overlapping windows, so few are copied at a time."""
        if X.dtype == object:
            return by_clip(self.transform, X if chosen is None else X[chosen])
        columns = np.empty((len(X if chosen is None else chosen), self.n_outputs))
        row_size = math.prod(X.shape[1:])
        for rows in row_chunks(len(columns), self.cells_per_row * math.ceil(row_size / self.row_size)):
            values = X[rows if chosen is None else chosen[rows]].reshape(-1, row_size).astype(np.float64)
            if self.channels.unread:
                values[:, np.resize(~self.channels.is_read, row_size)] = 0
            for step in self.steps:
                values = step.transform(values)
            columns[rows] = values
        return columns

    def has_dead_channel(self, X: Array) -> Array:
        if not self.watched:
            return np.zeros(len(X), bool)
        return by_clip(lambda rows: (np.ptp(rows[:, :, self.watched], axis=1) == 0).any(axis=1), X)

    def unread_channels(self, outputs: Array) -> frozenset[int]:
        """Those that none of these outputs depends on."""
        for step in reversed(self.steps):
            outputs = step.inputs_read(outputs)
        return frozenset(range(self.channels.n_columns)) - frozenset((outputs % self.channels.n_columns).tolist())

    def select(self, outputs: Array) -> "FrontEnd":
        """One that computes only these."""
        *earlier, last = self.steps
        if isinstance(last, RowScale):
            return replace(self, steps=(*self.steps, LinearMap.picking(last.n_outputs, outputs)))
        return replace(self, steps=(*earlier, last.select(outputs)))
