"""Windows and lags: one row of features for each run of samples."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted
from typing_extensions import Self

from tsk_edge import limits
from tsk_edge.data.folds import FOLDS, Scheme, Split
from tsk_edge.data.recordings import window_starts
from tsk_edge.data.tasks import CLASSIFICATION, REGRESSION, Task
from tsk_edge.errors import require
from tsk_edge.estimators.frames import remember_front_end
from tsk_edge.estimators.parameters import (
    NONE,
    check_parameters,
    instance,
    number,
    parameter,
    whole,
    with_positional_parameters,
)
from tsk_edge.explain.quality import unanswered_text
from tsk_edge.guards import guarded
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.front_end import FrontEnd, Step
from tsk_edge.rulebase.front_end.framing import Framing, changes
from tsk_edge.rulebase.front_end.pace import gaps, longest_step
from tsk_edge.rulebase.front_end.steps import TINY, LinearMap
from tsk_edge.rulebase.front_end.windows import FLOOR, WindowFeatures, needs_mirroring
from tsk_edge.rulebase.rows import as_matrix, checked_windows
from tsk_edge.rulebase.values import is_absent
from tsk_edge.signals.base import SignalTransformer
from tsk_edge.signals.features import window_features
from tsk_edge.times import as_seconds

_STILL_SHARE = 0.002  # a channel that stands still in more of the training windows may do so in use
_FEW_LABELS = 20
_CHANNELS = "The channels' names. Other columns of a DataFrame are then ignored."
_NAMES = [NONE, instance("a list of names", list, tuple, np.ndarray)]


@dataclass(frozen=True)
class Cut:
    """Windows with their targets, ready for `fit`."""

    X: Array  # windows x samples x channels
    y: Any  # an array, or a DataFrame of several targets
    groups: Array | None
    starts: Array  # each window's first sample
    _scheme: Scheme
    _task: Task

    def folds(self, n_folds: int = FOLDS) -> list[Split]:
        """For `cv=`: whole groups, or else later periods or blocks. No sample is on both sides of a split."""
        return self._scheme.folds(np.asarray(self.y), self._task, np.random.default_rng(0), n_folds)


def _any_channels(n_channels: int, names: Sequence[str] | None) -> Inputs:
    names = None if names is None else tuple(map(str, names))
    require(names is None or len(names) == n_channels, f"channels must name each of the {n_channels} channels")
    return Inputs(n_channels, np.zeros(n_channels), np.ones(n_channels), names)


def _plain(values: Any) -> Array:
    """With None for pandas' NA, which cannot be compared."""
    array = np.asarray(values)
    return np.where(np.vectorize(is_absent, [bool])(array), np.array(None), array) if array.dtype == object else array


def _are_labels(y: Array, framing: Framing) -> bool:
    if y.ndim > 1 or y.dtype.kind not in "fiu":
        return y.ndim == 1
    known = y[~np.isnan(y)]
    are_few, last_long = len(np.unique(known)) <= _FEW_LABELS, changes([y], len(y)).mean() * framing.length <= 1
    return bool((known == known.round()).all() and (are_few or last_long))


