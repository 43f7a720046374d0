"""What both inference endpoints share, and the one that takes records by feature name."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.rulebase import Inputs, Outputs
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.outputs import PREDICTION, Results
from tsk_edge.rulebase.outputs.intervals import INTERVAL
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.rulebase.values import CellError
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.server.json_text import parse_json, to_json

_CELLS_AT_ONCE = 1 << 18
_RECORDS_AT_ONCE = 2000
_PROBABILITIES_AT_ONCE = 10_000


@dataclass(frozen=True)
class Answer:
    body: bytes
    rows: int
    out_of_range_rows: int
    unfamiliar_rows: int
    json_length: int | None = None  # set where binary tensors follow the JSON


@dataclass(frozen=True)
class _Batch:
    """What the model says of a few records, in arrays, which are far smaller than their JSON."""

    results: Results
    out_of_range: tuple[Array, ...]  # the rows and the columns of those cells


def check_rows(n_rows: int, predictor: Predictor) -> None:
    most = min(limits.REQUEST_ROWS, limits.REQUEST_OUTPUTS // predictor.rule_base_.outputs.size)
    limits.enforce(n_rows, most, "rows in one request")


def _matrix(records: list[dict[str, Any]], inputs: Inputs) -> Array:
    """The usual request, plain numbers under their exact names, skips the general conversion."""
    with suppress(KeyError, OverflowError):
        cells = [record[name] for record in records for name in inputs.column_names]
        if set(map(type, cells)) <= {int, float} and not inputs.categories:
            return np.array(cells, np.float64).reshape(len(records), inputs.n_columns)
    limits.enforce(max(map(len, records)), inputs.n_columns + limits.REQUEST_EXTRA_NAMES, "names in one record")
    return as_matrix(records, inputs)


def _samples(record: dict[str, Any], front_end: FrontEnd) -> Array:
    channels = front_end.channels
    limits.enforce(len(record), channels.n_columns + limits.REQUEST_EXTRA_NAMES, "names in one record")
    lists = [list(record.values())[position] for position in channels.find_columns(list(record)).values()]
    lengths = {len(values) if isinstance(values, list) else 0 for values in lists}
    if front_end.takes_clips:
        require(len(lengths) == 1 and min(lengths), "send a list of samples for each channel, all of one length")
        front_end.slices.require_a_clip(min(lengths), "this one")
    else:
        length = front_end.row_shape[0]
        require(
            lengths <= {length}, f"the model takes whole windows: send a list of {length:,} samples for each channel"
        )
    return as_matrix(record, channels)


def _windows(records: list[dict[str, Any]], front_end: FrontEnd) -> Array:
    """Each record is a whole window or clip: a list of samples for each channel."""
    assert front_end.framing is not None
    rows = np.empty(len(records), object) if front_end.takes_clips else np.empty((len(records), *front_end.row_shape))
    for row, record in enumerate(records):
        place = f"{front_end.framing.noun} {row}"
        try:
            rows[row] = _samples(record, front_end)
        except CellError as error:
            raise TskEdgeError(f"{place}, sample {error.row}, column {quote(error.column)}: {error.problem}") from None
        except TskEdgeError as error:
            raise TskEdgeError(f"{place}: {error}") from None
    return rows


@contextmanager
def _counting_rows_from(first_row: int) -> Iterator[None]:
    """An error must name the row of the request, not of the batch."""
    try:
        yield
    except TskEdgeError as error:
        message = re.sub(
            r"^(row|window|clip) (\d+)", lambda place: f"{place[1]} {first_row + int(place[2])}", str(error)
        )
        raise TskEdgeError(message) from None


def _run_in_batches(predictor: Predictor, records: list[dict[str, Any]]) -> list[_Batch]:
    """A few records at a time, as short ones may stand for very wide rows."""
    rule_base = predictor.rule_base_
    at_once = min(
        _RECORDS_AT_ONCE, _CELLS_AT_ONCE // rule_base.row_size, _PROBABILITIES_AT_ONCE // rule_base.outputs.size
    )
    batches = []
    for rows in row_chunks(len(records), 1, max(at_once, 1)):
        with _counting_rows_from(rows.start):
            X = (
                _matrix(records[rows], rule_base.raw_inputs)
                if rule_base.front_end is None or rule_base.framing is None
                else _windows(records[rows], rule_base.front_end)
            )
            batches.append(_Batch(predictor.results(X), rule_base.raw_out_of_range(X).nonzero()))
    return batches


def _records_of(results: Results, outputs: Outputs, coverage: float | None) -> list[dict[str, Any]]:
    records = outputs.records(results)
    for record, flag, novelty in zip(records, results[UNFAMILIAR].tolist(), results[NOVELTY].tolist(), strict=True):
        record[UNFAMILIAR], record[NOVELTY], record["out_of_range"] = flag, novelty, []
    if coverage is not None:
        for record, ends in zip(records, intervals_of(results, outputs, coverage).tolist(), strict=True):
            record[INTERVAL] = outputs.by_name(ends)
    return records


def intervals_of(results: Results, outputs: Outputs, coverage: float) -> Array:
    return outputs.interval_offsets(coverage) + results[PREDICTION][..., None]


def _coverage(asked: str | None, outputs: Outputs) -> float | None:
    if asked is None:
        return outputs.usual_coverage
    try:
        return float(asked)
    except ValueError:
        raise TskEdgeError(f"coverage must be a number such as 0.9, not {quote(asked)}") from None


def _read_and_run(predictor: Predictor, body: bytes) -> tuple[list[_Batch], bool]:
    """The batches, and whether a list was sent. The parsed JSON is freed on return, before the answer is written."""
    given = parse_json(body)
    records = given if isinstance(given, list) else [given]
    check_rows(len(records), predictor)
    most_cells = max(limits.REQUEST_CELLS, len(body))
    limits.enforce(len(records), most_cells // predictor.rule_base_.row_size, "records in one request to this model")
    require(
        all(type(record) is dict for record in records), 'send a record such as {"name": 1.5, ...}, or a list of them'
    )
    return _run_in_batches(predictor, records), given is records


def answer_records(predictor: Predictor, body: bytes, coverage: str | None = None) -> Answer:
    inputs, outputs = predictor.rule_base_.raw_inputs, predictor.rule_base_.outputs
    share = _coverage(coverage, outputs)
    batches, is_list = _read_and_run(predictor, body)
    most_bytes = max(limits.REQUEST_ANSWER_BYTES, 8 * len(body))
    text = io.BytesIO()
    n_rows = n_out_of_range = n_unfamiliar = 0
    text.write(b"[" if is_list else b"")
    for batch in batches:
        answers = _records_of(batch.results, outputs, share)
        rows, columns = batch.out_of_range
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            answers[row]["out_of_range"].append(inputs.column_names[column])
        text.write(b"," if n_rows else b"")
        text.write(to_json(answers)[1:-1])  # without the batch's own brackets
        limits.enforce(text.tell(), most_bytes, "bytes in the answer to one request")
        n_rows += len(answers)
        n_out_of_range += len(set(rows.tolist()))
        n_unfamiliar += int(np.count_nonzero(batch.results[UNFAMILIAR]))
    text.write(b"]" if is_list else b"")
    return Answer(text.getvalue(), n_rows, n_out_of_range, n_unfamiliar)
