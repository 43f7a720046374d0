"""Steps in blocks end where single steps do."""

from dataclasses import replace

import numpy as np
import pytest
from random_models import like_trained, random_rule_base

from tsk_edge.rulebase.fast_learning import steps_in_blocks
from tsk_edge.rulebase.learning import Learner, plain_steps


@pytest.mark.parametrize("make", [random_rule_base, like_trained])
@pytest.mark.parametrize("seed", range(16))
def test_blocks_give_the_numbers_of_single_steps(make, seed):
    rule_base, rng = make(seed), np.random.default_rng(seed)
    rule_base = replace(rule_base, card=replace(rule_base.card, learning_steps=[None, 500][seed % 2]))
    rows, outputs = rng.random((150, rule_base.inputs.n_features)), rule_base.outputs
    aims = outputs.link.values(rule_base.scores_of_scaled(rng.permutation(rows)))
    aims = np.eye(outputs.size)[rng.integers(outputs.size, size=len(rows))] if outputs.classes else aims
    fast = steps_in_blocks(rule_base, Learner.of(rule_base), rows, aims, 2)
    for found, expected in zip(fast, plain_steps(rule_base, rows, aims, 2), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9 * max(1, np.abs(expected).max()))
