"""From the text of a Sugeno .fis file to a rule base."""

import math
import re
import warnings
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from tsk_edge import limits, registry
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.fis.sets import ANDS, IS_SUM, ORS, Range, anything, read_set, term_of
from tsk_edge.fis.syntax import MOST_LINES, Line, Section, read_sections
from tsk_edge.formulas.links import Rescale
from tsk_edge.rule_text.raw_units import Equations, rule_base_of
from tsk_edge.rulebase import Card, Inputs, RuleBase, Target, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.premises import Condition, Operators, Premise

MOST_NUMBERS = 2_000_000  # rules x inputs x outputs, which a short file could make very many
MOST_CONDITIONS = 200_000
_RULE = re.compile(r"([^,(]*),([^,(]*)\(([^()]*)\)\s*:(.*)")
_AND, _OR = 1, 2
# fuzzylite's, with the values at which they change nothing.
_SWITCHES = {"Enabled": ("1", "true"), "Default": ("nan",)}
_SWITCHES |= dict.fromkeys(("LockRange", "LockValueInRange", "LockPrevious", "LockValid"), ("0", "false"))
Choice = TypeVar("Choice")


class _Variable(NamedTuple):
    name: str
    section: Section

    def term(self, number: int, rule: Line) -> Line:
        rule.require(number <= len(self.section.terms), f"{quote(self.name)} has no MF{number}")
        return self.section.terms[number - 1]

    def ends(self) -> Range | None:
        """None if they span nothing, or everything."""
        line = self.section["Range"]
        ends = line.numbers(may_be_infinite=True)
        line.require(len(ends) == 2 and ends[0] <= ends[1], "a range must be two rising numbers, such as [0 10]")
        low, high = ends
        return (low, high) if 1e-30 + 1e-12 * abs(low) < high - low < 1e30 else None


class _Rule(NamedTuple):
    line: Line
    sets: list[int]  # for each input, from 1. 0 is none, and below that is NOT
    equations: list[int]
    weight: float
    is_or: bool


def _check_type(system: Section) -> None:
    for key, line in system.entries.items():
        line.require(not key.startswith("typered"), "a type-2 system cannot be imported; only type-1 Sugeno ones can")
    line = system["Type"]
    kind = line.word.lower()
    line.require("2" not in kind, "a type-2 system cannot be imported; only type-1 Sugeno ones can")
    advice = "; MATLAB's convertToSugeno makes one, with slightly other answers" * (kind == "mamdani")
    name = "Mamdani" if kind == "mamdani" else quote(kind)
    line.require(
        kind in ("sugeno", "takagi-sugeno"), f"a {name} system cannot be imported; only Sugeno ones can{advice}"
    )


def _variables(sections: dict[str, Section], role: str, most: int) -> list[_Variable]:
    """It takes their sections out."""
    counted, variables = sections["system"][f"Num{role}s"], {}
    for number in range(1, counted.whole_number(f"Num{role}s", 1, most) + 1):
        counted.require(f"{role.lower()}{number}" in sections, f"the section [{role}{number}] is missing")
        section = sections.pop(f"{role.lower()}{number}")
        for key, harmless in _SWITCHES.items():
            if line := section.entries.get(key.lower()):
                line.require(line.word.lower() in harmless, f"fuzzylite's {key}={quote(line.word)} cannot be imported")
        name = section["Name"].word or f"{role.lower()}{number}"
        section["Name"].require(name not in variables, f"two {role.lower()}s have the name {quote(name)}")
        n_terms = section["NumMFs"].whole_number("NumMFs", 0, MOST_LINES)
        section["NumMFs"].require(
            n_terms == len(section.terms), f"NumMFs is {n_terms}, and {len(section.terms)} follow"
        )
        variables[name] = _Variable(name, section)
    return list(variables.values())


