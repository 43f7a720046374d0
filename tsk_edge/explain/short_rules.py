"""Rules of thresholds, printed whole and as people speak: IF age is above 50..60 AND smoker is yes THEN risk 21%."""

import re

import numpy as np

from tsk_edge.explain.rules import Rules
from tsk_edge.formulas.memberships import Ramp
from tsk_edge.guards import guarded
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import counted, number_text, printable

_READS_AS_A_NAME = re.compile(r"[^\W\d]")
_RAMPS = '"Above a..b" is false up to a, true from b, and rises in a straight line between; "below" is the rest.'
_SUMS = "Each rule counts as far as its conditions hold, and the trees' answers add up."


def rules_of(rule_base: RuleBase) -> Rules:
    return ShortRules(rule_base) if rule_base.antecedents.has_thresholds else Rules(rule_base)


class ShortRules(Rules):
    def __init__(self, rule_base: RuleBase) -> None:
        super().__init__(rule_base)
        forest = rule_base.antecedents.forest
        self._are_ramps = isinstance(rule_base.antecedents.membership, Ramp)
        self._n_trees = 1 if forest is None else forest.n_trees
        self._tree_of_rule = np.zeros(len(self), int) if forest is None else forest.tree_of_rule

    def feature_name(self, feature: int) -> str:
        is_flag = self.rule_base.inputs.is_missing_flag[feature]
        return f"[{self._column(feature)[0]} is missing]" if is_flag else super().feature_name(feature)

    def _column(self, feature: int) -> tuple[str, str | None]:
        name, word = super()._column(feature)
        return name if _READS_AS_A_NAME.match(name) else f'"{name}"', word  # a wavelength is no factor

    def _threshold(self, rule: int, place: int) -> str:
        """A ramp's two ends or a sigmoid's middle, with as many digits as its softness warrants."""
        feature, spread = self._features[rule, place], abs(float(self._spreads[rule, place]))
        middle = self.rule_base.inputs.low[feature] + float(self._centres[rule, place]) * self._widths[feature]
        if self._are_ramps:
            ends = middle + np.array([-0.5, 0.5]) * spread * self._widths[feature]
            return "..".join(number_text(end, min(spread, 1) * self._widths[feature], digits=2) for end in ends)
        softness = min(spread, 0.1) * self._widths[feature]
        is_far = abs(middle) > 10 * softness
        return f"about {number_text(middle, softness, digits=1) if is_far else number_text(middle, digits=2)}"

    def _deciding(self, rule: int, places: Array) -> Array:
        """Without any ramp that holds in full wherever another on the same side holds at all."""
        centres, spreads = self._centres[rule, places], self._spreads[rule, places]
        starts, ends, signs = centres - spreads / 2, centres + spreads / 2, np.sign(spreads)
        is_implied = (signs[:, None] == signs) & (signs[:, None] * (starts - ends[:, None]) >= 0)
        return places[~(is_implied.any(axis=1) & self._are_ramps)]

    def _number_condition(self, rule: int, places: Array) -> str:
        inputs, feature = self.rule_base.inputs, self._features[rule, places[0]]
        name, spread = self._column(feature)[0], self._spreads[rule, places[0]]
        if self.rule_base.antecedents.is_crisp[rule, places[0]]:
            return f"{name} is {number_text((inputs.high if spread > 0 else inputs.low)[feature], digits=6)}"
        places = self._deciding(rule, places)
        is_above, thresholds = self._spreads[rule, places] > 0, [self._threshold(rule, place) for place in places]
        if sorted(is_above) == [False, True]:
            upper = thresholds[is_above.argmin()].removeprefix("about ")
            return f"{name} is between {thresholds[is_above.argmax()]} and {upper}"
        sides = zip(np.where(is_above, "above", "below"), thresholds, strict=True)
        return " AND ".join(f"{name} is {side} {threshold}" for side, threshold in sides)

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
        is_flag, parts = inputs.is_missing_flag[self._features[rule, places]], []
        for place in places[is_flag]:
            name = self._column(self._features[rule, place])[0]
            parts.append(f"{name} is {'missing' if self._spreads[rule, place] > 0 else 'not missing'}")
        places = places[~is_flag]
        columns = inputs.sources[self._features[rule, places]]
        for column in dict.fromkeys(columns.tolist()):
            describe = self._category_condition if column in inputs.categories else self._number_condition
            parts.append(describe(rule, places[columns == column]))
        return " AND ".join(parts) or "always"

    def consequents(self, rule: int, most: int | None = None) -> list[str]:
        outputs, consequents = self.rule_base.outputs, self.rule_base.consequents
        has_terms, is_added = self._slopes[rule].any(), self._tree_of_rule[rule] > 0
        if not has_terms and self._n_trees == 1:
            return [outputs.answer_text(outputs.link.values(consequents.biases[rule].astype(float)))]
        # The rule base takes the mean of its trees. As a sum, each has that share, and the first one the offset.
        offsets = np.broadcast_to(outputs.score_units.offset, outputs.size)
        intercepts = (self._intercepts[rule] - offsets) / self._n_trees + offsets * (not is_added)
        slopes, lines = self._slopes[rule] / self._n_trees, []
        for name, output, sign in outputs.short_equations:
            line = self._equation(
                rule, output, sign * intercepts[output], sign * slopes[output], most or slopes.shape[1]
            )
            lines.append(f"{name} {'+=' if is_added else '='} {line}")
        return lines if has_terms else [", ".join(lines)]

    def _support(self, rule: int) -> str:
        firing, n_rows = self.rule_base.mean_firing, self.rule_base.card.training_rows
        if firing is None or n_rows is None:
            return ""
        return f" ({counted(round(n_rows * self._n_trees * float(firing[rule])), 'row')})"

    def heading(self, rule: int) -> str:
        tree = f", in tree {self._tree_of_rule[rule] + 1}" if self._n_trees > 1 else ""
        return f"Rule {rule + 1}{tree}{self._support(rule)}"

    def footnotes(self) -> list[str]:
        antecedents = self.rule_base.antecedents
        has_slopes = self._are_ramps and (antecedents.is_condition & ~antecedents.is_crisp).any()
        return [*[_RAMPS] * bool(has_slopes), *[_SUMS] * (self._n_trees > 1), *self.rule_base.outputs.footnotes]

    def shown(self, most: int | None = None) -> list[int]:
        return super().shown(most or len(self))

    @guarded
    def text(self, most_rules: int | None = None, most_terms: int | None = None) -> str:
        """All of every rule, unless `most_rules` or `most_terms` asks for less. The rest are then counted."""
        lines, shown, last_tree = [], self.shown(most_rules), None
        for rule in sorted(shown, key=self._tree_of_rule.__getitem__):
            if self._n_trees > 1 and self._tree_of_rule[rule] != last_tree:
                last_tree = self._tree_of_rule[rule]
                lines.append(f"Tree {last_tree + 1}")
            start, answers = f"Rule {rule + 1}: IF {self.condition(rule)} THEN", self.consequents(rule, most_terms)
            if len(answers) == 1:
                lines.append(f"{start} {answers[0]}{self._support(rule)}")
            else:
                lines += [start + self._support(rule), *(f"  {answer}" for answer in answers)]
        if len(shown) < len(self):
            lines.append(f"and {counted(len(self) - len(shown), 'more rule')}")
        return "\n".join(map(printable, lines + self.footnotes()))
