"""What both inference endpoints share: running one request's rows, around any bad ones, and explaining them."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError
from tsk_edge.explain.drift import DriftMonitor, LatestRows
from tsk_edge.rulebase import Outputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import UNFAMILIAR
from tsk_edge.rulebase.outputs import PREDICTION, Results
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.server.options import Options

PROBLEM, EXPLANATION = "problem", "explanation"
_PLACE = re.compile(r"^(row|window|clip) (\d+)")


class Message(NamedTuple):
    body: bytes
    json_length: str | None = None  # the header that says where binary tensors follow the JSON


class Answer(NamedTuple):
    body: bytes
    rows: int  # that were answered
    out_of_range_rows: int
    unfamiliar_rows: int
    bad_rows: int
    json_length: int | None = None  # set where binary tensors follow the JSON


class NeedsTime(Exception):
    """A request that looked small is much work. It starts again where others do not wait for it."""


class Run(NamedTuple):
    """Good rows that follow one another."""

    rows: range  # of the request
    X: Array
    results: Results


def check_rows(n_rows: int, predictor: Predictor) -> None:
    most = min(limits.REQUEST_ROWS, limits.REQUEST_OUTPUTS // predictor.rule_base_.outputs.size)
    limits.enforce(n_rows, most, "rows in one request")


def intervals_of(results: Results, outputs: Outputs, coverage: float) -> Array:
    return outputs.interval_offsets(coverage) + results[PREDICTION][..., None]


class Inference:
    """Of one request. The monitor sees its rows only at `finish`, so that a refused request leaves no trace."""

    def __init__(
        self, predictor: Predictor, n_rows: int, options: Options, monitor: DriftMonitor | None, has_time: bool
    ) -> None:
        self.predictor, self.options, self._monitor, self._has_time = predictor, options, monitor, has_time
        usual = predictor.rule_base_.outputs.usual_coverage
        self.coverage = usual if options.coverage is None else options.coverage
        self.problems: dict[int, str] = {}  # by row of the request, in order
        self._latest = LatestRows(1 if monitor is None else monitor.window)
        self._n_rows = self._n_unfamiliar = 0
        if options.explain:
            limits.enforce(n_rows, limits.REQUEST_EXPLAINED_ROWS, "rows to explain in one request")
            self._take_time()

    def _take_time(self) -> None:
        if not self._has_time:
            raise NeedsTime

    def runs(self, rows: range, raw_rows: Callable[[slice], Array]) -> Iterator[Run]:
        """Where bad rows are to be flagged, rows that fail together are halved until each bad one stands alone."""
        try:
            X = raw_rows(slice(rows.start, rows.stop))
            results = self.predictor.results(X)
        except TskEdgeError as error:  # it counts rows from the first of these
            problem = _PLACE.sub(lambda place: f"{place[1]} {rows.start + int(place[2])}", str(error))
        else:
            self._n_rows += len(rows)
            self._n_unfamiliar += int(np.count_nonzero(results[UNFAMILIAR]))
            self._latest.add(X)
            yield Run(rows, X, results)
            return
        if not (self.options.flag_bad_rows and rows):
            raise TskEdgeError(problem)
        self._take_time()
        if len(rows) == 1:
            self.problems[rows.start] = problem
            limits.enforce(len(self.problems), limits.REQUEST_BAD_ROWS, "bad rows in one request")
        else:
            yield from self.runs(rows[: len(rows) // 2], raw_rows)
            yield from self.runs(rows[len(rows) // 2 :], raw_rows)

    def explanations(self, X: Array) -> Iterator[dict[str, Any]]:
        """One at a time, as that of a wide row is large."""
        return (self.predictor.explain(X[row : row + 1]).row() for row in range(len(X)))

    def finish(self, body: bytes, n_out_of_range: int, json_length: int | None = None) -> Answer:
        if self._monitor is not None:
            self._monitor.record(self._latest.parts, self._n_rows)
        return Answer(body, self._n_rows, n_out_of_range, self._n_unfamiliar, len(self.problems), json_length)


def check_answer_size(n_bytes: int, body: bytes) -> None:
    limits.enforce(n_bytes, max(limits.REQUEST_ANSWER_BYTES, 8 * len(body)), "bytes in the answer to one request")
