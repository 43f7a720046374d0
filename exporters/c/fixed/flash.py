"""What a model of short rules will take on a Cortex-M0+, worked out before it is trained."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsk_edge.exporters.c.costs import Tally, prices
from tsk_edge.exporters.c.fixed.close_ups import CLOSE_UPS_IN_A_BUDGET
from tsk_edge.exporters.c.fixed.features import wave_table
from tsk_edge.exporters.c.fixed.statistics import statistic_code
from tsk_edge.rulebase import Inputs, Outputs
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.windows import POWER, WindowFeatures

_ALIGNMENT = 3  # that may follow a table of bytes or shorts


def _index_bytes(size: int) -> int:
    return 1 if size <= 256 else 2 if size <= 65536 else 4


def _code(*items: str) -> float:
    return sum(prices()[f"fixed {item}"].arm_flash for item in items)


def _tables(n_tables: int) -> float:
    """What so many take besides their numbers."""
    return n_tables * (_code("table") + _ALIGNMENT)


def novelty_flash(n_judged: int, n_directions: int, n_centres: int) -> int:
    tables = n_judged * (2 + 4 + 2 * n_directions + 2 * n_centres) + _tables(5)
    return math.ceil(_code("far_from_training", "direction", "other cluster") + tables)


@dataclass(frozen=True)
class FlashBound:
    """It prices the items that the steps will add, at their most."""

    inputs: Inputs
    outputs: Outputs
    front_end: FrontEnd | None

    @cached_property
    def _statistics(self) -> list[tuple[Tally, int]]:
        """The code of each statistic that may be chosen, and the bytes of its tables."""
        step = self.front_end and self.front_end.steps[0]
        assert isinstance(step, WindowFeatures)
        each = []
        for code, statistic, _ in step.by_statistic:
            tally, n_bytes = Tally(), 0
            if statistic.formula is not None:
                statistic_code(statistic.formula, step.length, tally, runs=1)
            items = ["statistic"] if statistic.formula else ["correlation", "window quotient"]
            if code == POWER:
                items = ["power", "in_segment", "wave", "band", *(["mirror"] if step.segment_starts.start < 0 else [])]
                n_bytes = wave_table(step.segment)[0].nbytes + 4 * step.n_channels + math.ceil(_tables(3))
            for item in items:
                tally.add(f"fixed {item}")
            each.append((tally, n_bytes))
        return each

    @cached_property
    def _statistics_flash(self) -> list[int]:
        """For one statistic, two, and so on: that of the costliest, but no more than all take, as they share code."""
        together = Tally()
        for tally, _ in self._statistics:
            together.include(tally)
        most = together.total("arm_flash") + sum(n_bytes for _, n_bytes in self._statistics)
        alone = sorted((tally.total("arm_flash") + n_bytes for tally, n_bytes in self._statistics), reverse=True)
        return np.minimum(np.cumsum(alone), most).tolist()

    def _front_end(self, front_end: FrontEnd, n_read: int) -> float:
        step, n_channels = front_end.steps[0], front_end.channels.n_columns
        flash = _code("check_samples", "check channel", "read_features", "dead_channels", "stream")
        flash += n_channels * (1 + _index_bytes(n_channels)) + _tables(5 if isinstance(step, WindowFeatures) else 3)
        if not isinstance(step, WindowFeatures):
            return flash + _code("scale_lags") + n_read * _index_bytes(front_end.row_size)
        indices = 1 + _index_bytes(n_channels) + 2 * _index_bytes(max(n_channels, step.lasts.max() + 1))
        return (
            flash
            + _code("measure", "mean", "deviation", "centred call", "channel", "scale_window")
            + self._statistics_flash[:n_read][-1]
            + n_read * indices
        )

    def _inputs(self, n_read: int) -> float:
        inputs, front_end = self.inputs, self.front_end
        raw = inputs if front_end is None else front_end.channels
        flash = _code("feature") + 8 * n_read + _tables(2)
        if raw.markers:
            flash += _code("is_missing") + len(raw.markers) * raw.n_columns * 4 + _tables(1)
        if inputs.clip_low is not None:
            flash += _code("clip") + 8 * n_read + _tables(2)
        if inputs.levels is not None:
            flash += _code("categories") + n_read * _index_bytes(2 * inputs.levels.max() + 2) + _tables(1)
        if inputs.fill is not None:
            flash += _code("fill", "telling_blanks") + n_read * (4 + _index_bytes(n_read + 2)) + _tables(2)
        if front_end is None:
            return flash + _code("scale_columns") + n_read * _index_bytes(inputs.n_columns) + _tables(1)
        return flash + self._front_end(front_end, n_read)

    def of(self, n_features: int, n_rules: int, n_conditions: int, n_terms: int) -> int:
        """At most, without the summary for novelty."""
        n_read = max(1, min(n_features, n_rules - 1 + n_rules * n_terms))
        n_words = int(np.count_nonzero(~self.inputs.is_numeric))  # each has a feature, by which codes are checked
        n_read = min(n_read + n_words, self.inputs.n_features) + min(n_rules - 1, CLOSE_UPS_IN_A_BUDGET)
        n_outputs, n_terms, index = self.outputs.size, max(1, n_terms), _index_bytes(n_read)
        flash = _code("predict", "flag", "stop", "outside_ranges", "mix_scores", "term", "weight")
        flash += self._inputs(n_read) + _tables(1)
        if self.outputs.classes:
            flash, n_outputs = flash + _code("choose_class", "threshold"), 1 if n_outputs == 2 else n_outputs
        else:
            flash += _code("rescale_targets") + 8 * n_outputs + _tables(2 * (n_outputs > 1))
        flash += _code("fire_one_rule") + _code("share") * bool(n_rules > 1 or self.outputs.classes)
        if n_rules > 1:
            n_listed = n_rules * (min(n_conditions, n_rules - 1) + 1)
            flash += _code("fire_sigmoids", "condition") + _tables(4) + (n_rules - 1) * (6 + index)
            flash += n_listed * _index_bytes(2 * n_rules)
        if n_terms < n_features or n_words:  # or the terms are simply all features, in order
            flash += _tables(1) + (n_rules if n_terms < n_features else 1) * n_terms * index
        return math.ceil(flash + 2 * n_rules * n_outputs * (n_terms + 1))
