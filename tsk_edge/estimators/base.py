"""What all estimators share: from what `fit` is given to `train`, and predictions from the fitted rule base."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data
from typing_extensions import Self

from tsk_edge.checkpoint import Checkpoint, write_checkpoint
from tsk_edge.data.columns import ID, Column
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.tasks import Task
from tsk_edge.errors import require
from tsk_edge.estimators.frames import (
    AS_NUMBERS,
    ROLES,
    FrameTable,
    Selection,
    dense,
    frame_dataset,
    front_end_of,
    matrix_dataset,
)
from tsk_edge.estimators.parameters import (
    NONE,
    SEED,
    Allowed,
    check_parameters,
    instance,
    one_of,
    parameter,
    whole,
    with_parameters,
)
from tsk_edge.estimators.train import train
from tsk_edge.files import PathLike
from tsk_edge.guards import guarded
from tsk_edge.rulebase import Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.model import Readable
from tsk_edge.rulebase.rows import as_array, as_matrix
from tsk_edge.rulebase.values import check_cells
from tsk_edge.training.loop import History

_MOST_NOTES = 10
_ROLES = Allowed(
    f"a dict from names of columns to {one_of(*ROLES).wording}",
    lambda roles: (
        isinstance(roles, Mapping) and all(isinstance(role, str) and role in ROLES for role in roles.values())
    ),
)


@with_parameters
class TSKEstimator(Readable, BaseEstimator, ABC):
    family: ClassVar[str]  # its key in the registry
    _task: ClassVar[Task]
    _reads_blanks: ClassVar[bool] = False  # whether its rules can say "is missing"

    impute: str | None = parameter(
        None,
        """With "median", missing cells get the training median or a category's most common word, in exports too.""",
        one_of(None, "median"),
    )
    roles: Mapping[str, str] | str | None = parameter(
        None,
        """For a DataFrame's columns, by name: "keep", "category", "drop", "group" or "time". """
        'Just "keep" is for all.',
        one_of(None, "keep"),
        _ROLES,
    )
    random_state: int | np.random.RandomState | None = parameter(
        None,
        "One seed gives one model, on a given machine and thread count.",
        SEED,
        NONE,
        instance("a RandomState", np.random.RandomState),
    )
    n_jobs: int | None = parameter(
        None,
        "Processes for folds, or -1 for all cores. None follows `joblib.parallel_config`. It never changes the model.",
        Allowed("a whole number other than 0", lambda count: whole(-(10**9)).holds(count) and count != 0),
        NONE,
    )
    verbose: bool = parameter(False, "Show a progress bar, on a terminal.")

    _selection = Selection()

    # What a family says.

    @abstractmethod
    def fit(self, X: Any, y: Any) -> Self:
        """Each family adds arguments of its own."""

    @abstractmethod
    def _fit_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        """On encoded rows."""

    def _inputs(self, data: Dataset) -> Inputs:
        """How the model takes these rows."""
        return data.inputs(impute=self.impute is not None)

    def _measured_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        """`_fit_rules`, with their quality and intervals where finding those takes work of its own."""
        return self._fit_rules(data, outputs)

    # What a task says.

    @abstractmethod
    def _checked_y(self, y: Any) -> Array: ...

    @abstractmethod
    def _start_outputs(self, data: Dataset) -> tuple[Outputs, Array]:
        """The outputs before training, and the rows' final weights."""

    @abstractmethod
    def _targets(self, outputs: Any, y: Array) -> Array:
        """The scores to aim for, rows x outputs."""

    def _for_a_fold(self) -> Self:
        return clone(self).set_params(n_jobs=1, verbose=False)

    # The course of `fit`.

    def _forget_training(self) -> None:
        self.history_: History = {"train_loss": []}
        self.ridge_alpha_: float | None = None

    def check_parameters(self) -> None:
        """Raise for a parameter that is out of range. `fit` does this first."""
        check_parameters(self)

    def _dataset(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
        self.check_parameters()
        self.__dict__.pop("rule_base_", None)  # a fit that fails must not leave the last model under new names
        target_names, y = _names_of(y), self._checked_y(y)
        data = self._with_roles(X, y, front_end_of(X) is not None)
        self._selection, self.training_dtype_ = Selection.of(data), data.X.dtype
        data = replace(data, weights=_row_weights(sample_weight, len(y)), target_names=target_names)
        if groups is not None:
            require(np.shape(groups) == (len(y),), "groups must have one entry for each row")
            require("group" not in data.roles.values(), "give groups, or a column the role 'group', not both")
            given = Column(-1, "", "groups", ID, "groups", "group", np.asarray(groups).astype(str))
            data = replace(data, left_out=(*data.left_out, given))
        return replace(data, front_end=front_end_of(X))

    def _with_roles(self, X: Any, y: Array, are_features: bool) -> Dataset:
        """Only columns with names are judged, and not those that a front end has made."""
        table = FrameTable(X)
        roles = {str(name): role for name, role in self.roles.items()} if isinstance(self.roles, Mapping) else {}
        require(table.has_header or not roles, "roles names columns, so X must be a DataFrame with names")
        keeps_all = self.roles == "keep" or not table.has_header or (are_features and not roles)
        if (keeps_all and table.holds_only_numbers) or not len(X):
            X = validate_data(self, dense(X), **AS_NUMBERS)
            check_consistent_length(X, y)
            return matrix_dataset(X, y, self._task, table)
        check_consistent_length(validate_data(self, X, skip_check_array=True), y)
        roles = dict.fromkeys(table.names, "keep") if keeps_all else roles
        return frame_dataset(table, y, self._task, roles)

    def _fit(self, data: Dataset) -> Self:
        trained, notes = train(data, self), data.notes
        self._adopt(trained.rule_base)
        self.roles_, self.validation_ = data.roles, str(trained.scheme)
        if notes:
            more = [f"{len(notes) - _MOST_NOTES:,} more are in roles_"] if notes[_MOST_NOTES:] else []
            warnings.warn(". ".join([*notes[:_MOST_NOTES], *more, f"Holding out {trained.scheme}"]), stacklevel=4)
        return self

    def _checked_rows(self, X: Any, inputs: Inputs) -> Array:
        """New rows, which must have the columns of training."""
        is_named = hasattr(X, "columns")
        has_spare_columns = self._selection.is_used is not None
        if has_spare_columns or inputs.categories or (inputs.unread and not _is_numeric(X)):
            X = as_matrix(self._selection.apply(X), inputs)  # scikit-learn knows only numbers, and no spare columns
        else:
            X = validate_data(self, dense(X), reset=False, **AS_NUMBERS)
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

    # The fitted model.

    def _adopt(self, rule_base: RuleBase) -> Self:
        self.rule_base_ = rule_base
        return self

    def _checked(self, X: Any) -> Array:
        return super()._checked(self._selection.apply(X))

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the permutation importance on the training rows. One that was left out has 0."""
        shares, is_used = super().feature_importances_, self._selection.is_used
        if is_used is None:
            return shares
        of_all = np.zeros(len(is_used))
        of_all[is_used] = shares
        return of_all

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_base_")

    def _fitted_rule_base(self) -> RuleBase:
        check_is_fitted(self)
        return self.rule_base_

    def _raw_rows(self, X: Any) -> Array:
        return self._checked_rows(X, self._fitted_rule_base().inputs)

    def _learn(self, X: Any, y: Any, passes: int | None) -> Self:
        return self._adopt(self.rule_base_.adapted(self._raw_rows(X), y, passes))

    @guarded
    def _values(self, X: Any) -> Array:
        return self._fitted_rule_base().values(self._raw_rows(X))

    def _checkpoint(self) -> Checkpoint:
        require(hasattr(self, "rule_base_"), f"this {type(self).__name__} is not fitted; call fit first")
        return self._checkpoint_of(self.rule_base_)

    def _checkpoint_of(self, rule_base: RuleBase) -> Checkpoint:
        """Of a rule base that `train` has made with this estimator."""
        return Checkpoint(rule_base, self.get_params(), self.history_, self.ridge_alpha_)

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
