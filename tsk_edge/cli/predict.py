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
from tsk_edge.tables.csv_output import csv_lines, text_cells
from tsk_edge.tables.model_input import open_for_model
from tsk_edge.tables.table import ReadOptions

if TYPE_CHECKING:
    from tsk_edge.runtimes.predictor import Predictor


class _AnswerWriter:
    """The columns of the output: any ids, the prediction, and a classifier's probabilities."""

    def __init__(self, predictor: "Predictor", id_names: list[str]) -> None:
        self.predictor, outputs = predictor, predictor.rule_base_.outputs
        classes = [str(label) for label in outputs.labels.tolist()] if isinstance(outputs, Classes) else []
        self.class_cells = text_cells(classes)
        self.header = (
            ",".join(text_cells([*id_names, "prediction", *(f"probability_{name}" for name in classes)])) + "\n"
        )

    def lines(self, X: Array, ids: list[list[str]]) -> str:
        id_cells = [text_cells(column) for column in ids]
        if self.predictor.task == Classes.task:
            probabilities = self.predictor.predict_proba(X)
            return csv_lines([*id_cells, self.class_cells[probabilities.argmax(axis=1)]], probabilities, digits=6)
        predictions = self.predictor.predict(X)[:, None]
        return csv_lines(id_cells, predictions, digits=8 if predictions.dtype == np.float32 else 15)


@click.command(short_help="Predict each row of a table, as CSV.")
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", metavar="FILE", help="[standard output]")
@click.option("--id", "id_columns", multiple=True, metavar="COL", help="Copy a column into the output.")
@table_options
def predict(model: str, data: str, output: str | None, id_columns: tuple[str, ...], reading: ReadOptions) -> None:
    """Run an ONNX MODEL on DATA, without torch. Columns are matched by name, and others ignored.

    With - for DATA, each line of standard input is answered as it arrives.
    """
    from tsk_edge.runtimes.predictor import Predictor

    output = None if output == "-" else output
    if output is not None:
        check_output(output, [model, data])
    predictor = Predictor(model)
    inputs = predictor.rule_base_.inputs
    drift = DriftWatch(inputs, note)
    with (
        open_for_model(data, inputs, reading, id_columns) as table,
        nullcontext(sys.stdout.buffer) if output is None else atomic_write(output) as out,
    ):
        writer = _AnswerWriter(predictor, [table.table.names[column] or "id" for column in table.aside])
        header = writer.header
        for batch in table.batches(predictor.input_dtype):
            text = header + writer.lines(batch.numbers, [batch.texts[column] for column in table.aside])
            out.write(text.encode(errors="replace"))
            out.flush()
            header = ""  # it waits for the first answer, so that a bad first row leaves no output
            drift.see(batch.numbers)
        out.write(header.encode(errors="replace"))
    drift.finish()
