"""The one place that chooses between the plain kernel and a fast one."""

from collections.abc import Callable, Mapping
from types import ModuleType

from tsk_edge.exporters.c import plain
from tsk_edge.exporters.c.fast import heads, shoulders, yager
from tsk_edge.exporters.c.text import Source
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

FAST_PATHS: list[ModuleType] = [heads, shoulders, yager]  # each has `applies` and `add_kernel`


def choose_kernel(rule_base: RuleBase) -> Callable[[Source, RuleBase, Mapping[str, Array], str], int]:
    for path in FAST_PATHS:
        if path.applies(rule_base):
            return path.add_kernel
    return plain.add_kernel
