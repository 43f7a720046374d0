"""What C code needs to know of a window's spectrum, in float and in fixed point."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.costs import Work
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.spectrum import Welch, mel_corners
from tsk_edge.rulebase.front_end.windows import WindowFeatures


class Pass(NamedTuple):
    """Over a segment. In the call, `turn` counts the repeats."""

    call: str
    repeats: list[Work]


class Spectrum(NamedTuple):
    name: str  # of the job that finds it
    welch: Welch
    bins: dict[int, Array]  # for each channel, whether each bin is read

    @property
    def is_envelope(self) -> bool:
        return self.name == "envelope_spectrum"

    @property
    def n_segments(self) -> int:
        return len(self.welch.starts)

    @property
    def is_mirrored(self) -> bool:
        return self.welch.starts[0] < 0 or self.welch.starts[-1] + self.welch.segment > self.welch.length

    @property
    def is_the_window(self) -> bool:
        """Its one segment is then measured with the channel."""
        return not self.is_envelope and self.n_segments == 1 and self.welch.segment == self.welch.length

    @property
    def n_points(self) -> int:
        """The FFT takes two real samples as one complex point."""
        return self.welch.n_fft // 2

    @property
    def last_bin(self) -> int:
        return max(int(np.flatnonzero(is_read)[-1]) for is_read in self.bins.values())

    def runs(self, channel: int, by_fft: bool) -> list[tuple[int, int]]:
        """The first and the last of neighbouring bins that are worked out together."""
        edges = np.flatnonzero(np.diff(self.bins[channel], prepend=False, append=False)).tolist()
        edges = [edges[0], edges[-1]] if by_fft else edges
        return [(first, end - 1) for first, end in zip(edges[::2], edges[1::2], strict=True)]

    def sample(self, t: str) -> str:
        """C for a segment's sample."""
        place = t if self.is_the_window else f"start + {t}"
        place = f"mirrored({place}, {self.welch.length})" if self.is_mirrored else place
        return f"x[{place}]" if self.is_envelope else f"x[({place}) * N_CHANNELS]"


def triangle_sides(window: WindowFeatures, features: Iterable[int]) -> tuple[Array, Array, Array]:
    """For each of these mel bands, the first bin of either side and the end; each side's first share; and its slope."""
    edges, starts, slopes = [], [], []
    for feature in features:
        shares = window.bin_shares(feature)
        first, last = np.flatnonzero(shares)[[0, -1]]
        corner = mel_corners(window.lasts[feature], window.rate)[window.firsts[feature] + 1]
        top = np.searchsorted(window.frequencies, corner, "right").clip(first, last + 1)
        sides = shares[first:top], shares[top : last + 1]
        edges.append([first, top, last + 1])
        starts.append([side[0] if len(side) else 0 for side in sides])
        slopes.append([side[1] - side[0] if len(side) > 1 else 0 for side in sides])
    return np.array(edges), np.array(starts, float), np.array(slopes, float)
