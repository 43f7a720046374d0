"""What says how far to trust an answer: the novelty score and a regressor's intervals."""

import numpy as np

from tsk_edge.exporters.c.front_end import add_dead_channels
from tsk_edge.exporters.c.parameters import add_reader
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.precision import Precision, smallest_integers
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.familiarity import DEAD_NOVELTY, NOVELTY_REACH, Familiarity
from tsk_edge.rulebase.intervals import Intervals


def add_judged(source: Source, familiarity: Familiarity, n_features: int) -> None:
    """The summary's shape. Fixed-point code reads the same."""
    source.define("N_JUDGED", len(familiarity.features))
    source.define("N_DIRECTIONS", len(familiarity.components))
    source.define("N_CENTRES", len(familiarity.centres))
    has_list = len(familiarity.features) < n_features
    source.define("JUDGED(j)", "judged[j]" if has_list else "(j)")
    if has_list:
        source.array("judged", smallest_integers(familiarity.features))


def add_blanks(source: Source, inputs: Inputs, is_blank: str) -> None:
    """`is_blank` is C that says whether feature i of x is missing."""
    if inputs.blank_weights is not None:
        source.define("BLANK_LIMIT", f"{inputs.blank_limit}L")
        source.define("IS_BLANK(x, i)", is_blank)
        source.array("blank_weights", smallest_integers(inputs.blank_weights))
        source.include("library/blanks.c", "blanks")


def _add_familiarity(source: Source, familiarity: Familiarity, n_features: int, real: str) -> None:
    source.number("NOVELTY_LIMIT", familiarity.limit, real)
    add_judged(source, familiarity, n_features)
    for name in ("mean", "scale", "component", "centre"):
        add_reader(source, f"novelty_{name}", getattr(familiarity, f"{name}s"))
    source.include("library/novelty.c")


def add_novelty(source: Source, rule_base: RuleBase, precision: Precision, prefix: str) -> int:
    """Returns how many numbers it keeps on the stack, besides the features."""
    source.define("NOVELTY", f"{prefix}_novelty")
    source.define("UNFAMILIAR", f"{prefix}_unfamiliar")
    source.number("NOVELTY_REACH", NOVELTY_REACH, precision.scaling)
    if rule_base.range_limit is not None:
        skipped = np.setdiff1d(np.arange(rule_base.inputs.n_features), rule_base.features_that_count)
        source.number("RANGE_LIMIT", rule_base.range_limit, precision.arithmetic)
        source.define("N_SKIPPED", len(skipped))
        if len(skipped):
            source.array("skipped", smallest_integers(skipped))
        source.include("library/ranges.c")
    if rule_base.familiarity is not None:
        _add_familiarity(source, rule_base.familiarity, rule_base.inputs.n_features, precision.arithmetic)
    source.number("DEAD_NOVELTY", DEAD_NOVELTY, precision.arithmetic)
    add_blanks(source, rule_base.inputs, "is_missing(x, i)")
    if rule_base.front_end is not None:
        add_dead_channels(source, rule_base.front_end)
    source.include("library/unfamiliar.c")
    return 0 if rule_base.familiarity is None else len(rule_base.familiarity.components)


def add_intervals(source: Source, by_target: list[Intervals], precision: Precision, prefix: str) -> None:
    source.define("PREDICT_INTERVAL", f"{prefix}_predict_interval")
    source.define("N_COVERAGES", len(by_target[0].coverages))
    source.array("coverages", by_target[0].coverages.astype(np.float32))
    source.array("half_widths", np.array([intervals.half_widths for intervals in by_target], precision.output))
    source.include("library/interval.c")
