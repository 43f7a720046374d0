"""The hand-derived steps against finite differences, and against autograd with torch's AdamW."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine

from tsk_edge import AYATSKClassifier, HTSKClassifier, MHTSKClassifier
from tsk_edge.formulas.aggregations import GeometricMean, Product, Yager, yager_lambda
from tsk_edge.formulas.memberships import CompositeExponential, Gaussian
from tsk_edge.rulebase import Antecedents, Consequents
from tsk_edge.rulebase.heads import all_features
from tsk_edge.training import paths
from tsk_edge.training.examples import Examples
from tsk_edge.training.fast import yager
from tsk_edge.training.fast.fixed import FixedFiringStep
from tsk_edge.training.fast.step import HandDerivedStep
from tsk_edge.training.gates import DoubleGatedNetwork, GatedSets, Gates, RuleGatedNetwork
from tsk_edge.training.network import Network
from tsk_edge.training.sets import Sets, SharedSets, SoftplusSets, TrainedSets
from tsk_edge.training.step import AutogradStep, Recipe, cross_entropy, half_summed_squares, squared_error

KINDS = [1.1, 2.0, 10.0, "shared sets", "heads", "geometric mean", "fixed heads"]
RECIPE = Recipe(squared_error, epochs=1, learning_rate=0.01, batch_size=4, weight_decay=0.5, ur_weight=0.7)


def small_sets(kind, n_features, rng):
    if kind in ("heads", "geometric mean", "fixed heads"):
        features = np.sort(rng.permuted(np.tile(np.arange(n_features), (4, 1)), axis=1)[:, :2])
        shape = (12, features.shape[1])
        aggregation = GeometricMean() if kind == "geometric mean" else Product()
        start = Antecedents.of(Gaussian(), aggregation, features, rng.random(shape), 0.3 + rng.random(shape))
        return Sets(start) if kind == "fixed heads" else SoftplusSets(start)
    k, shape = 2.0 if kind == "shared sets" else kind, (3, n_features)
    formulas = CompositeExponential(k), Yager(yager_lambda(n_features, 1 / k))
    start = Antecedents.of(*formulas, all_features(n_features), rng.random(shape), 0.3 + rng.random(shape))
    return SharedSets(start, rng.integers(0, 3, (5, n_features))) if kind == "shared sets" else TrainedSets(start)


def small_network(kind, n_features):
    """In float64, away from its starting point, with some rows."""
    rng = np.random.default_rng(0)
    sets = small_sets(kind, n_features, rng)
    n_rules, n_conditions = sets.start.centres.shape
    weights, biases = rng.standard_normal((n_rules, 2, n_conditions)), rng.standard_normal((n_rules, 2))
    network = Network(sets, Consequents(sets.start.features, weights, biases)).double()
    return network, Examples(*(torch.tensor(rng.random((7, width))) for width in (n_features, 2, 1)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_features", [1, 2, 12])
def test_the_hand_derived_gradient_passes_gradcheck(kind, n_features, monkeypatch):
    monkeypatch.setattr(yager, "_CACHE_CELLS", 10 * n_features)  # several blocks
    network, batch = small_network(kind, n_features)
    step = paths.choose_step(network, batch, RECIPE)

    class ByHand(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *parameters):  # which gradcheck moves in place
            found = step.gradients(slice(None))[1]
            ctx.found = [gradient.view_as(parameter) for gradient, parameter in zip(found, parameters, strict=True)]
            firing = network.firing(batch.z)
            uniformity = (firing.mean(dim=0) - 1 / firing.shape[1]).square().sum()
            return ((network(batch.z) - batch.targets).square() * batch.row_weights).mean() + 0.7 * uniformity

        @staticmethod
        def backward(ctx, upstream):
            return tuple(upstream * gradient for gradient in ctx.found)

    trained = tuple(parameter for parameter in network.parameters() if parameter.requires_grad)
    assert torch.autograd.gradcheck(ByHand.apply, trained, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", [squared_error, cross_entropy])
def test_a_fast_step_follows_the_plain_one(kind, loss):
    (fast_network, train), (plain_network, _) = small_network(kind, 6), small_network(kind, 6)
    recipe = replace(RECIPE, loss=loss)
    fast, plain = paths.choose_step(fast_network, train, recipe), AutogradStep(plain_network, train, recipe)
    assert isinstance(fast, HandDerivedStep)
    for rows in [torch.tensor([5, 0, 3, 1]), slice(4, 8)] * 8:
        assert fast(rows) == pytest.approx(plain(rows))
    torch.testing.assert_close(fast_network.state_dict(), plain_network.state_dict())


def gated_network(kind):
    rng = np.random.default_rng(0)
    train = Examples(*(torch.tensor(rng.random((7, width))) for width in (6, 2, 1)))
    start = Antecedents.of(Gaussian(), Product(), all_features(6), rng.random((4, 6)), 0.3)
    if kind is FixedFiringStep:
        return RuleGatedNetwork(start, train, Gates(4, torch.tanh, 0.3)).double(), train
    return DoubleGatedNetwork(
        GatedSets(start, Gates(6, torch.tanh, 0.3)), train.targets[:4], Gates(4, torch.tanh, 0.3)
    ), train


@pytest.mark.parametrize("kind", paths.FAST_AUTOGRAD_PATHS)
def test_a_step_with_its_own_firing_follows_the_plain_one(kind):
    (fast_network, train), (plain_network, _) = gated_network(kind), gated_network(kind)
    fast, plain = paths.choose_step(fast_network, train, RECIPE), AutogradStep(plain_network, train, RECIPE)
    assert type(fast) is kind
    for rows in [torch.tensor([5, 0, 3, 1]), slice(4, 8)] * 8:
        assert fast(rows) == pytest.approx(plain(rows))
    torch.testing.assert_close(fast_network.state_dict(), plain_network.state_dict())


def test_another_loss_takes_the_plain_step():
    recipe = Recipe(half_summed_squares, epochs=1, learning_rate=0.01, batch_size=4)
    assert isinstance(paths.choose_step(*small_network(2.0, 3), recipe), AutogradStep)


@pytest.mark.parametrize("classifier", [AYATSKClassifier, HTSKClassifier, MHTSKClassifier])
def test_whole_fits_in_float32_agree(classifier, monkeypatch):
    X, y = load_wine(return_X_y=True)
    fast = classifier(epochs=20, random_state=0).fit(X, y)
    monkeypatch.setattr(paths, "FAST_PATHS", [])
    monkeypatch.setattr(paths, "FAST_AUTOGRAD_PATHS", [])
    with torch.no_grad():  # a caller's setting must not stop training
        plain = classifier(epochs=20, random_state=0).fit(X, y)
    np.testing.assert_allclose(fast.predict_proba(X), plain.predict_proba(X), atol=1e-3)
