"""The whole fixed-point source file."""

import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.c.code import CCode, Extras, prefix_of, stream_bytes, whole_files
from tsk_edge.exporters.c.fixed import header
from tsk_edge.exporters.c.fixed.bells import add_bells
from tsk_edge.exporters.c.fixed.close_ups import with_close_ups
from tsk_edge.exporters.c.fixed.inputs import add_inputs
from tsk_edge.exporters.c.fixed.numbers import ONE
from tsk_edge.exporters.c.fixed.scores import add_link, add_scores
from tsk_edge.exporters.c.fixed.shoulders import add_shoulders
from tsk_edge.exporters.c.fixed.unfamiliar import add_unfamiliar
from tsk_edge.exporters.c.fixed.units import Units, earlier_units, input_units, output_units
from tsk_edge.exporters.c.front_end import add_stream
from tsk_edge.exporters.c.self_test import LEVELS, add_test_rows, usual_ends
from tsk_edge.exporters.c.sizes import FIXED_PARTS, needs_of
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.precision import FIXED, Precision
from tsk_edge.exporters.shapes import is_shoulder_product
from tsk_edge.formulas.aggregations import Yager
from tsk_edge.formulas.links import TopUp
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import float32_resolves
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import LinearMap
from tsk_edge.rulebase.front_end.windows import WindowFeatures
from tsk_edge.rulebase.simplify import drop_unread_features

_BELLS = {("gaussian", "product"), ("gaussian", "geometric_mean"), ("composite_exponential", "yager")}
_MOST_SAMPLES, _MOST_TERMS, _MOST_JUDGED = 16_384, 30_000, 256  # more could overflow a sum
_CANNOT = "fixed point cannot do"


def check_front_end(front_end: FrontEnd | None) -> None:
    if front_end is None:
        return
    first, *others = front_end.steps
    are_lags = isinstance(first, LinearMap) and first.width == 1 and (first.kernels > 0).all()
    require(
        front_end.framing is not None and not others and (are_lags or isinstance(first, WindowFeatures)),
        f"{_CANNOT} SNV, Savitzky-Golay, Normalizer or PCA steps; float C can",
    )
    require(front_end.row_shape[0] <= _MOST_SAMPLES, f"{_CANNOT} windows of over {_MOST_SAMPLES:,} samples")
    require(front_end.channels.ranges_known, "fixed point needs the channels' ranges to choose units; give --data")


def _check(rule_base: RuleBase) -> None:
    check_front_end(rule_base.front_end)
    membership, aggregation = rule_base.antecedents.membership, rule_base.antecedents.aggregation
    require(
        is_shoulder_product(rule_base) or (membership.kind, aggregation.kind) in _BELLS,
        f"{_CANNOT} {membership.kind} sets under the {aggregation.kind} aggregation; float C can",
    )
    has_floor = not isinstance(aggregation, Yager) or aggregation.strength_floor * ONE >= 1
    require(has_floor, f"{_CANNOT} Yager strengths without a floor; float C can")
    require(not isinstance(rule_base.outputs.link, TopUp), f"{_CANNOT} highFIS's top-up probabilities; float C can")
    require(rule_base.rule_size <= _MOST_TERMS, f"{_CANNOT} rules of over {_MOST_TERMS:,} features; float C can")
    summary = rule_base.familiarity
    is_small = summary is None or max(summary.components.shape) <= _MOST_JUDGED
    require(is_small, f"{_CANNOT} a novelty summary of over {_MOST_JUDGED} features; float C can")


