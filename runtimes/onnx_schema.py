"""The part of onnx.proto that reading a model back needs. The onnx package would double a board's install."""

from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

# Message -> (field, its number in onnx.proto, its type). A type in brackets is repeated.
# Every path from a model to a tensor is here, so that no tensor can point at a file unseen.
# Other fields pass through unchanged.
_MESSAGES = {
    "Model": [
        ("producer_name", 2, "string"),
        ("graph", 7, "Graph"),
        ("metadata_props", 14, "[Entry]"),
        ("functions", 25, "[Function]"),
    ],
    "Entry": [("key", 1, "string"), ("value", 2, "string")],
    "Function": [("node", 7, "[Node]"), ("attribute_proto", 11, "[Attribute]")],
    "Graph": [
        ("node", 1, "[Node]"),
        ("initializer", 5, "[Tensor]"),
        ("output", 12, "[ValueInfo]"),
        ("sparse_initializer", 15, "[SparseTensor]"),
    ],
    "ValueInfo": [("name", 1, "string")],
    "Node": [("input", 1, "[string]"), ("output", 2, "[string]"), ("attribute", 5, "[Attribute]")],
    "Attribute": [
        ("t", 5, "Tensor"),
        ("g", 6, "Graph"),
        ("tensors", 10, "[Tensor]"),
        ("graphs", 11, "[Graph]"),
        ("sparse_tensor", 22, "SparseTensor"),
        ("sparse_tensors", 23, "[SparseTensor]"),
    ],
    "SparseTensor": [("values", 1, "Tensor"), ("indices", 2, "Tensor")],
    "Tensor": [
        ("dims", 1, "[int64]"),
        ("data_type", 2, "int32"),
        ("name", 8, "string"),
        ("raw_data", 9, "bytes"),
        ("external_data", 13, "[Entry]"),
        ("data_location", 14, "int32"),
    ],
}


def _model_class() -> Any:
    schema = FileDescriptorProto(name="onnx_schema.proto", syntax="proto3")  # proto3 refuses text that is not UTF-8
    for message_name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=message_name)
        for name, number, type_text in fields:
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if type_text.startswith("[") else field.LABEL_OPTIONAL
            type_name = type_text.strip("[]")
            if type_name in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, type_name
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{type_name.upper()}")
    return message_factory.GetMessages([schema])["Model"]


ModelProto = _model_class()
