"""The whole C source file."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tsk_edge.errors import quote, require
from tsk_edge.exporters.c.front_end import add_front_end, add_stream
from tsk_edge.exporters.c.header import header_text
from tsk_edge.exporters.c.ops import formula_code
from tsk_edge.exporters.c.paths import choose_kernel
from tsk_edge.exporters.c.text import C_TYPES, Source, c_number
from tsk_edge.exporters.c.trust import add_intervals, add_novelty
from tsk_edge.exporters.precision import Precision, as_stored, stored_arrays
from tsk_edge.rulebase import Classes, Inputs, Outputs, RuleBase, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.outputs import intervals_in

# Upper bounds for a Cortex-M4 at -Os, which tests/exporters/test_c.py holds to the compiler's own figures.
_CODE_BYTES, _FRAME_BYTES = 2304, 256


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


@dataclass(frozen=True)
class CCode:
    stem: str  # of both files' names
    prefix: str  # of every public name
    source: str
    header: str
    precision: Precision
    flash: int
    ram: int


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


def _add_inputs(source: Source, inputs: Inputs, arrays: Mapping[str, Array], precision: Precision) -> None:
    source.define("N_COLUMNS", inputs.n_columns)
    source.define("N_FEATURES", inputs.n_features)
    source.define("N_CATEGORIES", len(inputs.categories))
    source.define("N_MARKERS", len(inputs.marker_values))
    source.define("HAS_FILL", int(inputs.fill is not None))
    source.define("HAS_UNFILLED", int(inputs.unfilled is not None))
    source.define("HAS_CLIP", int(inputs.clip_low is not None))
    source.define("COLUMN(i)", "(i)" if inputs.columns is None else "columns[i]")
    source.define("IS_NUMERIC(i)", "(levels[i] < 0)" if inputs.categories else 1)
    source.number("REACH", inputs.reach, precision.scaling)
    for name in ("columns", "clip_low", "clip_high", "fill", "unfilled", "levels", "low"):
        if name in arrays:
            source.array(name, arrays[name])
    source.array("scale", inputs.scale.astype(precision.scaling))
    if inputs.markers:
        source.array("markers", np.array(inputs.marker_values, precision.input))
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


def _preamble(stem: str, prefix: str, export_id: str) -> str:
    """Another export's header may list other features or classes, in types that would compile all the same."""
    macro = f"{prefix.upper()}_EXPORT_ID"
    return (
        f'/* Written by tsk-edge. {stem}.h says how to call it. */\n#include "{stem}.h"\n\n'
        f"#if !defined({macro}) || {macro} != {export_id}\n"
        f'#error "{stem}.c and {stem}.h come from different exports; copy both again"\n#endif\n\n'
    )


def build_c(rule_base: RuleBase, precision: Precision, stem: str) -> CCode:
    require(re.fullmatch(r"[\w .+-]+", stem, re.ASCII), f"{quote(stem)} cannot name C files; use letters, digits and _")
    prefix = re.sub(r"\W", "_", stem)
    if not prefix[0].isalpha():
        prefix = f"model_{prefix}"
    arrays, rule_base, real = stored_arrays(rule_base, precision), as_stored(rule_base, precision), precision.arithmetic

    source, front_end = Source(), rule_base.front_end
    source.add("#include <math.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <string.h>\n")
    _add_types(source, precision, front_end is not None)
    source.define("PREDICT", f"{prefix}_predict")
    source.define("N_OUTPUTS", rule_base.outputs.size)
    source.include(f"library/math_{C_TYPES[real]}.c")
    source.include("library/math.c")
    if precision.weights != "float32" or rule_base.familiarity is not None:
        source.include("library/half.c")
    _add_inputs(source, rule_base.inputs, arrays, precision)
    front_end_numbers = 0
    if front_end is None:
        source.define("read_features", "scale_columns")
    else:
        front_end_numbers = add_front_end(source, front_end, precision)
    kernel_numbers = choose_kernel(rule_base)(source, rule_base, arrays, real)
    _add_link(source, rule_base.outputs, precision)
    source.include("library/predict.c")
    kernel_numbers = max(kernel_numbers, add_novelty(source, rule_base, precision, prefix))
    if intervals := intervals_in(rule_base.outputs):
        add_intervals(source, intervals, precision, prefix)

    if rule_base.framing is not None:
        add_stream(source, rule_base.framing.hop, prefix)

    numbers_on_stack = rule_base.inputs.n_features + 3 * rule_base.outputs.size + kernel_numbers
    ram = numbers_on_stack * np.dtype(real).itemsize + _FRAME_BYTES
    if front_end is not None:
        ram += front_end_numbers * np.dtype(precision.scaling).itemsize + _FRAME_BYTES
    export_id = f"0x{zlib.crc32((source.text() + header_text(rule_base, precision, prefix, '')).encode()):08x}ul"
    text, header = (
        _preamble(stem, prefix, export_id) + source.text(),
        header_text(rule_base, precision, prefix, export_id),
    )
    return CCode(stem, prefix, text, header, precision, source.constant_bytes + source.code_bytes + _CODE_BYTES, ram)
