"""AYATSK: a few rules over all features, with composite exponential sets under the Yager T-norm."""

import numpy as np

from tsk_edge import limits
from tsk_edge.estimators.parameters import number, one_of, parameter, with_parameters
from tsk_edge.estimators.published import PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import Formulas, GridEstimator
from tsk_edge.formulas.aggregations import Yager, yager_lambda
from tsk_edge.formulas.memberships import CompositeExponential
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.rule_base import enforce_size
from tsk_edge.training.sets import Sets, SharedSets


@with_parameters
class AYATSK(GridEstimator):
    family = "ayatsk"

    k: float = parameter(
        2.0, "K, above 1. Memberships stay above 1 / K.", number("above 1, up to 1e6", lambda k: 1 < k <= 1e6)
    )
    rule_base: str = parameter(
        "coco",
        'With "coco", rule r uses set r of every feature; "cartesian" takes all combinations.',
        one_of("coco", "cartesian"),
    )

    def _formulas(self, n_features: int) -> Formulas:
        return CompositeExponential(float(self.k)), Yager(yager_lambda(n_features, 1 / float(self.k)))

    def _start_sets(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> Sets:
        if self.rule_base == "coco":
            return super()._start_sets(z, y, n_outputs, rng)
        n_features, n_sets = z.shape[1], int(self.n_mfs)
        n_rules = n_sets ** min(n_features, 64)
        limits.enforce(n_rules, limits.RULES, f"rules for rule_base='cartesian' ({n_sets}^{n_features})")
        enforce_size(n_rules, n_features, n_outputs)
        place_values = n_sets ** np.arange(n_features)[::-1]  # a rule's choices are its number's digits, to base n_sets
        choices = np.arange(n_rules)[:, None] // place_values % n_sets
        return SharedSets(super()._start_sets(z, y, n_outputs, rng).start, choices)


@with_parameters
class AYATSKClassifier(AYATSK, PublishedClassifier):
    """Adaptive Yager T-norm TSK classifier (Xue, Yang and Wang 2025): `n_mfs` rules over all features."""


@with_parameters
class AYATSKRegressor(AYATSK, PublishedRegressor):
    """Adaptive Yager T-norm TSK regressor: `n_mfs` rules over all features, with consequents by least squares."""

    consequents: str = "auto"
