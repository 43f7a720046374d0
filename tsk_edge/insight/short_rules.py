"""Rules of shoulders, printed whole and as people speak: IF age is above about 55 AND smoker is yes THEN risk 21%."""

import re

import numpy as np

from tsk_edge.formulas.memberships import Shoulder
from tsk_edge.guards import guarded
from tsk_edge.insight.rules import Rules
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import counted, number_text, printable

_READS_AS_A_NAME = re.compile(r"[^\W\d]")
_LEAST_LISTED = 0.005  # classes that are less likely would show as 0%


def rules_of(rule_base: RuleBase) -> Rules:
    return ShortRules(rule_base) if isinstance(rule_base.antecedents.membership, Shoulder) else Rules(rule_base)


def _percent(share: float) -> str:
    """With enough digits that a small risk does not show as none, nor a large one as certain."""
    if not 0.001 <= share <= 0.999:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return number_text(100 * share, 100 * min(share, 10 * (1 - share)), digits=2) + "%"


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

    def _plain_answer(self, rule: int) -> str:
        outputs = self.rule_base.outputs
        values = outputs.link.values(self.rule_base.consequents.biases[rule].astype(float))
        if not isinstance(outputs, Classes):
            each = zip(outputs.score_names, values, np.atleast_1d(outputs.link.gain), strict=True)
            return ", ".join(f"{name} {number_text(value, scale)}" for name, value, scale in each)
        if outputs.size == 2:
            return f"risk {_percent(values[outputs.event])}"
        likely = [index for index in np.argsort(-values, kind="stable") if values[index] >= _LEAST_LISTED]
        return ", ".join(f"{outputs.labels[index]} {_percent(values[index])}" for index in likely or [values.argmax()])

    def consequents(self, rule: int, most: int | None = None) -> list[str]:
        if not self._slopes[rule].any():
            return [self._plain_answer(rule)]
        most, outputs = most or self.rule_base.consequents.n_terms, self.rule_base.outputs
        if isinstance(outputs, Classes) and outputs.size == 2:  # the first class's score is 0
            return [f"log-odds = {self._equation(rule, 1, most, sign=1 if outputs.event else -1)}"]
        return super().consequents(rule, most)

    def _support(self, rule: int) -> str:
        profile, n_rows = self.rule_base.profile, self.rule_base.card.training_rows
        if profile is None or n_rows is None:
            return ""
        return f" ({counted(round(n_rows * float(profile.mean_firing[rule])), 'row')})"

    def heading(self, rule: int) -> str:
        return f"Rule {rule + 1}{self._support(rule)}"

    def footnotes(self) -> list[str]:
        outputs = self.rule_base.outputs
        if isinstance(outputs, Classes) and outputs.size == 2:
            event, other = outputs.labels[:: -1 if outputs.event else 1]
            return [f"Risk and log-odds are those of {event} rather than {other}."]
        return []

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
