"""Which features a window gets, and what they are called."""

from collections.abc import Sequence
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import quote, require, suggest
from tsk_edge.formulas.statistics import DEFINITIONS
from tsk_edge.rulebase.front_end.windows import STATISTICS, segment_length

_MOTION = ("mean", "deviation", "minimum", "maximum", "step", "crossings", "correlation", "power")
PRESETS = {"motion": _MOTION, "vibration": (*_MOTION, "rms", "crest", "kurtosis")}


class Feature(NamedTuple):
    """The first four are as in `WindowFeatures`."""

    statistic: int
    channel: int
    first: int
    last: int
    wording: str

    def name(self, channels: Sequence[str]) -> str:
        other = f" {channels[self.first]}" if STATISTICS[self.statistic] == "correlation" else ""
        return f"{channels[self.channel]} {self.wording}{other}"


def _statistics(asked: str | Sequence[str]) -> list[str]:
    chosen = set()
    for word in map(str, [asked] if isinstance(asked, str) else asked):
        known = [*PRESETS, *STATISTICS]
        require(word in known, f"there is no statistic {quote(word)}; {suggest(word, known)}")
        chosen |= set(PRESETS.get(word, [word]))
    return [statistic for statistic in STATISTICS if statistic in chosen]


def _octaves(lowest: float, highest: float) -> list[float]:
    """Edges at the powers of two, such as 2, 4 and 8 Hz."""
    inner = 2.0 ** np.arange(np.floor(np.log2(lowest)) + 1, np.ceil(np.log2(highest)))
    return [0.0, *inner.tolist(), highest]


def _bands(length: int, rate: float | None, edges: Sequence[float] | None) -> list[tuple[int, int, str]]:
    """Each one's first and last bin, and its name. A band holds its lower edge, and the last its upper one too."""
    segment, unit = segment_length(length), "Hz" if rate else "cycles"
    rate = rate or length  # without one, frequencies count cycles in a window
    frequencies = np.arange(segment // 2 + 1) * rate / segment
    edges = _octaves(frequencies[1], rate / 2) if edges is None else list(edges)
    require(
        len(edges) > 1 and edges[0] >= 0 and (np.diff(edges) > 0).all(), "bands must be rising edges, such as 1, 2, 4"
    )
    bands = []
    for low, high in pairwise(edges):
        below = frequencies <= high if high == edges[-1] else frequencies < high
        bins = np.flatnonzero((frequencies > 0) & (frequencies >= low) & below)
        name = f"{low:g} to {high:g} {unit}"
        require(
            len(bins),
            f"the band {name} is empty: frequencies are {frequencies[1]:g} apart, up to {frequencies[-1]:g}"
            + (f"; a longer window is averaged over segments of {segment} samples" if length > segment else ""),
        )
        bands.append((int(bins[0]), int(bins[-1]), name))
    return bands


def window_features(
    n_channels: int, length: int, statistics: str | Sequence[str], rate: float | None, bands: Sequence[float] | None
) -> list[Feature]:
    features, channels = [], range(n_channels)
    for name in _statistics(statistics):
        statistic, wording = STATISTICS.index(name), DEFINITIONS[name].wording
        if name == "correlation":
            limits.enforce(n_channels * (n_channels - 1) / 2, limits.FEATURES, "correlations between channels")
            features += [Feature(statistic, *pair, 0, wording) for pair in combinations(channels, 2)]
        elif name == "power":
            each = product(channels, _bands(length, rate, bands))
            features += [
                Feature(statistic, channel, first, last, f"{wording} {band}") for channel, (first, last, band) in each
            ]
        else:
            features += [Feature(statistic, channel, 0, 0, wording) for channel in channels]
    require(features, "these statistics give no feature")
    return features
