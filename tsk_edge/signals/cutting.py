"""What windows and lags share: each cuts samples into rows of one length."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from tsk_edge import limits
from tsk_edge.data.folds import FOLDS, Scheme, Split
from tsk_edge.data.recordings import window_starts
from tsk_edge.data.tasks import CLASSIFICATION, REGRESSION, Task
from tsk_edge.errors import require
from tsk_edge.estimators.parameters import (
    check_parameters,
)
from tsk_edge.explain.quality import unanswered_text
from tsk_edge.guards import guarded
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd, Step
from tsk_edge.rulebase.front_end.framing import Framing, changes
from tsk_edge.rulebase.front_end.pace import gaps, longest_step
from tsk_edge.rulebase.rows import as_matrix, as_windows, check_raw_cells
from tsk_edge.rulebase.values import is_absent
from tsk_edge.signals.base import SampleTransformer, any_channels
from tsk_edge.signals.raw_rows import RawRows
from tsk_edge.times import as_seconds

_FEW_LABELS = 20


@dataclass(frozen=True)
class Cut:
    """What `cut` returns: the windows as `X` and their targets as `y`, ready for `fit`."""

    X: Array  # windows x samples x channels
    y: Any  # an array, a DataFrame of several targets, or zeros where there are none
    groups: Array | None
    starts: Array  # each window's first sample
    _scheme: Scheme
    _task: Task

    def folds(self, n_folds: int = FOLDS) -> list[Split]:
        """For `cv=`: whole groups, or else later periods or blocks. No sample is on both sides of a split."""
        return self._scheme.folds(np.asarray(self.y), self._task, np.random.default_rng(0), n_folds)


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


class WindowTransformer(SampleTransformer):
    @abstractmethod
    def _framing(self) -> Framing: ...

    @abstractmethod
    def _step(self, variances: Array) -> Step:
        """From each channel's usual variance within a window."""

    def framing(self) -> Framing:
        check_parameters(self)
        return self._framing()

    def _front_end(self, raw: RawRows) -> FrontEnd:
        framing, survey = self.framing(), raw.survey
        return FrontEnd(survey.channels, (self._step(survey.variances),), replace(framing, lively=survey.lively))

    def _channels_of(self, X: Any) -> Inputs:
        """Before they have ranges."""
        if self.channels is None and hasattr(X, "columns"):
            return any_channels(len(X.columns), list(X.columns))
        require(np.ndim(X) in (2, 3), "expected samples x channels, or windows x samples x channels")
        return any_channels(np.shape(X)[-1] if self.channels is None else len(self.channels), self.channels)

    def cut(self, samples: Any, y: Any = None, groups: Any = None, times: Any = None) -> Cut:
        """Cut a table of samples into windows to train on. A Pipeline cannot, as it would change the length of `y`.

        Parameters
        ----------
        samples : array or DataFrame, samples x channels
            In the order of time. A DataFrame's names become `channels`, unless those were given.
        y : array, optional
            Each sample's label or target value; a window gets that of its last sample. Whole numbers are labels if
            there are at most 20 different ones, or if they mostly last for a window. An anomaly detector needs none.
        groups : array, optional
            Each sample's subject or the like. With several columns, the first is held out and the others, such as
            a recording's number, only end windows.
        times : array, optional
            Each sample's time. No window spans a gap in them, nor a missing sample, two groups or two labels.
        """
        framing, channels = self.framing(), self._channels_of(samples)
        self.channels = None if channels.names is None else list(channels.names)
        X, given_y = as_matrix(samples, channels), y
        y = np.zeros(len(X), int) if y is None else _plain(y)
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

    @guarded
    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` is windows x samples x channels, as `cut` gives them, or one recording's samples x channels."""
        channels = self._channels_of(X)
        windows = as_windows(X, channels, self.framing())
        check_raw_cells(windows, channels)
        require(len(windows), "there are no windows to fit on")
        require(
            y is None or len(y) == len(windows),
            f"y has {0 if y is None else len(y):,} entries for {len(windows):,} windows; "
            f"get windows and their targets from {type(self).__name__}.cut(samples, y), and fit on those",
        )
        return self.fit_rows(RawRows.of(windows, channels.names))
