"""Scatter correction, smoothing and derivatives. Each row is one spectrum."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.signal import savgol_filter
from sklearn.utils.validation import check_is_fitted, validate_data
from typing_extensions import Self

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.estimators import allowed
from tsk_edge.estimators.parameters import check_parameters
from tsk_edge.guards import guarded
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd, Step
from tsk_edge.rulebase.front_end.steps import LinearMap, RowScale
from tsk_edge.signals.base import SignalTransformer


def filter_step(apply: Callable[[Array], Array], n_inputs: int, width: int) -> LinearMap:
    """What a filter does, as its answers to combs of ones show. Each output's run holds one tooth of each comb."""
    limits.enforce(n_inputs * width, limits.MODEL_NUMBERS, "parameters")
    places = np.arange(n_inputs)
    answers = np.asarray(apply((places % width == np.arange(width)[:, None]).astype(np.float64)))
    starts = np.clip(places - width // 2, 0, n_inputs - width)
    return LinearMap.of(n_inputs, answers[(starts[:, None] + np.arange(width)) % width, places[:, None]], starts)


def filtered_names(names: Sequence[str], derivative: int) -> list[str]:
    return [f"d{derivative}({name})" if derivative else f"smooth({name})" for name in names]


class SpectralTransformer(SignalTransformer):
    @abstractmethod
    def _step(self, n_inputs: int) -> Step: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the columns' names and ranges. Nothing else is learnt from `X`."""
        check_parameters(type(self), self.get_params())
        X = validate_data(self, X, dtype=np.float64, ensure_min_features=2)
        names = tuple(map(str, self.feature_names_in_)) if hasattr(self, "feature_names_in_") else None
        self.front_end_ = FrontEnd(Inputs.fit(X, names), (self._step(X.shape[1]),))
        return self

    @guarded
    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.front_end_.transform(validate_data(self, X, reset=False, dtype=np.float64))


class SNV(SpectralTransformer):
    """Standard normal variate: each spectrum less its own mean, over its own deviation. It undoes scatter."""

    def _step(self, n_inputs: int) -> Step:
        return RowScale(n_inputs, "snv")

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return [f"snv({name})" for name in channels]


class SavitzkyGolay(SpectralTransformer):
    """Smooths each spectrum, or takes its derivative, as `scipy.signal.savgol_filter` does.

    Parameters
    ----------
    window_length : int, default=11
        How many neighbouring columns each polynomial is fitted to. It is odd.
    polyorder : int, default=2
        The polynomials' degree.
    deriv : int, default=0
        Which derivative, for each step from one column to the next. 0 only smooths.
    """

    _allowed: ClassVar[allowed.Table] = {
        "window_length": [allowed.whole(1, 999)],
        "polyorder": [allowed.whole(0, 10)],
        "deriv": [allowed.whole(0, 10)],
    }

    def __init__(self, window_length: int = 11, polyorder: int = 2, deriv: int = 0) -> None:
        self.window_length, self.polyorder, self.deriv = window_length, polyorder, deriv

    def _step(self, n_inputs: int) -> Step:
        width = int(self.window_length)
        require(width % 2 and width <= n_inputs, f"window_length must be odd, and at most the {n_inputs} columns")
        require(self.deriv <= self.polyorder < width, "polyorder must be at least deriv, and less than window_length")
        return filter_step(
            partial(savgol_filter, window_length=width, polyorder=self.polyorder, deriv=self.deriv), n_inputs, width
        )

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return filtered_names(channels, self.deriv)
