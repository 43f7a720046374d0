"""The Open Inference Protocol's messages, with its extension for binary tensors. The tensors are the ONNX file's."""

import io
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from tsk_edge.errors import TskEdgeError, listing, quote, require
from tsk_edge.explain.drift import DriftMonitor
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.familiarity import UNFAMILIAR
from tsk_edge.rulebase.outputs import PREDICTION, Results
from tsk_edge.rulebase.outputs.intervals import INTERVAL
from tsk_edge.runtimes.onnx_file import CHECKSUM_KEY, input_shape
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.server.inference import (
    EXPLANATION,
    PROBLEM,
    Answer,
    Inference,
    Message,
    Run,
    check_answer_size,
    check_rows,
    intervals_of,
)
from tsk_edge.runtimes.server.json_text import parse_json, to_json
from tsk_edge.runtimes.server.models import Loaded
from tsk_edge.runtimes.server.options import NO_OPTIONS, Options, refuse_unknown, switch

LENGTH_HEADER = "Inference-Header-Content-Length"
VERSION = "1"
_NUMBERS_AT_ONCE = 10_000
_CELLS_AT_ONCE = 1 << 18
_DTYPES = {f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)} | {
    f"{name}{bits}": np.dtype(f"<{code}{bits // 8}")
    for name, code in (("INT", "i"), ("UINT", "u"))
    for bits in (8, 16, 32, 64)
}
_DATATYPES = {dtype: name for name, dtype in _DTYPES.items()} | {np.dtype(bool): "BOOL", np.dtype(object): "BYTES"}
# Triton's client sends these for a scheduler. They change no answer of a model that keeps no state.
_HINTS = ("priority", "timeout", "sequence_id", "sequence_start", "sequence_end")
# For each kind of object in a request: its keys, and its parameters.
_REQUEST = ("id", "inputs", "outputs", "parameters", "model_name"), (*Options._fields, "binary_data_output", *_HINTS)
_INPUT = ("name", "shape", "datatype", "data", "parameters"), ("binary_data_size",)
_OUTPUT = ("name", "parameters"), ("binary_data",)


class _Request(NamedTuple):
    """What is kept of the parsed JSON, which may be many times the size of the body."""

    X: Array
    id: str | None
    options: Options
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
        "properties": properties | {CHECKSUM_KEY: predictor.file.checksum},
    }


def _parameters(message: dict[str, Any], keys: tuple[str, ...], known: tuple[str, ...]) -> dict[str, Any]:
    refuse_unknown(message, keys, "field")
    if not (parameters := message.get("parameters")):
        return {}
    require(isinstance(parameters, dict), "parameters must be an object")
    if parameters.get("classification") or parameters.get("shared_memory_region"):
        raise TskEdgeError("the classification and shared memory extensions are not supported")
    refuse_unknown(parameters, known, "parameter")
    return parameters


def _flat_data(data: list[Any], shape: list[int]) -> list[Any]:
    """The protocol allows it flat, or nested by its shape."""
    for size in shape[1:]:
        if data and type(data[0]) is list and all(type(part) is list and len(part) == size for part in data):
            data = list(chain.from_iterable(data))
    require(set(map(type, data)) <= {int, float, type(None)}, "X's data must be numbers, flat or nested by its shape")
    if len(data) != math.prod(shape):
        raise TskEdgeError(f"X's shape needs {math.prod(shape)} numbers, and its data has {len(data)}")
    return data


def _read_tensor(tensor: dict[str, Any], binary: bytes, predictor: Predictor) -> Array:
    shape, datatype, row_shape = tensor.get("shape"), tensor.get("datatype"), _row_shape(predictor)
    valid = isinstance(shape, list) and set(map(type, shape)) == {int} and min(shape) >= 0
    if isinstance(shape, list) and row_shape[0] < 0 and len(shape) > 1 and 0 not in shape:
        row_shape[0] = shape[-2]
    if not (isinstance(shape, list) and valid and row_shape in (shape, shape[1:])):
        wanted = ", ".join(map(str, input_shape(predictor.rule_base_)))
        raise TskEdgeError(f"the shape of X must be [rows, {wanted}]")
    require(isinstance(datatype, str) and datatype in _DTYPES, "the datatype of X must be a number type, such as FP32")
    n_rows, dtype = 1 if shape == row_shape else shape[0], _DTYPES[str(datatype)]
    check_rows(n_rows, predictor)
    if "binary_data_size" in (parameters := _parameters(tensor, *_INPUT)):
        size = math.prod(shape) * dtype.itemsize
        fits = parameters["binary_data_size"] == size == len(binary)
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


