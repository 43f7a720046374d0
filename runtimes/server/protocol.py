"""The Open Inference Protocol's messages, with its extension for binary tensors. The tensors are the ONNX file's."""

import io
import math
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.familiarity import UNFAMILIAR
from tsk_edge.rulebase.outputs import PREDICTION, Results
from tsk_edge.rulebase.outputs.intervals import INTERVAL
from tsk_edge.runtimes.onnx_file import input_shape
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.server.answers import Answer, check_rows, intervals_of
from tsk_edge.runtimes.server.json_text import parse_json, to_json

LENGTH_HEADER = "Inference-Header-Content-Length"
VERSION = "1"
_NUMBERS_AT_ONCE = 10_000
_CELLS_AT_ONCE = 1 << 18
_DTYPES = {f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)} | {
    f"{name}{bits}": np.dtype(f"<{code}{bits // 8}")
    for name, code in (("INT", "i"), ("UINT", "u"))
    for bits in (8, 16, 32, 64)
}
_DATATYPES = {dtype: name for name, dtype in _DTYPES.items()} | {np.dtype(bool): "BOOL"}


@dataclass(frozen=True)
class _Request:
    """What is kept of the parsed JSON, which may be many times the size of the body."""

    X: Array
    id: str | None
    coverage: float | None
    is_binary: dict[str, bool]  # for each wanted output, in order


