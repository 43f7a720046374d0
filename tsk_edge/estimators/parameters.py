"""What each estimator parameter may be."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tsk_edge.errors import require


class _Rule(NamedTuple):
    wording: str
    holds: Callable[[Any], object]


def _whole(least: int) -> _Rule:
    return _Rule(
        f"a whole number from {least}", lambda v: isinstance(v, int | np.integer) and type(v) is not bool and v >= least
    )


def _number(wording: str, holds: Callable[[Any], bool]) -> _Rule:
    return _Rule(wording, lambda v: isinstance(v, Real) and type(v) is not bool and math.isfinite(v) and holds(v))


def _one_of(*choices: str | None) -> _Rule:
    return _Rule(" or ".join(map(repr, choices)), lambda v: isinstance(v, str | None) and v in choices)


_FLAG = _Rule("True or False", lambda v: isinstance(v, bool | np.bool_))
_POSITIVE = _number("a positive number", lambda v: v > 0)
_NOT_NEGATIVE = _number("0 or more", lambda v: v >= 0)
_SHARE = _number("above 0 and at most 1", lambda v: 0 < v <= 1)
_SPREAD = _number("from 0.001 to 1000", lambda v: 1e-3 <= v <= 1e3)
_NONE, _AUTO = _one_of(None), _one_of("auto")

_RULES = {
    "n_mfs": [_whole(1)],
    "epochs": [_whole(1)],
    "learning_rate": [_POSITIVE, _AUTO],
    "batch_size": [_whole(1), _AUTO, _NONE],
    "shuffle": [_FLAG],
    "patience": [_whole(1), _NONE],
    "weight_decay": [_NOT_NEGATIVE],
    "ur_weight": [_NOT_NEGATIVE],
    "consequents": [_one_of("adam", "ridge", "auto")],
    "ridge_alpha": [_POSITIVE, _AUTO],
    "random_state": [_whole(0), _NONE, _Rule("a RandomState", lambda v: isinstance(v, np.random.RandomState))],
    "class_weight": [_one_of(None, "balanced"), _Rule("a dict", lambda v: isinstance(v, Mapping))],
    "k": [_number("above 1, up to 1e6", lambda v: 1 < v <= 1e6)],
    "mf_init": [_one_of("grid", "kmeans", "fcm")],
    "sigma_scale": [_SPREAD],
    "rule_base": [_one_of("coco", "cartesian")],
    "n_heads": [_whole(1), _NONE],
    "head_size": [_whole(1), _NONE],
    "head_size_ratio": [_SHARE, _NONE],
    "fcr_target": [_number("between 0 and 1", lambda v: 0 < v < 1), _NONE],
    "head_sampling": [_one_of("uniform", "relevance")],
    "instance_sample_fraction": [_SHARE],
    "fcm_m": [_number("above 1", lambda v: v > 1)],
    "rule_sigma": [_SPREAD],
    "rule_extraction": [_FLAG],
    "crcr_us": [_SHARE],
    "crcr_s": [_SHARE],
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    for name, rules in _RULES.items():
        if name in parameters:
            value, wording = parameters[name], " or ".join(rule.wording for rule in rules)
            require(any(rule.holds(value) for rule in rules), f"{name} must be {wording}, not {value!r}")
