"""The whole source file of float code."""

import re
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c import learn, plain
from tsk_edge.exporters.c.code import CCode, Extras, prefix_of, stream_bytes, whole_files
from tsk_edge.exporters.c.front_end import add_front_end, add_stream
from tsk_edge.exporters.c.header import float_definitions, float_functions
from tsk_edge.exporters.c.offsets import less_offsets
from tsk_edge.exporters.c.ops import formula_code
from tsk_edge.exporters.c.parameters import add_flags, add_markers
from tsk_edge.exporters.c.paths import choose_kernel
from tsk_edge.exporters.c.self_test import add_self_test
from tsk_edge.exporters.c.sizes import FLOAT_PARTS, needs_of
from tsk_edge.exporters.c.text import C_TYPES, Source, c_number
from tsk_edge.exporters.c.trust import add_intervals, add_novelty
from tsk_edge.exporters.precision import Precision, as_stored, stored_arrays
from tsk_edge.rulebase import Classes, Inputs, Outputs, RuleBase, Targets
from tsk_edge.rulebase.arrays import Array, float32_resolves
from tsk_edge.rulebase.outputs import intervals_in

_RAW_REACH = 10  # ranges about its offset, within which a value is taken for a raw one


class _Bits(NamedTuple):
    """A float type, seen as an unsigned integer."""

    c_type: str
    magnitude: str  # all but the sign
    infinity: str
    minus_infinity: str


_BITS = {
    "float32": _Bits("uint32_t", "0x7fffffffu", "0x7f800000u", "0xff800000u"),
    "float64": _Bits("uint64_t", "0x7fffffffffffffffu", "0x7ff0000000000000u", "0xfff0000000000000u"),
}


def _add_types(source: Source, precision: Precision, has_front_end: bool) -> None:
    column = precision.scaling if has_front_end else precision.input
    types = {
        "input_t": precision.input,
        "column_t": column,
        "scaling_t": precision.scaling,
        "real": precision.arithmetic,
        "link_t": precision.link,
        "output_t": precision.output,
    }
    for name, dtype in types.items():
        source.add(f"typedef {C_TYPES[dtype]} {name};")
    input_bits, column_bits, real_bits = (_BITS[dtype] for dtype in (precision.input, column, precision.arithmetic))
    source.add(f"typedef {column_bits.c_type} column_bits_t;\ntypedef {real_bits.c_type} real_bits_t;\n")
    source.define("MAGNITUDE_BITS", column_bits.magnitude)
    source.define("INFINITY_BITS", column_bits.infinity)
    if has_front_end:
        source.add(f"typedef {input_bits.c_type} input_bits_t;")
        source.define("INPUT_MAGNITUDE_BITS", input_bits.magnitude)
        source.define("INPUT_INFINITY_BITS", input_bits.infinity)
    source.define("MOST_NEGATIVE_BITS", real_bits.minus_infinity)


def _add_inputs(
    source: Source, inputs: Inputs, arrays: Mapping[str, Array], precision: Precision, offsets: Array
) -> None:
    add_flags(source, "is_ignored", inputs.is_ignored)
    source.define("N_FEATURES", inputs.n_features)
    source.define("N_CATEGORIES", len(inputs.categories))
    source.define("HAS_FILL", int(inputs.fill is not None))
    source.define("HAS_UNFILLED", int(inputs.unfilled is not None))
    source.define("HAS_CLIP", int(inputs.clip_low is not None))
    source.define("COLUMN(i)", "(i)" if inputs.columns is None else "columns[i]")
    source.define("IS_NUMERIC(i)", "(levels[i] < 0)" if inputs.categories else 1)
    source.number("REACH", inputs.reach, precision.scaling)
    for name in ("columns", "clip_low", "clip_high", "fill", "unfilled", "levels", "low"):
        if name in arrays:
            source.array(name, arrays[name])
    source.array("scale", inputs.float32_scale if inputs.scaled_in_float32 else inputs.scale.astype(precision.scaling))
    source.add(f"typedef {'float' if inputs.scaled_in_float32 else 'scaling_t'} offset_t;")
    add_markers(source, "marker", inputs, offsets, precision.input)
    source.include("library/inputs.c")


def _add_link(source: Source, outputs: Outputs, precision: Precision) -> None:
    activate = partial(outputs.link.activate, n_outputs=outputs.size)
    loops, activated = formula_code(activate, "scores[j]", precision.link, outputs.size)
    for name, values in (("gain", outputs.link.gain), ("offset", outputs.link.offset)):
        if isinstance(outputs, Targets):
            source.array(f"link_{name}s", values.astype(precision.link))
        each = f"link_{name}s[c]" if isinstance(outputs, Targets) else f"({c_number(values, precision.link)})"
        source.define(f"LINK_{name.upper()}(c)", each)
    last_loop = f"for (size_t j = 0; j < N_OUTPUTS; j++) out[j] = (output_t)({activated} + LINK_OFFSET(j));"
    if isinstance(outputs, Classes) and outputs.threshold is not None:
        source.define("THRESHOLD_CLASS", outputs.threshold.class_index)
        source.number("THRESHOLD", outputs.threshold.probability, precision.output)
    source.function("void apply_link(const link_t *scores, output_t *out)", [*loops, last_loop])


