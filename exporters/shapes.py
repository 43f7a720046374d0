"""Shapes of rule base that both formats have a fast path for."""

import numpy as np

from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.memberships import Gaussian, Shoulder
from tsk_edge.rulebase import Antecedents, RuleBase, heads
from tsk_edge.rulebase.arrays import Array


def is_gaussian_product_in_heads(rule_base: RuleBase) -> bool:
    """As in MHTSK: rules read some of the features, the same in their conditions and their terms."""
    antecedents = rule_base.antecedents
    return (
        (antecedents.membership, antecedents.aggregation) == (Gaussian(), Product())
        and np.array_equal(antecedents.features, rule_base.consequents.features)
        and not heads.reads_all(antecedents.features, rule_base.inputs.n_features)
    )


def is_shoulder_product(rule_base: RuleBase) -> bool:
    """As in the sparse model."""
    antecedents = rule_base.antecedents
    return (antecedents.membership, antecedents.aggregation) == (
        Shoulder(),
        Product(),
    ) and antecedents.counts.max() == 1


def distinct_conditions(antecedents: Antecedents) -> tuple[Array, Array]:
    """Rules from one tree share their conditions, so each need be worked out only once.

    Gives where each distinct one first stands in the flattened sets and, rules x conditions, the number of each.
    """
    sets = np.stack([antecedents.rule_features, antecedents.centres, antecedents.rule_spreads], axis=2)
    _, first_places, numbers = np.unique(sets.reshape(-1, 3), axis=0, return_index=True, return_inverse=True)
    return first_places, numbers.reshape(antecedents.centres.shape)


def first_output_with_scores(rule_base: RuleBase) -> int:
    return 1 if rule_base.has_one_equation else 0
