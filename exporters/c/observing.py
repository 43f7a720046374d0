"""`--learn` for a detector: the steps of rulebase/observing.py, in either arithmetic."""

from typing import Any

import numpy as np

from tsk_edge.exporters.c.fixed.numbers import RANGE, factors, longs
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.c.why import Whose
from tsk_edge.rulebase import RuleBase, observing
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN, RAREST_STATE
from tsk_edge.rulebase.observing import Habits

# In fixed point, a mode that is being learnt has 12 more bits than a residual. Once it is watched, it is as the
# exported ones: a distance is (residual - centre) * per_spread >> STATE_SHIFT.
_FINER_BITS, STATE_SHIFT, _LEAST_SPREAD = 12, 9, 16
STATE_TABLES: dict[str, Any] = {
    "mode_centres": "state->centres[{}][{}]".format,
    "per_spread": "state->spreads[{}][{}]".format,
    "floors": lambda mode: "0",
}


def in_state(source: Source) -> Whose:
    return Whose("_learnt", f"const {source.names['prefix']}_state_t *state, ", "state, ", "state->n_modes")


def state_shape(rule_base: RuleBase) -> dict[str, int]:
    """For the header."""
    slots, judged = Habits.of(rule_base.modes).n_slots, len(rule_base.modes.features)
    return {"slots": slots, "judged": judged, "bins": observing.N_BINS}


def state_bytes(rule_base: RuleBase, number_bytes: int) -> int:
    """With a stream's pointer to it."""
    shape = state_shape(rule_base)
    of_slots = shape["slots"] * (2 * shape["judged"] * number_bytes + 4)
    return of_slots + 2 * shape["bins"] + 8 + 8 * (rule_base.framing is not None)


def add_observer(source: Source) -> None:
    rule_base, real = source.program.rule_base, source.dialect.types["arithmetic"]
    habits = Habits.of(rule_base.modes)
    spreads, width = np.array([habits.first_spreads, habits.least_spreads]), habits.width
    if source.names["is_fixed"]:
        spreads, width = longs((spreads * RANGE).clip(_LEAST_SPREAD) * 2**_FINER_BITS), int(factors(width))
    source.sizes["N_SLOTS"] = habits.n_slots
    source.add(
        "observing.observer",
        first_spreads=spreads[0].astype(real),
        least_spreads=spreads[1].astype(real),
        width=width,
        rows_for_an_alarm=round(1 / observing.false_alarms_of(rule_base.outputs)),
        rarest=round(1 / RAREST_STATE),
        fewest=FEWEST_IN_A_MEAN,
        numbers=observing,
        finer_bits=_FINER_BITS,
        shift=STATE_SHIFT,
        void_tests=["{}({})".format(*source.call_of(step)) for step in source.program.novelty[:-1]],
    )
    source.add_array(len(rule_base.modes.features), "arithmetic", "novelty")
