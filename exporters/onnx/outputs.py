"""From scores to the file's named results. Each step returns a mask that is NaN for a row without an answer."""

from functools import partial

import numpy as np

from tsk_edge.exporters.onnx.graph import Graph
from tsk_edge.exporters.onnx.ops import formula_nodes
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import Classes, Outputs
from tsk_edge.rulebase.outputs import CLASS_INDEX, PREDICTION, PROBABILITIES


def _values(graph: Graph, outputs: Outputs, scores: str) -> tuple[str, str]:
    """The link's values less its offset, and a mask to add: the offset, or NaN."""
    link, precision = outputs.link, graph.precision
    if not graph.gain_is_in_weights:
        scores = graph.convert(scores, graph.real, precision.link)
        scores = graph.op("Mul", scores, graph.constant(link.gain, precision.link))
    if precision.output == "float32":
        mask = graph.convert(graph.nan_mask(link.offset), precision.input, precision.output)
    else:  # X's type may not hold the offset
        mask = graph.convert(graph.nan_mask(0.0), precision.input, precision.output)
        mask = graph.op("Add", mask, graph.constant(link.offset, precision.output))
    activate = partial(link.activate, n_outputs=outputs.size)
    activated = formula_nodes(graph, activate, scores, precision.link, outputs.size)
    return graph.convert(activated, precision.link, precision.output), mask


def _votes(graph: Graph, classes: Classes) -> str:
    """As `Threshold.votes`: the class with a threshold gets more than any other from there on, and less below."""
    if classes.threshold is None:
        return PROBABILITIES
    has_threshold = np.arange(classes.size) == classes.threshold.class_index
    thresholds = graph.constant(np.where(has_threshold, classes.threshold.probability, 9).tolist(), "float32")
    is_reached = graph.cast(graph.op("GreaterOrEqual", PROBABILITIES, thresholds), "float32")
    lowered = graph.op("Sub", PROBABILITIES, graph.constant((2.0 * has_threshold).tolist(), "float32"))
    return graph.op("Add", lowered, graph.op("Mul", is_reached, graph.constant(4.0, "float32")))


def choose_class(graph: Graph, step: Step[Classes], scores: str) -> str:
    activated, mask = _values(graph, step.part, scores)
    graph.op("Add", activated, mask, name=PROBABILITIES)
    best = graph.op("Where", graph.op("IsNaN", mask), [-1], graph.op("ArgMax", _votes(graph, step.part), axis=1))
    graph.op("Reshape", best, [-1], name=CLASS_INDEX)
    return mask


def rescale_targets(graph: Graph, step: Step[Outputs], scores: str) -> str:
    link, precision = step.part.link, graph.precision
    if step.part.size == 1:
        activated, mask = _values(graph, step.part, scores)
        graph.op("Reshape", graph.op("Add", activated, mask), [-1], name=PREDICTION)
        return mask
    # The mask comes first: OpenVINO and OpenCV wrongly join these vectors to a sum or a product right before them.
    mask = graph.convert(graph.nan_mask(0.0), precision.input, precision.link)
    masked = graph.op("Add", graph.convert(scores, graph.real, precision.link), mask)
    values = graph.op("Mul", masked, graph.constant(link.gain, precision.link))
    values = graph.convert(values, precision.link, precision.output)
    graph.op("Add", values, graph.constant(link.offset, precision.output), name=PREDICTION)
    return graph.convert(mask, precision.link, precision.output)
