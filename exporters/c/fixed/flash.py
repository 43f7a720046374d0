"""What a model of short rules will take on a Cortex-M0+, worked out before it is trained."""

from dataclasses import dataclass

import numpy as np

from tsk_edge.exporters.c.fixed.close_ups import CLOSE_UPS_IN_A_BUDGET
from tsk_edge.exporters.c.fixed.inputs import has_odd_inputs, wave_table
from tsk_edge.exporters.c.sizes import FIXED_PARTS
from tsk_edge.rulebase import Classes, Inputs, Outputs
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.windows import POWER, STATISTICS, WindowFeatures

_ALIGNMENT = 3  # that may follow each array of bytes or shorts


def _index_bytes(size: int) -> int:
    return 1 if size <= 128 else 2 if size <= 32768 else 4


def _code(*parts: str) -> int:
    return sum(FIXED_PARTS[part].arm_flash for part in parts)


def novelty_flash(n_judged: int, n_directions: int, n_centres: int) -> int:
    return _code("novelty") + n_judged * (2 + 6 + 2 * n_directions + 2 * n_centres) + 4 * _ALIGNMENT


@dataclass(frozen=True)
class FlashBound:
    inputs: Inputs
    outputs: Outputs
    front_end: FrontEnd | None

    def _front_end(self, front_end: FrontEnd, n_read: int) -> int:
        """It counts the costliest statistics, as any may be chosen."""
        step, n_channels = front_end.steps[0], front_end.channels.n_columns
        flash = _code("stream") + n_channels * (1 + _index_bytes(n_channels)) + 6 * _ALIGNMENT
        if not isinstance(step, WindowFeatures):
            return flash + n_read * _index_bytes(front_end.row_size)
        costs = {code: _code(STATISTICS[code]) for code in set(step.statistics.tolist())}
        if POWER in costs:
            costs[POWER] += wave_table(step.segment)[0].nbytes + 4 * n_channels + _ALIGNMENT
        indices = 1 + _index_bytes(n_channels) + 2 * _index_bytes(max(n_channels, step.lasts.max() + 1))
        return flash + _code("windows") + sum(sorted(costs.values())[-n_read:]) + n_read * indices

    def _inputs(self, n_read: int) -> int:
        inputs, front_end = self.inputs, self.front_end
        raw = inputs if front_end is None else front_end.channels
        for_each = 8 + (0 if inputs.fill is None else 4)
        if inputs.levels is not None:
            for_each += _index_bytes(inputs.levels.max() + 1)
        flash = n_read * for_each + len(raw.markers) * raw.n_columns * 4
        flash += _code("odd inputs") + _ALIGNMENT if has_odd_inputs(inputs, raw) else 0
        if inputs.fill is not None:
            flash += _code("blanks") + n_read * _index_bytes(n_read + 2) + _ALIGNMENT
        if front_end is None:
            return flash + n_read * _index_bytes(inputs.n_columns) + _ALIGNMENT
        return flash + self._front_end(front_end, n_read)

    def of(self, n_features: int, n_rules: int, n_conditions: int, n_terms: int) -> int:
        """At most, without the summary for novelty."""
        n_read = max(1, min(n_features, n_rules - 1 + n_rules * n_terms))
        n_read = min(
            n_read + int(np.count_nonzero(~self.inputs.is_numeric)), self.inputs.n_features
        )  # codes are checked
        n_read += min(n_rules - 1, CLOSE_UPS_IN_A_BUDGET)
        n_outputs, n_terms, index = self.outputs.size, max(1, n_terms), _index_bytes(n_read)
        flash = _code("always") + self._inputs(n_read) + 5 * _ALIGNMENT
        if isinstance(self.outputs, Classes):
            flash, n_outputs = flash + _code("classes"), 1 if n_outputs == 2 else n_outputs
        else:
            flash += _code("targets") + 8 * n_outputs
        if n_rules > 1:
            n_listed = n_rules * (min(n_conditions, n_rules - 1) + 1)
            flash += _code("shoulders") + (n_rules - 1) * (6 + index) + n_listed * _index_bytes(n_rules)
        n_term_lists = n_rules if n_terms < n_features else 1
        return int(flash + n_term_lists * n_terms * index + 2 * n_rules * n_outputs * (n_terms + 1))
