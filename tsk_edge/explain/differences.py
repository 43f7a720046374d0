"""What differs between two models: their inputs, outputs, settings and rules, and their answers."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tsk_edge.errors import require
from tsk_edge.explain.mode_changes import mode_changes
from tsk_edge.rule_text.declarations import input_lines, output_lines
from tsk_edge.rule_text.labels import feature_text, json_text, name_text, word_text
from tsk_edge.rule_text.phrases import Phrases
from tsk_edge.rule_text.writer import rule_texts, settings_of
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import merge_rules, without_unread_words
from tsk_edge.wording import number_text

_OTHER_UNIT = 1.7  # times as wide or as narrow. From Celsius to Fahrenheit it is 1.8
_LONGEST_SETTING = 320
SAME_ANSWER = 1e-5  # of a target's range, or of a probability: what exports are held to


class Rule(NamedTuple):
    number: int
    premise: str
    conclusion: str
    form: Hashable  # what it tests, without the numbers

    def __str__(self) -> str:
        return f"Rule {self.number}: IF {self.premise} THEN {self.conclusion}"


def _rules(phrases: Phrases) -> list[Rule]:
    rules, inputs = [], phrases.rule_base.inputs
    for rule, (premise, answers) in enumerate(rule_texts(phrases)):
        form = sorted((feature_text(inputs, each.feature), each.shape) for each in phrases.premises[rule].conditions)
        rules.append(Rule(rule + 1, premise, " ".join(answers), tuple(form)))
    return rules


def _paired(
    old: list[Rule], new: list[Rule], key: Callable[[Rule], Hashable]
) -> tuple[list[tuple[Rule, Rule]], list[Rule], list[Rule]]:
    """The pairs that are alike by this key, and the rest of either side."""
    waiting: dict[Hashable, list[Rule]] = defaultdict(list)
    for rule in reversed(old):
        waiting[key(rule)].append(rule)
    pairs, rest = [], []
    for rule in new:
        if waiting[key(rule)]:
            pairs.append((waiting[key(rule)].pop(), rule))
        else:
            rest.append(rule)
    return pairs, sorted(rule for rules in waiting.values() for rule in rules), rest


def _rule_changes(old: Phrases, new: Phrases) -> dict[str, Any]:
    """A rule has changed, rather than come or gone, if it has the same IF part or at least tests the same things."""
    same, removed, added = _paired(_rules(old), _rules(new), lambda rule: (rule.premise, rule.conclusion))
    answering, removed, added = _paired(removed, added, lambda rule: rule.premise)
    moved, removed, added = _paired(removed, added, lambda rule: rule.form)
    changed = [list(map(str, pair)) for pair in sorted(answering + moved)]
    return {"same": len(same), "changed": changed, "removed": list(map(str, removed)), "added": list(map(str, added))}


def _ranges(inputs: Inputs) -> dict[str, tuple[float, float]]:
    is_amount = (
        inputs.holds_numbers[inputs.sources] & ~inputs.is_missing_flag & (inputs.scale > 0) & inputs.ranges_known
    )
    return {inputs.column_names[inputs.sources[f]]: (inputs.low[f], inputs.high[f]) for f in np.flatnonzero(is_amount)}


def _range_change(old: tuple[float, float], new: tuple[float, float]) -> str | None:
    """A model holds no units, so a range is all that can show another."""
    width, ratio = old[1] - old[0], (new[1] - new[0]) / (old[1] - old[0])
    if np.abs(np.subtract(old, new)).max() <= 1e-4 * width:
        return None
    spans = (" to ".join(number_text(end, high - low, 4) for end in (low, high)) for low, high in (old, new))
    text = "its range was {}, and is {}".format(*spans)
    if not 1 / _OTHER_UNIT < ratio < _OTHER_UNIT:
        return f"{text}, which is {number_text(ratio)} times as wide: is that another unit?"
    return f"{text}, which lies apart: is that another unit?" if new[0] > old[1] or new[1] < old[0] else text


def _code_changes(old: dict[int, str], new: dict[int, str]) -> Iterator[str]:
    before, after = ({word: code for code, word in words.items()} for words in (old, new))
    for word in before | after:
        if word not in before or word not in after:
            yield f"the word {word_text(word)} is {'gone' if word in before else f'new, with the code {after[word]}'}"
        elif before[word] != after[word]:
            yield f"the code of {word_text(word)} was {before[word]}, and is {after[word]}"


def _column_changes(old: Inputs, new: Inputs) -> Iterator[tuple[str, str]]:
    """Of what callers pass."""
    before, after = ({name: place for place, name in enumerate(each.column_names)} for each in (old, new))
    old_ranges, new_ranges = _ranges(old), _ranges(new)
    for name in before | after:
        if name not in before or name not in after:
            yield (
                name,
                "is gone" if name in before else "is new" + ("" if new.is_read[after[name]] else ", and not read"),
            )
            continue
        was, now = before[name], after[name]
        if was != now:
            yield name, f"was column {was + 1}, and is column {now + 1}"
        if old.is_read[was] != new.is_read[now]:
            yield name, "is now read" if new.is_read[now] else "is no longer read"
        if name in old_ranges and name in new_ranges and (text := _range_change(old_ranges[name], new_ranges[name])):
            yield name, text
        if old.is_read[was] and new.is_read[now]:  # no file holds the words of an unread column
            yield from (
                (name, text) for text in _code_changes(old.categories.get(was, {}), new.categories.get(now, {}))
            )


def _options(rule_base: RuleBase) -> dict[str, str]:
    """Filling, clipping and monotone effects, of the columns that are read."""
    each = zip(rule_base.inputs.column_names, input_lines(rule_base), rule_base.inputs.is_read, strict=True)
    return {
        name: line.removeprefix(f"input {name_text(name)}").partition("; ")[2]
        for name, line, is_read in each
        if is_read
    }


def _rough(text: str) -> str:
    """With its decimals as float32 holds them, as an ONNX file may."""
    return re.sub(r"\d+\.\d+", lambda number: str(np.float32(number[0])), text)


def _input_changes(old: RuleBase, new: RuleBase) -> list[str]:
    changes, before, after = [*_column_changes(old.raw_inputs, new.raw_inputs)], _options(old), _options(new)
    for name in (name for name in before if _rough(after.get(name, before[name])) != _rough(before[name])):
        changes.append((name, f"its options were {before[name] or 'none'}, and are {after[name] or 'none'}"))
    return [f"{name_text(name)}: {text}" for name, text in changes]


def _setting_changes(old: Phrases, new: Phrases) -> list[str]:
    before, after, changes = settings_of(old), settings_of(new), []
    for name in before | after:
        was, now = (json_text(each[name]) if name in each else "the default" for each in (before, after))
        # A front end's arrays differ with the features that a file has dropped. Those show in the rules.
        if was != now and not name.startswith(("front_end.step", "front_end.channel")):
            changes.append(f"{name}: was {was:.{_LONGEST_SETTING}}, and is {now:.{_LONGEST_SETTING}}")
    return changes


def differences(old: RuleBase, new: RuleBase) -> dict[str, Any]:
    require(
        old.is_detector == new.is_detector, "only one of the two is an anomaly detector, so they cannot be compared"
    )
    old, new = (without_unread_words(merge_rules(each)) for each in (old, new))
    phrases, (was, now) = (
        (Phrases(old), Phrases(new)),
        ("" if each.is_detector else "; ".join(output_lines(each)) for each in (old, new)),
    )
    return {
        "inputs": _input_changes(old, new),
        "outputs": [] if was == now else [f"was: {was}", f"is:  {now}"],
        "settings": _setting_changes(*phrases),
        "rules": mode_changes(old, new) if old.is_detector else _rule_changes(*phrases),
    }


def answer_changes(old: RuleBase, new: RuleBase, old_values: Array, new_values: Array) -> tuple[Array, Array]:
    """For each row, whether its answer has changed, and the largest move of a probability or in a target's ranges."""
    if old.is_detector:  # as a share of the limit, or of the higher score above it
        moves = np.abs(new_values - old_values) / np.maximum(old_values, new_values).clip(min=1)
        return (old_values > 1)[:, 0] != (new_values > 1)[:, 0], moves[:, 0]
    if old.outputs.classes:
        before, after = (np.array(list(map(str, each.outputs.classes))) for each in (old, new))
        labels = np.union1d(before, after)
        moves = np.abs(old_values @ (before[:, None] == labels) - new_values @ (after[:, None] == labels)).max(axis=1)
        chosen = [
            model.outputs.predictions(values).astype(str) for model, values in ((old, old_values), (new, new_values))
        ]
        return chosen[0] != chosen[1], moves
    if new.outputs.each_target:
        new_values = new_values[:, list(map(new.outputs.score_names.index, old.outputs.score_names))]
    moves = (np.abs(new_values - old_values) / old.outputs.error_unit).max(axis=1)
    return moves > SAME_ANSWER, moves
