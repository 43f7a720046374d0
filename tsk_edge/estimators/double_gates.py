"""What DG-TSK and DG-ALETSK share: a rule at each few training rows, and gates on features and rules at once."""

from abc import abstractmethod
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from tsk_edge import limits
from tsk_edge.estimators.gated import FEWEST_FEATURES, GatedEstimator
from tsk_edge.estimators.parameters import SPREAD, parameter, whole, with_parameters
from tsk_edge.formulas.aggregations import Aggregation
from tsk_edge.formulas.memberships import Gaussian
from tsk_edge.rulebase import Antecedents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN
from tsk_edge.rulebase.heads import all_features
from tsk_edge.rulebase.rule_base import enforce_size
from tsk_edge.training.clustering import group_means
from tsk_edge.training.examples import Examples
from tsk_edge.training.gates import DoubleGatedNetwork, GatedSets, Gates
from tsk_edge.training.ridge import leave_one_out_error
from tsk_edge.training.sets import Sets, TrainedSets
from tsk_edge.training.step import Recipe

Zetas = list[float]
_AS_GOOD = 1.1  # times the least error
_MORE_RULES = (0.05, 0.1)  # zetas
_NO_ERROR = 1e-3  # on targets of variance 1


class _Cut(NamedTuple):
    """What some zetas keep."""

    rules: Array
    features: Array
    antecedents: Antecedents


@with_parameters
class DoubleGatedEstimator(GatedEstimator):
    aggregation: ClassVar[Aggregation]

    n_points: int = parameter(
        300,
        "At most this many rules start, each at the mean of three neighbouring training rows.",
        whole(2, limits.RULES),
    )
    sigma_scale: float = parameter(1.0, "A factor on the sets' starting spread.", SPREAD)

    @abstractmethod
    def _gates(self, size: int) -> Gates: ...

    @abstractmethod
    def _gate_recipe(self, n_rows: int, n_features: int) -> Recipe: ...

    @abstractmethod
    def _spread(self, train: Examples) -> float: ...

    @abstractmethod
    def _zetas_to_try(self, n_features: int) -> tuple[Zetas, Zetas]:
        """For features and for rules."""

    def _choose(self, sample: Examples, train: Examples, rng: np.random.Generator) -> tuple[Array, Sets]:
        points = group_means(sample.sample(FEWEST_IN_A_MEAN * self.n_points, rng), is_classifier(self))
        spread = self.sigma_scale * self._spread(sample)
        centres = points.z.numpy(force=True)
        n_rules, n_features = centres.shape
        enforce_size(n_rules, n_features, n_outputs=0)

        def part(rules: Array, features: Array) -> Antecedents:
            kept = centres[np.ix_(rules, features)]
            return Antecedents.of(Gaussian(), self.aggregation, all_features(len(features)), kept, spread)

        rule_gates, feature_gates = self._gates(n_rules), self._gates(n_features)
        sets = GatedSets(part(np.arange(n_rules), np.arange(n_features)), feature_gates)
        network = DoubleGatedNetwork(sets, points.targets, rule_gates)
        self._open_gates(network, sample, self._gate_recipe(*sample.z.shape), rng)

        def best_cut(feature_choices: list[Array], rule_zetas: Zetas) -> _Cut:
            rule_zetas = rule_zetas if self.rule_zeta == "auto" else [float(self.rule_zeta)]
            rule_choices = [rule_gates.widest(zeta, self._fewest_rules(sample), self.max_rules) for zeta in rule_zetas]
            by_size = {(len(rules), len(kept)): (rules, kept) for kept, rules in product(feature_choices, rule_choices)}
            return _smallest_good([_Cut(*cut, part(*cut)) for cut in by_size.values()], sample)

        feature_zetas, rule_zetas = self._zetas_to_try(n_features)
        if self.feature_zeta != "auto":
            feature_zetas = [float(self.feature_zeta)]
        by_zeta = [feature_gates.widest(zeta, FEWEST_FEATURES, self.max_features) for zeta in feature_zetas]
        best = best_cut(by_zeta, rule_zetas)
        needed = self._with_needed(best.features, train, rng)
        if len(needed) > len(best.features):  # the rules were chosen without these, and may be too few to use them
            best = best_cut([needed], sorted({*rule_zetas, *_MORE_RULES}))
        return best.features, TrainedSets(best.antecedents)


def _smallest_good(cuts: list[_Cut], train: Examples) -> _Cut:
    """The one with the fewest conditions in all, of those that predict about as well as any under least squares."""
    if len(cuts) == 1 or len(train.z) == 1:  # no row could be left out
        return cuts[0]
    errors = np.array([leave_one_out_error(cut.antecedents, train.with_features(cut.features)) for cut in cuts])
    good = np.flatnonzero(errors <= _AS_GOOD * errors.min() + _NO_ERROR)
    return cuts[min(good, key=lambda place: (cuts[place].antecedents.centres.size, errors[place]))]
