"""The whole source file of fixed-point code."""

from dataclasses import replace

import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.c import code
from tsk_edge.exporters.c.code import CCode, Extras, names_for
from tsk_edge.exporters.c.fixed import features, forest, general, modes, rules, slices
from tsk_edge.exporters.c.fixed.close_ups import with_close_ups
from tsk_edge.exporters.c.fixed.numbers import LIMIT, MOST_REACH, ONE, RANGE, shorts
from tsk_edge.exporters.c.fixed.rules import CANNOT
from tsk_edge.exporters.c.fixed.units import earlier_units, input_units, output_units
from tsk_edge.exporters.c.forest import unrolled_size
from tsk_edge.exporters.c.interface import Units
from tsk_edge.exporters.c.observing import add_observer
from tsk_edge.exporters.c.source import Dialect, Source
from tsk_edge.exporters.fast_paths import is_forest, with_fast_paths
from tsk_edge.exporters.precision import FIXED, Precision
from tsk_edge.exporters.program import Program, by_name, lower
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array, float32_resolves
from tsk_edge.rulebase.familiarity import DEAD_NOVELTY
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import LinearMap
from tsk_edge.rulebase.simplify import drop_unread_features

_MOST_SAMPLES = 16_384  # more could overflow a sum
_MOST_UNROLLED = 500  # that halves the instructions, and takes up to 5 KB more flash

# Each adds a function that is named as its step.
EMITTERS = by_name(
    features.check_samples,
    features.scale_columns,
    features.scale_lags,
    features.scale_window,
    slices.scale_slices,
    rules.fire_fully,
    rules.fire_sigmoids,
    rules.fire_rules,
    general.fire_general,
    rules.mix_scores,
    forest.fire_forest,
    forest.mix_forest,
    rules.choose_class,
    rules.rescale_targets,
    rules.outside_ranges,
    features.telling_blanks,
    code.dead_channels,
    general.no_rule_fires,
    modes.far_from_training,
)


def check_front_end(front_end: FrontEnd | None) -> None:
    if front_end is None:
        return
    first, *others = front_end.steps
    are_lags = isinstance(first, LinearMap) and first.width == 1 and (first.kernels > 0).all()
    require(
        front_end.framing is not None and not others and (are_lags or front_end.window is not None),
        f"{CANNOT} SNV, Savitzky-Golay, Normalizer or PCA steps; float C can",
    )
    n_samples = front_end.row_shape[0] if front_end.window is None else front_end.window.length
    require(n_samples <= _MOST_SAMPLES, f"{CANNOT} windows of over {_MOST_SAMPLES:,} samples")
    require(front_end.channels.ranges_known, "fixed point needs the channels' ranges to choose units; give --data")


def within_reach(rule_base: RuleBase) -> RuleBase:
    """With features that stop where 16 bits do, if not before."""
    inputs = rule_base.inputs
    return rule_base if inputs.reach <= MOST_REACH else replace(rule_base, inputs=replace(inputs, reach=MOST_REACH))


def _program(rule_base: RuleBase) -> Program:
    program = lower(rule_base).fused(("window_features", "scale_columns"), "scale_window")
    program = program.fused(("slice_features", "scale_columns"), "scale_slices")
    program = with_fast_paths(program.fused(("linear_map", "scale_columns"), "scale_lags"), EMITTERS)
    program.require_kinds(EMITTERS, "fixed point")
    if rule_base.is_detector:
        return program
    fire, mix, link = program.answer  # the scores become the outputs in place
    assert link.gives is not None
    return replace(program, answer=(fire, replace(mix, gives=link.gives), replace(link, reads=(link.gives,))))


