"""A NARX model reads its target's earlier values. In a free run, or simulation, those are its own answers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import BY_TARGET
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.cutter import Breaks, context_of
from tsk_edge.rulebase.front_end.steps import LinearMap
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.outputs import Quality
from tsk_edge.rulebase.rows import as_array, as_matrix
from tsk_edge.rulebase.values import check_cells

if TYPE_CHECKING:
    from tsk_edge.rulebase.model import Model
    from tsk_edge.rulebase.rule_base import RuleBase

Answering = Callable[[Array], Array]  # from rows to rows x targets


def steps_of(follows: Array, horizon: int | None = None) -> list[Array]:
    """The rows of each step, so that all runs go side by side.

    A run starts at each row that does not follow the one above, and again after `horizon` steps.
    """
    rows = np.arange(len(follows))
    steps = (rows - np.maximum.accumulate(rows * ~follows)) % (horizon or len(rows))
    order = np.argsort(steps, kind="stable")
    return [order[start:end] for start, end in pairwise([0, *np.bincount(steps).cumsum().tolist()])]


class Feedback(NamedTuple):
    """For each of a row's columns that holds an earlier value of a target: which target, and how much earlier."""

    columns: Array
    targets: Array
    lags: Array

    @classmethod
    def _among(cls, front_end: FrontEnd, places: Array) -> "Feedback":
        """`places` are in a flat window."""
        assert front_end.framing is not None
        length, n_channels = front_end.row_shape
        targets, lags = (
            places % n_channels - (n_channels - front_end.framing.n_fed_back),
            length - 1 - places // n_channels,
        )
        columns = np.flatnonzero((targets >= 0) & (lags > 0))
        return cls(columns, targets[columns], lags[columns])

    @classmethod
    def in_windows(cls, front_end: FrontEnd | None) -> "Feedback | None":
        if front_end is None or front_end.framing is None or not front_end.framing.n_fed_back:
            return None
        return cls._among(front_end, np.arange(front_end.row_size))

    @classmethod
    def in_features(cls, front_end: FrontEnd | None) -> "Feedback | None":
        """Of what `Lags` gives."""
        if (
            front_end is None
            or cls.in_windows(front_end) is None
            or not isinstance(lags := front_end.steps[-1], LinearMap)
        ):
            return None
        return cls._among(front_end, lags.starts)

    def latest(self, X: Array) -> Array:
        """Rows x targets: their values one row earlier, which is what persistence predicts."""
        is_latest = self.lags == 1
        return X[:, self.columns[is_latest][self.targets[is_latest].argsort()]]

    def follows(self, X: Array, y: Array) -> Array:
        """Whether each row goes on from the one above, as its earlier values show. y is rows x targets."""
        column_of = dict(zip(zip(self.targets, self.lags, strict=True), self.columns, strict=True))
        above = [y[:-1, target] if lag == 1 else X[:-1, column_of[target, lag - 1]] for target, lag in column_of]
        is_same = np.abs(X[1:, self.columns] - np.column_stack(above)) <= 1e-6 * np.ptp(y, axis=0)[self.targets]
        return np.append(False, is_same.all(axis=1))

    def run(self, answer: Answering, X: Array, steps: list[Array]) -> tuple[Array, Array]:
        """The answers, and the rows with those in place of the measured values. A run starts from measured ones."""
        X, answers = X.copy(), np.empty((len(X), self.targets.max() + 1))
        longest_lag = int(self.lags.max())
        for step, rows in enumerate(steps):
            if step <= longest_lag:
                columns, targets, lags = (values[self.lags <= step] for values in self)
            if len(rows) == 1:  # as throughout one long run. Slices are then faster
                row = rows.item()
                X[row][columns] = answers[row - lags, targets]
                answers[row] = answer(X[row : row + 1])[0]
            else:
                X[rows[:, None], columns] = answers[rows[:, None] - lags, targets]
                answers[rows] = answer(X[rows])
        return answers, X


def persistence(latest: Array, follows: Array) -> dict[str, Array]:
    """Its answers, by the names of their figures. Running free, it keeps the value that it starts from."""
    firsts = np.maximum.accumulate(np.arange(len(follows)) * ~follows)
    return {"persistence_rmse": latest, "persistence_free_run_rmse": latest[firsts]}


def with_rmses(quality: Quality, truth: Array, answers: Mapping[str, Array]) -> Quality:
    """With the RMSE of each of these answers, under its name, for each target."""
    for name, values in answers.items():
        errors = np.sqrt(np.square(truth.reshape(values.shape) - values).mean(axis=0))
        for its_own, error in zip(quality.get(BY_TARGET, {"": quality}).values(), errors.tolist(), strict=True):
            its_own[name] = error
    return quality


