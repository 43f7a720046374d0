"""The steps of `learning.plain_steps`, for a block of rows at a time.

Scores are linear in the numbers that are learnt. So one matrix says how far each row's step moves the scores of the
later rows in its block, and the errors that single steps would meet are a fixed point. A row's error depends only on
those before it, so each round settles at least one more; in practice a dozen rounds settle all.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tsk_edge.rulebase.arrays import Array, row_chunks

if TYPE_CHECKING:
    from tsk_edge.rulebase.learning import Learner
    from tsk_edge.rulebase.rule_base import RuleBase

_MOST_BLOCK_ROWS, _BLOCK_CELLS = 64, 1 << 16
_SETTLED = 1e-10  # of an error, which is from -1 to 1


def _effects_and_moves(
    rule_base: RuleBase, learner: Learner, z: Array, rules: Array, terms: Array
) -> tuple[Array, Array]:
    """Each is rows x the biases and then these terms: what a number adds to a score, and where a step takes it."""
    features, firing = rule_base.consequents.rule_features[rules, terms], rule_base.antecedents.firing(z)
    means, scales = learner.means[features], learner.scales[features] * learner.is_term[rules, terms]
    read, each_twins = z[:, features], firing / rule_base.antecedents.counts
    standard, term_firing = (read - means) * scales, firing[:, rules]
    bias_moves, term_moves = each_twins * learner.bias_weights, each_twins[:, rules] * standard
    norms = (firing * bias_moves).sum(axis=1) + (term_firing * term_moves * standard).sum(axis=1)
    term_moves *= scales
    with_terms, firsts = np.unique(rules, return_index=True)
    bias_moves[:, with_terms] -= np.add.reduceat(term_moves * means, firsts, axis=1)
    moves = np.hstack([bias_moves, term_moves]) / np.maximum(norms, learner.least_norm)[:, None]
    return np.hstack([firing, term_firing * read]), moves


def _errors(rule_base: RuleBase, learner: Learner, scores: Array, influences: Array, aims: Array) -> Array:
    """Rows x outputs, in the units of the scores."""
    link, unit = rule_base.outputs.link, rule_base.outputs.error_unit
    in_scores = np.where(np.arange(aims.shape[1]) < learner.first_output, 0, unit / link.gain)
    # NumPy is far faster at a softmax over few classes if each class's scores lie together, as after a transpose.
    scores, aims, errors = np.asfortranarray(scores), np.asfortranarray(aims), np.zeros(scores.shape, order="F")
    for _ in scores:
        before, errors = errors, (aims - link.values(scores + ((errors * in_scores).T @ influences).T)) / unit
        if np.abs(errors.clip(-1, 1, out=errors) - before).max() <= _SETTLED:
            break
    return errors * in_scores


def steps_in_blocks(
    rule_base: RuleBase, learner: Learner, rows: Array, aims: Array, passes: int
) -> tuple[Array, Array]:
    """The weights and the biases after these scaled rows."""
    weights, n_steps = rule_base.consequents.weights.astype(float), rule_base.card.learning_steps or 0
    rules, terms = np.nonzero(weights.any(axis=1))
    numbers = np.vstack([rule_base.consequents.biases, weights[rules, :, terms]])
    block_rows = min(_MOST_BLOCK_ROWS, 1 + _BLOCK_CELLS // len(numbers))
    is_later = 1 - np.tri(block_rows)
    for _ in range(passes):
        for block in row_chunks(len(rows), 1, block_rows):
            effects, moves = _effects_and_moves(rule_base, learner, rows[block], rules, terms)
            moves *= learner.rate(n_steps + np.arange(n_rows := len(moves)))[:, None]
            influences = moves @ effects.T * is_later[:n_rows, :n_rows]  # of each row's step on each row's scores
            numbers += moves.T @ _errors(rule_base, learner, effects @ numbers, influences, aims[block])
            n_steps += n_rows
    biases, weights[rules, :, terms] = np.split(numbers, [rule_base.n_rules])
    return weights, biases
