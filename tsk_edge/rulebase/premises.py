"""A rule's IF part as a list of conditions, which is how texts and other fuzzy tools state it."""

from typing import NamedTuple

ABOVE, BELOW, TRAPEZOID, GAUSSIAN, BELL, SIGMOID = "above", "below", "trapezoid", "gaussian", "bell", "sigmoid"


class Condition(NamedTuple):
    """
    | shape        | points                                      |
    |--------------|---------------------------------------------|
    | above, below | where the ramp starts and ends, rising      |
    | trapezoid    | its four corners, rising                    |
    | gaussian     | the centre and sigma                        |
    | bell         | the centre, the half width, and the slope b |
    | sigmoid      | the centre, and a spread with a sign        |
    """

    feature: int
    shape: str
    points: tuple[float, ...]
    is_negated: bool = False

    def mirrored(self) -> "Condition":
        """Of a ramp: "below" for "above", and the reverse."""
        return self._replace(shape=BELOW if self.shape == ABOVE else ABOVE)

    def mapped(self, factor: float, shift: float) -> "Condition":
        """The same set on another scale, where a place x lies at factor * x + shift."""
        if self.shape in (ABOVE, BELOW, TRAPEZOID):
            return self._replace(points=tuple(factor * point + shift for point in self.points))
        centre, width, *slope = self.points
        return self._replace(points=(factor * centre + shift, factor * width, *slope))


class Premise(NamedTuple):
    conditions: tuple[Condition, ...]  # none means "always"
    is_or: bool = False
    weight: float = 1.0


class Operators(NamedTuple):
    and_: str = "product"  # or "minimum"
    or_: str = "maximum"  # or "probabilistic": a + b - ab
    is_sum: bool = False  # of strength times THEN part. Else that sum is divided by the sum of the strengths
