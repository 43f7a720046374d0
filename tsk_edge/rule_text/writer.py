"""A rule base as a .rules file."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.links import Softmax
from tsk_edge.formulas.memberships import Ramp
from tsk_edge.rule_text.declarations import input_lines, is_declared, output_lines
from tsk_edge.rule_text.labels import json_text
from tsk_edge.rule_text.measured import measurements, with_measured_lines
from tsk_edge.rule_text.modes import mode_sections
from tsk_edge.rule_text.phrases import Phrases
from tsk_edge.rule_text.settings import DEFAULTS, TEXT_VERSION
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import storage as front_ends
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.simplify import merge_rules, without_unread_words

HEADING = "# The rules of a tsk-edge model. They are the whole model: edit them, and it changes."
_COMMENTS = {
    "reach": "values stop this many ranges beyond their own",
    "alarm": "[k, n]: it is on while k of the last n rows are anomalies",
}
_BYTES_OF_A_NUMBER = 8  # at the least, with the words around it


def settings_of(phrases: Phrases) -> dict[str, Any]:
    """Those that differ from the defaults."""
    rule_base, operators = phrases.rule_base, phrases.operators
    inputs, antecedents, outputs, card = rule_base.inputs, rule_base.antecedents, rule_base.outputs, rule_base.card
    settings: dict[str, Any] = {
        "family": card.family,
        "and": operators.and_,
        "or": operators.or_,
        "reach": inputs.reach,
    }
    settings |= {"missing_markers": list(inputs.markers), "left_out_columns": list(inputs.left_out)}
    settings |= {"named_columns": inputs.names is not None, "ranges_known": inputs.ranges_known}
    settings |= {"scaled_in_float32": inputs.scaled_in_float32}
    settings |= {"max_flash": card.max_flash, "max_instructions": card.max_instructions, "max_ram": card.max_ram}
    if isinstance(outputs, Anomalies):
        settings |= {"reach": DEFAULTS["reach"], "alarm": list(outputs.alarm)}  # its values never stop
    elif not phrases.is_general and (antecedents.membership, antecedents.aggregation) != (Ramp(), Product()):
        settings |= antecedents.membership.metadata() | antecedents.aggregation.metadata()
    if isinstance(outputs, Classes):
        settings |= {} if outputs.link == Softmax(1.0) else outputs.link.metadata()
        settings["positive"] = None if outputs.positive is None else outputs.classes[outputs.positive]
        if (threshold := outputs.threshold) is not None:
            settings["threshold"] = {
                "class": outputs.classes[threshold.class_index],
                "probability": threshold.probability,
            }
    if rule_base.front_end is not None:
        arrays = {name: values.tolist() for name, values in front_ends.arrays_of(rule_base.front_end).items()}
        settings |= {
            f"front_end.{name}": value for name, value in (front_ends.metadata_of(rule_base.front_end) | arrays).items()
        }
    return {name: value for name, value in settings.items() if name not in DEFAULTS or value != DEFAULTS[name]}


def feature_ranks(rule_base: RuleBase) -> Array:
    """Each feature's place when they stand column by column, however the rule base numbers them."""
    inputs = rule_base.inputs
    levels = np.zeros(inputs.n_features) if inputs.levels is None else inputs.levels
    return np.argsort(np.lexsort([levels, inputs.is_missing_flag, inputs.sources]))


def rule_texts(phrases: Phrases) -> Iterator[tuple[str, list[str]]]:
    """Each rule's IF part, with a tree's conditions from its root on, and the lines of its THEN part."""
    ranks, n_outputs = feature_ranks(phrases.rule_base), phrases.rule_base.outputs.size
    for rule, premise in enumerate(phrases.premises):
        order = np.tile(np.argsort(ranks[phrases.equations.features[rule]], kind="stable"), (n_outputs, 1))
        yield phrases.joined(rule, map(phrases.condition_text, premise.conditions)), phrases.then_lines(rule, order)


def _rule_lines(phrases: Phrases) -> Iterator[str]:
    locked, trees = phrases.rule_base.is_locked.tolist(), phrases.tree_of_rule
    for rule, (premise, answers) in enumerate(rule_texts(phrases)):
        if phrases.n_trees > 1 and (rule == 0 or trees[rule] != trees[rule - 1]):
            yield from [""] * (rule > 0) + [f"Tree {trees[rule] + 1}"]
        remark = phrases.remark(rule)
        yield f"{'locked ' * locked[rule]}Rule {rule + 1}: IF {premise}" + (f"  # {remark}" if remark else "")
        yield "  THEN " + "\n       ".join(answers)


def rules_text(rule_base: RuleBase) -> str:
    rule_base = without_unread_words(merge_rules(rule_base))
    too_large = f"this model is too large for a .rules file, which may have {limits.MODEL_TEXT_BYTES:,} bytes"
    n_numbers = np.count_nonzero(rule_base.consequents.weights) + rule_base.antecedents.is_condition.sum()
    n_numbers += rule_base.modes.centres.size * 2 if rule_base.is_detector else 0
    require(_BYTES_OF_A_NUMBER * n_numbers < limits.MODEL_TEXT_BYTES, too_large)
    phrases, settings = Phrases(rule_base), [HEADING, f"set version = {TEXT_VERSION}"]
    for name, value in settings_of(phrases).items():
        settings.append(f"set {name} = {json_text(value)}" + (f"  # {_COMMENTS[name]}" if name in _COMMENTS else ""))
    rules = mode_sections(rule_base) if rule_base.is_detector else [[*output_lines(rule_base)], [*_rule_lines(phrases)]]
    text = "\n\n".join(map("\n".join, [settings, input_lines(rule_base), *rules])) + "\n"

    is_held = is_declared(rule_base.inputs)
    is_held[rule_base.features_that_count] = True
    order = [feature for feature in np.argsort(feature_ranks(rule_base)).tolist() if is_held[feature]]
    text = with_measured_lines(text, measurements(rule_base, order))
    require(len(text.encode(errors="replace")) <= limits.MODEL_TEXT_BYTES, too_large)
    return text
