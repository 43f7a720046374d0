"""What both inference endpoints share, and the one that takes records by feature name."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.runtimes.predictor import Predictor

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
_ITEMS_AT_ONCE = 2000


@dataclass(frozen=True)
class Answer:
    body: bytes
    rows: int
    out_of_range_rows: int
    json_length: int | None = None  # set where binary tensors follow the JSON


def parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except RecursionError:
        raise TskEdgeError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise TskEdgeError(f"the body is not valid JSON: {error}") from None


def to_json(value: Any) -> str:
    """Long lists go in pieces, as the encoder holds the interpreter's lock, and with it the health checks."""
    if not isinstance(value, list | np.ndarray):
        return _ENCODER.encode(value)
    pieces = (value[start : start + _ITEMS_AT_ONCE] for start in range(0, len(value), _ITEMS_AT_ONCE))
    return "[" + ",".join(_ENCODER.encode(p if isinstance(p, list) else p.tolist())[1:-1] for p in pieces) + "]"


def check_rows(n_rows: int, predictor: Predictor) -> None:
    most = min(limits.REQUEST_ROWS, limits.REQUEST_OUTPUTS // predictor.rule_base_.output.size)
    limits.enforce(n_rows, most, "rows in one request")


def values_for(predictor: Predictor, X: Array) -> Array:
    return predictor.predict(X) if predictor.classes_ is None else predictor.predict_proba(X)


def answer_records(predictor: Predictor, body: bytes) -> Answer:
    given = parse_json(body)
    records, inputs = given if isinstance(given, list) else [given], predictor.rule_base_.inputs
    check_rows(len(records), predictor)
    require(
        all(type(record) is dict for record in records), 'send a record such as {"name": 1.5, ...}, or a list of them'
    )
    X = as_matrix(records, inputs)
    values, outside = values_for(predictor, X).tolist(), inputs.out_of_range(X)
    answers: list[dict[str, Any]] = [{"prediction": value, "out_of_range": []} for value in values]
    if predictor.classes_ is not None:
        labels = predictor.classes_.tolist()
        for answer, row in zip(answers, values, strict=True):
            answer.update(prediction=labels[row.index(max(row))], probabilities=dict(zip(labels, row, strict=True)))
    rows, columns = outside.nonzero()
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        answers[row]["out_of_range"].append(inputs.column_names[column])
    return Answer(to_json(answers if given is records else answers[0]).encode(), len(X), len(set(rows.tolist())))
