"""The scales of fixed point, and real numbers in them. library/fixed.c does the arithmetic."""

import numpy as np

from tsk_edge.exporters.c.interface import MOST
from tsk_edge.rulebase.arrays import Array

ONE = 1 << 15  # as a share, or as a logarithm to base two
RANGE = 1 << 13  # a feature's training range
MOST_REACH = ONE / RANGE - 0.5  # ranges on either side of that, at which 16 bits stop
LIMIT = 1000  # a score of 1 in the modes, so that one stops at 32
LONGEST_SHIFT = 31
FINE = 1 << 14  # parts of a sample's unit, in an amplitude


def shorts(values: Array | float) -> Array:
    return np.clip(np.round(values), 1 - ONE, ONE - 1).astype(np.int16)


def longs(values: Array | float) -> Array:
    return np.clip(np.round(values), -MOST, MOST).astype(np.int32)


def factors(values: Array | float) -> Array:
    """Numbers from 0, as `times` takes them."""
    shares, shifts = np.frexp(np.minimum(np.asarray(values, float), 2.0**29))
    return np.where(shifts < -30, 0, shifts * 65536 + np.round(shares * ONE)).astype(np.int32)


def shifted_shorts(values: Array, least: int = 256) -> tuple[Array, Array]:
    """Numbers from 0, as 16 bits and a shift to the right. One shift serves all, if that leaves each at `least`."""
    shifts = np.log2((ONE - 1) / values.clip(min=1e-30)).clip(0, LONGEST_SHIFT).astype(int)
    shifts = shifts.min(keepdims=True) if values.min() * 2.0 ** shifts.min() >= least else shifts
    return shorts(values * 2.0**shifts), shifts


def feature_values(z: Array) -> Array:
    """From [0, 1] for the training range."""
    return shorts((z.astype(float) - 0.5) * RANGE)
