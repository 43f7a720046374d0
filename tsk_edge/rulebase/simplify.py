"""Rewrites that make a rule base smaller and leave its answers as they are."""

from dataclasses import replace
from typing import Any

import numpy as np

from tsk_edge.rulebase.antecedents import Antecedents, Heads
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.model import RuleBase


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


def snap_sets(centres: Array, spreads: Array) -> tuple[Array, Array]:
    """`snap_centres` for trained sets. Those that start as one drift apart by rounding alone."""
    together = snap_centres(np.concatenate([centres, spreads], axis=2), 1e-3 * min(1.0, float(spreads.min())))
    return together[..., : centres.shape[2]], together[..., centres.shape[2] :]


def pick_rules(antecedents: Antecedents, rules: Array, counts: Array) -> Antecedents:
    """Only these rules. In MHTSK each becomes a head of its own, as heads must be of one size."""
    if not isinstance(antecedents, Heads):
        centres, spreads = antecedents.centres[rules], antecedents.spreads[rules]
        return replace(antecedents, centres=centres, spreads=spreads, counts=counts)
    head, rule = np.divmod(rules[:, None], antecedents.centres.shape[1])
    spreads = antecedents.spreads if antecedents.spreads.size == 1 else antecedents.spreads[head, rule]
    return Heads(antecedents.features[head[:, 0]], antecedents.centres[head, rule], spreads, counts[:, None])


def merge_rules(model: RuleBase) -> RuleBase:
    """Rules with the same IF part become one, with their count and their mean THEN part."""
    parts = zip(model.antecedents.rule_features, model.rule_centres, model.rule_spreads, strict=True)
    seen: dict[bytes, int] = {}
    twin = [seen.setdefault(b"".join(array.tobytes() for array in part), rule) for rule, part in enumerate(parts)]
    kept, group = np.unique(twin, return_inverse=True)
    if len(kept) == model.n_rules:
        return model
    counts = model.antecedents.counts.ravel()
    totals = np.bincount(group, counts).astype(np.int64)
    share = counts / totals[group]
    weights, biases = np.zeros(model.weights[kept].shape), np.zeros(model.biases[kept].shape)
    np.add.at(weights, group, model.weights * share[:, None, None])
    np.add.at(biases, group, model.biases * share[:, None])
    profile = model.profile and replace(
        model.profile,
        mean_firing=np.bincount(group, model.profile.mean_firing),
        peak_firing=np.bincount(group, model.profile.peak_firing),
    )
    return RuleBase(model.inputs, pick_rules(model.antecedents, kept, totals), weights, biases, model.output, profile)


def drop_unread_features(model: RuleBase) -> RuleBase:
    """Stop scaling features that no head reads, where that saves more than the list of the others costs."""
    heads, inputs = model.antecedents, model.inputs
    if not isinstance(heads, Heads):
        return model
    kept = np.union1d(heads.features, np.flatnonzero(~inputs.is_numeric))  # category codes are still validated
    if len(kept) > 0.75 * inputs.n_features or inputs.markers:  # and a marker in any column is still noticed
        return model

    def cut(part: object, *names: str) -> dict[str, Any]:
        return {name: getattr(part, name)[kept] for name in names if getattr(part, name) is not None}

    per_feature = cut(inputs, "low", "high", "clip_low", "clip_high", "fill", "levels")
    return replace(
        model,
        inputs=replace(inputs, columns=inputs.sources[kept], **per_feature),
        antecedents=replace(heads, features=np.searchsorted(kept, heads.features)),
        profile=model.profile and replace(model.profile, **cut(model.profile, "feature_means", "feature_deviations")),
    )


def simplify(model: RuleBase) -> RuleBase:
    return drop_unread_features(merge_rules(model))
