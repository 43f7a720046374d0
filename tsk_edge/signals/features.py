"""Which features a window or a clip gets, and what they are called."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import quote, require, suggest
from tsk_edge.formulas.ops import TINY
from tsk_edge.formulas.statistics import DEFINITIONS
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.slices import DURATION, SliceFeatures
from tsk_edge.rulebase.front_end.spectrum import ENVELOPE_BLOCK, Welch
from tsk_edge.rulebase.front_end.windows import FLOOR, LEVEL, MEL, STATISTICS, WindowFeatures
from tsk_edge.signals.bands import Band, Bands, envelope_bands, mel_bands, power_bands

SHORTEST_FRAME = 4
_SHORTEST_FOR_AN_ENVELOPE = 16 * ENVELOPE_BLOCK
_SECONDS_IN_A_FRAME, LEAST_SOUND_RATE = 0.032, 2000  # as is usual for speech
_LONGEST_FRAME, _FRAMES_IN_A_SLICE = 1024, 3


class Preset(NamedTuple):
    statistics: tuple[str, ...]
    bands: Bands = "octaves"
    n_slices: int = 1


PRESETS = {
    "motion": Preset(("mean", "deviation", "minimum", "maximum", "step", "crossings", "correlation", "power")),
    "vibration": Preset(("rms", "crest", "kurtosis", "power", "peak", "centroid", "envelope"), "even"),
    "sound": Preset(("mel",), n_slices=8),
    "gesture": Preset(("mean", "level"), n_slices=8),
}


class Recipe(NamedTuple):
    statistics: tuple[str, ...]
    bands: Bands
    n_slices: int
    rate: float | None
    insists: tuple[str, ...]  # on those that were named outside a preset

    @classmethod
    def of(cls, words: str | Sequence[str], bands: Bands | None, n_slices: int | None, rate: float | None) -> "Recipe":
        """The first preset settles what is not given."""
        words, known = tuple(map(str, [words] if isinstance(words, str) else words)), [*PRESETS, *STATISTICS]
        for word in words:
            require(word in known, f"there is no statistic {quote(word)}; {suggest(word, known)}")
        presets = [PRESETS[word] for word in words if word in PRESETS] or [Preset(())]
        asked = {*words, *(name for preset in presets for name in preset.statistics)}
        require(rate or "mel" not in asked, "mel bands need the sampling rate")
        statistics = tuple(name for name in STATISTICS if name in asked)
        bands = presets[0].bands if bands is None else bands
        return cls(statistics, bands, int(n_slices or presets[0].n_slices), rate, words)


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


class Built(NamedTuple):
    """A step, and what names its outputs."""

    step: WindowFeatures | SliceFeatures
    features: list[Feature]  # of a window, or of a frame

    def names(self, channels: Sequence[str]) -> list[str]:
        names = [feature.name(channels) for feature in self.features]
        if isinstance(step := self.step, WindowFeatures):
            return names
        names += ["duration"]  # which DURATION indexes
        suffixes = [*(f" in slice {n + 1} of {step.n_slices}" for n in range(step.n_slices)), ""]
        return [names[source] + suffixes[place] for source, place in zip(step.sources, step.slices, strict=True)]


def _bands(name: str, recipe: Recipe, welch: Welch) -> list[Band]:
    """Of one channel. Most statistics have one value, and no band."""
    rate, unit = (recipe.rate, "Hz") if recipe.rate else (welch.length, "cycles")
    frequencies = np.arange(welch.n_bins) * rate / welch.n_fft
    if name == "power":
        return power_bands(recipe.bands, frequencies, rate / 2, unit)
    if name == "mel":
        return mel_bands(recipe.bands, frequencies, rate)
    if name == "envelope":
        is_long_enough = welch.segment >= _SHORTEST_FOR_AN_ENVELOPE
        require(
            is_long_enough or name not in recipe.insists,
            f"an envelope needs {_SHORTEST_FOR_AN_ENVELOPE} samples or more",
        )
        return envelope_bands(frequencies[: welch.of_envelope.n_bins], unit) if is_long_enough else []
    return [Band(1, welch.n_bins - 1, "") if name in ("peak", "centroid") else Band(0, 0, "")]


def window_step(recipe: Recipe, variances: Array, length: int, segment: int, is_mirrored: bool) -> Built:
    """`variances` are each channel's usual one."""
    welch = Welch(length, segment, 1 << (segment - 1).bit_length(), is_mirrored)
    features, channels = [], range(len(variances))
    for name in recipe.statistics:
        statistic, wording = STATISTICS.index(name), DEFINITIONS[name].wording
        if name == "correlation":
            limits.enforce(len(channels) * (len(channels) - 1) / 2, limits.FEATURES, "correlations between channels")
            features += [Feature(statistic, *pair, 0, wording) for pair in combinations(channels, 2)]
            continue
        for channel, band in product(channels, _bands(name, recipe, welch)):
            features.append(Feature(statistic, channel, band.first, band.last, f"{wording} {band.name}".strip()))
    require(features, "these statistics give no feature")
    floors = np.maximum(FLOOR * variances, TINY).clip(max=1e30).astype(np.float32)
    statistics, of_channels, firsts, lasts = np.array([feature[:4] for feature in features]).T
    spectrum = is_mirrored, segment, welch.n_fft, float(recipe.rate or length)
    return Built(WindowFeatures(length, floors, statistics, of_channels, firsts, lasts, *spectrum), features)


