"""For the families that choose their features and rules by gates. What they keep is tuned as a small model."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from sklearn.base import is_regressor

from tsk_edge.data.relations import duplicate_groups
from tsk_edge.estimators.parameters import AUTO, NONE, number, parameter, whole, with_parameters
from tsk_edge.estimators.published import WIDE, PublishedEstimator
from tsk_edge.progress import progress_bar
from tsk_edge.rulebase.arrays import Array
from tsk_edge.training import stepwise
from tsk_edge.training.examples import Examples
from tsk_edge.training.loop import train_network
from tsk_edge.training.network import Network, StandardisedNetwork
from tsk_edge.training.sets import Sets
from tsk_edge.training.step import Recipe

_ZETA = number("from 0 to 1", lambda zeta: 0 <= zeta <= 1)
FEWEST_FEATURES = 2  # the first gate to open is often far ahead of the next
_MOST_ROWS = 1024  # that gates are judged on


@with_parameters
class GatedEstimator(PublishedEstimator):
    gate_epochs: int = parameter(
        300,
        "Passes over the rows, or over 1,024 of them, to open the gates. `epochs` then tunes what is kept.",
        whole(1),
    )
    max_features: int | None = parameter(
        64, "At most this many features are kept, however many gates open.", whole(1), NONE
    )
    max_rules: int | None = parameter(
        None, "At most this many rules are kept, however many gates open.", whole(1), NONE
    )
    feature_zeta: float | str = parameter(
        "auto",
        "Gates within this share of all gates' range from the widest keep their features. "
        '"auto" goes by the family, and up to 1,000 features then puts back those that a significance test calls for.',
        _ZETA,
        AUTO,
    )
    rule_zeta: float | str = parameter("auto", 'As `feature_zeta`, for rules. "auto" goes by the family.', _ZETA, AUTO)

    @abstractmethod
    def _choose(self, sample: Examples, train: Examples, rng: np.random.Generator) -> tuple[Array, Sets]:
        """The features to keep, and rules that read those as if there were no others. Gates see only the sample."""

    def _with_needed(self, features: Array, train: Examples, rng: np.random.Generator) -> Array:
        if self.feature_zeta != "auto" or train.z.shape[1] > WIDE:  # a few dozen rows cannot test thousands of genes
            return features
        model = stepwise.least_squares if is_regressor(self) else stepwise.logistic
        return stepwise.with_needed_features(features, train, model, self.max_features, rng)

    def _open_gates(self, network: Network, train: Examples, recipe: Recipe, rng: np.random.Generator) -> None:
        with progress_bar("Opening gates", recipe.epochs, self.verbose) as after_epoch:
            train_network(network, train, None, recipe, rng, after_epoch)

    def _start_network(self, sets: Sets, train: Examples, rng: np.random.Generator) -> Network:
        return StandardisedNetwork(sets, train)

    def _fewest_rules(self, train: Examples) -> int:
        return 2 if is_regressor(self) else train.targets.shape[1]

    def _trained_network(
        self, train: Examples, y: Array, validation: Examples | None, rng: np.random.Generator
    ) -> Network:
        # Copies are no new evidence for a feature or a rule.
        distinct = train.merged(torch.from_numpy(duplicate_groups(train.z.numpy(force=True))).to(train.z.device))
        sample = distinct.sample(_MOST_ROWS, rng)
        if is_regressor(self):  # gates hardly open on targets that are scaled to their range
            deviations = sample.targets.std(dim=0, correction=0).clamp_min(1e-6)
            sample = sample._replace(targets=sample.targets / deviations)
        features, sets = self._choose(sample, distinct, rng)
        small = self._train(sets, train.with_features(features), validation and validation.with_features(features), rng)
        antecedents = replace(small.sets.antecedents(), features=features[None])
        return Network(Sets(antecedents), replace(small.consequents(), features=features[None])).to(train.z.device)
