"""The methods that users call on a model, written once.

Those that explain import `explain/` only when they run: it builds on the rule base, and a board seldom needs it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tsk_edge.errors import TskEdgeError, needs_extra, require
from tsk_edge.guards import guarded
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.free_run import simulate
from tsk_edge.rulebase.inputs import RANGE_MARGIN
from tsk_edge.rulebase.outputs import PROBABILITIES, Results
from tsk_edge.rulebase.outputs.intervals import COVERAGE
from tsk_edge.rulebase.rows import checked_raw_rows, raw_chunks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tsk_edge.explain.attribution import Explanation
    from tsk_edge.explain.reasons import Reasons
    from tsk_edge.explain.rules import Rules
    from tsk_edge.explain.summary import Summary
    from tsk_edge.rulebase.rule_base import RuleBase


class Readable:
    """The methods that read a model. Rule bases, predictors and estimators all inherit them."""

    def _fitted_rule_base(self) -> RuleBase:
        raise NotImplementedError

    def _file_bytes(self) -> int | None:
        return None

    def _distinct(self) -> RuleBase:
        """Rules that coincide are always shown as one, as they are exported."""
        from tsk_edge.rulebase.simplify import simplify

        return simplify(self._fitted_rule_base())

    def _checked(self, X: Any) -> Array:
        return checked_raw_rows(X, self._fitted_rule_base())

    @guarded
    def summary(self) -> Summary:
        """The model's facts and diagnostics. Print it, or take `.as_data()`."""
        from tsk_edge.explain.summary import summary_of

        return summary_of(self._distinct(), getattr(self, "history_", None), self._file_bytes())

    @guarded
    def rules(self) -> Rules:
        """The IF-THEN rules in the data's own names and units. Print them, or take `.as_data()`."""
        from tsk_edge.explain.short_rules import rules_of

        return rules_of(self._distinct())

    @guarded
    def rule_activation(self, X: Any) -> Array:
        """Each rule's share in the answer for each row of `X`: rows x distinct rules. A detector's nearest has 1."""
        return self._distinct().firing(self._checked(X))

    @guarded
    def novelty(self, X: Any) -> Array:
        """How unlike the training rows each row of `X` is, in the columns that the rules read. The limit is 1."""
        return self._fitted_rule_base().raw_novelty(self._checked(X))

    def unfamiliar(self, X: Any) -> Array:
        """Whether each row of `X` is so unlike the training rows that its answer should not be trusted."""
        return self.novelty(X) > 1

    @guarded
    def explain(self, X: Any, reference: Any = None) -> Explanation | Reasons:
        """Each column's Shapley contribution to each row's scores, through the IF parts and the THEN parts.

        An anomaly detector gives each row's nearest rule, and the features that left its ranges.

        Parameters
        ----------
        X : table
            The rows to explain, in raw units.
        reference : one row, optional
            What the contributions are measured against. By default, the training mean.
        """
        from tsk_edge.explain.attribution import explain
        from tsk_edge.explain.reasons import Reasons

        if self._fitted_rule_base().is_detector:
            require(reference is None, "an anomaly detector takes no reference: it explains by the nearest rule")
            return Reasons(self._fitted_rule_base(), self._checked(X))
        return explain(self._distinct(), self._checked(X), None if reference is None else self._checked(reference))

    @property
    @guarded
    def feature_importances_(self) -> Array:
        """Each column's share of the permutation importance, as measured on the training rows."""
        from tsk_edge.explain.importance import feature_importances

        if self._fitted_rule_base().is_detector:  # scikit-learn's tools probe for it
            raise AttributeError("an anomaly detector has no feature_importances_; explain(X) says what causes alarms")
        return feature_importances(self._distinct())

    @guarded
    def plot(self, kind: str, X: Any = None, y: Any = None, target: str | None = None) -> Figure:
        """A matplotlib figure. It needs the [inspect] extra.

        Parameters
        ----------
        kind : str
            "memberships", "importance", "effects", "history", "contributions", "activation", "quality" or
            "calibration". A detector has "modes", "scores", "contributions" and "activation".
        X : table, optional
            One row for "contributions", and any number for other kinds; optional for "effects" and "modes".
        y : array, optional
            The truth for those rows, for "activation", "quality" and "calibration"; optional for "scores".
        target : str, optional
            Which of several targets to draw.
        """
        with needs_extra("inspect"):
            from tsk_edge.explain.plots import plot

        return plot(
            kind, self._distinct(), getattr(self, "history_", None), None if X is None else self._checked(X), y, target
        )


