"""The whole ONNX file: the input transform, the rules, the named results and the metadata."""

import json
from functools import partial
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from tsk_edge.exporters.onnx.graph import Graph, element_type
from tsk_edge.exporters.onnx.inputs import Features, nan_mask, read_features
from tsk_edge.exporters.onnx.novelty import novelty
from tsk_edge.exporters.onnx.ops import formula_nodes
from tsk_edge.exporters.onnx.paths import choose_scores
from tsk_edge.exporters.onnx.plain import Operands
from tsk_edge.exporters.precision import Precision, stored_arrays
from tsk_edge.rulebase import Classes, Outputs, RuleBase, Targets
from tsk_edge.rulebase.familiarity import NOVELTY, RANGE_LIMIT_ARRAY, UNFAMILIAR
from tsk_edge.rulebase.outputs import CLASS_INDEX, PREDICTION, PROBABILITIES
from tsk_edge.rulebase.storage import metadata_of
from tsk_edge.runtimes.onnx_file import CHECKSUM_KEY, PRODUCER, seal

OPSET, IR_VERSION = 17, 8
_SMALL_WEIGHTS = 30
_RESULT_TYPES = {CLASS_INDEX: "int64", NOVELTY: "float32", UNFAMILIAR: "bool"}


def _scores(graph: Graph, rule_base: RuleBase, z: str, gain: float) -> str:
    """Times `gain`, which costs nothing: it joins the weights at load."""
    weights = graph.stored("weights", "float32")
    if "weight_steps" in graph.arrays:
        weights = graph.op("Mul", weights, "weight_steps")
    weights = graph.op("Mul", graph.convert(weights, "float32", graph.real), gain)
    biases = graph.op("Mul", graph.stored("biases"), gain)
    return choose_scores(rule_base, graph.real)(graph, rule_base, Operands(z, weights, biases))


def _may_fold_gain(rule_base: RuleBase) -> bool:
    """Folding saves a node, but rounds the weights once more. That shows in a prediction where large ones cancel."""
    largest_sum = np.abs(rule_base.consequents.weights).sum(axis=2).max()
    return rule_base.outputs.main_result == PROBABILITIES or largest_sum < _SMALL_WEIGHTS


def _values(graph: Graph, rule_base: RuleBase, precision: Precision, features: Features) -> tuple[str, str]:
    """The link's values less its offset, and a mask to add: the offset, or NaN for a row without an answer."""
    link = rule_base.outputs.link
    mask_with = partial(nan_mask, graph, features, precision.input)
    if precision.output == "float32" and _may_fold_gain(rule_base):
        scores = _scores(graph, rule_base, features.z, link.gain)
    else:
        scores = graph.convert(_scores(graph, rule_base, features.z, 1.0), graph.real, precision.link)
        scores = graph.op("Mul", scores, graph.constant(link.gain, precision.link))
    if precision.output == "float32":
        mask = graph.convert(mask_with(link.offset), precision.input, precision.output)
    else:  # X's type may not hold the offset
        mask = graph.convert(mask_with(0.0), precision.input, precision.output)
        mask = graph.op("Add", mask, graph.constant(link.offset, precision.output))
    n_outputs = rule_base.outputs.size
    activated = formula_nodes(graph, partial(link.activate, n_outputs=n_outputs), scores, precision.link, n_outputs)
    return graph.convert(activated, precision.link, precision.output), mask


def _votes(graph: Graph, outputs: Classes) -> str:
    """As `Threshold.votes`: the class with a threshold gets more than any other from there on, and less below."""
    if outputs.threshold is None:
        return PROBABILITIES
    has_threshold = np.arange(outputs.size) == outputs.threshold.class_index
    thresholds = graph.constant(np.where(has_threshold, outputs.threshold.probability, 9).tolist(), "float32")
    is_reached = graph.cast(graph.op("GreaterOrEqual", PROBABILITIES, thresholds), "float32")
    bonus = graph.op("Mul", is_reached, graph.constant(4.0, "float32"))
    return graph.op(
        "Add", graph.op("Sub", PROBABILITIES, graph.constant((2.0 * has_threshold).tolist(), "float32")), bonus
    )


def _add_targets(graph: Graph, rule_base: RuleBase, precision: Precision, features: Features) -> str:
    """Each has its own gain and offset. Returns a mask that is 0, or NaN for a row without an answer."""
    link = rule_base.outputs.link
    mask = graph.convert(nan_mask(graph, features, precision.input, 0.0), precision.input, precision.link)
    scores = graph.convert(_scores(graph, rule_base, features.z, 1.0), graph.real, precision.link)
    # The mask comes first: OpenVINO and OpenCV wrongly join these vectors to a sum or a product right before them.
    values = graph.op("Mul", graph.op("Add", scores, mask), graph.constant(link.gain, precision.link))
    values = graph.convert(values, precision.link, precision.output)
    graph.op("Add", values, graph.constant(link.offset, precision.output), name=PREDICTION)
    return graph.convert(mask, precision.link, precision.output)


def _add_answers(graph: Graph, outputs: Outputs, activated: str, mask: str) -> None:
    if not isinstance(outputs, Classes):
        graph.op("Reshape", graph.op("Add", activated, mask), [-1], name=PREDICTION)
        return
    graph.op("Add", activated, mask, name=PROBABILITIES)
    best = graph.op("Where", graph.op("IsNaN", mask), [-1], graph.op("ArgMax", _votes(graph, outputs), axis=1))
    graph.op("Reshape", best, [-1], name=CLASS_INDEX)


def _add_novelty(graph: Graph, score: str, zero_or_nan: str) -> None:
    """A row without an answer is unfamiliar too."""
    graph.op("Reshape", graph.op("Add", score, zero_or_nan), [-1], name=NOVELTY)
    graph.op("Not", graph.op("LessOrEqual", NOVELTY, graph.constant(1.0, "float32")), name=UNFAMILIAR)


def _declare(name: str, dtype: str, shape: tuple[int, ...]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape])


def build_onnx(rule_base: RuleBase, precision: Precision, extra_metadata: dict[str, Any]) -> bytes:
    arrays, shapes = stored_arrays(rule_base, precision), rule_base.result_shapes
    if rule_base.range_limit is not None:
        arrays[RANGE_LIMIT_ARRAY] = np.array([rule_base.range_limit], np.float32)
    graph = Graph(arrays, precision.arithmetic)
    features = read_features(graph, rule_base, precision)
    if isinstance(rule_base.outputs, Targets):
        mask = _add_targets(graph, rule_base, precision, features)
    else:
        activated, mask = _values(graph, rule_base, precision, features)
        _add_answers(graph, rule_base.outputs, activated, mask)
    zero_or_nan = graph.convert(graph.op("Sub", mask, mask), precision.output, "float32")
    _add_novelty(graph, graph.convert(novelty(graph, rule_base, features), graph.real, "float32"), zero_or_nan)
    read = {name for node in graph.nodes for name in node.input}
    for name in arrays:
        if name not in read:
            graph.op("Shape", name)  # runtimes warn about an initialiser that no node reads

    inputs = [_declare("X", precision.input, rule_base.row_shape)]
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
