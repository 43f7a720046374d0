"""The endpoint that takes records by feature name."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.explain.drift import DriftMonitor
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.outputs import Results
from tsk_edge.rulebase.outputs.intervals import INTERVAL
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.rulebase.values import CellError
from tsk_edge.runtimes.onnx_file import CHECKSUM_KEY
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.server.inference import (
    EXPLANATION,
    PROBLEM,
    Answer,
    Inference,
    Message,
    check_answer_size,
    check_rows,
    intervals_of,
)
from tsk_edge.runtimes.server.json_text import parse_json, to_json
from tsk_edge.runtimes.server.models import Loaded
from tsk_edge.runtimes.server.options import Options

_CELLS_AT_ONCE = 1 << 18
_RECORDS_AT_ONCE = 2000
_PROBABILITIES_AT_ONCE = 10_000
_NO_RECORD = 'send a record such as {"name": 1.5, ...}, or a list of them'


class _Batch(NamedTuple):
    """What the model says of a few good records, in arrays, which are far smaller than their JSON."""

    rows: range
    results: Results
    out_of_range: tuple[Array, ...]  # the rows and the columns of those cells
    to_explain: Array | None


def _matrix(records: list[dict[str, Any]], inputs: Inputs) -> Array:
    """The usual request, plain numbers under their exact names, skips the general conversion."""
    with suppress(KeyError, OverflowError):
        cells = [record[name] for record in records for name in inputs.column_names]
        if set(map(type, cells)) <= {int, float} and not inputs.categories:
            return np.array(cells, np.float64).reshape(len(records), inputs.n_columns)
    most_names = max(map(len, records), default=0)
    limits.enforce(most_names, inputs.n_columns + limits.REQUEST_EXTRA_NAMES, "names in one record")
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


def _raw_rows(records: list[Any], rule_base: RuleBase) -> Array:
    if set(map(type, records)) - {dict}:
        raise TskEdgeError(f"row {[type(record) is dict for record in records].index(False)}: {_NO_RECORD}")
    if rule_base.front_end is None or rule_base.framing is None:
        return _matrix(records, rule_base.raw_inputs)
    return _windows(records, rule_base.front_end)


def _run_in_batches(inference: Inference, records: list[Any]) -> list[_Batch]:
    """A few records at a time, as short ones may stand for very wide rows."""
    rule_base, explains = inference.predictor.rule_base_, inference.options.explain
    at_once = min(
        _RECORDS_AT_ONCE, _CELLS_AT_ONCE // rule_base.row_size, _PROBABILITIES_AT_ONCE // rule_base.outputs.size
    )
    return [
        _Batch(rows, results, rule_base.raw_out_of_range(X).nonzero(), X if explains else None)
        for chunk in row_chunks(len(records), 1, max(at_once, 1))
        for rows, X, results in inference.runs(
            range(len(records))[chunk], lambda some: _raw_rows(records[some], rule_base)
        )
    ]


def _records_of(batch: _Batch, predictor: Predictor, coverage: float | None) -> list[dict[str, Any]]:
    results, rule_base, checksum = batch.results, predictor.rule_base_, predictor.file.checksum
    outputs = rule_base.outputs
    records = outputs.records(results)
    for record, flag, novelty in zip(records, results[UNFAMILIAR].tolist(), results[NOVELTY].tolist(), strict=True):
        record[UNFAMILIAR], record[NOVELTY], record["out_of_range"], record[CHECKSUM_KEY] = flag, novelty, [], checksum
    rows, columns = batch.out_of_range
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        records[row]["out_of_range"].append(rule_base.raw_inputs.column_names[column])
    if coverage is not None:
        for record, ends in zip(records, intervals_of(results, outputs, coverage).tolist(), strict=True):
            record[INTERVAL] = outputs.by_name(ends)
    return records


def _flagged(inference: Inference, rows: range) -> list[dict[str, Any]]:
    """Each has the keys of an answer, so that a client can read all alike."""
    predictor = inference.predictor
    shapes = predictor.rule_base_.result_shapes
    zeros = {name: np.zeros((1, *shapes[name]), dtype) for name, dtype in predictor.result_dtypes.items()}
    [usual] = _records_of(_Batch(range(1), zeros, (np.empty(0), np.empty(0)), None), predictor, inference.coverage)
    blank = dict.fromkeys([*usual, *[EXPLANATION] * inference.options.explain])
    blank |= {UNFAMILIAR: True, "out_of_range": [], CHECKSUM_KEY: predictor.file.checksum}
    return [blank | {PROBLEM: inference.problems[row]} for row in rows]


def _in_pieces(inference: Inference, batches: list[_Batch]) -> Iterator[list[dict[str, Any]]]:
    """The answers in the order of the records. The rows between two batches are bad."""
    end = 0
    for batch in batches:
        if end < batch.rows.start:
            yield _flagged(inference, range(end, batch.rows.start))
        records, end = _records_of(batch, inference.predictor, inference.coverage), batch.rows.stop
        if batch.to_explain is None:
            yield records
        else:
            explained = zip(records, inference.explanations(batch.to_explain), strict=True)
            yield from ([record | {EXPLANATION: explanation}] for record, explanation in explained)
    if end in inference.problems:
        yield _flagged(inference, range(end, max(inference.problems) + 1))


def _read_records(predictor: Predictor, body: bytes) -> tuple[list[Any], bool]:
    """And whether a list was sent."""
    given = parse_json(body)
    require(isinstance(given, list | dict), _NO_RECORD)
    records = given if isinstance(given, list) else [given]
    check_rows(len(records), predictor)
    most_cells = max(limits.REQUEST_CELLS, len(body))
    limits.enforce(len(records), most_cells // predictor.rule_base_.row_size, "records in one request to this model")
    return records, given is records


def answer_records(
    predictor: Predictor, body: bytes, query: bytes = b"", monitor: DriftMonitor | None = None, has_time: bool = True
) -> Answer:
    options = Options.from_query(query)
    records, is_list = _read_records(predictor, body)
    inference = Inference(predictor, len(records), options, monitor, has_time)
    batches = _run_in_batches(inference, records)
    del records  # the parsed JSON is freed before the answer is written
    text = io.BytesIO()
    text.write(b"[" if is_list else b"")
    for place, answers in enumerate(_in_pieces(inference, batches)):
        text.write(b"," if place else b"")
        text.write(to_json(answers)[1:-1])  # without the piece's own brackets
        check_answer_size(text.tell(), body)
    text.write(b"]" if is_list else b"")
    return inference.finish(text.getvalue(), sum(len(set(batch.out_of_range[0].tolist())) for batch in batches))


def answer_records_together(model: Loaded, messages: Sequence[Message]) -> list[Answer] | None:
    """A fast path for `answer_records` without options, with one run of the model. None for no rows."""
    predictor, rule_base = model.predictor, model.predictor.rule_base_
    requests = [_read_records(predictor, message.body) for message in messages]
    if not all(records for records, _ in requests):
        return None
    X = _raw_rows([record for records, _ in requests for record in records], rule_base)
    batch = _Batch(range(len(X)), predictor.results(X), rule_base.raw_out_of_range(X).nonzero(), None)
    answered, answers, end = _records_of(batch, predictor, rule_base.outputs.usual_coverage), [], 0
    for records, is_list in requests:
        its_own, end = answered[end : end + len(records)], end + len(records)
        n_outside = n_unfamiliar = 0
        for record in its_own:
            n_outside += bool(record["out_of_range"])
            n_unfamiliar += record[UNFAMILIAR]
        answers.append(Answer(to_json(its_own if is_list else its_own[0]), len(records), n_outside, n_unfamiliar, 0))
    if model.monitor is not None:
        model.monitor.record([X], len(X))
    return answers
