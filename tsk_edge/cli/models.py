"""Opens either kind of model file, for the commands that take both."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tsk_edge.errors import needs_extra
from tsk_edge.files import is_checkpoint
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

if TYPE_CHECKING:
    from tsk_edge.runtimes.predictor import Predictor


@dataclass(frozen=True)
class OpenModel:
    rule_base: RuleBase
    answer: Callable[[Array], Array]  # rows x outputs, from the file's own back end
    history: dict[str, list[float]] | None
    size: int
    input_dtype: Any = np.float64

    @classmethod
    def of(cls, predictor: "Predictor") -> "OpenModel":
        def answer(X: Array) -> Array:
            return predictor.rule_base_.outputs.values_in(predictor.results(X))

        return cls(predictor.rule_base_, answer, None, len(predictor.file.content), predictor.input_dtype)


def open_model(path: str) -> OpenModel:
    if is_checkpoint(path):
        with needs_extra("train"):
            from tsk_edge.checkpoint import read_checkpoint
            from tsk_edge.training.network import torch_values

        checkpoint = read_checkpoint(path)
        rule_base = checkpoint.rule_base
        return OpenModel(rule_base, partial(torch_values, rule_base), checkpoint.history, os.stat(path).st_size)

    from tsk_edge.runtimes.predictor import Predictor

    return OpenModel.of(Predictor(path))
