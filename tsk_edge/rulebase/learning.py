"""Learning in the field: normalised gradient steps on the THEN parts. learn.c.jinja takes the very same steps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tsk_edge.errors import require
from tsk_edge.formulas.links import Softmax
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.fast_learning import steps_in_blocks
from tsk_edge.rulebase.logic import GeneralAntecedents
from tsk_edge.rulebase.monotone import Comparison, comparisons, in_order, require_monotone, signs_of

if TYPE_CHECKING:
    from tsk_edge.rulebase.rule_base import RuleBase

PASSES, MOST_PASSES = 10, 1000
MOST_STEPS = 2**31 - 1  # the count stops here, as it must in C
_LEAST_DEVIATION = 0.02  # of a feature's range
_BIAS_FOR_EACH_TERM = 0.05  # so that an offset is still learnt among many terms
_FEWEST_ROWS_IN_BLOCKS, _MOST_TERMS_IN_BLOCKS = 8, 2000  # beyond these, single steps are as fast


@dataclass(frozen=True, eq=False)
class Learner:
    """A step moves one row's scores by the rate times their error, with the least change to standardised weights.

    The rate falls as steps add up, the sooner the fewer numbers there are to learn. It stops at a floor, so that the
    model goes on following a drift.

    Monotone effects hold after every step. It takes at most half off a constrained slope, as one of 0 would be gone for
    good. Rules that must stay in order learn only their biases.
    """

    is_term: Array  # rules x terms: a rule gains no term that it did not have
    first_output: int  # with two classes, the first may keep a score of 0
    means: Array  # of each scaled feature
    scales: Array
    bias_weights: Array  # for each rule
    first_rate: float
    last_rate: float
    halving_steps: int
    least_norm: float  # of a row's step. Written rules may all be weak, or not fire at all
    signs: Array  # for each feature, that of its monotone effect, or 0
    compared: list[Comparison]

    @classmethod
    def of(cls, rule_base: RuleBase) -> Learner:
        consequents, profile, n_features = rule_base.consequents, rule_base.profile, rule_base.inputs.n_features
        is_term = consequents.weights.any(axis=1) & (rule_base.inputs.scale > 0)[consequents.rule_features]
        compared = comparisons(rule_base)
        for _, lower, upper in compared:
            is_term[lower] = is_term[upper] = False
        means, deviations = np.full(n_features, 0.5), np.full(n_features, 0.25)
        if profile is not None:
            means, deviations = profile.feature_means.astype(float), profile.feature_deviations.astype(float)
        first_output, n_terms = int(rule_base.has_one_equation), is_term.sum(axis=1)
        n_numbers = int(rule_base.antecedents.counts @ (n_terms + 1)) * (rule_base.outputs.size - first_output)
        rates = (2.5, 0.05) if isinstance(rule_base.outputs.link, Softmax) else (0.5, 0.1)  # log odds need larger steps
        scales, bias_weights = 1 / np.maximum(deviations, _LEAST_DEVIATION), 1 + _BIAS_FOR_EACH_TERM * n_terms
        least_norm = 1 / rule_base.n_rules if isinstance(rule_base.antecedents, GeneralAntecedents) else 0.0
        return cls(
            is_term,
            first_output,
            means,
            scales,
            bias_weights,
            *rates,
            n_numbers,
            least_norm,
            signs_of(rule_base),
            compared,
        )

    def rate(self, n_steps: Array | int) -> Array:
        return np.maximum(self.last_rate, self.first_rate / (1 + np.minimum(n_steps, MOST_STEPS) / self.halving_steps))


def plain_steps(rule_base: RuleBase, rows: Array, aims: Array, passes: int) -> tuple[Array, Array]:
    """The weights and the biases after these scaled rows, one at a time."""
    learner, link, counts = Learner.of(rule_base), rule_base.outputs.link, rule_base.antecedents.counts
    features, n_steps = rule_base.consequents.rule_features, rule_base.card.learning_steps or 0
    means, scales = learner.means[features], learner.scales[features] * learner.is_term
    weights, biases = rule_base.consequents.weights.astype(float), rule_base.consequents.biases.astype(float)
    chunks = row_chunks(len(rows), rule_base.cells_for_rules)
    firings = np.concatenate([rule_base.antecedents.firing(rows[chunk]) for chunk in chunks])
    error_unit, signs = rule_base.outputs.error_unit, learner.signs[features][:, None]
    for _ in range(passes):
        for z, firing, aim in zip(rows, firings, aims, strict=True):
            scores = firing @ (np.einsum("rot,rt->ro", weights, z[features]) + biases)
            errors = np.clip((aim - link.values(scores[None])[0]) / error_unit, -1, 1)
            errors[: learner.first_output] = 0
            standard = (z[features] - means) * scales
            each_twins = firing / counts  # merged rules learn as they would apart
            norm = (firing * each_twins) @ (learner.bias_weights + np.square(standard).sum(axis=1))
            norm = max(norm, learner.least_norm)
            steps = np.outer(each_twins, errors * learner.rate(n_steps) * error_unit / link.gain / norm)
            changes = steps[:, :, None] * (standard * scales)[:, None]
            biases += steps * (learner.bias_weights - (standard * scales * means).sum(axis=1))[:, None]
            if rule_base.card.monotone:
                held_back = signs * np.minimum(signs * (changes + weights / 2), 0)
                changes -= held_back
                biases = in_order(biases + (held_back * means[:, None]).sum(axis=2), learner.compared)
            weights += changes
            n_steps += 1
    return weights, biases


def learnt(rule_base: RuleBase, X: Array, aims: Array, passes: int | None = None) -> RuleBase:
    """After going over raw rows, in their order. `aims` are rows x outputs: 1 for the true class, or the targets.

    By default it goes over them PASSES times, or as many times as there are rows. What was measured of the model no
    longer holds, so the result has no intervals, and no quality on its card.
    """
    passes = min(PASSES, len(X)) if passes is None else passes
    is_valid = isinstance(passes, int | np.integer) and 1 <= passes <= MOST_PASSES
    require(is_valid, f"passes must be a whole number from 1 to {MOST_PASSES:,}, not {passes!r}")
    require_monotone(rule_base)
    rows = np.concatenate(list(rule_base.scaled_chunks(X)))
    n_terms = np.count_nonzero(rule_base.consequents.weights.any(axis=1))
    is_worth_blocks = len(rows) >= _FEWEST_ROWS_IN_BLOCKS and n_terms <= _MOST_TERMS_IN_BLOCKS
    if rule_base.card.monotone or not is_worth_blocks:  # a constraint must hold after every single step
        weights, biases = plain_steps(rule_base, rows, aims, passes)
    else:
        weights, biases = steps_in_blocks(rule_base, Learner.of(rule_base), rows, aims, passes)
    n_steps = min((rule_base.card.learning_steps or 0) + int(passes) * len(rows), MOST_STEPS)
    return replace(
        rule_base,
        consequents=replace(rule_base.consequents, weights=weights, biases=biases, dtype="float32"),
        outputs=rule_base.outputs.without_intervals(),
        card=replace(rule_base.card, validation=None, quality=None, learning_steps=n_steps),
    )
