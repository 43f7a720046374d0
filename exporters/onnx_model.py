"""The whole ONNX file: input transform, one family's nodes, outputs and metadata."""

import json
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from tsk_edge.exporters.graph import Graph, element_type
from tsk_edge.exporters.onnx_heads import heads_scores
from tsk_edge.exporters.onnx_yager import yager_scores
from tsk_edge.exporters.precision import Precision, stored_arrays
from tsk_edge.rulebase import Classes, Heads, Inputs, RuleBase, Target
from tsk_edge.rulebase.inputs import SATURATION
from tsk_edge.rulebase.outputs import MIN_PROBABILITY
from tsk_edge.rulebase.storage import PROFILE_ARRAYS, facts_of
from tsk_edge.runtimes.onnx_file import CHECKSUM_KEY, PRODUCER, seal

OPSET, IR_VERSION = 17, 8
_LONG_ROW = 500


def _features(g: Graph, inputs: Inputs, precision: Precision) -> tuple[str, str, list[str]]:
    """The scaled features; X without the NaN that get filled; and a rows x 1 mask for each other refusal."""
    dtype = precision.scaling

    def number(value: float) -> str:
        return g.constant(value, dtype)

    def count(mask: str) -> str:
        return g.op("ReduceSum", g.cast(mask, np.float32), [1])

    def is_nan(value: str) -> str:  # old runtimes have IsNaN for float32 alone
        return g.op("Not", g.op("Equal", value, value))

    values = "X" if inputs.columns is None else g.op("Gather", "X", g.stored("columns", "int32"), axis=1)
    values = values if dtype == precision.input else g.cast(values, dtype)
    checked, refusals, missing = "X", [], []
    levels = None if inputs.levels is None else g.stored("levels", dtype)
    numeric = None if levels is None else g.op("Less", levels, number(0))
    for marker in inputs.marker_values:
        marked = g.op("Equal", values, number(marker))
        missing.append(marked if numeric is None else g.op("And", marked, numeric))
    if inputs.fill is None:
        refusals += [g.cast(count(mask), bool) for mask in missing]
        missing = []
    else:
        checked = g.op("Where", is_nan("X"), g.constant(0, precision.input), "X")
        missing.append(is_nan(values))
    if inputs.clip_low is not None:
        values = g.op("Min", g.op("Max", values, g.stored("clip_low", dtype)), g.stored("clip_high", dtype))
    for mask in missing:
        values = g.op("Where", mask, g.stored("fill", dtype), values)
    if levels is not None and numeric is not None:
        chosen = g.op("And", g.op("Equal", values, levels), g.op("Not", numeric))
        refusals.append(g.op("Less", count(chosen), g.constant(len(inputs.categories), np.float32)))
        values = g.op("Where", numeric, values, g.cast(chosen, dtype))
    low = g.stored("low", dtype)
    width = g.op("Sub", g.stored("high", dtype), low)
    varies = g.op("Greater", width, number(0))
    scale = g.op("Div", g.cast(varies, dtype), g.op("Where", varies, width, number(1)))
    scaled = g.op("Mul", g.op("Sub", values, low), scale)
    return (
        g.op("Clip", scaled if dtype == g.real else g.cast(scaled, g.real), -SATURATION, SATURATION),
        checked,
        refusals,
    )


def _poison(g: Graph, inputs: Inputs, checked: str, refusals: list[str], precision: Precision, plus: float) -> str:
    """Rows x 1: `plus` for a row with an answer, else NaN. Zero times NaN or infinity is NaN."""
    zeros = g.filled([1, inputs.n_columns], 0, precision.input)
    bias = g.constant([plus], precision.input)
    if inputs.n_columns < _LONG_ROW:
        poison = g.op("Gemm", checked, zeros, bias, transB=1)
    else:  # the same product, in the order that is fast for long rows
        poison = g.op("Reshape", g.op("Gemm", zeros, checked, bias, transB=1), [-1, 1])
    for refused in refusals:
        poison = g.op("Where", refused, g.constant(np.nan, precision.input), poison)
    return poison if precision.input == precision.output else g.cast(poison, precision.output)


def _scores(g: Graph, model: RuleBase, z: str, gain: float) -> str:
    weights = g.stored("weights", "float32")
    if "weight_steps" in g.arrays:
        weights = g.op("Mul", weights, "weight_steps")
    weights, biases = g.op("Mul", g.cast(weights, g.real), gain), g.op("Mul", g.stored("biases"), gain)
    if isinstance(model.antecedents, Heads):
        return heads_scores(g, model, model.antecedents, z, weights, biases)
    return yager_scores(g, model, model.antecedents, z, weights, biases)


def _probabilities(g: Graph, model: RuleBase, output: Classes, z: str) -> str:
    if output.temperature is not None:
        return g.op("Softmax", _scores(g, model, z, 1 / output.temperature))
    positive = g.op("Clip", _scores(g, model, z, 1.0), 0.0)
    total = g.op("ReduceSum", positive, [1])
    top_up = g.op("Div", g.op("Clip", g.op("Sub", 1.0, total), 0.0), float(output.size))
    return g.op("Add", g.op("Div", positive, g.op("Clip", total, 1.0)), top_up)


def build_onnx(model: RuleBase, precision: Precision, extra_facts: dict[str, Any]) -> bytes:
    arrays, output = stored_arrays(model, precision), model.output
    g = Graph(arrays, precision.arithmetic)
    z, checked, refusals = _features(g, model.inputs, precision)

    def as_output(value: str) -> str:
        return value if g.real == precision.output else g.cast(value, precision.output)

    def declare(name: str, dtype: str, *shape: int) -> Any:
        return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape])

    if isinstance(output, Target):
        scaled = g.op("Mul", as_output(_scores(g, model, z, 1.0)), g.constant(output.scale, precision.output))
        poison = _poison(g, model.inputs, checked, refusals, precision, 0.0)
        offset = g.op("Add", poison, g.constant(output.offset, precision.output))
        g.op("Reshape", g.op("Add", scaled, offset), [-1], name="prediction")
        outputs = [declare("prediction", precision.output)]
    else:
        poison = _poison(g, model.inputs, checked, refusals, precision, MIN_PROBABILITY if output.temperature else 0.0)
        g.op("Add", as_output(_probabilities(g, model, output, z)), poison, name="probabilities")
        best = g.op("Where", g.op("IsNaN", poison), [-1], g.op("ArgMax", "probabilities", axis=1))
        g.op("Reshape", best, [-1], name="class_index")
        outputs = [declare("class_index", "int64"), declare("probabilities", precision.output, output.size)]

    for name in PROFILE_ARRAYS if model.profile else ():
        g.op("Shape", name)  # runtimes warn about an initialiser that no node reads
    initialisers = [numpy_helper.from_array(values, name) for name, values in arrays.items()]
    graph = helper.make_graph(
        g.nodes,
        model.antecedents.family,
        [declare("X", precision.input, model.inputs.n_columns)],
        outputs,
        initialisers,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name=PRODUCER)
    facts = {key: json.dumps(value, separators=(",", ":")) for key, value in (facts_of(model) | extra_facts).items()}
    helper.set_model_props(proto, facts | {CHECKSUM_KEY: "0" * 64})
    return seal(proto.SerializeToString(deterministic=True))
