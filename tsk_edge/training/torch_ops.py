"""Formulas in torch, which also gives their gradients."""

from collections.abc import Callable

import torch
from torch import Tensor

from tsk_edge.formulas.ops import Ops, Value

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "exp": torch.exp,
    "one_minus_exp": lambda x: -torch.expm1(x),
    "log": torch.log,
    # A root has an infinite slope at 0, which is just where a row meets a centre.
    "power": lambda x, exponent: x.clamp_min(torch.finfo(x.dtype).tiny) ** exponent,
    "at_least": torch.clamp_min,
    "whole_part": lambda x: x.detach().floor(),
    "sum": lambda x: x.sum(dim=-1, keepdim=True),
    "mean": lambda x: x.mean(dim=-1, keepdim=True),
    "max": lambda x: x.amax(dim=-1, keepdim=True),
    "min": lambda x: x.amin(dim=-1, keepdim=True),
    "constant": lambda values, like: like.new_tensor(values),
    "at_most": torch.clamp_max,
    "larger": torch.maximum,
    "smaller": torch.minimum,
    "if_positive": lambda x, then, otherwise: torch.where(x > 0, then, otherwise),
    "entry": lambda x, place: x[..., place : place + 1],
}


class TorchOps(Ops):
    def apply(self, operation: str, *operands: Value) -> Tensor:
        return _FUNCTIONS[operation](*operands)

    def held(self, x: Tensor) -> Tensor:
        return x.detach()


TORCH = TorchOps()
