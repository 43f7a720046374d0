"""What all four estimators share: the course of a fit, and predictions from the fitted rule base."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tsk_edge import limits
from tsk_edge.checkpoint import Checkpoint, write_checkpoint
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.estimators.parameters import check_parameters
from tsk_edge.files import PathLike
from tsk_edge.insight.readable import Readable
from tsk_edge.progress import progress_bar
from tsk_edge.rulebase import Classes, Inputs, RuleBase, Target
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.rulebase.values import check_cells
from tsk_edge.training import ridge
from tsk_edge.training.descent import Examples, History, Schedule, descend
from tsk_edge.training.network import Network, Rules, survey, torch_scores

WIDE = 1000  # both papers change their settings above this many features
_FLOATS = [np.float64, np.float32]


@dataclass(eq=False, repr=False, kw_only=True)
class TSKEstimator(Readable, BaseEstimator, ABC):
    n_mfs: int = 3
    epochs: int = 300
    learning_rate: float | str = "auto"
    batch_size: int | str | None = "auto"
    shuffle: bool = True
    patience: int | None = 20
    weight_decay: float = 0.0
    ur_weight: float = 0.0
    consequents: str = "adam"
    ridge_alpha: float | str = "auto"
    device: str = "cpu"
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False

    @abstractmethod
    def _start_rules(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> Rules:
        """The family's antecedents before training."""

    @abstractmethod
    def _start_output(self, y: Array, weights: Array) -> tuple[Classes | Target, Array]:
        """The task's output transform, and the rows' final weights."""

    @abstractmethod
    def _targets(self, output: Any, y: Array) -> Array:
        """The scores to aim for, rows x outputs."""

    def _finish_output(self, output: Any, scores: Array, train: Examples) -> Classes | Target:
        return output

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Fit on raw units. Validation data stops training early and restores the best epoch's weights."""
        check_parameters(self.get_params())
        require((X_val is None) == (y_val is None), "give both X_val and y_val, or neither")
        self.__dict__.pop("rule_base_", None)  # a fit that fails must not leave the last model under new names
        X, y = validate_data(self, X, y, dtype=_FLOATS, y_numeric=is_regressor(self))
        self.training_dtype_ = X.dtype
        limits.enforce(X.shape[1], limits.FEATURES, "features")
        output, weights = self._start_output(y, _row_weights(sample_weight, len(y)))
        require(weights.any(), "every row has a weight of zero")
        if not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        names = getattr(self, "feature_names_in_", None)
        inputs = Inputs.fit(X, None if names is None else tuple(map(str, names)))
        device = _device(self.device)

        def examples(X: Array, y: Array, weights: Array) -> Examples:
            z = np.empty(X.shape, np.float32)
            for rows in row_chunks(*X.shape):
                z[rows] = inputs.transform(X[rows])
            parts = z, self._targets(output, y), weights[:, None] / weights.mean()
            return Examples(*(torch.as_tensor(part, dtype=torch.float32, device=device) for part in parts))

        train, validation = examples(X, y, weights), None
        if X_val is not None:
            X_val, y_val = validate_data(self, X_val, y_val, reset=False, dtype=_FLOATS, y_numeric=is_regressor(self))
            validation = examples(X_val, y_val, self._validation_weights(y_val, y))
        seed = self.random_state
        rng = np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)
        rules = self._start_rules(train.z.numpy(force=True), y, output.size, rng)
        network = self._train(Network(rules, output.size).to(device, torch.float32), train, validation, rng)
        scores, profile = survey(network, train.z)
        consequents = network.weights.numpy(force=True), network.biases.numpy(force=True)
        output = self._finish_output(output, scores, train)
        return self._adopt(RuleBase(inputs, network.rules.describe(), *consequents, output, profile))

    def _validation_weights(self, y_val: Array, y: Array) -> Array:
        return np.ones(len(y_val))

    def _train(
        self, network: Network, train: Examples, validation: Examples | None, rng: np.random.Generator
    ) -> Network:
        size = ridge.system_size(network, len(train.z))
        by_ridge = self.consequents == "ridge" or (self.consequents == "auto" and size <= ridge.MAX_SYSTEM // 2)
        if by_ridge:
            limits.enforce(size, ridge.MAX_SYSTEM, "rows and weights for consequents='ridge' (use 'adam')")
        self.history_: History = {"train_loss": []}
        self.ridge_alpha_: float | None = None
        if network.rules.trainable or not by_ridge:
            with progress_bar("Training", int(self.epochs), self.verbose) as after_epoch:
                self.history_ = descend(network, train, validation, self._schedule(*train.z.shape), rng, after_epoch)
        if by_ridge:
            alpha = None if self.ridge_alpha == "auto" else float(self.ridge_alpha)
            self.ridge_alpha_ = ridge.solve_consequents(network, train, alpha)
        return network

    def _schedule(self, n_rows: int, n_features: int) -> Schedule:
        rate = (0.01 if n_features <= WIDE else 0.001) if self.learning_rate == "auto" else self.learning_rate
        batch = (n_rows if n_rows < 500 else -(-n_rows // 10)) if self.batch_size == "auto" else self.batch_size
        return Schedule(
            epochs=int(self.epochs),
            learning_rate=float(rate),
            batch_size=int(batch or n_rows),
            shuffle=self.shuffle,
            patience=self.patience,
            weight_decay=float(self.weight_decay),
            ur_weight=float(self.ur_weight),
        )

    def _adopt(self, model: RuleBase) -> Self:
        """Become the fitted estimator of this rule base."""
        self.rule_base_ = model
        self.n_features_in_ = model.inputs.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if model.inputs.names is not None:
            self.feature_names_in_ = np.array(model.inputs.names, dtype=object)
        if isinstance(model.output, Classes):
            self.classes_ = model.output.labels
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_base_")

    def _fitted_rule_base(self) -> RuleBase:
        check_is_fitted(self)
        return self.rule_base_

    def _rows(self, X: Any) -> Array:
        inputs = self._fitted_rule_base().inputs
        if inputs.categories:  # scikit-learn's validation knows only numbers
            X = as_matrix(X, inputs)
        else:
            X = validate_data(self, X, reset=False, dtype=_FLOATS, ensure_all_finite=False)
        check_cells(X, inputs)
        return X

    def _scores(self, X: Any) -> Array:
        return torch_scores(self._fitted_rule_base(), self._rows(X))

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
