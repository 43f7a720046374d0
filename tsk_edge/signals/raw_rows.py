"""Windows or clips that need never be in memory together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array, by_clip, row_chunks
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.windows import FLOOR

_STILL_SHARE = 0.002  # a channel that stands still in more of the training rows may do so in use


class Survey(NamedTuple):
    channels: Inputs  # with their ranges
    variances: Array  # each channel's usual one within a row
    lively: tuple[int, ...]
    lengths: Array  # of the rows


def _facts(rows: Array) -> Array:
    """Rows x 4 x channels."""
    samples = rows.transpose(0, 2, 1).astype(np.float64, order="C")  # sums run along the last axis fastest
    lengths = np.full(samples.shape[:2], samples.shape[2])
    return np.stack([samples.min(axis=2), samples.max(axis=2), samples.var(axis=2), lengths], axis=1)


@dataclass(frozen=True, eq=False)
class RawRows:
    n_rows: int
    names: tuple[str, ...] | None  # of the channels
    # The rows with these rising numbers, a few at a time: windows x samples x channels, or a `clip_array`.
    read: Callable[[Array], Iterable[Array]]

    @classmethod
    def of(cls, X: Array, names: tuple[str, ...] | None, chosen: Array | None = None) -> "RawRows":
        """X may be a view of overlapping windows, of which only the `chosen` count."""
        places = np.arange(len(X)) if chosen is None else chosen

        def read(rows: Array) -> Iterable[Array]:
            return (X[places[rows[part]]] for part in row_chunks(len(rows), X[0].size))

        return cls(len(places), names, read)

    def take(self, kept: Array) -> "RawRows":
        """Those of a mask."""
        numbers = np.flatnonzero(kept)
        return RawRows(len(numbers), self.names, lambda rows: self.read(numbers[rows]))

    @cached_property
    def survey(self) -> Survey:
        facts = np.concatenate([by_clip(_facts, rows) for rows in self.read(np.arange(self.n_rows))])
        lows, highs, variances, lengths = facts.transpose(1, 0, 2)
        return Survey(
            Inputs.fit(np.vstack([lows, highs]), self.names),
            np.median(variances, axis=0) + FLOOR * variances.mean(axis=0),
            tuple(np.flatnonzero((lows == highs).mean(axis=0) <= _STILL_SHARE).tolist()),
            lengths[:, 0].astype(int),
        )

    def some(self, most: int) -> Array:
        """The numbers of rows that are spread evenly over all."""
        return np.unique(np.linspace(0, self.n_rows - 1, min(most, self.n_rows)).astype(int))

    def features(self, front_end: FrontEnd, rows: Array | None = None) -> Array:
        chunks = self.read(np.arange(self.n_rows) if rows is None else rows)
        return np.concatenate([front_end.transform(chunk) for chunk in chunks])
