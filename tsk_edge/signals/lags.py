"""Lags: each channel's latest samples, as they are."""

from collections.abc import Sequence

import numpy as np

from tsk_edge.estimators.parameters import parameter, whole, with_positional_parameters
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import Step
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.steps import LinearMap
from tsk_edge.signals.base import CHANNELS
from tsk_edge.signals.cutting import WindowTransformer


@with_positional_parameters
class Lags(WindowTransformer):
    """Each channel's latest value and those before it, with names such as "flow[t-3]"."""

    lags: int = parameter(16, "How many earlier samples. The first answer comes after one more than that.", whole(1))
    channels: Sequence[str] | None = parameter(*CHANNELS)

    def _framing(self) -> Framing:
        return Framing(int(self.lags) + 1, hop=1, labelled_whole=False)

    def _step(self, variances: Array) -> Step:
        places = np.arange((self.lags + 1) * len(variances)).reshape(-1, len(variances))
        return LinearMap.picking(places.size, places[::-1].T.ravel())

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return [f"{name}[t-{lag}]" if lag else f"{name}[t]" for name in channels for lag in range(self.lags + 1)]
