"""A 16-bit feature cannot place a threshold in a column that spans decades, so such a threshold gets its own."""

from dataclasses import replace

import numpy as np

from tsk_edge.exporters.c.fixed.numbers import RANGE
from tsk_edge.exporters.fast_paths import is_forest, is_sigmoid_tree
from tsk_edge.rulebase import RuleBase

_CLOSE_UPS_IN_A_BUDGET = 2  # for sigmoids, whose training counted on it
_SHARP_SIGMOID, _SHARP_RAMP = 0.25 / RANGE, 8 / RANGE  # spreads
_SPREADS = 32  # in a close-up's range, beyond which its threshold is all or nothing


def with_close_ups(rule_base: RuleBase) -> RuleBase:
    """The same model, with more features at the end: each reads a column again, over a narrow range."""
    inputs, antecedents, profile = rule_base.inputs, rule_base.antecedents, rule_base.profile
    features, centres, spreads = (
        antecedents.rule_features.copy(),
        antecedents.centres.copy(),
        antecedents.rule_spreads.copy(),
    )
    is_sharp = np.abs(spreads) < (_SHARP_RAMP if is_forest(rule_base) else _SHARP_SIGMOID * is_sigmoid_tree(rule_base))
    is_sharp &= (inputs.is_numeric & ~inputs.is_missing_flag)[features]  # the others have only two values
    sharp = np.unique(np.stack([np.abs(spreads), centres, features], axis=2)[is_sharp], axis=0)  # the sharpest first
    sharp = sharp[: None if rule_base.card.max_flash is None or is_forest(rule_base) else _CLOSE_UPS_IN_A_BUDGET]
    if not len(sharp):
        return rule_base
    for place, (spread, centre, feature) in enumerate(sharp, start=inputs.n_features):
        is_it = (np.abs(spreads) == spread) & (centres == centre) & (features == feature)
        features[is_it], centres[is_it], spreads[is_it] = place, 0.5, np.sign(spreads[is_it]) / _SPREADS

    originals = sharp[:, 2].astype(int)
    every = np.append(np.arange(inputs.n_features), originals)
    ends = sharp[:, 1] + np.outer([-0.5, 0.5], _SPREADS * sharp[:, 0])
    low, high = inputs.low[originals] + ends * (inputs.high - inputs.low)[originals]
    inputs = replace(
        inputs.with_features(every),
        low=np.append(inputs.low, low),
        high=np.append(inputs.high, high),
        blank_weights=None if inputs.blank_weights is None else np.pad(inputs.blank_weights, (0, len(sharp))),
    )
    antecedents = replace(antecedents, features=features, centres=centres, spreads=spreads)
    return replace(rule_base, inputs=inputs, antecedents=antecedents, profile=profile and profile.with_features(every))
