"""A few statistics of the training rows, which explanations and the drift monitor need, and predictions do not."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, freeze

PROFILE_ROWS = 5000  # of more rows, a sample may stand for all
BY_FEATURE = ("feature_means", "feature_deviations", "importances", "blank_shares", "persistence")


@dataclass(frozen=True)
class Answers:
    """How the model answered its training rows. There is an entry for each class or target, or for the score."""

    means: list[float]
    deviations: list[float]
    unfamiliar_share: float

    def __post_init__(self) -> None:
        is_valid = len(self.means) == len(self.deviations) and all(map(math.isfinite, self.means + self.deviations))
        require(is_valid and 0 <= self.unfamiliar_share <= 1, "the statistics of the answers are invalid")


@dataclass(frozen=True, eq=False)
class Profile:
    feature_means: Array  # in scaled units
    feature_deviations: Array
    # The next three describe the rules, so a model whose rules were edited lacks them.
    mean_firing: Array | None = None  # for each rule
    peak_firing: Array | None = None
    nonlinearity: float | None = None  # how much the scores would move, in their own deviations, under fixed firing
    importances: Array | None = None  # for each feature, as measured on the training rows; square roots, up to 127
    # The rest is for the drift monitor.
    answers: Answers | None = None
    blank_shares: Array | None = None  # for each feature, where blanks are filled in
    # These two only where neighbouring rows resemble each other.
    persistence: Array | None = None  # for each feature, how many rows in a row tell as much as one at random
    mixed_step: float | None = None  # rows that differ more than this from their neighbours come in no order

    def __post_init__(self) -> None:
        for name in ("feature_means", "feature_deviations", "blank_shares", "persistence"):
            freeze(self, name, np.float16, (np.size(self.feature_means),))
        freeze(self, "importances", np.int8, (np.size(self.feature_means),))
        for name in ("mean_firing", "peak_firing"):
            freeze(self, name, np.float32, (np.size(self.mean_firing),))  # type: ignore[arg-type]
        require(0 <= (self.nonlinearity or 0) < np.inf, "nonlinearity is invalid")
        is_absent = {part is None for part in (self.mean_firing, self.peak_firing, self.nonlinearity)}
        require(len(is_absent) == 1, "a statistic of the rules is missing")
        require((self.persistence is None) == (self.mixed_step is None), "a statistic of the rows' order is missing")
        require(self.persistence is None or self.persistence.min() >= 1, "persistence is invalid")
        require(0 <= (self.mixed_step or 0) < np.inf, "mixed_step is invalid")

    def with_features(self, chosen: Array) -> "Profile":
        arrays = {name: getattr(self, name)[chosen] for name in BY_FEATURE if getattr(self, name) is not None}
        return replace(self, **arrays)
