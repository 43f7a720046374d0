"""tsk-edge predict"""

import itertools
import os
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import click
import numpy as np

from tsk_edge.cli.models import open_model
from tsk_edge.cli.options import bad_rows_option, data_argument, groups_option, table_options
from tsk_edge.cli.output import note, unless_nobody_reads
from tsk_edge.data.csv_output import csv_lines, text_cells
from tsk_edge.data.cut_batches import RECORDING
from tsk_edge.data.model_rows import FILE, Request, open_rows
from tsk_edge.data.table import UNREADABLE, BadRows, Batch, ReadOptions
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.explain.reasons import why_texts
from tsk_edge.explain.wrong_units import UnitsWatch
from tsk_edge.files import PREDICTIONS, atomic_write, check_output, is_stream
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import UNFAMILIAR
from tsk_edge.rulebase.model import Model
from tsk_edge.rulebase.outputs import CLASS_INDEX, PREDICTION
from tsk_edge.rulebase.outputs.anomaly import ANOMALY, SCORE
from tsk_edge.runtimes.alarms import Alarms


class _Writer(ABC):
    """The output's columns: any ids, those of the answer, and any problem."""

    def __init__(self, ids: dict[int, str], answer_names: list[str], flag: str, flags: bool) -> None:
        """A bad row has 1 under `flag`, and no other answer."""
        self.ids, self.end = ids, ",\n" if flags else "\n"
        self.no_answer = ["1" if name == flag else "" for name in answer_names]
        self.header = ",".join(text_cells([*ids.values(), *answer_names, *(["problem"] if flags else [])])) + "\n"

    @abstractmethod
    def _answers(self, batch: Batch, ids: list[Array]) -> str: ...

    def _refusal(self, batch: Batch, row: int) -> str:
        ids = [batch.texts[column][row].replace(UNREADABLE, "") for column in self.ids]
        return ",".join(text_cells([*ids, *self.no_answer, batch.problems[row]])) + "\n"

    def lines(self, batch: Batch) -> Iterator[str]:
        start = 0
        for bad in [*sorted(batch.problems), len(batch.places)]:
            if start < bad:
                good = batch.between(start, bad)
                yield self._answers(good, [text_cells(good.texts[column]) for column in self.ids])
            if bad in batch.problems:
                yield self._refusal(batch, bad)
            start = bad + 1


class _AnswerWriter(_Writer):
    """The prediction, probabilities or an interval, and the flag."""

    def __init__(self, predictor: Model, ids: dict[int, str], interval: Array | None, flags: bool) -> None:
        self.predictor, self.interval = predictor, interval
        outputs = predictor.rule_base_.outputs
        classes = list(map(str, outputs.classes))
        self.class_cells = text_cells(classes)
        suffixes = [f"_{name}" for name in outputs.each_target] or [""]
        ends = [] if interval is None else [end + suffix for suffix in suffixes for end in ("lower", "upper")]
        names = [*(PREDICTION + suffix for suffix in suffixes), *(f"probability_{name}" for name in classes), *ends]
        super().__init__(ids, [*names, UNFAMILIAR], UNFAMILIAR, flags)

    def _answers(self, batch: Batch, ids: list[Array]) -> str:
        results = self.predictor.results(batch.numbers)
        values = results[self.predictor.rule_base_.outputs.main_result]
        digits = 8 if values.dtype == np.float32 else 15
        if CLASS_INDEX in results:
            ids, digits = [*ids, self.class_cells[results[CLASS_INDEX]]], 6
        ends = [] if self.interval is None else [(values[..., None] + self.interval).reshape(len(values), -1)]
        return csv_lines(ids, np.column_stack([values, *ends, results[UNFAMILIAR]]), digits, self.end)


