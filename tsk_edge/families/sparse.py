"""The sparse model: a few short rules of "above" and "below", whose size validation chooses."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from sklearn.base import is_classifier
from typing_extensions import Self

from tsk_edge import limits
from tsk_edge.checkpoint import Checkpoint
from tsk_edge.estimators import allowed
from tsk_edge.estimators.base import TrainingData, TSKEstimator, scaled_rows
from tsk_edge.estimators.budget import Budget, Plan, bytes_in
from tsk_edge.estimators.finishing import validated
from tsk_edge.estimators.folds import enough_folds, given_folds
from tsk_edge.estimators.kinship import originals
from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.tasks import Classifier, Regressor
from tsk_edge.exporters.c.fixed.flash import FlashBound
from tsk_edge.guards import guarded
from tsk_edge.insight.quality import within_periods
from tsk_edge.progress import progress_bar
from tsk_edge.rulebase import Antecedents, Card, Classes, Consequents, Inputs, RuleBase, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.inputs import RANGE_MARGIN
from tsk_edge.tables.outliers import find_outliers, ordinary_ends
from tsk_edge.training.network import network_of
from tsk_edge.training.sparse.conversion import parts_of
from tsk_edge.training.sparse.growth import Limits, rule_counts
from tsk_edge.training.sparse.search import PENALTIES, Candidate, Fold, Search
from tsk_edge.training.sparse.selection import MOST_FEATURES
from tsk_edge.training.statistics import scores_and_profile

_ENOUGH_HELD_OUT = 1500  # rows
_PROFILE_ROWS = 20_000


class _Outcome(NamedTuple):
    search: Search
    chosen: Candidate | None

    @property
    def error(self) -> float:
        return math.inf if self.chosen is None else self.chosen.errors.mean().item()


def _best_within(budget: Budget, search_by: Callable[[Plan], _Outcome]) -> _Outcome:
    """Where the budget cuts the rules short, features and then terms are traded for rules, while that helps."""
    best_plan = budget.widest()
    best = search_by(best_plan)
    for other_plans in (budget.with_fewer_features, budget.with_fewer_terms):
        if best.chosen is None or best_plan.limits.rules >= min(2 * best.chosen.n_rules, budget.wanted.limits.rules):
            break
        for plan in other_plans(best_plan):
            outcome = search_by(plan)
            if outcome.error >= best.error:
                break
            best, best_plan = outcome, plan
    return best


def _reversed(antecedents: Antecedents, equations: Consequents) -> tuple[Antecedents, Consequents]:
    backwards = Consequents(equations.features[::-1], equations.weights[::-1], equations.biases[::-1])
    return antecedents.pick(np.arange(antecedents.n_rules)[::-1]), backwards


def _inputs_between(ends: Array) -> Inputs:
    """Values stop where the predictor would call them out of range."""
    return replace(Inputs.fit(ends), reach=RANGE_MARGIN)


@with_parameters
class SparseTSK(TSKEstimator):
    family = "sparse"

    max_rules: int = 64
    """At most this many rules. Validation chooses how many."""
    max_conditions: int = 8
    """At most this many conditions in a rule. "Between" counts as two."""
    max_terms: int | None = None
    """At most this many terms in a rule. With 0, rules end in a plain risk or value."""
    max_features: int | None = None
    """At most this many features in the whole model. It never reads more than 256."""
    max_flash: int | str | None = None
    """Bytes, or such as "4KB", that the fixed-point export must fit on a Cortex-M0+, with its front end."""
    cv: Any = None
    """The folds of the search: their number, a scikit-learn splitter, or a list of splits. By default up to five."""

    _allowed: ClassVar[allowed.Table] = {
        "max_rules": [allowed.whole(1)],
        "max_conditions": [allowed.whole(1)],
        "max_terms": [allowed.whole(0), allowed.NONE],
        "max_features": [allowed.whole(1), allowed.NONE],
        "max_flash": [
            allowed.Allowed("a size, such as 4096 or '4KB'", lambda size: bool(bytes_in(size))),
            allowed.NONE,
        ],
        "cv": [
            allowed.whole(2),
            allowed.NONE,
            allowed.Allowed(
                "a splitter", lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
            ),
        ],
    }

    @abstractmethod
    def _without_outliers(self, data: TrainingData) -> tuple[Inputs, TrainingData, int]:
        """Ranges that leave the outliers out, the rows with any in the target pulled in, and their number."""

    @abstractmethod
    def _standard_targets(self, data: TrainingData) -> tuple[Array, Array, Array]:
        """What the search aims for, and the factors and the shifts that turn its scores into the rule base's."""

    @abstractmethod
    def _quality(self, candidate: Candidate, search: Search, kind: str) -> dict[str, float]:
        """A candidate's held-out figures, for `candidates_`."""

    @abstractmethod
    def _held_out_values(self, expected: Array, rule_base: RuleBase) -> Array:
        """From the search's answers to the link's values."""

    @guarded
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on raw units. `candidates_` then lists the sizes that were tried, with their held-out quality.

        Parameters
        ----------
        X : array or DataFrame, rows x features
            A DataFrame's names are kept, and its text, category and boolean columns become categories.
        y : array
            Each row's label or target value.
        sample_weight : array, optional
            Each row's weight, from 0.
        groups : array, optional
            Each row's subject, batch or the like. The search never splits one between training and validation.
        """
        data, rng = self._training_data(X, y, sample_weight, groups), self._generator()
        limits.enforce(self.max_rules, limits.RULES, "rules")
        measured_y = data.y  # quality is judged against the targets as they were given
        inputs, data, n_outliers = self._without_outliers(data)
        z = scaled_rows(inputs, data.X)
        original_of_row = originals(z)
        if self.cv is None:
            splits = data.folds(rng)
            splits = splits if data.scheme.rows_are_related else enough_folds(splits, _ENOUGH_HELD_OUT)
        elif isinstance(self.cv, int | np.integer):
            splits = data.folds(rng, int(self.cv))
        else:
            splits = given_folds(self.cv, X, y, groups, data.kept)
        # Copies are no new evidence, so all weights together count as the distinct rows.
        row_weights = data.row_weights * (original_of_row.max() + 1) / data.row_weights.sum()
        targets, factor, shift = self._standard_targets(data)

        n_features = min(int(self.max_features or MOST_FEATURES), MOST_FEATURES, z.shape[1])
        n_terms = n_features if self.max_terms is None else min(int(self.max_terms), n_features)
        wanted = Plan(n_features, Limits(int(self.max_rules), int(self.max_conditions), n_terms))
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        aims, weights_of_rows = (torch.tensor(values, dtype=torch.float32) for values in (targets, row_weights))

        def search_by(plan: Plan) -> _Outcome:
            search = Search(
                torch.from_numpy(z), aims, is_classifier(self), weights_of_rows, plan.limits, plan.n_features, generator
            )
            if not splits:  # a single row or group leaves nothing to validate on
                return _Outcome(search, None)
            folds = [Fold(*map(torch.from_numpy, split)) for split in splits]
            with progress_bar("Training", len(rule_counts(search.limits)), self.verbose) as after_stage:
                return _Outcome(search, search.choose(folds, data.scheme.kind, after_stage))

        with torch.no_grad():
            if (flash := bytes_in(self.max_flash)) is None:
                search, chosen = search_by(wanted)
            else:
                bound = FlashBound(data.encoding, data.outputs, data.front_end)
                search, chosen = _best_within(Budget(flash, bound, wanted), search_by)
            self._list_candidates(search, chosen, data.scheme.kind)
            choice = (
                (chosen.n_rules, chosen.penalty, chosen.n_terms) if chosen else (1, max(PENALTIES), search.limits.terms)
            )
            antecedents, equations = parts_of(search.fit(*choice))

        if isinstance(data.outputs, Classes) and data.outputs.size == 2 and data.outputs.event == 0:
            antecedents, equations = _reversed(antecedents, equations)  # rules go from the lowest risk to the highest

        # Two classes have one equation: the first class keeps a score of 0.
        before = data.outputs.size - targets.shape[1]
        weights = np.pad(equations.weights * factor[:, None], [(0, 0), (before, 0), (0, 0)])
        biases = np.pad(equations.biases * factor + shift, [(0, 0), (before, 0)])
        consequents = Consequents(equations.features, weights, biases)
        rule_base = RuleBase(
            inputs,
            antecedents,
            consequents,
            data.outputs,
            Card(self.family, len(z), max_flash=bytes_in(self.max_flash), outliers=n_outliers or None),
        )
        sample = z if len(z) <= _PROFILE_ROWS else z[rng.choice(len(z), _PROFILE_ROWS, replace=False)]
        _, profile = scores_and_profile(network_of(rule_base).float(), torch.from_numpy(sample))
        if chosen:
            values = self._held_out_values(chosen.expected.double().numpy() * factor + shift, rule_base)
            y_by_fold = [measured_y[rows.numpy()] for rows in search.held_out_rows]
            if len(torch.cat(search.held_out_rows).unique()) < len(values):  # rows held out again are no new evidence
                y_by_fold, values = y_by_fold[:1], values[: len(y_by_fold[0])]
            method = "the folds that chose its size, which flatter it a little"
            rule_base = validated(rule_base, method, y_by_fold, values, data.scheme.kind == "periods")
        return self._finish(replace(rule_base, profile=profile), data._replace(y=measured_y))

    def _list_candidates(self, search: Search, chosen: Candidate | None, kind: str) -> None:
        self.candidates_: list[dict[str, Any]] = []
        for candidate in search.candidates:
            size = {"rules": candidate.n_rules, "terms": candidate.n_terms, "penalty": candidate.penalty}
            quality = self._quality(candidate, search, kind)
            self.candidates_.append(size | quality | {"chosen": candidate is chosen})

    def _checkpoint(self) -> Checkpoint:
        checkpoint = super()._checkpoint()
        if isinstance(self.cv, int | np.integer):
            return checkpoint
        return replace(checkpoint, parameters=checkpoint.parameters | {"cv": None})  # a splitter cannot be stored


@with_parameters
class SparseTSKClassifier(SparseTSK, Classifier):
    """A classifier of a few short rules. It needs no tuning: validation chooses its size and its penalty."""

    def _without_outliers(self, data: TrainingData) -> tuple[Inputs, TrainingData, int]:
        is_outlier = find_outliers(data.X, data.y)
        return _inputs_between(ordinary_ends(data.X, is_outlier)), data, int(is_outlier.sum())

    def _standard_targets(self, data: TrainingData) -> tuple[Array, Array, Array]:
        one_hot = self._targets(data.outputs, data.y)  # type: ignore[arg-type]
        return one_hot[:, 1:] if data.outputs.size == 2 else one_hot, np.ones(1), np.zeros(1)

    def _held_out_values(self, expected: Array, rule_base: RuleBase) -> Array:
        return np.hstack([1 - expected, expected]) if expected.shape[1] == 1 else expected

    def _quality(self, candidate: Candidate, search: Search, kind: str) -> dict[str, float]:
        return {
            "error": candidate.errors.mean().item(),
            "accuracy": (candidate.hits * search.held_out_weights).mean().item(),
        }


@with_parameters
class SparseTSKRegressor(SparseTSK, Regressor):
    """A regressor of a few short rules. It needs no tuning: validation chooses its size and its penalty."""

    def _without_outliers(self, data: TrainingData) -> tuple[Inputs, TrainingData, int]:
        table, n_features = np.column_stack([data.X, data.y.astype(np.float64)]), data.X.shape[1]
        is_outlier = find_outliers(table)
        ends = ordinary_ends(table, is_outlier)
        y = table[:, n_features:].clip(*ends[:, n_features:]).reshape(data.y.shape)
        outputs, _ = self._start_outputs(y, data.row_weights)
        if isinstance(outputs, Targets) and isinstance(data.outputs, Targets):
            outputs = replace(outputs, names=data.outputs.names)
        return _inputs_between(ends[:, :n_features]), data._replace(y=y, outputs=outputs), int(is_outlier.sum())

    def _standard_targets(self, data: TrainingData) -> tuple[Array, Array, Array]:
        targets = self._targets(data.outputs, data.y)  # type: ignore[arg-type]
        means, deviations = targets.mean(axis=0), targets.std(axis=0)
        return (targets - means) / np.where(deviations > 0, deviations, 1), deviations, means

    def _held_out_values(self, expected: Array, rule_base: RuleBase) -> Array:
        return rule_base.outputs.link.values(expected)

    def _quality(self, candidate: Candidate, search: Search, kind: str) -> dict[str, float]:
        error = candidate.errors.mean().item() / search.targets.shape[1]
        quality = {"r2": 1 - error, "rmse": error**0.5}  # the targets have a variance of 1
        if kind == "periods":
            truth = search.targets[torch.cat(search.held_out_rows)].numpy()
            quality = within_periods(quality, truth, search.fold_sizes)
        return {"error": error, "r2": quality["r2"] or 0.0}
