"""Folds a scikit-learn Pipeline's steps into its final estimator's input transform."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from tsk_edge.errors import TskEdgeError, quote, require, without_warnings
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.rulebase import Classes, Inputs
from tsk_edge.rulebase.arrays import Array, float32_resolves
from tsk_edge.rulebase.outputs import Threshold
from tsk_edge.runtimes.parity import self_test_rows

_THRESHOLD_CLASSIFIERS = FixedThresholdClassifier, TunedThresholdClassifierCV
_UNBOUNDED = np.finfo(np.float64).max


@dataclass
class _Trace:
    """The columns at some point of the pipeline: each is (raw value, clipped and filled, - origin) / unit."""

    columns: Array
    origin: Array
    unit: Array
    clip_low: Array
    clip_high: Array
    fill: Array  # NaN until an imputer has run

    def to_raw(self, values: Array | float) -> Array:
        return self.origin + values * self.unit

    def rescale(self, centre: Array | float | None, scale: Array | float | None) -> None:
        # A scaler that saw no value in a column has NaN for it; an imputer then makes it constant.
        self.origin = self.to_raw(np.nan_to_num(0.0 if centre is None else centre))
        self.unit = self.unit * np.nan_to_num(1.0 if scale is None else scale, nan=1.0)

    def clip(self, low: float, high: float) -> None:
        bounds = self.to_raw(low), self.to_raw(high)
        self.clip_low, self.clip_high, self.fill = (
            np.clip(v, *bounds) for v in (self.clip_low, self.clip_high, self.fill)
        )

    def select(self, kept: Array) -> None:
        for name, values in vars(self).items():
            setattr(self, name, values[kept])


def _steps(model: Any) -> list[tuple[str, Any]]:
    if isinstance(model, FrozenEstimator):
        return _steps(model.estimator)
    if hasattr(model, "best_estimator_"):
        return _steps(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [("", model)]
    used = [(name, step) for name, step in model.steps if step is not None and step != "passthrough"]
    return [(inner or name, leaf) for name, step in used for inner, leaf in _steps(step)]


def _impute(trace: _Trace, step: SimpleImputer, label: str, untouched: bool) -> tuple[float, ...]:
    """Returns the number that marks missing values, if one does."""
    require(not step.add_indicator, f"{label} has add_indicator=True, which cannot be folded into the model")
    marker = step.missing_values
    marks = isinstance(marker, int | float | np.number) and not np.isnan(marker)
    require(
        untouched or not marks,
        f"{label} has missing_values={marker}, so it must come before scalers and other imputers",
    )
    statistics = step.statistics_.astype(np.float64)
    trace.fill = np.where(np.isnan(trace.fill), trace.to_raw(statistics), trace.fill)
    trace.select(~np.isnan(statistics))  # it drops the columns that it saw no value in
    return (float(marker),) if marks else ()


def _fold(steps: list[tuple[str, Any]], own: Inputs) -> Inputs:
    for name, step in steps:
        foldable = type(step) in (MinMaxScaler, MaxAbsScaler, StandardScaler, RobustScaler, SimpleImputer)
        require(
            foldable or isinstance(step, SelectorMixin),
            f"step {name!r} ({type(step).__name__}) cannot be folded into the model; only MinMaxScaler, "
            "StandardScaler, RobustScaler, MaxAbsScaler, SimpleImputer and column selectors can",
        )
        require(hasattr(step, "n_features_in_"), f"step {name!r} is not fitted")
    plain = own.columns is None and own.fill is None and own.clip_low is None and not own.markers
    require(plain, "the final estimator has steps folded into it already; fit the Pipeline first")
    first = steps[0][1]
    n = int(first.n_features_in_)
    trace = _Trace(np.arange(n), *(np.full(n, start) for start in (0.0, 1.0, -_UNBOUNDED, _UNBOUNDED, np.nan)))
    markers: tuple[float, ...] = ()
    untouched = True
    for name, step in steps:
        if isinstance(step, SelectorMixin):
            trace.select(step.get_support())
            continue
        if isinstance(step, SimpleImputer):
            markers += _impute(trace, step, f"step {name!r}", untouched)
        elif isinstance(step, MinMaxScaler):
            trace.rescale(-step.min_ / step.scale_, 1 / step.scale_)
        elif isinstance(step, StandardScaler):
            trace.rescale(step.mean_ if step.with_mean else None, step.scale_)
        else:
            trace.rescale(getattr(step, "center_", None), step.scale_)
        if getattr(step, "clip", False):
            trace.clip(*getattr(step, "feature_range", (-1, 1)))
        untouched = False
    require(len(trace.columns) == own.n_columns, "the Pipeline's steps and its estimator differ in their columns")
    names, clips = getattr(first, "feature_names_in_", None), (trace.clip_low > -_UNBOUNDED).any()
    return Inputs(
        n,
        trace.to_raw(own.low),
        trace.to_raw(own.high),
        names=None if names is None else tuple(map(str, names)),
        columns=None if len(trace.columns) == n else trace.columns,
        markers=markers,
        clip_low=trace.clip_low if clips else None,
        clip_high=trace.clip_high if clips else None,
        fill=None if np.isnan(trace.fill).any() else trace.fill,
        reach=own.reach,
    )


def _check_fold(steps: list[Any], estimator: TSKEstimator, inputs: Inputs) -> None:
    """Refuse a Pipeline whose own rounding shapes its answers, as no export can repeat that."""

    def column(feature: Any) -> str:
        return quote(inputs.column_names[inputs.sources[feature]])

    computes = not all(isinstance(step, SelectorMixin) for step in steps)
    trained_on_float32 = getattr(estimator, "training_dtype_", None) == np.float32  # a loaded estimator has none
    if computes and trained_on_float32 and not inputs.fits_float32:
        raise TskEdgeError(
            f"the Pipeline computed in float32, whose rounding is large beside the range of column "
            f"{column(float32_resolves(inputs.low, inputs.high).argmin())}; fit it on float64 data, or drop that column"
        )
    own, X = estimator.rule_base_.inputs, self_test_rows(inputs)
    with without_warnings():  # the probes have no column names
        transformed = reduce(lambda rows, step: np.asarray(step.transform(rows)), steps, X.copy())
    noise = (own.scale > 0) & (inputs.high - inputs.low <= 1e-12 * np.abs(inputs.high))
    wrong = noise | ~(np.abs(own.transform(transformed) - inputs.transform(X)) < 1e-3).all(axis=0)
    require(
        not wrong.any(),
        f"the Pipeline's steps cannot be repeated exactly on column {column(wrong.argmax())}; "
        "if it is constant but for rounding, drop it",
    )


def _threshold_of(wrapper: Any, labels: Array) -> Threshold:
    """Our classifiers have no decision_function, so the wrapper's threshold is a probability."""
    if isinstance(wrapper, TunedThresholdClassifierCV):
        probability, positive = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        probability, positive = 0.5 if wrapper.threshold == "auto" else wrapper.threshold, wrapper.pos_label
    require(len(labels) == 2, f"{type(wrapper).__name__} is for two classes")
    require(positive is None or positive in labels.tolist(), f"pos_label, {quote(positive)}, is not one of the classes")
    return Threshold(1 if positive is None else labels.tolist().index(positive), float(probability))


