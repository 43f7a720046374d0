"""The front end as C: its numbers, and a function that runs its steps one after another."""

import numpy as np

from tsk_edge.exporters.c.ops import sum_type
from tsk_edge.exporters.c.parameters import add_flags, add_markers
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.precision import Precision, smallest_integers
from tsk_edge.formulas.statistics import CROSSING_BAND
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import NORMS, TINY, LinearMap, RowScale
from tsk_edge.rulebase.front_end.windows import POWER, STATISTICS, WindowFeatures


def add_statistics(source: Source, step: WindowFeatures) -> None:
    """Which features a window has. Fixed-point code reads the same."""
    source.add(f"enum {{ {', '.join(f'IS_{name.upper()}' for name in STATISTICS)} }};")
    source.define("USES(statistic)", f"({sum(1 << int(code) for code in set(step.statistics))}u >> (statistic) & 1)")
    source.define("HAS_POWER", int(POWER in step.statistics))
    for name in ("statistics", "channels", "firsts"):
        source.array(f"window_{name}", smallest_integers(getattr(step, name)))
    if POWER in step.statistics:
        source.define("SEGMENT", step.segment)
        source.define("N_SEGMENTS", len(step.segment_starts))
        source.define("FIRST_SEGMENT", f"({step.segment_starts.start})")
        source.define("SEGMENT_STEP", step.segment_starts.step)
        source.include("library/segments.c")
        source.array("window_lasts", smallest_integers(step.lasts))


def _add_windows(source: Source, step: WindowFeatures, dtype: str) -> None:
    add_statistics(source, step)
    source.define("N_WINDOW_FEATURES", step.n_outputs)
    source.number("CROSSING_BAND", CROSSING_BAND, dtype)
    source.add(f"typedef {sum_type(step.length, dtype)} window_sum_t;")
    if POWER in step.statistics:
        source.number("BIN_WEIGHT", step.bin_weights[0], dtype)
        source.array("floors", step.floors.astype(dtype))
        for name, wave in (("cosines", np.cos), ("sines", np.sin)):
            source.array(name, wave(2 * np.pi * np.arange(step.segment) / step.segment).astype(dtype))
    source.include("library/windows.c")


def _add_linear_map(source: Source, step: LinearMap, name: str, given: str, dtype: str) -> None:
    source.array(f"{name}_kernels", step.kernels.astype(dtype))
    source.array(f"{name}_starts", smallest_integers(step.starts))
    value, kernel = f"(scaling_t)x[{name}_starts[i] + j]", "j"
    if len(step.kernels) > 1:
        source.array(f"{name}_choices", smallest_integers(step.choices))
        kernel = f"(size_t){name}_choices[i] * {step.width} + j"
    if step.centres is not None:
        source.array(f"{name}_centres", step.centres.astype(dtype))
        value = f"({value} - {name}_centres[{name}_starts[i] + j])"
    body = [
        f"for (size_t i = 0; i < {step.n_outputs}; i++) {{",
        f"    {sum_type(step.width, dtype)} sum = 0;",
        f"    for (size_t j = 0; j < {step.width}; j++) sum += {name}_kernels[{kernel}] * {value};",
        "    out[i] = (scaling_t)sum;",
        "}",
    ]
    source.function(f"void {name}(const {given} *x, scaling_t *out)", body)


def _add_row_scale(source: Source, step: RowScale, name: str, given: str) -> None:
    body = [
        f"for (size_t i = 0; i < {step.n_inputs}; i++) out[i] = x[i];",
        f"scale_row(out, {step.n_inputs}, NORM_{step.norm.upper()});",
    ]
    source.function(f"void {name}(const {given} *x, scaling_t *out)", body)


def add_front_end(source: Source, front_end: FrontEnd, precision: Precision, offsets: Array) -> int:
    """Adds read_features. Returns how many numbers it keeps on the stack."""
    dtype = precision.scaling
    source.define("N_CHANNELS", front_end.channels.n_columns)
    source.define("WINDOW", 1 if front_end.framing is None else front_end.framing.length)
    source.number("TINY", TINY, dtype)
    for function in ("sqrt", "log10", "fabs"):
        source.define(function.upper(), function + ("f" if dtype == "float32" else ""))
    if widths := [step.n_inputs for step in front_end.steps if isinstance(step, RowScale)]:
        source.add(f"enum {{ {', '.join(f'NORM_{norm.upper()}' for norm in NORMS)} }};")
        source.add(f"typedef {sum_type(max(widths), dtype)} row_sum_t;")
        source.include("library/row_scale.c")

    add_markers(source, "channel_marker", front_end.channels, offsets, precision.input)
    add_flags(source, "is_unread", ~front_end.channels.is_read)
    source.include("library/samples.c", "front end")
    body, values = ["if (SEEMS_RAW(x) || !are_readings(x, (size_t)WINDOW * N_CHANNELS)) return 0;"], "x"
    for place, step in enumerate(front_end.steps):
        name, given = f"step{place}", "scaling_t" if place else "input_t"
        if isinstance(step, WindowFeatures):
            name = "window_features"
            _add_windows(source, step, dtype)
        elif isinstance(step, LinearMap):
            _add_linear_map(source, step, name, given, dtype)
        else:
            _add_row_scale(source, step, name, given)
        body += [f"scaling_t values{place}[{step.n_outputs}];", f"{name}({values}, values{place});"]
        values = f"values{place}"
        source.used.append(step.kind)
    source.function(
        "int read_features(const input_t *x, real *z, scaling_t reach)",
        [*body, f"return scale_columns({values}, z, reach);"],
    )
    return sum(step.n_outputs for step in front_end.steps)


def add_dead_channels(source: Source, front_end: FrontEnd) -> None:
    if front_end.watched:
        source.define("N_WATCHED", len(front_end.watched))
        source.array("watched", smallest_integers(np.array(front_end.watched)))
        source.include("library/dead.c")


def add_stream(source: Source, hop: int, prefix: str) -> None:
    source.add(f"typedef {prefix}_stream_t stream_t;")
    source.define("HOP", hop)
    source.define("WAITING", f"{prefix.upper()}_WAITING")
    for function in ("push", "restart"):
        source.define(function.upper(), f"{prefix}_{function}")
    source.include("library/stream.c", "stream")
