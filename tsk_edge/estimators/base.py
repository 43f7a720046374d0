"""What all estimators share: how a fit begins, and predictions from the fitted rule base."""

import copy
import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data
from typing_extensions import Self

from tsk_edge import limits
from tsk_edge.checkpoint import Checkpoint, write_checkpoint
from tsk_edge.errors import require
from tsk_edge.estimators import allowed
from tsk_edge.estimators.budget import summary_size
from tsk_edge.estimators.encoding import FRONT_END, CodedTable, SignalFeatures, coded_frame, encoded, measurements
from tsk_edge.estimators.finishing import as_on_a_device, fingerprint, sample_rows, with_blanks_judged, with_familiarity
from tsk_edge.estimators.folds import FOLDS, Scheme, Split
from tsk_edge.estimators.parameters import check_parameters, with_parameters
from tsk_edge.files import PathLike
from tsk_edge.guards import guarded
from tsk_edge.insight.importance import with_importances
from tsk_edge.insight.readable import Readable
from tsk_edge.rulebase import Classes, Inputs, Outputs, RuleBase, Targets
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.learning import learnt
from tsk_edge.rulebase.raw_rows import checked_raw_rows
from tsk_edge.rulebase.rows import as_array, as_matrix
from tsk_edge.rulebase.values import check_cells
from tsk_edge.training.adam import History
from tsk_edge.training.network import torch_scores
from tsk_edge.training.novelty import FULL_SIZE
from tsk_edge.version import __version__

_NUMBERS = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}  # `check_cells` names the cell


class TrainingData(NamedTuple):
    """Checked, and without the rows of weight zero."""

    X: Array  # with missing cells filled in, and a column for each word of a category
    raw_X: Array  # as the fitted model takes it
    encoding: Inputs  # from raw_X to X
    y: Array
    row_weights: Array
    sample_weights: Array  # before the classes' weights
    kept: Array  # which of the given rows these are
    outputs: Outputs
    scheme: Scheme
    target_names: list[str] | None
    front_end: FrontEnd | None  # that made the features, if that is known

    def take(self, rows: Array) -> "TrainingData":
        """For a model that is only fitted to be measured, and so needs no raw rows."""
        return self._replace(
            X=self.X[rows],
            y=self.y[rows],
            row_weights=self.row_weights[rows],
            sample_weights=self.sample_weights[rows],
            scheme=self.scheme.take(rows),
        )

    def folds(self, rng: np.random.Generator, n_folds: int = FOLDS) -> list[Split]:
        return self.scheme.folds(self.y, isinstance(self.outputs, Classes), rng, n_folds)


