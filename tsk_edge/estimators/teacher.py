"""A user's own model as the teacher. It is given rows in the very form in which `fit` was given them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import _num_features, check_is_fitted, has_fit_parameter
from torch import Tensor

from tsk_edge.data.dataset import Dataset
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.estimators.frames import FrameTable, dense, is_frame
from tsk_edge.jobs import Task
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.rows import as_array
from tsk_edge.training.sparse.linear import Fold
from tsk_edge.training.teaching.teacher import Rows, Teacher


def _rows_like(X: Any, places: Array) -> Any:
    """A table of X's kind. `places` says, for each of its cells, which of X's rows it comes from."""
    if not is_frame(X):
        return np.take_along_axis(as_array(dense(X)), places, axis=0)
    columns = (getattr(X[name], "array", X[name]) for name in X.columns)  # pandas' own arrays have no index
    return type(X)({name: column[rows] for name, column, rows in zip(X.columns, columns, places.T, strict=True)})


def _is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _fit_on(model: Any, X: Any, rows: Array, y: Array, weights: Array) -> Any:
    table = _rows_like(X, np.repeat(rows[:, None], _num_features(X), axis=1))
    extras = {"sample_weight": weights} if np.ptp(weights) and has_fit_parameter(model, "sample_weight") else {}
    model.fit(table, y, **extras)
    return model


def probabilities(model: Any, X: Any, labels: Array) -> Array:
    """Rows x labels, from a model that gives either probabilities or labels."""
    given = np.asarray(getattr(model, "predict_proba", getattr(model, "predict", model))(X))
    is_label = given.reshape(len(given), -1)[:, :1] == labels
    if given.size == len(given) and is_label.any(axis=1).all():
        return is_label.astype(float)
    require(
        given.dtype.kind == "f" and 0 <= given.min() <= given.max() <= 1,
        "the teacher gives neither the labels of y nor probabilities",
    )
    given = np.column_stack([1 - given, given]) if given.size == len(given) else given
    its_labels = np.asarray(getattr(model, "classes_", labels))
    is_same = its_labels[:, None] == labels
    require(given.shape[1] == len(its_labels) and is_same.any(axis=1).all(), "the teacher has other classes than y")
    return given @ is_same


def predictions(model: Any, X: Any) -> Array:
    return np.asarray(getattr(model, "predict", model)(X), float)


class OwnTeacher(Teacher):
    """Each fold fits a copy without its held-out rows. The last model is the user's own, if that is fitted."""

    def __init__(
        self,
        rows: Rows,
        folds: Sequence[Fold],
        generator: torch.Generator,
        model: Any,
        data: Dataset,
        ask: Callable[[Any, Any], Array],
        n_jobs: int | None = 1,
    ) -> None:
        """`ask` gives a model's answers to a table, as the search's targets."""
        super().__init__(rows, folds, generator, n_jobs)
        assert isinstance(data.table, FrameTable)
        self.model, self.data, self.X, self.ask = model, data, data.table.X, ask
        self.can_be_held_out = hasattr(model, "fit") and hasattr(model, "get_params") and clone(model) is not model

    def _fitting(self, number: int) -> Task[Any]:
        seen = self.seen[number].numpy()
        return partial(
            _fit_on, clone(self.model), self.X, self.data.places[seen], self.data.y[seen], self.data.weights[seen]
        )

    def _table(self, donors: Array) -> Any:
        data = self.data
        columns = [column.place for column in data.features] or list(range(donors.shape[1]))
        places = np.repeat(donors[:, :1], max(len(data.table.names), len(columns)), axis=1)
        places[:, columns] = donors
        return _rows_like(self.X, data.places[places])

    def _model(self, number: int) -> Any:
        if not self.can_be_held_out or (number == len(self.folds) and _is_fitted(self.model)):
            return self.model
        return self.fitted(type(self.model), number, self._fitting)

    def answers(self, model: int, donors: Tensor) -> Tensor:
        try:
            answers = self.ask(self._model(model), self._table(donors.numpy()))
        except TskEdgeError:
            raise
        except (ValueError, TypeError) as error:
            raise TskEdgeError(f"the teacher fails on these rows: {str(error).splitlines()[0]}") from error
        require(
            answers.shape == (len(donors), self.rows.targets.shape[1]), "the teacher gives other outputs than y has"
        )
        require(np.isfinite(answers).all(), "the teacher gives an answer that is not a number")
        return torch.tensor(answers, dtype=torch.float32)
