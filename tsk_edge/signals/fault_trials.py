"""Tries sets of features for a detector, with a few quick modes: what each costs, and how well known faults show."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tsk_edge.data.dataset import Dataset
from tsk_edge.estimators.budget import Cost, stand_in
from tsk_edge.registry import DETECTOR
from tsk_edge.rulebase import Card, Inputs, RuleBase
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN, NOVELTY_REACH
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.outputs.classification import area_under_curve
from tsk_edge.signals.trials import Trial
from tsk_edge.training.anomaly import N_LINKS, fit_modes
from tsk_edge.training.modes import Size

_FEWEST_FEATURES, _MOST_FEATURES, _MODES, _FOLDS = 12, 1000, 4, 2
_SLIGHT = 0.01  # of the AUC, which is not worth being blind to faults of other kinds


def least_cost(sample: Dataset) -> Cost:
    """Of a detector that makes some use of these features."""
    n_features = sample.X.shape[1]
    features = np.unique(np.linspace(0, n_features - 1, _FEWEST_FEATURES).astype(int))
    inputs = replace(Inputs.fit(np.vstack([sample.X - 1, sample.X + 1])), reach=NOVELTY_REACH)
    detector = RuleBase.detector(inputs, stand_in(features, 0, 2, has_floors=True), Anomalies(), Card(DETECTOR))
    return Cost.of(replace(detector, front_end=sample.front_end))


def _auc(sample: Dataset) -> float | None:
    """Of the faults against held-out normal rows, if there are enough of those."""
    normal, aucs = sample.take(~sample.is_fault), []
    inputs = Inputs.fit(normal.X)
    z, faults = (inputs.transform(X, NOVELTY_REACH) for X in (normal.X, sample.X[sample.is_fault]))
    for train, test in normal.folds(np.random.default_rng(0), _FOLDS):
        if len(train) >= FEWEST_IN_A_MEAN:
            scores = fit_modes(z[train], Size(z.shape[1], N_LINKS, _MODES), 0).novelty(np.vstack([z[test], faults]))
            aucs.append(area_under_curve(np.arange(len(scores)) >= len(test), scores))
    return float(np.mean(aucs)) if aucs else None


def try_on_faults(samples: Iterable[tuple[str, Dataset]]) -> list[Trial]:
    """The first stays unless another halves what it lacks. None if the rows are too few."""
    aucs: dict[str, float] = {}
    for name, sample in samples:
        if aucs and sample.X.shape[1] > _MOST_FEATURES:
            continue
        if (auc := _auc(sample)) is None:
            return []
        aucs[name] = auc
        if len(aucs) == 1 and auc >= 1 - _SLIGHT:
            break
    first, best = next(iter(aucs)), max(aucs, key=aucs.__getitem__)
    chosen = best if aucs[best] - aucs[first] > max(_SLIGHT, (1 - aucs[first]) / 2) else first
    return [Trial(name, f"AUC {auc:.3f}", name == chosen) for name, auc in aucs.items()]
