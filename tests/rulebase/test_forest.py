from dataclasses import replace

import numpy as np
import pytest
from random_models import random_forest

from tsk_edge.rulebase import Consequents


def _walk(forest, node, z, strength, found):
    if node < 0:
        found[~node] = strength
        return
    low = forest.centres[node] - forest.widths[node] / 2
    above = np.interp(z[forest.features[node]], [low, low + forest.widths[node]], [0, 1])
    for child, share in zip(forest.children[node], (1 - above, above), strict=True):
        _walk(forest, child, z, strength * share, found)


@pytest.mark.parametrize("seed", range(20))
def test_walking_the_trees_gives_the_firing(seed):
    rng = np.random.default_rng(seed)
    antecedents = random_forest(rng, 1 + seed, 3, rng.random)
    forest, z = antecedents.forest, rng.random((5, 3))
    for row, firing in zip(z, antecedents.firing(z), strict=True):
        strengths = np.zeros(antecedents.n_rules)
        for root in forest.roots:
            _walk(forest, root, row, 1.0, strengths)
        np.testing.assert_allclose(strengths / forest.n_trees, firing, atol=1e-12)
        np.testing.assert_allclose(np.bincount(forest.tree_of_rule, strengths), 1)


def test_rules_with_a_gap_or_an_overlap_are_no_forest():
    rng = np.random.default_rng(0)
    antecedents = random_forest(rng, 12, 3, rng.random)
    rule = int(antecedents.is_condition.sum(axis=1).argmax())
    assert antecedents.pick(np.delete(np.arange(12), rule)).forest is None
    assert antecedents.pick(np.insert(np.arange(12), rule, rule)).forest is None
    centres = antecedents.centres.copy()
    centres[rule, 0] += 0.01
    assert replace(antecedents, centres=centres).forest is None


@pytest.mark.parametrize("seed", range(10))
def test_the_fast_firing_is_the_plain_one(seed):
    rng = np.random.default_rng(seed)
    antecedents, z = random_forest(rng, 1 + 7 * seed, 4, rng.random), rng.uniform(-0.5, 1.5, (50, 4))
    np.testing.assert_allclose(antecedents.forest.firing(z), antecedents.plain_firing(z), rtol=0, atol=1e-12)


@pytest.mark.parametrize("share_with_terms", [0, 0.3, 1])
@pytest.mark.parametrize("n_heads", [1, 4, 12])
def test_leaving_out_rules_without_terms_changes_no_score(share_with_terms, n_heads):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(12, 3, 2)) * (rng.random((12, 1, 1)) < share_with_terms)
    consequents = Consequents(rng.integers(5, size=(n_heads, 2)), weights, rng.normal(size=(12, 3)))
    firing, z = rng.random((9, 12)), rng.random((9, 5))
    expected = (firing[..., None] * consequents.rule_scores(z)).sum(axis=1)
    np.testing.assert_allclose(consequents.mixed(firing, z), expected, rtol=0, atol=1e-12)
