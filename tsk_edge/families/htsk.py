"""HTSK: a few rules over all features, with Gaussian sets under the geometric mean."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from tsk_edge.errors import require
from tsk_edge.estimators import allowed
from tsk_edge.estimators.papers import PaperClassifier, PaperEstimator, PaperRegressor
from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.formulas.aggregations import GeometricMean
from tsk_edge.formulas.memberships import Gaussian
from tsk_edge.rulebase import Antecedents, Consequents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.heads import all_features
from tsk_edge.rulebase.rule_base import enforce_size
from tsk_edge.training.clustering import k_means
from tsk_edge.training.sets import Sets, SoftplusSets

_LEAST_DEVIATION = 0.1  # in training ranges; a cluster has none at all along a category, or with a single row


@with_parameters
class HTSK(PaperEstimator):
    family = "htsk"

    epochs: int = 100
    learning_rate: float | str = 0.01
    sigma_scale: float = 1.0
    """The starting spreads are drawn around this many times each cluster's deviation."""

    _allowed: ClassVar[allowed.Table] = {"sigma_scale": [allowed.SPREAD]}

    def _start_sets(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> Sets:
        (n_rows, n_features), n_rules = z.shape, int(self.n_mfs)
        enforce_size(n_rules, n_features, n_outputs)
        require(n_rows >= n_rules, f"n_mfs={n_rules} rules need as many rows, but n_samples={n_rows}")
        centres, clusters = k_means(z, n_rules, rng)
        deviations = np.full(centres.shape, _LEAST_DEVIATION)
        for rule in np.unique(clusters):
            deviations[rule] = np.maximum(z[clusters == rule].std(axis=0), _LEAST_DEVIATION)
        spreads = self.sigma_scale * deviations * rng.lognormal(sigma=0.2, size=centres.shape)
        return SoftplusSets(Antecedents.of(Gaussian(), GeometricMean(), all_features(n_features), centres, spreads))

    def _start_consequents(self, sets: Sets, n_outputs: int, rng: np.random.Generator) -> Consequents:
        zeros = super()._start_consequents(sets, n_outputs, rng)
        return replace(zeros, weights=rng.uniform(-1, 1, zeros.weights.shape) / np.sqrt(zeros.n_terms))

    def _auto_batch_size(self, n_rows: int) -> int:
        return 512 if n_rows >= 512 else min(n_rows, 60)


@with_parameters
class HTSKClassifier(HTSK, PaperClassifier):
    """High-dimensional TSK classifier (Cui, Wu and Xu 2021): `n_mfs` rules from k-means, over all features."""

    loss: str = "cross_entropy"


@with_parameters
class HTSKRegressor(HTSK, PaperRegressor):
    """High-dimensional TSK regressor: `n_mfs` rules from k-means, with consequents by least squares."""

    consequents: str = "auto"
