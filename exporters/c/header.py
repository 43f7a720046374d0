"""The header: all that a caller needs to know. Fixed-point code shares all but the last two functions."""

from tsk_edge.exporters.c import learn
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.text import C_TYPES, c_column_macro, c_list_macro, c_macro, c_string
from tsk_edge.exporters.precision import Precision
from tsk_edge.rulebase import Classes, Inputs, RuleBase, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.outputs import intervals_in


def _feature_lines(inputs: Inputs, macro: str) -> list[str]:
    if inputs.names is None:
        lines = ["/* x holds the columns of the training data, which had no names, in their order. */\n"]
    else:
        lines = [
            f"/* The order of x. To use it: const char *names[] = {macro}_FEATURE_NAMES; */",
            c_list_macro(f"{macro}_FEATURE_NAMES", inputs.names) + "\n",
        ]
    if inputs.unread:
        read = [f"x[{column}]" for column in range(inputs.n_columns) if column not in inputs.unread]
        lines.append(f"/* The rules read only these; the others may hold any value: {', '.join(read)} */\n")
    for column, words in sorted(inputs.categories.items()):
        pairs = [f"{{{code}, {c_string(word)}}}" for code, word in words.items()]
        lines.append(f"/* x[{column}] is a category: pass the code from one of these pairs. */")
        lines.append(c_macro(f"{macro}_CATEGORY_{column}", pairs) + "\n")
    return lines


def _window_lines(channels: Inputs, framing: Framing, prefix: str) -> list[str]:
    macro = prefix.upper()
    read = ", ".join(str(channel) for channel in range(channels.n_columns) if channel not in channels.unread)
    return [
        "/* x is a window: its samples one after another, oldest first, each with a value for every channel. */",
        f"#define {macro}_WINDOW {framing.length}\n#define {macro}_HOP {framing.hop}",
        *([f"#define {macro}_RATE_HZ {framing.rate!r} /* samples must come at this rate */"] if framing.rate else []),
        f"#define {macro}_N_CHANNELS {channels.n_columns}",
        c_list_macro(f"{macro}_CHANNEL_NAMES", channels.column_names) + "\n",
        *(
            [f"/* The rules read only these channels; the others may hold any value: {read} */\n"]
            if channels.unread
            else []
        ),
        "/* The state of one stream of samples. Start with all of it zero, as a static variable is. */",
        "typedef struct {",
        f"    {prefix}_input_t window[{macro}_N_FEATURES]; /* a ring; right after an answer, it is its x */",
        "    unsigned long first_row, last_row; /* the samples that the answer covers, counting all pushed from 1 */",
        "    unsigned long next;",
        "    long n_samples;",
        f"}} {prefix}_stream_t;\n",
    ]


def _stream_lines(prefix: str) -> list[str]:
    waiting = f"{prefix.upper()}_WAITING"
    return [
        f"/* Takes one sample. Returns {waiting} unless it completes a window, and else answers as {prefix}_predict.",
        f"   {prefix}_unfamiliar(stream->window) then says whether to trust that, as with a dead channel.",
        "   For a sample that is missing or infinite it returns -1 at once, and the next window begins after it. */",
        f"#define {waiting} (-2)",
        f"int {prefix}_push({prefix}_stream_t *stream, const {prefix}_input_t *sample, {prefix}_output_t *out);\n",
        "/* Forgets the samples so far, after a gap in time or before another recording. Rows go on counting. */",
        f"void {prefix}_restart({prefix}_stream_t *stream);\n",
    ]


def bad_row_comment(inputs: Inputs, nan: str, refused: list[str], no_answer: str) -> str:
    missing = " or ".join([nan, *(f"{marker:g}" for marker in inputs.markers)])
    refused = [*refused, "an unknown code"] if inputs.categories else refused
    refusal = f"sets `out` to {no_answer} and returns -1."
    if inputs.fill is None:
        return f"For a row with {' or '.join([missing, *refused])}, {refusal}"
    unfilled = ", ".join(f"x[{column}]" for column, fills in enumerate(inputs.fills_column) if not fills)
    filling = f"A missing value ({missing}) is filled in{f', but refused in {unfilled}' if unfilled else ''}."
    return f"For a row with {' or '.join(refused)}, {refusal}\n   {filling}" if refused else filling


