"""What the transformers share. Each fits one step of a front end, so it computes just what an export does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from typing_extensions import Self

from tsk_edge.errors import require
from tsk_edge.estimators.frames import remember_front_end
from tsk_edge.estimators.parameters import NONE, instance
from tsk_edge.guards import guarded
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.rows import as_signal_rows, check_raw_cells
from tsk_edge.signals.raw_rows import RawRows

# The default, the help and the allowed values of a parameter.
CHANNELS = (
    None,
    "The channels' names. Other columns of a DataFrame are then ignored.",
    NONE,
    instance("a list of names", list, tuple, np.ndarray),
)


class SignalTransformer(TransformerMixin, BaseEstimator, ABC):
    front_end_: FrontEnd

    @abstractmethod
    def _feature_names(self, channels: Sequence[str]) -> list[str]: ...

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names that rules show."""
        check_is_fitted(self)
        channels = self.front_end_.channels
        names = channels.column_names if input_features is None else list(map(str, input_features))
        require(len(names) == channels.n_columns, "input_features should have length equal to the number of columns")
        return np.array(self._feature_names(names), object)


def any_channels(n_channels: int, names: Sequence[str] | None) -> Inputs:
    names = None if names is None else tuple(map(str, names))
    require(names is None or len(names) == n_channels, f"channels must name each of the {n_channels} channels")
    return Inputs(n_channels, np.zeros(n_channels), np.ones(n_channels), names)


class SampleTransformer(SignalTransformer):
    """Of windows, lags or clips."""

    channels: Sequence[str] | None

    @abstractmethod
    def _front_end(self, raw: RawRows) -> FrontEnd: ...

    def fit_rows(self, raw: RawRows) -> Self:
        self.front_end_ = self._front_end(raw)
        self.n_features_in_ = self.front_end_.channels.n_columns
        return self

    @guarded
    def transform(self, X: Any) -> Any:
        """One row for each window or clip. `X` is as for `fit`."""
        check_is_fitted(self)
        rows = as_signal_rows(X, self.front_end_)
        check_raw_cells(rows, self.front_end_.channels)
        features = self.front_end_.transform(rows)
        asked = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        if asked == "pandas":  # left to itself, set_output would give the rows the index of the samples
            features = import_module("pandas").DataFrame(features)
        remember_front_end(features, self.front_end_)
        return features
