"""Where a spectrum is cut into bands, and what they are called."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tsk_edge.errors import quote, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.spectrum import mel_corners

Bands = str | int | Sequence[float]  # one of NAMED_BANDS, a number of bands, or their edges
NAMED_BANDS = "octaves", "even", "mixed"
_MIXED_BANDS, _MIXED_BINS = 16, 8  # about the most even ones among mixed bands, and the fewest bins in each
_EVEN_BANDS, _ENVELOPE_BANDS, _MEL_BANDS = 48, 12, 16
_LEAST_BINS = 2  # in an even band. Hann's taper spreads a tone over as many
_ROUND_WIDTHS = np.array([1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])


class Band(NamedTuple):
    first: int  # these two are as in `WindowFeatures`
    last: int
    name: str


def span_text(low: float, high: float, unit: str) -> str:
    """Such as "3.0 to 3.4 kHz". Edges that are no round numbers stay in Hz."""
    if unit == "Hz" and high >= 1000 and low % 10 == high % 10 == 0:
        decimals = 1 if low % 100 == high % 100 == 0 else 2
        return f"{low / 1000:.{decimals}f} to {high / 1000:.{decimals}f} kHz"
    return f"{low:g} to {high:g} {unit}"


def _octaves(lowest: float, highest: float) -> list[float]:
    """Edges at the powers of two, such as 2, 4 and 8 Hz."""
    inner = 2.0 ** np.arange(np.floor(np.log2(lowest)) + 1, np.ceil(np.log2(highest)))
    return [0.0, *inner.tolist(), highest]


def _even(lowest: float, highest: float, n_bands: int) -> list[float]:
    """About so many, of a round width."""
    wanted = max(highest / n_bands, _LEAST_BINS * lowest)
    widths = _ROUND_WIDTHS * 10 ** np.floor(np.log10(wanted))
    width = widths[np.abs(np.log(widths / wanted)).argmin()]
    return [*(width * np.arange(max(1, round(highest / width)))).tolist(), highest]


def _mixed(lowest: float, highest: float) -> list[float]:
    """Octaves for the slow turning of a machine, and then even bands for its resonances."""
    width = 2.0 ** round(math.log2(max(highest / _MIXED_BANDS, _MIXED_BINS * lowest)))
    if highest < 2 * width:
        return _octaves(lowest, highest)
    return [*_octaves(lowest, width)[:-1], *(width * np.arange(1, round(highest / width))).tolist(), highest]


def _edges(bands: Bands, lowest: float, highest: float) -> list[float]:
    if isinstance(bands, str):
        require(bands in NAMED_BANDS, f"bands must be octaves, even, mixed, a number or edges, not {quote(bands)}")
        if bands == "even":
            return _even(lowest, highest, _EVEN_BANDS)
        return _octaves(lowest, highest) if bands == "octaves" else _mixed(lowest, highest)
    if isinstance(bands, int | np.integer):
        require(bands <= highest / lowest, f"there are too few frequencies for {bands:,} bands; give a longer window")
        return np.linspace(0, highest, int(bands) + 1).tolist()
    edges = list(bands)
    require(
        len(edges) > 1 and edges[0] >= 0 and (np.diff(edges) > 0).all(), "bands must be rising edges, such as 1, 2, 4"
    )
    return edges


def _between(edges: list[float], frequencies: Array, unit: str) -> list[Band]:
    """A band holds its lower edge, and the last its upper one too."""
    bands = []
    for low, high in pairwise(edges):
        below = frequencies <= high if high == edges[-1] else frequencies < high
        bins, name = np.flatnonzero((frequencies > 0) & (frequencies >= low) & below), span_text(low, high, unit)
        require(
            len(bins),
            f"the band {name} is empty: frequencies are {frequencies[1]:g} apart, up to {frequencies[-1]:g}",
        )
        bands.append(Band(int(bins[0]), int(bins[-1]), name))
    return bands


def power_bands(bands: Bands, frequencies: Array, highest: float, unit: str) -> list[Band]:
    return _between(_edges(bands, frequencies[1], highest), frequencies, unit)


def envelope_bands(frequencies: Array, unit: str) -> list[Band]:
    return _between(_even(frequencies[1], frequencies[-1], _ENVELOPE_BANDS), frequencies, unit)


def mel_bands(bands: Bands, frequencies: Array, rate: float) -> list[Band]:
    """Each is named by the feet of its triangle. By default there are fewer where the lowest would be empty."""

    def will_do(n_mels: int) -> bool:
        return n_mels < len(frequencies) and mel_corners(n_mels, rate)[2] > frequencies[1]

    is_given = isinstance(bands, int | np.integer)
    counts = [int(bands)] if is_given else range(_MEL_BANDS, 0, -1)  # type: ignore[arg-type]
    n_mels = next(filter(will_do, counts), 0)
    require(n_mels, f"there are too few frequencies for {counts[0]:,} mel bands; give a longer window")
    corners = [float(f"{corner:.3g}") for corner in mel_corners(n_mels, rate)]
    rounded = [round(corner, -1) if rate >= 4000 and n_mels <= 40 else corner for corner in corners]
    return [Band(n, n_mels, span_text(rounded[n], rounded[n + 2], "Hz")) for n in range(n_mels)]
