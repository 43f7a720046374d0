"""From the first member's trees, in standardised features, to the parts of a rule base."""

import numpy as np

from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.memberships import Ramp
from tsk_edge.rulebase import Antecedents, Consequents, heads
from tsk_edge.rulebase.antecedents import CRISP_SPREAD, MIN_SPREAD, NO_CONDITION
from tsk_edge.rulebase.arrays import Array
from tsk_edge.training.sparse.problem import Features
from tsk_edge.training.sparse.trees import UNUSED, Trees

Rules = tuple[Antecedents, Consequents]


def _first_places(mask: Array) -> tuple[Array, Array]:
    """For each row of the mask, the places where it holds, padded to one length; and which of those are real."""
    width = max(1, mask.sum(axis=1).max())
    places = np.argsort(~mask, axis=1, kind="stable")[:, :width]
    return places, np.take_along_axis(mask, places, axis=1)


def _antecedents(trees: Trees, features: Features, rules: Array, padding_feature: int) -> Antecedents:
    read = trees.features[0]
    centres = (trees.thresholds[0] * features.deviations[read] + features.means[read]).numpy()
    spreads = (trees.widths[0] * features.deviations[read]).numpy().clip(min=2 * MIN_SPREAD)
    is_flag = features.is_flag[read].numpy()
    centres[is_flag], spreads[is_flag] = 0.5, CRISP_SPREAD  # as they were, but for rounding

    # One more split, which stands for no condition, pads the shorter rules.
    columns = np.append(features.columns[read].numpy(), padding_feature)
    centres, spreads = np.append(centres, NO_CONDITION), np.append(spreads, 1.0)
    sides = np.pad(trees.sides[0].numpy()[rules], [(0, 0), (0, 1)])
    splits, is_real = _first_places(sides != 0)
    signs = np.where(is_real, np.take_along_axis(sides, splits, axis=1), 1.0)
    splits = np.where(is_real, splits, -1)
    return Antecedents.of(Ramp(), Product(), columns[splits], centres[splits], signs * spreads[splits])


def parts_of(trees: Trees, features: Features) -> Rules:
    """With one equation for two classes, and for a standardised target. The rules stand tree by tree."""
    trees = trees.members(slice(0, 1))
    tree_of_rule = trees.tree_of_rule[0].numpy()
    rules = np.argsort(tree_of_rule, kind="stable")[np.count_nonzero(tree_of_rule == UNUSED) :]
    plain_rules = [(0, len(tree_of_rule) - trees.n_sloped), (0, 0)]
    has_term = np.pad(trees.has_term[0, 0].bool() & (features.most > features.least), plain_rules)[rules]
    slopes = np.pad(trees.slopes[0].double().transpose(0, 1), [*plain_rules, (0, 0)])[rules] * has_term[:, None]
    # A rule base takes the mean of its trees' answers, and not their sum.
    slopes = trees.n_trees * slopes / features.deviations.numpy()
    biases = trees.n_trees * trees.levels[0].double().numpy().T[rules] - slopes @ features.means.numpy()

    # Padding must not make a feature look read that is not.
    in_conditions = trees.features[0].numpy()[trees.sides[0].numpy().any(axis=0)]
    read = np.union1d(in_conditions, np.flatnonzero(has_term.any(axis=0)))
    padding_feature = int(features.columns[read[0] if len(read) else 0])

    places, is_real = _first_places(has_term)
    term_features = np.where(is_real, features.columns.numpy()[places], padding_feature)
    if (term_features[has_term.any(axis=1)] == term_features[0]).all():
        term_features = term_features[:1]
    consequents = Consequents(term_features, np.take_along_axis(slopes, places[:, None], 2) * is_real[:, None], biases)
    return _antecedents(trees, features, rules, padding_feature), consequents


def in_reading_order(antecedents: Antecedents, consequents: Consequents, z: Array, sign: int) -> Rules:
    """The same model. The first tree holds the mean score, and the others only what they add to it.

    A tree's rules run from the lowest score to the highest, or the other way for a `sign` of -1, or class by class.
    """
    assert antecedents.forest is not None
    tree_of_rule, firing = antecedents.forest.tree_of_rule, antecedents.firing(z) + 1e-12
    terms = np.einsum("nr,nrt->rt", firing, z[:, consequents.rule_features]) / firing.sum(axis=0)[:, None]
    means = np.einsum("rot,rt->ro", consequents.weights, terms) + consequents.biases
    by_tree = np.eye(antecedents.forest.n_trees)[tree_of_rule].T * firing.mean(axis=0)
    shifts = -(by_tree @ means) / by_tree.sum(axis=1, keepdims=True)
    shifts[0] = -shifts[1:].sum(axis=0)
    means += shifts[tree_of_rule]
    order = np.lexsort([sign * means[:, 0] if means.shape[1] == 1 else means.argmax(axis=1), tree_of_rule])
    features = heads.for_rules(consequents.features, len(order), order)
    biases = consequents.biases + shifts[tree_of_rule]
    return antecedents.pick(order), Consequents(features, consequents.weights[order], biases[order])
