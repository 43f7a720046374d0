"""Judges a NARX model over several steps. One step ahead, the target's last value hides what the inputs do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.free_run import Feedback, steps_of
from tsk_edge.rulebase.inputs import RANGE_MARGIN
from tsk_edge.training.sparse.candidates import Answers, Judge, Model
from tsk_edge.training.sparse.linear import Fold
from tsk_edge.training.teaching.teacher import Rows

HORIZON = 32


class FreeRunJudge(Judge):
    """The errors of one step and of a free run count alike. The first still ranks models where a plant is chaotic."""

    def __init__(
        self, rows: Rows, folds: Sequence[Fold], feedback: Feedback, follows: Array, gains: Array, offsets: Array
    ) -> None:
        """The gains and offsets turn each target, as the search aims for it, into its scaled feature."""
        super().__init__(rows, folds, "blocks")
        self._feedback, self._gains, self._offsets, self._z = feedback, gains, offsets, rows.z.numpy()
        tests = (fold.test.numpy() for fold in folds)
        self._steps = [steps_of(follows[test] & (np.diff(test, prepend=-2) == 1), HORIZON) for test in tests]
        self._weight: float | None = None  # of a free run's errors. It gives the first model's two the same size

    def _run(self, model: Model, fold: Fold, steps: list[Array]) -> torch.Tensor:
        trees, features = model

        def answer(z: Array) -> Array:
            scores = trees.scores(features.of(torch.from_numpy(z))[None])[0].T.numpy()
            return np.clip(scores * self._gains + self._offsets, -RANGE_MARGIN, 1 + RANGE_MARGIN)

        answers = self._feedback.run(answer, self._z[fold.test], steps)[0]
        return torch.from_numpy((answers - self._offsets) / self._gains).float()

    def answers_of(self, by_fold: Sequence[Model]) -> Answers:
        one_step = super().answers_of(by_fold)
        free = self.marked(list(map(self._run, by_fold, self.folds, self._steps)))
        self._weight = self._weight or (one_step.error + 1e-12) / (free.error + 1e-12)
        return replace(one_step, errors=(one_step.errors + self._weight * free.errors) / 2, free_run_error=free.error)
