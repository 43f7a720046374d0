"""From a fitted tree, in standardised features, to the parts of a rule base."""

import numpy as np

from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.memberships import Sigmoid
from tsk_edge.rulebase import Antecedents, Consequents
from tsk_edge.rulebase.antecedents import CRISP_SPREAD, MIN_SPREAD, NO_CONDITION
from tsk_edge.rulebase.arrays import Array
from tsk_edge.training.sparse.search import Fitted

_ORDERING_ROWS = 5000


def _first_places(mask: Array) -> tuple[Array, Array]:
    """For each row of the mask, the places where it holds, padded to one length; and which of those are real."""
    width = max(1, mask.sum(axis=1).max())
    places = np.argsort(~mask, axis=1, kind="stable")[:, :width]
    return places, np.take_along_axis(mask, places, axis=1)


def _antecedents(fitted: Fitted, rules: Array, padding_feature: int) -> Antecedents:
    trees, features = fitted.trees, fitted.problem.features
    read = trees.features[0]
    centres = (trees.thresholds[0] * features.deviations[read] + features.means[read]).numpy()
    spreads = (trees.spreads[0] * features.deviations[read]).numpy().clip(min=2 * MIN_SPREAD)
    is_flag = features.is_flag[read].numpy()
    centres[is_flag], spreads[is_flag] = 0.5, CRISP_SPREAD  # as they were, but for rounding

    # One more split, which stands for no condition, pads the shorter rules.
    columns = np.append(fitted.columns[read].numpy(), padding_feature)
    centres, spreads = np.append(centres, NO_CONDITION), np.append(spreads, 1.0)
    sides = np.pad(trees.sides[0].numpy()[rules], [(0, 0), (0, 1)])
    splits, is_real = _first_places(sides != 0)
    signs = np.where(is_real, np.take_along_axis(sides, splits, axis=1), 1.0)
    splits = np.where(is_real, splits, -1)
    return Antecedents.of(Sigmoid(), Product(), columns[splits], centres[splits], signs * spreads[splits])


def _rules_in_order(fitted: Fitted) -> Array:
    """Those in use, from the lowest risk or value to the highest, or class by class."""
    trees, problem = fitted.trees, fitted.problem
    rules = np.flatnonzero(trees.log_priors[0, :, 0].numpy() == 0)
    every = max(1, len(problem.targets) // _ORDERING_ROWS)
    firing = trees.firing(problem.features.x[::every])[0, rules].numpy() + 1e-12
    means = firing @ problem.targets[::every].numpy() / firing.sum(axis=1, keepdims=True)
    return rules[np.argsort(means[:, 0] if means.shape[1] == 1 else means.argmax(axis=1), kind="stable")]


def parts_of(fitted: Fitted) -> tuple[Antecedents, Consequents]:
    """The scores are those of the tree: one equation for two classes, and a standardised target."""
    trees, features = fitted.trees, fitted.problem.features
    rules = _rules_in_order(fitted)
    by_rule = trees.weights[0].double().numpy().transpose(1, 0, 2)[rules]
    slopes = by_rule[..., :-1] / features.deviations.numpy()
    biases = by_rule[..., -1] - slopes @ features.means.numpy()
    has_term = trees.has_term[0, 0, :, :-1].numpy().astype(bool)[rules] & (features.most > features.least).numpy()

    # Padding must not make a feature look read that is not.
    in_conditions = trees.features[0].numpy()[trees.sides[0].numpy()[rules].any(axis=0)]
    read = np.union1d(in_conditions, np.flatnonzero(has_term.any(axis=0)))
    padding_feature = int(fitted.columns[read[0] if len(read) else 0])

    places, is_real = _first_places(has_term)
    weights = np.take_along_axis(slopes, places[:, None], axis=2) * is_real[:, None]
    term_features = np.where(is_real, fitted.columns.numpy()[places], padding_feature)
    if (term_features == term_features[0]).all():
        term_features = term_features[:1]
    return _antecedents(fitted, rules, padding_feature), Consequents(term_features, weights, biases)
