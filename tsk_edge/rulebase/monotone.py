"""Monotone effects: the proof that a model has those on its card, and the nearest model that does.

At each split, a tree of ramps mixes the answers of its two sides. So it never falls as a feature rises if

1. no rule has a negative slope on that feature, and
2. at each split on it, no rule above the ramp answers less than any rule below it. For that to hold on every row,
   these rules must have the same terms, and their biases must be in order.

A sum of such trees never falls either. The proof reads no threshold and no row, so it outlasts any rounding that keeps
signs and order. It is sufficient and not necessary: a monotone model may fail it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import quote, require, suggest
from tsk_edge.formulas.links import Softmax
from tsk_edge.rulebase.antecedents import NO_CONDITION
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import Card
from tsk_edge.rulebase.consequents import Consequents
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.outputs.classification import Classes

if TYPE_CHECKING:
    from tsk_edge.rulebase.rule_base import Outputs, RuleBase

WORDS = {1: "increasing", -1: "decreasing"}
_TIE = 1e-12  # of the largest number, for decimals that reach the same value by different sums


class Comparison(NamedTuple):
    """At one split on a constrained feature: no `upper` rule may score less than a `lower` one."""

    feature: int
    lower: Array
    upper: Array


def _way(outputs: Outputs) -> int:
    """An effect is that on the positive class, and the score is the second class's."""
    return -1 if isinstance(outputs, Classes) and outputs.event == 0 else 1


def feature_signs(card: Card, inputs: Inputs, outputs: Outputs) -> Array:
    """For each feature: 1 if no score may fall as it rises, -1 if none may rise, and 0 if it is free.

    The flag for "is missing" is free, as a blank is neither more nor less than a value.
    """
    if not card.monotone:
        return np.zeros(inputs.n_features, int)
    by_column = np.array([card.monotone.get(name, 0) for name in inputs.column_names])
    return _way(outputs) * by_column[inputs.sources] * (inputs.is_numeric & ~inputs.is_missing_flag)


def signs_of(rule_base: RuleBase) -> Array:
    return feature_signs(rule_base.card, rule_base.inputs, rule_base.outputs)


def with_signs(rule_base: RuleBase, signs: Array) -> RuleBase:
    """With the effects on its card that give its first features these signs, once columns or classes are renamed."""
    inputs, way = rule_base.inputs, _way(rule_base.outputs)
    effects = {
        inputs.column_names[inputs.sources[feature]]: way * int(signs[feature]) for feature in signs.nonzero()[0]
    }
    return replace(rule_base, card=replace(rule_base.card, monotone=effects or None))


def comparisons(rule_base: RuleBase) -> list[Comparison]:
    """A split comes before those beneath it. A model without a constraint has none."""
    if not rule_base.card.monotone or (forest := rule_base.antecedents.forest) is None:
        return []
    signs, found = signs_of(rule_base), []
    leaves = {~rule: [rule] for rule in range(rule_base.n_rules)}
    for split in reversed(range(len(forest.children))):
        below, above = (leaves.pop(child) for child in forest.children[split].tolist())
        leaves[split], feature = below + above, int(forest.features[split])
        if signs[feature]:
            lower, upper = (below, above) if signs[feature] > 0 else (above, below)
            found.append(Comparison(feature, np.array(lower), np.array(upper)))
    return found[::-1]


def in_order(biases: Array, compared: list[Comparison]) -> Array:
    """Rules x outputs, with the least largest change that puts them in order.

    Each goes midway between the highest bias that it must not be below, and the lowest that it must not be above.
    """
    floors, ceilings = _bounds(biases, biases, compared)
    return (floors + ceilings) / 2


def _bounds(floors: Array, ceilings: Array, compared: list[Comparison]) -> tuple[Array, Array]:
    """Each rule's floor also holds for the rules over it, and its ceiling for those under it."""
    floors, ceilings = floors.copy(), ceilings.copy()
    for _, lower, upper in compared:
        floors[upper] = np.maximum(floors[upper], floors[lower].max(axis=0))
        ceilings[lower] = np.minimum(ceilings[lower], ceilings[upper].min(axis=0))
    return floors, ceilings


def _by_feature(consequents: Consequents) -> tuple[Array, Array]:
    """The features that any term names, and rules x outputs x those features."""
    read, (n_rules, n_outputs) = np.unique(consequents.features), consequents.biases.shape
    limits.enforce(n_rules * n_outputs * len(read), limits.MODEL_NUMBERS, "parameters")
    weights = np.zeros((n_rules, len(read), n_outputs))
    places = np.arange(n_rules)[:, None], np.searchsorted(read, consequents.rule_features)
    np.add.at(weights, places, consequents.weights.transpose(0, 2, 1))
    return read, weights.transpose(0, 2, 1)


