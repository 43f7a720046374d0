"""From windows or clips to a dataset of features. Where several sets of features are likely, validation chooses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from tsk_edge import limits
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.table import Note
from tsk_edge.errors import listing
from tsk_edge.estimators.budget import Cost, bytes_in
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.front_end.windows import POWER, WindowFeatures
from tsk_edge.signals.bands import Bands
from tsk_edge.signals.base import SampleTransformer
from tsk_edge.signals.clips import Clips
from tsk_edge.signals.features import LEAST_SOUND_RATE
from tsk_edge.signals.raw_rows import RawRows
from tsk_edge.signals.trials import try_sets
from tsk_edge.signals.windows import Windows
from tsk_edge.wording import counted

_SHORTEST_FOR_SLICES, _SHORTEST_FOR_BANDS, _SHORTEST_SOUND = 16, 64, 1024  # samples
_SHORT_SEGMENT = 256
_PLAIN = ["mean", "deviation", "minimum", "maximum", "step"]
_FEWEST_JUDGED, _MOST_JUDGED, _JUDGED_VALUES = 300, 3000, 10_000_000  # rows, and the samples in them
_MOST_TRIED_FEATURES = 1000
_FAINT = 50  # decibels under a spectrum's mean. The rounding in a 16-bit transform lies at about 60


@dataclass(frozen=True)
class Wishes:
    """What the user has said of windows or clips. None leaves it open."""

    window: int | None  # None for clips
    hop: int | None = None
    rate: float | None = None
    statistics: list[str] | None = None
    bands: Bands | None = None
    slices: int | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)  # the estimator's, with any budgets

    def framing(self) -> Framing:
        """How to cut windows. It checks the numbers, before any file is read."""
        return Windows(
            self.window or 2, self.hop, self.rate, self.statistics or "motion", self.bands, None, self.slices
        ).framing()

    @property
    def budget(self) -> Cost:
        """What is no size or no number is left to the estimator, which says so."""
        sizes = (bytes_in(self.parameters.get(f"max_{name}")) for name in Cost._fields)
        return Cost(*(size or math.inf for size in sizes))

    def transformer(self, statistics: list[str], rate: float | None, bands: Bands | None = None) -> SampleTransformer:
        """With these bands, unless others are wished for."""
        bands = bands if self.bands is None else self.bands
        if self.window is None:
            return Clips(rate, statistics, bands, slices=self.slices)
        return Windows(self.window, self.hop, rate, statistics, bands, slices=self.slices)


def _front_end(transformer: SampleTransformer, data: Dataset, framing: Framing) -> FrontEnd:
    """The transformer's, with what only the source of the rows knows."""
    fitted = transformer.front_end_
    assert fitted.framing is not None
    own = {name: getattr(fitted.framing, name) for name in ("length", "hop", "lively", "trigger")}
    channels = replace(fitted.channels, markers=data.markers, left_out=data.skipped_places)
    return FrontEnd(channels, fitted.steps, replace(framing, **own))


def _featured(data: Dataset, fitted: SampleTransformer, framing: Framing, X: Array | None, raw: RawRows) -> Dataset:
    front_end, names = _front_end(fitted, data, framing), tuple(fitted.get_feature_names_out())
    limits.enforce(8 * raw.n_rows * front_end.n_outputs, limits.TABLE_BYTES, "bytes of features")
    return replace(data, X=raw.features(front_end) if X is None else X, names=names, markers=(), front_end=front_end)


def with_features(data: Dataset, raw: RawRows, framing: Framing, transformer: SampleTransformer) -> Dataset:
    """`data` has a row for each of `raw`, with all but its features. `framing` has the rate, and any breaks."""
    return _featured(data, transformer.fit_rows(raw), framing, None, raw)


