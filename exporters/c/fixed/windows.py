"""A window's features in fixed point: the kernels of its tasks, and what each integer stands for."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.costs import Work
from tsk_edge.exporters.c.fixed.numbers import FINE, ONE, factors, longs
from tsk_edge.exporters.c.fixed.statistics import statistic_code
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.c.spectra import Pass, Spectrum, triangle_sides
from tsk_edge.exporters.c.window_tasks import WindowCode
from tsk_edge.formulas.statistics import DEFINITIONS, Formula
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.spectrum import ENVELOPE_BLOCK, PEAK_SHARE
from tsk_edge.rulebase.front_end.windows import LEVEL_FLOOR, WindowFeatures

_DECIBELS_IN_A_DOUBLING = 10 * math.log10(2)
_MOST_ENERGY = 32_000**2  # of a segment's bins together. The rest of 15 bits is room for rounding


class Meaning(NamedTuple):
    """Before it is scaled, a feature is an integer n that stands for offset + n * step."""

    steps: Array
    offsets: Array


def _bits(size: int) -> int:
    """Of the shift that makes room for so many terms."""
    return (size - 1).bit_length()


class _FixedWindow(WindowCode):
    CHANNEL_NUMBERS = 9

    def __init__(self, source: Source, window: WindowFeatures) -> None:
        super().__init__(source, window)
        self.units = source.names["units"]
        offsets = np.nan_to_num(window.drifts) * self.units.offsets[window.channels]
        self.meaning = Meaning(np.full(window.n_outputs, 1 / ONE), offsets)

    def work_of(self, item: str, runs: int) -> Work:
        return Counter({f"fixed {item}": runs})

    def in_table(self, shares: Array) -> Array:
        return np.round(shares * ONE).astype(np.uint16)

    def n_cells(self, spectrum: Spectrum) -> int:
        return spectrum.welch.n_bins

    def _add_measure(self, name: str, parameters: str, length: int, sample: Callable[[str], str]) -> None:
        per_sample = int(factors(FINE / 2 / length))
        self.source.add(
            "windows.measure", name=name, parameters=parameters, length=length, sample=sample, per_sample=per_sample
        )
        self.source.tally.add("fixed one measure", n_inline=1)

    def add_measures(self) -> None:
        length = self.window.length
        if "measure" in self.jobs:
            self._add_measure("measure", "const int16_t *x", length, "x[({}) * N_CHANNELS]".format)
            self.calls["measure"] = "measure(x, channel)"
            self.work["measure"] = self.work_of("measure", length) + self.work_of("channel", 1)
        if "variance" in self.jobs:
            has_deviation = any(name == "correlation" or "deviation" in DEFINITIONS[name].reads for name in self.names)
            bits, has_pairs = _bits(length), "correlation" in self.jobs
            factor = int(factors(2**bits / length))
            self.source.add("windows.covariance", bits=bits, to_mean_product=factor, has_pairs=has_pairs)
            self.source.add("windows.variance", has_deviation=has_deviation)
            self.calls["variance"] = "find_variance(x, channel)"
            self.work["variance"] = self.work_of("variance", length) + self.work_of("deviation", has_deviation)

    def add_formula(self, name: str, formula: Formula) -> None:
        with self.source.tally.set_aside() as self.work[name]:
            statements, result = statistic_code(formula, self.window.length, self.source.tally)
        self.source.add("tasks.statistic", name=name, statements=statements, expression=result.text)
        features = self.features_of(name)
        steps = self.units.steps[self.window.channels[features]] if result.is_amplitude else 1
        self.meaning.steps[features] = result.unit * steps

    def _log_floor(self, name: str, floors: Array, unit: float) -> str:
        """As C. A power of 1 is `unit` times a sample's step, squared; and a logarithm of 0 is a power of ONE."""
        zeros, features = np.log2(ONE * unit * np.square(self.units.steps)), self.features_of(name)
        if name in ("peak", "centroid"):
            self.meaning.steps[features] = self.window.frequencies[1] / ONE
        else:
            self.meaning.steps[features] = _DECIBELS_IN_A_DOUBLING / ONE
            self.meaning.offsets[features] = _DECIBELS_IN_A_DOUBLING * zeros[self.window.channels[features]]
        return self.source.table("log_floors", longs((np.log2(floors) - zeros) * ONE))("index")

    def _add_reader(self, name: str, spectrum: Spectrum) -> str:
        """Returns its call."""
        unit = spectrum.welch.bin_weights[0] / spectrum.n_segments / (ENVELOPE_BLOCK**2 if name == "envelope" else 1)
        exponent = "work->sums_exponent" if spectrum.n_segments > 1 else "work->exponent"
        exponent += " + work->envelope_exponent" * spectrum.is_envelope
        scale = f"{exponent}, {self._log_floor(name, self.window.floors, unit)}"
        powers, first = self.powers_of(spectrum), self.column("first", name)
        self.work[name] = self.work_of("log_with_floor", 1)
        if name == "mel":
            edges, starts, slopes = triangle_sides(self.window, self.triangles.values())
            sides = {"mel_starts": self.in_table(starts), "mel_slopes": longs(slopes * ONE * ONE)}
            self.source.add("windows.mel_power", mel_edges=edges, **sides)
            self.work[name] += self.work_of("mel_power", 1)
            return f"log_with_floor(mel_power({powers}, {first}), {scale})"
        bins = f"{powers}, {first}, {self.column('last', name)}"
        if name in ("power", "envelope"):
            self.add_once("windows.band_power")
            return f"log_with_floor(band_power({bins}), {scale})"
        self.add_once("windows.mean_bin")
        self.work[name] += self.work_of("mean_bin", 1) + self.work_of("window quotient", 1)
        if name == "centroid":
            return f"mean_bin({bins}, 0, {scale})"
        self.source.add("windows.strongest")
        return f"mean_bin({bins}, share_of(strongest({bins}), {round(PEAK_SHARE * ONE)}), {scale})"

    def add_kernel(self, name: str) -> None:
        if name == "correlation":
            self.source.add("windows.correlation")
            other = self.column("first", name)
            call = f"window_correlation(x, channel, window + {other}, work->channels + {other})"
            self.work[name] = self.work_of("correlation", self.window.length) + self.work_of("window quotient", 1)
        elif name == "level":
            floor = self._log_floor(name, LEVEL_FLOOR * self.window.floors, 1)
            call = f"log_with_floor(channel->variance, 2 - 2 * channel->doublings, {floor})"
            self.work[name] = self.work_of("log_with_floor", 1)
        elif name == "find_envelope":
            length = self.window.welch.of_envelope.length
            self.source.add("windows.find_envelope", length=length, block=ENVELOPE_BLOCK)
            call, self.work[name] = "find_envelope(x, work)", self.work_of(name, length)
        else:
            call = self._add_reader(name, self.spectra[name])
        self.calls[name] = call

    def add_passes(self, spectrum: Spectrum) -> None:
        source, welch, values = self.source, spectrum.welch, self.spectrum_values(spectrum)
        if not spectrum.is_the_window:
            parameters = f"const {'int32_t' if spectrum.is_envelope else 'int16_t'} *x, long start"
            self._add_measure(f"measure_{spectrum.name}", parameters, welch.segment, spectrum.sample)
        if not self.by_fft or welch.segment < welch.n_fft:
            source.add("spectra.tapered", **values)
            source.tally.add("fixed one taper", n_inline=1)
        if self.by_fft:
            source.add("spectra.load", joins_twos=_bits(spectrum.n_points) % 2, **values)
            self.add_once("spectra.join_fours", cosines=self.cosines)
            self.add_once("spectra.find_powers", cosines=self.cosines)
        else:
            bits = _bits(welch.segment)
            per_energy = int(factors(welch.n_fft / 2 * 4**15 / 2**bits / _MOST_ENERGY))
            source.add("spectra.single_bins", angles=self.angles, bits=bits, per_energy=per_energy, **values)
        source.tally.add("fixed one FFT" if self.by_fft else "fixed one run of bins", n_inline=1)
        if spectrum.is_mirrored:
            n_reads = 4 if self.by_fft and welch.segment == welch.n_fft else 1 if self.by_fft else 3
            source.tally.add("fixed one mirrored read", n_inline=n_reads + 2 + welch.segment % 2)  # with its measure's

    def _stage(self, n_butterflies: int, n_twiddles: int) -> Work:
        """The first twiddle factor is 1."""
        n_plain = n_butterflies // n_twiddles
        work = self.work_of("plain butterfly", n_plain) + self.work_of("join_fours", n_butterflies - n_plain)
        return work + self.work_of("twiddle", n_twiddles - 1)

    def passes(self, spectrum: Spectrum, by_fft: bool, n_bins: int) -> list[Pass]:
        welch, n_points, mirroring = spectrum.welch, spectrum.n_points, self.mirroring(spectrum)
        segment = "x, channel, work" if spectrum.is_the_window else "x, start, channel, work"
        if not by_fft:
            one_bin = self.work_of("single_bins", welch.segment) + self.work_of("one bin", 1) + mirroring
            return [
                Pass(f"weigh_{spectrum.name}({segment})", [self.work_of("weigh", welch.segment) + mirroring]),
                Pass(f"find_bin_of_{spectrum.name}({segment}, first + turn)", n_bins * [one_bin]),
            ]
        bits, load = _bits(n_points), self.work_of("load" if welch.segment == welch.n_fft else "tapered", welch.n_fft)
        stages = [self._stage(n_points // 4, 2**level) for level in range(bits % 2, bits, 2)]
        powers = f"find_powers(work->points, {n_points}, {self.longest_fft // welch.n_fft})"
        return [
            Pass(f"load_{spectrum.name}({segment})", [load + mirroring]),
            Pass(f"join_fours(work, {n_points}, 2 * (int)turn + {bits % 2}, {_MOST_ENERGY >> bits})", stages),
            Pass(powers, [self.work_of("find_powers", n_points)]),
        ]


def add_window(source: Source, window: WindowFeatures) -> Meaning:
    """Writes `window_features(x, values)`, which sets an int32_t within MOST for each of the window's features."""
    code = _FixedWindow(source, window)
    code.add()
    return code.meaning
