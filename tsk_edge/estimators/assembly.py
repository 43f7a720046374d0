"""From the trees that a search grows to a whole rule base, and whether that is within its budget."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from tsk_edge.data.dataset import Dataset
from tsk_edge.estimators.blanks import with_blanks_judged
from tsk_edge.estimators.budget import Cost, room_for_rules
from tsk_edge.estimators.feature_costs import cost_of
from tsk_edge.estimators.sharp_ramps import float32_shows, gentler
from tsk_edge.estimators.train import taking
from tsk_edge.exporters.c.fixed.weights import eight_bit
from tsk_edge.rule_text.rounding import coarsest, with_round_equations, with_round_sets
from tsk_edge.rulebase import Antecedents, Card, Consequents, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.training.network import network_of, scores_and_profile
from tsk_edge.training.output_error import Runs, tuned
from tsk_edge.training.sparse.conversion import in_reading_order, parts_of
from tsk_edge.training.sparse.problem import Features
from tsk_edge.training.sparse.selection import MOST_FEATURES
from tsk_edge.training.sparse.trees import Trees

_ORDERING_ROWS, _ROUNDING_ROWS = 500, 1500
_HARMLESS = 1.005  # times the squared error of a free run
_LUCK = 32, 20, 0  # the flash, instructions and RAM by which a term with other weights may cost more
_FEATURES_PRICED = 8  # where they cost alike, or have been priced already


@dataclass(frozen=True, eq=False)
class Assembly:
    data: Dataset  # encoded
    inputs: Inputs
    outputs: Outputs
    card: Card
    factors: Array  # these two turn the search's scores into the rule base's
    shifts: Array
    sample: Array  # of the scaled rows
    affordable: Array | None = None  # the features that the rules may read, where a front end's share work
    runs: Runs | None = None  # of a NARX model
    n_updates: int = 0  # by which that is tuned for them

    @property
    def encoding(self) -> Inputs:
        assert self.data.encoding is not None
        return self.data.encoding

    def _rule_base(self, antecedents: Antecedents, equations: Consequents) -> RuleBase:
        """Two classes have one equation: the first class keeps a score of 0."""
        before = self.outputs.size - equations.biases.shape[1]
        weights = np.pad(equations.weights * self.factors[:, None], [(0, 0), (before, 0), (0, 0)])
        biases = np.pad(equations.biases * self.factors, [(0, 0), (before, 0)])
        forest = antecedents.forest
        assert forest is not None
        biases[forest.tree_of_rule == 0] += forest.n_trees * self.shifts
        consequents = Consequents(equations.features, weights, biases)
        return RuleBase(self.inputs, antecedents, consequents, self.outputs, self.card)

    def rough(self, trees: Trees, features: Features) -> RuleBase:
        """It can answer, and no more."""
        return self._rule_base(*parts_of(trees, features))

    def _cost(self, rule_base: RuleBase) -> Cost:
        whole = replace(taking(self.encoding, rule_base), front_end=self.data.front_end)
        return Cost.of(with_blanks_judged(whole, self.data.telling_blanks))

    @cached_property
    def _room(self) -> Cost:
        features, costs = np.arange(self.inputs.n_features) if self.affordable is None else self.affordable, []
        weights = np.linspace(0.1, 1, 1 if len(self.outputs.classes) == 2 else self.outputs.size).reshape(1, -1, 1)
        is_alike = self.data.front_end is None or self.affordable is not None
        n_priced = min(len(features), _FEATURES_PRICED if is_alike else MOST_FEATURES)
        for feature in features[np.linspace(0, len(features) - 1, n_priced).round().astype(int)]:
            equations = Consequents(np.array([[feature]]), weights, weights[..., 0])
            costs.append(np.add(self._cost(self._rule_base(Antecedents.always(feature), equations)), _LUCK))
        least = Cost(*np.max(costs, axis=0).tolist())
        if self.affordable is None or self.data.front_end is None:
            return room_for_rules(Cost.allowed_by(self.card), least)
        return room_for_rules(
            Cost.allowed_by(self.card), least, cost_of(self.data.front_end, self.inputs, self.affordable)
        )

    def _whole(self, trees: Trees, features: Features) -> RuleBase:
        # The search takes the second of two classes for the event, and readers want the lowest risk first.
        sign = -1 if getattr(self.outputs, "event", None) == 0 else 1
        rows = self.sample[:: 1 + len(self.sample) // _ORDERING_ROWS]
        rule_base = self._rule_base(*in_reading_order(*parts_of(trees, features), rows, sign))
        _, profile = scores_and_profile(network_of(rule_base).float(), torch.from_numpy(self.sample))
        return replace(rule_base, profile=profile)

    @property
    def has_budget(self) -> bool:
        return not Cost.allowed_by(self.card).is_unlimited

    def _is_within_budget(self, rule_base: RuleBase) -> bool:
        return not self.has_budget or self._cost(rule_base).is_within(self._room)

    def _fits_in_eight_bits(self, rule_base: RuleBase) -> bool:
        return not self.has_budget or self._is_within_budget(eight_bit(rule_base.in_float32()))

    def fits(self, trees: Trees, features: Features) -> bool:
        return not self.has_budget or self._fits_in_eight_bits(self._whole(trees, features))

    def _rounded(self, rule_base: RuleBase, z: Array, aims: Array) -> RuleBase:
        """To short decimals. If only 8-bit weights fit, it has those, so that what runs is what users validate."""
        rule_base = coarsest(with_round_sets, rule_base, z, aims, self._fits_in_eight_bits)
        if self.runs is not None and self._fits_in_eight_bits(better := tuned(rule_base, self.runs, self.n_updates)):
            rule_base = better
        if not self._is_within_budget(rule_base):
            return eight_bit(rule_base.in_float32())

        def is_allowed(rounded: RuleBase) -> bool:
            """A free run adds up what is harmless in one step."""
            runs_as_well = self.runs is None or self.runs.cost(rounded) <= _HARMLESS * self.runs.cost(rule_base)
            return runs_as_well and self._is_within_budget(rounded)

        return coarsest(with_round_equations, rule_base, z, aims, is_allowed)

    def finished(self, trees: Trees, features: Features) -> RuleBase:
        data, rows = self.data, slice(None, None, 1 + len(self.data.X) // _ROUNDING_ROWS)
        z, aims = self.inputs.transform(data.X[rows]), self.outputs.aims(self.outputs.truth_of(data.y[rows]))
        # Only with its encoding does it know which features are words and flags.
        whole = taking(self.encoding, self._whole(trees, features))
        rule_base = self._rounded(whole, z, aims)
        if float32_shows(rule_base):
            others = (
                self._rounded(each, z, aims) for each in gentler(whole, z, aims) if self._fits_in_eight_bits(each)
            )
            rule_base = next((each for each in others if not float32_shows(each)), rule_base)
        return replace(rule_base, inputs=self.inputs)