def what_predict_does(rule_base: RuleBase, units: str) -> str:
    outputs, gives = rule_base.outputs, "the prediction, and returns 0"
    if isinstance(outputs, Targets):
        gives = "each target's prediction, and returns 0"
    if isinstance(outputs, Classes):
        gives = "the probabilities, and returns the class index"
        if (threshold := outputs.threshold) is not None:
            gives += f":\n   class {threshold.class_index} from a probability of {threshold.probability:.6g}"
    return f"Takes one {'row' if rule_base.framing is None else 'window'} {units}, sets `out` to {gives}."


def definitions(rule_base: RuleBase, input_type: str, output_type: str, prefix: str) -> list[str]:
    inputs, outputs, framing, macro = rule_base.raw_inputs, rule_base.outputs, rule_base.framing, prefix.upper()
    lines = [
        f"#define {macro}_N_FEATURES {rule_base.row_size}\n#define {macro}_N_OUTPUTS {outputs.size}\n",
        f"typedef {input_type} {prefix}_input_t;\ntypedef {output_type} {prefix}_output_t;\n",
        *(_feature_lines(inputs, macro) if framing is None else _window_lines(inputs, framing, prefix)),
    ]
    if isinstance(outputs, Targets):
        lines.append(c_list_macro(f"{macro}_TARGET_NAMES", outputs.names) + "\n")
    if isinstance(outputs, Classes):
        lines.append(c_list_macro(f"{macro}_CLASS_NAMES", outputs.labels.tolist()) + "\n")
    return lines


def shared_functions(rule_base: RuleBase, extras: Extras, prefix: str) -> list[str]:
    lines = [] if rule_base.framing is None else _stream_lines(prefix)
    if extras.self_test:
        lines += [
            "/* Returns 0 if this build gives the answers that were checked at export, on a few made-up rows.",
            f"   It overwrites `scratch`, which has room for {prefix.upper()}_N_FEATURES values. */",
            f"int {prefix}_self_test({prefix}_input_t *scratch);\n",
        ]
    return lines


def float_definitions(rule_base: RuleBase, precision: Precision, offsets: Array, prefix: str) -> list[str]:
    lines = definitions(rule_base, C_TYPES[precision.input], C_TYPES[precision.output], prefix)
    if offsets.any():
        lines += [
            "/* Pass each value LESS ITS OFFSET, which lets a float hold it finely enough. Subtract before you convert",
            "   to float. A row that still has its offsets gets no answer. */",
            c_column_macro(f"{prefix.upper()}_INPUT_OFFSETS", offsets, rule_base.raw_inputs.column_names) + "\n",
        ]
    return lines


def float_functions(
    rule_base: RuleBase, precision: Precision, offsets: Array, extras: Extras, prefix: str
) -> list[str]:
    input_type, output_type = C_TYPES[precision.input], C_TYPES[precision.output]
    lines = [
        f"/* {what_predict_does(rule_base, 'less its offsets' if offsets.any() else 'in raw units')}",
        f"   {bad_row_comment(rule_base.raw_inputs, 'NaN', ['infinity'], 'NaN')}",
        "   It keeps no state and uses no heap. */",
        f"int {prefix}_predict(const {input_type} *x, {output_type} *out);\n",
        "/* How unlike the training rows a row is, or NaN where it has no answer. */",
        f"float {prefix}_novelty(const {input_type} *x);\n",
        "/* 1 where the answer should not be trusted: the novelty is above 1, or NaN. Else 0. */",
        f"int {prefix}_unfamiliar(const {input_type} *x);\n",
    ]
    if intervals := intervals_in(rule_base.outputs):
        lines += [
            "/* Sets `ends` to two bounds an output, which hold for the share `coverage` of new rows, and returns 0.",
            f"   Returns -1 for a row without an answer, or a coverage above {intervals[0].coverages[-1]:g}. */",
            f"int {prefix}_predict_interval(const {input_type} *x, float coverage, {output_type} *ends);\n",
        ]
    if extras.learn:
        lines += learn.header_lines(rule_base, precision.arithmetic, prefix)
    return lines + shared_functions(rule_base, extras, prefix)
