"""The rules in the data's own names and units: as text for people, and complete as data."""

from functools import cached_property
from typing import Any

import numpy as np

from tsk_edge.rulebase import Classes, Heads, RuleBase, Target
from tsk_edge.rulebase.antecedents import strength_floor
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import counted, number_text, printable

MOST_RULES, MOST_TERMS = 10, 5
_FLAT = 0.02  # a condition that varies less fits every row alike, and would only mislead
_TERMS, _TERM_EDGES = ("very low", "low", "medium", "high", "very high"), (-0.1, 1 / 3, 2 / 3, 1.1)


def term_of(centre: float) -> str:
    """By the third of the training range that a centre lies in; "very" is outside it."""
    return _TERMS[np.searchsorted(_TERM_EDGES, centre)]


class Rules:
    def __init__(self, model: RuleBase) -> None:
        self.model, inputs, output = model, model.inputs, model.output
        self._features, self._centres, self._spreads = (
            model.antecedents.rule_features,
            model.rule_centres,
            model.rule_spreads,
        )
        self._counts, self._widths = model.antecedents.counts.ravel(), inputs.high - inputs.low
        self._slopes = model.weights * inputs.scale[self._features][:, None]
        self._intercepts = model.biases - (self._slopes * inputs.low[self._features][:, None]).sum(axis=2)
        if isinstance(output, Target):
            self._slopes, self._intercepts = self._slopes * output.scale, output.transform(self._intercepts)

    def __len__(self) -> int:
        return self.model.n_rules

    def __repr__(self) -> str:
        return self.text()

    def _column(self, feature: int) -> tuple[str, str | None]:
        """The column that a feature reads, and the category's word that it stands for, if any."""
        inputs = self.model.inputs
        column = int(inputs.sources[feature])
        word = (
            inputs.categories[column][inputs.levels[feature]]
            if inputs.levels is not None and column in inputs.categories
            else None
        )
        return inputs.column_names[column], word

    def feature_name(self, feature: int) -> str:
        name, word = self._column(feature)
        return name if word is None else f"[{name} is {word}]"

    @cached_property
    def _selectivity(self) -> Array:
        """How much each condition's membership varies over the training range, as a share of what it could."""
        membership, centres = self.model.antecedents.membership, self._centres.astype(float)
        nearest, furthest = np.abs(centres - centres.clip(0, 1)), np.maximum(centres, 1 - centres)
        varies = membership(nearest / self._spreads) - membership(furthest / self._spreads)
        return varies / (1 - membership(np.array(np.inf))) * (self._widths[self._features] > 0)

    @cached_property
    def _distinctness(self) -> Array:
        """High for a condition that varies over the training range, and varies unlike the average rule there."""
        features = self._features.ravel()
        grid = np.linspace(0, 1, 9, dtype=np.float32)[:, None, None]
        misfits = 1 - self.model.antecedents.membership((grid - self._centres) / self._spreads)
        averages = np.array([np.bincount(features, misfit.ravel()) for misfit in misfits]) / len(self)
        distinctness = misfits.std(axis=0) * ((misfits - averages[:, self._features]).std(axis=0) + 1e-6)
        return np.where(self._widths[self._features] > 0, distinctness, -1)

    def condition(self, rule: int, most: int = MOST_TERMS) -> str:
        """The conditions that most set a rule apart, and how many are left out."""
        inputs, features = self.model.inputs, self._features[rule]
        order = np.argsort(-self._distinctness[rule], kind="stable")
        columns = inputs.sources[features]
        by_column = list(dict.fromkeys(columns[order].tolist()))  # a category's features make one condition
        selective = set(columns[self._selectivity[rule] >= _FLAT].tolist())
        shown = [column for column in by_column if column in selective][:most] or by_column[:1]
        parts = [self._column_condition(rule, order[columns[order] == column]) for column in shown]
        left_out = len(by_column) - len(parts)
        return " AND ".join(parts + [counted(left_out, "more condition")] * (left_out > 0))

    def _column_condition(self, rule: int, places: Array) -> str:
        features, centres = self._features[rule, places], self._centres[rule, places].astype(float)
        (name, word), width = self._column(features[0]), self._widths[features[0]]
        if word is None:
            about = number_text(self.model.inputs.low[features[0]] + centres[0] * width, width)
            return f"{name} is {term_of(centres[0])} (about {about})" if width else f"{name} is anything"
        liked, disliked = (
            [str(self._column(f)[1]) for f in features[side]] for side in (centres >= 0.5, centres < 0.5)
        )
        negate = not liked or 0 < len(disliked) < len(liked)
        words = disliked if negate else liked
        listed = " or ".join(words[:3] + [counted(len(words) - 3, "other")] * (len(words) > 3))
        every_word = len(words) == len(self.model.inputs.categories[int(self.model.inputs.sources[features[0]])])
        return f"{name} is anything" if every_word else f"{name} is {'not ' * negate}{listed}"

    def consequents(self, rule: int, most: int = MOST_TERMS) -> list[str]:
        """For each output, the terms with the most effect over the training data."""
        output, profile, features = self.model.output, self.model.profile, self._features[rule]
        names = (
            [f"score({label})" for label in output.labels.tolist()] if isinstance(output, Classes) else ["prediction"]
        )
        effects = np.abs(self.model.weights[rule]) * (1 if profile is None else profile.feature_deviations[features])
        lines = []
        for name, effect, slopes, intercept in zip(
            names, effects, self._slopes[rule], self._intercepts[rule], strict=True
        ):
            used = np.flatnonzero(slopes)
            line = f"{name} = {number_text(intercept, digits=4)}"
            for place in used[np.argsort(-effect[used], kind="stable")[:most]]:
                sign = "-" if slopes[place] < 0 else "+"
                line += f" {sign} {number_text(abs(slopes[place]), digits=4)} * {self.feature_name(features[place])}"
            lines.append(line + f" + {counted(len(used) - most, 'more term')}" * (len(used) > most))
        return lines

    def heading(self, rule: int) -> str:
        profile, count = self.model.profile, self._counts[rule]
        notes = (
            []
            if profile is None
            else [f"{number_text(100 * profile.mean_firing[rule], digits=2)}% of the firing in training"]
        )
        notes += [f"{count} rules that coincide"] * int(count > 1)
        return f"Rule {rule + 1}" + f" ({'; '.join(notes)})" * bool(notes)

    def shown(self, most: int = MOST_RULES) -> list[int]:
        """All rules in order or, if there are too many, those that fired most in training."""
        if len(self) <= most or self.model.profile is None:
            return list(range(len(self)))[:most]
        return np.argsort(-self.model.profile.mean_firing, kind="stable")[:most].tolist()

    def text(self, most_rules: int = MOST_RULES, most_terms: int = MOST_TERMS) -> str:
        lines = []
        for rule in self.shown(most_rules):
            first, *others = self.consequents(rule, most_terms)
            lines += [self.heading(rule), f"  IF   {self.condition(rule, most_terms)}", f"  THEN {first}"]
            lines += [f"       {line}" for line in others]
        if len(self) > most_rules:
            lines.append(f"and {counted(len(self) - most_rules, 'more rule')}")
        return "\n".join(map(printable, lines))

    def _feature_data(self, feature: int) -> dict[str, Any]:
        inputs, (name, word) = self.model.inputs, self._column(feature)
        data = {"name": name, "column": int(inputs.sources[feature]), "category": word}
        steps = {step: getattr(inputs, step) for step in ("low", "high", "clip_low", "clip_high", "fill")}
        return data | {step: float(values[feature]) for step, values in steps.items() if values is not None}

    def _condition_data(self, feature: int, centre: float, spread: float) -> dict[str, Any]:
        low, width = float(self.model.inputs.low[feature]), float(self._widths[feature])
        if not width:  # constant in training, so the same on every row
            return {
                "feature": feature,
                "membership": float(self.model.antecedents.membership(np.array(centre / spread))),
            }
        return {"feature": feature, "term": term_of(centre), "centre": low + centre * width, "spread": spread * width}

    def as_data(self) -> dict[str, Any]:
        """Everything that a prediction needs, in raw units. docs/reading.md gives the recipe."""
        rules, output = self.model.antecedents, self.model.output
        data: dict[str, Any] = {"family": rules.family, "task": output.task}
        if not isinstance(rules, Heads):
            data |= {"k": rules.k, "lambda": rules.lam, "strength_floor": strength_floor(rules.k)}
        if isinstance(output, Classes):
            data |= {"classes": output.labels.tolist(), "temperature": output.temperature}
        data["missing_markers"] = list(self.model.inputs.markers)
        data["features"] = [self._feature_data(feature) for feature in range(self.model.inputs.n_features)]
        sets = zip(self._features.tolist(), self._centres.tolist(), self._spreads.tolist(), strict=True)
        data["rules"] = [
            {
                "rule": rule + 1,
                "count": int(self._counts[rule]),
                "conditions": list(map(self._condition_data, *parts)),
                "intercepts": self._intercepts[rule].tolist(),
                "coefficients": self._slopes[rule].tolist(),
            }
            for rule, parts in enumerate(sets)
        ]
        return data