def _likely(wishes: Wishes, raw: RawRows, rate: float | None) -> dict[str, SampleTransformer]:
    """By name. The first suits any signal."""
    length = wishes.window or int(raw.survey.lengths.mean())
    sets: dict[str, tuple[list[str], Bands | None]] = {"motion": (["motion"], None), "plain statistics": (_PLAIN, None)}
    if length >= _SHORTEST_FOR_BANDS:
        sets |= {"even bands": (["power"], "even"), "vibration": (["vibration"], None)}
    if length >= _SHORTEST_FOR_SLICES or wishes.window is None:
        sets["gesture"] = ["gesture"], None
    if length >= _SHORTEST_SOUND and rate and rate >= LEAST_SOUND_RATE:
        sets["sound"] = ["sound"], None
    if wishes.bands is not None:  # they must not go unused
        sets = {name: sets[name] for name in ("motion", "vibration") if name in sets}
    likely = {name: wishes.transformer(statistics, rate, bands) for name, (statistics, bands) in sets.items()}
    if not wishes.budget.is_unlimited and wishes.window and length > _SHORT_SEGMENT and "even bands" in likely:
        shorter = clone(likely["even bands"]).set_params(segment=_SHORT_SEGMENT)
        likely[f"even bands in segments of {_SHORT_SEGMENT}"] = shorter
    return likely


def _samples_to_judge(raw: RawRows) -> Array:
    n_values = raw.survey.lengths.mean() * raw.survey.channels.n_columns
    return raw.some(int(np.clip(_JUDGED_VALUES / n_values, _FEWEST_JUDGED, _MOST_JUDGED)))


def _are_faint(sample: Dataset) -> Array:
    """For each feature, whether it is a band that fixed point would usually find mostly rounding in."""
    assert sample.front_end is not None
    step, are_faint = sample.front_end.steps[-1], np.zeros(sample.X.shape[1], bool)
    if isinstance(step, WindowFeatures):
        for channel in np.unique(step.channels[step.statistics == POWER]):
            bands = np.flatnonzero((step.statistics == POWER) & (step.channels == channel))
            powers, widths = 10 ** (sample.X[:, bands] / 10), step.lasts[bands] - step.firsts[bands] + 1
            shares = powers / widths / (powers.sum(axis=1, keepdims=True) / widths.sum())
            are_faint[bands] = np.median(shares, axis=0) < 10 ** (-_FAINT / 10)
    return are_faint


def _with_columns(data: Dataset, columns: Array) -> Dataset:
    assert data.front_end is not None
    names = data.names and tuple(data.names[column] for column in columns)
    return replace(data, X=data.X[:, columns], names=names, front_end=data.front_end.select(columns))


def _without_faint_bands(data: Dataset, sample: Dataset, budget: Cost, note: Note) -> Dataset:
    """Unless the answers need them."""
    are_faint = _are_faint(sample)
    if not are_faint.any():
        return data
    others = np.flatnonzero(~are_faint)
    trials = try_sets({"without": _with_columns(sample, others), "with": sample}, budget)
    if not (trials and trials[0].is_chosen):
        return data
    names = listing(np.array(data.names)[are_faint].tolist())
    note(f"Left out {counted(int(are_faint.sum()), 'needless band')}, too faint for 16-bit arithmetic: {names}")
    return _with_columns(data, others)


def with_best_features(data: Dataset, raw: RawRows, framing: Framing, wishes: Wishes, note: Note) -> Dataset:
    """As `with_features`. Unless statistics are wished for, it takes the cheapest set that is as good as the best."""
    if wishes.statistics:
        return with_features(data, raw, framing, wishes.transformer(wishes.statistics, framing.rate))
    if not data.task.is_supervised:
        return with_features(data, raw, framing, wishes.transformer(["motion"], framing.rate))
    likely, rows = _likely(wishes, raw, framing.rate), _samples_to_judge(raw)
    if len(likely) == 1:
        return with_features(data, raw, framing, *likely.values())
    sample, sets = data.take(rows), dict[str, Dataset]()
    for name, transformer in likely.items():
        front_end = _front_end(transformer.fit_rows(raw), data, framing)
        if not sets or front_end.n_outputs <= _MOST_TRIED_FEATURES:
            sets[name] = replace(sample, X=raw.features(front_end, rows), names=None, front_end=front_end)
    trials = try_sets(sets, wishes.budget)
    chosen = next((trial.name for trial in trials if trial.is_chosen), next(iter(sets)))
    if trials:
        others = ", ".join(f"{trial.name} {trial.quality}" for trial in trials)
        note(f"Tried these features with a quick model: {others}")
        note(f"Features: {chosen} (the cheapest that are as good as the best; --statistics overrides)")
    is_whole = len(rows) == raw.n_rows
    data = _featured(data, likely[chosen], framing, sets[chosen].X if is_whole else None, raw)
    return _without_faint_bands(data, sets[chosen], wishes.budget, note)
