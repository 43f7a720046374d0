"""The sparse model: a few short rules of "above" and "below", whose size validation chooses."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from typing_extensions import Self

from tsk_edge import limits
from tsk_edge.checkpoint import Checkpoint
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.folds import Split, enough_folds
from tsk_edge.data.outliers import outliers_and_ends
from tsk_edge.data.relations import duplicate_groups
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.estimators.base import TSKEstimator, scaled_rows
from tsk_edge.estimators.budget import Budget, Plan, bytes_in
from tsk_edge.estimators.parameters import NONE, Allowed, parameter, whole, with_parameters
from tsk_edge.estimators.tasks import Classifier, Regressor
from tsk_edge.estimators.trust import validated
from tsk_edge.exporters.c.fixed.flash import FlashBound
from tsk_edge.guards import guarded
from tsk_edge.progress import progress_bar
from tsk_edge.rulebase import Antecedents, Card, Classes, Consequents, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.inputs import RANGE_MARGIN
from tsk_edge.rulebase.outputs.regression import within_periods
from tsk_edge.training.network import network_of, scores_and_profile
from tsk_edge.training.sparse.conversion import parts_of
from tsk_edge.training.sparse.growth import Limits, rule_counts
from tsk_edge.training.sparse.search import PENALTIES, Candidate, Fold, Search
from tsk_edge.training.sparse.selection import MOST_FEATURES

_ENOUGH_HELD_OUT = 1500  # rows
_PROFILE_ROWS = 20_000
Rules = tuple[Antecedents, Consequents]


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


def _given_splits(cv: Any, X: Any, y: Any, groups: Any) -> list[Split]:
    """From a scikit-learn splitter or a list of splits."""
    rows = np.arange(len(y))
    try:
        splits = [(rows[train], rows[test]) for train, test in check_cv(cv).split(X, y, groups)]
    except IndexError as error:
        raise TskEdgeError(
            f"cv must give pairs of lists of rows: {error}; a list of splits does not fit a part of the rows, as "
            "inside a search, where only the search can have it"
        ) from None
    except (TypeError, ValueError) as error:
        raise TskEdgeError(f"cv must give pairs of lists of rows: {error}") from None
    require(splits, "cv gave no splits")
    return splits


@with_parameters
class SparseTSK(TSKEstimator):
    family = "sparse"

    max_rules: int = parameter(64, "At most this many rules. Validation chooses how many.", whole(1))
    max_conditions: int = parameter(8, 'At most this many conditions in a rule. "Between" counts as two.', whole(1))
    max_terms: int | None = parameter(
        None, "At most this many terms in a rule. With 0, rules end in a plain risk or value.", whole(0), NONE
    )
    max_features: int | None = parameter(
        None, "At most this many features in the whole model. It never reads more than 256.", whole(1), NONE
    )
    max_flash: int | str | None = parameter(
        None,
        'Bytes, or such as "4KB", that the fixed-point export must fit on a Cortex-M0+, with its front end.',
        Allowed("a size, such as 4096 or '4KB'", lambda size: bool(bytes_in(size))),
        NONE,
    )
    cv: Any = parameter(
        None,
        "The folds of the search: their number, a scikit-learn splitter, or a list of splits. By default up to five.",
        whole(2),
        NONE,
        Allowed(
            "a splitter", lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
        ),
    )

    # What a task says.

    def _pulled_in(self, data: Dataset, outputs: Outputs, ends: Array) -> tuple[Array, Outputs]:
        """y between the ordinary `ends` of each target that is an amount, and the outputs for that."""
        return data.y, outputs

    @abstractmethod
    def _standard_targets(self, outputs: Outputs, y: Array) -> tuple[Array, Array, Array]:
        """What the search aims for, and the factors and the shifts that turn its scores into the rule base's."""

    @abstractmethod
    def _quality(self, candidate: Candidate, search: Search, kind: str) -> dict[str, float]:
        """A candidate's held-out figures, for `candidates_`."""

    @abstractmethod
    def _held_out_values(self, expected: Array, rule_base: RuleBase) -> Array:
        """From the search's answers to the link's values."""

    def _in_order(self, antecedents: Antecedents, equations: Consequents, outputs: Any) -> Rules:
        return antecedents, equations

    # The course of a fit.

    @guarded
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on raw units. `candidates_` then lists the sizes that were tried, with their held-out quality.

        Parameters
        ----------
        X : array or DataFrame, rows x features
            A DataFrame's names are kept, and its columns get roles as in `tsk-edge train`; see `roles`.
        y : array
            Each row's label or target value.
        sample_weight : array, optional
            Each row's weight, from 0.
        groups : array, optional
            Each row's subject, batch or the like. The search never splits one between training and validation.
        """
        data = self._dataset(X, y, sample_weight, groups)
        if self.cv is not None and not isinstance(self.cv, int | np.integer):
            groups = data.relations.groups if groups is None else groups
            data = replace(data, splits=_given_splits(self.cv, X, data.y, groups))
        return self._fit(data)

    def _splits(self, data: Dataset, rng: np.random.Generator) -> list[Split]:
        if data.splits is not None:
            require(
                all(len(train) and len(test) for train, test in data.splits), "cv gave a split with no rows on one side"
            )
            return data.splits
        if self.cv is not None:
            return data.folds(rng, int(self.cv))
        return data.folds(rng) if data.scheme.rows_are_related else enough_folds(data.folds(rng), _ENOUGH_HELD_OUT)

    def _fit_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        limits.enforce(self.max_rules, limits.RULES, "rules")
        is_outlier, ends = outliers_and_ends(data.X, data.y, data.task)
        # Values stop where the predictor would call them out of range.
        inputs = replace(Inputs.fit(ends[:, : data.X.shape[1]]), reach=RANGE_MARGIN)
        y, outputs = self._pulled_in(data, outputs, ends[:, data.X.shape[1] :])
        z, rng = scaled_rows(inputs, data.X), self._generator()
        splits = self._splits(data, rng)
        # Copies are no new evidence, so all weights together count as the distinct rows.
        row_weights = data.weights * (duplicate_groups(z).max() + 1) / data.weights.sum()
        targets, factor, shift = self._standard_targets(outputs, y)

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
                assert data.encoding is not None
                bound = FlashBound(data.encoding, outputs, data.front_end)
                search, chosen = _best_within(Budget(flash, bound, wanted), search_by)
            self._list_candidates(search, chosen, data.scheme.kind)
            choice = (
                (chosen.n_rules, chosen.penalty, chosen.n_terms) if chosen else (1, max(PENALTIES), search.limits.terms)
            )
            antecedents, equations = self._in_order(*parts_of(search.fit(*choice)), outputs)

        # Two classes have one equation: the first class keeps a score of 0.
        before = outputs.size - targets.shape[1]
        weights = np.pad(equations.weights * factor[:, None], [(0, 0), (before, 0), (0, 0)])
        biases = np.pad(equations.biases * factor + shift, [(0, 0), (before, 0)])
        consequents = Consequents(equations.features, weights, biases)
        card = Card(self.family, len(z), max_flash=flash, outliers=int(is_outlier.sum()) or None)
        rule_base = RuleBase(inputs, antecedents, consequents, outputs, card)
        sample = z if len(z) <= _PROFILE_ROWS else z[rng.choice(len(z), _PROFILE_ROWS, replace=False)]
        _, profile = scores_and_profile(network_of(rule_base).float(), torch.from_numpy(sample))
        if chosen:
            values = self._held_out_values(chosen.expected.double().numpy() * factor + shift, rule_base)
            y_by_fold = [data.y[rows.numpy()] for rows in search.held_out_rows]  # as given, with any outliers
            if len(torch.cat(search.held_out_rows).unique()) < len(values):  # rows held out again are no new evidence
                y_by_fold, values = y_by_fold[:1], values[: len(y_by_fold[0])]
            method = "the folds that chose its size, which flatter it a little"
            rule_base = validated(rule_base, method, y_by_fold, values, data.scheme.kind == "periods")
        return replace(rule_base, profile=profile)

    def _list_candidates(self, search: Search, chosen: Candidate | None, kind: str) -> None:
        self.candidates_: list[dict[str, Any]] = []
        for candidate in search.candidates:
            size = {"rules": candidate.n_rules, "terms": candidate.n_terms, "penalty": candidate.penalty}
            quality = self._quality(candidate, search, kind)
            self.candidates_.append(size | quality | {"chosen": candidate is chosen})

    def _checkpoint_of(self, rule_base: RuleBase) -> Checkpoint:
        checkpoint = super()._checkpoint_of(rule_base)
        if isinstance(self.cv, int | np.integer):
            return checkpoint
        return replace(checkpoint, parameters=checkpoint.parameters | {"cv": None})  # a splitter cannot be stored


@with_parameters
class SparseTSKClassifier(SparseTSK, Classifier):
    """A classifier of a few short rules. It needs no tuning: validation chooses its size and its penalty."""

    def _standard_targets(self, outputs: Any, y: Array) -> tuple[Array, Array, Array]:
        one_hot = self._targets(outputs, y)
        return one_hot[:, 1:] if outputs.size == 2 else one_hot, np.ones(1), np.zeros(1)

    def _in_order(self, antecedents: Antecedents, equations: Consequents, outputs: Classes) -> Rules:
        """From the lowest risk to the highest. The search takes the second class for the event."""
        if outputs.size > 2 or outputs.event != 0:
            return antecedents, equations
        backwards = Consequents(equations.features[::-1], equations.weights[::-1], equations.biases[::-1])
        return antecedents.pick(np.arange(antecedents.n_rules)[::-1]), backwards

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

    def _pulled_in(self, data: Dataset, outputs: Outputs, ends: Array) -> tuple[Array, Outputs]:
        y = data.task.amounts(data.y).clip(*ends).reshape(data.y.shape)
        return y, self._start_outputs(replace(data, y=y))[0]

    def _standard_targets(self, outputs: Any, y: Array) -> tuple[Array, Array, Array]:
        targets = self._targets(outputs, y)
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
