"""From windows or clips to a dataset of features. Where several sets of features are likely, validation chooses."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tsk_edge import limits
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.table import Note
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.signals.bands import Bands
from tsk_edge.signals.base import SampleTransformer
from tsk_edge.signals.clips import Clips
from tsk_edge.signals.raw_rows import RawRows
from tsk_edge.signals.windows import Windows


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

    def transformer(self, statistics: list[str], rate: float | None) -> SampleTransformer:
        if self.window is None:
            return Clips(rate, statistics, self.bands, slices=self.slices)
        return Windows(self.window, self.hop, rate, statistics, self.bands, slices=self.slices)


def _front_end(transformer: SampleTransformer, data: Dataset, framing: Framing) -> FrontEnd:
    """The transformer's, with what only the source of the rows knows."""
    fitted = transformer.front_end_
    assert fitted.framing is not None
    own = {name: getattr(fitted.framing, name) for name in ("length", "hop", "lively", "trigger")}
    channels = replace(fitted.channels, markers=data.markers, left_out=data.skipped_places)
    return FrontEnd(channels, fitted.steps, replace(framing, **own))


def with_features(data: Dataset, raw: RawRows, framing: Framing, transformer: SampleTransformer) -> Dataset:
    """`data` has a row for each of `raw`, with all but its features. `framing` has the rate, and any breaks."""
    front_end = _front_end(transformer.fit_rows(raw), data, framing)
    limits.enforce(8 * raw.n_rows * front_end.n_outputs, limits.TABLE_BYTES, "bytes of features")
    names = tuple(transformer.get_feature_names_out())
    return replace(data, X=raw.features(front_end), names=names, markers=(), front_end=front_end)


def with_best_features(data: Dataset, raw: RawRows, framing: Framing, wishes: Wishes, note: Note) -> Dataset:
    """As `with_features`, for the statistics that are wished for."""
    statistics = wishes.statistics or ["gesture" if wishes.window is None else "motion"]
    return with_features(data, raw, framing, wishes.transformer(statistics, framing.rate))
