"""What all estimators share: the course of a fit, and predictions from the fitted rule base."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tsk_edge import limits
from tsk_edge.checkpoint import Checkpoint, write_checkpoint
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.estimators import allowed
from tsk_edge.estimators.parameters import check_parameters, with_parameters
from tsk_edge.files import PathLike
from tsk_edge.insight.readable import Readable
from tsk_edge.progress import progress_bar
from tsk_edge.rulebase import Card, Classes, Consequents, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.rulebase.values import check_cells
from tsk_edge.training import ridge
from tsk_edge.training.adam import History, fit_adam
from tsk_edge.training.examples import Examples
from tsk_edge.training.losses import Loss
from tsk_edge.training.network import Network, torch_scores
from tsk_edge.training.sets import Sets
from tsk_edge.training.statistics import scores_and_profile
from tsk_edge.training.step import Recipe

WIDE = 1000  # the papers change their settings above this many features
_FLOATS = [np.float64, np.float32]


@with_parameters
class TSKEstimator(Readable, BaseEstimator, ABC):
    family: ClassVar[str]  # its key in the registry

    n_mfs: int = 3
    """Fuzzy sets on each feature, and so the rules of the model or, in MHTSK, of a head."""
    epochs: int = 300
    """Passes over the training rows."""
    learning_rate: float | str = "auto"
    """Adam's step size. "auto" is 0.01 up to 1,000 features, and 0.001 above."""
    batch_size: int | str | None = "auto"
    """Rows in a step. "auto" is the size in the family's paper, and None is all rows."""
    shuffle: bool = True
    """Shuffle the rows in each epoch."""
    patience: int | None = 20
    """With validation data, stop after this many epochs without progress. None never stops early."""
    weight_decay: float = 0.0
    """On the consequents' weights, decoupled as in AdamW."""
    ur_weight: float = 0.0
    """How hard to push the rules' mean firing towards an even share."""
    consequents: str = "adam"
    """How they are fitted: by "adam", by "ridge" least squares, or "auto" for ridge unless the system is large."""
    ridge_alpha: float | str = "auto"
    """The ridge penalty. "auto" picks it by leave-one-out error."""
    device: str = "cpu"
    """Where torch trains. Predictions run on the CPU, in float64."""
    random_state: int | np.random.RandomState | None = None
    """One seed gives one model, on a given machine and thread count."""
    verbose: bool = False
    """Show a progress bar, on a terminal."""

    _allowed: ClassVar[allowed.Table] = {
        "n_mfs": [allowed.whole(1)],
        "epochs": [allowed.whole(1)],
        "learning_rate": [allowed.POSITIVE, allowed.AUTO],
        "batch_size": [allowed.whole(1), allowed.AUTO, allowed.NONE],
        "shuffle": [allowed.FLAG],
        "patience": [allowed.whole(1), allowed.NONE],
        "weight_decay": [allowed.NOT_NEGATIVE],
        "ur_weight": [allowed.NOT_NEGATIVE],
        "consequents": [allowed.one_of("adam", "ridge", "auto")],
        "ridge_alpha": [allowed.POSITIVE, allowed.AUTO],
        "random_state": [allowed.whole(0), allowed.NONE, allowed.instance("a RandomState", np.random.RandomState)],
    }

    # What a family says.

    @abstractmethod
    def _start_sets(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> Sets:
        """The membership, the aggregation, the sets before training, and how training may move them."""

    def _start_consequents(self, sets: Sets, n_outputs: int, rng: np.random.Generator) -> Consequents:
        return Consequents.zeros(sets.start.features, sets.start.n_rules, n_outputs)

    def _auto_batch_size(self, n_rows: int) -> int:
        return n_rows if n_rows < 500 else math.ceil(n_rows / 10)

    # What a task says.

    @abstractmethod
    def _start_outputs(self, y: Array, row_weights: Array) -> tuple[Outputs, Array]:
        """The outputs before training, and the rows' final weights."""

    @abstractmethod
    def _targets(self, outputs: Any, y: Array) -> Array:
        """The scores to aim for, rows x outputs."""

    @abstractmethod
    def _loss(self) -> Loss: ...

    def _validation_weights(self, y_val: Array, y: Array) -> Array:
        return np.ones(len(y_val))

    def _finish_outputs(self, outputs: Any, scores: Array, train: Examples) -> Outputs:
        return outputs

    # The course of a fit.

    def check_parameters(self) -> None:
        """Raise for a parameter that is out of range. `fit` does this first."""
        check_parameters(type(self), self.get_params())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Fit on raw units: the scaling is part of the model.

        Parameters
        ----------
        X : array or DataFrame, rows x features
            Numbers. A DataFrame's column names are kept.
        y : array
            Each row's label or target value.
        sample_weight : array, optional
            Each row's weight, from 0.
        X_val, y_val : like X and y, optional
            Validation data. It stops training after `patience` epochs without progress, and restores the best epoch.
        """
        self.check_parameters()
        require((X_val is None) == (y_val is None), "give both X_val and y_val, or neither")
        self.__dict__.pop("rule_base_", None)  # a fit that fails must not leave the last model under new names
        X, y = validate_data(self, X, y, dtype=_FLOATS, y_numeric=is_regressor(self))
        self.training_dtype_ = X.dtype
        limits.enforce(X.shape[1], limits.FEATURES, "features")
        outputs, row_weights = self._start_outputs(y, _row_weights(sample_weight, len(y)))
        require(row_weights.any(), "every row has a weight of zero")
        if not row_weights.all():
            X, y, row_weights = X[row_weights > 0], y[row_weights > 0], row_weights[row_weights > 0]
        names = getattr(self, "feature_names_in_", None)
        inputs = Inputs.fit(X, None if names is None else tuple(map(str, names)))

        train, validation = self._examples(inputs, outputs, X, y, row_weights), None
        if X_val is not None:
            X_val, y_val = validate_data(self, X_val, y_val, reset=False, dtype=_FLOATS, y_numeric=is_regressor(self))
            validation = self._examples(inputs, outputs, X_val, y_val, self._validation_weights(y_val, y))
        seed = self.random_state
        rng = np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)
        sets = self._start_sets(train.z.numpy(force=True), y, outputs.size, rng)
        network = self._train(sets, train, validation, rng)
        scores, profile = scores_and_profile(network, train.z)
        outputs = self._finish_outputs(outputs, scores, train)
        antecedents = network.sets.antecedents()
        return self._adopt(RuleBase(inputs, antecedents, network.consequents(), outputs, Card(self.family), profile))

    def _examples(self, inputs: Inputs, outputs: Outputs, X: Array, y: Array, row_weights: Array) -> Examples:
        z = np.empty((len(X), inputs.n_features), np.float32)
        for rows in row_chunks(*z.shape):
            z[rows] = inputs.transform(X[rows])
        parts = z, self._targets(outputs, y), row_weights[:, None] / row_weights.mean()
        device = _device(self.device)
        return Examples(*(torch.as_tensor(part, dtype=torch.float32, device=device) for part in parts))

    def _start_network(self, sets: Sets, train: Examples, rng: np.random.Generator) -> Network:
        consequents = self._start_consequents(sets, train.targets.shape[1], rng)
        return Network(sets, consequents).to(train.z.device, torch.float32)

    def _train(self, sets: Sets, train: Examples, validation: Examples | None, rng: np.random.Generator) -> Network:
        network = self._start_network(sets, train, rng)
        size = ridge.system_size(network, len(train.z))
        by_ridge = self.consequents == "ridge" or (self.consequents == "auto" and size <= ridge.MAX_SYSTEM // 2)
        if by_ridge:
            limits.enforce(size, ridge.MAX_SYSTEM, "rows and weights for consequents='ridge' (use 'adam')")
        self.history_: History = {"train_loss": []}
        self.ridge_alpha_: float | None = None
        if sets.trainable or not by_ridge:
            recipe = self._recipe(*train.z.shape)
            with progress_bar("Training", recipe.epochs, self.verbose) as after_epoch:
                self.history_ = fit_adam(network, train, validation, recipe, rng, after_epoch)
        if by_ridge:
            self.ridge_alpha_ = ridge.solve_consequents(network, train, self.ridge_alpha)
        return network

    def _recipe(self, n_rows: int, n_features: int) -> Recipe:
        learning_rate, batch_size = self.learning_rate, self.batch_size
        if learning_rate == "auto":
            learning_rate = 0.01 if n_features <= WIDE else 0.001
        if batch_size == "auto":
            batch_size = self._auto_batch_size(n_rows)
        return Recipe(
            loss=self._loss(),
            epochs=int(self.epochs),
            learning_rate=float(learning_rate),
            batch_size=n_rows if batch_size is None else int(batch_size),
            shuffle=self.shuffle,
            patience=self.patience,
            weight_decay=float(self.weight_decay),
            ur_weight=float(self.ur_weight),
        )

    # The fitted model.

    def _adopt(self, rule_base: RuleBase) -> Self:
        """Become the fitted estimator of this rule base."""
        self.rule_base_ = rule_base
        self.n_features_in_ = rule_base.inputs.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if rule_base.inputs.names is not None:
            self.feature_names_in_ = np.array(rule_base.inputs.names, dtype=object)
        if isinstance(rule_base.outputs, Classes):
            self.classes_ = rule_base.outputs.labels
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_base_")

    def _fitted_rule_base(self) -> RuleBase:
        check_is_fitted(self)
        return self.rule_base_

    def _scores(self, X: Any) -> Array:
        rule_base = self._fitted_rule_base()
        if rule_base.inputs.categories:  # scikit-learn's validation knows only numbers
            X = as_matrix(X, rule_base.inputs)
        else:
            X = validate_data(self, X, reset=False, dtype=_FLOATS, ensure_all_finite=False)
        check_cells(X, rule_base.inputs)
        return torch_scores(rule_base, X)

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

    def with_inputs(self, inputs: Inputs) -> Self:
        """A fitted copy that reaches the same scaled features through `inputs`, from other columns."""
        checkpoint = self._checkpoint()
        return self.from_checkpoint(replace(checkpoint, rule_base=replace(checkpoint.rule_base, inputs=inputs)))

    def save(self, path: PathLike) -> None:
        """Write a checkpoint to `path`, for `tsk_edge.load` and `tsk-edge export`."""
        write_checkpoint(self._checkpoint(), path)


def _row_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    require(weights.shape == (n_rows,), f"sample_weight has shape {weights.shape}, expected ({n_rows},)")
    require((weights >= 0).all() and weights.any(), "sample_weight must not be negative, nor all zero")
    return weights


def _device(name: Any) -> torch.device:
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
        return probe.device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise TskEdgeError(f"device {name!r} cannot be used: {str(error).splitlines()[0]}") from None
