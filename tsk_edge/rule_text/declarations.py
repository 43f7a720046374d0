"""The `input` and `output` lines of a .rules file, written and read."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import quote, require
from tsk_edge.formulas.links import Link, Rescale
from tsk_edge.registry import WRITTEN
from tsk_edge.rule_text.decimals import decimal_text, shortest
from tsk_edge.rule_text.labels import class_text, fill_text, name_text, target_names, word_text
from tsk_edge.rule_text.syntax import Node, blaming, check, mistake, number_in, parts, word_in
from tsk_edge.rulebase import Classes, Inputs, Outputs, RuleBase, Target, Targets
from tsk_edge.rulebase.arrays import Array, float32_resolves
from tsk_edge.rulebase.logic import GeneralAntecedents
from tsk_edge.rulebase.monotone import WORDS
from tsk_edge.rulebase.names import Category, assign_codes, code_finder

TELLING, DIRECTIONS = "telling", {word: sign for sign, word in WORDS.items()}
_UNLIMITED = 3e38  # float32 holds it


def _as_held(low: float, high: float) -> tuple[float, float]:
    """As in `Inputs.fit`, a range's ends are what float32 holds, if that is fine enough."""
    return (float(np.float32(low)), float(np.float32(high))) if float32_resolves(low, high) else (low, high)


def _span_text(low: float, high: float) -> str:
    ends = [float(str(np.float32(end))) if float32_resolves(low, high) else end for end in (low, high)]
    return "from {} to {}".format(*map(decimal_text, ends))


def _entry_text(inputs: Inputs, feature: int) -> str:
    assert inputs.levels is not None
    code, span = int(inputs.levels[feature]), (inputs.low[feature], inputs.high[feature])
    word = word_text(inputs.categories[int(inputs.sources[feature])][code])
    return f"{word} = {code}" + ("" if span == (0, 1) else f" {_span_text(*span)}")


def _input_line(rule_base: RuleBase, column: int, features: list[int]) -> str:
    inputs, name = rule_base.inputs, rule_base.inputs.column_names[column]
    amounts = [feature for feature in features if inputs.is_numeric[feature]]
    words = sorted(set(features) - set(amounts), key=lambda feature: inputs.levels[feature])  # type: ignore[index]
    require(len(amounts) < 2, f"a .rules file cannot hold a model that reads {quote(name)} in two ways")
    kinds = [f"is {', '.join(_entry_text(inputs, feature) for feature in words)}"] if words else []
    for feature in amounts:
        kinds.append("ranked " * bool(words) + _span_text(inputs.low[feature], inputs.high[feature]))
        if inputs.clip_low is not None and inputs.clip_high is not None:
            stops = np.clip([inputs.clip_low[feature], inputs.clip_high[feature]], -_UNLIMITED, _UNLIMITED)
            kinds += ["clip from {} to {}".format(*map(decimal_text, stops))] * bool(np.abs(stops).min() < 1e30)
    if features and inputs.fills_column[column]:
        kinds.append(f"fill {fill_text(inputs, [*amounts, *words][0])}")
    kinds += [TELLING] * bool(np.isin(features, inputs.features_with_telling_blanks).any())
    kinds += [word for word, sign in DIRECTIONS.items() if (rule_base.card.monotone or {}).get(name) == sign]
    return f"input {name_text(name)} {'; '.join(kinds)}".rstrip()


def is_declared(inputs: Inputs) -> Array:
    """For each feature. What is left of a category that no rule reads says nothing, and flags follow from the rules."""
    is_blank = inputs.is_ignored & inputs.is_numeric & (inputs.low == 0) & (inputs.high == 0)
    return ~inputs.is_missing_flag & ~(is_blank & ~is_blank.all())


def input_lines(rule_base: RuleBase) -> list[str]:
    inputs = rule_base.inputs
    by_column: list[list[int]] = [[] for _ in range(inputs.n_columns)]
    for feature in np.flatnonzero(is_declared(inputs)).tolist():
        by_column[inputs.sources[feature]].append(feature)
    return [_input_line(rule_base, column, features) for column, features in enumerate(by_column)]


def has_centred_targets(family: str, is_general: bool) -> bool:
    """Whether a score of 0 is the middle of a target's range, as training makes it, rather than the lower end."""
    return family != WRITTEN and not is_general


def output_lines(rule_base: RuleBase) -> Iterator[str]:
    outputs, names = rule_base.outputs, list(map(name_text, target_names(rule_base)))
    if outputs.classes:
        yield f"output {names[0]} is {', '.join(map(class_text, outputs.classes))}"
        return
    is_centred = has_centred_targets(rule_base.card.family, isinstance(rule_base.antecedents, GeneralAntecedents))
    for name, offset, width in zip(names, np.ravel(outputs.link.offset), np.ravel(outputs.link.gain), strict=True):
        low = offset - is_centred * width / 2
        ends = shortest(np.array([low, low + width]), np.full(2, 1e-7 * width))
        yield "output {} from {} to {}".format(name, *map(decimal_text, ends))


class _Feature(NamedTuple):
    """Its entry in each array of `Inputs`."""

    columns: int
    low: float
    high: float
    levels: int = -1
    clip_low: float = -_UNLIMITED
    clip_high: float = _UNLIMITED
    fill: float = np.nan


def _span_in(span: Node) -> tuple[float, float]:
    low, high = map(number_in, parts(span))
    check(low <= high, span, "a range must run from its lower end to its upper one")
    return low, high


