"""What the columns at some point of a Pipeline are, in terms of its raw input."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tsk_edge.rulebase.arrays import Array

UNBOUNDED = np.finfo(np.float64).max


@dataclass
class Trace:
    """Each is (raw value, clipped and filled, - origin) / unit. With a level, that value is 1 for its code, or 0."""

    columns: Array
    origin: Array
    unit: Array
    clip_low: Array
    clip_high: Array
    fill: Array  # of objects, as it may be a word; None until an imputer has run
    levels: Array

    @classmethod
    def of_raw(cls, columns: Array) -> "Trace":
        n = len(columns)
        return cls(columns, *(np.full(n, start) for start in (0.0, 1.0, -UNBOUNDED, UNBOUNDED, None, -1)))

    @classmethod
    def side_by_side(cls, traces: Sequence["Trace"]) -> "Trace":
        return cls(*(np.concatenate([getattr(trace, field.name) for trace in traces]) for field in fields(cls)))

    def select(self, kept: Array | list[int]) -> "Trace":
        return Trace(*(getattr(self, field.name)[kept] for field in fields(self)))

    @property
    def is_raw(self) -> Array:
        return (self.origin == 0) & (self.unit == 1) & (self.clip_low == -UNBOUNDED) & (self.levels < 0)

    @property
    def is_filled(self) -> Array:
        return np.array([value is not None for value in self.fill], bool)

    def to_raw(self, values: Array | float) -> Array:
        return self.origin + values * self.unit

    def rescale(self, centre: Array | float | None, scale: Array | float | None) -> None:
        # A scaler that saw no value in a column has NaN for it; an imputer then makes it constant.
        self.origin = self.to_raw(np.nan_to_num(0.0 if centre is None else centre))
        self.unit = self.unit * np.nan_to_num(1.0 if scale is None else scale, nan=1.0)

    def clip(self, low: float, high: float) -> None:
        """A word's 0 and 1 are within any bounds that were learnt from them."""
        least, most = (
            np.where(self.levels < 0, self.to_raw(end), far) for end, far in ((low, -UNBOUNDED), (high, UNBOUNDED))
        )
        self.clip_low, self.clip_high = np.clip(self.clip_low, least, most), np.clip(self.clip_high, least, most)
        filled = self.is_filled
        self.fill[filled] = np.clip(self.fill[filled].astype(float), least[filled], most[filled])

    def fill_with(self, values: Sequence[Any]) -> None:
        """Where nothing has filled before. One-hot columns have no holes."""
        for place in np.flatnonzero(~self.is_filled & (self.levels < 0)).tolist():
            value, origin, unit = values[place], self.origin[place], self.unit[place]
            self.fill[place] = value if (origin, unit) == (0, 1) else origin + value * unit  # a word is never scaled