def _beyond_proof(rule_base: RuleBase) -> str | None:
    """What no change to the THEN parts can mend."""
    inputs, antecedents, outputs = rule_base.inputs, rule_base.antecedents, rule_base.outputs
    names, read = inputs.column_names, rule_base.features_that_count
    by_words = {names[column] for column in inputs.sources[read[~inputs.is_numeric[read]]]}
    for name in rule_base.card.monotone or {}:
        if name not in names and rule_base.front_end is None:  # a front end drops the columns that no rule reads
            return f"a monotone effect names {quote(name)}, which is no column; {suggest(name, names)}"
        if name in by_words:
            return f"{quote(name)} is a category, whose words have no order, so it can have no monotone effect"
    if outputs.classes and (outputs.size > 2 or not isinstance(outputs.link, Softmax)):
        return "a monotone effect can be proved only for values, or for the log odds of two classes"
    if antecedents.forest is None:
        return "a monotone effect can be proved only for rules that are the leaves of whole trees of ramps"
    if inputs.reach >= -NO_CONDITION / 2 and rule_base.n_rules > 1 and not antecedents.is_condition.all():
        return f"a monotone effect can be proved only if values stop within {-NO_CONDITION / 2:,.0f} of their ranges"
    return None


def violation(rule_base: RuleBase) -> str | None:
    """Why the model may break a monotone effect of its card, in one line. None proves that no input can."""
    monotone, inputs, consequents = rule_base.card.monotone, rule_base.inputs, rule_base.consequents
    if not monotone:
        return None
    if reason := _beyond_proof(rule_base):
        return reason
    if rule_base.outputs.classes and not rule_base.has_one_equation:
        return "a monotone effect can be proved only if the first class keeps a score of 0"

    def effect(feature: int) -> str:
        name = inputs.column_names[inputs.sources[feature]]
        return f"the effect of {quote(name)} must be {WORDS[monotone[name]]}"

    signed = consequents.weights * signs_of(rule_base)[consequents.rule_features][:, None]
    for rule, _, term in np.argwhere(signed < 0)[:1]:
        return f"{effect(consequents.rule_features[rule, term])}, but its term in rule {rule + 1} has the other sign"

    (_, weights), biases = _by_feature(consequents), consequents.biases.astype(float)
    tie = _TIE * max(1, np.abs(biases).max(), np.abs(weights).max())
    for feature, lower, upper in comparisons(rule_base):
        rules = np.sort(np.append(lower, upper))
        if (differs := (np.abs(weights[rules] - weights[rules[0]]) > tie).any(axis=(1, 2))).any():
            pair = f"rules {rules[0] + 1} and {rules[differs.argmax()] + 1}"
            return f"{effect(feature)}, which is proved only if {pair}, beneath a ramp on it, have the same terms"
        for output in np.flatnonzero(biases[lower].max(axis=0) > biases[upper].min(axis=0) + tie)[:1]:
            highest, lowest = lower[biases[lower, output].argmax()], upper[biases[upper, output].argmin()]
            first, second = sorted((highest + 1, lowest + 1))
            return (
                f"{effect(feature)}, but rules {first} and {second}, on either side of a ramp on it, go the other way"
            )
    return None


def require_monotone(rule_base: RuleBase) -> None:
    reason = violation(rule_base)
    require(reason is None, str(reason))


def made_monotone(rule_base: RuleBase) -> RuleBase:
    """With the nearest THEN parts that pass the proof. A model that passes is returned itself.

    Locked rules stay as they are. It raises if they, or the IF parts, leave no way.
    """
    if violation(rule_base) is None:
        return rule_base
    reason = _beyond_proof(rule_base)
    require(reason is None, str(reason))
    consequents, profile, compared = rule_base.consequents, rule_base.profile, comparisons(rule_base)
    (read, given), biases = _by_feature(consequents), consequents.biases.astype(float)
    if rule_base.outputs.classes:  # only the difference counts
        given, biases = given - given[:, :1], biases - biases[:, :1]
    is_locked = rule_base.is_locked

    weights = given.copy()
    for _, lower, upper in compared:
        rules = np.append(lower, upper)
        if np.ptp(weights[rules], axis=0).any():
            weights[rules] = weights[rules[is_locked[rules]] if is_locked[rules].any() else rules].mean(axis=0)
    weights[weights * signs_of(rule_base)[read] < 0] = 0
    weights[is_locked] = given[is_locked]
    # Each rule keeps its score on the average row.
    biases += (given - weights) @ (np.full(len(read), 0.5) if profile is None else profile.feature_means[read])

    locked = np.where(is_locked[:, None], biases, -np.inf), np.where(is_locked[:, None], biases, np.inf)
    biases = np.where(is_locked[:, None], biases, in_order(biases, compared).clip(*_bounds(*locked, compared)))
    mended = replace(rule_base, consequents=Consequents(read[None], weights, biases, consequents.dtype))
    require_monotone(mended)
    return mended
