"""Numbers with no more decimal digits than they need."""

import numpy as np

from tsk_edge.rulebase.arrays import Array

_POWERS = 10.0 ** np.arange(12, -2, -1)  # the steps that are tried, in tolerances
_FLOAT64_NOISE = 2e-15
_NO_CHANCE = 200.0  # on finer steps than this many times the noise, any number may seem to be a decimal


def power_of_ten_below(sizes: Array) -> Array:
    return np.asarray(10.0 ** np.floor(np.log10(np.maximum(sizes, 1e-280))))


def to_step(values: Array, steps: Array | float) -> Array:
    return np.round(values / steps) * steps + 0.0  # the sum makes 0 of -0


def float32_rounding(values: Array) -> Array:
    """How far from these a number may lie that float32 holds as them."""
    return 0.500001 * np.spacing(np.abs(values).astype(np.float32)).astype(np.float64)


def shortest(values: Array, tolerances: Array, sizes: Array | float = 0.0) -> Array:
    """The decimals that `values` were made from, or else the shortest ones within the tolerances.

    `sizes` are those of any larger numbers that the values were worked out from, and whose rounding they carry.
    """
    noise = _FLOAT64_NOISE * (np.abs(values) + sizes)
    tolerances = np.maximum(tolerances, 5 * _NO_CHANCE * noise)
    steps = power_of_ten_below(tolerances)[..., None] * _POWERS
    candidates = to_step(values[..., None], steps)
    errors = np.abs(candidates - values[..., None])
    is_the_very = (errors <= noise[..., None]) & (steps > _NO_CHANCE * noise[..., None])
    will_do = np.where(is_the_very.any(axis=-1, keepdims=True), is_the_very, errors <= tolerances[..., None])
    return np.take_along_axis(candidates, will_do.argmax(axis=-1)[..., None], axis=-1)[..., 0]


def decimal_text(value: float) -> str:
    return f"{value + 0.0:.15g}"
