"""Conformal intervals: how far a regressor's answers were off, on rows that it had not seen."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, freeze

INTERVAL, COVERAGE = "interval", 0.9  # the result's name, and the default
NO_INTERVALS = "this model has no intervals: it is old, imported, adapted or fitted on too few rows; train it again"
_COVERAGES = np.array([0.25, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999])


@dataclass(frozen=True, eq=False)
class Intervals:
    coverages: Array  # rising from 0; straight lines join them
    half_widths: Array  # in the target's units

    def __post_init__(self) -> None:
        for name in ("coverages", "half_widths"):
            freeze(self, name, np.float64, (np.size(self.coverages),))
        rising = (np.diff(self.coverages) > 0).all() and (np.diff(self.half_widths) >= 0).all()
        require(
            rising and self.coverages[0] == self.half_widths[0] == 0 < self.coverages[-1], "the intervals are invalid"
        )

    @classmethod
    def from_errors(cls, errors: Array) -> "Intervals":
        """A new error is no larger than the k-th of n held-out ones with a chance of k / (n + 1)."""
        ranks = np.ceil(_COVERAGES * (len(errors) + 1) - 1e-9).astype(int)
        reached = ranks <= len(errors)
        half_widths = [float(f"{size:.6g}") for size in np.sort(np.abs(errors))[ranks[reached] - 1]]
        return cls(np.append(0, _COVERAGES[reached]), np.append(0.0, half_widths))

    def at_least(self, other: "Intervals") -> "Intervals":
        others = np.interp(self.coverages, other.coverages, other.half_widths)
        return Intervals(self.coverages, np.maximum(self.half_widths, others))

    def half_width(self, coverage: float) -> float:
        require(isinstance(coverage, Real) and 0 < coverage < 1, f"coverage must be between 0 and 1, not {coverage!r}")
        most = self.coverages[-1]
        require(coverage <= most, f"the model was validated on too few rows for a coverage above {most:g}")
        return float(np.interp(coverage, self.coverages, self.half_widths))
