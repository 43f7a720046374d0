"""How the published families are fitted: from a start of their own, by descent and, where asked, least squares."""

import copy
import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import assert_all_finite, check_consistent_length, column_or_1d
from typing_extensions import Self

from tsk_edge import limits
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.folds import FOLDS, Split, enough_folds
from tsk_edge.data.relations import duplicate_groups
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.estimators.base import TSKEstimator, scaled_rows
from tsk_edge.estimators.frames import FrameTable, matrix_dataset, without_rows_of_table
from tsk_edge.estimators.parameters import (
    AUTO,
    FLAG,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    one_of,
    parameter,
    whole,
    with_parameters,
)
from tsk_edge.estimators.same_units import check_same_units
from tsk_edge.estimators.tasks import Classifier, Regressor
from tsk_edge.estimators.trust import covering_its_own_errors, validated
from tsk_edge.formulas.links import Softmax
from tsk_edge.guards import guarded
from tsk_edge.jobs import started
from tsk_edge.progress import progress_bar
from tsk_edge.rulebase import Card, Classes, Consequents, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.values import check_cells
from tsk_edge.training import ridge
from tsk_edge.training.calibration import calibrate
from tsk_edge.training.examples import Examples
from tsk_edge.training.loop import train_network
from tsk_edge.training.network import Network, StandardisedNetwork, scores_and_profile, torch_values
from tsk_edge.training.sets import Sets
from tsk_edge.training.step import LOSSES, Loss, Recipe, half_summed_squares, squared_error

WIDE = 1000  # the papers change their settings above this many features
_RARE_SHARE, _FEWEST_EVENTS = 0.15, 20
_FEWEST_FOR_INTERVALS, _ENOUGH_ERRORS, _MOST_INTERVAL_FOLDS = 15, 500, 3
_LARGEST_BATCH = 1024  # beyond, a step would take more memory and find much the same gradient


