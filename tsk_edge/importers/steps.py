"""Follows a Pipeline's steps, one kind at a time, and traces each column back to the raw input."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from tsk_edge import limits
from tsk_edge.data.cells import is_number
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import Category, assign_codes
from tsk_edge.rulebase.values import is_absent

UNBOUNDED = np.finfo(np.float64).max
Steps = list[tuple[str, Any]]
SCALERS = MinMaxScaler, MaxAbsScaler, StandardScaler, RobustScaler
_OTHERS = SimpleImputer, ColumnTransformer, OneHotEncoder, OrdinalEncoder
_NO_WORD = "(missing)"


@dataclass
class Trace:
    """The columns at some point of a Pipeline.

    Each is (raw value, clipped and filled, - origin) / unit. With a level, that value is 1 for its code, or 0.
    """

    columns: Array
    origin: Array
    unit: Array
    clip_low: Array
    clip_high: Array
    fill: Array  # of objects, as it may be a word; None until an imputer has run
    levels: Array

    @classmethod
    def of_raw(cls, columns: Array) -> "Trace":
        n = len(columns)
        return cls(columns, *(np.full(n, start) for start in (0.0, 1.0, -UNBOUNDED, UNBOUNDED, None, -1)))

    @classmethod
    def side_by_side(cls, traces: Sequence["Trace"]) -> "Trace":
        return cls(*(np.concatenate([getattr(trace, field.name) for trace in traces]) for field in fields(cls)))

    def select(self, kept: Array | list[int]) -> "Trace":
        return Trace(*(getattr(self, field.name)[kept] for field in fields(self)))

    @property
    def is_raw(self) -> Array:
        return (self.origin == 0) & (self.unit == 1) & (self.clip_low == -UNBOUNDED) & (self.levels < 0)

    @property
    def is_filled(self) -> Array:
        return np.array([value is not None for value in self.fill], bool)

    def to_raw(self, values: Array | float) -> Array:
        return self.origin + values * self.unit

    def rescale(self, centre: Array | float | None, scale: Array | float | None) -> None:
        # A scaler that saw no value in a column has NaN for it; an imputer then makes it constant.
        self.origin = self.to_raw(np.nan_to_num(0.0 if centre is None else centre))
        self.unit = self.unit * np.nan_to_num(1.0 if scale is None else scale, nan=1.0)

    def clip(self, low: float, high: float) -> None:
        """A word's 0 and 1 are within any bounds that were learnt from them."""
        least, most = (
            np.where(self.levels < 0, self.to_raw(end), far) for end, far in ((low, -UNBOUNDED), (high, UNBOUNDED))
        )
        self.clip_low, self.clip_high = np.clip(self.clip_low, least, most), np.clip(self.clip_high, least, most)
        filled = self.is_filled
        self.fill[filled] = np.clip(self.fill[filled].astype(float), least[filled], most[filled])

    def fill_with(self, values: Sequence[Any]) -> None:
        """Where nothing has filled before. One-hot columns have no holes."""
        for place in np.flatnonzero(~self.is_filled & (self.levels < 0)).tolist():
            value, origin, unit = values[place], self.origin[place], self.unit[place]
            self.fill[place] = value if (origin, unit) == (0, 1) else origin + value * unit  # a word is never scaled


def steps_of(model: Any, name: str = "") -> Steps:
    """With nested Pipelines flattened, and without the steps that do nothing."""
    if isinstance(model, FrozenEstimator):
        return steps_of(model.estimator, name)
    if hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_, name)
    if isinstance(model, Pipeline):
        return [leaf for inner, step in model.steps for leaf in steps_of(step, inner)]
    is_idle = model is None or isinstance(model, str) or (type(model) is FunctionTransformer and model.func is None)
    return [] if is_idle and name else [(name, model)]


def check_foldable(name: str, step: Any) -> None:
    kinds = ", ".join([*(kind.__name__ for kind in (*SCALERS, *_OTHERS)), "Normalizer", "PCA", "tsk_edge.signals"])
    require(
        type(step) in (*SCALERS, *_OTHERS) or isinstance(step, SelectorMixin),
        f"step {name!r} ({type(step).__name__}) cannot be folded into the model; only {kinds} and column selectors can",
    )
    require(hasattr(step, "n_features_in_"), f"step {name!r} is not fitted")


def _positions(selection: Any, step: ColumnTransformer) -> Array:
    names, everything = list(getattr(step, "feature_names_in_", ())), np.arange(step.n_features_in_)

    def position(column: Any) -> Any:
        return names.index(column) if isinstance(column, str) else column

    if not isinstance(selection, slice):
        return everything[[position(column) for column in np.array(selection, object, ndmin=1).tolist()]]
    stop = position(selection.stop) + 1 if isinstance(selection.stop, str) else selection.stop
    return everything[position(selection.start) : stop : selection.step]


def _rising_codes(words: list[str]) -> list[int]:
    """Evenly spaced, in the words' order. As in `assign_codes`, no code is a number that means another word."""
    code_of = {word: code for code, word in assign_codes(words).items()}
    codes = [code_of[word] for word in words]
    steps = set(np.diff(codes).tolist())
    if len(steps) <= 1 and min(steps, default=1) > 0:
        return codes
    start = max(codes) + 1000 if any(map(is_number, words)) else 0
    return list(range(start, start + len(words)))


