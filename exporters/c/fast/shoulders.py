"""The constants of shoulders.c: shoulders under the product, as in the sparse model."""

from collections.abc import Mapping

import numpy as np

from tsk_edge.exporters.c.parameters import add_consequents, add_reader
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.precision import smallest_integers
from tsk_edge.exporters.shapes import distinct_conditions, first_output_with_scores, is_shoulder_product
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array


def applies(rule_base: RuleBase) -> bool:
    return is_shoulder_product(rule_base)


def add_kernel(source: Source, rule_base: RuleBase, arrays: Mapping[str, Array], real: str) -> int:
    """Returns how many numbers the kernel keeps on the stack."""
    antecedents, consequents = rule_base.antecedents, rule_base.consequents
    first_places, numbers = distinct_conditions(antecedents)
    first_output = first_output_with_scores(rule_base)
    source.define("N_RULES", rule_base.n_rules)
    source.define("N_CONDITIONS", antecedents.n_conditions)
    source.define("N_DISTINCT", len(first_places))
    source.define("N_TERMS", consequents.n_terms)
    source.define("FIRST_OUTPUT", first_output)
    source.array("conditions", smallest_integers(numbers))
    source.array("features", smallest_integers(antecedents.rule_features.ravel()[first_places]))
    add_reader(source, "centre", arrays["centres"].ravel()[first_places])
    add_reader(source, "spread", np.broadcast_to(arrays["spreads"], numbers.shape).ravel()[first_places])
    if len(consequents.features) == 1:
        source.array("term_features", smallest_integers(consequents.features))
        body = ["(void)rule;", "return (size_t)term_features[term];"]
    else:
        source.array("term_features", smallest_integers(consequents.rule_features.T))
        body = ["return (size_t)term_features[term * N_RULES + rule];"]
    source.function("inline size_t term_feature(size_t term, size_t rule)", body)
    add_consequents(source, arrays, lay_out=lambda weights: weights[:, first_output:].transpose(1, 2, 0))
    source.include("fast/shoulders.c")
    return len(first_places) + 2 * rule_base.n_rules
