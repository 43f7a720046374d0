"""From the caller's integers to the scaled features. A front end and the scaling are one step, without a buffer."""

import numpy as np

from tsk_edge.exporters.c.code import levels_of, unless_none_set
from tsk_edge.exporters.c.fixed.numbers import FINE, ONE, RANGE, factors, feature_values, longs
from tsk_edge.exporters.c.fixed.windows import Meaning, add_window
from tsk_edge.exporters.c.interface import Units
from tsk_edge.exporters.c.source import Source, Table
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import LinearMap
from tsk_edge.rulebase.front_end.windows import WindowFeatures

_LEAST_SCALE = 1500  # in 65,536ths; the units that we choose give at least 1,790


def _is_needed(rule_base: RuleBase) -> Array:
    """For each feature. The others stay at the low end of their range."""
    judged = np.zeros(0, int) if rule_base.familiarity is None else rule_base.familiarity.features
    return np.isin(np.arange(rule_base.inputs.n_features), np.union1d(rule_base.features_that_count, judged))


def _scaled(inputs: Inputs, values: Array) -> Array:
    """A raw value for each feature, as that feature."""
    with np.errstate(over="ignore"):
        return feature_values(((values - inputs.low) * inputs.scale).clip(-ONE, ONE))


def _clipping(source: Source, inputs: Inputs) -> dict[str, Table | None]:
    if inputs.clip_low is None or inputs.clip_high is None:
        return {"clip_lows": None}
    is_clipped = inputs.is_numeric & ~inputs.is_missing_flag & (inputs.scale > 0)
    lows = np.where(is_clipped, _scaled(inputs, inputs.clip_low), 1 - ONE)
    highs = np.where(is_clipped, _scaled(inputs, inputs.clip_high), ONE - 1)
    if lows.max() == 1 - ONE and highs.min() == ONE - 1:
        return {"clip_lows": None}
    source.spend(inputs.n_features, "clip")
    return {"clip_lows": source.table("clip_lows", lows), "clip_highs": source.table("clip_highs", highs)}


def scaling_tables(source: Source, meaning: Meaning) -> dict[str, Table | None]:
    """A table's own units suit a short way. Close-ups, front ends and an earlier export's units take the long one."""
    rule_base, inputs = source.program.rule_base, source.program.rule_base.inputs
    gains = (_is_needed(rule_base) & ~inputs.is_missing_flag) * RANGE * inputs.scale * meaning.steps
    lows, scales = (inputs.low - meaning.offsets) / meaning.steps, np.round(gains * 2 * ONE)
    if rule_base.front_end is None and ((gains == 0) | ((scales >= _LEAST_SCALE) & (scales <= ONE))).all():
        # The scale's rounding does nothing at the feature's mean. The half is what the product loses on average.
        means = RANGE * (0.5 if rule_base.profile is None else rule_base.profile.feature_means.astype(float))
        at_means = (lows + means / np.where(gains > 0, gains, 1)) * scales / (2 * ONE)
        middles = longs(np.where(gains > 0, at_means - means - 0.5, 0) + RANGE / 2)
        # A detector's ranges are widened after its budget is planned, so the type must not depend on them.
        tables = {"scales": scales.astype(int), "middles": middles if rule_base.is_detector else middles.astype(int)}
    else:
        tables = {"scales": factors(gains), "lows": longs(lows)}
    source.spend(0, *["several features"] * (inputs.n_features > 1))
    if "lows" in tables:
        source.spend(inputs.n_features, "feature")
    return (
        {"lows": None}
        | {name: source.table(name, values) for name, values in tables.items()}
        | _clipping(source, inputs)
    )


def add_markers(source: Source, inputs: Inputs) -> None:
    """A column that nothing reads has no units, so there only MISSING is missing."""
    units: Units = source.names["units"]
    markers = units.integers(np.array(inputs.markers)[:, None]).T
    is_number = np.isin(np.arange(inputs.n_columns), inputs.sources[inputs.is_numeric & (inputs.scale > 0)])
    markers = np.where(is_number[:, None] & (np.abs(markers) < units.most), markers, units.missing)
    table = source.table("markers", markers.astype(units.dtype), keeps_axes=True)
    source.add("features.is_missing", n_markers=len(inputs.markers), markers=table)


