"""Sets a detector's limit on rows that its modes have not seen, and measures its false alarms there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tsk_edge.jobs import run_all
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import RAREST_STATE, Familiarity
from tsk_edge.training.anomaly import tail_quantile

Folds = Sequence[tuple[Array, Array]]  # the rows to fit to, and those held out
_NEW_STATE = 3.0  # times a row's score where rows are held out at random
_ONE_FOLDS_SAY = 1.5  # by this factor at most, an odd spell in a few folds raises the limit
_HIGHEST_FLOOR = 0.9
_TIE_MARGIN, _FEWEST_COPIES = 1.1, 3


def conformal_limit(scores: Array, false_alarms: float) -> float:
    """Where there are too few scores for that quantile, it goes on along their tail."""
    rank = int(np.ceil((len(scores) + 1) * (1 - false_alarms)))
    if rank <= len(scores):
        return max(float(np.sort(scores)[rank - 1]), 1e-3)
    return max(float(scores.max()), tail_quantile(scores, false_alarms), 1e-3)


def _scores(z: Array, fit: Callable[[Array], Familiarity], train: Array, test: Array) -> Array:
    return fit(z[train]).novelty(z[test])


def _repeated(z: Array, scores: Array) -> tuple[tuple[float, float], ...]:
    _, kinds, counts = np.unique(z, axis=0, return_inverse=True, return_counts=True)
    means, is_repeated = np.bincount(kinds.ravel(), scores) / counts, counts >= _FEWEST_COPIES
    return tuple(zip(counts[is_repeated] / len(z), means[is_repeated], strict=True))


@dataclass(frozen=True)
class HeldOutScores:
    by_fold: list[Array]
    at_random: Array | None = None  # of all rows. None where those are the folds' own
    repeated: tuple[tuple[float, float], ...] = ()  # the share and the score of each row that comes again and again

    @classmethod
    def of(
        cls, z: Array, fit: Callable[[Array], Familiarity], at_random: Folds, later: Folds, n_jobs: int | None = 1
    ) -> "HeldOutScores":
        """`later` holds out related rows together. Those of a state that a fold never saw say nothing of the limit."""
        found = run_all([partial(_scores, z, fit, *fold) for fold in (*at_random, *later)], n_jobs, z.nbytes)
        scores = np.zeros(len(z)) if at_random else fit(z).novelty(z)  # all rows are then copies of one
        for (_, test), its_own in zip(at_random, found, strict=False):
            scores[test] = its_own
        most, by_fold = _NEW_STATE * np.maximum(scores, np.quantile(scores, 1 - RAREST_STATE)), []
        for (_, test), its_own in zip(later, found[len(at_random) :], strict=True):
            by_fold += [its_own[its_own <= most[test]]] if (its_own <= most[test]).any() else []
        if len(by_fold) > 1:
            return cls(by_fold, scores, _repeated(z, scores))
        return cls([scores[test] for _, test in at_random] or [scores], None, _repeated(z, scores))

    def limit(self, false_alarms: float) -> float:
        """Switches and categories repeat whole rows. At the limit itself, rounding would flag all copies at once."""
        common = [score for share, score in self.repeated if share > false_alarms]
        return max(self._quantile(false_alarms), _TIE_MARGIN * float(max(common, default=0)))

    def _quantile(self, false_alarms: float) -> float:
        pooled = conformal_limit(np.concatenate(self.by_fold), false_alarms)
        if self.at_random is None:
            return pooled
        least = conformal_limit(self.at_random, false_alarms)
        usual = float(np.median([conformal_limit(scores, false_alarms) for scores in self.by_fold]))
        return max(least, min(pooled, _ONE_FOLDS_SAY * max(usual, least)))

    def flags(self, false_alarms: float) -> list[Array]:
        """Each fold's false alarms under the limit of the others, as it would meet its own by construction."""
        folds = self.by_fold
        others = [replace(self, by_fold=folds[:fold] + folds[fold + 1 :]) for fold in range(len(folds))]
        return [scores > without.limit(false_alarms) for scores, without in zip(folds, others, strict=True)]


def with_limit(modes: Familiarity, limit: float) -> Familiarity:
    """Every mode keeps some room."""
    modes = modes.with_limit(limit)
    return replace(modes, floors=modes.floors.clip(max=_HIGHEST_FLOOR))
