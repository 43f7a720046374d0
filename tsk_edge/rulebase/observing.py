"""Learns modes from one row at a time, in constant memory: leader clustering. C takes the very same steps."""

from dataclasses import dataclass

import numpy as np

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN, NO_LIMIT, RAREST_STATE, Familiarity
from tsk_edge.rulebase.outputs import TaskOutputs

FEWEST_SLOTS, MOST_SLOTS = 4, 8
NEW_MODE = 1.5  # the score beyond which a row starts a mode of its own
SETTLED = 20  # rows, from which on a mode knows its spreads
PRIOR_ROWS = 4  # for which a new mode's first spreads count
LONGEST_MEMORY = 4096  # rows. Older ones fade
LONGEST_STEP = 2  # spreads: a settled mode takes a row that lies further out for one that lies there
N_BINS, BINS_IN_A_UNIT = 64, 16  # of the scores. A higher one is a fault's or a new mode's, and sets no limit
FEWEST_SCORES, LIMIT_WITHOUT_SCORES = 30, 1.5


def false_alarms_of(outputs: TaskOutputs) -> float:
    """The share to set a limit for. A flag, and a detector that was written by hand, state none."""
    return getattr(outputs, "false_alarms", None) or 0.005


@dataclass(frozen=True, eq=False)
class Habits:
    """What an observer takes over from the model's own modes, besides their whitening."""

    first_spreads: Array  # of a new mode, for each feature, unless the nearest has wider ones
    least_spreads: Array
    width: float  # a spread, in mean absolute deviations: 99% of Gaussian rows then score below 1
    n_slots: int

    @classmethod
    def of(cls, modes: Familiarity) -> "Habits":
        spreads = np.broadcast_to(modes.spreads.astype(float), modes.centres.shape)
        width, n_slots = 1.25 * (np.sqrt(len(modes.features)) + 1.6), min(max(modes.n_modes, FEWEST_SLOTS), MOST_SLOTS)
        widest = np.where(spreads < NO_LIMIT / 2, spreads, 0).max(axis=0)
        first, least = np.where(widest > 0, [widest, spreads.min(axis=0) / 2], NO_LIMIT)
        return cls(first, least, round(16 * width) / 16, n_slots)


class Observer:
    def __init__(self, habits: Habits) -> None:
        self.habits = habits
        self.counts = np.zeros(habits.n_slots, int)  # 0 for a free slot
        self.centres = np.zeros((habits.n_slots, len(habits.first_spreads)))
        self.spreads = np.tile(habits.first_spreads, (habits.n_slots, 1))
        self.scores = np.zeros(N_BINS, int)  # a histogram, of rows that had not yet been learnt from

    def _nearest(self, residuals: Array, but: int = -1) -> tuple[int, float]:
        """A slot, and the score in it."""
        squares = np.square((residuals - self.centres) / self.spreads).sum(axis=1)
        squares[(self.counts == 0) | (np.arange(len(squares)) == but)] = np.inf
        return int(squares.argmin()), float(np.sqrt(squares.min()))

    def _gives_way(self, slot: int, score: float, is_settled: bool) -> bool:
        """To a row with this score in a mode, which may be so young that its spreads are far too narrow yet."""
        if self.counts[slot] == 0 or (is_settled and self.is_rare(self.counts.sum())[slot]):
            return True
        return bool(self.counts[slot] < SETTLED and self._nearest(self.centres[slot], but=slot)[1] < score)

    def observe(self, residuals: Array) -> None:
        (nearest, score), smallest = self._nearest(residuals), int(self.counts.argmin())
        is_settled = bool(self.counts[nearest] >= SETTLED)
        if is_settled and score * BINS_IN_A_UNIT < N_BINS:
            self.scores[int(score * BINS_IN_A_UNIT)] += 1
        if score > NEW_MODE and self._gives_way(smallest, score, is_settled):
            self.counts[smallest], self.centres[smallest] = 1, residuals
            self.spreads[smallest] = np.maximum(self.habits.first_spreads, self.spreads[nearest])
            return
        offsets, spreads = residuals - self.centres[nearest], self.spreads[nearest]
        offsets = offsets.clip(-LONGEST_STEP * spreads, LONGEST_STEP * spreads) if is_settled else offsets
        self.counts[nearest] += 1
        count = min(self.counts[nearest], LONGEST_MEMORY)
        self.centres[nearest] += offsets / count
        spreads += (self.habits.width * np.abs(offsets) - spreads) / (count + PRIOR_ROWS)
        self.spreads[nearest] = np.maximum(spreads, self.habits.least_spreads)

    def is_rare(self, n_rows: int) -> Array:
        """For each slot, whether it holds too few of so many rows to count as normal."""
        return np.asarray((self.counts < FEWEST_IN_A_MEAN) | (self.counts * round(1 / RAREST_STATE) < n_rows))

    def limit(self, false_alarms: float) -> float:
        """The upper edge of the bin that holds the conformal quantile, or of the highest that is used."""
        if self.scores.sum() < FEWEST_SCORES:
            return LIMIT_WITHOUT_SCORES
        n_allowed = max(0, (self.scores.sum() + 1) // round(1 / false_alarms) - 1)
        above = self.scores.sum() - np.cumsum(self.scores)
        return (int((above <= n_allowed).argmax()) + 1) / BINS_IN_A_UNIT
