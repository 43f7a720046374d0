"""A few statistics of the training rows, which explanations need and predictions do not."""

from dataclasses import dataclass, replace

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, freeze

PROFILE_ROWS = 5000  # of more rows, a sample may stand for all


@dataclass(frozen=True, eq=False)
class Profile:
    feature_means: Array  # in scaled units
    feature_deviations: Array
    # The next three describe the rules, so a model whose rules were edited lacks them.
    mean_firing: Array | None = None  # for each rule
    peak_firing: Array | None = None
    nonlinearity: float | None = None  # how much the scores would move, in their own deviations, under fixed firing
    importances: Array | None = None  # for each feature, as measured on the training rows; square roots, up to 127

    def __post_init__(self) -> None:
        for name in ("feature_means", "feature_deviations"):
            freeze(self, name, np.float16, (np.size(self.feature_means),))
        freeze(self, "importances", np.int8, (np.size(self.feature_means),))
        for name in ("mean_firing", "peak_firing"):
            freeze(self, name, np.float32, (np.size(self.mean_firing),))  # type: ignore[arg-type]
        require(0 <= (self.nonlinearity or 0) < np.inf, "nonlinearity is invalid")
        is_absent = {part is None for part in (self.mean_firing, self.peak_firing, self.nonlinearity)}
        require(len(is_absent) == 1, "a statistic of the rules is missing")

    def with_features(self, chosen: Array) -> "Profile":
        return replace(
            self,
            feature_means=self.feature_means[chosen],
            feature_deviations=self.feature_deviations[chosen],
            importances=None if self.importances is None else self.importances[chosen],
        )
