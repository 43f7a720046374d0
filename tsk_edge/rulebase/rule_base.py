"""A whole first-order TSK model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.rulebase.antecedents import Antecedents
from tsk_edge.rulebase.arrays import Array, Shape, row_chunks
from tsk_edge.rulebase.card import BY_TARGET, Card
from tsk_edge.rulebase.consequents import Consequents
from tsk_edge.rulebase.familiarity import DEAD_NOVELTY, NOVELTY, NOVELTY_REACH, UNFAMILIAR, Familiarity
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.inputs import RANGE_MARGIN, Inputs
from tsk_edge.rulebase.outputs import Outputs, Targets
from tsk_edge.rulebase.profile import Profile

_CACHE_CELLS = 1 << 16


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
    familiarity: Familiarity | None = None  # nor has it this, and neither have older files
    front_end: FrontEnd | None = None  # with one, the columns of `inputs` are its outputs

    def __post_init__(self) -> None:
        enforce_size(self.n_rules, self.rule_size, self.outputs.size)
        shape, expected = self.consequents.weights.shape, (self.n_rules, self.outputs.size, self.consequents.n_terms)
        require(shape == expected, f"weights has shape {shape}, expected {expected}")
        read = self.features_read
        require(read[0] >= 0 and read[-1] < self.inputs.n_features, "a feature index is out of bounds")
        if self.profile is not None:
            sizes = len(self.profile.feature_means), len(self.profile.mean_firing)
            require(sizes == (self.inputs.n_features, self.n_rules), "the training statistics do not fit the rules")
        if self.familiarity is not None:
            require(self.familiarity.features[-1] < self.inputs.n_features, "a feature index is out of bounds")
        if (unread := self._unread_columns()) != self.inputs.unread:  # whatever reads users' rows sees only the inputs
            object.__setattr__(self, "inputs", replace(self.inputs, unread=unread))
        if self.front_end is not None:
            require(self.front_end.n_outputs == self.inputs.n_columns, "the front end does not fit the inputs")
            require(self.inputs.fill is None and self.inputs.levels is None, "a front end gives plain numbers")
            channels = replace(
                self.front_end.channels, unread=self.front_end.unread_channels(self.inputs.is_read.nonzero()[0])
            )
            object.__setattr__(self, "front_end", replace(self.front_end, channels=channels))

    @property
    def raw_inputs(self) -> Inputs:
        """The columns that users give."""
        return self.inputs if self.front_end is None else self.front_end.channels

    @property
    def framing(self) -> Framing | None:
        return None if self.front_end is None else self.front_end.framing

    @property
    def row_shape(self) -> Shape:
        """Of a raw row: its columns, or a window's samples x channels."""
        return (self.inputs.n_columns,) if self.front_end is None else self.front_end.row_shape

    @property
    def row_size(self) -> int:
        return math.prod(self.row_shape)

    def columns_of(self, X: Array) -> Array:
        """From raw rows to what `inputs` takes."""
        return X if self.front_end is None else self.front_end.transform(X)

    def out_of_range(self, X: Array, margin: float = RANGE_MARGIN) -> Array:
        """Rows x raw columns. A window's channel counts if any of its samples does."""
        outside = self.raw_inputs.out_of_range(X, margin)
        return outside if X.ndim == 2 else np.asarray(outside.any(axis=1))

    @cached_property
    def features_that_count(self) -> Array:
        """Those that can change an answer, in order."""
        in_conditions = self.antecedents.rule_features[self.antecedents.is_condition]
        in_terms = self.consequents.rule_features[self.consequents.weights.any(axis=1)]
        is_read = np.zeros(self.inputs.n_features, bool)
        is_read[in_conditions] = is_read[in_terms] = True
        return np.flatnonzero(is_read & (self.inputs.scale > 0))

    @cached_property
    def columns_that_count(self) -> Array:
        return np.unique(self.inputs.sources[self.features_that_count])

    @property
    def features_judged(self) -> Array:
        """Those that novelty looks at besides their ranges. Few of them, if any, are read by no rule."""
        by_blanks = np.flatnonzero(0 if self.inputs.blank_weights is None else self.inputs.blank_weights)
        return by_blanks if self.familiarity is None else np.union1d(by_blanks, self.familiarity.features)

    def _unread_columns(self) -> frozenset[int]:
        is_unread, sources = np.ones(self.inputs.n_columns, bool), self.inputs.sources
        is_unread[sources[self.features_that_count]] = is_unread[sources[self.features_judged]] = False
        return frozenset(np.flatnonzero(is_unread).tolist())

    @property
    def range_limit(self) -> float | None:
        """How far one scaled feature may be outside its range before a row is unfamiliar, if that counts."""
        if self.familiarity is not None:
            return self.familiarity.range_limit
        return RANGE_MARGIN if self.inputs.ranges_known and len(self.features_that_count) else None

    @property
    def result_shapes(self) -> dict[str, Shape]:
        """Of each result that an exported graph gives, for one row."""
        return self.outputs.shapes | {NOVELTY: (), UNFAMILIAR: ()}

    @property
    def n_rules(self) -> int:
        return self.antecedents.n_rules

    @property
    def rule_size(self) -> int:
        """A rule's conditions or its terms, whichever are more."""
        return max(self.antecedents.n_conditions, self.consequents.n_terms)

    @property
    def cells_for_rules(self) -> int:
        """About the size of the largest array that one row needs on its way through the rules."""
        return self.n_rules * (self.rule_size + self.outputs.size) + self.inputs.n_columns

    @property
    def cells_per_row(self) -> int:
        return self.cells_for_rules + (0 if self.front_end is None else self.front_end.cells_per_row)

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

    def with_blank_weights(self, telling: Array) -> "RuleBase":
        """A row is then unfamiliar if all that the rules read is filled in, or any one of the `telling` features."""
        counted = np.union1d(self.features_that_count, telling)
        if self.inputs.fill is None or not len(counted):
            return self
        weights = np.zeros(self.inputs.n_features, int)
        weights[counted], weights[telling] = 1, len(counted) + 1
        return replace(self, inputs=replace(self.inputs, blank_weights=weights))

    def by_target(self) -> list["RuleBase"]:
        """The model of each target alone, for what shows one at a time. Any other model is its only one."""
        if not isinstance(self.outputs, Targets):
            return [self]
        parts, weights, biases = [], self.consequents.weights, self.consequents.biases
        for place, (name, target) in enumerate(zip(self.outputs.names, self.outputs.targets, strict=True)):
            consequents = replace(self.consequents, weights=weights[:, [place]], biases=biases[:, [place]])
            quality = (self.card.quality or {}).get(BY_TARGET, {}).get(name)
            card, profile = replace(self.card, target_names=[name], quality=quality), self.profile
            profile = profile and replace(profile, importances=None)  # those are of all targets together
            parts.append(replace(self, consequents=consequents, outputs=target, card=card, profile=profile))
        return parts

    def scaled_chunks(self, X: Array) -> Iterator[Array]:
        """Raw rows as scaled features, few enough at a time to keep working arrays small."""
        return (self.inputs.transform(self.columns_of(X[rows])) for rows in row_chunks(len(X), self.cells_per_row))

    def firing(self, X: Array) -> Array:
        """Rows x rules, for raw rows."""
        return np.concatenate([self.antecedents.firing(z) for z in self.scaled_chunks(X)])

    def scores_of_scaled(self, z: Array) -> Array:
        """Rows x outputs: the mean of the rules' scores, weighted by their firing."""
        chunks = []
        for rows in row_chunks(len(z), self.cells_for_rules, _CACHE_CELLS):
            firing, rule_scores = self.antecedents.firing(z[rows]), self.consequents.rule_scores(z[rows])
            chunks.append(np.einsum("nr,nro->no", firing, rule_scores))
        return np.concatenate(chunks)

    def scores(self, X: Array) -> Array:
        """Rows x outputs, for raw rows."""
        return np.concatenate([self.scores_of_scaled(z) for z in self.scaled_chunks(X)])

    def novelty(self, X: Array) -> Array:
        """For raw rows."""
        novelty = np.zeros(len(X))
        for rows in row_chunks(len(X), self.row_size):
            z = self.inputs.transform(self.columns_of(X[rows]), NOVELTY_REACH)
            if self.familiarity is not None:
                novelty[rows] = self.familiarity.novelty(z)
            if self.range_limit is not None:
                furthest = np.abs(z[:, self.features_that_count] - 0.5).max(axis=1, initial=0)
                novelty[rows] = np.maximum(novelty[rows], (furthest - 0.5) / self.range_limit)
            is_void = (self.inputs.has_telling_blanks if self.front_end is None else self.front_end.has_dead_channel)(
                X[rows]
            )
            novelty[rows] = np.maximum(novelty[rows], DEAD_NOVELTY * is_void)
        return novelty

    def values(self, X: Array) -> Array:
        """Rows x outputs, for raw rows: probabilities, or the prediction."""
        return self.outputs.link.values(self.scores(X))
