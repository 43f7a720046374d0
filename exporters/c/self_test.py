"""The self-test that a device can run at boot."""

import numpy as np

from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.precision import Precision
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.runtimes.parity import FAR_SCORE_TOLERANCE
from tsk_edge.runtimes.probes import raw_rows

LEVELS = 64  # of each column, in library/test_rows.c


def usual_ends(rule_base: RuleBase) -> Array:
    """2 x raw columns: the rows of the test lie between these."""
    inputs, profile = rule_base.raw_inputs, rule_base.profile
    middles, sizes = np.full(inputs.n_features, 0.5), np.full(inputs.n_features, 0.125)
    if profile is not None and rule_base.front_end is None:
        middles, sizes = profile.feature_means, profile.feature_deviations
    ends = raw_rows(inputs, np.stack([middles - sizes, middles + sizes]))
    ends[1, list(inputs.categories)] = ends[0, list(inputs.categories)]
    return ends


def add_test_rows(source: Source, rule_base: RuleBase, lows: Array, steps: Array, prefix: str) -> Array:
    """Returns the rows that the C code will make."""
    n_rows = 4 if rule_base.framing is None else 2  # a window can take a second on an 8-bit core
    source.define("SELF_TEST", f"{prefix}_self_test")
    source.define("N_TEST_ROWS", n_rows)
    source.define("TEST_SAMPLES", rule_base.row_size // len(lows))
    source.define("TEST_COLUMNS", len(lows))
    source.array("test_lows", lows)
    source.array("test_steps", steps)
    source.include("library/test_rows.c", "self-test")
    noise, levels = 1, []
    for _ in range(n_rows * rule_base.row_size):
        noise = (noise * 25173 + 13849) % 65536
        levels.append(noise >> 10)
    return lows + steps * np.array(levels, lows.dtype).reshape(n_rows, *rule_base.row_shape)


def add_self_test(source: Source, rule_base: RuleBase, precision: Precision, prefix: str) -> None:
    """For float code, whose last digits differ between compilers."""
    low, high = usual_ends(rule_base)
    steps = (high - low) / LEVELS
    X = add_test_rows(source, rule_base, low.astype(precision.input), steps.astype(precision.input), prefix)
    scores = rule_base.scores(X.astype(np.float64))
    least, most = rule_base.outputs.link.bounds(scores, FAR_SCORE_TOLERANCE * max(1, np.abs(scores).max()))
    source.array("test_least", least.astype(precision.output))
    source.array("test_most", most.astype(precision.output))
    source.include("library/self_test.c")