def _wanted_outputs(request: dict[str, Any], available: list[str], all_binary: bool) -> dict[str, bool]:
    if not (wanted := request.get("outputs")):
        return dict.fromkeys(available, all_binary)
    require(_objects(wanted) and len(wanted) <= len(available), "outputs must be a list that names each output once")
    is_binary = {}
    for output in wanted:
        name = output.get("name")
        require(isinstance(name, str), "each of the outputs needs a name")
        if name not in available:
            raise TskEdgeError(f"there is no output {quote(name)}; the model has {listing(available)}")
        is_binary[name] = switch(_parameters(output, *_OUTPUT), "binary_data", all_binary)
    return is_binary


def _read_request(name: str, predictor: Predictor, body: bytes, json_length: str | None) -> _Request:
    split = len(body)
    if json_length is not None:
        split = int(json_length) if json_length.isdecimal() and len(json_length) < 12 else -1
        require(0 <= split <= len(body), f"{LENGTH_HEADER} must be a number of bytes within the body")
    request = parse_json(body[:split])
    inputs = request.get("inputs") if isinstance(request, dict) else None
    tensor = inputs[0] if isinstance(inputs, list) and len(inputs) == 1 else None
    if not (isinstance(tensor, dict) and tensor.get("name") == "X"):
        raise TskEdgeError("inputs must hold one tensor, named X")
    require(request.get("id") is None or isinstance(request["id"], str), "id must be a string")
    parameters = _parameters(request, *_REQUEST)
    require(request.get("model_name") in (None, "", name), "model_name must be that in the URL")
    X, options = _read_tensor(tensor, body[split:], predictor), Options.from_parameters(parameters)
    has_interval = options.coverage is not None or predictor.rule_base_.outputs.usual_coverage is not None
    extras = compress((INTERVAL, EXPLANATION, PROBLEM), (has_interval, options.explain, options.flag_bad_rows))
    available = [*predictor.result_dtypes, *extras]
    is_binary = _wanted_outputs(request, available, switch(parameters, "binary_data_output"))
    return _Request(X, request.get("id"), options, is_binary)


def _plain(values: Array, has_gaps: bool) -> list[Any]:
    """JSON has no NaN, which stands for a bad row's numbers."""
    return [None if value != value else value for value in values.tolist()] if has_gaps else values.tolist()


def _binary(values: Array) -> bytes:
    """Each text follows its length."""
    if values.dtype != object:
        return values.tobytes()
    texts = [text.encode(errors="backslashreplace") for text in values]
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)


def _write_data(body: io.BytesIO, numbers: Array, has_gaps: bool) -> None:
    """A few at a time: as Python objects they take ten times the memory, and encoding them holds up health checks."""
    if len(numbers) <= _NUMBERS_AT_ONCE:
        body.write(to_json(_plain(numbers, has_gaps)))
        return
    for start in range(0, len(numbers), _NUMBERS_AT_ONCE):
        body.write(b"," if start else b"[")
        body.write(to_json(_plain(numbers[start : start + _NUMBERS_AT_ONCE], has_gaps))[1:-1])
    body.write(b"]")


@lru_cache(maxsize=64)
def _response_start(name: str, checksum: str) -> bytes:
    """JSON without its closing brace."""
    return to_json({"model_name": name, "model_version": VERSION, "parameters": {CHECKSUM_KEY: checksum}})[:-1]


@lru_cache(maxsize=1024)
def _output_start(name: str, dtype: Any, shape: tuple[int, ...]) -> bytes:
    return to_json(_describe(name, dtype, *shape))[:-1]


def _response(
    name: str, predictor: Predictor, request: _Request, results: Results, has_gaps: bool = False
) -> tuple[bytes, int | None]:
    """With the outputs that the request wants. And where its JSON ends, if binary tensors follow."""
    body, binary = io.BytesIO(), []
    body.write(_response_start(name, predictor.file.checksum))
    if request.id is not None:
        body.write(b',"id":' + to_json(request.id))
    before = b',"outputs":['
    for output, is_binary in request.is_binary.items():
        values = results[output]
        start, before = before + _output_start(output, values.dtype, values.shape), b"},"
        if is_binary:
            binary.append(_binary(values))
            body.write(start + b',"parameters":{"binary_data_size":%d}' % len(binary[-1]))
        else:
            body.write(start + b',"data":')
            _write_data(body, values.ravel(), has_gaps)
    body.write(b"}]}")
    json_end = body.tell() if binary else None
    body.writelines(binary)
    return body.getvalue(), json_end


