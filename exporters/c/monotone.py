"""What float C needs to keep a model's monotone effects while it learns."""

from typing import Any

import numpy as np

from tsk_edge.exporters.c.source import Source
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.learning import Learner


def constraint_tables(source: Source, rule_base: RuleBase, learner: Learner) -> dict[str, Any]:
    """More values for the template of learning. An unconstrained model has none."""
    order, real, consequents = source.rule_order, source.dialect.types["arithmetic"], rule_base.consequents
    values: dict[str, Any] = {}
    if learner.compared:
        sides = [side for _, lower, upper in learner.compared for side in (lower, upper)]
        values["order"] = {
            "n_comparisons": len(learner.compared),
            "starts": source.table("starts", np.cumsum([0, *map(len, sides)])),
            "compared": source.table("compared", np.argsort(order)[np.concatenate(sides)]),
            "biases": source.table("exported_biases", consequents.biases[order].astype(real)),
        }
    if (learner.is_term & (learner.signs[consequents.rule_features] != 0)).any():
        slopes, choices = np.unique(consequents.weights[order], axis=0, return_inverse=True)  # many rules have none
        values |= {"signs": learner.signs.astype(real), "exported_slopes": slopes.astype(real)}
        values["slopes_of_rule"] = choices.ravel()
    return values


def spend_on_constraints(source: Source, rule_base: RuleBase, learner: Learner) -> None:
    """Keeping the biases in order is shorter than learning itself, and is priced as a second copy of that."""
    if learner.compared:
        source.tally.add("float learn", n_inline=1)
        source.add_array(2 * rule_base.n_rules, "arithmetic")
