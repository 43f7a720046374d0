"""Rewrites that make a rule base smaller and leave its answers as they are."""

from dataclasses import replace
from typing import Any

import numpy as np

from tsk_edge.rulebase import heads
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.logic import GeneralAntecedents
from tsk_edge.rulebase.rule_base import RuleBase


def snap_centres(centres: Array, tolerance: float) -> Array:
    """Put the centres of a head (heads x rules x features) that are within `tolerance` on exactly one point.

    Fuzzy C-means on wide data drives them together without ever arriving. Once equal, they merge without error.
    """
    n_heads, n_rules, _ = centres.shape
    group = np.tile(np.arange(n_rules), (n_heads, 1))
    for rule in range(1, n_rules):
        near = np.abs(centres[:, :rule] - centres[:, rule, None]).max(axis=2) <= tolerance
        group[:, rule] = np.where(near.any(axis=1), group[np.arange(n_heads), near.argmax(axis=1)], rule)
    together = (group[:, :, None] == group[:, None, :]).astype(np.float64)
    means = together @ centres / together.sum(axis=2, keepdims=True)
    return np.take_along_axis(means, group[..., None], axis=1).astype(centres.dtype)


def snap_sets(centres: Array, spreads: Array, n_heads: int) -> tuple[Array, Array]:
    """`snap_centres` for trained sets, rules x conditions. Those that start as one drift apart by rounding alone."""
    n_rules, n_conditions = centres.shape
    by_head = np.hstack([centres, spreads]).reshape(n_heads, n_rules // n_heads, -1)
    snapped = snap_centres(by_head, 1e-3 * min(1.0, float(spreads.min()))).reshape(n_rules, -1)
    return snapped[:, :n_conditions], snapped[:, n_conditions:]


def _first_twins(rule_base: RuleBase) -> list[int]:
    """For each rule, the first one that has the same IF part and reads the same features in its THEN part."""
    antecedents = rule_base.antecedents
    parts = (
        antecedents.rule_features,
        antecedents.centres,
        antecedents.rule_spreads,
        rule_base.consequents.rule_features,
    )
    first_with: dict[bytes, int] = {}
    twins = []
    for rule in range(rule_base.n_rules):
        key = b"".join(part[rule].tobytes() for part in parts)
        twins.append(first_with.setdefault(key, rule))
    return twins


def merge_rules(rule_base: RuleBase) -> RuleBase:
    """Rules that coincide become one, with their count and their mean THEN part."""
    antecedents, consequents, profile = rule_base.antecedents, rule_base.consequents, rule_base.profile
    if isinstance(antecedents, GeneralAntecedents) or rule_base.is_detector:  # they stay as they were written
        return rule_base
    kept, group = np.unique(_first_twins(rule_base), return_inverse=True)
    if len(kept) == rule_base.n_rules or antecedents.forest is not None:  # trees must stay whole
        return rule_base
    totals = np.bincount(group, antecedents.counts).astype(np.int64)
    share = antecedents.counts / totals[group]
    weights, biases = np.zeros(consequents.weights[kept].shape), np.zeros(consequents.biases[kept].shape)
    np.add.at(weights, group, consequents.weights * share[:, None, None])
    np.add.at(biases, group, consequents.biases * share[:, None])
    if profile is not None and profile.mean_firing is not None:
        mean_firing, peak_firing = np.bincount(group, profile.mean_firing), np.bincount(group, profile.peak_firing)
        profile = replace(profile, mean_firing=mean_firing, peak_firing=peak_firing)
    features = heads.for_rules(consequents.features, rule_base.n_rules, kept)
    return replace(
        rule_base,
        antecedents=replace(antecedents.pick(kept), counts=totals),
        consequents=replace(consequents, features=features, weights=weights, biases=biases),
        profile=profile,
    )


def _with_only(rule_base: RuleBase, kept: Array) -> RuleBase:
    """Of the features. A front end then computes no others."""
    inputs, antecedents, consequents = rule_base.inputs, rule_base.antecedents, rule_base.consequents
    if len(kept) == inputs.n_features:
        return rule_base

    summary = rule_base.familiarity
    if summary is not None:
        summary = replace(summary, features=np.searchsorted(kept, summary.features))
    fewer, front_end = inputs.with_features(kept), rule_base.front_end
    if front_end is not None:
        computed, columns = np.unique(fewer.sources, return_inverse=True)
        names, is_in_order = tuple(inputs.column_names[c] for c in computed), np.array_equal(computed, fewer.sources)
        fewer = replace(fewer, n_columns=len(computed), names=names, columns=None if is_in_order else columns)
        front_end = front_end if len(computed) == inputs.n_columns else front_end.select(computed)
    return replace(
        rule_base,
        front_end=front_end,
        inputs=fewer,
        antecedents=replace(antecedents, features=np.searchsorted(kept, antecedents.features)),
        consequents=replace(consequents, features=np.searchsorted(kept, consequents.features)),
        profile=rule_base.profile and rule_base.profile.with_features(kept),
        familiarity=summary,
    )


def _needed_features(rule_base: RuleBase) -> Array:
    """A category keeps a feature for each word, by which its codes are checked."""
    needed = np.union1d(rule_base.features_read, rule_base.features_judged)
    return np.union1d(needed, np.flatnonzero(~rule_base.inputs.is_numeric))


def without_unread_words(rule_base: RuleBase) -> RuleBase:
    """They may be people's names. A category that no rule reads becomes one constant feature, with no words."""
    inputs = rule_base.inputs
    if inputs.levels is None or inputs.unread.isdisjoint(inputs.categories):
        return rule_base
    is_gone = inputs.is_ignored & np.isin(inputs.sources, list(inputs.categories))
    zeroed: dict[str, Any] = {
        name: np.where(is_gone, 0, getattr(inputs, name))
        for name in ("low", "high", "fill")
        if getattr(inputs, name) is not None
    }
    categories = {column: words for column, words in inputs.categories.items() if column not in inputs.unread}
    levels = np.where(is_gone, -1, inputs.levels) if categories else None
    rule_base = replace(rule_base, inputs=replace(inputs, categories=categories, levels=levels, **zeroed))
    first_of_each_column = np.unique(inputs.sources, return_index=True)[1]
    kept = np.union1d(np.flatnonzero(~is_gone), first_of_each_column)
    return _with_only(rule_base, np.union1d(kept, _needed_features(rule_base)))


def drop_unread_features(rule_base: RuleBase, always: bool = False) -> RuleBase:
    """Stop scaling features that no rule reads, where that saves more than the list of the others costs."""
    rule_base = without_unread_words(rule_base)
    kept = _needed_features(rule_base)
    is_worth_it = always or rule_base.front_end is not None or len(kept) <= 0.75 * rule_base.inputs.n_features
    return _with_only(rule_base, kept) if is_worth_it else rule_base


def simplify(rule_base: RuleBase) -> RuleBase:
    return drop_unread_features(merge_rules(rule_base))
