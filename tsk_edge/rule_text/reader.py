"""A rule base from a .rules file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.formulas.aggregations import Aggregation
from tsk_edge.formulas.links import Link
from tsk_edge.formulas.memberships import Membership, Ramp, Sigmoid
from tsk_edge.rule_text.corrections import completed
from tsk_edge.rule_text.declarations import Column, has_centred_targets, inputs_of, outputs_of
from tsk_edge.rule_text.labels import UNNAMED_TARGET
from tsk_edge.rule_text.measured import with_measurements
from tsk_edge.rule_text.modes import modes_in
from tsk_edge.rule_text.raw_units import Scales, as_trees, rule_base_of
from tsk_edge.rule_text.settings import Settings
from tsk_edge.rule_text.statements import Finder, RuleReader, padded, tested_for_missing
from tsk_edge.rule_text.syntax import Mistake, Node, blaming, check, parse, parts
from tsk_edge.rulebase import Card, Classes, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.familiarity import NOVELTY_REACH
from tsk_edge.rulebase.monotone import violation
from tsk_edge.rulebase.outputs import Threshold
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.premises import GAUSSIAN, SIGMOID, Operators, Premise

Statements = dict[str, list[Node]]  # by their kind
_NOT_FOR_DETECTORS = "and", "or", "reach", "membership", "aggregation", "link", "temperature", "positive", "threshold"


def _inputs(columns: list[Column], rules: Sequence[Node], settings: Settings) -> Inputs:
    names, values, seen = [column.name for column in columns], settings.values, set[str]()
    for column in columns:
        check(column.name not in seen, column.token, f"the input {quote(column.name)} is declared twice")
        seen.add(column.name)
    find, flagged = Finder(names, "input"), set()
    for name in tested_for_missing(rules):
        column = columns[find(name)]
        check(column.is_filled and not column.category, name, "only a number with a fill can be tested for missing")
        flagged.add(find(name))
    with blaming(columns[0].token):
        return inputs_of(
            columns,
            [columns[place] for place in sorted(flagged)],
            names=tuple(names) if values["named_columns"] else None,
            markers=tuple(values["missing_markers"]),
            left_out=tuple(values["left_out_columns"]),
            **{name: values[name] for name in ("reach", "ranges_known", "scaled_in_float32")},
        )


def _outputs(lines: Sequence[Node], settings: Settings, is_centred: bool = False) -> tuple[Outputs, list[str]]:
    with blaming(settings.token("set link", settings.token("set temperature", lines[0]))):
        link = Link.from_metadata(settings.values)
        require(link.kind in ("softmax", "top_up"), "the link must be softmax or top_up")
    outputs, names = outputs_of(lines, link, is_centred)
    for name in ("positive", "threshold"):
        if (value := settings.values[name]) is None:
            continue
        with blaming(token := settings.tokens[f"set {name}"]):
            if not isinstance(outputs, Classes):
                raise TskEdgeError(f"{name} is for classes")
            place = Finder(list(map(str, outputs.classes)), "class")(
                token, str(value if name == "positive" else value["class"])
            )
            if name == "positive":
                outputs = replace(outputs, positive=place)
            else:
                outputs = replace(outputs, threshold=Threshold(place, float(value["probability"])))
    return outputs, names


def _formulas(
    premises: Sequence[Premise], starts: Sequence[Node], settings: Settings
) -> tuple[Membership, Aggregation] | None:
    """Those of a published family, or of a model with sigmoids. All of its rules must have their form."""
    if settings.values["membership"] in (None, Ramp.kind):
        check("set aggregation" not in settings.tokens, settings.token("set agg", None), "this needs a membership too")
        for premise, start in zip(premises, starts, strict=True):
            check(
                all(each.shape != SIGMOID for each in premise.conditions),
                start,
                '"about" needs: set membership = shoulder',
            )
        return None
    with blaming(settings.tokens["set membership"]):
        membership, aggregation = Membership.from_metadata(settings.values), Aggregation.from_metadata(settings.values)
    shape, form = (SIGMOID, "above about c +- s") if isinstance(membership, Sigmoid) else (GAUSSIAN, "near c +- s")
    n_conditions = len(premises[0].conditions)
    for (conditions, is_or, weight), start in zip(premises, starts, strict=True):
        is_plain = all(each.shape == shape and not each.is_negated for each in conditions) and not is_or
        check(is_plain, start, f'with this membership, conditions read "{form}" and are joined by AND')
        check(weight == int(weight) < 2**53, start, "with this membership, a weight must be a whole number")
        is_even = shape == SIGMOID or len(conditions) == n_conditions > 0
        check(is_even, start, f"with this membership, every rule needs as many conditions as the first, {n_conditions}")
    return membership, aggregation


def _check_sum(
    premises: Sequence[Premise], are_added: Sequence[bool], starts: Sequence[Node], operators: Operators, inputs: Inputs
) -> None:
    """In a sum nothing is divided, so the rules that give an answer must hold to 1 in all, wherever a row lies."""
    scales, giving = Scales.of(inputs), [rule for rule, is_added in enumerate(are_added) if not is_added]
    if operators.is_sum and giving:
        trees = as_trees([scales.scaled_premise(premises[rule]) for rule in giving], operators)
        cause = (
            "beside rules with +=, those with = must be the leaves of one whole tree, with the same ramp on both sides"
        )
        check(trees and trees.forest and trees.forest.n_trees == 1, starts[giving[0]], cause)


def _card(settings: Settings, first_rule: Node, **others: Any) -> Card:
    with blaming(settings.token("set family", settings.token("set max", first_rule))):
        budgets = {name: settings.values[name] for name in ("max_flash", "max_instructions", "max_ram")}
        return Card(settings.values["family"], **budgets, **others)


def _detector(statements: Statements, settings: Settings, columns: list[Column], inputs: Inputs) -> RuleBase:
    for name in _NOT_FOR_DETECTORS:
        check(f"set {name}" not in settings.tokens, settings.tokens.get(f"set {name}"), f"a detector has no {name!r}")
    for column in columns:
        check(not column.direction, column.token, "a detector has no monotone effects")
    rules, inputs = statements["rule"], replace(inputs, reach=NOVELTY_REACH)
    with blaming(settings.token("set alarm", rules[0])):
        needed, of_last = settings.values["alarm"] or (1, 1)
        outputs = Anomalies(alarm=(needed, of_last))
    modes, card = modes_in(rules, statements["link"], inputs), _card(settings, rules[0])
    with blaming(rules[0]):
        return replace(RuleBase.detector(inputs, modes, outputs, card), front_end=settings.front_end())


def _predictor(statements: Statements, settings: Settings, columns: list[Column], inputs: Inputs) -> RuleBase:
    for node in statements["link"] or filter(None, [settings.tokens.get("set alarm")]):
        check(False, node, "this is for anomaly detectors, which have no output")
    values, (outputs, names) = settings.values, _outputs(statements["output"], settings)
    reader = RuleReader(inputs, outputs, names, values["and"] == "product")
    locks, _, starts, if_parts, then_parts, weights = zip(*map(parts, statements["rule"]), strict=True)
    premises = list(map(reader.premise, if_parts, weights))
    limits.enforce(
        len(premises) * max(len(each.conditions) for each in premises), limits.MODEL_TEXT_NUMBERS, "parameters"
    )
    by_rule, are_added = zip(*map(reader.conclusion, then_parts), strict=True)
    operators = Operators(values["and"], values["or"], is_sum=any(are_added))
    _check_sum(premises, are_added, starts, operators, inputs)
    formulas = _formulas(premises, starts, settings)
    premises, places = zip(*completed(premises, operators, reader.scales), strict=True)  # type: ignore[assignment]
    by_rule = tuple([{}] * outputs.size if place is None else by_rule[place] for place in places)
    card = _card(
        settings,
        starts[0],
        target_names=None if names == [UNNAMED_TARGET] else names,
        locked_rules=[rule for rule, place in enumerate(places) if place is not None and locks[place]] or None,
        monotone={column.name: column.direction for column in columns if column.direction} or None,
    )
    padding = min((each.feature for premise in premises for each in premise.conditions), default=0)
    equations = padded(by_rule, reader.scales, padding)
    with blaming(starts[0]), np.errstate(all="ignore"):  # numbers that overflow are refused
        is_plain = formulas or as_trees(list(map(reader.scales.scaled_premise, premises)), operators)
        outputs, _ = _outputs(statements["output"], settings, has_centred_targets(card.family, not is_plain))
        rule_base = rule_base_of(premises, operators, equations, inputs, outputs, card, formulas)
        rule_base = replace(rule_base, front_end=settings.front_end())
    if card.monotone and (broken := violation(rule_base)):
        check(False, next(column.token for column in columns if column.direction), broken)
    return rule_base


def _is_detector(statements: Statements) -> bool:
    return not statements["output"] and any(parts(rule)[4].data == "verdict" for rule in statements["rule"])


def _rule_base(statements: Statements, settings: Settings) -> RuleBase:
    columns = [Column(*each) for each in enumerate(statements["input"])]
    inputs = _inputs(columns, statements["rule"] + statements["link"], settings)
    rule_base = (_detector if _is_detector(statements) else _predictor)(statements, settings, columns, inputs)
    is_telling = np.array([column.is_telling for column in columns])[inputs.sources] & ~inputs.is_missing_flag
    return rule_base.with_blank_weights(np.flatnonzero(is_telling))


def read_rules(text: str, source: object) -> tuple[RuleBase, list[str]]:
    """With notes on what an edit has cost it."""
    try:
        statements: Statements = {kind: [] for kind in ("input", "output", "rule", "link", "setting")}
        for node in parts(parse(text)):
            statements.get(getattr(node, "data", ""), []).append(node)
        settings = Settings([parts(node)[0] for node in statements.pop("setting")])
        for kind, example in {
            "input": "input age from 0 to 100",
            "rule": "IF ... THEN ...",
            "output": "output cost from 0 to 50",
        }.items():
            is_given = statements[kind] or (kind == "output" and _is_detector(statements))
            require(is_given, f"there is no {kind}; write one such as: {example}")
        limits.enforce(len(statements["rule"]), limits.RULES, "rules")
        rule_base = _rule_base(statements, settings)
        with blaming(settings.token("measured", statements["rule"][0])):
            rule_base, notes = with_measurements(rule_base, settings.measured, text)
    except TskEdgeError as error:
        raise TskEdgeError(f"{source}{',' if isinstance(error, Mistake) else ':'} {error}") from None
    return rule_base.in_float32() if rule_base.inputs.scaled_in_float32 else rule_base, notes
