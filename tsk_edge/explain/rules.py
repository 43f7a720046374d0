"""The rules in the data's own names and units: as text for people, and complete as data."""

from functools import cached_property
from typing import Any

import numpy as np

from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.guards import guarded
from tsk_edge.rule_text.labels import target_names
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import counted, number_text, printable

MOST_RULES, MOST_TERMS = 10, 5
_FLAT = 0.02  # a condition that varies less fits every row alike, and would only mislead
_LEVELS, _LEVEL_EDGES = ("very low", "low", "medium", "high", "very high"), (-0.1, 1 / 3, 2 / 3, 1.1)


def level_of(centre: float) -> str:
    """By the third of the training range that a centre lies in; "very" is outside it."""
    return _LEVELS[np.searchsorted(_LEVEL_EDGES, centre)]


class Rules:
    """A rule may have thousands of conditions and terms, so the text shows those that matter most."""

    def __init__(self, rule_base: RuleBase) -> None:
        self.rule_base = rule_base
        inputs, antecedents, consequents = rule_base.inputs, rule_base.antecedents, rule_base.consequents
        self._features, self._term_features = antecedents.rule_features, consequents.rule_features
        self._centres, self._spreads, self._counts = antecedents.centres, antecedents.rule_spreads, antecedents.counts
        self._is_condition = antecedents.is_condition
        self._widths = inputs.high - inputs.low
        slopes, units = consequents.weights * inputs.scale[self._term_features][:, None], rule_base.outputs.score_units
        intercepts = consequents.biases - (slopes * inputs.low[self._term_features][:, None]).sum(axis=2)
        self._slopes, self._intercepts = slopes * np.reshape(units.gain, (-1, 1)), units.values(intercepts)

    def __len__(self) -> int:
        return self.rule_base.n_rules

    def __repr__(self) -> str:
        return self.text()

    def _column(self, feature: int) -> tuple[str, str | None]:
        """The column that a feature reads, and the category's word that it stands for, if any."""
        inputs = self.rule_base.inputs
        column = int(inputs.sources[feature])
        word = None if inputs.levels is None else inputs.categories.get(column, {}).get(int(inputs.levels[feature]))
        return inputs.column_names[column], word

    def _ranked_words(self, feature: int) -> dict[str, float]:
        """Each word's scaled value, for a feature that is the rank in an ordered category."""
        inputs = self.rule_base.inputs
        words = inputs.categories.get(int(inputs.sources[feature]), {}) if inputs.is_numeric[feature] else {}
        return {word: (code - inputs.low[feature]) * inputs.scale[feature] for code, word in words.items()}

    def feature_name(self, feature: int) -> str:
        name, word = self._column(feature)
        if word is None and self._ranked_words(feature):
            return f"code({name})"
        return name if word is None else f"[{name} is {word}]"

    def _misfits(self, distances: Array) -> Array:
        antecedents = self.rule_base.antecedents
        return antecedents.aggregation.misfits(NUMPY, antecedents.membership.log_value(NUMPY, distances))

    @cached_property
    def _selectivity(self) -> Array:
        """How much each condition's misfit varies over the training range; if that is bounded, as a share of it."""
        centres = self._centres.astype(float)
        nearest, furthest = np.abs(centres - centres.clip(0, 1)), np.maximum(centres, 1 - centres)
        varies = self._misfits(furthest / self._spreads) - self._misfits(nearest / self._spreads)
        return np.where(self._widths[self._features] > 0, varies / min(self._misfits(np.array(np.inf)).item(), 1), 0)

    @cached_property
    def _distinctness(self) -> Array:
        """High for a condition that varies over the training range, and varies unlike the average rule there."""
        features = self._features.ravel()
        grid = np.linspace(0, 1, 9, dtype=np.float32)[:, None, None]
        misfits = self._misfits((grid - self._centres) / self._spreads)
        averages = np.array([np.bincount(features, misfit.ravel()) for misfit in misfits]) / len(self)
        distinctness = misfits.std(axis=0) * ((misfits - averages[:, self._features]).std(axis=0) + 1e-6)
        return np.where(self._widths[self._features] > 0, distinctness, -1)

    def condition(self, rule: int, most: int = MOST_TERMS) -> str:
        """The conditions that most set a rule apart, and how many are left out."""
        inputs, features = self.rule_base.inputs, self._features[rule]
        order = np.argsort(-self._distinctness[rule], kind="stable")
        columns = inputs.sources[features]
        by_column = list(dict.fromkeys(columns[order].tolist()))  # a category's features make one condition
        selective = set(columns[self._selectivity[rule] >= _FLAT].tolist())
        shown = [column for column in by_column if column in selective][:most] or by_column[:1]
        parts = [self._column_condition(rule, order[columns[order] == column]) for column in shown]
        if len(by_column) > len(parts):
            parts.append(counted(len(by_column) - len(parts), "more condition"))
        return " AND ".join(parts)

    def _column_condition(self, rule: int, places: Array) -> str:
        features, centres = self._features[rule, places], self._centres[rule, places].astype(float)
        (name, word), width = self._column(features[0]), self._widths[features[0]]
        if word is None and (ranked := self._ranked_words(features[0])):
            nearest = min(ranked, key=lambda word: abs(ranked[word] - centres[0]))
            return f"{name} is {level_of(centres[0])} (about {nearest})"
        if word is None:
            about = number_text(self.rule_base.inputs.low[features[0]] + centres[0] * width, width)
            about += f" +- {number_text(abs(self._spreads[rule, places[0]]) * width, digits=2)}"
            return f"{name} is {level_of(centres[0])} (about {about})" if width else f"{name} is anything"
        liked, disliked = (
            [str(self._column(f)[1]) for f in features[side]] for side in (centres >= 0.5, centres < 0.5)
        )
        negate = not liked or 0 < len(disliked) < len(liked)
        words = disliked if negate else liked
        if len(words) == len(self.rule_base.inputs.categories[int(self.rule_base.inputs.sources[features[0]])]):
            return f"{name} is anything"
        if len(words) > 3:
            words = [*words[:3], counted(len(words) - 3, "other")]
        return f"{name} {'is not' if negate else 'is'} {' or '.join(words)}"

    def _equation(self, rule: int, output: int, intercept: float, slopes: Array, most: int) -> str:
        """With the terms that have the most effect over the training data."""
        profile, features = self.rule_base.profile, self._term_features[rule]
        deviations = 1 if profile is None else profile.feature_deviations[features]
        effects, used = np.abs(self.rule_base.consequents.weights[rule, output]) * deviations, np.flatnonzero(slopes)
        line = number_text(intercept, digits=4)
        for place in used[np.argsort(-effects[used], kind="stable")[:most]]:
            factor = number_text(abs(slopes[place]), digits=4)
            line += f" {'-' if slopes[place] < 0 else '+'} {factor} * {self.feature_name(features[place])}"
        return f"{line} + {counted(len(used) - most, 'more term')}" if len(used) > most else line

    def consequents(self, rule: int, most: int = MOST_TERMS) -> list[str]:
        outputs = self.rule_base.outputs
        names = outputs.score_names if outputs.classes else target_names(self.rule_base)
        each = zip(names, self._intercepts[rule], self._slopes[rule], strict=True)
        return [
            f"{name} = {self._equation(rule, output, b, slopes, most)}" for output, (name, b, slopes) in enumerate(each)
        ]

    def heading(self, rule: int) -> str:
        firing, notes = self.rule_base.mean_firing, []
        if firing is not None:
            notes.append(f"{number_text(100 * firing[rule], digits=2)}% of the firing in training")
        if self._counts[rule] > 1:
            notes.append(f"{self._counts[rule]} rules that coincide")
        return f"Rule {rule + 1} ({'; '.join(notes)})" if notes else f"Rule {rule + 1}"

    def footnotes(self) -> list[str]:
        """What a reader needs to know beside the rules."""
        return ["This is a summary, with rounded numbers. The exact rules are in the model's .rules file, from export."]

    def shown(self, most: int = MOST_RULES) -> list[int]:
        """All rules in order or, if there are too many, those that fired most in training."""
        if len(self) <= most or self.rule_base.mean_firing is None:
            return list(range(len(self)))[:most]
        return np.argsort(-self.rule_base.mean_firing, kind="stable")[:most].tolist()

    @guarded
    def text(self, most_rules: int | None = None, most_terms: int | None = None) -> str:
        """Up to `most_rules` rules, each with up to `most_terms` conditions and terms: by default 10 and 5."""
        most_rules, most_terms, lines = most_rules or MOST_RULES, most_terms or MOST_TERMS, []
        for rule in self.shown(most_rules):
            first, *others = self.consequents(rule, most_terms)
            lines += [self.heading(rule), f"  IF   {self.condition(rule, most_terms)}", f"  THEN {first}"]
            lines += [f"       {line}" for line in others]
        if len(self) > most_rules:
            lines.append(f"and {counted(len(self) - most_rules, 'more rule')}")
        return "\n".join(map(printable, lines + self.footnotes()))

    def _feature_data(self, feature: int) -> dict[str, Any]:
        inputs, (name, word) = self.rule_base.inputs, self._column(feature)
        data = {"name": name, "column": int(inputs.sources[feature]), "category": word}
        steps = {step: getattr(inputs, step) for step in ("low", "high", "clip_low", "clip_high", "fill")}
        if inputs.unfilled is not None and inputs.unfilled[feature]:
            steps["fill"] = None
        return data | {step: float(values[feature]) for step, values in steps.items() if values is not None}

    def _condition_data(self, feature: int, centre: float, spread: float) -> dict[str, Any]:
        low, width = float(self.rule_base.inputs.low[feature]), float(self._widths[feature])
        if not width:  # constant in training, so the same on every row
            return {
                "feature": feature,
                "membership": float(self.rule_base.antecedents.membership.value(np.array(centre / spread))),
            }
        return {"feature": feature, "term": level_of(centre), "centre": low + centre * width, "spread": spread * width}

    def _rule_data(self, rule: int) -> dict[str, Any]:
        is_real = self._is_condition[rule]
        parts = (by_rule[rule, is_real].tolist() for by_rule in (self._features, self._centres, self._spreads))
        return {"count": int(self._counts[rule]), "conditions": list(map(self._condition_data, *parts))}

    def _formulas_data(self) -> dict[str, Any]:
        return self.rule_base.antecedents.membership.metadata() | self.rule_base.antecedents.aggregation.metadata()

    @guarded
    def as_data(self) -> dict[str, Any]:
        """Everything that a prediction needs, in raw units. docs/reading.md gives the recipe."""
        outputs = self.rule_base.outputs
        data: dict[str, Any] = {"family": self.rule_base.card.family, "task": outputs.task}
        data |= self._formulas_data()
        data |= outputs.recipe()
        data["missing_markers"] = list(self.rule_base.inputs.markers)
        data["features"] = [self._feature_data(feature) for feature in range(self.rule_base.inputs.n_features)]
        data["reach"] = self.rule_base.inputs.reach
        data["scaled_in_float32"] = self.rule_base.inputs.scaled_in_float32
        data["rules"] = [
            {
                "rule": rule + 1,
                **self._rule_data(rule),
                "term_features": self._term_features[rule].tolist(),
                "intercepts": self._intercepts[rule].tolist(),
                "coefficients": self._slopes[rule].tolist(),
            }
            for rule in range(len(self))
        ]
        return data