@with_parameters
class TSKEstimator(Readable, BaseEstimator, ABC):
    family: ClassVar[str]  # its key in the registry

    impute: str | None = None
    """With "median", missing cells get the training median or a category's most common word, in exports too."""
    random_state: int | np.random.RandomState | None = None
    """One seed gives one model, on a given machine and thread count."""
    verbose: bool = False
    """Show a progress bar, on a terminal."""

    _allowed: ClassVar[allowed.Table] = {
        "impute": [allowed.one_of(None, "median")],
        "random_state": [allowed.SEED, allowed.NONE, allowed.instance("a RandomState", np.random.RandomState)],
    }

    _only_answers = False  # true of a copy that is fitted on one fold, and then dropped

    @abstractmethod
    def fit(self, X: Any, y: Any) -> Self:
        """Each family adds arguments of its own."""

    # What a task says.

    @abstractmethod
    def _start_outputs(self, y: Array, row_weights: Array) -> tuple[Outputs, Array]:
        """The outputs before training, and the rows' final weights."""

    @abstractmethod
    def _targets(self, outputs: Any, y: Array) -> Array:
        """The scores to aim for, rows x outputs."""

    # How every fit begins.

    def check_parameters(self) -> None:
        """Raise for a parameter that is out of range. `fit` does this first."""
        check_parameters(type(self), self.get_params())

    def _training_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        self.check_parameters()
        self.__dict__.pop("rule_base_", None)  # a fit that fails must not leave the last model under new names
        target_names = X.target_names if isinstance(X, CodedTable) else _names_of(y)
        table = X if isinstance(X, CodedTable) else coded_frame(X)
        front_end = (
            X.front_end if isinstance(X, CodedTable | SignalFeatures) else getattr(X, "attrs", {}).get(FRONT_END)
        )
        X, y = validate_data(
            self,
            _dense(X) if table is None else table.X,
            y,
            y_numeric=is_regressor(self),
            multi_output=is_regressor(self),
            **_NUMBERS,
        )
        y = _dense(y)
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if table is None:
            names = getattr(self, "feature_names_in_", None)
            table = CodedTable(X, None if names is None else tuple(map(str, names)))
        self.training_dtype_ = X.dtype
        self.history_: History = {"train_loss": []}
        self.ridge_alpha_: float | None = None
        limits.enforce(X.shape[1], limits.FEATURES, "features")
        sample_weights = _row_weights(sample_weight, len(y))
        outputs, row_weights = self._start_outputs(y, sample_weights)
        require(row_weights.any(), "every row has a weight of zero")
        kept = row_weights > 0
        encoding = replace(table, X=X if kept.all() else X[kept]).encoding(impute=self.impute is not None)
        check_cells(X, encoding)
        if not kept.all():
            X, y, row_weights, sample_weights = X[kept], y[kept], row_weights[kept], sample_weights[kept]
        features = encoded(encoding, X)
        if groups is None:
            scheme = Scheme.from_values(measurements(features, encoding), y, not is_regressor(self), features)
        elif isinstance(groups, Scheme):  # from `tsk-edge train`, which knows the columns that were left out
            scheme = groups.take(kept)
        else:
            require(np.shape(groups) == kept.shape, "groups must have one entry for each row")
            scheme = Scheme.of_groups(groups).take(kept)
        if isinstance(outputs, Targets) and target_names:
            outputs = replace(outputs, names=tuple(target_names))
        return TrainingData(
            features, X, encoding, y, row_weights, sample_weights, kept, outputs, scheme, target_names, front_end
        )

    def _checked_rows(self, X: Any, inputs: Inputs) -> Array:
        """New rows, which must have the columns of training."""
        is_named = hasattr(X, "columns")
        is_folded = inputs.columns is not None and is_named
        if inputs.categories or is_folded or (inputs.unread and not _is_numeric(X)):
            X = as_matrix(X, inputs)  # scikit-learn's validation knows only numbers, and no spare columns
        else:
            X = validate_data(self, _dense(X), reset=False, **_NUMBERS)
            if not is_named and inputs.fill is None:
                inputs = replace(inputs, unread=frozenset())  # scikit-learn's contract: no NaN in a bare matrix
        check_cells(X, inputs)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = self.impute is not None, True
        return tags

    def _generator(self) -> np.random.Generator:
        seed = self.random_state
        return np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)

    # How every fit ends.

    def _finish(self, rule_base: RuleBase, data: TrainingData) -> Self:
        scaling = rule_base.inputs
        rule_base = replace(
            rule_base, inputs=replace(data.encoding, low=scaling.low, high=scaling.high, reach=scaling.reach)
        )
        if self._only_answers:
            return self._adopt(rule_base)
        card = replace(
            rule_base.card,
            target_names=data.target_names,
            library_version=__version__,
            data_fingerprint=fingerprint(data.X, data.y),
        )
        rule_base = as_on_a_device(replace(rule_base, card=card))
        if self.impute is not None:
            rule_base = with_blanks_judged(rule_base, data.raw_X, self._targets(data.outputs, data.y))
        size = FULL_SIZE if card.max_flash is None else summary_size(rule_base, data.front_end, card.max_flash)
        rule_base = with_familiarity(rule_base, data.raw_X, data.y, data.scheme, size)
        return self._adopt(with_importances(rule_base, rule_base.inputs.transform(data.raw_X[sample_rows(data.X)])))

    # The fitted model.

    def _adopt(self, rule_base: RuleBase) -> Self:
        """Become the fitted estimator of this rule base."""
        self.rule_base_ = rule_base
        self.n_features_in_ = rule_base.raw_inputs.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if rule_base.raw_inputs.names is not None:
            self.feature_names_in_ = np.array(rule_base.raw_inputs.names, dtype=object)
        if isinstance(rule_base.outputs, Classes):
            self.classes_ = rule_base.outputs.labels
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_base_")

    def _fitted_rule_base(self) -> RuleBase:
        check_is_fitted(self)
        return self.rule_base_

    def _raw_rows(self, X: Any) -> Array:
        rule_base = self._fitted_rule_base()
        if rule_base.front_end is not None:
            return checked_raw_rows(X, rule_base)
        return self._checked_rows(X, rule_base.inputs)

    def _scores(self, X: Any) -> Array:
        return torch_scores(self._fitted_rule_base(), self._raw_rows(X))

    def _learn(self, X: Any, aims: Array, passes: int | None) -> Self:
        rows = self._raw_rows(X)
        require(len(aims) == len(rows) > 0, f"y has {len(aims):,} entries for {len(rows):,} rows")
        return self._adopt(learnt(self.rule_base_, rows, aims, passes))

    @guarded
    def _values(self, X: Any) -> Array:
        return self._fitted_rule_base().outputs.link.values(self._scores(X))

    def _checkpoint(self) -> Checkpoint:
        require(hasattr(self, "rule_base_"), f"this {type(self).__name__} is not fitted; call fit first")
        return Checkpoint(self.rule_base_, self.get_params(), self.history_, self.ridge_alpha_)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> Self:
        """The fitted estimator that `checkpoint` describes. `tsk_edge.load` picks the class and reads the file."""
        estimator = cls(**checkpoint.parameters)
        estimator.history_, estimator.ridge_alpha_ = checkpoint.history, checkpoint.ridge_alpha
        return estimator._adopt(checkpoint.rule_base)

    def with_rule_base(self, rule_base: RuleBase) -> Self:
        """A fitted copy whose rule base has, say, other inputs or a decision threshold."""
        return copy.copy(self)._adopt(rule_base)

    def save(self, path: PathLike) -> None:
        """Write a checkpoint to `path`, for `tsk_edge.load` and `tsk-edge export`."""
        write_checkpoint(self._checkpoint(), path)


