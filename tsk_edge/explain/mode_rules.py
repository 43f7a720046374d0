"""A detector's rules, one for each normal mode: IF ax deviation is 0.01..0.02 AND ... THEN normal."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from tsk_edge.explain.rules import MOST_TERMS, Rules
from tsk_edge.guards import guarded
from tsk_edge.rule_text.decimals import decimal_text
from tsk_edge.rule_text.modes import conclusion_text
from tsk_edge.rule_text.ranges import Ranges, is_two_valued, was_constant
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import counted, number_text, printable, share_text

_MOST_RULES, _MOST_CONDITIONS = 32, 24  # unless others are asked for; of wider rules, MOST_TERMS * 2 conditions
_LINE_WIDTH = 110
_USUAL_SHARE = 0.2  # of the share of a mode's commonest word, for another to be named
_MOST_WORDS = 4
Subject = tuple[int, bool]  # of a condition: a column, and whether it asks if that is missing


class ModeRules(Rules):
    """Wide rules show the conditions that set them apart from the others."""

    def __init__(self, rule_base: RuleBase) -> None:
        super().__init__(rule_base)
        self.ranges = Ranges.of(rule_base)
        inputs, features = rule_base.inputs, self.ranges.features
        self.names = [printable(self.feature_name(feature)) for feature in features.tolist()]
        self._is_two_valued = is_two_valued(rule_base)[features]
        # A category's features make one condition.
        self._subjects: dict[Subject, list[int]] = {}
        for place, feature in enumerate(features.tolist()):
            self._subjects.setdefault((int(inputs.sources[feature]), inputs.is_missing_flag[feature]), []).append(place)

    def feature_name(self, feature: int) -> str:
        if self.rule_base.inputs.is_missing_flag[feature]:
            return f"[{self._column(feature)[0]} is missing]"
        return super().feature_name(feature)

    @cached_property
    def distinctness(self) -> Array:
        """Rules x places: how far the other rules lie outside a range. With one rule, how narrow the range is."""
        ranges = self.ranges
        gaps = np.array([np.abs(ranges.middles - middles).mean(axis=0) for middles in ranges.middles])
        varies = ~was_constant(self.rule_base)[ranges.features]  # an unused channel says nothing of the machine
        return np.asarray(varies * (gaps + 1e-6 * ranges.scales.units) / ranges.extents)

    def range_text(self, rule: int, place: int) -> str:
        ranges = self.ranges
        middle, room = ranges.middles[rule, place], ranges.rooms[rule, place]
        if np.isinf(room):
            leads = ranges.has_limit[rule] & ((ranges.leaders == place) & (ranges.slopes != 0)).any(axis=1)
            return "anything" + f" (middle {number_text(middle, ranges.scales.units[place], 4)})" * bool(leads.any())
        step = 10.0 ** np.floor(np.log10(room) - 2)
        return "..".join(
            decimal_text(float(f"{round(end / step) * step:.14g}")) for end in (middle - room, middle + room)
        )

    def _choice_text(self, rule: int, places: list[int], words: list[str], values: Array) -> str:
        """`values` are words x places. It says "usually" unless each other word is an anomaly on its own."""
        middles, rooms = self.ranges.middles[rule, places], self.ranges.rooms[rule, places]
        is_normal = (np.abs(values - middles) <= rooms).all(axis=1)
        is_flag = np.isin(values, (0, 1)).all(axis=0) & np.isfinite(rooms)
        shares = np.where(is_flag, np.where(values, middles, 1 - middles), 1).min(axis=1)
        is_usual = is_normal & (shares >= _USUAL_SHARE * shares.max())
        if is_usual.all():
            return "anything"
        if not is_usual.any():
            return "none of its values"
        named = [words[word] for word in np.argsort(-shares, kind="stable") if is_usual[word]]
        if len(named) > _MOST_WORDS + 1:
            named[_MOST_WORDS:] = [counted(len(named) - _MOST_WORDS, "other")]
        return "usually " * bool((is_normal & ~is_usual).any()) + " or ".join(named)

    def _subject_text(self, rule: int, column: int, is_blank: bool, places: list[int]) -> str:
        inputs, features = self.rule_base.inputs, self.ranges.features[places]
        if column in inputs.categories:
            codes, levels = np.array(list(inputs.categories[column]))[:, None], inputs.levels[features]  # type: ignore[index]
            values = np.where(levels < 0, codes, codes == levels)
            return self._choice_text(rule, places, list(inputs.categories[column].values()), values)
        if is_blank or self._is_two_valued[places[0]]:
            return self._choice_text(rule, places, ["given", "missing"] if is_blank else ["0", "1"], np.c_[[0, 1]])
        return self.range_text(rule, places[0])

    def _conditions(self, rule: int, most: int | None) -> tuple[dict[Subject, str], int]:
        """Those to show, in the order of the columns, and the number of the rest."""
        texts = {subject: self._subject_text(rule, *subject, places) for subject, places in self._subjects.items()}
        subjects = [subject for subject, text in texts.items() if text != "anything"]
        most = most or (len(subjects) if len(subjects) <= _MOST_CONDITIONS else 2 * MOST_TERMS)
        shown = sorted(subjects, key=lambda subject: -self.distinctness[rule, self._subjects[subject]].max())[:most]
        return {subject: texts[subject] for subject in sorted(shown)}, len(subjects) - len(shown)

    def conditions(self, rule: int, most: int | None = None) -> list[str]:
        """If there are over `most`, the last entry counts the rest."""
        (shown, n_more), names = self._conditions(rule, most), self.rule_base.inputs.column_names
        parts = [printable(f"{names[column]} is {text}") for (column, _), text in shown.items()]
        return parts + [counted(n_more, "more condition")] * bool(n_more) or ["always"]

    def condition(self, rule: int, most: int = MOST_TERMS) -> str:
        return " AND ".join(self.conditions(rule, most))

    def consequents(self, rule: int, most: int = MOST_TERMS) -> list[str]:
        return [conclusion_text(round(self.ranges.least_scores[rule], 3))]

    def heading(self, rule: int) -> str:
        shares = self.rule_base.mean_firing
        return f"Rule {rule + 1}" + ("" if shares is None else f" ({share_text(shares[rule])} of the training rows)")

    def link_texts(self, rules: list[int], most: int | None = None) -> list[str]:
        """Of the conditions that these rules show. Those among one category's words go without saying."""
        subjects = {subject for rule in rules for subject in self._conditions(rule, most)[0]}
        shown = {place for subject in subjects for place in self._subjects[subject]}
        columns, texts, n_more = self.rule_base.inputs.sources[self.ranges.features], [], 0
        for place, name in enumerate(self.names):
            links = self.ranges.links(place)
            if all(columns[leader] == columns[place] for leader, _ in links):
                continue
            n_more += place not in shown
            terms = " + ".join(f"{number_text(slope, digits=4)} * {self.names[leader]}" for leader, slope in links)
            texts += [f"{name} follows {terms.replace(' + -', ' - ')}"] * (place in shown)
        return texts + [f"and {counted(n_more, 'more link')}"] * bool(n_more)

    def footnotes(self) -> list[str]:
        notes = [
            "An anomaly fits no rule: in each, it leaves one range or nears the ends of several.",
            "The score is the distance from the middles of the nearest rule, in half-ranges. The limit is 1.",
        ]
        if self.ranges.least_scores.any():
            notes.append('A rule "scoring at least" lies at the fringe of others. Its scores rise from there to 1.')
        columns = self.rule_base.inputs.sources[self.ranges.features]
        if self.ranges.slopes[columns[self.ranges.leaders] != columns[:, None]].any():
            notes.append(
                '"y follows 2 * x" moves the range of y by 2 times the distance of x from the middle of its own range.'
            )
        needed, of_last = self.rule_base.outputs.alarm  # type: ignore[union-attr]
        return notes + [f"The alarm is on while {needed} of the last {of_last} are anomalies."] * (of_last > 1)

    def _lines(self, rule: int, most: int | None) -> Iterator[str]:
        first, *others = self.conditions(rule, most)
        yield self.heading(rule)
        line = f"  IF   {first}"
        for other in others:
            if len(f"{line} AND {other}") > _LINE_WIDTH:
                yield line
                line = f"  AND  {other}"
            else:
                line += f" AND {other}"
        yield from (line, f"  THEN {self.consequents(rule)[0]}")

    def shown(self, most: int | None = None) -> list[int]:
        return super().shown(most or _MOST_RULES)

    @guarded
    def text(self, most_rules: int | None = None, most_terms: int | None = None) -> str:
        """Up to `most_rules` rules with up to `most_terms` conditions each. By default, only large models are cut."""
        shown = self.shown(most_rules)
        lines = [line for rule in shown for line in self._lines(rule, most_terms)]
        if len(shown) < len(self):
            lines.append(f"and {counted(len(self) - len(shown), 'more rule')}")
        if links := self.link_texts(shown, most_terms):
            lines += ["In every rule", *(f"  {link}" for link in links)]
        return "\n".join(lines + self.footnotes())

    def _rule_data(self, rule: int) -> dict[str, Any]:
        ranges, shares = self.ranges, self.rule_base.mean_firing
        each = zip(
            ranges.features.tolist(),
            self.names,
            ranges.middles[rule].tolist(),
            ranges.rooms[rule].tolist(),
            strict=True,
        )
        return {
            "rule": rule + 1,
            "share": None if shares is None else float(shares[rule]),
            "least_score": float(ranges.least_scores[rule]),
            "conditions": [
                {"feature": feature, "name": name, "middle": middle}
                | ({"low": middle - room, "high": middle + room} if room < np.inf else {"low": None, "high": None})
                for feature, name, middle, room in each
            ],
        }

    @guarded
    def as_data(self) -> dict[str, Any]:
        """Everything that a score needs, in raw units. docs/reading.md gives the recipe."""
        inputs, features = self.rule_base.inputs, self.ranges.features.tolist()
        return {
            "family": self.rule_base.card.family,
            **self.rule_base.outputs.metadata(),
            "missing_markers": list(inputs.markers),
            "features": [self._feature_data(feature) for feature in range(inputs.n_features)],
            "links": [
                {"feature": feature, "leader": features[leader], "slope": slope}
                for place, feature in enumerate(features)
                for leader, slope in self.ranges.links(place)
            ],
            "rules": [self._rule_data(rule) for rule in range(len(self))],
        }