class Model(Readable):
    """Answers for rows in any form. `RuleBase` works them out in NumPy, and `Predictor` with onnxruntime."""

    rule_base_: RuleBase
    input_dtype: np.dtype[Any] = np.dtype(np.float64)
    _output_dtype: np.dtype[Any] = np.dtype(np.float64)

    def _main_result(self, X: Array, first_row: int) -> Array:
        """For raw rows. An error names the first row without an answer, counting from `first_row`."""
        raise NotImplementedError

    def _fitted_rule_base(self) -> RuleBase:
        return self.rule_base_

    def _answers(self, X: Any, from_values: Callable[[Array], Array]) -> Array:
        """What `from_values` makes of the main result."""
        n_rows, chunks = raw_chunks(X, self.rule_base_, self.input_dtype)
        no_answers = from_values(np.empty((0, self.rule_base_.outputs.size), self._output_dtype))
        answers = np.empty((n_rows, *no_answers.shape[1:]), no_answers.dtype)
        for rows, matrix in chunks:
            answers[rows] = from_values(self._main_result(matrix, rows.start))
        return answers

    def _truth(self, y: Any, n_rows: int) -> Array:
        truth = self.rule_base_.outputs.truth_of(y)
        require(len(truth) == n_rows > 0, f"y has {len(truth):,} entries for {n_rows:,} rows")
        return truth

    @property
    def task(self) -> str:
        return self.rule_base_.outputs.task

    @property
    def target_names_(self) -> list[str] | None:
        """What it predicts, in the order of `predict`'s columns where there are several."""
        return list(self.rule_base_.outputs.each_target) or self.rule_base_.card.target_names

    @property
    def n_features_in_(self) -> int:
        return self.rule_base_.raw_inputs.n_columns

    def predict(self, X: Any) -> Array:
        """For each row a label, a value in the target's units, or -1 for an anomaly and else 1.

        One row alone gives an array of one.

        Parameters
        ----------
        X : array, sparse matrix, list, dict, list of dicts, dict of columns or DataFrame
            One row or many, in raw units. Named columns are matched by name, and others are ignored.
            A model of windows takes windows x samples x channels, or a recording's samples, which it cuts.
            A model of clips takes one clip of samples x channels, or a list of them.
        """
        return self._answers(X, self.rule_base_.outputs.predictions)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities, rows x classes, in the order of `classes_`. `X` is as for `predict`."""
        if self.rule_base_.outputs.main_result != PROBABILITIES:
            raise TskEdgeError(f"this is a {self.task} model, which has no probabilities; use predict")
        return self._answers(X, np.asarray)

    def score_samples(self, X: Any) -> Array:
        """Of an anomaly detector. As in scikit-learn, lower is less normal: it is the negative of the score."""
        if not self.rule_base_.is_detector:
            raise TskEdgeError(f"this is a {self.task} model, which has no anomaly score; use novelty")
        return -self.link_values(X)[:, 0]

    @property
    def decision_function(self) -> Callable[[Any], Array]:
        """`score_samples` plus 1, which is negative for anomalies. scikit-learn's tools look for it by its name."""
        if not self.rule_base_.is_detector:
            raise AttributeError("only an anomaly detector has a decision_function")
        return lambda X: 1 + self.score_samples(X)

    @guarded
    def simulate(self, X: Any, initial: Any = None) -> Array:
        """A free run of a model with target lags: it is fed its own answers. There is a value for each row of `X`.

        Parameters
        ----------
        X : table
            The samples, in the order of time, with the targets as the last columns unless they have names. Those are
            read only in the first rows of each recording, and are returned as they are for these rows.
        initial : number or list, optional
            The value of each target in the first rows. `X` then needs no column for it.
        """
        return simulate(self, X, initial)

    def results(self, X: Any) -> Results:
        """Each of an exported file's outputs, by name. `X` is as for `predict`."""
        novelty = self.novelty(X)
        return self.rule_base_.outputs.results(self.link_values(X)) | {NOVELTY: novelty, UNFAMILIAR: novelty > 1}

    def predict_interval(self, X: Any, coverage: float = COVERAGE) -> Array:
        """Rows x 2, or rows x targets x 2: bounds that hold the truth for this share of rows like those of training."""
        return self.rule_base_.outputs.interval_offsets(coverage) + self.predict(X)[..., None]

    def link_values(self, X: Any) -> Array:
        """Rows x outputs, whatever the task: the probabilities, or each target's prediction."""
        return self._answers(X, lambda result: result.reshape(-1, self.rule_base_.outputs.size))

    @guarded
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy or R2, as scikit-learn's `score` gives it, or a detector's area under the ROC curve."""
        values = self.link_values(X)
        return self.rule_base_.outputs.score(self._truth(y, len(values)), values, sample_weight)

    def out_of_range(self, X: Any, margin: float = RANGE_MARGIN) -> Array:
        """Rows x columns of `X`: whether a cell lies more than `margin` training ranges beyond either end."""
        n_rows, chunks = raw_chunks(X, self.rule_base_, self.input_dtype)
        flagged = np.empty((n_rows, self.n_features_in_), bool)
        for rows, matrix in chunks:
            flagged[rows] = self.rule_base_.raw_out_of_range(matrix, margin)
        return flagged
