"""From a raw row to the scaled features, in float C."""

from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.code import levels_of, unless_none_set
from tsk_edge.exporters.c.costs import count
from tsk_edge.exporters.c.ops import spend, spend_on_sum
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.c.text import c_number
from tsk_edge.exporters.c.windows import FloatWindow
from tsk_edge.exporters.program import Step
from tsk_edge.formulas.ops import TINY
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import LinearMap, RowScale
from tsk_edge.rulebase.front_end.windows import WindowFeatures


class RawRange(NamedTuple):
    """Where a column's values would lie if the caller forgot its offset."""

    column: int
    least: float
    most: float


def lacks_offsets(source: Source, step: Step[RawRange]) -> None:
    column, *ends = step.part
    least, most = (c_number(end, source.dialect.types["input"]) for end in ends)
    source.add("features.lacks_offsets", column=column, least=least, most=most)


def _markers(source: Source, inputs: Inputs) -> Array | None:
    """The marks for "missing", as they arrive: for each feature less its offset, or 1 x marks without offsets."""
    if not inputs.markers:
        return None
    offsets = source.names["offsets"][inputs.sources]
    markers = np.array(inputs.marker_values) - (offsets[:, None] if offsets.any() else np.zeros((1, 1)))
    return markers.astype(source.dialect.types["input"])


def check_samples(source: Source, step: Step[FrontEnd]) -> None:
    channels = step.part.channels
    n_markers, n_read = len(channels.marker_values), step.part.row_size * channels.is_read.mean()
    is_unread, markers = unless_none_set(~channels.is_read), _markers(source, channels)
    source.add("features.check_samples", is_unread=is_unread, n_markers=n_markers, channel_markers=markers)
    source.spend(n_read, "check_samples")
    spend(source, n_read * n_markers, "compare", source.dialect.types["input"])


def row_scale(source: Source, step: Step[RowScale]) -> None:
    dtype, width, norm = source.dialect.types["scaling"], step.part.n_inputs, step.part.norm
    source.add(
        "features.row_scale",
        name=source.function_of(step),
        given=source.type_of(step.reads[0]),
        width=width,
        norm=norm,
        sum_type=spend_on_sum(source, width * (2 if norm == "snv" else 1), width, dtype),
        tiny=c_number(TINY, dtype),
    )
    source.tally.add("float one row_scale", n_inline=1)
    spend(source, width, {"snv": "add add multiply divide", "l2": "multiply divide"}.get(norm, "divide"), dtype)
    spend(source, 1, "root", dtype)


def linear_map(source: Source, step: Step[LinearMap]) -> None:
    part, dtype = step.part, source.dialect.types["scaling"]
    n_terms = part.n_outputs * part.width
    source.add(
        "features.linear_map",
        name=source.function_of(step),
        given=source.type_of(step.reads[0]),
        n_outputs=part.n_outputs,
        width=part.width,
        sum_type=spend_on_sum(source, n_terms, part.width, dtype),
        kernels=part.kernels.astype(dtype),
        choices=part.choices if len(part.kernels) > 1 else None,
        starts=part.starts,
        run_centres=None if part.centres is None else part.centres.astype(dtype),
    )
    source.tally.add("float one linear_map", n_terms, n_inline=1)
    n_products = n_terms * ((part.kernels != 1) & (part.kernels != 0))[part.choices].mean()
    spend(source, n_products, "multiply", dtype)
    spend(source, n_terms * (part.centres is not None), "add", dtype)


def window_features(source: Source, step: Step[WindowFeatures]) -> None:
    FloatWindow(source, step.part).add()


def scale_columns(source: Source, step: Step[Inputs]) -> None:
    inputs, given, dtype = step.part, source.type_of(step.reads[0]), source.dialect.types["scaling"]
    raw = {name: getattr(inputs, name) for name in ("low", "fill", "clip_low", "clip_high")}
    tables = {
        f"{name}s": None if values is None else values.astype(source.dialect.types["input"])
        for name, values in raw.items()
    }
    scales = inputs.float32_scale if inputs.scaled_in_float32 else inputs.scale.astype(dtype)
    if inputs.scaled_in_float32:
        tables["lows"] = inputs.low.astype(np.float32)
    shared = {"columns": inputs.sources, "is_ignored": unless_none_set(inputs.is_ignored)}
    shared["levels"] = levels_of(inputs)
    if inputs.markers or inputs.fill is not None:
        columns = source.table("columns", inputs.sources, keeps_axes=inputs.n_features == 1)
        markers = {"n_markers": len(inputs.marker_values), "markers": _markers(source, inputs)}
        source.add("features.is_missing", given=given, **markers, **shared | {"columns": columns})
        source.spend(inputs.n_features, "is_missing")
    source.add(
        "features.scale_columns",
        given=given,
        in_float=inputs.scaled_in_float32,
        has_markers=bool(inputs.markers),
        n_categories=len(inputs.categories),
        unfilled=inputs.unfilled,
        scales=scales * ~inputs.is_ignored,
        **shared | tables,
    )
    if inputs.clip_low is not None or inputs.categories:
        source.spend(0, "clip or categories")
    n_comparisons = len(inputs.marker_values) + 2 * (inputs.clip_low is not None)
    source.spend(inputs.n_features, "scale_columns")
    spend(source, inputs.n_features * n_comparisons + 2 * count(~inputs.is_numeric), "compare", dtype)
    spend(source, count(~inputs.is_ignored), "add multiply", dtype)
    spend(source, inputs.n_features, "compare compare")