def _blank_test(source: Source, value: str, column: str, runs: float) -> str:
    """C that says whether a raw value is missing."""
    if not (n_markers := len(source.program.rule_base.raw_inputs.markers)):
        return f"{value} == {source.names['MACRO']}_MISSING"
    if runs:
        source.spend(runs * n_markers, "is_missing")
    return f"is_missing({value}, {column})"


def check_samples(source: Source, step: Step[FrontEnd]) -> None:
    is_read = step.part.channels.is_read
    is_blank = _blank_test(source, "x[i]", "column", step.part.row_size * is_read.mean())
    source.add("features.check_samples", is_blank=is_blank, is_unread=unless_none_set(~is_read))
    source.spend(step.part.row_size * is_read.mean(), "check_samples")
    source.spend(len(is_read), "check channel")


def scale_columns(source: Source, step: Step[Inputs]) -> None:
    inputs, units, columns = step.part, source.names["units"], source.table("columns", step.part.sources)
    steps, offsets, fills = units.steps[inputs.sources], units.offsets[inputs.sources], None
    if inputs.fill is not None:
        fills = np.where(
            inputs.is_numeric, _scaled(inputs, inputs.fill) * _is_needed(source.program.rule_base), inputs.fill
        )
        fills = np.where(False if inputs.unfilled is None else inputs.unfilled > 0, -ONE, fills).astype(int)
        source.spend(inputs.n_features, "fill", *["fill"] * (inputs.unfilled is not None))  # refusing costs as much
    if inputs.categories:
        source.spend(inputs.n_features, "categories")
    is_coded = np.isin(inputs.sources, list(inputs.categories))
    if (is_rank := unless_none_set(is_coded & inputs.is_numeric)) is not None:  # of a word in an ordered category
        source.spend(inputs.n_features, "clip")
    scaling = scaling_tables(source, Meaning(np.where(is_coded, 1 / FINE, steps), offsets))
    scales, is_short = scaling["scales"], not scaling["lows"]
    has_steps = scaling["clip_lows"] or inputs.categories or inputs.markers or fills is not None
    if is_short and not has_steps and scales is not None and scales.values.all():  # a scale of 0 would hide a blank
        source.add("features.scale_plain_columns", columns=columns, scales=scales, middles=scaling["middles"])
        source.spend_in_loop(inputs.n_features, inputs.n_features, "plain feature")
        return
    if is_short:
        source.spend(inputs.n_features, "short feature")
    source.add(
        "features.scale_columns",
        is_blank=_blank_test(source, "value", columns("i"), inputs.n_features),
        n_categories=len(inputs.categories),
        columns=columns,
        is_ignored=unless_none_set(inputs.is_ignored),
        fills=fills,
        refuses_some=inputs.unfilled is not None,
        levels=levels_of(inputs),
        is_rank=is_rank,
        scaling=scaling,
    )


def blank_feature_test(source: Source, runs: float) -> str:
    """C that says whether feature i of a table's row is missing."""
    column = source.table("columns", source.program.rule_base.inputs.sources)("i")
    return _blank_test(source, f"x[{column}]", column, runs)


def telling_blanks(source: Source, step: Step[Inputs]) -> None:
    inputs, is_blank = step.part, blank_feature_test(source, step.part.n_features)
    source.add("shared.telling_blanks", is_blank=is_blank, blank_weights=inputs.blank_weights, limit=inputs.blank_limit)
    source.spend(inputs.n_features, "telling_blanks")


def _first_step(rule_base: RuleBase) -> LinearMap | WindowFeatures:
    """With an output for each feature."""
    assert rule_base.front_end is not None
    return rule_base.front_end.select(rule_base.inputs.sources).steps[0]  # type: ignore[return-value]


def scale_lags(source: Source, step: Step[RuleBase]) -> None:
    lags, units = _first_step(step.part), source.names["units"]
    assert isinstance(lags, LinearMap)
    channels, gains = lags.starts % len(units.steps), lags.kernels[lags.choices, 0]
    centres = 0 if lags.centres is None else lags.centres[lags.starts]
    meaning = Meaning(gains * units.steps[channels] / FINE, gains * (units.offsets[channels] - centres))
    source.add("features.scale_lags", places=lags.starts, scaling=scaling_tables(source, meaning))


def scale_window(source: Source, step: Step[RuleBase]) -> None:
    window = _first_step(step.part)
    assert isinstance(window, WindowFeatures)
    source.add("features.scale_window", scaling=scaling_tables(source, add_window(source, window)))
    source.add_array(window.n_outputs, "scaling", "features")