def _add_float_wrapper(source: Source, rule_base: RuleBase, units: Units, out_units: Units, prefix: str) -> None:
    inputs = rule_base.raw_inputs
    for name, each in (("input", units), ("output", out_units)):
        require(
            float32_resolves(each.offsets, each.offsets + 1e6 * each.steps).all(),
            f"an {name} is too far from zero for the float wrapper, as Unix time is; use the integers",
        )
        source.array(f"{name}_steps", each.steps.astype(np.float32))
        source.array(f"{name}_offsets", each.offsets.astype(np.float32))
    if inputs.markers:
        source.array("float_markers", np.array(inputs.markers, np.float32))
        source.define("IS_NUMBER(column)", "(1" + "".join(f" && column != {c}" for c in inputs.categories) + ")")
    source.define("MOST_INPUT", f"{prefix.upper()}_MOST_INPUT")
    for function in ("from_floats", "to_floats", "predict_floats"):
        source.define(function.upper(), f"{prefix}_{function}")
    source.add("#include <math.h>")
    source.include("fixed/floats.c", "float wrapper")


def build_fixed(rule_base: RuleBase, stem: str, extras: Extras, test_checksum: int = 0) -> CCode:
    """With a `test_checksum` of 0, the self-test returns the one to give here."""
    _check(rule_base)
    prefix, plain = prefix_of(stem), drop_unread_features(rule_base, always=True)
    rule_base = with_close_ups(plain)
    units, out_units = input_units(rule_base), output_units(rule_base.outputs)
    if extras.keeps_units and extras.earlier is not None:
        units, out_units = earlier_units(rule_base, units, out_units, extras.earlier)
    source = Source()
    source.add(f"#include <stddef.h>\n\ntypedef {prefix}_input_t input_t;\ntypedef {prefix}_output_t output_t;")
    for name in ("MISSING", "NO_ANSWER", "N_OUTPUTS"):
        source.define(name, f"{prefix.upper()}_{name}")
    for function in ("predict", "unfamiliar"):
        source.define(function.upper(), f"{prefix}_{function}")
    source.include("library/flash.c")
    source.include("fixed/math.c")
    add_inputs(source, rule_base, units)
    source.define("N_CLOSE_UPS", rule_base.inputs.n_features - plain.inputs.n_features)
    source.define("N_RULES", rule_base.n_rules)
    n_splits = 0
    if is_shoulder_product(rule_base):
        n_splits = add_shoulders(source, rule_base.antecedents)
    else:
        add_bells(source, rule_base)
    add_link(source, rule_base.outputs, out_units, score_unit=add_scores(source, rule_base))
    source.include("fixed/predict.c")
    add_unfamiliar(source, rule_base)
    if rule_base.framing is not None:
        add_stream(source, rule_base.framing.hop, prefix)

    n_directions = 0 if rule_base.familiarity is None else len(rule_base.familiarity.components)
    arrays = 2 * rule_base.inputs.n_features + max(
        4 * (rule_base.n_rules + rule_base.outputs.size) + 2 * n_splits, 2 * n_directions
    )
    if extras.self_test:
        low, high = units.integers(usual_ends(rule_base))
        add_test_rows(source, rule_base, low, ((high.astype(int) - low) // LEVELS).astype(units.dtype), prefix)
        source.define("TEST_CHECKSUM", test_checksum)
        source.include("fixed/self_test.c")
        arrays = 2 * arrays + 4 * rule_base.outputs.size
    if extras.float_wrapper:
        _add_float_wrapper(source, rule_base, units, out_units, prefix)
        arrays += 4 * (rule_base.raw_inputs.n_columns + rule_base.outputs.size)

    runs_on_avr = source.guard_avr_flash()
    definitions = header.definitions(rule_base, units, out_units, prefix)
    text, header_text, interface = whole_files(
        rule_base, stem, source.text(), definitions, header.functions(rule_base, extras, prefix), extras.earlier
    )
    on_arm, on_avr = needs_of(FIXED_PARTS, source.used, source.constant_bytes, arrays)
    precision = Precision(units.dtype, FIXED, "int32", "int16")
    return CCode(
        stem,
        text,
        header_text,
        interface,
        precision,
        units.steps,
        units.offsets,
        on_arm,
        on_avr if runs_on_avr else None,
        stream_bytes(rule_base, units.dtype),
    )