def scaled_rows(inputs: Inputs, X: Array) -> Array:
    """In float32, and without a float64 copy of the whole."""
    z = np.empty((len(X), inputs.n_features), np.float32)
    for rows in row_chunks(*z.shape):
        z[rows] = inputs.transform(X[rows])
    return z


def _names_of(y: Any) -> list[str] | None:
    """Of a Series, or of a DataFrame's columns unless they are only pandas' own numbers."""
    if hasattr(y, "columns"):
        return None if list(y.columns) == list(range(len(y.columns))) else list(map(str, y.columns))
    return None if getattr(y, "name", None) is None else [str(y.name)]


def _dense(X: Any) -> Any:
    """OneHotEncoder gives a sparse matrix unless it is told otherwise."""
    if not issparse(X):
        return X
    limits.enforce(8 * math.prod(X.shape), limits.TABLE_BYTES, "bytes in the sparse matrix once it is dense")
    return X.toarray()


def _is_numeric(X: Any) -> bool:
    return issparse(X) or as_array(X).dtype != object


def _row_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    require(weights.shape == (n_rows,), f"sample_weight has shape {weights.shape}, expected ({n_rows},)")
    require((weights >= 0).all() and weights.any(), "sample_weight must not be negative, nor all zero")
    require(weights.max() <= 1e100, "sample_weight is too large to add up")
    return weights
