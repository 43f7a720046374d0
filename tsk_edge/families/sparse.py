"""The sparse model: sums of short rules of "above" and "below", whose size and shape validation chooses."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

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
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.estimators.assembly import Assembly
from tsk_edge.estimators.base import TSKEstimator, scaled_rows
from tsk_edge.estimators.budget import Budgeted, Cost
from tsk_edge.estimators.dynamics import Dynamics
from tsk_edge.estimators.feature_costs import affordable, has_shared_work
from tsk_edge.estimators.monotone import EFFECTS, effects_by_name
from tsk_edge.estimators.parameters import AUTO, NONE, Allowed, parameter, whole, with_parameters
from tsk_edge.estimators.tasks import Classifier, Regressor
from tsk_edge.estimators.teacher import OwnTeacher, predictions, probabilities
from tsk_edge.estimators.trust import covering_its_own_errors, validated
from tsk_edge.guards import guarded
from tsk_edge.progress import progress_bar
from tsk_edge.rulebase import Card, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.forest import DEEPEST
from tsk_edge.rulebase.free_run import Feedback
from tsk_edge.rulebase.inputs import RANGE_MARGIN
from tsk_edge.rulebase.monotone import feature_signs
from tsk_edge.rulebase.outputs.regression import within_periods
from tsk_edge.rulebase.profile import PROFILE_ROWS
from tsk_edge.threads import one_thread
from tsk_edge.training.calibration import shifted, shifts_for_weights
from tsk_edge.training.sparse.candidates import Answers, Candidate, Judge, classes_of
from tsk_edge.training.sparse.linear import Fold
from tsk_edge.training.sparse.plan import Plan
from tsk_edge.training.sparse.search import Search
from tsk_edge.training.sparse.syllabus import Syllabus
from tsk_edge.training.teaching.blend import Blend, is_worth_blending
from tsk_edge.training.teaching.teacher import Rows, Teacher

_ENOUGH_HELD_OUT = 1000  # rows
_MOST_SCORED_ROWS = 20_000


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
class SparseTSK(Budgeted, TSKEstimator):
    family = "sparse"
    _reads_blanks = True
    _is_a_fold = False  # of an outer cross-validation, which needs no quality from it

    max_rules: int = parameter(128, "At most this many rules. Validation chooses how many.", whole(1))
    max_conditions: int = parameter(8, 'At most this many conditions in a rule. "Between" counts as two.', whole(1))
    max_terms: int | None = parameter(
        None, "At most this many terms in a rule. With 0, rules end in a plain risk or value.", whole(0), NONE
    )
    max_features: int | None = parameter(
        None,
        "At most this many features in the whole model. Rules with conditions never read more than 256.",
        whole(1),
        NONE,
    )
    monotone: Mapping[Any, int] | None = parameter(
        None,
        'Such as {"age": 1, "water": -1}: for any input, the answer never falls as age rises, nor rises with water.',
        EFFECTS,
        NONE,
    )
    teacher: Any = parameter(
        "auto",
        'A stronger model that the rules learn from: "auto" to build one where it helps, None, or your own.',
        AUTO,
        NONE,
        Allowed("a model with predict", lambda model: hasattr(model, "predict") or callable(model)),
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
    def _answers_of(self, model: Any, X: Any, outputs: Any) -> Array:
        """A teacher's, as the rule base's scores would aim for them."""

    @abstractmethod
    def _quality(self, answers: Answers, judge: Judge) -> dict[str, float]:
        """A candidate's held-out figures, for `candidates_`."""

    @abstractmethod
    def _agreement(self, ours: torch.Tensor, theirs: torch.Tensor) -> float:
        """Between the search's answers and the teacher's."""

    @abstractmethod
    def _held_out_values(self, expected: Array, rule_base: RuleBase, shifts: Array) -> Array:
        """From the search's answers to the link's values."""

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

    def _for_a_fold(self) -> Self:
        model = super()._for_a_fold()
        model._is_a_fold = True
        return model

    def _splits(self, data: Dataset, rng: np.random.Generator) -> list[Split]:
        if data.splits is not None:
            require(
                all(len(train) and len(test) for train, test in data.splits), "cv gave a split with no rows on one side"
            )
            return data.splits
        if self.cv is not None:
            return data.folds(rng, int(self.cv))
        return data.folds(rng) if data.scheme.rows_are_related else enough_folds(data.folds(rng), _ENOUGH_HELD_OUT)

    def _limits(self, n_features: int) -> Plan:
        limits.enforce(self.max_rules, limits.RULES, "rules")
        n_terms = n_features if self.max_terms is None else int(self.max_terms)
        plan = Plan(n_features, int(self.max_rules), min(int(self.max_conditions), DEEPEST), n_terms)
        return plan.with_features(min(int(self.max_features or n_features), n_features))

    def _teacher(
        self, data: Dataset, assembly: Assembly, rows: Rows, folds: list[Fold], generator: torch.Generator
    ) -> Teacher | None:
        if self.teacher is None or isinstance(self.teacher, str):
            return Blend(rows, folds, generator, self.n_jobs) if self.teacher and is_worth_blending(rows) else None

        def ask(model: Any, X: Any) -> Array:
            return (self._answers_of(model, X, assembly.outputs) - assembly.shifts) / assembly.factors

        return OwnTeacher(rows, folds, generator, self.teacher, data, ask, self.n_jobs)

    def _effects(self, data: Dataset, outputs: Any) -> dict[str, int] | None:
        assert data.encoding is not None
        return effects_by_name(self.monotone, data, data.encoding)

    def _fit_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        is_outlier, ends = outliers_and_ends(data.X, data.y, data.task)
        # Values stop where the predictor would call them out of range.
        inputs = replace(Inputs.fit(ends[:, : data.X.shape[1]]), reach=RANGE_MARGIN)
        y, outputs = self._pulled_in(data, outputs, ends[:, data.X.shape[1] :])
        z, rng = scaled_rows(inputs, data.X), self._generator()
        splits = ((train, test[:: math.ceil(len(test) / _MOST_SCORED_ROWS)]) for train, test in self._splits(data, rng))
        folds = [Fold(*map(torch.from_numpy, split)) for split in splits]
        targets, factors, shifts = self._standard_targets(outputs, y)
        card = Card(self.family, len(z), outliers=int(is_outlier.sum()) or None, monotone=self._effects(data, outputs))
        card = self._with_budgets(card)
        sample = z if len(z) <= PROFILE_ROWS else z[rng.choice(len(z), PROFILE_ROWS, replace=False)]
        assembly = Assembly(data, inputs, outputs, card, factors, shifts, sample)
        if assembly.has_budget and data.front_end is not None and has_shared_work(data.front_end):
            chosen = affordable(data.front_end, data.X, targets, data.weights, Cost.allowed_by(card))
            assembly = replace(assembly, affordable=chosen)

        # Copies are no new evidence, so all weights together count as the distinct rows.
        weights = data.weights * (duplicate_groups(z).max() + 1) / data.weights.sum()
        aims, row_weights = (torch.tensor(values, dtype=torch.float32) for values in (targets, weights))
        rows = Rows(
            torch.from_numpy(z), torch.tensor(assembly.encoding.sources), aims, is_classifier(self), row_weights
        )
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        with torch.no_grad(), one_thread():  # its arrays are too small for more
            return self._search(data, assembly, rows, folds, generator)

    def _search(
        self, data: Dataset, assembly: Assembly, rows: Rows, folds: list[Fold], generator: torch.Generator
    ) -> RuleBase:
        plan, fits = self._limits(rows.z.shape[1]), assembly.fits
        self.candidates_: list[dict[str, Any]] = []
        self.teacher_agreement_: float | None = None
        signs = None
        if assembly.card.monotone:
            signs = torch.tensor(feature_signs(assembly.card, assembly.encoding, assembly.outputs), dtype=torch.float32)
        columns = None if assembly.affordable is None else torch.from_numpy(assembly.affordable)
        if not folds:  # a single row or group leaves nothing to validate on
            require(self.teacher in (None, "auto"), "a teacher needs rows to validate on, and so more than one group")
            return assembly.finished(*Search(Syllabus(rows, folds, generator, signs, columns), plan, fits).fit(None))

        teacher = self._teacher(data, assembly, rows, folds, generator)
        is_held_out = teacher is None or teacher.can_be_held_out
        if teacher is not None and not is_held_out:  # it may know every label, so only its own answers can judge
            rows = rows._replace(targets=teacher.answers(0, rows.as_donors(torch.arange(len(rows.z)))))
        feedback = None if rows.classify else Feedback.in_features(data.front_end)
        dynamics = None if feedback is None else Dynamics(assembly, feedback)
        judge = Judge(rows, folds, data.scheme.kind) if dynamics is None else dynamics.judge(rows, folds)
        search = Search(Syllabus(rows, folds, generator, signs, columns), plan, fits)
        with progress_bar("Training", search.most_stages, self.verbose) as after_stage:
            chosen = search.choose(judge, teacher, after_stage)
            if dynamics is not None and chosen is not None:
                chosen, assembly = dynamics.final_choice(search, chosen)
            shifts = np.zeros(1) if chosen is None else self._class_shifts(chosen.answers, judge)
            rule_base = (replace(assembly, shifts=shifts) if shifts.any() else assembly).finished(*search.fit(chosen))
        self.candidates_ = [
            self._listed(each, judge, is_held_out) | {"chosen": each is chosen} for each in search.candidates
        ]
        if chosen is None or self._is_a_fold:
            return rule_base
        answers = search.held_out_answers(chosen).expected
        if teacher is not None and chosen.is_taught:
            self.teacher_agreement_ = self._agreement(answers, teacher.held_out_answers())
        if not is_held_out:
            return rule_base

        expected = answers.double().numpy() * assembly.factors + assembly.shifts
        values, held_out_rows = self._held_out_values(expected, rule_base, shifts), [fold.test for fold in judge.folds]
        y_by_fold = [data.y[rows.numpy()] for rows in held_out_rows]  # as given, with any outliers
        if len(torch.cat(held_out_rows).unique()) < len(values):  # rows held out again are no new evidence
            y_by_fold, values = y_by_fold[:1], values[: len(y_by_fold[0])]
        method = "the folds that chose its size, which flatter it a little"
        rule_base = validated(rule_base, method, y_by_fold, values, data.scheme.kind == "periods")
        # Tuning for a free run costs a little one step ahead.
        return covering_its_own_errors(rule_base, data.X, data.y) if assembly.n_updates else rule_base

    def _class_shifts(self, answers: Answers, judge: Judge) -> Array:
        """To add to each class's score."""
        return np.zeros(1)

    def _listed(self, candidate: Candidate, judge: Judge, is_held_out: bool) -> dict[str, Any]:
        size = {"rules": candidate.n_rules, "trees": candidate.n_trees, "terms": candidate.n_terms}
        quality = self._quality(candidate.answers, judge) if is_held_out else {"error": candidate.answers.error}
        return size | {"penalty": candidate.penalty, "taught": candidate.is_taught} | quality

    def _checkpoint_of(self, rule_base: RuleBase) -> Checkpoint:
        """A splitter or a user's teacher cannot be stored."""
        parameters = self.get_params(deep=False)
        if not isinstance(self.cv, int | np.integer):
            parameters["cv"] = None
        if self.monotone is not None:  # by name, as JSON would turn positions into text
            parameters["monotone"] = rule_base.card.monotone
        if self.teacher is not None:
            parameters["teacher"] = "auto"
        return replace(super()._checkpoint_of(rule_base), parameters=parameters)


