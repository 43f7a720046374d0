"""The numbers of unfamiliar.c."""

from tsk_edge.exporters.c.fixed.numbers import MOST, ONE, RANGE, factors, feature_values, long_text, shorts
from tsk_edge.exporters.c.front_end import add_dead_channels
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.c.trust import add_blanks, add_judged
from tsk_edge.rulebase import RuleBase

_DEVIATION = 256  # so a feature stops 128 deviations from its mean


def add_unfamiliar(source: Source, rule_base: RuleBase) -> None:
    if rule_base.range_limit is not None:  # a feature that has saturated is past any limit
        source.define("RANGE_LIMIT", min(ONE - 2, round((0.5 + rule_base.range_limit) * RANGE)))
    if (summary := rule_base.familiarity) is not None:
        add_judged(source, summary, rule_base.inputs.n_features)
        source.define("SQUARED_LIMIT", long_text(min(MOST, (_DEVIATION * summary.limit) ** 2)))
        source.array("novelty_means", feature_values(summary.means))
        source.array("novelty_scales", factors(summary.scales.astype(float) * _DEVIATION / RANGE))
        source.array("novelty_components", shorts(summary.components.astype(float) * ONE))
        source.array("novelty_centres", shorts(summary.centres.astype(float) * _DEVIATION))
    add_blanks(source, rule_base.inputs, "is_missing(x[COLUMN(i)], (size_t)COLUMN(i))")
    if rule_base.front_end is not None:
        add_dead_channels(source, rule_base.front_end)
    source.include("fixed/unfamiliar.c", None if summary is None else "novelty")
