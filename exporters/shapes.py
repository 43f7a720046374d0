"""Shapes of rule base that both formats have a fast path for."""

import numpy as np

from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.memberships import Gaussian
from tsk_edge.rulebase import RuleBase, heads


def is_gaussian_product_in_heads(rule_base: RuleBase) -> bool:
    """As in MHTSK: rules read some of the features, the same in their conditions and their terms."""
    antecedents = rule_base.antecedents
    return (
        (antecedents.membership, antecedents.aggregation) == (Gaussian(), Product())
        and np.array_equal(antecedents.features, rule_base.consequents.features)
        and not heads.reads_all(antecedents.features, rule_base.inputs.n_features)
    )
