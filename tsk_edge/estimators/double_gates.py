"""What DG-TSK and DG-ALETSK share: a rule at each few training rows, and gates on features and rules at once."""

from abc import abstractmethod
from itertools import product
from typing import ClassVar

import numpy as np
from sklearn.base import is_classifier

from tsk_edge import limits
from tsk_edge.estimators import allowed
from tsk_edge.estimators.gated import FEWEST_FEATURES, GatedEstimator
from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.formulas.aggregations import Aggregation
from tsk_edge.formulas.memberships import Gaussian
from tsk_edge.rulebase import Antecedents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN
from tsk_edge.rulebase.heads import all_features
from tsk_edge.rulebase.rule_base import enforce_size
from tsk_edge.training.examples import Examples
from tsk_edge.training.gates import DoubleGatedNetwork, GatedSets, Gates
from tsk_edge.training.microaggregation import group_means
from tsk_edge.training.ridge import leave_one_out_error
from tsk_edge.training.sets import Sets, TrainedSets
from tsk_edge.training.step import Recipe

Zetas = list[float]
_AS_GOOD = 1.1  # times the least error
_NO_ERROR = 1e-3  # on targets of variance 1


@with_parameters
class DoubleGatedEstimator(GatedEstimator):
    aggregation: ClassVar[Aggregation]

    n_points: int = 300
    """At most this many rules start, each at the mean of three neighbouring training rows."""
    sigma_scale: float = 1.0
    """A factor on the sets' starting spread."""

    _allowed: ClassVar[allowed.Table] = {
        "n_points": [allowed.whole(2, limits.RULES)],
        "sigma_scale": [allowed.SPREAD],
    }

    @abstractmethod
    def _gates(self, size: int) -> Gates: ...

    @abstractmethod
    def _gate_recipe(self, n_rows: int, n_features: int) -> Recipe: ...

    @abstractmethod
    def _spread(self, train: Examples) -> float: ...

    @abstractmethod
    def _zetas_to_try(self, n_features: int) -> tuple[Zetas, Zetas]:
        """For features and for rules."""

    def _cuts(self, n_features: int) -> list[tuple[float, float]]:
        for_features, for_rules = self._zetas_to_try(n_features)
        if self.feature_zeta != "auto":
            for_features = [float(self.feature_zeta)]
        if self.rule_zeta != "auto":
            for_rules = [float(self.rule_zeta)]
        return list(product(for_features, for_rules))

    def _choose(self, train: Examples, rng: np.random.Generator) -> tuple[Array, Sets]:
        points = group_means(train.sample(FEWEST_IN_A_MEAN * self.n_points, rng), is_classifier(self))
        spread = self.sigma_scale * self._spread(train)
        centres = points.z.numpy(force=True)
        enforce_size(len(centres), centres.shape[1], n_outputs=0)

        def rules_at(centres: Array) -> Antecedents:
            return Antecedents.of(Gaussian(), self.aggregation, all_features(centres.shape[1]), centres, spread)

        rule_gates, feature_gates = map(self._gates, centres.shape)
        network = DoubleGatedNetwork(GatedSets(rules_at(centres), feature_gates), points.targets, rule_gates)
        self._open_gates(network, train, self._gate_recipe(*train.z.shape), rng)
        candidates = {}
        for feature_zeta, rule_zeta in self._cuts(centres.shape[1]):
            features = feature_gates.widest(feature_zeta, FEWEST_FEATURES, self.max_features)
            rules = rule_gates.widest(rule_zeta, self._fewest_rules(train), self.max_rules)
            candidates[len(features), len(rules)] = features, TrainedSets(rules_at(centres[np.ix_(rules, features)]))
        return best_by_least_squares(list(candidates.values()), train)


def best_by_least_squares(candidates: list[tuple[Array, Sets]], train: Examples) -> tuple[Array, Sets]:
    """The one with the fewest conditions in all, of those that predict about as well as any."""
    if len(candidates) == 1 or len(train.z) == 1:  # no row could be left out
        return candidates[0]
    errors = np.array([leave_one_out_error(sets.start, train.with_features(features)) for features, sets in candidates])
    good = np.flatnonzero(errors <= _AS_GOOD * errors.min() + _NO_ERROR)
    return candidates[min(good, key=lambda place: (candidates[place][1].start.centres.size, errors[place]))]
