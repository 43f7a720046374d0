"""tsk-edge predict"""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

import click
import numpy as np

from tsk_edge.cli.options import table_options
from tsk_edge.cli.output import note
from tsk_edge.files import atomic_write, check_output
from tsk_edge.insight.drift import DriftWatch
from tsk_edge.rulebase import Classes
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import UNFAMILIAR
from tsk_edge.rulebase.outputs import CLASS_INDEX, PREDICTION, PROBABILITIES, interval_offsets
from tsk_edge.tables.csv_output import csv_lines, text_cells
from tsk_edge.tables.model_input import open_for_model
from tsk_edge.tables.table import ReadOptions

if TYPE_CHECKING:
    from tsk_edge.runtimes.predictor import Predictor


class _AnswerWriter:
    """The columns of the output: any ids, the prediction, probabilities or an interval, and the unfamiliar flag."""

    def __init__(self, predictor: "Predictor", id_names: list[str], interval: Array | None) -> None:
        self.predictor, self.interval, outputs = predictor, interval, predictor.rule_base_.outputs
        classes = [str(label) for label in outputs.labels.tolist()] if isinstance(outputs, Classes) else []
        self.class_cells = text_cells(classes)
        details = [f"probability_{name}" for name in classes] if interval is None else ["lower", "upper"]
        self.header = ",".join(text_cells([*id_names, PREDICTION, *details, UNFAMILIAR])) + "\n"

    def lines(self, X: Array, ids: list[list[str]]) -> str:
        id_cells, results = [text_cells(column) for column in ids], self.predictor.results(X)
        if CLASS_INDEX in results:
            texts = [*id_cells, self.class_cells[results[CLASS_INDEX]]]
            return csv_lines(texts, np.column_stack([results[PROBABILITIES], results[UNFAMILIAR]]), digits=6)
        predictions = results[PREDICTION][:, None]
        ends = [] if self.interval is None else [predictions + self.interval]
        numbers = np.column_stack([predictions, *ends, results[UNFAMILIAR]])
        return csv_lines(id_cells, numbers, digits=8 if predictions.dtype == np.float32 else 15)


@click.command(short_help="Predict each row of a table, as CSV.")
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", metavar="FILE", help="[standard output]")
@click.option("--id", "id_columns", multiple=True, metavar="COL", help="Copy a column into the output.")
@click.option("--interval", "coverage", type=float, metavar="SHARE", help="Add bounds with this coverage, such as 0.9.")
@table_options
def predict(
    model: str, data: str, output: str | None, id_columns: tuple[str, ...], coverage: float | None, reading: ReadOptions
) -> None:
    """Run an ONNX MODEL on DATA, without torch. Columns are matched by name, and others ignored.

    With - for DATA, each line of standard input is answered as it arrives.
    """
    from tsk_edge.runtimes.predictor import Predictor

    output = None if output == "-" else output
    if output is not None:
        check_output(output, [model, data])
    predictor = Predictor(model)
    inputs = predictor.rule_base_.inputs
    interval = None if coverage is None else interval_offsets(predictor.rule_base_.outputs, coverage)
    drift = DriftWatch(inputs, note)
    with (
        open_for_model(data, inputs, reading, id_columns) as table,
        nullcontext(sys.stdout.buffer) if output is None else atomic_write(output) as out,
    ):
        writer = _AnswerWriter(predictor, [table.table.names[column] or "id" for column in table.aside], interval)
        header = writer.header
        for batch in table.batches(predictor.input_dtype):
            text = header + writer.lines(batch.numbers, [batch.texts[column] for column in table.aside])
            out.write(text.encode(errors="replace"))
            out.flush()
            header = ""  # it waits for the first answer, so that a bad first row leaves no output
            drift.see(batch.numbers)
        out.write(header.encode(errors="replace"))
    drift.finish()