def _add_self_test(source: Source, units: Units, reach: int, checksum: int) -> None:
    rule_base = source.program.rule_base
    low, high = units.integers(code.usual_ends(rule_base))
    rows = code.add_test_rows(source, low, ((high.astype(int) - low) // code.TEST_LEVELS).astype(units.dtype))
    if rule_base.is_detector:
        source.add("modes.detector_test", n_rows=len(rows), expected=checksum)
        source.tally.add_array(4 * len(rule_base.modes.features))
        return
    kinds = dict(zip(("fire", "mix", "link"), (step.kind for step in source.program.answer), strict=True))
    source.add("rules.self_test", n_rows=len(rows), reach=reach, expected=checksum, **kinds)
    source.tally.add_array(2 * rule_base.inputs.n_features + 4 * (rule_base.n_rules + rule_base.outputs.size))


def _add_flag(source: Source, reach: int) -> None:
    tests = ["{}({})".format(*source.call_of(step)) for step in source.program.novelty]
    source.add("rules.flag", tests=tests, reach=reach if reach < ONE - 1 else None)
    if reach < ONE - 1:
        source.spend(source.program.rule_base.inputs.n_features, "stop")


def _add_float_wrapper(source: Source, rule_base: RuleBase, units: Units, out_units: Units) -> None:
    inputs = rule_base.raw_inputs
    tables: dict[str, Array] = {}
    for name, each in (("input", units), ("output", out_units)):
        require(
            float32_resolves(each.offsets, each.offsets + 1e6 * each.steps).all(),
            f"an {name} is too far from zero for the float wrapper, as Unix time is; use the integers",
        )
        tables |= {f"{name}_steps": each.steps.astype(np.float32), f"{name}_offsets": each.offsets.astype(np.float32)}
    source.add(
        "features.float_wrapper",
        n_columns=inputs.n_columns,
        is_window=rule_base.framing is not None,
        categories=list(inputs.categories),
        n_markers=len(inputs.markers),
        float_markers=np.array(inputs.markers, np.float32) if inputs.markers else None,
        **tables,
    )
    source.tally.add_array(4 * (inputs.n_columns + rule_base.outputs.size))


def build_fixed(
    original: RuleBase,
    stem: str,
    extras: Extras,
    test_checksum: int = 0,
    *,
    in_eight_bits: bool = False,
    may_unroll: bool = False,
) -> CCode:
    """With a `test_checksum` of 0, the self-test returns the one to give here.

    A forest's weights take 8 bits if `eight_bit` has rounded them, or with `in_eight_bits`. All others take 16.
    With `may_unroll`, a small forest or detector spends flash on speed.
    """
    check_front_end(original.front_end)
    original = drop_unread_features(original, always=True)
    is_detector = original.is_detector
    rule_base = (
        modes.with_wide_ranges(original, extras.learn) if is_detector else with_close_ups(within_reach(original))
    )
    units, out_units = input_units(rule_base), output_units(rule_base.outputs)
    if extras.keeps_units and extras.earlier is not None:
        units, out_units = earlier_units(rule_base, units, out_units, extras.earlier)

    names = names_for(stem) | {"number": "int32_t", "verdict": "int", "worst": 1, "in_eight_bits": in_eight_bits}
    is_unrolled = may_unroll and is_forest(rule_base) and unrolled_size(rule_base) <= _MOST_UNROLLED
    has_windows = rule_base.front_end is not None and rule_base.front_end.window is not None  # they dwarf the gain
    is_unrolled = is_unrolled and not has_windows and not forest.mixes_upward(rule_base)
    names |= {"unrolled": "UNROLLED " * is_unrolled, "unrolls_links": may_unroll and is_detector and not has_windows}
    names |= {"observes": is_detector and extras.learn}
    names |= {"no_answer": f"{names['MACRO']}_NO_ANSWER", "units": units, "output_units": out_units}
    types = {"input": units.dtype, "scaling": "int32", "feature": "int16", "arithmetic": "int32", "output": "int32"}
    if is_detector:  # its novelty is a score, not a flag
        names |= {"verdict": "int32_t", "worst": int(DEAD_NOVELTY * LIMIT), "limit": LIMIT}
        types["feature"] = "int32"  # within 16 bits for the score, and beyond for a reason
    source = Source(Dialect(FIXED, types, ("common", "fixed", "fixed_signals"), names), _program(rule_base), original)
    if rule_base.raw_inputs.markers:
        features.add_markers(source, rule_base.raw_inputs)
    reach = ONE - 1 if is_detector else int(shorts((0.5 + rule_base.inputs.reach) * RANGE))
    code.add_program(source, EMITTERS, str(reach))
    if is_detector:
        modes.add_fixed_why(source, extras.learn)
        if extras.learn:
            add_observer(source)
    else:
        _add_flag(source, reach)
    if extras.self_test:
        _add_self_test(source, units, reach, test_checksum)
    if extras.float_wrapper:
        _add_float_wrapper(source, rule_base, units, out_units)
    precision = Precision(units.dtype, FIXED, "int32", "int16" if is_detector else source.names["weight_type"])
    return code.finished(source, precision, (units, out_units), extras)
