"""Windows: one row of statistics for each run of samples."""

from collections.abc import Sequence

import numpy as np

from tsk_edge.estimators.parameters import NONE, instance, number, parameter, whole, with_positional_parameters
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import Step
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.spectrum import needs_mirroring
from tsk_edge.signals.bands import Bands
from tsk_edge.signals.base import CHANNELS
from tsk_edge.signals.cutting import WindowTransformer
from tsk_edge.signals.features import Recipe, slice_step, window_step

_LONGEST_SEGMENT = 4096  # a transform's buffer must fit a microcontroller's RAM
# The help and the allowed values of the parameters that clips have too.
RATE = (
    "Samples in a second. Without it, frequencies are in cycles for each window or frame.",
    number("from 1e-9 to 1e12", lambda rate: 1e-9 <= rate <= 1e12),
    NONE,
)
STATISTICS = (
    'A preset ("motion", "vibration", "sound" or "gesture"), a statistic, or a list of them. '
    "docs/signals.md describes each.",
    instance("a name or a list of them", str, list, tuple),
)
BANDS = (
    'Those of "power": "octaves", "even", "mixed", a number of even ones, or their edges. '
    "A number counts the mel bands too. By default the preset's, or else octaves.",
    NONE,
    whole(1),
    instance('"octaves", "even", "mixed" or a list of edges', str, list, tuple, np.ndarray),
)
SLICES = "Into how many parts to cut, so that order in time counts. By default the preset's, or else 1.", whole(1), NONE


@with_positional_parameters
class Windows(WindowTransformer):
    """Statistics of each window of samples, with names such as "ax power 2 to 4 Hz"."""

    length: int = parameter(128, "The samples in a window.", whole(2))
    hop: int | None = parameter(
        None, "The samples from one window to the next. By default half a window.", whole(1), NONE
    )
    rate: float | None = parameter(None, *RATE)
    statistics: str | Sequence[str] = parameter("motion", *STATISTICS)
    bands: Bands | None = parameter(None, *BANDS)
    channels: Sequence[str] | None = parameter(*CHANNELS)
    slices: int | None = parameter(None, *SLICES)
    segment: int | None = parameter(
        None,
        "The samples in one transform. By default the whole window, up to 4,096; a shorter one saves RAM.",
        whole(2),
        NONE,
    )

    def _framing(self) -> Framing:
        return Framing(int(self.length), int(self.hop or self.length // 2), rate=self.rate and float(self.rate))

    def _step(self, variances: Array) -> Step:
        recipe, length = Recipe.of(self.statistics, self.bands, self.slices, self.rate), int(self.length)
        segment = min(length, int(self.segment or _LONGEST_SEGMENT))
        if recipe.n_slices > 1:
            self._built = slice_step(recipe, variances, length, length)
        else:
            is_mirrored = needs_mirroring(length, self._framing().hop, segment)
            self._built = window_step(recipe, variances, length, segment, is_mirrored)
        return self._built.step

    def _feature_names(self, channels: Sequence[str]) -> list[str]:
        return self._built.names(channels)
