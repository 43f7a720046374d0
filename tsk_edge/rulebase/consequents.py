"""The THEN parts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase import heads
from tsk_edge.rulebase.arrays import Array, freeze


@dataclass(frozen=True, eq=False)
class Consequents:
    """For each rule and output, a bias and some terms. A term is a weight times a scaled feature."""

    features: Array  # heads x terms; they need not be those of the conditions
    weights: Array  # rules x outputs x terms
    biases: Array  # rules x outputs
    dtype: str = "float32"  # as in Antecedents

    def __post_init__(self) -> None:
        shape = np.shape(self.weights)
        require(len(shape) == 3, "weights must be rules x outputs x terms")
        freeze(self, "weights", self.dtype, shape)
        freeze(self, "biases", self.dtype, shape[:2])
        heads.freeze_features(self, len(self.features), len(self.weights), self.n_terms)

    @classmethod
    def zeros(cls, features: Array, n_rules: int, n_outputs: int) -> "Consequents":
        return cls(features, np.zeros((n_rules, n_outputs, features.shape[1])), np.zeros((n_rules, n_outputs)))

    @property
    def n_terms(self) -> int:
        return self.weights.shape[2]

    @property
    def rule_features(self) -> Array:
        return heads.by_rule(self.features, len(self.weights))

    def rule_scores(self, z: Array) -> Array:
        """Rows x rules x outputs."""
        by_head = self.weights.reshape(len(self.features), -1, self.n_terms).astype(z.dtype)
        sums = z[:, self.features].transpose(1, 0, 2) @ by_head.transpose(0, 2, 1)
        return sums.transpose(1, 0, 2).reshape(len(z), *self.biases.shape) + self.biases

    @cached_property
    def _has_terms(self) -> Array:
        return np.asarray(self.weights.any(axis=(1, 2)))

    @cached_property
    def _terms_alone(self) -> "Consequents":
        """Of the rules that have any."""
        rules = np.flatnonzero(self._has_terms)
        features = heads.for_rules(self.features, len(self.weights), rules)
        return Consequents(features, self.weights[rules], np.zeros_like(self.biases[rules]), self.dtype)

    def mixed(self, firing: Array, z: Array) -> Array:
        """Rows x outputs: the rules' scores, weighted by their firing. In a sum of trees, most are constants."""
        if self._has_terms.all():
            return np.einsum("nr,nro->no", firing, self.rule_scores(z))
        constants = firing @ self.biases.astype(firing.dtype)
        return (
            constants + self._terms_alone.mixed(firing[:, self._has_terms], z) if self._has_terms.any() else constants
        )