def fold_pipeline(model: Any) -> TSKEstimator:
    """One estimator that answers as `model` does on raw input."""
    *steps, (_, estimator) = _steps(model)
    wrapper = estimator if isinstance(estimator, _THRESHOLD_CLASSIFIERS) else None
    if wrapper is not None:
        is_fitted = isinstance(wrapper, FixedThresholdClassifier) or hasattr(wrapper, "best_threshold_")
        require(is_fitted, f"this {type(wrapper).__name__} is not fitted; call fit first")
        *inner_steps, (_, estimator) = _steps(getattr(wrapper, "estimator_", wrapper.estimator))
        steps += inner_steps
    if not isinstance(estimator, TSKEstimator):
        raise TskEdgeError(
            "expected a tsk-edge estimator, or a Pipeline, refitted search or threshold classifier of one; "
            f"got {type(estimator).__name__}"
        )
    require(hasattr(estimator, "rule_base_"), f"this {type(estimator).__name__} is not fitted; call fit first")
    rule_base = estimator.rule_base_
    if steps:
        rule_base = replace(rule_base, inputs=_fold(steps, rule_base.inputs))
        _check_fold([step for _, step in steps], estimator, rule_base.inputs)
    if wrapper is not None and isinstance(rule_base.outputs, Classes):
        outputs = replace(rule_base.outputs, threshold=_threshold_of(wrapper, rule_base.outputs.labels))
        rule_base = replace(rule_base, outputs=outputs, card=replace(rule_base.card, validation=None, quality=None))
    return estimator.with_rule_base(rule_base)
