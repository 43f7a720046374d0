"""The one place that chooses between the plain training step and a fast one."""

from tsk_edge.training.examples import Examples
from tsk_edge.training.fast.fixed import FixedFiring
from tsk_edge.training.fast.gaussian_product import GaussianProductFiring
from tsk_edge.training.fast.step import FastFiring, HandDerivedStep
from tsk_edge.training.fast.yager import YagerFiring
from tsk_edge.training.network import Network
from tsk_edge.training.step import AutogradStep, Recipe, Step

FAST_PATHS: list[type[FastFiring]] = [FixedFiring, YagerFiring, GaussianProductFiring]


def choose_step(network: Network, train: Examples, recipe: Recipe) -> Step:
    if HandDerivedStep.applies(network, recipe):
        for fast_firing in FAST_PATHS:
            if fast_firing.applies(network, train):
                return HandDerivedStep(network, train, recipe, fast_firing(network, train))
    return AutogradStep(network, train, recipe)
