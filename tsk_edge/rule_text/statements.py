"""From the syntax of rules to their conditions and equations, in raw units."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import quote, suggest
from tsk_edge.rule_text.decimals import decimal_text
from tsk_edge.rule_text.declarations import label_in
from tsk_edge.rule_text.raw_units import Equations, Scales
from tsk_edge.rule_text.syntax import Node, check, is_keyword, mistake, number_in, parts, word_in
from tsk_edge.rulebase import Classes, Inputs, Outputs
from tsk_edge.rulebase.names import code_finder
from tsk_edge.rulebase.premises import ABOVE, BELL, BELOW, GAUSSIAN, SIGMOID, TRAPEZOID, Condition, Premise

MISSING = "missing"
_SLACK = 2.0  # by which percentages may miss 100
Equation = dict[int | None, float]  # slopes by feature and, under None, the value where each is at its origin


class Finder:
    """Finds a name by its exact spelling, or else in any letter case."""

    def __init__(self, names: Sequence[str], what: str) -> None:
        self.names, self.what, self._find = names, what, code_finder(dict(enumerate(names)))

    def __call__(self, token: Node, name: str | None = None) -> int:
        name = word_in(token) if name is None else name
        if (place := self._find(name)) is None:
            raise mistake(token, f"there is no {self.what} {quote(name)}; {suggest(name, self.names)}")
        return place


def tested_for_missing(rules: Sequence[Node]) -> Iterator[Node]:
    """The names in "NAME is missing"."""
    for rule in rules:
        for node in rule.iter_subtrees():
            if node.data == "flag" and is_keyword(parts(node)[1], MISSING):
                yield parts(node)[0]
            elif node.data == "condition" and parts(node)[2].data == "one_of":
                feature, _, words = parts(node)
                yield from (parts(feature)[0] for word in parts(words) if is_keyword(word, MISSING))


class RuleReader:
    def __init__(self, inputs: Inputs, outputs: Outputs, target_names: list[str], joins_by_product: bool) -> None:
        self.inputs, self.outputs, self.scales, self.joins_by_product = (
            inputs,
            outputs,
            Scales.of(inputs),
            joins_by_product,
        )
        self._column = Finder(inputs.column_names, "input")
        self._target, self._class = Finder(target_names, "output"), Finder(list(map(str, outputs.classes)), "class")
        self._words = {column: Finder(list(words.values()), "word") for column, words in inputs.categories.items()}
        levels = [-1] * inputs.n_features if inputs.levels is None else inputs.levels.tolist()
        keys = zip(inputs.sources.tolist(), levels, inputs.is_missing_flag.tolist(), strict=True)
        self._features = {key: feature for feature, key in enumerate(keys)}

    def _flag(self, name: Node, word: Node) -> int:
        column = self._column(name)
        if is_keyword(word, MISSING):
            return self._features[column, -1, True]
        check(column in self._words, word, f"{quote(word_in(name))} holds numbers; say above, below, between or near")
        return self._features[column, list(self.inputs.categories[column])[self._words[column](word)], False]

    def feature(self, node: Node) -> int:
        if node.data == "flag":
            return self._flag(*parts(node))
        [name] = parts(node)
        column = self._column(name)
        if column in self._words:
            check(node.data == "code", name, f"{quote(word_in(name))} holds words; name one, as in [NAME is WORD]")
        check((column, -1, False) in self._features, name, f"the input {quote(word_in(name))} needs a range")
        return self._features[column, -1, False]

    def _has_value(self, node: Node, word: Node) -> Condition:
        """As in "work is home", "oil is missing" and "open is 1"."""
        [name, *_] = parts(node)
        if word.type != "NUMBER" or (node.data == "column" and self._column(name) in self._words):
            return self.scales.crisp(self._flag(name, word), is_high=True)
        feature = self.feature(node)
        z = (number_in(word) - self.scales.origins[feature]) / self.scales.units[feature]
        check(
            min(abs(z), abs(z - 1)) < 1e-4,
            word,
            "only an end of the input's range can follow 'is'; say near or between",
        )
        return self.scales.crisp(feature, is_high=z > 0.5)

    def one_of(self, node: Node, words: list[Node], is_negated: bool, is_or: bool) -> list[Condition]:
        conditions = [self._has_value(node, word) for word in words]
        if len(words) > 1 and is_negated == is_or:  # the same as "none of the others", or "any of them"
            column, features = self._column(parts(node)[0]), {condition.feature for condition in conditions}
            check(column in self._words, words[1], "only a category's words can be joined by 'or'")
            others = [self._features[column, code, False] for code in self.inputs.categories[column]]
            conditions = [self.scales.crisp(feature, True) for feature in others if feature not in features]
            check(conditions, words[0], "this names every word, and so says nothing")
            is_negated = not is_negated
        return [each.mirrored() for each in conditions] if is_negated else conditions

    def _conditions(self, node: Node, is_or: bool) -> list[Condition]:
        feature_node, negation, fuzzy_set = parts(node)
        kind, given, is_negated = fuzzy_set.data, parts(fuzzy_set), negation is not None
        if kind == "one_of":
            return self.one_of(feature_node, given, is_negated, is_or)
        check(kind != "within", fuzzy_set, "a range alone is for anomaly detectors; say above, below or between")
        feature = self.feature(feature_node)
        if kind == "threshold":
            return [Condition(feature, given[0].lower(), _ramp_in(given[1]), is_negated)]
        if kind == "between":
            rising, falling = _ramp_in(given[0]), _ramp_in(given[2])
            if rising[1] <= falling[0]:
                return [Condition(feature, TRAPEZOID, rising + falling, is_negated)]
            check(rising[0] < falling[1], given[2], "this holds for no value; the lower ramp comes first")
            check(self.joins_by_product and not (is_negated or is_or), given[2], "here the two ramps must not overlap")
            return [Condition(feature, ABOVE, rising), Condition(feature, BELOW, falling)]
        numbers = [token for token in given[kind == "sigmoid" :] if token is not None]
        centre, width, *slope = map(number_in, numbers)
        check(min([width, *slope]) > 0, numbers[1], "a width and a slope must be above 0")
        if kind == "sigmoid":
            return [
                Condition(feature, SIGMOID, (centre, width if (given[0].lower() == ABOVE) != is_negated else -width))
            ]
        return [Condition(feature, BELL if slope else GAUSSIAN, (centre, width, *slope), is_negated)]

    def premise(self, node: Node, weight: Node | None) -> Premise:
        conditions, joins = parts(node)[::2], parts(node)[1::2]
        for earlier, later in pairwise(joins):
            check(earlier.type == later.type, later, "a rule cannot mix AND and OR; write two rules")
        is_or = bool(joins) and joins[0].type == "OR"
        check(weight is None or number_in(weight) >= 0, weight, "a rule's weight must not be negative")
        found = tuple(each for condition in conditions for each in self._conditions(condition, is_or))
        return Premise(found, is_or, 1.0 if weight is None else number_in(weight))

    def _class_in(self, token: Node) -> int:
        label, classes = label_in(token), self.outputs.classes
        return classes.index(label) if label in classes else self._class(token)

    def _scores_of_shares(self, shares: list[Node]) -> list[Equation]:
        outputs = self.outputs
        if not isinstance(outputs, Classes):
            raise mistake(shares[0], "percentages are for classes; write OUTPUT = NUMBER")
        percents: dict[int, float] = {}
        for word, number in map(parts, shares):
            place = int(outputs.event or 0) if is_keyword(word, "risk") and outputs.size == 2 else self._class_in(word)
            check(place not in percents, word, "this class is listed twice")
            check(0 < number_in(number) < 100, number, "a share must lie between 0 and 100%, as in 99.9%")
            percents[place] = number_in(number)
        rest, n_others = 100 - sum(percents.values()), outputs.size - len(percents)
        total = f"these add up to {decimal_text(round(100 - rest, 9))}%"
        check(n_others or abs(rest) <= _SLACK, shares[0], total)
        check(not n_others or rest > 0, shares[0], f"{total}, which leaves the other classes nothing")
        logs = [math.log((percents.get(place) or rest / n_others) / 100) for place in range(outputs.size)]
        return [{None: (log - logs[0] * (outputs.size == 2)) / outputs.link.gain} for log in logs]

    def _sum(self, first: Node, *others: Node) -> Equation:
        equation: Equation = defaultdict(float)
        for sign, term in [parts(first), *zip(others[::2], others[1::2], strict=True)]:
            given: list[Node] = parts(term) if term.data != "unit_term" else [None, *parts(term)]
            size = (-1 if sign == "-" else 1) * (1.0 if given[0] is None else number_in(given[0]))
            if given[1] is None:
                equation[None] += size
                continue
            is_shifted = term.data == "shifted_term"
            feature = self.feature(given[1] if is_shifted else parts(given[1])[0])
            shift = (-1 if given[2] == "-" else 1) * number_in(given[3]) if is_shifted else 0.0
            equation[feature] += size
            equation[None] += size * (self.scales.origins[feature] + shift)
        return equation

    def _output(self, target: Node) -> tuple[int, int]:
        """With the sign of what is written."""
        outputs = self.outputs
        if getattr(target, "type", None) == "LOG_ODDS":
            check(len(outputs.classes) == 2, target, "log-odds are for two classes")
            return 1, 1 if getattr(outputs, "event", None) else -1
        is_score = not isinstance(target, str)
        check(is_score or not outputs.classes, target, "for classes, write percentages, score(CLASS) = or log-odds =")
        check(outputs.classes or not is_score, target, "scores are for classes; write OUTPUT = NUMBER")
        return self._class_in(parts(target)[0]) if is_score else self._target(target), 1

    def conclusion(self, node: Node) -> tuple[list[Equation], bool]:
        """An equation for each output, and whether they are added to the answer."""
        answers = parts(node)
        example = "percentages, as in CLASS 90%" if self.outputs.classes else "OUTPUT = NUMBER"
        check(
            node.data != "verdict",
            node,
            f"a word alone is for anomaly detectors, which have no output; write {example}",
        )
        for answer in answers:
            check(answer.data == answers[0].data, answer, "a rule has either percentages or equations")
        if answers[0].data == "share":
            return self._scores_of_shares(answers), False
        equations: dict[int, Equation] = {}
        for target, operator, *terms in map(parts, answers):
            check(operator == parts(answers[0])[1], operator, "a rule's equations must all have = or all +=")
            output, sign = self._output(target)
            check(output not in equations, target, "this rule has an equation for that already")
            equations[output] = {key: sign * value for key, value in self._sum(*terms).items()}
        is_added = parts(parts(answers[0])[1]) == ["+="]
        is_whole = is_added or self.outputs.classes or len(equations) == self.outputs.size
        check(is_whole, node, "a rule with = must give every output")
        return [equations.get(output, {}) for output in range(self.outputs.size)], is_added


def _ramp_in(node: Node) -> tuple[float, float]:
    first, last = parts(node)
    start, end = number_in(first), number_in(last or first)
    check(start <= end, first, "a ramp is written from its lower end to its upper one")
    return start, end


def padded(by_rule: Sequence[list[Equation]], scales: Scales, padding: int) -> Equations:
    """As arrays. Rules without terms read those of the first rule, so that all may share one list of features."""
    read = [sorted({key for equation in each for key in equation if key is not None}) for each in by_rule]
    width, first = max(1, *map(len, read)), next(filter(None, read), [padding])
    limits.enforce(len(read) * width * len(by_rule[0]), limits.MODEL_TEXT_NUMBERS, "parameters")
    features = np.array([(own or first) + first[:1] * (width - len(own or first)) for own in read])
    slopes = np.zeros((len(read), len(by_rule[0]), width))
    for rule, own in enumerate(read):
        slopes[rule, :, : len(own)] = [[equation.get(feature, 0.0) for feature in own] for equation in by_rule[rule]]
    levels = np.array([[equation.get(None, 0.0) for equation in each] for each in by_rule])
    return Equations(features, scales.origins[features], slopes, levels)