@with_parameters
class PublishedEstimator(TSKEstimator):
    epochs: int = parameter(300, "Passes over the training rows.", whole(1))
    learning_rate: float | str = parameter(
        "auto", """Adam's step size. "auto" is 0.01 up to 1,000 features, and 0.001 above.""", POSITIVE, AUTO
    )
    batch_size: int | str | None = parameter(
        "auto",
        """Rows in a step. "auto" is the size in the family's paper, and None is all rows.""",
        whole(1),
        AUTO,
        NONE,
    )
    shuffle: bool = parameter(True, "Shuffle the rows in each epoch.", FLAG)
    patience: int | None = parameter(
        20,
        "With validation data, stop after this many epochs without progress. None never stops early.",
        whole(1),
        NONE,
    )
    weight_decay: float = parameter(0.0, "On the consequents' weights, decoupled as in AdamW.", NOT_NEGATIVE)
    ur_weight: float = parameter(0.0, "How hard to push the rules' mean firing towards an even share.", NOT_NEGATIVE)
    consequents: str = parameter(
        "adam",
        'How they are fitted: by "adam", by "ridge" least squares, or "auto" for ridge unless the system is large.',
        one_of("adam", "ridge", "auto"),
    )
    ridge_alpha: float | str = parameter(
        "auto", 'The ridge penalty. "auto" picks it by leave-one-out error.', POSITIVE, AUTO
    )
    device: str = parameter(
        "cpu", "Where torch trains. It needs float64, and only the CPU is tested. Predictions run on the CPU."
    )

    # What a family says.

    @abstractmethod
    def _trained_network(
        self, train: Examples, y: Array, validation: Examples | None, rng: np.random.Generator
    ) -> Network:
        """It finds sets to start from, and gives them to `_train`."""

    def _fewest_rows(self) -> int:
        """That a fit needs."""
        return 2

    def _start_consequents(self, sets: Sets, n_outputs: int, rng: np.random.Generator) -> Consequents:
        return Consequents.zeros(sets.start.features, sets.start.n_rules, n_outputs)

    def _auto_learning_rate(self, n_features: int) -> float:
        return 0.01 if n_features <= WIDE else 0.001

    def _auto_batch_size(self, n_rows: int) -> int:
        return n_rows if n_rows < 500 else math.ceil(n_rows / 10)

    # What a task says.

    @abstractmethod
    def _loss(self) -> Loss: ...

    def _validation_weights(self, y_val: Array, data: Dataset) -> Array:
        return np.ones(len(y_val))

    def _calibrated(self, rule_base: RuleBase, scores: Array, train: Examples) -> RuleBase:
        return rule_base

    # The course of a fit.

    @guarded
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Fit on raw units: the scaling is part of the model.

        Parameters
        ----------
        X : array or DataFrame, rows x features
            A DataFrame's names are kept, and its columns get roles as in `tsk-edge train`; see `roles`.
        y : array
            Each row's label or target value.
        sample_weight : array, optional
            Each row's weight, from 0.
        groups : array, optional
            Each row's subject, batch or the like. What is calibrated on held-out rows never splits one.
        X_val, y_val : like X and y, optional
            Validation data. It stops training after `patience` epochs without progress, and restores the best epoch.
        """
        require((X_val is None) == (y_val is None), "give both X_val and y_val, or neither")
        data = self._dataset(X, y, sample_weight, groups)
        return self._fit(data if X_val is None else replace(data, validation=self._validation(X_val, y_val, data)))

    def _validation(self, X_val: Any, y_val: Any, data: Dataset) -> Dataset:
        inputs = data.inputs(impute=self.impute is not None)
        check_cells(data.X, inputs)
        X, y = self._checked_rows(X_val, inputs), column_or_1d(y_val) if data.y.ndim == 1 else np.asarray(y_val)
        check_consistent_length(X, y)
        assert_all_finite(self._task.amounts(y), input_name="y_val")
        check_same_units(inputs.features(data.X), inputs.features(X))
        rows = matrix_dataset(X, y, self._task, FrameTable(X))
        return replace(rows, weights=self._validation_weights(y, data))

    def _fit_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        return self._fit_network(data, outputs, self._generator())

    def _measured_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        rule_base = self._fit_rules(data, outputs)
        if data.validation is None:
            return rule_base
        X, y = data.validation.X, data.validation.y
        method = "the validation rows that stopped training"
        return validated(rule_base, method, [y], torch_values(rule_base, X), are_periods=False)

    def _fit_network(self, data: Dataset, outputs: Outputs, rng: np.random.Generator) -> RuleBase:
        inputs = Inputs.fit(data.X)
        train = self._examples(inputs, outputs, data)
        validation = None if data.validation is None else self._examples(inputs, outputs, data.validation)
        network = self._trained_network(train, data.y, validation, rng)
        scores, profile = scores_and_profile(network, train.z)
        antecedents, card = network.sets.antecedents(), Card(self.family, len(data.X))
        rule_base = RuleBase(inputs, antecedents, network.consequents(), outputs, card, profile)
        return self._calibrated(rule_base, scores, train)

    def _examples(self, inputs: Inputs, outputs: Outputs, data: Dataset) -> Examples:
        parts = scaled_rows(inputs, data.X), self._targets(outputs, data.y), data.weights[:, None] / data.weights.mean()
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
        if by_ridge and self.ridge_alpha == "auto":  # leaving one row out must not leave its copies in
            train = train.merged(torch.from_numpy(duplicate_groups(train.z.numpy(force=True))).to(train.z.device))
        if sets.trainable or not by_ridge:
            recipe = self._recipe(*train.z.shape)
            with progress_bar("Training", recipe.epochs, self.verbose) as after_epoch:
                self.history_ = train_network(network, train, validation, recipe, rng, after_epoch)
        network = network.folded()
        if by_ridge:
            self.ridge_alpha_ = ridge.solve_consequents(network, train, self.ridge_alpha)
        return network

    def _recipe(self, n_rows: int, n_features: int) -> Recipe:
        learning_rate, batch_size = self.learning_rate, self.batch_size
        if learning_rate == "auto":
            learning_rate = self._auto_learning_rate(n_features)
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


@with_parameters
class PublishedClassifier(Classifier, PublishedEstimator):
    loss: str = parameter(
        "squared_error",
        'What Adam minimises: "squared_error" against one-hot targets, or "cross_entropy".',
        one_of(*LOSSES),
    )
    protect_rare_events: bool = parameter(
        True,
        "Where one class has over 85% of the rows, train on cross-entropy, for as long as held-out rows gain.",
        FLAG,
    )

    def _fit_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        """A few events among many rows say little to the squared error, and long training learns them by heart."""
        _, classes, counts = np.unique(data.y, return_inverse=True, return_counts=True)
        weights = np.bincount(classes, data.weights)
        is_rare = weights.max() > (1 - _RARE_SHARE) * weights.sum() and len(data.y) - counts.max() >= _FEWEST_EVENTS
        needs_care = self.protect_rare_events and is_rare and data.validation is None
        folds = data.folds(np.random.default_rng(0), 3) if needs_care else []
        is_event = classes != counts.argmax()
        folds = [fold for fold in folds if all(is_event[rows].any() for rows in fold)]  # events may come in bursts
        if not folds:
            return super()._fit_rules(data, outputs)
        (train, test), careful = folds[-1], copy.copy(self).set_params(loss="cross_entropy")
        careful._fit_network(replace(data.fold(train), validation=data.take(test)), outputs, np.random.default_rng(0))
        if "val_loss" in careful.history_:  # ridge on fixed sets has no epochs
            careful.set_params(epochs=int(np.argmin(careful.history_["val_loss"])) + 1)
        rule_base = careful._fit_network(data, outputs, self._generator())
        self.history_, self.ridge_alpha_ = careful.history_, careful.ridge_alpha_
        return rule_base

    def _loss(self) -> Loss:
        return LOSSES[self.loss]

    def _validation_weights(self, y_val: Array, data: Dataset) -> Array:
        return self._class_weights(data.y, data.weights, y_val)

    def _calibrated(self, rule_base: RuleBase, scores: Array, train: Examples) -> RuleBase:
        classes, row_weights = train.targets.argmax(dim=1).numpy(force=True), train.row_weights[:, 0].numpy(force=True)
        distinct_share = (duplicate_groups(train.z.numpy(force=True)).max() + 1) / len(
            classes
        )  # copies are no new evidence
        temperature, shifts = calibrate(scores, classes, row_weights * distinct_share)
        assert isinstance(rule_base.outputs, Classes)
        # The rules' shares add up to 1, so a shift of every rule's bias is one of the score.
        consequents = replace(rule_base.consequents, biases=rule_base.consequents.biases + shifts)
        return replace(
            rule_base, consequents=consequents, outputs=replace(rule_base.outputs, link=Softmax(temperature))
        )


@with_parameters
class PublishedRegressor(Regressor, PublishedEstimator):
    intervals: bool = parameter(
        True, "Fit up to three more models on folds, whose errors give `predict_interval` its widths.", FLAG
    )

    def _measured_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        has_rows_to_spare = len(data.y) >= max(_FEWEST_FOR_INTERVALS, 3 * self._fewest_rows())
        if data.validation is not None or not (self.intervals and has_rows_to_spare):
            return super()._measured_rules(data, outputs)
        rng = np.random.default_rng(0)
        folds = data.folds(rng)[-_MOST_INTERVAL_FOLDS:]
        if not (folds := folds if data.scheme.rows_are_related else enough_folds(folds, _ENOUGH_ERRORS)):
            return self._fit_rules(data, outputs)
        # The folds draw from one generator in turn, so they are one task, which runs beside the fit on all rows.
        quiet = copy.copy(self).set_params(verbose=False)
        on_folds = partial(quiet._held_out_values, without_rows_of_table(data), outputs, folds, rng)
        with started([on_folds], self.n_jobs, data.X.nbytes) as results:
            rule_base, [values] = self._fit_rules(data, outputs), results
        method, y = f"part of {data.scheme.method(FOLDS, data.y, data.task)}", [data.y[test] for _, test in folds]
        rule_base = validated(rule_base, method, y, values, data.scheme.kind == "periods")
        return covering_its_own_errors(rule_base, data.X, data.y)

    def _held_out_values(self, data: Dataset, outputs: Outputs, folds: list[Split], rng: np.random.Generator) -> Array:
        return np.concatenate(
            [torch_values(self._fit_network(data.fold(train), outputs, rng), data.X[test]) for train, test in folds]
        )

    def _loss(self) -> Loss:
        return squared_error


def _device(name: Any) -> torch.device:
    try:
        probe = torch.zeros(1, dtype=torch.float64, device=name)  # the solvers need it, and Apple's mps has none
        probe.item()
        return probe.device
    except (RuntimeError, AssertionError, TypeError, ValueError, ImportError) as error:
        raise TskEdgeError(f"device {quote(name)} cannot be used: {str(error).splitlines()[0][:100]}") from None


def full_batch_descent(epochs: int, rate: float, n_rows: int) -> Recipe:
    return Recipe(half_summed_squares, epochs, rate, batch_size=n_rows, optimiser=torch.optim.SGD)


@with_parameters
class DescentEstimator(PublishedEstimator):
    """For the families whose papers train by plain gradient descent, on all rows at once."""

    learning_rate: float | str = parameter(
        "auto", 'The step size. "auto" is 1 / (D + 1) for D features, which cannot diverge, and at most 0.1.'
    )
    batch_size: int | str | None = parameter(
        "auto", 'Rows in a step. "auto" is all of them up to 1,024, and None is all rows.'
    )

    def _auto_learning_rate(self, n_features: int) -> float:
        return min(0.1, 1 / (n_features + 1))

    def _auto_batch_size(self, n_rows: int) -> int:
        return math.ceil(n_rows / math.ceil(n_rows / _LARGEST_BATCH))  # even ones, as a tiny last batch could diverge

    def _start_network(self, sets: Sets, train: Examples, rng: np.random.Generator) -> Network:
        return StandardisedNetwork(sets, train)

    def _recipe(self, n_rows: int, n_features: int) -> Recipe:
        recipe = super()._recipe(n_rows, n_features)
        loss = half_summed_squares if recipe.loss is squared_error else recipe.loss
        return replace(recipe, loss=loss, optimiser=torch.optim.SGD)