def n_fed_back(rule_base: "RuleBase") -> int:
    """0 unless its answers are just what it reads, which a damaged file or a Pipeline's other y need not be."""
    count, outputs = 0 if rule_base.framing is None else rule_base.framing.n_fed_back, rule_base.outputs
    return count if not outputs.classes and count == outputs.size <= rule_base.raw_inputs.n_columns else 0


def driving_inputs(rule_base: "RuleBase") -> Inputs:
    """The channels, of which a free run does not need the targets throughout."""
    require(
        n_fed_back(rule_base),
        "the model reads no earlier values of its target; train it with --target-lags, or use predict",
    )
    inputs = rule_base.raw_inputs
    return replace(
        inputs, unread=inputs.unread | set(range(inputs.n_columns - n_fed_back(rule_base), inputs.n_columns))
    )


def run_on_windows(model: "Model", windows: Array, follows: Array) -> Array:
    """Windows x targets."""
    feedback = Feedback.in_windows(model.rule_base_.front_end)
    assert feedback is not None

    def answer(rows: Array) -> Array:
        return model._main_result(rows.reshape(-1, *windows.shape[1:]), 0).reshape(len(rows), -1)

    with np.errstate(over="ignore"):  # an answer that runs away is refused when it is read
        X = windows.reshape(len(windows), -1).astype(model.input_dtype)
        return feedback.run(answer, X, steps_of(follows))[0]


def run_on_samples(
    model: "Model", samples: Array, begins_anew: Array, initial: Any, place_of: Callable[[int], str]
) -> tuple[Array, Array, Array]:
    """The samples with the targets of a free run, the rows that have one, and their windows.

    Each recording starts from the targets in its first rows or, if that is given, from `initial`.
    """
    rule_base, samples = model.rule_base_, samples.copy()
    framing, inputs, n_targets = rule_base.framing, rule_base.raw_inputs, n_fed_back(rule_base)
    assert framing is not None
    framing.require_enough(len(samples))
    starts = framing.starts(begins_anew, np.ones(len(samples), bool))
    require(len(starts), f"no recording has the {framing.length:,} samples in a row that one answer needs")
    ends, follows, targets = starts + framing.length - 1, np.diff(starts, prepend=-2) == 1, samples[:, -n_targets:]
    if initial is not None:
        values = as_array(initial).ravel()
        is_valid = values.dtype.kind in "fiu" and len(values) == n_targets and np.isfinite(values).all()
        require(is_valid, f"the initial value must be one number for each target, and there are {n_targets}")
        targets[:] = values
    targets[ends] = inputs.low[-n_targets:]  # no rule reads these before the run has replaced them
    needed = np.unique(starts[~follows, None] + np.arange(framing.length - 1))
    for row, target in np.argwhere(~np.isfinite(targets[needed]) & inputs.is_read[-n_targets:])[:1]:
        raise TskEdgeError(
            f"{place_of(needed[row])}: a free run starts from {quote(inputs.column_names[target - n_targets])} in the "
            f"first {framing.length - 1:,} rows of each recording; fill those in, or give an initial value",
        )
    targets[ends] = run_on_windows(model, framing.windows(samples)[starts], follows)
    return samples, ends, framing.windows(samples)[starts]


def simulate(model: "Model", X: Any, initial: Any) -> Array:
    rule_base = model.rule_base_
    driving, inputs, n_targets = driving_inputs(rule_base), rule_base.raw_inputs, n_fed_back(rule_base)
    assert rule_base.framing is not None
    if initial is not None and isinstance(X, np.ndarray) and X.shape[1:] == (inputs.n_columns - n_targets,):
        X = np.pad(X, [(0, 0), (0, n_targets)])
    samples = as_matrix(X, inputs if initial is None else driving).astype(np.float64)
    check_cells(samples, driving, model.input_dtype)
    rule_base.framing.require_enough(len(samples))
    context = context_of(X, rule_base.framing, inputs.column_names)
    order = np.arange(len(samples)) if context.sources is None else np.argsort(context.sources, kind="stable")
    begins_anew = Breaks(rule_base.framing).begins_anew(context.take(order), len(samples))
    samples[order] = run_on_samples(model, samples[order], begins_anew, initial, lambda row: f"row {order[row]}")[0]
    return rule_base.outputs.predictions(samples[:, -n_targets:])
