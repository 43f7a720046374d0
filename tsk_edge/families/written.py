"""`train --start`: rules that someone wrote are tuned on data, and may get more rules for what they miss."""

from dataclasses import replace
from typing import Any

import torch
from typing_extensions import Self

from tsk_edge.checkpoint import Checkpoint
from tsk_edge.data.dataset import Dataset
from tsk_edge.errors import listing, require
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.parameters import instance, parameter, whole, with_parameters
from tsk_edge.estimators.tasks import Classifier, Regressor
from tsk_edge.families.added_rules import with_added_rules
from tsk_edge.registry import WRITTEN
from tsk_edge.rule_text.raw_units import RawRules
from tsk_edge.rule_text.rounding import coarsest, with_round_equations, with_round_sets
from tsk_edge.rulebase import Card, Classes, Consequents, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.monotone import made_monotone
from tsk_edge.rulebase.outputs import Threshold
from tsk_edge.rulebase.profile import PROFILE_ROWS
from tsk_edge.training.network import network_of, scores_and_profile
from tsk_edge.training.tuning import tuned


@with_parameters
class Tuned(TSKEstimator):
    """It takes datasets that `data.aligning.for_model` has given the columns of the start."""

    family = WRITTEN

    start: Any = parameter(None, "The rules to start from.", instance("a RuleBase", RuleBase))
    add_rules: int = parameter(0, "At most this many rules are added.", whole(0))
    max_conditions: int = parameter(3, "At most this many conditions in an added rule.", whole(1))
    max_terms: int = parameter(0, "At most this many terms in an added rule.", whole(0))

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(self._dataset(X, y, None, None))

    def _inputs(self, data: Dataset) -> Inputs:
        return replace(self.start.inputs, unread=frozenset(), blank_weights=None, scaled_in_float32=False)

    def _start_consequents(self, outputs: Any) -> Consequents:
        return self.start.consequents

    def _starting_point(self, data: Dataset, outputs: Outputs) -> RuleBase:
        """Nothing that was measured of the start holds for what comes of it."""
        old = self.start.card
        card = Card(old.family, len(data.X), locked_rules=old.locked_rules, monotone=old.monotone)
        return RuleBase(self._inputs(data), self.start.antecedents, self._start_consequents(outputs), outputs, card)

    def _fit_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        rule_base, rng = self._starting_point(data, outputs), self._generator()
        inputs, targets = rule_base.inputs, self._targets(outputs, data.y).astype(float)
        z = ((data.X - inputs.low) * inputs.scale).clip(-inputs.reach, 1 + inputs.reach)
        rule_base = tuned(rule_base, z, targets, rng)
        if self.add_rules:
            limits = {"max_rules": self.add_rules, "max_conditions": self.max_conditions, "max_terms": self.max_terms}
            larger = with_added_rules(
                rule_base, replace(data, X=z), targets, limits | {"random_state": self.random_state}
            )
            rule_base = (
                rule_base
                if larger is None
                else tuned(larger, z, self._targets(larger.outputs, data.y).astype(float), rng)
            )

        rows = rng.permutation(len(z))[:PROFILE_ROWS]
        z, aims = z[rows], rule_base.outputs.aims(rule_base.outputs.truth_of(data.y[rows]))
        rule_base = made_monotone(_with_profile(rule_base, z))
        if rule_base.antecedents.forest or RawRules(rule_base).is_general:
            rule_base = coarsest(with_round_sets, rule_base, z, aims, lambda rounded: True)
        return _with_profile(coarsest(with_round_equations, rule_base, z, aims, lambda rounded: True), z)

    def _checkpoint_of(self, rule_base: RuleBase) -> Checkpoint:
        return Checkpoint(rule_base)


def _with_profile(rule_base: RuleBase, z: Array) -> RuleBase:
    return replace(rule_base, profile=scores_and_profile(network_of(rule_base), torch.from_numpy(z))[1])


@with_parameters
class TunedClassifier(Tuned, Classifier):
    def _places(self, outputs: Classes) -> list[int]:
        """Of the data's classes, among the start's."""
        own, given = list(map(str, self.start.outputs.classes)), list(map(str, outputs.classes))
        unknown = [label for label in given if label not in own]
        require(not unknown, f"the data has the class {listing(unknown)}, and the rules have {listing(own)}")
        return list(map(own.index, given))

    def _start_outputs(self, data: Dataset) -> tuple[Classes, Any]:
        (outputs, weights), old = super()._start_outputs(data), self.start.outputs
        places, threshold = self._places(outputs), None
        if old.threshold is not None and old.threshold.class_index in places:
            threshold = Threshold(places.index(old.threshold.class_index), old.threshold.probability)
        is_kept = self.positive is None and old.event in places
        positive = places.index(old.event) if is_kept else outputs.positive
        return replace(outputs, link=old.link, threshold=threshold, positive=positive), weights

    def _start_consequents(self, outputs: Any) -> Consequents:
        start, places = self.start, self._places(outputs)
        weights, biases = start.consequents.weights[:, places], start.consequents.biases[:, places]
        if start.has_one_equation:
            weights, biases = weights - weights[:, :1], biases - biases[:, :1]
        return replace(start.consequents, weights=weights, biases=biases)


@with_parameters
class TunedRegressor(Tuned, Regressor):
    def _start_outputs(self, data: Dataset) -> tuple[Any, Any]:
        return self.start.outputs.without_intervals(), data.weights


TUNED = {kind._task.name: kind for kind in (TunedClassifier, TunedRegressor)}
