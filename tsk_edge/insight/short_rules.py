"""Rules of shoulders, printed whole and as people speak: IF age is above about 55 AND smoker is yes THEN risk 21%."""

import re

import numpy as np

from tsk_edge.formulas.memberships import Shoulder
from tsk_edge.guards import guarded
from tsk_edge.insight.rules import Rules
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import counted, number_text, printable

_READS_AS_A_NAME = re.compile(r"[^\W\d]")


def rules_of(rule_base: RuleBase) -> Rules:
    return ShortRules(rule_base) if isinstance(rule_base.antecedents.membership, Shoulder) else Rules(rule_base)


class ShortRules(Rules):
    def _column(self, feature: int) -> tuple[str, str | None]:
        name, word = super()._column(feature)
        return name if _READS_AS_A_NAME.match(name) else f'"{name}"', word  # a wavelength is no factor

    def _about(self, rule: int, place: int) -> str:
        """A threshold, with as many digits as its softness warrants."""
        feature = self._features[rule, place]
        value = self.rule_base.inputs.low[feature] + float(self._centres[rule, place]) * self._widths[feature]
        softness = min(abs(float(self._spreads[rule, place])), 0.1) * self._widths[feature]
        return number_text(value, softness, digits=1) if abs(value) > 10 * softness else number_text(value, digits=2)

    def _number_condition(self, rule: int, places: Array) -> str:
        inputs, feature = self.rule_base.inputs, self._features[rule, places[0]]
        name, spread = self._column(feature)[0], self._spreads[rule, places[0]]
        if self.rule_base.antecedents.is_crisp[rule, places[0]]:
            return f"{name} is {number_text((inputs.high if spread > 0 else inputs.low)[feature], digits=6)}"
        if len(places) == 1:
            return f"{name} is {'above' if spread > 0 else 'below'} about {self._about(rule, places[0])}"
        lower, upper = places[np.argsort(self._centres[rule, places])]
        return f"{name} is between about {self._about(rule, lower)} and {self._about(rule, upper)}"

    def _category_condition(self, rule: int, places: Array) -> str:
        inputs, features = self.rule_base.inputs, self._features[rule, places]
        name, words = self._column(features[0])[0], [str(self._column(feature)[1]) for feature in features]
        is_wanted = self._spreads[rule, places] > 0
        if ranked := self._ranked_words(features[0]):
            centres = self._centres[rule, places]
            fitting = [word for word, value in ranked.items() if ((value > centres) == is_wanted).all()]
            return f"{name} is {' or '.join(fitting)}" if fitting else self._number_condition(rule, places)
        if is_wanted.any():
            return f"{name} is {words[is_wanted.argmax()]}"
        others = [word for word in inputs.categories[int(inputs.sources[features[0]])].values() if word not in words]
        if 0 < len(others) <= len(words):
            return f"{name} is {' or '.join(others)}"
        return f"{name} is not {' or '.join(words)}"

    def condition(self, rule: int, most: int | None = None) -> str:
        """Every condition, whatever `most` is: they are few, and each of them decides."""
        inputs, places = self.rule_base.inputs, np.flatnonzero(self._is_condition[rule])
        columns, parts = inputs.sources[self._features[rule, places]], []
        for column in dict.fromkeys(columns.tolist()):
            describe = self._category_condition if column in inputs.categories else self._number_condition
            parts.append(describe(rule, places[columns == column]))
        return " AND ".join(parts) or "always"

    def consequents(self, rule: int, most: int | None = None) -> list[str]:
        outputs, consequents = self.rule_base.outputs, self.rule_base.consequents
        if not self._slopes[rule].any():
            return [outputs.answer_text(outputs.link.values(consequents.biases[rule].astype(float)))]
        most = most or consequents.n_terms
        return [
            f"{name} = {self._equation(rule, output, most, sign)}" for name, output, sign in outputs.short_equations
        ]

    def _support(self, rule: int) -> str:
        profile, n_rows = self.rule_base.profile, self.rule_base.card.training_rows
        if profile is None or n_rows is None:
            return ""
        return f" ({counted(round(n_rows * float(profile.mean_firing[rule])), 'row')})"

    def heading(self, rule: int) -> str:
        return f"Rule {rule + 1}{self._support(rule)}"

    def footnotes(self) -> list[str]:
        return self.rule_base.outputs.footnotes

    def shown(self, most: int | None = None) -> list[int]:
        return super().shown(most or len(self))

    @guarded
    def text(self, most_rules: int | None = None, most_terms: int | None = None) -> str:
        """All of every rule, unless `most_rules` or `most_terms` asks for less. The rest are then counted."""
        lines, shown = [], self.shown(most_rules)
        for rule in shown:
            start, answers = f"Rule {rule + 1}: IF {self.condition(rule)} THEN", self.consequents(rule, most_terms)
            if len(answers) == 1:
                lines.append(f"{start} {answers[0]}{self._support(rule)}")
            else:
                lines += [start + self._support(rule), *(f"  {answer}" for answer in answers)]
        if len(shown) < len(self):
            lines.append(f"and {counted(len(self) - len(shown), 'more rule')}")
        return "\n".join(map(printable, lines + self.footnotes()))
