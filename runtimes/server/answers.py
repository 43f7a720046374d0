"""What both inference endpoints share, and the one that takes records by feature name."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.rulebase import Classes, Inputs, Outputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.intervals import INTERVAL
from tsk_edge.rulebase.outputs import CLASS_INDEX, PREDICTION, PROBABILITIES, Results, interval_offsets, usual_coverage
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.runtimes.predictor import Predictor

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_NUMBERS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Answer:
    body: bytes
    rows: int
    out_of_range_rows: int
    unfamiliar_rows: int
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


def _records_of(results: Results, outputs: Outputs, coverage: float | None) -> list[dict[str, Any]]:
    flags = zip(results[UNFAMILIAR].tolist(), results[NOVELTY].tolist(), strict=True)
    records: list[dict[str, Any]] = [
        {PREDICTION: None, UNFAMILIAR: flag, NOVELTY: novelty, "out_of_range": []} for flag, novelty in flags
    ]
    if isinstance(outputs, Classes):
        labels = outputs.labels.tolist()
        for record, best, row in zip(
            records, results[CLASS_INDEX].tolist(), results[PROBABILITIES].tolist(), strict=True
        ):
            record[PREDICTION], record[PROBABILITIES] = labels[best], dict(zip(labels, row, strict=True))
    else:
        for record, value in zip(records, results[PREDICTION].tolist(), strict=True):
            record[PREDICTION] = value
    if coverage is not None:
        for record, ends in zip(records, intervals_of(results, outputs, coverage).tolist(), strict=True):
            record[INTERVAL] = ends
    return records


def intervals_of(results: Results, outputs: Outputs, coverage: float) -> Array:
    return interval_offsets(outputs, coverage) + results[PREDICTION][:, None]


def _coverage(asked: str | None, outputs: Outputs) -> float | None:
    if asked is None:
        return usual_coverage(outputs)
    try:
        return float(asked)
    except ValueError:
        raise TskEdgeError(f"coverage must be a number such as 0.9, not {quote(asked)}") from None


def answer_records(predictor: Predictor, body: bytes, coverage: str | None = None) -> Answer:
    given = parse_json(body)
    records, inputs = given if isinstance(given, list) else [given], predictor.rule_base_.inputs
    check_rows(len(records), predictor)
    require(
        all(type(record) is dict for record in records), 'send a record such as {"name": 1.5, ...}, or a list of them'
    )
    X = _matrix(records, inputs)
    results, outputs = predictor.results(X), predictor.rule_base_.outputs
    answers = _records_of(results, outputs, _coverage(coverage, outputs))
    rows, columns = inputs.out_of_range(X).nonzero()
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        answers[row]["out_of_range"].append(inputs.column_names[column])
    text = to_json(answers if given is records else answers[0], len(X) * outputs.size)
    return Answer(text.encode(), len(X), len(set(rows.tolist())), int(np.count_nonzero(results[UNFAMILIAR])))