class Folding:
    """What the steps so far say of the raw columns."""

    def __init__(self) -> None:
        self.markers: tuple[float, ...] = ()
        self.categories: dict[int, Category] = {}
        self.values: dict[int, dict[int, Any]] = {}  # for each category, what the Pipeline takes for each code
        self.splits_columns = False
        self.computes = False  # whether any step so far has done more than select

    def follow(self, steps: Steps, trace: Trace) -> Trace:
        for name, step in steps:
            check_foldable(name, step)
            if isinstance(step, SelectorMixin):
                trace = trace.select(step.get_support())
                continue
            if isinstance(step, SimpleImputer):
                trace = self._impute(trace, step, f"step {name!r}")
            elif isinstance(step, ColumnTransformer):
                trace = self._branch(trace, step)
            elif isinstance(step, OneHotEncoder | OrdinalEncoder):
                trace = self._encode(trace, step, f"step {name!r}")
            else:
                self._scale(trace, step)
            self.computes = True
        return trace

    def _scale(self, trace: Trace, step: Any) -> None:
        if isinstance(step, MinMaxScaler):
            trace.rescale(-step.min_ / step.scale_, 1 / step.scale_)
        elif isinstance(step, StandardScaler):
            trace.rescale(step.mean_ if step.with_mean else None, step.scale_)
        else:
            trace.rescale(getattr(step, "center_", None), step.scale_)
        if getattr(step, "clip", False):
            trace.clip(*getattr(step, "feature_range", (-1, 1)))

    def _impute(self, trace: Trace, step: SimpleImputer, label: str) -> Trace:
        require(not step.add_indicator, f"{label} has add_indicator=True, which cannot be folded into the model")
        if not is_absent(marker := step.missing_values):
            require(not isinstance(marker, str), f"{label} has missing_values={marker!r}; make those cells NaN instead")
            require(
                not self.computes,
                f"{label} has missing_values={marker}, so it must come before all steps but column selectors",
            )
            self.markers += (float(marker),)
        statistics = step.statistics_.tolist()
        trace.fill_with(statistics)
        return trace.select(np.array([not is_absent(value) for value in statistics]))  # it drops empty columns

    def _branch(self, trace: Trace, step: ColumnTransformer) -> Trace:
        self.splits_columns, self.computes, branches = True, True, []
        for name, transformer, selection in step.transformers_:
            if step.output_indices_[name].start < step.output_indices_[name].stop:
                branches.append(self.follow(steps_of(transformer, name), trace.select(_positions(selection, step))))
                branches[-1].rescale(None, 1 / (step.transformer_weights or {}).get(name, 1))
        return Trace.side_by_side(branches)

    def add_category(self, one: Trace, codes: list[int], words: list[str], values: list[Any], label: str) -> Any:
        """Makes a category of the one column in the trace. Returns the code that fills its holes, or None."""
        column = int(one.columns[0])
        require(one.is_raw.all(), f"{label} must come before any scaler or other encoder of its columns")
        require(len(set(words)) == len(words), f"{label} has two categories that are spelt alike")
        limits.enforce(len(words), limits.CATEGORY_VALUES, f"values in a category of {label}")
        category = dict(sorted(zip(codes, words, strict=True)))
        require(self.categories.setdefault(column, category) == category, f"{label} encodes a column a second time")
        self.values[column] = dict(zip(codes, values, strict=True))
        if one.fill[0] is None:
            return next((code for code, value in self.values[column].items() if is_absent(value)), None)
        return next(
            (code for code, value in self.values[column].items() if one.fill[0] in (value, category[code])), None
        )

    def _one_hot(self, one: Trace, values: list[Any], dropped: int | None, label: str) -> Trace:
        words = [_NO_WORD if is_absent(value) else str(value) for value in values]
        code_of = {word: code for code, word in assign_codes(words).items()}
        codes = [code_of[word] for word in words]
        levels = [code for place, code in enumerate(codes) if place != dropped]
        spread = Trace.of_raw(one.columns.repeat(len(levels)))
        spread.levels[:], spread.fill[:] = levels, self.add_category(one, codes, words, values, label)
        return spread

    def _ordinal(self, one: Trace, values: list[Any], missing_rank: float, label: str) -> Trace:
        """The rules read the code itself, which is the rank on another scale."""
        present = [value for value in values if value is None or not is_absent(value)]
        words = [_NO_WORD if value is None else str(value) for value in present]
        require(words, f"{label} has a column with no values")
        codes, ranked = _rising_codes(words), Trace.of_raw(one.columns)
        ranked.fill[0] = self.add_category(one, codes, words, present, label)
        ranked.rescale(codes[0], codes[1] - codes[0] if len(codes) > 1 else 1)
        if len(present) < len(values) and not np.isnan(missing_rank):
            ranked.fill_with([missing_rank])
        return ranked

    def _encode(self, trace: Trace, step: Any, label: str) -> Trace:
        if any(rare is not None for rare in getattr(step, "infrequent_categories_", ())):
            raise TskEdgeError(f"{label} merges infrequent categories, which cannot be folded into the model")
        parts = []
        for place, categories in enumerate(step.categories_):
            one, values = trace.select([place]), categories.tolist()
            if isinstance(step, OrdinalEncoder):
                parts.append(self._ordinal(one, values, step.encoded_missing_value, label))
            else:
                parts.append(
                    self._one_hot(one, values, None if step.drop_idx_ is None else step.drop_idx_[place], label)
                )
        return Trace.side_by_side(parts)
