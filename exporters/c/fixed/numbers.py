"""The scales of fixed point, and real numbers in them. library/fixed.c does the arithmetic."""

import numpy as np

from tsk_edge.exporters.c.interface import MOST
from tsk_edge.rulebase.arrays import Array

ONE = 1 << 15  # as a share, or as a logarithm to base two
RANGE = 1 << 13  # a feature's training range
MOST_REACH = ONE / RANGE - 0.5  # ranges on either side of that, at which 16 bits stop
FINE = 1 << 14  # parts of a sample's unit, in an amplitude


def shorts(values: Array | float) -> Array:
    return np.clip(np.round(values), 1 - ONE, ONE - 1).astype(np.int16)


def longs(values: Array | float) -> Array:
    return np.clip(np.round(values), -MOST, MOST).astype(np.int32)


def factors(values: Array | float) -> Array:
    """Numbers from 0, as `times` takes them."""
    shares, shifts = np.frexp(np.minimum(np.asarray(values, float), 2.0**29))
    return np.where(shifts < -30, 0, shifts * 65536 + np.round(shares * ONE)).astype(np.int32)


def short_factors(values: Array) -> Array:
    """A 32nd of each factor, in 16 bits. That keeps ten bits of numbers from 2^-16 to 2^14."""
    return np.round(factors(values.clip(2.0**-16, 2.0**14)) / 32).astype(np.int16)


def feature_values(z: Array) -> Array:
    """From [0, 1] for the training range."""
    return shorts((z.astype(float) - 0.5) * RANGE)
