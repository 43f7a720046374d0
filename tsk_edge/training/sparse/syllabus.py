"""Puts together what members learn from: a fold's features, its real rows, and its teacher's made-up ones."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from tsk_edge.training.sparse.linear import Fold
from tsk_edge.training.sparse.problem import Features, Problem, standardise
from tsk_edge.training.sparse.selection import distinct_columns, select_features
from tsk_edge.training.teaching.teacher import Rows, Teacher

_LEAST_REAL_SHARE = 0.5  # of all that a taught member sees
_LEAST_REAL_ROWS = 2.0  # what a taught leaf's rows must stand for


class Syllabus:
    """A part is a fold's number or, after the last fold, all rows."""

    def __init__(
        self,
        rows: Rows,
        folds: Sequence[Fold],
        generator: torch.Generator,
        signs: Tensor | None = None,
        columns: Tensor | None = None,
    ) -> None:
        """`signs` are those of the monotone effects, for all features. The rules may read only `columns`, if given."""
        self.rows, self.folds, self.generator, self.signs = rows, folds, generator, signs
        self.columns = distinct_columns(rows.z) if columns is None else columns
        self._selected: dict[tuple[int, int], Features] = {}

    def row_weights(self, part: int) -> Tensor:
        return self.rows.weights if part == len(self.folds) else self.rows.weights_of(self.folds[part].train)

    def features(self, part: int, n_features: int) -> Features:
        """Each part selects its own, as selecting on rows that are then held out would flatter large models."""
        key = (part, n_features) if n_features < len(self.columns) else (0, len(self.columns))
        if key not in self._selected:
            rows = self.rows
            wider = [each.columns for (of, n), each in self._selected.items() if of == part and n > n_features]
            start = min(wider, key=len, default=self.columns)
            weights = self.row_weights(part)
            columns = select_features(rows.z, start, rows.targets, rows.classify, weights, n_features, self.generator)
            signs = None if self.signs is None else self.signs[columns]
            self._selected[key] = replace(standardise(rows.z, columns, self.generator), signs=signs)
        return self._selected[key]

    def teams(self, n_features: int) -> list[list[int]]:
        """The folds, in lists of those that share their features."""
        parts = list(range(len(self.folds)))
        return [[part] for part in parts] if n_features < len(self.columns) else [parts]

    def problem(
        self, parts: list[int], n_features: int, penalties: Sequence[float], teacher: Teacher | None
    ) -> Problem:
        """With a member for each penalty and each part, penalties first."""
        features, targets = self.features(parts[0], n_features), self.rows.targets
        row_weights = torch.stack(list(map(self.row_weights, parts)))
        least_rows = Problem.least_rows
        if teacher is not None:
            lessons = [teacher.lesson(part) for part in parts]
            made_up = torch.block_diag(*(torch.ones(1, len(lesson.z)) for lesson in lessons))
            least_real = made_up.sum(dim=1) * _LEAST_REAL_SHARE / (1 - _LEAST_REAL_SHARE)
            repeats = (least_real / row_weights.sum(dim=1)).clamp_min(1)
            n_real, row_weights = row_weights.sum(), torch.cat([row_weights * repeats[:, None], made_up], dim=1)
            least_rows = max(least_rows, _LEAST_REAL_ROWS * float(row_weights.sum() / n_real))
            features = replace(features, x=torch.cat([features.x, *(features.of(lesson.z) for lesson in lessons)]))
            targets = torch.cat([targets, *(lesson.targets for lesson in lessons)])
        by_member = torch.tensor(penalties).repeat_interleave(len(parts))
        return Problem(
            features, targets, self.rows.classify, row_weights.repeat(len(penalties), 1), by_member, least_rows
        )
