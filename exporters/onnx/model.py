"""The whole ONNX file: a program's steps, the named results and the metadata."""

import json
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from tsk_edge.exporters.fast_paths import with_fast_paths
from tsk_edge.exporters.onnx import (
    fast_forest,
    fast_heads,
    fast_yager,
    features,
    novelty,
    outputs,
    rules,
    slices,
    windows,
)
from tsk_edge.exporters.onnx.graph import Graph, element_type
from tsk_edge.exporters.precision import Precision, narrowed, stored_arrays
from tsk_edge.exporters.program import Program, Step, by_name, lower
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.familiarity import NOVELTY, NOVELTY_REACH, RANGE_LIMIT_ARRAY, UNFAMILIAR
from tsk_edge.rulebase.outputs import CLASS_INDEX
from tsk_edge.rulebase.outputs.anomaly import ANOMALY, SCORE
from tsk_edge.rulebase.storage import metadata_of
from tsk_edge.runtimes.onnx_file import CHECKSUM_KEY, PRODUCER, input_shape, seal

OPSET, IR_VERSION = 17, 8
_RESULT_TYPES = {CLASS_INDEX: "int64", NOVELTY: "float32", UNFAMILIAR: "bool", ANOMALY: "bool"}

# Each takes the graph, its step and the values that the step reads, and returns the one that it gives.
EMITTERS = by_name(
    features.check_samples,
    windows.window_features,
    slices.slice_features,
    features.linear_map,
    features.row_scale,
    features.scale_columns,
    rules.fire_rules,
    rules.fire_general,
    rules.mix_scores,
    fast_heads.score_heads,
    fast_forest.score_forest,
    fast_yager.look_up_yager,
    outputs.choose_class,
    outputs.rescale_targets,
    novelty.outside_ranges,
    novelty.telling_blanks,
    novelty.dead_channels,
    novelty.no_rule_fires,
    novelty.far_from_training,
)


def _add_program(graph: Graph, program: Program) -> None:
    values = {"x": "X"}

    def emit(step: Step[Any]) -> str:
        result = EMITTERS[step.kind](graph, step, *(values[array.name] for array in step.reads))
        if step.gives is not None:
            values[step.gives.name] = result
        return result

    for step in program.features:
        emit(step)
    unclipped, reach = values["z"], program.rule_base.inputs.reach
    values["z"] = graph.op("Clip", unclipped, -reach, 1 + reach)
    for step in program.answer:
        emit(step)
    mask = values.get("out") or graph.convert(graph.nan_mask(0.0), graph.precision.input, graph.precision.output)

    values["z"] = graph.op("Clip", unclipped, -NOVELTY_REACH, 1 + NOVELTY_REACH)
    scores = list(map(emit, program.novelty))
    if program.rule_base.familiarity is None:  # a distance is never below 0, but the other scores can be
        scores.append(graph.constant([0.0], graph.real))
    score = reduce(partial(graph.op, "Max"), scores)
    zero_or_nan = graph.convert(graph.op("Sub", mask, mask), graph.precision.output, "float32")
    graph.op("Reshape", graph.op("Add", graph.convert(score, graph.real, "float32"), zero_or_nan), [-1], name=NOVELTY)
    graph.op("Not", graph.op("LessOrEqual", NOVELTY, graph.constant(1.0, "float32")), name=UNFAMILIAR)  # NaN too
    if program.rule_base.is_detector:
        graph.op("Identity", NOVELTY, name=SCORE)
        graph.op("Identity", UNFAMILIAR, name=ANOMALY)


def _declare(name: str, dtype: str, shape: tuple[int | str, ...]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape])


def build_onnx(rule_base: RuleBase, precision: Precision, extra_metadata: dict[str, Any]) -> bytes:
    arrays, shapes = stored_arrays(rule_base, precision), rule_base.result_shapes
    if rule_base.range_limit is not None:
        arrays[RANGE_LIMIT_ARRAY] = np.array([rule_base.range_limit], np.float32)
    if precision.weights != "float32":  # a weight that rounds to 0 can leave its feature unread
        rule_base = narrowed(rule_base, precision.weights)
    too_coarse = set() if precision.arithmetic == "float32" else {"look_up_yager"}
    program = with_fast_paths(lower(rule_base), set(EMITTERS) - too_coarse)
    program.require_kinds(EMITTERS, "ONNX")
    graph = Graph(arrays, precision, rule_base.framing)
    _add_program(graph, program)
    read = {name for node in graph.nodes for name in node.input}
    for name in arrays:
        if name not in read:
            graph.op("Shape", name)  # runtimes warn about an initialiser that no node reads

    inputs = [_declare("X", precision.input, input_shape(rule_base))]
    results = [_declare(name, _RESULT_TYPES.get(name, precision.output), shapes[name]) for name in shapes]
    initialisers = [numpy_helper.from_array(values, name) for name, values in arrays.items()]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, rule_base.card.family, inputs, results, initialisers),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name=PRODUCER,
    )
    metadata = metadata_of(rule_base) | extra_metadata
    entries = {key: json.dumps(value, separators=(",", ":")) for key, value in metadata.items()}
    helper.set_model_props(proto, entries | {CHECKSUM_KEY: "0" * 64})
    return seal(proto.SerializeToString(deterministic=True))
