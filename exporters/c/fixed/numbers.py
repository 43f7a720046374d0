"""The scales of fixed point, and real numbers in them. math.c does the arithmetic."""

import math

import numpy as np

from tsk_edge.rulebase.arrays import Array

ONE = 1 << 15  # as a share, or as a logarithm to base two
MOST = (1 << 30) - 1
RANGE = 1 << 13  # a feature's training range
MOST_REACH = ONE / RANGE - 0.5  # ranges on either side of that, at which 16 bits stop
FINE = 1 << 14  # parts of a sample's unit, in an amplitude
LOG2_E = math.log2(math.e)


def shorts(values: Array | float) -> Array:
    return np.clip(np.round(values), 1 - ONE, ONE - 1).astype(np.int16)


def longs(values: Array | float) -> Array:
    return np.clip(np.round(values), -MOST, MOST).astype(np.int32)


def factors(values: Array | float) -> Array:
    """Numbers from 0, as `times` takes them."""
    shares, shifts = np.frexp(np.minimum(np.asarray(values, float), 2.0**29))
    return np.where(shifts < -30, 0, shifts * 65536 + np.round(shares * ONE)).astype(np.int32)


def feature_values(z: Array) -> Array:
    """From [0, 1] for the training range."""
    return shorts((z.astype(float) - 0.5) * RANGE)


def long_text(value: Array | float) -> str:
    """A cast keeps arithmetic at 32 bits where int has 16."""
    return f"((int32_t){int(value)})"
