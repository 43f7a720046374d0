"""Rules of a few conditions, printed exactly and as people speak: IF age is above 50..60 AND smoker is yes THEN ..."""

from typing import Any

import numpy as np

from tsk_edge.explain.footnotes import footnotes
from tsk_edge.explain.mode_rules import ModeRules
from tsk_edge.explain.rules import Rules
from tsk_edge.guards import guarded
from tsk_edge.rule_text.labels import column_text, feature_text, word_text
from tsk_edge.rule_text.phrases import Phrases
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.premises import ABOVE, BELOW, TRAPEZOID, Condition
from tsk_edge.wording import counted

_CRISP = 1e-6  # a sigmoid never quite reaches 0 or 1


def rules_of(rule_base: RuleBase) -> Rules:
    if rule_base.is_detector:
        return ModeRules(rule_base)
    return ShortRules(rule_base) if rule_base.antecedents.has_thresholds else Rules(rule_base)


def _implies(first: Condition, second: Condition) -> bool:
    """Whether the second holds in full wherever the first holds at all."""
    if first.shape != second.shape or first.shape not in (ABOVE, BELOW):
        return False
    return first.points[0] >= second.points[1] if first.shape == ABOVE else first.points[1] <= second.points[0]


class ShortRules(Rules):
    def __init__(self, rule_base: RuleBase) -> None:
        super().__init__(rule_base)
        self.phrases = Phrases(rule_base)

    def feature_name(self, feature: int) -> str:
        return feature_text(self.rule_base.inputs, feature)

    def _on_an_amount(self, conditions: list[Condition]) -> list[str]:
        """Without the ramps that decide nothing, and with "between" for a rising one and a falling one."""
        deciding = [each for each in conditions if not any(_implies(other, each) for other in conditions)]
        if sorted(each.shape for each in deciding) == [ABOVE, BELOW]:
            rising, falling = sorted(deciding, key=lambda each: each.shape)
            deciding = [Condition(rising.feature, TRAPEZOID, rising.points + falling.points)]
        return list(map(self.phrases.condition_text, deciding))

    def _on_a_category(self, rule: int, places: Array) -> list[str] | None:
        """As a list of words, if each word meets the conditions either in full or not at all."""
        inputs, features = self.rule_base.inputs, self._features[rule, places]
        column = int(inputs.sources[features[0]])
        z = inputs.scaled_words(column)[:, np.searchsorted(np.flatnonzero(inputs.sources == column), features)]
        distances = (z - self._centres[rule, places]) / self._spreads[rule, places]
        degrees = self.rule_base.antecedents.membership.value(distances).prod(axis=1)
        if (np.abs(degrees - degrees.round()) > _CRISP).any() or not degrees.round().any():
            return None
        words = np.array([word_text(word) for word in inputs.categories[column].values()])
        fitting, others = words[degrees > 0.5], words[degrees < 0.5]
        is_negated = 0 < 2 * len(others) < len(fitting)
        listed = " or ".join(others if is_negated else fitting)
        return [f"{column_text(inputs, features[0])} is {'not ' * is_negated}{listed}"]

    def condition(self, rule: int, most: int | None = None) -> str:
        """Every condition, whatever `most` is: they are few, and each of them decides."""
        inputs, phrases = self.rule_base.inputs, self.phrases
        conditions, texts = phrases.premises[rule].conditions, []
        if phrases.is_general:
            return phrases.joined(rule, map(phrases.condition_text, conditions))
        by_column: dict[tuple[int, bool], list[int]] = {}
        for place, (feature, *_) in enumerate(conditions):
            by_column.setdefault((int(inputs.sources[feature]), inputs.is_missing_flag[feature]), []).append(place)
        for (column, _), places in by_column.items():
            its_own, real = [conditions[place] for place in places], np.flatnonzero(self._is_condition[rule])[places]
            if column not in inputs.categories:
                texts += self._on_an_amount(its_own)
            else:
                texts += self._on_a_category(rule, real) or map(phrases.condition_text, its_own)
        return phrases.joined(rule, texts)

    def consequents(self, rule: int, most: int | None = None) -> list[str]:
        """With the terms that have the most effect first."""
        equations = self.phrases.equations
        effects = np.abs(equations.slopes[rule]) * self.phrases.deviations[equations.features[rule]]
        return self.phrases.then_lines(rule, np.argsort(-effects, axis=1, kind="stable"), most)

    def _remark(self, rule: int) -> str:
        return f" ({remark})" if (remark := self.phrases.remark(rule)) else ""

    def heading(self, rule: int) -> str:
        tree = f", in tree {self.phrases.tree_of_rule[rule] + 1}" if self.phrases.n_trees > 1 else ""
        return f"Rule {rule + 1}{tree}{self._remark(rule)}"

    def footnotes(self) -> list[str]:
        return footnotes(self.phrases)

    def shown(self, most: int | None = None) -> list[int]:
        return super().shown(most or len(self))

    @guarded
    def text(self, most_rules: int | None = None, most_terms: int | None = None) -> str:
        """All of every rule, unless `most_rules` or `most_terms` asks for less. The rest are then counted."""
        lines, shown, last_tree, trees = [], self.shown(most_rules), None, self.phrases.tree_of_rule
        for rule in sorted(shown, key=trees.__getitem__):
            if self.phrases.n_trees > 1 and trees[rule] != last_tree:
                last_tree = trees[rule]
                lines.append(f"Tree {last_tree + 1}")
            start, answers = f"Rule {rule + 1}: IF {self.condition(rule)} THEN", self.consequents(rule, most_terms)
            if len(answers) == 1:
                lines.append(f"{start} {answers[0]}{self._remark(rule)}")
            else:
                lines += [start + self._remark(rule), *(f"  {answer}" for answer in answers)]
        if len(shown) < len(self):
            lines.append(f"and {counted(len(self) - len(shown), 'more rule')}")
        return "\n".join(lines + self.footnotes())

    def _rule_data(self, rule: int) -> dict[str, Any]:
        if not self.phrases.is_general:
            return super()._rule_data(rule)
        conditions, is_or, weight = self.phrases.premises[rule]
        return {"conditions": [each._asdict() for each in conditions], "is_or": is_or, "weight": weight}

    def _formulas_data(self) -> dict[str, Any]:
        return {"operators": self.phrases.operators._asdict()} if self.phrases.is_general else super()._formulas_data()
