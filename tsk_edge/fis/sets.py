"""The sets and operators by the names that .fis files give them."""

from itertools import pairwise

from tsk_edge.errors import quote
from tsk_edge.fis.syntax import Line
from tsk_edge.rulebase.antecedents import MIN_SPREAD
from tsk_edge.rulebase.logic import FURTHEST
from tsk_edge.rulebase.premises import ABOVE, BELL, BELOW, GAUSSIAN, TRAPEZOID, Condition

# The first name of each is the one that is written.
ANDS = {"prod": "product", "algebraic_product": "product", "min": "minimum"}
ORS = {"probor": "probabilistic", "algebraic_sum": "probabilistic", "max": "maximum"}
IS_SUM = {"wtaver": False, "wtsum": True}

_N_NUMBERS = {"trimf": 3, "trapmf": 4, "gaussmf": 2, "gbellmf": 3, "linsmf": 2, "linzmf": 2, "rampmf": 2, "rectmf": 2}
# Only trapmf is known to every tool, so a ramp is written with its other side far away, and read back as a ramp.
_FAR_READ, _FAR_WRITTEN = 1e5, 1e6  # in ranges
Range = tuple[float, float]


def term_of(line: Line) -> tuple[str, Line]:
    """The kind and the numbers in 'name':'kind',[numbers]."""
    named, bracket, numbers = line.text.rpartition("[")
    _, colon, kind = named.rpartition(":")
    line.require(bracket and colon and numbers.endswith("]"), "a set must look like 'low':'trimf',[0 5 10]")
    return line.part(kind.rstrip().removesuffix(",")).word.lower(), line.part(numbers)


def _corners(kind: str, numbers: list[float]) -> list[float]:
    if kind in ("trimf", "trapmf"):
        return [*numbers[:2], *numbers[-2:]]
    (first, second), infinity = numbers, float("inf")
    if kind == "rectmf":
        return [first, first, second, second]
    if kind == "rampmf" and first > second:
        return [-infinity, -infinity, second, first]
    return [-infinity, -infinity, first, second] if kind == "linzmf" else [first, second, infinity, infinity]


def _straight(feature: int, corners: list[float], ends: Range) -> Condition:
    (a, b, c, d), (low, high) = corners, ends
    least, most = low - _FAR_READ * (high - low), high + _FAR_READ * (high - low)
    rises, falls = b > least and a > -float("inf"), c < most and d < float("inf")
    if rises != falls:
        return Condition(feature, ABOVE, (a, b)) if rises else Condition(feature, BELOW, (c, d))
    return Condition(feature, TRAPEZOID, (a, b, c, d)) if rises else anything(feature, ends)


def anything(feature: int, ends: Range) -> Condition:
    """It always holds. A .fis rule needs some condition."""
    return Condition(feature, TRAPEZOID, (*_far_sides(ends)[0], *_far_sides(ends)[1]))


def _far_sides(ends: Range) -> tuple[Range, Range]:
    low, high = ends
    far = float(f"{_FAR_WRITTEN * (high - low) + 2 * max(-low, high):.0e}")
    return (-2 * far, -far), (far, 2 * far)


def read_set(line: Line, feature: int, ends: Range) -> Condition:
    kind, listed = term_of(line)
    line.require(kind in _N_NUMBERS, f"sets of the kind {quote(kind)} cannot be imported; {', '.join(_N_NUMBERS)} can")
    numbers, n_numbers = listed.numbers(may_be_infinite=True), _N_NUMBERS[kind]
    has_enough = len(numbers) >= n_numbers and not any(numbers[n_numbers:])  # early MATLAB padded them with zeros
    line.require(has_enough, f"{kind} takes {n_numbers} numbers, not {len(numbers)}")
    numbers, (low, high) = numbers[:n_numbers], ends
    if kind in ("gaussmf", "gbellmf"):
        width, *slope, centre = numbers
        line.require(abs(width) > 2 * MIN_SPREAD * (high - low), f"this {kind} has no width")
        line.require(all(abs(each) < FURTHEST for each in slope), "the slope is too large")
        condition = Condition(feature, BELL if slope else GAUSSIAN, (centre, abs(width), *slope))
        places = [centre, low + abs(width)]
    else:
        corners = _corners(kind, numbers)
        line.require(all(a <= b for a, b in pairwise(corners)), f"the corners of this {kind} are not in rising order")
        condition = _straight(feature, corners, ends)
        places = list(condition.points)
    is_near = all(abs(place - low) < FURTHEST / 2 * (high - low) for place in places)
    line.require(is_near, "the set lies too far outside the input's range")
    return condition


def written_set(condition: Condition, ends: Range) -> tuple[str, tuple[float, ...]]:
    """Its kind and its numbers."""
    if condition.shape in (GAUSSIAN, BELL):
        centre, width, *slope = condition.points
        return "gbellmf" if slope else "gaussmf", (abs(width), *slope, centre)
    points, (left, right) = condition.points, _far_sides(ends)
    a, b, c, d = {ABOVE: (*points, *right), BELOW: (*left, *points)}.get(condition.shape, points)
    return ("trimf", (a, b, d)) if b == c else ("trapmf", (a, b, c, d))