def _of_all_classes(expected: Array) -> Array:
    """The search leaves out the first of two."""
    return np.hstack([1 - expected, expected]) if expected.shape[1] == 1 else expected


@with_parameters
class SparseTSKClassifier(SparseTSK, Classifier):
    """A classifier of a few short rules. It needs no tuning: validation chooses its size and its penalty."""

    def _for_a_fold(self) -> Self:
        model = super()._for_a_fold()
        return model.set_params(positive=self.positive) if self.monotone else model  # the directions depend on it

    def _effects(self, data: Dataset, outputs: Any) -> dict[str, int] | None:
        if (effects := super()._effects(data, outputs)) is None:
            return None
        labels = outputs.labels
        require(
            len(labels) == 2,
            f"a monotone effect is that on the positive one of two classes, and there are {len(labels):,}; set one "
            "against the rest or, if they have an order, predict their rank as a number",
        )
        # Which class is the rarer may change with the next rows, and would turn every effect round.
        require(
            self._positive_index(labels, labels[:1]) == self._positive_index(labels, labels[1:]),
            f"a monotone effect is that on the positive class; say which of {listing(labels.tolist())} that is, with "
            "--positive or positive=",
        )
        return effects

    def _standard_targets(self, outputs: Any, y: Array) -> tuple[Array, Array, Array]:
        one_hot = self._targets(outputs, y)
        return one_hot[:, 1:] if outputs.size == 2 else one_hot, np.ones(1), np.zeros(1)

    def _answers_of(self, model: Any, X: Any, outputs: Any) -> Array:
        return probabilities(model, X, outputs.labels)[:, int(outputs.size == 2) :]

    def _agreement(self, ours: torch.Tensor, theirs: torch.Tensor) -> float:
        return (classes_of(ours) == classes_of(theirs)).double().mean().item()

    def _class_shifts(self, answers: Answers, judge: Judge) -> Array:
        expected, truth = (_of_all_classes(each.double().numpy()) for each in (answers.expected, judge.truth))
        shifts = shifts_for_weights(expected, truth, judge.weights.double().numpy())
        return shifts - shifts[0]  # the first of two classes keeps a score of 0

    def _held_out_values(self, expected: Array, rule_base: RuleBase, shifts: Array) -> Array:
        expected = _of_all_classes(expected)
        return shifted(expected, shifts) if shifts.any() else expected

    def _quality(self, answers: Answers, judge: Judge) -> dict[str, float]:
        return {"error": answers.error, "accuracy": (answers.hits * judge.weights).mean().item()}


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

    def _held_out_values(self, expected: Array, rule_base: RuleBase, shifts: Array) -> Array:
        return rule_base.outputs.link.values(expected)

    def _answers_of(self, model: Any, X: Any, outputs: Any) -> Array:
        given = predictions(model, X)
        require(given.size == len(given) * outputs.size, "the teacher gives other outputs than y has")
        return self._targets(outputs, given.reshape(len(given), -1) if outputs.size > 1 else given.ravel())

    def _agreement(self, ours: torch.Tensor, theirs: torch.Tensor) -> float:
        return 1 - ((ours - theirs).square().mean() / theirs.var(dim=0, correction=0).mean().clamp_min(1e-12)).item()

    def _quality(self, answers: Answers, judge: Judge) -> dict[str, float]:
        error = answers.error / judge.truth.shape[1]
        one_step = judge.marked([answers.expected]).error / judge.truth.shape[1]
        quality = {"r2": 1 - one_step, "rmse": one_step**0.5}  # the targets have a variance of 1
        if judge.held_out == "periods":
            quality = within_periods(quality, judge.truth.numpy(), judge.fold_sizes)
        free = (
            {} if answers.free_run_error is None else {"free_run_r2": 1 - answers.free_run_error / judge.truth.shape[1]}
        )
        return {"error": error, "r2": quality["r2"] or 0.0} | free
