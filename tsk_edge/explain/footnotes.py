"""All that a reader needs, beside the rules, to work out the model's answer with a calculator."""

from collections.abc import Iterator

import numpy as np

from tsk_edge.formulas.links import Softmax
from tsk_edge.rule_text.decimals import decimal_text, shortest
from tsk_edge.rule_text.labels import class_text, column_text, feature_text, fill_text, word_text
from tsk_edge.rule_text.phrases import Phrases, ramp_text
from tsk_edge.rulebase import Classes
from tsk_edge.rulebase.inputs import WIDEST_REACH
from tsk_edge.rulebase.premises import ABOVE, BELL, BELOW, GAUSSIAN, SIGMOID, TRAPEZOID

_RAMP = '"Above a..b" is 0 up to a, 1 from b, and rises in a straight line between; "below" is 1 less that.'
_SHAPES = {
    ABOVE: _RAMP,
    BELOW: _RAMP,
    TRAPEZOID: '"Between" is "above" its first ramp, times "below" its second. ' + _RAMP,
    SIGMOID: '"Above about c +- s" is 1 / (1 + exp(-(x - c) / s)); "below" is 1 less that.',
    GAUSSIAN: '"Near c +- s" is exp(-((x - c) / s)^2 / 2).',
    BELL: '"Near c +- s slope b" is 1 / (1 + |(x - c) / s|^(2 b)).',
}
_JOINS = {
    "product": "AND multiplies.",
    "minimum": "AND takes the least.",
    "maximum": "OR takes the greatest.",
    "probabilistic": "OR makes a + b - ab of a and b.",
}
_UNLIMITED = 1e30
_FLOAT32_RANGE = 3e-7  # of a range: how far its ends may lie from the data's decimals


def _on_strengths(phrases: Phrases) -> Iterator[str]:
    premises, operators = phrases.premises, phrases.operators
    shapes = {each.shape for premise in premises for each in premise.conditions if not phrases.scales.is_crisp(each)}
    shapes -= {ABOVE, BELOW} if TRAPEZOID in shapes else set()
    yield from dict.fromkeys(text for shape, text in _SHAPES.items() if shape in shapes)
    joins = {operators.or_ if each.is_or else operators.and_ for each in premises if len(each.conditions) > 1}
    sentences = [text for name, text in _JOINS.items() if name in joins]
    sentences += ["WITH multiplies a rule's strength."] * any(premise.weight != 1 for premise in premises)
    if operators.is_sum:
        sentences.append("Multiply each THEN part by how far its IF part holds, and add them all up.")
    elif len(premises) > 1:
        sentences.append("Take the mean of the THEN parts, each weighted by how far its IF part holds.")
    if phrases.is_general and not operators.is_sum:
        sentences.append("Where no rule holds, the answer is the middle of its range.")
    if sentences:
        yield " ".join(sentences)


def _on_classes(phrases: Phrases, outputs: Classes) -> Iterator[str]:
    has_shares = any(map(phrases.has_shares, range(len(phrases.premises))))
    if phrases.has_log_odds:
        event, other = map(class_text, outputs.classes[:: -1 if outputs.event else 1])
        blending = " A risk counts as its log-odds, ln(risk / (1 - risk))." * has_shares
        yield f"Risk and log-odds are those of {event} rather than {other}.{blending}"
    elif isinstance(outputs.link, Softmax):
        divisor = "" if outputs.link.temperature == 1 else f" / {decimal_text(outputs.link.temperature)}"
        blending = " A percentage counts as a score of its logarithm." * has_shares
        yield f"The probabilities are in the proportions of exp(score{divisor}).{blending}"
    else:
        yield "The probabilities are the positive scores, scaled down or topped up equally to add up to 1."
    if (threshold := outputs.threshold) is not None:
        label = class_text(outputs.classes[threshold.class_index])
        yield f"{label} is chosen from a probability of {decimal_text(threshold.probability)}."


def _stops(phrases: Phrases) -> Iterator[str]:
    """For the features on which stopping can change the answer."""
    inputs, (features, _, slopes, _) = phrases.rule_base.inputs, phrases.equations
    width = inputs.high - inputs.low
    room = np.full_like(width, np.inf) if inputs.reach == WIDEST_REACH else inputs.reach * width
    ends = np.stack([inputs.low - room, inputs.high + room])
    if inputs.clip_low is not None:
        ends = ends.clip(inputs.clip_low, inputs.clip_high)
    matters = np.isin(np.arange(inputs.n_features), features[slopes.any(axis=1)])
    for feature, shape, points, _ in {each for premise in phrases.premises for each in premise.conditions}:
        is_level_beyond = (
            shape in (ABOVE, BELOW, TRAPEZOID) and ends[0, feature] <= points[0] <= points[-1] <= ends[1, feature]
        )
        matters[feature] |= not is_level_beyond
    is_amount = inputs.holds_numbers[inputs.sources] & ~inputs.is_missing_flag
    for feature in np.flatnonzero(matters & is_amount & (np.abs(ends) < _UNLIMITED).any(axis=0)).tolist():
        finite = ends[:, feature].clip(-_UNLIMITED, _UNLIMITED)
        stops = shortest(finite, np.full(2, _FLOAT32_RANGE * width[feature]))
        yield f"{feature_text(inputs, feature)} {ramp_text(tuple(stops))}"


def _on_values(phrases: Phrases) -> Iterator[str]:
    inputs, read = phrases.rule_base.inputs, phrases.rule_base.features_that_count
    if stops := list(_stops(phrases)):
        yield f"Values stop at these ends: {', '.join(stops)}."
    if inputs.scaled_in_float32:
        yield "Values are held in float32, as on a device. Within the sharpest ramps, that shows in the last digits."
    for feature in read[inputs.is_numeric[read] & ~inputs.holds_numbers[inputs.sources[read]]]:
        codes = (f"{code} for {word_text(word)}" for code, word in inputs.categories[inputs.sources[feature]].items())
        yield f"{feature_text(inputs, feature)} is {', '.join(codes)}."
    filled = read[inputs.fills_column[inputs.sources[read]] & ~inputs.is_missing_flag[read]]
    if len(filled):
        fills = dict.fromkeys(f"{column_text(inputs, feature)} {fill_text(inputs, feature)}" for feature in filled)
        marks = "".join(f" or {decimal_text(marker)}" for marker in inputs.markers)
        yield f"A missing value{marks} counts as: {', '.join(fills)}."


def footnotes(phrases: Phrases) -> list[str]:
    outputs, notes = phrases.rule_base.outputs, [*_on_strengths(phrases)]
    if isinstance(outputs, Classes):
        notes += _on_classes(phrases, outputs)
    return [*notes, *_on_values(phrases)]