def _rule(line: Line, n_inputs: int, n_outputs: int) -> _Rule:
    if (match := _RULE.fullmatch(line.text)) is None:
        raise line.error(f"a rule must look like '1 2, 3 (1) : 1', not {quote(line.text)}")
    sets, equations, weight, joint = (line.part(text).numbers() for text in match.groups())
    line.require(len(sets) == n_inputs, f"the rule has {len(sets)} inputs, and the system {n_inputs}")
    line.require(len(equations) == n_outputs, f"the rule has {len(equations)} outputs, and the system {n_outputs}")
    line.require(all(map(float.is_integer, sets + equations)), "hedges, such as 1.2 for 'very', cannot be imported")
    line.require(min(equations) >= 0, "a Sugeno rule cannot have NOT in its THEN part")
    line.require(len(weight) == 1 and 0 <= weight[0] <= 1, "a rule's weight must be one number from 0 to 1")
    line.require(joint in ([_AND], [_OR]), "a rule must end in 1 for AND, or 2 for OR")
    return _Rule(line, list(map(int, sets)), list(map(int, equations)), weight[0], joint == [_OR])


def _rules(sections: dict[str, Section], n_inputs: int, n_outputs: int) -> list[_Rule]:
    section, counted = sections.pop("rules", None), sections["system"]["NumRules"]
    n_rules, lines = counted.whole_number("NumRules", 0, limits.RULES), [] if section is None else section.rules
    for line in [] if section is None else section.entries.values():
        raise line.error("a rule must look like '1 2, 3 (1) : 1'")
    counted.require(len(lines) == n_rules, f"NumRules is {n_rules}, and [Rules] has {len(lines)}")
    is_small = n_rules * (n_inputs + 1) * n_outputs <= MOST_NUMBERS
    counted.require(is_small, f"too many rules x inputs x outputs: the limit is {MOST_NUMBERS:,}")
    if not lines:  # as the editors save a system that is not finished
        return [_Rule(counted, [0] * n_inputs, [0] * n_outputs, 0.0, False)]
    rules, n_conditions = [], 0
    for line in lines:
        rules.append(_rule(line, n_inputs, n_outputs))
        n_conditions += n_inputs - rules[-1].sets.count(0)
        line.require(n_conditions <= MOST_CONDITIONS, f"too many conditions: the limit is {MOST_CONDITIONS:,}")
    return rules


def _method(system: Section, key: str, choices: dict[str, Choice], default: Choice | None = None) -> Choice:
    """With a default, no rule uses it, and so it may be anything."""
    if default is not None:
        line = system.entries.get(key.lower())
        return default if line is None else choices.get(line.word.lower(), default)
    line = system[key]
    line.require(line.word.lower() in choices, f"{key} {quote(line.word)} cannot be imported; {', '.join(choices)} can")
    return choices[line.word.lower()]


def _operators(system: Section, rules: Sequence[_Rule]) -> Operators:
    are_or, usual = {rule.is_or for rule in rules if np.count_nonzero(rule.sets) > 1}, Operators()
    return Operators(
        _method(system, "AndMethod", ANDS, None if False in are_or else usual.and_),
        _method(system, "OrMethod", ORS, None if True in are_or else usual.or_),
        _method(system, "DefuzzMethod", IS_SUM),
    )


def _premises(rules: Sequence[_Rule], inputs: Sequence[_Variable], ranges: Sequence[Range]) -> list[Premise]:
    set_at, premises = cache(read_set), []
    for rule in rules:
        conditions: list[Condition] = []
        for feature, number in enumerate(rule.sets):
            if number:
                condition = set_at(inputs[feature].term(abs(number), rule.line), feature, ranges[feature])
                conditions.append(condition._replace(is_negated=number < 0))
        rule.line.require(conditions or not rule.is_or, "an OR rule needs a condition")
        if len(conditions) == 1 and conditions[0] == anything(conditions[0].feature, ranges[conditions[0].feature]):
            conditions = []
        premises.append(Premise(tuple(conditions), rule.is_or and bool(conditions), rule.weight * any(rule.equations)))
    return premises