def _describe(name: str, dtype: Any, *shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": _DATATYPES[dtype], "shape": list(shape)}


def _row_shape(predictor: Predictor) -> list[int]:
    """With -1 for a clip's samples, of which there may be any number."""
    return [size if isinstance(size, int) else -1 for size in input_shape(predictor.rule_base_)]


def model_metadata(name: str, predictor: Predictor) -> dict[str, Any]:
    shapes, framing = predictor.rule_base_.result_shapes, predictor.rule_base_.framing
    outputs = [_describe(result, predictor.result_dtypes[result], -1, *shape) for result, shape in shapes.items()]
    if predictor.rule_base_.outputs.usual_coverage:
        outputs.append(_describe(INTERVAL, np.dtype(np.float64), -1, *shapes[PREDICTION], 2))
    keys = ("categories", "classes", "threshold")
    properties = {key: to_json(predictor.file.metadata.get(key)).decode() for key in keys}
    properties["feature_names"] = to_json(predictor.feature_names_in_).decode()
    properties["hop"] = to_json(framing and framing.hop).decode()
    properties["target_names"] = to_json(predictor.target_names_).decode()
    properties["card"] = to_json(predictor.rule_base_.card.metadata()).decode()
    return {
        "name": name,
        "versions": [VERSION],
        "platform": "onnx_onnxv1",
        "inputs": [_describe("X", predictor.input_dtype, -1, *_row_shape(predictor))],
        "outputs": outputs,
        "properties": properties | {"sha256": predictor.file.content[-64:].decode()},
    }


def _parameters(message: dict[str, Any]) -> dict[str, Any]:
    if not (parameters := message.get("parameters")):
        return {}
    require(isinstance(parameters, dict), "parameters must be an object")
    if parameters.get("classification") or parameters.get("shared_memory_region"):
        raise TskEdgeError("the classification and shared memory extensions are not supported")
    return parameters


def _flat_data(data: list[Any], shape: list[int]) -> list[Any]:
    """The protocol allows it flat, or nested by its shape."""
    for size in shape[1:]:
        if data and all(type(part) is list and len(part) == size for part in data):
            data = list(chain.from_iterable(data))
    require(set(map(type, data)) <= {int, float, type(None)}, "X's data must be numbers, flat or nested by its shape")
    require(len(data) == math.prod(shape), f"X's shape needs {math.prod(shape)} numbers, and its data has {len(data)}")
    return data


def _read_tensor(tensor: dict[str, Any], binary: bytes, predictor: Predictor) -> Array:
    shape, datatype, row_shape = tensor.get("shape"), tensor.get("datatype"), _row_shape(predictor)
    valid = isinstance(shape, list) and all(type(n) is int and n >= 0 for n in shape)
    wanted = ", ".join("samples" if size < 0 else str(size) for size in row_shape)
    if isinstance(shape, list) and row_shape[0] < 0 and len(shape) > 1 and 0 not in shape:
        row_shape[0] = shape[-2]
    if not (isinstance(shape, list) and valid and row_shape in (shape, shape[1:])):
        raise TskEdgeError(f"the shape of X must be [rows, {wanted}]")
    require(isinstance(datatype, str) and datatype in _DTYPES, "the datatype of X must be a number type, such as FP32")
    n_rows, dtype = 1 if shape == row_shape else shape[0], _DTYPES[str(datatype)]
    check_rows(n_rows, predictor)
    if "binary_data_size" in _parameters(tensor):
        size = math.prod(shape) * dtype.itemsize
        fits = _parameters(tensor)["binary_data_size"] == size == len(binary)
        require(fits, f"X's shape and datatype need {size} bytes, after a JSON part whose length {LENGTH_HEADER} gives")
        return np.frombuffer(binary, dtype).reshape(n_rows, *row_shape)
    data = tensor.get("data")
    if not isinstance(data, list) or binary:
        raise TskEdgeError("X needs either a list as data, or binary_data_size among its parameters")
    try:
        return np.array(_flat_data(data, [1, *shape] if len(shape) == 1 else shape), np.float64).reshape(
            n_rows, *row_shape
        )
    except OverflowError:
        raise TskEdgeError("X holds a number that is too large") from None


def _objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _wanted_outputs(request: dict[str, Any], available: list[str]) -> dict[str, bool]:
    wanted = request.get("outputs") or [{"name": name} for name in available]
    require(_objects(wanted) and len(wanted) <= len(available), "outputs must be a list that names each output once")
    all_binary = _parameters(request).get("binary_data_output")
    is_binary = {}
    for output in wanted:
        name = output.get("name")
        require(isinstance(name, str), "each of the outputs needs a name")
        if name not in available:
            raise TskEdgeError(f"there is no output {quote(name)}; the model has {listing(available)}")
        is_binary[name] = bool(_parameters(output).get("binary_data", all_binary))
    return is_binary


def _read_request(predictor: Predictor, body: bytes, json_length: str | None) -> _Request:
    split = len(body)
    if json_length is not None:
        split = int(json_length) if json_length.isdecimal() and len(json_length) < 12 else -1
    require(0 <= split <= len(body), f"{LENGTH_HEADER} must be a number of bytes within the body")
    request = parse_json(body[:split])
    valid = isinstance(request, dict) and _objects(request.get("inputs"))
    require(
        valid and [tensor.get("name") for tensor in request["inputs"]] == ["X"], "inputs must hold one tensor, named X"
    )
    require(isinstance(request.get("id"), str | None), "id must be a string")
    X = _read_tensor(request["inputs"][0], body[split:], predictor)
    coverage = _parameters(request).get("coverage", predictor.rule_base_.outputs.usual_coverage)
    require(isinstance(coverage, int | float | None), "coverage must be a number such as 0.9")
    available = list(predictor.result_dtypes)
    if coverage is not None:
        available.append(INTERVAL)
    return _Request(X, request.get("id"), coverage, _wanted_outputs(request, available))


def _write_data(body: io.BytesIO, numbers: Array) -> None:
    """A few at a time: as Python objects they take ten times the memory, and encoding them holds up health checks."""
    body.write(b'"data":[')
    for start in range(0, len(numbers), _NUMBERS_AT_ONCE):
        body.write(b"," if start else b"")
        body.write(to_json(numbers[start : start + _NUMBERS_AT_ONCE].tolist())[1:-1])
    body.write(b"]")


def _write_json(body: io.BytesIO, name: str, request: _Request, results: Results) -> None:
    outputs, long_data = [], []
    for output, is_binary in request.is_binary.items():
        values = results[output]
        outputs.append(_describe(output, values.dtype, *values.shape))
        if is_binary:
            outputs[-1]["parameters"] = {"binary_data_size": values.nbytes}
        elif values.size <= _NUMBERS_AT_ONCE:
            outputs[-1]["data"] = values.ravel().tolist()
        else:
            outputs[-1]["data"] = None  # a gap, which is filled below
            long_data.append(values.ravel())
    response = {"model_name": name, "model_version": VERSION, "outputs": outputs}
    if request.id is not None:
        response["id"] = request.id
    start, *after_gaps = to_json(response).split(b'"data":null')  # no string can hold this, as its quotes are escaped
    body.write(start)
    for numbers, text in zip(long_data, after_gaps, strict=True):
        _write_data(body, numbers)
        body.write(text)


def _count_out_of_range_rows(X: Array, predictor: Predictor) -> int:
    count = 0
    for rows in row_chunks(len(X), math.prod(X.shape[1:]), _CELLS_AT_ONCE):
        count += int(np.count_nonzero(predictor.rule_base_.raw_out_of_range(X[rows]).any(axis=1)))
    return count


def answer_tensors(name: str, predictor: Predictor, body: bytes, json_length: str | None) -> Answer:
    request = _read_request(predictor, body, json_length)
    results = predictor.results(request.X)
    if request.coverage is not None:
        results[INTERVAL] = intervals_of(results, predictor.rule_base_.outputs, request.coverage)
    answer = io.BytesIO()
    _write_json(answer, name, request, results)
    json_end = answer.tell() if any(request.is_binary.values()) else None
    for output, is_binary in request.is_binary.items():
        if is_binary:
            answer.write(results[output].tobytes())
    n_out_of_range = _count_out_of_range_rows(request.X, predictor)
    n_unfamiliar = int(np.count_nonzero(results[UNFAMILIAR]))
    return Answer(answer.getvalue(), len(request.X), n_out_of_range, n_unfamiliar, json_end)