def _count_out_of_range_rows(X: Array, predictor: Predictor) -> int:
    count = 0
    for rows in row_chunks(len(X), math.prod(X.shape[1:]), _CELLS_AT_ONCE):
        is_outside = predictor.rule_base_.raw_out_of_range(X[rows])
        if np.count_nonzero(is_outside):  # which is seldom, and far quicker to ask
            count += int(np.count_nonzero(is_outside.any(axis=1)))
    return count


def _joined(runs: list[Run], n_rows: int, predictor: Predictor) -> Results:
    """A bad row gets what the ONNX file gives one: NaN, -1 for a class, and true for a flag."""
    shapes, marks = predictor.rule_base_.result_shapes, {"f": np.nan, "i": -1, "b": True}
    dtypes = predictor.result_dtypes
    results = {name: np.full((n_rows, *shapes[name]), marks[dtype.kind], dtype) for name, dtype in dtypes.items()}
    for run in runs:
        for name, values in run.results.items():
            results[name][run.rows.start : run.rows.stop] = values
    return results


def _explanations(inference: Inference, runs: list[Run], n_rows: int, body: bytes) -> Array:
    """Each as a JSON text."""
    texts, n_bytes = np.full(n_rows, "", object), 0
    for run in runs:
        for row, explanation in zip(run.rows, inference.explanations(run.X), strict=True):
            texts[row] = to_json(explanation).decode()
            n_bytes += len(texts[row])
            check_answer_size(4 * n_bytes, body)  # it is held here, and again with its quotes escaped
    return texts


def _outputs(inference: Inference, runs: list[Run], request: _Request, body: bytes) -> Results:
    predictor, n_rows = inference.predictor, len(request.X)
    results = _joined(runs, n_rows, predictor) if inference.problems or len(runs) > 1 else runs[0].results
    if inference.coverage is not None:
        results[INTERVAL] = intervals_of(results, predictor.rule_base_.outputs, inference.coverage)
    if EXPLANATION in request.is_binary:
        results[EXPLANATION] = _explanations(inference, runs, n_rows, body)
    if PROBLEM in request.is_binary:
        results[PROBLEM] = np.array([inference.problems.get(row, "") for row in range(n_rows)], object)
    return results


def answer_tensors(
    name: str,
    predictor: Predictor,
    body: bytes,
    json_length: str | None,
    query: bytes = b"",
    monitor: DriftMonitor | None = None,
    has_time: bool = True,
) -> Answer:
    require(not query, "this route takes no options in its URL; put them in the request's parameters")
    request = _read_request(name, predictor, body, json_length)
    inference = Inference(predictor, len(request.X), request.options, monitor, has_time)
    runs = list(inference.runs(range(len(request.X)), lambda rows: request.X[rows]))
    results = _outputs(inference, runs, request, body)
    response, json_end = _response(name, predictor, request, results, has_gaps=bool(inference.problems))
    n_out_of_range = sum(_count_out_of_range_rows(run.X, predictor) for run in runs)
    return inference.finish(response, n_out_of_range, json_end)


def answer_tensors_together(name: str, model: Loaded, messages: Sequence[Message]) -> list[Answer] | None:
    """A fast path for `answer_tensors`, with one run of the model. None for options, no rows, or clips."""
    predictor, rule_base = model.predictor, model.predictor.rule_base_
    requests = [_read_request(name, predictor, *message) for message in messages]
    if any(request.options != NO_OPTIONS or not len(request.X) for request in requests) or rule_base.takes_clips:
        return None
    X = np.concatenate([request.X for request in requests], dtype=np.float64)
    results = predictor.results(X)
    if (coverage := rule_base.outputs.usual_coverage) is not None:
        results[INTERVAL] = intervals_of(results, rule_base.outputs, coverage)
    outside, are_unfamiliar = set(rule_base.raw_out_of_range(X).nonzero()[0].tolist()), results[UNFAMILIAR].tolist()
    are_outside = [row in outside for row in range(len(X))]
    answers, rows = [], slice(0)
    for request in requests:
        rows = slice(rows.stop, rows.stop + len(request.X))
        body, json_end = _response(name, predictor, request, {key: results[key][rows] for key in request.is_binary})
        answers.append(Answer(body, len(request.X), sum(are_outside[rows]), sum(are_unfamiliar[rows]), 0, json_end))
    if model.monitor is not None:
        model.monitor.record([X], len(X))
    return answers
