"""Scatter correction, smoothing and derivatives. Each row is one spectrum."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import savgol_filter
from sklearn.utils.validation import check_is_fitted, validate_data
from typing_extensions import Self

from tsk_edge import limits
from tsk_edge.errors import quote, require
from tsk_edge.estimators.parameters import check_parameters, parameter, whole, with_positional_parameters
from tsk_edge.guards import guarded
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd, Step
from tsk_edge.rulebase.front_end.steps import LinearMap, RowScale
from tsk_edge.signals.base import SignalTransformer

NUMBER_IN_A_NAME = re.compile(r"(?:(?<![^\W_])-)?\d+(?:[.,]\d+)?")
_GAP = 2.5  # times the steps around it


def filter_step(apply: Callable[[Array], Array], n_inputs: int, width: int) -> LinearMap:
    """What a filter does, as its answers to combs of ones show. Each output's run holds one tooth of each comb."""
    limits.enforce(n_inputs * width, limits.MODEL_NUMBERS, "parameters")
    places = np.arange(n_inputs)
    answers = np.asarray(apply((places % width == np.arange(width)[:, None]).astype(np.float64)))
    starts = np.clip(places - width // 2, 0, n_inputs - width)
    return LinearMap.of(n_inputs, answers[(starts[:, None] + np.arange(width)) % width, places[:, None]], starts)


def wavelengths_of(names: Sequence[str]) -> Array | None:
    """Where names differ only in one number, as nm900 and nm902 do."""
    if len({NUMBER_IN_A_NAME.sub("0", name) for name in names}) > 1:
        return None
    numbers = np.array([[float(text.replace(",", ".")) for text in NUMBER_IN_A_NAME.findall(name)] for name in names])
    varying = [values for values in numbers.T if np.ptp(values)]
    return varying[0] if len(varying) == 1 and len(np.unique(varying[0])) == len(names) else None


def _is_in_order(wavelengths: Array) -> bool:
    return bool(np.abs(np.sign(np.diff(wavelengths)).sum()) == len(wavelengths) - 1)


def _stretches(wavelengths: Array) -> list[Array]:
    """The places between gaps. Steps may change slowly, as they do between nanometres and wavenumbers."""
    steps = np.abs(np.diff(wavelengths))
    is_gap = steps > _GAP * median_filter(steps, size=7, mode="mirror")
    return np.split(np.arange(len(wavelengths)), np.flatnonzero(is_gap) + 1)


def filtered_names(names: Sequence[str], derivative: int) -> list[str]:
    return [f"d{derivative}({name})" if derivative else f"smooth({name})" for name in names]


class SpectralTransformer(SignalTransformer):
    @abstractmethod
    def _steps(self, channels: Inputs) -> tuple[Step, ...]: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the columns' names and ranges. Nothing else is learnt from `X`."""
        X = validate_data(self, X, dtype=np.float64, ensure_min_features=2)
        names = tuple(map(str, self.feature_names_in_)) if hasattr(self, "feature_names_in_") else None
        return self.fit_named(X, names)

    def fit_named(self, X: Array, names: tuple[str, ...] | None) -> Self:
        check_parameters(self)
        channels = Inputs.fit(X, names)
        self.front_end_, self.n_features_in_ = FrontEnd(channels, self._steps(channels)), X.shape[1]
        return self

    @guarded
    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.front_end_.transform(validate_data(self, X, reset=False, dtype=np.float64))


class SNV(SpectralTransformer):
    """Standard normal variate: each spectrum less its own mean, over its own deviation. It undoes scatter."""

    def _steps(self, channels: Inputs) -> tuple[Step, ...]:
        return (RowScale(channels.n_columns, "snv"),)

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return [f"snv({name})" for name in channels]


@with_positional_parameters
class SavitzkyGolay(SpectralTransformer):
    """Smooths each spectrum, or takes its derivative, as `scipy.signal.savgol_filter` does.

    Columns that are named by their wavelengths are put in order, and each stretch between gaps is filtered alone.
    """

    window_length: int = parameter(
        11, "How many neighbouring columns each polynomial is fitted to. It is odd.", whole(1, 999)
    )
    polyorder: int = parameter(2, "The polynomials' degree.", whole(0, 10))
    deriv: int = parameter(
        0, "Which derivative, for each step from one column to the next. 0 only smooths.", whole(0, 10)
    )

    def _filter(self, stretches: list[Array], n_inputs: int) -> LinearMap:
        """A kernel reaches only into its own stretch, and is padded with zeros where that is narrower."""
        width = int(self.window_length)
        kernels, starts = np.zeros((n_inputs, width)), np.zeros(n_inputs, int)
        for places in stretches:
            own_width = min(width, len(places) - 1 + len(places) % 2)
            smooth = partial(savgol_filter, window_length=own_width, polyorder=self.polyorder, deriv=self.deriv)
            own = filter_step(smooth, len(places), own_width)
            starts[places] = np.minimum(places[0] + own.starts, n_inputs - width)
            within = (places[0] + own.starts - starts[places])[:, None] + np.arange(own_width)
            kernels[places[:, None], within] = own.kernels[own.choices]
        return LinearMap.of(n_inputs, kernels, starts)

    def _steps(self, channels: Inputs) -> tuple[Step, ...]:
        width, n_inputs, wavelengths = (
            int(self.window_length),
            channels.n_columns,
            wavelengths_of(channels.column_names),
        )
        require(width % 2 and width <= n_inputs, f"window_length must be odd, and at most the {n_inputs} columns")
        require(self.deriv <= self.polyorder < width, "polyorder must be at least deriv, and less than window_length")
        self.order_ = np.arange(n_inputs)
        if wavelengths is None:
            return (self._filter([self.order_], n_inputs),)
        self.order_ = self.order_ if _is_in_order(wavelengths) else np.argsort(wavelengths)
        stretches = _stretches(wavelengths[self.order_])
        for places in stretches:
            require(
                len(places) - 1 + len(places) % 2 > self.polyorder,
                f"column {quote(channels.column_names[self.order_[places[0]]])} lies between gaps in the wavelengths, "
                "with too few neighbours to filter; drop it",
            )
        sorting = () if _is_in_order(wavelengths) else (LinearMap.picking(n_inputs, self.order_),)
        return (*sorting, self._filter(stretches, n_inputs))

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return filtered_names([channels[place] for place in self.order_.tolist()], self.deriv)
