"""The steps of a Pipeline that mix columns or samples, and all before them, as a front end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectorMixin
from sklearn.preprocessing import Normalizer

from tsk_edge.errors import TskEdgeError, require, without_warnings
from tsk_edge.importers.steps import SCALERS, Folding, Steps, Trace
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.front_end import FrontEnd, Step
from tsk_edge.rulebase.front_end.steps import LinearMap, RowScale
from tsk_edge.runtimes.probes import signal_rows
from tsk_edge.signals import SNV
from tsk_edge.signals.base import SignalTransformer
from tsk_edge.signals.spectra import filter_step, filtered_names

_CHEMOTOOLS = ("StandardNormalVariate", "SavitzkyGolay", "SavitzkyGolayFilter")
_DEVIATIONS = 3  # either side of a column's mean, where a step knows only those


def _is_from_chemotools(step: Any) -> bool:
    return type(step).__module__.startswith("chemotools.") and type(step).__name__ in _CHEMOTOOLS


def split_steps(steps: Steps) -> tuple[Steps, Steps]:
    """Those for the front end, and those that fold into the scaling."""
    mixes = [
        isinstance(s, SignalTransformer) or type(s) in (Normalizer, PCA) or _is_from_chemotools(s) for _, s in steps
    ]
    end = max((place + 1 for place, does_mix in enumerate(mixes) if does_mix), default=0)
    return steps[:end], steps[end:]


def _pca(step: PCA, n_inputs: int) -> LinearMap:
    kernels = step.components_.astype(np.float64)
    if step.whiten:
        kernels = kernels / np.sqrt(step.explained_variance_).clip(min=np.finfo(np.float64).eps)[:, None]
    return LinearMap(n_inputs, kernels, np.zeros(len(kernels), int), np.arange(len(kernels)), step.mean_)


def _scaling(name: str, step: Any, n_inputs: int) -> LinearMap:
    trace = Folding().follow([(name, step)], Trace.of_raw(np.arange(n_inputs)))
    return LinearMap.of(n_inputs, 1 / trace.unit[:, None], trace.columns, trace.origin)


def _converted(name: str, step: Any, names: Sequence[str]) -> tuple[Step, Sequence[str]]:
    """The step, and the names of its outputs."""
    n_inputs = len(names)
    if isinstance(step, SignalTransformer):
        return step.front_end_.steps[-1], step.get_feature_names_out(names).tolist()
    if type(step) is PCA:
        return _pca(step, n_inputs), [f"PC{place + 1}" for place in range(step.n_components_)]
    if type(step) is Normalizer:
        return RowScale(n_inputs, step.norm), [f"normalized({column})" for column in names]
    if _is_from_chemotools(step) and type(step).__name__ == "StandardNormalVariate":
        return RowScale(n_inputs, "snv"), SNV()._feature_names(names)
    if _is_from_chemotools(step):
        width = getattr(step, "window_length_", None) or step.window_size
        with without_warnings():
            return filter_step(step.transform, n_inputs, min(width, n_inputs)), filtered_names(
                names, getattr(step, "deriv_", 0)
            )
    if isinstance(step, SelectorMixin):
        kept = step.get_support(indices=True)
        return LinearMap.picking(n_inputs, kept), [names[column] for column in kept]
    if type(step) in SCALERS and not getattr(step, "clip", False):
        return _scaling(name, step, n_inputs), names
    raise TskEdgeError(
        f"step {name!r} ({type(step).__name__}) cannot be exported before a step that mixes columns, such as PCA; "
        "only column selectors, and scalers that do not clip, can"
    )


def _channels(first: Any) -> Inputs:
    """With their ranges, where the first step has kept any trace of those."""
    n, names = int(first.n_features_in_), getattr(first, "feature_names_in_", None)
    names = None if names is None else tuple(map(str, names))
    if hasattr(first, "data_min_"):
        return Inputs.fit(np.array([first.data_min_, first.data_max_]), names)
    variances = first.get_covariance().diagonal() if type(first) is PCA and n <= 2000 else getattr(first, "var_", None)
    if variances is None:
        return Inputs(n, np.zeros(n), np.ones(n), names, ranges_known=False)
    return Inputs.fit(first.mean_ + _DEVIATIONS * np.outer([-1, 1], np.sqrt(variances)), names)


def _check(steps: Steps, front_end: FrontEnd, ends: list[int]) -> None:
    """`ends` say how many of the front end's steps stand for the Pipeline's, up to each."""
    X = signal_rows(front_end, 8, np.random.RandomState(0))
    theirs = X.copy()
    for end, (name, step) in zip(ends, steps, strict=True):
        with without_warnings():  # the probes have no column names
            theirs = np.asarray(step.transform(theirs))
        ours = replace(front_end, steps=front_end.steps[:end]).transform(X)
        is_same = np.allclose(ours, theirs, rtol=1e-4, atol=1e-5 * np.abs(theirs).max())
        require(is_same, f"step {name!r} ({type(step).__name__}) has an option that an export cannot repeat")


def with_front_end(rule_base: RuleBase, steps: Steps) -> RuleBase:
    require(rule_base.front_end is None, "the final estimator has steps folded into it already; fit the Pipeline first")
    for place, (name, step) in enumerate(steps):
        require(hasattr(step, "n_features_in_"), f"step {name!r} is not fitted")
        cuts = isinstance(step, SignalTransformer) and step.front_end_.framing is not None
        require(place == 0 or not cuts, f"step {name!r} cuts windows, so it must be the Pipeline's first")
    first = steps[0][1]
    own = first.front_end_ if isinstance(first, SignalTransformer) else None
    channels = _channels(first) if own is None else own.channels
    names: Sequence[str] = channels.column_names
    converted: list[Step] = []
    ends = []
    for name, step in steps:
        one, names = _converted(name, step, names)
        converted += step.front_end_.steps if isinstance(step, SignalTransformer) else [one]
        ends.append(len(converted))
    front_end = FrontEnd(channels, tuple(converted), None if own is None else own.framing)
    _check(steps, front_end, ends)
    # A front end leaves no holes to fill.
    inputs = replace(rule_base.inputs, names=tuple(names), fill=None, unfilled=None, blank_weights=None)
    require(
        not (inputs.markers or inputs.categories), "marks for missing values and categories cannot follow a front end"
    )
    return replace(rule_base, inputs=inputs, front_end=front_end)
