"""A whole first-order TSK model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, needs_extra, require
from tsk_edge.files import PathLike
from tsk_edge.guards import guarded
from tsk_edge.rulebase.antecedents import IDLE_SCORE, Antecedents
from tsk_edge.rulebase.arrays import Array, Shape, by_clip, row_chunks
from tsk_edge.rulebase.card import BY_TARGET, Card, for_card
from tsk_edge.rulebase.consequents import Consequents
from tsk_edge.rulebase.familiarity import DEAD_NOVELTY, NOVELTY, NOVELTY_REACH, UNFAMILIAR, Familiarity
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.inputs import RANGE_MARGIN, Inputs
from tsk_edge.rulebase.learning import learnt
from tsk_edge.rulebase.model import Model
from tsk_edge.rulebase.outputs import Quality
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.outputs.classification import Classes
from tsk_edge.rulebase.outputs.regression import Target, Targets
from tsk_edge.rulebase.profile import Profile
from tsk_edge.rulebase.renewal import renewed
from tsk_edge.rulebase.rows import check_raw_cells
from tsk_edge.rulebase.whitening import Links
from tsk_edge.wording import counted

if TYPE_CHECKING:
    from tsk_edge.checkpoint import Checkpoint

Outputs = Classes | Target | Targets | Anomalies
_CACHE_CELLS = 1 << 16


def enforce_size(n_rules: int, rule_size: int, n_outputs: int) -> None:
    limits.enforce(n_rules, limits.RULES, "rules")
    limits.enforce(n_rules * rule_size * (n_outputs + 2), limits.MODEL_NUMBERS, "parameters")


def _empty_rules(modes: Familiarity) -> tuple[Antecedents, Consequents]:
    """One for each mode, with no condition and no term."""
    antecedents = Antecedents.always(modes.features[0]).pick(np.zeros(modes.n_modes, int))
    return antecedents, Consequents.zeros(antecedents.features, modes.n_modes, 1)


@dataclass(frozen=True, eq=False, repr=False)
class RuleBase(Model):
    """A whole model, in NumPy alone. `tsk_edge.load` gives one, and estimators and predictors have it as `rule_base_`.

    Parameters
    ----------
    inputs : Inputs
        From columns in raw units to scaled features.
    antecedents : Antecedents
        The IF parts.
    consequents : Consequents
        The THEN parts.
    outputs : Classes, Target, Targets or Anomalies
        The task: from scores to answers.
    card : Card
        Where the model comes from, and its held-out quality.
    profile : Profile, optional
        Statistics of the training rows, for explanations. A model that was imported without data has none.
    familiarity : Familiarity, optional
        The modes of the training rows, for `novelty`. Without them, rows are judged by their ranges alone.
        They are the rules of an anomaly detector, whose antecedents and consequents are empty.
    front_end : FrontEnd, optional
        From raw samples or spectra to the columns of `inputs`.
    """

    inputs: Inputs
    antecedents: Antecedents
    consequents: Consequents
    outputs: Outputs
    card: Card
    profile: Profile | None = None
    familiarity: Familiarity | None = None
    front_end: FrontEnd | None = None

    @classmethod
    def detector(cls, inputs: Inputs, modes: Familiarity, outputs: Anomalies, card: Card) -> "RuleBase":
        return cls(inputs, *_empty_rules(modes), outputs, card, familiarity=modes)

    def __post_init__(self) -> None:
        if self.is_detector:
            is_valid = isinstance(self.modes.whitening, Links) and self.modes.floors.max() < 1
            require(is_valid and self.modes.range_limit is None, "the modes are not those of a detector")
            for name, part in zip(("antecedents", "consequents"), _empty_rules(self.modes), strict=True):
                object.__setattr__(self, name, part)
        enforce_size(self.n_rules, self.rule_size, self.outputs.size)
        shape, expected = self.consequents.weights.shape, (self.n_rules, self.outputs.size, self.consequents.n_terms)
        require(shape == expected, f"weights has shape {shape}, expected {expected}")
        for read in (self.antecedents.features, self.consequents.features):
            require(read.min() >= 0 and read.max() < self.inputs.n_features, "a feature index is out of bounds")
        if self.profile is not None:
            sizes = len(self.profile.feature_means), self.n_rules if self.mean_firing is None else len(self.mean_firing)
            require(sizes == (self.inputs.n_features, self.n_rules), "the training statistics do not fit the rules")
        if self.familiarity is not None:
            require(self.familiarity.features.max() < self.inputs.n_features, "a feature index is out of bounds")
        if (unread := self._unread_columns()) != self.inputs.unread:  # whatever reads users' rows sees only the inputs
            object.__setattr__(self, "inputs", replace(self.inputs, unread=unread))
        if self.front_end is not None:
            require(self.front_end.n_outputs == self.inputs.n_columns, "the front end does not fit the inputs")
            require(self.inputs.fill is None and self.inputs.levels is None, "a front end gives plain numbers")
            channels = replace(
                self.front_end.channels, unread=self.front_end.unread_channels(self.inputs.is_read.nonzero()[0])
            )
            object.__setattr__(self, "front_end", replace(self.front_end, channels=channels))

    # For users, besides what `Model` has.

    def __repr__(self) -> str:
        return f"<RuleBase: {self.card.title} for {self.task}, with {counted(self.n_rules, 'rule')}>"

    @property
    def rule_base_(self) -> "RuleBase":  # type: ignore[override]
        return self

    @property
    def family(self) -> str:
        return self.card.family

    @property
    def classes_(self) -> Array:
        """As in scikit-learn, only a classifier has this attribute."""
        return self.outputs.labels  # type: ignore[union-attr]

    @property
    def feature_names_in_(self) -> Array:
        if self.raw_inputs.names is None:
            raise AttributeError("the training data did not name its columns")
        return np.array(self.raw_inputs.names, dtype=object)

    @guarded
    def adapted(self, X: Any, y: Any = None, passes: int | None = None, forget: bool = False) -> "RuleBase":
        """A new rule base that has learnt from these rows too, and to which they are familiar. It has no quality.

        The THEN parts learn, and any intervals go. An anomaly detector gains rules for the states that it lacked.

        Parameters
        ----------
        X : table
            As for `predict`.
        y : array or DataFrame
            The truth for those rows. No class can be added. A detector takes all rows for normal, and needs none.
        passes : int, optional
            How often to go over the rows. By default ten times, or as often as there are rows.
        forget : bool, default=False
            Take only rows like these for familiar or normal, as a device does that observes its own machine.
        """
        rows = self._checked(X)
        if self.is_detector:
            return renewed(self.rule_base_, rows, forget)
        require(y is not None, "y is missing; only an anomaly detector learns without it")
        truth = self._truth(y, len(rows))
        if not (is_known := self.outputs.is_known(truth)).all():
            label = np.asarray(y, dtype=object).flat[is_known.argmin()]
            raise TskEdgeError(f"y has {label!r:.60}, and the model's classes are {self.classes_.tolist()!r:.200}")
        return renewed(learnt(self.rule_base_, rows, self.outputs.aims(truth), passes), rows, forget)

    def save(self, path: PathLike) -> None:
        """Write a checkpoint to `path`, for `tsk_edge.load` and `tsk-edge export`. It needs the [train] extra."""
        with needs_extra("train"):
            from tsk_edge.checkpoint import write_checkpoint

        write_checkpoint(self._checkpoint(), path)

    def _checkpoint(self) -> "Checkpoint":
        from tsk_edge.checkpoint import Checkpoint

        return Checkpoint(self)

    @guarded
    def _main_result(self, X: Array, first_row: int) -> Array:
        check_raw_cells(X, self.raw_inputs, first_row=first_row)
        return self.values(X)

    # For the rest of the library, on raw rows that are checked already.

    @property
    def is_detector(self) -> bool:
        """Its score is then its novelty, and a row fires only its nearest mode."""
        return isinstance(self.outputs, Anomalies)

    @property
    def modes(self) -> Familiarity:
        if self.familiarity is None:
            raise TskEdgeError("the model has no modes of its training rows")
        return self.familiarity

    @property
    def raw_inputs(self) -> Inputs:
        """The columns that users give."""
        return self.inputs if self.front_end is None else self.front_end.channels

    @property
    def framing(self) -> Framing | None:
        return None if self.front_end is None else self.front_end.framing

    @property
    def takes_clips(self) -> bool:
        return self.front_end is not None and self.front_end.takes_clips

    @property
    def row_shape(self) -> Shape:
        """Of a raw row: its columns, or a window's samples x channels. Of clips, it is a usual one's."""
        return (self.inputs.n_columns,) if self.front_end is None else self.front_end.row_shape

    @property
    def row_size(self) -> int:
        return math.prod(self.row_shape)

    def columns_of(self, X: Array) -> Array:
        """From raw rows to what `inputs` takes."""
        return X if self.front_end is None else self.front_end.transform(X)

    def raw_out_of_range(self, X: Array, margin: float = RANGE_MARGIN) -> Array:
        """Rows x raw columns. A window's channel counts if any of its samples does."""
        if X.ndim == 2:
            return self.raw_inputs.out_of_range(X, margin)
        return by_clip(lambda rows: np.asarray(self.raw_inputs.out_of_range(rows, margin).any(axis=1)), X)

    @cached_property
    def features_that_count(self) -> Array:
        """Those that can change an answer, in order."""
        in_conditions = self.antecedents.rule_features[self.antecedents.is_condition]
        in_terms = self.consequents.rule_features[self.consequents.weights.any(axis=1)]
        is_read = np.zeros(self.inputs.n_features, bool)
        is_read[in_conditions] = is_read[in_terms] = True
        if self.is_detector:
            is_read[self.modes.features] = True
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
    def mean_firing(self) -> Array | None:
        """Of each rule, on the training rows."""
        return None if self.profile is None else self.profile.mean_firing

    @property
    def is_locked(self) -> Array:
        """For each rule, whether tuning must leave it as it is."""
        return np.isin(np.arange(self.n_rules), self.card.locked_rules or [])

    def in_float32(self) -> "RuleBase":
        """With its rules' numbers as exports hold them."""
        antecedents, consequents = (
            replace(self.antecedents, dtype="float32"),
            replace(self.consequents, dtype="float32"),
        )
        modes = self.familiarity and self.familiarity.narrowed(np.float32)
        return replace(self, antecedents=antecedents, consequents=consequents, familiarity=modes)

    @property
    def rule_size(self) -> int:
        """A rule's conditions or its terms, whichever are more."""
        sizes = self.antecedents.n_conditions, self.consequents.n_terms
        return len(self.modes.features) if self.is_detector else max(sizes)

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
        is_read = np.zeros(self.inputs.n_features, bool)
        is_read[self.antecedents.features] = is_read[self.consequents.features] = True
        return np.flatnonzero(is_read)

    @property
    def has_one_equation(self) -> bool:
        """Whether there are two classes, and the first one's score is always 0."""
        return self.outputs.size == 2 and not (
            self.consequents.weights[:, 0].any() or self.consequents.biases[:, 0].any()
        )

    def with_blank_weights(self, telling: Array) -> "RuleBase":
        """A row is then unfamiliar if all that the rules read is filled in, or any one of the `telling` features."""
        judged = np.union1d(self.features_that_count, telling)
        if self.inputs.fill is None or not len(judged):
            return self
        weights = np.zeros(self.inputs.n_features, int)
        weights[judged], weights[telling] = 1, len(judged) + 1
        return replace(self, inputs=replace(self.inputs, blank_weights=weights))

    def with_quality(self, method: str, quality: Quality) -> "RuleBase":
        """On its card, with how it was measured."""
        return replace(self, card=replace(self.card, validation=method, quality=for_card(quality)))

    def with_held_out(self, method: str, quality: Quality, truth: Array, values: Array) -> "RuleBase":
        """With the quality on its card and, where the task has them, intervals from these held-out answers."""
        return replace(self.with_quality(method, quality), outputs=self.outputs.with_intervals(truth, values))

    def by_target(self) -> list["RuleBase"]:
        """The model of each target alone, for what shows one at a time. Any other model is its only one."""
        parts, weights, biases = [], self.consequents.weights, self.consequents.biases
        for place, (name, target) in enumerate(self.outputs.each_target.items()):
            consequents = replace(self.consequents, weights=weights[:, [place]], biases=biases[:, [place]])
            quality = (self.card.quality or {}).get(BY_TARGET, {}).get(name)
            card, profile = replace(self.card, target_names=[name], quality=quality), self.profile
            profile = profile and replace(profile, importances=None)  # those are of all targets together
            parts.append(replace(self, consequents=consequents, outputs=target, card=card, profile=profile))
        return parts or [self]

    def scaled_chunks(self, X: Array) -> Iterator[Array]:
        """Raw rows as scaled features, few enough at a time to keep working arrays small."""
        return (self.inputs.transform(self.columns_of(X[rows])) for rows in row_chunks(len(X), self.cells_per_row))

    def firing(self, X: Array) -> Array:
        """Rows x rules, for raw rows."""
        if self.is_detector:
            nearest = [self.modes.squares(z).argmin(axis=1) for z in self.scaled_chunks(X)]
            return np.eye(self.n_rules)[np.concatenate(nearest)]
        return np.concatenate([self.antecedents.firing(z) for z in self.scaled_chunks(X)])

    def is_idle(self, X: Array) -> Array:
        """For each raw row, whether no rule fires."""
        return np.concatenate([~self.antecedents.firing(z).any(axis=1) for z in self.scaled_chunks(X)])

    def scores_of_scaled(self, z: Array) -> Array:
        """Rows x outputs: the mean of the rules' scores, weighted by their firing."""
        if self.is_detector:
            return self.modes.novelty(z)[:, None]
        chunks = []
        cells = self.cells_for_rules
        if self.antecedents.forest is not None:  # it needs no number for each rule's conditions, nor for absent terms
            cells = self.consequents.biases.size + int(np.count_nonzero(self.consequents.weights)) // self.outputs.size
        for rows in row_chunks(len(z), cells, _CACHE_CELLS):
            firing = self.antecedents.firing(z[rows])
            chunks.append(self.consequents.mixed(firing, z[rows]))
            if self.antecedents.can_be_idle:
                chunks[-1][~firing.any(axis=1)] = IDLE_SCORE
        return np.concatenate(chunks)

    def scores(self, X: Array) -> Array:
        """Rows x outputs, for raw rows."""
        if self.is_detector:
            return self.raw_novelty(X)[:, None]
        return np.concatenate([self.scores_of_scaled(z) for z in self.scaled_chunks(X)])

    def unclipped(self, X: Array) -> Array:
        """Raw rows as scaled features that do not stop where the rules do."""
        return self.inputs.transform(self.columns_of(X), NOVELTY_REACH)

    def furthest_outside(self, z: Array) -> Array:
        """For each scaled row, by how many ranges a feature that counts lies beyond its own."""
        return np.abs(z[:, self.features_that_count] - 0.5).max(axis=1, initial=0) - 0.5

    def is_void(self, X: Array) -> Array:
        """For each raw row, whether it has a dead channel, or blanks that filling in would hide."""
        return self.inputs.has_telling_blanks(X) if self.front_end is None else self.front_end.has_dead_channel(X)

    def raw_novelty(self, X: Array) -> Array:
        novelty = np.zeros(len(X))
        for rows in row_chunks(len(X), self.row_size):
            z = self.unclipped(X[rows])
            if self.familiarity is not None:
                novelty[rows] = self.familiarity.novelty(z)
            if self.range_limit is not None:
                novelty[rows] = np.maximum(novelty[rows], self.furthest_outside(z) / self.range_limit)
            novelty[rows] = np.maximum(novelty[rows], DEAD_NOVELTY * self.is_void(X[rows]))
        if self.antecedents.can_be_idle:
            novelty = np.maximum(novelty, DEAD_NOVELTY * self.is_idle(X))
        return novelty

    def values(self, X: Array) -> Array:
        """Rows x outputs, for raw rows: probabilities, or the prediction."""
        return self.outputs.link.values(self.scores(X))
