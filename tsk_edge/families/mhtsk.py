"""MHTSK: hundreds of rules, in heads that each read a few features, with Gaussian sets under the product."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from sklearn.feature_selection import f_classif, f_regression

from tsk_edge.errors import require, without_warnings
from tsk_edge.estimators.parameters import FLAG, NONE, SHARE, SPREAD, number, one_of, parameter, whole, with_parameters
from tsk_edge.estimators.published import WIDE, PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import UngatedEstimator
from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.memberships import Gaussian
from tsk_edge.rulebase import Antecedents
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.rule_base import enforce_size
from tsk_edge.training.clustering import fuzzy_c_means
from tsk_edge.training.examples import Examples
from tsk_edge.training.network import Network
from tsk_edge.training.rule_extraction import strong_rules, telling_rules
from tsk_edge.training.sets import Sets, SoftplusSets

_VERY_WIDE = 5000


@with_parameters
class MHTSK(UngatedEstimator):
    family = "mhtsk"
    _least_head: ClassVar[int] = 1  # features, by default
    _f_test: ClassVar[Callable[[Array, Array], tuple[Array, Array]]]

    epochs: int = 100
    learning_rate: float | str = 0.01
    batch_size: int | str | None = 64
    n_heads: int | None = parameter(
        None, "The number of heads. By default it follows from the number of features.", whole(1), NONE
    )
    head_size: int | None = parameter(
        None,
        "The features in a head. By default 2% of them, or 1% above 5,000, and in a classifier at least 8.",
        whole(1),
        NONE,
    )
    head_size_ratio: float | None = parameter(
        None, "Instead of `head_size`: a head's share of all features.", SHARE, NONE
    )
    fcr_target: float | None = parameter(
        None,
        "Instead of `n_heads`: the expected share of features that the heads cover.",
        number("between 0 and 1", lambda share: 0 < share < 1),
        NONE,
    )
    head_sampling: str = parameter(
        "uniform",
        'How a head draws its features: "uniform", or "relevance" to favour those that tell about the target.',
        one_of("uniform", "relevance"),
    )
    instance_sample_fraction: float = parameter(0.8, "The share of rows that a head clusters.", SHARE)
    fcm_m: float = parameter(2.0, "The fuzzifier of fuzzy C-means.", number("above 1", lambda m: m > 1))
    rule_sigma: float = parameter(1.0, "The sets' spread, in training ranges.", SPREAD)
    rule_extraction: bool = parameter(False, "Keep the best rules and train again.", FLAG)
    crcr_us: float = parameter(0.5, "Extraction keeps the rules that hold this share of the peak firing.", SHARE)
    crcr_s: float = parameter(
        0.5, "In a classifier it also keeps those that hold this share of the power to tell classes apart.", SHARE
    )

    def _head_layout(self, n_features: int) -> tuple[int, int]:
        """The number of heads, and of features in each."""
        require(self.head_size is None or self.head_size_ratio is None, "give head_size or head_size_ratio, not both")
        require(self.n_heads is None or self.fcr_target is None, "give n_heads or fcr_target, not both")
        ratio = self.head_size_ratio or (0.01 if n_features > _VERY_WIDE else 0.02)
        least_size = self._least_head if self.head_size_ratio is None else 1
        size = min(int(self.head_size or max(least_size, round(ratio * n_features))), n_features)
        if self.n_heads is not None:
            return int(self.n_heads), size
        if self.fcr_target is None and n_features > WIDE:
            return 300 if n_features > _VERY_WIDE else 200, size
        return math.ceil(-math.log1p(-(self.fcr_target or 0.85)) * n_features / size), size

    def _relevance(self, z: Array, y: Array) -> Array:
        """Each feature's share of all F statistics, kept positive and finite so that any feature can be drawn."""
        f_test = type(self)._f_test
        with without_warnings():  # constant features have none
            f = np.max([f_test(z.astype(np.float64), target)[0] for target in y.reshape(len(y), -1).T], axis=0)
        f = np.clip(np.nan_to_num(f, nan=0.0), 1e-6, 1e6)
        return f / f.sum()

    def _draw_features(self, z: Array, y: Array, n_heads: int, size: int, rng: np.random.Generator) -> Array:
        """Distinct features for each head."""
        n_features = z.shape[1]
        odds = self._relevance(z, y) if self.head_sampling == "relevance" else None
        heads: list[Array] = []
        if n_features <= WIDE:  # the first heads share out all features like a deck of cards, so that none is left out
            hands = np.resize(rng.permutation(n_features), (math.ceil(n_features / size), size))
            heads = list(hands[:n_heads])
        heads += [rng.choice(n_features, size, replace=False, p=odds) for _ in range(n_heads - len(heads))]
        return np.sort(heads, axis=1)

    def _start_sets(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> Sets:
        (n_rows, n_features), n_sets = z.shape, int(self.n_mfs)
        n_heads, size = self._head_layout(n_features)
        enforce_size(n_heads * n_sets, size, n_outputs)
        features = self._draw_features(z, y, n_heads, size, rng)
        n_drawn = max(1, round(self.instance_sample_fraction * n_rows))

        def cluster(heads: Array) -> Array:
            points = np.stack([z[np.ix_(rng.choice(n_rows, n_drawn, replace=False), head)] for head in heads])
            return fuzzy_c_means(points, n_sets, float(self.fcm_m), rng).reshape(-1, size)

        groups = row_chunks(n_heads, n_drawn * (size + n_sets))
        centres = np.concatenate([cluster(features[group]) for group in groups])
        start = Antecedents.of(Gaussian(), Product(), features, centres, spreads=float(self.rule_sigma))
        return SoftplusSets(start) if n_features <= WIDE else Sets(start)

    def _best_rules(self, firing: Array, train: Examples) -> Array:
        return strong_rules(firing, self.crcr_us)

    def _train(self, sets: Sets, train: Examples, validation: Examples | None, rng: np.random.Generator) -> Network:
        if not self.rule_extraction:
            return super()._train(sets, train, validation, rng)
        if sets.trainable:
            network = super()._train(sets, train, validation, rng)
        else:  # training could not change the firing that the rules are judged by
            network = self._start_network(sets, train, rng)
        kept = self._best_rules(network.all_firing(train.z).numpy(force=True), train)
        fewer = sets.antecedents().pick(kept)
        return super()._train(SoftplusSets(fewer) if sets.trainable else Sets(fewer), train, validation, rng)


@with_parameters
class MHTSKClassifier(MHTSK, PublishedClassifier):
    """Multihead TSK classifier (Bian, Chang, Wang and Pal 2025), meant for thousands of features."""

    _least_head = 8  # with fewer it falls behind a linear model
    _f_test = f_classif

    def _best_rules(self, firing: Array, train: Examples) -> Array:
        telling = telling_rules(firing, train.targets.argmax(dim=1).numpy(force=True), self.crcr_s)
        return np.union1d(super()._best_rules(firing, train), telling)


@with_parameters
class MHTSKRegressor(MHTSK, PublishedRegressor):
    """Multihead TSK regressor, meant for thousands of features, with consequents by least squares."""

    _f_test = f_regression

    epochs: int = 10  # they only shape the sets, which overfit if trained for long
    consequents: str = "auto"
