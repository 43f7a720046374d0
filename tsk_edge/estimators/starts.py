"""How the families without gates start. One whose rules each read all features need only name its formulas."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from tsk_edge.errors import require
from tsk_edge.estimators.parameters import SPREAD, one_of, parameter, whole, with_parameters
from tsk_edge.estimators.published import PublishedEstimator
from tsk_edge.formulas.aggregations import Aggregation
from tsk_edge.formulas.memberships import Gaussian, Membership
from tsk_edge.rulebase import Antecedents, Consequents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.heads import all_features
from tsk_edge.rulebase.rule_base import enforce_size
from tsk_edge.training.clustering import fuzzy_c_means, grid_centres, k_means
from tsk_edge.training.examples import Examples
from tsk_edge.training.network import Network
from tsk_edge.training.sets import Sets, SoftplusSets, TrainedSets

Formulas = tuple[Membership, Aggregation]
_LEAST_DEVIATION = 0.1  # in training ranges; a cluster has none at all along a category, or with a single row


@with_parameters
class UngatedEstimator(PublishedEstimator):
    """It trains the rules that it starts with."""

    n_mfs: int = parameter(
        3, "Fuzzy sets on each feature, and so the rules of the model or, in MHTSK, of a head.", whole(1)
    )

    @abstractmethod
    def _start_sets(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> Sets:
        """The membership, the aggregation, the sets before training, and how training may move them."""

    def _trained_network(
        self, train: Examples, y: Array, validation: Examples | None, rng: np.random.Generator
    ) -> Network:
        sets = self._start_sets(train.z.numpy(force=True), y, train.targets.shape[1], rng)
        return self._train(sets, train, validation, rng)

    def _fewest_rows(self) -> int:
        return self.n_mfs


@with_parameters
class GridEstimator(UngatedEstimator):
    """Rule r takes set r of every feature, all sets have one spread, and the consequents are 0."""

    mf_init: str = parameter(
        "grid", 'The starting centres: "grid" (evenly from 0 to 1), "kmeans" or "fcm".', one_of("grid", "kmeans", "fcm")
    )
    sigma_scale: float = parameter(1.0, "The starting spread, in training ranges.", SPREAD)

    @abstractmethod
    def _formulas(self, n_features: int) -> Formulas: ...

    def _sets(self, start: Antecedents) -> Sets:
        """What training may move."""
        return TrainedSets(start)

    def _start_sets(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> Sets:
        n_features = z.shape[1]
        enforce_size(int(self.n_mfs), n_features, n_outputs)
        formulas, centres = self._formulas(n_features), self._start_centres(z, rng)
        return self._sets(Antecedents.of(*formulas, all_features(n_features), centres, float(self.sigma_scale)))

    def _start_centres(self, z: Array, rng: np.random.Generator) -> Array:
        if self.mf_init == "grid":
            return grid_centres(self.n_mfs, z.shape[1])
        require(len(z) >= self.n_mfs, f"mf_init={self.mf_init!r} needs n_mfs={self.n_mfs} rows, but n_samples={len(z)}")
        if self.mf_init == "fcm":
            return fuzzy_c_means(z[None], self.n_mfs, 2.0, rng)[0]
        centres, _ = k_means(z, self.n_mfs, rng)
        return centres


@with_parameters
class ClusteredEstimator(UngatedEstimator):
    """Gaussian rules from k-means, about as wide as their clusters, with random consequents (Cui, Wu and Xu 2021)."""

    aggregation: ClassVar[Aggregation]

    epochs: int = 100
    learning_rate: float | str = 0.01
    sigma_scale: float = parameter(
        1.0, "The starting spreads are drawn around this many times each cluster's deviation.", SPREAD
    )

    def _start_sets(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> Sets:
        (n_rows, n_features), n_rules = z.shape, int(self.n_mfs)
        enforce_size(n_rules, n_features, n_outputs)
        require(n_rows >= n_rules, f"n_mfs={n_rules} rules need as many rows, but n_samples={n_rows}")
        centres, clusters = k_means(z, n_rules, rng)
        deviations = np.full(centres.shape, _LEAST_DEVIATION)
        for rule in np.unique(clusters):
            deviations[rule] = np.maximum(z[clusters == rule].std(axis=0), _LEAST_DEVIATION)
        spreads = self.sigma_scale * deviations * rng.lognormal(sigma=0.2, size=centres.shape)
        return SoftplusSets(Antecedents.of(Gaussian(), self.aggregation, all_features(n_features), centres, spreads))

    def _start_consequents(self, sets: Sets, n_outputs: int, rng: np.random.Generator) -> Consequents:
        zeros = super()._start_consequents(sets, n_outputs, rng)
        return replace(zeros, weights=rng.uniform(-1, 1, zeros.weights.shape) / np.sqrt(zeros.n_terms))

    def _auto_batch_size(self, n_rows: int) -> int:
        return 512 if n_rows >= 512 else min(n_rows, 60)
