"""One module for each family in the registry: its formulas, how its sets start, and its defaults for training."""

from importlib import import_module

from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.registry import FAMILIES, module_of


def estimator_for(family: str, task: str) -> type[TSKEstimator]:
    return getattr(import_module(module_of(family)), FAMILIES[family].class_name(task))
