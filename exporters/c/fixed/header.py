"""The header of fixed-point code."""

from tsk_edge.exporters.c import header
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.numbers import ONE
from tsk_edge.exporters.c.fixed.units import Units
from tsk_edge.exporters.c.text import C_TYPES, c_column_macro
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.outputs import intervals_in

_COVERAGES = (0.5, 0.8, 0.9, 0.95, 0.99)


def _output_lines(rule_base: RuleBase, units: Units, macro: str) -> list[str]:
    outputs = rule_base.outputs
    if isinstance(outputs, Classes):
        return [f"#define {macro}_CERTAIN {ONE}L /* a probability of 1; they add up to exactly this */\n"]
    lines = [
        "/* An output n stands for offset + n * step. */",
        c_column_macro(f"{macro}_OUTPUT_STEPS", units.steps, outputs.score_names),
        c_column_macro(f"{macro}_OUTPUT_OFFSETS", units.offsets, outputs.score_names) + "\n",
    ]
    if intervals := intervals_in(outputs):
        lines.append("/* In the outputs' steps: the truth is this near to the prediction for so many rows in 100. */")
        for coverage in (coverage for coverage in _COVERAGES if coverage <= intervals[0].coverages[-1]):
            widths = ", ".join(f"{width:.0f}" for width in outputs.half_width(coverage) / units.steps)
            lines.append(f"#define {macro}_HALF_WIDTHS_{100 * coverage:.0f} {{{widths}}}")
        lines.append("")
    return lines


def definitions(rule_base: RuleBase, units: Units, output_units: Units, prefix: str) -> list[str]:
    macro, names = prefix.upper(), rule_base.raw_inputs.column_names
    return [
        "#include <stdint.h>\n",
        *header.definitions(rule_base, C_TYPES[units.dtype], "int32_t", prefix),
        "/* Pass each value as a whole number of steps from its offset: (value - offset) / step, rounded.",
        f"   Stop at {macro}_MOST_INPUT on either side, and do not let it wrap around. */",
        c_column_macro(f"{macro}_INPUT_STEPS", units.steps, names),
        c_column_macro(f"{macro}_INPUT_OFFSETS", units.offsets, names),
        f"#define {macro}_MOST_INPUT {units.most}",
        f"#define {macro}_MISSING ({units.missing + 1} - 1)",
        f"#define {macro}_NO_ANSWER ({output_units.missing + 1} - 1)\n",
        *_output_lines(rule_base, output_units, macro),
    ]


def functions(rule_base: RuleBase, extras: Extras, prefix: str) -> list[str]:
    macro, row = prefix.upper(), "row" if rule_base.framing is None else "sample"
    lines = [
        f"/* {header.what_predict_does(rule_base, 'in the units above')}",
        f"   {header.bad_row_comment(rule_base.raw_inputs, f'{macro}_MISSING', [], f'{macro}_NO_ANSWER')}",
        "   It keeps no state, uses no heap, and cannot overflow. */",
        f"int {prefix}_predict(const {prefix}_input_t *x, {prefix}_output_t *out);\n",
        "/* 1 where the answer should not be trusted, as the row is unlike those of training or has none. Else 0. */",
        f"int {prefix}_unfamiliar(const {prefix}_input_t *x);\n",
        *header.shared_functions(rule_base, extras, prefix),
    ]
    if extras.float_wrapper:
        lines += [
            f"/* From one {row} in raw units, where NaN and infinity are missing; and back from the outputs. */",
            f"void {prefix}_from_floats(const float *values, {prefix}_input_t *x);",
            f"void {prefix}_to_floats(const {prefix}_output_t *out, float *values);\n",
        ]
        if rule_base.framing is None:
            lines.append(f"/* Both, around {prefix}_predict. */")
            lines.append(f"int {prefix}_predict_floats(const float *row, float *values);\n")
    return lines
