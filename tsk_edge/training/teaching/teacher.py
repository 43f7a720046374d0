"""What the search asks of a teacher."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tsk_edge.jobs import Task, run_all
from tsk_edge.training.sparse.linear import Fold
from tsk_edge.training.teaching.made_up import make_up

_MADE_UP_FOR_EACH, _MOST_MADE_UP, _MOST_CELLS = 40, 12_000, 4_000_000


class Rows(NamedTuple):
    """The real ones."""

    z: Tensor  # scaled features
    sources: Tensor  # each feature's column
    targets: Tensor  # rows x equations: one-hot, 0 or 1 for two classes, or standardised values
    classify: bool
    weights: Tensor

    def weights_of(self, chosen: Tensor) -> Tensor:
        """For all rows, with 0 for the others."""
        return torch.zeros_like(self.weights).index_put((chosen,), self.weights[chosen])

    def as_donors(self, rows: Tensor) -> Tensor:
        """A real row takes each cell from itself."""
        return rows[:, None].expand(-1, int(self.sources.max()) + 1)

    def made_of(self, donors: Tensor) -> Tensor:
        return self.z.gather(0, donors[:, self.sources])


class Lesson(NamedTuple):
    z: Tensor
    targets: Tensor


class Teacher(ABC):
    """It has a model for each fold, which has seen only that fold's training rows, and a last one for all rows."""

    is_optional = False  # whether validation may go without it
    can_be_held_out = True  # or else all its models are one, which may have seen any row

    def __init__(self, rows: Rows, folds: Sequence[Fold], generator: torch.Generator, n_jobs: int | None = 1) -> None:
        self.rows, self.folds, self.generator, self.n_jobs = rows, folds, generator, n_jobs
        self.seen = [*(fold.train for fold in folds), torch.arange(len(rows.z))]
        self._lessons: dict[int, Lesson] = {}
        self._fitted: dict[tuple[type, int], Any] = {}

    def fitted(self, kind: type, model: int, fitting: Callable[[int], Task[Any]]) -> Any:
        """An estimator of this kind, by the task that `fitting` gives. The folds' are all needed if one is."""
        if (kind, model) not in self._fitted:
            models = range(len(self.folds)) if model < len(self.folds) else [model]
            estimators = run_all(list(map(fitting, models)), self.n_jobs, self.rows.z.nbytes)
            self._fitted |= {(kind, each): estimator for each, estimator in zip(models, estimators, strict=True)}
        return self._fitted[kind, model]

    @abstractmethod
    def answers(self, model: int, donors: Tensor) -> Tensor:
        """Like the targets, for rows as made_up.py has them."""

    def second_opinion(self, model: int, rows: Tensor) -> Tensor:
        """Answers to real rows that show, at little cost, whether it has anything to teach."""
        return self.answers(model, self.rows.as_donors(rows))

    def held_out_answers(self) -> Tensor:
        return torch.cat([self.answers(model, self.rows.as_donors(fold.test)) for model, fold in enumerate(self.folds)])

    def lesson(self, model: int) -> Lesson:
        """Rows that are made of those which the model has seen, with its answers."""
        if model not in self._lessons:
            rows, seen = self.rows, self.seen[model]
            n_rows = min(_MADE_UP_FOR_EACH * len(seen), _MOST_MADE_UP, _MOST_CELLS // rows.z.shape[1])
            n_rows = n_rows // 2 if model < len(self.folds) else n_rows  # a fold's student is only fitted roughly
            donors = seen[make_up(rows.z[seen], rows.sources, rows.weights[seen], n_rows, self.generator)]
            self._lessons[model] = Lesson(rows.made_of(donors), self.answers(model, donors))
        return self._lessons[model]
