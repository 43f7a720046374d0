"""Missing cells that say something about the target, which a median cannot stand for."""

import numpy as np

from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array

_FEWEST_BLANKS, _LEAST_EFFECT, _FALSE_FINDINGS = 5, 0.25, 0.01


def telling_columns(inputs: Inputs, X: Array, aims: Array) -> tuple[int, ...]:
    is_blank = inputs.is_missing(X[:, inputs.sources])
    n_blank, deviations = is_blank.sum(axis=0), aims.std(axis=0)
    standard = (aims - aims.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    effective_rows = np.maximum(n_blank * (1 - n_blank / len(X)), 1)
    effects = np.abs(is_blank.T @ standard).max(axis=1) / effective_rows  # in the target's deviations
    luck = np.sqrt(2 * np.log(inputs.n_features * aims.shape[1] / _FALSE_FINDINGS) / effective_rows)
    is_telling = (effects > np.maximum(luck, _LEAST_EFFECT)) & (n_blank >= _FEWEST_BLANKS)
    return tuple(np.unique(inputs.sources[is_telling]).tolist())


def with_missing_flags(inputs: Inputs, X: Array, telling: tuple[int, ...]) -> Inputs:
    """With a feature "is missing" for each of these columns that holds numbers. It needs filling."""
    columns = np.array([column for column in telling if column not in inputs.categories], int)
    if not len(columns):
        return inputs
    # The flag's two values lie within the column's range, so that the column's units and number type suit it too.
    low, high = np.nanquantile(X[:, columns], [0.1, 0.9], axis=0)
    ends = Inputs.fit(np.stack([low, np.where(high > low, high, low + np.maximum(np.abs(low), 1))]))
    return inputs.with_missing_flags(columns, np.stack([ends.low, ends.high]))


def with_blanks_judged(rule_base: RuleBase, telling: tuple[int, ...]) -> RuleBase:
    """A row with a telling blank is unfamiliar, unless the rules can see that blank."""
    inputs = rule_base.inputs
    if inputs.fill is None:
        return rule_base
    flags = rule_base.features_that_count[inputs.is_missing_flag[rule_base.features_that_count]]
    is_hidden = ~np.isin(inputs.sources, inputs.sources[flags]) & ~inputs.is_missing_flag
    keeps_no_words = inputs.is_numeric | ~inputs.is_ignored
    return rule_base.with_blank_weights(np.flatnonzero(np.isin(inputs.sources, telling) & is_hidden & keeps_no_words))


def blanks_among_suspects(X: Array) -> str:
    """For the warning that names these raw rows as a detector's suspected faults. It is empty if none has a blank."""
    n_rows = int(np.isnan(X).any(axis=1).sum())
    advice = (
        "a median may not suit a row's mode, and then makes it an anomaly in use too; repeat the last value instead"
    )
    return f" ({n_rows:,} with blanks: {advice})" if n_rows else ""


def with_blanks_as_false_alarms(detector: RuleBase, suspects: Array) -> RuleBase:
    """Raw rows that were left out as suspects for the value that filled a blank are normal, and will come again."""
    card, n_rows = detector.card, int(np.isnan(suspects).any(axis=1).sum())
    if not (n_rows and card.quality and card.validation and card.training_rows):
        return detector
    share, quality = n_rows / (n_rows + card.training_rows), dict(card.quality)
    for name in ("false_alarms", "most_false_alarms"):
        quality[name] += share * (1 - quality[name])
    return detector.with_quality(card.validation, quality)
