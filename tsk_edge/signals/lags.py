"""Lags: each channel's latest samples, as they are."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from tsk_edge.errors import require
from tsk_edge.estimators.parameters import parameter, whole, with_positional_parameters
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import Step
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.steps import LinearMap
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.signals.base import CHANNELS, any_channels
from tsk_edge.signals.cutting import Cut, WindowTransformer


@with_positional_parameters
class Lags(WindowTransformer):
    """Each channel's latest value and those before it, with names such as "flow[t-3]"."""

    lags: int = parameter(16, "How many earlier samples. The first answer comes after one more than that.", whole(1))
    channels: Sequence[str] | None = parameter(*CHANNELS)
    target_lags: int = parameter(0, "How many earlier values of the target to read too, for a NARX model.", whole(0))
    n_targets: int = parameter(
        1, "With target lags: how many of the last channels are targets. `cut` sets it.", whole(1)
    )

    def _framing(self) -> Framing:
        length, n_fed_back = int(max(self.lags, self.target_lags)) + 1, int(self.n_targets) if self.target_lags else 0
        return Framing(length, hop=1, labelled_whole=False, n_fed_back=n_fed_back)

    def _pairs(self, n_channels: int) -> list[tuple[int, int]]:
        """Each feature's channel and lag."""
        n_inputs = n_channels - self._framing().n_fed_back
        require(n_inputs >= 0, "n_targets is more than the number of channels")
        inputs = product(range(n_inputs), range(self.lags + 1))
        return [*inputs, *product(range(n_inputs, n_channels), range(1, self.target_lags + 1))]

    def _step(self, variances: Array) -> Step:
        places = np.arange(self._framing().length * len(variances)).reshape(-1, len(variances))
        channels, lags = np.array(self._pairs(len(variances))).T
        return LinearMap.picking(places.size, places[-1 - lags, channels])

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return [
            f"{channels[own]}[t-{lag}]" if lag else f"{channels[own]}[t]" for own, lag in self._pairs(len(channels))
        ]

    def cut(self, samples: Any, y: Any = None, groups: Any = None, times: Any = None) -> Cut:
        """As `Windows.cut`. With target lags, `y` is added to the samples as their last channels."""
        if not self.target_lags:
            return super().cut(samples, y, groups, times)
        require(y is not None, "target_lags needs y")
        targets = np.column_stack([np.asarray(y, float)])
        require(len(targets) == len(samples), "y needs one entry for each sample")
        self.n_targets, given = (
            targets.shape[1],
            getattr(samples, "columns", None) if self.channels is None else self.channels,
        )
        if given is None:
            return super().cut(np.column_stack([samples, targets]), y, groups, times)
        own = list(map(str, y.columns if hasattr(y, "columns") else [getattr(y, "name", None) or "y"]))
        require(len(own) == self.n_targets, "several targets need names, so give y as a DataFrame")
        others = [name for name in map(str, given) if name not in own]
        X = as_matrix(samples, any_channels(len(others), others)) if others else targets[:, :0]
        self.channels = others + own
        return super().cut(np.column_stack([X, targets]), y, groups, times)
