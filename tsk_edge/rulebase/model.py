"""A whole first-order TSK model."""

from dataclasses import dataclass

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.rulebase.antecedents import Antecedents, Heads
from tsk_edge.rulebase.arrays import Array, freeze, row_chunks
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.outputs import Classes, Target
from tsk_edge.rulebase.profile import Profile


def enforce_size(n_rules: int, rule_size: int, n_outputs: int) -> None:
    limits.enforce(n_rules, limits.RULES, "rules")
    limits.enforce(n_rules * rule_size * (n_outputs + 2), limits.MODEL_NUMBERS, "parameters")


@dataclass(frozen=True, eq=False)
class RuleBase:
    inputs: Inputs
    antecedents: Antecedents
    weights: Array  # rules x outputs x the rule's features
    biases: Array  # rules x outputs
    output: Classes | Target
    profile: Profile | None = None

    def __post_init__(self) -> None:
        enforce_size(self.n_rules, self.rule_size, self.output.size)
        freeze(self, "weights", np.float32, (self.n_rules, self.output.size, self.rule_size))
        freeze(self, "biases", np.float32, (self.n_rules, self.output.size))
        if self.profile is not None:
            sizes = len(self.profile.feature_means), len(self.profile.mean_firing)
            require(sizes == (self.inputs.n_features, self.n_rules), "the training statistics do not fit the rules")
        if isinstance(self.antecedents, Heads):
            used = self.antecedents.features
            require(used.min() >= 0 and used.max() < self.inputs.n_features, "a feature index is out of bounds")
        else:
            require(self.rule_size == self.inputs.n_features, "the rules and the inputs differ in their features")

    @property
    def n_rules(self) -> int:
        return self.antecedents.counts.size

    @property
    def rule_size(self) -> int:
        return self.antecedents.centres.shape[-1]

    @property
    def cells_per_row(self) -> int:
        """About the size of the largest array that one row needs on its way through."""
        return self.n_rules * (self.rule_size + self.output.size) + self.inputs.n_columns

    @property
    def rule_centres(self) -> Array:
        return self.antecedents.centres.reshape(self.n_rules, -1)

    @property
    def rule_spreads(self) -> Array:
        return np.broadcast_to(self.antecedents.spreads, self.antecedents.centres.shape).reshape(self.n_rules, -1)

    def firing(self, X: Array) -> Array:
        """Normalised firing strengths, rows x rules, for raw rows."""
        chunks = row_chunks(len(X), self.cells_per_row)
        return np.concatenate([self.antecedents.firing(self.inputs.transform(X[rows])) for rows in chunks])