def _equation(line: Line, n_inputs: int) -> list[float]:
    """A slope for each input, and then the constant."""
    kind, listed = term_of(line)
    line.require(kind in ("constant", "linear"), f"a Sugeno output must be constant or linear, not {quote(kind)}")
    numbers, expected = listed.numbers(), 1 if kind == "constant" else n_inputs + 1
    line.require(len(numbers) == expected, f"this {kind} output takes {expected} numbers, not {len(numbers)}")
    return [0.0] * (n_inputs + 1 - expected) + numbers


def _coefficients(rules: Sequence[_Rule], outputs: Sequence[_Variable], n_inputs: int, is_sum: bool) -> Array:
    """Rules x outputs x (the inputs and the constant)."""
    equation_at, coefficients = cache(_equation), np.zeros((len(rules), len(outputs), n_inputs + 1))
    for rule, of_rule in zip(rules, coefficients, strict=True):
        for output, number, of_output in zip(outputs, rule.equations, of_rule, strict=True):
            if number:
                of_output[:] = equation_at(output.term(number, rule.line), n_inputs)
            elif any(rule.equations) and not is_sum:
                raise rule.line.error(
                    f"the rule leaves out the output {quote(output.name)}; under wtaver, each must give all outputs"
                )
    return coefficients


def _target(output: _Variable, answers: Array) -> Target:
    """`answers` are the rules' own, in the middle of the inputs. Exports take their units from the range."""
    low, high = output.ends() or (float(answers.min()), float(answers.max()))
    if (low, high) == (0, 1):  # the editors' default, which is often left as it is. Its middle stays
        room = math.ceil(max(0, -answers.min(), answers.max() - 1))
        low, high = low - room, high + room
    return Target(Rescale(low, high - low if high - low > 1e-30 else 1.0))


def _input_range(variable: _Variable) -> Range:
    if (ends := variable.ends()) is None:
        raise variable.section["Range"].error("an input's range must be finite, and wider than a point")
    return ends


def read_fis(text: str, source: object) -> RuleBase:
    """`source` names the file in errors."""
    sections = read_sections(text, source)
    require("system" in sections, f"{source} is not a .fis file: it has no section [System]")
    _check_type(system := sections["system"])
    inputs, outputs = _variables(sections, "Input", MOST_LINES), _variables(sections, "Output", limits.TARGETS)
    rules = _rules(sections, len(inputs), len(outputs))
    for section in sections.values():
        cause = f"the section {quote(section.heading.text)} is unknown, or beyond NumInputs or NumOutputs"
        section.heading.require(section is system, cause)

    ranges, operators = list(map(_input_range, inputs)), _operators(system, rules)
    premises, coefficients = (
        _premises(rules, inputs, ranges),
        _coefficients(rules, outputs, len(inputs), operators.is_sum),
    )
    (low, high), slopes = np.array(ranges).T, coefficients[..., :-1]
    levels = coefficients[..., -1] + slopes @ low
    # Only inputs that have a slope get terms. With none, there is one term of 0, on an input that is read anyway.
    first_read = [condition.feature for premise in premises for condition in premise.conditions][:1] or [0]
    read = np.flatnonzero(slopes.any(axis=(0, 1))).tolist() or first_read
    features = np.tile(read, (len(rules), 1))
    equations = Equations(features, low[features], slopes[..., read], levels)
    names = [output.name for output in outputs]
    targets = tuple(map(_target, outputs, (levels + slopes @ (high - low) / 2).T))
    try:
        rule_base = rule_base_of(
            premises,
            operators,
            equations,
            Inputs(len(inputs), low, high, tuple(variable.name for variable in inputs)),
            targets[0] if len(targets) == 1 else Targets(tuple(names), targets),
            Card(registry.WRITTEN, target_names=names),
        )
    except TskEdgeError as error:
        raise TskEdgeError(f"{source}: {error}") from None
    if not any(premise.weight for premise in premises):
        warnings.warn(f"{source} has no rule that can fire, so its answer never changes", stacklevel=2)
    return rule_base
