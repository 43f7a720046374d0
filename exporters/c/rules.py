"""From the features to the outputs and the novelty, in float C, for any family."""

from typing import Any

import numpy as np

from tsk_edge.exporters.c.code import head_of
from tsk_edge.exporters.c.costs import count
from tsk_edge.exporters.c.ops import INDEX, FloatOps, spend, spend_on_sum
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.c.text import c_number
from tsk_edge.exporters.program import Ranges, Step
from tsk_edge.rulebase import Classes, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.antecedents import IDLE_SCORE
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.logic import GeneralAntecedents


def real_number(source: Source, value: float) -> str:
    return c_number(value, source.dialect.types["arithmetic"])


def spend_on_reading(source: Source, values: Array, runs: int | None = None) -> None:
    """Narrow numbers must be widened first."""
    if values.dtype in (np.float16, np.int8):
        source.spend(values.size if runs is None else runs, f"read {values.dtype}")


def fire_fully(source: Source, step: Step[RuleBase]) -> None:
    source.add("rules.fire_fully")


def fire_rules(source: Source, step: Step[RuleBase]) -> None:
    antecedents, stored = step.part.antecedents, source.names["stored"]
    n_rules, n_conditions = antecedents.centres.shape
    each_set, each_rule = (
        FloatOps(source, "arithmetic", n_rules * n_conditions),
        FloatOps(source, "arithmetic", n_rules),
    )
    membership = antecedents.membership.log_value(each_set, each_set.value("distance"))
    strength = antecedents.aggregation.log_strength(each_rule, each_rule.value(f"logs[{INDEX}]", n_conditions))
    source.add(
        "rules.fire_rules",
        head=head_of(antecedents.features, n_rules),
        membership=each_set.finished(membership),
        strength=each_rule.finished(strength),
        statements=each_rule.statements,
        condition_features=antecedents.features,
        centres=stored["centres"],
        spreads=stored["spreads"],
        log_counts=np.log(antecedents.counts).astype(each_rule.dtype) if "counts" in stored else None,
    )
    source.add_array(n_conditions, "arithmetic", "answer")
    source.spend(antecedents.centres.size, "fire_rules")
    spend_on_reading(source, stored["centres"], 2 * antecedents.centres.size)
    spend(source, antecedents.centres.size, "add divide")
    spend(source, n_rules, "compare add multiply power add divide")


def consequent_tables(source: Source, rule_base: RuleBase) -> dict[str, Any]:
    """And the cost of their terms. Of two classes, the first may keep a score of 0, and then has no numbers."""
    first_output, stored = int(rule_base.has_one_equation), source.names["stored"]
    weights, biases = stored["weights"][:, first_output:], stored["biases"][:, first_output:]
    spend_on_reading(source, weights)
    is_general = isinstance(rule_base.antecedents, GeneralAntecedents)  # those often have constants alone
    source.spend(weights.size - count(weights), "general zero term" if is_general else "zero term")
    spend(source, count(weights), "multiply")
    spend(source, biases.size, "add add multiply")
    return {
        "first_output": first_output,
        "biases": biases,
        "weights": source.table("weights", weights, by_rule=True),
        "weight_steps": stored["weight_steps"][:, first_output:, 0] if "weight_steps" in stored else None,
    }


def mix_scores(source: Source, step: Step[RuleBase]) -> None:
    consequents, tables = step.part.consequents, consequent_tables(source, step.part)
    n_terms, real = count(consequents.weights), source.dialect.types["arithmetic"]
    source.add(
        "rules.mix_scores",
        head=head_of(consequents.features, step.part.n_rules),
        sum_type=spend_on_sum(source, n_terms, consequents.n_terms, real),
        term_features=consequents.features,
        idle_score=real_number(source, IDLE_SCORE) if step.part.antecedents.can_be_idle else None,
        **tables,
    )
    source.spend(n_terms, "mix_scores")


def choose_class(source: Source, step: Step[Classes]) -> None:
    classes, ops = step.part, FloatOps(source, "arithmetic", runs=1)
    activated = classes.link.activate(ops, ops.value(f"scores[{INDEX}]", classes.size), classes.size)
    source.add(
        "rules.choose_class",
        gain=None if classes.link.gain == 1 else real_number(source, classes.link.gain),
        probability=ops.finished(activated + classes.link.offset),
        statements=ops.statements,
        threshold=classes.threshold,
    )
    spend(source, classes.size, "multiply compare")


def rescale_targets(source: Source, step: Step[Outputs]) -> None:
    dtype = source.dialect.types["link"]
    gains, offsets = (values.astype(dtype) for values in np.atleast_1d(step.part.link.gain, step.part.link.offset))
    source.add("rules.rescale_targets", link_gains=gains, link_offsets=offsets)
    spend(source, step.part.size, "multiply add", dtype)


def outside_ranges(source: Source, step: Step[Ranges]) -> None:
    inputs = source.program.rule_base.inputs
    is_harmless = inputs.is_ignored | (inputs.scale == 0)  # such a feature is always 0
    is_judged = None if (step.part.is_judged | is_harmless).all() else step.part.is_judged
    source.add("rules.outside_ranges", is_judged=is_judged, limit=real_number(source, step.part.limit))
    spend(source, inputs.n_features, "add compare compare")
    spend(source, 1, "divide")


def telling_blanks(source: Source, step: Step[Inputs]) -> None:
    weights, limit = step.part.blank_weights, step.part.blank_limit
    source.add("shared.telling_blanks", is_blank="is_missing(x, i)", blank_weights=weights, limit=limit)
    source.spend(step.part.n_features, "is_missing")