def _power_of_two_within(size: float) -> int:
    return max(SHORTEST_FRAME, 1 << max(0, int(size).bit_length() - 1))


def _frame_and_hop(recipe: Recipe, length: int, shortest: int) -> tuple[int, int]:
    if recipe.n_slices == 1:
        frame = _power_of_two_within(min(_LONGEST_FRAME, shortest))
        return frame, frame // 2
    if {"power", "mel", "peak", "centroid", "envelope"}.isdisjoint(recipe.statistics):
        hop = min(max(1, length // (_FRAMES_IN_A_SLICE * recipe.n_slices)), _LONGEST_FRAME, shortest)
        return max(SHORTEST_FRAME, hop), hop
    is_sound = recipe.rate is not None and recipe.rate >= LEAST_SOUND_RATE
    usual = 2**0.5 * _SECONDS_IN_A_FRAME * recipe.rate if recipe.rate and is_sound else _LONGEST_FRAME
    frame = _power_of_two_within(min(usual, 2 * length / recipe.n_slices, shortest))
    return frame, frame  # an overlap of a quarter gains a point on spoken digits, and costs a third more


def slice_step(recipe: Recipe, variances: Array, length: int, shortest: int) -> Built:
    """For rows of usually `length` samples. Their loudness is that of the mel bands, or else the channels' level."""
    require(shortest >= SHORTEST_FRAME, f"slices and clips need {SHORTEST_FRAME} samples or more")
    frame_length, hop = _frame_and_hop(recipe, length, shortest)
    if length == shortest:  # as few of a window's samples as may be should follow its last frame
        hop = min(range(hop, hop * 3 // 4, -1), key=lambda step: (length - frame_length) % step)
    asked, code = recipe.statistics, MEL if "mel" in recipe.statistics else LEVEL
    needed = tuple(name for name in STATISTICS if name in (*asked, STATISTICS[code]))
    frame, features = window_step(recipe._replace(statistics=needed), variances, frame_length, frame_length, False)
    assert isinstance(frame, WindowFeatures)
    n_slices, shown = recipe.n_slices, np.flatnonzero([STATISTICS[each] in asked for each in frame.statistics])
    pairs = list(product(shown.tolist(), range(n_slices) if n_slices > 1 else [n_slices]))
    pairs += [(DURATION, n_slices)] if n_slices > 1 else []
    sources, slices = np.array(pairs).T
    step = SliceFeatures(length, frame, hop, n_slices, np.flatnonzero(frame.statistics == code), sources, slices)
    return Built(step, features)
