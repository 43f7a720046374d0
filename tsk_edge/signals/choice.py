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
from tsk_edge.signals.fault_trials import least_cost, try_on_faults
from tsk_edge.signals.features import LEAST_SOUND_RATE
from tsk_edge.signals.raw_rows import RawRows
from tsk_edge.signals.trials import try_sets
from tsk_edge.signals.windows import Windows
from tsk_edge.wording import counted

_SHORTEST_FOR_SLICES, _SHORTEST_FOR_BANDS, _SHORTEST_SOUND = 16, 64, 1024  # samples
_SHORT_SEGMENT, _MOST_CORRELATED = 256, 8  # samples, and channels
_PLAIN = ["mean", "deviation", "minimum", "maximum", "step"]
_FEWEST_JUDGED, _MOST_JUDGED, _JUDGED_VALUES = 300, 3000, 10_000_000  # rows, and the samples in them
_MOST_TRIED_FEATURES = 1000
_PARTS, _SWELL = 4, 10  # one part of an event has so many times the power of another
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
    n_jobs: int | None = None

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


def _without_faults(raw: RawRows, data: Dataset) -> RawRows:
    return raw.take(~data.is_fault) if data.is_fault.any() else raw


def with_features(data: Dataset, raw: RawRows, framing: Framing, transformer: SampleTransformer) -> Dataset:
    """`data` has a row for each of `raw`, with all but its features. `framing` has the rate, and any breaks."""
    return _featured(data, transformer.fit_rows(_without_faults(raw, data)), framing, None, raw)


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


def _without_faint_bands(data: Dataset, sample: Dataset, wishes: Wishes, note: Note) -> Dataset:
    """Unless the answers need them."""
    are_faint = _are_faint(sample)
    if not are_faint.any():
        return data
    others = np.flatnonzero(~are_faint)
    trials = try_sets({"without": _with_columns(sample, others), "with": sample}, wishes.budget, wishes.n_jobs)
    if not (trials and trials[0].is_chosen):
        return data
    names = listing(np.array(data.names)[are_faint].tolist())
    note(f"Left out {counted(int(are_faint.sum()), 'needless band')}, too faint for 16-bit arithmetic: {names}")
    return _with_columns(data, others)


def _are_events(clips: RawRows) -> bool:
    """Whether they mostly swell and fade, as a word or a click does and a hum does not."""
    if clips.survey.lengths.min() < _SHORTEST_FOR_SLICES:
        return False
    swells = []
    for clip in (clip for some in clips.read(clips.some(_FEWEST_JUDGED)) for clip in some):
        powers = [part.var(axis=0).sum() for part in np.array_split(clip, _PARTS)]
        swells.append(max(powers) > _SWELL * min(powers))
    return bool(np.mean(swells) > 0.5)


def _worth_watching(wishes: Wishes, raw: RawRows, rate: float | None) -> dict[str, SampleTransformer]:
    """By name. The first shows most kinds of faults, and each of the others costs less than the one before."""
    broad = ["motion"] if raw.survey.channels.n_columns <= _MOST_CORRELATED else [*_PLAIN, "crossings", "power"]
    lean = wishes.transformer(["mean", "deviation", "power"], rate, "mixed")
    sets = {"broad": wishes.transformer(broad, rate, "mixed"), "mean, deviation and bands": lean}
    if wishes.window is None and wishes.bands is None and _are_events(raw):
        preset = "sound" if rate and rate >= LEAST_SOUND_RATE else "gesture"
        sets = {preset: wishes.transformer([preset], rate)} | sets
    for segment in (segment for segment in (_SHORT_SEGMENT, _SHORTEST_FOR_BANDS) if segment < (wishes.window or 0)):
        if wishes.bands is None:
            sets[f"mean, deviation and bands in segments of {segment}"] = clone(lean).set_params(segment=segment)
    if wishes.bands is None:  # or they would go unused
        sets["plain statistics"] = wishes.transformer(_PLAIN, rate)
        sets["mean and deviation"] = wishes.transformer(_PLAIN[:2], rate)
    return sets


def _with_features_to_watch(data: Dataset, raw: RawRows, framing: Framing, wishes: Wishes, note: Note) -> Dataset:
    """For a detector: the broadest set that the budget pays for, unless known faults show much better in another."""
    normal, budget = _without_faults(raw, data), wishes.budget
    kinds = (np.flatnonzero(data.is_fault == side) for side in (False, True))
    most = len(_samples_to_judge(normal))
    rows = np.sort(np.concatenate([each[:: 1 + len(each) // most] for each in kinds]))

    def sample_of(transformer: SampleTransformer, rows: Array) -> Dataset:
        front_end = _front_end(transformer.fit_rows(normal), data, framing)
        return replace(data.take(rows), X=raw.features(front_end, rows), names=None, front_end=front_end)

    def is_affordable(transformer: SampleTransformer) -> bool:
        return budget.is_unlimited or least_cost(sample_of(transformer, rows[:2])).is_within(budget)

    sets = _worth_watching(wishes, normal, framing.rate)
    usual = chosen = next((name for name in sets if is_affordable(sets[name])), list(sets)[-1])
    if data.is_fault.any():
        others = {name: each for name, each in _likely(wishes, normal, framing.rate).items() if name != "motion"}
        sets = {usual: sets[usual]} | {name: each for name, each in others.items() if is_affordable(each)}
        samples = ((name, sample_of(transformer, rows)) for name, transformer in sets.items())
        if len(trials := try_on_faults(samples)) > 1:
            chosen = next(trial.name for trial in trials if trial.is_chosen)
            note(f"Tried these features on the faults: {', '.join(f'{each.name} {each.quality}' for each in trials)}")
    because = "the faults show best in them" if chosen != usual else "for faults of any kind"
    because += "" if budget.is_unlimited else ", within the budget"
    note(f"Features: {chosen} ({because}; --statistics overrides)")
    return replace(_featured(data, sets[chosen].fit_rows(normal), framing, None, raw), faults_chose=chosen != usual)


def with_best_features(data: Dataset, raw: RawRows, framing: Framing, wishes: Wishes, note: Note) -> Dataset:
    """As `with_features`. Unless statistics are wished for, it takes the cheapest set that is as good as the best."""
    if wishes.statistics:
        return with_features(data, raw, framing, wishes.transformer(wishes.statistics, framing.rate))
    if not data.task.is_supervised:
        return _with_features_to_watch(data, raw, framing, wishes, note)
    likely, rows = _likely(wishes, raw, framing.rate), _samples_to_judge(raw)
    if len(likely) == 1:
        return with_features(data, raw, framing, *likely.values())
    sample, sets = data.take(rows), dict[str, Dataset]()
    for name, transformer in likely.items():
        front_end = _front_end(transformer.fit_rows(raw), data, framing)
        if not sets or front_end.n_outputs <= _MOST_TRIED_FEATURES:
            sets[name] = replace(sample, X=raw.features(front_end, rows), names=None, front_end=front_end)
    trials = try_sets(sets, wishes.budget, wishes.n_jobs)
    chosen = next((trial.name for trial in trials if trial.is_chosen), next(iter(sets)))
    if trials:
        others = ", ".join(f"{trial.name} {trial.quality}" for trial in trials)
        note(f"Tried these features with a quick model: {others}")
        note(f"Features: {chosen} (the cheapest that are as good as the best; --statistics overrides)")
    is_whole = len(rows) == raw.n_rows
    data = _featured(data, likely[chosen], framing, sets[chosen].X if is_whole else None, raw)
    return _without_faint_bands(data, sets[chosen], wishes, note)
