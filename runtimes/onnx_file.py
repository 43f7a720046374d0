"""Reads an exported file back: its checksum, its metadata and its rule base.

The few protobuf fields that this takes are decoded here, as the onnx package would double a board's install.
Field numbers are those of onnx.proto.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.files import ZIP_MAGIC, PathLike, read_model_bytes
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.storage import check_version, reading, restore

PRODUCER = "tsk-edge"
CHECKSUM_KEY = "sha256"  # the last metadata entry, so that its 64 digits end the file
_DTYPES = {1: "<f4", 3: "i1", 5: "<i2", 6: "<i4", 7: "<i8", 10: "<f2", 11: "<f8"}
_MAX_FIELDS = 10_000  # an export has a few hundred in its largest message
_MAX_NESTING = 8

# Every path from a model to a tensor: message -> field number -> message.
_NESTED = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}


@dataclass(frozen=True)
class OnnxFile:
    content: bytes
    facts: dict[str, Any]
    rule_base: RuleBase


def seal(content: bytes) -> bytes:
    """Set the last 64 bytes to the checksum of all before them."""
    return content[:-64] + _checksum(content)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(memoryview(content)[:-64]).hexdigest().encode()


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("a number is cut short")


def _fields(data: memoryview) -> Iterator[tuple[int, Any]]:
    at = 0
    for _ in range(_MAX_FIELDS):
        if at == len(data):
            return
        tag, at = _varint(data, at)
        if tag & 7 == 0:
            value, at = _varint(data, at)
            yield tag >> 3, value
            continue
        size, at = _varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}.get(tag & 7, len(data)), at)
        require(at + size <= len(data), "a field is cut short")
        yield tag >> 3, data[at : at + size]
        at += size
    raise ValueError("too many fields")


def _all(data: memoryview, wanted: int) -> list[Any]:
    return [value for number, value in _fields(data) if number == wanted]


def _uses_external_data(data: memoryview, kind: str = "model", depth: int = 0) -> bool:
    require(depth <= _MAX_NESTING, "its graphs are nested too deeply")
    if kind == "tensor":
        return bool(_all(data, 13) or any(_all(data, 14)))
    nested = _NESTED[kind]
    return any(
        _uses_external_data(value, nested[number], depth + 1) for number, value in _fields(data) if number in nested
    )


def _tensor(data: memoryview) -> tuple[str, Array]:
    fields = dict(_fields(data))
    require(fields.get(2) in _DTYPES and 9 in fields, "an initialiser has an unknown type")
    return str(fields[8], "utf-8"), np.frombuffer(fields[9], _DTYPES[fields[2]]).reshape(_all(data, 1))


def parse_onnx(content: bytes, source: object) -> OnnxFile:
    require(not content.startswith(ZIP_MAGIC), f"{source} is a checkpoint, not an ONNX file; run tsk-edge export on it")
    model = memoryview(content)
    try:
        producer, graphs = [str(name, "utf-8") for name in _all(model, 2)], _all(model, 7)
        entries = [dict(_fields(entry)) for entry in _all(model, 14)]
        metadata = {str(entry[1], "utf-8"): str(entry.get(2, b""), "utf-8") for entry in entries}
        require(len(graphs) == 1, "no graph")
        external = _uses_external_data(model)
    except (ValueError, TypeError, KeyError):
        raise TskEdgeError(
            f"{source} is not an ONNX file, or is cut short or damaged; copy or export it again"
        ) from None
    require(not external, f"{source} points at external data, which a tsk-edge model never does; export it again")
    require(
        producer == [PRODUCER], f"{source} is an ONNX model that tsk-edge did not write; make one with tsk-edge export"
    )
    version = metadata.get("format_version", "")
    check_version(int(version) if version.isdecimal() and len(version) < 9 else None, source)
    require(
        content[-64:] == _checksum(content),
        f"{source} fails its checksum: it changed after export; copy or export it again",
    )
    with reading(source):
        facts = {key: json.loads(value) for key, value in metadata.items() if key != CHECKSUM_KEY}
        return OnnxFile(content, facts, restore(facts, dict(map(_tensor, _all(graphs[0], 5)))))


def read_onnx(path: PathLike) -> OnnxFile:
    return parse_onnx(read_model_bytes(path), path)
