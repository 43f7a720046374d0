"""From a rule base to the text of a Sugeno .fis file."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from tsk_edge.errors import require
from tsk_edge.fis.sets import ANDS, IS_SUM, ORS, Range, anything, written_set
from tsk_edge.fis.variables import FisRules
from tsk_edge.rule_text.decimals import decimal_text
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.inputs import WIDEST_REACH
from tsk_edge.rulebase.premises import BELL, GAUSSIAN
from tsk_edge.wording import counted

_LONGEST_NAME = 60
_NARROW = 1e-3  # in an input's own units
_UNLIMITED = 1e38  # a feature that is not clipped has bounds beyond this
# fuzzylite reads a rule as a sentence, in which these words mean something else.
_RESERVED = re.compile(
    "if|is|then|and|or|with|not|any|very|somewhat|seldom|extremely|nan|inf|a?(sin|cos|tan)h?|atan2|ceil|floor|round|"
    "exp|log|log10|log1p|sqrt|pow|f?abs|fmod|min|max|gt|ge|eq|neq|le|lt"
)
Term = tuple[str, tuple[float, ...]]  # a set or an equation: its kind and its numbers


def _plain_names(texts: Iterable[str]) -> list[str]:
    """Distinct, and of letters, digits and _ alone, as every tool takes them."""
    names: dict[str, None] = {}
    for text in texts:
        in_ascii = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        name = "_".join(re.findall("[A-Za-z0-9]+", in_ascii))[:_LONGEST_NAME]
        name = stem = name if name[:1].isalpha() and not _RESERVED.fullmatch(name) else f"x_{name}".rstrip("_")
        copy = 1
        while name in names:
            name = f"{stem}_{(copy := copy + 1)}"
        names[name] = None
    return list(names)


def _listed(numbers: Iterable[float]) -> str:
    return f"[{' '.join(map(decimal_text, numbers))}]"


def _name_of(choices: dict[str, str] | dict[str, bool], choice: str | bool) -> str:
    return next(name for name in choices if choices[name] == choice)


def _section(heading: str, name: str, ends: Range, terms: Iterable[Term]) -> list[str]:
    lines = [f"MF{n}='mf{n}':'{kind}',{_listed(numbers)}" for n, (kind, numbers) in enumerate(terms, start=1)]
    return [f"[{heading}]", f"Name='{name}'", f"Range={_listed(ends)}", f"NumMFs={len(lines)}", *lines, ""]


class _Writer(FisRules):
    def _word(self, feature: int) -> str | None:
        inputs = self.rule_base.inputs
        if inputs.levels is None or inputs.is_numeric[feature]:
            return None
        return inputs.categories[inputs.sources[feature]][inputs.levels[feature]]

    def _column(self, feature: int) -> str:
        return self.rule_base.inputs.column_names[self.rule_base.inputs.sources[feature]]

    @cached_property
    def names(self) -> list[str]:
        """Of the inputs, and then of the outputs."""
        outputs, texts = self.rule_base.outputs, []
        for feature in self.features:
            ending = "missing" if self.rule_base.inputs.is_missing_flag[feature] else self._word(feature)
            texts.append(self._column(feature) + (f" is {ending}" if ending else ""))
        if outputs.classes:
            return _plain_names([*texts, *(f"score {label}" for label in outputs.classes)])
        return _plain_names([*texts, *(outputs.each_target or [self.rule_base.card.target or "prediction"])])

    def _is_amount(self, feature: int) -> bool:
        return bool(self.rule_base.inputs.is_numeric[feature] and not self.rule_base.inputs.is_missing_flag[feature])

    def _clipping(self, feature: int) -> Range:
        inputs = self.rule_base.inputs
        low, high = inputs.low[feature], inputs.high[feature]
        room = math.inf if inputs.reach == WIDEST_REACH else inputs.reach * (high - low)
        ends = np.array([low - room, high + room] if high > low else [low, low])
        if inputs.clip_low is not None and inputs.clip_high is not None:
            ends = np.clip([inputs.clip_low[feature], inputs.clip_high[feature]], *ends)
        least, most = np.where(np.abs(ends) > _UNLIMITED, np.copysign(np.inf, ends), ends).tolist()
        return least, most

    def _range(self, feature: int) -> Range:
        """Where a model stops its inputs, the range says so. Octave takes no value outside it."""
        least, most = self._clipping(feature)
        if self._is_amount(feature) and 0 < most - least < math.inf:
            return least, most
        origin, unit = (float(part[feature]) for part in self.raw.scales)
        return origin, origin + unit

    def _output_ranges(self) -> list[Range]:
        outputs = self.rule_base.outputs
        if outputs.classes:
            size = math.ceil(np.abs(self.raw.equations.levels).max())
            return [(-size, 1 + size)] * outputs.size
        offsets, gains = np.atleast_1d(outputs.link.offset, outputs.link.gain)
        return list(zip(offsets.tolist(), (offsets + gains).tolist(), strict=True))

    def _recipe(self, place: int) -> str:
        """How to make one input from a row. `ascii` keeps a user's words on their line."""
        feature, inputs = int(self.features[place]), self.rule_base.inputs
        column, (least, most) = ascii(self._column(feature)), self._clipping(feature)
        if self.places[feature][0] != place:
            return f"the same as {self.names[self.places[feature][0]]}"
        if inputs.is_missing_flag[feature]:
            return f"1 if {column} is missing, and else 0"
        is_filled = inputs.fill is not None and inputs.fills_column[inputs.sources[feature]]
        fill = float(inputs.fill[feature]) if inputs.fill is not None and is_filled else None
        if (word := self._word(feature)) is not None and inputs.levels is not None:
            return f"1 if {column} is {word!a}{' or missing' * int(fill == inputs.levels[feature])}, and else 0"
        steps = [column, *([] if fill is None else [f"or {decimal_text(fill)} if it is missing"])]
        if math.isfinite(least) or math.isfinite(most):
            steps.append(f"clipped to {_listed((least, most))}")
        return ", ".join(steps)

    def _input_notes(self) -> Iterator[str]:
        inputs, distinct = self.rule_base.inputs, list(self.places)
        if any(self._is_amount(f) and any(map(math.isfinite, self._clipping(f))) for f in distinct):
            yield "Clip each input to its bounds first; the tools do not."
        if inputs.fill is not None:
            markers = f", and so does each of {_listed(inputs.markers)}" * bool(inputs.markers)
            yield f"Fill in missing values first. A blank counts as missing{markers}."
        if n_flags := sum(not self._is_amount(feature) for feature in distinct):
            yield f"Pass 0 or 1 for {counted(n_flags, 'input')}: a category's word, or whether a value is missing."
        if n_copies := len(self.features) - len(distinct):
            yield f"Pass the same value again for the last {counted(n_copies, 'input')}: a rule has one set for each."
        if n_unread := inputs.n_columns - len(set(inputs.sources[distinct])):
            yield f"The file has no input for {counted(n_unread, 'column')} that no rule reads."

    def _output_notes(self) -> Iterator[str]:
        if isinstance(outputs := self.rule_base.outputs, Classes):
            gain = "" if outputs.link.gain == 1 else f" over {decimal_text(1 / outputs.link.gain)}"
            yield f"The outputs are the classes' scores. The probabilities are the softmax of the scores{gain}."
            if outputs.threshold is not None:
                label, least = outputs.classes[outputs.threshold.class_index], outputs.threshold.probability
                yield f"Answer {label!a} from a probability of {decimal_text(least)} on, and else the likeliest other."
        if any(c.shape in (GAUSSIAN, BELL) for premise in self.premises for c in premise.conditions):
            yield "fuzzylite leaves out rules that are weaker than 1e-6, so it differs where all rules are weak."
        sloped = (c.points for premise in self.premises for c in premise.conditions if c.shape not in (GAUSSIAN, BELL))
        if any(0 < b - a < _NARROW for points in sloped for a, b in pairwise(points)):
            yield "Some slopes are very narrow, and fuzzylite takes a value within 1e-6 of a corner for the corner."
        if self.rule_base.antecedents.can_be_idle:
            yield "Where no rule fires, the model answers with the middle of the range, and some tools with NaN."
        if self.rule_base.familiarity is not None or self.rule_base.outputs.all_intervals:
            yield "The file gives answers alone, with no unfamiliar flag and no intervals."

    def notes(self) -> list[str]:
        return [*self._input_notes(), *self._output_notes()]

    def _comments(self) -> list[str]:
        recipes = [f"  {self.names[place]}: {self._recipe(place)}" for place in range(len(self.features))]
        return [f"% {line}" for line in ("Written by tsk-edge.", *self.notes(), "The inputs, in order:", *recipes)]

    def _rule_lines(self, sets: Sequence[dict[Term, int]], equations: Sequence[dict[Term, int]]) -> list[str]:
        """The terms of each input and output gain those that the rules need, with their numbers."""
        lines, first = [], int(self.features[0])
        ranges = {feature: self._range(feature) for feature in self.places}
        for premise, coefficients in zip(self.premises, self.coefficients(), strict=True):
            chosen = [0] * len(sets)
            for condition in premise.conditions or [anything(first, ranges[first])]:
                place = next(place for place in self.places[condition.feature] if not chosen[place])
                number = sets[place].setdefault(written_set(condition, ranges[condition.feature]), len(sets[place]) + 1)
                chosen[place] = -number if condition.is_negated else number
            given = []
            for terms, numbers in zip(equations, map(tuple, coefficients.tolist()), strict=True):
                term = ("linear", numbers) if any(numbers[:-1]) else ("constant", numbers[-1:])
                given.append(terms.setdefault(term, len(terms) + 1))
            parts = " ".join(map(str, chosen)), " ".join(map(str, given))
            lines.append(f"{', '.join(parts)} ({decimal_text(premise.weight)}) : {2 if premise.is_or else 1}")
        return lines

    def text(self, name: str) -> str:
        sets: list[dict[Term, int]] = [{} for _ in self.features]
        equations: list[dict[Term, int]] = [{} for _ in range(self.rule_base.outputs.size)]
        rule_lines = self._rule_lines(sets, equations)
        system = {
            "Name": f"'{_plain_names([name])[0]}'",
            "Type": "'sugeno'",
            "Version": "2.0",
            "NumInputs": len(sets),
            "NumOutputs": len(equations),
            "NumRules": len(rule_lines),
            "AndMethod": f"'{_name_of(ANDS, self.operators.and_)}'",
            "OrMethod": f"'{_name_of(ORS, self.operators.or_)}'",
            "ImpMethod": "'prod'",
            "AggMethod": "'sum'",
            "DefuzzMethod": f"'{_name_of(IS_SUM, self.operators.is_sum)}'",
        }
        lines = [*self._comments(), "", "[System]", *(f"{key}={value}" for key, value in system.items()), ""]
        for place, (feature, terms) in enumerate(zip(self.features.tolist(), sets, strict=True)):
            ends = self._range(feature)  # Octave wants a set even for an input that only THEN parts read
            terms = terms or {written_set(anything(feature, ends), ends): 1}
            lines += _section(f"Input{place + 1}", self.names[place], ends, terms)
        for place, (ends, terms) in enumerate(zip(self._output_ranges(), equations, strict=True)):
            lines += _section(f"Output{place + 1}", self.names[len(sets) + place], ends, terms)
        return "\n".join([*lines, "[Rules]", *rule_lines, ""])


def fis_text(rule_base: RuleBase, name: str) -> str:
    """In ASCII. Its first comments say how to make each input from a row."""
    require(not rule_base.is_detector, "a .fis file cannot hold an anomaly detector; export it as .rules, ONNX or C")
    return _Writer(rule_base).text(name)


def fis_notes(rule_base: RuleBase) -> list[str]:
    """Sentences on what the file's caller must do, and on what it lacks. The file has them too."""
    return _Writer(rule_base).notes()
