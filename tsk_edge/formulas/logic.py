"""The sets and operators of rules that people write. Strengths are logarithms, as a Gaussian's tail underflows."""

from dataclasses import dataclass
from typing import NamedTuple

from tsk_edge.formulas.memberships import Gaussian, Membership, Sigmoid
from tsk_edge.formulas.ops import TINY, Ops, Value

NEVER = -1e30  # stands for the logarithm of 0
FIRES = NEVER / 10  # a rule fires if its logarithm is above this
# A value that lies exactly on a corner is common, and rounding must not decide its side. So:
EDGE_SLACK = 2.0**-20  # a vertical side holds this share of a range further out,
FAINT = 1e-5  # and on a slope, a membership below this counts as 0.
NO_WIDTH = 1e-20  # of a vertical side
_LEAST_LOG = -1e20  # of a smooth set, which never reaches 0


@dataclass(frozen=True)
class Mixed(Membership):
    """What files and summaries say of rules in which each condition has a shape of its own."""

    kind = "mixed"

    def log_value(self, ops: Ops, distance: Value) -> Value:
        raise NotImplementedError("a distance is not enough; see GeneralAntecedents.log_memberships")


class Sides(NamedTuple):
    """A straight-sided set rises from its start over one width, and falls to its end over another."""

    start: Value
    rise: Value
    end: Value
    fall: Value

    @classmethod
    def of(cls, ops: Ops, a: Value, b: Value, c: Value, d: Value) -> "Sides":
        """From a trapezoid's corners."""
        start, end = ops.if_positive(b - a, a, a - EDGE_SLACK), ops.if_positive(d - c, d, d + EDGE_SLACK)
        return cls(start, ops.at_least(b - a, NO_WIDTH), end, ops.at_least(d - c, NO_WIDTH))


def straight(ops: Ops, z: Value, sides: Sides) -> Value:
    """The membership itself, but below 0 outside the set."""
    return ops.at_most(ops.smaller((z - sides.start) / sides.rise, (sides.end - z) / sides.fall), 1.0)


def log_of_straight(ops: Ops, membership: Value) -> Value:
    return ops.if_positive(membership - FAINT, ops.log(ops.at_least(membership, FAINT)), NEVER)


def log_gaussian(ops: Ops, distance: Value) -> Value:
    return ops.at_least(Gaussian().log_value(ops, distance), _LEAST_LOG)


def bell_odds(ops: Ops, distance: Value, slope: Value) -> Value:
    """The log-odds of 1 / (1 + |distance|^(2 slope))."""
    return -slope * ops.log(ops.at_least(distance * distance, TINY))


def log_of_odds(ops: Ops, log_odds: Value) -> Value:
    return Sigmoid().log_value(ops, log_odds)


def log_not(ops: Ops, log_membership: Value) -> Value:
    """Of a smooth set."""
    return ops.log(ops.at_least(ops.one_minus_exp(log_membership), TINY))


def log_either(ops: Ops, greater: Value, lesser: Value) -> Value:
    """The probabilistic OR, a + b - ab, with the greater factored out."""
    return greater + ops.log(1 + ops.exp(lesser - greater) * ops.one_minus_exp(greater))