def _category_in(words: Node) -> tuple[Category, list[tuple[float, float]]]:
    """With each word's range."""
    entries = [parts(entry) for entry in parts(words)]
    texts = [word_in(word) for word, _, _ in entries]
    check(len(texts) <= limits.CATEGORY_VALUES, words, f"too many words: the limit is {limits.CATEGORY_VALUES:,}")
    own_codes = {word: code for code, word in assign_codes(texts).items()}
    category: Category = {}
    for text, (word, given, _) in zip(texts, entries, strict=True):
        check((given is None) == (entries[0][1] is None), word, "give a code to every word, or to none")
        code = own_codes[text] if given is None else number_in(given)
        check(code == int(code) and 0 <= code < 2**24, given or word, "a code must be a whole number from 0")
        check(code not in category and text not in category.values(), word, "this word or its code is listed twice")
        category[int(code)] = text
    return category, [(0.0, 1.0) if span is None else _as_held(*_span_in(span)) for *_, span in entries]


class Column:
    """One `input` line."""

    def __init__(self, place: int, line: Node) -> None:
        self.token, kind, *options = parts(line)
        self.name, self.category, self.features = word_in(self.token), Category(), list[_Feature]()
        self.is_telling, self.direction = False, 0
        if kind is not None and kind.data == "words":
            self.category, spans = _category_in(kind)
            self.features = [_Feature(place, *span, code) for code, span in zip(self.category, spans, strict=True)]
        elif kind is not None:
            self.features = [_Feature(place, *_as_held(*_span_in(kind)))]
        for option in sorted(options, key=lambda option: getattr(option, "data", "") != "ranked"):
            check(self.features, option, "an input needs a range or words before it can have options")
            self._take(place, option)

    def _take(self, place: int, option: Node) -> None:
        if isinstance(option, str):
            known = [TELLING, *DIRECTIONS]
            check(option.lower() in known, option, f"an input's options are fill, clip, ranked, {', '.join(known)}")
            self.is_telling |= option.lower() == TELLING
            self.direction = DIRECTIONS.get(option.lower(), self.direction)
            return
        [value], last = parts(option), self.features[-1]
        if option.data == "ranked":
            check(last.levels >= 0, option, "only words can be ranked, and only once")
            self.features.append(_Feature(place, *_as_held(*_span_in(value))))
        elif option.data == "clip":
            check(last.levels < 0, option, "only numbers can be clipped")
            low, high = _span_in(value)
            self.features[-1] = last._replace(clip_low=low, clip_high=high)
        else:
            fill = code_finder(self.category)(word_in(value)) if self.category else number_in(value)
            check(fill is not None, value, f"{quote(word_in(value))} is not one of this input's words")
            self.features = [feature._replace(fill=fill or 0) for feature in self.features]

    @property
    def is_filled(self) -> bool:
        return bool(self.features) and not np.isnan(self.features[0].fill)

    def missing_flag(self) -> _Feature:
        """As `Inputs.with_missing_flags` makes them."""
        place, low, high, *_ = self.features[0]
        high = high if high > low else low + max(abs(low), 1)
        return _Feature(place, low, high, clip_low=low, clip_high=low, fill=high)


def inputs_of(columns: Sequence[Column], flagged: Sequence[Column], **others: Any) -> Inputs:
    """`flagged` are those that a rule tests for "is missing"."""
    features = [
        *(column.missing_flag() for column in flagged),
        *(each for column in columns for each in column.features),
    ]
    require(features, "no input has a range or words")
    arrays: dict[str, Any] = {name: np.array(values) for name, *values in zip(_Feature._fields, *features, strict=True)}
    categories = {
        place: dict(sorted(column.category.items())) for place, column in enumerate(columns) if column.category
    }
    is_unfilled = np.isnan(arrays["fill"])
    arrays |= {"fill": np.where(is_unfilled, arrays["low"], arrays["fill"]), "unfilled": 1 * is_unfilled}
    is_needed = {
        "columns": not np.array_equal(arrays["columns"], range(len(columns))),
        "levels": bool(categories),
        "fill": not is_unfilled.all(),
        "unfilled": is_unfilled.any() and not is_unfilled.all(),
        **dict.fromkeys(
            ["clip_low", "clip_high"], np.abs([arrays["clip_low"], arrays["clip_high"]]).min() < _UNLIMITED
        ),
    }
    arrays = {name: values for name, values in arrays.items() if is_needed.get(name, True)}
    return Inputs(len(columns), categories=categories, **arrays, **others)


def label_in(token: Node) -> Any:
    """A class, whose spelling shows its type."""
    if token.type == "NUMBER":
        number = number_in(token)
        return int(token) if token.lstrip("+-").isdigit() and len(token) < 30 else number
    return {"true": True, "false": False}.get(token.lower(), word_in(token))


def outputs_of(lines: Sequence[Node], link: Link, is_centred: bool) -> tuple[Outputs, list[str]]:
    """With the targets' names. The link is for classes."""
    names, targets = [word_in(parts(line)[0]) for line in lines], []
    for line in lines:
        token, kind = parts(line)
        if kind.data == "classes":
            check(len(lines) == 1, token, "a model of classes has one output")
            labels = list(map(label_in, parts(kind)))
            if len({type(label) if type(label) in (str, bool) else float for label in labels}) > 1:
                raise mistake(kind, "the classes must be all words or all numbers; put numbers in quotation marks")
            with blaming(kind):
                is_kept_whole = np.array(labels).tolist() == labels  # NumPy's strings lose a NUL at their end
                return Classes(np.array(labels, None if is_kept_whole else object), link), names
        low, high = _span_in(kind)
        check(low < high, kind, "an output's range must be wider than 0")
        targets.append(Target(Rescale((low + high) / 2 if is_centred else low, high - low)))
    with blaming(lines[-1]):
        return targets[0] if len(targets) == 1 else Targets(tuple(names), tuple(targets)), names
