"""MHTSK's parameters, its heads, and rule extraction."""

import math
import warnings
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.feature_selection import f_classif, f_regression

from tsk_edge.errors import require
from tsk_edge.estimators.base import WIDE, TSKEstimator
from tsk_edge.rulebase import Heads
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.model import enforce_size
from tsk_edge.rulebase.simplify import pick_rules
from tsk_edge.training.clustering import fuzzy_c_means
from tsk_edge.training.descent import Examples
from tsk_edge.training.extraction import extract_rules
from tsk_edge.training.heads import HeadRules, draw_features
from tsk_edge.training.network import Network

_VERY_WIDE = 5000


@dataclass(eq=False, repr=False, kw_only=True)
class MHTSK(TSKEstimator):
    epochs: int = 100
    learning_rate: float | str = 0.01
    batch_size: int | str | None = 64
    n_heads: int | None = None
    head_size: int | None = None
    head_size_ratio: float | None = None
    fcr_target: float | None = None
    head_sampling: str = "uniform"
    instance_sample_fraction: float = 0.8
    fcm_m: float = 2.0
    rule_sigma: float = 1.0
    rule_extraction: bool = False
    crcr_us: float = 0.5
    crcr_s: float = 0.5

    def _head_layout(self, n_features: int) -> tuple[int, int]:
        """The number of heads, and of features in each."""
        require(self.head_size is None or self.head_size_ratio is None, "give head_size or head_size_ratio, not both")
        require(self.n_heads is None or self.fcr_target is None, "give n_heads or fcr_target, not both")
        ratio = self.head_size_ratio or (0.01 if n_features > _VERY_WIDE else 0.02)
        size = min(int(self.head_size or max(1, round(ratio * n_features))), n_features)
        if self.n_heads is not None:
            return int(self.n_heads), size
        if self.fcr_target is None and n_features > WIDE:
            return 300 if n_features > _VERY_WIDE else 200, size
        return math.ceil(-math.log1p(-(self.fcr_target or 0.85)) * n_features / size), size

    def _relevance(self, z: Array, y: Array) -> Array:
        """Each feature's F statistic, kept positive and finite so that any feature can be drawn."""
        f_test = f_classif if is_classifier(self) else f_regression
        with warnings.catch_warnings(action="ignore"):  # constant features have none
            f = f_test(z.astype(np.float64), y)[0]
        return np.clip(np.nan_to_num(f, nan=0.0), 1e-6, 1e6)

    def _start_rules(self, z: Array, y: Array, n_outputs: int, rng: np.random.Generator) -> HeadRules:
        n_rows, n_features = z.shape
        n_heads, size = self._head_layout(n_features)
        enforce_size(n_heads * int(self.n_mfs), size, n_outputs)
        relevance = self._relevance(z, y) if self.head_sampling == "relevance" else None
        narrow = n_features <= WIDE
        features = draw_features(n_features, n_heads, size, rng, deal=narrow, relevance=relevance)
        n_drawn = max(1, round(self.instance_sample_fraction * n_rows))

        def cluster(heads: Array) -> Array:
            points = np.stack([z[np.ix_(rng.choice(n_rows, n_drawn, replace=False), head)] for head in heads])
            return fuzzy_c_means(points, int(self.n_mfs), float(self.fcm_m), rng)

        groups = row_chunks(n_heads, n_drawn * (size + int(self.n_mfs)))
        centres = np.concatenate([cluster(features[group]) for group in groups])
        heads = Heads(features, centres, np.full((1, 1, 1), float(self.rule_sigma)), np.ones(centres.shape[:2], int))
        return HeadRules(heads, trainable=narrow)

    def _train(
        self, network: Network, train: Examples, validation: Examples | None, rng: np.random.Generator
    ) -> Network:
        trainable = network.rules.trainable
        if not self.rule_extraction:
            return super()._train(network, train, validation, rng)
        if trainable:  # otherwise training cannot change the firing that the rules are judged by
            super()._train(network, train, validation, rng)
        classes = train.targets.argmax(dim=1).numpy(force=True) if is_classifier(self) else None
        kept = extract_rules(network.firing(train.z).numpy(force=True), classes, self.crcr_us, self.crcr_s)
        heads = cast(Heads, pick_rules(network.rules.describe(), kept, np.ones(len(kept), int)))
        smaller = Network(HeadRules(heads, trainable), train.targets.shape[1]).to(train.z.device, torch.float32)
        return super()._train(smaller, train, validation, rng)
