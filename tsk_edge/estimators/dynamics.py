"""What the sparse model does differently where it reads its target's earlier values: free runs choose and tune it."""

from dataclasses import dataclass, replace

import numpy as np

from tsk_edge.estimators.assembly import Assembly
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.free_run import Feedback
from tsk_edge.training.output_error import Runs, validate
from tsk_edge.training.sparse.candidates import Candidate, best_of
from tsk_edge.training.sparse.free_run import FreeRunJudge
from tsk_edge.training.sparse.linear import Fold
from tsk_edge.training.sparse.search import Search
from tsk_edge.training.teaching.teacher import Rows

_HORIZONS, _RUNS = (16, 128), 16  # the least and the most steps of a run to tune on, and the runs that are wanted
_TUNED_SIZES, _CLEARLY_BETTER = (2, 4, 7), 0.7  # rules, and times the squared error


@dataclass(frozen=True)
class Dynamics:
    assembly: Assembly
    feedback: Feedback

    def judge(self, rows: Rows, folds: list[Fold]) -> FreeRunJudge:
        assembly, data, link = self.assembly, self.assembly.data, self.assembly.outputs.link
        low, scale = self.feedback.latest(np.array([assembly.inputs.low, assembly.inputs.scale]))
        gains, offsets = assembly.factors * link.gain * scale, (link.values(assembly.shifts[None])[0] - low) * scale
        follows = self.feedback.follows(data.X, data.task.amounts(data.y))
        return FreeRunJudge(rows, folds, self.feedback, follows, gains, offsets)

    def _runs(self, rows: Array | slice) -> Runs:
        data, inputs = self.assembly.data, self.assembly.inputs
        horizon = int(np.clip(len(data.y) // _RUNS, *_HORIZONS))
        runs = Runs.of(data.X[rows], data.task.amounts(data.y[rows]), self.feedback, horizon)
        return replace(runs, y=runs.y.clip(*self.feedback.latest(np.array([inputs.low, inputs.high]))))  # any outliers

    def final_choice(self, search: Search, chosen: Candidate) -> tuple[Candidate, Assembly]:
        """With how to tune it. In a slow plant, noise hides what a few more rules can do until they are tuned."""
        assembly = replace(self.assembly, runs=self._runs(slice(None)))
        if assembly.card.monotone:  # tuning would not keep the effects
            return chosen, assembly
        splits = [(self._runs(fold.train.numpy()), self._runs(fold.test.numpy())) for fold in search.judge.folds]

        def validated(candidate: Candidate) -> tuple[float, int]:
            return validate([assembly.rough(*model) for model in search.by_fold[candidate.answers]], splits)

        error, n_updates = validated(chosen)
        for n_rules in [count for count in _TUNED_SIZES if count > chosen.n_rules]:
            if trees := [each for each in search.candidates if each.n_rules == n_rules and each.n_trees == 1]:
                its_error, its_updates = validated(best_of(trees))
                if its_error < _CLEARLY_BETTER * error:
                    chosen, error, n_updates = best_of(trees), its_error, its_updates
        return chosen, replace(assembly, n_updates=n_updates)
