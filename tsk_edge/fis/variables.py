"""A rule base's rules as a .fis file can state them: at most one set for each input, and weights up to 1."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tsk_edge import registry
from tsk_edge.errors import require
from tsk_edge.formulas.aggregations import GeometricMean, Minimum, Product
from tsk_edge.formulas.links import TopUp
from tsk_edge.formulas.logic import Mixed
from tsk_edge.formulas.memberships import Gaussian, Ramp
from tsk_edge.rule_text.decimals import shortest
from tsk_edge.rule_text.raw_units import RawRules
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.premises import ABOVE, BELOW, TRAPEZOID, Condition, Premise
from tsk_edge.rulebase.simplify import merge_rules

_CANNOT = "a .fis file cannot hold"


def _check_writable(rule_base: RuleBase) -> None:
    membership, aggregation = rule_base.antecedents.membership, rule_base.antecedents.aggregation
    require(rule_base.front_end is None, f"{_CANNOT} a front end for windows, lags or spectra; ONNX and C can")
    require(not isinstance(rule_base.outputs.link, TopUp), f"{_CANNOT} highFIS's top-up probabilities; ONNX and C can")
    is_known = isinstance(membership, Gaussian | Ramp | Mixed) and isinstance(aggregation, Product | Minimum)
    require(
        is_known or (membership, aggregation) == (Gaussian(), GeometricMean()),
        f"{_CANNOT} {membership.kind} sets under the {aggregation.kind} aggregation; ONNX and C can",
    )


def _with_trapezoids(conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    """Of an AND rule. A rising ramp that ends before a falling one starts makes one set with it."""
    kept = list(conditions)
    for above in (each for each in conditions if each.shape == ABOVE and not each.is_negated):
        for below in (each for each in kept if each.shape == BELOW and not each.is_negated):
            if below.feature == above.feature and above.points[1] <= below.points[0]:
                kept[kept.index(above)] = Condition(above.feature, TRAPEZOID, above.points + below.points)
                kept.remove(below)
                break
    return tuple(kept)


class _ExactRules(RawRules):
    """With every digit of the sets. On a sharp ramp, those that a person is spared would show in the answer."""

    def _shortened(self, conditions: list[Condition]) -> list[Condition]:
        exact = []
        for condition in conditions:
            points, origin = np.array(self.scales.raw(condition).points), self.scales.origins[condition.feature]
            sizes = abs(origin) + np.abs(points).max()
            exact.append(condition._replace(points=tuple(shortest(points, 0 * points, sizes).tolist())))
        return exact


class FisRules:
    def __init__(self, rule_base: RuleBase) -> None:
        _check_writable(rule_base)
        self.rule_base = merge_rules(rule_base)
        self.raw, antecedents = _ExactRules(self.rule_base), self.rule_base.antecedents
        self.operators = self.raw.operators
        if isinstance(antecedents.aggregation, Minimum):
            self.operators = self.operators._replace(and_="minimum")
        # The n-th root of a product of Gaussians is a product of wider ones.
        self._widening = math.sqrt(antecedents.n_conditions) if antecedents.aggregation == GeometricMean() else 1
        self._heaviest = max(1.0, *(premise.weight for premise in self.raw.premises))

    def _premise(self, premise: Premise) -> Premise:
        conditions = premise.conditions if premise.is_or else _with_trapezoids(premise.conditions)
        if self._widening > 1:
            conditions = tuple(c._replace(points=(c.points[0], self._widening * c.points[1])) for c in conditions)
        return Premise(conditions, premise.is_or, premise.weight / self._heaviest)

    @cached_property
    def premises(self) -> list[Premise]:
        return list(map(self._premise, self.raw.premises))

    @cached_property
    def features(self) -> Array:
        """For each input of the file. Those that some rule needs twice come again at the end.

        A written model keeps the inputs that no rule reads, as its callers pass them.
        """
        inputs, n_copies = self.rule_base.inputs, Counter(self.rule_base.features_that_count.tolist())
        if self.rule_base.card.family == registry.WRITTEN:
            n_copies |= Counter(np.flatnonzero(inputs.is_numeric).tolist())
        for premise in self.premises:
            n_copies |= Counter(condition.feature for condition in premise.conditions)
        features = sorted(
            n_copies, key=lambda feature: (inputs.sources[feature], inputs.is_missing_flag[feature], feature)
        )
        return np.array(features + [each for each in features for _ in range(n_copies[each] - 1)] or [0])

    @cached_property
    def places(self) -> dict[int, list[int]]:
        """For each feature, the inputs that carry it."""
        places: dict[int, list[int]] = {}
        for place, feature in enumerate(self.features.tolist()):
            places.setdefault(feature, []).append(place)
        return places

    def coefficients(self) -> Array:
        """Rules x outputs x (the file's inputs and the constant)."""
        features, typical, slopes, levels = self.raw.equations
        first_places = np.zeros(self.rule_base.inputs.n_features, int)  # the others have no slopes
        first_places[list(self.places)] = [places[0] for places in self.places.values()]
        coefficients = np.zeros((*levels.shape, len(self.features) + 1))
        for rule, of_rule in enumerate(coefficients):
            np.add.at(of_rule.T, first_places[features[rule]], slopes[rule].T)
        coefficients[..., -1] = levels - (slopes * typical[:, None]).sum(axis=2)
        return coefficients * (self._heaviest if self.operators.is_sum else 1)

    def rows(self, z: Array) -> Array:
        """What to pass to the file for these scaled rows."""
        origins, units = self.raw.scales
        return (origins + units * z)[:, self.features]


def fis_rows(rule_base: RuleBase, X: Array) -> Array:
    """What to pass to the exported file for raw rows, with categories as their codes: filled, clipped and repeated."""
    return FisRules(rule_base).rows(rule_base.inputs.transform(np.asarray(X, float)))
