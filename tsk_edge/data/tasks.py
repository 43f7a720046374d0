"""What a model is asked to do, as far as that matters before there is one. A model's own part is in its outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tsk_edge.data.faults import FAULT as FAULT
from tsk_edge.data.faults import kinds_of
from tsk_edge.data.table import Note
from tsk_edge.errors import listing, require
from tsk_edge.rulebase import Classes
from tsk_edge.rulebase.arrays import Array

if TYPE_CHECKING:
    from tsk_edge.data.targets import TargetColumn


class Task(ABC):
    name: ClassVar[str]  # as in the registry, and in a rule base's outputs
    fold_figure: ClassVar[str]  # the figure of quality that is given for each fold
    is_supervised: ClassVar[bool] = True

    # What y says about each row. Folds, outliers and roles go by these alone.

    def labels(self, y: Array) -> Array | None:
        """None where the task has none."""
        return None

    def classes(self, y: Array) -> Array:
        """Numbers from 0. Without labels, all rows are of one class."""
        labels = self.labels(y)
        return np.zeros(len(y), int) if labels is None else np.unique(labels, return_inverse=True)[1]

    def amounts(self, y: Array) -> Array:
        """Rows x the targets that are quantities, which may be none."""
        return np.empty((len(y), 0))

    def can_learn(self, y: Array) -> bool:
        return True

    # From a table's cells.

    @abstractmethod
    def read(self, targets: Sequence["TargetColumn"], note: Note) -> tuple[Array, Array]:
        """y for the rows that have every target, and a mask of those rows."""

    def read_truth(self, targets: Sequence["TargetColumn"], outputs: Any, note: Note) -> tuple[Array, Array]:
        """As `read`, but in the form of the outputs' `truth_of`."""
        return self.read(targets, note)

    # Judging answers, which are rows x outputs.

    @abstractmethod
    def guess(self, y: Array) -> Array:
        """The best constant answer."""

    def aligned(self, answers: Array, seen: Array, y: Array) -> Array:
        """The answers of a model that was fitted on the targets `seen`, in the outputs of one fitted on all of y."""
        return answers

    @abstractmethod
    def decisions(self, answers: Array) -> Array:
        """In the form of the truth."""

    def gains(self, outputs: Any, truth: Array, answers: Array, guesses: Array) -> list[Array]:
        """By how much each row's answer is better than the guess, in each way that counts."""
        return [(outputs.squared_errors(truth, guesses) - outputs.squared_errors(truth, answers)).sum(axis=1)]


class Classification(Task):
    name, fold_figure = "classification", "accuracy"

    def labels(self, y: Array) -> Array:
        return y

    def can_learn(self, y: Array) -> bool:
        return bool((y != y[0]).any())

    def read(self, targets: Sequence["TargetColumn"], note: Note) -> tuple[Array, Array]:
        [target] = targets
        return target.labels(note), target.present

    def read_truth(self, targets: Sequence["TargetColumn"], outputs: Classes, note: Note) -> tuple[Array, Array]:
        [target] = targets
        truth = target.class_indices(outputs.labels)
        if unknown := sorted({cell for cell, index in zip(target.cells, truth, strict=True) if index < 0}):
            classes, n_unknown = listing(outputs.classes), (truth < 0).sum()
            require(truth.max() >= 0, f"the target holds {listing(unknown)}, and the model's classes are {classes}")
            note(f"Warning: the model has no class {listing(unknown)}; those {n_unknown:,} rows count as wrong")
        return truth, target.present

    def guess(self, y: Array) -> Array:
        return np.unique(y, return_counts=True)[1] / len(y)

    def aligned(self, answers: Array, seen: Array, y: Array) -> Array:
        return answers @ (np.unique(seen)[:, None] == np.unique(y))  # a fold may lack a rare class

    def decisions(self, answers: Array) -> Array:
        return answers.argmax(axis=1)

    def gains(self, outputs: Classes, truth: Array, answers: Array, guesses: Array) -> list[Array]:
        """A model with class weights has poor probabilities, and may still be of use for its balanced accuracy."""
        counts = np.bincount(truth)
        balanced = ((outputs.choose(answers) == truth) - 1 / np.count_nonzero(counts)) / counts[truth]
        return [*super().gains(outputs, truth, answers, guesses), balanced]


class Regression(Task):
    name, fold_figure = "regression", "rmse"  # one fold's R2 would go by that fold's own variance

    def amounts(self, y: Array) -> Array:
        return y.astype(np.float64).reshape(len(y), -1)

    def read(self, targets: Sequence["TargetColumn"], note: Note) -> tuple[Array, Array]:
        present = np.logical_and.reduce([target.present for target in targets])
        require(present.any(), f"{targets[0].table.source} has no row with all of the targets")
        columns = [target.values()[present[target.present]] for target in targets]
        return columns[0] if len(columns) == 1 else np.column_stack(columns), present

    def guess(self, y: Array) -> Array:
        return y.mean(axis=0)

    def decisions(self, answers: Array) -> Array:
        return answers[:, 0]


@dataclass(frozen=True)
class AnomalyDetection(Task):
    """y is FAULT for a known fault, and else the number of a normal row's kind, such as its folder. Mostly it is 0."""

    name, fold_figure, is_supervised = "anomaly", "false_alarms", False

    normal: Sequence[str] = ()  # the labels that the user calls so
    needs_normal: bool = True  # as training does. Faults alone can measure a model

    def labels(self, y: Array) -> Array:
        return y

    def can_learn(self, y: Array) -> bool:
        return bool((y != FAULT).any())

    def read(self, targets: Sequence["TargetColumn"], note: Note) -> tuple[Array, Array]:
        [target] = targets
        name = target.table.names[target.column]
        return kinds_of(target.cells, self.normal, note, name, self.needs_normal), target.present

    def guess(self, y: Array) -> Array:
        return np.zeros(1)

    def decisions(self, answers: Array) -> Array:
        return (answers[:, 0] > 1).astype(int)


CLASSIFICATION, REGRESSION, ANOMALY = Classification(), Regression(), AnomalyDetection()


def task_named(name: str) -> Task:
    return {task.name: task for task in (CLASSIFICATION, REGRESSION, ANOMALY)}[name]
