"""A rule base as a C99 source file and its header."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tsk_edge.errors import quote, require
from tsk_edge.exporters.c_rules import heads_constants, yager_constants
from tsk_edge.exporters.c_text import C_TYPES, Source, c_list_macro, c_macro, c_string
from tsk_edge.exporters.precision import Precision, as_stored, stored_arrays
from tsk_edge.rulebase import Classes, Heads, Inputs, RuleBase, Target
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.inputs import SATURATION
from tsk_edge.rulebase.outputs import MIN_PROBABILITY

# Upper bounds for a Cortex-M4 at -Os, which tests/test_c.py holds to the compiler's own figures.
_CODE_BYTES, _FRAME_BYTES = 2048, 256
_BITS = {  # the unsigned type, then all but the sign, infinity and minus infinity
    "float32": ("uint32_t", "0x7fffffffu", "0x7f800000u", "0xff800000u"),
    "float64": ("uint64_t", "0x7fffffffffffffffu", "0x7ff0000000000000u", "0xfff0000000000000u"),
}


@dataclass(frozen=True)
class CCode:
    stem: str
    function: str
    source: str
    header: str
    precision: Precision
    n_outputs: int
    flash: int
    ram: int


def _header(model: RuleBase, precision: Precision, prefix: str) -> str:
    inputs, output, macro = model.inputs, model.output, prefix.upper()
    input_type, output_type = C_TYPES[precision.input], C_TYPES[precision.output]
    lines = [
        f"/* {model.antecedents.family.upper()} {output.task} model, written by tsk-edge. */",
        f"#ifndef {macro}_TSK_EDGE_H\n#define {macro}_TSK_EDGE_H\n",
        f"#define {macro}_N_FEATURES {inputs.n_columns}\n#define {macro}_N_OUTPUTS {output.size}\n",
        f"typedef {input_type} {prefix}_input_t;\ntypedef {output_type} {prefix}_output_t;\n",
    ]
    if inputs.names is None:
        lines.append("/* x holds the columns of the training data, which had no names, in their order. */\n")
    else:
        lines.append(f"/* The order of x. To use it: const char *names[] = {macro}_FEATURE_NAMES; */")
        lines.append(c_list_macro(f"{macro}_FEATURE_NAMES", inputs.names) + "\n")
    for column, words in sorted(inputs.categories.items()):
        lines.append(f"/* x[{column}] is a category: pass the code from one of these pairs. */")
        lines.append(
            c_macro(f"{macro}_CATEGORY_{column}", (f"{{{code}, {c_string(word)}}}" for code, word in words.items()))
            + "\n"
        )
    if isinstance(output, Classes):
        lines.append(c_list_macro(f"{macro}_CLASS_NAMES", output.labels.tolist()) + "\n")
    gives = (
        "the probabilities, and returns the class index"
        if isinstance(output, Classes)
        else "the prediction, and returns 0"
    )
    missing = " or ".join(["NaN", *(f"{marker:g}" for marker in inputs.markers)])
    refused = [
        *([missing] if inputs.fill is None else []),
        "infinity",
        *(["an unknown code"] if inputs.categories else []),
    ]
    filled = "" if inputs.fill is None else f"\n   A missing value ({missing}) is filled in."
    lines += [
        '#ifdef __cplusplus\nextern "C" {\n#endif\n',
        f"/* Takes one row in raw units, sets `out` to {gives}.\n"
        f"   For a row with {' or '.join(refused)}, sets `out` to NaN and returns -1.{filled}\n"
        "   It keeps no state and uses no heap. */",
        f"int {prefix}_predict(const {input_type} *x, {output_type} *out);\n",
        "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
    ]
    return "\n".join(lines)


def _input_constants(out: Source, inputs: Inputs, arrays: Mapping[str, Array], precision: Precision) -> None:
    out.define("N_COLUMNS", inputs.n_columns)
    out.define("N_FEATURES", inputs.n_features)
    out.define("N_CATEGORIES", len(inputs.categories))
    out.define("N_MARKERS", len(inputs.marker_values))
    out.define("HAS_FILL", int(inputs.fill is not None))
    out.define("HAS_CLIP", int(inputs.clip_low is not None))
    out.define("COLUMN(i)", "(i)" if inputs.columns is None else "columns[i]")
    out.define("IS_NUMERIC(i)", "(levels[i] < 0)" if inputs.categories else 1)
    out.number("SATURATION", SATURATION, precision.scaling)
    for name in ("columns", "clip_low", "clip_high", "fill", "levels", "low"):
        if name in arrays:
            out.array(name, arrays[name])
    out.array("scale", inputs.scale.astype(precision.scaling))
    if inputs.markers:
        out.array("markers", np.array(inputs.marker_values, precision.input))


def _output_constants(out: Source, output: Classes | Target, precision: Precision) -> None:
    out.define("N_OUTPUTS", output.size)
    if isinstance(output, Target):
        out.number("TARGET_SCALE", output.scale, precision.output)
        out.number("TARGET_OFFSET", output.offset, precision.output)
    elif output.temperature is not None:
        out.number("SHARPNESS", math.log2(math.e) / output.temperature, precision.arithmetic)
        out.number("MIN_PROBABILITY", MIN_PROBABILITY, precision.arithmetic)


def build_c(model: RuleBase, precision: Precision, stem: str) -> CCode:
    require(re.fullmatch(r"[\w .+-]+", stem, re.ASCII), f"{quote(stem)} cannot name C files; use letters, digits and _")
    prefix = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"\W", "_", stem))
    arrays, model, real = stored_arrays(model, precision), as_stored(model, precision), precision.arithmetic

    out = Source()
    out.add(f'/* Written by tsk-edge. {stem}.h says how to call it. */\n#include "{stem}.h"\n')
    out.add("#include <math.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <string.h>\n")
    types = {"input_t": precision.input, "scaling_t": precision.scaling, "real": real, "output_t": precision.output}
    for name, dtype in types.items():
        out.add(f"typedef {C_TYPES[dtype]} {name};")
    out.add(f"typedef {_BITS[precision.input][0]} input_bits_t;\ntypedef {_BITS[real][0]} real_bits_t;\n")
    out.define("MAGNITUDE_BITS", _BITS[precision.input][1])
    out.define("INFINITY_BITS", _BITS[precision.input][2])
    out.define("MOST_NEGATIVE_BITS", _BITS[real][3])
    out.define("PREDICT", f"{prefix}_predict")
    _output_constants(out, model.output, precision)
    _input_constants(out, model.inputs, arrays, precision)
    if isinstance(model.antecedents, Heads):
        kernel, on_stack = "heads.c", heads_constants(out, model, model.antecedents, arrays, real)
    else:
        kernel, on_stack = "yager.c", yager_constants(out, model, model.antecedents, arrays, real)
    halves = [] if precision.weights == "float32" else ["half.c"]
    for part in (f"math_{C_TYPES[real]}.c", *halves, "inputs.c", kernel, "predict.c"):
        out.include(part)

    ram = (model.inputs.n_features + model.output.size + on_stack) * np.dtype(real).itemsize + _FRAME_BYTES
    header, flash = _header(model, precision, prefix), out.constant_bytes + _CODE_BYTES
    return CCode(stem, f"{prefix}_predict", out.text(), header, precision, model.output.size, flash, ram)
