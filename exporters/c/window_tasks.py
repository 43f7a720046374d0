"""A window's features as a list of tasks, in float and in fixed point. Each arithmetic has the kernels that they call.

The code does one pass over the samples, or one feature, at a time. A stream can so take a sample between any two.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tsk_edge.exporters.c.costs import Work, price_of
from tsk_edge.exporters.c.source import Source, Table
from tsk_edge.exporters.c.spectra import Pass, Spectrum
from tsk_edge.formulas.statistics import DEFINITIONS, Formula
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.windows import OF_THE_SPECTRUM, STATISTICS, WindowFeatures

_SHORTEST_FFT = 8
_MANY_BINS = 16  # an FFT costs less than so many, so there is no need to price more
_OTHER_NUMBERS = 6  # at most, in the C struct `window_work_t` besides its channels and arrays
_OF_THE_SPECTRUM = [STATISTICS[code] for code in OF_THE_SPECTRUM]


class Task(NamedTuple):
    job: str  # a statistic, or something that statistics start from
    channel: int
    feature: int = 0
    first: int = 0  # a correlation's other channel, a mel band's place among the triangles, or a frequency bin
    last: int = 0


class WindowCode(ABC):
    """`add` writes `window_features(x, values)`, which sets a value for each of the window's features."""

    CHANNEL_NUMBERS: ClassVar[int]  # in the C struct `channel_t`

    def __init__(self, source: Source, window: WindowFeatures) -> None:
        self.source, self.window, self.folder = source, window, source.dialect.folder
        self.names = [STATISTICS[code] for code in window.statistics.tolist()]
        self.calls: dict[str, str] = {}  # C for each job
        self.work: dict[str, Work] = {}  # of each job, besides that for each of its bins

    @abstractmethod
    def add_measures(self) -> None:
        """The jobs "measure" and "variance", as far as there are such tasks."""

    @abstractmethod
    def add_formula(self, name: str, formula: Formula) -> None: ...

    @abstractmethod
    def add_kernel(self, name: str) -> None:
        """A job that is no formula and no spectrum."""

    @abstractmethod
    def add_passes(self, spectrum: Spectrum) -> None:
        """The functions that `passes` calls."""

    @abstractmethod
    def passes(self, spectrum: Spectrum, by_fft: bool, n_bins: int) -> list[Pass]:
        """From a segment that has been measured to so many powers."""

    @abstractmethod
    def n_cells(self, spectrum: Spectrum) -> int:
        """That its FFT takes of the array `points`."""

    @abstractmethod
    def work_of(self, item: str, runs: int) -> Work:
        """An item of costs.csv, with any arithmetic that is priced apart."""

    @abstractmethod
    def in_table(self, shares: Array) -> Array:
        """Numbers from 0 to 1, as this arithmetic stores them."""

    def bins_of(self, feature: int) -> tuple[int, int]:
        if self.names[feature] != "mel":
            return int(self.window.firsts[feature]), int(self.window.lasts[feature])
        bins = np.flatnonzero(self.mel_shares[feature])
        return int(bins[0]), int(bins[-1])

    @cached_property
    def mel_shares(self) -> dict[int, Array]:
        return {feature: self.window.bin_shares(feature) for feature in self.features_of("mel")}

    def features_of(self, *names: str) -> list[int]:
        return [feature for feature, name in enumerate(self.names) if name in names]

    @cached_property
    def spectra(self) -> dict[str, Spectrum]:
        """By the statistics that read them."""
        spectra: dict[str, Spectrum] = {}
        for job, names in (("spectrum", _OF_THE_SPECTRUM), ("envelope_spectrum", ["envelope"])):
            if features := self.features_of(*names):
                spectrum = Spectrum(job, self.window.welch_for(self.window.statistics[features[0]]), {})
                for feature in features:
                    (first, last), channel = self.bins_of(feature), int(self.window.channels[feature])
                    spectrum.bins.setdefault(channel, np.zeros(spectrum.welch.n_bins, bool))[first : last + 1] = True
                spectra |= dict.fromkeys([job, *names], spectrum)
        return spectra

    @cached_property
    def transformed(self) -> list[Spectrum]:
        return [spectrum for name, spectrum in self.spectra.items() if name == spectrum.name]

    @cached_property
    def by_fft(self) -> bool:
        """Or else one bin at a time, which needs no buffer of samples. All spectra go one way, to save flash."""
        sizes = [spectrum.welch.n_fft for spectrum in self.transformed]
        if not sizes or any(size < _SHORTEST_FFT or size & (size - 1) for size in sizes):
            return False  # a transform that is no power of two comes only from a file of format 2

        def instructions(by_fft: bool) -> float:
            return sum(
                spectrum.n_segments * price_of(work, "instructions")
                for spectrum in self.transformed
                for channel in spectrum.bins
                for first, last in spectrum.runs(channel, by_fft)
                for work in self._segment_work(spectrum, by_fft, min(last + 1 - first, _MANY_BINS))
            )

        return instructions(True) < instructions(False)

    @cached_property
    def angles(self) -> int:
        """In a whole turn, for the table of cosines. Single bins count from a segment's middle, so may need halves."""
        if self.by_fft:
            return self.longest_fft
        return math.lcm(4, *(each.welch.n_fft << each.welch.segment % 2 for each in self.transformed))

    @property
    def longest_fft(self) -> int:
        return max(spectrum.welch.n_fft for spectrum in self.transformed)

    @cached_property
    def cosines(self) -> Table:
        """Of a quarter turn."""
        turns = np.arange(self.angles // 4 + 1) / self.angles
        return self.source.table("cosines", self.in_table(np.cos(2 * np.pi * turns).clip(0)))

    @cached_property
    def triangles(self) -> dict[tuple[int, int], int]:
        """For each mel band, which channels may share, one of its features."""
        bands = zip(self.window.firsts.tolist(), self.window.lasts.tolist(), strict=True)
        return {band: feature for feature, band in enumerate(bands) if feature in self.mel_shares}

    def _needs(self, name: str) -> list[str]:
        """The jobs that come before a statistic, on its channel."""
        reads = DEFINITIONS[name].reads
        if name in ("level", "correlation") or "deviation" in reads:
            return ["measure", "variance"]
        return ["measure"] if name not in self.spectra or self.spectra[name].is_the_window else []

    def _feature_task(self, feature: int) -> Task:
        name, first, last = self.names[feature], int(self.window.firsts[feature]), int(self.window.lasts[feature])
        if name == "mel":
            first, last = list(self.triangles).index((first, last)), 0
        return Task(name, int(self.window.channels[feature]), feature, first, last)

    def _channel_tasks(self, channel: int, own: list[Task], is_correlated: bool) -> Iterator[Task]:
        names = sorted({task.job for task in own} | ({"correlation"} if is_correlated else set()))
        yield from (Task(job, channel) for job in sorted({job for name in names for job in self._needs(name)}))
        yield from (task for task in own if task.job not in self.spectra)
        for spectrum in (each for each in self.transformed if channel in each.bins):
            if spectrum.is_envelope:
                yield Task("find_envelope", channel)
            for first, last in spectrum.runs(channel, self.by_fft):
                yield Task(spectrum.name, channel, 0, first, last)
                readers = (task for task in own if self.spectra.get(task.job) is spectrum)
                yield from (task for task in readers if first <= self.bins_of(task.feature)[0] <= last)

    @cached_property
    def tasks(self) -> list[Task]:
        """Channel by channel, so that they share one buffer. Correlations come last."""
        features, tasks = list(map(self._feature_task, range(self.window.n_outputs))), list[Task]()
        correlations = [task for task in features if task.job == "correlation"]
        correlated = {channel for task in correlations for channel in (task.channel, task.first)}
        for channel in sorted(correlated | {task.channel for task in features}):
            own = [task for task in features if task.channel == channel and task.job != "correlation"]
            tasks += self._channel_tasks(channel, own, channel in correlated)
        return tasks + correlations

    @cached_property
    def jobs(self) -> list[str]:
        return list(dict.fromkeys(task.job for task in self.tasks))

    def column(self, field: str, *jobs: str) -> str:
        """C for this field of the present task, which is one of these jobs'. It is a literal if they all agree."""
        values = np.array([getattr(task, field) for task in self.tasks])
        theirs = values[[task.job in jobs for task in self.tasks]]
        return self.source.table(f"task_{field}s", values if np.ptp(theirs) else theirs[:1])("task")

    def powers_of(self, spectrum: Spectrum) -> str:
        return "work->sums" if spectrum.n_segments > 1 else "work->points"

    def taper(self, spectrum: Spectrum) -> Table | None:
        """Its first half, unless the cosines give it."""
        welch = spectrum.welch
        if self.angles % welch.segment == 0:
            return None
        return self.source.table(f"{spectrum.name}_taper", self.in_table(welch.taper[: welch.segment // 2 + 1]))

    def spectrum_values(self, spectrum: Spectrum) -> dict[str, Any]:
        """What the macros of a spectrum's passes take."""
        step = self.angles // spectrum.welch.segment
        return {"spectrum": spectrum, "taper": self.taper(spectrum), "taper_step": step}

    def _segment_passes(self, spectrum: Spectrum, by_fft: bool, n_bins: int) -> list[Pass]:
        passes = self.passes(spectrum, by_fft, n_bins)
        if spectrum.is_the_window:
            return passes
        work = self.work_of("segment sample", spectrum.welch.segment) + self.mirroring(spectrum)
        return [Pass(f"measure_{spectrum.name}(x, start, channel)", [work + self.work_of("channel", 1)]), *passes]

    def mirroring(self, spectrum: Spectrum) -> Work:
        """For one pass over a segment."""
        return self.work_of("mirrored", spectrum.welch.segment) if spectrum.is_mirrored else Counter()

    def _segment_work(self, spectrum: Spectrum, by_fft: bool, n_bins: int) -> list[Work]:
        works = [work for each in self._segment_passes(spectrum, by_fft, n_bins) for work in each.repeats]
        if spectrum.n_segments > 1:
            works[-1] = works[-1] + self.work_of("add_segment", n_bins)
        return works

    def _add_spectrum(self, spectrum: Spectrum) -> None:
        if spectrum.n_segments > 1:
            self.add_once("spectra.add_segment")
        if spectrum.is_mirrored:
            self.add_once("tasks.mirrored")
        self.add_once("tasks.cosine", cosines=self.cosines)
        self.add_passes(spectrum)
        passes = self._segment_passes(spectrum, self.by_fft, 1)
        self.source.add("tasks.find_spectrum", spectrum=spectrum, passes=passes, by_fft=self.by_fft)
        self.source.tally.add(f"{self.folder} one spectrum", n_inline=1)
        signal = "work->envelope" if spectrum.is_envelope else "x"
        channel = "channel" if spectrum.is_the_window else "&work->of_segment"
        bins = ", ".join(self.column(field, spectrum.name) for field in ("first", "last"))
        self.calls[spectrum.name] = f"find_{spectrum.name}({signal}, {channel}, work, {bins})"

    def add_once(self, path: str, **values: Any) -> None:
        if f"{self.folder} {path.split('.')[1]}" not in self.source.tally.copies:
            self.source.add(path, **values)

    def _steps(self, task: Task) -> list[Work]:
        """The work of each call that it takes."""
        if (spectrum := self.spectra.get(task.job)) is None:
            return [self.work[task.job]]
        if task.job == spectrum.name:
            return spectrum.n_segments * self._segment_work(spectrum, self.by_fft, task.last + 1 - task.first)
        first, last = self.bins_of(task.feature)
        item = "power" if task.job == "envelope" else task.job
        return [self.work[task.job] + self.work_of(f"{item} bin", last + 1 - first)]

    def _add_work_type(self) -> None:
        arrays = Counter[str]()
        for spectrum in self.transformed:
            arrays |= Counter(points=self.n_cells(spectrum) if self.by_fft else spectrum.last_bin + 1)
            arrays |= Counter(sums=(spectrum.last_bin + 1) * (spectrum.n_segments > 1))
            arrays |= Counter(envelope=spectrum.welch.length * spectrum.is_envelope)
        n_kept = self.window.n_channels if "correlation" in self.jobs else 1
        has_segments = any(not spectrum.is_the_window for spectrum in self.transformed)
        self.source.add("windows.work_type", n_kept=n_kept, has_segments=has_segments, arrays=arrays)
        n_numbers = self.CHANNEL_NUMBERS * (n_kept + has_segments) + _OTHER_NUMBERS + arrays.total()
        self.source.n_work_numbers = n_numbers
        self.source.add_array(n_numbers, "scaling", "features")

    def add(self) -> None:
        source, jobs = self.source, self.jobs
        source.sizes |= {"N_TASKS": len(self.tasks), "QUARTER_TURN": self.angles // 4}
        self._add_work_type()
        self.add_measures()
        for spectrum in self.transformed:
            self._add_spectrum(spectrum)
        for job in (job for job in jobs if job not in self.calls):
            if job in DEFINITIONS and (formula := DEFINITIONS[job].formula) is not None:
                self.add_formula(job, formula)
                self.calls[job] = f"window_{job}(x, channel)"
            else:
                self.add_kernel(job)
        source.add(
            "tasks.window_features",
            task_jobs=np.array([jobs.index(task.job) for task in self.tasks]),
            channel=self.column("channel", *jobs),
            keeps_channels="correlation" in jobs,
            feature=self.column("feature", *DEFINITIONS),
            calls={job: self.calls[job] for job in jobs},
            statistics=list(DEFINITIONS),
            spectra=[spectrum.name for spectrum in self.transformed],
        )
        source.tally.add(f"{self.folder} job", n_inline=len(jobs))
        for task in self.tasks:
            for work in self._steps(task):
                source.tally.add_step(work + self.work_of("task", 1))
