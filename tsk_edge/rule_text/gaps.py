"""Where no rule fires. It is a search and no proof: it tries random points, and the corners of the sets."""

import numpy as np

from tsk_edge.rule_text.labels import column_text, word_of
from tsk_edge.rule_text.raw_units import RawRules
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.wording import number_text

_MOST_POINTS, _MOST_CELLS = 20_000, 4_000_000
_MOST_NAMED = 6


def _points(rules: RawRules, n_points: int) -> Array:
    """Scaled rows within the ranges. The first half is even, and the second lies on or between the sets' corners."""
    inputs, antecedents, rng = rules.rule_base.inputs, rules.rule_base.antecedents, np.random.default_rng(0)
    z = rng.random((2 * n_points, inputs.n_features))
    corners: dict[int, list[float]] = {}
    for condition in {each for premise in rules.premises for each in premise.conditions}:
        corners.setdefault(condition.feature, [0, 1]).extend(rules.scales.scaled(condition).points)
    for feature, places in corners.items():
        ends = np.unique(np.clip(places, 0, 1))
        z[n_points:, feature] = rng.choice(np.append(ends, (ends[1:] + ends[:-1]) / 2), n_points)
    two_valued = antecedents.rule_features[antecedents.is_crisp]
    z[:, two_valued] = z[:, two_valued].round()
    for flag in np.flatnonzero(inputs.is_missing_flag):  # a missing value has its fill, and no other amount
        amounts = (inputs.sources == inputs.sources[flag]) & inputs.is_numeric & ~inputs.is_missing_flag
        z[np.ix_(z[:, flag] > 0.5, amounts)] = ((inputs.fill - inputs.low) * inputs.scale)[amounts]
    for column in inputs.categories:
        z[:, inputs.sources == column] = rng.choice(inputs.scaled_words(column), len(z))
    return z


def _point_text(rules: RawRules, z: Array) -> str:
    inputs, antecedents, values = rules.rule_base.inputs, rules.rule_base.antecedents, dict[str, str]()
    read = np.isin(inputs.sources, inputs.sources[antecedents.rule_features[antecedents.is_condition]])
    for feature in np.flatnonzero(read).tolist():
        column, unit, word = column_text(inputs, feature), rules.scales.units[feature], word_of(inputs, feature)
        if word is None:
            values.setdefault(column, number_text(rules.scales.origins[feature] + unit * z[feature], unit, digits=5))
        elif z[feature] > 0.5:  # a word says more than its code, and "missing" more than its fill
            values[column] = word
    texts = [f"{column} is {value}" for column, value in values.items()]
    return " and ".join(texts[:_MOST_NAMED]) + (" and so on" if texts[_MOST_NAMED:] else "")


def gaps_text(rule_base: RuleBase) -> str | None:
    if not rule_base.antecedents.can_be_idle:
        return None
    rules, n_points = RawRules(rule_base), min(_MOST_POINTS, 1 + _MOST_CELLS // rule_base.cells_for_rules)
    z = _points(rules, n_points)
    chunks = row_chunks(len(z), rule_base.cells_for_rules)
    is_idle = np.concatenate([~rule_base.antecedents.firing(z[rows]).any(axis=1) for rows in chunks])
    if not is_idle.any():
        return None
    share = is_idle[:n_points].mean()
    extent = (
        f"about {number_text(100 * share, digits=2)}% of the inputs' ranges" if share else "a thin slice of the ranges"
    )
    return (
        f"has gaps: no rule fires on {extent}, such as where {_point_text(rules, z[is_idle.argmax()])}. "
        "Such rows get the middle of the output's range, and are flagged as unfamiliar"
    )
