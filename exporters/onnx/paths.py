"""The one place that chooses between the plain graph and a fast one."""

from collections.abc import Callable
from types import ModuleType

from tsk_edge.exporters.onnx import plain
from tsk_edge.exporters.onnx.fast import heads, shoulders, yager_table
from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.rulebase import RuleBase

FAST_PATHS: list[ModuleType] = [heads, shoulders, yager_table]  # each has `applies` and `scores`


def choose_scores(rule_base: RuleBase, real: str) -> Callable[[Graph, RuleBase, plain.Operands], str]:
    for path in FAST_PATHS:
        if path.applies(rule_base, real):
            return path.scores
    return plain.scores
