"""How the tables of a forest are laid out, in float and in fixed point alike."""

from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.source import Source, Table
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.forest import Forest

_USUAL_ROWS = 32


class Walk(NamedTuple):
    """The trees as one loop over the splits, parents first, that needs no stack.

    Tree t starts with all its strength in place t. Split k takes the part that is above its ramp out of an earlier
    place, and puts it in place n_trees + k. In the end, each place holds one rule's strength.
    """

    parents: Array  # for each split, the place that it takes from
    rules: Array  # for each place


def walk_of(forest: Forest) -> Walk:
    places = {root: tree for tree, root in enumerate(forest.roots.tolist())}
    for split, (below, above) in enumerate(forest.children.tolist()):
        places[below], places[above] = places[split], forest.n_trees + split
    parents = np.array([places[split] for split in range(len(forest.children))], int)
    return Walk(parents, np.argsort([places[~rule] for rule in range(len(forest.tree_of_rule))]))


def forest_in(rule_base: RuleBase) -> Forest:
    assert rule_base.antecedents.forest is not None
    return rule_base.antecedents.forest


def add_walk(source: Source, template: str = "forest", /, **tables: Array) -> None:
    """With each split's numbers, in the target's own types."""
    forest = forest_in(source.program.rule_base)
    parents, source.rule_order = walk_of(forest)
    source.sizes |= {"N_TREES": forest.n_trees, "N_SPLITS": len(parents)}
    source.add(f"{template}.fire_forest", parents=parents, split_features=forest.features, **tables)


def unrolled_size(rule_base: RuleBase) -> int:
    """About how many multiplications' worth of code a forest becomes if its loops are unrolled."""
    n_terms = int(np.count_nonzero(rule_base.consequents.weights.any(axis=1)))
    n_outputs, n_rules = rule_base.outputs.size, rule_base.n_rules
    return (n_terms + n_rules) * (n_outputs + 1) + 4 * (n_rules + rule_base.inputs.n_features + n_outputs)


def usual_rows(rule_base: RuleBase) -> Array:
    """Scaled features, made up, on which to count the work that code skips."""
    profile, shape = rule_base.profile, (_USUAL_ROWS, rule_base.inputs.n_features)
    rng = np.random.default_rng(0)
    if profile is None:
        return rng.random(shape)
    return rng.normal(profile.feature_means, profile.feature_deviations, shape).clip(0, 1)


class Visits(NamedTuple):
    """The shares of usual rows that get somewhere."""

    splits: Array
    ramps: Array  # and take both branches there
    rules: Array


def visits(rule_base: RuleBase) -> Visits:
    forest, walk = forest_in(rule_base), walk_of(forest_in(rule_base))
    distances = (usual_rows(rule_base)[:, forest.features] - forest.centres).T / forest.widths[:, None]
    is_reached, is_met = np.ones((rule_base.n_rules, _USUAL_ROWS), bool), np.zeros(distances.shape, bool)
    for split, parent in enumerate(walk.parents):
        is_met[split] = is_reached[parent]
        is_reached[forest.n_trees + split] = is_met[split] & (distances[split] > -0.5)
        is_reached[parent] &= distances[split] < 0.5
    is_inside = is_met & (np.abs(distances) < 0.5)
    return Visits(is_met.mean(axis=1), is_inside.mean(axis=1), is_reached.mean(axis=1)[np.argsort(walk.rules)])


class Terms(NamedTuple):
    """The THEN parts, with each rule's terms after those of the last, and none for padding."""

    counts: Array  # for each rule, in the model's order
    values: dict[str, object]  # for the template


def _first_term(source: Source, counts: Array) -> tuple[str, str]:
    """C for where a rule's terms start, and for where they end."""
    source.sizes["TERMS_IN_A_RULE"] = counts.max()
    if (counts == counts[0]).all():
        return "rule * TERMS_IN_A_RULE", "first + TERMS_IN_A_RULE"
    if np.count_nonzero(counts) == 1:
        source.spend(0, "one rule with terms")
        return f"rule == {counts.argmax()} ? 0 : TERMS_IN_A_RULE", "TERMS_IN_A_RULE"
    starts = source.table("first_terms", np.append(0, counts.cumsum()), keeps_axes=True)
    source.spend(0, "first_terms")
    return starts("rule"), starts("rule + 1")


def _padded(is_term: Array, term_bytes: int) -> Array:
    """With as many terms in each rule, if those few zeros take less room than a list of where the rules start."""
    counts = is_term.sum(axis=1)
    lacking = counts.max() - counts
    if lacking.sum() * term_bytes > len(counts) * (1 if counts.sum() < 256 else 2):
        return is_term
    return is_term | ((~is_term).cumsum(axis=1) <= lacking[:, None])


def terms_of(source: Source, features: Array, weights: Array, biases: Array) -> Terms:
    """From rules x terms, rules x terms x equations and rules x equations. The numbers have the types to store."""
    order = source.rule_order
    features, weights, biases = features[order], weights[order], biases[order]
    is_term: Array = np.asarray(weights.any(axis=2))
    has_terms, is_used = is_term.any(axis=1), is_term.any(axis=0)
    # Where rules read nearly the same features, zeros take less room than a list for each.
    n_zeros, read = has_terms.sum() * is_used.sum() - is_term.sum(), features[has_terms.argmax()]
    is_shared = (features[has_terms] == read).all() and n_zeros * weights[0, 0].nbytes <= is_term.sum() - is_used.sum()
    is_term = np.outer(has_terms, is_used) if is_shared else _padded(is_term, weights[0, 0].nbytes + 1)
    counts = is_term.sum(axis=1)
    values: dict[str, object] = {"biases": source.table("biases", biases, by_rule=not counts.all())}
    if counts.any():
        term_features = source.table("term_features", read[is_used] if is_shared else features[is_term])
        values["first"], values["end"] = _first_term(source, counts)
        values["feature_of_term"] = term_features("term - first" if is_shared else "term")
        values["weights"] = Table(source, "weights", weights[is_term], counts if counts.all() else None)
    source.sizes["N_EQUATIONS"] = biases.shape[1]
    return Terms(counts[np.argsort(order)], values)
