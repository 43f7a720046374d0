"""Runs a module in this Python, so that it can be checked before it is written."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge.exporters.c.compiler import Runnable
from tsk_edge.rulebase.arrays import Array


@dataclass(frozen=True)
class Imported(Runnable):
    text: str

    def table(self, X: Array) -> Array:
        module: dict[str, Any] = {}
        exec(compile(self.text, "the export", "exec"), module)
        missing, answers = self.code.units.missing, []
        for row in X:
            x = [None if value == missing else value for value in self.as_passed(row).ravel().tolist()]
            index, out, unfamiliar = module["_run"](x)
            answers.append([index, 0, unfamiliar, *out])
        return np.array(answers, np.int64)
