"""What both inference endpoints share, and the one that takes records by feature name."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase import Classes, Inputs, Outputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.outputs import CLASS_INDEX, PREDICTION, PROBABILITIES, Results
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.runtimes.predictor import Predictor

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_NUMBERS_AT_ONCE = 20_000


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


def to_json(value: Any, n_numbers: int = 0) -> str:
    """Long answers go piece by piece: in one call the encoder holds the interpreter's lock, and the health checks."""
    return _ENCODER.encode(value) if n_numbers < _NUMBERS_AT_ONCE else "".join(_ENCODER.iterencode(value))


def check_rows(n_rows: int, predictor: Predictor) -> None:
    most = min(limits.REQUEST_ROWS, limits.REQUEST_OUTPUTS // predictor.rule_base_.outputs.size)
    limits.enforce(n_rows, most, "rows in one request")


def _matrix(records: list[dict[str, Any]], inputs: Inputs) -> Array:
    """The usual request, plain numbers under their exact names, skips the general conversion."""
    with suppress(KeyError, OverflowError):
        cells = [record[name] for record in records for name in inputs.column_names]
        if set(map(type, cells)) <= {int, float} and not inputs.categories:
            return np.array(cells, np.float64).reshape(len(records), inputs.n_columns)
    return as_matrix(records, inputs)


def _records_of(results: Results, outputs: Outputs) -> list[dict[str, Any]]:
    if not isinstance(outputs, Classes):
        return [{"prediction": value, "out_of_range": []} for value in results[PREDICTION].tolist()]
    labels = outputs.labels.tolist()
    return [
        {"prediction": labels[best], "out_of_range": [], "probabilities": dict(zip(labels, row, strict=True))}
        for best, row in zip(results[CLASS_INDEX].tolist(), results[PROBABILITIES].tolist(), strict=True)
    ]


def answer_records(predictor: Predictor, body: bytes) -> Answer:
    given = parse_json(body)
    records, inputs = given if isinstance(given, list) else [given], predictor.rule_base_.inputs
    check_rows(len(records), predictor)
    require(
        all(type(record) is dict for record in records), 'send a record such as {"name": 1.5, ...}, or a list of them'
    )
    X = _matrix(records, inputs)
    answers, outside = _records_of(predictor.results(X), predictor.rule_base_.outputs), inputs.out_of_range(X)
    rows, columns = outside.nonzero()
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        answers[row]["out_of_range"].append(inputs.column_names[column])
    text = to_json(answers if given is records else answers[0], len(X) * predictor.rule_base_.outputs.size)
    return Answer(text.encode(), len(X), len(set(rows.tolist())))
