"""Answers for samples that arrive one at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.front_end.cutter import Context, Cutter, EventCutter, context_of
from tsk_edge.rulebase.front_end.framing import Framing
from tsk_edge.rulebase.outputs import PROBABILITIES, Results
from tsk_edge.rulebase.outputs.anomaly import ANOMALY, SCORE
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.rulebase.values import check_cells
from tsk_edge.runtimes.alarms import Alarms
from tsk_edge.runtimes.plain_rows import PlainRows


class Answer(NamedTuple):
    prediction: Any  # a label, a value, or a list with a value for each target
    probabilities: Array | None
    interval: Array | None  # with a coverage of 0.9
    novelty: float
    unfamiliar: bool
    first_row: int  # the samples that it covers, counting all that were pushed from 1
    last_row: int


class Detection(NamedTuple):
    """An anomaly detector's answer."""

    score: float  # above 1 for an anomaly
    anomaly: bool
    alarm: bool  # whether k of the recording's last n answers are anomalies
    why: str  # the nearest rule and the features that left it; empty unless it is an anomaly
    first_row: int
    last_row: int


class Stream:
    """One source of samples. `Predictor.stream` makes it. Unlike the predictor, it is for one thread."""

    def __init__(self, rule_base: RuleBase, results: Callable[[Array], Results], dtype: np.dtype[Any]) -> None:
        self._rule_base, self._results, self._dtype = rule_base, results, dtype
        if rule_base.front_end is not None and rule_base.takes_clips:
            self._cutter: Cutter = EventCutter(rule_base.front_end)
        else:
            self._cutter = Cutter(rule_base.framing or Framing(length=1, hop=1), rule_base.raw_inputs.n_columns)
        self._plain, self._channels = PlainRows(rule_base.raw_inputs), set(rule_base.raw_inputs.column_names)
        # Plain samples wait until they can give an answer, as NumPy takes as long over one as over hundreds.
        self._waiting, self._n_needed = list[Sequence[float]](), 1
        if rule_base.is_detector:
            from tsk_edge.explain.reasons import why_texts  # other models start sooner without it

            self._alarms, self._why_texts = Alarms(rule_base.outputs), why_texts

    def restart(self) -> None:
        """Forget the samples and any alarm, after a gap in time or before another recording. Rows go on counting."""
        self._feed_waiting()
        self._cutter.restart()

    def push(self, sample: Any) -> Answer | Detection | None:
        """The answer for the window that this sample completes, or None. Without windows, each sample has its own.

        A model of clips answers once for each event, when the pause after it has shown that it is over.
        A sample with a missing or infinite value raises TskEdgeError. The next window then begins after it.

        Parameters
        ----------
        sample : list, array or dict
            One value for each channel, in raw units. If a dict also has the columns that training had for the time,
            the recording or the source, windows end and the rate is checked as in a file.
        """
        may_have_context = type(sample) is dict and self._cutter.framing.has_context and sample.keys() - self._channels
        if not may_have_context and (values := self._plain.values(sample)) is not None:
            if not self._waiting:
                self._n_needed = self._cutter.n_needed
            self._waiting.append(values)
            return self._feed_waiting() if len(self._waiting) >= self._n_needed else None
        self._feed_waiting()
        inputs, cutter, context = self._rule_base.raw_inputs, self._cutter, Context()
        try:
            context = context_of(sample, cutter.framing, inputs.column_names)
            row = as_matrix(sample, inputs)
            require(len(row) == 1, f"push takes one sample, got {len(row):,}")
            check_cells(row, inputs, self._dtype, first_row=cutter.n_rows + 1)
        except TskEdgeError:
            cutter.skip(None if context.sources is None else str(context.sources[0]))
            raise
        return self._feed(row, context)

    def _feed_waiting(self) -> Answer | Detection | None:
        samples, self._waiting = self._waiting, []
        return self._feed(np.array(samples, float), Context()) if samples else None

    def _feed(self, samples: Array, context: Context) -> Answer | Detection | None:
        for windows, first_rows, last_rows, recordings in list(self._cutter.feed(samples, context)):
            X = windows if self._rule_base.takes_clips else windows.reshape(1, *self._rule_base.row_shape)
            results, span = self._results(X), (int(first_rows[0]), int(last_rows[0]))
            if not self._rule_base.is_detector:
                return self._answer(results, *span)
            is_anomaly = bool(results[ANOMALY][0])
            alarm = self._alarms.is_on_after(is_anomaly, int(recordings[0]))
            why = self._why_texts(self._rule_base, X, results[ANOMALY])[0] if is_anomaly else ""
            return Detection(float(results[SCORE][0]), is_anomaly, alarm, why, *span)
        return None

    def _answer(self, results: Results, first_row: int, last_row: int) -> Answer:
        outputs = self._rule_base.outputs
        predictions, coverage = outputs.predictions(outputs.values_in(results)), outputs.usual_coverage
        return Answer(
            prediction=predictions.tolist()[0],
            probabilities=results[PROBABILITIES][0] if PROBABILITIES in results else None,
            interval=None if coverage is None else predictions[0][..., None] + outputs.interval_offsets(coverage),
            novelty=float(results[NOVELTY][0]),
            unfamiliar=bool(results[UNFAMILIAR][0]),
            first_row=first_row,
            last_row=last_row,
        )
