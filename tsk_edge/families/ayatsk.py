"""AYATSK: a few rules over all features, with composite exponential sets under the Yager T-norm."""

from typing import ClassVar

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.estimators import allowed
from tsk_edge.estimators.papers import PaperClassifier, PaperEstimator, PaperRegressor
from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.formulas.aggregations import Yager, yager_lambda
from tsk_edge.formulas.memberships import CompositeExponential
from tsk_edge.rulebase import Antecedents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.heads import all_features
from tsk_edge.rulebase.rule_base import enforce_size
from tsk_edge.training.clustering import fuzzy_c_means, k_means
from tsk_edge.training.sets import Sets, SharedSets, TrainedSets


@with_parameters
class AYATSK(PaperEstimator):
    family = "ayatsk"

    k: float = 2.0
    """K, above 1. Memberships stay above 1 / K."""
    mf_init: str = "grid"
    """The starting centres: "grid" (evenly from 0 to 1), "kmeans" or "fcm"."""
    sigma_scale: float = 1.0
    """The starting spread, in training ranges."""
    rule_base: str = "coco"
    """With "coco", rule r uses set r of every feature; "cartesian" takes all combinations."""

    _allowed: ClassVar[allowed.Table] = {
        "k": [allowed.number("above 1, up to 1e6", lambda k: 1 < k <= 1e6)],
        "mf_init": [allowed.one_of("grid", "kmeans", "fcm")],
        "sigma_scale": [allowed.SPREAD],
        "rule_base": [allowed.one_of("coco", "cartesian")],
    }

    def _start_sets(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> Sets:
        n_features, n_sets, k = z.shape[1], int(self.n_mfs), float(self.k)
        n_rules = n_sets
        if self.rule_base == "cartesian":
            n_rules = n_sets ** min(n_features, 64)
            limits.enforce(n_rules, limits.RULES, f"rules for rule_base='cartesian' ({n_sets}^{n_features})")
        enforce_size(n_rules, n_features, n_outputs)
        start = Antecedents.of(
            CompositeExponential(k),
            Yager(yager_lambda(n_features, 1 / k)),
            features=all_features(n_features),
            centres=self._start_centres(z, rng),
            spreads=float(self.sigma_scale),
        )
        if self.rule_base == "coco":
            return TrainedSets(start)
        place_values = n_sets ** np.arange(n_features)[::-1]  # a rule's choices are its number's digits, to base n_sets
        return SharedSets(start, choices=np.arange(n_rules)[:, None] // place_values % n_sets)

    def _start_centres(self, z: Array, rng: np.random.Generator) -> Array:
        if self.mf_init == "grid":
            grid = np.linspace(0, 1, self.n_mfs) if self.n_mfs > 1 else np.array([0.5])
            return np.repeat(grid[:, None], z.shape[1], axis=1)
        require(len(z) >= self.n_mfs, f"mf_init={self.mf_init!r} needs at least n_mfs={self.n_mfs} rows")
        if self.mf_init == "fcm":
            return fuzzy_c_means(z[None], self.n_mfs, 2.0, rng)[0]
        centres, _ = k_means(z, self.n_mfs, rng)
        return centres


@with_parameters
class AYATSKClassifier(AYATSK, PaperClassifier):
    """Adaptive Yager T-norm TSK classifier (Xue, Yang and Wang 2025): `n_mfs` rules over all features."""


@with_parameters
class AYATSKRegressor(AYATSK, PaperRegressor):
    """Adaptive Yager T-norm TSK regressor: `n_mfs` rules over all features, with consequents by least squares."""

    consequents: str = "auto"
