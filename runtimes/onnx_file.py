"""Reads an exported file back: its checksum, its metadata and its rule base."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.files import ZIP_MAGIC, PathLike, read_model_bytes
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.storage import check_version, reading, restore
from tsk_edge.runtimes.onnx_schema import ModelProto

PRODUCER = "tsk-edge"
CHECKSUM_KEY = "sha256"  # the last metadata entry, so that its 64 digits end the file
TENSOR_TYPES = {1: "<f4", 3: "i1", 5: "<i2", 6: "<i4", 7: "<i8", 10: "<f2", 11: "<f8"}

_ADVICE_BY_SUFFIX = dict.fromkeys([".rules", ".fis"], "run tsk-edge export on it")
_ADVICE_BY_SUFFIX |= dict.fromkeys([".csv", ".tsv", ".txt", ".xlsx", ".wav"], "name the model before the data")


@dataclass(frozen=True)
class OnnxFile:
    content: bytes
    metadata: dict[str, Any]
    rule_base: RuleBase
    output_names: list[str]  # those of 0.1.0 lack the novelty
    initialisers: list[str]

    @cached_property
    def checksum(self) -> str:
        return self.content[-64:].decode()


def seal(content: bytes) -> bytes:
    """Set the last 64 bytes to the checksum of all before them."""
    return content[:-64] + _checksum(content)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(memoryview(content)[:-64]).hexdigest().encode()


def _uses_external_data(message: Message) -> bool:
    if message.DESCRIPTOR.name == "Tensor":
        return bool(message.external_data or message.data_location)
    for field, value in message.ListFields():
        if field.message_type is not None:
            children = [value] if isinstance(value, Message) else value
            if any(map(_uses_external_data, children)):
                return True
    return False


def _array(tensor: Any) -> Array:
    require(tensor.data_type in TENSOR_TYPES, "an initialiser has an unknown type")
    return np.frombuffer(tensor.raw_data, TENSOR_TYPES[tensor.data_type]).reshape(tensor.dims)


def parse_onnx(content: bytes, source: object) -> OnnxFile:
    require(not content.startswith(ZIP_MAGIC), f"{source} is a checkpoint, not an ONNX file; run tsk-edge export on it")
    advice = _ADVICE_BY_SUFFIX.get(Path(str(source)).suffix.lower(), "copy or export it again")
    damaged = f"{source} is not an ONNX file, or is cut short or damaged; {advice}"
    try:
        proto = ModelProto.FromString(content)
    except (DecodeError, UnicodeDecodeError):
        raise TskEdgeError(damaged) from None
    require(proto.HasField("graph"), damaged)
    require(
        not _uses_external_data(proto),
        f"{source} points at external data, which a tsk-edge model never does; export it again",
    )
    require(
        proto.producer_name == PRODUCER,
        f"{source} is an ONNX model that tsk-edge did not write; make one with tsk-edge export",
    )
    entries = {entry.key: entry.value for entry in proto.metadata_props}
    version = entries.get("format_version", "")
    check_version(int(version) if version.isdecimal() and len(version) < 9 else None, source)
    require(
        content[-64:] == _checksum(content),
        f"{source} fails its checksum: it changed after export; copy or export it again",
    )
    with reading(source):
        metadata = {key: json.loads(value) for key, value in entries.items() if key != CHECKSUM_KEY}
        arrays = {tensor.name: _array(tensor) for tensor in proto.graph.initializer}
        return OnnxFile(
            content, metadata, restore(metadata, arrays), [output.name for output in proto.graph.output], list(arrays)
        )


def read_onnx(path: PathLike) -> OnnxFile:
    return parse_onnx(read_model_bytes(path), path)


def input_shape(rule_base: RuleBase) -> tuple[int | str, ...]:
    """Of a row of the graph's X. A clip has any number of samples."""
    return ("samples", *rule_base.row_shape[1:]) if rule_base.takes_clips else rule_base.row_shape
