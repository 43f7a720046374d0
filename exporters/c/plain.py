"""What library/rules.c needs for any family: the rules' numbers, and their two formulas as C functions."""

from collections.abc import Mapping

import numpy as np

from tsk_edge.exporters.c.ops import formula_code, sum_type
from tsk_edge.exporters.c.parameters import add_consequents, add_constant_reader, add_feature_reader, add_reader
from tsk_edge.exporters.c.text import Source
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array


def add_kernel(source: Source, rule_base: RuleBase, arrays: Mapping[str, Array], real: str) -> int:
    """Returns how many numbers the kernel keeps on the stack."""
    antecedents, consequents = rule_base.antecedents, rule_base.consequents
    source.define("N_RULES", rule_base.n_rules)
    source.define("N_CONDITIONS", antecedents.n_conditions)
    source.define("N_TERMS", consequents.n_terms)
    source.add(f"typedef {sum_type(consequents.n_terms, real)} term_sum_t;")

    add_feature_reader(source, rule_base, "condition_feature", antecedents.features)
    listed_for = None if "term_features" in arrays else "condition_feature"
    add_feature_reader(source, rule_base, "term_feature", consequents.features, listed_for)
    add_reader(source, "centre", arrays["centres"])
    add_reader(source, "spread", arrays["spreads"])
    if "counts" in arrays:
        add_reader(source, "log_count", np.log(antecedents.counts).astype(real))
    else:
        add_constant_reader(source, "log_count", "0")
    add_consequents(source, arrays, lay_out=np.asarray)

    _, membership = formula_code(antecedents.membership.log_value, "distance", real, length=1)
    source.function("real log_membership(real distance)", [f"return {membership};"])
    loops, strength = formula_code(
        antecedents.aggregation.log_strength, "log_memberships[j]", real, antecedents.n_conditions
    )
    source.function("real log_strength(const real *log_memberships)", [*loops, f"return {strength};"])
    source.include("library/rules.c")
    return antecedents.n_conditions
