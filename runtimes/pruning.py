"""Cuts a graph down to some of its outputs. onnxruntime runs every node, whichever outputs a call asks for."""

from typing import Any

from tsk_edge.runtimes.onnx_schema import ModelProto


def _names_read(node: Any) -> set[str]:
    """The branches of an If also read values from outside, without listing them."""
    names = set(node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            names |= _names_read(inner)
    return names


def only_outputs(content: bytes, names: list[str]) -> bytes:
    proto = ModelProto.FromString(content)
    graph, needed = proto.graph, set(names)
    for index in reversed(range(len(graph.node))):  # a node comes after all that it reads
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed |= _names_read(graph.node[index])
    for index in reversed(range(len(graph.output))):
        if graph.output[index].name not in names:
            del graph.output[index]
    return proto.SerializeToString()
