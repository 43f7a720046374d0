"""Notices input that lies far outside the training range: other units, or data that was scaled already."""

from collections.abc import Callable

import numpy as np

from tsk_edge.errors import listing
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array, by_clip

_MANY_CELLS = 0.05
_MOST_ROWS = 0.5
_ENOUGH_ROWS = 30  # on a stream, wait for these before judging
_NARROW = 100  # among thousands of genes, a few always lie outside by chance


class UnitsWatch:
    """Warns at most once."""

    def __init__(self, inputs: Inputs, warn: Callable[[str], None]) -> None:
        self.inputs, self.warn = inputs, warn
        self.rows, self.outside, self.warned = 0, np.zeros(inputs.n_columns, int), False

    def see(self, X: Array) -> None:
        if len(X) and X.ndim != 2:  # one sample stands for its window or its clip
            X = by_clip(lambda rows: rows[:, -1], X)
        if len(X) and not self.warned:
            self.rows += len(X)
            self.outside += self.inputs.out_of_range(X).sum(axis=0)
            if self.rows >= _ENOUGH_ROWS:
                self.finish()

    def finish(self) -> None:
        shares = self.outside / max(self.rows, 1)
        one_column_counts = self.inputs.n_columns <= _NARROW or self.rows >= _ENOUGH_ROWS
        if not self.warned and (shares.mean() > _MANY_CELLS or (one_column_counts and shares.max() > _MOST_ROWS)):
            worst = [
                self.inputs.column_names[c] for c in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
            ]
            self.warn(
                f"Warning: {self.outside.sum():,} values ({shares.mean():.0%}) lie far outside the training range, in "
                f"{listing(worst, 3)}. Are the units right? The model takes raw values and scales them itself."
            )
            self.warned = True


def warn_of_units(inputs: Inputs, X: Array, warn: Callable[[str], None]) -> None:
    """For rows that are all at hand."""
    watch = UnitsWatch(inputs, warn)
    watch.see(X)
    watch.finish()
