"""The one place that chooses between the plain training step and a fast one."""

import torch

from tsk_edge.training.examples import Examples
from tsk_edge.training.fast.fixed import FixedFiring, FixedFiringStep
from tsk_edge.training.fast.gated_product import GatedProductStep
from tsk_edge.training.fast.gaussian_product import GaussianProductFiring
from tsk_edge.training.fast.step import FastFiring, HandDerivedStep
from tsk_edge.training.fast.trees import HandDerivedTreeStep
from tsk_edge.training.fast.yager import YagerFiring
from tsk_edge.training.network import Network
from tsk_edge.training.sparse import step as tree_step
from tsk_edge.training.sparse.problem import Problem
from tsk_edge.training.sparse.trees import Trees
from tsk_edge.training.step import AutogradStep, Recipe, Step

FAST_PATHS: list[type[FastFiring]] = [FixedFiring, YagerFiring, GaussianProductFiring]
FAST_AUTOGRAD_PATHS: list[type[FixedFiringStep | GatedProductStep]] = [FixedFiringStep, GatedProductStep]
FAST_TREE_PATHS: list[type[tree_step.Step]] = [HandDerivedTreeStep]


def choose_step(network: Network, train: Examples, recipe: Recipe) -> Step:
    if HandDerivedStep.applies(network, recipe):
        for fast_firing in FAST_PATHS:
            if fast_firing.applies(network, train):
                return HandDerivedStep(network, train, recipe, fast_firing(network, train))
    for step_class in FAST_AUTOGRAD_PATHS:
        if step_class.applies(network, train):
            return step_class(network, train, recipe)
    return AutogradStep(network, train, recipe)


def choose_tree_step(trees: Trees, problem: Problem, generator: torch.Generator) -> tree_step.Step:
    step_class = FAST_TREE_PATHS[0] if FAST_TREE_PATHS else tree_step.AutogradStep
    return step_class(trees, problem, generator)
