"""The exact words of a rule, which printed rules and .rules files share."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tsk_edge.formulas.links import Softmax
from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.rule_text.decimals import decimal_text, float32_rounding, shortest
from tsk_edge.rule_text.labels import class_text, column_text, feature_text, name_text, target_names, word_of
from tsk_edge.rule_text.raw_units import RawRules
from tsk_edge.rulebase import Classes
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.premises import ABOVE, BELOW, SIGMOID, TRAPEZOID, Condition
from tsk_edge.wording import counted, number_text

_WIDEST_ODDS = 14.0  # as a logarithm. Beyond it a percentage would be all nines or zeros


class ShownScore(NamedTuple):
    name: str
    output: int
    sign: int = 1


def ramp_text(ends: tuple[float, ...]) -> str:
    return "..".join(map(decimal_text, dict.fromkeys(ends)))


def _set_text(condition: Condition) -> str:
    shape, points = condition.shape, condition.points
    if shape in (ABOVE, BELOW):
        return f"{shape} {ramp_text(points)}"
    if shape == TRAPEZOID:
        return f"between {ramp_text(points[:2])} and {ramp_text(points[2:])}"
    place = f"{decimal_text(points[0])} +- {decimal_text(abs(points[1]))}"
    if shape == SIGMOID:
        return f"{ABOVE if points[1] > 0 else BELOW} about {place}"
    return f"near {place}" + "".join(f" slope {decimal_text(slope)}" for slope in points[2:])


def _signed(value: float) -> str:
    return f"{'-' if value < 0 else '+'} {decimal_text(abs(value))}"


class Phrases(RawRules):
    def condition_text(self, condition: Condition) -> str:
        inputs, feature = self.rule_base.inputs, condition.feature
        if not self.scales.is_crisp(condition):
            return f"{feature_text(inputs, feature)} is {'not ' * condition.is_negated}{_set_text(condition)}"
        is_high = (condition.shape == ABOVE) != condition.is_negated
        if (word := word_of(inputs, feature)) is not None:
            return f"{column_text(inputs, feature)} is {'' if is_high else 'not '}{word}"
        value = (inputs.high if is_high else inputs.low)[feature]
        return f"{feature_text(inputs, feature)} is {decimal_text(shortest(value, float32_rounding(value)).item())}"

    def joined(self, rule: int, conditions: Iterable[str]) -> str:
        return (" OR " if self.premises[rule].is_or else " AND ").join(conditions) or "always"

    @cached_property
    def has_log_odds(self) -> bool:
        return self.rule_base.has_one_equation and self.rule_base.outputs.link == Softmax(1.0)

    @cached_property
    def shown_scores(self) -> list[ShownScore]:
        outputs = self.rule_base.outputs
        if not isinstance(outputs, Classes):
            return [ShownScore(name_text(name), place) for place, name in enumerate(target_names(self.rule_base))]
        if self.has_log_odds:
            return [ShownScore("log-odds", output=1, sign=1 if outputs.event else -1)]
        return [ShownScore(f"score({class_text(label)})", place) for place, label in enumerate(outputs.classes)]

    def has_shares(self, rule: int) -> bool:
        """Whether its THEN part is written as probabilities."""
        outputs, consequents = self.rule_base.outputs, self.rule_base.consequents
        is_softmax = self.has_log_odds if outputs.size == 2 else outputs.link == Softmax(1.0)
        is_plain = not (self.is_added(rule) or consequents.weights[rule].any())
        return is_softmax and is_plain and bool(np.ptp(consequents.biases[rule]) < _WIDEST_ODDS * self.n_trees)

    def _shares_text(self, rule: int) -> str:
        outputs, scores = self.rule_base.outputs, self.rule_base.consequents.biases[rule].astype(float) / self.n_trees
        assert isinstance(outputs, Classes)
        percents = 100 * NUMPY.softmax(scores)
        percents = shortest(percents, 2 * percents * float32_rounding(np.abs(scores).max()), sizes=100.0)
        percents[scores.argmax()] = round(100 - np.delete(percents, scores.argmax()).sum(), 13)
        if outputs.size == 2:
            return f"risk {decimal_text(percents[int(outputs.event or 0)])}%"
        order = np.argsort(-percents, kind="stable")
        return ", ".join(f"{class_text(outputs.classes[place])} {decimal_text(percents[place])}%" for place in order)

    def _factor_text(self, rule: int, term: int) -> str:
        name = self._feature_texts[self.equations.features[rule, term]]
        return f"({name} {_signed(-typical)})" if (typical := self.equations.typical[rule, term]) else name

    @cached_property
    def _feature_texts(self) -> dict[int, str]:
        return {f: feature_text(self.rule_base.inputs, f) for f in np.unique(self.equations.features).tolist()}

    def then_lines(self, rule: int, order: Array, most: int | None = None) -> list[str]:
        """Of its THEN part. `order` has the places of the terms, for each output."""
        *lines, last = self._answers(rule, order, most)
        weight = self.premises[rule].weight
        return [*(f"{line}," for line in lines), last if weight == 1 else f"{last} WITH {decimal_text(weight)}"]

    def _answers(self, rule: int, order: Array, most: int | None) -> list[str]:
        if self.has_shares(rule):
            return [self._shares_text(rule)]
        lines, operator = [], "+=" if self.is_added(rule) else "="
        for name, output, sign in self.shown_scores:
            slopes = sign * self.equations.slopes[rule, output]
            used = order[output][slopes[order[output]] != 0]
            parts = [name, operator, decimal_text(sign * self.equations.levels[rule, output])]
            parts += [f"{_signed(slopes[term])} * {self._factor_text(rule, term)}" for term in used[:most]]
            parts += [f"+ {counted(len(used) - most, 'more term')}"] if most and len(used) > most else []
            lines.append(" ".join(parts))
        return lines if self.equations.slopes[rule].any() else [", ".join(lines)]

    def _effect(self, rule: int, firing: Array) -> str:
        """How its answer at its typical values stands to the mean of its tree's."""
        levels, in_tree = self.equations.levels, self.tree_of_rule == self.tree_of_rule[rule]
        if self.has_shares(rule) or in_tree.sum() == 1 or not firing[in_tree].any():
            return ""
        effects = levels[rule] - np.average(levels[in_tree], axis=0, weights=firing[in_tree])
        if len(self.shown_scores) > 1 and (classes := self.rule_base.outputs.classes):
            return f"towards {class_text(classes[effects.argmax()])}"
        if self.is_added(rule):  # what it adds is its effect
            return ""
        sizes = [sign * effects[output] for _, output, sign in self.shown_scores]
        return "effect " + " and ".join(f"{'+' * bool(size > 0)}{number_text(size, digits=2)}" for size in sizes)

    def remark(self, rule: int) -> str:
        """Its support and its effect, where they were measured."""
        firing, n_rows = self.rule_base.mean_firing, self.rule_base.card.training_rows
        if firing is None or n_rows is None:
            return ""
        support = counted(round(n_rows * self.n_trees * float(firing[rule])), "row")
        return ", ".join(filter(None, [support, self._effect(rule, firing)]))