class _DetectionWriter(_Writer):
    """The score, whether that is an anomaly, any alarm, and why."""

    def __init__(self, predictor: Model, ids: dict[int, str], flags: bool) -> None:
        self.predictor, self.alarms = predictor, Alarms(predictor.rule_base_.outputs)
        super().__init__(ids, [SCORE, ANOMALY, *["alarm"] * (self.alarms.of_last > 1), "why"], ANOMALY, flags)

    def _recordings(self, batch: Batch) -> Iterator[tuple[str, str]]:
        """A whole clip has one answer, so the clips of a folder count together."""
        files, parts = (batch.texts.get(key, [""] * len(batch.places)) for key in (FILE, RECORDING))
        if self.predictor.rule_base_.takes_clips and RECORDING not in batch.texts:
            files = list(map(os.path.dirname, files))
        return zip(files, parts, strict=True)

    def _answers(self, batch: Batch, ids: list[Array]) -> str:
        results = self.predictor.results(batch.numbers)
        is_anomaly = results[ANOMALY]
        numbers = [results[SCORE], is_anomaly]
        if self.alarms.of_last > 1:
            numbers.append(np.array(list(map(self.alarms.is_on_after, is_anomaly.tolist(), self._recordings(batch)))))
        why = np.full(len(is_anomaly), "", object)
        if is_anomaly.any():
            X = batch.numbers[is_anomaly]
            why[is_anomaly] = text_cells(why_texts(self.predictor.rule_base_, X, is_anomaly[is_anomaly]))
        return csv_lines(ids, np.column_stack(numbers), 8, self.end, [why])


@contextmanager
def _keeping_answers(output: str) -> Iterator[BinaryIO]:
    """A live stream cannot be read again, so its answers outlast whatever ends it. An error leaves any old file."""
    ending: BaseException | None = None
    with atomic_write(output) as out:
        try:
            yield out
        except (KeyboardInterrupt, TskEdgeError) as error:
            if is_stream(output) or not out.tell():
                raise
            if isinstance(error, KeyboardInterrupt):
                ending = error
            else:
                out.flush()
                with open(out.name, "rb") as draft, atomic_write(partial := _free_name(output)) as kept:
                    shutil.copyfileobj(draft, kept)
                raise TskEdgeError(f"{error} (the answers so far are in {partial})") from None
    if ending is not None:
        raise ending


def _free_name(output: str) -> str:
    names = (f"{output}.partial{number or ''}" for number in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


@contextmanager
def destination(output: str | None, is_live: bool) -> Iterator[BinaryIO]:
    if output is not None:
        with _keeping_answers(output) if is_live else atomic_write(output) as out:
            yield out
    else:
        require(sys.__stdout__ is not None, "standard output is closed; give -o FILE")
        with unless_nobody_reads(sys.stdout):
            yield sys.stdout.buffer


@click.command(short_help="Predict each row, window, clip or event, as CSV.")
@click.argument("model")
@data_argument
@click.option("-o", "--output", metavar="FILE", help="[standard output]")
@click.option("--id", "id_columns", multiple=True, metavar="COL", help="Copy a column into the output.")
@click.option("--interval", "coverage", type=float, metavar="SHARE", help="Add bounds with this coverage, such as 0.9.")
@click.option("--events", is_flag=True, help="For a model of clips: find them in a stream, and answer for each.")
@groups_option
@bad_rows_option
@table_options
def predict(
    model: str,
    data: tuple[str, ...],
    output: str | None,
    id_columns: tuple[str, ...],
    coverage: float | None,
    events: bool,
    groups: tuple[str, ...],
    reading: ReadOptions,
) -> None:
    """Run MODEL on DATA. Only a checkpoint needs torch. Columns are matched by name, and others ignored.

    DATA is a table, several, or recordings in folders, zip files or an array. With -, each line of standard input is
    answered as it arrives. A model of windows, lags or clips says which rows each answer covers. A detector gives
    its score, whether that is an anomaly, its alarm if it has one, and why.
    """
    output = None if output == "-" else output
    if output is not None:
        check_output(output, PREDICTIONS, [model, *data])
    predictor = open_model(model)
    request = Request(predictor.rule_base_, id_columns, groups, events, predictor.input_dtype)
    interval = None if coverage is None else predictor.rule_base_.outputs.interval_offsets(coverage)
    units, bad_rows = UnitsWatch(predictor.rule_base_.raw_inputs, note), BadRows(note)
    with open_rows(data, request, reading) as rows, destination(output, rows.is_live) as out:
        writer: _Writer
        if predictor.rule_base_.is_detector:
            writer = _DetectionWriter(predictor, rows.headings, reading.flag_bad_rows)
        else:
            writer = _AnswerWriter(predictor, rows.headings, interval, reading.flag_bad_rows)
        header = writer.header
        for batch in rows.batches:
            text = header + "".join(writer.lines(batch if reading.flag_bad_rows else batch.checked()))
            out.write(text.encode(errors="replace"))
            out.flush()
            header = ""  # it waits for the first answer, so that a bad first row leaves no output
            bad_rows.see(batch)
            units.see(batch.numbers[batch.is_good] if batch.problems else batch.numbers)
        out.write(header.encode(errors="replace"))
    bad_rows.finish("flagged")
    units.finish()
