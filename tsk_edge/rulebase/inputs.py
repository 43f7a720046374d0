"""The input transform: from a user's columns, in raw units, to features in [0, 1]."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, float32_resolves, freeze
from tsk_edge.rulebase.names import Category, match_columns, name_key

WIDEST_REACH = 1e9  # squares of scaled values must stay finite in float32
RANGE_MARGIN = 0.5  # "well outside" is this share of a training range beyond either end
_LARGE = 3e38  # float32 holds it


@dataclass(frozen=True, eq=False)
class Inputs:
    """Each array has one entry per feature, in raw units. The steps run in the order of the fields."""

    n_columns: int
    low: Array  # the training range, which the last step maps to [0, 1]
    high: Array
    names: tuple[str, ...] | None = None
    columns: Array | None = None  # the column that each feature reads; None for all, in order
    markers: tuple[float, ...] = ()  # numbers that mean "missing"
    clip_low: Array | None = None
    clip_high: Array | None = None
    fill: Array | None = None  # replaces missing values
    unfilled: Array | None = None  # 1 for the features that refuse a missing value although others fill it
    blank_weights: Array | None = None  # a row is unfamiliar once those of its blanks add up to `blank_limit`
    levels: Array | None = None  # a feature with a level of 0 or more is 1 for that category code, else 0
    categories: dict[int, Category] = field(default_factory=dict)  # by column
    ranges_known: bool = True
    reach: float = WIDEST_REACH  # scaled values stop this far outside [0, 1]
    scaled_in_float32: bool = False  # bit for bit as on a device, for thresholds so sharp that rounding shows
    left_out: tuple[int, ...] = ()  # where a training file without names had columns that are not the model's
    unread: frozenset[int] = frozenset()  # columns that no rule reads, and so may hold anything; set by the rule base

    def __post_init__(self) -> None:
        require(self.n_columns > 0, "the number of columns is not positive")
        limits.enforce(max(self.n_columns, np.size(self.low)), limits.FEATURES, "features")
        shape = (self.n_columns if self.columns is None else len(self.columns),)
        for name in ("low", "high", "clip_low", "clip_high", "fill"):
            freeze(self, name, np.float64, shape)
        for name in ("columns", "unfilled", "blank_weights", "levels"):
            freeze(self, name, np.int64, shape)
        require((self.low <= self.high).all() and np.abs([self.low, self.high]).max() < 1e290, "a range is invalid")
        require(self.sources.min() >= 0 and self.sources.max() < self.n_columns, "a column index is out of bounds")
        require((self.clip_low is None) == (self.clip_high is None), "a clipping bound is missing")
        needs_fill = self.unfilled is not None or self.blank_weights is not None
        require(self.fill is not None or not needs_fill, "the values to fill with are missing")
        require(all(abs(marker) < _LARGE for marker in self.markers), "a missing-value marker is invalid")
        require(0 <= self.reach <= WIDEST_REACH, "the reach is invalid")
        places = range(self.n_columns + len(self.left_out))
        require(all(place in places for place in self.left_out), "a left-out column is invalid")
        if self.names is not None:
            require(len(set(self.names)) == len(self.names) == self.n_columns, "feature names must be one per column")
        require(all(self.categories.values()), "a category has no words")
        codes = [(column, code) for column, words in self.categories.items() for code in words]
        coded = [] if self.levels is None else zip(self.sources.tolist(), self.levels.tolist(), strict=True)
        require(sorted(pair for pair in coded if pair[1] >= 0) == sorted(codes), "categories and levels disagree")

    @classmethod
    def fit(cls, X: Array, names: tuple[str, ...] | None = None) -> "Inputs":
        low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
        high = np.where(high - low <= np.maximum(1e-14 * np.abs(high), 1e-290), low, high)  # rounding noise is no range
        # Ends that float32 holds exactly make the exported scaling the very same as this one.
        narrow = float32_resolves(low, high)
        low[narrow], high[narrow] = low[narrow].astype(np.float32), high[narrow].astype(np.float32)
        return cls(X.shape[1], low, high, names)

    def with_features(self, chosen: Array) -> "Inputs":
        """It takes the same columns."""
        names = "low", "high", "clip_low", "clip_high", "fill", "unfilled", "blank_weights", "levels"
        arrays = {name: getattr(self, name)[chosen] for name in names if getattr(self, name) is not None}
        return replace(self, columns=self.sources[chosen], **arrays)

    @property
    def n_features(self) -> int:
        return len(self.low)

    @cached_property
    def sources(self) -> Array:
        return np.arange(self.n_columns) if self.columns is None else self.columns

    @cached_property
    def scale(self) -> Array:
        """One over each range. A constant feature gets 0: training says nothing about its effect."""
        width = self.high - self.low
        return np.divide(1.0, width, out=np.zeros_like(width), where=width > 1e-300)

    @cached_property
    def float32_scale(self) -> Array:
        """As a float32 graph works it out."""
        width = self.high.astype(np.float32) - self.low.astype(np.float32)
        return np.divide(1, width, out=np.zeros_like(width), where=width > 0)

    @cached_property
    def is_numeric(self) -> Array:
        return np.ones(self.n_features, bool) if self.levels is None else self.levels < 0

    @cached_property
    def is_missing_flag(self) -> Array:
        """For each feature, whether it stands for "is missing": it clips all values to one, and fills in another."""
        if self.clip_low is None or self.fill is None:
            return np.zeros(self.n_features, bool)
        return (self.clip_low == self.clip_high) & (self.fill > self.clip_low)

    def with_missing_flags(self, columns: Array, ends: Array) -> "Inputs":
        """Each of these columns gets one, which is `ends[0]` for a value and `ends[1]` for a blank.

        The flags stand first, so that a column's last feature is still the one that has its range.
        """
        assert self.fill is not None and self.clip_low is None
        unlimited = np.full(self.n_features, _LARGE)
        return replace(
            self,
            columns=np.append(columns, self.sources),
            low=np.append(ends[0], self.low),
            high=np.append(ends[1], self.high),
            clip_low=np.append(ends[0], -unlimited),
            clip_high=np.append(ends[0], unlimited),
            fill=np.append(ends[1], self.fill),
            levels=None if self.levels is None else np.append(np.full(len(columns), -1), self.levels),
        )

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{column + 1}" for column in range(self.n_columns))

    @cached_property
    def is_read(self) -> Array:
        """For each column."""
        return ~np.isin(np.arange(self.n_columns), list(self.unread))

    @cached_property
    def holds_numbers(self) -> Array:
        """For each column, whether it is no category."""
        return ~np.isin(np.arange(self.n_columns), list(self.categories))

    @cached_property
    def is_ignored(self) -> Array:
        """For each feature, whether its column is unread."""
        return ~self.is_read[self.sources]

    @cached_property
    def stand_ins(self) -> dict[int, float]:
        """For each unread column, a valid value to pass in its place."""
        values = np.zeros(self.n_columns)
        values[self.sources] = self.low + (self.high - self.low) / np.pi  # no round number, as a marker may be
        for column, words in self.categories.items():
            values[column] = next(iter(words))
        return {column: float(values[column]) for column in sorted(self.unread)}

    @cached_property
    def needed_names(self) -> tuple[str, ...]:
        return tuple(name for column, name in enumerate(self.column_names) if column not in self.unread)

    def find_columns(self, given: Sequence[Any]) -> dict[int, int]:
        """Where the columns that are read stand among the `given` names."""
        names, needed = self.column_names, np.flatnonzero(self.is_read).tolist()
        if not needed:  # input with none of the columns is a mistake, even for a constant
            keys = set(map(name_key, given))
            needed = [c for c, name in enumerate(names) if name_key(name) in keys] or list(range(self.n_columns))
        return dict(zip(needed, match_columns([names[column] for column in needed], given), strict=True))

    @cached_property
    def marker_values(self) -> list[float]:
        """Each marker, and what it becomes on its way through float32."""
        return sorted({*self.markers, *(float(np.float32(marker)) for marker in self.markers)})

    @property
    def fits_float32(self) -> bool:
        return bool(float32_resolves(self.low, self.high).all())

    @cached_property
    def fills_column(self) -> Array:
        """For each column, whether a missing value gets an answer."""
        fills = np.full(self.n_columns, self.fill is not None)
        if self.unfilled is not None:
            fills[self.sources[self.unfilled > 0]] = False
        return fills

    def scaled_words(self, column: int) -> Array:
        """Each of a category's words x the column's features."""
        rows = np.zeros((len(self.categories[column]), self.n_columns))
        rows[:, column] = list(self.categories[column])
        return self.transform(rows)[:, self.sources == column]

    def is_missing(self, picked: Array) -> Array:
        missing = np.isnan(picked)
        return missing | (np.isin(picked, self.marker_values) & self.is_numeric) if self.markers else missing

    @property
    def blank_limit(self) -> int:
        """Most weights are 1, so that all features must be blank. One whose blanks tell something has more."""
        return 0 if self.blank_weights is None else int(np.count_nonzero(self.blank_weights))

    @property
    def features_with_telling_blanks(self) -> Array:
        """Those whose blank alone makes a row unfamiliar."""
        return np.flatnonzero(0 if self.blank_weights is None else self.blank_weights > self.blank_limit)

    def has_telling_blanks(self, X: Array) -> Array:
        """For each row, whether filling it in makes up too much."""
        if self.blank_weights is None:
            return np.zeros(len(X), bool)
        return self.is_missing(X[:, self.sources]) @ self.blank_weights >= self.blank_limit

    def features(self, X: Array) -> Array:
        """Every step but the scaling."""
        values = np.asarray(X if self.columns is None else X[:, self.columns], dtype=np.float64)
        if self.is_ignored.any():
            values = np.where(self.is_ignored & ~np.isfinite(values), self.low, values)
        missing = None if self.fill is None else self.is_missing(values)
        if self.clip_low is not None:
            values = np.clip(values, self.clip_low, self.clip_high)
        if missing is not None and self.fill is not None:
            values = np.where(missing, self.fill, values)
        return values if self.levels is None else np.where(self.is_numeric, values, values == self.levels)

    def transform(self, X: Array, reach: float | None = None) -> Array:
        reach = self.reach if reach is None else reach
        with np.errstate(over="ignore"):
            if self.scaled_in_float32:
                values = self.features(X).clip(-_LARGE, _LARGE).astype(np.float32)
                scaled = ((values - self.low.astype(np.float32)) * self.float32_scale).astype(np.float64)
            else:
                scaled = (self.features(X) - self.low) * self.scale
        return np.clip(scaled, -reach, 1 + reach, out=scaled)

    def _bounds(self, margin: float) -> Array:
        """The least and the greatest value of each column that is not well outside its range."""
        bounds = np.repeat([[-np.inf], [np.inf]], self.n_columns, axis=1)
        judged = (self.scale > 0) & self.is_numeric & ~self.is_ignored & self.ranges_known
        room = margin * (self.high - self.low)
        bounds[:, self.sources[judged]] = np.array([self.low - room, self.high + room])[:, judged]
        return bounds

    @cached_property
    def _usual_bounds(self) -> tuple[Array, ...]:
        return tuple(self._bounds(RANGE_MARGIN))

    def out_of_range(self, X: Array, margin: float = RANGE_MARGIN) -> Array:
        """A mask of X's shape. Columns that the model ignores, and missing cells, are never flagged."""
        least, greatest = self._usual_bounds if margin == RANGE_MARGIN else self._bounds(margin)
        outside = np.less(X, least) | np.greater(X, greatest)
        return outside & ~np.isin(X, self.marker_values) if self.markers else outside
