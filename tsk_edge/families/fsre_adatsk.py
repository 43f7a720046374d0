"""FSRE-ADATSK: ADATSK, with gates that first choose its features, and then its rules from an enlarged rule base."""

import numpy as np
import torch

from tsk_edge.estimators.gated import FEWEST_FEATURES, GatedEstimator
from tsk_edge.estimators.parameters import SPREAD, parameter, whole, with_parameters
from tsk_edge.estimators.published import (
    WIDE,
    DescentEstimator,
    PublishedClassifier,
    PublishedRegressor,
    full_batch_descent,
)
from tsk_edge.formulas.aggregations import FLOAT32_STEP, AdaSoftmin
from tsk_edge.formulas.memberships import FlooredGaussian
from tsk_edge.rulebase import Antecedents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.heads import all_features
from tsk_edge.rulebase.rule_base import enforce_size
from tsk_edge.training.clustering import grid_centres
from tsk_edge.training.examples import Examples
from tsk_edge.training.gates import Gates, RuleGatedNetwork, TermGatedNetwork
from tsk_edge.training.network import means_and_deviations
from tsk_edge.training.sets import ROOT_2, MovingSets, Sets

_GATE_RATE = 0.1  # the paper's loss is twice ours


def enlarged_choices(n_sets: int, n_features: int) -> Array:
    """Each rule's set on each feature: all the same one, or with one feature a set up or down, wrapping around."""
    moves = np.vstack([np.zeros(n_features, int), np.eye(n_features, dtype=int), -np.eye(n_features, dtype=int)])
    return np.unique((np.arange(n_sets)[:, None, None] + moves).reshape(-1, n_features) % n_sets, axis=0)


def _gates(size: int) -> Gates:
    return Gates(size, lambda u: u * torch.exp((1 - u**2) / 2), start=0.01)


@with_parameters
class FSREADATSK(GatedEstimator):
    family = "fsre-adatsk"

    n_mfs: int = parameter(5, "Fuzzy sets on each feature that is kept, from which the rules are chosen.", whole(1))
    selection_mfs: int = parameter(10, "Fuzzy sets on each feature, and so rules, while features are chosen.", whole(1))
    gate_epochs: int = 1000
    rule_epochs: int = parameter(
        600,
        "As `gate_epochs`, which choose the features, but to choose the rules. More of them keep more rules.",
        whole(1),
    )
    sigma_scale: float = parameter(1.0, "The sets' sigma, in their features' deviations.", SPREAD)

    def _rules_at(self, centres: Array, train: Examples) -> Antecedents:
        spreads = means_and_deviations(train)[1].numpy(force=True) * (self.sigma_scale / ROOT_2)
        features = all_features(centres.shape[1])
        return Antecedents.of(
            FlooredGaussian(FLOAT32_STEP), AdaSoftmin(), features, centres, np.broadcast_to(spreads, centres.shape)
        )

    def _choose(self, sample: Examples, train: Examples, rng: np.random.Generator) -> tuple[Array, Sets]:
        paper_zetas = (0.5, 0.3) if sample.z.shape[1] <= WIDE else (0.4, 0.5)
        feature_zeta = paper_zetas[0] if self.feature_zeta == "auto" else float(self.feature_zeta)
        rule_zeta = paper_zetas[1] if self.rule_zeta == "auto" else float(self.rule_zeta)
        features = self._with_needed(self._select_features(sample, feature_zeta, rng), train, rng)
        return features, MovingSets(self._extract_rules(sample.with_features(features), rule_zeta, rng))

    def _select_features(self, train: Examples, zeta: float, rng: np.random.Generator) -> Array:
        n_rows, n_features = train.z.shape
        enforce_size(self.selection_mfs, n_features, train.targets.shape[1])
        start, gates = self._rules_at(grid_centres(self.selection_mfs, n_features), train), _gates(n_features)
        recipe = full_batch_descent(self.gate_epochs, _GATE_RATE, n_rows)
        self._open_gates(TermGatedNetwork(start, train, gates), train, recipe, rng)
        return gates.widest(zeta, FEWEST_FEATURES, self.max_features)

    def _extract_rules(self, train: Examples, zeta: float, rng: np.random.Generator) -> Antecedents:
        n_rows, n_features = train.z.shape
        enforce_size((2 * n_features + 1) * self.n_mfs, n_features, train.targets.shape[1])
        start = self._rules_at(grid_centres(self.n_mfs, 1)[enlarged_choices(self.n_mfs, n_features), 0], train)
        gates = _gates(start.n_rules)
        recipe = full_batch_descent(self.rule_epochs, min(_GATE_RATE, 1 / (n_features + 1)), n_rows)
        self._open_gates(RuleGatedNetwork(start, train, gates), train, recipe, rng)
        return start.pick(gates.widest(zeta, self._fewest_rules(train), self.max_rules))


@with_parameters
class FSREADATSKClassifier(DescentEstimator, FSREADATSK, PublishedClassifier):
    """ADATSK classifier that selects its features and extracts its rules (Xue, Chang, Wang, Zhang and Pal 2023)."""

    epochs: int = 1000


@with_parameters
class FSREADATSKRegressor(FSREADATSK, PublishedRegressor):
    """ADATSK regressor that selects its features and extracts its rules, which Adam and least squares then tune."""

    sigma_scale: float = 2.0  # narrower sets give each row to one rule, and the prediction jumps between them
    epochs: int = 100
    batch_size: int | str | None = 1024
    consequents: str = "auto"
