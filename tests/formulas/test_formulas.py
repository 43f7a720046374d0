"""Each membership with each aggregation, against the published equations and torch's gradients."""

from dataclasses import fields

import numpy as np
import pytest
import torch
from equations import LOG_MEMBERSHIP, LOG_STRENGTH
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from tsk_edge import TskEdgeError
from tsk_edge.formulas import aggregations, memberships
from tsk_edge.formulas.aggregations import Aggregation, Dombi, Yager, dombi_lambda, yager_lambda
from tsk_edge.formulas.autodiff import gradient_of
from tsk_edge.formulas.links import Link, Rescale, RescaleEach, Softmax, TopUp
from tsk_edge.formulas.logic import Mixed
from tsk_edge.formulas.memberships import CompositeExponential, Membership
from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.training.torch_ops import TORCH, TorchOps

MEMBERSHIPS = [
    memberships.Gaussian(),
    memberships.FlooredGaussian(1e-7),
    memberships.ExtendedGaussian(0.3),
    memberships.Ramp(),
    memberships.Sigmoid(),
    CompositeExponential(1.1),
    CompositeExponential(10.0),
]
AGGREGATIONS = [
    aggregations.Product(),
    aggregations.FlooredProduct(1e-7),
    aggregations.GeometricMean(),
    aggregations.InverseLog(),
    aggregations.Minimum(),
    *map(Yager, (0.4, 3.7, 84.0)),
    *map(Dombi, (0.4, 1.0, 3.3, 30.0)),
    Dombi(0.4, odds_floor=1e-7),
    aggregations.AdaSoftmin(),
    aggregations.AdpSoftmin(1400.0),
    aggregations.AleSoftmin(),
]
LINKS = [Rescale(-3.0, 20.0), Softmax(0.2), TopUp()]


class NothingHeld(TorchOps):
    def held(self, x):
        return x


def shipped(base):
    return [subclass for subclass in base.__subclasses__() if subclass.__module__.startswith("tsk_edge")]


def test_every_formula_is_tried_here_and_comes_back_from_its_metadata():
    for base, formulas in ((Membership, MEMBERSHIPS), (Aggregation, AGGREGATIONS), (Link, LINKS)):
        # No file holds the first, and the second only names what test_logic.py tries.
        assert set(map(type, formulas)) == set(shipped(base)) - {RescaleEach, Mixed}
        assert [base.from_metadata(formula.metadata()) for formula in formulas] == formulas
    with pytest.raises(TskEdgeError, match="no membership 'bell'; upgrade"):
        Membership.from_metadata({"membership": "bell"})


def test_parameter_names_do_not_clash_between_roles():
    names = [
        {field.name for kind in shipped(base) for field in fields(kind)} for base in (Membership, Aggregation, Link)
    ]
    assert sum(map(len, names)) == len(set.union(*names))


@pytest.mark.parametrize("aggregation", AGGREGATIONS, ids=repr)
@pytest.mark.parametrize("membership", MEMBERSHIPS, ids=repr)
@pytest.mark.parametrize("n_conditions", [1, 2, 30])
def test_values_follow_the_equations_and_slopes_follow_torch(membership, aggregation, n_conditions):
    def formula(ops, distances):
        return aggregation.log_strength(ops, membership.log_value(ops, distances))

    rng = np.random.default_rng(0)
    distances = rng.standard_normal((40, n_conditions)) * 10 ** rng.uniform(-2, 1, (40, 1))
    distances[0], distances[1, 0], distances[2] = 0, 0, 1e15  # on the centre, on it in one feature, and far away
    log_mu = LOG_MEMBERSHIP[membership.kind](distances, membership.parameters())
    expected = LOG_STRENGTH[aggregation.kind](log_mu, aggregation.parameters())[:, None]
    tensor = torch.tensor(distances, requires_grad=True)
    by_torch = formula(NothingHeld(), tensor)
    by_torch.sum().backward()
    for found in (formula(NUMPY, distances), by_torch.detach()):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(gradient_of(formula, distances), tensor.grad, rtol=1e-7, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("softmin", AGGREGATIONS[-3:], ids=repr)
def test_a_softmin_trains_on_the_weights_of_its_memberships(softmin):
    """With q held, the slopes along what it softens the minimum of are shares, and nearly the true slopes."""
    logs = -torch.tensor(np.random.default_rng(0).random((20, 300))).requires_grad_()
    held, true = (torch.autograd.grad(softmin.log_strength(ops, logs).sum(), logs)[0] for ops in (TORCH, NothingHeld()))
    assert held.min() >= 0 and (held - true).abs().max() < 0.02
    assert softmin.kind == "ale_softmin" or np.allclose(held.sum(dim=1), 1)


def test_lambda_is_the_papers():
    assert yager_lambda(7129, 1 / 10) == pytest.approx(84.2, abs=0.05)
    strength = Dombi(dombi_lambda(2000, 0.4, k=10)).log_strength(NUMPY, np.full(2000, np.log(0.4)))
    assert np.exp(strength) == pytest.approx(0.4 / 10)


def test_the_links():
    scores = np.array([[0.2, -1, 0.2], [3, 1, -2]])
    np.testing.assert_allclose(Softmax(0.5).values(scores), softmax(2 * scores, axis=1))
    np.testing.assert_allclose(TopUp().values(scores), [[0.4, 0.2, 0.4], [0.75, 0.25, 0]])
    np.testing.assert_allclose(Rescale(10.0, 2.0).values(scores[:, :1]), [[10.4], [16]])


@given(link=st.sampled_from(LINKS), seed=st.integers(0, 1000), slack=st.floats(1e-6, 1e-2))
def test_a_links_bounds_hold_all_nearby_scores_and_not_distant_ones(link, seed, slack):
    rng = np.random.default_rng(seed)
    scores = rng.uniform(-0.5, 1, (20, 3))
    least, most = link.bounds(scores, slack)
    nearby = link.values(scores + slack * rng.uniform(-1, 1, scores.shape))
    assert ((least <= nearby) & (nearby <= most)).all()
    assert (link.values(scores + np.array([100 * slack, 0, 0])) > most).any()
