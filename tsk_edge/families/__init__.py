"""One module for each family in the registry: its formulas, how its sets start, and its defaults for training."""

from importlib import import_module

from tsk_edge.data.tasks import ANOMALY
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.registry import DETECTOR, FAMILIES, module_of


def estimator_for(family: str, task: str) -> type[TSKEstimator]:
    if task == ANOMALY.name:
        return import_module(module_of(DETECTOR)).TSKAnomalyDetector
    return getattr(import_module(module_of(family)), FAMILIES[family].class_name(task))