class WindowTransformer(SignalTransformer):
    channels: Sequence[str] | None

    @abstractmethod
    def _framing(self) -> Framing: ...

    @abstractmethod
    def _step(self, variances: Array) -> Step:
        """From each channel's usual variance within a window."""

    def framing(self) -> Framing:
        check_parameters(self)
        return self._framing()

    def _channels_of(self, X: Any) -> Inputs:
        """Before they have ranges."""
        if self.channels is None and hasattr(X, "columns"):
            return _any_channels(len(X.columns), list(X.columns))
        require(np.ndim(X) in (2, 3), "expected samples x channels, or windows x samples x channels")
        return _any_channels(np.shape(X)[-1] if self.channels is None else len(self.channels), self.channels)

    def cut(self, samples: Any, y: Any, groups: Any = None, times: Any = None) -> Cut:
        """Cut a table of samples into windows to train on. A Pipeline cannot, as it would change the length of `y`.

        Parameters
        ----------
        samples : array or DataFrame, samples x channels
            In the order of time. A DataFrame's names become `channels`, unless those were given.
        y : array
            Each sample's label or target value; a window gets that of its last sample. Whole numbers are labels if
            there are at most 20 different ones, or if they mostly last for a window.
        groups : array, optional
            Each sample's subject or the like. With several columns, the first is held out and the others, such as
            a recording's number, only end windows.
        times : array, optional
            Each sample's time. No window spans a gap in them, nor a missing sample, two groups or two labels.
        """
        framing, channels = self.framing(), self._channels_of(samples)
        self.channels = None if channels.names is None else list(channels.names)
        X, given_y, y = as_matrix(samples, channels), y, _plain(y)
        given = [np.asarray(values) for values in (y, groups, times) if values is not None]
        require(all(len(values) == len(X) for values in given), "y, groups and times need one entry for each sample")
        by_column = [] if groups is None else list(_plain(groups).reshape(len(X), -1).T)
        begins_anew, task = changes(by_column, len(X)), CLASSIFICATION if _are_labels(y, framing) else REGRESSION
        if times is not None:
            clock = as_seconds(times)
            begins_anew |= gaps(clock, longest_step(clock))
        has_target = (y == y).reshape(len(y), -1).all(axis=1) & np.not_equal(y, None).reshape(len(y), -1).all(axis=1)  # type: ignore[call-overload]
        starts, counts = window_starts(framing, X, begins_anew, has_target, task.labels(y))
        if unanswered := unanswered_text(counts):
            warnings.warn(unanswered, stacklevel=2)
        limits.enforce(8 * len(starts) * framing.length * X.shape[1], limits.TABLE_BYTES, "bytes in all windows")
        scheme, held_out = Scheme.of_windows(framing, starts), by_column[0][starts] if by_column else None
        if held_out is not None:
            scheme = Scheme.of_groups(held_out)
        ends = starts + framing.length - 1
        targets = given_y.iloc[ends] if hasattr(given_y, "columns") else np.array(y[ends].tolist())  # names are kept
        return Cut(framing.windows(X)[starts], targets, held_out, starts, scheme, task)

    def fit_windows(self, windows: Array, starts: Array, names: tuple[str, ...] | None) -> Self:
        """On `windows[starts]`, which are never all copied."""
        framing, n_channels = self.framing(), windows.shape[2]
        by_chunk = []
        for rows in row_chunks(len(starts), framing.length * n_channels):
            chunk = windows[starts[rows]].astype(np.float64)
            by_chunk.append([chunk.min(axis=1), chunk.max(axis=1), chunk.var(axis=1)])
        lows, highs, variances = np.concatenate(by_chunk, axis=1)
        lively = np.flatnonzero((lows == highs).mean(axis=0) <= _STILL_SHARE)
        step = self._step(np.median(variances, axis=0) + FLOOR * variances.mean(axis=0))
        channels = Inputs.fit(np.vstack([lows, highs]), names)
        self.front_end_ = FrontEnd(channels, (step,), replace(framing, lively=tuple(lively.tolist())))
        self.n_features_in_ = n_channels
        return self

    @guarded
    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` is windows x samples x channels, as `cut` gives them, or one recording's samples x channels."""
        channels = self._channels_of(X)
        windows = checked_windows(X, channels, self.framing())
        require(len(windows), "there are no windows to fit on")
        require(
            y is None or len(y) == len(windows),
            f"y has {0 if y is None else len(y):,} entries for {len(windows):,} windows; "
            f"get windows and their targets from {type(self).__name__}.cut(samples, y), and fit on those",
        )
        return self.fit_windows(windows, np.arange(len(windows)), channels.names)

    @guarded
    def transform(self, X: Any) -> Any:
        """One row for each window. `X` is as for `fit`."""
        check_is_fitted(self)
        windows = checked_windows(X, self.front_end_.channels, self.framing())
        features = self.front_end_.transform(windows)
        asked = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        if asked == "pandas":  # left to itself, set_output would give the windows the index of the samples
            features = import_module("pandas").DataFrame(features)
        remember_front_end(features, self.front_end_)
        return features


@with_positional_parameters
class Windows(WindowTransformer):
    """Statistics of each window of samples, with names such as "ax power 2 to 4 Hz"."""

    length: int = parameter(128, "The samples in a window.", whole(2))
    hop: int | None = parameter(
        None, "The samples from one window to the next. By default half a window.", whole(1), NONE
    )
    rate: float | None = parameter(
        None,
        "Samples in a second. Without it, frequencies are in cycles for each window.",
        number("from 1e-9 to 1e12", lambda rate: 1e-9 <= rate <= 1e12),
        NONE,
    )
    statistics: str | Sequence[str] = parameter(
        "motion",
        '"motion" is "mean", "deviation", "minimum", "maximum", "step", "crossings", "correlation" and "power". '
        '"vibration" adds "rms", "crest" and "kurtosis". '
        "docs/signals.md lists those that no preset has.",
        instance("a name or a list of them", str, list, tuple),
    )
    bands: Sequence[float] | None = parameter(
        None,
        'The edges of the bands of "power". By default octaves.',
        NONE,
        instance("a list of edges", list, tuple, np.ndarray),
    )
    channels: Sequence[str] | None = parameter(None, _CHANNELS, *_NAMES)

    def _framing(self) -> Framing:
        return Framing(int(self.length), int(self.hop or self.length // 2), rate=self.rate and float(self.rate))

    def _step(self, variances: Array) -> Step:
        self.features_ = window_features(len(variances), int(self.length), self.statistics, self.rate, self.bands)
        floors = np.maximum(FLOOR * variances, TINY).clip(max=1e30).astype(np.float32)
        statistics, channels, firsts, lasts = np.array([feature[:4] for feature in self.features_]).T
        length, hop = int(self.length), self._framing().hop
        return WindowFeatures(length, floors, statistics, channels, firsts, lasts, needs_mirroring(length, hop))

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return [feature.name(channels) for feature in self.features_]


@with_positional_parameters
class Lags(WindowTransformer):
    """Each channel's latest value and those before it, with names such as "flow[t-3]"."""

    lags: int = parameter(16, "How many earlier samples. The first answer comes after one more than that.", whole(1))
    channels: Sequence[str] | None = parameter(None, _CHANNELS, *_NAMES)

    def _framing(self) -> Framing:
        return Framing(int(self.lags) + 1, hop=1, labelled_whole=False)

    def _step(self, variances: Array) -> Step:
        places = np.arange((self.lags + 1) * len(variances)).reshape(-1, len(variances))
        return LinearMap.picking(places.size, places[::-1].T.ravel())

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return [f"{name}[t-{lag}]" if lag else f"{name}[t]" for name in channels for lag in range(self.lags + 1)]