def _needs_wide_double(outputs: Outputs, precision: Precision) -> bool:
    """A prediction in a double of 4 bytes will do if that holds it to 1e-4 of its range."""
    offset, gain = outputs.link.offset, outputs.link.gain
    return precision.scaling == "float64" or not np.all(float32_resolves(offset, offset + 10 * gain))


def _add_raw_row_test(source: Source, shifted: Inputs, offsets: Array, dtype: str) -> None:
    """A program that forgets the offsets forgets them all, so one column tells."""
    test = "0"
    if offsets.any():
        column = np.flatnonzero(offsets)[0]
        low, high = (ends[shifted.sources == column][0] for ends in (shifted.low, shifted.high))
        room = min(_RAW_REACH * (high - low), abs(offsets[column]) / 4) + 1e-6 * abs(offsets[column])
        least, most = offsets[column] - room, offsets[column] + room
        if least > high + room or most < low - room:  # an earlier export's offset may no longer tell them apart
            test = f"(x[{column}] > {c_number(least, dtype)} && x[{column}] < {c_number(most, dtype)})"
    source.define("SEEMS_RAW(x)", test)


def build_c(rule_base: RuleBase, precision: Precision, stem: str, extras: Extras, offsets: Array) -> CCode:
    """The caller will take `offsets` off the raw columns."""
    prefix, rule_base = prefix_of(stem), less_offsets(rule_base, offsets) if offsets.any() else rule_base
    arrays, rule_base, real = stored_arrays(rule_base, precision), as_stored(rule_base, precision), precision.arithmetic

    source, front_end = Source(), rule_base.front_end
    source.add("#include <math.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <string.h>")
    source.include("library/flash.c")
    if needs_wide_double := _needs_wide_double(rule_base.outputs, precision):
        source.include("library/wide_double.c")
    _add_types(source, precision, front_end is not None)
    source.define("PREDICT", f"{prefix}_predict")
    source.define("N_OUTPUTS", rule_base.outputs.size)
    source.define("IS_CLASSIFIER", int(isinstance(rule_base.outputs, Classes)))
    source.define("NO_ANSWER", "((output_t)NAN)")
    source.include(f"library/math_{C_TYPES[real]}.c")
    source.include("library/math.c")
    if precision.weights != "float32" or rule_base.familiarity is not None:
        source.include("library/half.c")
    _add_raw_row_test(source, rule_base.raw_inputs, offsets, precision.input)
    _add_inputs(source, rule_base.inputs, arrays, precision, offsets)
    front_end_numbers = 0
    if front_end is None:
        source.define("read_features(x, z, reach)", "(!SEEMS_RAW(x) && scale_columns(x, z, reach))")
    else:
        front_end_numbers = add_front_end(source, front_end, precision, offsets)
    kernel_numbers = (plain.add_kernel if extras.learn else choose_kernel(rule_base))(source, rule_base, arrays, real)
    _add_link(source, rule_base.outputs, precision)
    source.include("library/predict.c")
    kernel_numbers = max(kernel_numbers, add_novelty(source, rule_base, precision, prefix))
    if intervals := intervals_in(rule_base.outputs):
        add_intervals(source, intervals, precision, prefix)
    if rule_base.framing is not None:
        add_stream(source, rule_base.framing.hop, prefix)
    if extras.self_test:
        add_self_test(source, rule_base, precision, prefix)
    state_bytes = stream_bytes(rule_base, precision.input)
    if extras.learn:
        learn.add_learning(source, rule_base, real, prefix)
        state_bytes += learn.state_bytes(rule_base, real)
        kernel_numbers += rule_base.n_rules + 2 * rule_base.outputs.size

    if re.search(
        r"double (\w+_t;|\w+ = 0;)", source.text()
    ):  # as a type or for a long sum: a Cortex-M4F calls a library
        source.used += ["double numbers", *(["double arithmetic"] if precision.scaling == "float64" else [])]
    n_numbers = rule_base.inputs.n_features + 4 * rule_base.outputs.size + kernel_numbers
    on_stack = n_numbers * np.dtype(real).itemsize + front_end_numbers * np.dtype(precision.scaling).itemsize
    runs_on_avr = source.guard_avr_flash() and not needs_wide_double
    on_arm, on_avr = needs_of(FLOAT_PARTS, source.used, source.constant_bytes, on_stack)
    text, header, interface = whole_files(
        rule_base,
        stem,
        source.text(),
        float_definitions(rule_base, precision, offsets, prefix),
        float_functions(rule_base, precision, offsets, extras, prefix),
        extras.earlier,
    )
    steps = np.ones(len(offsets))
    return CCode(
        stem, text, header, interface, precision, steps, offsets, on_arm, on_avr if runs_on_avr else None, state_bytes
    )
