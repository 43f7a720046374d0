"""A whole first-order TSK model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.rulebase.antecedents import Antecedents
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.card import Card
from tsk_edge.rulebase.consequents import Consequents
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.outputs import Outputs
from tsk_edge.rulebase.profile import Profile


def enforce_size(n_rules: int, rule_size: int, n_outputs: int) -> None:
    limits.enforce(n_rules, limits.RULES, "rules")
    limits.enforce(n_rules * rule_size * (n_outputs + 2), limits.MODEL_NUMBERS, "parameters")


@dataclass(frozen=True, eq=False)
class RuleBase:
    inputs: Inputs
    antecedents: Antecedents
    consequents: Consequents
    outputs: Outputs
    card: Card
    profile: Profile | None = None  # a model that was imported without data has none

    def __post_init__(self) -> None:
        enforce_size(self.n_rules, self.rule_size, self.outputs.size)
        shape, expected = self.consequents.weights.shape, (self.n_rules, self.outputs.size, self.consequents.n_terms)
        require(shape == expected, f"weights has shape {shape}, expected {expected}")
        read = self.features_read
        require(read[0] >= 0 and read[-1] < self.inputs.n_features, "a feature index is out of bounds")
        if self.profile is not None:
            sizes = len(self.profile.feature_means), len(self.profile.mean_firing)
            require(sizes == (self.inputs.n_features, self.n_rules), "the training statistics do not fit the rules")
        if (unread := self._unread_columns()) != self.inputs.unread:  # whatever reads users' rows sees only the inputs
            object.__setattr__(self, "inputs", replace(self.inputs, unread=unread))

    def _unread_columns(self) -> frozenset[int]:
        """Those that cannot change an answer."""
        in_conditions = self.antecedents.rule_features[self.antecedents.is_condition]
        in_terms = self.consequents.rule_features[self.consequents.weights.any(axis=1)]
        is_read = np.zeros(self.inputs.n_features, bool)
        is_read[in_conditions] = is_read[in_terms] = True
        read = self.inputs.sources[is_read & (self.inputs.scale > 0)]
        return frozenset(np.setdiff1d(np.arange(self.inputs.n_columns), read).tolist())

    @property
    def n_rules(self) -> int:
        return self.antecedents.n_rules

    @property
    def rule_size(self) -> int:
        """A rule's conditions or its terms, whichever are more."""
        return max(self.antecedents.n_conditions, self.consequents.n_terms)

    @property
    def cells_per_row(self) -> int:
        """About the size of the largest array that one row needs on its way through."""
        return self.n_rules * (self.rule_size + self.outputs.size) + self.inputs.n_columns

    @property
    def features_read(self) -> Array:
        """By any condition or term, in order."""
        return np.union1d(self.antecedents.features, self.consequents.features)

    @property
    def has_one_equation(self) -> bool:
        """Whether there are two classes, and the first one's score is always 0."""
        return self.outputs.size == 2 and not (
            self.consequents.weights[:, 0].any() or self.consequents.biases[:, 0].any()
        )

    def scaled_chunks(self, X: Array) -> Iterator[Array]:
        """Raw rows as scaled features, few enough at a time to keep working arrays small."""
        return (self.inputs.transform(X[rows]) for rows in row_chunks(len(X), self.cells_per_row))

    def firing(self, X: Array) -> Array:
        """Rows x rules, for raw rows."""
        return np.concatenate([self.antecedents.firing(z) for z in self.scaled_chunks(X)])

    def scores(self, X: Array) -> Array:
        """Rows x outputs, for raw rows: the mean of the rules' scores, weighted by their firing."""
        chunks = []
        for z in self.scaled_chunks(X):
            firing, rule_scores = self.antecedents.firing(z), self.consequents.rule_scores(z)
            chunks.append(np.einsum("nr,nro->no", firing, rule_scores))
        return np.concatenate(chunks)

    def values(self, X: Array) -> Array:
        """Rows x outputs, for raw rows: probabilities, or the prediction."""
        return self.outputs.link.values(self.scores(X))
