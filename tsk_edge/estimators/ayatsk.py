"""AYATSK's parameters and starting sets."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.rulebase import Yager
from tsk_edge.rulebase.antecedents import yager_lambda
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.model import enforce_size
from tsk_edge.training.clustering import fuzzy_c_means
from tsk_edge.training.yager import YagerRules


@dataclass(eq=False, repr=False, kw_only=True)
class AYATSK(TSKEstimator):
    k: float = 2.0
    mf_init: str = "grid"
    sigma_scale: float = 1.0
    rule_base: str = "coco"

    def _start_rules(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> YagerRules:
        n_features, n_sets, sets = z.shape[1], int(self.n_mfs), None
        n_rules = n_sets
        if self.rule_base == "cartesian":
            n_rules = n_sets ** min(n_features, 64)
            limits.enforce(n_rules, limits.RULES, f"rules for rule_base='cartesian' ({n_sets}^{n_features})")
            sets = np.arange(n_rules)[:, None] // n_sets ** np.arange(n_features)[::-1] % n_sets
        enforce_size(n_rules, n_features, n_outputs)
        centres = self._start_centres(z, rng)
        spreads, k = np.full(centres.shape, float(self.sigma_scale)), float(self.k)
        return YagerRules(Yager(centres, spreads, np.ones(n_sets, int), k, yager_lambda(n_features, 1 / k)), sets)

    def _start_centres(self, z: Array, rng: np.random.Generator) -> Array:
        if self.mf_init == "grid":
            grid = np.linspace(0, 1, self.n_mfs) if self.n_mfs > 1 else np.array([0.5])
            return np.repeat(grid[:, None], z.shape[1], axis=1)
        require(len(z) >= self.n_mfs, f"mf_init={self.mf_init!r} needs at least n_mfs={self.n_mfs} rows")
        if self.mf_init == "fcm":
            return fuzzy_c_means(z[None], self.n_mfs, 2.0, rng)[0]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct rows than sets
            return KMeans(self.n_mfs, n_init=3, random_state=int(rng.integers(2**31))).fit(z).cluster_centers_
