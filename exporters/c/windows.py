"""A window's features in float C: the kernels of its tasks."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from tsk_edge.exporters.c.costs import Work
from tsk_edge.exporters.c.ops import FloatChannel, FloatOps, sum_type
from tsk_edge.exporters.c.spectra import Pass, Spectrum, triangle_sides
from tsk_edge.exporters.c.text import C_TYPES, c_number
from tsk_edge.exporters.c.window_tasks import WindowCode
from tsk_edge.formulas.ops import TINY
from tsk_edge.formulas.statistics import Formula
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.spectrum import ENVELOPE_BLOCK, PEAK_SHARE
from tsk_edge.rulebase.front_end.windows import LEVEL_FLOOR

# The arithmetic of each item. A "sum" is an addition to a sum over the samples, which may be wider.
_TAPERING = "add add add multiply multiply"
_ARITHMETIC = {
    "measure": "add sum",
    "segment sample": "add sum",
    "channel": "divide",
    "variance": "add add multiply sum",
    "deviation": "root divide divide add",
    "correlation": "add add add add multiply multiply multiply sum",
    "find_envelope": "add add",
    "tapered": _TAPERING,
    "join_twos": 4 * "add ",
    "turned point": 2 * "add " + 4 * "multiply ",
    "find_powers": 6 * "add " + 5 * "multiply ",
    "single_bins": f"{_TAPERING} multiply multiply sum sum",
    "add_segment": "add",
    "decibels": "add log10 multiply",
    "mean_bin": "divide multiply",
    "power bin": "add",
    "mel bin": "add add multiply multiply",
    "centroid bin": "add add add compare multiply",
    "peak bin": "add compare compare",
}


class FloatWindow(WindowCode):
    CHANNEL_NUMBERS = 4

    @property
    def dtype(self) -> str:
        return self.source.dialect.types["scaling"]

    @property
    def _sum_type(self) -> str:
        return C_TYPES[sum_type(self.window.length, self.dtype)]

    def work_of(self, item: str, runs: int) -> Work:
        work, wide = Counter({f"float {item}": runs}), sum_type(self.window.length, self.dtype)
        for operation in _ARITHMETIC.get(item, "").split():
            if operation == "sum" and wide != self.dtype:
                work[f"float {wide} widen"] += runs
            work[f"float {wide} add" if operation == "sum" else f"float {self.dtype} {operation}"] += runs
        return work

    def in_table(self, shares: Array) -> Array:
        return shares.astype(self.dtype)

    def n_cells(self, spectrum: Spectrum) -> int:
        return spectrum.welch.n_fft

    def _add_measure(self, name: str, parameters: str, length: int, sample: Callable[[str], str]) -> None:
        self.source.add(
            "windows.measure", name=name, parameters=parameters, length=length, sample=sample, sum_type=self._sum_type
        )
        self.source.tally.add("float one measure", n_inline=1)

    def add_measures(self) -> None:
        length = self.window.length
        if "measure" in self.jobs:
            self._add_measure("measure", f"const {self.source.names['input']} *x", length, "x[{} * N_CHANNELS]".format)
            self.calls["measure"] = "measure(x, channel)"
            self.work["measure"] = self.work_of("measure", length) + self.work_of("channel", 1)
        if "variance" in self.jobs:
            self.source.add("windows.variance", sum_type=self._sum_type, tiny=c_number(TINY, self.dtype))
            self.calls["variance"] = "find_variance(x, channel)"
            self.work["variance"] = self.work_of("variance", length) + self.work_of("deviation", 1)

    def add_formula(self, name: str, formula: Formula) -> None:
        with self.source.tally.set_aside() as self.work[name]:
            ops = FloatOps(self.source, "scaling", runs=1)
            expression = ops.finished(formula(ops, FloatChannel(ops, self.window.length)))
            self.source.tally.add("float one statistic", 1, n_inline=1)
        self.source.add("tasks.statistic", name=name, statements=ops.statements, expression=expression)

    def _floor(self, factor: float = 1.0) -> str:
        return self.source.table("floors", (factor * self.window.floors).astype(self.dtype))("index")

    def _in_decibels(self, name: str, power: str, floor: str) -> str:
        self.add_once("windows.decibels")
        self.work[name] = self.work_of("decibels", 1)
        return f"decibels({power} + {floor})"

    def _add_reader(self, name: str, spectrum: Spectrum) -> str:
        """Returns its call."""
        powers, first = self.powers_of(spectrum), self.column("first", name)
        if name == "mel":
            edges, starts, slopes = triangle_sides(self.window, self.triangles.values())
            ends = starts[:, 1] + slopes[:, 1] * (edges[:, 2] - edges[:, 1] - 1)
            sides = {"mel_starts": starts[:, 0], "mel_ends": ends, "mel_slopes": slopes}
            self.source.add("windows.mel_power", mel_edges=edges, **{key: self.in_table(sides[key]) for key in sides})
            return self._in_decibels(name, f"mel_power({powers}, {first})", self._floor())
        bins = f"{powers}, {first}, {self.column('last', name)}"
        if name in ("power", "envelope"):
            self.add_once("windows.band_power")
            return self._in_decibels(name, f"band_power({bins})", self._floor())
        self.add_once("windows.mean_bin")
        self.work[name], least = self.work_of("mean_bin", 1), "0"
        if name == "peak":
            self.source.add("windows.strongest")
            least = f"{c_number(PEAK_SHARE, self.dtype)} * strongest({bins})"
        return f"{c_number(self.window.frequencies[1], self.dtype)} * mean_bin({bins}, {least}, {self._floor()})"

    def add_kernel(self, name: str) -> None:
        if name == "correlation":
            self.source.add("windows.correlation", sum_type=self._sum_type)
            other = self.column("first", name)
            call = f"window_correlation(x, channel, window + {other}, work->channels + {other})"
            self.work[name] = self.work_of("correlation", self.window.length)
        elif name == "level":
            call = self._in_decibels(name, "squared(channel->deviation)", self._floor(LEVEL_FLOOR))
        elif name == "find_envelope":
            length = self.window.welch.of_envelope.length
            self.source.add("windows.find_envelope", length=length, block=ENVELOPE_BLOCK)
            call, self.work[name] = "find_envelope(x, work)", self.work_of(name, length * ENVELOPE_BLOCK)
        else:
            call = self._add_reader(name, self.spectra[name])
        self.calls[name] = call

    def add_passes(self, spectrum: Spectrum) -> None:
        source, values = self.source, self.spectrum_values(spectrum)
        if not spectrum.is_the_window:
            parameters = f"const {source.names['signal' if spectrum.is_envelope else 'input']} *x, long start"
            self._add_measure(f"measure_{spectrum.name}", parameters, spectrum.welch.segment, spectrum.sample)
        gain = math.sqrt(spectrum.welch.bin_weights[0] / spectrum.n_segments)
        gain /= (1 if values["taper"] else 2) * (ENVELOPE_BLOCK if spectrum.is_envelope else 1)
        source.add("spectra.tapered", gain=c_number(gain, self.dtype), **values)
        self.add_once("spectra.sine")
        if self.by_fft:
            source.add("spectra.load", spectrum=spectrum)
            self.add_once("spectra.join_twos")
            self.add_once("spectra.find_powers")
        else:
            source.add("spectra.single_bins", spectrum=spectrum, angles=self.angles, sum_type=self._sum_type)

    def passes(self, spectrum: Spectrum, by_fft: bool, n_bins: int) -> list[Pass]:
        welch, n_points, mirroring = spectrum.welch, spectrum.n_points, self.mirroring(spectrum)
        segment = "x, channel, work" if spectrum.is_the_window else "x, start, channel, work"
        if not by_fft:
            one_bin = self.work_of("single_bins", welch.segment) + mirroring
            return [Pass(f"find_bin_of_{spectrum.name}({segment}, first + turn)", n_bins * [one_bin])]
        n_turned = [max(0, n_points // 2 - (n_points >> level)) for level in range(int(np.log2(n_points)))]
        stages = [self.work_of("join_twos", n_points // 2) + self.work_of("turned point", n) for n in n_turned]
        powers = f"find_powers(work->points, {n_points}, {self.longest_fft // welch.n_fft})"
        return [
            Pass(f"load_{spectrum.name}({segment})", [self.work_of("tapered", welch.segment) + mirroring]),
            Pass(f"join_twos(work->points, {n_points}, turn)", stages),
            Pass(powers, [self.work_of("find_powers", n_points)]),
        ]
