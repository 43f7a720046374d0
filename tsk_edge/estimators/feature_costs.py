"""Which of a window's or a clip's features a budget can pay for. They share work, as all bands do one transform."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tsk_edge.estimators.budget import Cost
from tsk_edge.formulas.links import Rescale
from tsk_edge.rulebase import Antecedents, Card, Consequents, Inputs, RuleBase, Target
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.slices import SliceFeatures
from tsk_edge.rulebase.front_end.windows import CORRELATION, OF_THE_SPECTRUM, POWER, WindowFeatures
from tsk_edge.training.sparse.selection import MOST_FEATURES

_SHARE = 0.9  # of what a budget has beyond the cheapest feature. The rest is left to the rules and the flag
_MOST_ROWS, _PENALTY = 5000, 1e-2


def has_shared_work(front_end: FrontEnd | None) -> bool:
    return front_end is not None and isinstance(front_end.steps[-1], WindowFeatures | SliceFeatures)


def cost_of(front_end: FrontEnd, inputs: Inputs, features: Array) -> Cost:
    """Of working out these features, and adding them up."""
    weights = np.linspace(0.1, 1, len(features))[None, None]
    consequents, target = Consequents(features[None], weights, np.zeros((1, 1))), Target(Rescale(0.0, 1.0))
    model = RuleBase(inputs, Antecedents.always(features[0]), consequents, target, Card("sparse"))
    return Cost.of(replace(model, front_end=front_end))


def _window_of(front_end: FrontEnd) -> tuple[WindowFeatures, Array]:
    """The step of a window or a frame, and which of its outputs each feature comes from."""
    step = front_end.steps[-1]
    assert isinstance(step, WindowFeatures | SliceFeatures)
    return (step.frame, step.sources) if isinstance(step, SliceFeatures) else (step, np.arange(step.n_outputs))


def _bundles(front_end: FrontEnd, features: Array) -> list[frozenset[int]]:
    """Features that may save more together than each would alone. Each is a bundle by itself too."""
    (window, sources), bundles = _window_of(front_end), defaultdict[object, set[int]](set)
    for feature in features.tolist():
        bundles[feature].add(feature)
        if (source := sources[feature]) < 0:
            continue
        statistic, channel = window.statistics[source], window.channels[source]
        work, channels = POWER if statistic in OF_THE_SPECTRUM else statistic, [channel]
        channels += [window.firsts[source]] if statistic == CORRELATION else []
        keys = [("source", source), ("work", work), ("on a channel", work, channel)]
        for key in [*keys, *(("channel", each) for each in channels)]:
            bundles[key].add(feature)
    return list(dict.fromkeys(map(frozenset, bundles.values())))


class _Fit:
    """Ridge regression on each feature and on its distance from its mean, which stands in for the rules."""

    def __init__(self, X: Array, aims: Array, weights: Array) -> None:
        rows = slice(None, None, 1 + len(X) // _MOST_ROWS)
        X, aims, shares = X[rows], aims[rows], weights[rows] / weights[rows].sum()
        centred = X - shares @ X
        terms = np.hstack([centred, np.abs(centred) - shares @ np.abs(centred)])
        self.terms = np.sqrt(shares)[:, None] * terms / (np.sqrt(shares @ np.square(terms)) + 1e-300)
        self.pulls, self.n_features = self.terms.T @ (np.sqrt(shares)[:, None] * aims), X.shape[1]

    def strongest(self, n_kept: int) -> Array:
        """Of the features, each judged alone."""
        explained = np.square(self.pulls).sum(axis=1).reshape(2, -1).sum(axis=0)
        return np.sort(np.argsort(-explained)[:n_kept])

    def losses(self, kept: Array, bundles: list[frozenset[int]]) -> Array:
        """By how much the error grows without each bundle, once the others have made up for it."""
        columns = np.append(kept, kept + self.n_features)
        terms = self.terms[:, columns]
        inverse = np.linalg.inv(terms.T @ terms + _PENALTY * np.eye(len(columns)))
        slopes, losses = inverse @ self.pulls[columns], []
        for bundle in bundles:
            places = np.searchsorted(kept, list(bundle))
            places = np.append(places, places + len(kept))
            losses.append((slopes[places] * np.linalg.solve(inverse[np.ix_(places, places)], slopes[places])).sum())
        return np.array(losses)


def _pruned(kept: Array, bundles: list[frozenset[int]], fit: _Fit, excess: Callable[[Array], float]) -> Array:
    """Drops the bundle that loses least for what it saves, until nothing is in excess or nothing more can be saved."""
    savings, now = dict.fromkeys(bundles, np.inf), excess(kept)
    while now > 0 and (bundles := [bundle for bundle in savings if 0 < len(bundle) < len(kept)]):
        losses, after = fit.losses(kept, bundles) + 1e-12, dict[int, float]()
        # Pricing is slow, so a bundle is priced anew only when it seems the best.
        while (best := int(np.argmax([savings[bundle] for bundle in bundles] / losses))) not in after:
            after[best] = excess(np.setdiff1d(kept, list(bundles[best])))
            savings[bundles[best]] = now - after[best]
        if after[best] >= now:
            break
        kept, now = np.setdiff1d(kept, list(bundles[best])), after[best]
        savings = {bundle - bundles[best]: saving for bundle, saving in reversed(savings.items())}
    return kept


def affordable(front_end: FrontEnd, X: Array, aims: Array, weights: Array, budget: Cost) -> Array:
    """The features of X that tell most about `aims`, and leave room for rules."""
    if budget.is_unlimited:
        return np.arange(X.shape[1])
    inputs, fit, (window, sources) = Inputs.fit(X), _Fit(X, aims, weights), _window_of(front_end)
    kept, one_of_each = fit.strongest(MOST_FEATURES), np.unique(window.statistics[sources], return_index=True)[1]
    cheapest = np.min([cost_of(front_end, inputs, np.array([feature])) for feature in one_of_each], axis=0)
    is_limited, limits = np.isfinite(budget), np.array(budget, float)
    allowed = (cheapest + _SHARE * (limits - cheapest))[is_limited]

    def excess(features: Array) -> float:
        """As shares of the budgets."""
        return float((np.array(cost_of(front_end, inputs, features))[is_limited] / allowed - 1).clip(0).sum())

    return _pruned(kept, _bundles(front_end, kept), fit, excess)
