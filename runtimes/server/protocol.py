"""The Open Inference Protocol's messages, with its extension for binary tensors. The tensors are the ONNX file's."""

from itertools import chain
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import UNFAMILIAR
from tsk_edge.rulebase.intervals import INTERVAL
from tsk_edge.rulebase.outputs import usual_coverage
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.server.answers import Answer, check_rows, intervals_of, parse_json, to_json

LENGTH_HEADER = "Inference-Header-Content-Length"
VERSION = "1"
_DTYPES = {f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)} | {
    f"{name}{bits}": np.dtype(f"<{code}{bits // 8}")
    for name, code in (("INT", "i"), ("UINT", "u"))
    for bits in (8, 16, 32, 64)
}
_DATATYPES = {dtype: name for name, dtype in _DTYPES.items()} | {np.dtype(bool): "BOOL"}


def _describe(name: str, dtype: Any, *shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": _DATATYPES[dtype], "shape": list(shape)}


def model_metadata(name: str, predictor: Predictor) -> dict[str, Any]:
    inputs, shapes = predictor.rule_base_.inputs, predictor.rule_base_.result_shapes
    outputs = [_describe(result, predictor.result_dtypes[result], -1, *shape) for result, shape in shapes.items()]
    if usual_coverage(predictor.rule_base_.outputs):
        outputs.append(_describe(INTERVAL, np.dtype(np.float64), -1, 2))
    keys = ("feature_names", "categories", "classes", "threshold")
    properties = {key: to_json(predictor.file.metadata.get(key)) for key in keys}
    properties["card"] = to_json(predictor.rule_base_.card.metadata())
    return {
        "name": name,
        "versions": [VERSION],
        "platform": "onnx_onnxv1",
        "inputs": [_describe("X", predictor.input_dtype, -1, inputs.n_columns)],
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


def _read_tensor(tensor: dict[str, Any], binary: bytes, predictor: Predictor) -> Array:
    shape, datatype, width = tensor.get("shape"), tensor.get("datatype"), predictor.n_features_in_
    valid = isinstance(shape, list) and len(shape) in (1, 2) and all(type(n) is int and n >= 0 for n in shape)
    if not (isinstance(shape, list) and valid and shape[-1] == width):
        raise TskEdgeError(f"the shape of X must be [rows, {width}]")
    require(isinstance(datatype, str) and datatype in _DTYPES, "the datatype of X must be a number type, such as FP32")
    n_rows, dtype = shape[0] if len(shape) == 2 else 1, _DTYPES[str(datatype)]
    check_rows(n_rows, predictor)
    if "binary_data_size" in _parameters(tensor):
        size = n_rows * width * dtype.itemsize
        fits = _parameters(tensor)["binary_data_size"] == size == len(binary)
        require(fits, f"X's shape and datatype need {size} bytes, after a JSON part whose length {LENGTH_HEADER} gives")
        return np.frombuffer(binary, dtype).reshape(n_rows, width)
    data = tensor.get("data")
    if not isinstance(data, list) or binary:
        raise TskEdgeError("X needs either a list as data, or binary_data_size among its parameters")
    if list in (kinds := set(map(type, data))) and all(type(row) is list and len(row) == width for row in data):
        data = list(chain.from_iterable(data))
        kinds = set(map(type, data))
    require(kinds <= {int, float, type(None)}, f"X's data must be numbers, flat or in rows of {width}")
    require(len(data) == n_rows * width, f"X's shape needs {n_rows * width} numbers, and its data has {len(data)}")
    try:
        return np.array(data, np.float64).reshape(n_rows, width)
    except OverflowError:
        raise TskEdgeError("X holds a number that is too large") from None


def _objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def answer_tensors(name: str, predictor: Predictor, body: bytes, json_length: str | None) -> Answer:
    split = len(body)
    if json_length is not None:
        split = int(json_length) if json_length.isdecimal() and len(json_length) < 12 else -1
    require(0 <= split <= len(body), f"{LENGTH_HEADER} must be a number of bytes within the body")
    request = parse_json(body[:split])
    valid = isinstance(request, dict) and _objects(request.get("inputs"))
    require(
        valid and [tensor.get("name") for tensor in request["inputs"]] == ["X"], "inputs must hold one tensor, named X"
    )
    require(isinstance(request.get("id") or "", str), "id must be a string")
    X = _read_tensor(request["inputs"][0], body[split:], predictor)
    results = predictor.results(X)
    if (coverage := _parameters(request).get("coverage", usual_coverage(predictor.rule_base_.outputs))) is not None:
        results[INTERVAL] = intervals_of(results, predictor.rule_base_.outputs, coverage)

    if wanted := request.get("outputs"):
        require(_objects(wanted) and len(wanted) <= len(results), "outputs must be a list that names each output once")
    else:
        wanted = [{"name": output} for output in results]
    outputs, blobs, all_binary = [], [], _parameters(request).get("binary_data_output")
    for output in wanted:
        key = output.get("name")
        if not isinstance(key, str) or key not in results:
            raise TskEdgeError(f"there is no output {quote(key)}; the model has {listing(list(results))}")
        outputs.append(_describe(key, results[key].dtype, *results[key].shape))
        if _parameters(output).get("binary_data", all_binary):
            blobs.append(results[key].tobytes())
            outputs[-1]["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            outputs[-1]["data"] = results[key].ravel().tolist()
    response = {"model_name": name, "model_version": VERSION, "outputs": outputs}
    text = to_json(
        response | {"id": request["id"]} if request.get("id") else response, len(X) * predictor.rule_base_.outputs.size
    ).encode()
    outside = set(predictor.rule_base_.inputs.out_of_range(X).nonzero()[0].tolist())
    n_unfamiliar = int(np.count_nonzero(results[UNFAMILIAR]))
    return Answer(text + b"".join(blobs), len(X), len(outside), n_unfamiliar, len(text) if blobs else None)
